//! What goes over the wire, against an HTTP server on loopback.

use serde_json::{Value, json};
use warpline_core::model::*;
use warpline_core::{Random, Reason};

use crate::support::{Rig, Server, completion, question};

fn base64(media_type: &str) -> Media {
    Media::Base64 {
        media_type: media_type.into(),
        data: "QUJD".into(),
    }
}

pub(crate) fn conversation(blocks: Vec<Block>) -> ChatRequest {
    let call = |id: &str| ToolCall {
        id: id.into(),
        name: "find".into(),
        arguments: r#"{"q":1}"#.into(),
    };
    let result = |id: &str| Message::Tool {
        call_id: id.into(),
        content: "found".into(),
    };
    let thinking_blocks = vec![json!({"type": "thinking", "thinking": "hm", "signature": "s"})];
    let earlier = ChatReply {
        tool_calls: vec![call("c1"), call("c2")],
        thinking_blocks,
        ..ChatReply::default()
    };
    ChatRequest {
        messages: vec![
            Message::System("Be brief.".into()),
            Message::User(blocks),
            Message::Assistant(earlier),
            result("c1"),
            result("c2"),
        ],
        tools: vec![Tool {
            name: "find".into(),
            description: "Finds.".into(),
            parameters: json!({"type": "object"}),
        }],
        response_schema: Some(json!({"type": "object"})),
        ..ChatRequest::default()
    }
}

#[tokio::test]
async fn openai_chat_carries_media_tools_a_schema_and_the_users_extras() {
    let calls = json!([{"id": "c3", "function": {"name": "find", "arguments": "{\"q\":2}"}}, {"function": {"name": "find", "arguments": {"q": 3}}}]);
    let mut reply = completion(
        json!({"content": [{"type": "text", "text": "Hi"}], "reasoning_content": "hm", "tool_calls": calls}),
    );
    reply["usage"] = json!({"prompt_tokens": 3, "completion_tokens": 4});
    let server = Server::json(reply).await;
    let provider = json!({"endpoint": format!("{}/v1", server.url), "api_key": "secret", "extra_body": {"seed": 2}, "extra_headers": {"X-Team": "blue"}});
    let rig = Rig::new(
        provider,
        json!({"temperature": 0.5, "top_p": 0.9, "max_tokens": 7, "extra_body": {"seed": 1, "top_p": 0.1}}),
    );
    let link = || Media::Url("https://example.com/a".into());
    let blocks = vec![
        Block::Image(base64("image/png")),
        Block::Audio(base64("audio/mpeg")),
        Block::Audio(link()),
        Block::Video(link()),
        Block::Text("Go".into()),
    ];
    let reply = rig.chat(conversation(blocks)).await.unwrap();

    let seen = server.last();
    assert_eq!(seen.uri, "/v1/chat/completions");
    assert_eq!(
        [&seen.headers["authorization"], &seen.headers["x-team"]],
        ["Bearer secret", "blue"]
    );
    let call = |id| json!({"id": id, "type": "function", "function": {"name": "find", "arguments": "{\"q\":1}"}});
    let expected = json!({
        "model": "m",
        "messages": [
            {"role": "system", "content": [{"type": "text", "text": "Be brief."}]},
            {"role": "user", "content": [
                {"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD"}},
                {"type": "input_audio", "input_audio": {"data": "QUJD", "format": "mp3"}},
                {"type": "audio_url", "audio_url": {"url": "https://example.com/a"}},
                {"type": "video_url", "video_url": {"url": "https://example.com/a"}},
                {"type": "text", "text": "Go"},
            ]},
            {"role": "assistant", "content": null, "tool_calls": [call("c1"), call("c2")]},
            {"role": "tool", "tool_call_id": "c1", "content": "found"},
            {"role": "tool", "tool_call_id": "c2", "content": "found"},
        ],
        "temperature": 0.5, "top_p": 0.1, "max_tokens": 7, "seed": 2,
        "stream": true, "stream_options": {"include_usage": true},
        "tools": [{"type": "function", "function": {"name": "find", "description": "Finds.", "parameters": {"type": "object"}}}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "response", "schema": {"type": "object"}, "strict": false}},
    });
    assert_eq!(seen.body, expected);
    let call = |id: &str, arguments: &str| ToolCall {
        id: id.into(),
        name: "find".into(),
        arguments: arguments.into(),
    };
    let expected = ChatReply {
        content: "Hi".into(),
        reasoning: Some("hm".into()),
        tool_calls: vec![call("c3", r#"{"q":2}"#), call("call_1", r#"{"q":3}"#)],
        usage: Some(Usage {
            input_tokens: 3,
            output_tokens: 4,
            cached_tokens: None,
            cache_write_tokens: None,
        }),
        tool_turn: reply.tool_turn.clone(),
        ..ChatReply::default()
    };
    assert_eq!(reply, expected);
}

#[tokio::test]
async fn anthropic_messages_keep_signed_thinking_and_group_tool_results() {
    let thinking = json!({"type": "thinking", "thinking": "so", "signature": "t"});
    let content = json!([thinking, {"type": "text", "text": "Hi"}, {"type": "tool_use", "id": "c3", "name": "find", "input": {"q": 2}}]);
    let usage = json!({"input_tokens": 3, "cache_read_input_tokens": 10, "output_tokens": 4});
    let server =
        Server::json(json!({"content": content, "stop_reason": "max_tokens", "usage": usage}))
            .await;
    let rig = Rig::new(
        json!({"endpoint": server.url, "provider_type": "anthropic", "api_key": "secret"}),
        json!({}),
    );
    let reply = rig
        .chat(conversation(vec![
            Block::Image(base64("image/png")),
            Block::Text("Go".into()),
        ]))
        .await
        .unwrap();

    let seen = server.last();
    assert_eq!(
        [
            &seen.headers["x-api-key"],
            &seen.headers["anthropic-version"]
        ],
        ["secret", "2023-06-01"]
    );
    let call = |id| json!({"type": "tool_use", "id": id, "name": "find", "input": {"q": 1}});
    let result = |id| json!({"type": "tool_result", "tool_use_id": id, "content": "found"});
    let expected = json!({
        "model": "m",
        "system": "Be brief.",
        "messages": [
            {"role": "user", "content": [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QUJD"}}, {"type": "text", "text": "Go"}]},
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "hm", "signature": "s"}, call("c1"), call("c2")]},
            {"role": "user", "content": [result("c1"), result("c2")]},
        ],
        "max_tokens": 32000, "stream": true,
        "tools": [{"name": "find", "description": "Finds.", "input_schema": {"type": "object"}}],
    });
    assert_eq!(seen.body, expected);
    let expected = ChatReply {
        content: "Hi".into(),
        reasoning: Some("so".into()),
        thinking_blocks: vec![thinking],
        tool_calls: vec![ToolCall {
            id: "c3".into(),
            name: "find".into(),
            arguments: r#"{"q":2}"#.into(),
        }],
        tool_turn: Some(content),
        truncated: true,
        usage: Some(Usage {
            input_tokens: 13,
            output_tokens: 4,
            cached_tokens: Some(10),
            cache_write_tokens: None,
        }),
        ..ChatReply::default()
    };
    assert_eq!(reply, expected);
    assert_eq!(
        rig.chat(conversation(vec![Block::Audio(base64("audio/wav"))]))
            .await
            .unwrap_err()
            .reason,
        Reason::Input
    );
}

