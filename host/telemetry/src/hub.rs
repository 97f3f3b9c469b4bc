//! Where a run's events meet: it stamps them, folds them into the aggregates, and builds their full
//! form only if something listens.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;
use warpline_core::{ProviderModelKey, RequestResourceKey};
use xxhash_rust::xxh3::xxh3_64;

use crate::aggregates::Aggregator;
use crate::delivery::Outbox;
use crate::events::EVENTS_VERSION;
use crate::{
    ColumnId, Costs, EndpointId, Event, RequestAdmissionEvent, RequestDraft, RunAggregates,
    RuntimeCorrelation, SchedulerAdmissionEvent, SchedulerDraft, SchedulerEventKind,
    SchedulerHealth, Stream, TaskGroupId, TaskTag, Telemetry, Waits,
};

const HEALTH_EVERY_SECONDS: f64 = 0.1;

pub(crate) struct Hub {
    began: Instant,
    run_id: Arc<str>,
    attempts: AtomicU64,
    pub outboxes: Vec<Arc<Outbox>>,
    pub costs: OnceLock<Box<dyn Fn() -> Costs + Send + Sync>>,
    state: Mutex<State>,
}

struct State {
    now: f64,
    next_health: f64,
    aggregator: Aggregator,
    /// The correlation fields that all events of a task group, or of a column, share.
    groups: Vec<RuntimeCorrelation>,
    columns: Vec<RuntimeCorrelation>,
}

impl Hub {
    pub(crate) fn new(run_id: &str, traced: bool, outboxes: Vec<Arc<Outbox>>) -> Self {
        Self {
            began: Instant::now(),
            run_id: run_id.into(),
            attempts: AtomicU64::new(1),
            outboxes,
            costs: OnceLock::new(),
            state: Mutex::new(State {
                now: 0.0,
                next_health: 0.0,
                aggregator: Aggregator::new(run_id, traced),
                groups: Vec::new(),
                columns: Vec::new(),
            }),
        }
    }

    pub(crate) fn has_sinks(&self) -> bool {
        !self.outboxes.is_empty()
    }

    pub(crate) fn next_attempt_id(&self) -> u64 {
        self.attempts.fetch_add(1, Ordering::Relaxed)
    }

    pub(crate) fn register_endpoint(&self, key: &ProviderModelKey) -> EndpointId {
        self.state.lock().aggregator.endpoint(key)
    }

    pub(crate) fn register_group(
        &self,
        kind: &str,
        identity: &str,
        endpoints: &[EndpointId],
    ) -> TaskGroupId {
        let mut state = self.state.lock();
        state.aggregator.add_group(endpoints);
        state.groups.push(RuntimeCorrelation {
            scheduling_group_kind: Some(kind.into()),
            scheduling_group_identity_hash: Some(
                format!("{:016x}", xxh3_64(identity.as_bytes())).into(),
            ),
            ..self.run_correlation()
        });
        TaskGroupId(state.groups.len() as u32 - 1)
    }

    pub(crate) fn register_column(
        &self,
        name: &str,
        task_type: &str,
        group: TaskGroupId,
    ) -> ColumnId {
        let mut state = self.state.lock();
        state.aggregator.add_column(name, group);
        let shared = state
            .groups
            .get(group.index())
            .cloned()
            .unwrap_or_else(|| self.run_correlation());
        state.columns.push(RuntimeCorrelation {
            task_column: Some(name.into()),
            task_type: Some(task_type.into()),
            ..shared
        });
        ColumnId(state.columns.len() as u32 - 1)
    }

    pub(crate) fn scheduler(&self, draft: SchedulerDraft<'_>) {
        let (mut state, now) = self.stamp();
        state.aggregator.scheduler(now, &draft);
        self.publish_scheduler(&mut state, draft, None);
    }

    pub(crate) fn service_wait(&self, column: ColumnId, seconds: f64, is_failing: bool) {
        (self.stamp().0.aggregator).service_wait(column, seconds, is_failing);
    }

    pub(crate) fn shared_request(&self, task: TaskTag, waits: Waits) {
        self.state
            .lock()
            .aggregator
            .joiner
            .shared_request(task, waits);
    }

    pub(crate) fn health(&self, health: &SchedulerHealth) {
        let (mut state, now) = self.stamp();
        state.aggregator.health(now, health);
        if now >= state.next_health {
            state.next_health = now + HEALTH_EVERY_SECONDS;
            let blank = Telemetry::default();
            self.publish_scheduler(
                &mut state,
                blank.scheduler(SchedulerEventKind::SchedulerHealthSnapshot),
                Some(health),
            );
        }
    }

