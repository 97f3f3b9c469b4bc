//! Messages that are given in the chat-completions form that a trace has.

use std::collections::VecDeque;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use serde_json::Value;
use warpline_core::model::{Block, ChatReply, Media, Message, ToolCall};
use warpline_text::excerpt;

use crate::media::Modality;

/// Reads a list of messages. An error completes a sentence about whatever holds them.
///
/// A provider fetches any address that it is sent, so one is refused unless it `may_be_fetched`.
pub fn read(list: &Value, may_be_fetched: &dyn Fn(&str) -> bool) -> Result<Vec<Message>, String> {
    Reader { may_be_fetched }.conversation(list)
}

struct Reader<'a> {
    may_be_fetched: &'a dyn Fn(&str) -> bool,
}

impl Reader<'_> {
    fn conversation(&self, list: &Value) -> Result<Vec<Message>, String> {
        let list = items(list).map_err(|_| {
            format!(
                "holds {}, which is no list of messages with `role` and `content`",
                shown(list)
            )
        })?;
        let (mut messages, mut calls) = (Vec::new(), Calls::default());
        for (index, message) in list.iter().enumerate() {
            let message = self.message(message, &mut calls);
            messages.extend(
                message
                    .map_err(|cause| format!("cannot be sent: message {} {cause}", index + 1))?,
            );
        }
        (calls.check_answered()).map_err(|cause| format!("cannot be sent: its end {cause}"))?;
        // A tag that these prompts asked for is part of these answers, and no reasoning.
        let tags = Message::requested_tags(&messages);
        for message in &mut messages {
            if let Message::Assistant(reply) = message {
                reply.requested_tags.clone_from(&tags);
            }
        }
        Ok(messages)
    }

    /// `None` for a system message or a reply that says nothing, which providers would refuse.
    fn message(&self, message: &Value, calls: &mut Calls) -> Result<Option<Message>, String> {
        let role = text_in(message, "role")?;
        let blocks = match &message["content"] {
            Value::String(text) => vec![Block::Text(text.clone())],
            Value::Null => Vec::new(),
            Value::Array(blocks) => {
                (blocks.iter().map(|block| self.block(block))).collect::<Result<_, _>>()?
            }
            other => {
                return Err(format!(
                    "has the content {}, which is neither text nor a list of blocks",
                    shown(other)
                ));
            }
        };
        if role != "tool" {
            calls.check_answered()?;
        }
        Ok(match role {
            "system" | "developer" => {
                let text = only_text(blocks)?;
                (!text.trim().is_empty()).then_some(Message::System(text))
            }
            "user" => {
                let is_blank =
                    |block: &Block| matches!(block, Block::Text(text) if text.trim().is_empty());
                let blocks = Vec::from_iter(blocks.into_iter().filter(|block| !is_blank(block)));
                if blocks.is_empty() {
                    return Err("is the user's, and has no `content`".into());
                }
                Some(Message::User(blocks))
            }
            "assistant" => {
                let asked = items(&message["tool_calls"])?.iter();
                let reply = ChatReply {
                    content: only_text(blocks)?,
                    reasoning: message["reasoning_content"].as_str().map(Into::into),
                    tool_calls: asked
                        .map(|call| calls.open(call))
                        .collect::<Result<_, _>>()?,
                    ..ChatReply::default()
                };
                if message["content"].is_null() && reply.tool_calls.is_empty() {
                    return Err("is the assistant's, and has no `content` or `tool_calls`".into());
                }
                let says_something =
                    !reply.content.trim().is_empty() || !reply.tool_calls.is_empty();
                says_something.then_some(Message::Assistant(reply))
            }
            "tool" => Some(Message::Tool {
                call_id: calls.close(message["tool_call_id"].as_str())?,
                content: only_text(blocks)?,
            }),
            other => {
                return Err(format!(
                    "has the role `{}`; use system, user, assistant or tool",
                    excerpt(other, 40)
                ));
            }
        })
    }

    fn block(&self, block: &Value) -> Result<Block, String> {
        let kind = text_in(block, "type")?;
        let media = |modality| self.media(text_in(&block[kind], "url")?, modality);
        match kind {
            "text" => Ok(Block::Text(text_in(block, "text")?.into())),
            "image_url" => media(Modality::Image).map(Block::Image),
            "audio_url" => media(Modality::Audio).map(Block::Audio),
            "video_url" => media(Modality::Video).map(Block::Video),
            "input_audio" => {
                let media_type = match text_in(&block[kind], "format")? {
                    "mp3" => "audio/mpeg".into(),
                    format => format!("audio/{format}"),
                };
                inline(&media_type, text_in(&block[kind], "data")?, Modality::Audio)
                    .map(Block::Audio)
            }
            other => Err(format!(
                "has a block of the type `{}`; use text, image_url, audio_url, input_audio or video_url",
                excerpt(other, 40)
            )),
        }
    }

    fn media(&self, url: &str, modality: Modality) -> Result<Media, String> {
        let in_data_uri = (url.strip_prefix("data:")).and_then(|uri| uri.split_once(";base64,"));
        match in_data_uri {
            Some((media_type, data)) => inline(media_type, data, modality),
            None if (self.may_be_fetched)(url) => Ok(Media::Url(url.into())),
            None => Err(format!(
                "names the {modality} `{}`, and a history may not name an address or a file; put it in a `data:` URI, or send it with `multi_modal_context`",
                excerpt(url, 60)
            )),
        }
    }
}

