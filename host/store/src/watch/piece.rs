//! Some neighbouring rows of a table, which can be read without the others.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde_json::Value;
use warpline_core::storage::{IoContext, Result, StoreError};

use super::Watch;
use crate::group_file::{GroupFile, damaged};
use crate::table::Table;
use crate::view::View;

/// A file as it was when it was looked at.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Stamp {
    pub(super) path: PathBuf,
    pub(super) bytes: u64,
    modified: SystemTime,
}

impl Stamp {
    pub(super) fn of(path: PathBuf) -> Option<Self> {
        let found = fs::metadata(&path).ok()?;
        Some(Self {
            bytes: found.len(),
            modified: found.modified().ok()?,
            path,
        })
    }
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Piece {
    /// It changes whenever the rows may have.
    pub id: u64,
    /// `None` if only reading them can tell.
    pub rows: Option<u64>,
    file: Stamp,
    source: Source,
}

#[derive(Debug)]
pub(super) enum Source {
    /// One part of a batch file.
    Part { table: Arc<Table>, index: usize },
    /// A whole Parquet file that another program wrote.
    Foreign,
    /// A ledger's lines that start within `bytes`, of the `roots`, which are in order.
    Lines {
        bytes: Range<u64>,
        roots: Arc<[Range<u64>]>,
    },
}

impl Piece {
    pub(super) fn new(file: &Stamp, rows: Option<u64>, source: Source) -> Self {
        let mut id = DefaultHasher::new();
        match &source {
            Source::Part { index, .. } => (file, index).hash(&mut id),
            Source::Foreign => file.hash(&mut id),
            Source::Lines { bytes, roots } => (file, bytes, roots).hash(&mut id),
        }
        Self {
            id: id.finish(),
            rows,
            file: file.clone(),
            source,
        }
    }

    /// Its Parquet file, if another program wrote that. [`Watch::read`] cannot read such a file.
    pub fn foreign_file(&self) -> Option<&Path> {
        matches!(self.source, Source::Foreign).then_some(&self.file.path)
    }
}

impl Watch {
    /// Hands `each` the rows that the piece has at these places, as objects.
    pub fn read(
        &mut self,
        piece: &Piece,
        places: Range<u64>,
        each: &mut dyn FnMut(Value),
    ) -> Result<()> {
        let path = &piece.file.path;
        let file = File::open(path).ok();
        let is_same = Stamp::of(path.clone()).as_ref() == Some(&piece.file);
        let file = file.filter(|_| is_same).ok_or_else(|| {
            let cause = format!("{} has just changed, or may not be read", path.display());
            StoreError::new(cause, "try again, or check its permissions")
        })?;
        match &piece.source {
            Source::Foreign => Err(damaged(path)),
            Source::Lines { bytes, roots } => {
                let lines = read_lines(file, bytes, roots).cannot("read", path)?;
                let wanted = (0..).zip(lines).filter(|(place, _)| places.contains(place));
                wanted.for_each(|(_, line)| each(line));
                Ok(())
            }
            Source::Part { table, index } => {
                let (table, opened) = match self.opened.take().filter(|it| it.0 == piece.file) {
                    Some((_, table, opened)) => (table, opened),
                    None => GroupFile::in_own_types(table, path.clone(), file)?,
                };
                let (_, table, opened) = self.opened.insert((piece.file.clone(), table, opened));
                let part = opened.part(*index)?;
                let rows = View::of_rows(&table.fields, &part);
                for place in places.start..places.end.min(part.num_rows() as u64) {
                    each(
                        serde_json::to_value(rows.cell(place as usize))
                            .map_err(|_| damaged(path))?,
                    );
                }
                Ok(())
            }
        }
    }
}

fn read_lines(file: File, bytes: &Range<u64>, roots: &[Range<u64>]) -> io::Result<Vec<Value>> {
    let (mut file, mut at) = (BufReader::new(file), bytes.start);
    if let Some(before) = bytes.start.checked_sub(1) {
        at = file.seek(SeekFrom::Start(before))? + file.skip_until(b'\n')? as u64;
    }
    let (mut lines, mut json) = (Vec::new(), Vec::new());
    while at < bytes.end && file.read_until(b'\n', &mut json)? > 0 {
        at += json.len() as u64;
        let line: Value = serde_json::from_slice(&json)?;
        let is_wanted = line["number"].as_u64().is_some_and(|number| {
            let found = roots.get(roots.partition_point(|it| it.end <= number));
            found.is_some_and(|it| it.contains(&number))
        });
        lines.extend(is_wanted.then_some(line));
        json.clear();
    }
    Ok(lines)
}
