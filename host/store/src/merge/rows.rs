//! Copying the shards' rows into one dataset, less the duplicates that no shard could know of.

use std::path::Path;

use arrow_array::{BooleanArray, RecordBatch};
use arrow_select::filter::filter_record_batch;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use warpline_core::RowKey;
use warpline_core::storage::{IoContext, Result, StoreError};
use warpline_distinct::Index;

use crate::group_file::GroupFile;
use crate::ledger::{Ledger, Reader};
use crate::metadata::Recipe;
use crate::note::{Event, Note, RootEnd};
use crate::row_groups::{OpenGroup, RowGroups};
use crate::{JobIdentity, layout};

pub(super) struct MergedRows<'a> {
    target: &'a RowGroups,
    open: OpenGroup,
    /// By step.
    indexes: Vec<Option<Index>>,
    /// The latest row that proved a duplicate, and at which step. Its descendants follow it at once.
    duplicate: Option<(RowKey, Option<usize>)>,
    /// The root whose events are coming, if it had rows in its shard and has none here so far.
    emptied_root: Option<u64>,
}

type Parts<'a> = Box<dyn Iterator<Item = Result<RecordBatch>> + 'a>;

/// The files of one of a shard's row groups, as far as they have been read.
struct Cursor<'a> {
    /// For each table, its parts and what is left of the current one.
    tables: Vec<(Parts<'a>, Option<RecordBatch>)>,
    /// For the next rows, whether each stays.
    stays: Vec<bool>,
    rows_passed: u64,
}

impl<'a> MergedRows<'a> {
    pub(super) fn new(target: &'a RowGroups, job: &JobIdentity) -> Result<Self> {
        let folder = target.folder.join(layout::PARTIAL);
        let indexes = job
            .steps
            .iter()
            .map(|step| Some(Index::new(step.comparison?, &folder)));
        Ok(Self {
            target,
            open: target.begin(0)?,
            indexes: indexes.collect(),
            duplicate: None,
            emptied_root: None,
        })
    }

    /// Shards must come in order.
    pub(super) fn add_shard(&mut self, folder: &Path, recipe: &Recipe) -> Result<()> {
        let (grid, has_steps) = (recipe.grid(), recipe.job.has_steps());
        let path = folder.join(
            if has_steps {
                Ledger::Trail
            } else {
                Ledger::Dropped
            }
            .file_name(),
        );
        let mut reader = Reader::open(path.clone())?;
        for group in 0..grid.group_count() {
            let (numbers, name) = (grid.rows(group), grid.file_name(group));
            let files = self
                .target
                .tables
                .iter()
                .map(|table| GroupFile::open(table, folder, &name));
            let files = files.collect::<Result<Vec<_>>>()?;
            (files.iter()).for_each(|file| self.target.found_types.lock().join(&file.found_types));
            let mut cursor = Cursor {
                tables: files
                    .iter()
                    .map(|file| (Box::new(file.parts()) as _, None))
                    .collect(),
                stays: Vec::new(),
                rows_passed: 0,
            };
            let mut roots = 0;
            let mut add = |note: Note| {
                roots += u64::from(matches!(note.event, Event::Drawn(_)));
                self.add(note, &mut cursor, &path)
            };
            let mut notes = reader.read(numbers.clone());
            if has_steps {
                notes.try_for_each(|note| add(note?))?;
            } else {
                trail_of(numbers.clone(), notes.collect::<Result<_>>()?).try_for_each(add)?;
            }
            self.copy_rows(&mut cursor)?;
            if roots != numbers.end - numbers.start
                || files.iter().any(|file| file.rows != cursor.rows_passed)
            {
                return Err(StoreError::new(
                    format!("{} does not match {name}", path.display()),
                    "remove the first, and run that shard again with `-r always`",
                ));
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<()> {
        self.end_root();
        self.target.commit(self.open)
    }

    fn add(&mut self, mut note: Note, cursor: &mut Cursor<'_>, path: &Path) -> Result<()> {
        let is_gone = (self.duplicate)
            .is_some_and(|(row, step)| note.row.descends_from(row) && note.step >= step);
        match &note.event {
            Event::Written { .. } => {
                cursor.stays.push(!is_gone);
                self.emptied_root = self.emptied_root.filter(|_| is_gone);
                return Ok(());
            }
            _ if is_gone => return Ok(()),
            Event::Drawn(end) => {
                self.end_root();
                let group = self.target.grid.group_of(note.row.number);
                if group != self.open.group {
                    self.copy_rows(cursor)?;
                    self.target
                        .commit(std::mem::replace(&mut self.open, self.target.begin(group)?))?;
                }
                self.emptied_root = end.has_rows.then_some(note.row.number);
            }
            &Event::Compared {
                ref fingerprint,
                tokens,
            } => {
                let Some(index) = note
                    .step
                    .and_then(|step| self.indexes.get_mut(step)?.as_mut())
                else {
                    return Ok(());
                };
                let fingerprint = BASE64_STANDARD
                    .decode(fingerprint)
                    .map_err(std::io::Error::other);
                let duplicate_of = fingerprint
                    .and_then(|fingerprint| index.add(note.row, &fingerprint))
                    .cannot("compare the rows of", path)?;
                if duplicate_of.is_some() {
                    self.duplicate = Some((note.row, note.step));
                    note.event = Event::Filtered {
                        tokens,
                        duplicate_of,
                    };
                }
            }
            _ => {}
        }
        self.target.note(&mut self.open, &note)
    }

    fn end_root(&mut self) {
        if let Some((tally, number)) = self.open.tally.as_mut().zip(self.emptied_root) {
            tally.count_root_without_rows(number);
        }
    }

    fn copy_rows(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let stays = BooleanArray::from(std::mem::take(&mut cursor.stays));
        cursor.rows_passed += stays.len() as u64;
        for (table, (parts, rest)) in cursor.tables.iter_mut().enumerate() {
            let mut done = 0;
            while done < stays.len()
                && let Some(part) = rest.take().map(Ok).or_else(|| parts.next()).transpose()?
            {
                let taken = part.num_rows().min(stays.len() - done);
                let rows = filter_record_batch(&part.slice(0, taken), &stays.slice(done, taken));
                let rows = rows.map_err(|error| StoreError::bug(error.to_string()))?;
                self.target.append(&mut self.open, table, &rows)?;
                *rest =
                    (taken < part.num_rows()).then(|| part.slice(taken, part.num_rows() - taken));
                done += taken;
            }
        }
        Ok(())
    }
}

/// The events of roots without steps, each of which is one row unless its `drops` say otherwise.
fn trail_of(numbers: std::ops::Range<u64>, mut drops: Vec<Note>) -> impl Iterator<Item = Note> {
    drops.sort_by_key(|note| note.row);
    let mut drops = drops.into_iter().peekable();
    numbers.flat_map(move |number| {
        let own = Vec::from_iter(std::iter::from_fn(|| {
            drops.next_if(|note| note.row.number == number)
        }));
        let has_rows = !own.iter().any(|note| {
            matches!(
                note.event,
                Event::Failed {
                    replaced: false,
                    ..
                }
            )
        });
        let note = |event| Note::new(RowKey::first_draw(number), None, event);
        let drawn = note(Event::Drawn(RootEnd {
            draws: own.len() as u32 + u32::from(has_rows),
            has_rows,
        }));
        let written = has_rows.then(|| note(Event::Written { written: true }));
        [drawn].into_iter().chain(own).chain(written)
    })
}
