use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value};

use crate::Tool;

/// What a configured column reads, writes and calls.
#[derive(Clone, Debug, Default)]
pub struct Column {
    #[cfg_attr(not(target_arch = "wasm32"), allow(dead_code))]
    pub(crate) by_batch: bool,
    pub(crate) inputs: Map<String, Value>,
    pub(crate) side_columns: Map<String, Value>,
    pub(crate) model_aliases: Vec<String>,
    pub(crate) tool_alias: Option<String>,
    pub(crate) tools: Vec<Tool>,
}

impl Column {
    /// Each row gets an instance of its own. Right for a column that calls a model.
    pub fn by_cell() -> Self {
        Self::default()
    }

    /// The rows that are ready share an instance. Right for quick local work.
    pub fn by_batch() -> Self {
        Self {
            by_batch: true,
            ..Self::default()
        }
    }

    /// Fills `field` of [`Plugin::Input`](crate::Plugin::Input) from the job's `column`.
    #[must_use]
    pub fn input(mut self, field: &str, column: &str) -> Self {
        self.inputs.insert(field.into(), column.into());
        self
    }

    /// Declares a side column of type `T`, which is stored as `COLUMN__name`.
    #[must_use]
    pub fn side_column<T: JsonSchema>(mut self, name: &str) -> Self {
        self.side_columns.insert(name.into(), written_schema::<T>());
        self
    }

    /// Declares a model alias. The host refuses calls to any other.
    #[must_use]
    pub fn model(mut self, alias: &str) -> Self {
        self.model_aliases.push(alias.into());
        self
    }

    /// Declares the entry of the job's `tool_configs` whose tools [`Chat::converse`](crate::Chat::converse) offers.
    #[must_use]
    pub fn tool_alias(mut self, alias: &str) -> Self {
        self.tool_alias = Some(alias.into());
        self
    }

    /// Declares a tool of the plugin's own, which [`Chat::converse`](crate::Chat::converse) offers.
    #[must_use]
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }
}

pub(crate) fn written_schema<T: JsonSchema>() -> Value {
    let generator = SchemaSettings::default().for_serialize().into_generator();
    generator.into_root_schema_for::<T>().to_value()
}
