//! Requests for OpenAI's chat completions, which Azure, vLLM, llama.cpp, Ollama and OpenRouter also speak.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};
use warpline_core::model::{Block, ChatRequest, Media, Message, ToolCall};

use super::body::{Body, Form};
use super::schema::{self, Subset};

pub(super) fn encode(form: Form, request: &ChatRequest) -> Result<Vec<u8>, String> {
    let tools = request.tools.iter().map(|tool| {
        json!({"type": "function", "function": {"name": form.tool_name(&tool.name), "description": tool.description, "parameters": tool.parameters}})
    });
    let turns = (request.messages.iter()).map(|message| Turn::new(form, message));
    let schema = request.response_schema.as_ref();
    let asks_for_usage = (form.wire).is_some_and(|wire| wire.streams && wire.asks_for_usage);
    Body::new(form)
        .field("messages", turns.collect::<Vec<_>>())
        .optional("temperature", request.temperature)
        .optional("top_p", request.top_p)
        .optional(output_cap_name(form), request.max_tokens)
        .list("tools", tools)
        .optional(
            "response_format",
            schema.map(|schema| response_format(form, schema)),
        )
        .optional("prompt_cache_key", form.marks.key())
        .streamed()
        .optional(
            "stream_options",
            asks_for_usage.then(|| json!({"include_usage": true})),
        )
        .finish()
}

/// The `response_format`. A schema unfit for strict mode goes whole: most other servers enforce it.
pub(super) fn response_format(form: Form, schema: &Value) -> Value {
    let fitted = match form.wire {
        Some(wire) => schema::fit(schema, Subset::Openai).filter(|_| wire.enforces_schema),
        None => (schema["type"] == "object" && is_closed(schema)).then(|| schema.clone()),
    };
    let (schema, strict) = (fitted.as_ref().unwrap_or(schema), fitted.is_some());
    json!({"type": "json_schema", "json_schema": {"name": "response", "schema": schema, "strict": strict}})
}

/// The output cap's field. OpenAI's reasoning models refuse `max_tokens`; some servers need it.
fn output_cap_name(form: Form) -> &'static str {
    const NEWER: &str = "max_completion_tokens";
    let model = form.model;
    let digit_after = |prefix| {
        model
            .name
            .strip_prefix(prefix)?
            .chars()
            .next()?
            .to_digit(10)
    };
    let reasons =
        digit_after("o").is_some() || digit_after("gpt-").is_some_and(|version| version >= 5);
    if reasons || form.extra.contains_key(NEWER) || form.wire.is_some_and(|wire| wire.renames_cap) {
        NEWER
    } else {
        "max_tokens"
    }
}

/// Whether each object requires all its properties and allows no others. Identities use it for `strict`.
fn is_closed(schema: &Value) -> bool {
    match schema {
        Value::Object(keywords) => {
            let count = |names: &Value| names.as_array().map_or(0, Vec::len);
            let closed = schema["additionalProperties"] == false
                && schema["properties"]
                    .as_object()
                    .is_some_and(|properties| properties.len() == count(&schema["required"]));
            (schema["type"] != "object" || closed) && keywords.values().all(is_closed)
        }
        Value::Array(schemas) => schemas.iter().all(is_closed),
        _ => true,
    }
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub(super) enum Turn<'a> {
    System {
        content: [Part<'a>; 1],
    },
    User {
        content: Vec<Part<'a>>,
    },
    Assistant {
        content: Option<[Part<'a>; 1]>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_content: Option<&'a str>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Value>,
    },
    Tool {
        tool_call_id: &'a str,
        content: &'a str,
    },
    #[serde(untagged)]
    Unchanged(&'a Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Part<'a> {
    Text { text: &'a str },
    ImageUrl { image_url: Link<'a> },
    AudioUrl { audio_url: Link<'a> },
    VideoUrl { video_url: Link<'a> },
    InputAudio { input_audio: Audio<'a> },
}

#[derive(Serialize)]
pub(super) struct Link<'a> {
    url: Cow<'a, str>,
}

#[derive(Serialize)]
pub(super) struct Audio<'a> {
    data: &'a str,
    format: &'a str,
}

impl<'a> Turn<'a> {
    fn new(form: Form, message: &'a Message) -> Self {
        match message {
            Message::System(text) => Self::System {
                content: [Part::Text { text }],
            },
            Message::User(blocks) => Self::User {
                content: blocks.iter().map(Part::new).collect(),
            },
            Message::Tool { call_id, content } => Self::Tool {
                tool_call_id: call_id,
                content,
            },
            Message::Assistant(reply) if let Some(turn @ Value::Object(_)) = &reply.tool_turn => {
                Self::Unchanged(turn)
            }
            // Keep this form stable: journals hold tool calls with no `tool_turn`, hashed this way.
            Message::Assistant(reply) => {
                let calls_tools = !reply.tool_calls.is_empty();
                let call = |call: &ToolCall| json!({"id": call.id, "type": "function", "function": {"name": form.tool_name(&call.name), "arguments": call.arguments}});
                Self::Assistant {
                    content: (!calls_tools || !reply.content.is_empty()).then_some([Part::Text {
                        text: &reply.content,
                    }]),
                    // Reasoning goes back only with tool calls, where models need it to continue.
                    reasoning_content: reply.reasoning.as_deref().filter(|_| calls_tools),
                    tool_calls: reply.tool_calls.iter().map(call).collect(),
                }
            }
        }
    }
}

pub(super) fn url(media: &Media) -> Cow<'_, str> {
    match media {
        Media::Url(url) => url.into(),
        Media::Base64 { media_type, data } => format!("data:{media_type};base64,{data}").into(),
    }
}

impl<'a> Part<'a> {
    pub(super) fn new(block: &'a Block) -> Self {
        let link = |media| Link { url: url(media) };
        match block {
            Block::Text(text) => Self::Text { text },
            Block::Image(media) => Self::ImageUrl {
                image_url: link(media),
            },
            Block::Video(media) => Self::VideoUrl {
                video_url: link(media),
            },
            Block::Audio(media @ Media::Url(_)) => Self::AudioUrl {
                audio_url: link(media),
            },
            Block::Audio(Media::Base64 { media_type, data }) => {
                let format = match media_type
                    .trim_start_matches("audio/")
                    .trim_start_matches("x-")
                {
                    "mpeg" => "mp3",
                    format => format,
                };
                Self::InputAudio {
                    input_audio: Audio { data, format },
                }
            }
        }
    }
}
