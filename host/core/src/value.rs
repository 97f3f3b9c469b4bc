//! One cell's value, however it is held.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType as Arrow;
use serde::{Serialize, Serializer};
use serde_json::Value;

/// A list or an object that takes this much memory is worth holding as text.
const LEAST_ENCODED_BYTES: usize = 256 << 10;

/// A guard that accounts for a value's memory, and gives that back when it is dropped.
pub type Charge = Arc<dyn fmt::Debug + Send + Sync>;

/// A finished cell, borrowed. Reading a scalar copies nothing.
#[derive(Clone, Copy, Debug)]
pub enum ValueRef<'a> {
    Null,
    Bool(bool),
    Int(i64),
    /// Always finite.
    Float(f64),
    Text(&'a str),
    /// A list, an object, or an integer that is too large for `Int`.
    Json(&'a Value),
    /// A list or an object, as the only row of an array.
    Packed(&'a dyn Array),
    /// A large list or object, as JSON text.
    Encoded(&'a str),
}

impl<'a> ValueRef<'a> {
    #[inline]
    pub fn as_str(self) -> Option<&'a str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Roughly what it takes in memory.
    pub fn bytes(self) -> usize {
        match self {
            Self::Text(text) | Self::Encoded(text) => text.len(),
            Self::Json(value) => heap_bytes(value),
            Self::Packed(array) => array.get_buffer_memory_size(),
            _ => size_of::<i64>(),
        }
    }

    pub fn to_json(self) -> Cow<'a, Value> {
        Cow::Owned(match self {
            Self::Null => Value::Null,
            Self::Bool(flag) => flag.into(),
            Self::Int(number) => number.into(),
            Self::Float(number) => number.into(),
            Self::Text(text) => text.into(),
            Self::Json(value) => return Cow::Borrowed(value),
            Self::Packed(array) => unpack(array, 0),
            Self::Encoded(text) => decode(text),
        })
    }
}

impl<'a> From<&'a Value> for ValueRef<'a> {
    #[inline]
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::String(text) => Self::Text(text),
            Value::Number(number) => match (number.as_i64(), number.as_f64()) {
                (Some(whole), _) => Self::Int(whole),
                (None, Some(float)) if number.is_f64() => Self::Float(float),
                _ => Self::Json(value),
            },
            Value::Array(_) | Value::Object(_) => Self::Json(value),
        }
    }
}

impl Serialize for ValueRef<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(text) => text.serialize(serializer),
            other => other.to_json().serialize(serializer),
        }
    }
}

/// A cell that was made alone, and not with its whole column.
#[derive(Clone, Debug)]
pub(crate) enum OwnedValue {
    Json(Value),
    /// With its JSON form, once something has asked to borrow that.
    Packed(Box<(ArrayRef, OnceLock<Value>)>),
    /// With its JSON form, as for `Packed`.
    Encoded(Box<(Box<str>, OnceLock<Value>)>),
    Charged(Box<(OwnedValue, Charge)>),
    /// An untyped value, and [its form](crate::Generated::untyped).
    WithForm(Box<(Value, Value)>),
}

impl OwnedValue {
    #[inline]
    pub(crate) fn borrow(&self) -> ValueRef<'_> {
        match self {
            Self::Json(value) => value.into(),
            Self::Packed(packed) => ValueRef::Packed(&*packed.0),
            Self::Encoded(encoded) => ValueRef::Encoded(&encoded.0),
            Self::Charged(charged) => charged.0.borrow(),
            Self::WithForm(formed) => (&formed.0).into(),
        }
    }

    pub(crate) fn json(&self) -> &Value {
        match self {
            Self::Json(value) => value,
            Self::Packed(packed) => packed.1.get_or_init(|| unpack(&*packed.0, 0)),
            Self::Encoded(encoded) => encoded.1.get_or_init(|| decode(&encoded.0)),
            Self::Charged(charged) => charged.0.json(),
            Self::WithForm(formed) => &formed.0,
        }
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        match self {
            Self::Json(value) => heap_bytes(value),
            Self::Packed(packed) => packed.0.get_buffer_memory_size(),
            Self::Encoded(encoded) => encoded.0.len(),
            Self::Charged(charged) => charged.0.heap_bytes(),
            Self::WithForm(formed) => heap_bytes(&formed.0) + heap_bytes(&formed.1),
        }
    }

    pub(crate) fn compact(&mut self) {
        if let Self::Json(value @ (Value::Array(_) | Value::Object(_))) = self
            && heap_bytes(value) >= LEAST_ENCODED_BYTES
        {
            *self = Self::Encoded((value.to_string().into(), OnceLock::new()).into());
        }
    }
}

impl PartialEq for OwnedValue {
    fn eq(&self, other: &Self) -> bool {
        self.json() == other.json()
    }
}

/// Roughly what a value holds besides itself.
pub(crate) fn heap_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items
            .iter()
            .map(|item| size_of::<Value>() + heap_bytes(item))
            .sum(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, item)| size_of::<(String, Value)>() + key.len() + heap_bytes(item))
            .sum(),
        _ => 0,
    }
}

/// The text was written from a value that had been parsed, so it parses.
fn decode(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_default()
}

/// Only lists and objects of numbers are packed, since they are many times larger as JSON.
fn unpack(array: &dyn Array, row: usize) -> Value {
    match array.data_type() {
        Arrow::Int64 => array.as_primitive::<Int64Type>().value(row).into(),
        Arrow::Float64 => array.as_primitive::<Float64Type>().value(row).into(),
        Arrow::LargeList(_) => {
            let items = array.as_list::<i64>().value(row);
            (0..items.len()).map(|item| unpack(&items, item)).collect()
        }
        Arrow::Struct(fields) => (fields.iter().zip(array.as_struct().columns()))
            .map(|(field, members)| (field.name().as_str(), unpack(members, row)))
            .collect(),
        _ => Value::Null,
    }
}
