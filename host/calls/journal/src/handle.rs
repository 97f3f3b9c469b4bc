//! A run's way to its journal.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread::Thread;

use parking_lot::Mutex;
use tokio::sync::SetOnce;
use warpline_core::storage::{Result, StoreError};
use warpline_core::{CallKey, Failure, RowKey};

use crate::entry::Entry;
use crate::file::JournalFile;
use crate::history::{History, StoredAnswer};

/// A handle on a dataset's journal. Methods that give a `Result` may block, and the others never do.
#[derive(Clone, Debug)]
pub struct Journal(pub(crate) Arc<Shared>);

#[derive(Debug)]
pub(crate) struct Shared {
    has_history: AtomicBool,
    /// The id of the last entry that an earlier run wrote.
    last_of_earlier_runs: i64,
    /// The id of the last entry from before this run's first pass.
    last_before_passes: AtomicI64,
    /// A bit for each entry of earlier runs, set once this run has used it.
    reused: Mutex<Vec<u64>>,
    moves_answers: bool,
    has_new_entries: AtomicBool,
    queue: mpsc::Sender<Order>,
    pub(crate) writer: OnceLock<Thread>,
    pub(crate) file: Mutex<JournalFile>,
    pub(crate) first_error: SetOnce<StoreError>,
}

/// What the writer is told.
pub(crate) enum Order {
    Write(Entry),
    /// The answer with this id serves its own row, so it is no spare.
    UseUp(i64),
    /// Say how it went, once all that came before is committed.
    Confirm(mpsc::Sender<Result<()>>),
    Close,
}

impl Journal {
    pub(crate) fn new(file: JournalFile, queue: mpsc::Sender<Order>) -> Result<Self> {
        let last = file.last_id()?;
        Ok(Self(Arc::new(Shared {
            has_history: file.connection.is_some().into(),
            last_of_earlier_runs: last,
            last_before_passes: last.into(),
            reused: Mutex::default(),
            moves_answers: file.edit.is_some(),
            has_new_entries: false.into(),
            queue,
            writer: OnceLock::new(),
            file: file.into(),
            first_error: SetOnce::new(),
        })))
    }

    /// Its commit begins within 20 ms, or as soon as the one before it ends.
    pub fn record(&self, key: CallKey, answer: Vec<u8>) {
        self.enqueue(Order::Write(Entry::Answer(key, answer)));
    }

    /// Closes this cell's attempts before `next_attempt`: later runs may replay them, but ask anew.
    pub fn record_failure(&self, row: RowKey, column: Arc<str>, next_attempt: u32) {
        self.enqueue(Order::Write(Entry::Failure {
            row,
            column,
            next_attempt,
        }));
    }

    /// Notes that the call `key` got no answer, and that its draw was replaced after `failure`.
    pub fn record_replaced(&self, key: CallKey, failure: &Failure) {
        self.enqueue(Order::Write(Entry::replaced(
            key,
            failure.reason,
            &failure.message,
        )));
    }

    /// Adds the answers whose keys it does not have, and says of each whether it was one of those.
    pub fn add_new(&self, answers: Vec<(CallKey, Vec<u8>)>) -> Result<Vec<bool>> {
        let entries = answers.into_iter().map(|(key, it)| Entry::Answer(key, it));
        self.0.file.lock().insert_new(&Vec::from_iter(entries))
    }

    /// Waits until the file exists, and every entry so far would survive a power cut.
    pub fn sync(&self) -> Result<()> {
        self.flush()?;
        self.0.has_history.store(true, Ordering::Release);
        self.0.file.lock().sync()
    }

    /// Counts all its answers as an earlier job's, before a run's first pass. After an edit they may move.
    pub fn begin_passes(&self) -> Result<()> {
        let mut file = self.0.file.lock();
        let before = (self.0.last_before_passes).swap(file.last_id()?, Ordering::Relaxed);
        file.offer_answers_after(before)
    }

    /// False in the first pass of a dataset's first run, when there is no [history](Self::history) to read.
    pub fn has_history(&self) -> bool {
        self.0.has_history.load(Ordering::Acquire)
    }

