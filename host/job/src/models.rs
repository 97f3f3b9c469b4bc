//! The models that a job may use, and the providers that serve them.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use warpline_core::config::{
    GenerationType, InferenceParameters, ModelConfig, ProviderConfig, ProviderType, Sampled,
};
use warpline_core::{Problem, decode};

use crate::document::Document;
use crate::error::{Faults, JobError};

const MOCK: &str = "mock";
const MOST_PARALLEL_REQUESTS: u32 = 1_000_000;

pub(crate) struct Models {
    pub(crate) document: Arc<Document>,
    pub(crate) configs: Vec<ModelConfig>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ModelsFile {
    #[serde(rename = "model_configs")]
    _models: Option<Vec<IgnoredAny>>,
}

impl Models {
    pub(crate) fn of_file(document: Document) -> Result<Self, JobError> {
        decode::<Option<ModelsFile>>(document.value())
            .map_err(|problem| document.locate(problem))?;
        Self::listed_in(document.into())
    }

    pub(crate) fn listed_in(document: Arc<Document>) -> Result<Self, JobError> {
        let mut faults = Faults::default();
        let configs = document.items("model_configs", &mut faults, read_model);
        faults.check()?;
        Ok(Self { document, configs })
    }
}

fn read_model(entry: &Value) -> Result<ModelConfig, Problem> {
    let model: ModelConfig = decode(entry)?;
    for (key, text) in [("alias", &model.alias), ("model", &model.model)] {
        if text.trim().is_empty() {
            return Err(Problem::new("it is empty").fix("give a name").at(key));
        }
    }
    check_parameters(&model.inference_parameters)
        .map_err(|problem| problem.at("inference_parameters"))?;
    Ok(model)
}

fn check_parameters(parameters: &InferenceParameters) -> Result<(), Problem> {
    use GenerationType::{ChatCompletion, Embedding};
    let kind = parameters.generation_type();
    let keys = [
        (
            "temperature",
            parameters.temperature.is_some(),
            ChatCompletion,
        ),
        ("top_p", parameters.top_p.is_some(), ChatCompletion),
        (
            "max_tokens",
            parameters.max_tokens.is_some(),
            ChatCompletion,
        ),
        (
            "encoding_format",
            parameters.encoding_format.is_some(),
            Embedding,
        ),
        ("dimensions", parameters.dimensions.is_some(), Embedding),
    ];
    if let Some((key, _, owner)) = keys
        .into_iter()
        .find(|&(_, given, owner)| given && owner != kind)
    {
        let problem = Problem::new(format!(
            "it applies to {owner} models, and this one is for {kind}"
        ));
        return Err(problem
            .fix("remove it, or change `generation_type`")
            .at(key));
    }
    for (key, sampled, most) in [
        ("temperature", &parameters.temperature, 2.0),
        ("top_p", &parameters.top_p, 1.0),
    ] {
        if let Some(sampled) = sampled {
            check_sampled(sampled, most).map_err(|problem| problem.at(key))?;
        }
    }
    match parameters.max_parallel_requests {
        Some(cap) if cap.get() > MOST_PARALLEL_REQUESTS => {
            Err(Problem::new(format!("{cap} is out of range"))
                .fix(format!("use at most {MOST_PARALLEL_REQUESTS}"))
                .at("max_parallel_requests"))
        }
        _ => Ok(()),
    }
}

fn check_sampled(sampled: &Sampled, most: f64) -> Result<(), Problem> {
    let extremes = match sampled {
        Sampled::Fixed(value) => &[*value][..],
        Sampled::Uniform { low, high } if low > high => {
            return Err(Problem::new("`low` is above `high`").fix("swap them"));
        }
        Sampled::Uniform { low, high } => &[*low, *high],
        Sampled::Manual { values, .. } if values.is_empty() => {
            return Err(Problem::new("`values` is empty").fix("list the values to draw from"));
        }
        Sampled::Manual {
            values,
            weights: Some(weights),
        } if !are_weights_for(weights, values) => {
            return Err(
                Problem::new("these `weights` cannot choose among the `values`")
                    .fix("give one for each value, none below 0 and at least one above"),
            );
        }
        Sampled::Manual { values, .. } => values,
    };
    match extremes.iter().find(|value| !(0.0..=most).contains(*value)) {
        Some(value) => Err(Problem::new(format!("{value} is out of range"))
            .fix(format!("use a number from 0 to {most}"))),
        None => Ok(()),
    }
}

fn are_weights_for(weights: &[f64], values: &[f64]) -> bool {
    weights.len() == values.len()
        && weights.iter().all(|weight| *weight >= 0.0)
        && weights.iter().sum::<f64>().is_normal()
}

pub(crate) struct Providers {
    document: Document,
    /// The file's, in its order, then the mock.
    pub(crate) configs: Vec<ProviderConfig>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProvidersFile {
    #[serde(rename = "providers")]
    _providers: Option<Vec<IgnoredAny>>,
    /// Older files have it. It changes nothing, since every model names its provider.
    #[serde(rename = "default")]
    _default: Option<String>,
}

impl Providers {
    pub(crate) fn of_file(document: Document) -> Result<Self, JobError> {
        if !document.value().is_object() && !document.value().is_null() {
            let problem = Problem::new("this is not a providers file");
            return Err(document.locate(problem.fix("list the providers under a `providers:` key")));
        }
        decode::<Option<ProvidersFile>>(document.value())
            .map_err(|problem| document.locate(problem))?;
        let mut faults = Faults::default();
        let mut configs: Vec<ProviderConfig> = document.items("providers", &mut faults, decode);
        if configs.iter().all(|provider| provider.name != MOCK) {
            let mock = decode(&json!({"name": MOCK, "provider_type": MOCK}));
            configs.extend(faults.keep(mock.map_err(|problem| document.locate(problem))));
        }
        faults.check()?;
        Ok(Self { document, configs })
    }

    /// The provider's index, or a problem at the model's `provider` key.
    pub(crate) fn find(&self, name: &str) -> Result<usize, Problem> {
        let names = || self.configs.iter().map(|provider| &provider.name);
        names().position(|other| other == name).ok_or_else(|| {
            let mut problem = Problem::unknown("provider", name, names());
            let file = self.document.name();
            problem.fix = problem
                .fix
                .map(|fix| format!("{fix} (from {file}; `--providers FILE` reads another list)"));
            problem.at("provider")
        })
    }

    /// What only matters for a provider in use.
    pub(crate) fn check_ready(&self, index: usize) -> Result<(), JobError> {
        let provider = &self.configs[index];
        match &provider.api_key {
            Some(key) if provider.provider_type != ProviderType::Mock => key
                .resolve()
                .map(drop)
                .map_err(|problem| self.locate(index, problem.at("api_key"))),
            _ => Ok(()),
        }
    }

    pub(crate) fn locate(&self, index: usize, problem: Problem) -> JobError {
        self.document.locate(problem.at(index).at("providers"))
    }
}
