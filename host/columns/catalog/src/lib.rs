//! The built-in column types and the seed dataset, as a plan is given them.

use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use warpline_config::paths::SeedOrigin;
use warpline_core::{ColumnSpec, ColumnType, Problem, ToolSet};
use warpline_generators::{column_types, tool_configs_schema, tool_sets};
use warpline_plan::{
    Catalog, JobError, JobFiles, OpenSeed, ProgramJob, SectionSchemas, SeedRecords,
};
use warpline_samplers::{Samplers, constraints_schema};
use warpline_seeds::SeedDataset;

/// A job that may use the built-in column types.
#[derive(Debug)]
pub struct Job(warpline_plan::Job);

impl Job {
    /// Reads the files, and those of `$DATA_DESIGNER_HOME` that the job needs. It blocks, and a URL
    /// must be loaded outside an async runtime.
    pub fn load(files: &JobFiles) -> Result<Self, JobError> {
        warpline_plan::Job::load(files, &BuiltIns).map(Self)
    }

    /// A job that a running program of the user's has built, with the settings of `files` where it has none.
    pub fn of_program(program: ProgramJob, files: &JobFiles) -> Result<Self, JobError> {
        warpline_plan::Job::of_program(program, files, &BuiltIns).map(Self)
    }

    /// A job that reads no settings file. `providers` is a list or `{providers: [...]}`, and null
    /// means the defaults, as it does for `run_config`. Paths start at the working directory.
    pub fn from_values(job: Value, providers: Value, run_config: Value) -> Result<Self, JobError> {
        warpline_plan::Job::from_values(job, providers, run_config, &BuiltIns).map(Self)
    }
}

impl Deref for Job {
    type Target = warpline_plan::Job;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Job {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// The JSON Schema of a job file. `plugin_entry` is the schema of one item of `plugins`.
pub fn job_schema(plugin_entry: Value) -> Value {
    warpline_plan::job_schema(&BuiltIns, plugin_entry)
}

struct BuiltIns;

impl Catalog for BuiltIns {
    fn samplers(
        &self,
        columns: &[ColumnSpec],
        constraints: &Value,
    ) -> Result<Arc<dyn ColumnType>, Problem> {
        Ok(Arc::new(Samplers::new(columns, constraints)?))
    }

    fn generators(&self) -> Vec<Arc<dyn ColumnType>> {
        column_types()
    }

    fn tool_sets(
        &self,
        tool_configs: &Value,
        servers: Option<&Value>,
    ) -> Result<Vec<Arc<dyn ToolSet>>, Problem> {
        tool_sets(tool_configs, servers)
    }

    fn seed_origin(&self, seed_config: &Value, job_folder: &Path) -> Result<SeedOrigin, Problem> {
        SeedDataset::origin(seed_config, job_folder)
    }

    fn open_seed(
        &self,
        seed_config: &Value,
        job_folder: &Path,
        identifies_records: bool,
    ) -> Result<OpenSeed, Problem> {
        let mut seed = SeedDataset::open(seed_config, job_folder)?;
        if identifies_records {
            seed.identify_records();
        }
        Ok(OpenSeed {
            fingerprint: seed.fingerprint().into(),
            records: SeedRecords {
                count: seed.rows(),
                is_shuffled: seed.is_shuffled(),
            },
            warnings: seed.warnings().into(),
            generator: Arc::new(seed),
        })
    }

    fn section_schemas(&self) -> SectionSchemas {
        SectionSchemas {
            seed_config: SeedDataset::config_schema(),
            constraints: constraints_schema(),
            tool_configs: tool_configs_schema(),
        }
    }
}
