//! The journal's SQLite file: a table of entries that only grows, and whose they are.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{self, Path};
use std::sync::Arc;
use std::time::Duration;

use chrono::NaiveDate;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Row, params};
use serde::{Deserialize, Serialize};
use warpline_core::{CallKey, RowId};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Recalled;
use crate::Shard;
use crate::error::{IoContext, Result};
use crate::metadata::Recipe;

pub(super) const VERSION: u32 = 2;

/// A row without a request hash is a failure, and its `attempt` is the next one to make. In a
/// row that is `replaced`, the `answer` says why its draw was dropped.
const SCHEMA: &str = "
    CREATE TABLE entries (
        id INTEGER PRIMARY KEY,
        number INTEGER NOT NULL,
        draw INTEGER NOT NULL,
        column_name TEXT NOT NULL,
        attempt INTEGER NOT NULL,
        ordinal INTEGER NOT NULL,
        request_hash BLOB,
        replaced INTEGER NOT NULL,
        checksum INTEGER NOT NULL,
        answer BLOB NOT NULL
    );
    CREATE INDEX entries_by_number ON entries (number);
    CREATE TABLE provenance (id INTEGER PRIMARY KEY, json TEXT NOT NULL);";

/// What [`Entry::read`] expects first, before `replaced`.
pub(super) const KEY_COLUMNS: &str = "number, draw, column_name, attempt, ordinal, request_hash";

/// Longer answers stay on disk until they are asked for.
const MOST_RECALLED_BYTES: u32 = 64 << 10;

/// How long a shard waits while another reads its journal, or the other way round.
const MOST_LOCK_WAIT: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Mode {
    /// A write-ahead log, whose commits do not wait for the disk.
    Local,
    /// A rollback journal, synced at each commit, so that another machine can take the file over.
    /// Other shards can read it between commits.
    Network,
}

/// What a resume must know besides the job, kept here in case `metadata.json` is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Provenance {
    pub(crate) seed: u64,
    pub(crate) date: NaiveDate,
    pub(crate) shard: Option<Shard>,
}

impl Provenance {
    pub(crate) fn of(recipe: &Recipe) -> Self {
        Self {
            seed: recipe.seed,
            date: recipe.date,
            shard: recipe.shard,
        }
    }

    pub(super) fn mode(self) -> Mode {
        self.shard.map_or(Mode::Local, |_| Mode::Network)
    }
}

#[derive(Debug)]
pub(super) enum Entry {
    Answer(CallKey, Vec<u8>),
    /// A call that got no answer in a draw that `--exact` then replaced, with the cell's failure.
    Replaced(CallKey, Vec<u8>),
    Failure {
        row: RowId,
        column: Arc<str>,
        next_attempt: u32,
    },
}

#[derive(Debug)]
pub(super) enum Answer {
    Loaded(Vec<u8>),
    OnDisk { id: i64 },
}

/// An entry as the table holds it.
struct Columns<'a> {
    row: RowId,
    column: &'a str,
    attempt: u32,
    ordinal: u32,
    request_hash: Option<[u8; 16]>,
    replaced: bool,
    answer: &'a [u8],
}

impl Entry {
    pub(super) fn read(stored: &Row<'_>, answer: Vec<u8>) -> rusqlite::Result<Self> {
        let row = RowId {
            number: stored.get::<_, i64>(0)?.cast_unsigned(),
            draw: stored.get(1)?,
        };
        let (column, attempt) = (stored.get(2)?, stored.get(3)?);
        let kind = if stored.get(6)? {
            Self::Replaced
        } else {
            Self::Answer
        };
        Ok(
            match stored
                .get::<_, Option<[u8; 16]>>(5)?
                .map(u128::from_le_bytes)
            {
                Some(request_hash) => kind(
                    CallKey {
                        row,
                        column,
                        attempt,
                        ordinal: stored.get(4)?,
                        request_hash,
                    },
                    answer,
                ),
                None => Self::Failure {
                    row,
                    column,
                    next_attempt: attempt,
                },
            },
        )
    }

    /// Roughly what it takes in memory.
    pub(super) fn size(&self) -> usize {
        size_of::<Self>() + self.columns().answer.len()
    }

