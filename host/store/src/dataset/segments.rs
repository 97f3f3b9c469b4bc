//! Writing the rows of a run, segment by segment.

use std::ops::Range;

use warpline_core::storage::{Result, StoreError};
use warpline_core::{RowKey, RowRef, ValueRef};

use super::Dataset;
use crate::ledger::Ledger;
use crate::note::{Event, Note, RootEnd, RowNote};
use crate::row_groups::OpenGroup;
use crate::stash::{BLOCK_BYTES, RowBlock, Stash};

/// Rows of the dataset, and what became of others, each in any order.
#[derive(Debug, Default)]
pub struct FinishedRows<'a> {
    pub rows: Vec<RowRef<'a>>,
    pub notes: Vec<RowNote<'a>>,
}

/// How each root of a segment has ended. `None` is for one that a stop has cut off.
#[derive(Clone, Copy)]
struct Roots<'a> {
    first: u64,
    ends: &'a [Option<RootEnd>],
}

impl Roots<'_> {
    fn end(self, number: u64) -> Option<RootEnd> {
        *self
            .ends
            .get(usize::try_from(number.checked_sub(self.first)?).ok()?)?
    }
}

impl Dataset {
    /// Takes some rows of the segment that starts with this root, before [`write_rows`](Self::write_rows) ends it.
    pub fn stash_rows(&self, first_number: u64, mut finished: FinishedRows<'_>) -> Result<()> {
        let stash = self.stashes.lock().remove(&first_number);
        let mut stash = stash.unwrap_or_else(|| Stash::new(self.folder(), first_number));
        self.put_in_order(&mut finished);
        stash.add(
            self.blocks(&finished.rows, true),
            self.notes(&finished.notes),
        )?;
        self.stashes.lock().insert(first_number, stash);
        Ok(())
    }

    /// Adds the segment whose roots start at `first_number` and have these `ends`. It is the next of
    /// its row group, and the last one commits that. Row groups may come in any order, from any thread.
    ///
    /// A root without an end was cut off by a stop. Nothing of it is written, and a resumed run makes
    /// its row group again.
    pub fn write_rows(
        &self,
        first_number: u64,
        ends: &[Option<RootEnd>],
        mut finished: FinishedRows<'_>,
    ) -> Result<()> {
        let (groups, roots) = (
            &self.groups,
            Roots {
                first: first_number,
                ends,
            },
        );
        let (index, end) = (
            groups.grid.group_of(first_number),
            first_number + ends.len() as u64,
        );
        let places = self.group_rows(index);
        let begun = self.open.lock().remove(&index);
        let mut open = match begun {
            _ if first_number == places.start => groups.begin(index)?,
            Some(begun) => begun,
            None => {
                return Err(StoreError::bug(format!(
                    "row group {index} lacks its first rows"
                )));
            }
        };
        open.gaps.unfinished_rows += ends.iter().filter(|end| end.is_none()).count() as u64;

        let has_stash = self.stashes.lock().contains_key(&first_number);
        if has_stash {
            self.stash_rows(first_number, std::mem::take(&mut finished))?;
        }
        let stash = self.stashes.lock().remove(&first_number);
        let mut writing = Writing {
            dataset: self,
            open: &mut open,
            roots,
            next_root: first_number,
            roots_with_rows: 0,
            last_with_rows: None,
        };
        if let Some(mut stash) = stash {
            stash.take_rows(|block, stretch| writing.add_rows(block, stretch))?;
            stash.take_notes(|note| writing.add_note(note))?;
        }
        self.put_in_order(&mut finished);
        for block in self.blocks(&finished.rows, self.job().has_steps()) {
            block.and_then(|block| writing.add_rows(&block, 0..block.keys.len()))?;
        }
        self.notes(&finished.notes)
            .try_for_each(|note| writing.add_note(&mut note?))?;
        writing.add_roots_before(end)?;
        if writing.roots_with_rows != ends.iter().flatten().filter(|end| end.has_rows).count() {
            return Err(StoreError::bug(format!(
                "row group {index} does not account for each of its rows"
            )));
        }

        if end < places.end {
            self.open.lock().insert(index, open);
            return Ok(());
        }
        // Rows on disk must be able to come back from the journal, after a kill too.
        self.writer.journal().flush()?;
        groups.commit(open)
    }

