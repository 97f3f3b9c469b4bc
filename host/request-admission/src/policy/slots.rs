//! The theory that the provider takes only so many requests at once.

use std::time::Duration;

use tokio::time::Instant;

use super::tally::Mark;
use super::{Load, Refusal, Ticket};
use crate::config::{LONGEST_WAIT, RequestAdmissionConfig};

const SHORTEST_GAP: Duration = Duration::from_millis(5);

pub(super) struct Slots {
    pub limit: u32,
    /// Up to here the limit returns quickly. Beyond, it probes rarely.
    known_good: u32,
    step: u32,
    failed_raises: u32,
    raised_at: Option<Instant>,
    /// The last raise was one of a series, each of which doubles the step.
    climbing: bool,
    next_raise: Instant,
    successes_until_raise: u32,
    /// A request that is not refused within this time has been accepted.
    verdict_time: Duration,
    /// Since when every request has been refused.
    closed_since: Option<Instant>,
    served: bool,
    wall: Wall,
    latest: (Mark, u32),
    /// Where measuring a rate would start.
    pub since: Mark,
}

/// How many were in flight when the provider refused.
#[derive(Clone, Copy)]
enum Wall {
    Settling { after_closure: bool },
    At(u32),
}

impl Slots {
    pub(super) fn new(known_good: u32, mark: Mark, load: &Load) -> Self {
        Self {
            limit: load.limit,
            known_good,
            step: 1,
            failed_raises: 0,
            raised_at: None,
            climbing: false,
            next_raise: load.now,
            successes_until_raise: 0,
            verdict_time: SHORTEST_GAP,
            closed_since: None,
            served: false,
            wall: Wall::Settling {
                after_closure: false,
            },
            latest: (mark, load.in_flight),
            since: mark,
        }
    }

    /// Whether the request went out with a raise that nothing had yet vouched for.
    pub(super) fn was_probe(&self, ticket: &Ticket) -> bool {
        self.tested_raise(ticket) && self.limit > self.known_good
    }

    fn tested_raise(&self, ticket: &Ticket) -> bool {
        self.raised_at
            .is_some_and(|at| at <= ticket.sent_at && ticket.sent_at < at + self.verdict_time)
    }

    /// Whether a fixed number of slots can still explain the refusals, this one included.
    pub(super) fn explains(&mut self, mark: Mark, load: &Load, new_burst: bool) -> bool {
        const PLENTY: u64 = 16;
        let (previous, previous_level) =
            std::mem::replace(&mut self.latest, (mark, load.in_flight));
        let accepted = if new_burst {
            mark.accepted_since(previous)
        } else {
            0
        };
        if let Wall::Settling { after_closure } = self.wall {
            if accepted == 0 {
                self.since.accepted = mark.accepted;
                return true;
            }
            if previous_level == 0 {
                let was_outage = accepted >= PLENTY || (load.in_flight > 1 && !after_closure);
                if was_outage {
                    self.start_over(mark);
                }
                return was_outage;
            }
            self.wall = Wall::At(previous_level);
        }
        matches!(self.wall, Wall::At(wall) if wall.abs_diff(load.in_flight) <= wall / 10)
    }

    pub(super) fn start_over(&mut self, mark: Mark) {
        self.wall = Wall::Settling {
            after_closure: true,
        };
        self.since = mark;
    }

    /// Goes to the number still in flight. Returns a pause if that is none.
    pub(super) fn cut(
        &mut self,
        config: &RequestAdmissionConfig,
        ticket: &Ticket,
        load: &Load,
        refusal: Refusal,
        new_burst: bool,
    ) -> Option<Duration> {
        if new_burst {
            self.failed_raises = if self.tested_raise(ticket) {
                self.failed_raises.saturating_add(1)
            } else {
                0
            };
            self.verdict_time /= 2;
        }
        self.verdict_time = self
            .verdict_time
            .max((load.now - ticket.sent_at) * 2)
            .max(SHORTEST_GAP);
        self.limit = self.limit.min(load.in_flight).max(1);
        (self.step, self.raised_at, self.climbing) = (config.increase_step, None, false);
        if load.in_flight == 0 {
            let pause = refusal
                .delay
                .unwrap_or_else(|| self.poll_gap(config, refusal, load.now));
            (self.failed_raises, self.successes_until_raise) = (0, 0);
            self.next_raise = load.now + pause + self.verdict_time;
            return Some(pause);
        }
        // Where each refusal costs a pause, trying again is too dear.
        if refusal.delay.is_some() || (self.failed_raises >= 2 && self.served) {
            self.known_good = self.limit;
        }
        if self.limit < self.known_good {
            self.successes_until_raise = 0;
            self.next_raise = load.now
                + (self.verdict_time * 4_u32.pow(self.failed_raises.min(6))).min(LONGEST_WAIT);
        } else {
            self.rest(config, load.now, refusal.delay.unwrap_or_default());
        }
        None
    }

    /// The longer a provider has refused everything, the less often it is asked.
    fn poll_gap(
        &mut self,
        config: &RequestAdmissionConfig,
        refusal: Refusal,
        now: Instant,
    ) -> Duration {
        const BRISK: Duration = Duration::from_millis(250);
        // These requests run out of retries and back off by themselves.
        const AFTER_OVERLOAD: Duration = Duration::from_millis(100);
        let closed_for = now - *self.closed_since.get_or_insert(now);
        let longest = if refusal.overload {
            AFTER_OVERLOAD
        } else {
            config.cooldown
        };
        closed_for
            .min(BRISK)
            .max(closed_for / 8)
            .min(longest)
            .max(SHORTEST_GAP)
    }

    /// Spaces probes so that they cost a few percent at most, in refusals and in pauses.
    fn rest(&mut self, config: &RequestAdmissionConfig, now: Instant, pause: Duration) {
        const PAUSES_BETWEEN_PROBES: u32 = 30;
        let patience = 1 << self.failed_raises.saturating_sub(1).min(3);
        self.successes_until_raise = config.successes_until_increase.saturating_mul(patience);
        self.next_raise = now + self.verdict_time + pause * PAUSES_BETWEEN_PROBES;
        (self.step, self.climbing) = (config.increase_step, false);
    }

    pub(super) fn succeeded(&mut self) {
        self.served = true;
        self.closed_since = None;
        self.successes_until_raise = self.successes_until_raise.saturating_sub(1);
    }

    pub(super) fn raise_at(&self) -> Option<Instant> {
        (self.successes_until_raise == 0).then_some(self.next_raise)
    }

    pub(super) fn raise(&mut self, config: &RequestAdmissionConfig, maximum: u32, now: Instant) {
        if self.raised_at.is_some() {
            self.known_good = self.known_good.max(self.limit);
            self.failed_raises = 0;
        }
        if self.climbing {
            self.step = self.step.saturating_mul(2);
        }
        let target = if self.limit < self.known_good {
            self.known_good
        } else {
            maximum
        };
        self.limit = self.limit.saturating_add(self.step).min(target);
        (self.raised_at, self.climbing) = (Some(now), true);
        self.next_raise = now + self.verdict_time;
        if self.limit == self.known_good && self.limit < maximum {
            self.rest(config, now, Duration::ZERO);
        }
    }
}
