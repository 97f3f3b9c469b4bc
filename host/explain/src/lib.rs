//! Reads what a run left beside its dataset, and says what held it back.

mod folder;
mod page;
mod percentiles;
mod perfetto;
mod report;
mod tables;
mod text;

pub use folder::{ExplainError, RecordedRun};
pub use report::Explanation;
