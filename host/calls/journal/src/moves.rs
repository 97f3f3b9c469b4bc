//! Giving an answer to another row, after an edit has moved its request there.
//!
//! Every stored answer starts the run as a spare. A row that makes its own request uses its answer
//! up. A call that finds a spare for its request under another row does not pay: it makes a claim,
//! and its cell is parked. After a pass over all rows it is known which spares are left, and those go
//! to the claims in the order of the rows. So timing decides nothing, and no answer serves two rows.
//!
//! The spares and claims are temporary tables, which SQLite keeps on disk once they are large.

use std::ops::Range;

use rusqlite::{Connection, Params, params};
use warpline_core::CallKey;
use warpline_core::storage::Result;

use crate::entry::{Entry, KEY_COLUMNS, path_bytes, read_row_key};
use crate::file::{JournalFile, bounds};

/// `retries` counts a call's attempt from the cell's first open one, since rows differ in how many are
/// closed. The answers of closed attempts are those on which a cell failed, so they are no spares.
const OFFER: &str = "
    CREATE TEMP TABLE spares (id INTEGER PRIMARY KEY, column_name, request_hash, ordinal, retries, is_used);
    CREATE TEMP TABLE claims (number, draw, path, attempt, column_name, request_hash, ordinal, retries,
        UNIQUE (number, draw, path, column_name, retries, ordinal) ON CONFLICT IGNORE);";
const FILL_SPARES: &str = "
    INSERT INTO spares SELECT id, column_name, request_hash, ordinal, attempt - (
        SELECT coalesce(max(attempt), 0) FROM entries AS failure
        WHERE (failure.number, failure.path, failure.draw, failure.column_name) = (answer.number, answer.path, answer.draw, answer.column_name)
        AND failure.request_hash IS NULL
    ) AS retries, 0
    FROM entries AS answer
    WHERE number >= ? AND number < ? AND id > ? AND request_hash NOT NULL AND NOT replaced AND retries >= 0";

/// A cell's later calls follow from its earlier answers, so only a column's earliest claims are met.
/// Answers that the dataset has go before idle ones, so that a record which only moves keeps its values.
const MATCHES: &str = "
    WITH earliest AS (SELECT retries, ordinal FROM claims WHERE column_name = ?1 ORDER BY 1, 2 LIMIT 1),
    claim AS MATERIALIZED (
        SELECT *, row_number() OVER (PARTITION BY request_hash ORDER BY number, draw, path) AS turn
        FROM claims WHERE column_name = ?1 AND (retries, ordinal) IN earliest),
    spare AS MATERIALIZED (
        SELECT id, spares.request_hash,
            row_number() OVER (PARTITION BY spares.request_hash ORDER BY id IN idle, number, draw, path, id) AS turn
        FROM spares JOIN entries USING (id)
        WHERE spares.column_name = ?1 AND (retries, spares.ordinal) IN earliest)
    SELECT number, draw, path, attempt, id FROM claim JOIN spare USING (request_hash, turn)";

/// Names for the job of the dataset that is there, and for the job that is to replace it.
#[derive(Clone, Debug)]
pub struct Edit {
    pub from_job: String,
    pub to_job: String,
}

