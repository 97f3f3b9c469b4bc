//! An `export` processor, as a generator of its rows and of each row's split.
//!
//! They are stored like a `schema_transform`'s, so resuming and merging treat the two alike. The store
//! makes the splits' files from them.

mod chat;
mod images;
mod leaf;
mod traces;

use std::sync::Arc;

use serde_json::{Value, json};
use warpline_config::Faults;
use warpline_core::{
    Batch, BoxFuture, Cell, CellResult, DataType, Description, Destination, EXPORT_SPLIT,
    EXPORT_TOOLS, Field, Generator, Output, Problem, SEED_RECORD, StoredColumn,
};

use self::leaf::{Leaf, Sources};
use super::draft::{Draft, SEED_TYPE};
use super::flow::Flow;
use super::layout::Layout;
use super::shape::Shape;
use super::{Inputs, Origin};
use crate::Job;
use crate::processor::{Export, Processor};
use crate::splits::Splits;

const EXPORT_TYPE: &str = "export";
/// The column in which trainers look for the tools' definitions.
const TOOLS: &str = "tools";

/// Adds a draft for each export, with its inputs and its columns. It comes after all else, since an
/// export takes its types from the layout, and without a template also its columns.
pub(super) fn add_all(
    job: &Job,
    flow: &Flow,
    drafts: &mut Vec<Draft>,
    inputs: &mut Vec<Inputs>,
    layout: &mut Layout,
    faults: &mut Faults,
) {
    for (index, processor) in job.processors.iter().enumerate() {
        let Processor::Export(export, splits) = processor else {
            continue;
        };
        let origin = Origin::Processor(index);
        let built = Exporter::new(export, splits, &Sources::new(drafts, layout));
        let built = built.map_err(|problem| origin.locate(&job.document, problem));
        let Some(exporter) = faults.keep(built) else {
            continue;
        };
        layout.first_columns.push(layout.columns.len());
        layout.columns.extend(exporter.stored(&export.name));
        let draft = Draft::new(
            origin,
            format!("processor {}", export.name),
            EXPORT_TYPE,
            Arc::new(exporter),
        );
        let mut read = job.resolve_inputs((drafts.len(), &draft), drafts, flow, layout, faults);
        hide_seed_folder(&mut read, layout);
        inputs.push(read);
        drafts.push(draft);
    }
}

/// A folder seed's `source_path` is a path on this machine, so an export reads `relative_path` for it.
fn hide_seed_folder(inputs: &mut Inputs, layout: &Layout) {
    let text_of_seed = |name| {
        layout.source(name).filter(|source| {
            let column = &layout.columns[source.column];
            column.column_type == SEED_TYPE && column.field.data_type == DataType::Text
        })
    };
    if let [Some(_), Some(relative)] = ["source_path", "relative_path"].map(text_of_seed)
        && let Some(source) = inputs.get_mut("source_path")
    {
        *source = relative;
    }
}

/// Its outputs are the `columns`, then the tools if it `lists_tools`, then the split.
struct Exporter {
    description: Description,
    columns: Vec<Shape<Leaf>>,
    lists_tools: bool,
    splits: Splits,
}

impl Exporter {
    /// A problem's path starts at the processor's keys.
    fn new(export: &Export, splits: &Splits, sources: &Sources<'_>) -> Result<Self, Problem> {
        let mut description = Description::new("", DataType::Json);
        description.outputs.clear();
        let mut offers_tools = false;
        let mut note_tools = |leaf: Leaf| {
            offers_tools |= !leaf.tool_users.is_empty();
            leaf
        };
        let mut columns = Vec::new();
        match &export.template {
            Some(template) => {
                for (name, value) in template {
                    let path = ["template".into(), name.as_str().into()];
                    let shape = Shape::compile(value, &path, &mut |text, path| {
                        (sources.template(text, path, &mut description)).map(&mut note_tools)
                    })?;
                    columns.push((name, shape));
                }
            }
            None => {
                for field in sources.dataset_fields() {
                    let leaf = note_tools(sources.column(field, &mut description));
                    columns.push((&field.name, Shape::Leaf(leaf)));
                }
            }
        }
        for (name, shape) in &columns {
            let data_type = shape.data_type(|leaf| leaf.data_type.clone(), common_type);
            add_output(&mut description, name, data_type);
        }
        let has_own_tools = (export.template.iter()).any(|keys| keys.contains_key(TOOLS));
        let lists_tools = offers_tools && !has_own_tools;
        if lists_tools {
            add_output(&mut description, TOOLS, DataType::Json);
        }
        let flags = (splits.names.iter()).map(|name| (name.as_str(), DataType::Bool));
        add_output(&mut description, "split", DataType::object(flags));
        Ok(Self {
            description: description.reading("splits", sources.has_seed().then_some(SEED_RECORD)),
            columns: columns.into_iter().map(|(_, shape)| shape).collect(),
            lists_tools,
            splits: splits.clone(),
        })
    }

    fn stored(&self, name: &str) -> impl Iterator<Item = StoredColumn> {
        let types = std::iter::repeat_n(EXPORT_TYPE, self.columns.len())
            .chain(self.lists_tools.then_some(EXPORT_TOOLS))
            .chain([EXPORT_SPLIT]);
        (self.description.outputs.iter().zip(types)).map(|(output, column_type)| StoredColumn {
            field: output.field().clone(),
            column_type: column_type.into(),
            destination: Destination::Processor(name.into()),
            is_untyped: false,
        })
    }

    fn row(&self, cell: Cell<'_>) -> CellResult {
        let mut tools = Vec::new();
        let mut values = (self.columns.iter())
            .map(|shape| shape.render(&mut |leaf| leaf.render(cell, &mut tools)))
            .collect::<Result<Vec<_>, _>>()?;
        if self.lists_tools {
            values.push((!tools.is_empty()).then_some(tools).into());
        }
        let record = cell.get(SEED_RECORD).and_then(Value::as_u64);
        let split = (self.splits).draw(cell.run().seed, record.unwrap_or(cell.row().number));
        Ok(values.into_iter().chain([json!({split: true})]).collect())
    }
}

impl Generator for Exporter {
    fn description(&self) -> &Description {
        &self.description
    }

    fn generate(&self, batch: Batch) -> BoxFuture<'_, Vec<CellResult>> {
        batch.compute(|cell| self.row(cell))
    }
}

/// A name that is taken gets `_` after it.
fn add_output(description: &mut Description, name: &str, data_type: DataType) {
    let mut name = name.to_owned();
    while (description.outputs.iter()).any(|output| output.field().name == name) {
        name.push('_');
    }
    let field = Field::new(name, data_type);
    description.outputs.push(Output::Column(field));
}

/// Objects with different keys are stored as JSON, so that JSON Lines gives none the keys of another.
fn common_type(first: DataType, second: DataType) -> DataType {
    match (first, second) {
        (DataType::Object(fields), DataType::Object(others))
            if (fields.iter().map(|field| &field.name))
                .eq(others.iter().map(|other| &other.name)) =>
        {
            let common = |(field, other): (Field, Field)| {
                Field::new(field.name, common_type(field.data_type, other.data_type))
            };
            DataType::Object(fields.into_iter().zip(others).map(common).collect())
        }
        (first, second) if first == second => first,
        _ => DataType::Json,
    }
}
