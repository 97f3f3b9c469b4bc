//! One folder of Parquet files with one schema: the dataset, its dropped columns, or a processor's.

use std::collections::HashSet;
use std::io::Write;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{LargeStringArray, RecordBatch, RecordBatchOptions};
use arrow_schema::{Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::{SchemaDescriptor, Type};
use warpline_core::storage::{Result, StoreError};
use warpline_core::{Destination, Field, RowRef, StoredColumn};

use crate::encode::{gather, parquet_fields};
use crate::found_types::FoundTypes;
use crate::layout;

#[derive(Clone, Debug)]
pub(crate) struct Table {
    pub(crate) destination: Destination,
    /// Within the dataset's folder.
    pub(crate) folder: String,
    pub(crate) fields: Vec<Field>,
    /// Its columns as the plan has them. They are its fields, until it has `found` types.
    pub(crate) planned: Vec<StoredColumn>,
    pub(crate) found: FoundTypes,
    /// Each planned column's index in the row table.
    pub(crate) positions: Vec<usize>,
    pub(crate) schema: SchemaRef,
    parquet_schema: SchemaDescriptor,
}

impl Table {
    /// The dataset's own comes first.
    pub(crate) fn all(columns: &[StoredColumn]) -> Result<Vec<Self>> {
        let mut tables = vec![Self::main(columns)?];
        for StoredColumn { destination, .. } in columns {
            if tables.iter().any(|table| table.destination == *destination) {
                continue;
            }
            let folder = match destination {
                Destination::DroppedColumns => layout::DROPPED_COLUMNS.into(),
                Destination::Processor(name) => {
                    layout::check_name("processor", name)?;
                    format!("{}/{name}", layout::PROCESSORS)
                }
                Destination::Dataset | Destination::Nowhere => continue,
            };
            tables.push(Self::new(columns, destination.clone(), folder)?);
        }
        Ok(tables)
    }

    pub(crate) fn main(columns: &[StoredColumn]) -> Result<Self> {
        Self::new(columns, Destination::Dataset, layout::BATCHES.into())
    }

    fn new(columns: &[StoredColumn], destination: Destination, folder: String) -> Result<Self> {
        let (positions, planned): (_, Vec<_>) = columns
            .iter()
            .enumerate()
            .filter(|(_, column)| column.destination == destination)
            .map(|(position, column)| (position, column.clone()))
            .unzip();
        let fields = planned
            .iter()
            .map(|column: &StoredColumn| column.field.clone())
            .collect();
        Ok(Self {
            destination,
            folder,
            planned,
            positions,
            ..Self::of_fields(fields)?
        })
    }

    pub(crate) fn has_untyped(&self) -> bool {
        self.planned.iter().any(|column| column.is_untyped)
    }

    /// The same table, with these types for its untyped columns.
    pub(crate) fn with_types(&self, found: &FoundTypes) -> Result<Self> {
        if !self.has_untyped() {
            return Ok(self.clone());
        }
        let fields = self
            .planned
            .iter()
            .flat_map(|column| found.fields_of(column));
        Ok(Self {
            destination: self.destination.clone(),
            folder: self.folder.clone(),
            planned: self.planned.clone(),
            found: found.clone(),
            positions: self.positions.clone(),
            ..Self::of_fields(fields.collect())?
        })
    }

    /// Its fields, each with the rest of what the plan says of its column.
    pub(crate) fn stored_columns(&self) -> Vec<StoredColumn> {
        let stored = self.planned.iter().flat_map(|column| {
            (self.found.fields_of(column).into_iter()).map(|field| StoredColumn {
                field,
                ..column.clone()
            })
        });
        stored.collect()
    }

    /// For rows that are written to a file of their own, and have no batch files.
    pub(crate) fn of_fields(fields: Vec<Field>) -> Result<Self> {
        let root = parquet_fields(&fields)
            .and_then(|fields| {
                Type::group_type_builder("schema")
                    .with_fields(fields)
                    .build()
            })
            .map_err(|error| {
                StoreError::bug(format!("the columns have no Parquet schema: {error}"))
            })?;
        Ok(Self {
            destination: Destination::Nowhere,
            folder: String::new(),
            schema: Arc::new(Schema::new(Field::arrow_fields(&fields))),
            parquet_schema: SchemaDescriptor::new(root.into()),
            fields,
            planned: Vec::new(),
            found: FoundTypes::default(),
            positions: Vec::new(),
        })
    }

    pub(crate) fn encode(&self, rows: &[RowRef<'_>]) -> Result<RecordBatch> {
        let columns = (self.fields.iter().zip(&self.positions))
            .map(|(field, &position)| gather(field, position, rows));
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        RecordBatch::try_new_with_options(
            self.schema.clone(),
            columns.collect::<Result<_>>()?,
            &options,
        )
        .map_err(|error| StoreError::bug(error.to_string()))
    }

    /// `sample` is the file's first rows, if they are known.
    pub(crate) fn writer<W: Write + Send>(
        &self,
        out: W,
        sample: Option<&RecordBatch>,
    ) -> Result<ArrowWriter<W>, ParquetError> {
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_max_row_group_row_count(None);
        // A dictionary only costs time for values that seldom repeat, such as floats and ids.
        let floats = (self.parquet_schema.columns().iter())
            .filter(|leaf| leaf.physical_type() == parquet::basic::Type::DOUBLE)
            .map(|leaf| leaf.path().clone());
        let unique_texts = (self
            .fields
            .iter()
            .zip(sample.into_iter().flat_map(RecordBatch::columns)))
        .filter(|(_, cells)| cells.as_string_opt().is_some_and(starts_without_repeats))
        .map(|(field, _)| field.name.as_str().into());
        let properties = floats
            .chain(unique_texts)
            .fold(properties, |properties, path| {
                properties.set_column_dictionary_enabled(path, false)
            });
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(true)
            .with_parquet_schema(self.parquet_schema.clone());
        ArrowWriter::try_new_with_options(out, self.schema.clone(), options)
    }
}

fn starts_without_repeats(texts: &LargeStringArray) -> bool {
    const SAMPLE_ROWS: usize = 100;
    let mut seen = HashSet::with_capacity(SAMPLE_ROWS);
    texts.iter().take(SAMPLE_ROWS).all(|text| seen.insert(text))
}
