//! The row groups of one folder: which are there, adding one, and summing them up.
//!
//! A group's file in `parquet-files` is renamed into place last, and so commits the group.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use parking_lot::Mutex;
use parquet::file::metadata::ParquetMetaDataReader;
use warpline_core::Destination;

use crate::dropped::{self, Line};
use crate::error::{IoContext, Result, StoreError};
use crate::grid::{Grid, batch_number};
use crate::metadata::{FilePaths, Recipe};
use crate::statistics::Statistics;
use crate::table::{Gaps, StoredBatch, Table};
use crate::{Outcome, earlier_rows, files, layout};

#[derive(Debug)]
pub(crate) struct Groups {
    pub(crate) folder: PathBuf,
    pub(crate) grid: Grid,
    pub(crate) tables: Vec<Table>,
    statistics: Statistics,
    committed: Mutex<BTreeMap<u64, Committed>>,
}

#[derive(Clone, Copy, Debug)]
struct Committed {
    rows: u64,
    gaps: Gaps,
    origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Origin {
    /// From an earlier run, with a row in every place.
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

/// The rows in a dataset's batch files, by their footers, so that it needs no `metadata.json`.
pub(crate) fn rows_on_disk(folder: &Path) -> Result<u64> {
    let mut rows = 0u64;
    for entry in files::list(&folder.join(layout::BATCHES))? {
        let entry = entry?;
        if entry.file_name().to_str().and_then(batch_number).is_some() {
            let file = File::open(entry.path()).cannot("read", &entry.path())?;
            let footer = ParquetMetaDataReader::new().parse_and_finish(&file);
            let count = footer.map_or(0, |footer| footer.file_metadata().num_rows());
            rows = rows.saturating_add(count.try_into().unwrap_or(0));
        }
    }
    Ok(rows)
}

impl Committed {
    /// A whole group beats a partial one, and then more rows beat fewer.
    fn worth(self) -> (bool, u64) {
        (self.gaps.unfinished_rows == 0, self.rows)
    }
}

impl Groups {
    pub(crate) fn new(folder: PathBuf, recipe: &Recipe) -> Result<Self> {
        Ok(Self {
            folder,
            grid: recipe.grid(),
            tables: Table::all(&recipe.job.columns)?,
            statistics: Statistics::new(&recipe.job.columns),
            committed: Mutex::default(),
        })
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
                && let Some(batch) = self.tables[0].find(from, &its_grid.file_name(group))?
                && batch.gaps == Gaps::default()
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
    pub(crate) fn survey(&mut self) -> Result<Vec<String>> {
        let mut damaged = Vec::new();
        let mut begun = BTreeSet::new();
        for table in &self.tables {
            begun.extend(on_disk(&self.folder, &self.grid, table)?);
        }
        for group in begun {
            let mut batches = Vec::new();
            for table in &self.tables {
                match table.find(&self.folder, &self.grid.file_name(group))? {
                    Some(batch) => batches.push(batch),
                    None => damaged.push(self.path_in(table, group)),
                }
            }
            if batches.len() < self.tables.len() {
                continue;
            }
            let StoredBatch { rows, gaps } = &batches[0];
            let places = self.grid.rows(group);
            let origin = if rows.num_rows() as u64 == places.end - places.start {
                self.statistics.add(group, rows)?;
                Origin::Kept
            } else {
                Origin::Provisional
            };
            let committed = Committed {
                rows: rows.num_rows() as u64,
                gaps: *gaps,
                origin,
            };
            self.committed.get_mut().insert(group, committed);
        }
        Ok(damaged)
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

    pub(crate) fn wrote_any(&self) -> bool {
        self.committed
            .lock()
            .values()
            .any(|found| found.origin == Origin::Written)
    }

    /// `batches` has one for each table. A group never gives way to a lesser one, which an early
    /// stop could otherwise bring about, nor to one that lacks any of its rows.
    pub(crate) fn commit(
        &self,
        group: u64,
        batches: &[RecordBatch],
        drops: &[Line],
        unfinished_rows: u64,
    ) -> Result<()> {
        let gaps = Gaps {
            dropped_draws: drops.len() as u64,
            unfinished_rows,
        };
        let committed = Committed {
            rows: batches[0].num_rows() as u64,
            gaps,
            origin: Origin::Written,
        };
        let earlier = self.committed.lock().get(&group).copied();
        match earlier.map(|earlier| (earlier.origin, earlier.worth() > committed.worth())) {
            None | Some((Origin::Provisional, false)) => {}
            Some((Origin::Kept, _) | (Origin::Provisional, true)) => return Ok(()),
            Some(_) => return Err(StoreError::bug(format!("group {group} was written twice"))),
        }
        let table = &self.tables[0];
        if let Some(earlier) = table.find(&self.folder, &self.grid.file_name(group))?
            && !earlier_rows::are_all_in(table, &earlier.rows, &batches[..1])
        {
            if unfinished_rows > 0 {
                return Ok(());
            }
            let path = self.folder.join(self.path_in(table, group));
            return Err(earlier_rows::came_out_differently(&[path]));
        }
        if !drops.is_empty() {
            dropped::write_part(&self.folder, group, drops)?;
        }
        for (table, batch) in self.tables.iter().zip(batches).rev() {
            files::write(
                &self.folder,
                self.path_in(table, group),
                &table.to_parquet(batch, gaps)?,
            )?;
        }
        self.statistics.add(group, &batches[0])?;

        self.committed.lock().insert(group, committed);
        Ok(())
    }

    /// Also writes `dropped_rows.jsonl`.
    pub(crate) fn sum_up(&self) -> Result<(Outcome, FilePaths)> {
        let mut committed = self.committed.lock();
        let mut outcome = Outcome::default();
        for (&group, found) in committed.iter_mut() {
            if found.origin == Origin::Provisional {
                self.statistics.add(
                    group,
                    &self.tables[0].read(&self.folder, &self.grid.file_name(group))?,
                )?;
                found.origin = Origin::Confirmed;
            }
            let places = self.grid.rows(group);
            let unfinished = found.gaps.unfinished_rows;
            outcome.groups_written += u64::from(unfinished == 0);
            outcome.rows_written += found.rows;
            outcome.rows_lost += (places.end - places.start)
                .saturating_sub(found.rows)
                .saturating_sub(unfinished);
        }
        outcome.column_statistics = self.statistics.report();
        let with_drops = committed
            .iter()
            .filter(|(_, found)| found.gaps.dropped_draws > 0);
        dropped::join(
            &self.folder,
            &self.grid,
            with_drops.map(|(&group, _)| group),
            &mut outcome,
        )?;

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
