//! A span for each execution of a task, with a child for each of its requests. Each task starts a
//! trace of its own, since no backend shows a trace of a million spans.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use opentelemetry::global::{BoxedSpan, BoxedTracer};
use opentelemetry::trace::{Span, SpanBuilder, SpanKind, Status, TraceContextExt};
use opentelemetry::{Context, KeyValue};

use super::labels::{attributes, integer, operation};
use crate::{
    LimitedBy, RequestAdmissionEvent, RequestEventKind, SchedulerAdmissionEvent,
    SchedulerEventKind, TaskTimeline,
};

/// One run's open spans.
pub(super) struct Spans {
    began: SystemTime,
    tasks: HashMap<u64, Context>,
    requests: HashMap<u64, BoxedSpan>,
}

fn seconds(at: f64) -> Duration {
    Duration::try_from_secs_f64(at).unwrap_or_default()
}

impl Spans {
    pub(super) fn new(now: f64) -> Self {
        Self {
            began: SystemTime::now() - seconds(now),
            tasks: HashMap::new(),
            requests: HashMap::new(),
        }
    }

    pub(super) fn scheduler(
        &mut self,
        tracer: &BoxedTracer,
        event: &SchedulerAdmissionEvent,
        finished: Option<&TaskTimeline>,
    ) {
        let Some(execution) = event.task_execution_id else {
            return;
        };
        let at = self.began + seconds(event.captured_at_monotonic);
        let correlation = &event.captured_correlation;
        if event.event_kind == SchedulerEventKind::TaskLeaseAcquired {
            let span = SpanBuilder::from_name(format!(
                "task {}",
                correlation.task_column.as_deref().unwrap_or_default()
            ))
            .with_start_time(at)
            .with_attributes(attributes(correlation))
            .start_with_context(tracer, &Context::new());
            self.tasks.insert(execution, Context::new().with_span(span));
        }
        let Some(span) = self.tasks.get(&execution).map(Context::span) else {
            return;
        };
        if let SchedulerEventKind::RetryDeferred | SchedulerEventKind::NonRetryableDropped =
            event.event_kind
        {
            span.set_status(Status::error(
                event.reason_or_outcome.clone().unwrap_or_default(),
            ));
        }
        if let Some(task) = finished {
            let wait = |&wait| KeyValue::new(format!("warpline.wait.{wait}"), task.waits.of(wait));
            span.set_attributes(LimitedBy::ALL.iter().map(wait));
            span.end_with_timestamp(at);
            self.tasks.remove(&execution);
        }
    }

    pub(super) fn request(
        &mut self,
        tracer: &BoxedTracer,
        event: &RequestAdmissionEvent,
        labels: &[KeyValue],
    ) {
        let Some(attempt) = event.request_attempt_id else {
            return;
        };
        let at = self.began + seconds(event.captured_at_monotonic);
        let key = &event.request_resource_key;
        match event.event_kind {
            RequestEventKind::ModelRequestStarted => {
                let mut attributes = attributes(&event.captured_correlation);
                attributes.extend_from_slice(labels);
                attributes.push(KeyValue::new(
                    "gen_ai.request.model",
                    key.endpoint.model.clone(),
                ));
                let task = event
                    .task_execution_id
                    .and_then(|execution| self.tasks.get(&execution));
                let span = SpanBuilder::from_name(format!(
                    "{} {}",
                    operation(key.domain),
                    key.endpoint.model
                ))
                .with_kind(SpanKind::Client)
                .with_start_time(at)
                .with_attributes(attributes)
                .start_with_context(tracer, task.unwrap_or(&Context::new()));
                self.requests.insert(attempt, span);
            }
            // A call that is cancelled may end with the release alone.
            RequestEventKind::ModelRequestCompleted | RequestEventKind::RequestLeaseReleased => {
                let Some(mut span) = self.requests.remove(&attempt) else {
                    return;
                };
                span.set_attributes(integer("gen_ai.usage.input_tokens", event.input_tokens));
                span.set_attributes(integer("gen_ai.usage.output_tokens", event.output_tokens));
                if let Some(error) = super::error_type(event) {
                    span.set_status(Status::error(error.value.to_string()));
                    span.set_attribute(error);
                }
                span.end_with_timestamp(at);
            }
            _ => {}
        }
    }
}
