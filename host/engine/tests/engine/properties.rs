//! Both stages together, over random graphs, caps, latencies, faults and interruptions.
//! `WARPLINE_TEST_SEED=N` replays one.

use std::collections::HashSet;
use std::time::Duration;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use warpline_core::Random;
use warpline_engine::lab::PolicyKind;
use warpline_telemetry::{Event, RequestEventKind, SchedulerEventKind};

use crate::support::{Ran, Simulation};

const MODELS: [&str; 3] = ["a", "b", "c"];

fn script(random: &mut Random) -> Value {
    let mut script =
        json!({"latency": random.random_range(0.01..0.5), "spread": random.random_range(0.0..1.0)});
    match random.random_range(0..8) {
        0 => script["slots"] = random.random_range(1..4).into(),
        1 => script["requests_per_second"] = random.random_range(5..50).into(),
        2 => script["outages"] = json!([{"from": random.random_range(0..2), "to": 4}]),
        3 => {
            script["replies"] =
                json!([{"status": 500, "share": 0.2, "times": random.random_range(1..14)}])
        }
        4 => {
            script["replies"] =
                json!([{"status": 400, "share": 0.1}, {"fault": "reset", "share": 0.1, "times": 1}])
        }
        _ => {}
    }
    script
}

fn world(random: &mut Random) -> Simulation {
    let mut simulation = Simulation::new();
    for model in MODELS {
        simulation = simulation.model(model, random.random_range(1..=8), script(random));
    }
    for index in 0..random.random_range(1..=4) {
        let reads: Vec<_> = (0..index)
            .filter(|_| random.random_bool(0.5))
            .map(|input| format!("c{input}"))
            .collect();
        let models: Vec<_> = (0..random.random_range(0..3))
            .map(|_| MODELS.choose(random))
            .collect();
        let panics_on_row = random.random_bool(0.1).then_some(2);
        simulation = simulation.column(json!({
            "name": format!("c{index}"), "column_type": "steps", "reads": reads, "models": models,
            "seconds": random.random_range(0.0..0.1), "panics_on_row": panics_on_row,
        }));
    }
    simulation.overrides.policy = [
        PolicyKind::StrictFair,
        PolicyKind::BoundedBorrow,
        PolicyKind::ProviderAware,
    ]
    .choose(random)
    .copied();
    simulation.stop_after = random
        .random_bool(0.25)
        .then(|| Duration::from_millis(random.random_range(0..3000)));
    simulation.configured(json!({
        "buffer_size": random.random_range(1..=12), "max_in_flight_tasks": random.random_range(1..=20), "disable_early_shutdown": true,
    }))
}

fn check_leases(ran: &Ran, slots: usize, seed: u64) {
    let (mut tasks, mut requests) = (HashSet::new(), HashSet::new());
    for event in &ran.events {
        let sound = match event {
            Event::Scheduler(event) => match event.event_kind {
                SchedulerEventKind::TaskLeaseAcquired => {
                    tasks.insert(event.task_lease_id) && tasks.len() <= slots
                }
                SchedulerEventKind::WorkerSpawned => tasks.contains(&event.task_lease_id),
                SchedulerEventKind::TaskLeaseReleased => tasks.remove(&event.task_lease_id),
                _ => true,
            },
            Event::Request(event) => match event.event_kind {
                RequestEventKind::RequestLeaseAcquired => requests.insert(event.request_lease_id),
                RequestEventKind::RequestLeaseReleased => requests.remove(&event.request_lease_id),
                _ => event
                    .snapshot
                    .is_none_or(|snapshot| snapshot.endpoint_in_flight <= snapshot.static_cap),
            },
        };
        assert!(sound, "seed {seed}: {event:?}");
    }
    assert!(
        tasks.is_empty() && requests.is_empty(),
        "seed {seed}: leases are left: {tasks:?} {requests:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn every_row_is_accounted_for_and_every_lease_comes_back_once() {
    let seeds = std::env::var("WARPLINE_TEST_SEED").map_or(0..120, |seed| {
        seed.parse().map(|seed| seed..seed + 1).unwrap()
    });
    for seed in seeds {
        let mut random = Random::seed_from_u64(seed);
        let (simulation, rows) = (world(&mut random), random.random_range(1..=30));
        let ran = simulation.run(rows).await;
        check_leases(
            &ran,
            simulation.run_config["max_in_flight_tasks"]
                .as_u64()
                .unwrap() as usize,
            seed,
        );
        if simulation.stop_after.is_none() {
            assert_eq!(ran.preview.outcome.stop, None, "seed {seed}");
        }
        let settled = (ran.preview.rows.len() + ran.preview.dropped.len()) as u64;
        assert_eq!(
            ran.preview.outcome.stop.is_none(),
            settled == rows,
            "seed {seed}: {settled} of {rows} rows"
        );
    }
}
