use rustc_hash::FxHashSet;
use warpline_core::{ProviderModelKey, RequestDomain};

use super::constraint::{self, Endpoints};
use super::pressure::{Demand, Pressure};
use super::replicas::{ReplicaIndex, add_cached};
use super::{ColumnTotals, EndpointTotals, RunAggregates, Traffic};
use crate::RequestReason;
use crate::view::{Joiner, RequestStep};
use crate::{
    ColumnId, EndpointId, Obstacle, RequestDraft, RequestEventKind, SchedulerDraft,
    SchedulerEventKind, SchedulerHealth, TaskGroupId,
};

/// The min interval between bookings of time to the totals, so that a burst of events costs only one.
const QUANTUM_SECONDS: f64 = 0.000_5;

/// Folds events into [`RunAggregates`].
pub(crate) struct Aggregator {
    pub totals: RunAggregates,
    pub joiner: Joiner,
    health: SchedulerHealth,
    pressures: Vec<Pressure>,
    replicas: Vec<ReplicaIndex>,
    group_endpoints: Vec<Vec<EndpointId>>,
    job_has_models: bool,
    /// The running tasks whose last request failed. Between calls, they wait to try it again.
    retrying: FxHashSet<u64>,
}

impl Aggregator {
    pub(crate) fn new(run_id: &str, traced: bool) -> Self {
        Self {
            totals: RunAggregates {
                version: RunAggregates::VERSION,
                run_id: run_id.into(),
                traced,
                ..RunAggregates::default()
            },
            joiner: Joiner::default(),
            health: SchedulerHealth::default(),
            pressures: Vec::new(),
            replicas: Vec::new(),
            group_endpoints: Vec::new(),
            job_has_models: false,
            retrying: FxHashSet::default(),
        }
    }

    pub(crate) fn endpoint(&mut self, key: &ProviderModelKey) -> EndpointId {
        let endpoints = &mut self.totals.endpoints;
        let index = endpoints
            .iter()
            .position(|known| known.key == *key)
            .unwrap_or_else(|| {
                endpoints.push(EndpointTotals {
                    key: key.clone(),
                    cap: 0,
                    traffic: Traffic::default(),
                    replicas: Vec::new(),
                });
                self.pressures.push(Pressure::default());
                self.replicas.push(ReplicaIndex::default());
                endpoints.len() - 1
            });
        EndpointId(index as u32)
    }

    pub(crate) fn add_group(&mut self, endpoints: &[EndpointId]) {
        self.group_endpoints.push(endpoints.into());
    }

    pub(crate) fn add_column(&mut self, name: &str, group: TaskGroupId) {
        let calls_models = self
            .group_endpoints
            .get(group.index())
            .is_some_and(|endpoints| !endpoints.is_empty());
        self.job_has_models |= calls_models;
        self.totals.columns.push(ColumnTotals {
            name: name.into(),
            calls_models,
            ..ColumnTotals::default()
        });
    }

    pub(crate) fn service_wait(&mut self, column: ColumnId, seconds: f64, is_failing: bool) {
        if let Some(column) = self.totals.columns.get_mut(column.index()) {
            column.service_seconds += seconds;
            column.service_failing_seconds += if is_failing { seconds } else { 0.0 };
        }
    }

    pub(crate) fn health(&mut self, now: f64, health: &SchedulerHealth) {
        self.before_change(now);
        let mut groups = std::mem::take(&mut self.health.groups);
        groups.clone_from(&health.groups);
        self.health = SchedulerHealth { groups, ..*health };
    }

    pub(crate) fn scheduler(&mut self, now: f64, event: &SchedulerDraft<'_>) {
        let Some(tag) = event.task else {
            if let Some(row_group) = event.row_group {
                self.joiner.row_group(now, event.kind, row_group);
            }
            if event.kind == SchedulerEventKind::RowGroupCheckpointed {
                self.totals.rows_written += event.rows.unwrap_or(0);
            }
            return;
        };
        let Some(column) = self.totals.columns.get_mut(tag.column.index()) else {
            return;
        };
        match event.kind {
            SchedulerEventKind::RetryDeferred => column.task_retries += 1,
            SchedulerEventKind::NonRetryableDropped => {
                let reason = event.reason.unwrap_or("unknown");
                *column.dropped_rows.entry(reason.into()).or_default() += event.rows.unwrap_or(1);
            }
            kind => {
                if let Some(task) = self.joiner.task(now, kind, tag) {
                    self.retrying.remove(&tag.task_id);
                    column.tasks += 1;
                    column.requests += u64::from(task.requests);
                    column.waits += task.waits;
                    column.own_work += task.own_work;
                }
            }
        }
    }

