//! The row groups of one folder: which are there, adding one, and summing them up.
//!
//! A group's file in `parquet-files` is renamed into place last, and so commits the group.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use arrow_array::RecordBatch;
use parking_lot::Mutex;
use parquet::file::metadata::ParquetMetaDataReader;
use warpline_core::{Destination, StepKind};

use crate::files::PartialFile;
use crate::found_types::{FoundTypes, retype};
use crate::grid::{Grid, batch_number};
use crate::group_file::{Gaps, GroupFile, GroupFileWriter, roots_in};
use crate::ledger::{Ledger, Reader, write_note};
use crate::metadata::{FilePaths, Recipe};
use crate::note::{Event, Note};
use crate::statistics::Statistics;
use crate::table::Table;
use crate::{ColumnStatistics, Contents, JobIdentity, Loss, Tally, earlier_rows, files, layout};
use warpline_core::storage::{IoContext, Result, StoreError};

const MOST_LOSSES_IN_METADATA: usize = 1000;

#[derive(Debug)]
pub(crate) struct RowGroups {
    pub(crate) folder: PathBuf,
    pub(crate) grid: Grid,
    /// As they are planned, which is how rows are added.
    pub(crate) tables: Vec<Table>,
    /// Of all the rows so far.
    pub(crate) found_types: Mutex<FoundTypes>,
    pub(crate) batch_listener: Option<mpsc::Sender<PathBuf>>,
    pub(crate) ledgers: &'static [Ledger],
    job: JobIdentity,
    /// `None` where they must wait for the types of untyped columns.
    statistics: Option<Statistics>,
    committed: Mutex<BTreeMap<u64, Committed>>,
}

/// A row group that is being written. Dropping it leaves no trace.
#[derive(Debug)]
pub(crate) struct OpenGroup {
    pub(crate) group: u64,
    /// One for each table.
    files: Vec<GroupFileWriter>,
    parts: BTreeMap<Ledger, PartialFile>,
    pub(crate) gaps: Gaps,
    pub(crate) tally: Option<Tally>,
}

#[derive(Clone, Debug)]
struct Committed {
    rows: u64,
    gaps: Gaps,
    tally: Option<Tally>,
    origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Origin {
    /// From an earlier run, which left nothing to try again.
    Kept,
    /// From an earlier run, with rows to try again. Not yet in the statistics.
    Provisional,
    /// Provisional, and not improved on.
    Confirmed,
    Written,
}

pub(crate) fn on_disk(folder: &Path, grid: &Grid, table: &Table) -> Result<BTreeSet<u64>> {
    let mut groups = BTreeSet::new();
    for entry in files::list(&folder.join(&table.folder))? {
        groups.extend(
            entry?
                .file_name()
                .to_str()
                .and_then(|name| grid.group_named(name)),
        );
    }
    Ok(groups)
}

/// The roots in a dataset's batch files, by their footers, so that it needs no `metadata.json`.
pub(crate) fn roots_on_disk(folder: &Path) -> Result<u64> {
    let mut rows = 0u64;
    for entry in files::list(&folder.join(layout::BATCHES))? {
        let entry = entry?;
        if entry.file_name().to_str().and_then(batch_number).is_some() {
            let file = File::open(entry.path()).cannot("read", &entry.path())?;
            let footer = ParquetMetaDataReader::new().parse_and_finish(&file);
            rows = rows.saturating_add(footer.map_or(0, |footer| roots_in(&footer)));
        }
    }
    Ok(rows)
}

impl Committed {
    fn of(file: &GroupFile, origin: Origin) -> Self {
        Self {
            rows: file.rows,
            gaps: file.gaps,
            tally: file.tally.clone(),
            origin,
        }
    }

    /// A whole group beats a partial one, and then more rows beat fewer. With steps it is the roots
    /// that count, since mending one row may remove another.
    fn worth(&self) -> (bool, u64) {
        (
            self.gaps.unfinished_rows == 0,
            self.tally.as_ref().map_or(self.rows, |tally| tally.roots),
        )
    }

    /// The rows that are lost to failures, in a group of so many `roots`.
    fn lost(&self, roots: u64) -> u64 {
        let empty_places = || {
            roots
                .saturating_sub(self.rows)
                .saturating_sub(self.gaps.unfinished_rows)
        };
        self.tally.as_ref().map_or_else(empty_places, Tally::lost)
    }

