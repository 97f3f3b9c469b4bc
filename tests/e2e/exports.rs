//! `warpline export`.

use std::fs;

use serde_json::json;

use crate::support::{Reply, Scratch, Server};

/// Each row's answer is a formula, which a processor repeats.
fn formulas() -> (Server, Scratch) {
    let server = Server::start(|_| Reply::text("=1+1"));
    let scratch = Scratch::with_provider(&server);
    let job = json!({
        "model_configs": [{"alias": "m", "model": "m", "provider": "local", "skip_health_check": true}],
        "columns": [{"name": "a", "column_type": "llm-text", "model_alias": "m", "prompt": "Hi"}],
        "processors": [{"name": "chat", "processor_type": "schema_transform", "template": {"said": "{{ a }}"}}],
    });
    scratch.write("job.json", job.to_string());
    (server, scratch)
}

#[test]
fn export_needs_no_job_asks_nothing_and_keeps_the_record() {
    let (server, scratch) = formulas();
    scratch.run("create job.json -n 2").exits(0);
    fs::remove_file(scratch.path("job.json")).unwrap();
    let read = |name: &str| scratch.read(&format!("artifacts/dataset/{name}"));
    let record = || ["metadata.json", "telemetry.json", "dropped_rows.jsonl"].map(read);
    let before = record();

    scratch
        .run("export artifacts/dataset -f csv")
        .exits(0)
        .says("guards 4 cells")
        .says("Exported 2 of 2 rows");
    assert_eq!(read("dataset.csv"), "a\n'=1+1\n'=1+1\n");
    assert_eq!(read("dataset.chat.csv"), "said\n'=1+1\n'=1+1\n");
    scratch.run("export artifacts/dataset -f raw-csv").exits(0);
    assert_eq!(read("dataset.csv"), "a\n=1+1\n=1+1\n");
    scratch.run("export artifacts/dataset -f jsonl").exits(0);
    assert_eq!(
        read("dataset.chat.jsonl"),
        "{\"said\":\"=1+1\"}\n".repeat(2)
    );

    assert_eq!((record(), server.requests().len()), (before, 2));
    scratch
        .run("export artifacts -f csv")
        .exits(1)
        .says("not a warpline dataset");
}

#[test]
fn an_unfinished_export_says_so_and_goes_when_the_rows_change() {
    let (_server, scratch) = formulas();
    scratch
        .run("create job.json -n 4 --max-requests 2")
        .exits(4);
    scratch
        .run("export artifacts/dataset -f jsonl")
        .exits(3)
        .says("2 of 4 rows");
    let exports = || {
        ["dataset.jsonl", "dataset.chat.jsonl"]
            .map(|name| scratch.path("artifacts/dataset").join(name).exists())
    };
    assert_eq!(exports(), [true; 2]);
    scratch.run("create job.json -n 4 -r always").exits(0);
    assert_eq!(exports(), [false; 2]);

    scratch.run("export artifacts/dataset -f jsonl").exits(0);
    scratch
        .run("create job.json -n 4 -r if_possible --date 2020-01-01")
        .exits(0);
    assert_eq!(exports(), [false; 2]);
}
