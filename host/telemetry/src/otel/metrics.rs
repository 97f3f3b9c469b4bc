use opentelemetry::KeyValue;
use opentelemetry::metrics::{Counter, Gauge, Histogram, Meter};

use crate::{
    LimitedBy, ReplicaState, RequestAdmissionEvent, RequestEventKind, RequestTimeline,
    SchedulerAdmissionEvent, SchedulerEventKind, TaskTimeline,
};

pub(super) struct Metrics {
    scheduler_events: Counter<u64>,
    request_events: Counter<u64>,
    rows_written: Counter<u64>,
    rows_dropped: Counter<u64>,
    waits: Histogram<f64>,
    tasks_running: Gauge<u64>,
    tasks_queued: Gauge<u64>,
    in_flight: Gauge<u64>,
    limit: Gauge<u64>,
    cap: Gauge<u64>,
    waiters: Gauge<u64>,
    duration: Histogram<f64>,
    tokens: Histogram<u64>,
    cached_tokens: Counter<u64>,
    replica_requests: Counter<u64>,
    replica_tokens: Counter<u64>,
    replica_up: Gauge<u64>,
    replica_in_flight: Gauge<u64>,
    replica_limit: Gauge<u64>,
}

impl Metrics {
    pub(super) fn new(meter: &Meter) -> Self {
        let counter = |name: &'static str, about: &'static str| {
            meter.u64_counter(name).with_description(about).build()
        };
        let gauge = |name: &'static str, about: &'static str| {
            meter.u64_gauge(name).with_description(about).build()
        };
        // Both sets of buckets are those that the GenAI conventions advise.
        let seconds = |name: &'static str, about: &'static str| {
            let buckets = (0..14).map(|power| 0.01 * 2f64.powi(power)).collect();
            meter
                .f64_histogram(name)
                .with_description(about)
                .with_unit("s")
                .with_boundaries(buckets)
                .build()
        };
        Self {
            scheduler_events: counter("warpline.scheduler.events", "Scheduler events, by kind"),
            request_events: counter("warpline.request.events", "Request events, by kind"),
            rows_written: counter("warpline.rows.written", "Rows written to the dataset"),
            rows_dropped: counter("warpline.rows.dropped", "Rows dropped after a failure"),
            waits: seconds(
                "warpline.task.wait",
                "The time that a task spent in each wait",
            ),
            tasks_running: gauge("warpline.tasks.running", "Tasks that are running"),
            tasks_queued: gauge(
                "warpline.tasks.queued",
                "Tasks that are ready and have not started",
            ),
            in_flight: gauge("warpline.request.in_flight", "Requests in flight"),
            limit: gauge(
                "warpline.request.limit",
                "The adaptive limit on requests in flight",
            ),
            cap: gauge(
                "warpline.request.cap",
                "The static cap on requests in flight",
            ),
            waiters: gauge("warpline.request.waiters", "Requests that wait to be sent"),
            duration: seconds(
                "gen_ai.client.operation.duration",
                "The time from a request to its reply",
            ),
            cached_tokens: counter(
                "warpline.request.cached_tokens",
                "Input tokens that came from a cache",
            ),
            replica_requests: counter(
                "warpline.replica.requests",
                "Requests that a replica has finished",
            ),
            replica_tokens: counter(
                "warpline.replica.tokens",
                "A replica's input tokens, and the cached ones among them",
            ),
            replica_up: gauge(
                "warpline.replica.up",
                "1 unless a replica is set aside or has left",
            ),
            replica_in_flight: gauge(
                "warpline.replica.in_flight",
                "Requests in flight to a replica",
            ),
            replica_limit: gauge(
                "warpline.replica.limit",
                "The limit on requests in flight to a replica",
            ),
            tokens: meter
                .u64_histogram("gen_ai.client.token.usage")
                .with_description("Tokens in a request or its reply")
                .with_unit("{token}")
                .with_boundaries((0..14).map(|power| 4f64.powi(power)).collect())
                .build(),
        }
    }

    pub(super) fn scheduler(
        &self,
        event: &SchedulerAdmissionEvent,
        finished: Option<&TaskTimeline>,
    ) {
        let mut labels = vec![KeyValue::new("event_kind", <&str>::from(event.event_kind))];
        labels.extend(
            event
                .scheduler_resource_key
                .clone()
                .map(|kind| KeyValue::new("resource_kind", kind)),
        );
        self.scheduler_events.add(1, &labels);
        match event.event_kind {
            SchedulerEventKind::RowGroupCheckpointed => {
                self.rows_written.add(event.rows.unwrap_or(0), &[])
            }
            SchedulerEventKind::NonRetryableDropped => {
                self.rows_dropped.add(event.rows.unwrap_or(1), &[])
            }
            _ => {}
        }
        if let Some(health) = &event.snapshot {
            self.tasks_running.record(
                u64::from(health.running_local) + u64::from(health.running_model),
                &[],
            );
            self.tasks_queued.record(
                health
                    .groups
                    .iter()
                    .map(|load| u64::from(load.queued))
                    .sum(),
                &[],
            );
        }
        if let Some(task) = finished {
            for &wait in LimitedBy::ALL {
                self.waits.record(
                    task.waits.of(wait),
                    &[KeyValue::new("wait", wait.to_string())],
                );
            }
        }
    }

    pub(super) fn request(
        &self,
        event: &RequestAdmissionEvent,
        labels: &[KeyValue],
        finished: Option<&RequestTimeline>,
    ) {
        let with =
            |extra: Option<KeyValue>| labels.iter().cloned().chain(extra).collect::<Vec<_>>();
        self.request_events.add(
            1,
            &with(Some(KeyValue::new(
                "event_kind",
                <&str>::from(event.event_kind),
            ))),
        );
        if let Some(snapshot) = event.snapshot {
            self.in_flight.record(snapshot.in_flight.into(), labels);
            self.limit.record(snapshot.current_limit.into(), labels);
            self.cap.record(snapshot.static_cap.into(), labels);
            self.waiters.record(snapshot.waiters.into(), labels);
        }
        for (kind, count) in [
            ("input", event.input_tokens),
            ("output", event.output_tokens),
        ] {
            if let Some(count) = count {
                self.tokens
                    .record(count, &with(Some(KeyValue::new("gen_ai.token.type", kind))));
            }
        }
        if let Some(count) = event.cached_tokens {
            self.cached_tokens.add(count, labels);
        }
        if let Some(request) = finished.filter(|request| request.model_request_started.is_some()) {
            self.duration.record(
                request.waits.provider_execution,
                &with(super::error_type(event)),
            );
        }
    }

    /// `labels` name the event's endpoint and replica.
    pub(super) fn replica(&self, event: &RequestAdmissionEvent, labels: &[KeyValue]) {
        let with = |extra: Option<KeyValue>| Vec::from_iter(labels.iter().cloned().chain(extra));
        if let Some(replica) = event.snapshot.and_then(|snapshot| snapshot.replica) {
            self.replica_up
                .record((replica.state == ReplicaState::Up).into(), labels);
            self.replica_in_flight
                .record(replica.in_flight.into(), labels);
            self.replica_limit.record(replica.limit.into(), labels);
        }
        if event.event_kind == RequestEventKind::ModelRequestCompleted {
            self.replica_requests
                .add(1, &with(super::error_type(event)));
        }
        for (kind, count) in [
            ("input", event.input_tokens),
            ("cached", event.cached_tokens),
        ] {
            if let Some(count) = count {
                self.replica_tokens
                    .add(count, &with(Some(KeyValue::new("gen_ai.token.type", kind))));
            }
        }
    }
}
