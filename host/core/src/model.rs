//! Model requests and replies, in no provider's form.
//!
//! The journal stores replies in their serde form: add only fields with defaults.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use xxhash_rust::xxh3;

use crate::{Failure, Reason};
use warpline_text::reply::thought::{self, Author, RequestedTags};

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ModelRequest {
    Chat(ChatRequest),
    Embedding(Vec<String>),
    Image(ImageRequest),
}

impl ModelRequest {
    /// Roughly how long its texts and media are.
    pub fn bytes(&self) -> usize {
        let blocks = |blocks: &[Block]| blocks.iter().map(Block::bytes).sum::<usize>();
        let message = |message: &Message| match message {
            Message::System(text) | Message::Tool { content: text, .. } => text.len(),
            Message::User(content) => blocks(content),
            Message::Assistant(reply) => reply.content.len(),
        };
        match self {
            Self::Chat(chat) => chat.messages.iter().map(message).sum(),
            Self::Embedding(texts) => texts.iter().map(String::len).sum(),
            Self::Image(image) => image.prompt.len() + blocks(&image.context),
        }
    }
}

/// Parameters that are `None` come from the model's configuration, whose `max_tokens` is a ceiling.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ChatRequest {
    pub messages: Vec<Message>,
    pub tools: Vec<Tool>,
    /// Sent in the provider's own structured-output mode. The caller still validates the reply.
    pub response_schema: Option<Value>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub max_tokens: Option<u32>,
    /// The caller keeps the reasoning, so a model that hides it unless asked is asked.
    pub wants_reasoning: bool,
    /// Merged over the model's own. Only the user's own code sets it, so a `max_tokens` here has no ceiling.
    pub extra_body: Map<String, Value>,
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

    /// The tags that a conversation asks for.
    pub fn requested_tags(messages: &[Self]) -> RequestedTags {
        RequestedTags::of(messages.iter().flat_map(Self::texts))
    }

    fn texts(&self) -> impl Iterator<Item = (Author, &str)> + Clone {
        let (whole, blocks) = match self {
            Self::System(text) => (Some((Author::Prompt, &**text)), &[][..]),
            Self::User(blocks) => (None, &**blocks),
            Self::Assistant(reply) => (Some((Author::Model, &*reply.content)), &[][..]),
            Self::Tool { .. } => (None, &[][..]),
        };
        whole
            .into_iter()
            .chain(blocks.iter().filter_map(|block| match block {
                Block::Text(text) => Some((Author::Prompt, &**text)),
                _ => None,
            }))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Block {
    Text(String),
    Image(Media),
    Audio(Media),
    Video(Media),
}

impl Block {
    fn bytes(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Image(media) | Self::Audio(media) | Self::Video(media) => match media {
                Media::Url(text) | Media::Base64 { data: text, .. } => text.len(),
            },
        }
    }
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

/// What a model is told that a tool is called. Providers take up to 64 letters, digits, `_` and `-`,
/// while MCP allows more. A changed name ends in a hash, which keeps it apart from the others.
pub fn portable_tool_name(name: &str) -> Cow<'_, str> {
    const LONGEST: usize = 64;
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if (1..=LONGEST).contains(&name.len()) && name.chars().all(is_allowed) {
        return name.into();
    }
    let ending = format!("_{:06x}", xxh3::xxh3_64(name.as_bytes()) >> 40);
    let allowed = name.chars().map(|c| if is_allowed(c) { c } else { '_' });
    (allowed.take(LONGEST - ending.len()).chain(ending.chars())).collect()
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
    /// The part of the input that came from the server's cache, where it says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cached_tokens: Option<u64>,
    /// The part of the input that the server wrote to its cache, at a price of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_write_tokens: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChatReply {
    /// As the provider sent it, with any `<think>` text, and empty where it sent none. The answer
    /// in it is [`text`](Self::text).
    pub content: String,
    /// What the provider sent apart from the content. All of it is in [`thought`](Self::thought).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<String>,
    /// Signed thinking blocks, which Anthropic wants back unchanged.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub thinking_blocks: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// A reply that calls tools, in its provider's own form, to send back with their results. It
    /// keeps signatures and reasoning where that provider looks for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_turn: Option<Value>,
    /// The token cap cut the reply off.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    /// `None` where the provider did not say.
    pub usage: Option<Usage>,
    /// [`Calls::chat`](crate::Calls::chat) takes these from the request, so they are never stored.
    #[serde(skip)]
    pub requested_tags: RequestedTags,
}

impl ChatReply {
    fn parts(&self) -> Option<thought::Parts<'_>> {
        thought::divide(&self.content, &self.requested_tags)
    }

    /// The trimmed answer, without reasoning, unless it is cut off or missing.
    pub fn text(&self) -> Result<&str, Failure> {
        let reasoned = || self.thought().is_some_and(|text| !text.trim().is_empty());
        let (reason, message) = match self.parts().map(|parts| parts.answer) {
            _ if self.truncated => (
                Reason::Truncated,
                "the reply was truncated at the token cap; raise `max_tokens`",
            ),
            None => (
                Reason::InvalidReply,
                "its tags leave it unclear what is reasoning and what is the answer",
            ),
            Some("") if reasoned() => (
                Reason::ReasoningOnly,
                "only reasoning came back, with no answer",
            ),
            Some("") => (Reason::EmptyReply, "the model sent an empty reply"),
            Some(_) if !self.tool_calls.is_empty() => (
                Reason::InvalidReply,
                "it calls a tool, and there is none to call",
            ),
            Some(text) if thought::has_written_call(text, &self.requested_tags) => (
                Reason::InvalidReply,
                "it is a tool call written as text, which the server did not take for a call",
            ),
            Some(text) => return Ok(text),
        };
        Err(Failure::new(reason, message))
    }

    /// The trimmed content without its reasoning, whether or not that makes an answer.
    pub fn content_without_thought(&self) -> &str {
        self.parts()
            .map_or(self.content.trim(), |parts| parts.answer)
    }

    /// The model's reasoning, whether it came apart from the content or inside it.
    pub fn thought(&self) -> Option<String> {
        let inside = self.parts().unwrap_or_default().thoughts;
        let apart = self.reasoning.as_deref();
        // Some servers send it in both places.
        let is_new = |text: &&str| !text.is_empty() && apart.map(str::trim) != Some(text);
        let thoughts = Vec::from_iter(apart.into_iter().chain(inside.into_iter().filter(is_new)));
        (!thoughts.is_empty()).then(|| thoughts.join("\n\n"))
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
