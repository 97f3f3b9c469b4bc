use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// Watches and stops a run from outside. Use a new one for each run.
#[derive(Clone, Debug, Default)]
pub struct Control {
    pub(crate) interrupted: CancellationToken,
    pub(crate) progress: Arc<Mutex<Progress>>,
}

impl Control {
    /// Stops admitting work. The run waits briefly for answers on their way, and keeps them.
    pub fn stop(&self) {
        self.interrupted.cancel();
    }

    /// Empty until the run starts.
    pub fn progress(&self) -> Progress {
        self.progress.lock().clone()
    }
}

/// Counts leave out the row groups that a resumed run keeps as they are.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    pub rows: u64,
    pub rows_written: u64,
    /// Rows that were lost and not replaced.
    pub rows_dropped: u64,
    pub columns: Vec<ColumnProgress>,
}

/// Cells, counting those of replacement rows, so `done` can pass [`Progress::rows`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnProgress {
    pub name: String,
    pub column_type: String,
    pub done: u64,
    pub failed: u64,
}
