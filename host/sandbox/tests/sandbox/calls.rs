use futures::future::join_all;
use serde_json::json;
use warpline_core::{Reason, Recovery};

use crate::support::{Model, act, assert_fails, batch, generate, probe, with_chat};

#[tokio::test]
async fn calls_that_were_sent_run_at_once_and_keep_their_ordinals() {
    let model = Model::new(3);
    let acts = json!([{"chats": ["chat", ["meet", "meet", "quick", "meet"]]}]);
    let results = generate(
        &probe(json!({}), with_chat()),
        batch("act", acts, model.clone()),
    )
    .await;
    assert_eq!(results, [Ok(json!(["meet", "meet", "quick", "meet"]))]);
    assert_eq!(model.answered.lock()[0], (0, 2));
}

#[tokio::test]
async fn many_cells_wait_for_a_model_on_one_thread() {
    let (probe, model) = (probe(json!({}), with_chat()), Model::new(200));
    let cell = || {
        generate(
            &probe,
            batch("act", json!([{"chat": ["meet", null]}]), model.clone()),
        )
    };
    for results in join_all((0..200).map(|_| cell())).await {
        assert_eq!(results, [Ok(json!("meet"))]);
    }
}

#[tokio::test]
async fn an_undeclared_alias_is_refused_without_a_call() {
    let model = Model::new(1);
    let acts = json!([{"chats": ["other", ["hi"]]}, {"embed": ["other", ["hi"]]}]);
    let results = generate(
        &probe(json!({}), with_chat()),
        batch("act", acts, model.clone()),
    )
    .await;
    assert_eq!(results[0], Ok(json!(["not_granted"])));
    assert_fails(
        &results[1],
        Reason::Plugin,
        "declares no model alias `other`",
    );
    assert!(model.answered.lock().is_empty());
}

#[tokio::test]
async fn embeddings_come_back_in_order() {
    let results = act(
        &probe(json!({}), with_chat()),
        json!([{"embed": ["chat", ["a", "abc"]]}]),
    )
    .await;
    assert_eq!(results, [Ok(json!([[1.0], [3.0]]))]);
}

#[tokio::test]
async fn a_reply_is_validated_against_its_schema() {
    let schema =
        json!({"properties": {"age": {"type": "integer"}}, "required": ["age"], "type": "object"});
    let acts = json!([
        {"chat": ["Here:\n```json\n{\"age\": 40}\n```", schema]},
        {"chat": ["About forty.", schema]},
        {"chat": ["{\"age\": \"forty\"}", schema]},
        {"chat": ["{}", {"type": 1}]},
    ]);
    let results = act(&probe(json!({}), with_chat()), acts).await;
    assert_eq!(results[0], Ok(json!({"age": 40})));
    assert_eq!(
        assert_fails(&results[1], Reason::InvalidReply, "no JSON"),
        Recovery::Retry
    );
    assert_fails(&results[2], Reason::InvalidReply, "age");
    assert_fails(&results[3], Reason::Plugin, "schema is not valid");
}

#[tokio::test]
async fn a_reply_is_read_as_strictly_as_for_a_built_in_column() {
    let branch = json!({"type": "array", "items": {"$ref": "#"}});
    let deep = format!("{}1{}", "[".repeat(30), "]".repeat(30));
    let acts = json!([
        {"chat": ["<think>Elbe?</think>Danube", null]},
        {"chat": ["\"soon\"", {"format": "date"}]},
        {"chat": ["123456789012345678901", {}]},
        {"chat": ["{\"type\": \"object\"}", {"type": "object"}]},
        {"chat": [deep, {"anyOf": [branch, branch, branch]}]},
    ]);
    let results = act(&probe(json!({}), with_chat()), acts).await;
    assert_eq!(results[0], Ok(json!("Danube")));
    for (result, words) in results[1..]
        .iter()
        .zip(["date", "digits", "repeats", "forms"])
    {
        assert_fails(result, Reason::InvalidReply, words);
    }
}

#[tokio::test]
async fn a_guest_may_handle_a_requests_own_failure_or_pass_it_on_with_its_kind() {
    let acts = json!([
        {"chats": ["chat", ["filtered", "cut", " "]]},
        {"chat": ["filtered", null]},
        {"chat": ["cut", null]},
    ]);
    let results = act(&probe(json!({}), with_chat()), acts).await;
    assert_eq!(
        results[0],
        Ok(json!(["rejected", "truncated", "empty_reply"]))
    );
    assert_eq!(
        assert_fails(&results[1], Reason::Rejected, "filtered"),
        Recovery::DropRow
    );
    assert_eq!(
        assert_fails(&results[2], Reason::Truncated, "max_tokens"),
        Recovery::Retry
    );
}

#[tokio::test]
async fn a_guest_cannot_swallow_an_outage_or_the_end_of_the_run() {
    for by_batch in [false, true] {
        let probe = probe(json!({}), json!({"aliases": ["chat"], "batch": by_batch}));
        for (prompt, reason, recovery, next_row_runs) in [
            ("outage", Reason::ProviderError, Recovery::Defer, true),
            ("quota", Reason::Quota, Recovery::StopRun, false),
            ("stopping", Reason::Cancelled, Recovery::DropRow, false),
        ] {
            let acts = json!([{"echo": 0}, {"chats": ["chat", [prompt]]}, {"echo": 2}]);
            let results = act(&probe, acts).await;
            let failure = results[1].as_ref().unwrap_err();
            assert_eq!(
                (failure.reason, failure.recovery, &*failure.message),
                (reason, recovery, prompt)
            );
            assert_eq!(results[0], Ok(json!(0)));
            let next = if next_row_runs {
                Ok(json!(2))
            } else {
                results[1].clone()
            };
            assert_eq!(results[2], next);
        }
    }
}

#[tokio::test]
async fn a_deferred_cell_still_collects_the_answers_that_were_under_way() {
    let model = Model::new(1);
    let acts = json!([{"chats": ["chat", ["slow", "outage"]]}]);
    let results = generate(
        &probe(json!({}), with_chat()),
        batch("act", acts, model.clone()),
    )
    .await;
    assert_fails(&results[0], Reason::ProviderError, "outage");
    assert_eq!(*model.answered.lock(), [(0, 0)]);
}

#[tokio::test]
async fn the_deepest_schema_and_reply_fit_on_the_hosts_stack() {
    let mut schema = json!({"items": {"$ref": "#"}});
    for _ in 0..96 {
        schema = json!({"not": schema});
    }
    let nested = |levels| format!("{}1{}", "[".repeat(levels), "]".repeat(levels));
    let acts = json!([{"chat": [nested(32), schema]}, {"chat": [nested(33), schema]}]);
    let results = act(&probe(json!({}), with_chat()), acts).await;
    assert_eq!(results[0].as_ref().unwrap().to_string(), nested(32));
    assert_fails(&results[1], Reason::InvalidReply, "more than 32 levels");
}