#[tokio::test]
async fn an_endpoint_works_as_people_type_it() {
    let server =
        Server::json(json!({"choices": [{"message": {"content": "Hi"}}], "content": []})).await;
    let deployment = "/openai/deployments/m/chat/completions?api-version=1";
    for (kind, typed, sent) in [
        ("openai", "", "/chat/completions"),
        ("openai", "/v1/ ", "/v1/chat/completions"),
        ("openai", "/v1//", "/v1/chat/completions"),
        ("openai", "/v1/chat/completions", "/v1/chat/completions"),
        ("anthropic", "/", "/v1/messages"),
        ("anthropic", "/v1", "/v1/messages"),
        ("anthropic", "/gateway/v1/messages", "/gateway/v1/messages"),
        ("azure", "/", "/openai/v1/chat/completions"),
        ("azure", "/openai/v1/", "/openai/v1/chat/completions"),
        ("azure", "/openai?api-version=1", deployment),
        ("azure", deployment, deployment),
    ] {
        let provider = json!({"endpoint": format!("{}{typed}", server.url), "provider_type": kind, "api_key": "secret"});
        Rig::new(provider, json!({})).ask("Hi").await.unwrap();
        assert_eq!(server.last().uri, sent, "{kind} {typed}");
        assert_eq!(
            server.last().headers.contains_key("api-key"),
            kind == "azure"
        );
    }
}

#[tokio::test]
async fn the_output_cap_and_strictness_suit_the_model_and_the_schema() {
    let server = Server::json(completion(json!({"content": "{}"}))).await;
    let closed = json!({"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"], "additionalProperties": false});
    for (model, name) in [
        ("o3-mini", "max_completion_tokens"),
        ("gpt-5", "max_completion_tokens"),
        ("gpt-4o", "max_tokens"),
        ("olmo", "max_tokens"),
    ] {
        let rig = Rig::new(
            json!({"endpoint": server.url}),
            json!({"model": model, "max_tokens": 7}),
        );
        rig.chat(ChatRequest {
            response_schema: Some(closed.clone()),
            ..question("Hi")
        })
        .await
        .unwrap();
        let seen = server.last();
        assert_eq!(
            (
                &seen.body[name],
                &seen.body["response_format"]["json_schema"]["strict"]
            ),
            (&json!(7), &json!(true))
        );
        assert!(!seen.headers.contains_key("authorization"));
    }
}

