//! A remote validator's answers are awaited, and its outages ended, as a model's are.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::*;
use crate::support::{Finished, Reply};

fn scratch_with_validator(server: &Server) -> Scratch {
    let mut job = job();
    job["columns"] = json!([{
        "name": "verdict", "column_type": "validation", "validator_type": "remote", "target_columns": ["id"],
        "batch_size": 1, "validator_params": {"endpoint_url": server.endpoint()},
    }]);
    scratch_for(server, &job)
}

fn verdicts(request: &Request) -> Reply {
    let rows = request.body["data"].as_array().map_or(0, Vec::len);
    Reply::json(200, json!({"data": vec![json!({"is_valid": true}); rows]}))
}

#[test]
fn an_outage_past_the_deadline_stops_the_run_and_loses_no_row() {
    let is_down = Arc::new(AtomicBool::new(true));
    let server = Server::start({
        let is_down = is_down.clone();
        move |request| match request.number > 5 && is_down.load(Ordering::Relaxed) {
            true => Reply::error(502, "gone"),
            false => verdicts(request),
        }
    });
    let scratch = scratch_with_validator(&server);
    scratch.write("run.json", r#"{"no_progress_timeout_seconds": 4}"#);
    (scratch.run(&create("-n 30")).exits(1))
        .says("the server that column `verdict` calls, which is failing");
    (scratch.run("explain artifacts/dataset").exits(0)).says("that server was in an outage");
    is_down.store(false, Ordering::Relaxed);
    (scratch.run(&create("-n 30 -r always")).exits(0)).says("Wrote 30 rows");
}

#[test]
fn a_signal_waits_for_the_verdicts_in_flight() {
    // Request 0 checks the address. The delay outlasts the time that a stopping run gives local work.
    let server = Server::start(|request| {
        let is_slow = (1..=CAP).contains(&request.number);
        verdicts(request).after(Duration::from_secs(if is_slow { 6 } else { 0 }))
    });
    let scratch = scratch_with_validator(&server);
    let child = spawn(&scratch, &create("-n 30"));
    server.wait_for(1 + CAP);
    signal(&child, Signal::INT);
    (Finished::from(child.wait_with_output().unwrap()).exits(130))
        .says(&format!("waiting for {CAP} answers in flight"));
    assert_eq!(server.requests().len(), 1 + CAP);
    (scratch.run(&create("-n 30 -r always")).exits(0)).says("Wrote 30 rows");
    assert_eq!(server.requests().len(), 2 + 30);
}
