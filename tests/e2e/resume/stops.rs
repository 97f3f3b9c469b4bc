use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use tokio::signal::unix::{self, SignalKind};
use warpline_core::Random;

use super::*;
use crate::support::{Finished, Reply};

const NEVER: Duration = Duration::from_secs(3600);

/// [`job`], and a plugin that drafts and then asks for a critique.
fn job_with_plugin() -> Value {
    let mut job = job();
    let plugin = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .with_file_name("plugins")
        .join("refine.wasm");
    job["plugins"] = json!([{"path": plugin}]);
    let column = json!({"name": "reply", "column_type": "refine", "source": "code", "instructions": "Reply.", "model_alias": "writer"});
    job["columns"].as_array_mut().unwrap().push(column);
    job
}

fn reply_to(request: &Request) -> Reply {
    match request.prompt() {
        prompt if prompt.starts_with("Brief:") => {
            Reply::text(json!({"advice": "", "approved": true}).to_string())
        }
        prompt => Reply::text(format!("Re: {prompt}")),
    }
}

fn distinct_prompts(server: &Server) -> usize {
    server
        .requests()
        .iter()
        .map(Request::prompt)
        .collect::<HashSet<_>>()
        .len()
}

#[test]
fn a_run_killed_at_many_points_gives_the_rows_of_an_unbroken_one() {
    const LATENCY_MS: usize = 40;
    const KILLS: usize = 24;
    // Those in flight, and those answered in the last 100 ms.
    const MOST_LOST_BY_A_KILL: usize = CAP + CAP * 100usize.div_ceil(LATENCY_MS);
    const CALLS: usize = 200 * 4;
    let slow = Arc::new(AtomicBool::new(true));
    let server = Server::start({
        let slow = slow.clone();
        move |request| {
            reply_to(request).after(Duration::from_millis(if slow.load(Ordering::Relaxed) {
                LATENCY_MS as u64
            } else {
                0
            }))
        }
    });
    let scratch = scratch_for(&server, &job_with_plugin());
    let command = create("-n 200 -r if_possible");
    let mut random = Random::seed_from_u64(8);
    for _ in 0..KILLS {
        let mut child = spawn(&scratch, &command);
        // Some die as they start, and the others at any point between two requests.
        let more = random.random_range(0..60usize).saturating_sub(10);
        server.wait_for((server.requests().len() + more).min(CALLS));
        thread::sleep(Duration::from_millis(random.random_range(0..60)));
        child.kill().unwrap();
        child.wait().unwrap();
    }
    slow.store(false, Ordering::Relaxed);
    scratch.run(&command).exits(0);
    assert_eq!(distinct_prompts(&server), CALLS);
    let paid_twice = server.requests().len() - CALLS;
    assert!(
        paid_twice <= KILLS * MOST_LOST_BY_A_KILL,
        "{paid_twice} calls were paid for twice"
    );

    let seed = &metadata(&scratch, "dataset")["seed"];
    scratch
        .run(&create(&format!("-n 200 -d unbroken --seed {seed}")))
        .exits(0);
    assert_same_dataset(&scratch, "dataset", "unbroken");
    assert_eq!(metadata(&scratch, "dataset")["actual_num_records"], 200);
}

#[test]
fn a_kill_costs_only_the_calls_in_flight_once_the_answers_are_older() {
    const ANSWERED: usize = 70;
    let hanging = ANSWERED..ANSWERED + CAP;
    let server = Server::start(move |request| {
        reply_to(request).after(if hanging.contains(&request.number) {
            NEVER
        } else {
            Duration::ZERO
        })
    });
    let scratch = scratch_for(&server, &job_with_plugin());
    let mut child = spawn(&scratch, &create("-n 40"));
    server.wait_for(ANSWERED + CAP);
    // Far above the promised 100 ms, so that a busy machine cannot fail the test.
    thread::sleep(Duration::from_secs(2));
    child.kill().unwrap();
    child.wait().unwrap();
    scratch
        .run(&create("-n 40 -r always"))
        .exits(0)
        .says("reusing the journal's answers");
    assert_eq!(server.requests().len(), 40 * 4 + CAP);
}

