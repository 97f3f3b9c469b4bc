//! `status` and `cancel`: a dataset's batches that are with a provider.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use futures::{StreamExt, stream};
use warpline_batches::{BatchProgress, Batches, Courier, Outbox, Record, Routes};
use warpline_core::Failure;
use warpline_engine::JobFiles;
use warpline_providers::{BatchState, ExecutorOptions, ModelRequestExecutor, RemoteBatch};
use warpline_store::{Standing, Visit};
use warpline_text::excerpt;

use crate::job;
use crate::table::{count, counted, table};
use crate::terminal::{say, warn};

/// How long `cancel` tries to reach a provider.
const PATIENCE: Duration = Duration::from_secs(30);
const POLLS_AT_ONCE: usize = 8;

#[derive(clap::Args)]
pub(crate) struct StatusArgs {
    /// The folder that `create` wrote
    #[arg(value_name = "DATASET_DIR")]
    dataset: PathBuf,
    /// The providers file [default: model_providers.yaml in $DATA_DESIGNER_HOME or ~/.data-designer]
    #[arg(long, value_name = "FILE")]
    providers: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct CancelArgs {
    #[command(flatten)]
    place: StatusArgs,
    /// Give up a batch that cannot be reached, so that a resume pays for its requests again
    #[arg(long)]
    forget: bool,
}

impl StatusArgs {
    fn routes(&self) -> Result<Routes> {
        let files = JobFiles {
            providers: self.providers.clone(),
            ..JobFiles::default()
        };
        Ok(Routes::new(files.provider_configs()?))
    }
}

pub(crate) fn status(args: StatusArgs) -> Result<()> {
    let visit = Visit::open(&args.dataset)?;
    let (standing, dataset) = (visit.standing(), args.dataset.display());
    say(match &standing {
        Standing::Running => format!("A run is writing {dataset} now."),
        Standing::Killed => format!("{dataset} is unfinished: its last run was killed."),
        Standing::Stopped(cause) => format!(
            "{dataset} is unfinished. Its last run stopped: {}.",
            excerpt(cause, 500)
        ),
        Standing::Complete => format!("{dataset} is complete."),
    });
    let records = outstanding(&Outbox::open(visit.outbox())?)?;
    if records.is_empty() {
        say("No batch is waiting at a provider.");
        return Ok(());
    }
    let polls = job::on_io_thread(poll(&records, &mut args.routes()?))?;
    let rows = records.iter().zip(&polls).map(|(record, poll)| {
        let (state, finished) = match poll {
            None => ("not confirmed", "-".into()),
            Some(Err(_)) => ("unknown", "-".into()),
            Some(Ok(batch)) => (batch.state.describe(), count(batch.finished)),
        };
        let columns = Vec::from_iter(record.columns.iter().map(|column| &**column));
        [
            excerpt(record.id().unwrap_or("-"), 80),
            record.endpoint.to_string(),
            excerpt(&columns.join(", "), 40),
            state.into(),
            count(record.requests),
            finished,
            indicatif::HumanDuration(record.age()).to_string(),
        ]
    });
    let headings = [
        "batch",
        "model",
        "columns",
        "state",
        ">requests",
        ">finished",
        "age",
    ];
    say(format_args!("\n{}\n", table(headings, rows)));
    if let Some(failure) = polls.iter().flatten().find_map(|poll| poll.as_ref().err()) {
        warn(format_args!("cannot ask how a batch stands: {failure}"));
    }
    if standing != Standing::Running {
        say(
            "To collect the results and go on, run its `warpline create` again with `-r if_possible`.",
        );
    }
    Ok(())
}

pub(crate) fn cancel(CancelArgs { place, forget }: CancelArgs) -> Result<()> {
    let visit = Visit::open(&place.dataset)?;
    let outbox = Outbox::open(visit.outbox())?;
    if outbox.records()?.is_empty() && visit.standing() != Standing::Running {
        say("No batch is waiting at a provider.");
        return Ok(());
    }
    let (routes, held) = (place.routes()?, visit.hold_journal()?);
    let Some(held) = held else {
        ensure!(
            !forget,
            "a run is writing {}; stop it before you use `--forget`",
            place.dataset.display()
        );
        let cancelled = job::on_io_thread(cancel_beside_run(&outstanding(&outbox)?, routes))??;
        say(format_args!(
            "Cancelled {}. The run that is writing the dataset will store what was finished, and stop.",
            batches(cancelled)
        ));
        return Ok(());
    };
    let (answers, costs) = job::on_io_thread(async {
        let executor = ModelRequestExecutor::new(&[], &[], ExecutorOptions::default());
        let executor = Arc::new(executor.map_err(|problem| anyhow!("{problem}"))?);
        let meter = executor.cost_meter().clone();
        let shared = Arc::new(Batches::new(
            outbox,
            held.writer.journal().clone(),
            executor,
        )?);
        say(format_args!(
            "Cancelling {}. A provider may take ten minutes over it.",
            batches(shared.progress().batches)
        ));
        let answers = Courier::new(shared.clone(), routes, PATIENCE)
            .cancel_earlier(forget)
            .await?;
        shared.close(true)?;
        anyhow::Ok((answers, meter.costs()))
    })??;
    held.writer.close()?;
    say(format_args!(
        "No batch is waiting now. The journal has gained {}, which a resume reuses.",
        counted(answers, "answer")
    ));
    (costs.paid().iter()).for_each(|paid| say(format_args!("What was finished cost {paid}.")));
    Ok(())
}

/// What to tell the user of a run that has stopped with batches under way.
pub(crate) fn left_behind(progress: BatchProgress, folder: &Path) -> String {
    let folder = folder.to_string_lossy();
    let folder = shlex::try_quote(&folder).unwrap_or_default();
    format!(
        "The run has left {} in {} with the provider, which a resume collects. \
         `warpline status {folder}` shows how they stand, and `warpline cancel {folder}` stops them.",
        counted(progress.requests, "request"),
        batches(progress.batches)
    )
}

pub(crate) fn batches(number: u64) -> String {
    format!(
        "{} batch{}",
        count(number),
        if number == 1 { "" } else { "es" }
    )
}

fn outstanding(outbox: &Outbox) -> Result<Vec<Record>> {
    Ok(outbox
        .records()?
        .into_iter()
        .filter(Record::is_outstanding)
        .collect())
}

/// `None` for a batch that the provider has not confirmed.
async fn poll(
    records: &[Record],
    routes: &mut Routes,
) -> Vec<Option<Result<RemoteBatch, Failure>>> {
    let polls = records.iter().map(|record| {
        let route = routes.of_batch(&record.endpoint);
        async move {
            let id = record.id()?;
            Some(async { route?.poll(id).await.map_err(|fault| fault.failure) }.await)
        }
    });
    stream::iter(polls).buffered(POLLS_AT_ONCE).collect().await
}

/// Gives how many batches were still running.
async fn cancel_beside_run(records: &[Record], mut routes: Routes) -> Result<u64> {
    let mut cancelled = 0;
    for (record, poll) in records.iter().zip(poll(records, &mut routes).await) {
        let batch = poll.ok_or_else(|| {
            anyhow!("the run is submitting a batch just now; stop it first, or try again")
        })??;
        if matches!(batch.state, BatchState::Validating | BatchState::Running) {
            let route = routes.of_batch(&record.endpoint)?;
            route
                .cancel(&batch.id)
                .await
                .map_err(|fault| fault.failure)?;
            cancelled += 1;
        }
    }
    ensure!(
        cancelled > 0,
        "no batch is running just now, and the run may submit more; stop it first"
    );
    Ok(cancelled)
}
