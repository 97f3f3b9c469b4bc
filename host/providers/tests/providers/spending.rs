//! Tokens that are billed and give no answer.

use serde_json::json;

use crate::support::Rig;

#[tokio::test(start_paused = true)]
async fn a_filtered_reply_is_counted_with_the_thinking_in_its_total() {
    let usage = json!({"prompt_tokens": 20, "completion_tokens": 30, "total_tokens": 1000});
    let body = json!({"choices": [{"finish_reason": "content_filter"}], "usage": usage});
    let rig = Rig::mock(json!({"replies": [{"body": body}]}), json!({}));
    rig.ask("Hi").await.unwrap_err();
    let used = &rig.0.usage()[0];
    assert_eq!(
        (used.filtered, used.input_tokens, used.output_tokens),
        (1, 20, 980)
    );
}

#[tokio::test(start_paused = true)]
async fn the_tokens_of_probes_and_of_late_replies_are_counted() {
    let rig = Rig::mock(
        json!({"replies": [{"prompt_contains": "hello", "status": 500}]}),
        json!({}),
    );
    rig.ask("hello").await.unwrap_err();
    let used = &rig.0.usage()[0];
    assert!(used.replies == 0 && used.input_tokens > 0 && used.output_tokens > 0);

    let rig = Rig::mock(json!({"latency": 2}), json!({"timeout": 1}));
    rig.ask("12345678").await.unwrap_err();
    let used = &rig.0.usage()[0];
    assert_eq!(
        (used.timed_out, used.input_tokens),
        (used.requests, 2 * used.requests)
    );
}
