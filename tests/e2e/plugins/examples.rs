//! The examples, each with its own job.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::{copy_plugin, with_tools};
use crate::support::{Reply, Scratch, Server, repository};

fn copy_example(scratch: &Scratch, path: &str) {
    let source = repository().join("examples").join(path);
    scratch.write(source.file_name().unwrap(), fs::read(&source).unwrap());
}

#[test]
fn the_main_job_hides_details_from_the_model_and_pyarrow_reads_it() {
    let server = Server::start(|request| {
        let is_critique = request.body.to_string().contains("Review the draft");
        Reply::text(if is_critique {
            r#"{"advice": "Be warmer.", "approved": false}"#
        } else {
            "Thank you."
        })
    });
    let scratch = Scratch::with_provider(&server);
    for name in ["redact", "refine"] {
        copy_plugin(&scratch, name);
    }
    for file in ["job.yaml", "tickets.csv", "mock.yaml", "server.yaml"] {
        copy_example(&scratch, &format!("demo/{file}"));
    }
    scratch
        .run("validate job.yaml --providers server.yaml")
        .exits(0);
    scratch
        .run("create job.yaml -n 8 -d mocked --providers mock.yaml")
        .exits(0);
    scratch.run("create job.yaml -n 8").exits(0);

    let read = "import json, pyarrow.parquet as p; \
                print(json.dumps(p.read_table('artifacts/dataset/parquet-files').to_pylist()))";
    let table = with_tools(Command::new("python").args(["-c", read]), scratch.path("")).exits(0);
    let rows: Vec<Value> = serde_json::from_str(&table.stdout).unwrap();
    assert_eq!(rows.len(), 8);
    assert_eq!(
        rows[0],
        json!({
            "ticket": 101,
            "topic": "repair",
            "clean": "My rear brake squeals in the rain. Can you call me on [PHONE] to book a check?",
            "clean__count": 1,
            "subject": "Thank you.",
            "reply": "Thank you.",
            "reply__critiques": ["Be warmer.", "Be warmer."],
        })
    );
    for sent in server.requests().iter().map(|sent| sent.body.to_string()) {
        assert!(
            !sent.contains("555-0134") && !sent.contains("@example"),
            "{sent}"
        );
    }
}

fn run_example(name: &str, rows: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.copy_folder(&format!("examples/plugins/{name}"));
    copy_plugin(&scratch, name);
    scratch
        .run(&format!("create job.yaml -n {rows} -f jsonl"))
        .exits(0);
    scratch
}

fn rows_of_example(name: &str) -> Vec<Value> {
    let rows = run_example(name, "5").jsonl("artifacts/dataset/dataset.jsonl");
    assert_eq!(rows.len(), 5);
    rows
}

#[test]
fn the_python_example_votes() {
    for row in rows_of_example("vote") {
        assert!(["glad", "neutral", "cross"].contains(&row["mood"].as_str().unwrap()));
        assert!((0.4..=1.0).contains(&row["mood__agreement"].as_f64().unwrap()));
    }
}

#[test]
fn the_javascript_example_paraphrases() {
    for row in rows_of_example("paraphrase") {
        assert_ne!(row["reworded"].as_str().unwrap(), row["question"]);
        assert!(row["reworded__similarity"].as_f64().unwrap().abs() <= 1.0 + 1e-9);
    }
}

#[test]
fn the_reader_turns_each_archive_into_its_new_questions() {
    let rows = run_example("mail-reader", "all").jsonl("artifacts/dataset/exports/sft/train.jsonl");
    let questions = Vec::from_iter(rows.iter().map(|row| &row["messages"][0]["content"]));
    let expected = [
        "How often should I oil my chain if I ride every day?",
        "My disc brakes squeal whenever it rains. What can I do?\nFrom cold it is worst.",
        "I am 176 cm tall. Is Größe 54 the right frame for me?",
    ];
    assert_eq!(questions, expected);
}

#[test]
fn the_agents_trace_is_exported_with_its_tools() {
    let rows = run_example("shop-agent", "3").jsonl("artifacts/dataset/exports/sft/train.jsonl");
    assert_eq!(rows.len(), 3);
    for row in rows {
        let roles = row["messages"]
            .as_array()
            .unwrap()
            .iter()
            .map(|message| &message["role"]);
        assert_eq!(
            Vec::from_iter(roles),
            ["system", "user", "assistant", "tool", "assistant"]
        );
        assert_eq!(row["messages"][3]["name"], "search_stock");
        assert_eq!(row["tools"][0]["function"]["name"], "search_stock");
    }
}
