//! What the job that made a dataset adds to its rows: which columns are code, and what each step does.

use serde::Deserialize;
use serde_json::{Map, Value};
use warpline_core::{RowKey, StepKind};
use warpline_store::{Snapshot, stored_job};

use crate::shown::{CodeColumns, Entry};

/// The keys of an [`explained`] line that name a row, and so have no distribution worth drawing.
pub(crate) const ROW_KEYS: [&str; 2] = ["row", "duplicate of"];

pub(crate) fn code_columns(dataset: &Snapshot) -> CodeColumns {
    let code = |column: &Value| {
        let [name, language] = ["name", "code_lang"].map(|key| column[key].as_str());
        Some((name?.into(), language?.into()))
    };
    stored_job::columns(&dataset.job).filter_map(code).collect()
}

/// The settings of a step in the job, such as a `keep`'s condition. Null for step 0 and the processors.
fn settings(dataset: &Snapshot, step: usize, kind: StepKind) -> &Value {
    let steps = stored_job::section(&dataset.job, "steps");
    let found = step.checked_sub(1).and_then(|index| steps.get(index));
    found.map_or(&Value::Null, |found| &found[kind.to_string()])
}

/// What a step does, on one line.
pub(crate) fn step_summary(dataset: &Snapshot, step: usize, kind: StepKind) -> String {
    const CHARS: usize = 300;
    let names = |entries: &[Value]| {
        Vec::from_iter(entries.iter().filter_map(|it| it["name"].as_str())).join(", ")
    };
    match settings(dataset, step, kind) {
        _ if step == 0 => names(stored_job::section(&dataset.job, "columns")),
        Value::Null => names(stored_job::section(&dataset.job, "processors")),
        Value::Array(columns) => names(columns),
        Value::Object(keys) => {
            let keys = Entry::all(
                keys.iter().filter(|it| !it.1.is_null()),
                &CodeColumns::new(),
            );
            let keys = (keys.iter()).map(|it| format!("{}: {}", it.name, it.value.brief(CHARS)));
            Vec::from_iter(keys).join(", ")
        }
        Value::String(condition) => condition.clone(),
        other => other.to_string(),
    }
}

/// A line of `dropped_rows.jsonl` or `filtered_rows.jsonl`, as a row that says why it is there.
pub(crate) fn explained(dataset: &Snapshot, mut line: Value) -> Value {
    let row_name = |key: &Value| {
        RowKey::deserialize(key)
            .ok()
            .map(|it| it.to_string().into())
    };
    let step = (line["step"].as_u64()).and_then(|step| dataset.funnel.get(step as usize));
    let original = row_name(&line["duplicate_of"]);
    let filtered_by = step.filter(|_| line["reason"].is_null());
    let reason = filtered_by.map(|step| match step.kind {
        StepKind::Keep => "condition not met",
        StepKind::Distinct => "duplicate",
        _ => "nothing to expand",
    });
    let condition = filtered_by.filter(|step| step.kind == StepKind::Keep);
    let told = [
        (ROW_KEYS[0], row_name(&line)),
        ("draw", line.get("draw").filter(|it| *it != 0).cloned()),
        ("step", step.map(|it| it.name().into())),
        ("reason", reason.map(Value::from)),
        (
            "condition",
            condition.map(|it| settings(dataset, it.step, it.kind).clone()),
        ),
        (ROW_KEYS[1], original),
    ];
    let kept = ["reason", "column", "message", "replaced", "tokens", "cells"]
        .map(|key| (key, line.get_mut(key).map(Value::take)));
    let members = told.into_iter().chain(kept);
    Map::from_iter(members.filter_map(|(key, value)| Some((key.into(), value?)))).into()
}
