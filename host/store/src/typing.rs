//! The types of the values that were stored as JSON, as all the rows show them.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, LargeListArray, StructArray};
use arrow_schema::ArrowError;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use warpline_core::{DataType, Field, encode};

use crate::view::View;

/// An object with more keys is a map, which would make a Parquet column of every key.
const MOST_KEYS: usize = 256;
/// Over all the objects of a column.
const MOST_FIELDS: usize = 2048;
/// Readers of Parquet limit a schema's depth.
const DEEPEST: usize = 16;

/// One column's type, as far as its rows have shown it.
pub(crate) struct Typing {
    stored: DataType,
    seen: Seen,
    fields_left: usize,
}

/// What some values have in common. The footers of batch files store it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Seen {
    #[default]
    OnlyNulls,
    Scalar(DataType),
    /// Integers, of which a float would round some.
    WideIntegers,
    List(Box<Self>),
    Object(IndexMap<String, Self>),
    /// No type but JSON holds them all.
    Mixed,
}

/// Where a value is within its column.
#[derive(Clone, Copy, Default)]
struct Place<'a> {
    depth: usize,
    /// The key of the object that holds it, and its own.
    keys: [&'a str; 2],
    /// The value's [form](warpline_core::Generated::untyped).
    form: Option<&'a Value>,
    /// Its keys are a dataset's columns, of which there may be any number.
    is_row: bool,
}

impl<'a> Place<'a> {
    fn inner(self, key: &'a str) -> Self {
        Self {
            depth: self.depth + 1,
            keys: [self.keys[1], key],
            form: self.form.and_then(|form| form["parts"].get(key)),
            is_row: false,
        }
    }

    fn item(self, index: usize) -> Self {
        Self {
            form: self.form.and_then(|form| form["parts"].get(index)),
            ..self.inner("")
        }
    }

    /// A struct would give each tool the arguments of all others, as nulls, and a model would learn that.
    fn differs_by_tool(self) -> bool {
        matches!(self.keys, ["function", "arguments" | "parameters"])
    }
}

impl Typing {
    pub(crate) fn new(stored: &DataType) -> Self {
        Self {
            stored: stored.clone(),
            seen: Seen::of(stored),
            fields_left: MOST_FIELDS,
        }
    }

    pub(crate) fn observe(&mut self, cells: &dyn Array) {
        (self.seen).observe_cells(cells, &self.stored, Place::default(), &mut self.fields_left);
    }

    pub(crate) fn data_type(&self) -> DataType {
        self.seen.data_type()
    }
}

