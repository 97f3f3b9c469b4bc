//! What went to each replica of an endpoint.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::{ReplicaState, RequestDraft, RequestEventKind, RequestReason};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReplicaTotals {
    /// Its host and port.
    pub name: Arc<str>,
    /// How it was last seen.
    pub state: ReplicaState,
    /// The most requests that it could have in flight, when it was last seen.
    pub limit: u32,
    pub requests: u64,
    pub successes: u64,
    pub refusals: u64,
    /// Errors, rejections and timeouts.
    pub failures: u64,
    pub input_tokens: u64,
    /// The part of `input_tokens` that came from its cache. `None` if it never said.
    pub cached_tokens: Option<u64>,
    /// Seconds for which it was down or wrong.
    pub set_aside_seconds: f64,
}

/// Where each of one endpoint's replicas is among its totals.
#[derive(Default)]
pub(super) struct ReplicaIndex(FxHashMap<Arc<str>, usize>);

impl ReplicaIndex {
    pub(super) fn count(&mut self, totals: &mut Vec<ReplicaTotals>, event: &RequestDraft<'_>) {
        let Some(name) = &event.replica else {
            return;
        };
        let index = *self.0.entry(name.clone()).or_insert_with(|| {
            totals.push(ReplicaTotals {
                name: name.clone(),
                ..ReplicaTotals::default()
            });
            totals.len() - 1
        });
        let replica = &mut totals[index];
        if let Some(snapshot) = event.snapshot.and_then(|snapshot| snapshot.replica) {
            (replica.state, replica.limit) = (snapshot.state, snapshot.limit);
        }
        if let Some(usage) = event.usage {
            replica.input_tokens = replica.input_tokens.saturating_add(usage.input_tokens);
            add_cached(&mut replica.cached_tokens, usage.cached_tokens);
        }
        match (event.kind, event.reason) {
            (RequestEventKind::ModelRequestStarted, _) => replica.requests += 1,
            (RequestEventKind::RequestRateLimited, _) => replica.refusals += 1,
            (RequestEventKind::ModelRequestCompleted, Some(RequestReason::Success)) => {
                replica.successes += 1
            }
            (
                RequestEventKind::ModelRequestCompleted,
                Some(RequestReason::ProviderFailure | RequestReason::ProviderTimeout),
            ) => replica.failures += 1,
            _ => {}
        }
    }
}

impl ReplicaTotals {
    pub(super) fn book(&mut self, seconds: f64) {
        if matches!(self.state, ReplicaState::Down | ReplicaState::Wrong) {
            self.set_aside_seconds += seconds;
        }
    }
}

pub(super) fn add_cached(total: &mut Option<u64>, cached: Option<u64>) {
    *total = total
        .iter()
        .copied()
        .chain(cached)
        .reduce(u64::saturating_add);
}
