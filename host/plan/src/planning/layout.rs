//! The output schema: every column's place in a row, and where it is written.

use std::collections::{BTreeMap, HashMap, HashSet};

use warpline_core::{ColumnSpec, Destination, Output, Problem, ResolvedInput, StoredColumn};

use super::Origin;
use super::draft::{Draft, SEED_TYPE};
use crate::Job;
use crate::column::Column;
use crate::processor::{DropColumns, Processor};
use crate::step::Step;
use warpline_config::Faults;

pub(super) struct Layout {
    pub(super) columns: Vec<StoredColumn>,
    /// Of each draft.
    pub(super) first_columns: Vec<usize>,
    readable: HashMap<String, Source>,
    /// By the position of each replacement, the column whose place it takes.
    replaced: BTreeMap<usize, Source>,
    /// Columns that could not be built. A reference to one is no further fault.
    unbuilt: HashSet<String>,
    seed_is_unread: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Source {
    pub(super) draft: usize,
    pub(super) column: usize,
}

impl Layout {
    pub(super) fn new(job: &Job, drafts: &[Draft], faults: &mut Faults) -> Self {
        let mut layout = Self {
            columns: Vec::new(),
            first_columns: Vec::new(),
            readable: HashMap::new(),
            replaced: BTreeMap::new(),
            unbuilt: job
                .columns
                .iter()
                .map(|column| column.name.clone())
                .chain(job.steps.iter().filter_map(|step| match step {
                    Step::Expand { name, .. } | Step::Collect { name } => Some(name.clone()),
                    _ => None,
                }))
                .collect(),
            seed_is_unread: !job.section("seed_config").is_null()
                && drafts.iter().all(|draft| draft.origin != Origin::Seed),
        };
        for (index, draft) in drafts.iter().enumerate() {
            layout.unbuilt.remove(&draft.name);
            layout.first_columns.push(layout.columns.len());
            let description = draft.generator.description();
            for (position, output) in description.outputs.iter().enumerate() {
                let name = &output.field().name;
                let source = Source {
                    draft: index,
                    column: layout.columns.len(),
                };
                let earlier = (!matches!(draft.origin, Origin::Processor(_)))
                    .then(|| layout.readable.insert(name.clone(), source))
                    .flatten();
                if let (Some(earlier), Output::Replacement(_)) = (earlier, output) {
                    layout.replaced.insert(source.column, earlier);
                } else if let Some(earlier) = earlier {
                    faults.add(draft.origin.locate(
                        &job.document,
                        collision(name, draft, &drafts[earlier.draft]),
                    ));
                }
                layout.columns.push(StoredColumn {
                    field: output.field().clone(),
                    column_type: draft.column_type.clone(),
                    is_untyped: description.is_untyped,
                    destination: match (output, draft.origin) {
                        (Output::Internal(_), _) => Destination::Nowhere,
                        (_, Origin::Column(column))
                            if position == 0 && job.columns[column.position].drop =>
                        {
                            Destination::DroppedColumns
                        }
                        (_, Origin::Processor(processor)) => {
                            Destination::Processor(job.processors[processor].name().into())
                        }
                        _ => Destination::Dataset,
                    },
                });
            }
        }
        // In order, so that the replacement of a replacement gets the first one's destination.
        for (&position, earlier) in &layout.replaced {
            let earlier = &mut layout.columns[earlier.column].destination;
            layout.columns[position].destination = std::mem::replace(earlier, Destination::Nowhere);
        }
        for ((column, spec), &place) in job.columns.iter().zip(&job.specs).zip(&job.places) {
            if spec.column_type == SEED_TYPE {
                let restated = layout.restate_seed_column(column, spec);
                faults.keep(
                    restated
                        .map_err(|problem| Origin::Column(place).locate(&job.document, problem)),
                );
            }
        }
        layout
    }

    /// The job that Data Designer stores beside a dataset lists the seed's columns too.
    fn restate_seed_column(&mut self, column: &Column, spec: &ColumnSpec) -> Result<(), Problem> {
        if let Some(key) = spec
            .config
            .keys()
            .next()
            .map(String::as_str)
            .or(column.skip.as_ref().map(|_| "skip"))
        {
            return Err(Problem::new("a seed's column takes only `drop`")
                .fix("remove this key")
                .at(key));
        }
        let of_seed = |stored: &StoredColumn| stored.column_type == SEED_TYPE;
        match self
            .readable
            .get(&column.name)
            .map(|source| &mut self.columns[source.column])
        {
            Some(stored) if of_seed(stored) && column.drop => {
                stored.destination = Destination::DroppedColumns
            }
            Some(stored) if of_seed(stored) => {}
            _ if self.seed_is_unread => {}
            _ => {
                let names = self
                    .columns
                    .iter()
                    .filter(|stored| of_seed(stored))
                    .map(|stored| &stored.field.name);
                return Err(Problem::unknown("seed column", &column.name, names).at("name"));
            }
        }
        Ok(())
    }

