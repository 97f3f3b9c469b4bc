//! `preview`.

use std::fs;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use console::{Key, Style, Term};
use serde_json::{Map, Value};
use warpline_core::{RowKey, StepKind};
use warpline_engine::{Control, Engine, Outcome, Preview, PreviewOptions};
use warpline_text::Dollars;

use crate::flags::Roots;
use crate::job::{self, AnyJobArgs};
use crate::signals::Interruption;
use crate::table::{count, counted, table};
use crate::terminal::{self, say};
use crate::{progress, row_text, summary};

/// A preview is held in memory.
const MOST_PREVIEWED: u64 = 10_000;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    job: AnyJobArgs,
    /// How many rows to start from, or `all` [default: 10, or 3 for a job that expands]
    #[arg(short, long, value_name = "ROWS", value_parser = Roots::parse)]
    num_records: Option<Roots>,
    /// Project a job of this many rows [default: 1000, or `all` for a job with steps and a seed]
    #[arg(long, value_name = "ROWS", value_parser = Roots::parse)]
    project: Option<Roots>,
    /// The seed of every random value [default: drawn, and shown]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Show all rows at once, without waiting for a key between them
    #[arg(long)]
    non_interactive: bool,
    /// Save the rows as JSON Lines
    #[arg(long)]
    save_results: bool,
    /// The folder for saved rows and generated images
    #[arg(short = 'o', long, value_name = "DIR", default_value = "artifacts")]
    artifact_path: PathBuf,
    /// The terminal's background, to which colours are suited
    #[arg(long, default_value = "dark", ignore_case = true)]
    theme: Theme,
    /// The longest line, if the terminal is no narrower
    #[arg(long, value_name = "CHARS", default_value_t = 110, value_parser = value_parser!(u16).range(20..))]
    display_width: u16,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Theme {
    Dark,
    Light,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let (python, job) = args.job.load()?;
    if python.as_ref().is_some_and(|python| python.has_last_step) {
        terminal::warn(
            "these rows are shown before `process_after_generation`, which needs a dataset",
        );
    }
    let display = progress::Display::choose(job.run_config());
    let pipeline = job::plan(&Engine::new(), job)?;
    let has_steps = !pipeline.steps().is_empty();
    let records = pipeline.seed_records().filter(|_| has_steps);
    // Each root of a job that expands may cost hundreds of requests.
    let expands = pipeline
        .steps()
        .iter()
        .any(|step| step.kind == StepKind::Expand);
    let usual_roots = Roots::Count(
        records
            .unwrap_or(u64::MAX)
            .min(if expands { 3 } else { 10 }),
    );
    let roots = args.num_records.unwrap_or(usual_roots).of(&pipeline)?;
    ensure!(
        roots <= MOST_PREVIEWED,
        "a preview is held in memory, so give `-n` at most {MOST_PREVIEWED}"
    );
    let projected = args
        .project
        .unwrap_or(Roots::Count(records.unwrap_or(1000)))
        .of(&pipeline)?;
    let folder = args.artifact_path.join(
        chrono::Local::now()
            .format("preview_results_%Y%m%d_%H%M%S_%3f")
            .to_string(),
    );
    python.iter().for_each(|python| python.announce(&folder));
    let mut options = PreviewOptions::new(roots, &folder);
    options.seed = args.seed;

    let control = Control::default();
    let interruption = Interruption::watch(control.clone(), None)?;
    let preview = display.during(&control, || {
        job::on_io_thread(pipeline.preview(options, &control))
    })??;

    show(&preview.rows, &args)?;
    for lost in &preview.dropped {
        terminal::warn(format_args!(
            "dropped {}",
            summary::lost_row(
                RowKey {
                    path: lost.path,
                    ..RowKey::first_draw(lost.number)
                },
                &lost.column,
                &lost.failure.message
            )
        ));
    }
    summary::funnel(&preview.funnel);
    say(format_args!(
        "Generated {}, with seed {}.",
        summary::made_of_asked(preview.rows.len() as u64, roots, has_steps),
        preview.seed
    ));
    if args.save_results {
        save(&preview.rows, &folder)
            .with_context(|| format!("cannot save the rows in {}", folder.display()))?;
    }
    if folder.exists() {
        say(format_args!("Saved in {}", folder.display()));
    }
    if let Some(stop) = &preview.outcome.stop {
        terminal::error(format_args!("the preview stopped: {stop}"));
        return Ok(interruption.exit_code());
    }
    let has_filtered = preview.funnel.iter().any(|step| step.filtered > 0);
    ensure!(
        !preview.rows.is_empty() || has_filtered,
        "every row was dropped"
    );
    project(&preview, roots, projected);
    Ok(ExitCode::SUCCESS)
}