    fn has_notes(&self, ledger: Ledger) -> bool {
        match ledger {
            Ledger::Dropped => self.gaps.dropped_draws > 0,
            Ledger::Filtered => self
                .tally
                .as_ref()
                .is_some_and(|tally| tally.filtered() > 0),
            Ledger::Trail => true,
        }
    }
}

impl RowGroups {
    pub(crate) fn new(folder: PathBuf, recipe: &Recipe) -> Result<Self> {
        let tables = Table::all(&recipe.job.columns)?;
        Ok(Self {
            folder,
            grid: recipe.grid(),
            statistics: (!tables[0].has_untyped()).then(|| Statistics::new(&recipe.job.columns)),
            tables,
            found_types: Mutex::default(),
            batch_listener: None,
            ledgers: recipe.ledgers(),
            job: recipe.job.clone(),
            committed: Mutex::default(),
        })
    }

    /// The table at this position, in the types that its files get now.
    pub(crate) fn typed_table(&self, table: usize) -> Result<Table> {
        self.tables[table].with_types(&self.found_types.lock())
    }

    pub(crate) fn create_folders(&self) -> Result<()> {
        self.tables
            .iter()
            .try_for_each(|table| files::create_folder(&self.folder.join(&table.folder)))
    }

    /// Copies the groups that `from`, a shorter run of the same job, has in common with this one.
    /// One with a dropped draw is made again.
    pub(crate) fn inherit(&self, from: &Path, its_grid: &Grid) -> Result<()> {
        let mut common = Vec::new();
        for group in on_disk(from, its_grid, &self.tables[0])? {
            if its_grid.rows(group) == self.grid.rows(group)
                && let Some(file) =
                    GroupFile::find(&self.tables[0], from, &its_grid.file_name(group))?
                && file.gaps == Gaps::default()
            {
                common.push(group);
            }
        }
        if common.is_empty() {
            return Ok(());
        }
        files::copy_folder(from, &self.folder, layout::IMAGES.as_ref())?;
        for group in common {
            for table in self.tables.iter().rev() {
                let source = from.join(&table.folder).join(its_grid.file_name(group));
                files::copy_in(&source, &self.folder, self.path_in(table, group))?;
            }
        }
        Ok(())
    }

    /// Takes stock of what earlier runs wrote. Returns the files that are missing or not as they were written.
    pub(crate) fn survey(&mut self, is_complete: bool) -> Result<Vec<String>> {
        let mut damaged = Vec::new();
        let has_distinct = self.job.has(StepKind::Distinct);
        let mut begun = BTreeSet::new();
        for table in &self.tables {
            begun.extend(on_disk(&self.folder, &self.grid, table)?);
        }
        for group in begun {
            let mut files = Vec::new();
            for table in &self.tables {
                match GroupFile::find(table, &self.folder, &self.grid.file_name(group))? {
                    Some(file) => files.push(file),
                    None => damaged.push(self.path_in(table, group)),
                }
            }
            if files.len() < self.tables.len() {
                continue;
            }
            (files.iter()).for_each(|file| self.found_types.get_mut().join(&file.found_types));
            let mut committed = Committed::of(&files[0], Origin::Provisional);
            if !has_distinct && self.leaves_nothing_to_do(group, &committed) {
                self.count(group, &files[0])?;
                committed.origin = Origin::Kept;
            }
            self.committed.get_mut().insert(group, committed);
        }
        // A `distinct` must see every earlier row again, and a mended one may change any later group.
        let mut committed = self.committed.lock();
        if has_distinct
            && is_complete
            && committed.len() as u64 == self.grid.group_count()
            && committed
                .iter()
                .all(|(&group, found)| self.leaves_nothing_to_do(group, found))
        {
            for (&group, found) in committed.iter_mut() {
                self.add_to_statistics(group)?;
                found.origin = Origin::Kept;
            }
        }
        Ok(damaged)
    }

    fn leaves_nothing_to_do(&self, group: u64, found: &Committed) -> bool {
        let exists = |path: &Path| self.folder.join(path).exists();
        let has_its_lines = |&ledger: &Ledger| {
            !found.has_notes(ledger)
                || exists(&ledger.part(group))
                || exists(ledger.file_name().as_ref())
        };
        found.gaps.unfinished_rows == 0
            && found.lost(self.roots(group)) == 0
            && self.ledgers.iter().all(has_its_lines)
    }

    fn roots(&self, group: u64) -> u64 {
        let numbers = self.grid.rows(group);
        numbers.end - numbers.start
    }

