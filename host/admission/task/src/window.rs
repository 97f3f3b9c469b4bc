//! The row window: how many rows may be held in memory, counted in bytes and in row groups.
//!
//! Rows open and are written in segments, which are neighbouring rows of one row group. Small rows make
//! one segment of a whole row group, and large ones many.

/// What the rows that are held may take, once all their cells are made.
const WINDOW_BYTES: u64 = 256 << 20;
const SEGMENT_BYTES: u64 = 8 << 20;
/// The most rows in a segment, until every column has shown how large its cells are.
const TRIAL_ROWS: u64 = 64;
/// A column's size is the mean over about this many of its latest cells.
const REMEMBERED_CELLS: u64 = 2000;

/// How many tasks fit in the window's memory while they wait with a request of this size. Each holds its
/// row, its conversation and a copy of that as the request.
pub fn waiting_tasks_that_fit(request_bytes: u64) -> u64 {
    const TASK_BYTES: u64 = 16 << 10;
    WINDOW_BYTES / request_bytes.saturating_mul(3).saturating_add(TASK_BYTES)
}

#[derive(Clone, Copy, Debug)]
pub struct WindowLimits {
    pub first_groups: u64,
    pub most_groups: u64,
    /// So many rows may open whatever their size, since the endpoints need them to stay busy.
    pub least_rows: u64,
}

/// What is known of the size of one column's cells.
#[derive(Clone, Copy, Debug)]
pub struct ColumnSize {
    expected_bytes: u64,
    is_immediate: bool,
    cells: u64,
    bytes: u64,
}

impl ColumnSize {
    /// `is_immediate` is for a column that waits for no server, nor for a column that does. It fills
    /// every open row at once, so it must be measured before many rows open.
    pub fn new(expected_bytes: u64, is_immediate: bool) -> Self {
        Self {
            expected_bytes,
            is_immediate,
            cells: 0,
            bytes: 0,
        }
    }

    /// For bytes that are never measured.
    pub fn fixed(bytes: u64) -> Self {
        Self {
            cells: 1,
            ..Self::new(bytes, false)
        }
    }

    fn cell_bytes(&self) -> u64 {
        (self.bytes / self.cells.max(1)).max(self.expected_bytes)
    }
}

#[derive(Debug)]
pub struct RowWindow {
    limits: WindowLimits,
    target_groups: u64,
    sizes: Vec<ColumnSize>,
    row_bytes: u64,
    /// The columns that have no measured cell, and the immediate ones among them.
    unmeasured: (usize, usize),
    held_rows: u64,
    held_groups: u64,
    keeps_groups_whole: bool,
}

impl RowWindow {
    pub fn new(limits: WindowLimits, sizes: Vec<ColumnSize>) -> Self {
        Self {
            limits,
            target_groups: limits.first_groups,
            row_bytes: sizes.iter().map(ColumnSize::cell_bytes).sum(),
            unmeasured: (
                sizes.iter().filter(|size| size.cells == 0).count(),
                sizes.iter().filter(|size| size.is_immediate).count(),
            ),
            sizes,
            held_rows: 0,
            held_groups: 0,
            keeps_groups_whole: false,
        }
    }

    /// Makes each row group one segment however large its rows are, for a column that takes them together.
    #[must_use]
    pub fn keeping_groups_whole(self, keeps_groups_whole: bool) -> Self {
        Self {
            keeps_groups_whole,
            ..self
        }
    }

    /// Opens a segment from the `rows_left` of a row group, if there is room, and gives its rows.
    pub fn open(&mut self, rows_left: u64, begins_group: bool) -> Option<u64> {
        if begins_group && self.held_groups >= self.target_groups {
            return None;
        }
        let rows = self.segment_that_fits(rows_left)?;
        self.hold(rows);
        self.held_groups += u64::from(begins_group);
        Some(rows)
    }

    /// Counts rows that open whether or not they fit.
    pub fn hold(&mut self, rows: u64) {
        self.held_rows += rows;
    }

    /// Takes back rows that have left memory.
    pub fn release(&mut self, rows: u64, ends_group: bool) {
        self.held_rows -= rows;
        self.held_groups -= u64::from(ends_group);
    }

    /// Allows one more row group, of these `rows`, if only their number keeps it out. Gives the new target.
    pub fn grow(&mut self, rows: u64) -> Option<u64> {
        let is_worth_it = self.held_groups >= self.target_groups
            && self.target_groups < self.limits.most_groups
            && self.segment_that_fits(rows).is_some();
        self.target_groups += u64::from(is_worth_it);
        is_worth_it.then_some(self.target_groups)
    }

    pub fn measure(&mut self, column: usize, cells: u64, bytes: u64) {
        let size = &mut self.sizes[column];
        if size.cells == 0 && cells > 0 {
            self.unmeasured.0 -= 1;
            self.unmeasured.1 -= usize::from(size.is_immediate);
        }
        self.row_bytes -= size.cell_bytes();
        if size.cells >= REMEMBERED_CELLS {
            (size.cells, size.bytes) = (size.cells / 2, size.bytes / 2);
        }
        size.cells += cells;
        size.bytes += bytes;
        self.row_bytes += size.cell_bytes();
    }

    /// Where rows have turned out larger than they seemed when they opened: how many of the `open`
    /// ones may be worked on, beside the finished ones that wait to be written.
    pub fn rows_to_work_on(&self, open: u64) -> Option<u64> {
        let fitting = (WINDOW_BYTES / self.row_bytes.max(1)).max(self.limits.least_rows);
        (self.held_rows > fitting).then(|| fitting.saturating_sub(self.held_rows - open))
    }

    /// What a finished row is expected to take.
    pub fn row_bytes(&self) -> u64 {
        self.row_bytes
    }

    pub fn held_groups(&self) -> u64 {
        self.held_groups
    }

    /// How many of `rows_left` could open together now.
    pub fn segment_that_fits(&self, rows_left: u64) -> Option<u64> {
        let (unmeasured, unmeasured_immediate) = self.unmeasured;
        let most_rows = if unmeasured > 0 { TRIAL_ROWS } else { u64::MAX };
        let rows = match self.keeps_groups_whole {
            true => rows_left,
            false => ((SEGMENT_BYTES / self.row_bytes.max(1)).clamp(1, most_rows)).min(rows_left),
        };
        let fits = self.held_rows < self.limits.least_rows
            || (self.held_rows + rows).saturating_mul(self.row_bytes) <= WINDOW_BYTES;
        (self.held_rows == 0 || fits && unmeasured_immediate == 0).then_some(rows)
    }
}
