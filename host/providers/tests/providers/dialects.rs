//! Each provider's own rules, and what is learned from its refusals.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use warpline_core::model::{ChatRequest, ImageRequest, Message, ModelRequest, Tool};

use crate::support::{Rig, Server, completion, fine, question, refusal};

fn client(server: &Server, kind: &str, parameters: Value) -> Rig {
    Rig::new(
        json!({"endpoint": server.url, "provider_type": kind}),
        parameters,
    )
}

fn with_tools(names: &[&str]) -> ChatRequest {
    let tool = |name: &&str| Tool {
        name: (*name).into(),
        description: String::new(),
        parameters: json!({"type": "object"}),
    };
    ChatRequest {
        tools: names.iter().map(tool).collect(),
        ..question("Hi")
    }
}

fn with_schema(schema: &Value) -> ChatRequest {
    ChatRequest {
        response_schema: Some(schema.clone()),
        ..question("Hi")
    }
}

async fn refusing(field: &'static str, message: &'static str) -> Server {
    Server::answering(move |seen| match seen.body.get(field) {
        Some(_) => refusal(400, message),
        None => fine(),
    })
    .await
}

#[tokio::test]
async fn a_refused_field_is_learned_once() {
    let rename = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.";
    for (field, message, stream, kept) in [
        ("stream", "`stream` is not allowed", None, "max_tokens"),
        (
            "stream_options",
            "Unknown argument: stream_options",
            None,
            "max_tokens",
        ),
        (
            "stream_options",
            "Unknown argument: stream_options",
            Some(true),
            "stream",
        ),
        ("max_tokens", rename, None, "max_completion_tokens"),
    ] {
        let server = refusing(field, message).await;
        let rig = Rig::new(
            json!({"endpoint": server.url, "stream": stream}),
            json!({"max_tokens": 7}),
        );
        for _ in 0..3 {
            rig.ask("Hi").await.unwrap();
        }
        assert_eq!((server.seen().len(), rig.requests()), (4, 4), "{message}");
        assert!(server.last().body.get(kept).is_some());
    }
}

#[tokio::test]
async fn a_server_that_cannot_stream_works_without_saying_so() {
    let rig = client(
        &refusing("stream", "bad request").await,
        "openai",
        json!({}),
    );
    rig.0.health_check("a").await.unwrap();
    rig.ask("Hi").await.unwrap();

    let server = Server::answering(|seen| match seen.body.get("stream") {
        Some(_) => "data: {\"choices\": [{\"delta\": {\"content\": \"H\"}}]}\n\ndata: [DONE]\n\n"
            .into_response(),
        None => fine().into_response(),
    });
    let rig = client(&server.await, "openai", json!({}));
    assert_eq!(rig.ask("Hi").await.unwrap().content, "Hi");
}

#[tokio::test]
async fn the_default_cap_comes_down_for_a_small_model_and_for_one_long_prompt() {
    let server = Server::answering(|seen| {
        let is_long = seen.body.to_string().contains("long");
        match seen.body["max_tokens"].as_u64().unwrap() {
            8193.. => refusal(400, "max_tokens: 32000 > 8192, which is the maximum"),
            5000.. if is_long => refusal(400, "input length and `max_tokens` exceed context limit"),
            _ => fine(),
        }
    })
    .await;
    let rig = client(&server, "anthropic", json!({}));
    for (prompt, cap) in [("short", 8000), ("long", 4096), ("short", 8000)] {
        rig.ask(prompt).await.unwrap();
        assert_eq!(server.last().body["max_tokens"], cap);
    }
    let rig = client(&server, "anthropic", json!({"max_tokens": 9000}));
    assert!(
        rig.ask("short")
            .await
            .unwrap_err()
            .message
            .contains("> 8192")
    );
}

#[tokio::test]
async fn tool_names_are_mapped_there_and_back() {
    let server = Server::answering(|seen| {
        let tools = seen.body["tools"].as_array().unwrap().iter();
        let calls = Vec::from_iter(
            tools.map(|tool| json!({"function": {"name": tool["function"]["name"]}})),
        );
        Json(completion(json!({"tool_calls": calls})))
    })
    .await;
    let long = "é".repeat(70);
    let names = ["docs.find", "docs/find", "docs_find", &long];
    let reply = client(&server, "openai", json!({}))
        .chat(with_tools(&names))
        .await
        .unwrap();
    assert_eq!(
        Vec::from_iter(reply.tool_calls.iter().map(|call| &call.name)),
        names
    );
    for tool in server.last().body["tools"].as_array().unwrap() {
        let name = tool["function"]["name"].as_str().unwrap();
        assert!(name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
    }
}

#[tokio::test]
async fn a_model_that_wants_the_responses_route_gets_its_turn_back_there() {
    let output = json!([
        {"type": "reasoning", "summary": [], "encrypted_content": "e"},
        {"type": "function_call", "call_id": "c", "name": "find", "arguments": "{}"},
    ]);
    let whole = json!({"status": "completed", "output": output});
    let server = Server::answering(move |seen| match seen.uri.path() {
        "/openai/responses" => (StatusCode::OK, Json(whole.clone())),
        _ => refusal(400, "To use function tools, use /v1/responses."),
    })
    .await;
    let rig = Rig::new(
        json!({"endpoint": format!("{}?api-version=1", server.url), "provider_type": "azure"}),
        json!({"max_tokens": 99, "extra_body": {"reasoning_effort": "low", "reasoning": {"summary": "auto"}}}),
    );
    let mut request = with_tools(&["find"]);
    let reply = rig.chat(request.clone()).await.unwrap();
    let result = Message::Tool {
        call_id: reply.tool_calls[0].id.clone(),
        content: "found".into(),
    };
    request.messages.extend([Message::Assistant(reply), result]);
    rig.chat(request).await.unwrap();
    let expected = json!({
        "model": "m",
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
            output[0], output[1],
            {"type": "function_call_output", "call_id": "c", "output": "found"},
        ],
        "tools": [{"type": "function", "name": "find", "description": "", "parameters": {"type": "object"}, "strict": false}],
        "max_output_tokens": 99, "include": ["reasoning.encrypted_content"], "store": false, "stream": true,
        "reasoning": {"effort": "low", "summary": "auto"},
    });
    assert_eq!((server.seen().len(), server.last().body), (3, expected));
}

