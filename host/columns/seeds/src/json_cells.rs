//! The types of cells that are JSON. They are read from their text, so that no digit is lost.

use std::fmt;

use chrono::NaiveDate;
use indexmap::IndexMap;
use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Value, from_str};
use warpline_core::{DataType, Field, Problem, float_keeps_digits};
use warpline_text::excerpt;

use crate::limits::check_depth;
use crate::text_cells::{DateOrder, timestamp};

/// A float holds every integer up to this size.
const EXACT_IN_A_FLOAT: u64 = 1 << f64::MANTISSA_DIGITS;
/// Past this, an object's keys are data rather than field names.
const MOST_FIELDS: usize = 200;

/// The narrowest type that holds all the values seen.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Shape {
    Unknown,
    Bool,
    Int,
    /// Integers that a float would round.
    WideInt,
    Float,
    /// Numbers that only text can hold.
    Digits,
    Date,
    Timestamp,
    Text,
    List(Box<Shape>),
    Object(IndexMap<String, Shape>),
    Mixed,
}

impl Shape {
    pub(crate) fn of(json: &str) -> Result<Self, Problem> {
        Self::at_depth(json, 0)
    }

    fn at_depth(json: &str, depth: usize) -> Result<Self, Problem> {
        check_depth(depth)?;
        Ok(match json.as_bytes().first() {
            None | Some(b'n') => Self::Unknown,
            Some(b't' | b'f') => Self::Bool,
            Some(b'"') => Self::of_text(&from_str::<String>(json).map_err(invalid)?),
            Some(b'[') => {
                let mut item = Self::Unknown;
                for raw in from_str::<Vec<&RawValue>>(json).map_err(invalid)? {
                    item.widen(Self::at_depth(raw.get(), depth + 1)?);
                }
                Self::List(item.into())
            }
            Some(b'{') => Self::Object(
                entries(json)?
                    .into_iter()
                    .map(|(key, raw)| Ok((key, Self::at_depth(raw.get(), depth + 1)?)))
                    .collect::<Result<_, Problem>>()?,
            ),
            Some(_) => Self::of_number(json),
        })
    }

    pub(crate) fn of_text(text: &str) -> Self {
        if text.len() == 10
            && text
                .parse::<NaiveDate>()
                .is_ok_and(|date| date.to_string() == text)
        {
            Self::Date
        } else if text.len() < 30
            && timestamp(text, DateOrder::Year).is_some_and(|time| format!("{time:?}") == text)
        {
            Self::Timestamp
        } else {
            Self::Text
        }
    }

    pub(crate) fn of_number(json: &str) -> Self {
        match json.parse::<i64>() {
            Ok(whole) if whole.unsigned_abs() <= EXACT_IN_A_FLOAT => Self::Int,
            Ok(_) => Self::WideInt,
            Err(_) if json.contains(['.', 'e', 'E']) && is_a_float(json) => Self::Float,
            Err(_) => Self::Digits,
        }
    }

    pub(crate) fn widen(&mut self, other: Self) {
        use Shape::*;
        *self = match (std::mem::replace(self, Unknown), other) {
            (Unknown, shape) | (shape, Unknown) => shape,
            (List(mut item), List(other)) => {
                item.widen(*other);
                List(item)
            }
            (Object(mut fields), Object(others)) => {
                let known = fields.len();
                for (name, other) in others {
                    fields.entry(name).or_insert(Unknown).widen(other);
                }
                let grew = fields.len() > known;
                let object = Object(fields);
                if grew && object.fields() > MOST_FIELDS {
                    Mixed
                } else {
                    object
                }
            }
            (shape, other) if shape == other => shape,
            (Int, WideInt) | (WideInt, Int) => WideInt,
            (Int, Float) | (Float, Int) => Float,
            (Int | WideInt | Float | Digits, Int | WideInt | Float | Digits) => Digits,
            (Date | Timestamp | Text, Date | Timestamp | Text) => Text,
            _ => Mixed,
        };
    }

    fn fields(&self) -> usize {
        match self {
            Self::List(item) => item.fields(),
            Self::Object(fields) => fields.values().map(|field| 1 + field.fields()).sum(),
            _ => 0,
        }
    }

