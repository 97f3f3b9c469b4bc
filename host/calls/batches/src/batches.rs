//! What a run's calls, its courier and its display share.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use warpline_core::model::ModelReply;
use warpline_core::storage::{IoContext, Result};
use warpline_core::{CallKey, Failure};
use warpline_journal::Journal;
use warpline_providers::{ModelRequestExecutor, PreparedRequest};

use crate::outbox::Outbox;
use crate::record::Ticket;
use crate::spool::Spool;

pub struct Batches {
    pub(crate) outbox: Outbox,
    pub(crate) journal: Journal,
    pub(crate) executor: Arc<ModelRequestExecutor>,
    pub(crate) spool: Mutex<Spool>,
    pub(crate) progress: Mutex<BatchProgress>,
    /// Saves a look at the outbox for each call.
    pub(crate) has_setbacks: AtomicBool,
    /// Locked while the courier works on another thread, which dropping its future does not stop.
    pub(crate) is_closed: Mutex<bool>,
    /// The columns of which the user has heard that they cannot use batches.
    exempt_columns: Mutex<HashSet<Arc<str>>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BatchProgress {
    /// The batches that are with a provider.
    pub batches: u64,
    /// The requests in those, and how many of them the provider has finished.
    pub requests: u64,
    pub finished: u64,
    /// The requests that are parked, and in no batch yet.
    pub unsent: u64,
}

impl Batches {
    /// A request that an earlier run gave up gets its tries again.
    pub fn new(
        outbox: Outbox,
        journal: Journal,
        executor: Arc<ModelRequestExecutor>,
    ) -> Result<Self> {
        outbox.forget_setbacks(false)?;
        let batches = Self {
            has_setbacks: outbox.has_setbacks()?.into(),
            outbox,
            journal,
            executor,
            spool: Mutex::default(),
            progress: Mutex::default(),
            is_closed: false.into(),
            exempt_columns: Mutex::default(),
        };
        batches.show_progress(batches.outbox.records()?.iter().map(|it| (it, 0)), 0);
        Ok(batches)
    }

    pub fn progress(&self) -> BatchProgress {
        *self.progress.lock()
    }

    /// What a batch has made of a call that has no answer, unless the call is worth making again.
    pub fn verdict(
        &self,
        call: &CallKey,
        request: &PreparedRequest,
    ) -> Option<Result<ModelReply, Failure>> {
        if !self.has_setbacks.load(Ordering::Acquire) {
            return None;
        }
        match self.outbox.setback(call) {
            Ok(setback) => setback.and_then(|(setback, tries)| request.judge(&setback, tries)),
            Err(error) => Some(Err(error.into())),
        }
    }

    /// Keeps a request for the end of the pass.
    pub fn park(&self, call: CallKey, request: &PreparedRequest) -> Result<(), Failure> {
        let (sent, body) = request.for_a_batch()?;
        let (lane, folder) = (
            (request.payer().endpoint, sent.path()),
            self.outbox.folder(),
        );
        let pushed = (self.spool.lock()).push(folder, lane, &Ticket { call, sent }, &body);
        pushed.cannot("keep a batch's requests in", folder)?;
        self.progress.lock().unsent += 1;
        Ok(())
    }

    /// Forgets the parked requests, for another pass that will make them again.
    pub fn discard_parked(&self) {
        *self.spool.lock() = Spool::default();
        self.progress.lock().unsent = 0;
    }

    /// Tells the user, once, that a column's requests go by themselves, and why.
    pub fn note_exempt(&self, column: &Arc<str>, cause: &str) {
        if self.exempt_columns.lock().insert(column.clone()) {
            tracing::warn!(
                "column `{column}` sends requests outside batches, at the full price: {cause}"
            );
        }
    }

    /// Ends a run's use of the outbox. Unless the run `will_go_on` as it was, its failed requests get
    /// another chance in the next one.
    pub fn close(&self, will_go_on: bool) -> Result<()> {
        *self.is_closed.lock() = true;
        self.outbox.forget_setbacks(!will_go_on)?;
        self.outbox.remove_if_empty()
    }

    /// Each record comes with how many of its requests are finished.
    pub(crate) fn show_progress<'a>(
        &self,
        records: impl Iterator<Item = (&'a crate::Record, u64)>,
        unsent: u64,
    ) {
        let mut progress = BatchProgress {
            unsent,
            ..BatchProgress::default()
        };
        for (record, finished) in records.filter(|(record, _)| record.is_outstanding()) {
            progress.batches += 1;
            progress.requests += record.requests;
            progress.finished += finished.min(record.requests);
        }
        *self.progress.lock() = progress;
    }
}