    pub(crate) fn request(&mut self, now: f64, event: &RequestDraft<'_>) {
        self.before_change(now);
        let index = event.endpoint.index();
        let (Some(endpoint), Some(pressure)) = (
            self.totals.endpoints.get_mut(index),
            self.pressures.get_mut(index),
        ) else {
            return;
        };
        self.replicas[index].count(&mut endpoint.replicas, event);
        let traffic = &mut endpoint.traffic;
        if let Some(snapshot) = event.snapshot {
            pressure.update(now, event.domain, snapshot);
            endpoint.cap = snapshot.static_cap;
            traffic.most_in_flight = traffic.most_in_flight.max(snapshot.endpoint_in_flight);
        }
        if let Some(usage) = event.usage {
            traffic.input_tokens = traffic.input_tokens.saturating_add(usage.input_tokens);
            traffic.output_tokens = traffic.output_tokens.saturating_add(usage.output_tokens);
            add_cached(&mut traffic.cached_tokens, usage.cached_tokens);
        }
        let step = RequestStep {
            kind: event.kind,
            endpoint: event.endpoint,
            domain: event.domain,
            attempt_id: event.attempt.map(|attempt| attempt.attempt_id),
            task_id: event
                .attempt
                .and_then(|attempt| attempt.task)
                .map(|task| task.task_id),
            reason: event.reason,
            cooldown_remaining: event
                .snapshot
                .map(|snapshot| snapshot.cooldown_remaining_seconds),
        };
        match (event.kind, self.joiner.request(now, &step)) {
            (RequestEventKind::ModelRequestStarted, _) => {
                traffic.requests += 1;
                traffic.retries += u64::from(event.reason == Some(RequestReason::Retry));
            }
            (RequestEventKind::RequestLeaseReleased, Some(request)) => {
                if event.reason != Some(RequestReason::LocalCancelled) {
                    pressure.failing = event.reason != Some(RequestReason::Success);
                    match step.task_id {
                        Some(task) if pressure.failing => _ = self.retrying.insert(task),
                        Some(task) => _ = self.retrying.remove(&task),
                        None => {}
                    }
                }
                match event.reason {
                    Some(RequestReason::Success) => {
                        // A reply to a request from before the pause does not end it.
                        pressure.paused_since_success &= pressure.pause_ending_after(now).is_some();
                        // Leave health checks and probes out of the latency: they are far quicker.
                        if event.domain != RequestDomain::Healthcheck {
                            traffic.successes += 1;
                            traffic.success_seconds += request.waits.provider_execution;
                        }
                    }
                    Some(RequestReason::LocalCancelled) => {
                        traffic.abandoned_seconds += request.waits.provider_execution;
                    }
                    Some(RequestReason::RateLimited) => traffic.refusals += 1,
                    Some(RequestReason::ProviderFailure) => traffic.failures += 1,
                    Some(RequestReason::ProviderTimeout) => {
                        traffic.failures += 1;
                        traffic.timeouts += 1;
                        traffic.timeout_seconds += request.waits.provider_execution;
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }

    fn before_change(&mut self, now: f64) {
        if now - self.totals.seconds >= QUANTUM_SECONDS {
            self.book_until(now);
        }
    }

    /// Adds the time since the last booking to the totals, under the state that has held since then.
    pub(crate) fn book_until(&mut self, now: f64) {
        self.read_demand();
        while self.totals.seconds < now {
            let from = self.totals.seconds;
            let pause_ends = self
                .pressures
                .iter()
                .filter_map(|pressure| pressure.pause_ending_after(from));
            let to = pause_ends.fold(now, f64::min);
            let mut endpoints = Endpoints {
                failing: !self.retrying.is_empty(),
                ..Endpoints::default()
            };
            for (pressure, endpoint) in self.pressures.iter_mut().zip(&mut self.totals.endpoints) {
                endpoints.holding_work |= pressure.book(from, to - from, &mut endpoint.traffic);
                (endpoint.replicas.iter_mut()).for_each(|replica| replica.book(to - from));
                endpoints.busy |= pressure.in_flight > 0;
                endpoints.failing |= pressure.failing;
            }
            let binding = constraint::binding(&self.health, endpoints, self.job_has_models);
            if let Some(constraint) = binding {
                *self.totals.constraints.entry(constraint).or_default() += to - from;
            }
            let levels = self.pressures.iter().map(|pressure| pressure.level(from));
            self.totals.timeline.add((from, to), binding, levels);
            self.totals.seconds = to;
        }
    }

    fn read_demand(&mut self) {
        for pressure in &mut self.pressures {
            pressure.ready_queue = Demand::None;
        }
        for load in self.health.groups.iter().filter(|load| load.queued > 0) {
            let queued_for = self
                .group_endpoints
                .get(load.group.index())
                .into_iter()
                .flatten();
            let withheld_by = match load.withheld_by {
                Some(Obstacle::Cooldown(endpoint) | Obstacle::EndpointShare(endpoint)) => {
                    Some(endpoint)
                }
                _ => None,
            };
            let demands = queued_for.map(|&endpoint| (endpoint, Demand::Queued));
            for (endpoint, demand) in
                demands.chain(withheld_by.map(|endpoint| (endpoint, Demand::Withheld)))
            {
                if let Some(pressure) = self.pressures.get_mut(endpoint.index()) {
                    pressure.ready_queue = pressure.ready_queue.max(demand);
                }
            }
        }
    }
}
