//! Claude Code's logs: a record on each line, some of which hold a message in Anthropic's form.

use std::collections::BTreeSet;
use std::slice;

use serde_json::{Value, json};
use warpline_core::Problem;

use super::fields::{Facts, filled, items, required, required_object, text, unexpected};
use super::index::Index;
use super::log::Log;
use super::message::{Message, Role, text_block, tool_call};
use super::python;
use super::session::Session;
use super::times::Span;

pub(super) fn index_entries(index: &Value) -> Result<Vec<(String, Value)>, Problem> {
    if index
        .get("entries")
        .is_some_and(|entries| !entries.is_array())
    {
        return Err(unexpected(index, "entries", "a list"));
    }
    let with_id = |entry: &Value| Some((filled(&entry["sessionId"])?, entry.clone()));
    Ok(items(&index["entries"])
        .iter()
        .filter_map(with_id)
        .collect())
}

pub(super) fn session(log: &Log, index: &Index) -> Result<Session, Problem> {
    let mut session = Session::default();
    let (mut id, mut span) = (None, Span::default());
    let (mut types, mut versions) = (BTreeSet::new(), BTreeSet::new());
    let count = log.each_record(|_, record| {
        for (known, key) in [
            (&mut id, "sessionId"),
            (&mut session.agent_id, "agentId"),
            (&mut session.cwd, "cwd"),
            (&mut session.git_branch, "gitBranch"),
        ] {
            if known.as_ref().is_none_or(String::is_empty) {
                *known = text(&record[key]);
            }
        }
        session.is_sidechain |= python::is_true(&record["isSidechain"]);
        span.include(&record["timestamp"]);
        types.insert(record.get("type").map_or("unknown".into(), python::str));
        versions.extend(filled(&record["version"]));
        let role = match record["type"].as_str() {
            Some("user") => Role::User,
            Some("assistant") => Role::Assistant,
            _ => return Ok(()),
        };
        let content = &required_object(&record, "message")?["content"];
        session.messages.extend(messages(role, content)?);
        Ok(())
    })?;
    let id = id.filter(|id| !id.is_empty()).unwrap_or_else(|| log.stem());
    let entry = index.entry(&id)?;
    let mut source_meta = json!({"record_count": count, "record_types": types});
    source_meta.add_if_any("claude_versions", json!(versions));
    source_meta.add_if_any("summary", text(&entry["summary"]));
    source_meta.add_if_any("first_prompt", text(&entry["firstPrompt"]));
    Ok(Session {
        id,
        project_path: filled(&entry["projectPath"]),
        started_at: span.start(),
        ended_at: span.end(),
        source_meta,
        ..session
    })
}

/// A record's own message, if anything is left for it, and then one for each tool result in it.
fn messages(role: Role, content: &Value) -> Result<Vec<Message>, Problem> {
    let is_assistant = role == Role::Assistant;
    let blocks = match content {
        Value::Array(blocks) => blocks.as_slice(),
        _ if !is_assistant && content["type"] != "tool_result" => {
            return Ok(vec![Message::new(role, content)]);
        }
        Value::Null => &[],
        block => slice::from_ref(block),
    };
    let (mut said, mut thoughts, mut calls, mut messages) = (vec![], vec![], vec![], vec![]);
    for block in blocks {
        match block["type"].as_str() {
            Some("tool_result") => {
                let call_id = required(block, "tool_use_id")?;
                messages.push(Message::tool_result(call_id, &block["content"]));
            }
            Some("thinking") if is_assistant => {
                thoughts.extend(filled(&block["thinking"]).or_else(|| filled(&block["text"])));
            }
            Some("tool_use") if is_assistant => {
                let (id, name) = (required(block, "id")?, required(block, "name")?);
                calls.push(tool_call(id, name, &block["input"]));
            }
            Some("text" | "input_text" | "output_text") => {
                said.push(block.get("text").map_or_else(|| block.clone(), text_block));
            }
            _ if block["type"].is_null() => {
                said.push(text_block(block.get("text").unwrap_or(block)))
            }
            _ => said.push(block.clone()),
        }
    }
    if !(said.is_empty() && thoughts.is_empty() && calls.is_empty()) {
        let own = Message::assistant(&said.into(), &thoughts, calls);
        messages.insert(0, Message { role, ..own });
    }
    Ok(messages)
}
