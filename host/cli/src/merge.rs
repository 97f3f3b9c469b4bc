//! `merge`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use warpline_store::{ExportFormat, MergeSpec, Merged};

use crate::create::SHORT_OF_EXACT;
use crate::flags::one_of;
use crate::summary;
use crate::table::{count, counted};
use crate::terminal::{self, note, say};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder of every shard, in any order
    #[arg(value_name = "DATASET_DIR", required = true)]
    shards: Vec<PathBuf>,
    #[command(flatten)]
    output: OutputArgs,
    /// Replace the dataset of this name and seed, once the new one is whole
    #[arg(long)]
    replace: bool,
    /// Exit with 3 if rows are missing
    #[arg(long)]
    exact: bool,
}

/// Where a dataset goes.
#[derive(clap::Args)]
pub(crate) struct OutputArgs {
    /// The folder that holds datasets
    #[arg(short = 'o', long, value_name = "DIR", default_value = "artifacts")]
    pub(crate) artifact_path: PathBuf,
    /// The dataset's folder in it. If that is taken, and not resumed, the time is added
    #[arg(short, long, value_name = "NAME", default_value = "dataset")]
    pub(crate) dataset_name: String,
    /// Also write the dataset as one file. csv guards formulas, and raw-csv keeps every byte
    #[arg(short = 'f', long, value_name = "FORMAT", ignore_case = true, value_parser = one_of::<ExportFormat>())]
    pub(crate) output_format: Option<ExportFormat>,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let Args {
        shards,
        output,
        replace,
        exact,
    } = args;
    let sources = counted(shards.len() as u64, "shard");
    let spec = MergeSpec {
        shards,
        artifact_path: output.artifact_path,
        name: output.dataset_name,
        replace,
    };
    let Merged {
        summary, notices, ..
    } = warpline_store::merge(&spec)?;
    notices.iter().for_each(note);

    let outcome = &summary.outcome;
    summary::losses(outcome);
    ensure!(outcome.rows_written > 0, "every row was dropped");
    summary::columns(&outcome.column_statistics);
    say(format_args!(
        "Merged {} of {} from {sources}.",
        count(outcome.rows_written),
        counted(summary.rows_asked, "row")
    ));
    say(format_args!("Dataset: {}", summary.folder.display()));
    if let Some(format) = output.output_format {
        crate::export::write(&summary.folder, format)?;
    }
    if exact && outcome.rows_lost > 0 {
        terminal::error(format_args!(
            "the dataset is {} short",
            counted(outcome.rows_lost, "row")
        ));
        return Ok(SHORT_OF_EXACT.into());
    }
    Ok(ExitCode::SUCCESS)
}
