//! One look through a dataset's files, which cuts each table into pieces.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use warpline_core::storage::Result;

use super::piece::{Piece, Source, Stamp};
use super::{StoredTable, TableKind, own_file};
use crate::grid::{Grid, batch_number};
use crate::group_file::Outline;
use crate::ledger::Ledger;
use crate::table::Table;
use crate::{Tally, files};

const LEDGER_PIECE_BYTES: u64 = 2 << 20;

/// `None` for a file that is no Parquet.
type Outlines = HashMap<Stamp, Option<Arc<Outline>>>;

pub(super) struct Survey<'a> {
    folder: &'a Path,
    /// Those of the last look, and those of this one, so that a file's is forgotten when it goes.
    earlier: Outlines,
    outlines: Outlines,
    notices: Vec<String>,
    /// The run's own batch files.
    pub(super) groups: BTreeMap<u64, Arc<Outline>>,
}

impl<'a> Survey<'a> {
    pub(super) fn new(folder: &'a Path, earlier: Outlines, notices: Vec<String>) -> Self {
        Self {
            folder,
            earlier,
            outlines: Outlines::new(),
            notices,
            groups: BTreeMap::new(),
        }
    }

    pub(super) fn finish(self) -> (Outlines, Vec<String>) {
        (self.outlines, self.notices)
    }

    /// The files that `process_after_generation` has put in the place of the run's.
    pub(super) fn processed_rows(&mut self, table: Table) -> Result<StoredTable> {
        let files = self.outlined(&table.folder)?;
        Ok(in_pieces(TableKind::Dataset, table, &files))
    }

    pub(super) fn batch_files(&mut self, kind: TableKind, table: Table) -> Result<StoredTable> {
        let files = self.outlined(&table.folder)?;
        let changed = files.iter().filter(|(.., outline)| !outline.is_sealed);
        self.tell_of(
            changed.map(|(_, stamp, _)| stamp.path.clone()).collect(),
            "has changed since warpline wrote it",
        );
        if matches!(kind, TableKind::Dataset | TableKind::Unprocessed) {
            self.groups = (files.iter().map(|(group, _, it)| (*group, it.clone()))).collect();
        }
        Ok(in_pieces(kind, table, &files))
    }

    /// The batch files of one table, in order, each with its group.
    fn outlined(&mut self, table: &str) -> Result<Vec<(u64, Stamp, Arc<Outline>)>> {
        let (mut found, mut unreadable) = (Vec::new(), Vec::new());
        for entry in files::list(&self.folder.join(table))? {
            let entry = entry?;
            let Some(group) = entry.file_name().to_str().and_then(batch_number) else {
                continue;
            };
            let outlined = self.stamp(&entry.path()).and_then(|stamp| {
                let outline = (self.earlier.remove(&stamp))
                    .unwrap_or_else(|| Outline::read(&stamp.path).map(Arc::new));
                self.outlines.insert(stamp.clone(), outline.clone());
                Some((group, stamp, outline?))
            });
            match outlined {
                Some(file) => found.push(file),
                None => unreadable.push(entry.path()),
            }
        }
        self.tell_of(
            unreadable,
            "is damaged or lies outside the dataset's folder, so its rows are left out",
        );
        found.sort_by_key(|(group, ..)| *group);
        Ok(found)
    }

    /// A run keeps each group's lines in a part of their own, until it joins them at its end.
    pub(super) fn ledger(&mut self, ledger: Ledger, grid: &Grid) -> StoredTable {
        let lines = |outline: &Outline| match ledger {
            Ledger::Filtered => outline.tally.as_ref().map_or(0, Tally::filtered),
            _ => outline.gaps.dropped_draws,
        };
        let (mut parts, mut joined_groups) = (Vec::new(), BTreeSet::new());
        // A file that was changed no longer says whether it has lines.
        let groups = self.groups.iter();
        for (&group, _) in groups.filter(|(_, it)| lines(it) > 0 || !it.is_sealed) {
            match self.stamp(&ledger.part(group)) {
                Some(part) => parts.push((part, BTreeSet::from([group]))),
                None => _ = joined_groups.insert(group),
            }
        }
        let joined =
            (self.stamp(ledger.file_name().as_ref())).filter(|_| !joined_groups.is_empty());
        let mut pieces = Vec::new();
        for (stamp, groups) in joined.zip(Some(joined_groups)).into_iter().chain(parts) {
            let roots = Vec::from_iter(groups.into_iter().map(|group| grid.rows(group)));
            let roots = Arc::<[_]>::from(roots);
            for start in (0..stamp.bytes).step_by(LEDGER_PIECE_BYTES as usize) {
                let (bytes, roots) = (start..start + LEDGER_PIECE_BYTES, roots.clone());
                pieces.push(Piece::new(&stamp, None, Source::Lines { bytes, roots }));
            }
        }
        StoredTable {
            name: ledger.file_name().into(),
            kind: match ledger {
                Ledger::Filtered => TableKind::FilteredRows,
                _ => TableKind::DroppedRows,
            },
            rows: (self.groups.values().map(|it| lines(it))).fold(0, u64::saturating_add),
            pieces,
        }
    }

    fn stamp(&self, file: &Path) -> Option<Stamp> {
        Stamp::of(own_file(self.folder, file)?)
    }

    fn tell_of(&mut self, mut files: Vec<PathBuf>, what: &str) {
        files.sort();
        let Some(first) = files.first() else {
            return;
        };
        let first = first.strip_prefix(self.folder).unwrap_or(first).display();
        self.notices.push(match files.len() - 1 {
            0 => format!("{first} {what}."),
            more => format!("{first} {what}. The same holds for {more} more there."),
        });
    }
}

fn in_pieces(kind: TableKind, table: Table, files: &[(u64, Stamp, Arc<Outline>)]) -> StoredTable {
    let (table, mut pieces) = (Arc::new(table), Vec::new());
    for (_, stamp, outline) in files {
        if !outline.is_sealed {
            let rows = outline
                .part_rows
                .iter()
                .copied()
                .fold(0, u64::saturating_add);
            pieces.push(Piece::new(stamp, Some(rows), Source::Foreign));
            continue;
        }
        for (index, &rows) in outline.part_rows.iter().enumerate() {
            let table = table.clone();
            pieces.push(Piece::new(stamp, Some(rows), Source::Part { table, index }));
        }
    }
    pieces.retain(|piece| piece.rows != Some(0));
    StoredTable {
        name: table.folder.clone(),
        kind,
        rows: (pieces.iter().flat_map(|it| it.rows)).fold(0, u64::saturating_add),
        pieces,
    }
}
