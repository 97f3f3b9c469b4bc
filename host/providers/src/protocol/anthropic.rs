//! Anthropic's messages.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use warpline_core::model::{Block, ChatReply, ChatRequest, Media, Message, ToolCall};

use super::body::{Body, Form};
use super::dialect::LEAST_DEFAULT_CAP;
use super::schema::{self, Subset};
use super::{Unusable, finish, usage};
use crate::caching;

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
        name: Cow<'a, str>,
        input: Map<String, Value>,
    },
    ToolResult {
        tool_use_id: &'a str,
        content: &'a str,
    },
    #[serde(untagged)]
    Unchanged(&'a Value),
    #[serde(untagged)]
    Marked(Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Source<'a> {
    Url { url: &'a str },
    Base64 { media_type: &'a str, data: &'a str },
}

pub(super) fn encode(form: Form, request: &ChatRequest) -> Result<Vec<u8>, String> {
    let places = form.marks.places(request);
    let marked = |message, block, part| {
        let ends = places
            .iter()
            .filter(|(part, _)| *part == caching::Part::Message { message, block });
        with_marks(part, ends.map(|(_, end)| *end))
    };
    let (mut system, mut marked_system) = (Vec::new(), Vec::new());
    let mut turns: Vec<Turn> = Vec::new();
    for (index, message) in request.messages.iter().enumerate() {
        let (role, mut content) = match message {
            Message::System(text) => {
                system.push(text.as_str());
                marked_system = marked(index, 0, Part::Text { text });
                continue;
            }
            Message::User(blocks) => {
                let mut parts = Vec::new();
                for (position, block) in blocks.iter().enumerate() {
                    parts.extend(marked(index, position, user_part(block)?));
                }
                ("user", parts)
            }
            Message::Tool { call_id, content } => (
                "user",
                vec![Part::ToolResult {
                    tool_use_id: call_id,
                    content,
                }],
            ),
            Message::Assistant(reply) => ("assistant", assistant_parts(form, reply)),
        };
        if !matches!(message, Message::User(_))
            && let Some(last) = content.pop()
        {
            content.extend(marked(index, 0, last));
        }
        // Merge messages of one role and skip empty ones: a turn's tool results must share a message.
        match turns.last_mut() {
            Some(last) if last.role == role => last.content.extend(content),
            _ if content.is_empty() => {}
            _ => turns.push(Turn { role, content }),
        }
    }
    let mut tools = Vec::from_iter(request.tools.iter().map(|tool| json!({"name": form.tool_name(&tool.name), "description": tool.description, "input_schema": tool.parameters})));
    if let Some(last) = tools
        .last_mut()
        .filter(|_| places.iter().any(|(part, _)| *part == caching::Part::Tools))
    {
        last["cache_control"] = cache_control();
    }
    let system = match (system.as_slice(), marked_system.first()) {
        ([], _) => None,
        ([_], Some(Part::Marked(_))) => Some(json!(marked_system)),
        _ => Some(system.join("\n\n").into()),
    };
    // A schema that cannot be enforced is left to the prompt, which states it too.
    let schema = (request.response_schema.as_ref()).and_then(|schema| match form.wire {
        Some(wire) => schema::fit(schema, Subset::Anthropic).filter(|_| wire.enforces_schema),
        None => Some(schema.clone()),
    });
    let output_config =
        schema.map(|schema| json!({"format": {"type": "json_schema", "schema": schema}}));
    let default_cap = form.wire.map_or(LEAST_DEFAULT_CAP, |wire| wire.default_cap);
    let thinking = form.wire.filter(|wire| wire.shows_thinking).map(|_| {
        let kind = (form.extra.get("thinking")).and_then(|thinking| thinking["type"].as_str());
        json!({"type": kind.unwrap_or("adaptive"), "display": "summarized"})
    });
    Body::new(form)
        .optional("system", system)
        .field("messages", turns)
        .optional("temperature", request.temperature)
        .optional("top_p", request.top_p)
        .field("max_tokens", request.max_tokens.unwrap_or(default_cap))
        .list("tools", tools.into_iter())
        .optional("output_config", output_config)
        .optional("thinking", thinking)
        .streamed()
        .finish()
}

fn cache_control() -> Value {
    json!({"type": "ephemeral"})
}

/// A part with a cache mark at each of `ends`. A mark is a block's, so a text is split there, at the end
/// of a line. No block is left blank, which Anthropic would refuse.
fn with_marks(part: Part<'_>, ends: impl Iterator<Item = usize>) -> Vec<Part<'_>> {
    let mark = |part: Part| {
        let mut block = json!(part);
        block["cache_control"] = cache_control();
        Part::Marked(block)
    };
    let (mut parts, mut rest, mut start) = (Vec::new(), part, 0);
    for end in ends {
        let halves = match rest {
            Part::Text { text } => text.split_at_checked(end - start),
            _ => None,
        };
        match halves {
            Some((head, _)) if head.trim().is_empty() => {}
            Some((head, tail)) if !tail.trim().is_empty() => {
                parts.push(mark(Part::Text { text: head }));
                (rest, start) = (Part::Text { text: tail }, end);
            }
            _ => rest = mark(rest),
        }
    }
    parts.push(rest);
    parts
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

fn assistant_parts<'a>(form: Form, reply: &'a ChatReply) -> Vec<Part<'a>> {
    if let Some(Value::Array(blocks)) = &reply.tool_turn {
        return blocks.iter().map(Part::Unchanged).collect();
    }
    let text = (!reply.content.trim().is_empty()).then_some(Part::Text {
        text: &reply.content,
    });
    let calls = reply.tool_calls.iter().map(|call| Part::ToolUse {
        id: &call.id,
        name: form.tool_name(&call.name),
        // Arguments that are no object go back as `{}`. The tool's result says what was wrong.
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
struct WireReply<'a> {
    #[serde(borrow)]
    content: Option<Vec<&'a RawValue>>,
    stop_reason: Option<String>,
    #[serde(default)]
    stop_details: Value,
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
    let answer: WireReply = serde_json::from_str(body)?;
    let blocks = answer.content.ok_or(Unusable::ErrorBody)?;
    let truncated = finish::is_truncated(answer.stop_reason.as_deref()).map_err(|mut fault| {
        let details = ["category", "explanation"].map(|name| answer.stop_details[name].as_str());
        (fault.detail).extend(
            details
                .into_iter()
                .flatten()
                .flat_map(|words| [": ", words]),
        );
        fault
    })?;
    let mut reply = ChatReply {
        truncated,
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
    // Keep the blocks in order for sending back, since thinking may come between two tool calls.
    if !reply.tool_calls.is_empty() && !reply.thinking_blocks.is_empty() {
        let blocks = blocks.iter().map(|raw| serde_json::from_str(raw.get()));
        let mut blocks: Vec<Value> = blocks.collect::<Result<_, _>>()?;
        // Drop blank text blocks, which Anthropic sends in replies but refuses in requests.
        blocks.retain(|block| {
            block["text"]
                .as_str()
                .is_none_or(|text| !text.trim().is_empty())
        });
        reply.tool_turn = Some(blocks.into());
    }
    Ok(reply)
}
