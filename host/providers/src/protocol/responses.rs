//! OpenAI's `/responses`, used without any state on the server.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use warpline_core::model::{Block, ChatReply, ChatRequest, Message, ToolCall};

use super::body::{Body, Form, merge_fields};
use super::{Unusable, chat, finish, usage};
use crate::fault::Fault;

pub(super) fn encode(form: Form, request: &ChatRequest) -> Result<Vec<u8>, String> {
    let extra = &translated(form.extra);
    let form = Form { extra, ..form };
    let mut input = Vec::new();
    for message in &request.messages {
        match message {
            Message::System(text) => input.push(json!({"role": "system", "content": text})),
            Message::User(blocks) => {
                let content: Value = blocks.iter().map(part).collect::<Result<_, _>>()?;
                input.push(json!({"role": "user", "content": content}));
            }
            Message::Tool { call_id, content } => input.push(
                json!({"type": "function_call_output", "call_id": call_id, "output": content}),
            ),
            Message::Assistant(reply) => input.extend(assistant_items(form, reply)),
        }
    }
    // This route's tools are strict by default, which few tools' schemas allow, so turn that off.
    let tools = request.tools.iter().map(|tool| {
        json!({"type": "function", "name": form.tool_name(&tool.name), "description": tool.description, "parameters": tool.parameters, "strict": false})
    });
    let text = (request.response_schema.as_ref())
        .map(|schema| json!({"format": text_format(&chat::response_format(form, schema))}));
    // Ask for encrypted reasoning: with `store: false`, only that can be sent back in the next turn.
    let include = (!request.tools.is_empty()).then_some(["reasoning.encrypted_content"]);
    Body::new(form)
        .field("input", input)
        .optional("temperature", request.temperature)
        .optional("top_p", request.top_p)
        .optional("max_output_tokens", request.max_tokens)
        .list("tools", tools)
        .optional("text", text)
        .optional("include", include)
        .field("store", false)
        .optional("prompt_cache_key", form.marks.key())
        .streamed()
        .finish()
}

/// An `extra_body` that was written for chat completions, under this route's names.
fn translated(extra: &Map<String, Value>) -> Map<String, Value> {
    let mut fields = Map::new();
    for (name, value) in extra {
        let (name, value) = match name.as_str() {
            "reasoning_effort" => ("reasoning", json!({"effort": value})),
            "verbosity" => ("text", json!({"verbosity": value})),
            "response_format" => ("text", json!({"format": text_format(value)})),
            "max_tokens" | "max_completion_tokens" => ("max_output_tokens", value.clone()),
            name => (name, value.clone()),
        };
        merge_fields(&mut fields, &Map::from_iter([(name.into(), value)]));
    }
    fields
}

fn text_format(response_format: &Value) -> Value {
    let nested = response_format["json_schema"].as_object();
    let mut format = nested.cloned().unwrap_or_default();
    format.insert("type".into(), response_format["type"].clone());
    format.into()
}

fn part(block: &Block) -> Result<Value, &'static str> {
    match block {
        Block::Text(text) => Ok(json!({"type": "input_text", "text": text})),
        Block::Image(media) => {
            Ok(json!({"type": "input_image", "image_url": chat::url(media), "detail": "auto"}))
        }
        Block::Audio(_) | Block::Video(_) => {
            Err("uses the responses route, which takes no audio or video; set `route: chat`")
        }
    }
}

fn assistant_items(form: Form, reply: &ChatReply) -> Vec<Value> {
    if let Some(Value::Array(items)) = &reply.tool_turn {
        return items.clone();
    }
    let text =
        (!reply.content.is_empty()).then(|| json!({"role": "assistant", "content": reply.content}));
    let calls = reply.tool_calls.iter().map(|call| {
        json!({"type": "function_call", "call_id": call.id, "name": form.tool_name(&call.name), "arguments": call.arguments})
    });
    text.into_iter().chain(calls).collect()
}

#[derive(Deserialize)]
struct Response<'a> {
    status: Option<String>,
    output: Option<Vec<Value>>,
    #[serde(default)]
    error: Value,
    #[serde(default)]
    incomplete_details: Value,
    #[serde(borrow)]
    usage: Option<&'a RawValue>,
}

pub(super) fn decode(body: &str) -> Result<ChatReply, Unusable> {
    let response: Response = serde_json::from_str(body)?;
    let items = (response.output)
        .filter(|_| response.error.is_null())
        .ok_or(Unusable::ErrorBody)?;
    let reason = (response.incomplete_details["reason"].as_str()).or(response.status.as_deref());
    let mut reply = ChatReply {
        truncated: finish::is_truncated(reason)?,
        usage: usage(response.usage),
        ..ChatReply::default()
    };
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut thoughts = Vec::new();
    for item in &items {
        let parts = |name| item[name].as_array().into_iter().flatten();
        match item["type"].as_str() {
            Some("message") => {
                if let Some(refusal) = parts("content").find(|part| part["type"] == "refusal") {
                    return Err(Fault::withheld(text(&refusal["refusal"])).into());
                }
                if !reply.truncated {
                    finish::is_truncated(item["status"].as_str())?;
                }
                let words = parts("content").map(|part| text(&part["text"]));
                // Commentary is what the model says on its way to the answer.
                if item["phase"] == "commentary" {
                    thoughts.extend(words);
                } else {
                    reply.content.extend(words);
                }
            }
            Some("reasoning") => {
                let parts = parts("summary").chain(parts("content"));
                thoughts.extend(parts.map(|part| text(&part["text"])));
            }
            Some("function_call") => reply.tool_calls.push(ToolCall {
                id: text(&item["call_id"]),
                name: text(&item["name"]),
                arguments: text(&item["arguments"]),
            }),
            _ => {}
        }
    }
    reply.reasoning = (!thoughts.is_empty()).then(|| thoughts.join("\n\n"));
    reply.tool_turn = (!reply.tool_calls.is_empty()).then(|| items.into());
    Ok(reply)
}
