use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value, json};
use warpline_core::model::{ModelReply, ModelRequest};
use warpline_core::{
    Batch, BoxFuture, CallGateway, CallSite, Description, Failure, Generated, Generator, Offline,
    Problem, Recovery, RunInfo, decode,
};
use warpline_providers::{ExecutorOptions, ModelRequestExecutor};
use warpline_seeds::SeedDataset;

use super::subject::{self, Subject};
use crate::table::counted;
use crate::terminal;

const NEIGHBOURING_SAMPLES: &str = "samples.jsonl";

type Row = Map<String, Value>;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    subject: subject::Args,
    /// Sample rows, in any format that a seed may have [default: the samples.jsonl beside the component]
    #[arg(long, value_name = "FILE")]
    rows: Option<PathBuf>,
    /// The most rows to run
    #[arg(short, long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=100_000))]
    num_records: u64,
    /// The run's seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

pub(super) fn run(args: Args) -> Result<()> {
    let subject = Subject::find(&args.subject)?;
    if subject.plugin.check_grants().is_err() {
        let wanted = subject.plugin.wanted_grants();
        terminal::warn(format_args!(
            "the plugin asks for the grants {wanted}, and only `--job FILE` gives it any"
        ));
    }
    let generator = subject.generator()?;
    let description = generator.description();
    if let Err(error) = generator.scheduling_metadata() {
        ensure!(
            error.fallback.is_some(),
            "the plugin's scheduling metadata failed: {error}"
        );
        terminal::warn(format_args!(
            "the plugin's scheduling metadata fell back: {error}"
        ));
    }

    let runtime = tokio::runtime::Runtime::new()?;
    let run = RunInfo {
        seed: args.seed,
        date: chrono::Utc::now().date_naive(),
        rows: args.num_records,
        ..RunInfo::default()
    };
    let neighbouring = subject.folder.join(NEIGHBOURING_SAMPLES);
    let rows = match (&args.rows, description.inputs.first()) {
        (Some(file), _) => samples(file, description, &run, &runtime)?,
        (None, None) => vec![Row::new(); run.rows as usize],
        (None, Some(_)) if neighbouring.exists() => {
            samples(&neighbouring, description, &run, &runtime)?
        }
        (None, Some(input)) => bail!(
            "the plugin reads the column `{}`; give sample rows with --rows FILE, or in {}",
            input.column,
            neighbouring.display()
        ),
    };

    runtime.block_on(generator.start())?;
    let batch = Batch::of_samples(
        &subject.column.name,
        run,
        &rows,
        Arc::new(MockModels::new()?),
    );
    let mut failed = 0;
    for (number, result) in runtime
        .block_on(batch.generate_with(&*generator))
        .iter()
        .enumerate()
    {
        match result {
            Ok(generated) => {
                let row = Value::Object(named(description, generated));
                terminal::say(format_args!("row {number}: {row}"));
            }
            Err(failure) => {
                failed += 1;
                let retryable = matches!(failure.recovery, Recovery::Retry | Recovery::Defer);
                let kind = if retryable { "retryable" } else { "final" };
                terminal::note(format_args!(
                    "row {number} failed ({}, {kind}): {failure}",
                    failure.reason
                ));
            }
        }
    }
    ensure!(
        failed == 0,
        "{failed} of {} failed",
        counted(rows.len() as u64, "row")
    );
    Ok(())
}

/// The file's first rows, which must have every column that `reader` reads.
fn samples(
    file: &Path,
    reader: &Description,
    run: &RunInfo,
    runtime: &tokio::runtime::Runtime,
) -> Result<Vec<Row>> {
    let source = json!({"source": {"seed_type": "local", "path": file.to_string_lossy()}});
    let seed = SeedDataset::open(&source, Path::new(".")).map_err(|problem| Problem {
        path: Vec::new(),
        ..problem
    })?;
    seed.warnings().iter().for_each(terminal::warn);
    let columns = || {
        seed.description()
            .outputs
            .iter()
            .map(|output| &output.field().name)
    };
    if let Some(missing) = reader
        .inputs
        .iter()
        .find(|input| columns().all(|name| *name != input.column))
    {
        return Err(Problem::unknown("column", &missing.column, columns()))
            .with_context(|| format!("{} lacks a column that the plugin reads", file.display()));
    }
    if seed.rows() > run.rows {
        terminal::note(format_args!(
            "Running the first {} of {}; -n takes more.",
            run.rows,
            counted(seed.rows(), "row")
        ));
    }
    let empty = vec![Row::new(); seed.rows().min(run.rows) as usize];
    let batch = Batch::of_samples("samples", run.clone(), &empty, Arc::new(Offline));
    let records = runtime.block_on(seed.generate(batch)).into_iter();
    records
        .map(|record| Ok(named(seed.description(), &record?)))
        .collect()
}

fn named(description: &Description, generated: &Generated) -> Row {
    let names = description
        .outputs
        .iter()
        .map(|output| output.field().name.clone());
    names.zip(generated.values()).collect()
}

/// Answers for any alias, since without a job nothing says which kind of model an alias is.
struct MockModels(Arc<ModelRequestExecutor>);

impl MockModels {
    fn new() -> Result<Self, Problem> {
        let model = |kind| json!({"alias": kind, "model": kind, "provider": "mock", "inference_parameters": {"generation_type": kind}});
        let models: Vec<_> = decode(&json!([model("chat-completion"), model("embedding")]))?;
        let providers = [decode(&json!({"name": "mock", "provider_type": "mock"}))?];
        ModelRequestExecutor::new(&models, &providers, ExecutorOptions::default())
            .map(|executor| Self(executor.into()))
    }
}

impl CallGateway for MockModels {
    fn model(
        self: Arc<Self>,
        site: CallSite,
        _: &str,
        request: ModelRequest,
    ) -> BoxFuture<'static, Result<ModelReply, Failure>> {
        Box::pin(async move {
            let embeds = matches!(request, ModelRequest::Embedding(_));
            let alias = if embeds {
                "embedding"
            } else {
                "chat-completion"
            };
            let prepared = self.0.prepare(alias, request, site.random(0))?;
            self.0.execute(&prepared).await
        })
    }
}
