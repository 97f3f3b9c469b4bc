use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use arrow_array::ArrayRef;
use futures::{FutureExt, future};
use serde_json::{Map, Value};
use smallvec::SmallVec;

use crate::config::{GenerationType, ModelConfig, RunConfig};
use crate::value::{Charge, OwnedValue};
use crate::{
    Batch, BoxFuture, ColumnBuilder, DataType, Failure, Field, FieldPath, PathStep, Problem,
    SchedulingMetadata, SchedulingMetadataError, ToolSet, TypedColumn,
};

/// Makes one column's cells. Built-in columns and plugins are the same thing to the scheduler.
pub trait Generator: Send + Sync {
    fn description(&self) -> &Description;

    /// `None` is the normal answer: the host then derives it from the declared model aliases.
    fn scheduling_metadata(&self) -> Result<Option<SchedulingMetadata>, SchedulingMetadataError> {
        Ok(None)
    }

    /// The bytes that one running task holds in the sandbox, as the host measured them.
    fn sandbox_memory(&self) -> u64 {
        0
    }

    /// Reaches whatever the column needs from outside, once, before the run's first paid request.
    fn start(&self) -> BoxFuture<'_, Result<(), Problem>> {
        future::ok(()).boxed()
    }

    /// Hears that the user has interrupted the run. `true` has the run wait for its tasks as it does
    /// for an answer, since their work may be paid for. It should then end those that have not begun.
    fn wind_down(&self) -> bool {
        false
    }

    /// The tools that its model is offered, as a chat-completions request lists them. It is known
    /// after [`start`](Self::start), and only where [`Description::offers_tools`] is set.
    fn tool_definitions(&self) -> Option<Value> {
        None
    }

    /// What its prompts would be made of for these rows, some of whose cells may be missing. It is used
    /// only to advise on the order of the parts.
    fn prompt_parts(&self, _batch: &Batch) -> Vec<PromptPart> {
        Vec::new()
    }

    /// One result for each of the batch's cells, in order. A result never depends on the other cells,
    /// except under [`Granularity::RowGroup`].
    fn generate(&self, batch: Batch) -> BoxFuture<'_, Vec<CellResult>>;

    /// The values that [`generate`](Self::generate) would give, as one column for each output, for a
    /// generator that can compute them faster so. `None` leaves the batch to `generate`, as it must
    /// where a cell fails.
    fn generate_columns(&self, _batch: &Batch) -> Option<Vec<TypedColumn>> {
        None
    }
}

pub type CellResult = Result<Generated, Failure>;

/// One row's values, in the order of [`Description::outputs`] and in their types' form.
#[derive(Clone, Debug, PartialEq)]
pub struct Generated {
    pub(crate) values: SmallVec<[OwnedValue; 1]>,
    pub(crate) skipped: bool,
}

impl Generated {
    /// One value, given as the only row of `array`: a list or an object of numbers, in the form of
    /// [`DataType::arrow_field`].
    pub fn packed(array: ArrayRef) -> Self {
        Self {
            values: [OwnedValue::Packed((array, OnceLock::new()).into())].into(),
            skipped: false,
        }
    }

    /// The values of [untyped](Description::is_untyped) columns. One may come with a *form*, which says
    /// what JSON could not. In it, `stored_as` makes a text a `date` or a `timestamp`, and `parts` has the
    /// forms of a list's items or an object's members. Its other keys are for generators to read.
    pub fn untyped(values: impl IntoIterator<Item = (Value, Option<Value>)>) -> Self {
        let owned = |(value, form)| match form {
            Some(form) => OwnedValue::WithForm((value, form).into()),
            None => OwnedValue::Json(value),
        };
        Self {
            values: values.into_iter().map(owned).collect(),
            skipped: false,
        }
    }

    pub fn count(&self) -> usize {
        self.values.len()
    }

    pub fn values(&self) -> Vec<Value> {
        (self.values.iter().map(|value| value.json().clone())).collect()
    }

