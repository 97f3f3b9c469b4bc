//! The types of untyped columns, as their values have shown them.
//!
//! In memory such a column is JSON. A batch file gets the types that are known when it is written, and
//! its footer says which. A later value may widen one, as a first fraction does, so a run ends by
//! rewriting the files that are behind. A reader asks for any types, and the rows are converted.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, StructArray};
use arrow_schema::ArrowError;
use serde::{Deserialize, Serialize};
use warpline_core::storage::{Result, StoreError};
use warpline_core::{DataType, Field, RowRef, StoredColumn, WHOLE_ROW};

use crate::table::Table;
use crate::typing::{self, Seen};

/// By column name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct FoundTypes(BTreeMap<String, Seen>);

impl FoundTypes {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes in the rows' cells of a table's untyped columns.
    pub(crate) fn observe(&mut self, table: &Table, rows: &[RowRef<'_>]) {
        for (column, &position) in table.planned.iter().zip(&table.positions) {
            if column.is_untyped {
                let cells =
                    (rows.iter()).filter_map(|row| Some((row.get(position)?, row.form(position))));
                let seen = self.0.entry(column.field.name.clone()).or_default();
                seen.observe_all(cells, column.is_whole_row());
            }
        }
    }

    pub(crate) fn join(&mut self, other: &Self) {
        for (name, other) in &other.0 {
            self.0.entry(name.clone()).or_default().join(other);
        }
    }

    pub(crate) fn type_of(&self, column: &StoredColumn) -> DataType {
        let seen = self.0.get(&column.field.name).filter(|_| column.is_untyped);
        seen.map_or_else(|| column.field.data_type.clone(), Seen::data_type)
    }

    /// What a column is in a file: one field, or those of a whole row.
    pub(crate) fn fields_of(&self, column: &StoredColumn) -> Vec<Field> {
        match self.type_of(column) {
            DataType::Object(fields) if column.is_whole_row() => fields,
            data_type => vec![Field::new(&column.field.name, data_type)],
        }
    }

    /// One for each column that holds JSON text for want of a common type.
    pub(crate) fn notices(&self) -> impl Iterator<Item = String> {
        let columns = self.0.iter().flat_map(|(name, seen)| match seen {
            Seen::Object(members) if name == WHOLE_ROW => Vec::from_iter(members),
            _ => vec![(name, seen)],
        });
        columns.filter(|(_, seen)| seen.is_mixed()).map(|(name, _)| {
            format!(
                "`{name}` has values that share no type, such as numbers and texts or only empty dicts, so those are stored as JSON text"
            )
        })
    }
}

/// Rows of the table `from` as rows of `to`, which is the same table with other found types.
pub(crate) fn retype(rows: &RecordBatch, from: &Table, to: &Table) -> Result<RecordBatch> {
    let convert = || -> Result<RecordBatch, ArrowError> {
        let mut columns = Vec::new();
        for (index, column) in from.planned.iter().enumerate() {
            let (stored, wanted) = (from.found.type_of(column), to.found.type_of(column));
            let is_spread =
                |data_type| column.is_whole_row() && matches!(data_type, &DataType::Object(_));
            let cells: ArrayRef = match is_spread(&stored) {
                true => Arc::new(StructArray::from(rows.clone())),
                false => rows.column(index).clone(),
            };
            let cells = typing::convert(&cells, &stored, &wanted)?;
            match is_spread(&wanted) {
                true => columns.extend_from_slice(cells.as_struct().columns()),
                false => columns.push(cells),
            }
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
        RecordBatch::try_new_with_options(to.schema.clone(), columns, &options)
    };
    convert().map_err(|error| StoreError::bug(format!("cannot convert stored rows: {error}")))
}