#[tokio::test]
async fn an_image_model_finds_its_route_or_names_it() {
    for (route, requests) in [(None, 2), (Some("images"), 1)] {
        let server = Server::answering(|seen| match seen.uri.path() {
            "/images/generations" => (
                StatusCode::OK,
                Json(json!({"data": [{"b64_json": "QUJD"}]})),
            ),
            _ => refusal(404, "not a chat model"),
        })
        .await;
        let rig = client(
            &server,
            "openai",
            json!({"generation_type": "image", "route": route}),
        );
        let request = ImageRequest {
            prompt: "a loom".into(),
            context: Vec::new(),
        };
        rig.call(ModelRequest::Image(request)).await.unwrap();
        assert_eq!(server.seen().len(), requests);
    }
}

#[tokio::test]
async fn a_schema_is_fitted_to_what_each_provider_enforces() {
    let object =
        |a: Value| json!({"type": "object", "properties": {"minimum": a}, "required": ["minimum"]});
    let closed = |a| {
        let mut schema = object(a);
        schema["additionalProperties"] = false.into();
        schema
    };
    let list =
        json!({"type": "array", "items": {"type": "string", "format": "iri"}, "uniqueItems": true});
    let schema = object(json!({"oneOf": [{"type": "integer", "minimum": 1}, list]}));
    let list = json!({"type": "array", "items": {"type": "string"}});
    let server = Server::replying(fine()).await;

    let openai = client(&server, "openai", json!({}));
    let fitted = closed(json!({"anyOf": [{"type": "integer", "minimum": 1}, list]}));
    let dictionary = object(json!({"type": "object", "additionalProperties": {"type": "string"}}));
    for (schema, sent, strict) in [(&schema, &fitted, true), (&dictionary, &dictionary, false)] {
        openai.chat(with_schema(schema)).await.unwrap();
        let expected = json!({"name": "response", "schema": sent, "strict": strict});
        assert_eq!(
            server.last().body["response_format"]["json_schema"],
            expected
        );
    }

    let effort = json!({"extra_body": {"output_config": {"effort": "low"}}});
    client(&server, "anthropic", effort)
        .chat(with_schema(&schema))
        .await
        .unwrap();
    let fitted = closed(json!({"anyOf": [{"type": "integer"}, list]}));
    let expected = json!({"effort": "low", "format": {"type": "json_schema", "schema": fitted}});
    assert_eq!(server.last().body["output_config"], expected);

    let server = refusing("output_config", "Schema is too complex.").await;
    let rig = client(&server, "anthropic", json!({}));
    for _ in 0..2 {
        rig.chat(with_schema(&schema)).await.unwrap();
    }
    assert_eq!(server.seen().len(), 3);
}

#[tokio::test]
async fn extra_bodies_merge_unless_their_types_differ_and_their_secrets_are_hidden() {
    let server = Server::answering(|seen| refusal(400, &seen.body["auth"].to_string())).await;
    let over = json!({"kwargs": {"b": 2}, "thinking": {"type": "disabled"}, "auth": {"id": "very-secret"}});
    let own = json!({"kwargs": {"a": 1}, "thinking": {"type": "enabled", "budget": 9}});
    let rig = Rig::new(
        json!({"endpoint": server.url, "extra_body": over}),
        json!({"extra_body": own}),
    );
    let failure = rig.ask("Hi").await.unwrap_err();
    assert!(
        failure.message.ends_with(r#"{"id":"[redacted]"}"#),
        "{failure}"
    );
    let body = server.last().body;
    assert_eq!(
        (&body["kwargs"], &body["thinking"]),
        (&json!({"a": 1, "b": 2}), &over["thinking"])
    );
}

#[tokio::test]
async fn claude_is_asked_for_its_thinking_only_where_it_is_kept() {
    let server = Server::answering(|seen| {
        let thought = seen.body.get("thinking").map_or("", |_| "Hm.");
        Json(json!({"content": [{"type": "thinking", "thinking": thought}]}))
    })
    .await;
    let rig = client(&server, "anthropic", json!({}));
    for (wants_reasoning, thought) in [(false, ""), (true, "Hm.")] {
        let reply = rig
            .chat(ChatRequest {
                wants_reasoning,
                ..question("Hi")
            })
            .await;
        assert_eq!(reply.unwrap().reasoning.unwrap(), thought);
    }
}

#[tokio::test]
async fn a_ticket_is_polled_again_when_a_poll_fails() {
    let has_failed = Arc::new(AtomicBool::new(false));
    let server = Server::answering(move |seen| match seen.uri.path() {
        "/status/abc" if !has_failed.swap(true, Ordering::Relaxed) => {
            StatusCode::BAD_GATEWAY.into_response()
        }
        "/status/abc" => fine().into_response(),
        _ => (StatusCode::ACCEPTED, [("NVCF-REQID", "abc")]).into_response(),
    })
    .await;
    client(&server, "openai", json!({}))
        .ask("Hi")
        .await
        .unwrap();
    assert_eq!(server.seen().len(), 3);
}
