use std::io;
use std::ops::Range;
use std::path::Path;

use serde_json::Value;
use warpline_config::inline_schema;
use warpline_core::{
    Batch, BoxFuture, Cell, CellResult, ColumnBuilder, DataType, Description, Failure, Field,
    Generator, Output, Problem, Reason, Recovery, SEED_RECORD, TypedColumn, decode,
};

use crate::builder::TableBuilder;
use crate::config::{SeedConfig, Source, Strategy};
use crate::identity::identity_of;
use crate::order::shuffled;
use crate::table::Table;
use warpline_config::paths::SeedOrigin;

/// A job's seed dataset: the generator of all of its columns.
#[derive(Debug)]
pub struct SeedDataset {
    description: Description,
    table: Table,
    selected: Range<u64>,
    strategy: Strategy,
    /// The position of the column that alone tells records apart, if one does.
    identifying_column: Option<usize>,
    identifies_records: bool,
    warnings: Vec<String>,
}

impl SeedDataset {
    /// Reads the whole seed, and blocks meanwhile. A problem's path starts inside `seed_config`.
    pub fn open(seed_config: &Value, job_folder: &Path) -> Result<Self, Problem> {
        let config: SeedConfig = decode(seed_config)?;
        let mut warnings = Vec::new();
        let at_source = |problem: Problem| problem.at("source");
        let source = Source::new(config.source).map_err(at_source)?;
        let table = read(&source, job_folder, &mut warnings).map_err(at_source)?;
        let identifying = match source {
            Source::FileContents(_) => Some("content"),
            Source::Directory(_) => Some("relative_path"),
            Source::AgentRollout(_) => Some("trace_id"),
            Source::Local(_) | Source::Hf(_) => None,
        };
        let identifying_column =
            (table.fields()).position(|field| identifying == Some(&field.name));
        let selected = match config.selection_strategy {
            Some(selection) => selection
                .of(table.rows())
                .map_err(|problem| problem.at("selection_strategy"))?,
            None => 0..table.rows(),
        };
        let mut description = Description::new("", DataType::Json);
        description.outputs = table.fields().cloned().map(Output::Column).collect();
        description.expected_bytes = table.spool.usual_record_bytes();
        Ok(Self {
            description,
            table,
            selected,
            strategy: config.sampling_strategy,
            identifying_column,
            identifies_records: false,
            warnings,
        })
    }

    /// Adds the internal column [`SEED_RECORD`], which stays the same wherever a record moves to.
    pub fn identify_records(&mut self) {
        let field = Field::new(SEED_RECORD, DataType::Int);
        self.description.outputs.push(Output::Internal(field));
        self.identifies_records = true;
    }

    /// Where [`SeedDataset::open`] would read. It reads no file's content and sends nothing.
    pub fn origin(seed_config: &Value, job_folder: &Path) -> Result<SeedOrigin, Problem> {
        let config: SeedConfig = decode(seed_config)?;
        Source::new(config.source)
            .and_then(|source| match source {
                Source::Local(local) => local.origin(job_folder),
                Source::Hf(hub) => hub.origin(),
                Source::Directory(folder) | Source::FileContents(folder) => {
                    folder.root(job_folder).map(SeedOrigin::Folder)
                }
                Source::AgentRollout(logs) => logs.root(job_folder).map(SeedOrigin::Folder),
            })
            .map_err(|problem| problem.at("source"))
    }

    /// The JSON Schema of a job's `seed_config`.
    pub fn config_schema() -> Value {
        inline_schema::<SeedConfig>()
    }

    /// How many records it has, after any selection.
    pub fn rows(&self) -> u64 {
        self.selected.end - self.selected.start
    }

    pub fn is_shuffled(&self) -> bool {
        matches!(self.strategy, Strategy::Shuffle)
    }

    /// A hash of the columns and of every row, selected or not.
    pub fn fingerprint(&self) -> &str {
        &self.table.fingerprint
    }

    /// What was left out, or read in a way that the user may not expect.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Hands `each` the record of each cell. Neighbouring records are read together.
    fn read_records<Row: FromIterator<Value>>(
        &self,
        batch: &Batch,
        mut each: impl FnMut(Row),
    ) -> io::Result<()> {
        let records: Vec<u64> = batch.cells().map(|cell| self.record_of(cell)).collect();
        (records.chunk_by(|record, next| record + 1 == *next)).try_for_each(|run| {
            let records = run[0]..run[0] + run.len() as u64;
            if !self.identifies_records {
                return self.table.read(records, &mut each);
            }
            self.table.read(records, |row: Vec<Value>| {
                let values = self
                    .identifying_column
                    .map_or(&row[..], |column| &row[column..=column]);
                let identity = identity_of(values).into();
                each(row.into_iter().chain([identity]).collect());
            })
        })
    }

    fn record_of(&self, cell: Cell<'_>) -> u64 {
        let (row, run) = (cell.row(), cell.run());
        let count = self.rows();
        let position = u128::from(row.number) + u128::from(row.draw) * u128::from(run.rows);
        let (pass, place) = (
            position / u128::from(count),
            (position % u128::from(count)) as u64,
        );
        self.selected.start
            + match self.strategy {
                Strategy::Ordered => place,
                Strategy::Shuffle => shuffled(place, count, run.seed, pass),
            }
    }
}

fn read(source: &Source, job_folder: &Path, warnings: &mut Vec<String>) -> Result<Table, Problem> {
    let mut builder = TableBuilder::new(source.types());
    match source {
        Source::Local(local) => local.read(job_folder, &mut builder),
        Source::Hf(hub) => hub.read(&mut builder),
        Source::Directory(directory) => directory.list(job_folder, &mut builder),
        Source::FileContents(directory) => directory.read(job_folder, &mut builder),
        Source::AgentRollout(logs) => logs.read(job_folder, &mut builder),
    }?;
    if builder.is_empty() {
        return Err(Problem::new(format!("{} has no rows", builder.file()))
            .fix("give the seed at least one row of values")
            .at("path"));
    }
    builder.finish(warnings)
}

impl Generator for SeedDataset {
    fn description(&self) -> &Description {
        &self.description
    }

    fn generate(&self, batch: Batch) -> BoxFuture<'_, Vec<CellResult>> {
        Box::pin(async move {
            let mut results = Vec::with_capacity(batch.cells().len());
            if let Err(error) = self.read_records(&batch, |row| results.push(Ok(row))) {
                let message = format!("cannot read the seed's temporary copy: {error}");
                let failure = Failure::new(Reason::Seed, message).recover_by(Recovery::StopRun);
                results.resize(batch.cells().len(), Err(failure));
            }
            results
        })
    }

    fn generate_columns(&self, batch: &Batch) -> Option<Vec<TypedColumn>> {
        let mut columns = self.description.column_builders(batch);
        let mut all_fit = true;
        let read = self.read_records(batch, |row: Vec<Value>| {
            for (column, value) in columns.iter_mut().zip(row) {
                all_fit &= column.push_json(value).is_some();
            }
        });
        (read.is_ok() && all_fit).then(|| columns.into_iter().map(ColumnBuilder::finish).collect())
    }
}
