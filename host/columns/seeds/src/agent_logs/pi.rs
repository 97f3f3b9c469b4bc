//! The Pi coding agent's logs: a header, and then an entry on each line. The entries form a tree,
//! since the user can go back and try again. The session is the branch that ends in the last one.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::{Value, json};
use warpline_core::Problem;

use super::fields::{Facts, distinct, filled, items, required, text, unexpected};
use super::log::{Log, on_line};
use super::message::{Message, PARAGRAPH_BREAK, Role, text_or_blocks, tool_call};
use super::python::is_true;
use super::session::Session;

/// A line's number and its object.
type Entry = (usize, Value);

pub(super) fn session(log: &Log) -> Result<Session, Problem> {
    let (mut header, mut entries) = (Value::Null, Vec::new());
    let count = log.each_record(|line, record| {
        if !header.is_null() {
            entries.push((line, record));
        } else if record["type"] == "session" {
            required(&record, "id")?;
            header = record;
        } else {
            return Err(unexpected(&record, "type", "\"session\" on the first line"));
        }
        Ok(())
    })?;
    let (mut messages, mut types) = (Vec::new(), BTreeSet::new());
    let (mut models, mut stop_reasons, mut commands) = (Vec::new(), Vec::new(), 0);
    for (line, entry) in last_branch(&entries) {
        types.insert(filled(&entry["type"]).unwrap_or_else(|| "unknown".into()));
        let message = &entry["message"];
        match (entry["type"].as_str(), message["role"].as_str()) {
            (Some("model_change"), _) => models.push(&entry["modelId"]),
            (Some("compaction" | "branch_summary"), _) => messages.extend(summary(entry)),
            (Some("custom_message"), _) => messages.extend(note(entry)),
            (Some("message"), Some(role)) => match role {
                "user" => messages.push(Message::new(Role::User, &content(message))),
                "assistant" => {
                    models.push(&message["model"]);
                    stop_reasons.push(&message["stopReason"]);
                    messages.push(answer(&message["content"]));
                }
                "toolResult" => {
                    let id = required(message, "toolCallId")
                        .map_err(|problem| on_line(*line, problem))?;
                    messages.push(Message::tool_result(id, &content(message)));
                }
                "bashExecution" => {
                    commands += 1;
                    if !is_true(&message["excludeFromContext"]) {
                        messages.extend(command_as_call(&entry["id"], message));
                    }
                }
                "compactionSummary" | "branchSummary" => messages.extend(summary(message)),
                "custom" => messages.extend(note(message)),
                _ => {}
            },
            _ => {}
        }
    }
    let mut source_meta = json!({
        "record_count": count,
        "entry_types": types,
        "stop_reasons": distinct(stop_reasons),
    });
    if !header["version"].is_null() {
        source_meta["session_version"] = header["version"].clone();
    }
    source_meta.add_if_any("models_used", distinct(models));
    source_meta.add_if_any("has_branches", has_branches(&entries));
    source_meta.add_if_any("bash_execution_count", commands);
    source_meta.add_if_any("parent_session", text(&header["parentSession"]));
    // Pi writes every time in one form, so their order is that of their texts.
    let records = entries.iter().map(|(_, entry)| entry).chain([&header]);
    let times = records.filter_map(|record| filled(&record["timestamp"]));
    Ok(Session {
        id: required(&header, "id")?.into(),
        cwd: text(&header["cwd"]),
        started_at: times.clone().min(),
        ended_at: times.max(),
        messages,
        source_meta,
        ..Session::default()
    })
}

/// The last entry and its ancestors, from the oldest.
fn last_branch(entries: &[Entry]) -> Vec<&Entry> {
    let with_id = entries
        .iter()
        .filter_map(|entry| Some((id(entry, "id")?, entry)));
    let mut unvisited: HashMap<&str, &Entry> = with_id.collect();
    let mut branch = Vec::new();
    let mut next = entries.last();
    while let Some(entry) = next {
        branch.push(entry);
        unvisited.remove(id(entry, "id").unwrap_or_default());
        next = id(entry, "parentId").and_then(|parent| unvisited.get(parent).copied());
    }
    branch.reverse();
    branch
}

fn has_branches(entries: &[Entry]) -> bool {
    let mut seen = HashSet::new();
    let mut parents = entries.iter().filter_map(|entry| id(entry, "parentId"));
    parents.any(|parent| !seen.insert(parent))
}

fn id<'a>((_, entry): &'a Entry, key: &str) -> Option<&'a str> {
    required(entry, key).ok()
}

fn content(message: &Value) -> Value {
    text_or_blocks(&message["content"])
}

fn summary(holder: &Value) -> Option<Message> {
    filled(&holder["summary"]).map(|summary| Message::new(Role::System, &summary.into()))
}

/// An extension's message, if the user saw it.
fn note(holder: &Value) -> Option<Message> {
    is_true(&holder["display"]).then(|| Message::new(Role::System, &content(holder)))
}

fn answer(content: &Value) -> Message {
    let mut texts = Vec::from_iter(content.as_str().map(String::from));
    let (mut thoughts, mut calls) = (Vec::new(), Vec::new());
    for block in items(content) {
        let field = |key| text(&block[key]).unwrap_or_default();
        match block["type"].as_str() {
            Some("text") => texts.extend(filled(&block["text"])),
            Some("thinking") => thoughts.extend(filled(&block["thinking"])),
            Some("toolCall") => {
                calls.push(tool_call(&field("id"), &field("name"), &block["arguments"]))
            }
            _ if block.is_string() => texts.extend(filled(block)),
            _ => {}
        }
    }
    Message::assistant(&texts.join(PARAGRAPH_BREAK).into(), &thoughts, calls)
}

/// A shell command that the user ran, as a call of the tool `bash` and its result.
fn command_as_call(entry_id: &Value, run: &Value) -> [Message; 2] {
    let id = format!("bash_{}", filled(entry_id).as_deref().unwrap_or("unknown"));
    let arguments = json!({"command": text(&run["command"]).unwrap_or_default()});
    let exit = text(&run["exitCode"]).map(|code| format!("[exit code: {code}]"));
    let lines: Vec<_> = filled(&run["output"]).into_iter().chain(exit).collect();
    [
        Message::assistant(&"".into(), &[], vec![tool_call(&id, "bash", &arguments)]),
        Message::tool_result(&id, &lines.join("\n").into()),
    ]
}
