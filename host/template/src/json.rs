//! Template values as JSON.

use std::fmt::Write;

use minijinja::machinery::make_string_output;
use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, Output, State, Value};
use serde_json::Value as Json;
use serde_json_path::JsonPath;

use crate::environment::invalid;
use crate::row::{self, Keyword, Strings};
use crate::{limits, print};

/// As in Jinja2: keys are sorted, and the text is ASCII and safe inside HTML.
pub(crate) fn tojson(state: &State, value: &Value, options: Kwargs) -> Result<String, Error> {
    let indent = options.get::<Option<u8>>("indent")?;
    options.assert_all_used()?;
    let mut json = to_json(state, value, 0)?;
    json.sort_all_objects();
    let mut text = String::new();
    write_json(&mut make_string_output(&mut text), state, &json, indent, 0)?;
    let mut escaped = String::with_capacity(text.len());
    for unit in text.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte < 0x7f && !b"<>&'".contains(&byte) => escaped.push(byte.into()),
            _ => write!(escaped, "\\u{unit:04x}")?,
        }
    }
    Ok(escaped)
}

pub(crate) fn jsonpath(state: &State, value: &Value, path: &str) -> Result<Value, Error> {
    let path = parse_path(path).map_err(invalid)?;
    let json = to_json(state, value, 0)?;
    if !json.is_object() && !json.is_array() {
        return Err(invalid(format!(
            "`jsonpath` needs an object or a list, and got {}",
            value.kind()
        )));
    }
    let found = path
        .query(&json)
        .into_iter()
        .map(|found| limits::storable(state, row::convert(found, Strings::Keep)));
    found.collect()
}

pub(crate) fn parse_path(path: &str) -> Result<JsonPath, String> {
    // The parser recurses on brackets, and backtracks within them.
    const MOST_BRACKETS: usize = 32;
    if path.matches(['(', '[']).count() > MOST_BRACKETS {
        return Err(format!("a JSONPath has at most {MOST_BRACKETS} brackets"));
    }
    JsonPath::parse(path).map_err(|error| format!("`{path}` is not a JSONPath: {error}"))
}

/// The formatter for a string inside a JSON document.
pub(crate) fn write_leaf(out: &mut Output, state: &mut State, value: &Value) -> Result<(), Error> {
    match value.kind() {
        ValueKind::String | ValueKind::Number | ValueKind::Undefined => {
            print::write_text(out, state, value)
        }
        _ => write_json(out, state, &to_json(state, value, 0)?, None, 0),
    }
}

fn to_json(state: &State, value: &Value, depth: usize) -> Result<Json, Error> {
    let depth = limits::descend(state, depth)?;
    if let Some(keyword) = Keyword::of(value) {
        return to_json(state, &keyword.meaning(), depth);
    }
    match value.kind() {
        // Fails with the name of what is undefined.
        ValueKind::Undefined => value.get_attr("").map(|_| Json::Null),
        ValueKind::Seq | ValueKind::Iterable => (value.try_iter()?.checked())
            .map(|item| to_json(state, &item?, depth))
            .collect(),
        ValueKind::Map => (value.try_iter()?)
            .map(|key| {
                let name = print::to_text(state, &key)?.into_owned();
                limits::reserve(state, name.len())?;
                Ok((name, to_json(state, &value.get_item(&key)?, depth)?))
            })
            .collect(),
        _ => {
            limits::reserve(state, value.as_str().map_or(0, str::len))?;
            serde_json::to_value(value).map_err(|error| invalid(error.to_string()))
        }
    }
}

/// Lays JSON out as Python's `json.dumps` does.
fn write_json(
    out: &mut Output,
    state: &State,
    json: &Json,
    indent: Option<u8>,
    depth: usize,
) -> Result<(), Error> {
    let (open, close, entries): (_, _, Vec<_>) = match json {
        Json::Array(items) => ("[", "]", items.iter().map(|item| (None, item)).collect()),
        Json::Object(object) => {
            let entries = object.iter().map(|(name, value)| (Some(name), value));
            ("{", "}", entries.collect())
        }
        Json::Number(_) => {
            return print::write_text(out, state, &row::convert(json, Strings::Keep));
        }
        _ => return Ok(write!(out, "{json}")?),
    };
    let break_line = |out: &mut Output, depth: usize, otherwise: &str| match indent {
        Some(indent) => {
            let width = usize::from(indent) * depth;
            limits::reserve(state, width)?;
            Ok::<_, Error>(write!(out, "\n{:width$}", "")?)
        }
        None => Ok(out.write_str(otherwise)?),
    };
    out.write_str(open)?;
    for (index, (name, value)) in entries.iter().enumerate() {
        let (comma, space) = if index > 0 { (",", " ") } else { ("", "") };
        out.write_str(comma)?;
        break_line(out, depth + 1, space)?;
        if let Some(name) = name {
            write!(out, "{}: ", Json::from(name.as_str()))?;
        }
        write_json(out, state, value, indent, depth + 1)?;
    }
    if !entries.is_empty() {
        break_line(out, depth, "")?;
    }
    Ok(out.write_str(close)?)
}
