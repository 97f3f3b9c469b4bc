use std::time::Duration;

use serde_json::{Value, json};
use warpline_core::Reason;
use warpline_engine::{Control, CreateOptions, Stop};
use warpline_telemetry::SchedulerEventKind::SalvageRedispatched;

use crate::support::Simulation;

fn one_column(cap: u32, script: Value) -> Simulation {
    Simulation::new()
        .model("a", cap, script)
        .ask("x", "a", "id")
}

#[tokio::test(start_paused = true)]
async fn a_deferred_cell_does_not_pay_again_for_its_earlier_calls() {
    let ran = Simulation::new()
        .model("a", 4, json!({}))
        .column(
            json!({"name": "x", "column_type": "steps", "models": ["a"], "always_defers": true}),
        )
        .run(3)
        .await;
    assert_eq!(ran.scheduler_events(SalvageRedispatched).count(), 6);
    assert_eq!((ran.preview.dropped.len(), ran.usage("a").requests), (3, 3));
}

#[tokio::test(start_paused = true)]
async fn a_generator_that_asks_again_gets_new_answers_for_two_more_rounds() {
    let column =
        json!({"name": "x", "column_type": "steps", "models": ["a"], "always_asks_again": true});
    let ran = Simulation::new()
        .model("a", 4, json!({}))
        .column(column)
        .run(2)
        .await;
    assert_eq!((ran.preview.dropped.len(), ran.usage("a").requests), (2, 6));
}

#[tokio::test(start_paused = true)]
async fn a_panic_drops_only_its_row_and_spares_the_calls_that_depend_on_it() {
    let column = json!({"name": "x", "column_type": "steps", "panics_on_row": 3});
    let ran = Simulation::new()
        .model("a", 4, json!({}))
        .column(column)
        .ask("y", "a", "x")
        .run(10)
        .await;
    let [lost] = &ran.preview.dropped[..] else {
        panic!("{:?}", ran.preview.dropped)
    };
    assert_eq!((lost.number, lost.column.as_str()), (3, "x"));
    assert!(
        lost.failure.message.contains("this row is cursed"),
        "{}",
        lost.failure
    );
    assert_eq!(
        (
            ran.preview.rows.len(),
            ran.usage("a").requests,
            &ran.preview.outcome.stop
        ),
        (9, 9, &None)
    );
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_batch_costs_its_row_and_no_call_is_paid_twice() {
    let column = json!({"name": "x", "column_type": "steps", "models": ["a"], "by_batch": true, "panics_on_row": 6});
    let ran = Simulation::new()
        .model("a", 4, json!({}))
        .column(column)
        .run(10)
        .await;
    let lost: Vec<_> = ran.preview.dropped.iter().map(|row| row.number).collect();
    assert_eq!(lost, [6]);
    assert_eq!((ran.preview.rows.len(), ran.usage("a").requests), (9, 9));
}

#[tokio::test(start_paused = true)]
async fn a_few_fast_refusals_do_not_stop_a_healthy_run() {
    let ran = one_column(
        64,
        json!({"latency": 5, "replies": [{"status": 400, "share": 0.15}]}),
    )
    .run(300)
    .await;
    assert!(ran.preview.dropped.len() > 20);
    assert_eq!(
        (
            ran.preview.rows.len() + ran.preview.dropped.len(),
            &ran.preview.outcome.stop
        ),
        (300, &None)
    );
}

#[tokio::test(start_paused = true)]
async fn a_column_that_always_fails_stops_the_run_early_unless_that_is_disabled() {
    let simulation = one_column(4, json!({"latency": 1}))
        .model("b", 4, json!({"replies": [{"status": 400}]}))
        .ask("y", "a", "x")
        .ask("z", "b", "y");
    let ran = simulation.run(300).await;
    assert!(
        matches!(&ran.preview.outcome.stop, Some(Stop::EarlyShutdown { column, .. }) if column == "z")
    );
    assert!(ran.usage("a").requests < 60);

    let ran = simulation
        .configured(json!({"disable_early_shutdown": true}))
        .run(50)
        .await;
    assert_eq!(
        (ran.preview.dropped.len(), &ran.preview.outcome.stop),
        (50, &None)
    );
}

#[tokio::test(start_paused = true)]
async fn spent_quota_stops_the_run_at_once_and_keeps_the_finished_rows() {
    let body = json!({"error": {"type": "insufficient_quota", "code": "insufficient_quota", "message": "no credit"}});
    let ran = one_column(
        4,
        json!({"latency": 1, "replies": [{"after": 20, "status": 429, "body": body}]}),
    )
    .run(500)
    .await;
    assert!(
        matches!(&ran.preview.outcome.stop, Some(Stop::Fatal(failure)) if failure.reason == Reason::Quota)
    );
    assert_eq!((ran.preview.rows.len(), ran.preview.dropped.len()), (20, 0));
    assert!(ran.usage("a").requests < 30);
}

#[tokio::test(start_paused = true)]
async fn a_failed_health_check_stops_the_run_before_any_row() {
    let mut simulation = one_column(4, json!({"replies": [{"status": 401}]}));
    simulation.models[0]["skip_health_check"] = false.into();
    let ran = simulation.run(10).await;
    assert!(
        matches!(&ran.preview.outcome.stop, Some(Stop::HealthCheck { alias, .. }) if alias == "a")
    );
    assert_eq!(ran.usage("a").requests, 0);
}

#[tokio::test(start_paused = true)]
async fn endless_rate_limits_end_at_the_no_progress_deadline() {
    let ran = one_column(4, json!({"replies": [{"status": 429}]}))
        .run(20)
        .await;
    let Some(Stop::NoProgress { waited_for, .. }) = &ran.preview.outcome.stop else {
        panic!("{:?}", ran.preview.outcome.stop)
    };
    assert!(
        waited_for.contains("test/a") && waited_for.contains("rate limit"),
        "{waited_for}"
    );
    assert!((300.0..305.0).contains(&ran.seconds) && ran.preview.dropped.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_silent_server_holds_an_interrupted_run_only_until_its_timeout() {
    let mut simulation = one_column(
        4,
        json!({"latency": 0.1, "replies": [{"after": 50, "fault": "hang"}]}),
    );
    simulation.models[0]["inference_parameters"]["timeout"] = 20.into();
    simulation.stop_after = Some(Duration::from_secs(10));
    let ran = simulation.run(200).await;
    assert_eq!(
        (&ran.preview.outcome.stop, ran.preview.rows.len()),
        (&Some(Stop::Interrupted), 50)
    );
    assert!(ran.seconds < 25.0 && ran.preview.dropped.is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_run_keeps_the_answers_that_were_on_their_way() {
    let mut simulation = one_column(4, json!({"latency": 200}));
    simulation.stop_after = Some(Duration::from_secs(300));
    let ran = simulation.run(200).await;
    assert_eq!((ran.preview.rows.len(), ran.usage("a").requests), (8, 8));
}

#[tokio::test(start_paused = true)]
async fn a_spent_budget_ends_the_run_without_sitting_out_a_cooldown() {
    let simulation = one_column(4, json!({"outages": [{"to": 1000}]}));
    let pipeline = simulation.plan(&simulation.engine()).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let mut options = CreateOptions::new(100, folder.path());
    options.budget.max_requests = Some(1);
    let run = pipeline.create(options).unwrap();
    let outcome = run.execute(&Control::default()).await.unwrap().outcome;
    assert!(
        matches!(outcome.stop, Some(Stop::Budget(_))),
        "{:?}",
        outcome.stop
    );
    assert!(outcome.aggregates.seconds < 1.0);
}
