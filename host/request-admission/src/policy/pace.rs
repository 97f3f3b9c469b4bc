//! The theory that the provider takes only so many requests a second, and does not say how many.

use std::time::Duration;

use tokio::time::Instant;

use super::Ticket;
use super::tally::Mark;
use crate::bucket::Bucket;

/// The pace starts this far below the measured rate, and then rises ever faster until a refusal.
const MARGIN: f64 = 0.03;

/// Enough requests to measure a rate to a few percent.
const ENOUGH: u64 = 32;

pub(super) struct Pace {
    measured: f64,
    bucket: Bucket,
    sent_since_cut: f64,
    /// After this many requests the pace is back at the measured rate.
    lap: f64,
    /// So many go at twice the pace, since the provider's bucket filled during a pause.
    catching_up: f64,
    /// The rate is measured from the older mark. The newer takes its place once it is old enough.
    marks: [Mark; 2],
    pub since: Mark,
    /// The highest rate that was measured.
    best: f64,
    /// A refusal was forgiven since the last cut.
    pub saw_chance: bool,
    cut_at: Instant,
    suspect_level: u32,
    sent_at_suspect_level: u32,
    refusals_at_suspect_level: u32,
}

impl Pace {
    pub(super) fn new(since: Mark, mark: Mark, now: Instant, pause: Duration) -> Self {
        let mut pace = Self {
            measured: 0.0,
            bucket: Bucket::even(1.0, now),
            sent_since_cut: 0.0,
            lap: 0.0,
            catching_up: 0.0,
            marks: [since; 2],
            since,
            best: 0.0,
            saw_chance: false,
            cut_at: now,
            suspect_level: u32::MAX,
            sent_at_suspect_level: 0,
            refusals_at_suspect_level: 0,
        };
        pace.cut(mark, now, pause);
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
        self.set_speed(ticket.sent_at);
    }

    /// Whether refusals have gone on so far below a rate that was accepted that no rate explains them.
    pub(super) fn is_futile(&self) -> bool {
        self.measured < self.best / 5.0
    }

    /// Whether a rate limiter gains next to nothing in this time.
    pub(super) fn is_brief(&self, time: Duration) -> bool {
        time.as_secs_f64() * self.measured < 0.1
    }

    /// Whether the pace has risen so far that the limit must be gone.
    pub(super) fn is_outrun(&self) -> bool {
        self.bucket.per_second > self.measured * 1000.0
    }

    fn set_speed(&mut self, now: Instant) {
        const QUICKEST_DOUBLING: Duration = Duration::from_millis(700);
        let laps = self.sent_since_cut / self.lap;
        let least = if self.sent_since_cut < self.catching_up {
            2.0
        } else {
            0.0
        };
        let most = (now - self.cut_at)
            .div_duration_f64(QUICKEST_DOUBLING)
            .min(10.0)
            .exp2();
        self.bucket.per_second =
            self.measured * (MARGIN * (laps * laps - 1.0)).exp().min(most).max(least);
        self.bucket.capacity = Bucket::least_capacity(self.bucket.per_second);
    }

    /// Lets another request take a refused one's place at once.
    pub(super) fn refund(&mut self, now: Instant) {
        self.bucket.take(-1.0, now);
        self.saw_chance = true;
    }

    pub(super) fn cut(&mut self, mark: Mark, now: Instant, pause: Duration) {
        const LONG_ENOUGH: Duration = Duration::from_millis(500);
        // A spell without demand makes the rate look lower than it is.
        const DEEPEST_CUT: f64 = 0.5;
        const FAR_TOO_SLOW: f64 = 4.0;
        const EARLY_CUT: f64 = 0.65;

        let [_, newer] = self.marks;
        if mark.accepted_since(newer) >= ENOUGH && mark.at - newer.at >= LONG_ENOUGH {
            self.marks = [newer, mark];
        }
        let [older, _] = self.marks;
        if self.is_early() {
            // The measurement was wrong, or is out of date.
            self.measured *= EARLY_CUT;
            self.marks = [mark; 2];
        } else {
            self.measured = mark.rate_since(older).max(self.measured * DEEPEST_CUT);
            if self.sent_since_cut > self.lap * FAR_TOO_SLOW {
                // The provider's bucket overflowed, so the rate is higher than what it accepted.
                self.marks = [mark; 2];
            }
            // A rough measurement is tested soon.
            let sample = mark.accepted_since(self.marks[0]).max(2) as f64;
            self.lap = (sample + 2.0).min((self.measured / 4.0).max(24.0));
        }
        self.sent_since_cut = 0.0;
        self.catching_up = self.measured * pause.as_secs_f64().min(1.0);
        (self.cut_at, self.saw_chance) = (now, false);
        self.best = self.best.max(self.measured);
        self.set_speed(now);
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
