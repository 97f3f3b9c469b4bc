//! Servers such as vLLM never refuse: they queue, until requests time out.

use std::time::Duration;

use super::{Load, Ticket};
use crate::config::RequestAdmissionConfig;

/// A limit that keeps the server's own queue well inside the timeout.
pub(super) struct SilentQueue {
    pub limit: u32,
    timeout: Duration,
    last_cut: u64,
    successes: u32,
}

impl SilentQueue {
    pub(super) fn new(maximum: u32) -> Self {
        Self {
            limit: maximum,
            timeout: Duration::ZERO,
            last_cut: 0,
            successes: 0,
        }
    }

    /// What was served while the request waited is what the server clears within one timeout, so
    /// half of that clears in half. If those ahead of it were all served, it simply hung.
    pub(super) fn timed_out(
        &mut self,
        config: &RequestAdmissionConfig,
        ticket: &Ticket,
        load: &Load,
    ) {
        let served = u32::try_from(load.successes - ticket.successes_before).unwrap_or(u32::MAX);
        if ticket.number <= self.last_cut || served >= ticket.level - 1 {
            return;
        }
        let level = self.limit.min(ticket.level);
        self.limit = if served == 0 {
            config.decreased(level)
        } else {
            served.div_ceil(2).min(level)
        };
        self.timeout = load.now - ticket.sent_at;
        (self.last_cut, self.successes) = (load.granted, 0);
    }

    pub(super) fn succeeded(
        &mut self,
        config: &RequestAdmissionConfig,
        maximum: u32,
        ticket: &Ticket,
        load: &Load,
    ) {
        const QUICK: f64 = 0.25;
        const SAFE: f64 = 0.7;
        let binds = load.demand && load.limit == self.limit && self.limit < maximum;
        if !binds || ticket.number <= self.last_cut {
            return;
        }
        let share_of_timeout = (load.now - ticket.sent_at).div_duration_f64(self.timeout);
        self.successes += u32::from(share_of_timeout < SAFE);
        if share_of_timeout < QUICK || self.successes >= config.successes_until_increase {
            self.successes = 0;
            self.limit = self.limit.saturating_add(config.increase_step).min(maximum);
        }
    }
}
