use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};
use warpline_core::model::Usage;
use warpline_core::{ProviderModelKey, RequestDomain};

use crate::hub::Hub;
use crate::{
    AttemptTag, ColumnId, Costs, EndpointId, RequestEventKind, RequestReason, RequestSnapshot,
    RuntimeCorrelationProvider, SchedulerEventKind, SchedulerHealth, TaskGroupId, TaskTag, Waits,
};

/// The handle with which a run emits. The default is off, and does nothing.
///
/// Emitting never waits for a sink, and without sinks it allocates nothing. Reasons are
/// `&'static str`, which keeps prompts, replies and keys out of events; keep them out of
/// diagnostics too.
///
/// ```
/// # use warpline_core::{ProviderModelKey, RequestDomain};
/// # use warpline_telemetry::*;
/// # let telemetry = Telemetry::default();
/// let endpoint = telemetry.endpoint(&ProviderModelKey { provider: "local".into(), model: "small".into() });
/// let group = telemetry.group("model", "local/small/chat", &[endpoint]);
/// let column = telemetry.column("answer", "cell", group);
///
/// telemetry.scheduler(SchedulerEventKind::Selected).task(TaskTag::new(column, 0, 17)).emit();
///
/// let attempt = telemetry.attempt().leased(1);
/// let kind = RequestEventKind::ModelRequestCompleted;
/// telemetry.request(kind, endpoint, RequestDomain::Chat).attempt(attempt).reason(RequestReason::Success).emit();
/// ```
#[derive(Clone, Default)]
pub struct Telemetry(pub(crate) Option<Arc<Hub>>);

impl Telemetry {
    /// Registers an endpoint. The same key always gives the same id.
    pub fn endpoint(&self, key: &ProviderModelKey) -> EndpointId {
        self.with_hub(|hub| hub.register_endpoint(key))
    }

    /// Registers a task group that may call `endpoints`. `kind` is `local`, `model` or `custom_model`.
    pub fn group(&self, kind: &str, identity: &str, endpoints: &[EndpointId]) -> TaskGroupId {
        self.with_hub(|hub| hub.register_group(kind, identity, endpoints))
    }

    /// Registers a column. `task_type` is `from_scratch`, `cell` or `batch`.
    pub fn column(&self, name: &str, task_type: &str, group: TaskGroupId) -> ColumnId {
        self.with_hub(|hub| hub.register_column(name, task_type, group))
    }

    /// Has the aggregates take the run's costs from `read`, each time that they are saved.
    pub fn follow_costs(&self, read: impl Fn() -> Costs + Send + Sync + 'static) {
        self.with_hub(|hub| drop(hub.costs.set(Box::new(read))));
    }

    /// Numbers a new attempt, and ties it to the task in whose scope this is called.
    pub fn attempt(&self) -> AttemptTag {
        self.with_hub(|hub| AttemptTag {
            attempt_id: hub.next_attempt_id(),
            lease_id: None,
            task: RuntimeCorrelationProvider::current(),
        })
    }

    #[inline]
    pub fn scheduler(&self, kind: SchedulerEventKind) -> SchedulerDraft<'_> {
        SchedulerDraft {
            hub: self.0.as_deref(),
            kind,
            task: None,
            row_group: None,
            rows: None,
            resource: None,
            reason: None,
            diagnostics: None,
        }
    }

    /// Emits `scheduler_health_snapshot`. Verdicts weigh each state by how long it stood, so call
    /// this whenever it changes. Sinks get at most ten a second.
    pub fn health(&self, health: &SchedulerHealth) {
        self.with_hub(|hub| hub.health(health));
    }

    /// Books, for the task in whose scope this is called, the time before its call joined a request
    /// that several tasks share, and the time that it then spent in another task's request.
    pub fn shared_request(&self, waited: Duration, carried: Duration) {
        let waits = Waits {
            request_admission: waited.as_secs_f64(),
            provider_execution: carried.as_secs_f64(),
            ..Waits::default()
        };
        self.with_hub(|hub| {
            RuntimeCorrelationProvider::current().map(|task| hub.shared_request(task, waits))
        });
    }

    /// Books time in which a column waited for a remote validator, a tool or a plugin's host.
    pub fn service_wait(&self, column: ColumnId, time: Duration, is_failing: bool) {
        self.with_hub(|hub| hub.service_wait(column, time.as_secs_f64(), is_failing));
    }

    #[inline]
    pub fn request(
        &self,
        kind: RequestEventKind,
        endpoint: EndpointId,
        domain: RequestDomain,
    ) -> RequestDraft<'_> {
        RequestDraft {
            hub: self.0.as_deref(),
            kind,
            endpoint,
            domain,
            attempt: None,
            reason: None,
            replica: None,
            usage: None,
            snapshot: None,
            diagnostics: None,
        }
    }

    fn with_hub<T: Default>(&self, action: impl FnOnce(&Hub) -> T) -> T {
        self.0.as_deref().map(action).unwrap_or_default()
    }
}