    /// SQLite checks its pages' structure, but not their content.
    pub(super) fn checksum(&self) -> i64 {
        let Columns {
            row,
            column,
            attempt,
            ordinal,
            request_hash,
            replaced,
            answer,
        } = self.columns();
        let parts: [&[u8]; 7] = [
            &row.number.to_le_bytes(),
            &row.draw.to_le_bytes(),
            column.as_bytes(),
            &attempt.to_le_bytes(),
            &ordinal.to_le_bytes(),
            &request_hash.unwrap_or_default(),
            answer,
        ];
        parts
            .iter()
            .fold(replaced.into(), |sum, part| xxh3_64_with_seed(part, sum))
            .cast_signed()
    }

    fn columns(&self) -> Columns<'_> {
        match self {
            Self::Answer(key, answer) | Self::Replaced(key, answer) => Columns {
                row: key.row,
                column: &key.column,
                attempt: key.attempt,
                ordinal: key.ordinal,
                request_hash: Some(key.request_hash.to_le_bytes()),
                replaced: matches!(self, Self::Replaced(..)),
                answer,
            },
            Self::Failure {
                row,
                column,
                next_attempt,
            } => Columns {
                row: *row,
                column,
                attempt: *next_attempt,
                ordinal: 0,
                request_hash: None,
                replaced: false,
                answer: &[],
            },
        }
    }
}

#[derive(Debug)]
pub(crate) struct Database(pub(super) Connection);

impl Database {
    /// Opens a file as it is. Neither mode needs shared memory.
    pub(super) fn connect(path: &Path, mode: Mode, flags: OpenFlags) -> rusqlite::Result<Self> {
        // SQLite would take a relative path that starts with `file:` for an address.
        let path = path::absolute(path).map_err(|_| rusqlite::Error::InvalidPath(path.into()))?;
        let connection = Connection::open_with_flags(path, flags)?;
        match mode {
            Mode::Local => connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE"),
            Mode::Network => connection.busy_timeout(MOST_LOCK_WAIT),
        }?;
        Ok(Self(connection))
    }

