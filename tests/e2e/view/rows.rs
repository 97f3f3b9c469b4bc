//! That the page's server gives the rows that are on disk, however the dataset stands.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Viewing, every_form, one_column_job};
use crate::support::{Reply, Scratch, Server};

const ROWS: &str = "parquet-files";

#[test]
fn pages_searches_and_filters_agree_with_the_export() {
    let scratch = every_form();
    let viewing = Viewing::start(&scratch, "artifacts/dataset");
    let exported = scratch.jsonl("artifacts/dataset/dataset.jsonl");
    assert_eq!(viewing.rows(ROWS, json!({})), exported);

    let score = ["grade", "Clarity", "score"];
    let query = json!({"search": "select 1", "filters": [
        {"path": score, "test": {"is": "1"}},
        {"path": score, "test": {"is": "3"}},
        {"path": ["facts", "tags", null], "test": {"is": "tides"}},
    ]});
    let is_wanted = |row: &Value| {
        row["grade"]["Clarity"]["score"] != "2"
            && row["topic"] == "tides"
            && row["sql"] == "SELECT 1"
    };
    let wanted = Vec::from_iter(exported.into_iter().filter(is_wanted));
    assert!(wanted.len() > 10);
    assert_eq!(viewing.rows(ROWS, query), wanted);

    let funnel = scratch.json("artifacts/dataset/metadata.json")["funnel"].take();
    let steps = viewing.overview()["steps"].take();
    for (step, key) in
        (0..3).flat_map(|step| ["rows_in", "rows_out", "filtered", "failed"].map(|key| (step, key)))
    {
        assert_eq!(steps[step][key], funnel[step][key], "{step} {key}");
    }
    let duplicate = &viewing.rows("filtered_rows.jsonl", json!({}))[0];
    assert_eq!(
        json!([
            duplicate["row"],
            duplicate["reason"],
            duplicate["duplicate of"]
        ]),
        json!(["3", "duplicate", "0"])
    );
}

#[test]
fn every_stored_version_opens() {
    for version in ["v1", "v1-exact", "v2", "v2-steps", "v2-vectors"] {
        let scratch = Scratch::new();
        scratch.copy_folder(&format!("tests/stored/{version}"));
        let viewing = Viewing::start(&scratch, "sample");
        assert_eq!(
            viewing.rows(ROWS, json!({})),
            scratch.jsonl("rows.jsonl"),
            "{version}"
        );
        let dropped = scratch.jsonl("sample/dropped_rows.jsonl").len();
        assert_eq!(viewing.rows("dropped_rows.jsonl", json!({})).len(), dropped);
    }
}

