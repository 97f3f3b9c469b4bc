//! Whole commands, from start to exit, over real HTTP and with the journal and Parquet.

mod programs;
mod scripts;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use self::programs::{Form, Program};
use self::scripts::Script;
use crate::artifact::Machine;
use crate::provider::Provider;
use crate::scenario::{Scenario, Workload};
use crate::statistics::Spread;
use crate::trial::Metrics;
use crate::{builds, checkout, plots, process, target_folder};

const VERSION: u32 = 1;
const SHOWN: [&str; 4] = [
    "wall_seconds",
    "share_of_limit",
    "cpu_seconds",
    "peak_memory_mb",
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only those that need no faults, limits, plugins or steps
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "start,local,overhead,narrow,dual,tail,fleet"
    )]
    scenario: Vec<Scenario>,
    #[command(flatten)]
    runs: Runs,
}

#[derive(clap::Args)]
pub(crate) struct ScriptArgs {
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "start,callback,narrow,two-calls,fleet"
    )]
    scenario: Vec<Script>,
    #[command(flatten)]
    runs: Runs,
}

#[derive(clap::Args)]
struct Runs {
    /// Rows, in place of each scenario's own
    #[arg(long)]
    records: Option<u64>,
    /// Runs of each program
    #[arg(long, default_value_t = 5)]
    iterations: u64,
    /// Leave Data Designer out
    #[arg(long)]
    alone: bool,
    /// [default: target/bench/peer]
    #[arg(long, value_name = "FOLDER")]
    output: Option<PathBuf>,
}

#[derive(Serialize)]
struct Entry {
    scenario: String,
    program: &'static str,
    rows: u64,
    statistics: BTreeMap<&'static str, Spread>,
    runs: Vec<Metrics>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let jobs = args
        .scenario
        .iter()
        .map(|it| (it.to_string(), it.workload()));
    race(&args.runs, Form::JobFile, jobs)
}

pub(crate) fn run_scripts(args: &ScriptArgs) -> Result<()> {
    let jobs = args
        .scenario
        .iter()
        .map(|it| (it.to_string(), it.workload()));
    race(&args.runs, Form::Script, jobs)
}

fn race(args: &Runs, form: Form, jobs: impl Iterator<Item = (String, Workload)>) -> Result<()> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    let mut programs = Vec::from_iter(
        (!args.alone)
            .then(|| Program::data_designer(form))
            .transpose()?,
    );
    programs.push(Program::warpline(form)?);
    let mut entries = Vec::new();
    for (scenario, mut workload) in jobs {
        eprintln!("Running {scenario}");
        workload.rows = args.records.unwrap_or(workload.rows);
        let keys = workload
            .models
            .iter()
            .filter_map(|model| model.script.as_object())
            .flat_map(|script| script.keys());
        let plain = keys
            .into_iter()
            .all(|key| key == "latency" || key == "spread");
        let needs_engine = workload.plugin.is_some()
            || workload.task_slots.is_some()
            || workload.interrupt_after_seconds.is_some();
        ensure!(
            plain && !needs_engine,
            "{scenario} runs only on the mock provider: leave out `peer`"
        );
        let mut runs = vec![Vec::new(); programs.len()];
        for seed in 0..args.iterations {
            for (program, runs) in programs.iter().zip(&mut runs) {
                runs.push(measure(program, &workload, seed)?);
            }
        }
        entries.extend(programs.iter().zip(runs).map(|(program, runs)| {
            let spread = |metric| {
                Some((
                    metric,
                    Spread::of(runs.iter().filter_map(|run| run.get(metric).copied()))?,
                ))
            };
            Entry {
                scenario: scenario.clone(),
                program: program.name,
                rows: workload.rows,
                statistics: SHOWN.into_iter().filter_map(spread).collect(),
                runs,
            }
        }));
    }
    report(args, &entries)
}

fn measure(program: &Program, workload: &Workload, seed: u64) -> Result<Metrics> {
    let (folder, provider) = (tempfile::tempdir()?, Provider::start(&workload.models)?);
    fs::write(
        folder.path().join("job.json"),
        json!({"data_designer": workload.job(folder.path(), seed)?}).to_string(),
    )?;
    let ended =
        process::run(&mut program.create(folder.path(), workload.rows, &provider.endpoint)?)?;

    let traffic = provider.traffic();
    let served: u64 = traffic
        .by_model
        .values()
        .map(|model| model.ledger.served)
        .sum();
    let calls = |column: &Value| {
        (column["calls"].as_u64()).unwrap_or(column["model_alias"].is_string().into())
    };
    let expected = workload.rows * workload.columns.iter().map(calls).sum::<u64>();
    ensure!(
        served == expected,
        "{} made {served} calls, not {expected}",
        program.name
    );
    let mut limit: f64 = 0.0;
    for model in &workload.models {
        let seen = traffic
            .by_model
            .get(model.name)
            .copied()
            .unwrap_or_default();
        ensure!(
            seen.most_in_flight <= model.cap,
            "{} went over the cap of model {}",
            program.name,
            model.name
        );
        limit = limit.max(model.least_seconds(seen.ledger));
    }
    let mut metrics = Metrics::from([
        ("wall_seconds".into(), ended.wall_seconds),
        ("cpu_seconds".into(), ended.cpu_seconds),
        ("peak_memory_mb".into(), ended.peak_memory_mb),
    ]);
    let span = traffic.span.filter(|_| limit > 0.0);
    metrics.extend(span.map(|(first, last)| {
        (
            "share_of_limit".into(),
            limit / (last - first).as_secs_f64(),
        )
    }));
    Ok(metrics)
}

fn report(args: &Runs, entries: &[Entry]) -> Result<()> {
    let median = |entry: &Entry, metric| entry.statistics.get(metric).map(|spread| spread.p50);
    let mut table = format!(
        "| scenario | rows | program | {} |\n|---|---|---|---|---|---|---|\n",
        SHOWN.join(" | ")
    );
    for entry in entries {
        let figures = SHOWN.map(|metric| {
            median(entry, metric)
                .map(|value| format!("{value:.3}"))
                .unwrap_or_default()
        });
        writeln!(
            table,
            "| {} | {} | {} | {} |",
            entry.scenario,
            entry.rows,
            entry.program,
            figures.join(" | ")
        )?;
    }
    let folder = args
        .output
        .clone()
        .unwrap_or(target_folder()?.join("bench/peer"));
    fs::create_dir_all(&folder)?;
    let results = json!({"schema_version": VERSION, "commit": builds::describe(&checkout()), "machine": Machine::this(), "entries": entries});
    fs::write(
        folder.join("peer.json"),
        serde_json::to_string_pretty(&results)?,
    )?;
    fs::write(folder.join("summary.md"), &table)?;
    if !args.alone {
        let bars = |pair: &[Entry; 2]| {
            Some((
                pair[0].scenario.clone(),
                [median(&pair[0], SHOWN[0])?, median(&pair[1], SHOWN[0])?],
            ))
        };
        let rows: Vec<_> = entries.as_chunks().0.iter().filter_map(bars).collect();
        plots::race(
            &folder.join("peer.svg"),
            "Time from start to exit, on the same job and provider",
            &rows,
        )?;
    }
    println!(
        "{table}\nThese are medians. The artifacts are in {}",
        folder.display()
    );
    Ok(())
}
