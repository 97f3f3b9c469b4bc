use std::num::{NonZeroU32, NonZeroU64};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Concurrency, Price, Sampled};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelConfig {
    pub alias: String,
    pub model: String,
    pub provider: String,
    #[serde(default)]
    pub inference_parameters: InferenceParameters,
    #[serde(default)]
    pub skip_health_check: bool,
    /// Whether its requests go through the provider's batch routes. Unless set, `--batch` decides.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub price: Option<Price>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct InferenceParameters {
    pub generation_type: Option<GenerationType>,
    /// The most requests in flight to this model, or `auto` to find what its server can take: 4 unless set.
    pub max_parallel_requests: Option<Concurrency>,
    pub requests_per_minute: Option<NonZeroU64>,
    pub tokens_per_minute: Option<NonZeroU64>,
    /// Seconds from sending a request to its whole reply. Unless set, only 600 s of silence end it.
    pub timeout: Option<NonZeroU32>,
    /// Where requests go. Unless set, the model's name and the provider's replies decide.
    pub route: Option<ModelRoute>,
    pub extra_body: Option<Map<String, Value>>,
    pub temperature: Option<Sampled>,
    pub top_p: Option<Sampled>,
    pub max_tokens: Option<NonZeroU32>,
    pub encoding_format: Option<EncodingFormat>,
    pub dimensions: Option<NonZeroU32>,
}

impl InferenceParameters {
    pub fn cap(&self) -> u32 {
        self.max_parallel_requests.unwrap_or_default().cap().get()
    }

    pub fn generation_type(&self) -> GenerationType {
        let embeds = self.encoding_format.is_some() || self.dimensions.is_some();
        self.generation_type.unwrap_or(if embeds {
            GenerationType::Embedding
        } else {
            GenerationType::ChatCompletion
        })
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum GenerationType {
    ChatCompletion,
    Embedding,
    Image,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EncodingFormat {
    Float,
    Base64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum ModelRoute {
    Chat,
    Responses,
    Images,
}
