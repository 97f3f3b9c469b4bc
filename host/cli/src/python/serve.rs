//! The engine as the child of a Python script. Its standard input is the socket to that script.

use std::num::{NonZeroU32, NonZeroU64};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;
use std::{io, thread};

use anyhow::{Context, Result, anyhow};
use chrono::NaiveDate;
use serde::Deserialize;
use serde_json::{Value, json};
use warpline_engine::{
    Budget, Control, CreateOptions, Created, Engine, Job, JobFiles, Pipeline, Shard,
};
use warpline_python::{Link, Messages};

use super::{Offer, next_message};
use crate::batches::left_behind;
use crate::flags::{Roots, parse_dollars};
use crate::monitoring::Monitoring;
use crate::signals::Interruption;
use crate::{job, terminal};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// Python's second message.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    Create(Box<Creation>),
    Validate,
    CheckModels,
    ListTools,
}

#[derive(Deserialize)]
struct Creation {
    num_records: String,
    artifact_path: PathBuf,
    dataset_name: String,
    resume: String,
    seed: Option<u64>,
    date: Option<NaiveDate>,
    exact: bool,
    hold: Vec<String>,
    max_requests: Option<NonZeroU64>,
    max_tokens: Option<NonZeroU64>,
    max_cost: Option<f64>,
    #[serde(default)]
    batch: bool,
    prices: Option<PathBuf>,
    shard: Option<Shard>,
    endpoint_share: NonZeroU32,
}

/// Answers one request. Its last message has the result or the error.
pub(crate) fn serve() -> Result<()> {
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    let (link, messages) = Link::open(socket.into())?;
    link.tell(&match answer(&link, messages) {
        Ok(result) => json!({"event": "done", "result": result}),
        Err(error) => json!({"event": "error", "message": format!("{error:#}")}),
    });
    Ok(())
}

fn answer(link: &Arc<Link>, messages: Messages) -> Result<Value> {
    let offer: Offer = next_message(&messages)?.context("Python sent no job")?;
    let job = offer.into_job(link, &JobFiles::default())?;
    match next_message(&messages)?.context("Python sent no request")? {
        Request::Create(creation) => create(link, messages, job, *creation),
        Request::Validate => {
            let pipeline = plan(link, &Engine::new(), job)?;
            (pipeline.prompt_advice().iter()).for_each(|advice| log(link, "warning", advice));
            Ok(Value::Null)
        }
        Request::CheckModels => {
            let pipeline = plan(link, &Engine::new(), job)?;
            let checks = job::on_io_thread(pipeline.check_models())??.into_iter();
            let failures = checks.filter_map(|check| {
                let failure = check.result?.err()?;
                Some(json!({"alias": check.alias, "failure": failure.reason, "message": failure.message}))
            });
            Ok(failures.collect())
        }
        Request::ListTools => job::on_io_thread(async {
            let mut names = Vec::new();
            for set in job.tool_sets()? {
                set.connect()
                    .await
                    .map_err(|problem| anyhow!("{problem}"))?;
                names.extend(set.tools()?.into_iter().map(|tool| tool.name));
            }
            Ok(names.into())
        })?,
    }
}

fn plan(link: &Link, engine: &Engine, job: Job) -> Result<Pipeline> {
    job::plan_with(engine, job, |warning| log(link, "warning", warning))
}

fn log(link: &Link, level: &str, message: impl ToString) {
    let message = warpline_text::printable(&message.to_string()).into_owned();
    link.tell(&json!({"event": "log", "level": level, "message": message}));
}