    /// Opens or makes the file, unless `opened` holds it already.
    pub(super) fn get_or_open<'a>(
        opened: &'a mut Option<Self>,
        path: &Path,
        provenance: Provenance,
    ) -> rusqlite::Result<&'a mut Self> {
        match opened {
            Some(database) => Ok(database),
            None => {
                let database = Self::connect(path, provenance.mode(), OpenFlags::default())?;
                database.prepare_to_write(provenance)?;
                Ok(opened.insert(database))
            }
        }
    }

    /// 0 until the table exists.
    pub(super) fn version(&self) -> rusqlite::Result<u32> {
        self.0
            .pragma_query_value(None, "user_version", |row| row.get::<_, i32>(0))
            .map(i32::cast_unsigned)
    }

    pub(super) fn provenance(&self) -> rusqlite::Result<Option<Provenance>> {
        let json = self
            .0
            .query_row("SELECT json FROM provenance", [], |row| {
                row.get::<_, String>(0)
            })
            .optional()?;
        Ok(json.and_then(|json| serde_json::from_str(&json).ok()))
    }

    pub(super) fn is_intact(&self) -> rusqlite::Result<bool> {
        self.0.query_row("PRAGMA integrity_check(1)", [], |row| {
            Ok(row.get::<_, String>(0)? == "ok")
        })
    }

    pub(super) fn prepare_to_write(&self, provenance: Provenance) -> rusqlite::Result<()> {
        let (journal_mode, synchronous) = match provenance.mode() {
            Mode::Local => ("WAL", "NORMAL"),
            Mode::Network => ("DELETE", "FULL"),
        };
        if self.version()? == 0 {
            // An empty table is not worth a sync, and the first answers are waiting.
            self.0.execute_batch(&format!(
                "PRAGMA synchronous = OFF; BEGIN; {SCHEMA} PRAGMA user_version = {VERSION}; COMMIT"
            ))?;
            self.record(provenance)?;
        }
        self.0.execute_batch(&format!(
            "PRAGMA journal_mode = {journal_mode}; PRAGMA synchronous = {synchronous}"
        ))?;
        self.record(provenance)
    }

    fn record(&self, provenance: Provenance) -> rusqlite::Result<()> {
        if self.provenance()? != Some(provenance) {
            self.0.execute(
                "REPLACE INTO provenance VALUES (0, ?)",
                [serde_json::json!(provenance).to_string()],
            )?;
        }
        Ok(())
    }

    pub(super) fn append(&mut self, entries: &[Entry]) -> rusqlite::Result<()> {
        self.insert(entries, "").map(drop)
    }

    /// Takes out of `entries` those whose key is there already, and appends the rest.
    pub(super) fn append_new(&mut self, entries: &mut Vec<Entry>) -> rusqlite::Result<()> {
        let unless_known = format!(
            "WHERE NOT EXISTS (SELECT 1 FROM entries
             WHERE number = ?1 AND ({KEY_COLUMNS}, replaced) IS (?1, ?2, ?3, ?4, ?5, ?6, ?7))"
        );
        let mut inserted = self.insert(entries, &unless_known)?.into_iter();
        entries.retain(|_| inserted.next() == Some(true));
        Ok(())
    }

    /// Says of each entry whether it met the `condition`.
    fn insert(&mut self, entries: &[Entry], condition: &str) -> rusqlite::Result<Vec<bool>> {
        let transaction = self.0.transaction()?;
        let mut insert = transaction.prepare_cached(&format!(
            "INSERT INTO entries ({KEY_COLUMNS}, replaced, checksum, answer)
             SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9 {condition}"
        ))?;
        let inserted = entries.iter().map(|entry| {
            let columns = entry.columns();
            let changed = insert.execute(params![
                columns.row.number.cast_signed(),
                columns.row.draw,
                columns.column,
                columns.attempt,
                columns.ordinal,
                columns.request_hash,
                columns.replaced,
                entry.checksum(),
                columns.answer
            ])?;
            Ok(changed > 0)
        });
        let inserted = inserted.collect::<rusqlite::Result<_>>()?;
        drop(insert);
        transaction.commit().map(|()| inserted)
    }

    pub(super) fn recall(&self, numbers: Range<u64>, into: &mut Recalled) -> rusqlite::Result<()> {
        let mut select = self.0.prepare_cached(&format!(
            "SELECT {KEY_COLUMNS}, replaced, id, CASE WHEN length(answer) <= {MOST_RECALLED_BYTES} THEN answer END
             FROM entries WHERE number >= ? AND number < ? ORDER BY number, id"
        ))?;
        let mut rows = select.query(
            [numbers.start, numbers.end].map(|number| i64::try_from(number).unwrap_or(i64::MAX)),
        )?;
        while let Some(stored) = rows.next()? {
            match Entry::read(stored, Vec::new())? {
                Entry::Answer(key, _) => {
                    let on_disk = Answer::OnDisk { id: stored.get(7)? };
                    into.answers.insert(
                        key,
                        stored
                            .get::<_, Option<_>>(8)?
                            .map_or(on_disk, Answer::Loaded),
                    );
                }
                Entry::Replaced(key, _) => {
                    let failure = stored.get::<_, Option<Vec<u8>>>(8)?;
                    into.replaced.extend(failure.map(|failure| (key, failure)));
                }
                Entry::Failure {
                    row,
                    column,
                    next_attempt,
                } => into
                    .first_attempts
                    .entry(row)
                    .or_default()
                    .push((column, next_attempt)),
            }
        }
        Ok(())
    }

    pub(super) fn rows_answered(
        &self,
        column: &str,
        numbers: &Range<u64>,
    ) -> rusqlite::Result<u64> {
        let mut count = self.0.prepare_cached(
            "SELECT count(DISTINCT number) FROM entries WHERE number >= ? AND number < ?
             AND column_name = ? AND request_hash NOT NULL AND NOT replaced",
        )?;
        let [start, end] = [numbers.start, numbers.end].map(u64::cast_signed);
        count.query_row(params![start, end, column], |row| {
            row.get(0).map(i64::cast_unsigned)
        })
    }

    pub(super) fn load(&self, id: i64) -> rusqlite::Result<Vec<u8>> {
        self.0
            .prepare_cached("SELECT answer FROM entries WHERE id = ?")?
            .query_row([id], |row| row.get(0))
    }

    /// Closing would fold the log into the file too, but would keep quiet if the disk is full.
    pub(super) fn close(self) -> rusqlite::Result<()> {
        self.0.execute_batch("PRAGMA wal_checkpoint")?;
        self.0.close().map_err(|(_, error)| error)
    }
}

pub(super) trait SqliteContext<T> {
    fn journal(self, action: &str, path: &Path) -> Result<T>;
}

impl<T> SqliteContext<T> for rusqlite::Result<T> {
    fn journal(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|error| {
            let kind = match error.sqlite_error_code() {
                Some(ErrorCode::DiskFull) => ErrorKind::StorageFull,
                Some(ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
                    ErrorKind::PermissionDenied
                }
                _ => ErrorKind::Other,
            };
            io::Error::new(kind, error)
        })
        .cannot(&format!("{action} the journal"), path)
    }
}
