//! Metric labels, of which there is a bounded number, and span attributes, which may name anything.

use std::sync::Arc;

use opentelemetry::KeyValue;
use rustc_hash::FxHashSet;
use warpline_core::{ProviderModelKey, RequestDomain, RequestResourceKey};
use warpline_text::excerpt;
use xxhash_rust::xxh3::xxh3_64;

use crate::RuntimeCorrelation;

const MOST_ENDPOINTS: usize = 32;
const MOST_REPLICAS: usize = 256;

#[derive(Default)]
pub(super) struct Labels {
    endpoints: Vec<(ProviderModelKey, [Arc<str>; 2])>,
    replicas: FxHashSet<Arc<str>>,
}

impl Labels {
    pub(super) fn of_replica(&mut self, name: &Arc<str>) -> KeyValue {
        if self.replicas.len() < MOST_REPLICAS {
            self.replicas.insert(name.clone());
        }
        let name = self.replicas.get(name).cloned();
        KeyValue::new("warpline.replica", name.unwrap_or_else(|| "other".into()))
    }

    /// The labels for an endpoint and domain. A model's is a hash of its id, the same in every run.
    pub(super) fn of(&mut self, key: &RequestResourceKey) -> Vec<KeyValue> {
        let endpoint = &key.endpoint;
        let [provider, model] = match self.endpoints.iter().find(|(known, _)| known == endpoint) {
            Some((_, labels)) => labels.clone(),
            None if self.endpoints.len() == MOST_ENDPOINTS => ["other".into(), "other".into()],
            None => {
                let model = format!("{:08x}", xxh3_64(endpoint.model.as_bytes()) as u32);
                tracing::info!(
                    "metrics label {} as model {model}",
                    excerpt(&endpoint.to_string(), 200)
                );
                let labels = [excerpt(&endpoint.provider, 64).into(), model.into()];
                self.endpoints.push((endpoint.clone(), labels.clone()));
                labels
            }
        };
        vec![
            KeyValue::new("gen_ai.provider.name", provider),
            KeyValue::new("warpline.model", model),
            KeyValue::new("gen_ai.operation.name", operation(key.domain)),
        ]
    }
}

/// The GenAI conventions' name for a domain, where they have one.
pub(super) fn operation(domain: RequestDomain) -> &'static str {
    match domain {
        RequestDomain::Embedding => "embeddings",
        other => other.into(),
    }
}

/// An integer attribute, capped at `i64::MAX` since OpenTelemetry's integers are signed.
pub(super) fn integer(key: &'static str, value: Option<u64>) -> Option<KeyValue> {
    Some(KeyValue::new(
        key,
        i64::try_from(value?).unwrap_or(i64::MAX),
    ))
}

pub(super) fn attributes(correlation: &RuntimeCorrelation) -> Vec<KeyValue> {
    let text = |key, value: &Option<Arc<str>>| Some(KeyValue::new(key, value.clone()?));
    [
        Some(KeyValue::new("warpline.run_id", correlation.run_id.clone())),
        integer("warpline.row_group", correlation.row_group),
        text("warpline.task_column", &correlation.task_column),
        text("warpline.task_type", &correlation.task_type),
        text(
            "warpline.scheduling_group_kind",
            &correlation.scheduling_group_kind,
        ),
        text(
            "warpline.scheduling_group_identity_hash",
            &correlation.scheduling_group_identity_hash,
        ),
        integer("warpline.task_execution_id", correlation.task_execution_id),
    ]
    .into_iter()
    .flatten()
    .collect()
}
