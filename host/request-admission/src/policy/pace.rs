//! The theory that the provider takes only so many requests a second, and does not say how many.

use std::time::Duration;

use tokio::time::Instant;

use super::Ticket;
use super::tally::Mark;
use crate::bucket::Bucket;

/// The pace starts this far below the measured rate, and then rises ever faster until a refusal.
const MARGIN: f64 = 0.04;

/// Enough requests to measure a rate to a few percent.
const ENOUGH: u64 = 32;

pub(super) struct Pace {
    measured: f64,
    bucket: Bucket,
    sent_since_cut: f64,
    /// After this many requests the pace is back at the measured rate.
    lap: f64,
    /// The rate is measured from the older mark. The newer takes its place once it is old enough.
    marks: [Mark; 2],
    pub since: Mark,
    /// Cuts in a row that came although the pace was below the measured rate.
    pub early_cuts: u32,
    suspect_level: u32,
    sent_at_suspect_level: u32,
    refusals_at_suspect_level: u32,
}

impl Pace {
    pub(super) fn new(since: Mark, mark: Mark, now: Instant) -> Self {
        let mut pace = Self {
            measured: 0.0,
            bucket: Bucket::even(1.0, now),
            sent_since_cut: 0.0,
            lap: 0.0,
            marks: [since; 2],
            since,
            early_cuts: 0,
            suspect_level: u32::MAX,
            sent_at_suspect_level: 0,
            refusals_at_suspect_level: 0,
        };
        pace.cut(mark, now);
        pace
    }

    pub(super) fn ready_at(&self) -> Instant {
        self.bucket.ready_at(1.0)
    }

    /// Whether the pace is still below the measured rate.
    pub(super) fn is_early(&self) -> bool {
        self.sent_since_cut < self.lap
    }

    pub(super) fn granted(&mut self, ticket: &Ticket) {
        self.bucket.take(1.0, ticket.sent_at);
        self.sent_since_cut += 1.0;
        self.sent_at_suspect_level += u32::from(ticket.level >= self.suspect_level);
        self.set_speed();
    }

    /// Whether the pace has risen so far that the limit must be gone.
    pub(super) fn is_outrun(&self) -> bool {
        self.bucket.per_second > self.measured * 1e4
    }

    fn set_speed(&mut self) {
        let laps = self.sent_since_cut / self.lap;
        self.bucket.per_second = self.measured * (MARGIN * (laps * laps - 1.0)).exp();
        self.bucket.capacity = Bucket::least_capacity(self.bucket.per_second);
    }

    /// A refusal by chance says nothing of the rate, so it counts as accepted.
    pub(super) fn overlook(&mut self) {
        for mark in &mut self.marks {
            mark.accepted = mark.accepted.saturating_sub(1);
        }
    }

    pub(super) fn cut(&mut self, mark: Mark, now: Instant) {
        const LONG_ENOUGH: Duration = Duration::from_millis(500);
        // A spell without demand makes the rate look lower than it is.
        const DEEPEST_CUT: f64 = 0.5;
        self.early_cuts = if self.is_early() {
            self.early_cuts + 1
        } else {
            0
        };
        let [_, newer] = self.marks;
        if mark.accepted_since(newer) >= ENOUGH && mark.at - newer.at >= LONG_ENOUGH {
            self.marks = [newer, mark];
        }
        let [older, _] = self.marks;
        self.measured = mark.rate_since(older).max(self.measured * DEEPEST_CUT);
        // A rough measurement is tested soon.
        let sample = mark.accepted_since(older) as f64;
        self.lap = (sample + 2.0).min((self.measured / 4.0).max(24.0));
        self.sent_since_cut = 0.0;
        self.set_speed();
        (self.bucket.level, self.bucket.as_of) = (0.5, now);
    }

    /// Whether requests are refused just when they reach one number in flight, as slots would do.
    pub(super) fn looks_like_slots(&mut self, ticket: &Ticket) -> bool {
        let again = ticket.level >= self.suspect_level
            && self.sent_at_suspect_level <= 1 + ticket.level / 10;
        self.refusals_at_suspect_level = if again {
            self.refusals_at_suspect_level + 1
        } else {
            1
        };
        (self.suspect_level, self.sent_at_suspect_level) = (ticket.level, 0);
        ticket.level > 1 && self.refusals_at_suspect_level >= 3
    }
}
