use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use opentelemetry::Value;
use opentelemetry::global::BoxedTracer;
use opentelemetry::metrics::MeterProvider;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use parking_lot::Mutex;
use warpline_telemetry::{OpenTelemetryBridge, Sinks};

use crate::script::{Column, recorder};

#[derive(Clone, Debug, Default)]
struct Exported(Arc<Mutex<Vec<SpanData>>>);

impl SpanExporter for Exported {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.lock().extend(batch);
        Ok(())
    }
}

/// The scrape and the spans after one task in each of `columns` columns.
async fn export(columns: u64) -> (String, Vec<SpanData>) {
    let (registry, spans) = (prometheus::Registry::new(), Exported::default());
    let reader = opentelemetry_prometheus::exporter()
        .with_registry(registry.clone())
        .build()
        .unwrap();
    let meters = SdkMeterProvider::builder().with_reader(reader).build();
    let tracers = SdkTracerProvider::builder()
        .with_simple_exporter(spans.clone())
        .build();
    let bridge = OpenTelemetryBridge::new(
        &meters.meter("test"),
        Some(BoxedTracer::new(Box::new(tracers.tracer("test")))),
    );
    let recorder = recorder(Sinks::default().both(Arc::new(bridge)));
    for id in 0..columns {
        Column::new(&recorder, &format!("answer{id}"))
            .run_task(id)
            .await;
    }
    assert_eq!(recorder.finish().lost_events, []);
    (
        prometheus::TextEncoder::new()
            .encode_to_string(&registry.gather())
            .unwrap(),
        spans.0.lock().clone(),
    )
}

#[tokio::test(start_paused = true)]
async fn a_request_is_a_child_of_its_task_with_typed_attributes() {
    let (_, spans) = export(1).await;
    let [request, task] = &spans[..] else {
        panic!("{spans:?}")
    };
    let attribute = |span: &SpanData, key| {
        span.attributes
            .iter()
            .find(|pair| pair.key.as_str() == key)
            .map(|pair| pair.value.clone())
    };
    assert_eq!(
        (&*task.name, &*request.name),
        ("task answer0", "chat answer0-model")
    );
    assert_eq!(request.parent_span_id, task.span_context.span_id());
    assert_eq!(
        request.end_time.duration_since(request.start_time).unwrap(),
        Duration::from_secs(6)
    );
    assert_eq!(
        attribute(request, "gen_ai.request.model"),
        Some("answer0-model".into())
    );
    assert_eq!(
        attribute(request, "gen_ai.usage.input_tokens"),
        Some(Value::I64(11))
    );
    assert_eq!(
        attribute(request, "warpline.task_execution_id"),
        Some(Value::I64(100))
    );
    assert_eq!(attribute(request, "error.type"), None);
    assert_eq!(
        attribute(task, "warpline.task_column"),
        Some("answer0".into())
    );
    assert_eq!(
        attribute(task, "warpline.wait.provider_cooldown"),
        Some(Value::F64(5.0))
    );
}

#[tokio::test(start_paused = true)]
async fn labels_stay_bounded_and_name_no_column_or_model() {
    let (scrape, _) = export(50).await;
    let models: BTreeSet<_> = scrape
        .split("warpline_model=\"")
        .skip(1)
        .map(|rest| rest.split('"').next())
        .collect();
    assert_eq!(models.len(), 33);
    assert!(models.contains(&Some("other")) && !scrape.contains("answer"));
    let written = scrape
        .lines()
        .find(|line| line.starts_with("warpline_rows_written_total"))
        .unwrap();
    assert!(written.ends_with(" 50"), "{written}");
}
