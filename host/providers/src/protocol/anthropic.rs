//! Anthropic's messages.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use warpline_core::model::{Block, ChatReply, ChatRequest, Media, Message, ToolCall};

use super::body::Body;
use super::{Unusable, finish, usage};
use crate::model::Model;

/// The protocol requires a cap, and every model allows this one.
const DEFAULT_MAX_TOKENS: u32 = 4096;

#[derive(Serialize)]
struct Turn<'a> {
    role: &'static str,
    content: Vec<Part<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    Text {
        text: &'a str,
    },
    Image {
        source: Source<'a>,
    },
    ToolUse {
        id: &'a str,
        name: &'a str,
        input: Map<String, Value>,
    },
    ToolResult {
        tool_use_id: &'a str,
        content: &'a str,
    },
    #[serde(untagged)]
    Unchanged(&'a Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Source<'a> {
    Url { url: &'a str },
    Base64 { media_type: &'a str, data: &'a str },
}

pub(super) fn encode(model: &Model, request: &ChatRequest) -> Result<Vec<u8>, String> {
    let mut system = Vec::new();
    let mut turns: Vec<Turn> = Vec::new();
    for message in &request.messages {
        let (role, content) = match message {
            Message::System(text) => {
                system.push(text.as_str());
                continue;
            }
            Message::User(blocks) => (
                "user",
                blocks.iter().map(user_part).collect::<Result<_, _>>()?,
            ),
            Message::Tool { call_id, content } => (
                "user",
                vec![Part::ToolResult {
                    tool_use_id: call_id,
                    content,
                }],
            ),
            Message::Assistant(reply) => ("assistant", assistant_parts(reply)),
        };
        // The results of one turn's calls must share a message, and no message may be empty.
        match turns.last_mut() {
            Some(last) if last.role == role => last.content.extend(content),
            _ if content.is_empty() => {}
            _ => turns.push(Turn { role, content }),
        }
    }
    let tools = request.tools.iter().map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters}));
    let output_config = request
        .response_schema
        .as_ref()
        .map(|schema| json!({"format": {"type": "json_schema", "schema": schema}}));
    Body::new(model)
        .optional("system", (!system.is_empty()).then(|| system.join("\n\n")))
        .field("messages", turns)
        .optional("temperature", request.temperature)
        .optional("top_p", request.top_p)
        .field(
            "max_tokens",
            request.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS),
        )
        .optional(
            "tools",
            Some(tools.collect::<Vec<_>>()).filter(|tools| !tools.is_empty()),
        )
        .optional("output_config", output_config)
        .finish()
}

fn user_part(block: &Block) -> Result<Part<'_>, &'static str> {
    match block {
        Block::Text(text) => Ok(Part::Text { text }),
        Block::Image(Media::Url(url)) => Ok(Part::Image {
            source: Source::Url { url },
        }),
        Block::Image(Media::Base64 { media_type, data }) => Ok(Part::Image {
            source: Source::Base64 { media_type, data },
        }),
        Block::Audio(_) | Block::Video(_) => {
            Err("uses Anthropic's protocol, which takes no audio or video")
        }
    }
}

fn assistant_parts(reply: &ChatReply) -> Vec<Part<'_>> {
    if let Some(Value::Array(blocks)) = &reply.tool_turn {
        return blocks.iter().map(Part::Unchanged).collect();
    }
    let text = (!reply.content.trim().is_empty()).then_some(Part::Text {
        text: &reply.content,
    });
    let calls = reply.tool_calls.iter().map(|call| Part::ToolUse {
        id: &call.id,
        name: &call.name,
        // Only an object can be sent back. The tool's result says what was wrong with anything else.
        input: serde_json::from_str(&call.arguments).unwrap_or_default(),
    });
    reply
        .thinking_blocks
        .iter()
        .map(Part::Unchanged)
        .chain(text)
        .chain(calls)
        .collect()
}

#[derive(Deserialize)]
struct Answer<'a> {
    #[serde(borrow)]
    content: Option<Vec<&'a RawValue>>,
    stop_reason: Option<String>,
    #[serde(borrow)]
    usage: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct AnswerBlock<'a> {
    r#type: &'a str,
    text: Option<String>,
    thinking: Option<String>,
    id: Option<String>,
    name: Option<String>,
    #[serde(borrow)]
    input: Option<&'a RawValue>,
}

pub(super) fn decode(body: &str) -> Result<ChatReply, Unusable> {
    let answer: Answer = serde_json::from_str(body)?;
    let blocks = answer.content.ok_or(Unusable::ErrorBody)?;
    let mut reply = ChatReply {
        truncated: finish::is_truncated(answer.stop_reason.as_deref())?,
        usage: usage(answer.usage),
        ..ChatReply::default()
    };
    for raw in &blocks {
        let block: AnswerBlock = serde_json::from_str(raw.get())?;
        match block.r#type {
            "text" => reply.content.extend(block.text),
            "thinking" | "redacted_thinking" => {
                if let Some(thinking) = block.thinking {
                    reply.reasoning.get_or_insert_default().push_str(&thinking);
                }
                reply.thinking_blocks.push(serde_json::from_str(raw.get())?);
            }
            "tool_use" => reply.tool_calls.push(ToolCall {
                id: block.id.unwrap_or_default(),
                name: block.name.unwrap_or_default(),
                arguments: block.input.map_or("{}", RawValue::get).to_owned(),
            }),
            _ => {}
        }
    }
    // Thinking must keep its place among the other blocks, and may come between two calls.
    if !reply.tool_calls.is_empty() && !reply.thinking_blocks.is_empty() {
        let blocks = blocks.iter().map(|raw| serde_json::from_str(raw.get()));
        let mut blocks: Vec<Value> = blocks.collect::<Result<_, _>>()?;
        // A reply may hold blank text, and a request may not.
        blocks.retain(|block| {
            block["text"]
                .as_str()
                .is_none_or(|text| !text.trim().is_empty())
        });
        reply.tool_turn = Some(blocks.into());
    }
    Ok(reply)
}
