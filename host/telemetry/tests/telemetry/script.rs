use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use warpline_core::model::Usage;
use warpline_core::{ProviderModelKey, RequestDomain};
use warpline_telemetry::RequestEventKind::*;
use warpline_telemetry::SchedulerEventKind::*;
use warpline_telemetry::*;

pub(crate) async fn pass(seconds: f64) {
    tokio::time::advance(Duration::from_secs_f64(seconds)).await;
}

pub(crate) fn recorder(sinks: Sinks) -> Recorder {
    Recorder::start(RecorderOptions {
        sinks,
        ..RecorderOptions::default()
    })
}

/// An endpoint with a cap of four.
pub(crate) fn snapshot(in_flight: u32) -> RequestSnapshot {
    RequestSnapshot {
        static_cap: 4,
        effective_max: 4,
        current_limit: 4,
        in_flight,
        endpoint_in_flight: in_flight,
        ..RequestSnapshot::default()
    }
}

/// A column that calls a model of its own.
pub(crate) struct Column {
    pub telemetry: Telemetry,
    pub endpoint: EndpointId,
    pub group: TaskGroupId,
    pub id: ColumnId,
}

impl Column {
    pub(crate) fn new(recorder: &Recorder, name: &str) -> Self {
        let telemetry = recorder.telemetry();
        let endpoint = telemetry.endpoint(&ProviderModelKey {
            provider: "local".into(),
            model: format!("{name}-model").into(),
        });
        let group = telemetry.group("model", name, &[endpoint]);
        Self {
            id: telemetry.column(name, "cell", group),
            telemetry,
            endpoint,
            group,
        }
    }

    pub(crate) fn request(&self, kind: RequestEventKind) -> RequestDraft<'_> {
        self.telemetry
            .request(kind, self.endpoint, RequestDomain::Chat)
    }

    /// A task whose waits are, in their order, 1, 2, 3, 4, 5, 6 and 7 seconds, with 8 of its own work.
    pub(crate) async fn run_task(&self, id: u64) {
        let emit = |kind, task| self.telemetry.scheduler(kind).task(task).emit();
        let task = TaskTag::new(self.id, id, id);
        self.telemetry
            .scheduler(RowGroupAdmitted)
            .row_group(id)
            .rows(1)
            .emit();
        pass(1.0).await;
        emit(DependencyReady, task);
        emit(ReadyEnqueued, task);
        pass(2.0).await;
        emit(Selected, task);
        pass(3.0).await;
        let task = task.leased(100 + id, 200 + id);
        emit(TaskLeaseAcquired, task);
        emit(WorkerSpawned, task);
        pass(1.0).await;
        RuntimeCorrelationProvider::scope(task, self.call()).await;
        pass(7.0).await;
        emit(TaskCompleted, task);
        emit(TaskLeaseReleased, task);
        self.telemetry
            .scheduler(RowGroupCheckpointed)
            .row_group(id)
            .rows(1)
            .emit();
    }

    async fn call(&self) {
        let attempt = self.telemetry.attempt();
        self.request(RequestWaitStarted)
            .attempt(attempt)
            .snapshot(RequestSnapshot {
                waiters: 1,
                ..snapshot(4)
            })
            .emit();
        pass(1.0).await;
        let paused = RequestSnapshot {
            waiters: 1,
            cooldown_remaining_seconds: 5.0,
            ..snapshot(4)
        };
        self.request(RequestRateLimited)
            .snapshot(paused)
            .diagnostic("retry_after", 5)
            .emit();
        pass(8.0).await;
        self.request(RequestWaitCompleted).attempt(attempt).emit();
        let attempt = attempt.leased(300);
        self.request(RequestLeaseAcquired)
            .attempt(attempt)
            .snapshot(snapshot(1))
            .emit();
        self.request(ModelRequestStarted).attempt(attempt).emit();
        pass(6.0).await;
        let usage = Some(Usage {
            input_tokens: 11,
            output_tokens: 7,
            cached_tokens: None,
            cache_write_tokens: None,
        });
        self.request(ModelRequestCompleted)
            .attempt(attempt)
            .reason(RequestReason::Success)
            .usage(usage)
            .emit();
        self.request(RequestLeaseReleased)
            .attempt(attempt)
            .reason(RequestReason::Success)
            .snapshot(snapshot(0))
            .emit();
    }
}

pub(crate) fn waits(of: &Waits) -> Vec<f64> {
    LimitedBy::ALL.iter().map(|&wait| of.of(wait)).collect()
}

#[derive(Default)]
pub(crate) struct Collector(pub Mutex<Vec<Event>>);

impl Collector {
    pub(crate) fn new() -> Arc<Self> {
        Arc::default()
    }
}

impl SchedulerAdmissionEventSink for Collector {
    fn emit_scheduler_event(&self, event: &SchedulerAdmissionEvent) -> SinkResult {
        self.0.lock().push(Event::Scheduler(event.clone()));
        Ok(())
    }
}

impl RequestAdmissionEventSink for Collector {
    fn emit_request_event(&self, event: &RequestAdmissionEvent) -> SinkResult {
        self.0.lock().push(Event::Request(event.clone()));
        Ok(())
    }
}
