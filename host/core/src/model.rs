//! Model requests and replies, in no provider's form.
//!
//! The journal stores replies in their serde form: add only fields with defaults.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Failure, Reason};

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ModelRequest {
    Chat(ChatRequest),
    Embedding(Vec<String>),
    Image(ImageRequest),
}

/// Parameters that are `None` come from the model's configuration.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ChatRequest {
    pub messages: Vec<Message>,
    pub tools: Vec<Tool>,
    /// Sent in the provider's own structured-output mode. The caller still validates the reply.
    pub response_schema: Option<Value>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub max_tokens: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    System(String),
    User(Vec<Block>),
    /// An earlier reply, sent back as part of the conversation.
    Assistant(ChatReply),
    Tool {
        call_id: String,
        content: String,
    },
}

impl Message {
    pub fn user(text: impl Into<String>) -> Self {
        Self::User(vec![Block::Text(text.into())])
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Block {
    Text(String),
    Image(Media),
    Audio(Media),
    Video(Media),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Media {
    Url(String),
    /// `media_type` is like `image/png`.
    Base64 {
        media_type: String,
        data: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// JSON text as the model wrote it, which may be malformed.
    pub arguments: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ImageRequest {
    pub prompt: String,
    pub context: Vec<Block>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ModelReply {
    Chat(ChatReply),
    Embedding(EmbeddingReply),
    Image(ImageReply),
}

impl ModelReply {
    pub fn usage(&self) -> Option<Usage> {
        match self {
            Self::Chat(reply) => reply.usage,
            Self::Embedding(reply) => reply.usage,
            Self::Image(reply) => reply.usage,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChatReply {
    /// Empty where the provider sent none.
    pub content: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<String>,
    /// Signed thinking blocks, which Anthropic wants back unchanged.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub thinking_blocks: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// The token cap cut the reply off.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    /// `None` where the provider did not say.
    pub usage: Option<Usage>,
}

impl ChatReply {
    /// The trimmed answer, unless it is cut off or missing.
    pub fn text(&self) -> Result<&str, Failure> {
        let reasoned = self
            .reasoning
            .as_deref()
            .is_some_and(|text| !text.trim().is_empty());
        let (reason, message) = match self.content.trim() {
            _ if self.truncated => (
                Reason::Truncated,
                "the reply was truncated at the token cap; raise `max_tokens`",
            ),
            "" if reasoned => (
                Reason::ReasoningOnly,
                "only reasoning came back, with no answer",
            ),
            "" => (Reason::EmptyReply, "the model sent an empty reply"),
            text => return Ok(text),
        };
        Err(Failure::new(reason, message))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EmbeddingReply {
    /// One for each text, in order.
    pub embeddings: Vec<Vec<f64>>,
    pub usage: Option<Usage>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ImageReply {
    pub images: Vec<Media>,
    pub usage: Option<Usage>,
}
