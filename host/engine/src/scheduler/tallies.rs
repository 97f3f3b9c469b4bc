//! Counts of a run's cells, in which a cell counts once however many passes make it.

use std::collections::BTreeMap;

use warpline_core::model::Usage;

use super::writes::Ending;
use crate::outcome::CellCounts;
use crate::tokens::TokenCounts;

pub(super) struct Tallies {
    /// By row group and column, for the row groups that are open or will run again.
    groups: BTreeMap<u64, BTreeMap<usize, Tally>>,
    repeats_written: bool,
    /// By column, of the row groups that are done with.
    pub(super) tokens: Vec<TokenCounts>,
    /// By column.
    pub(super) of_pass: Vec<CellCounts>,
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
        }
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
