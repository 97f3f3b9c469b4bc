//! `builder_config.json`, which is all that says what job made a dataset under earlier rules.

use std::fs;
use std::path::Path;

use serde_json::{Map, Value};

use crate::{layout, replacement};

/// Keys whose values may change without an edit: pace, price, and what holds addresses or secrets.
const FREE_KEYS: [&str; 10] = [
    "max_parallel_requests",
    "requests_per_minute",
    "tokens_per_minute",
    "timeout",
    "skip_health_check",
    "batch",
    "price",
    "generation_type",
    "validator_params",
    "extra_body",
];

pub(crate) fn read(folder: &Path) -> Option<Value> {
    serde_json::from_slice(&fs::read(folder.join(layout::BUILDER_CONFIG)).ok()?).ok()
}

/// The dataset's job and then that of its unfinished replacement, where they are readable.
pub(crate) fn read_all(folder: &Path) -> Vec<Value> {
    let jobs = [read(folder), read(&replacement::folder_for(folder))];
    jobs.into_iter().flatten().collect()
}

/// One of the job's lists, such as its `steps`.
pub fn section<'a>(job: &'a Value, name: &str) -> &'a [Value] {
    job["data_designer"][name]
        .as_array()
        .map_or(&[], Vec::as_slice)
}

/// The job's own, and those of its steps.
pub fn columns(job: &Value) -> impl Iterator<Item = &Value> {
    let of_steps = section(job, "steps")
        .iter()
        .filter_map(|step| step["columns"].as_array());
    section(job, "columns").iter().chain(of_steps.flatten())
}

/// How `new` differs from the stored job that is most like it. It serves where fingerprints cannot,
/// because another release computed them.
pub(crate) fn edits(folder: &Path, new: &Value) -> Vec<String> {
    let edits = read_all(folder).into_iter().map(|old| compare(&old, new));
    edits.min_by_key(Vec::len).unwrap_or_default()
}

/// Whether `new` is the job that made the dataset itself, as far as that is known.
pub(crate) fn is_unedited(folder: &Path, new: &Value) -> bool {
    let jobs = read_all(folder);
    jobs.first().is_none_or(|old| compare(old, new).is_empty())
}

/// The columns of `new` that the job which made the dataset has too, with the same keys.
pub(crate) fn unedited_columns(folder: &Path, new: &Value) -> Vec<String> {
    let jobs = read_all(folder);
    let old = Vec::from_iter(jobs.first().into_iter().flat_map(columns));
    let is_known = |column: &&Value| {
        (old.iter()).any(|it| it["name"] == column["name"] && !differs(it, column))
    };
    let names = columns(new)
        .filter(is_known)
        .filter_map(|column| column["name"].as_str());
    names.map(Into::into).collect()
}

fn compare(old: &Value, new: &Value) -> Vec<String> {
    let [before, after] = [old, new].map(|job| Value::from(section(job, "steps")));
    let mut edits = Vec::from_iter(differs(&before, &after).then(|| "the steps changed".into()));
    for (list, key) in [
        ("columns", "name"),
        ("processors", "name"),
        ("model_configs", "alias"),
    ] {
        let (before, after) = (section(old, list), section(new, list));
        let namesake = |entries: &[Value], entry: &Value| {
            entries.iter().position(|other| other[key] == entry[key])
        };
        let mut report = |entry: &Value, what: &str| {
            edits.extend(entry[key].as_str().map(|name| format!("`{name}` {what}")));
        };
        for entry in after {
            match namesake(before, entry) {
                None => report(entry, "was added"),
                Some(at) if differs(&before[at], entry) => report(entry, "changed"),
                Some(_) => {}
            }
        }
        for entry in before {
            if namesake(after, entry).is_none() {
                report(entry, "was removed");
            }
        }
    }
    edits
}

/// Releases store one job differently: YAML's `3.10` or `NO` may be text or not, as a value and as a
/// key, and more of a secret or an address may be left out. None of that is an edit.
fn differs(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(before), Value::Object(after)) => {
            let changed =
                |(key, old): (&String, &Value)| after.get(key).is_some_and(|new| differs(old, new));
            counted(before).any(changed) || set_only_in(before, after) != set_only_in(after, before)
        }
        (Value::Array(before), Value::Array(after)) => {
            before.len() != after.len() || before.iter().zip(after).any(|(a, b)| differs(a, b))
        }
        (Value::String(before), Value::String(_)) => {
            let is_address = before.contains("://") && !before.contains(char::is_whitespace);
            !is_address && old != new
        }
        (Value::Number(before), Value::Number(after)) => before.as_f64() != after.as_f64(),
        (Value::Bool(before), Value::Bool(after)) => before != after,
        _ => false,
    }
}

fn counted(object: &Map<String, Value>) -> impl Iterator<Item = (&String, &Value)> {
    let entries = object.iter();
    entries.filter(|(key, _)| !FREE_KEYS.contains(&key.as_str()))
}

/// How many keys of `object` set something and are not in `other`.
fn set_only_in(object: &Map<String, Value>, other: &Map<String, Value>) -> usize {
    let is_set = |value: &Value| match value {
        Value::Object(inner) => set_only_in(inner, &Map::new()) > 0,
        value => !value.is_null(),
    };
    let lone = counted(object).filter(|(key, value)| !other.contains_key(*key) && is_set(value));
    lone.count()
}
