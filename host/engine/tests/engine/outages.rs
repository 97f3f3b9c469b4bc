//! An outage costs time and never rows, and a bad request costs only its own row.

use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use warpline_core::{Random, Reason};
use warpline_engine::Stop;
use warpline_telemetry::SchedulerEventKind::TaskCompleted;

use crate::support::{Ran, Simulation};

fn outage(from: f64, to: f64, status: u16) -> Value {
    json!({"from": from, "to": to, "status": status, "retry_after": false})
}

/// Each prompt names its row, as in `x step 0 of row 7`.
fn numbered(cap: u32, script: Value) -> Simulation {
    let column = json!({"name": "x", "column_type": "steps", "models": ["a"]});
    Simulation::new().model("a", cap, script).column(column)
}

fn lost_rows(ran: &Ran) -> Vec<(u64, Reason)> {
    assert_eq!(ran.preview.outcome.stop, None);
    (ran.preview.dropped.iter())
        .map(|lost| (lost.number, lost.failure.reason))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_any_length_costs_few_requests_no_row_and_little_more_than_its_time() {
    let mut random = Random::seed_from_u64(13);
    for _ in 0..40 {
        let cap = [1, 2, 4, 32][random.random_range(0..4)];
        let status = [500, 502, 503, 529][random.random_range(0..4)];
        let latency: f64 = [0.1, 3.0, 90.0][random.random_range(0..3)];
        let (from, length) = (
            latency * random.random_range(0.0..4.0),
            random.random_range(1.0..280.0),
        );
        let script = json!({"latency": latency, "outages": [outage(from, from + length, status)]});
        let rows = 8 * u64::from(cap);
        let ran = numbered(cap, script.clone()).run(rows).await;

        let (seconds, failed) = (ran.seconds, ran.usage("a").requests - rows);
        let case = format!("cap {cap}, {script}: {seconds} s, {failed} failed");
        assert_eq!(lost_rows(&ran), [], "{case}");
        assert!(
            failed as f64 <= f64::from(2 * cap + 16) + length / 4.0,
            "{case}"
        );
        assert!(seconds <= 9.0 * latency + length + 12.0, "{case}");
    }
}

#[tokio::test(start_paused = true)]
async fn outage_after_outage_loses_no_row() {
    for (up, down, latency) in [
        (3.0, 17.0, 1.0),
        (1.0, 1.0, 0.5),
        (1.0, 2.0, 0.2),
        (0.3, 0.3, 0.2),
    ] {
        let starts = (0..300).map(|turn| f64::from(turn) * (up + down));
        let outages = Vec::from_iter(starts.map(|start| outage(start, start + down, 502)));
        let script = json!({"latency": latency, "spread": 0.3, "outages": outages});
        let ran = numbered(8, script).run(400).await;
        assert_eq!(lost_rows(&ran), [], "up {up} s, down {down} s");
    }
}

#[tokio::test(start_paused = true)]
async fn other_endpoints_carry_on_and_the_verdict_names_the_outage() {
    let ran = numbered(
        8,
        json!({"latency": 0.1, "outages": [outage(0.5, 100.0, 502)]}),
    )
    .model("b", 8, json!({"latency": 1}))
    .ask("y", "b", "id")
    .configured(json!({"max_in_flight_tasks": 16}))
    .run(200)
    .await;
    assert_eq!(lost_rows(&ran), []);
    assert!(
        ran.times(TaskCompleted, "y")
            .iter()
            .all(|&time| time < 30.0)
    );
    let verdict = ran.preview.outcome.verdict.to_string();
    assert!(
        verdict.contains("test/a was in an outage for 10"),
        "{verdict}"
    );
}

#[tokio::test(start_paused = true)]
async fn an_outage_past_the_deadline_stops_the_run_and_says_why() {
    let refused = json!({"latency": 1, "outages": [outage(2.5, 100_000.0, 502)]});
    let hung = json!({"latency": 1, "replies": [{"after": 12, "fault": "hang"}]});
    for (script, words, seconds) in [
        (refused, "HTTP 502", 305.0),
        (hung, "nothing came for 600 s", 910.0),
    ] {
        let ran = numbered(4, script).run(100).await;
        let Some(Stop::NoProgress { waited_for, .. }) = &ran.preview.outcome.stop else {
            panic!("{:?}", ran.preview.outcome.stop)
        };
        assert!(
            waited_for.contains("outage") && waited_for.contains(words),
            "{waited_for}"
        );
        assert_eq!((ran.preview.rows.len(), ran.preview.dropped.len()), (12, 0));
        assert!(
            (seconds - 5.0..seconds + 5.0).contains(&ran.seconds),
            "{}",
            ran.seconds
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_always_fails_loses_only_its_row_even_if_it_is_the_only_one() {
    for (fault, reason) in [
        (json!({"status": 500}), Reason::ProviderError),
        (json!({"status": 503}), Reason::ProviderError),
        (json!({"fault": "reset"}), Reason::Connection),
        (json!({"fault": "hang"}), Reason::Timeout),
    ] {
        for rows in [1, 100] {
            let mut rule = fault.clone();
            rule["prompt_contains"] = "row 0".into();
            let ran = numbered(4, json!({"latency": 1, "replies": [rule]}))
                .run(rows)
                .await;
            assert_eq!(lost_rows(&ran), [(0, reason)], "{fault}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn many_bad_requests_are_not_taken_for_an_outage() {
    let script = json!({"latency": 10, "replies": [{"prompt_contains": "7", "status": 500}]});
    let ran = numbered(32, script).run(600).await;
    assert_eq!((ran.preview.rows.len(), lost_rows(&ran).len()), (486, 114));
    // The mock takes as long to fail as to answer.
    let busy_seconds = ran.usage("a").requests as f64 / 32.0 * 10.0;
    assert!(ran.usage("a").requests <= 486 + 114 * 10);
    assert!(
        ran.seconds < busy_seconds + 150.0,
        "{} {busy_seconds}",
        ran.seconds
    );
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_fails_at_random_loses_no_row() {
    let script = json!({"latency": 2, "spread": 0.5, "replies": [{"share": 0.25, "status": 502}]});
    let ran = numbered(16, script).run(1000).await;
    assert_eq!(lost_rows(&ran), []);
    assert!(ran.seconds < 1.25 * 1000.0 / 16.0 * 2.3, "{}", ran.seconds);
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_fails_more_often_than_not_loses_only_the_row_that_always_fails() {
    for share in [0.5, 0.7] {
        let rules =
            json!([{"prompt_contains": "row 499", "status": 500}, {"share": share, "status": 502}]);
        let ran = numbered(16, json!({"latency": 2, "replies": rules}))
            .run(1000)
            .await;
        assert_eq!(lost_rows(&ran), [(499, Reason::ProviderError)], "{share}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_model_gives_its_rows_for_one_request_each() {
    let ran = numbered(32, json!({"latency": 500})).run(64).await;
    assert_eq!((lost_rows(&ran), ran.usage("a").requests), (vec![], 64));
    assert!(ran.seconds < 1001.0);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_that_the_user_set_uses_up_retries_and_is_named_as_the_cause() {
    let mut simulation = numbered(4, json!({"latency": 13}));
    simulation.models[0]["inference_parameters"]["timeout"] = 10.into();
    let ran = simulation.run(2).await;
    assert_eq!(
        lost_rows(&ran),
        [(0, Reason::Timeout), (1, Reason::Timeout)]
    );
    assert_eq!(ran.usage("a").requests, 8);
    let verdict = &ran.preview.outcome.verdict;
    assert!(
        verdict
            .cause
            .contains("8 of the 8 calls to test/a timed out after 10 s"),
        "{verdict}"
    );
    assert!(verdict.advice.starts_with("Raise or remove"), "{verdict}");
}
