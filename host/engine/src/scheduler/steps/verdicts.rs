//! Acting on what a step's cell says of its row.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use warpline_core::storage::IoContext;
use warpline_core::{RowKey, ValueRef};
use warpline_gateway::TaskCalls;
use warpline_plan::Role;
use warpline_store::Event;
use warpline_task_admission::RowSetId;

use crate::outcome::Stop;
use crate::scheduler::set::{Family, Fate};
use crate::scheduler::steps::{Distinct, Steps, child_of, set_of};
use crate::scheduler::task::{RowSet, Work};
use crate::scheduler::turns::Undecided;

impl Steps<'_> {
    /// Acts on the cells that a task has made, which take so many `bytes`.
    pub(in crate::scheduler) fn complete(
        &mut self,
        work: &Work,
        slots: Vec<u32>,
        bytes: u64,
        calls: &TaskCalls,
    ) {
        let (id, column) = (work.set.id, &*work.column);
        self.rooms[column.level]
            .window
            .measure(column.index_in_level, slots.len() as u64, bytes);
        let open = set_of(&mut self.sets, id);
        open.bytes += bytes;
        if column.calls_model && self.plan.has_steps() {
            for &slot in &slots {
                let tokens = &mut open.rows[slot as usize].tokens;
                let usage = calls.usage(work.row(slot)).unwrap_or_default();
                *tokens =
                    (tokens.saturating_add(usage.input_tokens)).saturating_add(usage.output_tokens);
            }
        }
        let cell = |slot: u32| work.set.table.row(slot as usize).value(column.first_output);
        match column.role {
            Role::Column | Role::Item | Role::Collect => {
                self.tracker.mark_complete(id, column.index, slots)
            }
            Role::Keep => slots.into_iter().for_each(|slot| match cell(slot) {
                Some(ValueRef::Bool(true)) => self.pass(id, column.index, slot),
                _ => self.filter(id, column.index, slot, None),
            }),
            Role::Distinct(_) => slots
                .into_iter()
                .for_each(|slot| self.join_line(id, column.index, slot)),
            Role::Expand { children: level } => {
                slots.into_iter().for_each(|slot| match cell(slot) {
                    Some(ValueRef::Int(children)) => {
                        self.expand(id, column.index, slot, level, children as u32)
                    }
                    _ => self.expand(id, column.index, slot, level, 0),
                })
            }
        }
    }

    fn pass(&mut self, id: RowSetId, column: usize, slot: u32) {
        self.note_passed(column, 1);
        self.tracker.mark_complete(id, column, [slot]);
    }

    fn note_passed(&mut self, column: usize, rows_out: u32) {
        let step = self.plan.nodes[column].step;
        self.counts[step].add(1, rows_out);
        self.draws
            .iter_mut()
            .for_each(|draws| draws.note_passed(step));
    }

    fn filter(&mut self, id: RowSetId, column: usize, slot: u32, duplicate_of: Option<RowKey>) {
        let (node, open) = (&self.plan.nodes[column], set_of(&mut self.sets, id));
        open.decide(slot, Fate::Filtered);
        let (row, tokens) = (open.set.row(slot), open.rows[slot as usize].tokens);
        self.counts[node.step].add(1, 0);
        // A parent goes on without the children that it would collect.
        if let Some(draws) = self
            .draws
            .as_mut()
            .filter(|_| !self.plan.is_collected(node.level))
        {
            self.news.stop = self
                .news
                .stop
                .take()
                .or(draws.note_filtered(row, node.step));
        }
        self.note(
            id,
            slot,
            node.step,
            Event::Filtered {
                tokens,
                duplicate_of,
            },
        );
        self.give_up(id, column, slot);
    }

    fn expand(&mut self, id: RowSetId, column: usize, slot: u32, level: usize, children: u32) {
        let row = self.sets[&id].set.row(slot);
        self.leave_lines(level, row, None);
        if children == 0 && !self.plan.is_collected(level) {
            return self.filter(id, column, slot, None);
        }
        self.note_passed(column, children);
        self.note(
            id,
            slot,
            self.plan.nodes[column].step,
            Event::Expanded { children },
        );
        set_of(&mut self.sets, id).families.insert(
            slot,
            Family {
                column,
                children,
                ..Family::default()
            },
        );
        match children {
            0 => self.end_children(level, id, slot, 0),
            _ => self.queue_children(level, id, slot, child_of(row, 0), children),
        }
    }

    fn join_line(&mut self, id: RowSetId, column: usize, slot: u32) {
        let (node, open) = (&self.plan.nodes[column], &self.sets[&id]);
        let (set, tokens) = (open.set.clone(), open.rows[slot as usize].tokens);
        if self.rules.is_shard {
            let fingerprint = fingerprint(&set, slot, node.first_column).into();
            self.note(
                id,
                slot,
                node.step,
                Event::Compared {
                    fingerprint,
                    tokens,
                },
            );
        }
        match self
            .distincts
            .iter_mut()
            .find(|distinct| distinct.column == column)
        {
            Some(distinct) => {
                distinct.line.arrive(set.row(slot), id, slot);
                self.rooms[node.level].working -= u64::from(!set.has_first_draws());
            }
            None => self.pass(id, column, slot),
        }
    }

    /// Decides about the rows whose turn has come at one `distinct`.
    pub(super) fn take_turns(&mut self, distinct: usize) {
        let column = self.distincts[distinct].column;
        let node = &self.plan.nodes[column];
        while let Some((id, slot, undecided)) = self.distincts[distinct].line.next() {
            let (set, Distinct { index, line, .. }) =
                (&self.sets[&id].set, &mut self.distincts[distinct]);
            self.rooms[node.level].working += u64::from(!set.has_first_draws());
            if let Some(cause) = undecided {
                self.leave_undecided(id, column, slot, cause);
                continue;
            }
            let fingerprint = BASE64_STANDARD.decode(fingerprint(set, slot, node.first_column));
            let earlier = fingerprint
                .map_err(io::Error::other)
                .and_then(|fingerprint| index.add(set.row(slot), &fingerprint));
            match earlier.cannot("keep the index of a `distinct` in", &self.rules.folder) {
                Ok(None) => self.pass(id, column, slot),
                Ok(earlier) => self.filter(id, column, slot, earlier),
                Err(error) => {
                    // Back in the line, the row blocks those behind it as it ends.
                    line.expect(set.row(slot));
                    self.news.stop = Some(Stop::Fatal(error.into()));
                    self.leave_undecided(id, column, slot, Undecided::Unfinished);
                }
            }
        }
    }
}

fn fingerprint(set: &RowSet, slot: u32, position: usize) -> &str {
    let cell = set.table.row(slot as usize).value(position);
    cell.and_then(ValueRef::as_str).unwrap_or_default()
}
