//! The `warpline` command.

// These macros panic on a closed pipe, and `terminal` does not.
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod terminal;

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
}

#[derive(Subcommand)]
enum Command {
    /// Print a script that completes warpline's commands in a shell
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    run(cli.command).unwrap_or_else(|error| {
        terminal::error(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "warpline", &mut script);
            terminal::emit(&script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