    /// Holds each large list or object as JSON text, which may take a fortieth of the memory.
    #[must_use]
    pub fn compacted(mut self) -> Self {
        self.values.iter_mut().for_each(OwnedValue::compact);
        self
    }

    /// Roughly what the values take in memory.
    pub fn bytes(&self) -> usize {
        self.values.iter().map(OwnedValue::heap_bytes).sum()
    }

    /// Keeps `charge` until the row leaves memory.
    #[must_use]
    pub fn charged(mut self, charge: Charge) -> Self {
        if let Some(first) = self.values.first_mut() {
            let value = std::mem::replace(first, OwnedValue::Json(Value::Null));
            *first = OwnedValue::Charged((value, charge).into());
        }
        self
    }

    /// Marks the values as stand-ins, which later columns may skip in turn.
    #[must_use]
    pub fn skipped(self) -> Self {
        Self {
            skipped: true,
            ..self
        }
    }
}

impl From<Value> for Generated {
    fn from(value: Value) -> Self {
        Self {
            values: [OwnedValue::Json(value)].into(),
            skipped: false,
        }
    }
}

impl FromIterator<Value> for Generated {
    fn from_iter<I: IntoIterator<Item = Value>>(values: I) -> Self {
        Self {
            values: values.into_iter().map(OwnedValue::Json).collect(),
            skipped: false,
        }
    }
}

/// What a generator reads, writes and calls. It is fixed before the run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Description {
    pub inputs: Vec<Input>,
    /// What it reads inside its inputs. A field that an input's type lacks is refused before the run.
    pub fields: Vec<FieldPath>,
    /// The column itself, then its side columns.
    pub outputs: Vec<Output>,
    pub model_aliases: Vec<String>,
    pub granularity: Granularity,
    pub placement: Placement,
    /// The bytes that a row's values are expected to take, where that is known before any is made.
    pub expected_bytes: u64,
    /// The same inputs always give the same values, so drawing a row again cannot change them.
    pub is_repeatable: bool,
    /// Its model may call tools, which [`Generator::tool_definitions`] lists.
    pub offers_tools: bool,
    /// The entry of `tool_configs` from which it takes tools.
    pub tool_alias: Option<String>,
    /// It may wait for a server that is no model, so it is never scheduled as local work.
    pub calls_services: bool,
    /// The size of the templates that [`Generator::prompt_parts`] renders.
    pub prompt_template_bytes: usize,
    /// Its outputs are JSON in the plan, and are stored in the types that their values show.
    pub is_untyped: bool,
    /// It is also given whatever its inputs were made from.
    pub reads_ancestors: bool,
}

/// One top-level statement of a prompt's template, such as a text, an expression or a loop.
#[derive(Clone, Debug, Default)]
pub struct PromptPart {
    /// The first column that it reads, if any.
    pub variable: Option<String>,
    /// For each row, a hash of its text and the size of that. `None` where it could not be rendered.
    pub texts: Vec<Option<(u64, usize)>>,
}

impl Description {
    /// A column that reads nothing, calls no model and computes by batch.
    pub fn new(name: &str, data_type: DataType) -> Self {
        Self {
            inputs: Vec::new(),
            fields: Vec::new(),
            outputs: vec![Output::Column(Field::new(name, data_type))],
            model_aliases: Vec::new(),
            granularity: Granularity::Batch {
                most_rows: u32::MAX,
            },
            placement: Placement::Compute,
            expected_bytes: 0,
            is_repeatable: false,
            offers_tools: false,
            tool_alias: None,
            calls_services: false,
            prompt_template_bytes: 0,
            is_untyped: false,
            reads_ancestors: false,
        }
    }

    /// An empty column for each output, with room for the rows of `batch`.
    pub fn column_builders(&self, batch: &Batch) -> Vec<ColumnBuilder> {
        let types = self.outputs.iter().map(|output| &output.field().data_type);
        (types.map(|data_type| ColumnBuilder::new(data_type, batch.cells().len()))).collect()
    }

