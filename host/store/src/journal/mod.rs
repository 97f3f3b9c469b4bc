//! Every answer from outside, stored as it arrives so that no run pays for it again.

mod database;
mod intake;
mod source;
mod version_1;
mod writer;

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use tokio::sync::SetOnce;
use warpline_core::{CallKey, Failure, Reason, RowId};

use self::database::{Answer, Database, Entry, SqliteContext};
pub(crate) use self::database::{Mode, Provenance};
pub(crate) use self::intake::Intake;
pub(crate) use self::source::Trace;
pub(crate) use self::writer::Writer;
use crate::error::{Result, StoreError};

/// A handle on a dataset's journal. Its file appears with the first entry.
#[derive(Clone, Debug)]
pub struct Journal(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    path: PathBuf,
    has_earlier_runs: bool,
    queue: mpsc::Sender<Order>,
    database: Mutex<Option<Database>>,
    first_error: SetOnce<StoreError>,
}

/// What the writer is told.
enum Order {
    Write(Entry),
    /// Say how it went, once all that came before is committed.
    Confirm(mpsc::Sender<Result<()>>),
    Close,
}

impl Journal {
    /// Never blocks. Its commit begins within 20 ms, or as soon as the one before it ends.
    pub fn record(&self, key: CallKey, answer: Vec<u8>) {
        self.send(Order::Write(Entry::Answer(key, answer)));
    }

    /// Closes this cell's attempts before `next_attempt`: later runs may replay them, but ask anew.
    pub fn record_failure(&self, row: RowId, column: Arc<str>, next_attempt: u32) {
        self.send(Order::Write(Entry::Failure {
            row,
            column,
            next_attempt,
        }));
    }

    /// Notes that the call `key` got no answer, and that its draw was replaced after `failure`.
    pub fn record_replaced(&self, key: CallKey, failure: &Failure) {
        let failure = encode_failure(failure.reason, &failure.message);
        self.send(Order::Write(Entry::Replaced(key, failure)));
    }

    /// What earlier runs recorded for these row numbers. It blocks, except on a dataset's first run.
    pub fn recall(&self, numbers: Range<u64>) -> Result<Recalled> {
        let mut recalled = Recalled::default();
        if self.0.has_earlier_runs
            && let Some(database) = &*self.0.database.lock()
        {
            database
                .recall(numbers, &mut recalled)
                .journal("read", &self.0.path)?;
            recalled.journal = Some(self.clone());
        }
        Ok(recalled)
    }

    /// Resolves as soon as the journal cannot be written or read. The run should then stop asking.
    pub async fn failed(&self) -> StoreError {
        self.0.first_error.wait().await.clone()
    }

    fn send(&self, order: Order) {
        // The writer is gone only once the dataset is finished.
        let _ = self.0.queue.send(order);
    }

    fn report(&self, error: StoreError) {
        let _ = self.0.first_error.set(error);
    }
}

/// The journal's entries for some rows.
#[derive(Debug, Default)]
pub struct Recalled {
    answers: HashMap<CallKey, Answer>,
    replaced: HashMap<CallKey, Vec<u8>>,
    first_attempts: HashMap<RowId, Vec<(Arc<str>, u32)>>,
    journal: Option<Journal>,
}

impl Recalled {
    /// A large answer, such as an image, is read from disk only now.
    pub fn answer(&self, key: &CallKey) -> Option<Cow<'_, [u8]>> {
        match self.answers.get(key)? {
            Answer::Loaded(bytes) => Some(bytes.into()),
            Answer::OnDisk { id } => {
                let journal = self.journal.as_ref()?;
                let loaded = journal.0.database.lock().as_ref()?.load(*id);
                let loaded = loaded.journal("read", &journal.0.path);
                loaded
                    .map_err(|error| journal.report(error))
                    .ok()
                    .map(Into::into)
            }
        }
    }

    /// The failure for which an earlier run replaced the draw that made this call.
    pub fn replaced_after(&self, key: &CallKey) -> Option<Failure> {
        let of_cell = || self.replaced.get(&any_call(key.row, key.column.clone()));
        let stored = self.replaced.get(key).or_else(of_cell)?;
        let (reason, message): (Reason, String) = serde_json::from_slice(stored).ok()?;
        Some(Failure::new(reason, message))
    }

    /// The cell's first attempt that is not closed.
    pub fn first_attempt(&self, row: RowId, column: &str) -> u32 {
        let failures = self.first_attempts.get(&row).into_iter().flatten();
        failures
            .filter(|(failed, _)| **failed == *column)
            .map(|&(_, attempt)| attempt)
            .max()
            .unwrap_or(0)
    }
}

/// The key that stands for every call of a cell, where it is not known which one failed.
fn any_call(row: RowId, column: Arc<str>) -> CallKey {
    CallKey {
        row,
        column,
        attempt: 0,
        ordinal: 0,
        request_hash: 0,
    }
}

fn encode_failure(reason: Reason, message: &str) -> Vec<u8> {
    serde_json::json!([reason, message]).to_string().into()
}
