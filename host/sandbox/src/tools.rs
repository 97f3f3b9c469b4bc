//! The tools that a plugin answers itself.

use serde_json::Value;
use warpline_core::model::Tool;
use warpline_text::excerpt;

use crate::schema::ValueSchema;

const LONGEST_NAME: usize = 128;

pub(crate) struct OwnTool {
    pub(crate) tool: Tool,
    /// A plugin is given only calls whose arguments meet it.
    pub(crate) arguments: ValueSchema,
}

impl OwnTool {
    pub(crate) fn new(
        name: String,
        description: String,
        parameters: Value,
    ) -> Result<Self, String> {
        if name.trim().is_empty() || name.len() > LONGEST_NAME {
            return Err(format!(
                "a tool's name must have 1 to {LONGEST_NAME} characters"
            ));
        }
        let wrong =
            |cause: &str| format!("the schema of the tool `{}` {cause}", excerpt(&name, 64));
        if parameters["type"] != "object" {
            return Err(wrong("must have the type `object`"));
        }
        Ok(Self {
            arguments: ValueSchema::of_replies(&parameters).map_err(|cause| wrong(&cause))?,
            tool: Tool {
                name,
                description,
                parameters,
            },
        })
    }
}