    /// The shape under which no text becomes a date, and no number becomes text.
    pub(crate) fn verbatim(self) -> Self {
        match self {
            Self::Date | Self::Timestamp => Self::Text,
            Self::Digits => Self::Mixed,
            Self::List(item) => Self::List(item.verbatim().into()),
            Self::Object(fields) => Self::Object(
                (fields
                    .into_iter()
                    .map(|(name, shape)| (name, shape.verbatim())))
                .collect(),
            ),
            other => other,
        }
    }

    pub(crate) fn data_type(self) -> DataType {
        match self {
            Self::Bool => DataType::Bool,
            Self::Int | Self::WideInt => DataType::Int,
            Self::Float => DataType::Float,
            Self::Date => DataType::Date,
            Self::Timestamp => DataType::Timestamp,
            Self::Unknown | Self::Digits | Self::Text => DataType::Text,
            Self::List(item) => DataType::list(item.data_type()),
            Self::Object(fields) if (1..=MOST_FIELDS).contains(&fields.len()) => DataType::Object(
                fields
                    .into_iter()
                    .map(|(name, shape)| Field::new(name, shape.data_type()))
                    .collect(),
            ),
            Self::Object(_) | Self::Mixed => DataType::Json,
        }
    }
}

/// Whether `number` is some float as printed: in its fewest digits, or in more, as C's `%.17g` does.
fn is_a_float(number: &str) -> bool {
    let digits = |number: &str| {
        let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
        mantissa.trim_matches(['-', '0', '.']).replace('.', "")
    };
    // The exact value of a float has at most 767 significant digits.
    let prints_so = |float: f64| match digits(number).len() {
        count @ 1..=767 => {
            float.is_finite() && digits(&format!("{float:.*e}", count - 1)) == digits(number)
        }
        _ => false,
    };
    float_keeps_digits(number) || number.parse().is_ok_and(prints_so)
}

/// Reads a cell that went into the shape behind `data_type`. An absent field becomes null.
pub(crate) fn value(json: &str, data_type: &DataType) -> serde_json::Result<Value> {
    match (json.as_bytes().first(), data_type) {
        (Some(b'['), _) => {
            let item = match data_type {
                DataType::List(item) => item,
                other => other,
            };
            from_str::<Vec<&RawValue>>(json)?
                .iter()
                .map(|raw| value(raw.get(), item))
                .collect()
        }
        (Some(b'{'), DataType::Object(fields)) => {
            let Entries(found) = from_str(json)?;
            let field_value = |field: &Field| {
                let json = found.get(&field.name).map_or("null", |raw| raw.get());
                Ok((field.name.clone(), value(json, &field.data_type)?))
            };
            fields.iter().map(field_value).collect()
        }
        (Some(b'{'), _) => {
            let Entries(found) = from_str(json)?;
            found
                .into_iter()
                .map(|(key, raw)| Ok((key, value(raw.get(), data_type)?)))
                .collect()
        }
        (Some(b'-' | b'0'..=b'9'), DataType::Float) => from_str::<f64>(json).map(Value::from),
        (Some(b'-' | b'0'..=b'9'), _) => match (data_type, Shape::of_number(json)) {
            (DataType::Text, _) | (_, Shape::Digits) => Ok(json.into()),
            (_, Shape::Float) => from_str::<f64>(json).map(Value::from),
            _ => Ok(json.parse::<i64>().ok().into()),
        },
        _ => from_str(json),
    }
}

pub(crate) fn entries(json: &str) -> Result<IndexMap<String, &RawValue>, Problem> {
    from_str(json)
        .map(|Entries(entries)| entries)
        .map_err(invalid)
}

/// The position in `error` counts from the start of a cell, which would mislead.
pub(crate) fn invalid(error: serde_json::Error) -> Problem {
    let message = error.to_string();
    let cause = message
        .rsplit_once(" at line ")
        .map_or(&*message, |(cause, _)| cause);
    Problem::new(cause).fix("correct it or remove it")
}

/// An object's entries. A plain map would silently keep the last of two equal keys.
struct Entries<'a>(IndexMap<String, &'a RawValue>);

impl<'de> Deserialize<'de> for Entries<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(IndexMap::new()))
    }
}

impl<'de> Visitor<'de> for Entries<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, raw)) = map.next_entry::<String, _>()? {
            if self.0.contains_key(&key) {
                return Err(de::Error::custom(format!(
                    "the key `{}` appears twice",
                    excerpt(&key, 60)
                )));
            }
            self.0.insert(key, raw);
        }
        Ok(self)
    }
}
