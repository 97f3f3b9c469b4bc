//! A plugin that stays within each limit of a row still cannot harm a run.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};

use super::copy_plugin;
use crate::support::{Finished, Reply, Scratch, Server};

/// A job in which the probe does `act` for every row. `entry` has the plugin's keys other than its path.
fn write_job(scratch: &Scratch, mut entry: Value, act: Value, by_batch: bool) {
    copy_plugin(scratch, "probe");
    entry["path"] = "probe.wasm".into();
    let act = act.as_str().map_or(act.to_string(), Into::into);
    let parameters = json!({"max_tokens": 50});
    let job = json!({
        "plugins": [entry],
        "model_configs": [{"alias": "chat", "model": "m", "provider": "local", "skip_health_check": true, "inference_parameters": parameters}],
        "columns": [
            {"name": "act", "column_type": "sampler", "sampler_type": "category", "params": {"values": [act]}},
            {"name": "v", "column_type": "probe", "batch": by_batch, "aliases": if scratch.path("home/model_providers.yaml").exists() { &["chat"][..] } else { &[] }},
        ],
    });
    scratch.write("job.json", job.to_string());
}

#[test]
fn calls_are_counted_over_all_tries_and_none_passes_the_jobs_max_tokens() {
    let server = Server::echo();
    let scratch = Scratch::with_provider(&server);
    write_job(
        &scratch,
        json!({"limits": {"calls_per_row": 5}}),
        json!({"spend": [3, 9000]}),
        false,
    );
    scratch.run("create job.json -n 1").says("calls_per_row: 5");
    let sent = server.requests();
    assert_eq!(sent.len(), 5);
    assert!(sent.iter().all(|request| request.body["max_tokens"] == 50));

    write_job(
        &scratch,
        json!({"limits": {"calls_per_row": 1}}),
        json!({"spend": [1, 20]}),
        false,
    );
    scratch.run("create job.json -n 1 -d fewer");
    assert_eq!(server.requests()[5].body["max_tokens"], 20);
}

#[test]
fn a_batch_that_always_spins_stops_the_run_after_a_few_rows() {
    let scratch = Scratch::new();
    write_job(
        &scratch,
        json!({"limits": {"cpu_seconds": 0.05}}),
        json!("spin"),
        true,
    );
    scratch.write("run.yaml", "non_inference_max_parallel_workers: 4");
    let failed = scratch
        .run("create job.json -n 5000 -c run.yaml --trace")
        .exits(1)
        .says("cpu_seconds: 0.05");
    let events = scratch.read("artifacts/dataset/events.jsonl");
    let dropped = events.matches("non_retryable_dropped").count();
    assert!((10..30).contains(&dropped), "{dropped}\n{}", failed.stderr);
}

#[test]
fn a_runs_log_is_bounded_and_its_rows_go_on() {
    let scratch = Scratch::new();
    write_job(
        &scratch,
        json!({"limits": {"run_log_kb": 8}}),
        json!({"say": 1000}),
        false,
    );
    let ran = scratch.run("create job.json -n 200").exits(0);
    assert!((4000..10_000).contains(&ran.stderr.len()), "{}", ran.stderr);
    assert_eq!(ran.stderr.matches("run_log_kb: 8").count(), 1);
}

#[test]
fn a_large_list_is_written_whole() {
    let scratch = Scratch::new();
    write_job(&scratch, json!({}), json!({"zeros": 20_000}), true);
    scratch.run("create job.json -n 3 -f jsonl").exits(0);
    let rows = scratch.jsonl("artifacts/dataset/dataset.jsonl");
    assert!(rows.len() == 3 && rows.iter().all(|row| row["v"] == json!(vec![0; 20_000])));
}

#[test]
fn a_hosts_cap_is_not_the_count_of_local_tasks() {
    let server = Server::start(|_| Reply::text("").after(Duration::from_secs(600)));
    let (scratch, url) = (Scratch::new(), server.endpoint());
    let host = url.split('/').nth(2).unwrap();
    write_job(
        &scratch,
        json!({"grants": {"hosts": [{"host": host}]}}),
        json!({"http": ["GET", url]}),
        false,
    );
    scratch
        .run("create job.json -n 100")
        .exits(1)
        .says("consent")
        .says(host);
    scratch.write("run.yaml", "non_inference_max_parallel_workers: 2");
    let mut run = scratch
        .command("create job.json -n 100 -c run.yaml --trust")
        .spawn()
        .unwrap();
    server.wait_for(16);
    run.kill().unwrap();
    run.wait().unwrap();
    assert_eq!(server.requests().len(), 16);
}

#[test]
fn a_changed_granted_file_is_an_edit() {
    let scratch = Scratch::new();
    write_job(
        &scratch,
        json!({"grants": {"folders": {"f": "."}}}),
        json!({"read": "/f/word"}),
        false,
    );
    scratch.write("run.yaml", "buffer_size: 2");
    let run = |word: &str, arguments: &str| {
        scratch.write("word", word);
        scratch.run(&format!("create job.json -c run.yaml -f jsonl {arguments}"))
    };
    run("old", "-n 2").exits(0);
    run("old", "-n 4 -r always").exits(0);
    run("new", "-n 6 -r always").exits(1);
    run("new", "-n 6 -r if_possible").exits(0);
    let rows = scratch.jsonl("artifacts/dataset/dataset.jsonl");
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["v"])), ["new"; 6]);
}

#[test]
fn damaged_compiled_code_is_compiled_again() {
    let scratch = Scratch::new();
    copy_plugin(&scratch, "word-count");
    scratch.write("samples.jsonl", r#"{"note": "two words"}"#);
    let test = || {
        let mut command =
            scratch.command(r#"plugin test word-count.wasm --config '{"source": "note"}'"#);
        let ran = command
            .env("XDG_CACHE_HOME", scratch.path("cache"))
            .output()
            .unwrap();
        Finished::from(ran).exits(0).says(r#"{"value":2}"#);
    };
    test();
    for file in fs::read_dir(scratch.path("cache/warpline/compiled"))
        .unwrap()
        .flatten()
    {
        let mut code = fs::read(file.path()).unwrap();
        let quarter = code.len() / 4;
        code[quarter..2 * quarter].fill(0);
        fs::write(file.path(), code).unwrap();
    }
    test();
}

#[test]
fn compiling_is_stopped_at_its_limits() {
    // Each component instantiates the one before it twice, so the compiler's work doubles at each level.
    let twice = |level| {
        format!(
            "(component $c{} (instance (instantiate $c{level})) (instance (instantiate $c{level})))",
            level + 1
        )
    };
    let levels = String::from_iter((0..40).map(twice));
    let first = "(component $c0 (core module $m (func)) (core instance (instantiate $m)))";
    let scratch = Scratch::new();
    scratch.write(
        "costly.wasm",
        wat::parse_str(format!(
            "(component {first} {levels} (instance (instantiate $c40)))"
        ))
        .unwrap(),
    );
    for (limits, words) in [
        (
            json!({"compile_memory_mb": 100}),
            "`compile_memory_mb: 100`",
        ),
        (
            json!({"compile_seconds": 1, "compile_memory_mb": 4000}),
            "`compile_seconds: 1`",
        ),
    ] {
        let job = json!({"plugins": [{"path": "costly.wasm", "limits": limits}], "columns": [{"name": "v", "column_type": "costly"}]});
        scratch.write("job.json", job.to_string());
        scratch
            .run("validate job.json")
            .exits(1)
            .says("costly.wasm")
            .says(words);
    }
}
