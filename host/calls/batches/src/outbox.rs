//! The file of a dataset's batches that are with a provider, and of their results that were no answer.
//!
//! It is apart from the journal so that `status` can read it while a run goes on, and so that each of
//! its few commits can wait for the disk. It exists only while it holds something.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader};
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, params};
use warpline_core::CallKey;
use warpline_core::storage::{IoContext, Result, StoreError, if_present};
use warpline_providers::Setback;

use crate::record::{Record, Ticket, digest};

const VERSION: u32 = 1;

/// `tickets` are JSON Lines under Zstandard, in the order of the batch. A setback's `batch` is the last
/// one that brought it, so that reading a batch's results twice counts once.
const SCHEMA: &str = "
    CREATE TABLE batches (name TEXT PRIMARY KEY, record TEXT NOT NULL);
    CREATE TABLE tickets (name TEXT PRIMARY KEY, tickets BLOB NOT NULL);
    CREATE TABLE setbacks (
        call BLOB PRIMARY KEY,
        batch TEXT NOT NULL,
        tries INTEGER NOT NULL,
        is_final INTEGER NOT NULL,
        setback TEXT NOT NULL
    );";

const MOST_LOCK_WAIT: Duration = Duration::from_secs(60);

type Outcome<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Every method may block.
#[derive(Debug)]
pub struct Outbox {
    path: PathBuf,
    connection: Mutex<Option<Connection>>,
}

impl Outbox {
    /// Makes no file.
    pub fn open(path: PathBuf) -> Result<Self> {
        let outbox = Self {
            path,
            connection: Mutex::default(),
        };
        if outbox.path.exists() {
            let version = outbox.write(|connection| Ok(version(connection)?))?;
            if version > VERSION {
                return Err(StoreError::newer_format(
                    &outbox.path,
                    version.into(),
                    VERSION,
                ));
            }
        }
        Ok(outbox)
    }

    pub fn exists(&self) -> bool {
        self.connection.lock().is_some()
    }

    /// Oldest first.
    pub fn records(&self) -> Result<Vec<Record>> {
        self.read(|connection| {
            let mut select = connection.prepare("SELECT record FROM batches ORDER BY rowid")?;
            let records = select.query_map([], |row| row.get::<_, String>(0))?;
            records
                .map(|json| Ok(serde_json::from_str(&json?)?))
                .collect()
        })
    }

    /// The [digests](digest) of the calls in its outstanding batches.
    pub fn outstanding_calls(&self) -> Result<HashSet<u128>> {
        let mut calls = HashSet::new();
        for record in self.records()?.iter().filter(|it| it.is_outstanding()) {
            calls.extend(
                self.tickets(record)?
                    .iter()
                    .map(|ticket| digest(&ticket.call)),
            );
        }
        Ok(calls)
    }