fn show(rows: &[Map<String, Value>], args: &Args) -> io::Result<()> {
    let screen = Term::stdout();
    let width = screen
        .size_checked()
        .map_or(args.display_width, |(_, columns)| {
            columns.min(args.display_width)
        });
    let mut pauses = !args.non_interactive && screen.is_term() && io::stdin().is_terminal();
    let accent = match args.theme {
        Theme::Dark => Style::new().cyan(),
        Theme::Light => Style::new().blue(),
    };
    for (index, row) in rows.iter().enumerate() {
        if pauses && index > 0 {
            screen.write_str("Enter: next row, a: all the rest, q: no more")?;
            let key = screen.read_key_raw()?;
            screen.clear_line()?;
            match key {
                Key::Char('q') | Key::Escape | Key::CtrlC => break,
                Key::Char('a') => pauses = false,
                _ => {}
            }
        }
        let heading =
            accent
                .clone()
                .bold()
                .apply_to(format!("Row {} of {}", index + 1, rows.len()));
        let cells = row_text::lay_out(row, width.into(), &accent);
        terminal::emit(format!("{heading}\n{cells}\n").as_bytes())?;
    }
    Ok(())
}

fn save(rows: &[Map<String, Value>], folder: &Path) -> Result<()> {
    let mut lines = Vec::new();
    for row in rows {
        serde_json::to_writer(&mut lines, row)?;
        lines.push(b'\n');
    }
    fs::create_dir_all(folder)?;
    Ok(fs::write(folder.join("dataset.jsonl"), lines)?)
}

fn project(preview: &Preview, roots_tried: u64, roots: u64) {
    let endpoints = &preview.outcome.usage;
    let scaled =
        |used: u64| count((used as f64 / roots_tried as f64 * roots as f64).round() as u64);
    let size = counted(
        roots,
        if preview.funnel.is_empty() {
            "row"
        } else {
            "root"
        },
    );
    if !preview.funnel.is_empty() {
        let steps = preview
            .funnel
            .iter()
            .filter(|step| step.kind != StepKind::Processors);
        let steps = steps.map(|step| [step.name(), scaled(step.rows_in), scaled(step.rows_out)]);
        say(format_args!(
            "\nAt this rate, {size} would give about {} rows:\n{}",
            scaled(preview.rows.len() as u64),
            table(["step", ">rows in", ">rows out"], steps)
        ));
        if preview
            .funnel
            .iter()
            .any(|step| step.kind == StepKind::Distinct)
        {
            say("A larger run meets more duplicates, so fewer of its rows will pass a `distinct`.");
        }
        if let Some(step) = preview.funnel.iter().find(|step| step.rows_out == 0) {
            say(format_args!(
                "No row got past step {}, so nothing is known of the later ones; try a larger `-n`.",
                step.step
            ));
        }
    }
    if endpoints.is_empty() {
        return;
    }
    let projected = endpoints.iter().map(|used| {
        [
            used.key.to_string(),
            scaled(used.replies),
            scaled(used.input_tokens),
            scaled(used.output_tokens),
        ]
    });
    say(format_args!(
        "\nAt this rate, {size} would take (--project sets the size):\n{}",
        table(
            ["model", ">requests", ">input tokens", ">output tokens"],
            projected
        )
    ));
    say(projected_cost(
        &preview.outcome,
        roots as f64 / roots_tried as f64,
    ));
    if endpoints.iter().any(|used| used.replies_without_usage > 0) {
        say("Some replies reported no tokens, so theirs are estimated from their length.");
    }
}

/// Health checks are left out, since a larger run has no more of them.
fn projected_cost(outcome: &Outcome, scale: f64) -> String {
    let costs = &outcome.costs;
    let of_columns = || costs.lines.iter().filter(|line| line.column.is_some());
    let known = of_columns().filter_map(|line| Some(line.dollars?.paid));
    let sentence = known.reduce(|sum, paid| sum + paid).map(|paid| {
        let is_partial = of_columns().any(|line| line.dollars.is_none());
        let in_batches = (outcome.cost_in_batches())
            .map(|it| format!(", or {} at the batch prices", Dollars(it * scale)));
        format!(
            "That would cost {}about {}{}. This preview cost {}.",
            if is_partial { "more than " } else { "" },
            Dollars(paid * scale),
            in_batches.unwrap_or_default(),
            costs.paid().unwrap_or_default()
        )
    });
    Vec::from_iter(sentence.into_iter().chain(costs.gaps())).join(" ")
}
