use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use anyhow::Context;
use warpline_explain::RecordedRun;

use crate::terminal;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder that `create` wrote
    #[arg(value_name = "DATASET_DIR", required_unless_present_any = ["html", "perfetto"])]
    dataset: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Write a self-contained page [default: DATASET_DIR/explain.html]
    #[arg(long, value_name = "FILE")]
    html: Option<Option<PathBuf>>,
    /// Write the timeline of a run made with `--trace`, for Perfetto [default: DATASET_DIR/perfetto.json]
    #[arg(long, value_name = "FILE")]
    perfetto: Option<Option<PathBuf>>,
}

pub(crate) fn run(
    Args {
        dataset,
        json,
        mut html,
        mut perfetto,
    }: Args,
) -> anyhow::Result<()> {
    // In `explain --html DATASET_DIR`, clap takes the folder for the option's value.
    let misread = || {
        [&mut html, &mut perfetto]
            .into_iter()
            .flatten()
            .find_map(|file| file.take_if(|path| path.is_dir()))
    };
    let folder = dataset
        .or_else(misread)
        .context("give the dataset's folder: warpline explain DATASET_DIR")?;
    let run = RecordedRun::open(&folder)?;
    let explanation = run.explain()?;
    if json {
        terminal::emit(format!("{}\n", serde_json::to_string_pretty(&explanation)?).as_bytes())?;
    } else {
        terminal::say(explanation.to_string().trim_end());
    }
    if let Some(file) = html {
        let file = file.unwrap_or_else(|| folder.join("explain.html"));
        fs::write(&file, explanation.html())
            .with_context(|| format!("cannot write {}", file.display()))?;
        terminal::note(format_args!("Wrote {}", file.display()));
    }
    if let Some(file) = perfetto {
        let file = file.unwrap_or_else(|| folder.join("perfetto.json"));
        let named =
            |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", file.display()));
        run.write_perfetto(|| File::create(&file).map_err(named))?;
        terminal::note(format_args!(
            "Wrote {}; open it in Perfetto",
            file.display()
        ));
    }
    Ok(())
}
