//! `warpline explain`, on real runs.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Finished, Reply, Scratch, Server, repository};

const DATASET: &str = "artifacts/dataset";

/// One model column, capped at two requests.
pub(crate) fn job(column: &str, model: &str) -> String {
    let models = json!([{"alias": "writer", "model": model, "provider": "local", "skip_health_check": true, "inference_parameters": {"max_parallel_requests": 2}}]);
    let columns = json!([
        {"name": "id", "column_type": "sampler", "sampler_type": "uuid", "params": {}},
        {"name": column, "column_type": "llm-text", "model_alias": "writer", "prompt": "Describe {{ id }}"},
    ]);
    json!({"model_configs": models, "columns": columns}).to_string()
}

fn slow_server() -> Server {
    Server::start(|request| match request.number {
        5 => Reply::error(400, "no"),
        _ => Reply::text("fine").after(Duration::from_millis(100)),
    })
}

fn created(column: &str, model: &str, options: &str) -> (Scratch, Finished) {
    let server = slow_server();
    let scratch = Scratch::with_provider(&server);
    scratch.write("job.json", job(column, model));
    let finished = scratch
        .run(&format!("create job.json -n 30 {options}"))
        .exits(0);
    (scratch, finished)
}

fn report(scratch: &Scratch) -> Value {
    serde_json::from_str(
        &scratch
            .run(&format!("explain {DATASET} --json"))
            .exits(0)
            .stdout,
    )
    .unwrap()
}

