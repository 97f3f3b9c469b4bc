//! Reads the fields of a log's records. An absent field is the same as a null one.

use indexmap::IndexSet;
use serde_json::Value;
use warpline_core::Problem;
use warpline_text::excerpt;

use super::python;
use crate::builder::within;

/// Any value but null, as text.
pub(super) fn text(value: &Value) -> Option<String> {
    (!value.is_null()).then(|| python::str(value))
}

/// The same, unless the text is empty.
pub(super) fn filled(value: &Value) -> Option<String> {
    text(value).filter(|text| !text.is_empty())
}

/// The different [`filled`] texts among `values`, in the order in which they first occur.
pub(super) fn distinct<'a>(values: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    let texts: IndexSet<String> = values.into_iter().filter_map(filled).collect();
    texts.into_iter().collect()
}

/// A list's items. Anything else has none.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A string that must be there, and not empty.
pub(super) fn required<'a>(object: &'a Value, key: &str) -> Result<&'a str, Problem> {
    let found = object[key].as_str().filter(|text| !text.is_empty());
    found.ok_or_else(|| unexpected(object, key, "text that is not empty"))
}

pub(super) fn required_object<'a>(object: &'a Value, key: &str) -> Result<&'a Value, Problem> {
    let found = object.get(key).filter(|value| value.is_object());
    found.ok_or_else(|| unexpected(object, key, "an object"))
}

/// Reads each object in the list under `key`, which must be there.
pub(super) fn each_object<'a, T>(
    object: &'a Value,
    key: &str,
    mut read: impl FnMut(&'a Value) -> Result<T, Problem>,
) -> Result<Vec<T>, Problem> {
    let list = (object[key].as_array()).ok_or_else(|| unexpected(object, key, "a list"))?;
    let results = list.iter().enumerate().map(|(index, item)| {
        (expect_object(item).and_then(|()| read(item)))
            .map_err(|problem| within(&format!("{key}[{index}]"), problem))
    });
    results.collect()
}

/// The same for a list that may be absent.
pub(super) fn each_object_if_any<'a, T>(
    object: &'a Value,
    key: &str,
    read: impl FnMut(&'a Value) -> Result<T, Problem>,
) -> Result<Vec<T>, Problem> {
    match object[key] {
        Value::Null => Ok(Vec::new()),
        _ => each_object(object, key, read),
    }
}

pub(super) fn expect_object(value: &Value) -> Result<(), Problem> {
    if value.is_object() {
        return Ok(());
    }
    Err(Problem::new(format!("`{}` is not an object", shown(value))))
}

pub(super) fn unexpected(object: &Value, key: &str, expected: &str) -> Problem {
    let found = object.get(key).map_or("missing".into(), shown);
    Problem::new(format!("`{key}` is {found}, and should be {expected}"))
}

fn shown(value: &Value) -> String {
    excerpt(&value.to_string(), 40)
}

/// An object that is written field by field, such as a row's `source_meta`.
pub(super) trait Facts {
    /// Adds a fact, unless it is null, false, zero or empty.
    fn add_if_any(&mut self, key: &str, fact: impl Into<Value>);

    /// Adds those of `source`'s fields that are [`filled`], as text.
    fn add_texts(&mut self, source: &Value, keys: &[&str]) {
        for key in keys {
            self.add_if_any(key, text(&source[key]));
        }
    }

    /// Adds those of `source`'s fields that are objects with something in them.
    fn add_objects(&mut self, source: &Value, keys: &[&str]) {
        for key in keys {
            self.add_if_any(key, source[key].as_object().cloned());
        }
    }
}

impl Facts for Value {
    fn add_if_any(&mut self, key: &str, fact: impl Into<Value>) {
        let fact = fact.into();
        if python::is_true(&fact) {
            self[key] = fact;
        }
    }
}
