use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::database::{Database, Entry, Provenance, SqliteContext};
use super::{Intake, Journal, Order, Shared};
use crate::error::{IoContext, Result, StoreError};

/// Commits that nobody waits for begin at least this far apart, so that many entries share one.
const COMMIT_INTERVAL: Duration = Duration::from_millis(20);

/// The journal's one writing thread. Dropping it commits what is queued.
#[derive(Debug)]
pub(crate) struct Writer {
    pub(crate) journal: Journal,
    thread: Mutex<Option<JoinHandle<Result<()>>>>,
}

impl Writer {
    pub(crate) fn start(intake: Intake<'_>) -> Result<Self> {
        let Intake {
            path,
            provenance,
            database: earlier,
            ..
        } = intake;
        let (queue, orders) = mpsc::channel();
        let journal = Journal(Arc::new(Shared {
            path,
            has_earlier_runs: earlier.is_some(),
            queue,
            database: earlier.into(),
            first_error: SetOnce::new(),
        }));
        let thread = thread::Builder::new().name("journal".into()).spawn({
            let journal = journal.clone();
            move || write_until_closed(&journal, provenance, &orders)
        });
        Ok(Self {
            thread: Some(thread.cannot("start writing", &journal.0.path)?).into(),
            journal,
        })
    }

    /// Waits until every entry so far is committed.
    pub(crate) fn flush(&self) -> Result<()> {
        let (confirm, confirmed) = mpsc::channel();
        self.journal.send(Order::Confirm(confirm));
        if let Some(thread) = &*self.thread.lock() {
            thread.thread().unpark();
        }
        confirmed
            .recv()
            .map_err(|_| StoreError::bug("the journal is closed"))?
    }

    pub(crate) fn close(&self) -> Result<()> {
        let Some(thread) = self.thread.lock().take() else {
            return Ok(());
        };
        self.journal.send(Order::Close);
        thread.thread().unpark();
        thread
            .join()
            .map_err(|_| StoreError::bug("the journal's thread panicked"))?
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // `Dataset::finish` is where an error is reported.
        let _ = self.close();
    }
}

fn write_until_closed(
    journal: &Journal,
    provenance: Provenance,
    orders: &mpsc::Receiver<Order>,
) -> Result<()> {
    let Shared { path, database, .. } = &*journal.0;
    // Entries stay here when a commit fails, in case the next one finds room on the disk.
    let mut unwritten = Vec::new();
    let mut next_commit = Instant::now();
    loop {
        let first = orders.recv().unwrap_or(Order::Close);
        if matches!(first, Order::Write(_)) {
            thread::park_timeout(next_commit.saturating_duration_since(Instant::now()));
            next_commit = Instant::now() + COMMIT_INTERVAL;
        }
        let (mut waiting, mut closing) = (Vec::new(), false);
        for order in [first].into_iter().chain(orders.try_iter()) {
            match order {
                Order::Write(entry) => unwritten.push(entry),
                Order::Confirm(confirm) => waiting.push(confirm),
                Order::Close => closing = true,
            }
        }
        let mut database = database.lock();
        let committed = commit(&mut database, journal, provenance, &mut unwritten);
        for confirm in waiting {
            let _ = confirm.send(committed.clone());
        }
        if closing {
            let closed = database.take().map_or(Ok(()), Database::close);
            return committed.and(closed.journal("write", path));
        }
        if let Err(error) = committed {
            journal.report(error);
        }
    }
}

fn commit(
    database: &mut Option<Database>,
    journal: &Journal,
    provenance: Provenance,
    entries: &mut Vec<Entry>,
) -> Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    let path = &journal.0.path;
    Database::get_or_open(database, path, provenance)
        .and_then(|database| database.append(entries))
        .journal("write", path)?;
    entries.clear();
    Ok(())
}
