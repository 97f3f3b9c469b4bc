//! The job as it is stored beside a dataset, and the hashes by which runs are told to be alike.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde_json::{Value, json};
use warpline_config::{InferenceParameters, ModelConfig, ProviderConfig, forget_secrets};
use warpline_core::{Destination, StoredColumn};

use super::draft::Draft;
use super::secrets::forget_possible_secrets;
use super::{Origin, Plan, PlanNode};
use crate::job::WRAPPER;
use crate::{Job, column};

/// They change how fast a value comes, never what it is.
const PACE_KEYS: [&str; 5] = [
    "max_parallel_requests",
    "timeout",
    "timeout_sec",
    "max_retries",
    "retry_backoff",
];

/// The job's sections, with the models that it may have taken from the home folder, and no secret.
pub(super) struct Identity(Value);

impl Identity {
    pub(super) fn new(job: &Job, models_in_use: &[ModelConfig]) -> Self {
        let mut sections = job.document.value().clone();
        if sections["model_configs"]
            .as_array()
            .is_none_or(Vec::is_empty)
        {
            sections["model_configs"] = json!(models_in_use);
        }
        if let Some(source) = sections.pointer_mut("/seed_config/source") {
            forget_secrets(source);
        }
        let models = sections["model_configs"]
            .as_array_mut()
            .into_iter()
            .flatten();
        models
            .filter_map(|model| model.pointer_mut("/inference_parameters/extra_body"))
            .for_each(forget_secrets);
        let columns = column::entries_mut(&mut sections).into_iter();
        columns
            .filter_map(|column| column.get_mut("validator_params"))
            .for_each(forget_secrets);
        Self(sections)
    }

    /// Covers the node's configuration, models and providers, and through `upstream` all that it reads.
    pub(super) fn node_fingerprint(
        &self,
        draft: &Draft,
        models: &[ModelConfig],
        providers: &[ProviderConfig],
        upstream: &[&str],
    ) -> String {
        let entries_with = |list: &str, key: &str, wanted: &Value| -> Vec<Value> {
            let entries = self.0[list].as_array().into_iter().flatten();
            entries
                .filter(|entry| entry[key] == *wanted)
                .map(|entry| sorted(entry, &PACE_KEYS))
                .collect()
        };
        let configuration = match draft.origin {
            Origin::Seed => sorted(&self.0["seed_config"], &[]),
            Origin::Processor(index) => sorted(&self.0["processors"][index], &[]),
            Origin::Step(step) => json!([
                draft.column_type,
                sorted(&self.0["steps"][step - 1][&draft.column_type], &[])
            ]),
            Origin::Column(place) => {
                let column = place.entry(&self.0);
                let tool_alias = json!(draft.generator.description().tool_alias);
                json!([
                    sorted(column, &["drop", "validator_params"]),
                    sorted(&column["validator_params"], &PACE_KEYS),
                    entries_with("constraints", "target_column", &column["name"]),
                    entries_with("tool_configs", "tool_alias", &tool_alias),
                ])
            }
        };
        let aliases = &draft.generator.description().model_aliases;
        let models: Vec<_> = models
            .iter()
            .filter(|model| aliases.contains(&model.alias))
            .map(|model| {
                let provider = providers.iter().find(|known| known.name == model.provider);
                json!([without_pace(model), provider.map(provider_fingerprint)])
            })
            .collect();
        // The seed's content has a fingerprint of its own, so that a changed file gets its own message.
        let code = draft
            .content_fingerprint
            .as_ref()
            .filter(|_| draft.origin != Origin::Seed);
        sha256(&json!([configuration, models, code, upstream]))
    }

    pub(super) fn config_hash(nodes: &[PlanNode], columns: &[StoredColumn]) -> String {
        let kept = columns
            .iter()
            .filter(|column| column.destination == Destination::Dataset);
        let written: Vec<_> = kept.map(|column| &column.field.name).collect();
        let fingerprints: Vec<_> = nodes.iter().map(|node| &node.fingerprint).collect();
        format!("sha256:{}", sha256(&json!([fingerprints, written])))
    }

    pub(super) fn into_builder_config(mut self, job: &Job) -> Value {
        forget_possible_secrets(&mut self.0, job.catalog);
        json!({WRAPPER: self.0, "library_version": concat!("warpline ", env!("CARGO_PKG_VERSION"))})
    }
}

impl Plan {
    /// By name, for the providers that columns use. One that only a profiler uses decides no row.
    pub fn provider_fingerprints(&self) -> IndexMap<String, String> {
        let named =
            |provider: &ProviderConfig| (provider.name.clone(), provider_fingerprint(provider));
        let makes_cells = |model: &&ModelConfig| {
            (self.nodes.iter())
                .any(|node| (node.generator.description().model_aliases).contains(&model.alias))
        };
        let models = Vec::from_iter(self.models.iter().filter(makes_cells));
        (self.providers.iter())
            .filter(|provider| models.iter().any(|model| model.provider == provider.name))
            .map(named)
            .collect()
    }
}

/// Covers what a provider's entry adds to its answers. Its address, key and headers add nothing.
fn provider_fingerprint(provider: &ProviderConfig) -> String {
    let mut extra_body = json!(provider.extra_body.clone().unwrap_or_default());
    forget_secrets(&mut extra_body);
    let kind: &str = provider.provider_type.into();
    sha256(&json!([kind, sorted(&extra_body, &[])]))
}

/// An entry's own keys in one order. Deeper keys keep theirs, which decides a schema's fields and which
/// condition wins.
fn sorted(entry: &Value, left_out: &[&str]) -> Value {
    let Some(keys) = entry.as_object() else {
        return entry.clone();
    };
    let kept = keys
        .iter()
        .filter(|(key, _)| !left_out.contains(&key.as_str()));
    json!(kept.collect::<BTreeMap<_, _>>())
}

fn without_pace(model: &ModelConfig) -> Value {
    let parameters = InferenceParameters {
        generation_type: Some(model.inference_parameters.generation_type()),
        max_parallel_requests: None,
        requests_per_minute: None,
        tokens_per_minute: None,
        timeout: None,
        route: None,
        ..model.inference_parameters.clone()
    };
    let mut parameters = json!(parameters);
    forget_secrets(&mut parameters["extra_body"]);
    // Unset parameters are left out, so that a release that adds one keeps stored hashes.
    let set: BTreeMap<_, _> = parameters
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null())
        .collect();
    json!([model.alias, model.model, model.provider, set])
}

fn sha256(value: &Value) -> String {
    crate::digest::sha256(value.to_string())
}
