//! Logs, and the exporters of metrics and spans. An exporter that is not asked for is never built.

mod logs;
mod otlp;
mod scrape;

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use anyhow::Context;
use opentelemetry::global::BoxedTracer;
use opentelemetry::metrics::MeterProvider;
use opentelemetry::trace::TracerProvider;
use opentelemetry::{Key, KeyValue};
use opentelemetry_otlp::{MetricExporter, SpanExporter};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{info, warn};
use warpline_engine::Shard;
use warpline_telemetry::{OpenTelemetryBridge, Sinks};

pub(crate) use logs::LogArgs;

const NAME: &str = "warpline";
const INSTANCE_KEY: &str = "service.instance.id";

/// Dropping it sends what is left.
pub(crate) struct Monitoring {
    meters: Option<SdkMeterProvider>,
    tracers: Option<SdkTracerProvider>,
}

impl Monitoring {
    /// Monitoring that cannot be set up is reported, and the run goes on without it: shards share
    /// ports, and `OTEL_*` variables are often meant for other programs.
    pub(crate) fn start(metrics_port: Option<u16>, shard: Option<Shard>) -> Self {
        let metrics = or_warn(
            "metrics are not exported",
            exporter("METRICS", || MetricExporter::builder().with_http().build()),
        );
        let spans = or_warn(
            "spans are not exported",
            exporter("TRACES", || SpanExporter::builder().with_http().build()),
        );
        let scraped = or_warn(
            "metrics are not served",
            metrics_port.map(prometheus).transpose(),
        );
        let meters = (metrics.is_some() || spans.is_some() || scraped.is_some()).then(|| {
            let mut meters = SdkMeterProvider::builder().with_resource(resource(shard));
            if let Some(exporter) = metrics {
                meters = meters.with_periodic_exporter(exporter);
            }
            if let Some(reader) = scraped {
                meters = meters.with_reader(reader);
            }
            meters.build()
        });
        let tracers = spans.map(|exporter| {
            SdkTracerProvider::builder()
                .with_resource(resource(shard))
                .with_batch_exporter(exporter)
                .build()
        });
        Self { meters, tracers }
    }

    pub(crate) fn sinks(&self) -> Sinks {
        let Some(meters) = &self.meters else {
            return Sinks::default();
        };
        let tracer = self
            .tracers
            .as_ref()
            .map(|tracers| BoxedTracer::new(Box::new(tracers.tracer(NAME))));
        Sinks::default().both(Arc::new(OpenTelemetryBridge::new(
            &meters.meter(NAME),
            tracer,
        )))
    }
}

impl Drop for Monitoring {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.tracers.as_ref().map(SdkTracerProvider::shutdown) {
            warn!("the last spans were not exported: {error}");
        }
        if let Some(Err(error)) = self.meters.as_ref().map(SdkMeterProvider::shutdown) {
            warn!("the last metrics were not exported: {error}");
        }
    }
}

fn or_warn<T>(consequence: &str, built: anyhow::Result<Option<T>>) -> Option<T> {
    built
        .inspect_err(|error| warn!("{consequence}: {error:#}"))
        .ok()
        .flatten()
}

fn exporter<T>(
    signal: &str,
    build: fn() -> Result<T, opentelemetry_otlp::ExporterBuildError>,
) -> anyhow::Result<Option<T>> {
    if !otlp::wanted(signal)? {
        return Ok(None);
    }
    Ok(Some(
        build().context("check the OTEL_EXPORTER_OTLP_* variables")?,
    ))
}

fn prometheus(port: u16) -> anyhow::Result<opentelemetry_prometheus::PrometheusExporter> {
    let registry = prometheus::Registry::new();
    let reader = opentelemetry_prometheus::exporter()
        .with_registry(registry.clone())
        .scope_info_enabled(false)
        .build()?;
    let address = scrape::serve(port, registry).with_context(|| {
        format!("cannot listen on port {port}; choose another `otel_metrics_port`")
    })?;
    info!("serving metrics at http://{address}/metrics");
    Ok(reader)
}

/// Who sends the metrics and spans. Without an instance id of its own, each process of a job would
/// overwrite the others' series.
fn resource(shard: Option<Shard>) -> Resource {
    static INSTANCE: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(()));
    let detected = Resource::builder().build();
    let mut resource = Resource::builder();
    let name = detected.get(&Key::new("service.name"));
    if name.is_none_or(|name| name.as_str().starts_with("unknown_service")) {
        resource = resource.with_service_name(NAME);
    }
    // All shards inherit the same variables, so an id from there needs the shard's index too.
    let mut instance = (detected.get(&Key::new(INSTANCE_KEY)))
        .map_or_else(|| format!("{:016x}", *INSTANCE), |given| given.to_string());
    if let Some(index) = shard.map(Shard::index) {
        instance += &format!("-shard-{index}");
        resource = resource.with_attribute(KeyValue::new("warpline.shard", i64::from(index)));
    }
    resource
        .with_attribute(KeyValue::new(INSTANCE_KEY, instance))
        .build()
}
