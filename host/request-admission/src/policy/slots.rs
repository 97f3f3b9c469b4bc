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
    known_good_before_burst: u32,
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
    /// What the last refusal cost in waiting.
    pause: Duration,
    /// How many were in flight when the provider refused, once the first refusals have settled.
    wall: Option<u32>,
    /// Requests up to this number went out before any cut.
    first_wave: u64,
    /// What is sent up to then goes beside the first wave's excess, so its refusal shows no limit.
    unsettled_until: Instant,
    /// Requests have been accepted again after all were refused.
    pub reopened: bool,
    /// Requests were accepted between the last two refusals.
    interleaved: bool,
    successes_at_cut: u64,
    refused_before_probe: Option<u64>,
    latest: (Mark, u32),
    /// Where measuring a rate would start.
    pub since: Mark,
}

impl Slots {
    pub(super) fn new(known_good: u32, mark: Mark, load: &Load) -> Self {
        Self {
            limit: load.limit,
            known_good,
            known_good_before_burst: known_good,
            step: 1,
            failed_raises: 0,
            raised_at: None,
            climbing: false,
            next_raise: load.now,
            successes_until_raise: 0,
            verdict_time: SHORTEST_GAP,
            closed_since: None,
            served: false,
            pause: Duration::ZERO,
            wall: None,
            first_wave: load.granted,
            unsettled_until: load.now,
            reopened: false,
            interleaved: false,
            successes_at_cut: load.successes,
            refused_before_probe: None,
            latest: (mark, load.in_flight),
            since: mark,
        }
    }

    /// Whether there should have been a slot for the request.
    pub(super) fn had_room_for(&self, ticket: &Ticket) -> bool {
        self.served && ticket.level <= self.wall.unwrap_or(self.latest.1)
    }

    fn tested_raise(&self, ticket: &Ticket) -> bool {
        self.raised_at
            .is_some_and(|at| at <= ticket.sent_at && ticket.sent_at < at + self.verdict_time)
    }

    /// Whether a fixed number of slots can still explain the refusals, this one included.
    pub(super) fn explains(
        &mut self,
        ticket: &Ticket,
        mark: Mark,
        load: &Load,
        new_burst: bool,
    ) -> bool {
        const PLENTY: u64 = 16;
        let (previous, previous_level) =
            std::mem::replace(&mut self.latest, (mark, load.in_flight));
        let accepted = if new_burst {
            mark.accepted_since(previous)
        } else {
            0
        };
        self.interleaved = accepted > 0;
        if previous_level == 0 && accepted > 0 {
            let was_outage = accepted >= PLENTY || (load.in_flight > 1 && !self.reopened);
            if was_outage {
                self.start_over(mark);
            }
            self.reopened = true;
            return was_outage;
        }
        if accepted > 0 {
            self.wall.get_or_insert(previous_level);
        }
        if ticket.number <= self.first_wave {
            // Its replacements may take as long to be refused as it did.
            self.unsettled_until = self
                .unsettled_until
                .max(load.now + (load.now - ticket.sent_at));
        }
        if ticket.sent_at <= self.unsettled_until {
            // Any count so far included this request, and others that have no slot either.
            self.unsettled_until = self.unsettled_until.max(load.now);
            self.start_over(Mark {
                at: self.since.at.max(mark.at),
                ..mark
            });
        }
        let Some(wall) = self.wall else {
            // The first burst's refusals come in any order, so its count is known only at its end.
            if mark.at < self.since.at + self.verdict_time {
                self.since.accepted = mark.accepted;
            }
            return true;
        };
        let since_first = mark.accepted_since(self.since);
        let fell = load.in_flight < wall - wall / 10;
        // A probe may slip in while a reply is on its way, so a rise must last.
        let rose = load.in_flight.min(previous_level) > wall + wall / 10;
        // One request is too few to measure a rate by.
        if !(fell || rose) || since_first < 2 {
            return true;
        }
        let has_stood = since_first >= 3 * (u64::from(wall) + PLENTY);
        if has_stood {
            self.start_over(mark);
            self.reopened = false;
        }
        has_stood
    }

    pub(super) fn start_over(&mut self, mark: Mark) {
        (self.wall, self.since) = (None, mark);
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
            self.known_good_before_burst = self.known_good;
        }
        self.verdict_time = self
            .verdict_time
            .max((load.now - ticket.sent_at) * 2)
            .max(SHORTEST_GAP);
        self.limit = self.limit.min(load.in_flight).max(1);
        (self.step, self.raised_at, self.climbing) = (config.increase_step, None, false);
        if load.in_flight == 0 {
            // An outage says nothing about the number of slots.
            self.known_good = self.known_good.max(self.known_good_before_burst);
            let pause = refusal
                .delay
                .unwrap_or_else(|| self.poll_gap(config, refusal, load.now));
            (self.failed_raises, self.successes_until_raise, self.pause) = (0, 0, Duration::ZERO);
            self.next_raise = load.now + pause + self.verdict_time;
            if refusal.delay.is_some() && !self.reopened {
                // The provider has said when it is back, so there is no need to feel the way from 1.
                self.limit = (self.known_good / 4).max(1);
                self.step = self.limit;
            }
            return Some(pause);
        }
        // Where each refusal costs a pause, trying again is too dear, unless all slots are busy anyway.
        self.pause = refusal.delay.unwrap_or_default();
        let since_last_cut =
            load.successes - std::mem::replace(&mut self.successes_at_cut, load.successes);
        let again =
            self.interleaved && since_last_cut < 2 * u64::from(config.successes_until_increase);
        let beyond_wall = new_burst && self.wall.is_some_and(|wall| ticket.level > wall);
        if self.served && (refusal.delay.is_some() || again || beyond_wall) {
            self.known_good = self.limit;
        }
        if self.limit < self.known_good {
            self.successes_until_raise = 0;
            self.next_raise = load.now
                + (self.verdict_time * 4_u32.pow(self.failed_raises.min(6))).min(LONGEST_WAIT);
        } else {
            self.rest(config, load.now);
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
    fn rest(&mut self, config: &RequestAdmissionConfig, now: Instant) {
        const PAUSES_BETWEEN_PROBES: u32 = 30;
        const MOST_PATIENCE: u64 = 8;
        let cost_of_last =
            |before: u64| (self.latest.0.refused - before).max(u64::from(self.failed_raises));
        let patience = self
            .refused_before_probe
            .map_or(1, cost_of_last)
            .clamp(1, MOST_PATIENCE) as u32;
        self.successes_until_raise = config
            .successes_until_increase
            .saturating_mul(patience)
            .max(self.limit);
        self.next_raise = now + self.verdict_time + self.pause * PAUSES_BETWEEN_PROBES;
        (self.step, self.climbing) = (config.increase_step, false);
    }

    pub(super) fn succeeded(
        &mut self,
        config: &RequestAdmissionConfig,
        ticket: &Ticket,
        now: Instant,
    ) {
        if !self.served && !self.pause.is_zero() && !self.climbing {
            self.known_good = self.limit;
            self.rest(config, now);
        }
        self.served = true;
        self.closed_since = None;
        if self.successes_until_raise == 1 {
            // Beside this reply's replacement, a probe would be refused by a rate as well.
            self.next_raise = self.next_raise.max(now + (now - ticket.sent_at) / 2);
        }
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
        } else if self.limit >= self.known_good {
            self.refused_before_probe = Some(self.latest.0.refused);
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
            self.rest(config, now);
        }
    }
}
