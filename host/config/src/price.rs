//! What a model costs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{GenerationType, Problem};

/// Far below any real price for a million tokens, and above any for one token.
const LEAST_PRICE: f64 = 0.0005;

/// Dollars for a million tokens.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Price {
    pub input: Option<f64>,
    pub output: Option<f64>,
    /// For input that the provider reads from its cache. Unless set, `input` stands in.
    pub cached_input: Option<f64>,
    /// For input that the provider writes to its cache. Unless set, `input` stands in.
    pub cache_write: Option<f64>,
    /// For input that is sent in a batch. Unless set, `input` stands in.
    pub batch_input: Option<f64>,
    /// For output that comes from a batch. Unless set, `output` stands in.
    pub batch_output: Option<f64>,
    /// Dollars for one image, for a model that is paid by the image.
    pub image: Option<f64>,
    /// The price of a request with more than this many input tokens. Only a price table has one.
    #[serde(skip)]
    pub long_input: Option<(u64, Box<Price>)>,
}

impl Price {
    /// Refuses a price that would give a wrong cost for a model of this kind.
    pub fn check(&self, kind: GenerationType) -> Result<(), Problem> {
        let by_token = [
            ("input", self.input),
            ("output", self.output),
            ("cached_input", self.cached_input),
            ("cache_write", self.cache_write),
            ("batch_input", self.batch_input),
            ("batch_output", self.batch_output),
        ];
        for (key, dollars) in by_token.into_iter().chain([("image", self.image)]) {
            let (cause, fix) = match dollars {
                Some(dollars) if !(0.0..1e9).contains(&dollars) => (
                    format!("{dollars} is not a price"),
                    "give a number of dollars, or 0 if it is free".into(),
                ),
                Some(dollars) if key != "image" && 0.0 < dollars && dollars < LEAST_PRICE => (
                    format!("{dollars} looks like the price of one token"),
                    format!("give that of a million, {}", (dollars * 1e15).round() / 1e9),
                ),
                _ => continue,
            };
            return Err(Problem::new(cause).fix(fix).at(key));
        }
        self.missing_key(kind).map_or(Ok(()), |key| {
            Err(Problem::new(format!("it has no `{key}`"))
                .fix(format!("add `{key}`, in dollars for a million tokens")))
        })
    }

    /// The first key that it lacks, of those that a model of this kind needs.
    pub fn missing_key(&self, kind: GenerationType) -> Option<&'static str> {
        match kind {
            GenerationType::Image if self.image.is_some() => None,
            _ if self.input.is_none() => Some("input"),
            GenerationType::Embedding => None,
            _ => self.output.is_none().then_some("output"),
        }
    }
}
