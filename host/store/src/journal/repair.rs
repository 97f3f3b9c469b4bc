//! Checking a journal before it is trusted, and copying out whatever is readable.

use std::collections::HashMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use rusqlite::ErrorCode;

use super::database::{Database, Entry, KEY_COLUMNS, Mode, SqliteContext, VERSION};
use crate::error::{IoContext, Result, StoreError, if_present};
use crate::{files, layout};

#[derive(Debug, Default)]
pub(crate) struct Census {
    /// By column.
    pub(crate) answers: HashMap<String, u64>,
    /// A notice, if part of the journal was lost.
    pub(crate) damage: Option<String>,
}

impl Census {
    fn count(&mut self, entry: &Entry) {
        if let Entry::Answer(key, _) = entry {
            *self.answers.entry(key.column.to_string()).or_default() += 1;
        }
    }
}

/// Opens an earlier run's journal, if there is one, and rebuilds it if it is damaged.
pub(crate) fn examine(path: &Path, mode: Mode) -> Result<(Option<Database>, Census)> {
    let mut census = Census::default();
    if !path.exists() {
        return Ok((None, census));
    }
    let shown = path.display();
    let torn = has_torn_log(path)?;
    if let Some(database) = open_if_sound(path, mode, &mut census)? {
        census.damage = torn.then(|| {
            format!("the last write to {shown} was cut short; the answers before it are kept")
        });
        return Ok((Some(database), census));
    }

    let mut census = Census::default();
    let original = path.with_file_name(layout::DAMAGED_JOURNAL);
    fs::copy(path, &original).cannot("write", &original)?;
    let workshop = path.with_file_name(layout::PARTIAL).join("journal");
    files::remove_folder(&workshop)?;
    files::create_folder(&workshop)?;
    let rebuilt = workshop.join(layout::JOURNAL);
    let mut database = Database::open(&rebuilt, mode).journal("write", &rebuilt)?;
    copy_readable(path, &mut database, &rebuilt, |entry| {
        census.count(entry);
        true
    })?;
    database.close().journal("write", &rebuilt)?;
    files::remove_file(&path.with_file_name(layout::JOURNAL_WAL))?;
    files::remove_file(&path.with_file_name(layout::JOURNAL_ROLLBACK))?;
    fs::rename(&rebuilt, path).cannot("write", path)?;
    census.damage = Some(format!(
        "{shown} is damaged. Its {} readable answers are kept, and the others will be asked for again if they are needed. The original is now {}",
        census.answers.values().sum::<u64>(),
        layout::DAMAGED_JOURNAL
    ));
    Ok((
        Some(Database::open(path, mode).journal("write", path)?),
        census,
    ))
}

/// Writes one journal with the entries of those `sources` that exist. Returns notices of damage.
pub(crate) fn combine(sources: impl Iterator<Item = PathBuf>, path: &Path) -> Result<Vec<String>> {
    let mut sources = sources.filter(|source| source.exists()).peekable();
    let mut notices = Vec::new();
    if sources.peek().is_some() {
        let mut database = Database::open(path, Mode::Local).journal("write", path)?;
        for source in sources {
            if !copy_readable(&source, &mut database, path, |_| true)? {
                notices.push(format!(
                    "{} is damaged, so only its readable answers were copied; no row is affected",
                    source.display()
                ));
            }
        }
        database.close().journal("write", path)?;
    }
    Ok(notices)
}

/// Adds one shard's entries for some row numbers to another's journal.
pub(crate) fn hand_over(source: &Path, target: &Path, numbers: Range<u64>) -> Result<()> {
    if !source.exists() {
        return Ok(());
    }
    let mut database = Database::open(target, Mode::Network).journal("write", target)?;
    // Damage is reported when its own shard resumes.
    copy_readable(source, &mut database, target, |entry| {
        numbers.contains(&entry.row().number)
    })?;
    database.close().journal("write", target)
}