#[test]
fn a_run_without_a_trace_is_explained() {
    let (scratch, finished) = created("answer", "small", "");
    let verdict = finished.stdout.lines().last().unwrap();
    assert!(
        verdict.starts_with("Limited by your cap of 2: local/small sat at that cap for"),
        "{verdict}"
    );
    scratch
        .run(&format!("explain {DATASET}"))
        .exits(0)
        .says("never refused a call")
        .says("Raise `max_parallel_requests` for `writer`.");

    let report = report(&scratch);
    let (endpoint, column) = (&report["endpoints"][0], &report["columns"][1]);
    assert_eq!(
        json!([
            report["limited_by"],
            report["setting"],
            report["rows_written"],
            report["trace"],
            column["dropped_rows"]
        ]),
        json!(["request_admission", "max_parallel_requests", 29, null, {"rejected": 1}])
    );
    assert_eq!(
        json!([
            endpoint["requests"],
            endpoint["input_tokens"],
            endpoint["output_tokens"]
        ]),
        json!([30, 290, 145])
    );
    assert!(column["waits"]["provider_execution"].as_f64().unwrap() >= 2.9);

    scratch
        .run(&format!("explain {DATASET} --perfetto"))
        .exits(1)
        .says("--trace");
    scratch
        .run("explain artifacts")
        .exits(1)
        .says("such as artifacts/dataset");
    scratch.write(format!("{DATASET}/telemetry.json"), r#"{"version": 2}"#);
    scratch
        .run(&format!("explain {DATASET}"))
        .exits(1)
        .says("upgrade warpline");
    scratch.write(format!("{DATASET}/telemetry.json"), "{");
    scratch
        .run(&format!("explain {DATASET}"))
        .exits(1)
        .says("telemetry.json is damaged");
}

#[test]
fn a_trace_meets_the_published_schema_and_converts_for_perfetto() {
    let (scratch, _) = created("answer", "small", "--trace");
    let schema = std::fs::read(repository().join("host/telemetry/schema/events-v1.json")).unwrap();
    let schema = jsonschema::validator_for(&serde_json::from_slice(&schema).unwrap()).unwrap();
    let events = scratch.jsonl(&format!("{DATASET}/events.jsonl"));
    events
        .iter()
        .for_each(|event| assert!(schema.is_valid(event), "{event}"));
    let report = report(&scratch);
    assert_eq!(
        report["trace"],
        json!({"events": events.len(), "skipped_lines": 0})
    );
    assert!(
        report["columns"][1]["wait_percentiles"]["provider_execution"]["p50"]
            .as_f64()
            .unwrap()
            >= 0.1
    );

    scratch
        .run(&format!("explain {DATASET} --perfetto out.json"))
        .exits(0);
    let mut slots = BTreeMap::<u64, Vec<_>>::new();
    for slice in scratch.json("out.json")["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|slice| slice["name"] == "provider_execution")
    {
        let number = |key: &str| slice[key].as_u64().unwrap();
        slots
            .entry(number("tid"))
            .or_default()
            .push(number("ts")..number("ts") + number("dur"));
    }
    assert_eq!((slots.len(), slots.values().flatten().count()), (2, 30));
    assert!(
        slots
            .values()
            .flat_map(|slices| slices.windows(2))
            .all(|pair| pair[0].end <= pair[1].start)
    );
}

#[test]
fn a_killed_run_is_explained_up_to_its_last_save() {
    let server = slow_server();
    let scratch = Scratch::with_provider(&server);
    scratch.write("job.json", job("answer", "small"));
    let mut child = scratch
        .command("create job.json -n 5000 --trace")
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    server.wait_for(80);
    child.kill().unwrap();
    child.wait().unwrap();
    let report = report(&scratch);
    assert_eq!(
        json!([report["finished"], report["limited_by"]]),
        json!([false, "request_admission"])
    );
    assert_eq!(report["capacity_plan"]["version"], 2);
}

#[test]
fn chromium_draws_the_page_and_names_stay_text() {
    let (scratch, _) = created("<b>bold</b>", r#""><img src=x>`<i>`"#, "");
    scratch.run(&format!("explain --html {DATASET}")).exits(0);

    // The page forbids scripts, so a second page frames it and reports what the browser made of it.
    let probe = r#"<iframe src="artifacts/dataset/explain.html" width="1200" onload="
        const page = this.contentDocument;
        const box = (selector) => page.querySelector(selector).getBoundingClientRect();
        document.body.textContent = 'REPORT' + encodeURIComponent(JSON.stringify({
            text: page.body.innerText,
            strangers: page.querySelectorAll('b, i, img, script, link, [src], [href]').length,
            inFlightOverCap: box('polygon.in-flight').height / (box('polygon.in-flight').bottom - box('line.cap').top),
            chartWidth: box('polyline.limit').width,
            queueBar: box('#waits .bar:nth-of-type(5) .ready_queue').width,
        })) + 'REPORT';"></iframe>"#;
    scratch.write("probe.html", probe);
    let output = std::process::Command::new("chromium")
        .args([
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-sync",
        ])
        .args([
            "--disable-background-networking",
            "--disable-component-update",
            "--allow-file-access-from-files",
        ])
        .args(
            rustix::process::geteuid()
                .is_root()
                .then_some("--no-sandbox"),
        )
        .arg(format!(
            "--user-data-dir={}",
            scratch.path("browser").display()
        ))
        .arg("--dump-dom")
        .arg(scratch.path("probe.html"))
        .output()
        .expect("chromium is on PATH");
    let dom = Finished::from(output).exits(0).stdout;
    let (seen, _) = url::form_urlencoded::parse(dom.split("REPORT").nth(1).unwrap().as_bytes())
        .next()
        .unwrap();
    let seen: Value = serde_json::from_str(&seen).unwrap();

    for words in [
        "Limited by your cap of 2",
        "<b>bold</b>",
        r#"local/"><img src=x>`<i>`"#,
        "Capacity plan",
    ] {
        assert!(
            seen["text"].as_str().unwrap().contains(words),
            "{words} is not in {seen}"
        );
    }
    assert_eq!(seen["strangers"], 0);
    assert!(
        (seen["inFlightOverCap"].as_f64().unwrap() - 1.0).abs() < 0.05,
        "{seen}"
    );
    assert!(
        seen["chartWidth"].as_f64().unwrap() > 900.0 && seen["queueBar"].as_f64().unwrap() > 100.0,
        "{seen}"
    );
}
