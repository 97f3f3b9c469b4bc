//! What the commands that take a job have in common.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use warpline_engine::{Engine, Job, JobFiles, Pipeline};

use crate::python::JobProcess;
use crate::table::count;
use crate::terminal;
use crate::trust::Consent;

/// Stands in for the job's argument, so that a secret in its address stays out of scripts and logs.
pub(crate) const JOB_VARIABLE: &str = "WARPLINE_JOB";
/// For the journal, Parquet files, seeds and tool servers.
const FILES_BESIDES_CONNECTIONS: u64 = 128;

#[derive(Clone, clap::Args)]
pub(crate) struct JobArgs {
    /// The job file, in YAML or JSON: a path or a URL
    #[arg(env = JOB_VARIABLE, hide_env_values = true)]
    pub(crate) job: PathBuf,
    /// A run configuration file
    #[arg(short = 'c', long, value_name = "FILE")]
    pub(crate) run_config: Option<PathBuf>,
    /// The providers file [default: model_providers.yaml in $DATA_DESIGNER_HOME or ~/.data-designer]
    #[arg(long, value_name = "FILE")]
    pub(crate) providers: Option<PathBuf>,
    /// LiteLLM's table of prices, for the models that have no `price`
    #[arg(long, value_name = "FILE")]
    pub(crate) prices: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) consent: Consent,
}

impl JobArgs {
    pub(crate) fn files(&self) -> JobFiles {
        JobFiles {
            job: self.job.clone(),
            run_config: self.run_config.clone(),
            providers: self.providers.clone(),
        }
    }

    /// The job, with whatever the user grants it.
    pub(crate) fn load(&self) -> Result<Job> {
        self.complete(Job::load(&self.files())?)
    }

    /// Gives a job its prices, and whatever the user grants it.
    pub(crate) fn complete(&self, mut job: Job) -> Result<Job> {
        (self.prices.iter()).try_for_each(|table| job.read_prices(table))?;
        self.consent.apply(job)
    }
}

/// For the commands whose job may also be a Python file.
#[derive(clap::Args)]
#[command(mut_arg("job", |job| job.index(1).help(
    "The job: a YAML or JSON file, as a path or a URL, or a Python file that defines load_config_builder()"
)))]
pub(crate) struct AnyJobArgs {
    #[command(flatten)]
    pub(crate) file: JobArgs,
    /// Arguments for a Python job, after `--`
    #[arg(index = 2, value_name = "ARGS")]
    arguments: Vec<OsString>,
}

impl AnyJobArgs {
    /// The job before any consent, and the process that must live as long as it runs.
    pub(crate) fn read(&self) -> Result<(Option<JobProcess>, Job)> {
        let files = self.file.files();
        if files.is_python() && files.address().is_none() {
            return JobProcess::start(&files, &self.arguments)
                .map(|(python, job)| (Some(python), job));
        }
        if let Some(argument) = self.arguments.first() {
            bail!(
                "unexpected argument `{}`; only a Python job takes arguments",
                argument.display()
            );
        }
        Ok((None, Job::load(&files)?))
    }

    /// As [`read`](Self::read), with whatever the user grants the job.
    pub(crate) fn load(&self) -> Result<(Option<JobProcess>, Job)> {
        let (python, job) = self.read()?;
        Ok((python, self.file.complete(job)?))
    }
}

/// Checks the job, shows its warnings, and makes room for its connections.
pub(crate) fn plan(engine: &Engine, job: Job) -> Result<Pipeline> {
    plan_with(engine, job, |warning| terminal::warn(warning))
}

pub(crate) fn plan_with(engine: &Engine, job: Job, warn: impl Fn(&str)) -> Result<Pipeline> {
    let pipeline = engine.plan(job)?;
    pipeline.warnings().iter().for_each(|warning| warn(warning));
    let connections = pipeline.most_requests_in_flight();
    let needed = connections.saturating_add(FILES_BESIDES_CONNECTIONS);
    if let Ok(limit) = rlimit::increase_nofile_limit(u64::MAX)
        && limit < needed
    {
        warn(&format!(
            "the limit of {} open files is too low for this job's {} requests at once, so connections may fail; \
             raise the hard limit (`ulimit -Hn`) to {}, or lower `max_parallel_requests`",
            count(limit),
            count(connections),
            count(needed),
        ));
    }
    Ok(pipeline)
}

/// Requests go out on this thread alone. The engine has its own threads for computing.
pub(crate) fn on_io_thread<T>(work: impl Future<Output = T>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .context("cannot start the I/O runtime")?;
    let result = runtime.block_on(work);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    Ok(result)
}