    /// Where its temporary files go.
    pub(crate) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("."))
    }

    pub(crate) fn add(&self, record: &Record, tickets: &[u8]) -> Result<()> {
        self.write(|connection| {
            let transaction = connection.transaction()?;
            let json = serde_json::to_string(record)?;
            transaction.execute("INSERT INTO batches VALUES (?, ?)", [&record.name, &json])?;
            transaction.execute(
                "INSERT INTO tickets VALUES (?, ?)",
                params![record.name, tickets],
            )?;
            Ok(transaction.commit()?)
        })
    }

    pub(crate) fn update(&self, record: &Record) -> Result<()> {
        self.write(|connection| {
            let json = serde_json::to_string(record)?;
            connection.execute(
                "UPDATE batches SET record = ? WHERE name = ?",
                [&json, &record.name],
            )?;
            Ok(())
        })
    }

    pub(crate) fn remove(&self, record: &Record) -> Result<()> {
        self.write(|connection| {
            let transaction = connection.transaction()?;
            transaction.execute("DELETE FROM batches WHERE name = ?", [&record.name])?;
            transaction.execute("DELETE FROM tickets WHERE name = ?", [&record.name])?;
            Ok(transaction.commit()?)
        })
    }

    pub(crate) fn tickets(&self, record: &Record) -> Result<Vec<Ticket>> {
        self.read(|connection| {
            let select = "SELECT tickets FROM tickets WHERE name = ?";
            let packed: Vec<u8> = connection.query_row(select, [&record.name], |row| row.get(0))?;
            let lines = BufReader::new(zstd::Decoder::new(&*packed)?).lines();
            lines
                .map(|line| Ok(serde_json::from_str(&line?)?))
                .collect()
        })
    }

    /// Says of each whether it is news.
    pub(crate) fn add_setbacks(
        &self,
        batch: &str,
        setbacks: &[(&CallKey, &Setback)],
    ) -> Result<Vec<bool>> {
        self.write(|connection| {
            let transaction = connection.transaction()?;
            let mut upsert = transaction.prepare(
                "INSERT INTO setbacks VALUES (?1, ?2, 1, ?3, ?4) ON CONFLICT DO UPDATE
                 SET (batch, tries, is_final, setback) = (?2, tries + 1, ?3, ?4) WHERE batch != ?2",
            )?;
            let are_new = setbacks.iter().map(|(call, setback)| {
                let (call, json) = (digest(call).to_le_bytes(), serde_json::to_string(setback)?);
                Ok(upsert.execute(params![call, batch, setback.is_final, json])? > 0)
            });
            let are_new = are_new.collect::<Outcome<_>>()?;
            drop(upsert);
            transaction.commit()?;
            Ok(are_new)
        })
    }

    /// A call's latest setback, and how many it has had.
    pub(crate) fn setback(&self, call: &CallKey) -> Result<Option<(Setback, u32)>> {
        self.read(|connection| {
            let mut select =
                connection.prepare_cached("SELECT setback, tries FROM setbacks WHERE call = ?")?;
            let read = |row: &rusqlite::Row<'_>| Ok((row.get::<_, String>(0)?, row.get(1)?));
            let found = select
                .query_row([digest(call).to_le_bytes()], read)
                .optional()?;
            found
                .map(|(json, tries)| Ok((serde_json::from_str(&json)?, tries)))
                .transpose()
        })
    }

    pub(crate) fn has_setbacks(&self) -> Result<bool> {
        self.read(|connection| Ok(connection.prepare("SELECT 1 FROM setbacks")?.exists([])?))
    }

    /// Forgets the setbacks that another try may not meet, or with `final_too` all of them.
    pub(crate) fn forget_setbacks(&self, final_too: bool) -> Result<()> {
        let delete = "DELETE FROM setbacks WHERE ? OR NOT is_final";
        self.read(|connection| Ok(connection.execute(delete, [final_too]).map(drop)?))
    }

    pub(crate) fn remove_if_empty(&self) -> Result<()> {
        if self.exists() && self.records()?.is_empty() && !self.has_setbacks()? {
            self.connection.lock().take();
            if_present(std::fs::remove_file(&self.path)).cannot("remove", &self.path)?;
        }
        Ok(())
    }

    /// Without a file, it gives the default.
    fn read<T: Default>(&self, action: impl FnOnce(&mut Connection) -> Outcome<T>) -> Result<T> {
        match self.exists() {
            true => self.write(action),
            false => Ok(T::default()),
        }
    }

    /// Runs `action` on the file, which is opened or made if need be.
    fn write<T>(&self, action: impl FnOnce(&mut Connection) -> Outcome<T>) -> Result<T> {
        let mut slot = self.connection.lock();
        let connection = slot.take().map_or_else(|| self.connect(), Ok);
        let result = connection.and_then(|connection| action(slot.insert(connection)));
        result.map_err(|error| {
            StoreError::new(
                format!("cannot use {}: {error}", self.path.display()),
                "check the disk and its free space. If the file is damaged, cancel its batches at the \
                 provider, delete it, and resume",
            )
        })
    }

    fn connect(&self) -> Outcome<Connection> {
        // SQLite would take a relative path that starts with `file:` for an address.
        let connection = Connection::open(path::absolute(&self.path)?)?;
        connection.busy_timeout(MOST_LOCK_WAIT)?;
        // `EXTRA` syncs the folder too, so that a new file outlasts a power cut.
        connection.execute_batch("PRAGMA synchronous = EXTRA")?;
        if version(&connection)? == 0 {
            connection.execute_batch("BEGIN IMMEDIATE")?;
            // Another process may have made the tables meanwhile.
            if version(&connection)? == 0 {
                connection.execute_batch(&format!("{SCHEMA} PRAGMA user_version = {VERSION}"))?;
            }
            connection.execute_batch("COMMIT")?;
        }
        Ok(connection)
    }
}

fn version(connection: &Connection) -> rusqlite::Result<u32> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

/// Packs a batch's tickets for [`Outbox::add`].
pub(crate) fn ticket_packer() -> io::Result<zstd::Encoder<'static, Vec<u8>>> {
    let mut packer = zstd::Encoder::new(Vec::new(), 1)?;
    packer.include_checksum(true)?;
    Ok(packer)
}
