//! Never paying twice and losing nothing, with the real binary and a provider that counts.

mod edits;
mod exact;
mod faults;
mod losses;
mod moves;
mod stops;
mod stored;
mod validators;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{Request, Scratch, Server};

pub(crate) const CAP: usize = 4;

pub(crate) fn llm(name: &str, prompt: &str) -> Value {
    json!({"name": name, "column_type": "llm-text", "model_alias": "writer", "prompt": prompt})
}

/// Two calls a row, whose prompts are `Ask ID CODE` and `Check ANSWER`. `ID` is the row's number.
pub(crate) fn job() -> Value {
    json!({
        "model_configs": [{"alias": "writer", "model": "m", "provider": "local", "skip_health_check": true,
                           "inference_parameters": {"max_parallel_requests": CAP}}],
        "seed_config": {"source": {"seed_type": "local", "path": "seeds.csv"}},
        "columns": [
            {"name": "code", "column_type": "sampler", "sampler_type": "uuid", "params": {"prefix": "c"}},
            llm("answer", "Ask {{ id }} {{ code }}"),
            llm("check", "Check {{ answer }}"),
        ],
    })
}

/// Holds `job.json`, its seed file, and `run.json` for batches of eight rows.
pub(crate) fn scratch_for(server: &Server, job: &Value) -> Scratch {
    let scratch = Scratch::with_provider(server);
    scratch.write("job.json", job.to_string());
    scratch.write(
        "run.json",
        json!({"buffer_size": 8, "otel_metrics_port": null, "max_conversation_restarts": 0})
            .to_string(),
    );
    scratch.write(
        "seeds.csv",
        (0..1000).fold("id\n".to_owned(), |csv, id| format!("{csv}{id}\n")),
    );
    scratch
}

pub(crate) fn create(arguments: &str) -> String {
    format!("create job.json -c run.json {arguments}")
}

/// The seed record that a prompt of [`job`] is about.
pub(crate) fn id_in(request: &Request) -> u64 {
    request
        .prompt()
        .split(' ')
        .find_map(|word| word.parse().ok())
        .unwrap()
}

/// The files that hold a dataset's rows, by their path in it.
pub(crate) fn row_files(scratch: &Scratch, name: &str) -> BTreeMap<PathBuf, Vec<u8>> {
    let folder = scratch.path("artifacts").join(name);
    let files = walkdir::WalkDir::new(&folder)
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    let wanted = files.filter(|path| {
        path.ends_with("dropped_rows.jsonl")
            || path
                .extension()
                .is_some_and(|end| end == "parquet" || end == "png")
    });
    wanted
        .map(|path| {
            (
                path.strip_prefix(&folder).unwrap().into(),
                fs::read(path).unwrap(),
            )
        })
        .collect()
}

pub(crate) fn metadata(scratch: &Scratch, name: &str) -> Value {
    scratch.json(&format!("artifacts/{name}/metadata.json"))
}

#[track_caller]
pub(crate) fn assert_same_dataset(scratch: &Scratch, name: &str, other: &str) {
    assert!(
        row_files(scratch, name) == row_files(scratch, other),
        "{name} and {other} have different rows"
    );
    for key in [
        "status",
        "actual_num_records",
        "drop_reasons",
        "dropped_rows",
        "file_paths",
        "column_statistics",
    ] {
        assert_eq!(
            metadata(scratch, name)[key],
            metadata(scratch, other)[key],
            "{key}"
        );
    }
}

pub(crate) fn spawn(scratch: &Scratch, arguments: &str) -> Child {
    scratch
        .command(arguments)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

pub(crate) fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

/// The prompts that arrive while `action` runs.
fn prompts_during<T>(server: &Server, action: impl FnOnce() -> T) -> Vec<String> {
    let before = server.requests().len();
    action();
    server.requests()[before..]
        .iter()
        .map(Request::prompt)
        .collect()
}
