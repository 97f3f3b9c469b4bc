//! The journal's SQLite file: a table of entries, and whose they are.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, params};
use warpline_core::CallKey;
use warpline_core::storage::{IoContext, Result};

use crate::entry::{Entry, KEY_COLUMNS, path_bytes};
use crate::moves::Edit;

pub(crate) const VERSION: u32 = 2;

/// `moved` holds where each answer was before an edit moved it, and `idle` the answers that the last
/// edit left to no row.
const SCHEMA: &str = "
    CREATE TABLE entries (
        id INTEGER PRIMARY KEY,
        number INTEGER NOT NULL,
        draw INTEGER NOT NULL,
        path BLOB NOT NULL,
        column_name TEXT NOT NULL,
        attempt INTEGER NOT NULL,
        ordinal INTEGER NOT NULL,
        request_hash BLOB,
        replaced INTEGER NOT NULL,
        checksum INTEGER NOT NULL,
        answer BLOB NOT NULL
    );
    CREATE INDEX entries_by_row ON entries (number, path);
    CREATE TABLE moved (id, number, draw, path, attempt, from_job, to_job, is_published, UNIQUE (id, is_published));
    CREATE TABLE idle (id INTEGER PRIMARY KEY);
    CREATE TABLE provenance (id INTEGER PRIMARY KEY, json TEXT NOT NULL);";

/// How long a shard waits while another reads its journal, or the other way round.
const MOST_LOCK_WAIT: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug)]
pub enum Mode {
    /// A write-ahead log, whose commits do not wait for the disk.
    Local,
    /// A rollback journal, synced at each commit, so that another machine can take the file over.
    /// Other shards can read it between commits.
    Network,
}

/// A journal that may be written. Its file appears with the first entry.
#[derive(Debug)]
pub struct JournalFile {
    pub(crate) path: PathBuf,
    mode: Mode,
    /// What the journal says of its dataset, as JSON.
    provenance: String,
    pub(crate) connection: Option<Connection>,
    /// The edit for which this run may move answers to other rows, and the numbers of those rows.
    pub(crate) edit: Option<(Edit, Range<u64>)>,
}

impl JournalFile {
    pub fn new(path: PathBuf, mode: Mode, provenance: String) -> Self {
        Self {
            path,
            mode,
            provenance,
            connection: None,
            edit: None,
        }
    }

    /// The journal of the same dataset at another `path`.
    pub fn twin(&self, path: PathBuf) -> Self {
        Self::new(path, self.mode, self.provenance.clone())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Opens or makes the file now.
    pub fn open(&mut self) -> Result<()> {
        self.write(|_| Ok(()))
    }

    /// Runs `action` on the file, which is opened or made if need be.
    pub(crate) fn write<T>(
        &mut self,
        action: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => connect(&self.path, self.mode, OpenFlags::default())
                .and_then(|connection| self.prepare_to_write(&connection).map(|()| connection))
                .journal("write", &self.path)?,
        };
        action(self.connection.insert(connection)).journal("write", &self.path)
    }

    /// Runs `action` on the file. Without one, it gives the default.
    pub(crate) fn read<T: Default>(
        &self,
        action: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let read = self.connection.as_ref().map(action).transpose();
        Ok(read.journal("read", &self.path)?.unwrap_or_default())
    }

    pub(crate) fn prepare_to_write(&self, connection: &Connection) -> rusqlite::Result<()> {
        let record_provenance = || {
            if provenance(connection)?.as_ref() != Some(&self.provenance) {
                connection.execute("REPLACE INTO provenance VALUES (0, ?)", [&self.provenance])?;
            }
            Ok(())
        };
        if version(connection)? == 0 {
            // An empty table is not worth a sync, and the first answers are waiting.
            connection.execute_batch(&format!(
                "PRAGMA synchronous = OFF; BEGIN; {SCHEMA} PRAGMA user_version = {VERSION}; COMMIT"
            ))?;
            record_provenance()?;
        }
        connection.execute_batch(match self.mode {
            Mode::Local => "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL",
            Mode::Network => "PRAGMA journal_mode = DELETE; PRAGMA synchronous = FULL",
        })?;
        record_provenance()
    }

    pub(crate) fn append(&mut self, entries: &[Entry]) -> Result<()> {
        self.insert(entries, "").map(drop)
    }

    /// Takes out of `entries` those whose key is there already, and appends the rest.
    pub fn append_new(&mut self, entries: &mut Vec<Entry>) -> Result<()> {
        let mut inserted = self.insert_new(entries)?.into_iter();
        entries.retain(|_| inserted.next() == Some(true));
        Ok(())
    }

