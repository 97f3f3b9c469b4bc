mod labels;
mod metrics;
mod spans;

use std::collections::HashMap;
use std::sync::Arc;

use opentelemetry::KeyValue;
use opentelemetry::global::BoxedTracer;
use opentelemetry::metrics::Meter;
use parking_lot::Mutex;

use self::labels::Labels;
use self::metrics::Metrics;
use self::spans::Spans;
use crate::{
    CorrelatedRuntimeView, RequestAdmissionEvent, RequestAdmissionEventSink,
    SchedulerAdmissionEvent, SchedulerAdmissionEventSink, SchedulerEventKind, SinkResult,
};

/// Turns events into OpenTelemetry metrics and spans. Add it with [`Sinks::both`](crate::Sinks::both);
/// setting up exporters is the program's business.
pub struct OpenTelemetryBridge {
    metrics: Metrics,
    tracer: Option<BoxedTracer>,
    labels: Mutex<Labels>,
    runs: Mutex<HashMap<Arc<str>, Run>>,
}

struct Run {
    view: CorrelatedRuntimeView,
    spans: Spans,
}

impl Run {
    fn new(now: f64) -> Self {
        Self {
            view: CorrelatedRuntimeView::default(),
            spans: Spans::new(now),
        }
    }
}

impl OpenTelemetryBridge {
    pub fn new(meter: &Meter, tracer: Option<BoxedTracer>) -> Self {
        Self {
            metrics: Metrics::new(meter),
            tracer,
            labels: Mutex::default(),
            runs: Mutex::default(),
        }
    }
}

impl SchedulerAdmissionEventSink for OpenTelemetryBridge {
    fn emit_scheduler_event(&self, event: &SchedulerAdmissionEvent) -> SinkResult {
        let run_id = &event.captured_correlation.run_id;
        let mut runs = self.runs.lock();
        let run = runs
            .entry(run_id.clone())
            .or_insert_with(|| Run::new(event.captured_at_monotonic));
        let finished = run.view.observe_scheduler(event);
        self.metrics.scheduler(event, finished.as_ref());
        if let Some(tracer) = &self.tracer {
            run.spans.scheduler(tracer, event, finished.as_ref());
        }
        if event.event_kind == SchedulerEventKind::SchedulerJobCompleted {
            runs.remove(run_id);
        }
        Ok(())
    }
}

impl RequestAdmissionEventSink for OpenTelemetryBridge {
    fn emit_request_event(&self, event: &RequestAdmissionEvent) -> SinkResult {
        let labels = self.labels.lock().of(&event.request_resource_key);
        if let Some(replica) = &event.replica {
            // The operation is left out, since a replica's health is the same for all.
            let labels = [
                labels[0].clone(),
                labels[1].clone(),
                self.labels.lock().of_replica(replica),
            ];
            self.metrics.replica(event, &labels);
        }
        let run_id = event.captured_correlation.run_id.clone();
        let mut runs = self.runs.lock();
        let run = runs
            .entry(run_id)
            .or_insert_with(|| Run::new(event.captured_at_monotonic));
        self.metrics
            .request(event, &labels, run.view.observe_request(event).as_ref());
        if let Some(tracer) = &self.tracer {
            run.spans.request(tracer, event, &labels);
        }
        Ok(())
    }
}

fn error_type(event: &RequestAdmissionEvent) -> Option<KeyValue> {
    let outcome = event
        .reason_or_outcome
        .clone()
        .filter(|outcome| outcome != "success")?;
    Some(KeyValue::new("error.type", outcome))
}
