use std::sync::Arc;

use futures::FutureExt;
use indexmap::IndexSet;
use serde_json::{Map, Value};
use xxhash_rust::xxh3;

use crate::{
    BoxFuture, Calls, CellResult, DataType, Outside, Random, RowId, RowRef, RowTable, RunInfo,
};

/// What all of one column's cells share in a run.
#[derive(Debug)]
pub struct ColumnScope {
    name: String,
    seed: u64,
    run: Arc<RunInfo>,
    inputs: Vec<(String, usize)>,
    input_types: Vec<DataType>,
}

impl ColumnScope {
    /// `inputs` gives each column that may be read, with its index in the [`RowTable`].
    pub fn new(name: &str, run: Arc<RunInfo>, inputs: Vec<(String, usize)>) -> Self {
        Self {
            name: name.into(),
            seed: xxh3::xxh3_64_with_seed(name.as_bytes(), run.seed),
            run,
            inputs,
            input_types: Vec::new(),
        }
    }

    /// Gives the inputs their types, in the same order.
    #[must_use]
    pub fn with_input_types(self, input_types: Vec<DataType>) -> Self {
        Self {
            input_types,
            ..self
        }
    }
}

/// One task's rows. It shares their table, so a clone copies no value.
#[derive(Clone)]
pub struct Batch {
    scope: Arc<ColumnScope>,
    table: Arc<RowTable>,
    slots: Arc<[u32]>,
    outside: Arc<dyn Outside>,
}

impl Batch {
    pub fn new(
        scope: Arc<ColumnScope>,
        table: Arc<RowTable>,
        slots: Arc<[u32]>,
        outside: Arc<dyn Outside>,
    ) -> Self {
        Self {
            scope,
            table,
            slots,
            outside,
        }
    }

    /// Rows numbered from 0 that belong to no run, for trying a generator alone.
    pub fn of_samples(
        column: &str,
        run: RunInfo,
        rows: &[Map<String, Value>],
        outside: Arc<dyn Outside>,
    ) -> Self {
        let names: IndexSet<&String> = rows.iter().flat_map(Map::keys).collect();
        let table = RowTable::new(
            (0..rows.len() as u64).map(RowId::first_draw).collect(),
            names.len(),
        );
        for (slot, row) in rows.iter().enumerate() {
            table.fill(
                slot,
                0,
                names
                    .iter()
                    .map(|name| row.get(*name).cloned().unwrap_or_default())
                    .collect(),
            );
        }
        let scope = ColumnScope::new(
            column,
            run.into(),
            names.into_iter().cloned().zip(0..).collect(),
        );
        Self::new(
            scope.into(),
            table.into(),
            (0..rows.len() as u32).collect(),
            outside,
        )
    }

    pub fn column(&self) -> &str {
        &self.scope.name
    }

    pub fn run(&self) -> &RunInfo {
        &self.scope.run
    }

    pub fn cells(&self) -> impl ExactSizeIterator<Item = Cell<'_>> + Clone {
        (0..self.slots.len()).map(|index| self.cell(index))
    }

    #[inline]
    pub fn cell(&self, index: usize) -> Cell<'_> {
        Cell {
            batch: self,
            row: self.table.row(self.slots[index] as usize),
        }
    }

    /// The cells at `indices`, as a batch of their own.
    pub fn subset(&self, indices: impl IntoIterator<Item = usize>) -> Self {
        Self {
            slots: indices.into_iter().map(|index| self.slots[index]).collect(),
            ..self.clone()
        }
    }

    /// The whole of [`Generator::generate`](crate::Generator::generate) for a column that only computes.
    pub fn compute<'a>(
        self,
        each: impl FnMut(Cell<'_>) -> CellResult + Send + 'a,
    ) -> BoxFuture<'a, Vec<CellResult>> {
        async move { self.cells().map(each).collect() }.boxed()
    }
}

/// One row, as the column that is being generated sees it.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    batch: &'a Batch,
    row: RowRef<'a>,
}

impl<'a> Cell<'a> {
    #[inline]
    pub fn row(self) -> RowId {
        self.row.id()
    }

    pub fn run(self) -> &'a RunInfo {
        self.batch.run()
    }

    /// `None` for a column that the generator did not declare as an input.
    pub fn get(self, column: &str) -> Option<&'a Value> {
        self.row.get(self.index_of(column)?)
    }

    /// As [`Cell::get`], with the column's type, which a sample row lacks.
    pub fn get_typed(self, column: &str) -> Option<(&'a Value, Option<&'a DataType>)> {
        let scope = &*self.batch.scope;
        let input = scope.inputs.iter().position(|(name, _)| name == column)?;
        let value = self.row.get(scope.inputs[input].1)?;
        Some((value, scope.input_types.get(input)))
    }

    pub fn was_skipped(self, column: &str) -> bool {
        self.index_of(column)
            .is_some_and(|index| self.row.was_skipped(index))
    }

    /// The start of this cell's stream, which depends only on the run's seed, the column's name and the row.
    #[inline]
    pub fn random(self) -> Random {
        Random::new(self.row().mix(self.batch.scope.seed))
    }

    /// This cell's way to models and other outside services. Take it once, since it numbers the calls.
    pub fn calls(self) -> Calls {
        Calls::new(
            self.batch.outside.clone(),
            self.row(),
            self.batch.scope.seed,
        )
    }

    fn index_of(self, column: &str) -> Option<usize> {
        self.batch
            .scope
            .inputs
            .iter()
            .find(|(name, _)| name == column)
            .map(|(_, index)| *index)
    }
}