    fn add_to_statistics(&self, group: u64) -> Result<()> {
        let file = GroupFile::open(&self.tables[0], &self.folder, &self.grid.file_name(group))?;
        self.count(group, &file)
    }

    fn count(&self, group: u64, file: &GroupFile) -> Result<()> {
        (self.statistics.iter()).try_for_each(|statistics| statistics.add(group, file))
    }

    /// Writes the rows of `file`, which are those of `from`, as the group's file of `table`.
    fn rewrite(
        &self,
        group: u64,
        (file, from): (&GroupFile, &Table),
        table: &Table,
    ) -> Result<(PartialFile, GroupFile)> {
        let mut writer = GroupFileWriter::create(&self.folder, &self.path_in(table, group))?;
        for part in file.parts() {
            writer.append(table, &retype(&part?, from, table)?)?;
        }
        writer.finish(table, file.gaps, file.tally.as_ref())
    }

    /// Gives every file the types that all the rows have shown. Returns the dataset's statistics.
    fn settle_types(&self, groups: &[u64]) -> Result<Vec<ColumnStatistics>> {
        let late = Statistics::new(&self.typed_table(0)?.stored_columns());
        for index in (0..self.tables.len()).filter(|&index| self.tables[index].has_untyped()) {
            let table = self.typed_table(index)?;
            for &group in groups {
                let mut file = GroupFile::open(&table, &self.folder, &self.grid.file_name(group))?;
                if file.is_retyped() {
                    let (partial, typed) = self.rewrite(group, (&file, &table), &table)?;
                    partial.commit()?;
                    file = typed;
                }
                if index == 0 {
                    late.add(group, &file)?;
                }
            }
        }
        Ok(self.statistics.as_ref().unwrap_or(&late).report())
    }

    fn new_tally(&self) -> Option<Tally> {
        self.job
            .has_steps()
            .then(|| Tally::new(self.job.steps.len()))
    }

    pub(crate) fn is_kept(&self, group: u64) -> bool {
        self.committed
            .lock()
            .get(&group)
            .is_some_and(|found| found.origin == Origin::Kept)
    }

    /// How many groups are kept, and their rows.
    pub(crate) fn kept(&self) -> (u64, u64) {
        let committed = self.committed.lock();
        let kept = committed
            .values()
            .filter(|found| found.origin == Origin::Kept);
        kept.fold((0, 0), |(groups, rows), found| {
            (groups + 1, rows + found.rows)
        })
    }

    pub(crate) fn has_rows(&self) -> bool {
        self.committed.lock().values().any(|found| found.rows > 0)
    }

    pub(crate) fn wrote_any(&self) -> bool {
        self.committed
            .lock()
            .values()
            .any(|found| found.origin == Origin::Written)
    }

    pub(crate) fn begin(&self, group: u64) -> Result<OpenGroup> {
        let create = |table| GroupFileWriter::create(&self.folder, &self.path_in(table, group));
        Ok(OpenGroup {
            group,
            files: self.tables.iter().map(create).collect::<Result<_>>()?,
            parts: BTreeMap::new(),
            gaps: Gaps::default(),
            tally: self.new_tally(),
        })
    }

    /// Adds rows of the table at this position.
    pub(crate) fn append(
        &self,
        open: &mut OpenGroup,
        table: usize,
        rows: &RecordBatch,
    ) -> Result<()> {
        open.files[table].append(&self.tables[table], rows)
    }

    /// Notes come in the order of their rows and steps.
    pub(crate) fn note(&self, open: &mut OpenGroup, note: &Note) -> Result<()> {
        open.gaps.dropped_draws += u64::from(matches!(note.event, Event::Failed { .. }));
        if let Some(tally) = &mut open.tally {
            tally.count(note.row, note.step, &note.event);
        }
        for &ledger in self
            .ledgers
            .iter()
            .filter(|ledger| ledger.takes(&note.event))
        {
            let part = match open.parts.entry(ledger) {
                Entry::Occupied(part) => part.into_mut(),
                Entry::Vacant(none) => {
                    none.insert(PartialFile::create(&self.folder, ledger.part(open.group))?)
                }
            };
            write_note(part, note)?;
        }
        Ok(())
    }

