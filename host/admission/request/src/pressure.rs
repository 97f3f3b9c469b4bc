//! Read-only views of request admission.

use std::sync::Arc;

use tokio::sync::watch;
use tokio::time::Instant;
use warpline_core::{ProviderModelKey, RequestDomain};

use crate::driver::Driver;
use crate::endpoint::EndpointState;

#[derive(Clone)]
pub struct RequestPressureSnapshotProvider {
    drivers: Arc<[Arc<Driver>]>,
    changes: watch::Receiver<()>,
}

/// What a scheduler needs to know of an endpoint. Health checks count only as requests in flight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct EndpointPressure {
    pub limit: u32,
    pub in_flight: u32,
    pub waiters: u32,
    /// Set while every domain is cooling down, or no probe is due in an outage.
    pub blocked_until: Option<Instant>,
    /// The endpoint is in an outage, so only probes go out.
    pub is_down: bool,
    /// A server may read less if each row's requests followed each other closely.
    pub order_matters: bool,
    /// More waiters would bring more prompts with one prefix together.
    pub wants_lookahead: bool,
    /// The mean size of a prompt, counting short ones as empty.
    pub prompt_bytes: u64,
}

/// An endpoint's state now, and the most that it has had at once, for the capacity plan.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EndpointRecord {
    pub key: ProviderModelKey,
    pub static_cap: u32,
    pub in_flight: u32,
    pub most_in_flight: u32,
    pub domains: Vec<DomainRecord>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DomainRecord {
    pub domain: RequestDomain,
    pub limit: u32,
    pub blocked_until: Option<Instant>,
    pub maxima: DomainMaxima,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DomainMaxima {
    pub in_flight: u32,
    pub waiters: u32,
    pub limit: u32,
}

impl RequestPressureSnapshotProvider {
    pub(crate) fn new(drivers: Arc<[Arc<Driver>]>, changes: watch::Receiver<()>) -> Self {
        Self { drivers, changes }
    }

    /// One endpoint's pressure, cheap enough for every scheduling cycle. An unknown one has limit 0.
    pub fn endpoint(&self, endpoint: usize) -> EndpointPressure {
        let driver = self.drivers.get(endpoint);
        driver
            .map(|driver| driver.inspect(EndpointState::pressure))
            .unwrap_or_default()
    }

    /// In the order of the resolver's endpoints.
    pub fn endpoints(&self) -> impl Iterator<Item = EndpointPressure> {
        (0..self.drivers.len()).map(|endpoint| self.endpoint(endpoint))
    }

    /// In the order of the resolver's endpoints.
    pub fn records(&self) -> impl Iterator<Item = EndpointRecord> {
        self.drivers.iter().map(|driver| {
            driver.inspect(|machine| EndpointRecord {
                key: driver.endpoint.key.clone(),
                static_cap: machine.static_cap,
                in_flight: machine.in_flight(),
                most_in_flight: machine.most_in_flight,
                domains: Vec::from_iter((machine.lines.iter().enumerate()).map(
                    |(line, &(domain, maxima))| DomainRecord {
                        domain,
                        limit: machine.limit(line),
                        blocked_until: machine.blocked_until(line),
                        maxima,
                    },
                )),
            })
        })
    }

    /// Waits until some endpoint's limit or its wish for a lookahead has changed, or its cooldown has
    /// started, grown or ended, since the last call. It is safe to cancel.
    pub async fn changed(&mut self) {
        if self.changes.changed().await.is_err() {
            // The sender is gone only if there are no endpoints, and then nothing can change.
            std::future::pending().await
        }
    }
}

impl<W> EndpointState<W> {
    pub(crate) fn pressure(&self) -> EndpointPressure {
        let working = || {
            (0..self.lines.len()).filter(|&line| self.lines[line].0 != RequestDomain::Healthcheck)
        };
        EndpointPressure {
            limit: working()
                .map(|line| self.limit(line))
                .fold(0, u32::saturating_add)
                .min(self.static_cap),
            in_flight: self.in_flight(),
            waiters: working().map(|line| self.queue.waiting(line)).sum(),
            blocked_until: working()
                .map(|line| self.blocked_until(line))
                .min()
                .flatten(),
            is_down: self.is_down(),
            order_matters: self.reuse.may_reward_order(),
            wants_lookahead: self.reuse.rewards_lookahead(),
            prompt_bytes: self.reuse.mean_bytes(),
        }
    }
}