    pub fn history(&self, rows: &[RowKey]) -> Result<History> {
        let last_before_passes = self.0.last_before_passes.load(Ordering::Relaxed);
        (self.0.file.lock()).read(|connection| History::read(connection, rows, last_before_passes))
    }

    /// Whether an earlier run paid for this answer, and this run has not asked that of it before.
    pub fn is_newly_reused(&self, answer: &StoredAnswer) -> bool {
        /// Ids count up from 1, so only a journal that was tampered with has a larger one.
        const LARGEST_ID: i64 = 1 << 32;
        if !(0..=self.0.last_of_earlier_runs.min(LARGEST_ID)).contains(&answer.id) {
            return false;
        }
        let (word, bit) = (answer.id as usize / 64, 1 << (answer.id % 64));
        let mut reused = self.0.reused.lock();
        let words = reused.len().max(word + 1);
        reused.resize(words, 0);
        let is_new = reused[word] & bit == 0;
        reused[word] |= bit;
        is_new
    }

    /// What `read` makes of up to `most` of a column's answers, from its first rows.
    pub fn sample<T>(
        &self,
        column: &str,
        most: u32,
        read: impl Fn(CallKey, &[u8]) -> Option<T>,
    ) -> Result<Vec<T>> {
        self.0.file.lock().sample(column, most, read)
    }

    /// Notes that an answer serves its own row, so that no other gets it.
    pub fn use_up(&self, answer: &StoredAnswer) {
        if self.0.moves_answers {
            self.enqueue(Order::UseUp(answer.id));
        }
    }

    /// The bytes of an answer for its own row. It blocks only if the answer is large.
    pub fn load(&self, answer: StoredAnswer) -> Result<Vec<u8>> {
        self.use_up(&answer);
        let from_disk = || {
            self.0.file.lock().read(|connection| {
                (connection.prepare_cached("SELECT answer FROM entries WHERE id = ?")?)
                    .query_row([answer.id], |row| row.get(0))
            })
        };
        answer.bytes.map_or_else(from_disk, Ok)
    }

    /// Whether this run follows an edit, so that an answer may serve another row than its own.
    pub fn moves_answers(&self) -> bool {
        self.0.moves_answers
    }

    /// Says whether another row has an answer to this call's request, under one of its `hashes`. If
    /// so, the call has claimed it, and must wait for [`meet_claims`](Self::meet_claims). `retries` is
    /// how often its cell has asked afresh in this run.
    pub fn claim(&self, key: &CallKey, retries: u32, hashes: &[u128]) -> Result<bool> {
        self.0.file.lock().claim(key, retries, hashes)
    }

    /// Ends a pass over all the rows, and gives how many answers it moved. It moves those of `columns`,
    /// which must have no parked cell upstream. The other claims are made again in the next pass.
    pub fn meet_claims(&self, columns: &[String]) -> Result<u64> {
        self.flush()?;
        self.0.file.lock().meet_claims(columns)
    }

    /// Notes, after the last pass, which answers an edit has left to no row.
    pub fn note_idle(&self) -> Result<()> {
        if !self.0.moves_answers {
            return Ok(());
        }
        self.flush()?;
        self.0.file.lock().note_idle()
    }

    /// Waits until every entry so far is committed.
    pub fn flush(&self) -> Result<()> {
        if !self.0.has_new_entries.load(Ordering::Acquire) {
            return Ok(());
        }
        let (confirm, confirmed) = mpsc::channel();
        self.hurry(Order::Confirm(confirm));
        (confirmed.recv()).map_err(|_| StoreError::bug("the journal is closed"))?
    }

    /// Resolves as soon as the journal cannot be written. The run should then stop asking.
    pub async fn failed(&self) -> StoreError {
        self.0.first_error.wait().await.clone()
    }

    /// Sends an order, and wakes the writer for it.
    pub(crate) fn hurry(&self, order: Order) {
        self.enqueue(order);
        self.0.writer.get().into_iter().for_each(Thread::unpark);
    }

    fn enqueue(&self, order: Order) {
        self.0.has_new_entries.store(true, Ordering::Release);
        // The writer is gone only once the dataset is finished.
        let _ = self.0.queue.send(order);
    }
}
