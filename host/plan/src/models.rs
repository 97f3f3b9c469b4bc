//! The models that a job may use.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use warpline_config::{GenerationType, InferenceParameters, ModelConfig, Sampled};
use warpline_core::{Problem, decode};

use warpline_config::{Document, check_printable};
use warpline_config::{Faults, JobError};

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
    let model: ModelConfig = decode(entry).map_err(|problem: Problem| {
        match problem.path.first() == Some(&"price".into()) && problem.fix.is_none() {
            true => problem.fix(
                "write it like `price: {input: 2.50, output: 10}`, in dollars for a million tokens",
            ),
            false => problem,
        }
    })?;
    for (key, text) in [("alias", &model.alias), ("model", &model.model)] {
        if text.trim().is_empty() {
            return Err(Problem::new("it is empty").fix("give a name").at(key));
        }
        check_printable(text).map_err(|problem| problem.at(key))?;
    }
    check_parameters(&model.inference_parameters)
        .map_err(|problem| problem.at("inference_parameters"))?;
    let kind = model.inference_parameters.generation_type();
    (model.price.iter()).try_for_each(|price| price.check(kind).map_err(|it| it.at("price")))?;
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
    match parameters.cap() {
        cap if cap > MOST_PARALLEL_REQUESTS => Err(Problem::new(format!("{cap} is out of range"))
            .fix(format!("use at most {MOST_PARALLEL_REQUESTS}"))
            .at("max_parallel_requests")),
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