impl Seen {
    /// Takes in the cells of an untyped column, each with its form.
    pub(crate) fn observe_all<'a>(
        &mut self,
        cells: impl Iterator<Item = (&'a Value, Option<&'a Value>)>,
        is_row: bool,
    ) {
        let mut fields_left = MOST_FIELDS.saturating_sub(self.fields());
        for (value, form) in cells {
            let place = Place {
                form,
                is_row,
                ..Place::default()
            };
            self.observe(value, place, &mut fields_left);
        }
    }

    /// Widens it to hold what `other` has seen too.
    pub(crate) fn join(&mut self, other: &Self) {
        use DataType::{Date, Float, Int, Text, Timestamp};
        match (&mut *self, other) {
            (own, other) if own == other => {}
            (_, Self::OnlyNulls)
            | (Self::Scalar(Float) | Self::WideIntegers, Self::Scalar(Int)) => {}
            (Self::OnlyNulls, _)
            | (Self::Scalar(Int), Self::Scalar(Float) | Self::WideIntegers) => {
                self.clone_from(other);
            }
            (
                Self::Scalar(own @ (Text | Date | Timestamp)),
                Self::Scalar(Text | Date | Timestamp),
            ) => {
                *own = Text;
            }
            (Self::List(own), Self::List(other)) => own.join(other),
            (Self::Object(own), Self::Object(others)) => {
                for (key, other) in others {
                    own.entry(key.clone()).or_default().join(other);
                }
            }
            _ => *self = Self::Mixed,
        }
    }

    /// Whether some of the values have no type in common, and are stored as JSON text for that.
    pub(crate) fn is_mixed(&self) -> bool {
        match self {
            Self::List(item) => item.is_mixed(),
            Self::Object(members) => members.is_empty() || members.values().any(Self::is_mixed),
            other => *other == Self::Mixed,
        }
    }

    fn fields(&self) -> usize {
        match self {
            Self::List(item) => item.fields(),
            Self::Object(members) => members.values().map(|member| 1 + member.fields()).sum(),
            _ => 0,
        }
    }

    fn of(stored: &DataType) -> Self {
        match stored {
            DataType::Json => Self::OnlyNulls,
            DataType::List(item) => Self::List(Self::of(item).into()),
            DataType::Object(fields) => Self::Object(
                (fields.iter())
                    .map(|field| (field.name.clone(), Self::of(&field.data_type)))
                    .collect(),
            ),
            scalar => Self::Scalar(scalar.clone()),
        }
    }

    fn observe_cells(
        &mut self,
        cells: &dyn Array,
        stored: &DataType,
        place: Place<'_>,
        fields_left: &mut usize,
    ) {
        match (self, stored) {
            (Self::Mixed, _) => {}
            (seen, DataType::Json) => {
                for text in cells.as_string::<i64>().iter().flatten() {
                    match serde_json::from_str(text) {
                        Ok(value) => seen.observe(&value, place, fields_left),
                        Err(_) => *seen = Self::Mixed,
                    }
                }
            }
            (Self::List(seen), DataType::List(item)) => {
                let items = cells.as_list::<i64>().values();
                seen.observe_cells(items, item, place.inner(""), fields_left);
            }
            (Self::Object(members), DataType::Object(fields)) => {
                let members = members.values_mut().zip(cells.as_struct().columns());
                for ((seen, cells), Field { name, data_type }) in members.zip(fields) {
                    seen.observe_cells(cells, data_type, place.inner(name), fields_left);
                }
            }
            _ => {}
        }
    }

    fn observe(&mut self, value: &Value, place: Place<'_>, fields_left: &mut usize) {
        use DataType::{Bool, Date, Float, Int, Text, Timestamp};
        let is_a = |data_type: &DataType| data_type.conform(value.clone()).is_ok();
        let scalar = match value {
            Value::Null => return,
            Value::Bool(_) => Some(Self::Scalar(Bool)),
            Value::Number(number) if number.is_f64() => Some(Self::Scalar(Float)),
            Value::Number(number) if !number.is_i64() => Some(Self::Mixed),
            Value::Number(_) if is_a(&Float) => Some(Self::Scalar(Int)),
            Value::Number(_) => Some(Self::WideIntegers),
            Value::String(_) => Some(Self::Scalar(
                match place.form.and_then(|form| form["stored_as"].as_str()) {
                    Some("date") if is_a(&Date) => Date,
                    Some("timestamp") if is_a(&Timestamp) => Timestamp,
                    _ => Text,
                },
            )),
            Value::Array(_) | Value::Object(_) => None,
        };
        if let Some(scalar) = scalar {
            return self.join(&scalar);
        }
        if matches!(self, Self::OnlyNulls) {
            *self = match value {
                _ if place.depth >= DEEPEST => Self::Mixed,
                Value::Array(_) => Self::List(Box::default()),
                _ if place.differs_by_tool() => Self::Mixed,
                _ => Self::Object(IndexMap::new()),
            };
        }
        match (&mut *self, value) {
            (Self::List(seen), Value::Array(items)) => {
                for (index, item) in items.iter().enumerate() {
                    seen.observe(item, place.item(index), fields_left);
                }
            }
            (Self::Object(members), Value::Object(object)) => {
                for (key, member) in object {
                    if !members.contains_key(key) {
                        if !place.is_row && (members.len() >= MOST_KEYS || *fields_left == 0) {
                            *self = Self::Mixed;
                            return;
                        }
                        *fields_left = fields_left.saturating_sub(1);
                        members.insert(key.clone(), Self::OnlyNulls);
                    }
                    members[key].observe(member, place.inner(key), fields_left);
                }
            }
            _ => *self = Self::Mixed,
        }
    }

    pub(crate) fn data_type(&self) -> DataType {
        match self {
            Self::OnlyNulls => DataType::Text,
            Self::Scalar(scalar) => scalar.clone(),
            Self::WideIntegers => DataType::Int,
            Self::List(item) => DataType::list(item.data_type()),
            Self::Object(members) if !members.is_empty() => DataType::object(
                (members.iter()).map(|(key, member)| (key.as_str(), member.data_type())),
            ),
            Self::Object(_) | Self::Mixed => DataType::Json,
        }
    }
}

/// `cells` of the type `stored`, in a type that holds the same values.
pub(crate) fn convert(
    cells: &ArrayRef,
    stored: &DataType,
    wanted: &DataType,
) -> Result<ArrayRef, ArrowError> {
    Ok(match (stored, wanted) {
        _ if stored == wanted => cells.clone(),
        (DataType::List(stored), DataType::List(wanted)) => {
            let (_, offsets, items, nulls) = cells.as_list::<i64>().clone().into_parts();
            let field = wanted.arrow_field(DataType::LIST_ITEM).into();
            let items = convert(&items, stored, wanted)?;
            Arc::new(LargeListArray::try_new(field, offsets, items, nulls)?)
        }
        (DataType::Object(stored), DataType::Object(wanted))
            if (stored.iter().map(|field| &field.name))
                .eq(wanted.iter().map(|field| &field.name)) =>
        {
            let members = (cells.as_struct().columns().iter().zip(stored).zip(wanted))
                .map(|((cells, from), to)| convert(cells, &from.data_type, &to.data_type));
            Arc::new(StructArray::try_new(
                Field::arrow_fields(wanted),
                members.collect::<Result<_, _>>()?,
                cells.nulls().cloned(),
            )?)
        }
        _ => {
            let view = View::new(stored, cells);
            let values = (0..cells.len())
                .map(|row| serde_json::to_value(view.cell(row)))
                .collect::<Result<Vec<Value>, _>>()
                .map_err(|error| ArrowError::JsonError(error.to_string()))?;
            encode(wanted, &Vec::from_iter(&values))
                .map_err(|_| ArrowError::CastError(format!("a value is no {wanted}")))?
        }
    })
}
