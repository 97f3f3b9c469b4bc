//! The way of a row through the steps: which rows each step has, and what it waits for.

use std::sync::Arc;

use warpline_config::Faults;
use warpline_core::{
    DataType, Destination, Field, FieldPath, FieldStep, Problem, RowPath, StepKind,
};
use warpline_distinct::Comparison;

use super::Origin;
use super::draft::Draft;
use super::layout::{Layout, Source, is_listed};
use super::step_drafts::expanded_column;
use crate::Job;
use crate::step::{Items, Step};

/// One entry of [`Plan::steps`](super::Plan::steps).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlanStep {
    pub kind: StepKind,
    /// What it does, in the words of the job file.
    pub summary: String,
    /// The columns that it adds.
    pub fields: Vec<Field>,
    /// Of a `distinct`.
    pub comparison: Option<Comparison>,
    /// Of the rows that enter it, as a position in [`Plan::levels`](super::Plan::levels).
    pub level: usize,
    /// The positions of the columns that are recorded of a row which it filters or drops.
    pub shown: Arc<[usize]>,
    /// Of the rows that leave it.
    next_level: usize,
}

/// The roots, or the children of one `expand`.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Level {
    /// `None` for the roots.
    pub parent: Option<usize>,
    pub expand_step: usize,
    /// How many children each parent has, where the job says.
    pub times: Option<u32>,
    pub collect_step: Option<usize>,
    /// How many of the first columns its rows share with their parents.
    pub shared_columns: usize,
}

/// What a node's cells mean to the scheduler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Column,
    /// Each says whether its row goes on.
    Keep,
    /// Each is its row's fingerprint, in Base64.
    Distinct(Comparison),
    /// Each says how many children its row has in this level. It is finished only once they are.
    Expand {
        children: usize,
    },
    /// The first column of an `expand`'s children.
    Item,
    /// Each is made of its row's children.
    Collect,
}

pub(super) struct Flow {
    /// Step 0, the job's steps, and the processors.
    pub(super) steps: Vec<PlanStep>,
    pub(super) levels: Vec<Level>,
}

impl Flow {
    pub(super) fn new(job: &Job, faults: &mut Faults) -> Self {
        let mut flow = Self {
            steps: Vec::new(),
            levels: vec![Level::default()],
        };
        flow.add(StepKind::Columns, String::new(), 0);
        for (number, step) in (1..).zip(&job.steps) {
            let next_level = flow.level_after(number, step);
            let next_level = faults.keep(
                next_level.map_err(|problem| Origin::Step(number).locate(&job.document, problem)),
            );
            flow.add(
                step.kind(),
                step.summary(),
                next_level.unwrap_or(flow.last_level()),
            );
        }
        flow.add(StepKind::Processors, String::new(), flow.last_level());
        flow
    }

    fn level_after(&mut self, number: usize, step: &Step) -> Result<usize, Problem> {
        let level = self.last_level();
        match step {
            Step::Expand { .. } if ancestry(&self.levels, level).count() > RowPath::DEEPEST => {
                Err(Problem::new(format!(
                    "more than {} expands would be open at once",
                    RowPath::DEEPEST
                ))
                .fix("close one with a `collect` first")
                .at("expand"))
            }
            Step::Expand { items, .. } => {
                self.levels.push(Level {
                    times: match items {
                        Items::Times(times) => Some(*times),
                        Items::Of(_) => None,
                    },
                    parent: Some(level),
                    expand_step: number,
                    ..Level::default()
                });
                Ok(self.levels.len() - 1)
            }
            Step::Collect { .. } => {
                let parent = self.levels[level].parent.ok_or_else(|| {
                    Problem::new("no `expand` is open here")
                        .fix("put an `expand` before it, or remove it")
                        .at("collect")
                })?;
                self.levels[level].collect_step = Some(number);
                Ok(parent)
            }
            _ => Ok(level),
        }
    }

    fn add(&mut self, kind: StepKind, summary: String, next_level: usize) {
        self.steps.push(PlanStep {
            kind,
            summary,
            fields: Vec::new(),
            comparison: None,
            level: self.last_level(),
            shown: Arc::default(),
            next_level,
        });
    }

    fn last_level(&self) -> usize {
        self.steps.last().map_or(0, |step| step.next_level)
    }

    /// The level of the rows that leave a step.
    pub(super) fn level_after_step(&self, step: usize) -> usize {
        self.steps[step].next_level
    }

    pub(super) fn step_of(&self, origin: Origin) -> usize {
        match origin {
            Origin::Seed => 0,
            Origin::Column(place) => place.step,
            Origin::Step(step) => step,
            Origin::Processor(_) => self.steps.len() - 1,
        }
    }

    /// The level of the rows for which a draft makes its cells.
    pub(super) fn level_of(&self, draft: &Draft) -> usize {
        let step = &self.steps[self.step_of(draft.origin)];
        match draft.role {
            Role::Item | Role::Collect => step.next_level,
            _ => step.level,
        }
    }

