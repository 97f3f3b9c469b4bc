//! One run of the real engine against the mock provider.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::{FutureExt, future};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;
use warpline_core::{BoxFuture, Failure, RunInfo};
use warpline_engine::lab::{self, Overrides, RowSink, Segment};
use warpline_engine::{Control, Job, Outcome, Sinks, Stop};
use xxhash_rust::xxh3::Xxh3;

use crate::process;
use crate::scenario::{Ledger, Scenario, Workload};
use crate::timeline::Timeline;
use crate::trial::{Measurement, Metrics, Settings, Trial};

/// So that a simulated run is the same on every machine.
const SIMULATED_CORES: usize = 2;

pub(crate) fn measure(
    scenario: Scenario,
    trial: &Trial,
    overrides: Overrides,
) -> Result<Measurement> {
    let Trial { settings, seed, .. } = trial;
    let workload = adjusted(scenario.workload(), settings)?;
    let folder = tempfile::tempdir()?;
    let mut job = workload.job(folder.path(), *seed)?;
    if let Some(plugin) = workload.plugin {
        job["plugins"] = json!([{"path": trial.plugins.join(plugin)}]);
    }
    let scripts: BTreeMap<_, _> = workload
        .models
        .iter()
        .map(|model| (model.name, &model.script))
        .collect();
    let providers =
        json!([{"name": "bench", "provider_type": "mock", "mock": {"models": scripts}}]);
    let run_config = json!({"buffer_size": settings.buffer_size, "max_concurrent_row_groups": settings.row_groups, "max_in_flight_tasks": workload.task_slots});

    let timeline = Arc::new(Timeline::new(&workload));
    let simulated_cores = settings.simulated.then_some(SIMULATED_CORES);
    let overrides = Overrides {
        simulated_cores,
        ..overrides
    };
    let engine = lab::engine(overrides).with_sinks(Sinks::default().both(timeline.clone()));
    let pipeline = engine.plan(Job::from_values(job, providers, run_config)?)?;
    let output = Arc::new(OutputHash {
        columns: pipeline.columns().len(),
        sum: Mutex::default(),
    });

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .start_paused(settings.simulated)
        .build()?;
    let cpu_before = process::cpu_seconds();
    let (outcome, wall) = runtime.block_on(async {
        let (control, start) = (Control::default(), Instant::now());
        if let Some(seconds) = workload.interrupt_after_seconds {
            let control = control.clone();
            tokio::spawn(
                tokio::time::sleep(Duration::from_secs_f64(seconds)).map(move |()| control.stop()),
            );
        }
        let run = RunInfo {
            seed: *seed,
            rows: workload.rows,
            ..RunInfo::default()
        };
        (
            lab::run_into(&pipeline, run, output.clone(), &control).await,
            start.elapsed().as_secs_f64(),
        )
    });
    let (outcome, cpu) = (outcome?, process::cpu_seconds() - cpu_before);
    if let Some(stop) = outcome
        .stop
        .as_ref()
        .filter(|stop| **stop != Stop::Interrupted)
    {
        bail!("{scenario} stopped: {stop}");
    }
    let lost = outcome.aggregates.warnings();
    ensure!(
        lost.is_empty(),
        "{scenario} outran the harness, so try fewer records or the real clock: {}",
        lost.join("; ")
    );

    let slots = outcome
        .capacity_plan
        .configured
        .submission_capacity
        .value
        .context("the plan has no task slots")?;
    let mut measurement = timeline.measurement(slots);
    let metrics = &mut measurement.metrics;
    metrics.extend([("wall_seconds".into(), wall), ("cpu_seconds".into(), cpu)]);
    for (name, count) in [
        ("cpu_per_request_lease_us", metrics["request_leases"]),
        ("cpu_per_event_us", metrics["events"]),
    ] {
        metrics.extend((count > 0.0).then(|| (name.into(), cpu * 1e6 / count)));
    }
    metrics.extend(provider_metrics(&workload, &outcome, wall));
    measurement.output_hash = outcome
        .stop
        .is_none()
        .then(|| format!("{:032x}", *output.sum.lock()));
    measurement.capacity_plan = Some(json!(outcome.capacity_plan));
    Ok(measurement)
}

fn adjusted(mut workload: Workload, settings: &Settings) -> Result<Workload> {
    workload.rows = settings.records.unwrap_or(workload.rows);
    workload.task_slots = settings.task_capacity.or(workload.task_slots);
    let read = |path| -> Result<Value> { Ok(serde_saphyr::from_str(&fs::read_to_string(path)?)?) };
    let script = settings
        .provider_script
        .as_ref()
        .map(read)
        .transpose()
        .context("cannot read the provider script")?;
    for model in &mut workload.models {
        if let Some(script) = &script {
            ensure!(script.is_object(), "the provider script must be a mapping");
            model.script = script.clone();
        }
        if let Some(latency) = settings.latency {
            model.script["latency"] = latency.into();
        }
    }
    Ok(workload)
}

fn provider_metrics(workload: &Workload, outcome: &Outcome, wall: f64) -> Metrics {
    let limits = outcome.usage.iter().filter_map(|usage| {
        let (model, mock) = (
            workload
                .models
                .iter()
                .find(|model| *model.name == *usage.key.model)?,
            usage.mock?,
        );
        Some(model.least_seconds(Ledger {
            served: mock.served,
            busy_seconds: mock.busy.as_secs_f64(),
            slowest_seconds: mock.slowest.as_secs_f64(),
            distinct_tokens: mock.distinct_tokens,
        }))
    });
    let received = outcome
        .usage
        .iter()
        .filter_map(|usage| usage.mock)
        .map(|mock| mock.served + mock.refused + mock.broken);
    let mut metrics = Metrics::from([
        ("attempts".into(), received.sum::<u64>() as f64),
        (
            "refusals".into(),
            outcome
                .usage
                .iter()
                .map(|usage| usage.refusals)
                .sum::<u64>() as f64,
        ),
    ]);
    metrics.extend(
        limits
            .reduce(f64::max)
            .filter(|&limit| limit > 0.0)
            .map(|limit| ("share_of_limit".into(), limit / wall)),
    );
    metrics
}

/// A sum of the rows' hashes, which include their numbers, so neither order nor `buffer_size` counts.
struct OutputHash {
    columns: usize,
    sum: Mutex<u128>,
}

impl RowSink for OutputHash {
    fn write(self: Arc<Self>, segment: Segment) -> BoxFuture<'static, Result<(), Failure>> {
        let rows = segment.rows();
        let hashes = rows.iter().map(|row| {
            let mut hash = Xxh3::with_seed(row.key().number);
            (0..self.columns)
                .filter_map(|column| row.get(column))
                .for_each(|value| hash.update(value.to_string().as_bytes()));
            hash.digest128()
        });
        let mut sum = self.sum.lock();
        *sum = hashes.fold(*sum, u128::wrapping_add);
        future::ok(()).boxed()
    }
}
