//! Works out what kind of limit a provider has from the refusals alone.
//!
//! It holds one theory at a time, and drops it when refusals go on that the theory cannot explain:
//! no limit, then slots, then a rate, then chance, which is no limit again with more forgiveness.

use std::time::Duration;

use tokio::time::Instant;

use super::noise::Noise;
use super::pace::Pace;
use super::silent_queue::SilentQueue;
use super::slots::Slots;
use super::tally::{Mark, Tally};
use super::{Load, Refusal, RequestAdmissionPolicy, Ticket};
use crate::config::RequestAdmissionConfig;

/// A wrong belief in more would keep overrunning the limit.
const MOST_CHANCE_BESIDE_A_LIMIT: f64 = 0.15;

pub(super) struct Learned {
    config: RequestAdmissionConfig,
    maximum: u32,
    theory: Theory,
    /// Requests up to this number went out before the last cut.
    last_cut: u64,
    tally: Tally,
    noise: Noise,
    silent_queue: SilentQueue,
}

enum Theory {
    NoLimit,
    Slots(Slots),
    Rate(Pace),
}

impl Theory {
    /// The share of refusals that it puts down to chance.
    fn tolerance(&self) -> f64 {
        match self {
            Self::NoLimit => 0.25,
            Self::Slots(_) | Self::Rate(_) => 0.05,
        }
    }
}

impl Learned {
    pub(super) fn new(config: RequestAdmissionConfig, maximum: u32) -> Self {
        Self {
            config,
            maximum,
            theory: Theory::NoLimit,
            last_cut: 0,
            tally: Tally::default(),
            noise: Noise::new(maximum),
            silent_queue: SilentQueue::new(maximum),
        }
    }

    fn is_chance(&mut self, ticket: &Ticket, load: &Load, refusal: Refusal) -> bool {
        const FULL: f64 = 1.0;
        // Where a limit cannot have eased since the request left, its replacement is a fair test: a
        // limit refuses that too. And a request inside a known limit is seldom refused for it.
        const CHEAP: f64 = 0.25;
        // Being wrong would cost another pause.
        const DEAR: f64 = 5.0;
        let run = self.tally.run;
        let price = match &self.theory {
            Theory::Slots(slots) if !slots.had_room_for(ticket) => None,
            Theory::NoLimit | Theory::Slots(_) if refusal.delay.is_some() => {
                (ticket.level < load.limit).then_some(DEAR)
            }
            Theory::Slots(_) if load.successes == ticket.successes_before => Some(CHEAP),
            Theory::NoLimit if load.successes > 0 && load.successes == ticket.successes_before => {
                Some(FULL / 2.0)
            }
            Theory::NoLimit | Theory::Slots(_) => Some(FULL),
            Theory::Rate(_) if refusal.delay.is_some() => None,
            Theory::Rate(pace) if pace.is_early() => Some(CHEAP),
            Theory::Rate(pace) if !pace.saw_chance || run > 1 => None,
            Theory::Rate(pace) => Some(if pace.is_brief(load.now - ticket.sent_at) {
                CHEAP
            } else {
                FULL
            }),
        };
        price.is_some_and(|price| self.noise.forgive(self.theory.tolerance(), run, price))
    }

    /// The theory to go on with, if this refusal ends the present one.
    fn revise(
        &mut self,
        ticket: &Ticket,
        load: &Load,
        mark: Mark,
        new_burst: bool,
        pause: Duration,
    ) -> Option<Theory> {
        // Below this, asking now and then does as well as pacing, and recovers sooner.
        const SLOWEST_PACE: f64 = 0.3;

        match &mut self.theory {
            Theory::NoLimit => Some(Theory::Slots(Slots::new(load.limit, mark, load))),
            Theory::Slots(slots) => {
                if slots.explains(ticket, mark, load, new_burst) {
                    return None;
                }
                if slots.reopened && mark.rate_since(slots.since) < SLOWEST_PACE {
                    slots.start_over(mark);
                    return None;
                }
                Some(Theory::Rate(Pace::new(slots.since, mark, load.now, pause)))
            }
            Theory::Rate(_) if !new_burst => None,
            Theory::Rate(pace) => {
                pace.cut(mark, load.now, pause);
                pace.is_futile().then(|| {
                    self.noise.expect(mark.refused_share_since(pace.since));
                    Theory::NoLimit
                })
            }
        }
    }
}

impl RequestAdmissionPolicy for Learned {
    fn limit(&self) -> u32 {
        match &self.theory {
            Theory::Slots(slots) => slots.limit.min(self.silent_queue.limit),
            Theory::NoLimit | Theory::Rate(_) => self.silent_queue.limit,
        }
    }

    fn granted(&mut self, ticket: &Ticket) {
        if !matches!(self.theory, Theory::NoLimit) {
            self.noise.doubt(MOST_CHANCE_BESIDE_A_LIMIT);
        }
        self.noise.earn(self.theory.tolerance());
        if let Theory::Rate(pace) = &mut self.theory {
            pace.granted(ticket);
            if pace.is_outrun() {
                self.theory = Theory::NoLimit;
            }
        }
    }

    fn succeeded(&mut self, ticket: &Ticket, load: &Load) {
        self.silent_queue
            .succeeded(&self.config, self.maximum, ticket, load);
        if let Theory::Slots(slots) = &mut self.theory {
            slots.succeeded(&self.config, ticket, load.now);
            if ticket.level == self.maximum
                && slots.limit == self.maximum
                && self.maximum > 1
                && ticket.number > self.last_cut
            {
                self.theory = Theory::NoLimit;
            }
        }
    }

    fn timed_out(&mut self, ticket: &Ticket, load: &Load) {
        self.silent_queue.timed_out(&self.config, ticket, load);
    }

    fn refused(&mut self, ticket: &Ticket, load: &Load, refusal: Refusal) -> Option<Duration> {
        let mark = self.tally.refusal(ticket);
        let new_burst = ticket.number > self.last_cut;
        if let Theory::Rate(pace) = &mut self.theory
            && new_burst
            && pace.looks_like_slots(ticket)
        {
            self.theory = Theory::Slots(Slots::new(load.in_flight, mark, load));
        } else if new_burst && self.is_chance(ticket, load, refusal) {
            if let Theory::Rate(pace) = &mut self.theory {
                pace.refund(load.now);
            }
            return refusal.delay;
        } else if let Some(theory) = self.revise(
            ticket,
            load,
            mark,
            new_burst,
            refusal.delay.unwrap_or_default(),
        ) {
            self.theory = theory;
            self.last_cut = load.granted;
        }
        if new_burst {
            self.last_cut = load.granted;
        }
        let pause = match &mut self.theory {
            Theory::Slots(slots) => slots.cut(&self.config, ticket, load, refusal, new_burst),
            Theory::NoLimit | Theory::Rate(_) => None,
        };
        refusal.delay.or(pause)
    }

    fn paced_until(&self) -> Option<Instant> {
        match &self.theory {
            Theory::Rate(pace) => Some(pace.ready_at()),
            Theory::NoLimit | Theory::Slots(_) => None,
        }
    }

    fn probe_at(&self) -> Option<Instant> {
        match &self.theory {
            Theory::Slots(slots) if slots.limit < self.silent_queue.limit => slots.raise_at(),
            _ => None,
        }
    }

    fn probe(&mut self, now: Instant) {
        if let Theory::Slots(slots) = &mut self.theory {
            slots.raise(&self.config, self.maximum, now);
        }
    }
}
