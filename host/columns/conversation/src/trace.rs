//! A conversation as a side column, in the chat-completions form whichever provider held it.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use warpline_core::DataType;
use warpline_core::model::{Block, ChatReply, Media, Message, Tool};

use crate::media::Modality;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trace {
    None,
    LastMessage,
    AllMessages,
}

impl Trace {
    pub fn record(self, earlier: Vec<Message>, last: ChatReply) -> Option<Value> {
        let mut kept = match self {
            Self::None => return None,
            Self::LastMessage => Vec::new(),
            Self::AllMessages => earlier,
        };
        kept.push(Message::Assistant(last));
        Some(of(&kept))
    }
}

pub fn of(messages: &[Message]) -> Value {
    messages.iter().map(message).collect()
}

/// It has the fields that this column's conversations can fill, whether or not a given one does.
pub fn data_type(has_media: impl Fn(Modality) -> bool, has_tools: bool) -> DataType {
    let texts = |names: &[&'static str]| {
        names
            .iter()
            .map(|&name| (name, DataType::Text))
            .collect::<Vec<_>>()
    };
    let mut block = texts(&["type", "text"]);
    for (modality, name, fields) in [
        (Modality::Image, "image_url", &["url"][..]),
        (Modality::Audio, "audio_url", &["url"]),
        (Modality::Audio, "input_audio", &["data", "format"]),
        (Modality::Video, "video_url", &["url"]),
    ] {
        if has_media(modality) {
            block.push((name, DataType::object(texts(fields))));
        }
    }
    let mut message = vec![
        ("role", DataType::Text),
        ("content", DataType::list(DataType::object(block))),
        ("reasoning_content", DataType::Text),
    ];
    if has_tools {
        let mut call = texts(&["id", "type"]);
        call.push(("function", DataType::object(texts(&["name", "arguments"]))));
        message.push(("tool_calls", DataType::list(DataType::object(call))));
        message.push(("tool_call_id", DataType::Text));
    }
    DataType::list(DataType::object(message))
}

pub fn reasoning(reply: &ChatReply) -> Option<String> {
    Some(reply.thought()?.trim().to_owned()).filter(|text| !text.is_empty())
}

/// A tool under its own name, which is the one that a trace's calls have.
pub fn definition(tool: &Tool) -> Value {
    let function =
        json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
    json!({"type": "function", "function": function})
}

fn message(message: &Message) -> Value {
    match message {
        Message::System(content) => json!({"role": "system", "content": [text(content)]}),
        Message::User(blocks) => {
            json!({"role": "user", "content": Value::from_iter(blocks.iter().map(block))})
        }
        Message::Tool { call_id, content } => {
            json!({"role": "tool", "content": [text(content)], "tool_call_id": call_id})
        }
        Message::Assistant(reply) => {
            let mut message =
                json!({"role": "assistant", "content": [text(reply.content_without_thought())]});
            if let Some(reasoning) = reasoning(reply) {
                message["reasoning_content"] = reasoning.into();
            }
            if !reply.tool_calls.is_empty() {
                message["tool_calls"] = Value::from_iter(reply.tool_calls.iter().map(|call| {
                    let function = json!({"name": call.name, "arguments": call.arguments});
                    json!({"id": call.id, "type": "function", "function": function})
                }));
            }
            message
        }
    }
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn block(block: &Block) -> Value {
    let (kind, media) = match block {
        Block::Text(content) => return text(content),
        Block::Audio(Media::Base64 { media_type, data }) => {
            let format = if media_type == "audio/wav" {
                "wav"
            } else {
                "mp3"
            };
            return json!({"type": "input_audio", "input_audio": {"data": data, "format": format}});
        }
        Block::Image(media) => ("image_url", media),
        Block::Audio(media) => ("audio_url", media),
        Block::Video(media) => ("video_url", media),
    };
    let url = match media {
        Media::Url(url) => url.clone(),
        Media::Base64 { media_type, data } => format!("data:{media_type};base64,{data}"),
    };
    json!({"type": kind, kind: {"url": url}})
}