impl JournalFile {
    /// Makes the answers of these row numbers spares, for the run that follows. If `edit` undoes the
    /// last one, that one's moves are reversed first, so that each row gets its own answer back.
    /// With `awaits_more`, answers from before the edit may yet arrive.
    pub fn offer_answers(
        &mut self,
        numbers: Range<u64>,
        edit: Edit,
        awaits_more: bool,
    ) -> Result<()> {
        let spares = self.read(|connection| {
            let transaction = connection.unchecked_transaction()?;
            transaction.execute_batch(OFFER)?;
            let undone =
                "WITH last AS MATERIALIZED (SELECT * FROM moved WHERE is_published AND from_job = ?
                AND NOT EXISTS (SELECT 1 FROM moved WHERE NOT is_published))
                SELECT number, draw, path, attempt, id FROM last";
            relocate(&transaction, undone, [&edit.to_job], Some(&edit))?;
            let spares = fill_spares(&transaction, &numbers, 0)?;
            transaction.execute_batch(
                "CREATE INDEX by_request ON spares (request_hash, column_name, ordinal, retries)",
            )?;
            transaction.commit().map(|()| spares)
        })?;
        let has_spares = spares > 0 || (awaits_more && self.connection.is_some());
        self.edit = has_spares.then_some((edit, numbers));
        Ok(())
    }

    /// Makes spares of the answers behind the entry `id` too, if the run follows an edit.
    pub(crate) fn offer_answers_after(&mut self, id: i64) -> Result<()> {
        let Some((_, numbers)) = &self.edit else {
            return Ok(());
        };
        self.read(|connection| fill_spares(connection, numbers, id).map(drop))
    }

    /// Keeps the moves of the edit that made the dataset, and of the one that is wanted now. Those of
    /// any other are undone, since the dataset that it was to replace needs its answers where they were.
    pub fn settle_moves(&mut self, Edit { from_job, to_job }: &Edit) -> Result<()> {
        self.read(|connection| {
            let transaction = connection.unchecked_transaction()?;
            let abandoned = "FROM moved WHERE NOT is_published AND to_job NOT IN (?, ?)";
            let select = format!("SELECT number, draw, path, attempt, id {abandoned}");
            relocate(&transaction, &select, [from_job, to_job], None)?;
            transaction.execute(&format!("DELETE {abandoned}"), [from_job, to_job])?;
            transaction.execute("DELETE FROM moved WHERE is_published AND to_job != ?", [from_job])?;
            transaction.execute("UPDATE OR REPLACE moved SET is_published = 1 WHERE to_job = ? AND NOT is_published", [from_job])?;
            transaction.commit()
        })
    }

    pub(crate) fn note_idle(&mut self) -> Result<()> {
        self.write(|connection| {
            connection.execute_batch("BEGIN; DELETE FROM idle; INSERT INTO idle SELECT id FROM spares WHERE NOT is_used; COMMIT")
        })
    }

    pub(crate) fn use_up(&mut self, ids: &[i64]) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        self.write(|connection| {
            // They go only after the pass, so that a claim does not depend on which rows came before it.
            let mut mark = connection.prepare_cached(
                "UPDATE spares SET is_used = 1 WHERE id IN (SELECT value FROM json_each(?))",
            )?;
            mark.execute([serde_json::json!(ids).to_string()]).map(drop)
        })
    }

    pub(crate) fn claim(&self, key: &CallKey, retries: u32, hashes: &[u128]) -> Result<bool> {
        self.read(|connection| {
            let mut is_spare = connection.prepare_cached(
                "SELECT 1 FROM spares WHERE (request_hash, column_name, ordinal, retries) = (?, ?, ?, ?)",
            )?;
            for hash in hashes.iter().map(|hash| hash.to_le_bytes()) {
                if is_spare.exists(params![hash, key.column, key.ordinal, retries])? {
                    let mut claim =
                        connection.prepare_cached("INSERT INTO claims VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?;
                    let (number, path) = (key.row.number.cast_signed(), path_bytes(key.row));
                    claim.execute(params![number, key.row.draw, path, key.attempt, key.column, hash, key.ordinal, retries])?;
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }

    pub(crate) fn meet_claims(&mut self, columns: &[String]) -> Result<u64> {
        let edit = self.edit.clone().map(|(edit, _)| edit);
        self.write(|connection| {
            let transaction = connection.transaction()?;
            transaction.execute("DELETE FROM spares WHERE is_used", [])?;
            let mut moved = 0;
            for column in columns {
                moved += relocate(&transaction, MATCHES, [column], edit.as_ref())?;
            }
            transaction.execute_batch("DELETE FROM spares WHERE is_used; DELETE FROM claims")?;
            transaction.commit().map(|()| moved)
        })
    }
}

/// Gives how many spares it added.
fn fill_spares(
    connection: &Connection,
    numbers: &Range<u64>,
    after_id: i64,
) -> rusqlite::Result<usize> {
    let [start, end] = bounds(numbers);
    connection.execute(FILL_SPARES, [start, end, after_id])
}

/// Moves each answer that `select` gives, as its new number, draw, path and attempt, and its id. With
/// an `edit`, it notes where the answer was. Gives how many it moved.
fn relocate(
    connection: &Connection,
    select: &str,
    parameters: impl Params,
    edit: Option<&Edit>,
) -> rusqlite::Result<u64> {
    let mut read = connection.prepare(&format!(
        "SELECT {KEY_COLUMNS}, answer FROM entries WHERE id = ?"
    ))?;
    let mut update = connection.prepare(
        "UPDATE entries SET (number, draw, path, attempt, checksum) = (?, ?, ?, ?, ?) WHERE id = ?",
    )?;
    let mut select = connection.prepare(select)?;
    let (mut targets, mut moved) = (select.query(parameters)?, 0);
    while let Some(target) = targets.next()? {
        let (row, attempt, id): (_, u32, i64) =
            (read_row_key(target)?, target.get(3)?, target.get(4)?);
        let Entry::Answer(key, answer) =
            read.query_row([id], |old| Entry::read(old, old.get(8)?))?
        else {
            continue;
        };
        if let Some(edit) = edit {
            let note = "INSERT OR IGNORE INTO moved SELECT id, number, draw, path, attempt, ?, ?, 0 FROM entries WHERE id = ?";
            connection
                .prepare_cached(note)?
                .execute(params![edit.from_job, edit.to_job, id])?;
            connection
                .prepare_cached("UPDATE spares SET is_used = 1 WHERE id = ?")?
                .execute([id])?;
        }
        let checksum = Entry::Answer(
            CallKey {
                row,
                attempt,
                ..key
            },
            answer,
        )
        .checksum();
        update.execute(params![
            row.number.cast_signed(),
            row.draw,
            path_bytes(row),
            attempt,
            checksum,
            id
        ])?;
        moved += 1;
    }
    Ok(moved)
}
