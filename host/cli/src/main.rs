//! The `warpline` command.

// These macros panic on a closed pipe, and `terminal` does not.
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod batches;
mod check;
mod create;
mod dry_run;
mod explain;
mod export;
mod flags;
mod job;
mod merge;
mod monitoring;
mod plugin;
mod preview;
mod progress;
mod python;
mod row_text;
mod shortfall;
mod signals;
mod submit;
mod summary;
mod table;
mod terminal;
mod trust;
mod view;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Generates synthetic datasets from a graph of samplers, templates, model calls and WebAssembly plugins
#[derive(Parser)]
#[command(
    name = "warpline",
    bin_name = "warpline",
    version,
    max_term_width = 100
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_display_order = 900)]
    logs: monitoring::LogArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Generate a dataset
    Create(create::Args),
    /// Show how a dataset stands, and which of its batches are waiting at a provider
    Status(batches::StatusArgs),
    /// Cancel a dataset's waiting batches, and keep the answers that were finished
    Cancel(batches::CancelArgs),
    /// Generate a few rows, show them, and project the cost of more
    Preview(preview::Args),
    /// Show a dataset in a browser: its rows, their distributions, and what was dropped
    View(view::Args),
    /// Run a Data Designer script in Python, with warpline as its engine
    Run(python::RunArgs),
    /// Be the engine of the Python process that has started this one
    #[command(hide = true)]
    ServePython,
    /// Check a job without any model request, and print its reach, columns and capacity plan
    Validate(job::AnyJobArgs),
    /// Send one small request to each model that a job uses
    CheckModels(job::AnyJobArgs),
    /// Grant a job what it asks for, until it asks for more
    Trust(trust::Args),
    /// Write a dataset as one file, without its job and without any request
    Export(export::Args),
    /// Join the shards of a job into one dataset
    Merge(merge::Args),
    /// Run a job's shards as a Slurm job array, and merge them
    Submit(submit::Args),
    /// Say what held a run back, and which setting to change
    Explain(explain::Args),
    /// Write, build, try, examine and share plugins
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Print the JSON Schema of a job file, for editors
    Schema,
    /// Print a script that completes warpline's commands in a shell
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    warpline_engine::confine_compiling();
    let cli = Cli::parse();
    cli.logs.install();
    run(cli.command).unwrap_or_else(|error| {
        terminal::error(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Create(args) => return create::run(args),
        Command::Status(args) => batches::status(args)?,
        Command::Cancel(args) => batches::cancel(args)?,
        Command::Preview(args) => return preview::run(args),
        Command::View(args) => view::run(args)?,
        Command::Run(args) => python::run(args)?,
        Command::ServePython => python::serve()?,
        Command::Validate(args) => check::validate(args)?,
        Command::CheckModels(args) => check::models(args)?,
        Command::Trust(args) => trust::run(args)?,
        Command::Export(args) => return export::run(args),
        Command::Merge(args) => return merge::run(args),
        Command::Submit(args) => submit::run(args)?,
        Command::Explain(args) => explain::run(args)?,
        Command::Plugin(command) => plugin::run(command)?,
        Command::Schema => {
            terminal::emit(format!("{:#}\n", warpline_engine::job_schema()).as_bytes())?
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "warpline", &mut script);
            terminal::emit(&script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
