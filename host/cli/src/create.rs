//! `create`.

use std::num::NonZeroU32;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use chrono::NaiveDate;
use clap::value_parser;
use warpline_engine::{
    Budget, Control, CreateOptions, Created, Engine, Error, Resume, Shard, Stop,
};
use warpline_text::Dollars;

use crate::flags::{Roots, one_of, parse_dollars};
use crate::job::{self, AnyJobArgs};
use crate::merge::OutputArgs;
use crate::monitoring::Monitoring;
use crate::signals::Interruption;
use crate::table::counted;
use crate::terminal::{self, note, say};
use crate::{batches, dry_run, progress, shortfall, summary};

const BUDGET_SPENT: u8 = 4;
const HALF_A_CENT: f64 = 0.005;

#[derive(clap::Args)]
// The command that resumes is the user's own, with flags added that override.
#[command(args_override_self = true)]
pub(crate) struct Args {
    #[command(flatten)]
    job: AnyJobArgs,
    /// How many rows to start from, or `all` for one for each seed record
    #[arg(short, long, value_name = "ROWS", default_value = "10", value_parser = Roots::parse)]
    num_records: Roots,
    #[command(flatten)]
    output: OutputArgs,
    /// Continue the dataset of this name. if_possible also reuses an edited job's answers
    #[arg(short, long, value_name = "MODE", default_value_t, ignore_case = true, value_parser = one_of::<Resume>())]
    resume: Resume,
    /// The seed of every random value [default: drawn, and recorded]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The day that stands for today in generated values [default: today, and recorded]
    #[arg(long, value_name = "YYYY-MM-DD")]
    date: Option<NaiveDate>,
    /// Draw a new row for each one that is dropped or filtered, and exit with 3 if some are still missing
    #[arg(long)]
    exact: bool,
    /// Keep this sampler's first value through the draws of --exact; may be repeated
    #[arg(long, value_name = "COLUMN", requires = "exact")]
    hold: Vec<String>,
    /// Stop, resumably, after this many model requests
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    max_requests: Option<u64>,
    /// Stop, resumably, after this many input and output tokens
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    max_tokens: Option<u64>,
    /// Stop, resumably, before the run costs more than this. Every model needs a price
    #[arg(long, value_name = "DOLLARS", value_parser = parse_dollars)]
    max_cost: Option<f64>,
    /// Send requests through the providers' batch routes, which cost less and may take a day
    #[arg(long)]
    batch: bool,
    /// Say what this command would reuse and pay, and send and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Write only share I of N, with I from 0, for `merge` to join
    #[arg(long, value_name = "I/N", requires = "seed")]
    shard: Option<Shard>,
    /// Divide every model's cap and rates by N, for N runs that use the same providers at once
    #[arg(long, value_name = "N", default_value = "1")]
    endpoint_share: NonZeroU32,
    /// Write every scheduler and request event to events.jsonl
    #[arg(long)]
    trace: bool,
    /// Show progress as bars, which is the default on a terminal
    #[arg(long, overrides_with = "no_tui")]
    tui: bool,
    /// Show progress as plain lines
    #[arg(long)]
    no_tui: bool,
}

impl Args {
    fn options(&self, roots: u64) -> CreateOptions {
        let mut options = CreateOptions::new(roots, &self.output.artifact_path);
        options.name.clone_from(&self.output.dataset_name);
        options.resume = self.resume;
        options.seed = self.seed;
        options.date = self.date;
        options.shard = self.shard;
        options.endpoint_share = self.endpoint_share;
        options.exact = self.exact;
        options.hold.clone_from(&self.hold);
        options.budget = Budget {
            max_requests: self.max_requests,
            max_tokens: self.max_tokens,
            max_cost: self.max_cost,
        };
        options.batch = self.batch;
        options.trace = self.trace;
        options
    }

