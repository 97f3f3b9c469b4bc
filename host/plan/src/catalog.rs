//! What planning needs from the built-in columns, so that it depends on none of them.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use warpline_config::paths::SeedOrigin;
use warpline_core::{ColumnSpec, ColumnType, Generator, Problem, ToolSet};

/// The built-in column types and the seed dataset. A problem's path starts at the section given.
pub trait Catalog: Sync {
    /// The `sampler` type, for a job with these columns and `constraints`.
    fn samplers(
        &self,
        columns: &[ColumnSpec],
        constraints: &Value,
    ) -> Result<Arc<dyn ColumnType>, Problem>;

    /// The other types.
    fn generators(&self) -> Vec<Arc<dyn ColumnType>>;

    /// One for each of `tool_configs`. A problem in the tool `servers` has a path that starts with
    /// `providers`.
    fn tool_sets(
        &self,
        tool_configs: &Value,
        servers: Option<&Value>,
    ) -> Result<Vec<Arc<dyn ToolSet>>, Problem>;

    /// Where [`open_seed`](Self::open_seed) would read. It reads no file's content and sends nothing.
    fn seed_origin(&self, seed_config: &Value, job_folder: &Path) -> Result<SeedOrigin, Problem>;

    /// With `identifies_records`, it also makes the column [`SEED_RECORD`](warpline_core::SEED_RECORD).
    fn open_seed(
        &self,
        seed_config: &Value,
        job_folder: &Path,
        identifies_records: bool,
    ) -> Result<OpenSeed, Problem>;

    fn section_schemas(&self) -> SectionSchemas;

    /// Every built-in type, as it is in an empty job.
    fn column_types(&self) -> Vec<Arc<dyn ColumnType>> {
        let samplers = self.samplers(&[], &Value::Null);
        samplers.into_iter().chain(self.generators()).collect()
    }
}

pub struct OpenSeed {
    pub generator: Arc<dyn Generator>,
    /// A hash of its content.
    pub fingerprint: String,
    pub records: SeedRecords,
    pub warnings: Vec<String>,
}

/// How rows take their records from the seed dataset.
#[derive(Clone, Copy, Debug)]
pub struct SeedRecords {
    /// After any selection.
    pub count: u64,
    pub is_shuffled: bool,
}

/// The JSON Schemas of the sections of a job file that the built-in columns read.
pub struct SectionSchemas {
    pub seed_config: Value,
    pub constraints: Value,
    pub tool_configs: Value,
}
