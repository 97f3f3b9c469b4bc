//! Marks and keys for hosted providers' caches.

use std::time::Duration;

use axum::Json;
use futures::future::{join, join_all};
use serde_json::{Value, json};
use warpline_core::model::{ChatRequest, Message};

use crate::support::{Rig, Server, completion, fine, question, refusal};

fn document(name: &str) -> String {
    format!("{name}: {}", "café ".repeat(1500))
}

/// One request at a time, so that all which come together wait together behind a short one.
fn rig(provider: Value) -> Rig {
    Rig::new(provider, json!({"max_parallel_requests": 1}))
}

/// Three questions on one document, and one on another.
async fn ask_about_documents(rig: &Rig) {
    let prompts = [("a", 1), ("b", 1), ("a", 2), ("a", 3)]
        .map(|(name, n)| format!("{}\n\nQuestion {n}?", document(name)));
    assert!(
        join_all(
            ["Hello".into()]
                .into_iter()
                .chain(prompts)
                .map(|prompt| rig.ask(prompt))
        )
        .await
        .iter()
        .all(Result::is_ok)
    );
}

fn bodies(server: &Server, name: &str) -> Vec<Value> {
    let bodies = server.seen().into_iter().map(|seen| seen.body);
    bodies
        .filter(|body| body.to_string().contains(&format!("{name}: café")))
        .collect()
}

#[tokio::test]
async fn anthropic_gets_a_mark_at_the_end_of_what_is_shared_and_the_same_text() {
    let server = Server::replying(fine()).await;
    let rig = rig(json!({"provider_type": "anthropic", "endpoint": server.url}));
    ask_about_documents(&rig).await;
    let shared = bodies(&server, "a");
    assert_eq!(shared.len(), 3);
    for body in shared {
        let content = &body["messages"][0]["content"];
        assert_eq!(
            content[0],
            json!({"type": "text", "text": document("a"), "cache_control": {"type": "ephemeral"}})
        );
        assert!(
            content[1]["text"]
                .as_str()
                .unwrap()
                .starts_with("\n\nQuestion")
        );
        assert!(content[1]["cache_control"].is_null() && content[2].is_null());
    }
    assert!(
        !bodies(&server, "b")[0]
            .to_string()
            .contains("cache_control")
    );
}

#[tokio::test]
async fn a_shared_system_prompt_is_marked_whole() {
    let server = Server::replying(fine()).await;
    let rig = rig(json!({"provider_type": "anthropic", "endpoint": server.url}));
    let ask = |row| {
        let messages = vec![
            Message::System(document("rules")),
            Message::user(format!("Row {row}")),
        ];
        rig.chat(ChatRequest {
            messages,
            ..question("")
        })
    };
    assert!(
        join(rig.ask("Hello"), join_all([1, 2].map(ask)))
            .await
            .0
            .is_ok()
    );
    let marked = json!([{"type": "text", "text": document("rules"), "cache_control": {"type": "ephemeral"}}]);
    let systems = server
        .seen()
        .into_iter()
        .skip(1)
        .map(|seen| seen.body["system"].clone());
    assert_eq!(Vec::from_iter(systems), [marked.clone(), marked]);
}

#[tokio::test]
async fn openai_gets_one_key_for_each_shared_prefix() {
    let server = Server::replying(fine()).await;
    ask_about_documents(&rig(json!({"endpoint": server.url}))).await;
    let keys = Vec::from_iter(
        bodies(&server, "a")
            .iter()
            .map(|body| body["prompt_cache_key"].clone()),
    );
    assert!(
        keys[0].is_string() && keys.iter().all(|key| *key == keys[0]),
        "{keys:?}"
    );
    assert!(bodies(&server, "b")[0]["prompt_cache_key"].is_null());
}

#[tokio::test]
async fn a_server_that_fails_with_the_key_costs_a_few_attempts_and_no_row() {
    for status in [422, 500] {
        let server = Server::answering(move |seen| match seen.body.get("prompt_cache_key") {
            Some(_) => refusal(status, "Extra inputs are not permitted"),
            None => fine(),
        });
        let rig = rig(json!({"endpoint": server.await.url}));
        for _ in 0..4 {
            ask_about_documents(&rig).await;
        }
        assert!(rig.requests() <= 4 * 5 + 5, "{}", rig.requests());
    }
}

#[tokio::test(start_paused = true)]
async fn siblings_that_always_fail_hold_up_no_other_request() {
    let script = json!({"latency": 0.2, "replies": [{"prompt_contains": "poison", "status": 500}]});
    let rig = Rig::mock(script, json!({"max_parallel_requests": 16}));
    let ask = |row: usize| {
        rig.ask(format!(
            "{}\nRow {row}",
            if row.is_multiple_of(10) {
                document("poison")
            } else {
                String::new()
            }
        ))
    };
    let results = tokio::time::timeout(Duration::from_secs(90), join_all((0..600).map(ask)))
        .await
        .unwrap();
    assert_eq!(results.iter().filter(|result| result.is_err()).count(), 60);
}

#[tokio::test]
async fn cached_tokens_are_read_under_each_providers_name() {
    for (usage, cached) in [
        (
            json!({"prompt_tokens": 9, "prompt_tokens_details": {"cached_tokens": 4}}),
            Some(4),
        ),
        (
            json!({"input_tokens": 9, "input_tokens_details": {"cached_tokens": 4}}),
            Some(4),
        ),
        (
            json!({"input_tokens": 5, "cache_read_input_tokens": 4}),
            Some(4),
        ),
        (
            json!({"prompt_tokens": 9, "prompt_cache_hit_tokens": 99}),
            Some(9),
        ),
        (
            json!({"prompt_tokens": 9, "prompt_tokens_details": null}),
            None,
        ),
        (
            json!({"prompt_tokens": 9, "prompt_tokens_details": {"cached_tokens": "many"}}),
            None,
        ),
    ] {
        let mut reply = completion(json!({"content": "Hi"}));
        reply["usage"] = usage;
        let server = Server::replying(Json(reply)).await;
        let usage = Rig::new(json!({"endpoint": server.url}), json!({}))
            .ask("Hello")
            .await
            .unwrap()
            .usage
            .unwrap();
        assert_eq!((usage.input_tokens, usage.cached_tokens), (9, cached));
    }
}
