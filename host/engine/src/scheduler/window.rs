//! The record window: which row groups are open, and how many may be.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::sync::Arc;

use serde_json::Value;
use warpline_core::{RowId, RowTable};
use warpline_task_admission::{CompletionTracker, RowSetId};

use crate::calls::GroupHistory;
use crate::capacity::Capacity;
use crate::execution::Groups;
use crate::row_group::{Loss, RowGroup};

/// The window grows only while the open rows, once finished, would fit in this.
const MEMORY_BOUND_BYTES: u64 = 256 << 20;

pub(super) struct RowWindow<'a> {
    waiting: Peekable<Groups<'a>>,
    open: BTreeMap<u64, OpenGroup>,
    sets: BTreeMap<RowSetId, RowSet>,
    target: u64,
    most: u64,
    group_rows: u64,
    table_columns: usize,
    /// By column: the cells seen so far, and their bytes.
    sizes: Vec<(u64, u64)>,
}

struct OpenGroup {
    rows: RowGroup,
    unfinished_sets: usize,
}

#[derive(Clone)]
pub(super) struct RowSet {
    pub(super) group: u64,
    pub(super) table: Arc<RowTable>,
    pub(super) history: Arc<GroupHistory>,
}

impl<'a> RowWindow<'a> {
    pub(super) fn new(
        groups: Groups<'a>,
        capacity: &Capacity,
        table_columns: usize,
        columns: usize,
    ) -> Self {
        Self {
            waiting: groups.peekable(),
            open: BTreeMap::new(),
            sets: BTreeMap::new(),
            target: capacity.first_row_groups,
            most: capacity.most_row_groups,
            group_rows: capacity.buffer_size.get().into(),
            table_columns,
            sizes: vec![(0, 0); columns],
        }
    }

    pub(super) fn open_groups(&self) -> usize {
        self.open.len()
    }

    pub(super) fn next_waiting(&mut self) -> Option<u64> {
        self.waiting.peek().map(|(index, _)| *index)
    }

    pub(super) fn group_rows(&self) -> u64 {
        self.group_rows
    }

    pub(super) fn set(&self, id: RowSetId) -> &RowSet {
        &self.sets[&id]
    }

    /// Groups count until they are written.
    pub(super) fn has_room(&self, writing: usize) -> bool {
        ((self.open.len() + writing) as u64) < self.target
    }

    /// Opens the next group if there is room. Gives its index and size.
    pub(super) fn admit(
        &mut self,
        writing: usize,
        tracker: &mut CompletionTracker,
    ) -> Option<(u64, u64)> {
        let has_room = self.has_room(writing);
        let (index, numbers) = self.waiting.next_if(|_| has_room)?;
        let rows = RowGroup {
            index,
            columns: self.table_columns,
            tables: Vec::new(),
            losses: Vec::new(),
            unfinished: 0,
        };
        self.open.insert(
            index,
            OpenGroup {
                rows,
                unfinished_sets: 0,
            },
        );
        self.add_set(
            index,
            numbers.clone().map(RowId::first_draw).collect(),
            GroupHistory::new(numbers.clone()).into(),
            tracker,
        );
        Some((index, numbers.end - numbers.start))
    }

    pub(super) fn add_replacement(
        &mut self,
        beside: RowSetId,
        row: RowId,
        tracker: &mut CompletionTracker,
    ) {
        let RowSet { group, history, .. } = self.set(beside).clone();
        self.add_set(group, vec![row], history, tracker);
    }

    pub(super) fn record_loss(&mut self, set: RowSetId, loss: Loss) {
        self.group_of(set).rows.losses.push(loss);
    }

    pub(super) fn record_unfinished_row(&mut self, set: RowSetId) {
        self.group_of(set).rows.unfinished += 1;
    }

    /// Gives the set's group, if this was its last unfinished set.
    pub(super) fn finish_set(&mut self, set: RowSetId) -> Option<RowGroup> {
        let group = self.group_of(set);
        group.unfinished_sets -= 1;
        let finished = (group.unfinished_sets == 0).then_some(group.rows.index);
        self.sets.remove(&set);
        Some(self.open.remove(&finished?)?.rows)
    }

    pub(super) fn record_size(&mut self, column: usize, cells: u64, bytes: u64) {
        let (seen, total) = &mut self.sizes[column];
        *seen += cells;
        *total += bytes;
    }

    /// Makes room for one more group, within the bounds. Gives the new target.
    pub(super) fn grow(&mut self) -> Option<u64> {
        let heap: u64 = self
            .sizes
            .iter()
            .map(|&(seen, total)| total / seen.max(1))
            .sum();
        let row_bytes = heap + (self.table_columns * size_of::<Value>()) as u64;
        let fits =
            ((self.target + 1) * self.group_rows).saturating_mul(row_bytes) <= MEMORY_BOUND_BYTES;
        (self.target < self.most && fits).then(|| {
            self.target += 1;
            self.target
        })
    }

    fn add_set(
        &mut self,
        group: u64,
        rows: Vec<RowId>,
        history: Arc<GroupHistory>,
        tracker: &mut CompletionTracker,
    ) {
        let id = tracker.open(rows.len() as u32);
        let table = Arc::new(RowTable::new(rows, self.table_columns));
        self.sets.insert(
            id,
            RowSet {
                group,
                table: table.clone(),
                history,
            },
        );
        let group = self.group_of(id);
        group.rows.tables.push(table);
        group.unfinished_sets += 1;
    }

    fn group_of(&mut self, set: RowSetId) -> &mut OpenGroup {
        self.open
            .get_mut(&self.sets[&set].group)
            .expect("a group stays open while it has an unfinished set")
    }
}
