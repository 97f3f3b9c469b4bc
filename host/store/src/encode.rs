//! From rows to Arrow arrays, and the Parquet form of each type.

use std::ptr;
use std::sync::Arc;

use arrow_array::{ArrayRef, new_empty_array};
use arrow_schema::ArrowError;
use arrow_select::concat::concat;
use arrow_select::interleave::interleave;
use parquet::basic::{
    ConvertedType, LogicalType, Repetition, TimeUnit as ParquetUnit, Type as Physical,
};
use parquet::errors::ParquetError;
use parquet::schema::types::{Type, TypePtr};
use warpline_core::storage::{self, StoreError};
use warpline_core::{DataType, Field, RowRef, ValueRef, encode};
use warpline_text::excerpt;

pub(crate) fn parquet_fields(fields: &[Field]) -> Result<Vec<TypePtr>, ParquetError> {
    fields
        .iter()
        .map(|field| parquet_field(&field.name, &field.data_type))
        .collect()
}

fn parquet_field(name: &str, data_type: &DataType) -> Result<TypePtr, ParquetError> {
    let leaf = |physical, logical| {
        Type::primitive_type_builder(name, physical)
            .with_logical_type(logical)
            .build()
    };
    let group = || Type::group_type_builder(name).with_repetition(Repetition::OPTIONAL);
    let built = match data_type {
        DataType::Bool => leaf(Physical::BOOLEAN, None),
        DataType::Int => leaf(Physical::INT64, None),
        DataType::Float => leaf(Physical::DOUBLE, None),
        DataType::Date => leaf(Physical::INT32, Some(LogicalType::Date)),
        DataType::Timestamp => leaf(
            Physical::INT64,
            Some(LogicalType::timestamp(false, ParquetUnit::MICROS)),
        ),
        DataType::List(item) => {
            let items = Type::group_type_builder("list")
                .with_repetition(Repetition::REPEATED)
                .with_fields(vec![parquet_field(DataType::LIST_ITEM, item)?])
                .build()?;
            group()
                .with_logical_type(Some(LogicalType::List))
                .with_converted_type(ConvertedType::LIST)
                .with_fields(vec![items.into()])
                .build()
        }
        DataType::Object(fields) => group().with_fields(parquet_fields(fields)?).build(),
        // JSON is plain text too. Its annotation becomes an Arrow extension type, which `datasets` refuses.
        _ => leaf(Physical::BYTE_ARRAY, Some(LogicalType::String)),
    };
    built.map(Arc::new)
}

/// The cells of `rows` in the table's column at `position`, as one array. Cells that are in an array
/// already are taken from it in runs.
pub(crate) fn gather(
    field: &Field,
    position: usize,
    rows: &[RowRef<'_>],
) -> storage::Result<ArrayRef> {
    let Field { name, data_type } = field;
    let is_encoded = |row: &RowRef<'_>| matches!(row.value(position), Some(ValueRef::Encoded(_)));
    let continues = |a: &RowRef<'_>, b: &RowRef<'_>| match (
        a.place_in_array(position),
        b.place_in_array(position),
    ) {
        (Some((array, place)), Some((other, next))) => {
            ptr::addr_eq(array, other) && place + 1 == next
        }
        (None, None) => !is_encoded(a) && !is_encoded(b),
        _ => false,
    };
    if let Some(picked) = pick_scattered(position, rows) {
        return picked.map_err(|error| StoreError::bug(format!("`{name}` mixes types: {error}")));
    }
    let runs = rows.chunk_by(continues).map(|run| {
        if let Some((array, start)) = run[0].place_in_array(position) {
            return Ok(array.slice(start, run.len()));
        }
        // An encoded cell is many times larger when parsed, so that form is not kept.
        let parsed = (run[0].value(position))
            .filter(|_| is_encoded(&run[0]))
            .map(ValueRef::to_json);
        let values: Option<Vec<_>> = (run.iter())
            .map(|row| parsed.as_deref().or_else(|| row.get(position)))
            .collect();
        let values = values.ok_or_else(|| format!("a cell of `{name}` is unfinished"))?;
        encode(data_type, &values).map_err(|value| {
            let value = excerpt(&value.to_string(), 60);
            format!("`{name}` has the type {data_type}, and cannot hold {value}")
        })
    });
    let runs = runs
        .collect::<Result<Vec<_>, _>>()
        .map_err(StoreError::bug)?;
    if runs.is_empty() {
        return Ok(new_empty_array(data_type.arrow_field(name).data_type()));
    }
    concat(&Vec::from_iter(runs.iter().map(AsRef::as_ref)))
        .map_err(|error| StoreError::bug(format!("`{name}` mixes types: {error}")))
}

/// The cells, if all are in arrays but not in one stretch, as are those of filtered rows and of parents.
fn pick_scattered(position: usize, rows: &[RowRef<'_>]) -> Option<Result<ArrayRef, ArrowError>> {
    let (first, last) = (
        rows.first()?.place_in_array(position)?,
        rows.last()?.place_in_array(position)?,
    );
    if ptr::addr_eq(first.0, last.0)
        && first.1 + rows.len() == last.1 + 1
        && rows[0].key().path.is_root()
    {
        return None;
    }
    let (mut arrays, mut picks) = (vec![first.0], Vec::with_capacity(rows.len()));
    for row in rows {
        let (array, place) = row.place_in_array(position)?;
        if !ptr::addr_eq(array, arrays[arrays.len() - 1]) {
            arrays.push(array);
        }
        picks.push((arrays.len() - 1, place));
    }
    Some(interleave(&arrays, &picks))
}
