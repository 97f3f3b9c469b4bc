//! Runs WebAssembly components as warpline generators, within limits and with only what a job grants.
//!
//! [`Sandbox::load`] gives a [`Plugin`], which is a column type like any other. Each of its tasks runs
//! in a fresh instance.

mod column;
mod compile;
mod contract;
mod description;
mod fetch;
mod grants;
mod halt;
mod imports;
mod instance;
mod limits;
mod memory;
mod parts;
mod plugin;
mod preload;
mod runtime;
mod schema;
mod snapshot;
mod source;
mod stamp;
mod timekeeper;
mod tools;

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use warpline_config::JobOrigin;
use warpline_core::Problem;

pub use compile::confine_compiling;
pub use grants::Wanted;
pub use plugin::Plugin;
pub use preload::Script;
pub use stamp::sources_of;

/// Where a job's plugins live. They share its memory budget, and the cap of each host.
pub struct Sandbox {
    budget: Arc<memory::Budget>,
    sites: grants::Sites,
    job: JobOrigin,
}

impl Sandbox {
    /// Costs nothing until the first plugin is loaded.
    pub fn new(memory_budget_bytes: u64) -> Self {
        Self {
            budget: Arc::new(memory::Budget::new(memory_budget_bytes)),
            sites: grants::Sites::default(),
            job: JobOrigin::Unnamed,
        }
    }

    /// The job's origin says where its lock file is, and where a fetched job's paths start.
    #[must_use]
    pub fn of_job(self, job: JobOrigin) -> Self {
        Self { job, ..self }
    }

    /// Loads one entry of a job's `plugins`, and checks it against the contract. It blocks, for some
    /// seconds when a large component must be downloaded or compiled.
    pub fn load(&self, entry: &Value, job_folder: &Path) -> Result<Arc<Plugin>, Problem> {
        Plugin::load(self, entry, job_folder).map(Arc::new)
    }

    /// Loads a component that belongs to no job, with nothing granted. `name` is for messages.
    pub fn load_alone(&self, name: &str, wasm: Vec<u8>) -> Result<Arc<Plugin>, Problem> {
        let granted = grants::Grants::default().open(Path::new(""), &self.sites)?;
        let source = source::Source::of(name.into(), wasm, "path");
        let plugin = Plugin::new(self, &source, limits::Limits::DEFAULT, granted);
        // The problem's path leads into a job file, and there is none.
        plugin.map(Arc::new).map_err(|problem| Problem {
            path: Vec::new(),
            ..problem
        })
    }
}

/// The JSON Schema of one entry of a job's `plugins`, without references.
pub fn plugin_entry_schema() -> Value {
    warpline_config::inline_schema::<plugin::Entry>()
}