#[test]
fn a_signal_waits_for_answers_and_prints_the_command_that_resumes() {
    // Under `nohup`, a child would ignore SIGHUP too. It inherits no handler, so it gets the default.
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _handler = runtime.block_on(async { unix::signal(SignalKind::hangup()).unwrap() });
    for (stop, code) in [
        (Signal::INT, 130),
        (Signal::TERM, 143),
        (Signal::HUP, 129),
        (Signal::USR1, 138),
    ] {
        let server = Server::start(|request| {
            reply_to(request).after(Duration::from_millis(
                if (40..60).contains(&request.number) {
                    700
                } else {
                    0
                },
            ))
        });
        let scratch = scratch_for(&server, &job());
        // The name is taken, so the command must also give the new one.
        scratch.write("artifacts/dataset/other", "");
        let child = spawn(&scratch, &create("-n 200 -f jsonl"));
        server.wait_for(40 + CAP);
        signal(&child, stop);
        let stopped = Finished::from(child.wait_with_output().unwrap()).exits(code);
        assert!(server.requests().len() < 400);
        assert_eq!(stopped.stderr.contains("Ctrl-C"), stop == Signal::INT);

        let hint = stopped
            .stderr
            .lines()
            .find_map(|line| line.strip_prefix("To resume: "))
            .unwrap();
        let resumed = scratch
            .run(&hint[hint.find(" create ").unwrap()..])
            .exits(0);
        let export = resumed
            .stdout
            .lines()
            .find_map(|line| line.strip_prefix("Export:"))
            .unwrap();
        assert_eq!(
            scratch
                .jsonl(export.trim())
                .iter()
                .map(|row| row["id"].clone())
                .collect::<Value>(),
            Value::from_iter(0..200)
        );
        assert_eq!(server.requests().len(), 400);
    }
}

#[test]
fn a_second_ctrl_c_leaves_a_silent_provider() {
    let server = Server::start(|request| {
        reply_to(request).after(if (20..20 + CAP).contains(&request.number) {
            NEVER
        } else {
            Duration::ZERO
        })
    });
    let scratch = scratch_for(&server, &job());
    let mut child = spawn(&scratch, &create("-n 30"));
    server.wait_for(20 + CAP);
    signal(&child, Signal::INT);
    let mut lines = BufReader::new(child.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    assert!(lines.any(|line| line.contains(&format!("waiting for {CAP} answers in flight"))));
    signal(&child, Signal::INT);
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert!(lines.any(|line| line.starts_with("To resume: ")));
    scratch
        .run(&create("-n 30 -r always"))
        .exits(0)
        .says("Wrote 30 rows");
}

#[test]
fn a_run_under_nohup_ignores_a_hangup() {
    let server = Server::start(|request| reply_to(request).after(Duration::from_millis(200)));
    let scratch = scratch_for(&server, &job());
    let mut command = scratch.command_under(&["nohup"], &create("-n 10"));
    let child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    server.wait_for(1);
    signal(&child, Signal::HUP);
    Finished::from(child.wait_with_output().unwrap()).exits(0);
}

#[test]
fn a_run_that_is_suspended_past_its_time_limits_goes_on() {
    let server = Server::start(|request| reply_to(request).after(Duration::from_millis(500)));
    let mut job = job();
    job["model_configs"][0]["inference_parameters"]["timeout"] = 3.into();
    let scratch = scratch_for(&server, &job);
    scratch.write("run.json", r#"{"no_progress_timeout_seconds": 3}"#);
    let child = spawn(&scratch, &create(&format!("-n {CAP}")));
    server.wait_for(CAP);
    signal(&child, Signal::STOP);
    thread::sleep(Duration::from_secs(5));
    signal(&child, Signal::CONT);
    Finished::from(child.wait_with_output().unwrap()).exits(0);
    assert_eq!(server.requests().len(), 2 * CAP);
}

#[test]
fn a_budget_stops_the_run_and_each_resume_spends_another() {
    let server = Server::echo();
    let scratch = scratch_for(&server, &job());
    let command = create("-n 30 --seed 1 -r if_possible --max-requests 25");
    for spent in [25, 50] {
        scratch.run(&command).exits(4).says("To resume: ");
        assert_eq!(server.requests().len(), spent);
        assert_eq!(metadata(&scratch, "dataset")["status"], "stopped");
    }
    assert!(metadata(&scratch, "dataset")["actual_num_records"].as_u64() >= Some(20));
    scratch.run(&command).exits(0);
    assert_eq!(server.requests().len(), 60);

    // Each reply reports 15 tokens.
    let by_tokens = prompts_during(&server, || {
        scratch
            .run(&create("-n 30 --seed 1 -d tokens --max-tokens 150"))
            .exits(4)
    });
    assert!(
        (1..=10 + CAP).contains(&by_tokens.len()),
        "{}",
        by_tokens.len()
    );
    scratch.run(&create("-n 30 -d tokens -r always")).exits(0);
    assert_eq!(server.requests().len(), 120);
    assert_same_dataset(&scratch, "dataset", "tokens");
}