    pub(crate) fn request(&self, draft: RequestDraft<'_>) {
        let (mut state, now) = self.stamp();
        state.aggregator.request(now, &draft);
        state.aggregator.totals.request_events += 1;
        let totals = &state.aggregator.totals;
        let Some(endpoint) = totals
            .endpoints
            .get(draft.endpoint.index())
            .filter(|_| self.has_sinks())
        else {
            return;
        };
        let task = draft.attempt.and_then(|attempt| attempt.task);
        let lease = task.and_then(|task| task.lease);
        let event = RequestAdmissionEvent {
            schema_version: EVENTS_VERSION,
            stream: Stream::Request,
            event_kind: draft.kind,
            captured_at_monotonic: now,
            sequence: totals.request_events,
            captured_correlation: self.correlation(&state, task, task.map(|task| task.row_group)),
            task_id: task.map(|task| task.task_id),
            task_execution_id: lease.map(|lease| lease.execution_id),
            task_lease_id: lease.map(|lease| lease.lease_id),
            request_attempt_id: draft.attempt.map(|attempt| attempt.attempt_id),
            request_lease_id: draft.attempt.and_then(|attempt| attempt.lease_id),
            request_resource_key: RequestResourceKey {
                endpoint: endpoint.key.clone(),
                domain: draft.domain,
            },
            reason_or_outcome: draft.reason.map(|reason| reason.name().into()),
            input_tokens: draft.usage.map(|usage| usage.input_tokens),
            output_tokens: draft.usage.map(|usage| usage.output_tokens),
            cached_tokens: draft.usage.and_then(|usage| usage.cached_tokens),
            replica: draft.replica,
            snapshot: draft.snapshot,
            diagnostics: draft.diagnostics,
        };
        self.offer(Event::Request(event));
    }

    /// Books the time up to now and marks the run finished. Call it on a thread with the run's clock.
    pub(crate) fn close(&self) {
        let (mut state, now) = self.stamp();
        state.aggregator.book_until(now);
        state.aggregator.totals.finished = true;
    }

    pub(crate) fn aggregates(&self) -> RunAggregates {
        let mut totals = self.state.lock().aggregator.totals.clone();
        totals.cost = self.costs.get().map(|read| read()).unwrap_or_default();
        totals.lost_events = self
            .outboxes
            .iter()
            .filter_map(|outbox| outbox.lost())
            .collect();
        totals
    }

    /// Locks the state and gives the run's time, which never goes back, whichever thread read first.
    fn stamp(&self) -> (MutexGuard<'_, State>, f64) {
        // Whole nanoseconds divided once print as short decimals, and parse quickly.
        let read = self.began.elapsed().as_nanos() as u64 as f64 / 1e9;
        let mut state = self.state.lock();
        let now = state.now.max(read);
        state.now = now;
        (state, now)
    }

    fn publish_scheduler(
        &self,
        state: &mut State,
        draft: SchedulerDraft<'_>,
        health: Option<&SchedulerHealth>,
    ) {
        state.aggregator.totals.scheduler_events += 1;
        if !self.has_sinks() {
            return;
        }
        let lease = draft.task.and_then(|task| task.lease);
        self.offer(Event::Scheduler(SchedulerAdmissionEvent {
            schema_version: EVENTS_VERSION,
            stream: Stream::Scheduler,
            event_kind: draft.kind,
            captured_at_monotonic: state.now,
            sequence: state.aggregator.totals.scheduler_events,
            captured_correlation: self.correlation(state, draft.task, draft.row_group),
            task_id: draft.task.map(|task| task.task_id),
            task_execution_id: lease.map(|lease| lease.execution_id),
            task_lease_id: lease.map(|lease| lease.lease_id),
            scheduler_resource_key: draft.resource.map(Into::into),
            reason_or_outcome: draft.reason.map(Into::into),
            rows: draft.rows,
            snapshot: health.cloned().map(Box::new),
            diagnostics: draft.diagnostics,
        }));
    }

    fn offer(&self, event: Event) {
        if let [others @ .., last] = self.outboxes.as_slice() {
            others.iter().for_each(|outbox| outbox.offer(event.clone()));
            last.offer(event);
        }
    }

    fn correlation(
        &self,
        state: &State,
        task: Option<TaskTag>,
        row_group: Option<u64>,
    ) -> RuntimeCorrelation {
        let shared = task.and_then(|task| state.columns.get(task.column.index()));
        let mut correlation = shared.cloned().unwrap_or_else(|| self.run_correlation());
        correlation.row_group = row_group;
        correlation.task_execution_id = task
            .and_then(|task| task.lease)
            .map(|lease| lease.execution_id);
        correlation
    }

    fn run_correlation(&self) -> RuntimeCorrelation {
        RuntimeCorrelation {
            run_id: self.run_id.clone(),
            ..RuntimeCorrelation::default()
        }
    }
}
