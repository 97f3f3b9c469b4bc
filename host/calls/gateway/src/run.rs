//! What the calls of a run, and of some of its rows, have in common.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::runtime::Handle;
use tokio::sync::OnceCell;
use warpline_batches::Batches;
use warpline_core::{Failure, Reason, RowKey, RowTable};
use warpline_journal::{History, Journal};
use warpline_providers::ModelRequestExecutor;

use crate::redraws::Redraws;
use crate::rehearsal::Rehearsal;

/// What becomes of a call that the journal has no answer to.
#[derive(Clone)]
pub enum Dispatch {
    /// It is sent at once.
    Direct,
    /// It is parked for a batch if its model uses those, and otherwise sent at once.
    Batches(Arc<Batches>),
    /// It is only counted.
    Rehearsal(Arc<Rehearsal>),
}

pub struct RunCalls {
    pub executor: Arc<ModelRequestExecutor>,
    pub journal: Option<Journal>,
    pub dispatch: Dispatch,
    /// The runtime on which requests go out.
    pub io: Handle,
    /// Whether the run draws a new row for each one that it drops.
    pub replaces_dropped: bool,
    pub(crate) answers: AtomicU64,
    /// The cells that have failed, in a run that may pass over their rows again.
    pub(crate) failed_cells: Mutex<FxHashMap<(RowKey, Arc<str>), Failure>>,
}

impl RunCalls {
    /// Requests will go out on the current runtime.
    pub fn new(
        executor: Arc<ModelRequestExecutor>,
        journal: Option<Journal>,
        dispatch: Dispatch,
        replaces_dropped: bool,
    ) -> Self {
        Self {
            executor,
            journal,
            dispatch,
            io: Handle::current(),
            replaces_dropped,
            answers: 0.into(),
            failed_cells: Mutex::default(),
        }
    }

    /// How many answers and pieces of answers have come, as a sign of life.
    pub fn answers(&self) -> u64 {
        self.answers.load(Ordering::Relaxed) + self.executor.pieces()
    }

    /// Whether a cell may be parked, so that the run may go in passes.
    pub fn may_park(&self) -> bool {
        self.moves_answers() || !matches!(self.dispatch, Dispatch::Direct)
    }

    pub fn is_dry(&self) -> bool {
        matches!(self.dispatch, Dispatch::Rehearsal(_))
    }

    pub fn moves_answers(&self) -> bool {
        self.journal.as_ref().is_some_and(Journal::moves_answers)
    }
}

/// What is known of the calls for the rows of one table.
pub struct TableCalls {
    table: Arc<RowTable>,
    /// It is read when the first call is made.
    pub(crate) history: OnceCell<History>,
    pub(crate) redraws: Arc<Redraws>,
}

impl TableCalls {
    /// Every table of a segment has the same `redraws`.
    pub fn new(table: Arc<RowTable>, redraws: Arc<Redraws>) -> Self {
        Self {
            table,
            history: OnceCell::new(),
            redraws,
        }
    }

    pub(crate) async fn history(&self, journal: Option<&Journal>) -> Result<&History, Failure> {
        let read = || async {
            let Some(journal) = journal.filter(|journal| journal.has_history()).cloned() else {
                return Ok(History::default());
            };
            let table = self.table.clone();
            blocking(move || journal.history(table.keys()).map_err(Failure::from)).await
        };
        self.history.get_or_try_init(read).await
    }
}

/// Runs `work` on a thread of its own, so that it holds up no request.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work).await.map_err(internal)?
}

pub fn internal(error: impl std::fmt::Display) -> Failure {
    Failure::new(Reason::Internal, error.to_string())
}
