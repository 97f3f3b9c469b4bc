//! What a run is waiting for outside: models, and the servers of validators and tools.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use warpline_core::Failure;
use warpline_providers::{ModelRequestExecutor, RequestPressureSnapshotProvider};
use warpline_task_admission::SchedulerResourceKey::Endpoint;
use warpline_task_admission::TaskAdmission;
use warpline_telemetry::Telemetry;

use super::columns::Column;

const BETWEEN_WARNINGS: Duration = Duration::from_secs(60);

pub(super) struct Servers {
    executor: Arc<ModelRequestExecutor>,
    pub(super) pressure: RequestPressureSnapshotProvider,
    /// Each with the time when its server's trouble was last logged.
    columns: Vec<(Arc<Column>, Option<Instant>)>,
    /// The last failure after which a cell was deferred.
    pub(super) last_setback: Option<Failure>,
}

impl Servers {
    pub(super) fn new(executor: Arc<ModelRequestExecutor>, columns: &[Arc<Column>]) -> Self {
        Self {
            pressure: executor.pressure(),
            executor,
            columns: columns
                .iter()
                .map(|column| (column.clone(), None))
                .collect(),
            last_setback: None,
        }
    }

    /// Whether a working server has a request in flight, which is probably being paid for.
    pub(super) fn owe_answers(&self) -> bool {
        (self.pressure.endpoints()).any(|endpoint| endpoint.in_flight > 0 && !endpoint.is_down)
            || (self.columns.iter()).any(|(column, _)| column.services.requests_in_flight() > 0)
    }

    /// Sends nothing more. Requests in flight finish.
    pub(super) fn shut_down(&self) {
        self.executor.shutdown();
        (self.columns.iter()).for_each(|(column, _)| column.services.stop());
    }

    /// Books a `tick` for each column that waits for its server, and warns of one in trouble.
    pub(super) fn watch(&mut self, now: Instant, tick: Duration, telemetry: &Telemetry) {
        for (column, warned) in self
            .columns
            .iter_mut()
            .filter(|(column, _)| column.services.is_awaited())
        {
            let trouble = column.services.trouble();
            telemetry.service_wait(column.tag, tick, trouble.is_some());
            if let Some(trouble) = trouble
                && warned.is_none_or(|at| now - at >= BETWEEN_WARNINGS)
            {
                *warned = Some(now);
                let name = &column.name;
                tracing::warn!("the server that column `{name}` calls {trouble}; trying again");
            }
        }
    }

    /// In words, for a run that has stalled.
    pub(super) fn awaited<W>(&self, admission: &TaskAdmission<W>, now: Instant) -> String {
        let has_tasks = |(index, _): &(usize, _)| {
            let endpoint = Endpoint(*index);
            admission.controller().view().leased(endpoint) + admission.queue().queued_for(endpoint)
                > 0
        };
        let models = self
            .executor
            .usage()
            .into_iter()
            .enumerate()
            .filter(has_tasks);
        let models = models.map(|(index, usage)| {
            let pressure = self.pressure.endpoint(index);
            let pause = (pressure.blocked_until.filter(|until| *until > now))
                .map(|until| format!(", paused for another {} s", (until - now).as_secs()))
                .unwrap_or_default();
            let state = if pressure.is_down { "in an outage; " } else { "" };
            let last_fault = (self.executor.last_fault(index))
                .map(|fault| format!("; the last reply: {fault}"))
                .unwrap_or_default();
            format!(
                "{} ({state}{} requests unanswered; {} of {} refused by its rate limit{pause}{last_fault})",
                usage.key, pressure.in_flight, usage.refusals, usage.requests
            )
        });
        let services = self
            .columns
            .iter()
            .filter(|(column, _)| column.services.is_awaited());
        let services = services.map(|(column, _)| {
            let trouble = (column.services.trouble()).map(|trouble| format!(", which {trouble}"));
            let (name, trouble) = (&column.name, trouble.unwrap_or_default());
            format!("the server that column `{name}` calls{trouble}")
        });
        let setback = (self.last_setback.iter())
            .map(|failure| format!("cells that were deferred after: {failure}"));
        Vec::from_iter(models.chain(services).chain(setback)).join(", and ")
    }
}