    /// Adds the `columns` that the configuration names under `key`.
    #[must_use]
    pub fn reading<S: Into<String>>(
        mut self,
        key: &str,
        columns: impl IntoIterator<Item = S>,
    ) -> Self {
        self.inputs.extend(columns.into_iter().map(|column| Input {
            column: column.into(),
            named_at: vec![key.into()],
        }));
        self
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Input {
    pub column: String,
    /// Where the column's configuration names it, for errors.
    pub named_at: Vec<PathStep>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Output {
    Column(Field),
    /// For other generators to read; never written or suggested.
    Internal(Field),
    /// Takes the place of the earlier column of its name, for the dataset and for all later columns.
    Replacement(Field),
}

impl Output {
    pub fn field(&self) -> &Field {
        let (Self::Column(field) | Self::Internal(field) | Self::Replacement(field)) = self;
        field
    }
}

/// How many ready rows one task takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Granularity {
    Cell,
    Batch {
        most_rows: u32,
    },
    /// All that a row group has left, in order. Its cells may depend on each other, and share their calls.
    RowGroup,
}

/// Which threads run a column's tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// It may compute for long, so it stays off the threads that serve requests.
    Compute,
    /// It mostly waits.
    Io,
    /// It blocks its thread, as on another program, so each task has a thread of its own.
    Blocking,
}

/// A `column_type` that a job may use.
pub trait ColumnType: Send + Sync {
    fn name(&self) -> &str;

    /// The JSON Schema of [`ColumnSpec::config`].
    fn config_schema(&self) -> Value;

    /// Changes whenever the code behind this type does, for a type that is not part of warpline.
    fn fingerprint(&self) -> Option<String> {
        None
    }

    /// A problem's path starts at the column's own keys.
    fn build(
        &self,
        column: &ColumnSpec,
        job: &JobContext<'_>,
    ) -> Result<Arc<dyn Generator>, Problem>;
}

/// A column as the job file gives it.
#[derive(Clone, Debug, PartialEq)]
pub struct ColumnSpec {
    pub name: String,
    pub column_type: String,
    /// Its keys, less `name`, `column_type`, `drop`, `skip` and `propagate_skip`.
    pub config: Map<String, Value>,
}

/// The rest of the job, for a column that refers to it.
#[derive(Clone, Copy)]
pub struct JobContext<'a> {
    pub columns: &'a [ColumnSpec],
    /// What the seed and the columns before this one write.
    pub earlier_outputs: &'a [String],
    pub models: &'a [ModelConfig],
    pub tool_sets: &'a [Arc<dyn ToolSet>],
    pub run_config: &'a RunConfig,
    /// The job file's folder.
    pub folder: &'a Path,
    /// Where cells may name media files, besides the dataset's folder.
    pub media_folders: &'a [PathBuf],
}

impl<'a> JobContext<'a> {
    pub fn tool_set(&self, alias: &str) -> Result<Arc<dyn ToolSet>, Problem> {
        let aliases = self.tool_sets.iter().map(|set| set.alias());
        (self
            .tool_sets
            .iter()
            .find(|set| set.alias() == alias)
            .cloned())
        .ok_or_else(|| Problem::unknown("tool alias", alias, aliases))
    }

    /// The model behind `alias`, which must be of the `expected` kind if one is given.
    pub fn model(
        &self,
        alias: &str,
        expected: Option<GenerationType>,
    ) -> Result<&'a ModelConfig, Problem> {
        let unknown = || {
            Problem::unknown(
                "model alias",
                alias,
                self.models.iter().map(|model| &model.alias),
            )
        };
        let model = self
            .models
            .iter()
            .find(|model| model.alias == alias)
            .ok_or_else(unknown)?;
        let found = model.inference_parameters.generation_type();
        match expected {
            Some(expected) if expected != found => Err(Problem::new(format!(
                "the model `{alias}` is for {found}, and this column needs {expected}"
            ))
            .fix(format!(
                "use another alias, or give this one `generation_type: {expected}`"
            ))),
            _ => Ok(model),
        }
    }
}
