//! Reading the arrays of [`encode`](warpline_core::encode) cell by cell, without building values.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Float64Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, BooleanArray, LargeStringArray, RecordBatch};
use arrow_buffer::NullBuffer;
use chrono::DateTime;
use serde::ser::{Error, Serialize, Serializer};
use serde_json::value::RawValue;
use warpline_core::{DataType, Field};

pub(crate) struct View<'a> {
    nulls: Option<&'a NullBuffer>,
    pub(crate) values: Values<'a>,
}

pub(crate) enum Values<'a> {
    Bool(&'a BooleanArray),
    Int(&'a [i64]),
    Float(&'a [f64]),
    Text(&'a LargeStringArray),
    Date(&'a [i32]),
    Timestamp(&'a [i64]),
    List {
        offsets: &'a [i64],
        items: Box<View<'a>>,
    },
    Object(Vec<(&'a str, View<'a>)>),
    Json(&'a LargeStringArray),
}

impl<'a> View<'a> {
    /// Each row as one object.
    pub(crate) fn of_rows(fields: &'a [Field], batch: &'a RecordBatch) -> Self {
        Self {
            nulls: None,
            values: Self::members(fields, batch.columns()),
        }
    }

    pub(crate) fn new(data_type: &'a DataType, array: &'a dyn Array) -> Self {
        let values = match data_type {
            DataType::Bool => Values::Bool(array.as_boolean()),
            DataType::Int => Values::Int(array.as_primitive::<Int64Type>().values()),
            DataType::Float => Values::Float(array.as_primitive::<Float64Type>().values()),
            DataType::Text | DataType::YesNo => Values::Text(array.as_string()),
            DataType::Date => Values::Date(array.as_primitive::<Date32Type>().values()),
            DataType::Timestamp => {
                Values::Timestamp(array.as_primitive::<TimestampMicrosecondType>().values())
            }
            DataType::List(item) => {
                let list = array.as_list::<i64>();
                Values::List {
                    offsets: list.value_offsets(),
                    items: Self::new(item, list.values()).into(),
                }
            }
            DataType::Object(fields) => Self::members(fields, array.as_struct().columns()),
            _ => Values::Json(array.as_string()),
        };
        Self {
            nulls: array.nulls(),
            values,
        }
    }

    fn members(fields: &'a [Field], arrays: &'a [ArrayRef]) -> Values<'a> {
        let members = fields.iter().zip(arrays);
        Values::Object(
            members
                .map(|(field, array)| (field.name.as_str(), Self::new(&field.data_type, array)))
                .collect(),
        )
    }

    /// None unless the values are objects.
    pub(crate) fn fields(&self) -> &[(&'a str, View<'a>)] {
        match &self.values {
            Values::Object(fields) => fields,
            _ => &[],
        }
    }

    pub(crate) fn is_null(&self, row: usize) -> bool {
        self.nulls.is_some_and(|nulls| nulls.is_null(row))
    }

    /// The size of these rows' values. It depends on nothing else, so neither do the cuts made by it.
    pub(crate) fn bytes(&self, rows: Range<usize>) -> usize {
        let span = |offsets: &[i64]| offsets[rows.start] as usize..offsets[rows.end] as usize;
        match &self.values {
            Values::Text(texts) | Values::Json(texts) => span(texts.value_offsets()).len(),
            Values::List { offsets, items } => items.bytes(span(offsets)),
            Values::Object(fields) => fields
                .iter()
                .map(|(_, view)| view.bytes(rows.clone()))
                .sum(),
            _ => rows.len() * size_of::<i64>(),
        }
    }

    pub(crate) fn cell(&self, row: usize) -> impl Serialize {
        Cell { view: self, row }
    }

    /// Texts and times as they are, and the rest as JSON. `scratch` saves an allocation a cell.
    pub(crate) fn plain<'b>(
        &'b self,
        row: usize,
        scratch: &'b mut Vec<u8>,
    ) -> serde_json::Result<&'b [u8]> {
        if let Values::Text(texts) | Values::Json(texts) = &self.values {
            return Ok(texts.value(row).as_bytes());
        }
        scratch.clear();
        serde_json::to_writer(&mut *scratch, &self.cell(row))?;
        Ok(match scratch.as_slice() {
            [b'"', time @ .., b'"'] => time,
            json => json,
        })
    }
}

struct Cell<'a> {
    view: &'a View<'a>,
    row: usize,
}

impl Serialize for Cell<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { view, row } = *self;
        if view.is_null(row) {
            return serializer.serialize_none();
        }
        match &view.values {
            Values::Bool(values) => serializer.serialize_bool(values.value(row)),
            Values::Int(values) => serializer.serialize_i64(values[row]),
            Values::Float(values) => serializer.serialize_f64(values[row]),
            Values::Text(values) => serializer.serialize_str(values.value(row)),
            Values::Date(days) => Date32Type::to_naive_date_opt(days[row]).serialize(serializer),
            Values::Timestamp(micros) => DateTime::from_timestamp_micros(micros[row])
                .map(|time| time.naive_utc())
                .serialize(serializer),
            Values::List { offsets, items } => {
                serializer.collect_seq((offsets[row]..offsets[row + 1]).map(|item| Cell {
                    view: items,
                    row: item as usize,
                }))
            }
            Values::Object(fields) => {
                serializer.collect_map(fields.iter().map(|(name, view)| (name, Cell { view, row })))
            }
            Values::Json(texts) => serde_json::from_str::<&RawValue>(texts.value(row))
                .map_err(S::Error::custom)?
                .serialize(serializer),
        }
    }
}
