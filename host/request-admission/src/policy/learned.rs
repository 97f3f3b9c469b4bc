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
        let unexpected = match &self.theory {
            Theory::NoLimit => true,
            Theory::Slots(slots) => !slots.was_probe(ticket),
            Theory::Rate(pace) => pace.is_early() || self.noise.is_measured(),
        };
        // Forgiving a limit that comes with a pause would cost that pause in every wave.
        let dear = refusal.delay.is_some() && ticket.level >= load.limit;
        unexpected && !dear && self.noise.forgive(self.theory.tolerance(), self.tally.run)
    }

    /// The theory to go on with, if this refusal ends the present one.
    fn revise(&mut self, load: &Load, mark: Mark, new_burst: bool) -> Option<Theory> {
        // Below this, asking now and then does as well as pacing, and recovers sooner.
        const SLOWEST_PACE: f64 = 0.3;
        const MOST_EARLY_CUTS: u32 = 3;
        match &mut self.theory {
            Theory::NoLimit => Some(Theory::Slots(Slots::new(load.limit, mark, load))),
            Theory::Slots(slots) => {
                if slots.explains(mark, load, new_burst) {
                    return None;
                }
                if mark.rate_since(slots.since) < SLOWEST_PACE {
                    slots.start_over(mark);
                    return None;
                }
                Some(Theory::Rate(Pace::new(slots.since, mark, load.now)))
            }
            Theory::Rate(_) if !new_burst => None,
            Theory::Rate(pace) => {
                pace.cut(mark, load.now);
                if pace.early_cuts < MOST_EARLY_CUTS {
                    return None;
                }
                self.noise.expect(mark.refused_share_since(pace.since));
                Some(Theory::NoLimit)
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
            slots.succeeded();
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
            && self.tally.run == 1
            && pace.looks_like_slots(ticket)
        {
            self.theory = Theory::Slots(Slots::new(load.in_flight, mark, load));
        } else if new_burst && self.is_chance(ticket, load, refusal) {
            if let Theory::Rate(pace) = &mut self.theory {
                pace.overlook();
            }
            return refusal.delay;
        } else if let Some(theory) = self.revise(load, mark, new_burst) {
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
