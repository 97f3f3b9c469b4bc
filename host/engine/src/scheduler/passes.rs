//! What one pass over the rows leaves for the next: the row groups with a parked cell.

use warpline_core::Failure;
use warpline_gateway::{Awaited, RunCalls, blocking};
use warpline_plan::PlanNode;

use crate::segment::RowGroup;

pub(super) struct Parked {
    row_groups: Vec<RowGroup>,
    /// `None` unless the next pass needs them too, as a `distinct` does.
    written: Option<Vec<RowGroup>>,
    /// By column: what its parked cells wait for, if it has any.
    columns: Vec<Option<Awaited>>,
}

impl Parked {
    pub(super) fn new(columns: usize, repeats_written: bool) -> Self {
        Self {
            row_groups: Vec::new(),
            written: repeats_written.then(Vec::new),
            columns: vec![None; columns],
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.row_groups.is_empty()
    }

    pub(super) fn add_cell(&mut self, column: usize, awaited: Awaited) {
        self.columns[column] = self.columns[column].max(Some(awaited));
    }

    pub(super) fn add_row_group(&mut self, row_group: RowGroup) {
        self.row_groups.push(row_group);
    }

    pub(super) fn add_written(&mut self, row_group: RowGroup) {
        if let Some(written) = &mut self.written {
            written.push(RowGroup {
                is_written: true,
                ..row_group
            });
        }
    }

    /// Moves the answers that are now known to be spare, and says what the next pass needs. Where a
    /// claim was decided, it needs no request yet: it may find more that can go in the same batches.
    pub(super) async fn end_pass(
        &mut self,
        nodes: &[PlanNode],
        calls: &RunCalls,
    ) -> Result<Awaited, Failure> {
        // A dry run's requests are never answered, so no claim waits for them.
        let holds_up = |awaited| awaited == Awaited::Claim || !calls.is_dry();
        // Behind a parked cell, some rows have yet to show which requests they make.
        let (mut is_held_up, mut settled) = (Vec::new(), Vec::new());
        for (node, awaited) in nodes.iter().zip(&mut self.columns) {
            let follows_parked = node.depends_on.iter().any(|&input| is_held_up[input]);
            is_held_up.push(follows_parked || awaited.is_some_and(holds_up));
            let is_settled = awaited.take() == Some(Awaited::Claim) && !follows_parked;
            settled.extend(is_settled.then(|| node.name.clone()));
        }
        let awaited = match settled.is_empty() {
            true => Awaited::Request,
            false => Awaited::Claim,
        };
        if let Some(journal) = calls.journal.clone().filter(|it| it.moves_answers()) {
            let moved = blocking(move || Ok(journal.meet_claims(&settled)?)).await?;
            if moved > 0 {
                tracing::info!("reusing {moved} answers whose requests have moved to other rows");
            }
        }
        Ok(awaited)
    }

    /// Those of the next pass.
    pub(super) fn take_row_groups(&mut self) -> Vec<RowGroup> {
        self.row_groups
            .extend(self.written.iter_mut().flat_map(std::mem::take));
        self.row_groups.sort_by_key(|row_group| row_group.index);
        std::mem::take(&mut self.row_groups)
    }
}
