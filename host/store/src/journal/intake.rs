//! Making a journal ready for a run: checked, repaired, upgraded, and with others' answers added.

use std::collections::HashMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::database::{Database, Entry, Mode, Provenance, SqliteContext};
use super::source::{Source, unless_damaged};
use super::version_1::Upgrade;
use crate::error::{IoContext, Result, if_present};
use crate::metadata::Recipe;
use crate::{files, layout};

/// A dataset's journal, before its run starts.
pub(crate) struct Intake<'a> {
    pub(super) path: PathBuf,
    pub(super) provenance: Provenance,
    /// `None` while there is no file.
    pub(super) database: Option<Database>,
    /// The run's job, which stands in where a version 1 dataset has lost its own.
    builder_config: &'a Value,
    /// How many answers it holds, by column.
    pub(crate) answers: HashMap<String, u64>,
    /// A notice, if part of it was lost.
    pub(crate) damage: Option<String>,
}

impl<'a> Intake<'a> {
    /// Opens the journal in `folder`, if there is one. A damaged or older one is written anew.
    pub(crate) fn open(folder: &Path, recipe: &Recipe, builder_config: &'a Value) -> Result<Self> {
        let path = folder.join(layout::JOURNAL);
        let mut intake = Self {
            path: path.clone(),
            provenance: Provenance::of(recipe),
            database: None,
            builder_config,
            answers: HashMap::new(),
            damage: None,
        };
        if !path.exists() {
            return Ok(intake);
        }
        if has_torn_log(&path)? {
            intake.damage = Some(format!(
                "the last write to {} was cut short; the answers before it are kept",
                path.display()
            ));
        }
        let source = Source::open(&path, intake.provenance.mode())?;
        let is_outdated = source.as_ref().is_some_and(Source::is_version_1);
        if let Some(source) = source.filter(|_| !is_outdated) {
            intake.adopt_if_sound(source)?;
        }
        if intake.database.is_none() {
            intake.rewrite(is_outdated)?;
        }
        Ok(intake)
    }

    /// Adds the entries of the journal in `folder` that this one lacks, for `numbers` or for every
    /// row. Returns whether all of them were readable.
    pub(crate) fn add(
        &mut self,
        folder: &Path,
        mode: Mode,
        numbers: Option<Range<u64>>,
    ) -> Result<bool> {
        const BYTES_PER_COMMIT: usize = 4 << 20;
        let path = folder.join(layout::JOURNAL);
        let source = match Source::open(&path, mode) {
            Err(_) if !path.exists() => return Ok(true),
            opened => opened?,
        };
        let Some(source) = source else {
            return Ok(false);
        };
        let upgrade = source
            .is_version_1()
            .then(|| Upgrade::read(folder, self.builder_config));
        let (mut entries, mut bytes) = (Vec::new(), 0);
        let whole = source.scan(numbers.clone(), |entry| {
            bytes += entry.size();
            match &upgrade {
                Some(upgrade) => entries.extend(upgrade.convert(entry)),
                None => entries.push(entry),
            }
            if bytes >= BYTES_PER_COMMIT {
                bytes = 0;
                self.append(std::mem::take(&mut entries))?;
            }
            Ok(())
        })?;
        if let Some(upgrade) = upgrade {
            entries.extend(upgrade.replaced_draws(numbers)?);
        }
        self.append(entries)?;
        Ok(whole)
    }

    /// For how many of these row numbers it holds an answer of this column.
    pub(crate) fn rows_answered(&self, column: &str, numbers: &Range<u64>) -> Result<u64> {
        let count = |database: &Database| database.rows_answered(column, numbers);
        self.database
            .as_ref()
            .map_or(Ok(0), count)
            .journal("read", &self.path)
    }

    pub(crate) fn close(&mut self) -> Result<()> {
        let closed = self.database.take().map_or(Ok(()), Database::close);
        closed.journal("write", &self.path)
    }

    fn append(&mut self, mut entries: Vec<Entry>) -> Result<()> {
        if !entries.is_empty() {
            Database::get_or_open(&mut self.database, &self.path, self.provenance)
                .and_then(|database| database.append_new(&mut entries))
                .journal("write", &self.path)?;
        }
        entries.iter().for_each(|entry| self.count(entry));
        Ok(())
    }

    fn count(&mut self, entry: &Entry) {
        if let Entry::Answer(key, _) = entry {
            *self.answers.entry(key.column.to_string()).or_default() += 1;
        }
    }

    fn adopt_if_sound(&mut self, source: Source) -> Result<()> {
        let database = &source.database;
        let intact = (database.0.execute_batch("PRAGMA writable_schema = RESET"))
            .and_then(|()| database.prepare_to_write(self.provenance))
            .and_then(|()| database.is_intact());
        let is_sound = unless_damaged(intact, &self.path)? == Some(true)
            && source.scan(None, |entry| {
                self.count(&entry);
                Ok(())
            })?;
        self.database = is_sound.then_some(source.database);
        Ok(())
    }

    /// Copies what is readable into a new file, which takes the old one's place in one step.
    fn rewrite(&mut self, is_outdated: bool) -> Result<()> {
        let (path, folder) = (self.path.clone(), self.path.with_file_name(""));
        let workshop = folder.join(layout::PARTIAL).join(layout::JOURNAL_WORKSHOP);
        files::remove_folder(&workshop)?;
        files::create_folder(&workshop)?;
        let mut copy = Intake {
            path: workshop.join(layout::JOURNAL),
            database: None,
            answers: HashMap::new(),
            damage: None,
            ..*self
        };
        Database::get_or_open(&mut copy.database, &copy.path, copy.provenance)
            .journal("write", &copy.path)?;
        let whole = copy.add(&folder, self.provenance.mode(), None)?;
        copy.close()?;
        self.answers = copy.answers;

        if !(is_outdated && whole) {
            let original = folder.join(layout::DAMAGED_JOURNAL);
            fs::copy(&path, &original).cannot("write", &original)?;
            self.damage = Some(format!(
                "{} is damaged. Its {} readable answers are kept, and the others will be asked for again if they are needed. The original is now {}",
                path.display(),
                self.answers.values().sum::<u64>(),
                layout::DAMAGED_JOURNAL
            ));
        }
        files::remove_file(&folder.join(layout::JOURNAL_WAL))?;
        files::remove_file(&folder.join(layout::JOURNAL_ROLLBACK))?;
        fs::rename(&copy.path, &path).cannot("write", &path)?;
        files::remove_folder(&workshop)?;
        files::remove_if_empty(&folder.join(layout::PARTIAL));
        Database::get_or_open(&mut self.database, &path, self.provenance)
            .map(drop)
            .journal("write", &path)
    }
}

/// SQLite drops a half-written frame without a word.
fn has_torn_log(path: &Path) -> Result<bool> {
    const HEADER_BYTES: u64 = 32;
    const FRAME_BYTES: u64 = 24 + 4096;
    let log = path.with_file_name(layout::JOURNAL_WAL);
    let log = if_present(fs::metadata(&log)).cannot("read", &log)?;
    Ok(log.is_some_and(|log| log.len() > 0 && log.len() % FRAME_BYTES != HEADER_BYTES))
}
