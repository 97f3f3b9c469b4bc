use std::fmt;
use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProviderConfig {
    pub name: String,
    /// The mock needs none.
    #[serde(default)]
    pub endpoint: String,
    /// In place of `endpoint`, the addresses of several servers with the same models.
    pub endpoints: Option<Vec<String>>,
    /// In place of `endpoint`, a file of such addresses, which is read again while a job runs.
    pub endpoints_file: Option<PathBuf>,
    #[serde(default)]
    pub provider_type: ProviderType,
    pub api_key: Option<ApiKey>,
    /// A shell command that prints the key, for tokens that expire.
    pub api_key_command: Option<String>,
    /// Whether chat replies are streamed. Unless set, they are where the server can.
    pub stream: Option<bool>,
    pub extra_body: Option<Map<String, Value>>,
    pub extra_headers: Option<IndexMap<String, String>>,
    /// The mock's latency and faults.
    pub mock: Option<Value>,
}

impl ProviderConfig {
    /// The checked `api_key_command`.
    pub fn key_command(&self) -> Result<Option<&str>, crate::Problem> {
        let (cause, fix) = match self.api_key_command.as_deref().map(str::trim) {
            Some("") => ("it is empty", "write a command that prints the key"),
            Some(_) if self.api_key.is_some() => {
                ("the provider also has an `api_key`", "keep one of the two")
            }
            command => return Ok(command),
        };
        Err(crate::Problem::new(cause).fix(fix).at("api_key_command"))
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum ProviderType {
    #[default]
    Openai,
    Anthropic,
    Azure,
    Mock,
}

/// A key, or the name of the environment variable that holds it. It cannot be printed or serialised.
#[derive(Clone, PartialEq, Eq, Deserialize, JsonSchema)]
pub struct ApiKey(String);

impl ApiKey {
    pub fn is_variable(&self, name: &str) -> bool {
        self.0.trim() == name.trim()
    }

    /// The secret. A name like `OPENAI_API_KEY` must be set; other text, such as `EMPTY`, is the key itself.
    pub fn resolve(&self) -> Result<String, crate::Problem> {
        let written = self.0.trim();
        let shouted = written
            .chars()
            .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
        let names_variable =
            shouted && written.contains('_') && !written.starts_with(|c: char| c.is_ascii_digit());
        match std::env::var(written) {
            Ok(key) if !key.trim().is_empty() => Ok(key.trim().to_owned()),
            _ if names_variable => Err(crate::Problem::new(format!(
                "the environment variable `{written}` is not set"
            ))
            .fix(format!(
                "run `export {written}=<your key>`, or remove `api_key` if the server needs none"
            ))),
            _ => Ok(written.to_owned()),
        }
    }
}

impl From<&str> for ApiKey {
    fn from(written: &str) -> Self {
        Self(written.to_owned())
    }
}

impl fmt::Debug for ApiKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ApiKey(..)")
    }
}