    /// Forgets the rows that have come of a row group, which will be made again from its start.
    pub fn withdraw_group(&self, index: u64) {
        self.open.lock().remove(&index);
        let numbers = self.group_rows(index);
        self.stashes
            .lock()
            .retain(|first, _| !numbers.contains(first));
    }

    fn put_in_order(&self, FinishedRows { rows, notes }: &mut FinishedRows<'_>) {
        rows.sort_by_key(|row| row.key());
        if self.groups.ledgers.contains(&Ledger::Trail) {
            let (step, event) = (
                self.job().steps.len() - 1,
                &Event::Written { written: true },
            );
            notes.extend(rows.iter().map(|&row| RowNote {
                row,
                step,
                shown: &[],
                event,
            }));
        }
        notes.sort_by_key(|note| (note.row.key(), note.step));
    }

    fn notes(&self, notes: &[RowNote<'_>]) -> impl Iterator<Item = Result<Note>> {
        notes
            .iter()
            .map(|&note| Note::of(note, &self.job().columns, self.job().has_steps()))
    }

    /// Children share their parents' cells in memory, and each has a copy once it is encoded. So
    /// their blocks must be `bounded`.
    fn blocks(
        &self,
        mut rows: &[RowRef<'_>],
        bounded: bool,
    ) -> impl Iterator<Item = Result<RowBlock>> {
        let tables = &self.groups.tables;
        std::iter::from_fn(move || {
            let mut bytes = 0;
            let has_room = |row: &&RowRef<'_>| {
                let cells = tables
                    .iter()
                    .flat_map(|table| &table.positions)
                    .filter_map(|&position| row.value(position));
                let before = bytes;
                bytes += cells.map(ValueRef::bytes).sum::<usize>();
                before < BLOCK_BYTES
            };
            let count = if bounded {
                rows.iter().take_while(has_room).count()
            } else {
                rows.len()
            };
            let block = rows.split_off(..count).filter(|block| !block.is_empty())?;
            for table in tables.iter().filter(|table| table.has_untyped()) {
                self.groups.found_types.lock().observe(table, block);
            }
            let batches = tables
                .iter()
                .map(|table| table.encode(block))
                .collect::<Result<_>>();
            Some(batches.map(|batches| RowBlock {
                keys: block.iter().map(|row| row.key()).collect(),
                batches,
            }))
        })
    }
}

/// One segment on its way into its row group. Its rows come in order, and so do its notes.
struct Writing<'a> {
    dataset: &'a Dataset,
    open: &'a mut OpenGroup,
    roots: Roots<'a>,
    /// The first root whose end is not yet noted.
    next_root: u64,
    roots_with_rows: usize,
    last_with_rows: Option<u64>,
}

impl Writing<'_> {
    fn add_rows(&mut self, block: &RowBlock, stretch: Range<usize>) -> Result<()> {
        let (roots, mut start) = (self.roots, stretch.start);
        let has_ended = |key: &RowKey| roots.end(key.number).is_some();
        for keys in block.keys[stretch].chunk_by(|a, b| has_ended(a) == has_ended(b)) {
            if has_ended(&keys[0]) {
                for (table, batch) in block.batches.iter().enumerate() {
                    self.dataset.groups.append(
                        self.open,
                        table,
                        &batch.slice(start, keys.len()),
                    )?;
                }
                let is_new_root =
                    |key: &&RowKey| self.last_with_rows.replace(key.number) != Some(key.number);
                self.roots_with_rows += keys.iter().filter(is_new_root).count();
            }
            start += keys.len();
        }
        Ok(())
    }

    fn add_note(&mut self, note: &mut Note) -> Result<()> {
        let Some(end) = self.roots.end(note.row.number) else {
            return Ok(());
        };
        self.add_roots_before(note.row.number + 1)?;
        if let Event::Failed { replaced, .. } = &mut note.event {
            *replaced = end.has_rows && note.row.draw + 1 < end.draws;
        }
        self.dataset.groups.note(self.open, note)
    }

    fn add_roots_before(&mut self, number: u64) -> Result<()> {
        if !self.dataset.job().has_steps() {
            return Ok(());
        }
        for number in std::mem::replace(&mut self.next_root, number)..number {
            if let Some(end) = self.roots.end(number) {
                let note = Note::new(RowKey::first_draw(number), None, Event::Drawn(end));
                self.dataset.groups.note(self.open, &note)?;
            }
        }
        Ok(())
    }
}
