//! The warpline engine: plans and runs a generation job.
//!
//! An [`Engine`] checks a [`Job`] into a [`Pipeline`], which previews it or creates a dataset. Model
//! requests go out on the tokio runtime that awaits the run; the engine keeps its own threads for
//! computing.

mod capacity;
mod control;
mod create;
mod dry_run;
mod engine;
mod error;
mod execution;
mod forecast;
#[cfg(feature = "lab")]
pub mod lab;
mod outcome;
mod overrides;
mod pipeline;
mod preview;
mod profiling;
mod prompt_advice;
mod resolver;
mod scheduler;
mod segment;
mod sending;
mod threads;
mod tokens;

pub use control::{ColumnProgress, Control, Progress, StepProgress};
pub use create::{CreateOptions, Created, Run};
pub use dry_run::DryRun;
pub use engine::Engine;
pub use error::Error;
pub use forecast::{Amount, Certainty, Forecast, ForecastLine};
pub use outcome::{Outcome, Stop};
pub use pipeline::{ModelCheck, Pipeline};
pub use preview::{LostRow, Preview, PreviewOptions};
pub use tokens::{ColumnTokens, TokenSpread};
pub use warpline_batches::BatchProgress;
pub use warpline_catalog::Job;
pub use warpline_plan::{Access, JobError, JobFiles, PlanStep, ProgramJob, Reach};
pub use warpline_providers::{Budget, EndpointUsage};
pub use warpline_sandbox::confine_compiling;
pub use warpline_store::{ColumnProfile, FunnelStep, Resume, ScoreProfile, Shard, Summary};
pub use warpline_telemetry::{CostLine, Costs, Sinks};

/// The JSON Schema of a job file.
pub fn job_schema() -> serde_json::Value {
    warpline_catalog::job_schema(warpline_sandbox::plugin_entry_schema())
}
