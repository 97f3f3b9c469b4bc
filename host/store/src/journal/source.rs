//! Reading a journal that may be damaged, of an older version, or in use by another shard.

use std::ops::Range;
use std::path::{Path, PathBuf};

use rusqlite::{ErrorCode, OpenFlags};

use super::database::{Database, Entry, KEY_COLUMNS, Mode, Provenance, SqliteContext, VERSION};
use crate::error::{Result, StoreError};
use crate::layout;

pub(super) struct Source {
    pub(super) database: Database,
    path: PathBuf,
    version: u32,
}

/// What a folder's journal says of the dataset that it belongs to.
pub(crate) enum Trace {
    NoJournal,
    /// A version 1 journal records nothing but answers.
    AnswersOnly,
    Of(Provenance),
}

impl Trace {
    pub(crate) fn find(folder: &Path) -> Result<Self> {
        let path = folder.join(layout::JOURNAL);
        if !path.is_file() {
            return Ok(Self::NoJournal);
        }
        let Some(source) = Source::open(&path, Mode::Local)? else {
            return Ok(Self::NoJournal);
        };
        // Another program's database may have the same name.
        if source.database.0.prepare(&source.select(None)).is_err() {
            return Ok(Self::NoJournal);
        }
        let provenance = unless_damaged(source.database.provenance(), &path)?;
        Ok(provenance.flatten().map_or(Self::AnswersOnly, Self::Of))
    }
}

impl Source {
    /// `None` if the file is no database any more.
    pub(super) fn open(path: &Path, mode: Mode) -> Result<Option<Self>> {
        let existing = OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE;
        let opened = Database::connect(path, mode, existing).and_then(|database| {
            // This makes SQLite read a file that is shorter than its header says.
            database.0.execute_batch("PRAGMA writable_schema = ON")?;
            Ok(Self {
                version: database.version()?,
                database,
                path: path.into(),
            })
        });
        match unless_damaged(opened, path)? {
            Some(Self { version, .. }) if version > VERSION => {
                Err(StoreError::newer_format(path, version.into(), VERSION))
            }
            opened => Ok(opened),
        }
    }

    pub(super) fn is_version_1(&self) -> bool {
        self.version == 1
    }

    /// Visits the intact entries in order, stepping over damage. Returns whether there was none.
    pub(super) fn scan(
        &self,
        numbers: Option<Range<u64>>,
        mut visit: impl FnMut(Entry) -> Result<()>,
    ) -> Result<bool> {
        let path = &self.path;
        let select = self.database.0.prepare(&self.select(numbers));
        let Some(mut select) = unless_damaged(select, path)? else {
            return Ok(false);
        };
        let mut whole = true;
        let (mut next_id, mut misses) = (0i64, 0);
        loop {
            let mut rows = select.query([next_id]).journal("read", path)?;
            while let Some(stored) = unless_damaged(rows.next(), path)? {
                let Some(stored) = stored else {
                    return Ok(whole);
                };
                let entry = stored.get(9).and_then(|answer| Entry::read(stored, answer));
                match (entry, stored.get::<_, i64>(7)) {
                    (Ok(entry), Ok(id))
                        if id >= next_id && stored.get(8) == Ok(entry.checksum()) =>
                    {
                        (next_id, misses) = (id.saturating_add(1), 0);
                        visit(entry)?;
                    }
                    _ => whole = false,
                }
            }
            // Short steps lose nothing after one bad page, and growing ones get past a lost tail.
            whole = false;
            misses += 1;
            let step = if misses < 256 { 1 } else { next_id / 256 + 1 };
            match next_id.checked_add(step) {
                Some(id) => next_id = id,
                None => return Ok(false),
            }
        }
    }

    fn select(&self, numbers: Option<Range<u64>>) -> String {
        let replaced = if self.is_version_1() { "0" } else { "replaced" };
        let wanted = numbers.map_or_else(String::new, |Range { start, end }| {
            format!("AND id IN (SELECT id FROM entries WHERE number >= {start} AND number < {end})")
        });
        format!(
            "SELECT {KEY_COLUMNS}, {replaced}, id, checksum, answer FROM entries
             WHERE id >= ? {wanted} ORDER BY id"
        )
    }
}

/// `None` for an error that comes from the file's content, and not from the disk or another process.
pub(super) fn unless_damaged<T>(result: rusqlite::Result<T>, path: &Path) -> Result<Option<T>> {
    match result.as_ref().map_err(rusqlite::Error::sqlite_error_code) {
        Err(
            None | Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown),
        ) => Ok(None),
        _ => result.map(Some).journal("read", path),
    }
}