    /// This very command, for the dataset that got `name`.
    fn resume_hint(&self, name: &str) -> String {
        let mut words: Vec<String> = std::env::args_os()
            .map(|word| word.to_string_lossy().into())
            .collect();
        let rename = (name != self.output.dataset_name).then(|| ["-d".to_owned(), name.to_owned()]);
        let resume =
            (self.resume == Resume::Never).then(|| ["-r".to_owned(), Resume::Always.to_string()]);
        let end_of_flags = words
            .iter()
            .position(|word| word == "--")
            .unwrap_or(words.len());
        words.splice(
            end_of_flags..end_of_flags,
            rename.into_iter().chain(resume).flatten(),
        );
        // Only a NUL cannot be quoted, and no argument can hold one.
        format!(
            "To resume: {}",
            shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
        )
    }
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let started = Instant::now();
    let (python, mut job) = args.job.load()?;
    if args.tui || args.no_tui {
        job.run_config_mut().display_tui = Some(args.tui);
    }
    let display = progress::Display::choose(job.run_config());
    let port = job.run_config().otel_metrics_port;
    let monitoring = (!args.dry_run).then(|| Monitoring::start(port, args.shard));
    let sinks = monitoring
        .as_ref()
        .map(Monitoring::sinks)
        .unwrap_or_default();
    let pipeline = job::plan(&Engine::new().with_sinks(sinks), job)?;
    if python.as_ref().is_some_and(|python| python.has_last_step) {
        ensure!(
            args.shard.is_none() && args.output.output_format.is_none(),
            "a processor with `process_after_generation` rewrites the whole dataset, so the job takes neither `--shard` nor `-f`"
        );
    }
    let options = args.options(args.num_records.of(&pipeline)?);
    if args.dry_run {
        return dry_run::run(&pipeline, options, python.as_ref(), display);
    }
    let control = Control::default();
    let run = pipeline.create(options)?;
    run.notices().iter().for_each(note);
    python
        .iter()
        .for_each(|python| python.announce(run.folder()));
    let (name, seed) = (run.name().to_owned(), run.seed());
    let resume_hint = args.resume_hint(&name);

    let interruption = Interruption::watch(control.clone(), Some(resume_hint.clone()))?;
    let created = display.during(&control, || job::on_io_thread(run.execute(&control)))?;
    let created = created.map_err(|error| match error {
        Error::Store(error) => anyhow!("{error}\n{resume_hint}"),
        other => other.into(),
    })?;
    let Created {
        summary, outcome, ..
    } = &created;

    summary.notices.iter().for_each(terminal::warn);
    report(&created, started, seed);
    let is_finished = outcome.stop.is_none() && !summary.outcome.is_all_lost();
    if is_finished {
        if let Some(python) = &python
            && let Some(rows) = python.finish(&summary.folder)?
        {
            say(format_args!(
                "The processors have left {}.",
                counted(rows, "row")
            ));
        }
        crate::export::write(&summary.folder, args.output.output_format)?;
    }
    outcome
        .aggregates
        .warnings()
        .iter()
        .for_each(terminal::warn);
    if outcome.usage.iter().any(|used| used.requests > 0) || outcome.aggregates.rows_written > 0 {
        say(&outcome.verdict);
    }

    if let Some((cap, sums)) = args.max_cost.zip(outcome.costs.dollars)
        && sums.paid > cap + HALF_A_CENT
    {
        terminal::warn(format_args!(
            "the run passed `--max-cost` by {}, through replies that were longer than expected or batches that were submitted before it",
            Dollars(sums.paid - cap)
        ));
    }
    if let Some(stop) = &outcome.stop {
        terminal::error(format_args!("the run stopped: {stop}"));
        if outcome.batches.batches > 0 {
            let folder = args.output.artifact_path.join(&name);
            note(batches::left_behind(outcome.batches, &folder));
        }
        note(resume_hint);
        return Ok(match stop {
            Stop::Budget(_) => BUDGET_SPENT.into(),
            _ => interruption.exit_code(),
        });
    }
    let remedy = format!(
        "Resume to try them again, or accept the loss with a higher `max_lost_share` in the run configuration.\n{resume_hint}"
    );
    shortfall::exit_code(summary, args.exact, &remedy)
}

fn report(
    Created {
        summary, outcome, ..
    }: &Created,
    started: Instant,
    seed: u64,
) {
    let written = summary.outcome.rows_written;
    if written > 0 {
        summary::columns(&summary.outcome.column_statistics);
    }
    summary::profiles(&outcome.profiles);
    summary::usage(&outcome.usage);
    summary::costs(&outcome.costs);
    summary::funnel(&summary.outcome.funnel);
    summary::losses(&summary.outcome);

    let seconds = started.elapsed().as_secs_f64();
    let rows = match written == summary.rows_asked && summary.outcome.funnel.is_empty() {
        true => counted(written, "row"),
        false => summary::rows_of_asked(summary),
    };
    say(format_args!(
        "Wrote {rows} in {seconds:.2} s, with seed {seed}."
    ));
    say(format_args!("Dataset: {}", summary.folder.display()));
    if !summary.outcome.drop_reasons.is_empty() {
        say(format_args!(
            "Dropped: {}",
            summary.folder.join("dropped_rows.jsonl").display()
        ));
    }
    if summary.outcome.has_filtered() {
        say(format_args!(
            "Filtered: {}",
            summary.folder.join("filtered_rows.jsonl").display()
        ));
    }
    summary::unreplaced(summary);
}