fn create(link: &Link, messages: Messages, mut job: Job, creation: Creation) -> Result<Value> {
    (creation.prices.iter()).try_for_each(|table| job.read_prices(table))?;
    let monitoring = Monitoring::start(job.run_config().otel_metrics_port, creation.shard);
    let pipeline = plan(link, &Engine::new().with_sinks(monitoring.sinks()), job)?;
    let (listener, batches) = mpsc::channel();
    let mut options = creation.into_options(&pipeline)?;
    options.batch_listener = Some(listener);
    let artifact_path = options.artifact_path.clone();
    let run = pipeline.create(options)?;
    let dataset = artifact_path.join(run.name());
    run.notices()
        .iter()
        .for_each(|notice| log(link, "info", notice));
    let (name, is_resumed) = (run.name().to_owned(), run.is_resumed());
    link.tell(&json!({"event": "started", "folder": run.folder().to_string_lossy(), "dataset_name": name}));

    let control = Control::default();
    let _interruption = Interruption::watch(control.clone(), None)?;
    let running = Arc::new(());
    stop_when_told(messages, control.clone(), name, Arc::downgrade(&running))?;
    let Created {
        summary, outcome, ..
    } = thread::scope(|scope| {
        // The dataset holds the sender, so this ends with the run.
        scope.spawn(|| report_progress(link, &control, batches));
        job::on_io_thread(run.execute(&control))
    })??;

    let contents = &summary.outcome;
    let mut notices = summary.notices.clone();
    if outcome.stop.is_none() && !contents.is_all_lost() {
        notices.extend(warpline_store::export_folders(&summary.folder)?.notices);
    }
    if outcome.batches.batches > 0 {
        notices.push(left_behind(outcome.batches, &dataset));
    }
    for warning in notices.iter().chain(&outcome.aggregates.warnings()) {
        log(link, "warning", warning);
    }
    Ok(json!({
        "folder": summary.folder.to_string_lossy(),
        "is_resumed": is_resumed,
        "is_unpublished": summary.unreplaced.is_some(),
        "rows_written": contents.rows_written,
        "rows_lost": contents.rows_lost,
        "is_all_lost": contents.is_all_lost(),
        "first_loss": contents.losses.first(),
        "stop": outcome.stop.as_ref().map(|stop| json!({"kind": <&str>::from(stop), "message": stop.to_string()})),
        "cost": outcome.costs.paid().map(|_| outcome.costs.to_string()),
        "verdict": outcome.verdict.to_string(),
    }))
}

impl Creation {
    fn into_options(self, pipeline: &Pipeline) -> Result<CreateOptions> {
        let roots =
            Roots::parse(&self.num_records).map_err(|fix| anyhow!("`num_records`: {fix}"))?;
        let mut options = CreateOptions::new(roots.of(pipeline)?, self.artifact_path);
        options.name = self.dataset_name;
        options.resume = self.resume.parse()?;
        (options.seed, options.date) = (self.seed, self.date);
        (options.exact, options.hold) = (self.exact, self.hold);
        (options.shard, options.endpoint_share) = (self.shard, self.endpoint_share);
        let max_cost = (self.max_cost).map(|dollars| parse_dollars(&dollars.to_string()));
        options.budget = Budget {
            max_requests: self.max_requests.map(NonZeroU64::get),
            max_tokens: self.max_tokens.map(NonZeroU64::get),
            max_cost: max_cost
                .transpose()
                .map_err(|fix| anyhow!("`max_cost`: {fix}"))?,
        };
        options.batch = self.batch;
        Ok(options)
    }
}

/// Python's only later message asks for a stop, and its death does the same.
fn stop_when_told(
    messages: Messages,
    control: Control,
    dataset: String,
    is_running: Weak<()>,
) -> io::Result<()> {
    let listen = move || {
        let is_told = messages.recv().is_ok();
        control.stop();
        if !is_told && is_running.strong_count() > 0 {
            terminal::error(format_args!(
                "the Python process has ended, so the run stops. `{dataset}` keeps its rows and answers; \
                 to go on, run the script again with `resume=ResumeMode.ALWAYS`"
            ));
        }
    };
    thread::Builder::new()
        .name("python-stop".into())
        .spawn(listen)
        .map(drop)
}

fn report_progress(link: &Link, control: &Control, batches: mpsc::Receiver<PathBuf>) {
    loop {
        let batch = batches.recv_timeout(PROGRESS_INTERVAL);
        if let Ok(path) = &batch {
            link.tell(&json!({"event": "batch", "path": path.to_string_lossy()}));
        }
        let (progress, waiting) = (control.progress(), control.batches());
        let columns = (progress.columns.iter().filter(|column| !column.is_step))
            .map(|column| json!([column.name, column.column_type, column.done, column.failed]));
        link.tell(&json!({
            "event": "progress",
            "rows": progress.rows,
            "finished": progress.roots_finished,
            "dropped": progress.rows_dropped,
            "in_flight": control.requests_in_flight(),
            "paid": control.costs().paid(),
            "batched": [waiting.finished, waiting.requests],
            "columns": Value::from_iter(columns),
        }));
        if batch == Err(mpsc::RecvTimeoutError::Disconnected) {
            return;
        }
    }
}
