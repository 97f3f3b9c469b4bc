//! The rules by which one domain's limit adapts.

mod aimd;
mod learned;
mod noise;
mod pace;
mod silent_queue;
mod slots;
mod tally;

use std::time::Duration;

use tokio::time::Instant;

use crate::config::{RequestAdmissionConfig, RequestAlgorithm};

/// A request, as it was when it went out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    /// Counts the domain's leases from 1.
    pub number: u64,
    pub sent_at: Instant,
    /// The requests in flight, itself included.
    pub level: u32,
    pub successes_before: u64,
}

/// The domain, just after a request has ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Load {
    pub now: Instant,
    pub in_flight: u32,
    pub granted: u64,
    pub successes: u64,
    /// Whether more requests wait.
    pub demand: bool,
    pub limit: u32,
}

/// The provider turned a request away for want of capacity.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Refusal {
    pub delay: Option<Duration>,
    /// 503 or 529, instead of 429.
    pub overload: bool,
}

pub(crate) trait RequestAdmissionPolicy: Send {
    fn limit(&self) -> u32;

    fn succeeded(&mut self, ticket: &Ticket, load: &Load);

    /// Returns how long the domain pauses.
    fn refused(&mut self, ticket: &Ticket, load: &Load, refusal: Refusal) -> Option<Duration>;

    fn timed_out(&mut self, _: &Ticket, _: &Load) {}

    fn granted(&mut self, _: &Ticket) {}

    /// When the next request may go, if they are being spaced out.
    fn paced_until(&self) -> Option<Instant> {
        None
    }

    /// When to call [`Self::probe`], should the limit then hold requests back.
    fn probe_at(&self) -> Option<Instant> {
        None
    }

    fn probe(&mut self, _now: Instant) {}
}

pub(crate) fn policy(
    config: RequestAdmissionConfig,
    maximum: u32,
) -> Box<dyn RequestAdmissionPolicy> {
    match config.algorithm {
        RequestAlgorithm::Learned => Box::new(learned::Learned::new(config, maximum)),
        RequestAlgorithm::PlainAimd => Box::new(aimd::PlainAimd::new(config, maximum)),
    }
}
