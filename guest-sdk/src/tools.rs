use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Result;

/// A tool that the plugin answers itself.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tool {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) parameters: Value,
}

impl Tool {
    /// A tool whose arguments are the fields of `T`.
    pub fn new<T: JsonSchema>(name: &str, description: &str) -> Self {
        let mut parameters = schemars::schema_for!(T);
        // They tell a model nothing, and some providers refuse them.
        for key in ["$schema", "title"] {
            parameters.remove(key);
        }
        Self::with_schema(name, description, parameters.to_value())
    }

    /// A tool whose arguments meet a JSON Schema of the type `object`.
    pub fn with_schema(name: &str, description: &str, parameters: Value) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            parameters,
        }
    }
}

/// A model's call of one of the plugin's own tools. The host has checked its arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolCall {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) arguments: String,
}

impl ToolCall {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn arguments<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_str(&self.arguments)?)
    }
}
