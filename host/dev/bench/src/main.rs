//! warpline's benchmark harness: `cargo xtask bench --help`.

mod admission;
mod artifact;
mod batches;
mod builds;
mod cluster;
mod compare;
mod duplicates;
mod engine;
mod peer;
mod plots;
mod process;
mod provider;
mod python;
mod sandbox;
mod scenario;
mod smoke;
mod statistics;
mod telemetry;
mod timeline;
mod trial;
mod view;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Compares two builds, policies or algorithms in interleaved pairs of runs
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench", args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    mode: Option<Mode>,
    #[command(flatten)]
    compare: compare::Args,
}

#[derive(Subcommand)]
enum Mode {
    /// Check every scenario's invariants on simulated time, and no timing
    Smoke,
    /// Run the `warpline` command, and Data Designer beside it, against one loopback provider
    Peer(peer::Args),
    /// As `peer`, with one Python script that both programs run
    Scripts(peer::ScriptArgs),
    /// Measure `distinct` on exact and near duplicates, and datasketch beside it
    Duplicates(duplicates::Args),
    /// Measure a run whose requests all wait in batches at once
    Batches(batches::Args),
    /// Measure how long `warpline view` takes to open, search and count a large dataset
    View(view::Args),
    /// Measure what a plugin's row, cell, wait and start cost
    Sandbox,
    /// Measure what aggregates, a trace and `explain` cost
    Telemetry,
    /// Print the JSON Schema of results.json
    Schema,
    /// Run one trial in this process. Other builds' harnesses call this, so its form is fixed.
    #[command(hide = true)]
    Measure { trial: String },
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    match cli.mode {
        None => compare::run(&cli.compare),
        Some(Mode::Smoke) => smoke::run(),
        Some(Mode::Peer(args)) => peer::run(&args),
        Some(Mode::Scripts(args)) => peer::run_scripts(&args),
        Some(Mode::Duplicates(args)) => print_json(&duplicates::measure(&args)?),
        Some(Mode::Batches(args)) => print_json(&batches::measure(&args, &builds::warpline()?)?),
        Some(Mode::View(args)) => print_json(&view::measure(&args, &builds::warpline()?)?),
        Some(Mode::Sandbox) => print_json(&sandbox::measure(&target_folder()?.join("plugins"))?),
        Some(Mode::Telemetry) => print_json(&telemetry::measure(&builds::warpline()?)?),
        Some(Mode::Schema) => print_json(&artifact::schema()),
        Some(Mode::Measure { trial }) => {
            print_json(&serde_json::from_str::<trial::Trial>(&trial)?.measure()?)
        }
    }
}

fn print_json(value: &impl serde::Serialize) -> Result<()> {
    println!("{}", serde_json::to_string_pretty(value)?);
    Ok(())
}

fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..")
}

/// Cargo's target folder, which holds this program's profile folder.
fn target_folder() -> Result<PathBuf> {
    let mut folder = std::env::current_exe()?;
    folder.pop();
    folder.pop();
    Ok(folder)
}
