//! How long the server of `warpline view` takes over a large dataset, and how much memory.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::process;
use crate::statistics::Spread;

const RUNS: usize = 5;
const FIGURES: [&str; 5] = [
    "first_page_seconds",
    "last_page_seconds",
    "search_seconds",
    "distributions_seconds",
    "peak_memory_mb",
];

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(long, default_value_t = 1_000_000)]
    rows: u64,
}

pub(crate) fn measure(&Args { rows }: &Args, warpline: &Path) -> Result<Value> {
    let sampler = |name, kind, params| json!({"name": name, "column_type": "sampler", "sampler_type": kind, "params": params});
    let job = json!({"columns": [
        sampler("id", "uuid", json!({})),
        sampler("topic", "category", json!({"values": ["tides", "moons", "storms"]})),
        sampler("score", "gaussian", json!({"mean": 3, "stddev": 1})),
        {"name": "text", "column_type": "expression", "expr": "{{ (['On ' ~ topic ~ ', see ' ~ id ~ '. '] * 10) | join }}"},
    ]});
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("job.json"), job.to_string())?;
    let mut create = Command::new(warpline);
    create.args(["create", "job.json", "-n", &rows.to_string()]);
    process::run(create.current_dir(&folder))?;

    let runs = (0..RUNS).map(|_| browse(warpline, &folder.path().join("artifacts/dataset"), rows));
    let runs = runs.collect::<Result<Vec<_>>>()?;
    let spread = |index: usize| json!(Spread::of(runs.iter().map(|run| run[index])));
    Ok(FIGURES.into_iter().zip((0..).map(spread)).collect())
}

/// The first page counts from the start of the process.
fn browse(warpline: &Path, dataset: &Path, rows: u64) -> Result<[f64; FIGURES.len()]> {
    let client = reqwest::blocking::Client::builder().no_proxy().build()?;
    let mut since = Instant::now();
    let mut command = Command::new(warpline);
    command.arg("view").arg(dataset);
    let mut server = command
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let mut measure = || {
        let printed = server.stdout.take().map(BufReader::new);
        let address =
            (printed.and_then(|it| it.lines().next())).context("it gave no address")??;
        let mut time = |route: &str, offset: u64, search: &str| -> Result<f64> {
            let request = json!({"table": "parquet-files", "offset": offset, "search": search});
            let ask = || client.get(format!("{address}{route}?{request}")).send();
            while ask()?.json::<Value>()?["progress"].as_f64() < Some(1.0) {}
            Ok(std::mem::replace(&mut since, Instant::now())
                .elapsed()
                .as_secs_f64())
        };
        client.get(format!("{address}overview")).send()?;
        Ok([
            time("rows", 0, "")?,
            time("rows", rows - 1, "")?,
            time("rows", 0, "a phrase that no row has")?,
            time("charts", 0, "")?,
            process::kilobytes(server.id(), "status", "VmHWM:")?
                .context("its peak memory is unknown")?
                / 1024.0,
        ])
    };
    let figures = measure();
    server.kill()?;
    server.wait()?;
    figures
}