    /// Says of each entry whether its key was new, and appends those.
    pub(crate) fn insert_new(&mut self, entries: &[Entry]) -> Result<Vec<bool>> {
        let unless_known = format!(
            "WHERE NOT EXISTS (SELECT 1 FROM entries WHERE number = ?1 AND path = ?3
             AND ({KEY_COLUMNS}) IS (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8))"
        );
        self.insert(entries, &unless_known)
    }

    /// Says of each entry whether it met the `condition`.
    fn insert(&mut self, entries: &[Entry], condition: &str) -> Result<Vec<bool>> {
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        self.write(|connection| {
            let transaction = connection.transaction()?;
            let mut insert = transaction.prepare_cached(&format!(
                "INSERT INTO entries ({KEY_COLUMNS}, checksum, answer)
                 SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10 {condition}"
            ))?;
            let inserted = entries.iter().map(|entry| {
                let fields = entry.fields();
                let changed = insert.execute(params![
                    fields.row.number.cast_signed(),
                    fields.row.draw,
                    path_bytes(fields.row),
                    fields.column,
                    fields.attempt,
                    fields.ordinal,
                    fields.request_hash,
                    fields.replaced,
                    entry.checksum(),
                    fields.answer
                ])?;
                Ok(changed > 0)
            });
            let inserted = inserted.collect::<rusqlite::Result<_>>()?;
            drop(insert);
            transaction.commit().map(|()| inserted)
        })
    }

    /// For how many of these row numbers it holds an answer of this column.
    pub fn rows_answered(&self, column: &str, numbers: &Range<u64>) -> Result<u64> {
        self.read(|connection| {
            let mut count = connection.prepare_cached(
                "SELECT count(DISTINCT number) FROM entries WHERE number >= ? AND number < ?
                 AND column_name = ? AND request_hash NOT NULL AND NOT replaced",
            )?;
            let [start, end] = bounds(numbers);
            count.query_row(params![start, end, column], |row| {
                row.get(0).map(i64::cast_unsigned)
            })
        })
    }

    pub(crate) fn sample<T>(
        &self,
        column: &str,
        most: u32,
        read: impl Fn(CallKey, &[u8]) -> Option<T>,
    ) -> Result<Vec<T>> {
        self.read(|connection| {
            let mut select = connection.prepare(&format!(
                "SELECT {KEY_COLUMNS}, answer FROM entries WHERE column_name = ? ORDER BY number, path LIMIT ?"
            ))?;
            let entries = select.query_map(params![column, most], |stored| {
                Ok(match Entry::read(stored, stored.get(8)?)? {
                    Entry::Answer(key, answer) => read(key, &answer),
                    _ => None,
                })
            })?;
            entries.filter_map(rusqlite::Result::transpose).collect()
        })
    }

    /// 0 while it has no entry.
    pub(crate) fn last_id(&self) -> Result<i64> {
        let select = "SELECT coalesce(max(id), 0) FROM entries";
        self.read(|connection| connection.query_row(select, [], |row| row.get(0)))
    }

    /// A checkpoint syncs the log and then the file. In the other mode, each commit has done that.
    pub(crate) fn sync(&mut self) -> Result<()> {
        self.write(|connection| connection.execute_batch("PRAGMA wal_checkpoint"))
    }

    /// Closing would fold the log into the file too, but would keep quiet if the disk is full.
    pub fn close(&mut self) -> Result<()> {
        let close = |connection: Connection| {
            connection.execute_batch("PRAGMA wal_checkpoint")?;
            connection.close().map_err(|(_, error)| error)
        };
        (self.connection.take().map_or(Ok(()), close)).journal("write", &self.path)
    }
}

/// Opens a file as it is. Neither mode needs shared memory.
pub(crate) fn connect(path: &Path, mode: Mode, flags: OpenFlags) -> rusqlite::Result<Connection> {
    // SQLite would take a relative path that starts with `file:` for an address.
    let path = path::absolute(path).map_err(|_| rusqlite::Error::InvalidPath(path.into()))?;
    let connection = Connection::open_with_flags(path, flags)?;
    match mode {
        Mode::Local => connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE"),
        Mode::Network => connection.busy_timeout(MOST_LOCK_WAIT),
    }?;
    Ok(connection)
}

/// 0 until the table exists.
pub(crate) fn version(connection: &Connection) -> rusqlite::Result<u32> {
    (connection.pragma_query_value(None, "user_version", |row| row.get(0))).map(i32::cast_unsigned)
}

pub(crate) fn provenance(connection: &Connection) -> rusqlite::Result<Option<String>> {
    (connection.query_row("SELECT json FROM provenance", [], |row| row.get(0))).optional()
}

/// Row numbers as SQLite's integers.
pub(crate) fn bounds(numbers: &Range<u64>) -> [i64; 2] {
    [numbers.start, numbers.end].map(|number| number.try_into().unwrap_or(i64::MAX))
}

pub(crate) trait SqliteContext<T> {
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
