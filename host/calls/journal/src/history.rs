//! What the journal holds for some rows, read in one go.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rusqlite::{Connection, Rows, params};
use warpline_core::{CallKey, Failure, Reason, RowKey};

use crate::entry::{Entry, KEY_COLUMNS, any_call, path_bytes};

/// Longer answers stay on disk until they are asked for.
const MOST_LOADED_BYTES: u32 = 16 << 10;

#[derive(Debug, Default)]
pub struct History {
    answers: HashMap<CallKey, StoredAnswer>,
    replaced: HashMap<CallKey, Vec<u8>>,
    first_attempts: HashMap<RowKey, Vec<(Arc<str>, u32)>>,
    /// The calls, less their requests, that have been answered in this run's passes.
    answered_lately: HashSet<CallKey>,
}

/// [`Journal::load`](crate::Journal::load) gives its bytes.
#[derive(Clone, Debug)]
pub struct StoredAnswer {
    pub(crate) id: i64,
    pub(crate) bytes: Option<Vec<u8>>,
}

impl StoredAnswer {
    /// Whether loading it reads the disk.
    pub fn is_large(&self) -> bool {
        self.bytes.is_none()
    }
}

impl History {
    pub(crate) fn read(
        connection: &Connection,
        rows: &[RowKey],
        last_before_passes: i64,
    ) -> rusqlite::Result<Self> {
        let mut select = connection.prepare_cached(&format!(
            "SELECT {KEY_COLUMNS}, id, CASE WHEN replaced OR length(answer) <= {MOST_LOADED_BYTES} THEN answer END
             FROM entries WHERE number = ? AND path = ? AND draw = ? ORDER BY id"
        ))?;
        let mut history = Self::default();
        for &row in rows {
            history.add(select.query(params![
                row.number.cast_signed(),
                path_bytes(row),
                row.draw
            ])?)?;
        }
        let lately = (history.answers.iter()).filter(|(_, answer)| answer.id > last_before_passes);
        history.answered_lately = lately.map(|(key, _)| without_request(key)).collect();
        Ok(history)
    }

    fn add(&mut self, mut entries: Rows<'_>) -> rusqlite::Result<()> {
        while let Some(stored) = entries.next()? {
            let (id, bytes) = (stored.get(8)?, stored.get(9)?);
            match Entry::read(stored, Vec::new())? {
                Entry::Answer(key, _) => drop(self.answers.insert(key, StoredAnswer { id, bytes })),
                Entry::Replaced(key, _) => self.replaced.extend(bytes.map(|bytes| (key, bytes))),
                Entry::Failure {
                    row,
                    column,
                    next_attempt,
                } => (self.first_attempts.entry(row).or_default()).push((column, next_attempt)),
            }
        }
        Ok(())
    }

    pub fn answer(&self, key: &CallKey) -> Option<&StoredAnswer> {
        self.answers.get(key)
    }

    /// Whether an earlier pass of this run got an answer to this call, whatever it asked then.
    pub fn was_answered_lately(&self, key: &CallKey) -> bool {
        self.answered_lately.contains(&without_request(key))
    }

    /// All that a cell has stored. It looks at every answer, so it is for the runs that follow an edit.
    pub fn answers_of(&self, row: RowKey, column: &str) -> impl Iterator<Item = &StoredAnswer> {
        let is_own = move |key: &CallKey| key.row == row && *key.column == *column;
        (self.answers.iter()).filter_map(move |(key, answer)| is_own(key).then_some(answer))
    }

    /// The failure for which an earlier run replaced the draw that made this call.
    pub fn replaced_after(&self, key: &CallKey) -> Option<Failure> {
        let of_cell = || self.replaced.get(&any_call(key.row, key.column.clone()));
        let stored = self.replaced.get(key).or_else(of_cell)?;
        let (reason, message): (Reason, String) = serde_json::from_slice(stored).ok()?;
        Some(Failure::new(reason, message))
    }

    /// The cell's first attempt that is not closed.
    pub fn first_attempt(&self, row: RowKey, column: &str) -> u32 {
        let failures = self.first_attempts.get(&row).into_iter().flatten();
        failures
            .filter(|(failed, _)| **failed == *column)
            .map(|&(_, attempt)| attempt)
            .max()
            .unwrap_or(0)
    }
}

fn without_request(key: &CallKey) -> CallKey {
    CallKey {
        request_hash: 0,
        ..key.clone()
    }
}
