//! Conversations with the model of the running [`Script`](crate::testing::Script).

use std::mem;

use serde_json::{Value, json};

use super::scripted::{Row, next, with_scene};
use crate::models::Part;
use crate::testing::Turn;
use crate::{Chat, Error, Media, Result, ToolCall};

pub(crate) struct Conversation {
    alias: String,
    /// In the form of a trace.
    messages: Vec<Value>,
    /// The names of the plugin's own tools, if any tools are offered.
    own_tools: Option<Vec<String>>,
}

pub(crate) struct ChatReply {
    asked: Vec<Value>,
    turn: Result<Turn>,
}

impl Conversation {
    pub(crate) fn new(chat: &Chat) -> Self {
        let (mut messages, mut media) = (Vec::new(), Vec::new());
        for part in &chat.parts {
            if !media.is_empty() && !matches!(part, Part::Image(_) | Part::Audio(_) | Part::User(_))
            {
                messages.push(json!({"role": "user", "content": mem::take(&mut media)}));
            }
            match part {
                Part::System(content) => messages.push(message("system", content)),
                Part::Assistant(content) => messages.push(message("assistant", content)),
                Part::History(trace) => messages.extend(trace.0.iter().cloned()),
                Part::Image(image) => media.push(block("image_url", image)),
                Part::Audio(audio) => media.push(block("audio_url", audio)),
                Part::User(content) => {
                    media.push(json!({"type": "text", "text": content}));
                    messages.push(json!({"role": "user", "content": mem::take(&mut media)}));
                }
            }
        }
        messages.extend((!media.is_empty()).then(|| json!({"role": "user", "content": media})));
        Self {
            alias: chat.alias.clone(),
            messages,
            own_tools: None,
        }
    }

    pub(crate) fn offer_tools(&mut self, chat: &Chat) {
        self.own_tools = Some(with_scene(|scene| {
            let tools = scene.column.tools.iter().chain(&chat.tools);
            tools.map(|tool| tool.name.clone()).collect()
        }));
    }

    pub(crate) fn send(&self, _: &Row) -> ChatReply {
        with_scene(|scene| {
            scene.check_alias(&self.alias);
            let texts = self
                .messages
                .iter()
                .flat_map(|message| match &message["content"] {
                    Value::Array(blocks) => blocks
                        .iter()
                        .filter_map(|block| block["text"].as_str())
                        .collect(),
                    other => Vec::from_iter(other.as_str()),
                });
            scene.outcome.prompts.push(Vec::from_iter(texts).join("\n"));
            scene.outcome.chats.push(self.messages.clone().into());
            ChatReply {
                asked: self.messages.clone(),
                turn: next(&mut scene.script.replies, "reply"),
            }
        })
    }

    pub(crate) fn take_turn(
        &mut self,
        reply: &ChatReply,
        _: &Row,
    ) -> Result<Option<Vec<ToolCall>>> {
        let (Turn::ToolCall { name, arguments }, Some(own_tools)) =
            (reply.turn.clone()?, &self.own_tools)
        else {
            return Ok(None);
        };
        let (id, is_own) = (
            format!("call{}", self.messages.len()),
            own_tools.contains(&name),
        );
        let mut asks = message("assistant", "");
        let function = json!({"name": name, "arguments": arguments});
        asks["tool_calls"] = json!([{"id": id, "type": "function", "function": function}]);
        self.messages.push(asks);
        if is_own {
            return Ok(Some(vec![ToolCall {
                id,
                name,
                arguments,
            }]));
        }
        let result = with_scene(|scene| {
            assert!(
                scene.column.tool_alias.is_some(),
                "`describe` declares neither a tool `{name}` nor a tool alias"
            );
            next(&mut scene.script.tool_results, "tool result")
        });
        self.add_tool_result(&id, &result);
        Ok(Some(Vec::new()))
    }

    pub(crate) fn add_tool_result(&mut self, id: &str, text: &str) {
        let mut result = message("tool", text);
        result["tool_call_id"] = id.into();
        self.messages.push(result);
    }
}

impl ChatReply {
    pub(crate) fn text(&self) -> Result<String> {
        match self.turn.clone()? {
            Turn::Text(text) => Ok(text),
            Turn::ToolCall { .. } => Err(Error {
                code: "invalid_reply".into(),
                ..Error::retryable("it calls a tool, and there is none to call")
            }),
        }
    }

    pub(crate) fn reasoning(&self) -> Result<Option<String>> {
        self.turn.clone().map(|_| None)
    }

    pub(crate) fn trace(&self) -> Result<String> {
        let answer = message("assistant", &self.text()?);
        Ok(Value::from([&self.asked, &[answer][..]].concat()).to_string())
    }
}

fn message(role: &str, text: &str) -> Value {
    json!({"role": role, "content": [{"type": "text", "text": text}]})
}

/// A script reads no file and recognises no format, so a reference stays as it was given, and bytes
/// are given as their count.
fn block(kind: &str, media: &Media) -> Value {
    let url = match media {
        Media::Bytes(bytes) => format!("{} bytes", bytes.len()),
        Media::Reference(reference) => reference.clone(),
    };
    json!({"type": kind, kind: {"url": url}})
}
