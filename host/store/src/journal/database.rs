//! The journal's SQLite file: one table that only grows.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{self, Path};
use std::sync::Arc;

use rusqlite::{Connection, ErrorCode, OpenFlags, Row, params};
use warpline_core::{CallKey, RowId};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Recalled;
use crate::error::{IoContext, Result};

pub(super) const VERSION: u32 = 1;

/// A row without a request hash is a failure, and its `attempt` is the next one to make.
const SCHEMA: &str = "
    CREATE TABLE entries (
        id INTEGER PRIMARY KEY,
        number INTEGER NOT NULL,
        draw INTEGER NOT NULL,
        column_name TEXT NOT NULL,
        attempt INTEGER NOT NULL,
        ordinal INTEGER NOT NULL,
        request_hash BLOB,
        checksum INTEGER NOT NULL,
        answer BLOB NOT NULL
    );
    CREATE INDEX entries_by_number ON entries (number);";

/// What [`Entry::read`] expects first.
pub(super) const KEY_COLUMNS: &str = "number, draw, column_name, attempt, ordinal, request_hash";

/// Longer answers stay on disk until they are asked for.
const MOST_RECALLED_BYTES: u32 = 64 << 10;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Mode {
    /// A write-ahead log, whose commits do not wait for the disk.
    Local,
    /// A rollback journal, synced at each commit, so that another machine can take the file over.
    Network,
}

#[derive(Debug)]
pub(super) enum Entry {
    Answer(CallKey, Vec<u8>),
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
    answer: &'a [u8],
}

impl Entry {
    pub(super) fn read(stored: &Row<'_>, answer: Vec<u8>) -> rusqlite::Result<Self> {
        let row = RowId {
            number: stored.get::<_, i64>(0)?.cast_unsigned(),
            draw: stored.get(1)?,
        };
        let (column, attempt) = (stored.get(2)?, stored.get(3)?);
        Ok(
            match stored
                .get::<_, Option<[u8; 16]>>(5)?
                .map(u128::from_le_bytes)
            {
                Some(request_hash) => Self::Answer(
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

    pub(super) fn row(&self) -> RowId {
        self.columns().row
    }

    /// SQLite checks its pages' structure, but not their content.
    pub(super) fn checksum(&self) -> i64 {
        let Columns {
            row,
            column,
            attempt,
            ordinal,
            request_hash,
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
            .fold(0, |sum, part| xxh3_64_with_seed(part, sum))
            .cast_signed()
    }

    fn columns(&self) -> Columns<'_> {
        match self {
            Self::Answer(key, answer) => Columns {
                row: key.row,
                column: &key.column,
                attempt: key.attempt,
                ordinal: key.ordinal,
                request_hash: Some(key.request_hash.to_le_bytes()),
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
                answer: &[],
            },
        }
    }
}

#[derive(Debug)]
pub(crate) struct Database(pub(super) Connection);

impl Database {
    /// Opens a file as it is, for one process alone, which needs no shared memory.
    pub(super) fn connect(path: &Path) -> rusqlite::Result<Self> {
        // SQLite would take a relative path that starts with `file:` for an address.
        let path = path::absolute(path).map_err(|_| rusqlite::Error::InvalidPath(path.into()))?;
        let connection = Connection::open_with_flags(path, OpenFlags::default())?;
        connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
        Ok(Self(connection))
    }

    pub(super) fn open(path: &Path, mode: Mode) -> rusqlite::Result<Self> {
        let database = Self::connect(path)?;
        database.prepare_to_write(mode)?;
        Ok(database)
    }

    /// 0 until the table exists.
    pub(super) fn version(&self) -> rusqlite::Result<u32> {
        self.0
            .pragma_query_value(None, "user_version", |row| row.get::<_, i32>(0))
            .map(i32::cast_unsigned)
    }

    pub(super) fn prepare_to_write(&self, mode: Mode) -> rusqlite::Result<()> {
        let (journal_mode, synchronous) = match mode {
            Mode::Local => ("WAL", "NORMAL"),
            Mode::Network => ("DELETE", "FULL"),
        };
        if self.version()? == 0 {
            // An empty table is not worth a sync, and the first answers are waiting.
            self.0.execute_batch(&format!(
                "PRAGMA synchronous = OFF; BEGIN; {SCHEMA} PRAGMA user_version = {VERSION}; COMMIT"
            ))?;
        }
        self.0.execute_batch(&format!(
            "PRAGMA journal_mode = {journal_mode}; PRAGMA synchronous = {synchronous}"
        ))
    }

    pub(super) fn append(&mut self, entries: &[Entry]) -> rusqlite::Result<()> {
        let transaction = self.0.transaction()?;
        let mut insert = transaction.prepare_cached(&format!(
            "INSERT INTO entries ({KEY_COLUMNS}, checksum, answer) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        ))?;
        for entry in entries {
            let Columns {
                row,
                column,
                attempt,
                ordinal,
                request_hash,
                answer,
            } = entry.columns();
            insert.execute(params![
                row.number.cast_signed(),
                row.draw,
                column,
                attempt,
                ordinal,
                request_hash,
                entry.checksum(),
                answer
            ])?;
        }
        drop(insert);
        transaction.commit()
    }

    pub(super) fn recall(&self, numbers: Range<u64>, into: &mut Recalled) -> rusqlite::Result<()> {
        let mut select = self.0.prepare_cached(&format!(
            "SELECT {KEY_COLUMNS}, id, CASE WHEN length(answer) <= {MOST_RECALLED_BYTES} THEN answer END
             FROM entries WHERE number >= ? AND number < ? ORDER BY number, id"
        ))?;
        let mut rows = select.query(
            [numbers.start, numbers.end].map(|number| i64::try_from(number).unwrap_or(i64::MAX)),
        )?;
        while let Some(stored) = rows.next()? {
            match Entry::read(stored, Vec::new())? {
                Entry::Answer(key, _) => {
                    let on_disk = Answer::OnDisk { id: stored.get(6)? };
                    into.answers.insert(
                        key,
                        stored
                            .get::<_, Option<_>>(7)?
                            .map_or(on_disk, Answer::Loaded),
                    );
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
