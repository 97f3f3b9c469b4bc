//! How many rows went in and out of each step.

use serde::{Deserialize, Serialize};
use warpline_core::{RowKey, StepKind};

use crate::note::Event;

/// One step of the funnel. Under `--exact` it counts the rows of every draw.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FunnelStep {
    pub step: usize,
    pub kind: StepKind,
    pub rows_in: u64,
    pub rows_out: u64,
    pub filtered: u64,
    pub failed: u64,
    /// The failed rows whose root was not drawn again.
    pub lost: u64,
    /// What the filtered rows' own model calls had taken.
    pub tokens_on_filtered: u64,
}

impl FunnelStep {
    pub fn name(&self) -> String {
        self.kind.name_at(self.step)
    }

    /// Whether a table of the steps has a line for it. Processors get one only where a row failed in them.
    pub fn is_shown(&self) -> bool {
        self.kind != StepKind::Processors || self.failed > 0
    }
}

/// The events of some finished roots, summed up.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub(crate) roots: u64,
    pub(crate) roots_without_rows: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) first_root_without_rows: Option<u64>,
    pub(crate) draws: u64,
    steps: Vec<StepTally>,
    /// Of the root whose events are coming.
    #[serde(skip)]
    last_draw: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct StepTally {
    filtered: u64,
    failed: u64,
    lost: u64,
    children: u64,
    tokens: u64,
}

impl Tally {
    pub fn new(steps: usize) -> Self {
        Self {
            steps: vec![StepTally::default(); steps],
            ..Self::default()
        }
    }

    /// Each root's [`Event::Drawn`] must come before its other events.
    pub fn count(&mut self, row: RowKey, step: Option<usize>, event: &Event) {
        match (step.and_then(|step| self.steps.get_mut(step)), event) {
            (_, Event::Drawn(end)) => {
                self.roots += 1;
                if !end.has_rows {
                    self.count_root_without_rows(row.number);
                }
                self.draws += u64::from(end.draws);
                self.last_draw = end.draws.saturating_sub(1);
            }
            (Some(step), Event::Failed { .. }) => {
                step.failed += 1;
                step.lost += u64::from(row.draw == self.last_draw);
            }
            (Some(step), Event::Filtered { tokens, .. }) => {
                step.filtered += 1;
                step.tokens = step.tokens.saturating_add(*tokens);
            }
            (Some(step), Event::Expanded { children }) => step.children += u64::from(*children),
            _ => {}
        }
    }

    pub fn funnel(&self, kinds: impl IntoIterator<Item = StepKind>) -> Vec<FunnelStep> {
        let (mut rows, mut parents) = (self.draws, Vec::new());
        let steps = kinds
            .into_iter()
            .zip(&self.steps)
            .enumerate()
            .map(|(step, (kind, tally))| {
                let rows_in = rows;
                if kind == StepKind::Collect {
                    rows = parents.pop().unwrap_or_default();
                }
                rows = rows.saturating_sub(tally.filtered + tally.failed);
                if kind == StepKind::Expand {
                    parents.push(std::mem::replace(&mut rows, tally.children));
                }
                FunnelStep {
                    step,
                    kind,
                    rows_in,
                    rows_out: rows,
                    filtered: tally.filtered,
                    failed: tally.failed,
                    lost: tally.lost,
                    tokens_on_filtered: tally.tokens,
                }
            });
        steps.collect()
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.roots += other.roots;
        self.roots_without_rows += other.roots_without_rows;
        self.note_first_without_rows(other.first_root_without_rows);
        self.draws += other.draws;
        for (sum, step) in self.steps.iter_mut().zip(&other.steps) {
            sum.filtered += step.filtered;
            sum.failed += step.failed;
            sum.lost += step.lost;
            sum.children += step.children;
            sum.tokens = sum.tokens.saturating_add(step.tokens);
        }
    }

    pub(crate) fn count_root_without_rows(&mut self, number: u64) {
        self.roots_without_rows += 1;
        self.note_first_without_rows(Some(number));
    }

    fn note_first_without_rows(&mut self, number: Option<u64>) {
        let first = &mut self.first_root_without_rows;
        *first = first.iter().copied().chain(number).min();
    }

    pub(crate) fn lost(&self) -> u64 {
        self.steps.iter().map(|step| step.lost).sum()
    }

    pub(crate) fn filtered(&self) -> u64 {
        self.steps.iter().map(|step| step.filtered).sum()
    }
}

/// The chance that a row is lost to a failure somewhere along the steps. Each step's share is of the
/// rows that reached it, so a filter neither hides a loss nor swells it. A parent fails at a `collect`
/// only for its children, which are counted already.
pub(crate) fn lost_share(funnel: &[FunnelStep]) -> f64 {
    let steps = funnel
        .iter()
        .filter(|step| step.kind != StepKind::Collect && step.lost > 0);
    steps.fold(0.0, |lost, step| match step.lost < step.rows_in {
        true => lost + (1.0 - lost) * step.lost as f64 / step.rows_in as f64,
        false => 1.0,
    })
}
