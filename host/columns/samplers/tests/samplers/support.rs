use std::path::Path;
use std::sync::Arc;

use chrono::NaiveDate;
use serde_json::{Value, json};
use warpline_config::RunConfig;
use warpline_core::{
    Batch, ColumnScope, ColumnSpec, ColumnType, DataType, Failure, Generator, JobContext, Offline,
    Problem, ResolvedInput, RowKey, RowTable, RunInfo,
};
use warpline_samplers::Samplers;

pub(crate) const TODAY: NaiveDate = NaiveDate::from_ymd_opt(2024, 2, 29).unwrap();

pub(crate) fn sampler(name: &str, sampler_type: &str, params: Value) -> ColumnSpec {
    ColumnSpec {
        name: name.into(),
        column_type: "sampler".into(),
        config: [
            ("sampler_type".into(), sampler_type.into()),
            ("params".into(), params),
        ]
        .into_iter()
        .collect(),
    }
}

pub(crate) fn with(mut column: ColumnSpec, key: &str, value: Value) -> ColumnSpec {
    column.config.insert(key.into(), value);
    column
}

/// Sampler columns, listed in dependency order.
pub(crate) struct Job(Vec<Arc<dyn Generator>>);

impl Job {
    pub(crate) fn new(columns: &[ColumnSpec]) -> Result<Self, Problem> {
        Self::constrained(columns, json!(null))
    }

    pub(crate) fn constrained(columns: &[ColumnSpec], constraints: Value) -> Result<Self, Problem> {
        let samplers = Samplers::new(columns, &constraints)?;
        let job = JobContext {
            earlier_outputs: &[],
            columns,
            models: &[],
            tool_sets: &[],
            run_config: &RunConfig::default(),
            folder: Path::new(""),
            media_folders: &[],
        };
        let columns = columns
            .iter()
            .filter(|column| column.column_type == "sampler");
        columns
            .map(|column| samplers.build(column, &job))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// The cells of every column, by row. Each is checked against its declared type.
    pub(crate) fn try_rows(
        &self,
        numbers: impl Iterator<Item = u64>,
    ) -> Result<Vec<Vec<Value>>, Failure> {
        let ids: Vec<RowKey> = numbers.map(RowKey::first_draw).collect();
        let mut rows = vec![Vec::new(); ids.len()];
        let outputs = self
            .0
            .iter()
            .flat_map(|generator| &generator.description().outputs);
        let names: Vec<&String> = outputs.map(|output| &output.field().name).collect();
        let index = |name: &String| names.iter().position(|known| *known == name).unwrap();
        let table = Arc::new(RowTable::new(ids, names.len()));
        let run = Arc::new(RunInfo {
            seed: 7,
            date: TODAY,
            ..RunInfo::default()
        });
        for generator in &self.0 {
            let description = generator.description();
            let field = description.outputs[0].field();
            let inputs = description.inputs.iter().map(|input| {
                (
                    input.column.clone(),
                    ResolvedInput {
                        position: index(&input.column),
                        data_type: DataType::Json,
                    },
                )
            });
            let scope = ColumnScope::new(&field.name, run.clone(), inputs);
            let batch = Batch::new(
                scope.into(),
                table.clone(),
                (0..rows.len() as u32).collect(),
                Arc::new(Offline),
            );
            for (slot, result) in futures::executor::block_on(generator.generate(batch))
                .into_iter()
                .enumerate()
            {
                let generated = result?;
                let value = &generated.values()[0];
                assert_eq!(field.data_type.conform(value.clone()).as_ref(), Ok(value));
                rows[slot].push(value.clone());
                table.fill(slot, index(&field.name), generated);
            }
        }
        Ok(rows)
    }

    pub(crate) fn rows(&self, count: u64) -> Vec<Vec<Value>> {
        self.try_rows(0..count).unwrap()
    }
}

pub(crate) fn draw(column: ColumnSpec, count: u64) -> Vec<Value> {
    Job::new(&[column]).unwrap().rows(count).concat()
}

/// The different values, as JSON text in order.
pub(crate) fn distinct<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    let texts: std::collections::BTreeSet<String> =
        values.into_iter().map(Value::to_string).collect();
    Vec::from_iter(texts).join(" ")
}

/// Fails if the share of `values` that pass `test` is over four standard errors from `chance`.
#[track_caller]
pub(crate) fn assert_share(
    values: &[Value],
    test: impl Fn(&Value) -> bool,
    chance: f64,
    what: &str,
) {
    let count = values.len() as f64;
    let share = values.iter().filter(|value| test(value)).count() as f64 / count;
    let tolerance = 4.0 * (chance * (1.0 - chance) / count).sqrt();
    assert!(
        (share - chance).abs() <= tolerance,
        "{what}: {share} instead of {chance}"
    );
}

#[track_caller]
pub(crate) fn assert_refused(job: Result<Job, Problem>, parts: &[&str]) {
    let text = job
        .err()
        .unwrap_or_else(|| panic!("accepted, instead of {parts:?}"))
        .to_string();
    assert!(
        parts.iter().all(|part| text.contains(part)),
        "{text:?} lacks one of {parts:?}"
    );
}
