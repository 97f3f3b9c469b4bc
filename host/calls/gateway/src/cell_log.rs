//! How a task's calls ended in this run.

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use warpline_core::model::Usage;
use warpline_core::{CallKey, Failure, RowKey};

/// By row. It outlives the task when a cell runs again.
#[derive(Default)]
pub struct CellLog(pub(crate) Mutex<FxHashMap<RowKey, CellCalls>>);

#[derive(Default)]
pub(crate) struct CellCalls {
    pub(crate) answered: FxHashMap<CallKey, Vec<u8>>,
    pub(crate) failed: FxHashSet<CallKey>,
    parked: FxHashSet<CallKey>,
    /// The ordinal and endpoint of the latest model reply that this run paid for.
    pub(crate) last_paid: Option<(u32, usize)>,
    /// What its replies took, whichever run paid for them.
    pub(crate) usage: FxHashMap<CallKey, Usage>,
    /// Why the last reply that it threw away was of no use.
    pub(crate) unusable: Option<Failure>,
    /// The calls of each try, for a generator that counts them.
    pub(crate) counted: Vec<u32>,
}

impl CellLog {
    /// False for a call that its cell has parked before in this pass, which would put it into a batch twice.
    pub(crate) fn is_newly_parked(&self, call: &CallKey) -> bool {
        let mut log = self.0.lock();
        log.entry(call.row).or_default().parked.insert(call.clone())
    }

    pub(crate) fn note_paid(&self, call: &CallKey, endpoint: usize) {
        self.0.lock().entry(call.row).or_default().last_paid = Some((call.ordinal, endpoint));
    }
}
