//! What warpline's own tests and benchmarks may change. None of it is promised to other callers.

use std::sync::Arc;

use warpline_core::RunInfo;
pub use warpline_providers::RequestAlgorithm;
pub use warpline_task_admission::PolicyKind;

use crate::execution::Execution;
pub use crate::row_group::{RowGroup, RowGroupSink};
use crate::{Control, Engine, Error, Outcome, Pipeline};

#[derive(Clone, Copy, Debug, Default)]
pub struct Overrides {
    pub policy: Option<PolicyKind>,
    pub algorithm: Option<RequestAlgorithm>,
    /// Plans for this many cores, but runs everything on the caller's runtime, whose clock may be paused.
    pub simulated_cores: Option<usize>,
    /// Emits nothing, to measure what emitting costs.
    pub without_telemetry: bool,
}

pub fn engine(overrides: Overrides) -> Engine {
    let mut engine = Engine::new();
    engine.overrides = overrides;
    engine
}

/// Runs with no dataset and no journal.
pub async fn run_into(
    pipeline: &Pipeline,
    run: RunInfo,
    sink: Arc<dyn RowGroupSink>,
    control: &Control,
) -> Result<Outcome, Error> {
    Execution::in_memory(pipeline, control, run, sink)
        .run(|_| Ok(()))
        .await
}
