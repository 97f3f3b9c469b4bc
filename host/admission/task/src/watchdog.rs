//! When a run is not worth going on with: too many cells fail, or nothing finishes.

use std::time::Duration;

#[derive(Debug)]
pub struct Watchdog {
    /// `None` where failures never stop the run.
    failure_limit: Option<FailureLimit>,
    tallies: Vec<Tally>,
    patience: Duration,
    cells_ended: u64,
    /// The cells and answers so far, at the last tick.
    progress: u64,
    /// Counted in ticks and not by the clock, which runs on while the process is suspended.
    idle: Duration,
}

/// A run stops once so many cells have failed, if they are also this share of those that started.
#[derive(Clone, Copy, Debug)]
pub struct FailureLimit {
    pub least_failures: u64,
    pub share: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FailureCount {
    pub failed: u64,
    pub started: u64,
}

/// What the run has done by a tick, besides ending cells.
#[derive(Clone, Copy, Debug)]
pub struct Activity {
    /// Answers and pieces of answers, since the run began.
    pub answers: u64,
    /// Work is under way that has limits of its own, such as a plugin or a write.
    pub is_busy: bool,
    /// The wait is no fault, so its time does not count.
    pub is_excused: bool,
}

#[derive(Debug)]
struct Tally {
    calls_model: bool,
    count: FailureCount,
    has_succeeded: bool,
}

impl Watchdog {
    /// `calls_model` says of each column whether it does.
    pub fn new(
        calls_model: impl Iterator<Item = bool>,
        failure_limit: Option<FailureLimit>,
        patience: Duration,
    ) -> Self {
        let tally = |calls_model| Tally {
            calls_model,
            count: FailureCount::default(),
            has_succeeded: false,
        };
        Self {
            failure_limit,
            tallies: calls_model.map(tally).collect(),
            patience,
            cells_ended: 0,
            progress: 0,
            idle: Duration::ZERO,
        }
    }

    /// Forgets the cells of earlier passes, which would hide the failures of this one.
    pub fn begin_pass(&mut self) {
        (self.tallies.iter_mut()).for_each(|tally| tally.count = FailureCount::default());
    }

    /// Only the cells of first draws count, or one hopeless row could stop a run.
    pub fn start_cells(&mut self, column: usize, cells: u64) {
        self.tallies[column].count.started += cells;
    }

    /// Counts a cell as not started after all. Otherwise a failed batch's cells, which wait to run
    /// alone, would hide the failures of those that have.
    pub fn take_back_cell(&mut self, column: usize) {
        let started = &mut self.tallies[column].count.started;
        *started = started.saturating_sub(1);
    }

    pub fn finish_cells(&mut self, column: usize, cells: u64) {
        self.tallies[column].has_succeeded |= cells > 0;
        self.cells_ended += cells;
    }

    /// Counts cells that are left to the next pass, which is progress and neither success nor failure.
    pub fn park_cells(&mut self, cells: u64) {
        self.cells_ended += cells;
    }

    /// Gives the count that has passed the limit, if one has.
    ///
    /// Failures count against started cells, not finished ones, because refusals come back sooner than
    /// answers. Local cells are left out, since thousands start at once and would hide any failure. But
    /// a column of any kind that has never succeeded is judged alone: every row needs it.
    pub fn fail_cell(&mut self, column: usize, is_first_draw: bool) -> Option<FailureCount> {
        self.cells_ended += 1;
        self.tallies[column].count.failed += u64::from(is_first_draw);
        let (limit, own) = (self.failure_limit?, &self.tallies[column]);
        let mut overall = FailureCount::default();
        for Tally { count, .. } in self.tallies.iter().filter(|tally| tally.calls_model) {
            overall.failed += count.failed;
            overall.started += count.started;
        }
        let alone = (!own.has_succeeded).then_some(own.count);
        alone.into_iter().chain([overall]).find(|count| {
            count.failed >= limit.least_failures
                && count.failed as f64 >= limit.share * count.started as f64
        })
    }

    /// Books one tick of this `length`. Gives the run's patience, once that has run out.
    pub fn tick(&mut self, length: Duration, activity: Activity) -> Option<Duration> {
        let progress = self.cells_ended + activity.answers;
        if progress != self.progress || activity.is_busy {
            (self.progress, self.idle) = (progress, Duration::ZERO);
        } else if !activity.is_excused {
            self.idle += length;
        }
        (self.idle >= self.patience).then_some(self.patience)
    }
}
