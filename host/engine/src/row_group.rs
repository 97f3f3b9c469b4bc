use std::sync::Arc;

use warpline_core::{BoxFuture, Failure, RowRef, RowTable};
use warpline_store::DroppedRow;

/// Where a run's rows go. Groups arrive in any order, each once.
pub trait RowGroupSink: Send + Sync {
    fn write(self: Arc<Self>, group: RowGroup) -> BoxFuture<'static, Result<(), Failure>>;
}

/// The rows with a range of numbers: the first draws, then a table for each replacement.
pub struct RowGroup {
    pub(crate) index: u64,
    pub(crate) columns: usize,
    pub(crate) tables: Vec<Arc<RowTable>>,
    pub(crate) losses: Vec<Loss>,
    /// Rows that a stop cut off.
    pub(crate) unfinished: usize,
}

pub(crate) struct Loss {
    pub(crate) table: Arc<RowTable>,
    pub(crate) slot: usize,
    pub(crate) column: Arc<str>,
    pub(crate) failure: Failure,
}

impl RowGroup {
    /// The rows that have every cell, in order.
    pub fn rows(&self) -> Vec<RowRef<'_>> {
        let all = self
            .tables
            .iter()
            .flat_map(|table| (0..table.ids().len()).map(|slot| table.row(slot)));
        let mut rows: Vec<_> = all
            .filter(|row| (0..self.columns).all(|column| row.get(column).is_some()))
            .collect();
        rows.sort_by_key(|row| row.id());
        rows
    }

    pub(crate) fn rows_made(&self) -> u64 {
        let drawn: usize = self.tables.iter().map(|table| table.ids().len()).sum();
        (drawn - self.losses.len() - self.unfinished) as u64
    }

    pub(crate) fn dropped(&self) -> Vec<DroppedRow<'_>> {
        let mut dropped: Vec<_> = self
            .losses
            .iter()
            .map(|loss| DroppedRow {
                row: loss.table.row(loss.slot),
                column: &loss.column,
                failure: &loss.failure,
            })
            .collect();
        dropped.sort_by_key(|dropped| dropped.row.id());
        dropped
    }
}
