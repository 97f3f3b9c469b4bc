//! What the commands that take a job have in common.

use std::path::PathBuf;

use anyhow::{Context, Result};
use warpline_engine::{Engine, Job, JobFiles, Pipeline};

use crate::table::count;
use crate::terminal;

/// For the journal, Parquet files, seeds and tool servers.
const FILES_BESIDES_CONNECTIONS: u64 = 128;

#[derive(Clone, clap::Args)]
pub(crate) struct JobArgs {
    /// The job file, in YAML or JSON: a path or a URL
    pub(crate) job: PathBuf,
    /// A run configuration file
    #[arg(short = 'c', long, value_name = "FILE")]
    pub(crate) run_config: Option<PathBuf>,
    /// The providers file [default: model_providers.yaml in $DATA_DESIGNER_HOME or ~/.data-designer]
    #[arg(long, value_name = "FILE")]
    pub(crate) providers: Option<PathBuf>,
}

impl JobArgs {
    pub(crate) fn load(&self) -> Result<Job> {
        let Self {
            job,
            run_config,
            providers,
        } = self.clone();
        Ok(Job::load(&JobFiles {
            job,
            run_config,
            providers,
        })?)
    }
}

/// Checks the job, shows its warnings, and makes room for its connections.
pub(crate) fn plan(engine: &Engine, job: Job) -> Result<Pipeline> {
    let pipeline = engine.plan(job)?;
    pipeline.warnings().iter().for_each(terminal::warn);
    let connections = pipeline.most_requests_in_flight();
    let needed = connections.saturating_add(FILES_BESIDES_CONNECTIONS);
    if let Ok(limit) = rlimit::increase_nofile_limit(u64::MAX)
        && limit < needed
    {
        terminal::warn(format_args!(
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