    /// Refuses to read the column `name` of `source` where it does not exist yet, or any more.
    pub(super) fn check_scope(
        &self,
        job: &Job,
        reader: &Draft,
        name: &str,
        source: &Draft,
    ) -> Result<(), Problem> {
        let (step, made_in) = (self.step_of(reader.origin), self.step_of(source.origin));
        if made_in > step {
            return Err(
                Problem::new(format!("`{name}` is made later, by step {made_in}"))
                    .fix(format!("make it earlier, or read it after step {made_in}")),
            );
        }
        match self.closed_by(self.level_of(source)).filter(|&closed| closed < step) {
            Some(closed) if let Step::Collect { name: list } = &job.steps[closed - 1] => {
                Err(Problem::new(format!("`{name}` belongs to the children that step {closed} has collected"))
                    .fix(format!("read it before step {closed}, or from the list, as in `{{{{ {list}[0].{name} }}}}`")))
            }
            _ => Ok(()),
        }
    }

    /// Refuses a field that names a child's column which its `collect` has left out, because the job drops it.
    pub(super) fn check_collected(
        &self,
        path: &FieldPath,
        source: Source,
        drafts: &[Draft],
        layout: &Layout,
    ) -> Result<(), Problem> {
        let made_in = self.step_of(drafts[source.draft].origin);
        let mut owner = &layout.columns[source.column].field.data_type;
        for step in &path.steps {
            let inner = match (step, owner) {
                (FieldStep::Item, DataType::List(item)) => Some(&**item),
                (FieldStep::Field(name), _) => owner.field(name),
                _ => None,
            };
            owner = inner.unwrap_or(&DataType::Json);
            if let (None, FieldStep::Field(name)) = (inner, step)
                && let Some(collect) = self
                    .leaves_out(name, drafts, layout)
                    .filter(|&collect| collect <= made_in)
            {
                return Err(Problem {
                    path: path.named_at.clone(),
                    ..Problem::new(format!(
                        "the job drops `{name}`, so step {collect} does not collect it"
                    ))
                    .fix("keep that column, and drop the collected list instead")
                });
            }
        }
        Ok(())
    }

    /// The `collect` that gathers the rows of the column `name` without it.
    fn leaves_out(&self, name: &str, drafts: &[Draft], layout: &Layout) -> Option<usize> {
        let step = self.closed_by(self.level_of(&drafts[layout.source(name)?.draft]))?;
        let collect = drafts
            .iter()
            .find(|draft| draft.origin == Origin::Step(step))?;
        let members = &collect.generator.description().inputs;
        members
            .iter()
            .all(|member| member.column != name)
            .then_some(step)
    }

    fn closed_by(&self, level: usize) -> Option<usize> {
        self.levels[level].collect_step
    }

    /// For each draft, those that must end before it starts, whatever it reads. A step that decides
    /// about a row waits for all that came before, so that timing cannot change what becomes of the row.
    pub(super) fn gates(&self, drafts: &[Draft]) -> Vec<Vec<usize>> {
        let (mut last_gate, mut since) = (None, Vec::new());
        let mut open_expands = Vec::new();
        let gates = drafts.iter().enumerate().map(|(index, draft)| {
            if draft.role == Role::Column {
                since.push(index);
                return Vec::from_iter(last_gate);
            }
            let mut awaited = std::mem::take(&mut since);
            awaited.extend(last_gate.replace(index));
            match draft.role {
                Role::Expand { .. } => open_expands.push(index),
                Role::Collect => awaited.extend(open_expands.pop()),
                _ => {}
            }
            awaited
        });
        gates.collect()
    }

    /// Notes each step's columns, and takes out of the dataset those that its rows do not have: the
    /// columns of collected children, and a list whose items have become the rows. Each row would
    /// otherwise repeat that whole list.
    pub(super) fn place_columns(&mut self, job: &Job, drafts: &[Draft], layout: &mut Layout) {
        let expanded = Vec::from_iter(self.levels.iter().map(|level| {
            expanded_column(job.steps.get(level.expand_step.checked_sub(1)?)?, layout)
        }));
        // The position, step and level of each column that users see.
        let mut listed = Vec::new();
        for (draft, &first) in drafts.iter().zip(&layout.first_columns) {
            let (step, level) = (self.step_of(draft.origin), self.level_of(draft));
            match draft.role {
                Role::Item => self.levels[level].shared_columns = first,
                Role::Distinct(comparison) => self.steps[step].comparison = Some(comparison),
                _ => {}
            }
            for position in first..first + draft.generator.description().outputs.len() {
                if is_listed(&layout.columns[position]) {
                    listed.push((position, step, level));
                    self.steps[step]
                        .fields
                        .push(layout.columns[position].field.clone());
                }
            }
        }
        for number in 0..self.steps.len() {
            let open = Vec::from_iter(ancestry(&self.levels, self.steps[number].level));
            let shown = listed.iter().filter(|(position, step, level)| {
                *step <= number
                    && open.contains(level)
                    && !open.iter().any(|&level| expanded[level] == Some(*position))
            });
            self.steps[number].shown = shown.map(|(position, ..)| *position).collect();
        }
        let written = self
            .steps
            .last()
            .map(|step| step.shown.clone())
            .unwrap_or_default();
        for (position, ..) in listed {
            if written.binary_search(&position).is_err() {
                layout.columns[position].destination = Destination::Nowhere;
            }
        }
    }
}

/// A level, and then each one above it.
pub(super) fn ancestry(levels: &[Level], level: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(level), |&level| levels[level].parent)
}