/// SQLite drops a half-written frame without a word.
fn has_torn_log(path: &Path) -> Result<bool> {
    const HEADER_BYTES: u64 = 32;
    const FRAME_BYTES: u64 = 24 + 4096;
    let log = path.with_file_name(layout::JOURNAL_WAL);
    let log = if_present(fs::metadata(&log)).cannot("read", &log)?;
    Ok(log.is_some_and(|log| log.len() > 0 && log.len() % FRAME_BYTES != HEADER_BYTES))
}

fn open_if_sound(path: &Path, mode: Mode, census: &mut Census) -> Result<Option<Database>> {
    let Some(database) = connect(path, "")? else {
        return Ok(None);
    };
    let verdict = database.prepare_to_write(mode).and_then(|()| {
        database
            .0
            .query_row("PRAGMA integrity_check(1)", [], |row| {
                row.get::<_, String>(0)
            })
    });
    let count = |entry| {
        census.count(&entry);
        Ok(())
    };
    let sound = unless_damaged(verdict, path)?.is_some_and(|verdict| verdict == "ok")
        && scan(&database, path, count)?;
    Ok(sound.then_some(database))
}

/// `None` if the file is no database any more.
fn connect(path: &Path, pragmas: &str) -> Result<Option<Database>> {
    let opened = Database::connect(path).and_then(|database| {
        database.0.execute_batch(pragmas)?;
        Ok((database.version()?, database))
    });
    match unless_damaged(opened, path)? {
        Some((found, _)) if found > VERSION => {
            Err(StoreError::newer_format(path, found.into(), VERSION))
        }
        opened => Ok(opened.map(|(_, database)| database)),
    }
}

/// Returns whether everything was readable.
fn copy_readable(
    source: &Path,
    target: &mut Database,
    target_path: &Path,
    mut wanted: impl FnMut(&Entry) -> bool,
) -> Result<bool> {
    const BYTES_PER_COMMIT: usize = 4 << 20;
    // This pragma makes SQLite read a file that is shorter than its header says.
    let Some(database) = connect(source, "PRAGMA writable_schema = ON")? else {
        return Ok(false);
    };
    let (mut entries, mut bytes) = (Vec::new(), 0);
    let whole = scan(&database, source, |entry| {
        if !wanted(&entry) {
            return Ok(());
        }
        bytes += size_of::<Entry>();
        if let Entry::Answer(_, answer) = &entry {
            bytes += answer.len();
        }
        entries.push(entry);
        if bytes >= BYTES_PER_COMMIT {
            target.append(&entries).journal("write", target_path)?;
            entries.clear();
            bytes = 0;
        }
        Ok(())
    })?;
    target.append(&entries).journal("write", target_path)?;
    Ok(whole)
}

/// Visits the intact entries in order, stepping over damage. Returns whether there was none.
fn scan(
    database: &Database,
    path: &Path,
    mut visit: impl FnMut(Entry) -> Result<()>,
) -> Result<bool> {
    let select = format!(
        "SELECT {KEY_COLUMNS}, id, checksum, answer FROM entries WHERE id >= ? ORDER BY id"
    );
    let Some(mut select) = unless_damaged(database.0.prepare(&select), path)? else {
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
            let entry = stored
                .get(8)
                .and_then(|answer| Entry::read(stored, answer))
                .ok();
            match (entry, stored.get::<_, i64>(6)) {
                (Some(entry), Ok(id)) if id >= next_id && stored.get(7) == Ok(entry.checksum()) => {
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

/// `None` for an error that comes from the file's content, and not from the disk or another process.
fn unless_damaged<T>(result: rusqlite::Result<T>, path: &Path) -> Result<Option<T>> {
    match result.as_ref().map_err(rusqlite::Error::sqlite_error_code) {
        Err(
            None | Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown),
        ) => Ok(None),
        _ => result.map(Some).journal("read", path),
    }
}