    pub(super) fn source(&self, name: &str) -> Option<Source> {
        self.readable.get(name).copied()
    }

    /// `None` for what may come from a column or seed that is at fault already.
    pub(super) fn find(&self, name: &str) -> Result<Option<Source>, Problem> {
        if let Some(source) = self.source(name) {
            return Ok(Some(source));
        }
        let owner = name.rsplit_once("__").map_or(name, |(owner, _)| owner);
        if self.seed_is_unread || self.unbuilt.contains(name) || self.unbuilt.contains(owner) {
            return Ok(None);
        }
        let listed = self.columns.iter().filter(|column| is_listed(column));
        let problem = Problem::unknown("column", name, listed.map(|column| &column.field.name));
        Err(
            match name
                .strip_prefix(owner)
                .filter(|_| self.readable.contains_key(owner))
            {
                Some("__trace") => {
                    problem.fix(format!("give `{owner}` the key `with_trace: all_messages`"))
                }
                Some("__reasoning_content") => problem.fix(format!(
                    "give `{owner}` the key `extract_reasoning_content: true`"
                )),
                _ => problem,
            },
        )
    }

    /// A replacement is seen only by the drafts after it.
    pub(super) fn as_seen_by(&self, reader: usize, mut source: Source) -> Source {
        while let Some(earlier) = self
            .replaced
            .get(&source.column)
            .filter(|_| source.draft >= reader)
        {
            source = *earlier;
        }
        source
    }

    /// Where a column holds the whole row, the dataset has no other.
    pub(super) fn give_way_to_whole_row(&mut self) {
        if self.columns.iter().any(StoredColumn::is_whole_row) {
            for column in &mut self.columns {
                if column.is_whole_row() {
                    column.destination = Destination::Dataset;
                } else if column.destination == Destination::Dataset {
                    column.destination = Destination::Nowhere;
                }
            }
        }
    }

    pub(super) fn resolve(&self, source: Source) -> ResolvedInput {
        ResolvedInput {
            position: source.column,
            data_type: self.columns[source.column].field.data_type.clone(),
        }
    }

    /// Runs the `drop_columns` processors.
    pub(super) fn drop_columns(
        &mut self,
        job: &Job,
        faults: &mut Faults,
        warnings: &mut Vec<String>,
    ) {
        for (index, processor) in job.processors.iter().enumerate() {
            let Processor::DropColumns(DropColumns {
                name, column_names, ..
            }) = processor
            else {
                continue;
            };
            for (position, pattern) in column_names.iter().enumerate() {
                match self.matching(pattern) {
                    Ok(columns) if columns.is_empty() => {
                        warnings.push(format!("processor `{name}`: `{pattern}` matches no column"));
                    }
                    Ok(columns) => columns.into_iter().for_each(|column| {
                        self.columns[column].destination = Destination::DroppedColumns
                    }),
                    Err(problem) => {
                        faults.add(
                            Origin::Processor(index)
                                .locate(&job.document, problem.at(position).at("column_names")),
                        );
                    }
                }
                if faults.is_full() {
                    return;
                }
            }
        }
        for column in &mut self.columns {
            if column.destination == Destination::DroppedColumns
                && !job.run_config.preserve_dropped_columns
            {
                column.destination = Destination::Nowhere;
            }
        }
    }

    fn matching(&self, pattern: &str) -> Result<Vec<usize>, Problem> {
        let listed = |index: &usize| is_listed(&self.columns[*index]);
        if !pattern.contains('*') {
            return Ok(self
                .find(pattern)?
                .map(|source| source.column)
                .into_iter()
                .filter(listed)
                .collect());
        }
        let pattern = glob::Pattern::new(pattern).map_err(|error| {
            Problem::new(format!("not a pattern: {}", error.msg)).fix("write one like `tmp_*`")
        })?;
        let matches = |index: &usize| pattern.matches(&self.columns[*index].field.name);
        Ok((0..self.columns.len())
            .filter(listed)
            .filter(matches)
            .collect())
    }
}

pub(super) fn is_listed(column: &StoredColumn) -> bool {
    matches!(
        column.destination,
        Destination::Dataset | Destination::DroppedColumns
    )
}

fn collision(name: &str, draft: &Draft, earlier: &Draft) -> Problem {
    let cause = match earlier.origin {
        Origin::Seed => format!("the seed has a column `{name}` too"),
        Origin::Step(step) => format!("step {step} makes a column `{name}` too"),
        _ => format!("the column `{}` writes `{name}` too", earlier.name),
    };
    let problem = Problem::new(cause).fix("rename this column");
    match draft.origin {
        Origin::Step(_) => problem.at("as").at(draft.column_type.as_str()),
        _ => problem.at("name"),
    }
}