#[test]
fn a_damaged_or_missing_file_is_named_and_spoils_no_other() {
    let scratch = every_form();
    let file = |number| {
        scratch.path(format!(
            "artifacts/dataset/{ROWS}/batch_0000{number}.parquet"
        ))
    };
    let mut flipped = fs::read(file(1)).unwrap();
    flipped[100] ^= 1;
    fs::write(file(1), flipped).unwrap();
    fs::write(file(2), "no Parquet").unwrap();
    fs::remove_file(file(3)).unwrap();
    let viewing = Viewing::start(&scratch, "artifacts/dataset");

    let first_try = viewing.get(r#"rows?{"table":"parquet-files","offset":0}"#);
    assert!(
        first_try
            .text()
            .unwrap()
            .contains("batch_00001.parquet is missing or damaged")
    );
    let mut intact = scratch.jsonl("artifacts/dataset/dataset.jsonl");
    intact.retain(|row| !(16..64).contains(&row["id"].as_u64().unwrap()));
    assert_eq!(viewing.rows(ROWS, json!({})), intact);
    let overview = viewing.overview();
    assert_eq!(overview["tables"][0]["rows"], intact.len());
    assert_eq!(overview["notices"].as_array().unwrap().len(), 3);
    assert_eq!(overview["steps"][0]["rows_in"], 120);
    assert_eq!(viewing.rows("filtered_rows.jsonl", json!({})).len(), 12);
}

#[test]
fn rows_that_another_program_wrote_are_shown_as_they_are() {
    let scratch = Scratch::new();
    scratch.copy_folder("tests/stored/v2");
    scratch.run("export sample -f parquet").exits(0);
    let sample = |name: &str| scratch.path("sample").join(name);
    fs::rename(sample(ROWS), sample("unprocessed-parquet-files")).unwrap();
    fs::create_dir(sample(ROWS)).unwrap();
    fs::rename(
        sample("sample.parquet"),
        sample("parquet-files/batch_00000.parquet"),
    )
    .unwrap();
    let viewing = Viewing::start(&scratch, "sample");

    let written = scratch.jsonl("rows.jsonl");
    assert_eq!(
        viewing.rows("unprocessed-parquet-files", json!({})),
        written
    );
    let processed = viewing.rows(ROWS, json!({}));
    let first_cells = |rows: &[Value]| {
        Vec::from_iter(
            rows.iter()
                .map(|row| row.as_object().unwrap().values().next().cloned()),
        )
    };
    assert_eq!(first_cells(&processed), first_cells(&written));
    assert_eq!(viewing.overview()["notices"], json!([]));
}

#[test]
fn a_killed_runs_dropped_rows_are_shown_and_a_rebuild_is_followed() {
    let server = Server::start(|request| match request.number {
        3 => Reply::error(400, "not this one"),
        10 | 32 => Reply::text("late").after(Duration::from_secs(600)),
        _ => Reply::text(request.prompt()),
    });
    let scratch = Scratch::with_provider(&server);
    let create = "create job.json -n 20 -c run.yaml -r if_possible";
    let start = |requests| {
        let run = scratch
            .command(create)
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        server.wait_for(requests);
        run
    };
    let until = |viewing: &Viewing, standing: &str, rows: u64| loop {
        let overview = viewing.overview();
        if overview["standing"] == standing && overview["tables"][0]["rows"] == rows {
            break overview;
        }
        std::thread::sleep(Duration::from_millis(50));
    };

    one_column_job(&scratch, "Describe");
    let mut run = start(11);
    let viewing = Viewing::start(&scratch, "artifacts/dataset");
    until(&viewing, "running", 9);
    run.kill().unwrap();
    run.wait().unwrap();
    until(&viewing, "killed", 9);
    let dropped = viewing.rows("dropped_rows.jsonl", json!({"search": "not this one"}));
    assert_eq!(json!([dropped.len(), dropped[0]["row"]]), json!([1, "3"]));

    scratch.run(create).exits(0);
    until(&viewing, "complete", 20);
    assert!(viewing.rows("dropped_rows.jsonl", json!({})).is_empty());
    let counted = viewing.ask("charts", &json!({"table": ROWS}));
    assert_eq!(counted["charts"][0]["bars"][0]["count"], 20);

    one_column_job(&scratch, "Praise");
    let mut run = start(33);
    assert!(
        until(&viewing, "running", 10)["notices"]
            .to_string()
            .contains("rebuilding")
    );
    assert_eq!(viewing.rows(ROWS, json!({}))[0]["answer"], "Praise only");
    run.kill().unwrap();
    run.wait().unwrap();
    assert!(
        until(&viewing, "complete", 20)["notices"]
            .to_string()
            .contains("unfinished")
    );
    let counted = viewing.ask("charts", &json!({"table": ROWS}));
    assert_eq!(counted["charts"][1]["bars"][0]["label"], "Describe only");
}

#[test]
fn a_long_ledger_is_read_in_pieces_with_every_line_once() {
    let scratch = Scratch::new();
    let job = json!({
        "columns": [
            {"name": "id", "column_type": "sampler", "sampler_type": "uuid", "params": {}},
            {"name": "text", "column_type": "expression", "expr": "{{ ([id] * 1000) | join }}"},
        ],
        "steps": [{"keep": "{{ id == 'none' }}"}],
    });
    scratch.write("job.json", job.to_string());
    scratch.run("create job.json -n 150").exits(0);
    let viewing = Viewing::start(&scratch, "artifacts/dataset");
    let rows = viewing.rows("filtered_rows.jsonl", json!({}));
    let numbers = rows
        .iter()
        .map(|row| row["row"].as_str().unwrap().parse::<u64>().unwrap());
    assert!(numbers.eq(0..150));
    assert!(scratch.read("artifacts/dataset/filtered_rows.jsonl").len() > 4 << 20);
}
