//! A trace as the chat messages that TRL and the chat templates of `transformers` read.

use std::collections::{HashMap, VecDeque};

use serde_json::{Map, Value, json};
use warpline_core::{DataType, Field};
use warpline_template::plain_text;

const MESSAGE_KEYS: [&str; 5] = [
    "role",
    "content",
    "reasoning_content",
    "tool_calls",
    "tool_call_id",
];

/// `data_type` with JSON in the place of each trace, since the form of its messages depends on the row.
pub(super) fn exported_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::List(item) if is_message_type(item) => DataType::Json,
        DataType::List(item) => DataType::list(exported_type(item)),
        DataType::Object(fields) => DataType::object(
            (fields.iter()).map(|field| (field.name.as_str(), exported_type(&field.data_type))),
        ),
        other => other.clone(),
    }
}

fn is_message_type(data_type: &DataType) -> bool {
    let is_known = |field: &Field| MESSAGE_KEYS.contains(&field.name.as_str());
    matches!(data_type, DataType::Object(fields) if fields.len() >= 3
        && fields.iter().all(is_known)
        && matches!(fields[1].data_type, DataType::List(_)))
}

pub(super) fn has_json(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(item) => has_json(item),
        DataType::Object(fields) => fields.iter().any(|field| has_json(&field.data_type)),
        other => *other == DataType::Json,
    }
}

/// Converts the traces, single messages and messages' contents in the parts of `value` whose type is
/// JSON. Returns whether there were any messages.
pub(super) fn convert(value: &mut Value, data_type: &DataType) -> bool {
    let messages = match value {
        Value::Array(items) => items.as_mut_slice(),
        _ => std::slice::from_mut(value),
    };
    if *data_type == DataType::Json && !messages.is_empty() && messages.iter().all(is_message) {
        convert_messages(messages);
        return true;
    }
    if *data_type == DataType::Json
        && let Some(text) = plain_text(value).filter(|text| !text.is_empty())
    {
        *value = text.into();
    }
    let mut found = false;
    match (value, data_type) {
        (Value::Array(items), DataType::List(item)) => {
            (items.iter_mut()).for_each(|inner| found |= convert(inner, item));
        }
        (Value::Object(members), DataType::Object(fields)) => {
            for field in fields {
                let member = members.get_mut(&field.name);
                found |= member.is_some_and(|inner| convert(inner, &field.data_type));
            }
        }
        (Value::Array(items), DataType::Json) => {
            (items.iter_mut()).for_each(|inner| found |= convert(inner, data_type));
        }
        (Value::Object(members), DataType::Json) => {
            (members.values_mut()).for_each(|inner| found |= convert(inner, data_type));
        }
        _ => {}
    }
    found
}

fn is_message(value: &Value) -> bool {
    let is_block = |block: &Value| block["type"].is_string();
    value["role"].is_string()
        && (value["content"].as_array()).is_some_and(|blocks| blocks.iter().all(is_block))
        && (value.as_object().into_iter().flat_map(Map::keys))
            .all(|key| MESSAGE_KEYS.contains(&key.as_str()))
}

/// Where one message has media, all keep their blocks, as the templates of such models expect.
fn convert_messages(messages: &mut [Value]) {
    let texts: Option<Vec<_>> = messages
        .iter()
        .map(|message| plain_text(&message["content"]))
        .collect();
    for (message, text) in messages.iter_mut().zip(texts.into_iter().flatten()) {
        message["content"] = text.into();
    }
    // Some servers give several calls one id. Their results then come in the order of the calls.
    let mut tools_of_id = HashMap::<Value, VecDeque<Value>>::new();
    for message in messages.iter_mut().filter_map(Value::as_object_mut) {
        message.retain(|_, member| !member.is_null());
        let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut);
        if calls.is_some() {
            tools_of_id.clear();
        }
        for call in calls.into_iter().flatten() {
            let tools = tools_of_id.entry(call["id"].clone()).or_default();
            tools.push_back(call["function"]["name"].clone());
            if let Some(arguments) = call.pointer_mut("/function/arguments")
                && let Some(text) = arguments.as_str()
            {
                // Arguments that are no object went back to the model as `{}`.
                *arguments = serde_json::from_str(text).map_or(json!({}), Value::Object);
            }
        }
        if let Some(tool) =
            (message.get("tool_call_id")).and_then(|id| tools_of_id.get_mut(id)?.pop_front())
        {
            message.insert("name".into(), tool);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_of_calls_that_share_an_id_are_named_in_order() {
        let call = |name| json!({"id": "a", "function": {"name": name, "arguments": "{}"}});
        let result = json!({"role": "tool", "content": [], "tool_call_id": "a"});
        let asks =
            json!({"role": "assistant", "content": [], "tool_calls": [call("look"), call("add")]});
        let mut messages = [asks, result.clone(), result];
        convert_messages(&mut messages);
        assert_eq!(
            [&messages[1]["name"], &messages[2]["name"]],
            ["look", "add"]
        );
    }
}
