//! A task's rows, as its generator sees them.

use std::path::PathBuf;
use std::sync::Arc;

use chrono::NaiveDate;
use futures::FutureExt;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use serde_json::{Map, Value};
use xxhash_rust::xxh3;

use crate::{
    BoxFuture, CallGateway, Calls, CellResult, DataType, Generator, Memo, Random, Recovery, RowKey,
    RowRef, RowTable, SharedRow, ValueRef,
};

/// What a value may depend on besides the job, its row and answers from outside.
#[derive(Clone, Debug, Default)]
pub struct RunInfo {
    pub seed: u64,
    /// Stands in for today, so that a resumed run gives the same rows.
    pub date: NaiveDate,
    /// The rows of the whole job, over all shards.
    pub rows: u64,
    /// Where columns keep the files that they make, such as images.
    pub folder: PathBuf,
}

/// A column that a generator may read, as planning resolved it.
#[derive(Clone, Debug)]
pub struct ResolvedInput {
    /// Its index in the [`RowTable`].
    pub position: usize,
    pub data_type: DataType,
}

/// What all of one column's cells share in a run.
#[derive(Debug)]
pub struct ColumnScope {
    name: String,
    seed: u64,
    run: Arc<RunInfo>,
    inputs: FxHashMap<String, ResolvedInput>,
    is_held: bool,
    configuration_hash: u64,
}

impl ColumnScope {
    pub fn new(
        name: &str,
        run: Arc<RunInfo>,
        inputs: impl IntoIterator<Item = (String, ResolvedInput)>,
    ) -> Self {
        Self {
            name: name.into(),
            seed: xxh3::xxh3_64_with_seed(name.as_bytes(), run.seed),
            run,
            inputs: inputs.into_iter().collect(),
            is_held: false,
            configuration_hash: 0,
        }
    }

    /// `fingerprint` covers the column's own configuration, code and models.
    #[must_use]
    pub fn configured_as(self, fingerprint: &str) -> Self {
        Self {
            configuration_hash: xxh3::xxh3_64(fingerprint.as_bytes()),
            ..self
        }
    }

    /// A held column makes the cell of a root's first draw, in every draw.
    #[must_use]
    pub fn held(self, is_held: bool) -> Self {
        Self { is_held, ..self }
    }
}

/// The children that a `collect` gathers, in order, by their parents' slots.
pub type Children = FxHashMap<u32, Vec<SharedRow>>;

/// One task's rows. It shares their table, so a clone copies no value.
#[derive(Clone)]
pub struct Batch {
    scope: Arc<ColumnScope>,
    table: Arc<RowTable>,
    slots: Arc<[u32]>,
    gateway: Arc<dyn CallGateway>,
    children: Option<Arc<Children>>,
}

impl Batch {
    pub fn new(
        scope: Arc<ColumnScope>,
        table: Arc<RowTable>,
        slots: Arc<[u32]>,
        gateway: Arc<dyn CallGateway>,
    ) -> Self {
        Self {
            scope,
            table,
            slots,
            gateway,
            children: None,
        }
    }

    #[must_use]
    pub fn with_children(self, children: Option<Arc<Children>>) -> Self {
        Self { children, ..self }
    }

    /// The surviving children of the cell at `index`. Only a `collect` has any.
    pub fn children(&self, index: usize) -> &[SharedRow] {
        let of_cell = self
            .children
            .as_ref()
            .and_then(|children| children.get(&self.slots[index]));
        of_cell.map_or(&[], Vec::as_slice)
    }

    /// Rows numbered from 0 that belong to no run, for trying a generator alone.
    pub fn of_samples(
        column: &str,
        run: RunInfo,
        rows: &[Map<String, Value>],
        gateway: Arc<dyn CallGateway>,
    ) -> Self {
        let names: IndexSet<&String> = rows.iter().flat_map(Map::keys).collect();
        let table = RowTable::new(
            (0..rows.len() as u64).map(RowKey::first_draw).collect(),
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
        let input = |position| ResolvedInput {
            position,
            data_type: DataType::Json,
        };
        let inputs = names.into_iter().cloned().zip((0..).map(input));
        let scope = ColumnScope::new(column, run.into(), inputs);
        Self::new(
            scope.into(),
            table.into(),
            (0..rows.len() as u32).collect(),
            gateway,
        )
    }

    pub fn column(&self) -> &str {
        &self.scope.name
    }

    pub fn run(&self) -> &RunInfo {
        &self.scope.run
    }

    /// `None` for a column that the generator did not declare as an input.
    pub fn input(&self, column: &str) -> Option<&ResolvedInput> {
        self.scope.inputs.get(column)
    }

    /// All that the generator may read, in the order of the row's columns.
    pub fn inputs(&self) -> Vec<(&str, &ResolvedInput)> {
        let inputs = self.scope.inputs.iter();
        let mut inputs = Vec::from_iter(inputs.map(|(name, input)| (name.as_str(), input)));
        inputs.sort_unstable_by_key(|(_, input)| input.position);
        inputs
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

    /// Generates the cells outside a run. As in one, a cell whose batch failed runs again alone.
    pub async fn generate_with(self, generator: &dyn Generator) -> Vec<CellResult> {
        let mut results = generator.generate(self.clone()).await;
        for (index, result) in results.iter_mut().enumerate() {
            if (result.as_ref()).is_err_and(|failure| failure.recovery == Recovery::RunAlone)
                && let Some(alone) = generator.generate(self.subset([index])).await.pop()
            {
                *result = alone;
            }
        }
        results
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
    pub fn row(self) -> RowKey {
        match self.batch.scope.is_held {
            true => RowKey::first_draw(self.row.key().number),
            false => self.row.key(),
        }
    }

    pub fn run(self) -> &'a RunInfo {
        self.batch.run()
    }

    pub fn batch(self) -> &'a Batch {
        self.batch
    }

    /// `None` for a column that the generator did not declare as an input.
    pub fn value(self, column: &str) -> Option<ValueRef<'a>> {
        self.read(self.batch.input(column)?)
    }

    /// As [`Cell::value`], for an input that was looked up once for the whole batch.
    #[inline]
    pub fn read(self, input: &ResolvedInput) -> Option<ValueRef<'a>> {
        self.row.value(input.position)
    }

    /// As [`Cell::value`], as JSON. That may keep a copy of the value until its row is written.
    pub fn get(self, column: &str) -> Option<&'a Value> {
        self.row.get(self.batch.input(column)?.position)
    }

    /// As [`RowRef::form`].
    pub fn form(self, input: &ResolvedInput) -> Option<&'a Value> {
        self.row.form(input.position)
    }

    pub fn was_skipped(self, column: &str) -> bool {
        (self.batch.input(column)).is_some_and(|input| self.row.was_skipped(input.position))
    }

    /// The start of this cell's stream, which depends only on the run's seed, the column's name and the row.
    #[inline]
    pub fn random(self) -> Random {
        Random::new(self.row().mix(self.batch.scope.seed))
    }

    /// The cell's place in the journal, for a generator that may not give the same result twice. It holds
    /// as long as the column's configuration and its `inputs` do.
    pub fn memo(self, inputs: &[u8]) -> Memo {
        let Batch { scope, gateway, .. } = self.batch;
        let hash = xxh3::xxh3_128_with_seed(inputs, scope.configuration_hash);
        Memo::new(gateway.clone(), self.row(), hash)
    }

    /// This cell's way to models and other outside services. Take it once, since it numbers the calls.
    pub fn calls(self) -> Calls {
        Calls::new(
            self.batch.gateway.clone(),
            self.row(),
            self.batch.scope.seed,
        )
    }
}
