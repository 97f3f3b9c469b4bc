//! A task: one column's cells for some rows.

use std::sync::Arc;

use warpline_core::{Children, RowKey, RowTable};
use warpline_gateway::{CellLog, Redraws, TableCalls};
use warpline_task_admission::{RowSetId, SchedulableTask};
use warpline_telemetry::TaskTag;

use super::columns::Column;
use super::rounds::Rounds;

pub(super) type Task = SchedulableTask<Work>;

/// Rows of one segment that were opened together: its first draws, some later draws, or some children.
pub(super) struct RowSet {
    pub(super) id: RowSetId,
    pub(super) segment: SegmentLink,
    pub(super) table: Arc<RowTable>,
    pub(super) calls: Arc<TableCalls>,
}

/// What all the rows of a segment have in common.
#[derive(Clone)]
pub(super) struct SegmentLink {
    pub(super) first_number: u64,
    pub(super) row_group: u64,
    pub(super) redraws: Arc<Redraws>,
}

#[derive(Clone)]
pub(super) struct Work {
    pub(super) set: Arc<RowSet>,
    pub(super) column: Arc<Column>,
    /// The rows' places in the set, ascending or in the order in which they became ready.
    pub(super) slots: Arc<[u32]>,
    /// For a `collect`.
    pub(super) children: Option<Arc<Children>>,
    pub(super) earlier: Option<Box<EarlierTries>>,
}

/// What a cell that runs again brings along.
#[derive(Clone, Default)]
pub(super) struct EarlierTries {
    pub(super) rounds: Rounds,
    pub(super) log: Arc<CellLog>,
    /// Whether the watchdog counts the cell as started.
    pub(super) has_started: bool,
}

impl RowSet {
    pub(super) fn row(&self, slot: u32) -> RowKey {
        self.table.keys()[slot as usize]
    }

    /// Whether these are the rows that the row window has opened.
    pub(super) fn has_first_draws(&self) -> bool {
        self.row(0) == RowKey::first_draw(self.segment.first_number)
    }
}

impl Work {
    pub(super) fn row(&self, slot: u32) -> RowKey {
        self.set.row(slot)
    }

    pub(super) fn rounds(&self) -> Rounds {
        self.earlier
            .as_ref()
            .map(|earlier| earlier.rounds)
            .unwrap_or_default()
    }
}

pub(super) fn tag(task: &Task) -> TaskTag {
    TaskTag::new(
        task.work.column.tag,
        task.work.set.segment.row_group,
        task.id.0,
    )
}
