//! `skip` and `propagate_skip`, as a generator around the column's own.

use std::sync::Arc;

use futures::FutureExt;
use serde_json::Value;
use warpline_core::{
    Batch, BoxFuture, Cell, CellResult, DataType, Description, Failure, Generated, Generator,
    Problem, PromptPart, SchedulingMetadata, SchedulingMetadataError,
};
use warpline_template::{Condition, cast};

use crate::column::Skip;

/// A column's `skip`, checked against the column.
pub(super) struct SkipRule {
    when: Condition,
    value: Value,
}

impl SkipRule {
    /// A problem's path starts at the column's keys.
    pub(super) fn new(skip: &Skip, data_type: &DataType) -> Result<Self, Problem> {
        let when = Condition::from_template(&skip.when)
            .map_err(|problem| problem.at("when").at("skip"))?;
        let value =
            stand_in(&skip.value, data_type).map_err(|problem| problem.at("value").at("skip"))?;
        Ok(Self { when, value })
    }

    pub(super) fn declare(&self, description: &mut Description) {
        self.when
            .declare(description, &["skip".into(), "when".into()]);
    }
}

fn stand_in(value: &Value, data_type: &DataType) -> Result<Value, Problem> {
    let is_scalar = matches!(
        data_type,
        DataType::Bool | DataType::Int | DataType::Float | DataType::Text
    );
    let conformed = data_type
        .conform(value.clone())
        .ok()
        .or_else(|| match value {
            Value::String(text) if is_scalar => cast(text, data_type).ok(),
            Value::Bool(flag) if is_scalar && *data_type != DataType::Text => {
                cast(u8::from(*flag).to_string(), data_type).ok()
            }
            Value::Bool(flag) if is_scalar => Some(if *flag { "True" } else { "False" }.into()),
            Value::Number(number) if is_scalar => cast(number.to_string(), data_type).ok(),
            _ => None,
        });
    conformed.ok_or_else(|| {
        Problem::new(format!("a column of type {data_type} cannot hold it"))
            .fix("give a value of that type, or remove it to get null")
    })
}

pub(super) struct Skipping {
    inner: Arc<dyn Generator>,
    description: Description,
    when: Option<Condition>,
    /// The inputs whose skipping skips this column too.
    follows: Vec<String>,
    propagates: bool,
    stand_ins: Generated,
}

impl Skipping {
    pub(super) fn new(
        inner: Arc<dyn Generator>,
        rule: Option<SkipRule>,
        follows: Vec<String>,
        propagates: bool,
    ) -> Self {
        let mut description = inner.description().clone();
        rule.iter().for_each(|rule| rule.declare(&mut description));
        let (when, value) = rule.map(|rule| (rule.when, rule.value)).unzip();
        let values = value.into_iter().chain(std::iter::repeat(Value::Null));
        let stand_ins = values
            .take(description.outputs.len())
            .collect::<Generated>()
            .skipped();
        Self {
            inner,
            description,
            when,
            follows,
            propagates,
            stand_ins,
        }
    }

    /// A condition that fails for want of a skipped cell passes that skip on.
    fn skips(&self, cell: Cell<'_>) -> Result<bool, Failure> {
        let was_skipped = |column: &String| cell.was_skipped(column);
        if self.follows.iter().any(was_skipped) {
            return Ok(true);
        }
        let Some(when) = &self.when else {
            return Ok(false);
        };
        when.holds(cell).or_else(|failure| {
            match self.propagates && when.variables().any(was_skipped) {
                true => Ok(true),
                false => Err(Failure {
                    message: format!("skip.when: {failure}"),
                    ..failure
                }),
            }
        })
    }
}

impl Generator for Skipping {
    fn description(&self) -> &Description {
        &self.description
    }

    fn scheduling_metadata(&self) -> Result<Option<SchedulingMetadata>, SchedulingMetadataError> {
        self.inner.scheduling_metadata()
    }

    fn sandbox_memory(&self) -> u64 {
        self.inner.sandbox_memory()
    }

    fn start(&self) -> BoxFuture<'_, Result<(), Problem>> {
        self.inner.start()
    }

    fn wind_down(&self) -> bool {
        self.inner.wind_down()
    }

    fn prompt_parts(&self, batch: &Batch) -> Vec<PromptPart> {
        self.inner.prompt_parts(batch)
    }

    fn tool_definitions(&self) -> Option<Value> {
        self.inner.tool_definitions()
    }

    fn generate(&self, batch: Batch) -> BoxFuture<'_, Vec<CellResult>> {
        async move {
            let skipped: Vec<_> = batch.cells().map(|cell| self.skips(cell)).collect();
            let mut generated = Vec::new().into_iter();
            if skipped.contains(&Ok(false)) {
                let wanted = (0..skipped.len()).filter(|&index| skipped[index] == Ok(false));
                generated = self.inner.generate(batch.subset(wanted)).await.into_iter();
            }
            let result = |skipped| match skipped {
                Ok(true) => Some(Ok(self.stand_ins.clone())),
                Ok(false) => generated.next(),
                Err(failure) => Some(Err(failure)),
            };
            skipped.into_iter().map_while(result).collect()
        }
        .boxed()
    }
}
