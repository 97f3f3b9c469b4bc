//! Counts of a run's cells, in which a cell counts once however many passes make it.

use std::collections::BTreeMap;

use serde_json::json;
use warpline_core::model::Usage;
use warpline_core::{Failure, ValueRef};

use super::task::Work;
use super::writes::Ending;
use crate::control::{ColumnProgress, Progress};
use crate::outcome::{CellCounts, Stop};
use crate::tokens::TokenCounts;

pub(super) struct Tallies {
    /// By row group and column, for the row groups that are open or will run again.
    groups: BTreeMap<u64, BTreeMap<usize, Tally>>,
    repeats_written: bool,
    /// By column, of the row groups that are done with.
    pub(super) tokens: Vec<TokenCounts>,
    /// By column.
    pub(super) of_pass: Vec<CellCounts>,
    /// By column: how many of this pass's parked cells ask again after a useless reply, and why one does.
    unusable: BTreeMap<usize, (u64, Failure)>,
    /// By position in the plan's columns: how many values were measured, and their size as text.
    value_bytes: BTreeMap<usize, (u64, u64)>,
}

#[derive(Default)]
struct Tally {
    done: u64,
    /// The most in any pass.
    most_done: u64,
    tokens: TokenCounts,
}

impl Tallies {
    pub(super) fn new(columns: usize, repeats_written: bool) -> Self {
        Self {
            groups: BTreeMap::new(),
            repeats_written,
            tokens: vec![TokenCounts::default(); columns],
            of_pass: vec![CellCounts::default(); columns],
            unusable: BTreeMap::new(),
            value_bytes: BTreeMap::new(),
        }
    }

    pub(super) fn begin_pass(&mut self) {
        self.of_pass.fill(CellCounts::default());
        self.unusable.clear();
    }

    pub(super) fn add_unusable(&mut self, column: usize, failure: Failure) {
        self.unusable.entry(column).or_insert((0, failure)).0 += 1;
    }

    /// The stop for a column that has had `least` useless replies or more, and hardly any other. Each of
    /// its restarts would be paid for in every row before the first cell failed.
    pub(super) fn hopeless(&self, least: u64, progress: &Progress) -> Option<Stop> {
        const USELESS_FOR_EACH_GOOD: u64 = 9;
        self.unusable
            .iter()
            .find_map(|(&column, (unusable, failure))| {
                let ColumnProgress { name, done, .. } = &progress.columns[column];
                (*unusable >= least.max(done * USELESS_FOR_EACH_GOOD)).then(|| {
                    Stop::UnusableReplies {
                        unusable: *unusable,
                        answered: unusable + done,
                        column: name.clone(),
                        failure: failure.clone(),
                    }
                })
            })
    }

    /// Measures the values that a task has made, so that a dry run can tell the size of prompts that quote them.
    pub(super) fn measure(&mut self, Work { set, column, .. }: &Work, slots: &[u32]) {
        for position in column.first_output..column.first_output + column.outputs {
            let (values, bytes) = self.value_bytes.entry(position).or_default();
            for &slot in slots {
                let value = set.table.row(slot as usize).value(position);
                *values += 1;
                *bytes += value
                    .and_then(ValueRef::as_str)
                    .map_or_else(|| json!(value).to_string().len(), str::len)
                    as u64;
            }
        }
    }

    pub(super) fn mean_value_bytes(&self, columns: usize) -> Vec<Option<f64>> {
        let measured =
            (0..columns).map(|position| self.value_bytes.get(&position).filter(|it| it.0 > 0));
        measured
            .map(|it| it.map(|&(values, bytes)| bytes as f64 / values as f64))
            .collect()
    }

    /// Counts a task's cells, and gives how many of those that are done no earlier pass had.
    pub(super) fn add(
        &mut self,
        (row_group, column): (u64, usize),
        cells: CellCounts,
        usages: impl Iterator<Item = Usage>,
    ) -> u64 {
        self.of_pass[column].add(cells);
        let tally = (self.groups.entry(row_group).or_default().entry(column)).or_default();
        usages.for_each(|usage| tally.tokens.add(usage));
        tally.done += cells.done;
        let new = tally.done.saturating_sub(tally.most_done);
        tally.most_done += new;
        new
    }

    pub(super) fn end_row_group(&mut self, index: u64, ending: Ending) {
        let is_kept = !matches!(ending, Ending::Parked | Ending::Repeated);
        for (&column, tally) in self.groups.get_mut(&index).into_iter().flatten() {
            let tokens = std::mem::take(&mut tally.tokens);
            tally.done = 0;
            if is_kept {
                self.tokens[column].merge(tokens);
            }
        }
        if is_kept && !self.repeats_written {
            self.groups.remove(&index);
        }
    }
}