/// A history's tool calls. Providers want each answered before the conversation goes on.
#[derive(Default)]
struct Calls {
    unanswered: VecDeque<String>,
    count: usize,
}

impl Calls {
    /// Datasets for training often leave out the id, and give the arguments as an object.
    fn open(&mut self, call: &Value) -> Result<ToolCall, String> {
        self.count += 1;
        let id = (call["id"].as_str()).map_or_else(|| format!("call{:05}", self.count), Into::into);
        self.unanswered.push_back(id.clone());
        Ok(ToolCall {
            id,
            name: text_in(&call["function"], "name")?.into(),
            arguments: match &call["function"]["arguments"] {
                Value::String(text) => text.clone(),
                Value::Null => "{}".into(),
                other => other.to_string(),
            },
        })
    }

    /// The id of the call that a result answers. One that names none answers the first that is open.
    fn close(&mut self, id: Option<&str>) -> Result<String, String> {
        let position = (self.unanswered.iter()).position(|open| id.is_none_or(|id| id == open));
        (position.and_then(|position| self.unanswered.remove(position)))
            .ok_or_else(|| "is a tool's result, and answers no call of the reply before it".into())
    }

    fn check_answered(&self) -> Result<(), String> {
        match self.unanswered.front() {
            Some(id) => Err(format!(
                "comes before the result of the tool call `{}`",
                excerpt(id, 60)
            )),
            None => Ok(()),
        }
    }
}

fn inline(media_type: &str, data: &str, modality: Modality) -> Result<Media, String> {
    let is_word = |text: &str| {
        text.chars()
            .all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let is_of_modality = media_type
        .strip_prefix(&format!("{modality}/"))
        .is_some_and(is_word);
    if !is_of_modality || data.is_empty() || STANDARD_PAD_INDIFFERENT.decode(data).is_err() {
        return Err(format!("has a block that is no {modality} in base64"));
    }
    Ok(Media::Base64 {
        media_type: media_type.into(),
        data: data.into(),
    })
}

fn only_text(blocks: Vec<Block>) -> Result<String, String> {
    let text = |block| match block {
        Block::Text(text) => Ok(text),
        _ => Err("has media, which only a user's message may have".into()),
    };
    let texts: Result<Vec<_>, String> = blocks.into_iter().map(text).collect();
    Ok(texts?.join("\n"))
}

fn items(list: &Value) -> Result<&[Value], String> {
    match list {
        Value::Null => Ok(&[]),
        Value::Array(items) => Ok(items),
        other => Err(format!("has {} in the place of a list", shown(other))),
    }
}

fn text_in<'a>(object: &'a Value, field: &str) -> Result<&'a str, String> {
    (object[field].as_str()).ok_or_else(|| format!("lacks the text `{field}` in {}", shown(object)))
}

fn shown(value: &Value) -> String {
    excerpt(&value.to_string(), 60)
}
