use std::collections::{BTreeMap, BTreeSet};

/// Stands for the count of a cell's missing inputs, once one of them will never come.
const GIVEN_UP: u32 = u32::MAX;

/// Rows that were opened together. A slot is a row's index in its set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RowSetId(u64);

#[derive(Clone, Debug)]
pub struct ColumnNode {
    /// A set of rows has the columns of one level.
    pub level: usize,
    /// Distinct indices of other columns of its level, with no cycle.
    pub depends_on: Vec<usize>,
    /// Its ready cells are held back until no more of their set can become ready, and come in order.
    pub takes_whole_set: bool,
}

/// Cells whose inputs all exist, and that no task has yet.
#[derive(Clone, Copy, Debug)]
pub struct ReadyRows<'a> {
    pub set: RowSetId,
    pub column: usize,
    pub slots: &'a [u32],
}

/// Knows which cells are ready. Each cell ends exactly once: complete, failed, or given up with its row.
#[derive(Debug)]
pub struct CompletionTracker {
    /// By level, then column. The columns of other levels are given up from the start.
    input_counts: Vec<Vec<u32>>,
    dependents: Vec<Vec<usize>>,
    takes_whole_set: Vec<bool>,
    unfinished_by_column: Vec<u64>,
    sets: BTreeMap<RowSetId, RowSet>,
    frontier: BTreeSet<(RowSetId, usize)>,
    ended_rows: Vec<(RowSetId, u32)>,
    opened: u64,
}

#[derive(Debug)]
struct RowSet {
    /// By row, then column.
    missing_inputs: Vec<u32>,
    dropped: Vec<bool>,
    ready: Vec<Vec<u32>>,
    /// By column, the cells that may yet become ready.
    awaited: Vec<u32>,
    /// By row.
    unfinished_cells: Vec<u32>,
    unfinished_rows: u32,
}

impl RowSet {
    /// Notes that a cell of `column` is ready or given up. Says whether the column has cells to hand out.
    fn stop_awaiting(&mut self, column: usize, takes_whole_set: &[bool]) -> bool {
        self.awaited[column] -= 1;
        if takes_whole_set[column] {
            if self.awaited[column] > 0 {
                return false;
            }
            self.ready[column].sort_unstable();
        }
        !self.ready[column].is_empty()
    }
}

impl CompletionTracker {
    pub fn new(columns: &[ColumnNode]) -> Self {
        let mut dependents = vec![Vec::new(); columns.len()];
        for (column, node) in columns.iter().enumerate() {
            node.depends_on
                .iter()
                .for_each(|&input| dependents[input].push(column));
        }
        let levels = columns.iter().map(|node| node.level + 1).max().unwrap_or(1);
        let input_counts = |level| {
            let count = |node: &ColumnNode| {
                if node.level == level {
                    node.depends_on.len() as u32
                } else {
                    GIVEN_UP
                }
            };
            columns.iter().map(count).collect()
        };
        Self {
            input_counts: (0..levels).map(input_counts).collect(),
            ended_rows: Vec::new(),
            dependents,
            takes_whole_set: columns.iter().map(|node| node.takes_whole_set).collect(),
            unfinished_by_column: vec![0; columns.len()],
            sets: BTreeMap::new(),
            frontier: BTreeSet::new(),
            opened: 0,
        }
    }

    pub fn open(&mut self, level: usize, rows: u32) -> RowSetId {
        let id = RowSetId(self.opened);
        self.opened += 1;
        let input_counts = &self.input_counts[level];
        let (mut ready, mut cells) = (vec![Vec::new(); input_counts.len()], 0);
        for (column, &inputs) in input_counts
            .iter()
            .enumerate()
            .filter(|(_, inputs)| **inputs != GIVEN_UP)
        {
            cells += 1;
            self.unfinished_by_column[column] += u64::from(rows);
            if inputs == 0 {
                ready[column].extend(0..rows);
                self.frontier.insert((id, column));
            }
        }
        let set = RowSet {
            missing_inputs: input_counts.repeat(rows as usize),
            dropped: vec![false; rows as usize],
            unfinished_cells: vec![cells; rows as usize],
            unfinished_rows: rows,
            awaited: vec![rows; input_counts.len()],
            ready,
        };
        self.sets.insert(id, set);
        id
    }

