//! Tool calls that come as text, as they do when a server has no parser for its model's calls.

use serde_json::Value;
use warpline_text::reply::{CALL_MARKERS, read_json};

/// Whether `text` calls the tool `name` after one of a template's markers, or is a call in Python.
pub(crate) fn is_marked_call(text: &str, name: &str) -> bool {
    let mut after_markers = CALL_MARKERS
        .iter()
        .filter_map(|marker| text.split_once(marker));
    let in_python = (text.trim_matches(['[', ']']).strip_prefix(name))
        .is_some_and(|rest| rest.starts_with('(') && rest.ends_with(')'));
    in_python || after_markers.any(|(_, after)| after.contains(name))
}

/// The name of the tool, if `text` is a call in JSON or a list that starts with one.
pub(crate) fn called_in_json(text: &str) -> Option<String> {
    let json = read_json(text).ok()?;
    let calls = json.get("tool_calls").unwrap_or(&json);
    let call = calls.get(0).unwrap_or(calls);
    let function = call.get("function").filter(|inner| inner.is_object());
    let function = function.unwrap_or(call);
    (ARGUMENT_KEYS.iter()).find_map(|key| function.get(key))?;
    function.get("name").and_then(Value::as_str).map(Into::into)
}

/// The keys under which a call in JSON holds its arguments.
pub const ARGUMENT_KEYS: [&str; 2] = ["arguments", "parameters"];
