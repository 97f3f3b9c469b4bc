//! From values to Arrow arrays.

use std::sync::Arc;

use arrow_array::types::Date32Type;
use arrow_array::{
    ArrayRef, BooleanArray, Date32Array, Float64Array, Int64Array, LargeListArray,
    LargeStringArray, StructArray, TimestampMicrosecondArray,
};
use arrow_buffer::OffsetBuffer;
use chrono::NaiveDateTime;
use serde_json::Value;

use crate::{DataType, Field};

/// The values as one array of this type. The error is a value that is not in its type's form.
pub fn encode<'a>(data_type: &DataType, values: &[&'a Value]) -> Result<ArrayRef, &'a Value> {
    Ok(match data_type {
        DataType::Bool => Arc::new(BooleanArray::from(convert(values, Value::as_bool)?)),
        DataType::Int => Arc::new(Int64Array::from(convert(values, Value::as_i64)?)),
        DataType::Float => Arc::new(Float64Array::from(convert(values, Value::as_f64)?)),
        DataType::Text | DataType::YesNo => {
            Arc::new(LargeStringArray::from(convert(values, Value::as_str)?))
        }
        DataType::Date => Arc::new(Date32Array::from(convert(values, |value| {
            Some(Date32Type::from_naive_date(value.as_str()?.parse().ok()?))
        })?)),
        DataType::Timestamp => {
            Arc::new(TimestampMicrosecondArray::from(convert(values, |value| {
                let time: NaiveDateTime = value.as_str()?.parse().ok()?;
                Some(time.and_utc().timestamp_micros())
            })?))
        }
        DataType::List(item) => {
            let lists = convert(values, Value::as_array)?;
            let items: Vec<&Value> = lists.iter().flatten().copied().flatten().collect();
            Arc::new(LargeListArray::new(
                item.arrow_field(DataType::LIST_ITEM).into(),
                OffsetBuffer::from_lengths(lists.iter().map(|list| list.map_or(0, Vec::len))),
                encode(item, &items)?,
                Some(lists.iter().map(Option::is_some).collect()),
            ))
        }
        DataType::Object(fields) => {
            let objects = convert(values, Value::as_object)?;
            let children = fields.iter().map(|field| {
                let members: Vec<&Value> = values.iter().map(|value| &value[&field.name]).collect();
                encode(&field.data_type, &members)
            });
            Arc::new(StructArray::new(
                Field::arrow_fields(fields),
                children.collect::<Result<_, _>>()?,
                Some(objects.iter().map(Option::is_some).collect()),
            ))
        }
        _ => Arc::new(LargeStringArray::from_iter(
            values
                .iter()
                .map(|value| (!value.is_null()).then(|| value.to_string())),
        )),
    })
}

fn convert<'a, T>(
    values: &[&'a Value],
    each: impl Fn(&'a Value) -> Option<T>,
) -> Result<Vec<Option<T>>, &'a Value> {
    let mut converted = Vec::with_capacity(values.len());
    for &value in values {
        let item = each(value);
        if item.is_none() && !value.is_null() {
            return Err(value);
        }
        converted.push(item);
    }
    Ok(converted)
}
