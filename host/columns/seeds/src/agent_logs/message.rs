//! The one form that every format's messages take.

use serde::Serialize;
use serde_json::{Value, json};
use warpline_core::Problem;

use super::fields::{text, unexpected};
use super::python;

/// What stands between texts that are joined.
pub(super) const PARAGRAPH_BREAK: &str = "\n\n";

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Role {
    System,
    User,
    Assistant,
    Tool,
}

impl Role {
    /// The `role` of a message in OpenAI's form.
    pub(super) fn of(message: &Value) -> Result<Self, Problem> {
        match message["role"].as_str() {
            Some("system" | "developer") => Ok(Self::System),
            Some("user") => Ok(Self::User),
            Some("assistant") => Ok(Self::Assistant),
            Some("tool") => Ok(Self::Tool),
            _ => Err(unexpected(
                message,
                "role",
                "system, developer, user, assistant or tool",
            )),
        }
    }
}

#[derive(Serialize)]
pub(super) struct Message {
    pub(super) role: Role,
    pub(super) content: Vec<Value>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) reasoning_content: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) tool_calls: Vec<Value>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) tool_call_id: String,
}

impl Message {
    /// `content` is a list of blocks, or one block's text. A block that has a type is kept whole.
    pub(super) fn new(role: Role, content: &Value) -> Self {
        let block = |block: &Value| match block.get("type") {
            Some(_) => block.clone(),
            None => text_block(block.get("text").unwrap_or(block)),
        };
        let content = match content {
            Value::Null => Vec::new(),
            Value::Array(blocks) => blocks.iter().map(block).collect(),
            other => vec![text_block(other)],
        };
        Self {
            role,
            content,
            reasoning_content: String::new(),
            tool_calls: Vec::new(),
            tool_call_id: String::new(),
        }
    }

    pub(super) fn assistant(content: &Value, reasoning: &[String], tool_calls: Vec<Value>) -> Self {
        Self {
            reasoning_content: reasoning.join(PARAGRAPH_BREAK),
            tool_calls,
            ..Self::new(Role::Assistant, content)
        }
    }

    pub(super) fn tool_result(call_id: &str, content: &Value) -> Self {
        Self {
            tool_call_id: call_id.into(),
            ..Self::new(Role::Tool, content)
        }
    }

    /// A message in which every field is set.
    pub(super) fn with_every_field() -> Self {
        let call = tool_call("", "", &Value::Null);
        Self {
            tool_call_id: "id".into(),
            ..Self::assistant(&"".into(), &["reasoning".into()], vec![call])
        }
    }

    /// The texts of its blocks, joined.
    pub(super) fn text(&self) -> String {
        let texts = self
            .content
            .iter()
            .filter_map(|block| block["text"].as_str());
        let texts: Vec<_> = texts.filter(|text| !text.is_empty()).collect();
        texts.join(PARAGRAPH_BREAK)
    }
}

pub(super) fn text_block(value: &Value) -> Value {
    json!({"type": "text", "text": text(value).unwrap_or_default()})
}

/// Content as Hermes and Pi mean it: null is empty text, and an object is its JSON.
pub(super) fn text_or_blocks(content: &Value) -> Value {
    match content {
        Value::Null => "".into(),
        Value::String(_) | Value::Array(_) => content.clone(),
        other => python::json(other).into(),
    }
}

/// A call in OpenAI's form, whose arguments are text.
pub(super) fn tool_call(id: &str, name: &str, arguments: &Value) -> Value {
    let arguments = match arguments {
        Value::Null => "{}".into(),
        Value::String(text) => text.clone(),
        other => python::json(other),
    };
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
}
