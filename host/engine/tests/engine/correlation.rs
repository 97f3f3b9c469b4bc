//! What a real run emits.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use strum::VariantArray;
use warpline_engine::lab::{PolicyKind, RequestAlgorithm};
use warpline_engine::{Control, Engine, Job, PreviewOptions, Sinks};
use warpline_telemetry::{CorrelatedRuntimeView, Event, RequestEventKind, SchedulerEventKind};

use crate::support::{Events, Simulation};

/// Checks that each request event names a task that holds its lease just then. Gives the calls of
/// each column.
fn calls_by_column(events: &[Event]) -> HashMap<&str, usize> {
    let (mut leased, mut calls) = (HashMap::new(), HashMap::new());
    for event in events {
        match event {
            Event::Scheduler(event) => {
                let task = (event.task_id, &event.captured_correlation);
                match event.event_kind {
                    SchedulerEventKind::TaskLeaseAcquired => {
                        assert_eq!(leased.insert(event.task_lease_id.unwrap(), task), None)
                    }
                    SchedulerEventKind::TaskLeaseReleased => {
                        assert_eq!(leased.remove(&event.task_lease_id.unwrap()), Some(task))
                    }
                    SchedulerEventKind::WorkerSpawned | SchedulerEventKind::TaskCompleted => {
                        assert_eq!(leased[&event.task_lease_id.unwrap()], task);
                    }
                    _ => {}
                }
            }
            Event::Request(event) if event.request_attempt_id.is_some() => {
                assert_eq!(
                    leased[&event.task_lease_id.unwrap()],
                    (event.task_id, &event.captured_correlation)
                );
                let column = event.captured_correlation.task_column.as_deref().unwrap();
                *calls.entry(column).or_default() +=
                    usize::from(event.event_kind == RequestEventKind::ModelRequestStarted);
            }
            Event::Request(_) => {}
        }
    }
    calls
}

#[tokio::test(start_paused = true)]
async fn concurrent_tasks_keep_their_own_correlation_and_join_into_whole_timelines() {
    let ran = Simulation::new()
        .model("a", 3, json!({"latency": 1, "spread": 0.5}))
        .ask("x", "a", "id")
        .column(json!({"name": "y", "column_type": "steps", "models": ["a", "a"], "reads": ["x"]}))
        .configured(json!({"buffer_size": 7}))
        .run(30)
        .await;
    assert_eq!(
        calls_by_column(&ran.events),
        HashMap::from([("x", 30), ("y", 60)])
    );

    let mut view = CorrelatedRuntimeView::default();
    let (mut requests, mut joined) = (HashMap::<_, Vec<_>>::new(), 0);
    for event in &ran.events {
        match event {
            Event::Request(event) => {
                let Some(call) = view.observe_request(event) else {
                    continue;
                };
                let sent = [
                    call.lease_acquired,
                    call.model_request_started,
                    call.model_request_completed,
                    call.lease_released,
                ];
                requests.entry(call.task_id).or_default().extend(
                    [Some(call.wait_started), call.wait_completed]
                        .into_iter()
                        .chain(sent),
                );
            }
            Event::Scheduler(event) => {
                let Some(task) = view.observe_scheduler(event) else {
                    continue;
                };
                let mut moments = vec![
                    task.dependency_ready,
                    task.enqueued,
                    task.selected,
                    task.lease_acquired,
                    task.worker_spawned,
                ];
                moments.extend(requests.remove(&Some(task.task_id)).unwrap_or_default());
                moments.extend([task.completed, Some(task.lease_released)]);
                assert!(moments[0].is_some() && moments.is_sorted(), "{moments:?}");
                assert_eq!(moments.len(), 7 + 6 * task.requests as usize);
                joined += task.requests;
            }
        }
    }
    assert_eq!(joined, 90);
}

