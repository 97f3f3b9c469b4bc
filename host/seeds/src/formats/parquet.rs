use std::collections::HashSet;
use std::fmt::Display;
use std::fs::File;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch, RecordBatchReader};
use arrow_json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use arrow_schema::{ArrowError, DataType as Arrow, FieldRef};
use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use warpline_core::{Problem, excerpt};

use crate::json_cells::Shape;
use crate::table::{Evidence, TableBuilder, within};

/// Few, because a row may hold an image.
const BATCH_ROWS: usize = 128;

/// `keep` gets a column's name and a cell as JSON text; a row stays if all its cells pass.
pub(crate) fn read(
    file: File,
    table: &mut TableBuilder,
    wanted: impl Fn(&str) -> bool,
    keep: impl Fn(&str, &str) -> bool,
) -> Result<(), Problem> {
    // Without the writer's Arrow schema, dictionaries and views arrive as the plain types.
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let builder =
        ParquetRecordBatchReaderBuilder::try_new_with_options(file, options).map_err(damaged)?;
    let roots = builder.schema().fields().iter().enumerate();
    let roots = roots
        .filter(|(_, field)| wanted(field.name()))
        .map(|(index, _)| index);
    let projection = ProjectionMask::roots(builder.parquet_schema(), roots);
    let batches = builder
        .with_projection(projection)
        .with_batch_size(BATCH_ROWS)
        .build()
        .map_err(damaged)?;
    let columns = add_columns(batches.schema().fields(), table)?;
    for batch in batches {
        add_rows(&batch.map_err(damaged)?, &columns, &keep, table)?;
    }
    Ok(())
}

fn damaged(error: impl Display) -> Problem {
    Problem::new(format!("cannot read it as Parquet: {error}"))
        .fix("check that the file is whole, and compressed with Snappy, Zstandard, gzip or LZ4 if at all")
}

fn add_columns(fields: &[FieldRef], table: &mut TableBuilder) -> Result<Vec<usize>, Problem> {
    let mut names = HashSet::new();
    if let Some(field) = fields
        .iter()
        .find(|field| !names.insert(field.name().clone()))
    {
        return Err(Problem::new(format!(
            "two columns are called `{}`",
            excerpt(field.name(), 60)
        ))
        .fix("rename one of them"));
    }
    table.expect_header(names.into_iter().collect())?;
    let add = |field: &FieldRef| {
        let column = table.column(field.name(), || Evidence::Json(Shape::Unknown))?;
        table.widen(column, declared_shape(field.data_type()));
        Ok(column)
    };
    fields.iter().map(add).collect()
}

/// The values may widen it yet, as an unsigned integer past the signed range does.
fn declared_shape(data_type: &Arrow) -> Shape {
    match data_type {
        Arrow::Null => Shape::Unknown,
        Arrow::Boolean => Shape::Bool,
        Arrow::Decimal128(_, 0) | Arrow::Decimal256(_, 0) => Shape::Int,
        integer if integer.is_integer() => Shape::Int,
        number if number.is_numeric() => Shape::Float,
        Arrow::Date32 => Shape::Date,
        Arrow::Timestamp(_, None) => Shape::Timestamp,
        Arrow::List(item) => Shape::List(declared_shape(item.data_type()).into()),
        Arrow::Struct(fields) => Shape::Object(
            fields
                .iter()
                .map(|field| (field.name().clone(), declared_shape(field.data_type())))
                .collect(),
        ),
        Arrow::Map(..) => Shape::Mixed,
        _ => Shape::Text,
    }
}

fn add_rows(
    batch: &RecordBatch,
    columns: &[usize],
    keep: impl Fn(&str, &str) -> bool,
    table: &mut TableBuilder,
) -> Result<(), Problem> {
    let options = EncoderOptions::default()
        .with_explicit_nulls(true)
        .with_encoder_factory(Arc::new(BytesAsBase64));
    let fields = batch.schema_ref().fields();
    let mut encoders = Vec::new();
    for (field, array) in fields.iter().zip(batch.columns()) {
        let encoder = make_encoder(field, array, &options).map_err(|error| {
            let problem =
                Problem::new(error.to_string()).fix("convert that column to text, or leave it out");
            within(&format!("column `{}`", excerpt(field.name(), 60)), problem)
        })?;
        encoders.push((encoder, Vec::new()));
    }
    'rows: for row in 0..batch.num_rows() {
        let mut cells = Vec::with_capacity(columns.len());
        for (((encoder, json), field), column) in encoders.iter_mut().zip(fields).zip(columns) {
            json.clear();
            if encoder.is_null(row) {
                json.extend(b"null");
            } else {
                encoder.encode(row, json);
            }
            let json = str::from_utf8(json).map_err(damaged)?;
            if !keep(field.name(), json) {
                continue 'rows;
            }
            cells.push((*column, json));
        }
        table.push_json(&mut cells)?;
    }
    Ok(())
}

/// Arrow would write bytes as hex, and media contexts take base64.
#[derive(Debug)]
struct BytesAsBase64;

impl EncoderFactory for BytesAsBase64 {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let bytes = array.as_binary_opt();
        Ok(
            bytes
                .map(|bytes| NullableEncoder::new(Box::new(Base64(bytes)), array.nulls().cloned())),
        )
    }
}

struct Base64<'a>(&'a arrow_array::BinaryArray);

impl Encoder for Base64<'_> {
    fn encode(&mut self, index: usize, out: &mut Vec<u8>) {
        out.push(b'"');
        out.extend(BASE64_STANDARD.encode(self.0.value(index)).into_bytes());
        out.push(b'"');
    }
}
