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

const CALLS: u64 = 20_000;
const ROUNDS: usize = 9;
const TRACE_EVENTS: f64 = 1e6;

/// CPU is that of all threads, in a whole `create` against the mock with no latency. A real provider
/// adds the cost of HTTP, so telemetry's share of a real run is smaller.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct TelemetryFigures {
    calls: u64,
    events_a_call: f64,
    /// With nothing emitted. This and the next two are medians of interleaved rounds.
    bare_cpu_us_a_call: f64,
    aggregates_added_cpu_percent: f64,
    /// Over the aggregates alone.
    trace_added_cpu_us_a_call: f64,
    explained_events: usize,
    explained_mb: f64,
    explain_seconds: f64,
    explain_peak_mb: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Recording {
    Nothing,
    Aggregates,
    Trace,
}

/// `warpline` is the release binary. It blocks, and needs Linux.
pub(crate) fn measure(warpline: &Path) -> Result<TelemetryFigures> {
    let mut rounds = Vec::new();
    let mut events_a_call = 0.0;
    for _ in 0..ROUNDS {
        let mut cpu_us = |recording| -> Result<f64> {
            let (created, seconds) = create(tempfile::tempdir()?.path(), CALLS, recording)?;
            let totals = created.outcome.aggregates;
            events_a_call = (totals.scheduler_events + totals.request_events) as f64 / CALLS as f64;
            Ok(seconds * 1e6 / CALLS as f64)
        };
        rounds.push([
            cpu_us(Recording::Nothing)?,
            cpu_us(Recording::Aggregates)?,
            cpu_us(Recording::Trace)?,
        ]);
    }
    let median = |figure: fn([f64; 3]) -> f64| {
        let mut figures: Vec<_> = rounds.iter().copied().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures[ROUNDS / 2]
    };

    let folder = tempfile::tempdir()?;
    let rows = (1.02 * TRACE_EVENTS / events_a_call) as u64;
    let dataset = create(folder.path(), rows, Recording::Trace)?
        .0
        .summary
        .folder;
    let trace = fs::File::open(dataset.join(Event::FILE))?;
    let (explain_seconds, explain_peak_mb) = explain(warpline, &dataset)?;
    Ok(TelemetryFigures {
        calls: CALLS,
        events_a_call,
        bare_cpu_us_a_call: median(|[bare, ..]| bare),
        aggregates_added_cpu_percent: median(|[bare, aggregates, _]| {
            100.0 * (aggregates / bare - 1.0)
        }),
        trace_added_cpu_us_a_call: median(|[_, aggregates, trace]| trace - aggregates),
        explained_mb: trace.metadata()?.len() as f64 / 1e6,
        explained_events: BufReader::new(trace).lines().count(),
        explain_seconds,
        explain_peak_mb,
    })
}

/// Also gives the CPU seconds that it took.
fn create(folder: &Path, rows: u64, recording: Recording) -> Result<(Created, f64)> {
    let job = json!({
        "model_configs": [{"alias": "a", "model": "a", "provider": "mock", "inference_parameters": {"max_parallel_requests": 64}}],
        "columns": [
            {"name": "id", "column_type": "sampler", "sampler_type": "uuid", "params": {}},
            {"name": "text", "column_type": "llm-text", "model_alias": "a", "prompt": "Describe {{ id }}"},
        ],
    });
    let engine = lab::engine(Overrides {
        without_telemetry: recording == Recording::Nothing,
        ..Overrides::default()
    });
    let pipeline = engine.plan(Job::from_values(job, json!([]), json!({}))?)?;
    let mut options = CreateOptions::new(rows, folder);
    options.trace = recording == Recording::Trace;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;

    let before = crate::process::cpu_seconds();
    let created = runtime.block_on(pipeline.create(options)?.execute(&Control::default()))?;
    let seconds = crate::process::cpu_seconds() - before;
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
        let memory = fs::read_to_string(format!("/proc/{}/status", child.id()))?;
        let high_water = memory.lines().find_map(|line| {
            line.strip_prefix("VmHWM:")?
                .trim_end_matches("kB")
                .trim()
                .parse()
                .ok()
        });
        peak_kb = high_water.unwrap_or(peak_kb);
        match child.try_wait()? {
            Some(status) => break status,
            None => std::thread::sleep(Duration::from_millis(5)),
        }
    };
    ensure!(status.success(), "`warpline explain` ended with {status}");
    Ok((started.elapsed().as_secs_f64(), peak_kb * 1024.0 / 1e6))
}
