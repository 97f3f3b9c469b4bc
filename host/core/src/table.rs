//! The cells of the rows that are open.

use std::sync::{Arc, OnceLock};

use arrow_array::Array;
use serde_json::Value;

use crate::value::OwnedValue;
use crate::{Generated, RowKey, TypedColumn, ValueRef};

/// The cells of some rows, by column. Each is written once, so tasks share it without copies or locks.
#[derive(Debug)]
pub struct RowTable {
    keys: Vec<RowKey>,
    columns: Vec<Column>,
    parents: Option<Parents>,
}

/// Where the children of an `expand` find the columns that were made before it.
#[derive(Debug)]
struct Parents {
    table: Arc<RowTable>,
    /// Of each child's parent.
    slots: Vec<u32>,
    /// How many of the first columns are the parents'.
    columns: usize,
}

/// A row that keeps its table alive.
#[derive(Clone, Debug)]
pub struct SharedRow {
    pub table: Arc<RowTable>,
    pub slot: u32,
}

impl SharedRow {
    pub fn row(&self) -> RowRef<'_> {
        self.table.row(self.slot as usize)
    }
}

/// One task fills it whole, or many fill it cell by cell.
#[derive(Debug, Default)]
struct Column {
    whole: OnceLock<TypedColumn>,
    /// Beside `whole`, these are the JSON copies that [`RowRef::get`] has lent.
    cells: OnceLock<Box<[OnceLock<Entry>]>>,
}

#[derive(Debug)]
struct Entry {
    value: OwnedValue,
    skipped: bool,
}

impl RowTable {
    pub fn new(keys: Vec<RowKey>, columns: usize) -> Self {
        let columns = (0..columns).map(|_| Column::default()).collect();
        Self {
            keys,
            columns,
            parents: None,
        }
    }

    /// Rows that share the first `columns` of their parents, which are at `slots` of `table`.
    #[must_use]
    pub fn under(self, table: Arc<Self>, slots: Vec<u32>, columns: usize) -> Self {
        Self {
            parents: Some(Parents {
                table,
                slots,
                columns,
            }),
            ..self
        }
    }

    pub fn keys(&self) -> &[RowKey] {
        &self.keys
    }

    #[inline]
    pub fn row(&self, slot: usize) -> RowRef<'_> {
        RowRef { table: self, slot }
    }

    /// Stores one row's values from `first_column` on, and gives roughly their bytes. A cell keeps its
    /// first value.
    pub fn fill(&self, slot: usize, first_column: usize, generated: Generated) -> usize {
        let (skipped, mut bytes) = (generated.skipped, 0);
        for (column, value) in (first_column..).zip(generated.values) {
            bytes += size_of::<OnceLock<Entry>>() + value.heap_bytes();
            self.cells(column)[slot].get_or_init(|| Entry { value, skipped });
        }
        bytes
    }

    /// As [`fill`](Self::fill), for every row at once.
    pub fn fill_columns(&self, first_column: usize, values: Vec<TypedColumn>) -> usize {
        (self.columns[first_column..].iter().zip(values))
            .map(|(column, values)| column.whole.get_or_init(|| values).bytes())
            .sum()
    }

    fn cells(&self, column: usize) -> &[OnceLock<Entry>] {
        let empty = || self.keys.iter().map(|_| OnceLock::new()).collect();
        self.columns[column].cells.get_or_init(empty)
    }
}

/// One row of a [`RowTable`]. Its cells are `None` until they are finished.
#[derive(Clone, Copy, Debug)]
pub struct RowRef<'a> {
    table: &'a RowTable,
    slot: usize,
}

impl<'a> RowRef<'a> {
    #[inline]
    pub fn key(self) -> RowKey {
        self.table.keys[self.slot]
    }

    #[inline]
    pub fn value(self, column: usize) -> Option<ValueRef<'a>> {
        let row = self.owner(column);
        match row.table.columns[column].whole.get() {
            Some(whole) => Some(whole.value(row.slot)),
            None => Some(row.entry(column)?.value.borrow()),
        }
    }

    /// The cell as JSON. A typed cell is copied for that, and the copy lives as long as the table.
    pub fn get(self, column: usize) -> Option<&'a Value> {
        let row = self.owner(column);
        if let Some(TypedColumn::Json(values)) = row.table.columns[column].whole.get() {
            return values.get(row.slot);
        }
        let value = row.value(column)?;
        let entry = row.table.cells(column)[row.slot].get_or_init(|| Entry {
            value: OwnedValue::Json(value.to_json().into_owned()),
            skipped: false,
        });
        Some(entry.value.json())
    }

    /// The [form](Generated::untyped) of an untyped cell, if it has one.
    pub fn form(self, column: usize) -> Option<&'a Value> {
        match &self.owner(column).entry(column)?.value {
            OwnedValue::WithForm(formed) => Some(&formed.1),
            _ => None,
        }
    }

    /// The Arrow array that holds the cell, if one does, and the cell's place in it.
    #[inline]
    pub fn place_in_array(self, column: usize) -> Option<(&'a dyn Array, usize)> {
        let row = self.owner(column);
        match row.table.columns[column].whole.get() {
            Some(whole) => Some((whole.array()?, row.slot)),
            None => match row.value(column)? {
                ValueRef::Packed(array) => Some((array, 0)),
                _ => None,
            },
        }
    }

    /// Whether the column was made for an ancestor, so that the row's siblings have the same cell.
    pub fn inherits(self, column: usize) -> bool {
        (self.table.parents.as_ref()).is_some_and(|parents| column < parents.columns)
    }

    /// This row, or the ancestor for which the column was made.
    #[inline]
    fn owner(mut self, column: usize) -> Self {
        while let Some(parents) = &self.table.parents
            && column < parents.columns
        {
            self = parents.table.row(parents.slots[self.slot] as usize);
        }
        self
    }

    pub(crate) fn was_skipped(self, column: usize) -> bool {
        self.owner(column)
            .entry(column)
            .is_some_and(|entry| entry.skipped)
    }

    #[inline]
    fn entry(self, column: usize) -> Option<&'a Entry> {
        self.table.columns[column].cells.get()?[self.slot].get()
    }
}
