//! Codex's logs: a record on each line, some of which hold an item of OpenAI's Responses API.

use std::collections::BTreeSet;
use std::mem::take;

use serde_json::{Value, json};
use warpline_core::Problem;
use warpline_text::excerpt;

use super::fields::{Facts, filled, items, required, text};
use super::log::Log;
use super::message::{Message, Role, tool_call};
use super::session::Session;
use super::times::Span;

pub(super) fn session(log: &Log) -> Result<Session, Problem> {
    let (mut header, mut span) = (Value::Null, Span::default());
    let (mut record_types, mut item_types) = (BTreeSet::new(), BTreeSet::new());
    let mut conversation = Conversation::default();
    let count = log.each_record(|line, record| {
        record_types.insert(type_of(&record));
        span.include(&record["timestamp"]);
        let payload = &record["payload"];
        match record["type"].as_str().filter(|_| payload.is_object()) {
            Some("session_meta") => {
                span.include(&payload["timestamp"]);
                header = payload.clone();
            }
            Some("event_msg") if payload["type"] == "agent_reasoning" => {
                conversation.thoughts.extend(filled(&payload["text"]));
            }
            Some("response_item") => {
                item_types.insert(type_of(payload));
                conversation.add(line, payload)?;
            }
            _ => {}
        }
        Ok(())
    })?;
    if let Some((line, item_type)) = conversation.first_unread {
        let item_type = excerpt(&item_type, 40);
        log.note_gap(format!(
            "line {line}: items such as this `{item_type}` give no message"
        ));
    }
    let mut source_meta = json!({
        "record_count": count,
        "record_types": record_types,
        "response_item_types": item_types,
    });
    source_meta.add_texts(
        &header,
        &["originator", "cli_version", "model_provider", "source"],
    );
    source_meta.add_if_any("unattached_reasoning", conversation.thoughts);
    Ok(Session {
        id: filled(&header["id"]).unwrap_or_else(|| log.stem()),
        cwd: text(&header["cwd"]),
        git_branch: text(&header["git_branch"]),
        started_at: filled(&header["timestamp"]).or_else(|| span.start()),
        ended_at: span.end(),
        messages: conversation.messages,
        source_meta,
        ..Session::default()
    })
}

fn type_of(object: &Value) -> String {
    filled(&object["type"]).unwrap_or_else(|| "unknown".into())
}

#[derive(Default)]
struct Conversation {
    messages: Vec<Message>,
    /// Reasoning that waits for the assistant's next message. Anyone else's message drops it.
    thoughts: Vec<String>,
    /// The line and type of the first item that is of no known type.
    first_unread: Option<(usize, String)>,
}

impl Conversation {
    fn add(&mut self, line: usize, item: &Value) -> Result<(), Problem> {
        match item["type"].as_str() {
            Some("message") => {
                let thoughts = take(&mut self.thoughts);
                self.messages.push(match Role::of(item)? {
                    Role::Assistant => Message::assistant(&item["content"], &thoughts, Vec::new()),
                    role => Message::new(role, &item["content"]),
                });
            }
            Some("function_call" | "custom_tool_call" | "apply_patch_call") => {
                let input = text(&item["input"]).unwrap_or_default().into();
                let arguments = item.get("arguments").unwrap_or(&input);
                let call = tool_call(
                    required(item, "call_id")?,
                    required(item, "name")?,
                    arguments,
                );
                let thoughts = take(&mut self.thoughts);
                self.messages
                    .push(Message::assistant(&"".into(), &thoughts, vec![call]));
            }
            Some(
                "function_call_output" | "custom_tool_call_output" | "apply_patch_call_output",
            ) => {
                let call_id = required(item, "call_id")?;
                self.messages
                    .push(Message::tool_result(call_id, &item["output"]));
            }
            Some("reasoning") => {
                let parts = items(&item["summary"]).iter();
                self.thoughts
                    .extend(parts.filter_map(|part| filled(&part["text"])));
            }
            _ => {
                self.first_unread.get_or_insert((line, type_of(item)));
            }
        }
        Ok(())
    }
}
