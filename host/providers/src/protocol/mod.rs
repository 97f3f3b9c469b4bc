//! Requests and replies in each provider's form.

mod anthropic;
mod body;
mod chat;
mod completion;
mod dialect;
mod embeddings;
mod finish;
mod images;
mod responses;
mod schema;
mod stream;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use warpline_core::model::{ModelReply, ModelRequest, Usage};

pub(crate) use self::body::{Form, merge_fields};
pub(crate) use self::dialect::{Dialect, Lesson};
pub(crate) use self::stream::Stream;
use crate::fault::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Route {
    Chat,
    Responses,
    /// Anthropic's chat.
    Messages,
    Embeddings,
    Images,
    /// A chat model that draws.
    ImagesByChat,
}

/// Why a reply with a good status is of no use.
pub(crate) enum Unusable {
    /// The body holds an error, or is not the protocol's JSON at all.
    ErrorBody,
    /// This event of a stream holds an error.
    ErrorEvent(String),
    Fault(Fault),
}

impl From<Fault> for Unusable {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<serde_json::Error> for Unusable {
    fn from(error: serde_json::Error) -> Self {
        if error.is_syntax() && (error.line(), error.column()) == (1, 1) {
            Self::ErrorBody
        } else {
            Fault::unreadable(error).into()
        }
    }
}

impl Route {
    pub(crate) const ALL: [Self; 6] = [
        Self::Chat,
        Self::Responses,
        Self::Messages,
        Self::Embeddings,
        Self::Images,
        Self::ImagesByChat,
    ];

    /// An image model's route, guessed from its name. Identities depend on it, so keep the list fixed.
    pub(crate) fn for_image_model(name: &str) -> Self {
        const DIFFUSION: [&str; 7] = [
            "dall-e-",
            "dalle",
            "stable-diffusion",
            "sd-",
            "sd_",
            "imagen",
            "gpt-image-",
        ];
        let name = name.to_lowercase();
        if DIFFUSION.iter().any(|part| name.contains(part)) {
            Self::Images
        } else {
            Self::ImagesByChat
        }
    }

    pub(crate) fn path(self) -> &'static str {
        match self {
            Self::Chat | Self::ImagesByChat => "/chat/completions",
            Self::Responses => "/responses",
            Self::Messages => "/messages",
            Self::Embeddings => "/embeddings",
            Self::Images => "/images/generations",
        }
    }

    pub(crate) fn most_reply_bytes(self) -> usize {
        match self {
            Self::Chat | Self::Responses | Self::Messages => 16 << 20,
            Self::Embeddings | Self::Images | Self::ImagesByChat => 256 << 20,
        }
    }

    /// Writes the request's body. An error is the rest of a sentence whose subject is the model.
    pub(crate) fn encode(self, form: Form, request: &ModelRequest) -> Result<Vec<u8>, String> {
        match (self, request) {
            (Self::Chat, ModelRequest::Chat(request)) => chat::encode(form, request),
            (Self::Responses, ModelRequest::Chat(request)) => responses::encode(form, request),
            (Self::Messages, ModelRequest::Chat(request)) => anthropic::encode(form, request),
            (Self::Embeddings, ModelRequest::Embedding(texts)) => embeddings::encode(form, texts),
            (Self::Images, ModelRequest::Image(request)) => images::encode(form, request),
            (Self::ImagesByChat, ModelRequest::Image(request)) => {
                images::encode_for_chat(form, request)
            }
            _ => Err(format!(
                "has the `generation_type` {}, and got a request of another type",
                form.model.resolved.generation_type
            )),
        }
    }

    pub(crate) fn decode(self, body: &str, texts: usize) -> Result<ModelReply, Unusable> {
        match self {
            Self::Chat => completion::decode(body).map(ModelReply::Chat),
            Self::Responses => responses::decode(body).map(ModelReply::Chat),
            Self::Messages => anthropic::decode(body).map(ModelReply::Chat),
            Self::Embeddings => embeddings::decode(body, texts).map(ModelReply::Embedding),
            Self::Images | Self::ImagesByChat => images::decode(body).map(ModelReply::Image),
        }
    }
}

/// The token counts in a reply of any route, whatever else is wrong with it.
pub(crate) fn usage_in(body: &str) -> Option<Usage> {
    #[derive(Deserialize)]
    struct Reply<'a> {
        #[serde(borrow)]
        usage: Option<&'a RawValue>,
    }
    usage(serde_json::from_str::<Reply>(body).ok()?.usage)
}

/// Reads a `usage` object. Missing or malformed counts give `None`, and never fail the reply.
fn usage(raw: Option<&RawValue>) -> Option<Usage> {
    #[derive(Deserialize)]
    struct Counts {
        prompt_tokens: Option<u64>,
        completion_tokens: Option<u64>,
        total_tokens: Option<u64>,
        input_tokens: Option<u64>,
        output_tokens: Option<u64>,
        cache_creation_input_tokens: Option<u64>,
        cache_read_input_tokens: Option<u64>,
        #[serde(default)]
        prompt_tokens_details: Value,
        #[serde(default)]
        input_tokens_details: Value,
        /// DeepSeek's name.
        #[serde(default)]
        prompt_cache_hit_tokens: Value,
    }
    let counts: Counts = serde_json::from_str(raw?.get()).ok()?;
    // Anthropic counts cached input apart.
    let cached = [
        counts.cache_creation_input_tokens,
        counts.cache_read_input_tokens,
    ];
    let anthropic_input = || {
        Some(
            cached
                .into_iter()
                .flatten()
                .fold(counts.input_tokens?, u64::saturating_add),
        )
    };
    let input_tokens = counts.prompt_tokens.or_else(anthropic_input)?;
    // Gemini and xAI count thinking in the total alone.
    let rest = (counts.total_tokens).map(|total| total.saturating_sub(input_tokens));
    let output_tokens = counts.completion_tokens.or(counts.output_tokens).max(rest);
    let output_tokens = output_tokens.unwrap_or(0);
    let cached_tokens = (counts.prompt_tokens_details["cached_tokens"].as_u64())
        .or(counts.input_tokens_details["cached_tokens"].as_u64())
        .or(counts.prompt_cache_hit_tokens.as_u64())
        .or(counts.cache_read_input_tokens);
    let cached_tokens = cached_tokens.map(|cached| cached.min(input_tokens));
    let uncached = input_tokens - cached_tokens.unwrap_or(0);
    let written = (counts.prompt_tokens_details["cache_write_tokens"].as_u64())
        .or(counts.input_tokens_details["cache_write_tokens"].as_u64())
        .or(counts.cache_creation_input_tokens);
    // All zeros count as unknown, since some gateways fill them in.
    (input_tokens > 0 || output_tokens > 0).then_some(Usage {
        input_tokens,
        output_tokens,
        cached_tokens,
        cache_write_tokens: written.map(|it| it.min(uncached)).filter(|&it| it > 0),
    })
}
