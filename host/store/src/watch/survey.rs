//! One look through a dataset's files, which cuts each table into pieces.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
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

    /// Tells of those of the run's batch files that are gone.
    pub(super) fn expect(&mut self, written: &[String]) {
        let is_gone = |file: &&String| {
            let group = file.rsplit('/').next().and_then(batch_number);
            group.is_some_and(|group| !self.groups.contains_key(&group))
                && self.folder.join(file).symlink_metadata().is_err()
        };
        let gone = written.iter().filter(is_gone).map(PathBuf::from).collect();
        self.tell_of(gone, "is missing, so its rows are left out");
    }

    /// The ledger of a run that has ended, whose lines are as many as these `counts` together.
    pub(super) fn joined_ledger(
        &mut self,
        ledger: Ledger,
        grid: &Grid,
        counts: impl Iterator<Item = u64>,
    ) -> StoredTable {
        let (name, rows) = (ledger.file_name(), counts.fold(0, u64::saturating_add));
        let file = self.stamp(name.as_ref());
        let gone = Vec::from_iter((file.is_none() && rows > 0).then(|| name.into()));
        self.tell_of(gone, "is missing or lies outside the dataset's folder");
        lines_in_pieces(
            ledger,
            rows,
            file.map(|file| (file, vec![grid.numbers.clone()])),
        )
    }

    /// A run keeps each group's lines in a part of their own, until it joins them at its end. Those of
    /// a group that it has kept are in an earlier run's joined file.
    pub(super) fn growing_ledger(&self, ledger: Ledger, grid: &Grid) -> StoredTable {
        let lines = |outline: &Outline| match ledger {
            Ledger::Filtered => outline.tally.as_ref().map_or(0, Tally::filtered),
            _ => outline.gaps.dropped_draws,
        };
        let (mut parts, mut kept) = (Vec::new(), Vec::new());
        for (&group, _) in self.groups.iter().filter(|(_, it)| lines(it) > 0) {
            match self.stamp(&ledger.part(group)) {
                Some(part) => parts.push((part, vec![grid.rows(group)])),
                None => kept.push(grid.rows(group)),
            }
        }
        let joined = self
            .stamp(ledger.file_name().as_ref())
            .filter(|_| !kept.is_empty());
        let rows = (self.groups.values().map(|it| lines(it))).fold(0, u64::saturating_add);
        lines_in_pieces(
            ledger,
            rows,
            joined.zip(Some(kept)).into_iter().chain(parts),
        )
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

/// Each file comes with the roots whose lines are wanted of it.
fn lines_in_pieces(
    ledger: Ledger,
    rows: u64,
    files: impl IntoIterator<Item = (Stamp, Vec<Range<u64>>)>,
) -> StoredTable {
    let mut pieces = Vec::new();
    for (stamp, roots) in files {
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
        rows,
        pieces,
    }
}
