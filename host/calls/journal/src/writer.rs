//! The one thread that writes a run's entries.

use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use warpline_core::storage::{IoContext, Result, StoreError};

use crate::file::JournalFile;
use crate::handle::{Journal, Order};

/// Commits that nobody waits for begin at least this far apart, so that many entries share one.
const COMMIT_INTERVAL: Duration = Duration::from_millis(20);

/// Dropping it commits what is queued.
#[derive(Debug)]
pub struct Writer {
    journal: Journal,
    thread: Mutex<Option<JoinHandle<Result<()>>>>,
}

impl Writer {
    pub fn start(file: JournalFile) -> Result<Self> {
        let (path, (queue, orders)) = (file.path.clone(), mpsc::channel());
        let journal = Journal::new(file, queue)?;
        let thread = thread::Builder::new().name("journal".into()).spawn({
            let journal = journal.clone();
            move || write_until_closed(&journal, &orders)
        });
        let thread = thread.cannot("start writing", &path)?;
        journal.0.writer.get_or_init(|| thread.thread().clone());
        Ok(Self {
            thread: Some(thread).into(),
            journal,
        })
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    pub fn close(&self) -> Result<()> {
        let Some(thread) = self.thread.lock().take() else {
            return Ok(());
        };
        self.journal.hurry(Order::Close);
        (thread.join()).map_err(|_| StoreError::bug("the journal's thread panicked"))?
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // Whoever needs the error calls `close` first.
        let _ = self.close();
    }
}

fn write_until_closed(journal: &Journal, orders: &mpsc::Receiver<Order>) -> Result<()> {
    // These stay when a commit fails, in case the next one finds room on the disk.
    let (mut unwritten, mut used) = (Vec::new(), Vec::new());
    let mut next_commit = Instant::now();
    loop {
        let first = orders.recv().unwrap_or(Order::Close);
        if matches!(first, Order::Write(_) | Order::UseUp(_)) {
            thread::park_timeout(next_commit.saturating_duration_since(Instant::now()));
            next_commit = Instant::now() + COMMIT_INTERVAL;
        }
        let (mut waiting, mut closing) = (Vec::new(), false);
        for order in [first].into_iter().chain(orders.try_iter()) {
            match order {
                Order::Write(entry) => unwritten.push(entry),
                Order::UseUp(id) => used.push(id),
                Order::Confirm(confirm) => waiting.push(confirm),
                Order::Close => closing = true,
            }
        }
        let mut file = journal.0.file.lock();
        let committed = (file.append(&unwritten).map(|()| unwritten.clear()))
            .and_then(|()| file.use_up(&used).map(|()| used.clear()));
        for confirm in waiting {
            let _ = confirm.send(committed.clone());
        }
        if closing {
            return committed.and(file.close());
        }
        if let Err(error) = committed {
            let _ = journal.0.first_error.set(error);
        }
    }
}
