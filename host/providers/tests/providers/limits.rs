//! The executor against the mock's limits, on paused time.

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::support::Rig;

/// Makes 1,000 calls, and checks them against the least time that any client would need.
async fn assert_near_limit(script: Value, parameters: Value, least_seconds: f64) {
    const CALLS: usize = 1000;
    let (rig, start) = (Rig::mock(script.clone(), parameters), Instant::now());
    let cap = rig.0.resolver().endpoints()[0].static_cap;
    let calls = stream::iter(0..CALLS).map(|row| rig.ask(format!("row {row}")));
    calls
        .buffer_unordered(2 * cap as usize)
        .for_each(async |reply| drop(reply.unwrap()))
        .await;
    let of_limit = least_seconds / start.elapsed().as_secs_f64();
    let wasted = rig.requests() - CALLS as u64;
    assert!(
        of_limit >= 0.9 && wasted < u64::from(cap) + 100,
        "{script}: {of_limit:.2} of the limit, {wasted} wasted"
    );
    assert!(rig.0.usage()[0].mock.unwrap().peak_in_flight <= cap);
    rig.assert_idle();
}

fn generous() -> Value {
    json!({"max_parallel_requests": 128})
}

#[tokio::test(start_paused = true)]
async fn hidden_slots_are_kept_full_however_they_refuse() {
    for when_full in ["refuse", "unavailable"] {
        assert_near_limit(
            json!({"latency": 0.25, "slots": 24, "when_full": when_full}),
            generous(),
            10.4,
        )
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_is_kept_to_in_every_form_of_header_and_with_none() {
    for form in ["openai", "anthropic", "azure", "none"] {
        assert_near_limit(
            json!({"latency": 0.2, "requests_per_second": 50, "rate_headers": form}),
            generous(),
            19.2,
        )
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_stated_rate_meets_no_refusal() {
    let rig = Rig::mock(
        json!({"requests_per_second": 10, "rate_headers": "none"}),
        json!({"requests_per_minute": 600}),
    );
    let start = Instant::now();
    rig.ask_many(101).await;
    assert_eq!((rig.requests(), start.elapsed().as_secs()), (101, 10));
}

#[tokio::test(start_paused = true)]
async fn a_token_rate_is_kept_to_in_every_form_of_header() {
    for form in ["openai", "anthropic", "azure"] {
        let unlimited = Rig::mock(json!({}), generous());
        unlimited.ask_many(1000).await;
        let usage = &unlimited.0.usage()[0];
        let seconds = (usage.input_tokens + usage.output_tokens) as f64 / 1000.0 - 1.0;
        assert_near_limit(
            json!({"latency": 0.2, "tokens_per_second": 1000, "rate_headers": form}),
            generous(),
            seconds,
        )
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_costs_only_its_own_length() {
    for retry_after in [true, false] {
        let script = json!({"latency": 0.4, "outages": [{"to": 6, "retry_after": retry_after}]});
        assert_near_limit(script, json!({"max_parallel_requests": 64}), 12.25).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_queues_past_the_timeout_is_given_less() {
    let script = json!({"latency": 0.25, "slots": 4, "when_full": "queue"});
    assert_near_limit(
        script,
        json!({"max_parallel_requests": 128, "timeout": 2}),
        62.5,
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn sporadic_faults_leave_the_limit_alone() {
    for status in [429, 500, 503] {
        let script = json!({"latency": 1, "replies": [{"share": 0.05, "status": status}]});
        assert_near_limit(script, json!({"max_parallel_requests": 16}), 65.0).await;
    }
}

#[tokio::test(start_paused = true)]
async fn every_call_arrives_though_nine_in_ten_are_refused() {
    let (rig, start) = (
        Rig::mock(
            json!({"replies": [{"share": 0.9, "status": 429}]}),
            json!({}),
        ),
        Instant::now(),
    );
    assert!(rig.ask_many(20).await.iter().all(Result::is_ok));
    assert!(start.elapsed().as_secs() < 45, "{:?}", start.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_refuses_everything_is_asked_ever_more_rarely() {
    let rig = Rig::mock(json!({"replies": [{"status": 429}]}), json!({}));
    tokio::time::timeout(std::time::Duration::from_secs(120), rig.ask_many(20))
        .await
        .unwrap_err();
    assert!(rig.requests() < 120, "{}", rig.requests());
}
