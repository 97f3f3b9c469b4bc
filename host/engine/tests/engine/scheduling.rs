use serde_json::json;
use warpline_telemetry::SchedulerEventKind::{
    RowGroupAdmissionTargetChanged, TaskCompleted, WorkerSpawned,
};

use crate::support::Simulation;

fn chain(cap: u32, script: serde_json::Value) -> Simulation {
    Simulation::new()
        .model("a", cap, script)
        .ask("c0", "a", "id")
        .ask("c1", "a", "c0")
        .ask("c2", "a", "c1")
        .ask("c3", "a", "c2")
}

#[tokio::test(start_paused = true)]
async fn a_seed_gives_the_same_rows_at_any_buffer_size_and_concurrency() {
    let script = json!({"latency": 0.2, "spread": 0.8});
    let wide = chain(32, script.clone()).run(40).await;
    let narrow = chain(3, script)
        .configured(
            json!({"buffer_size": 7, "max_concurrent_row_groups": 1, "max_in_flight_tasks": 2}),
        )
        .run(40)
        .await;
    assert_eq!(wide.preview.rows.len(), 40);
    assert_eq!(wide.preview.rows, narrow.preview.rows);
}

#[tokio::test(start_paused = true)]
async fn rows_finish_early_and_the_last_wave_is_full() {
    let ran = chain(8, json!({"latency": 1})).run(100).await;
    assert!(ran.times(TaskCompleted, "c3")[0] < 10.0);
    // 400 calls, 8 at a time. Finishing rows strictly in order takes 52 waves.
    assert!(ran.seconds < 50.5, "{}", ran.seconds);
}

#[tokio::test(start_paused = true)]
async fn a_slow_root_does_not_starve_its_consumer_of_sixteen_slots() {
    let ran = Simulation::new()
        .model("a", 64, json!({"latency": 2, "spread": 0.3}))
        .model("b", 64, json!({"latency": 0.1}))
        .ask("answer", "a", "id")
        .ask("judge", "b", "answer")
        .configured(json!({"max_in_flight_tasks": 16}))
        .run(200)
        .await;
    let (answered, judged) = (
        ran.times(TaskCompleted, "answer"),
        ran.times(WorkerSpawned, "judge"),
    );
    assert_eq!(judged.len(), 200);
    assert!(
        answered
            .iter()
            .zip(judged)
            .all(|(answered, judged)| judged - answered < 0.2)
    );
}

#[tokio::test(start_paused = true)]
async fn a_cooling_provider_does_not_stall_a_healthy_one_with_sixteen_slots() {
    let ran = Simulation::new()
        .model(
            "a",
            16,
            json!({"latency": 0.1, "outages": [{"from": 1, "to": 11}]}),
        )
        .model("b", 16, json!({"latency": 0.2}))
        .column(json!({"name": "x", "column_type": "steps", "models": ["a", "a"]}))
        .ask("y", "b", "id")
        .configured(json!({"max_in_flight_tasks": 16, "buffer_size": 20}))
        .run(900)
        .await;
    let during_outage = ran
        .times(TaskCompleted, "y")
        .into_iter()
        .filter(|time| (1.0..11.0).contains(time));
    // Its own share of 8 slots would give 400.
    assert!(during_outage.count() > 650);
    assert_eq!(
        (ran.preview.rows.len(), ran.usage("a").replies),
        (900, 1800)
    );
}

#[tokio::test(start_paused = true)]
async fn the_window_grows_past_stragglers_unless_the_user_fixed_it() {
    let stragglers = Simulation::new()
        .model("a", 16, json!({"latency": 1, "spread": 1.2}))
        .ask("x", "a", "id");
    let adaptive = stragglers
        .clone()
        .configured(json!({"buffer_size": 40}))
        .run(800)
        .await;
    let fixed = stragglers
        .configured(json!({"buffer_size": 40, "max_concurrent_row_groups": 1}))
        .run(800)
        .await;
    assert!(
        adaptive
            .scheduler_events(RowGroupAdmissionTargetChanged)
            .count()
            > 0
    );
    assert_eq!(
        fixed
            .preview
            .outcome
            .capacity_plan
            .observed_maxima
            .row_groups_in_flight,
        1
    );
    assert!(
        adaptive.seconds < fixed.seconds / 2.0,
        "{} and {}",
        adaptive.seconds,
        fixed.seconds
    );
}

#[tokio::test(start_paused = true)]
async fn the_window_does_not_grow_to_pile_rows_before_a_slow_endpoint() {
    let ran = Simulation::new()
        .model("fast", 8, json!({"latency": 0.01}))
        .model("slow", 2, json!({"latency": 1}))
        .ask("x", "fast", "id")
        .ask("y", "slow", "x")
        .configured(json!({"buffer_size": 20}))
        .run(400)
        .await;
    assert!(
        ran.preview
            .outcome
            .capacity_plan
            .observed_maxima
            .row_groups_in_flight
            <= 5
    );
}

#[tokio::test(start_paused = true)]
async fn tasks_that_mostly_wait_between_calls_still_fill_their_endpoint() {
    let column = json!({"name": "x", "column_type": "steps", "seconds": 5, "models": ["a"]});
    let ran = Simulation::new()
        .model("a", 4, json!({"latency": 1, "spread": 0.3}))
        .column(column)
        .run(400)
        .await;
    assert!(ran.seconds < 100.0 / 0.85, "{}", ran.seconds);
}

#[tokio::test(start_paused = true)]
async fn sandbox_memory_bounds_the_live_cells() {
    let column =
        json!({"name": "x", "column_type": "steps", "models": ["a"], "sandbox_memory": 10 << 20});
    let ran = Simulation::new()
        .model("a", 64, json!({"latency": 1}))
        .column(column)
        .configured(json!({"sandbox_memory_mb": 50}))
        .run(40)
        .await;
    let maxima = &ran.preview.outcome.capacity_plan.observed_maxima;
    assert_eq!(
        (
            maxima.provider_model_in_flight["test/a"],
            ran.preview.rows.len()
        ),
        (5, 40)
    );
}
