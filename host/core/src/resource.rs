use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warpline_config::ModelConfig;
use xxhash_rust::xxh3;

/// One endpoint: every alias of it shares its cap.
#[derive(
    Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct ProviderModelKey {
    pub provider: Arc<str>,
    pub model: Arc<str>,
}

impl ProviderModelKey {
    pub fn of(model: &ModelConfig) -> Self {
        Self {
            provider: model.provider.as_str().into(),
            model: model.model.as_str().into(),
        }
    }

    /// What the journal knows a request to this endpoint by, so that no other one is given its answer.
    pub fn request_hash(&self, body_hash: u128) -> u128 {
        let named = [self.provider.as_bytes(), self.model.as_bytes()]
            .iter()
            .fold(0, |seed, name| xxh3::xxh3_64_with_seed(name, seed));
        xxh3::xxh3_128_with_seed(&body_hash.to_le_bytes(), named)
    }
}

impl fmt::Display for ProviderModelKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.provider, self.model)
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
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RequestDomain {
    Chat,
    Embedding,
    Image,
    Healthcheck,
}

/// What one adaptive limit governs.
#[derive(
    Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct RequestResourceKey {
    #[serde(flatten)]
    pub endpoint: ProviderModelKey,
    pub domain: RequestDomain,
}

impl fmt::Display for RequestResourceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.endpoint, self.domain)
    }
}