    /// A group never gives way to a lesser one, which an early stop could otherwise bring about, nor
    /// to one that lacks any of its rows, unless the job weighs rows together.
    pub(crate) fn commit(&self, open: OpenGroup) -> Result<()> {
        let (group, gaps) = (open.group, open.gaps);
        let found = self.found_types.lock().clone();
        let finished = (open.files.into_iter().zip(&self.tables)).map(|(file, table)| {
            let planned = file.finish(table, gaps, open.tally.as_ref())?;
            match table.has_untyped() {
                true => self.rewrite(group, (&planned.1, table), &table.with_types(&found)?),
                false => Ok(planned),
            }
        });
        let (partial_files, files): (Vec<_>, Vec<_>) = finished.collect::<Result<_>>()?;
        let committed = Committed::of(&files[0], Origin::Written);
        let earlier = self.committed.lock().get(&group).cloned();
        match earlier.map(|earlier| (earlier.origin, earlier.worth() > committed.worth())) {
            _ if gaps.unfinished_rows == self.roots(group) => return Ok(()),
            None | Some((Origin::Provisional, false)) => {}
            Some((Origin::Kept, _) | (Origin::Provisional, true)) => return Ok(()),
            Some(_) => {
                return Err(StoreError::bug(format!(
                    "row group {group} was written twice"
                )));
            }
        }
        let table = &self.tables[0].with_types(&found)?;
        if !self.job.weighs_rows_together()
            && let Some(earlier) =
                GroupFile::find(table, &self.folder, &self.grid.file_name(group))?
            && !earlier_rows::are_all_in(table, &earlier, &files[..1])?
        {
            if gaps.unfinished_rows > 0 {
                return Ok(());
            }
            let path = self.folder.join(self.path_in(table, group));
            return Err(earlier_rows::came_out_differently(&[path]));
        }
        (open
            .parts
            .into_values()
            .chain(partial_files.into_iter().rev()))
        .try_for_each(PartialFile::commit)?;
        self.count(group, &files[0])?;
        self.committed.lock().insert(group, committed);
        if let Some(listener) = &self.batch_listener {
            // A listener that has left is no reason to stop.
            let _ = listener.send(self.folder.join(self.path_in(table, group)));
        }
        Ok(())
    }

    /// Also writes the ledgers.
    pub(crate) fn sum_up(&self) -> Result<(Contents, FilePaths)> {
        let mut committed = self.committed.lock();
        let (mut outcome, mut sum) = (Contents::default(), self.new_tally());
        for (&group, found) in committed.iter_mut() {
            if found.origin == Origin::Provisional {
                self.add_to_statistics(group)?;
                found.origin = Origin::Confirmed;
            }
            outcome.groups_written += u64::from(found.gaps.unfinished_rows == 0);
            outcome.rows_written += found.rows;
            outcome.rows_lost += found.lost(self.roots(group));
            if let Some((sum, tally)) = sum.as_mut().zip(found.tally.as_ref()) {
                sum.add(tally);
            }
        }
        outcome.column_statistics =
            self.settle_types(&Vec::from_iter(committed.keys().copied()))?;
        if let Some(sum) = sum {
            outcome.funnel = sum.funnel(self.job.steps.iter().map(|step| step.kind));
            outcome.roots_without_rows = Some(sum.roots_without_rows);
            outcome.first_root_without_rows = sum.first_root_without_rows;
        }
        for &ledger in self.ledgers {
            let with_notes = committed
                .iter()
                .filter(|(_, found)| found.has_notes(ledger));
            ledger.join(
                &self.folder,
                &self.grid,
                with_notes.map(|(&group, _)| group),
            )?;
        }
        for loss in Reader::open(self.folder.join(layout::DROPPED_ROWS))?.read(0..u64::MAX) {
            let loss: Loss = loss?;
            *outcome.drop_reasons.entry(loss.reason).or_default() += 1;
            if outcome.losses.len() < MOST_LOSSES_IN_METADATA {
                outcome.losses.push(loss);
            }
        }
        let paths_of = |table| {
            committed
                .keys()
                .map(|&group| self.path_in(table, group))
                .collect()
        };
        let processors = self
            .tables
            .iter()
            .filter_map(|table| match &table.destination {
                Destination::Processor(name) => Some((name.clone(), paths_of(table))),
                _ => None,
            });
        let paths = FilePaths {
            processors: processors.collect(),
            batches: paths_of(&self.tables[0]),
        };
        Ok((outcome, paths))
    }

    fn path_in(&self, table: &Table, group: u64) -> String {
        format!("{}/{}", table.folder, self.grid.file_name(group))
    }
}
