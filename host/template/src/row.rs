//! A row's cells as template values.

use std::fmt;
use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Object, ObjectRepr};
use serde_json::Value as Json;
use smallvec::SmallVec;

use crate::print::Float;
use crate::survey::Reads;

/// Not an identifier, so no column can hide it.
pub(crate) const SEED: &str = "<seed>";

#[derive(Debug)]
pub(crate) struct Row {
    pub(crate) names: Arc<[String]>,
    pub(crate) values: SmallVec<[Value; 4]>,
    pub(crate) seed: u128,
}

impl Object for Row {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        match self.names.iter().position(|name| name == key) {
            Some(index) => Some(self.values[index].clone()).filter(|value| !value.is_undefined()),
            None => (key == SEED).then(|| self.seed.into()),
        }
    }
}

/// What becomes of a string that is valid JSON.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Strings {
    DecodeJson,
    Keep,
}

/// Converts only the part of a cell that the template reads.
pub(crate) fn read(cell: &Json, reads: &Reads, strings: Strings) -> Value {
    match (cell, reads) {
        (Json::Object(object), Reads::Fields(fields)) => Value::from_pairs(
            (fields.iter())
                .filter_map(|name| Some((name.as_str(), convert(object.get(name)?, strings)))),
        ),
        _ => convert(cell, strings),
    }
}

pub(crate) fn convert(json: &Json, strings: Strings) -> Value {
    match json {
        Json::Null => ().into(),
        Json::Bool(flag) => (*flag).into(),
        Json::Number(number) => match number.as_i64() {
            Some(integer) => integer.into(),
            None => (number.as_u64()).map_or_else(|| number.as_f64().into(), Value::from),
        },
        Json::String(text) => (strings == Strings::DecodeJson)
            .then(|| decode(text))
            .flatten()
            .unwrap_or_else(|| text.as_str().into()),
        Json::Array(items) => items.iter().map(|item| convert(item, strings)).collect(),
        Json::Object(object) => Value::from_pairs(
            (object.iter()).map(|(name, value)| (name.as_str(), convert(value, strings))),
        ),
    }
}

/// A scalar is decoded only if it prints back the same, so that `007` and `1234e567` stay as written.
fn decode(text: &str) -> Option<Value> {
    match text.trim_start().as_bytes().first()? {
        b'[' | b'{' => Some(convert(&serde_json::from_str(text).ok()?, Strings::Keep)),
        b'0'..=b'9' | b'-' => match text.parse::<i64>() {
            Ok(integer) => (integer.to_string() == text).then(|| integer.into()),
            Err(_) => {
                let float: f64 = text.parse().ok()?;
                (float.is_finite() && Float(float).to_string() == text).then(|| float.into())
            }
        },
        _ => Keyword::parse(text).map(Value::from_object),
    }
}

/// The text `true`, `false` or `null`: it tests as that value, and prints as it was written.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Keyword(Option<bool>);

impl Keyword {
    fn parse(text: &str) -> Option<Self> {
        [Self(Some(true)), Self(Some(false)), Self(None)]
            .into_iter()
            .find(|keyword| keyword.text() == text)
    }

    pub(crate) fn of(value: &Value) -> Option<Self> {
        value.downcast_object_ref().copied()
    }

    /// Any other value stays as it is.
    pub(crate) fn as_text(value: &Value) -> Value {
        Self::of(value).map_or_else(|| value.clone(), |word| word.text().into())
    }

    pub(crate) fn text(self) -> &'static str {
        match self.0 {
            Some(true) => "true",
            Some(false) => "false",
            None => "null",
        }
    }

    pub(crate) fn meaning(self) -> Value {
        self.0.into()
    }
}

impl Object for Keyword {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn is_true(self: &Arc<Self>) -> bool {
        self.0 == Some(true)
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}
