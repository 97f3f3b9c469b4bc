//! One form for values that are equal, however they are held or written.

use serde_json::Value;
use warpline_core::ValueRef;
use xxhash_rust::xxh3::xxh3_128;

/// A piece of a value. A list or an object comes before its items, with their number.
pub(crate) enum Part<'a> {
    Null,
    Bool(bool),
    /// Also a float with no fraction.
    Whole(i128),
    Float(f64),
    Text(&'a str),
    List(usize),
    Object(usize),
    Key(&'a str),
}

/// Visits a value's parts, and an object's fields in the order of their keys.
pub(crate) fn walk(value: ValueRef<'_>, visit: &mut impl FnMut(Part<'_>)) {
    match value {
        ValueRef::Null => visit(Part::Null),
        ValueRef::Bool(flag) => visit(Part::Bool(flag)),
        ValueRef::Int(number) => visit(Part::Whole(number.into())),
        ValueRef::Float(number) if number.fract() == 0.0 && number.abs() <= u64::MAX as f64 => {
            visit(Part::Whole(number as i128));
        }
        ValueRef::Float(number) => visit(Part::Float(number)),
        ValueRef::Text(text) => visit(Part::Text(text)),
        ValueRef::Packed(_) | ValueRef::Encoded(_) => walk((&*value.to_json()).into(), visit),
        ValueRef::Json(Value::Array(items)) => {
            visit(Part::List(items.len()));
            items.iter().for_each(|item| walk(item.into(), visit));
        }
        ValueRef::Json(Value::Object(fields)) => {
            visit(Part::Object(fields.len()));
            let mut fields = Vec::from_iter(fields);
            fields.sort_unstable_by_key(|(key, _)| *key);
            for (key, item) in fields {
                visit(Part::Key(key));
                walk(item.into(), visit);
            }
        }
        ValueRef::Json(scalar) => match scalar.as_u64() {
            Some(number) => visit(Part::Whole(number.into())),
            None => walk(scalar.into(), visit),
        },
    }
}

/// The hash of a row's values. Each part has its kind and length, so no two rows read the same.
pub(crate) fn hash(values: &[ValueRef<'_>]) -> u128 {
    let mut bytes = Vec::with_capacity(256);
    let mut write = |kind: u8, number: u64, rest: &[u8]| {
        bytes.push(kind);
        bytes.extend(number.to_le_bytes());
        bytes.extend(rest);
    };
    for value in values {
        walk(*value, &mut |part| match part {
            Part::Null => write(0, 0, &[]),
            Part::Bool(flag) => write(1, flag.into(), &[]),
            Part::Whole(number) => write(2, 0, &number.to_le_bytes()),
            Part::Float(number) => write(3, number.to_bits(), &[]),
            Part::Text(text) | Part::Key(text) => write(4, text.len() as u64, text.as_bytes()),
            Part::List(items) => write(5, items as u64, &[]),
            Part::Object(fields) => write(6, fields as u64, &[]),
        });
    }
    xxh3_128(&bytes)
}
