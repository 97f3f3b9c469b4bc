//! The sample jobs of tests/jobs, against what Data Designer made of them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Reply, Request, Scratch, Server, repository};

/// Each job file, with its record of Data Designer's columns.
fn samples() -> Vec<(PathBuf, Value)> {
    let files = fs::read_dir(repository().join("tests/jobs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let with_record = |job: PathBuf| {
        let record = fs::read_to_string(job.with_extension("expected.json")).ok()?;
        Some((job, serde_json::from_str(&record).unwrap()))
    };
    let samples: Vec<_> = files.filter_map(with_record).collect();
    assert_eq!(samples.len(), 18);
    samples
}

/// Answers in the form that each kind of column asks for, and alike for like requests.
fn oblige(request: &Request) -> Reply {
    if request.path.ends_with("/embeddings") {
        return Reply::json(
            200,
            json!({"data": [{"index": 0, "embedding": [0.25, 0.5, -1.0]}]}),
        );
    }
    let prompt = request.prompt();
    let schema = prompt.rsplit("<response_schema>").find_map(|rest| {
        serde_json::Deserializer::from_str(rest)
            .into_iter::<Value>()
            .next()?
            .ok()
    });
    let language = prompt
        .split("```")
        .skip(1)
        .map(|rest| rest.split(|c: char| !c.is_alphabetic()).next().unwrap())
        .find(|tag| !tag.is_empty());
    let content = match (schema, language) {
        (Some(schema), _) => instance(&schema, &schema).to_string(),
        (_, Some("sql")) => "```sql\nSELECT 1;\n```".into(),
        (_, Some(language)) => format!("```{language}\nprint(1)\n```"),
        _ => format!("Re: {prompt}"),
    };
    let message = json!({"role": "assistant", "content": content, "reasoning_content": "Easy."});
    Reply::json(
        200,
        json!({"choices": [{"message": message, "finish_reason": "stop"}]}),
    )
}

fn instance(schema: &Value, root: &Value) -> Value {
    let referred = schema["$ref"]
        .as_str()
        .and_then(|reference| root.pointer(&reference[1..]));
    if let Some(inner) = referred.or(schema["anyOf"].get(0)) {
        return instance(inner, root);
    }
    match (schema["enum"].get(0), schema["type"].as_str()) {
        (Some(first), _) => first.clone(),
        (_, Some("string")) => "some text".into(),
        (_, Some("boolean")) => true.into(),
        (_, Some("integer" | "number")) => schema.get("minimum").cloned().unwrap_or(1.into()),
        (_, Some("array")) => vec![
            instance(&schema["items"], root);
            schema["minItems"].as_u64().unwrap_or(1) as usize
        ]
        .into(),
        _ => schema["properties"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, inner)| (name, instance(inner, root)))
            .collect(),
    }
}

fn kind(value: &Value) -> Option<&'static str> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    })
}

fn create(scratch: &Scratch, job: &Path, flags: &str) {
    scratch
        .run_on(&format!("create -n 12 -f jsonl {flags}"), job)
        .exits(0);
}

#[test]
fn each_gives_the_columns_and_types_that_data_designer_gave() {
    let server = Server::start(oblige);
    for (job, mut expected) in samples() {
        // Data Designer makes booleans of this seed column's `yes` and `no`, which stay as typed here.
        if let Some(kind) = expected.pointer_mut("/columns/sea_view") {
            *kind = "string".into();
        }
        let scratch = Scratch::with_provider(&server);
        create(&scratch, &job, "--seed 1");
        let rows = scratch.jsonl("artifacts/dataset/dataset.jsonl");
        let mut columns: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        for (name, value) in rows.iter().flat_map(|row| row.as_object().unwrap()) {
            columns.entry(name).or_default().extend(kind(value));
        }
        let columns: BTreeMap<_, _> = columns
            .into_iter()
            .map(|(name, kinds)| (name, Vec::from_iter(kinds).join(" or ")))
            .collect();
        assert_eq!(
            json!({"rows": rows.len(), "columns": columns}),
            expected,
            "{}",
            job.display()
        );
    }
}

#[test]
fn one_seed_gives_the_same_rows_at_any_buffer_size_and_concurrency() {
    let server = Server::start(|request| {
        oblige(request).after(Duration::from_millis(request.number as u64 * 7 % 5))
    });
    for (job, _) in samples() {
        let scratch = Scratch::with_provider(&server);
        scratch.write(
            "serial.yaml",
            "{buffer_size: 1, max_concurrent_row_groups: 1, max_in_flight_tasks: 1}",
        );
        scratch.write(
            "uneven.yaml",
            "{buffer_size: 5, max_concurrent_row_groups: 3}",
        );
        let rows = |name: &str, flags: &str| {
            create(
                &scratch,
                &job,
                &format!("--seed 7 --date 2026-01-01 -d {name} {flags}"),
            );
            scratch.read(&format!("artifacts/{name}/{name}.jsonl"))
        };
        let whole = rows("whole", "");
        assert_eq!(rows("serial", "-c serial.yaml"), whole, "{}", job.display());
        assert_eq!(rows("uneven", "-c uneven.yaml"), whole, "{}", job.display());
    }
}

#[test]
fn each_fits_the_schema_as_its_dataset_stores_it() {
    let server = Server::start(oblige);
    let scratch = Scratch::with_provider(&server);
    let schema = serde_json::from_str(&scratch.run("schema").exits(0).stdout).unwrap();
    let validator = jsonschema::validator_for(&schema).unwrap();
    for (index, (job, _)) in samples().iter().enumerate() {
        scratch
            .run_on(&format!("create -n 1 -d job{index}"), job)
            .exits(0);
        let stored = scratch.json(&format!("artifacts/job{index}/builder_config.json"));
        for form in [&stored, &stored["data_designer"]] {
            let faults: Vec<_> = validator
                .iter_errors(form)
                .map(|fault| fault.to_string())
                .collect();
            assert!(faults.is_empty(), "{}: {faults:#?}", job.display());
        }
    }
}

#[test]
fn dropped_columns_and_a_transform_get_files_of_their_own() {
    let server = Server::start(oblige);
    let scratch = Scratch::with_provider(&server);
    create(
        &scratch,
        &repository().join("tests/jobs/paint-captions.yaml"),
        "",
    );
    for folder in [
        "parquet-files",
        "dropped-columns-parquet-files",
        "processors-files/chat",
    ] {
        assert!(
            scratch
                .path(format!("artifacts/dataset/{folder}/batch_00000.parquet"))
                .is_file(),
            "{folder}"
        );
    }
}

#[test]
fn the_readmes_job_ends_in_a_training_file() {
    let read = |file| fs::read_to_string(repository().join(file)).unwrap();
    let (job, scratch) = (read("examples/jobs/chats.yaml"), Scratch::new());
    assert!(read("README.md").contains(&job));
    scratch.write("chats.yaml", job);
    scratch.run("create chats.yaml -n 100 -f jsonl").exits(0);
    let rows = scratch.jsonl("artifacts/dataset/exports/sft/train.jsonl");
    assert!(rows.len() > 50);
    assert_eq!(rows[0]["messages"][1]["role"], "assistant");
}
