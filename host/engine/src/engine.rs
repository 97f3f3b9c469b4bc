use std::cell::RefCell;
use std::sync::Arc;

use warpline_catalog::Job;
use warpline_core::ColumnType;
use warpline_plan::JobError;
use warpline_sandbox::Sandbox;
use warpline_telemetry::Sinks;

use crate::capacity;
use crate::overrides::Overrides;
use crate::pipeline::Pipeline;

/// The entry point: the column types and event sinks that jobs run with.
#[derive(Clone, Default)]
pub struct Engine {
    column_types: Vec<Arc<dyn ColumnType>>,
    sinks: Sinks,
    pub(crate) overrides: Overrides,
}

impl Engine {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a native `column_type`. It runs outside the sandbox.
    #[must_use]
    pub fn with_column_type(mut self, column_type: Arc<dyn ColumnType>) -> Self {
        self.column_types.push(column_type);
        self
    }

    #[must_use]
    pub fn with_sinks(self, sinks: Sinks) -> Self {
        Self { sinks, ..self }
    }

    /// Finds whatever can be found without a model request. It blocks while it reads seeds, and
    /// while it downloads, compiles and sets up plugins.
    pub fn plan(&self, job: Job) -> Result<Pipeline, JobError> {
        let sandbox =
            Sandbox::new(capacity::sandbox_memory(job.run_config())).of_job(job.origin().clone());
        let plugins = RefCell::new(Vec::new());
        let plan = job.plan(&self.column_types, &|entry, job| {
            let plugin = sandbox.load(entry, job.folder)?;
            plugin.check_grants()?;
            plugins.borrow_mut().push(plugin.clone());
            Ok(plugin)
        })?;
        Pipeline::new(plan, plugins.take(), self.sinks.clone(), self.overrides)
    }
}
