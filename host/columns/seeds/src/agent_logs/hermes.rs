//! Hermes Agent's logs, whose messages are in OpenAI's form. Its command line writes one JSON object
//! for a session, and its gateway writes a message on each line.

use serde_json::{Value, json};
use warpline_core::Problem;

use super::fields::{
    Facts, distinct, each_object, each_object_if_any, filled, items, required, text,
};
use super::index::Index;
use super::log::Log;
use super::message::{Message, Role, text_or_blocks, tool_call};
use super::python;
use super::session::Session;

/// The fields of an index's entry that go to `source_meta` as they are.
const INDEXED_FACTS: [&str; 13] = [
    "session_key",
    "display_name",
    "platform",
    "chat_type",
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "total_tokens",
    "last_prompt_tokens",
    "estimated_cost_usd",
    "cost_status",
    "memory_flushed",
];

/// An index maps each chat's key to its session's id, or to an object that has the id.
pub(super) fn index_entries(index: &Value) -> Vec<(String, Value)> {
    let entry = |(key, value): (&String, &Value)| {
        let mut entry = match value {
            Value::String(id) => json!({"session_id": id}),
            other => other.clone(),
        };
        (entry.as_object_mut()?.entry("session_key")).or_insert(key.as_str().into());
        Some((filled(&entry["session_id"])?, entry))
    };
    index
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(entry)
        .collect()
}

pub(super) fn session(log: &Log, index: &Index) -> Result<Session, Problem> {
    if log
        .path
        .extension()
        .is_some_and(|extension| extension == "json")
    {
        command_line_session(log)
    } else {
        gateway_session(log, index)
    }
}

fn command_line_session(log: &Log) -> Result<Session, Problem> {
    let file = log.object()?;
    let prompt = filled(&file["system_prompt"]);
    let mut messages = Vec::from_iter(prompt.map(|text| Message::new(Role::System, &text.into())));
    messages.extend(each_object(&file, "messages", message)?);
    let (records, tools) = (items(&file["messages"]), items(&file["tools"]));
    let tool_names = function_names(tools);
    let mut source_meta = json!({
        "record_count": records.len(),
        "session_format": "cli_session_log",
        "available_tool_count": tool_names.len(),
        "available_tool_names": tool_names,
        "finish_reasons": finish_reasons(records),
    });
    source_meta.add_texts(&file, &["model", "base_url", "platform"]);
    let prompt_chars = (file["system_prompt"].as_str()).map_or(0, |prompt| prompt.chars().count());
    source_meta.add_if_any("has_system_prompt", prompt_chars > 0);
    source_meta.add_if_any("system_prompt_chars", prompt_chars);
    source_meta.add_if_any(
        "tools",
        (!tools.is_empty()).then(|| python::json(&file["tools"])),
    );
    Ok(Session {
        id: filled(&file["session_id"]).unwrap_or_else(|| log.stem().replacen("session_", "", 1)),
        started_at: text(&file["session_start"]),
        ended_at: text(&file["last_updated"]),
        messages,
        source_meta,
        ..Session::default()
    })
}

fn gateway_session(log: &Log, index: &Index) -> Result<Session, Problem> {
    let (mut messages, mut records) = (Vec::new(), Vec::new());
    log.each_record(|_, record| {
        messages.push(message(&record)?);
        records.push(record);
        Ok(())
    })?;
    let calls = records
        .iter()
        .flat_map(|record| items(&record["tool_calls"]));
    let mut source_meta = json!({
        "record_count": records.len(),
        "session_format": "gateway_transcript",
        "finish_reasons": finish_reasons(&records),
        "tool_names_used": function_names(calls),
    });
    let entry = index.entry(&log.stem())?;
    for key in INDEXED_FACTS {
        if let Some(fact) = entry.get(key) {
            source_meta[key] = fact.clone();
        }
    }
    source_meta.add_objects(&entry, &["origin"]);
    Ok(Session {
        id: log.stem(),
        started_at: text(&entry["created_at"]),
        ended_at: text(&entry["updated_at"]),
        messages,
        source_meta,
        ..Session::default()
    })
}

fn message(record: &Value) -> Result<Message, Problem> {
    let content = text_or_blocks(&record["content"]);
    Ok(match Role::of(record)? {
        Role::Tool => Message::tool_result(required(record, "tool_call_id")?, &content),
        role => Message {
            reasoning_content: text(&record["reasoning"]).unwrap_or_default(),
            tool_calls: each_object_if_any(record, "tool_calls", call)?,
            ..Message::new(role, &content)
        },
    })
}

/// A call has its name and arguments under `function`, or else beside its id.
fn call(call: &Value) -> Result<Value, Problem> {
    let function = &call["function"];
    let id = required(call, "id").or_else(|problem| required(call, "call_id").or(Err(problem)))?;
    let name = required(function, "name").or_else(|_| required(call, "name"))?;
    let arguments = function.get("arguments").unwrap_or(&call["arguments"]);
    Ok(tool_call(id, name, arguments))
}

fn function_names<'a>(tools: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    distinct(tools.into_iter().map(|tool| &tool["function"]["name"]))
}

fn finish_reasons(records: &[Value]) -> Vec<String> {
    let answers = records
        .iter()
        .filter(|record| record["role"] == "assistant");
    distinct(answers.map(|answer| &answer["finish_reason"]))
}
