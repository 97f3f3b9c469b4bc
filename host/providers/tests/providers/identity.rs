//! What journals know a request by.

use serde_json::{Value, json};
use warpline_core::Random;
use warpline_core::model::{Block, ChatRequest, ImageRequest, Media, Message, ModelRequest};
use warpline_providers::PreparedRequest;

use crate::protocols::conversation;
use crate::support::{Rig, question};

fn prepare(mut provider: Value, parameters: Value, request: ModelRequest) -> PreparedRequest {
    provider["endpoint"] = "http://127.0.0.1:1".into();
    let rig = Rig::new(provider, parameters);
    rig.0.prepare("a", request, Random::new(1)).unwrap()
}

fn rich() -> ChatRequest {
    let picture = Block::Image(Media::Url("https://example.com/a".into()));
    let mut request = conversation(vec![picture, Block::Text("Go".into())]);
    request.tools[0].name = "docs.find".into();
    if let Message::Assistant(reply) = &mut request.messages[2] {
        reply.tool_calls[0].name = "docs.find".into();
    }
    let choice = json!({"oneOf": [{"type": "integer", "minimum": 1}, {"type": "string"}]});
    request.response_schema =
        Some(json!({"type": "object", "properties": {"a": choice}, "required": ["a"]}));
    request
}

/// Version 1 and 2 journals are keyed by these values, so they must never change.
#[test]
fn stored_answers_are_found_by_the_hashes_they_were_stored_under() {
    let (plain, rich) = (
        || ModelRequest::Chat(question("Hi")),
        || ModelRequest::Chat(rich()),
    );
    let image = || {
        ModelRequest::Image(ImageRequest {
            prompt: "a loom".into(),
            context: Vec::new(),
        })
    };
    let anthropic = || json!({"provider_type": "anthropic"});
    let nested = json!({"extra_body": {"output_config": {"effort": "low"}, "kwargs": {"a": 1}}});
    let requests = [
        (json!({}), json!({}), plain()),
        (
            json!({}),
            json!({"temperature": 0.5, "top_p": 0.9, "max_tokens": 7}),
            rich(),
        ),
        (
            json!({}),
            json!({"model": "gpt-5", "max_tokens": 7}),
            rich(),
        ),
        (
            json!({"extra_body": {"seed": 2}}),
            json!({"top_p": 0.9, "extra_body": {"top_p": 0.1}}),
            plain(),
        ),
        (
            json!({"extra_body": {"kwargs": {"b": 2}}}),
            nested.clone(),
            rich(),
        ),
        (
            json!({"extra_body": {"api_key": "hunter2"}}),
            json!({}),
            plain(),
        ),
        (anthropic(), json!({}), plain()),
        (anthropic(), json!({"max_tokens": 7}), rich()),
        (anthropic(), nested, rich()),
        (
            json!({}),
            json!({"dimensions": 2}),
            ModelRequest::Embedding(vec!["a".into()]),
        ),
        (
            json!({}),
            json!({"model": "dall-e-3", "generation_type": "image"}),
            image(),
        ),
        (
            json!({}),
            json!({"model": "flux", "generation_type": "image"}),
            image(),
        ),
        (json!({"provider_type": "mock"}), json!({}), rich()),
    ];
    let hashes = requests.map(|(provider, parameters, request)| {
        let prepared = prepare(provider, parameters, request);
        format!("{:032x}", prepared.former_hash().unwrap_or(prepared.hash()))
    });
    assert_eq!(
        hashes,
        [
            "67eda76fbcb45d1ec946befb3c5154fd",
            "3d1a6a7da0c24a106654faecf65cf293",
            "3a7b0a4e03fa70e65451382d1c870c7f",
            "8d60dcf1a503b500a90250fbbf845852",
            "eddd5f4fe55021c953cea6752dc5609b",
            "9fa8cd3cfd07b99db963c1b217ddd643",
            "84070f0befa6d9bcf9cdb94429bd738c",
            "02dfe41065ab70194331379f58120fff",
            "0f85d2cbdb9b17c6b7d176241457169f",
            "888805d280b28e7c58fd112942018bd2",
            "341b7c9a67113accbf8a04168d0c51d8",
            "c267012641fedf4f5578fb2f2df69715",
            "41d689a1f4986ea7d2811cfdded920f7"
        ]
    );
}

#[test]
fn a_route_streaming_or_a_credential_changes_no_hash_and_a_nested_key_does() {
    let hash =
        |provider, parameters| prepare(provider, parameters, ModelRequest::Chat(rich())).hash();
    assert_eq!(
        hash(json!({}), json!({})),
        hash(json!({"stream": false}), json!({"route": "responses"}))
    );
    let with = |key: &str, depth: u32| {
        let provider = json!({"extra_body": {"api_key": key, "kwargs": {"b": 2}}});
        hash(
            provider,
            json!({"extra_body": {"kwargs": {"depth": depth}}}),
        )
    };
    assert_eq!(with("old", 1), with("new", 1));
    assert_ne!(with("old", 1), with("old", 2));
}