#[tokio::test]
async fn a_plugins_concurrent_calls_carry_its_task_across_the_sandbox_and_its_threads() {
    let plugin = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .with_file_name("plugins")
        .join("probe.wasm");
    let folder = tempfile::tempdir().unwrap();
    let seed = folder.path().join("acts.jsonl");
    std::fs::write(
        &seed,
        r#"{"act": {"chats": ["a", ["one", "two", "three"]]}}"#,
    )
    .unwrap();
    let job = json!({
        "plugins": [{"path": plugin}],
        "model_configs": [{"alias": "a", "model": "a", "provider": "mock", "skip_health_check": true}],
        "seed_config": {"source": {"seed_type": "local", "path": seed}},
        "columns": [{"name": "x", "column_type": "probe", "aliases": ["a"]}],
    });
    let events = Arc::new(Events::default());
    let engine = Engine::new().with_sinks(Sinks::default().both(events.clone()));
    let pipeline = engine
        .plan(Job::from_values(job, json!([]), json!({})).unwrap())
        .unwrap();
    pipeline
        .preview(PreviewOptions::new(8, ""), &Control::default())
        .await
        .unwrap();
    assert_eq!(
        calls_by_column(&events.0.lock()),
        HashMap::from([("x", 24)])
    );
}

#[tokio::test(start_paused = true)]
async fn hard_runs_emit_every_kind_of_event_that_is_no_sign_of_a_fault() {
    let outage = json!({"latency": 1, "outages": [{"from": 3, "to": 9}]});
    let failing = json!({"replies": [{"status": 400, "share": 0.05}, {"status": 500, "after": 145, "times": 5}]});
    let slow = |name: &str, models: &[&str]| json!({"name": name, "column_type": "steps", "seconds": 1, "models": models});
    let two_models = Simulation::new()
        .model("a", 8, outage.clone())
        .model("b", 8, failing)
        .ask("x", "a", "id")
        .ask("y", "b", "id");

    let mut aimd = two_models
        .clone()
        .model("alias", 99, json!({}))
        .ask("z", "alias", "id");
    aimd.models[2]["model"] = "a".into();
    aimd.overrides.algorithm = Some(RequestAlgorithm::PlainAimd);
    let mut stopped = two_models.clone().column(slow("z", &["b"]));
    stopped.stop_after = Some(Duration::from_millis(500));
    let mut cramped = two_models
        .clone()
        .configured(json!({"max_in_flight_tasks": 3}));
    cramped.overrides.policy = Some(PolicyKind::StrictFair);
    let trickling = Simulation::new()
        .model("a", 64, outage)
        .column(slow("x", &[]))
        .ask("y", "a", "x");
    let straggling = Simulation::new()
        .model("a", 8, json!({"latency": 1, "spread": 2}))
        .ask("x", "a", "id")
        .configured(json!({"buffer_size": 10}));

    let deferring = Simulation::new()
        .column(json!({"name": "x", "column_type": "steps", "always_defers": true}));

    let mut seen = HashSet::<&str>::new();
    for simulation in [
        two_models, aimd, stopped, cramped, trickling, straggling, deferring,
    ] {
        seen.extend(
            simulation
                .run(150)
                .await
                .events
                .iter()
                .map(|event| match event {
                    Event::Scheduler(event) => <&str>::from(event.event_kind),
                    Event::Request(event) => event.event_kind.into(),
                }),
        );
    }
    let all = SchedulerEventKind::VARIANTS
        .iter()
        .map(<&str>::from)
        .chain(RequestEventKind::VARIANTS.iter().map(<&str>::from));
    let unseen: Vec<_> = all.filter(|kind| !seen.contains(kind)).collect();
    assert_eq!(
        unseen,
        [
            "worker_spawn_failed",
            "stale_selection",
            "release_diagnostic",
            "request_wait_timeout",
            "request_release_diagnostic"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_task_waits_for_admission_when_slots_are_full_but_not_when_its_endpoint_is() {
    // Ten calls of a second, one at a time. Some task is next in turn for all but the last.
    for (cap, slots, seconds) in [(8, 1, 9.0), (1, 64, 0.0)] {
        let ran = Simulation::new()
            .model("a", cap, json!({"latency": 1}))
            .ask("x", "a", "id")
            .configured(json!({"max_in_flight_tasks": slots}))
            .run(10)
            .await;
        let waits = ran.preview.outcome.aggregates.columns[1].waits;
        assert_eq!(waits.scheduler_admission.round(), seconds, "{waits:?}");
        assert_eq!(ran.times(SchedulerEventKind::Selected, "x").len(), 10);
    }
}