#[tokio::test]
async fn embeddings_are_put_in_order_and_unpacked() {
    let server = Server::json(json!({"data": [{"index": 1, "embedding": "AACAPwAAAMA="}, {"index": 0, "embedding": [0.5, 1]}]})).await;
    let rig = Rig::new(json!({"endpoint": server.url}), json!({"dimensions": 2}));
    let reply = rig
        .call(ModelRequest::Embedding(vec!["a".into(), "b".into()]))
        .await
        .unwrap();
    assert_eq!(
        reply,
        ModelReply::Embedding(EmbeddingReply {
            embeddings: vec![vec![0.5, 1.0], vec![1.0, -2.0]],
            usage: None
        })
    );
    assert_eq!(server.last().uri, "/embeddings");
    assert_eq!(
        server.last().body,
        json!({"model": "m", "input": ["a", "b"], "encoding_format": "float", "dimensions": 2})
    );
}

#[tokio::test(start_paused = true)]
async fn embeddings_that_do_not_fit_the_request_are_refused() {
    for data in [
        json!([]),
        json!([{"embedding": []}]),
        json!([{"embedding": "AACA"}]),
        json!([{"embedding": "AADAfw=="}]),
        json!([{"embedding": [null]}]),
    ] {
        let rig = Rig::mock(
            json!({"replies": [{"body": {"data": data}}]}),
            json!({"dimensions": 1}),
        );
        assert_eq!(
            rig.0.health_check("a").await.unwrap_err().reason,
            Reason::ProviderError
        );
    }
}

#[tokio::test]
async fn images_are_read_from_both_routes() {
    let jpeg = Media::Base64 {
        media_type: "image/jpeg".into(),
        data: "/9j/4A==".into(),
    };
    let from_chat = completion(
        json!({"images": [{"image_url": {"url": "data:image/jpeg;base64,/9j/4A=="}}, {"image_url": "https://example.com/a"}]}),
    );
    let routes: [(_, _, Value); 2] = [
        (
            "DALL-E-3",
            "/images/generations",
            json!({"data": [{"b64_json": "/9j/4A=="}, {"b64_json": null, "url": "https://example.com/a"}]}),
        ),
        ("painter", "/chat/completions", from_chat),
    ];
    for (model, path, body) in routes {
        let server = Server::json(body).await;
        let rig = Rig::new(
            json!({"endpoint": server.url}),
            json!({"model": model, "generation_type": "image"}),
        );
        let reply = rig
            .call(ModelRequest::Image(ImageRequest {
                prompt: "a loom".into(),
                context: Vec::new(),
            }))
            .await
            .unwrap();
        assert_eq!(
            reply,
            ModelReply::Image(ImageReply {
                images: vec![jpeg.clone(), Media::Url("https://example.com/a".into())],
                usage: None
            })
        );
        assert_eq!(server.last().uri, path);
    }
}

#[test]
fn the_hash_covers_what_is_asked_and_nothing_else() {
    let hash = |provider, parameters, seed| {
        let prepared = Rig::new(provider, parameters).0.prepare(
            "a",
            ModelRequest::Chat(question("Hi")),
            Random::new(seed),
        );
        prepared.unwrap().hash()
    };
    let here = || json!({"endpoint": "http://127.0.0.1:1"});
    let plain = hash(here(), json!({}), 0);
    // Journals hold these hashes, so this value must never change.
    let body =
        r#"{"model":"m","messages":[{"role":"user","content":[{"type":"text","text":"Hi"}]}]}"#;
    assert_eq!(plain, xxhash_rust::xxh3::xxh3_128(body.as_bytes()));
    assert_eq!(
        plain,
        hash(
            json!({"endpoint": "https://127.0.0.1:2", "api_key": "k"}),
            json!({"timeout": 5}),
            8
        )
    );
    assert_ne!(plain, hash(json!({"provider_type": "mock"}), json!({}), 0));
    let drawn = || json!({"temperature": {"distribution_type": "uniform", "params": {"low": 0.1, "high": 0.9}}});
    assert_eq!(hash(here(), drawn(), 8), hash(here(), drawn(), 8));
    assert_ne!(hash(here(), drawn(), 8), hash(here(), drawn(), 16));
}
