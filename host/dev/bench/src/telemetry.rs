//! What telemetry costs a run, and what a large trace costs `explain`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::json;
use warpline_engine::lab::{self, Overrides};
use warpline_engine::{Control, CreateOptions, Created, Job};
use warpline_telemetry::Event;

use crate::process;
use crate::provider::Provider;
use crate::scenario::Scenario;
use crate::statistics::Spread;

const CALLS: u64 = 6_000;
const ROUNDS: usize = 21;
const TRACE_EVENTS: f64 = 1e6;

/// CPU is that of all the engine's threads, in a whole `create` against a provider with no latency.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct TelemetryFigures {
    calls: u64,
    events_a_call: f64,
    over_http: Costs,
    /// The mock spares the cost of HTTP, so the same work is a larger share.
    on_the_mock: Costs,
    explained_events: usize,
    explained_mb: f64,
    explain_seconds: f64,
    explain_peak_mb: f64,
}

/// Medians of interleaved rounds.
#[derive(Clone, Debug, Serialize)]
struct Costs {
    /// With nothing emitted.
    bare_cpu_us_a_call: f64,
    aggregates_added_cpu_percent: f64,
    /// Over the aggregates alone.
    trace_added_cpu_us_a_call: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Recording {
    Nothing,
    Aggregates,
    Trace,
}

/// `warpline` is the release binary. It blocks, and needs Linux.
pub(crate) fn measure(warpline: &Path) -> Result<TelemetryFigures> {
    let provider = Provider::start(&Scenario::Overhead.workload().models)?;
    let (over_http, on_the_mock) = (costs(Some(&provider))?, costs(None)?);

    let folder = tempfile::tempdir()?;
    let totals = create(folder.path(), CALLS, Recording::Aggregates, None)?
        .0
        .outcome
        .aggregates;
    let events_a_call = (totals.scheduler_events + totals.request_events) as f64 / CALLS as f64;
    let rows = (1.02 * TRACE_EVENTS / events_a_call) as u64;
    let dataset = create(folder.path(), rows, Recording::Trace, None)?
        .0
        .summary
        .folder;
    let trace = fs::File::open(dataset.join(Event::FILE))?;
    let (explain_seconds, explain_peak_mb) = explain(warpline, &dataset)?;
    Ok(TelemetryFigures {
        calls: CALLS,
        events_a_call,
        over_http,
        on_the_mock,
        explained_mb: trace.metadata()?.len() as f64 / 1e6,
        explained_events: BufReader::new(trace).lines().count(),
        explain_seconds,
        explain_peak_mb,
    })
}

fn costs(provider: Option<&Provider>) -> Result<Costs> {
    let cpu_us = |recording| -> Result<f64> {
        Ok(create(tempfile::tempdir()?.path(), CALLS, recording, provider)?.1 * 1e6 / CALLS as f64)
    };
    let round = |_| {
        Ok([
            cpu_us(Recording::Nothing)?,
            cpu_us(Recording::Aggregates)?,
            cpu_us(Recording::Trace)?,
        ])
    };
    let rounds: Vec<[f64; 3]> = (0..ROUNDS).map(round).collect::<Result<_>>()?;
    let median = |figure: fn([f64; 3]) -> f64| {
        Spread::of(rounds.iter().copied().map(figure)).map_or(f64::NAN, |spread| spread.p50)
    };
    Ok(Costs {
        bare_cpu_us_a_call: median(|[bare, ..]| bare),
        aggregates_added_cpu_percent: median(|[bare, aggregates, _]| {
            100.0 * (aggregates / bare - 1.0)
        }),
        trace_added_cpu_us_a_call: median(|[_, aggregates, trace]| trace - aggregates),
    })
}

/// On the mock unless there is a `provider`. Also gives the CPU seconds that it took.
fn create(
    folder: &Path,
    rows: u64,
    recording: Recording,
    provider: Option<&Provider>,
) -> Result<(Created, f64)> {
    let job = json!({
        "model_configs": [{"alias": "a", "model": "a", "provider": "bench", "inference_parameters": {"max_parallel_requests": 64}}],
        "columns": [
            {"name": "id", "column_type": "sampler", "sampler_type": "uuid", "params": {}},
            {"name": "text", "column_type": "llm-text", "model_alias": "a", "prompt": "Describe {{ id }}"},
        ],
    });
    let engine = lab::engine(Overrides {
        without_telemetry: recording == Recording::Nothing,
        ..Overrides::default()
    });
    let providers = match provider {
        Some(provider) => json!([{"name": "bench", "endpoint": provider.endpoint}]),
        None => json!([{"name": "bench", "provider_type": "mock"}]),
    };
    let pipeline = engine.plan(Job::from_values(job, providers, json!({}))?)?;
    let mut options = CreateOptions::new(rows, folder);
    options.trace = recording == Recording::Trace;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;

    let cpu = || process::cpu_seconds() - provider.map_or(0.0, Provider::cpu_seconds);
    let before = cpu();
    let created = runtime.block_on(pipeline.create(options)?.execute(&Control::default()))?;
    let seconds = cpu() - before;
    let lost = created.outcome.aggregates.warnings();
    ensure!(
        lost.is_empty(),
        "the measurement does not count: {}",
        lost.join("; ")
    );
    Ok((created, seconds))
}

/// Its seconds and its peak of resident megabytes.
fn explain(warpline: &Path, dataset: &Path) -> Result<(f64, f64)> {
    let started = Instant::now();
    let mut child = Command::new(warpline)
        .arg("explain")
        .arg(dataset)
        .stdout(Stdio::null())
        .spawn()?;
    let mut peak_kb = 0.0;
    let status = loop {
        let high_water = process::kilobytes(child.id(), "status", "VmHWM:")?;
        peak_kb = high_water.unwrap_or(peak_kb);
        match child.try_wait()? {
            Some(status) => break status,
            None => std::thread::sleep(Duration::from_millis(5)),
        }
    };
    ensure!(status.success(), "`warpline explain` ended with {status}");
    Ok((started.elapsed().as_secs_f64(), peak_kb * 1024.0 / 1e6))
}