    pub fn ready_frontier(&self) -> impl Iterator<Item = ReadyRows<'_>> {
        self.frontier.iter().filter_map(|&(set, column)| {
            Some(ReadyRows {
                set,
                column,
                slots: &self.sets.get(&set)?.ready[column],
            })
        })
    }

    /// Every cell of the frontier now has a task.
    pub fn mark_enqueued(&mut self) {
        while let Some((id, column)) = self.frontier.pop_first() {
            if let Some(set) = self.sets.get_mut(&id) {
                set.ready[column].clear();
            }
        }
    }

    /// Ends these cells. Dependents become ready, unless their row was dropped.
    pub fn mark_complete(
        &mut self,
        id: RowSetId,
        column: usize,
        slots: impl IntoIterator<Item = u32>,
    ) {
        let Some(set) = self.sets.get_mut(&id) else {
            return;
        };
        let width = self.dependents.len();
        for slot in slots {
            set.unfinished_cells[slot as usize] -= 1;
            if set.unfinished_cells[slot as usize] == 0 {
                set.unfinished_rows -= 1;
                self.ended_rows.push((id, slot));
            }
            self.unfinished_by_column[column] -= 1;
            if set.dropped[slot as usize] {
                continue;
            }
            for &dependent in &self.dependents[column] {
                let missing = &mut set.missing_inputs[slot as usize * width + dependent];
                if *missing == GIVEN_UP {
                    continue;
                }
                *missing -= 1;
                if *missing == 0 {
                    set.ready[dependent].push(slot);
                    if set.stop_awaiting(dependent, &self.takes_whole_set) {
                        self.frontier.insert((id, dependent));
                    }
                }
            }
        }
        if set.unfinished_rows == 0 {
            self.sets.remove(&id);
        }
    }

    /// Ends a cell without a value, and gives up all that depend on it. The rest of its row goes on.
    pub fn mark_missing(&mut self, id: RowSetId, column: usize, slot: u32) {
        if let Some(set) = self
            .sets
            .get_mut(&id)
            .filter(|set| !set.dropped[slot as usize])
        {
            let row = slot as usize * self.dependents.len();
            let mut unreachable = self.dependents[column].clone();
            while let Some(column) = unreachable.pop() {
                if std::mem::replace(&mut set.missing_inputs[row + column], GIVEN_UP) != GIVEN_UP {
                    set.unfinished_cells[slot as usize] -= 1;
                    self.unfinished_by_column[column] -= 1;
                    unreachable.extend(&self.dependents[column]);
                    if set.stop_awaiting(column, &self.takes_whole_set) {
                        self.frontier.insert((id, column));
                    }
                }
            }
        }
        self.mark_complete(id, column, [slot]);
    }

    /// Gives up the row's cells that are not yet ready, and says whether the row was still wanted.
    /// Those that are ready or running still end through [`Self::mark_complete`].
    pub fn mark_dropped(&mut self, id: RowSetId, slot: u32) -> bool {
        let Some(set) = self
            .sets
            .get_mut(&id)
            .filter(|set| !set.dropped[slot as usize])
        else {
            return false;
        };
        set.dropped[slot as usize] = true;
        let width = self.dependents.len();
        for column in 0..width {
            let missing = set.missing_inputs[slot as usize * width + column];
            if missing > 0 && missing != GIVEN_UP {
                set.unfinished_cells[slot as usize] -= 1;
                self.unfinished_by_column[column] -= 1;
                if set.stop_awaiting(column, &self.takes_whole_set) {
                    self.frontier.insert((id, column));
                }
            }
        }
        true
    }

    /// The rows whose last cell has ended since the last call.
    pub fn take_ended_rows(&mut self) -> Vec<(RowSetId, u32)> {
        std::mem::take(&mut self.ended_rows)
    }

    /// Whether a row has ended, or a cell has become ready, and is yet to be taken.
    pub fn has_news(&self) -> bool {
        !self.ended_rows.is_empty() || !self.frontier.is_empty()
    }

    /// By slot; empty once the set is finished.
    pub fn dropped(&self, id: RowSetId) -> &[bool] {
        self.sets.get(&id).map_or(&[], |set| &set.dropped)
    }

    pub fn is_finished(&self, id: RowSetId) -> bool {
        !self.sets.contains_key(&id)
    }

    /// Cells of open rows that are waiting, queued or running.
    pub fn unfinished(&self, column: usize) -> u64 {
        self.unfinished_by_column[column]
    }
}