impl fmt::Debug for Telemetry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Telemetry")
            .field("on", &self.0.is_some())
            .finish()
    }
}

#[must_use = "call `emit`"]
pub struct SchedulerDraft<'a> {
    hub: Option<&'a Hub>,
    pub(crate) kind: SchedulerEventKind,
    pub(crate) task: Option<TaskTag>,
    pub(crate) row_group: Option<u64>,
    pub(crate) rows: Option<u64>,
    pub(crate) resource: Option<&'static str>,
    pub(crate) reason: Option<&'static str>,
    pub(crate) diagnostics: Option<Box<Map<String, Value>>>,
}

impl SchedulerDraft<'_> {
    #[inline]
    pub fn task(mut self, task: TaskTag) -> Self {
        self.task = Some(task);
        self.row_group(task.row_group)
    }

    #[inline]
    pub fn row_group(mut self, row_group: u64) -> Self {
        self.row_group = Some(row_group);
        self
    }

    #[inline]
    pub fn rows(mut self, rows: u64) -> Self {
        self.rows = Some(rows);
        self
    }

    /// The kind of scheduler resource, such as `submission`.
    #[inline]
    pub fn resource(mut self, resource: &'static str) -> Self {
        self.resource = Some(resource);
        self
    }

    #[inline]
    pub fn reason(mut self, reason: impl Into<&'static str>) -> Self {
        self.reason = Some(reason.into());
        self
    }

    /// `value` is converted only if a sink listens.
    pub fn diagnostic(mut self, key: &'static str, value: impl Into<Value>) -> Self {
        if self.hub.is_some_and(Hub::has_sinks) {
            self.diagnostics
                .get_or_insert_default()
                .insert(key.into(), value.into());
        }
        self
    }

    #[inline]
    pub fn emit(self) {
        if let Some(hub) = self.hub {
            hub.scheduler(self);
        }
    }
}

#[must_use = "call `emit`"]
pub struct RequestDraft<'a> {
    hub: Option<&'a Hub>,
    pub(crate) kind: RequestEventKind,
    pub(crate) endpoint: EndpointId,
    pub(crate) domain: RequestDomain,
    pub(crate) attempt: Option<AttemptTag>,
    pub(crate) reason: Option<RequestReason>,
    pub(crate) replica: Option<Arc<str>>,
    pub(crate) usage: Option<Usage>,
    pub(crate) snapshot: Option<RequestSnapshot>,
    pub(crate) diagnostics: Option<Box<Map<String, Value>>>,
}

impl RequestDraft<'_> {
    #[inline]
    pub fn attempt(mut self, attempt: impl Into<Option<AttemptTag>>) -> Self {
        self.attempt = attempt.into();
        self
    }

    #[inline]
    pub fn reason(mut self, reason: impl Into<RequestReason>) -> Self {
        self.reason = Some(reason.into());
        self
    }

    #[inline]
    pub fn replica(mut self, name: Option<Arc<str>>) -> Self {
        self.replica = name;
        self
    }

    #[inline]
    pub fn usage(mut self, usage: Option<Usage>) -> Self {
        self.usage = usage;
        self
    }

    #[inline]
    pub fn snapshot(mut self, snapshot: impl Into<Option<RequestSnapshot>>) -> Self {
        self.snapshot = snapshot.into();
        self
    }

    /// `value` is converted only if a sink listens.
    pub fn diagnostic(mut self, key: &'static str, value: impl Into<Value>) -> Self {
        if self.hub.is_some_and(Hub::has_sinks) {
            self.diagnostics
                .get_or_insert_default()
                .insert(key.into(), value.into());
        }
        self
    }

    #[inline]
    pub fn emit(self) {
        if let Some(hub) = self.hub {
            hub.request(self);
        }
    }
}
