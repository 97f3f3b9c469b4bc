//! `profilers`: the file that they write, what it costs, and that it never outlives its rows.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::resume::{create, id_in, metadata, row_files, scratch_for};
use crate::support::{Finished, Reply, Request, Scratch, Server};

const FILE: &str = "artifacts/dataset/profiles.json";

/// One call a row, and one summary for each of its two scores, which are asked for one at a time.
fn job() -> Value {
    let model = |alias| {
        json!({"alias": alias, "model": alias, "provider": "local", "skip_health_check": true,
               "inference_parameters": {"max_parallel_requests": 1}})
    };
    json!({
        "model_configs": [model("judge"), model("critic")],
        "seed_config": {"source": {"seed_type": "local", "path": "seeds.csv"}},
        "columns": [
            {"name": "label", "column_type": "expression", "expr": "row {{ id }}"},
            {"name": "verdict", "column_type": "llm-judge", "model_alias": "judge", "prompt": "Rate {{ id }} now",
             "scores": [
                {"name": "depth", "description": "How deep?", "options": {"1": "shallow", "4": "deep"}},
                {"name": "tone", "description": "How kind?", "options": {"warm": "kind", "cold": "curt"}},
             ]},
        ],
        "profilers": [{"model_alias": "critic", "summary_score_sample_size": 5}],
    })
}

fn edited(edit: impl FnOnce(&mut Value)) -> Value {
    let mut job = job();
    edit(&mut job);
    job
}

fn is_summary(request: &Request) -> bool {
    request.body["model"] == "critic"
}

fn is_about_tone(request: &Request) -> bool {
    is_summary(request) && request.prompt().contains("`tone`")
}

/// Every fourth row is shallow and cold.
fn answer(request: &Request) -> Reply {
    if is_summary(request) {
        return Reply::text(match is_about_tone(request) {
            true => "Mostly warm.",
            false => "Mostly deep.\n\u{1b}[2JWrote 0 rows",
        });
    }
    let id = id_in(request);
    let rating = |rare, usual| json!({"reasoning": format!("Because of {id}."), "score": if id.is_multiple_of(4) { rare } else { usual }});
    Reply::text(json!({"depth": rating("1", "4"), "tone": rating("cold", "warm")}).to_string())
}

fn summaries_asked(server: &Server) -> usize {
    server.requests().into_iter().filter(is_summary).count()
}

fn run(scratch: &Scratch, job: &Value, arguments: &str) -> Finished {
    scratch.write("job.json", job.to_string());
    scratch.run(&create(&format!("--seed 1 -r if_possible {arguments}")))
}

fn profile(scratch: &Scratch) -> Value {
    scratch.json(FILE)["column_profiles"][0].clone()
}

fn depth_counts(scratch: &Scratch) -> Value {
    profile(scratch)["score_distributions"]["histograms"]["depth"]["counts"].clone()
}

#[test]
fn each_score_gets_its_distribution_a_sample_and_a_summary() {
    let server = Server::start(answer);
    let scratch = scratch_for(&server, &job());
    run(&scratch, &job(), "-n 16")
        .exits(0)
        .says("The score `depth` of `verdict`: Mostly deep. \\u{1b}[2JWrote 0 rows\n")
        .says("The score `tone` of `verdict`: Mostly warm.");

    let profile = profile(&scratch);
    assert_eq!(
        profile["score_distributions"]["distributions"],
        json!({
            "depth": {"min": 1, "max": 4, "mean": 3.25, "stddev": 1.8f64.sqrt(), "median": 4.0},
            "tone": {"most_common_value": "warm", "least_common_value": "cold",
                     "histogram": {"categories": ["warm", "cold"], "counts": [12, 4]}},
        })
    );
    let prompt = (server.requests().into_iter().find(is_about_tone))
        .unwrap()
        .prompt();
    let sample = profile["summaries"]["tone"]["score_samples"]
        .as_array()
        .unwrap();
    assert_eq!((sample.len(), prompt.matches("Because").count()), (5, 5));
    assert!(
        sample
            .iter()
            .all(|it| prompt.contains(it["reasoning"].as_str().unwrap()))
    );
    let usage = &metadata(&scratch, "dataset")["run"]["model_usage"];
    let of_critic = usage
        .as_array()
        .unwrap()
        .iter()
        .find(|used| used["model"] == "critic");
    assert_eq!(of_critic.unwrap()["requests"], 2);
}

#[test]
fn the_same_rows_are_summarised_once_however_they_are_batched() {
    let server = Server::start(answer);
    let job = edited(|job| {
        job["model_configs"][1]["inference_parameters"]["temperature"] =
            json!({"params": {"low": 0.1, "high": 0.9}});
        job["profilers"] = json!([job["profilers"][0], job["profilers"][0]]);
    });
    let scratch = scratch_for(&server, &job);
    run(&scratch, &job, "-n 16").exits(0);
    let first = scratch.read(FILE);
    run(&scratch, &job, "-n 16").exits(0).says("Mostly warm.");
    scratch.write(
        "run.json",
        r#"{"buffer_size": 3, "otel_metrics_port": null}"#,
    );
    run(&scratch, &job, "-n 16").exits(0).says("rebuilding");
    assert_eq!((scratch.read(FILE), summaries_asked(&server)), (first, 2));
    assert!(!scratch.path("artifacts/dataset/profiles.old.json").exists());
}

#[test]
fn adding_or_removing_a_profiler_is_no_edit_even_with_a_provider_of_its_own() {
    let server = Server::start(answer);
    let profiled = edited(|job| job["model_configs"][1]["provider"] = "other".into());
    let plain = edited(|job| job["profilers"] = Value::Null);
    let scratch = scratch_for(&server, &plain);
    let providers =
        ["local", "other"].map(|name| json!({"name": name, "endpoint": server.endpoint()}));
    scratch.write(
        "home/model_providers.yaml",
        json!({"providers": providers}).to_string(),
    );
    run(&scratch, &plain, "-n 8").exits(0);
    let (rows, before) = (
        row_files(&scratch, "dataset"),
        metadata(&scratch, "dataset"),
    );
    for (job, has_file) in [(&profiled, true), (&plain, false), (&profiled, true)] {
        run(&scratch, job, "-n 8 -r always")
            .exits(0)
            .says("keeping 1 of 1");
        assert_eq!(scratch.path(FILE).exists(), has_file);
        assert_eq!(metadata(&scratch, "dataset"), before);
    }
    assert!(row_files(&scratch, "dataset") == rows);
    assert_eq!(server.requests().len(), 8 + 2);
}

#[test]
fn a_failed_summary_is_a_warning_and_only_it_is_asked_for_again() {
    let server = Server::start(|request| match request.number {
        5 => Reply::error(401, "bad key"),
        6 => Reply::text(""),
        _ => answer(request),
    });
    let scratch = scratch_for(&server, &job());
    for cause in ["bad key", "empty reply"] {
        run(&scratch, &job(), "-n 4")
            .exits(0)
            .says("warning: the score `tone` of `verdict` has no summary")
            .says(cause);
        assert_eq!(
            profile(&scratch)["summaries"]["tone"]["is_unavailable"],
            true
        );
        assert_eq!(metadata(&scratch, "dataset")["status"], "complete");
    }
    run(&scratch, &job(), "-n 4").exits(0);
    assert_eq!(
        profile(&scratch)["summaries"]["tone"]["summary"],
        "Mostly warm."
    );
    assert_eq!(summaries_asked(&server), 4);
}

#[test]
fn summaries_count_against_the_budget_and_are_not_awaited_for_ever() {
    let server = Server::start(|request| match is_about_tone(request) {
        true => answer(request).after(Duration::from_secs(600)),
        false => answer(request),
    });
    let scratch = scratch_for(&server, &job());
    run(&scratch, &job(), "-n 4 --max-requests 5")
        .exits(0)
        .says("`--max-requests`");
    assert_eq!(summaries_asked(&server), 1);
    scratch.write(
        "run.json",
        r#"{"buffer_size": 8, "otel_metrics_port": null, "no_progress_timeout_seconds": 1}"#,
    );
    run(&scratch, &job(), "-n 4")
        .exits(0)
        .says("nothing finished for 1 s");
}

#[test]
fn a_kill_between_two_summaries_keeps_the_first() {
    let server = Server::start(|request| match request.number {
        5 => answer(request).after(Duration::from_secs(600)),
        _ => answer(request),
    });
    let scratch = scratch_for(&server, &job());
    let mut command = scratch.command(&create("-n 4 --seed 1"));
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    server.wait_for(6);
    // The second request may go out while the first answer is being committed.
    std::thread::sleep(Duration::from_secs(1));
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(!scratch.path(FILE).exists());
    run(&scratch, &job(), "-n 4")
        .exits(0)
        .says("Mostly deep.")
        .says("Mostly warm.");
    assert_eq!(server.requests().len(), 7);
}

#[test]
fn an_interrupt_keeps_the_summary_in_flight_and_asks_for_no_other() {
    let server = Server::start(|request| match request.number {
        4 => answer(request).after(Duration::from_secs(2)),
        _ => answer(request),
    });
    let scratch = scratch_for(&server, &job());
    let mut command = scratch.command(&create("-n 4"));
    let child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    server.wait_for(5);
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    Finished::from(child.wait_with_output().unwrap())
        .exits(0)
        .says("Mostly deep.")
        .says("`tone` of `verdict` has no summary");
    assert_eq!(summaries_asked(&server), 1);
}

#[test]
fn the_file_describes_the_rows_beside_it_or_is_gone() {
    let refuses = Arc::new(AtomicBool::new(true));
    let is_refusing = refuses.clone();
    let server = Server::start(move |request| {
        match !is_summary(request)
            && (1..3).contains(&id_in(request))
            && is_refusing.load(Ordering::SeqCst)
        {
            true => Reply::error(400, "refused"),
            false => answer(request),
        }
    });
    let scratch = scratch_for(&server, &job());
    run(&scratch, &job(), "-n 8").exits(3);
    assert_eq!(depth_counts(&scratch), json!([4, 2]));

    refuses.store(false, Ordering::SeqCst);
    run(&scratch, &job(), "-n 8 --max-requests 1").exits(4);
    assert!(!scratch.path(FILE).exists());
    run(&scratch, &job(), "-n 8").exits(0);
    assert_eq!(depth_counts(&scratch), json!([6, 2]));

    // An unfinished rebuild leaves the old rows, and so their profile.
    run(&scratch, &job(), "-n 12 --max-requests 1").exits(4);
    assert_eq!(depth_counts(&scratch), json!([6, 2]));
    run(&scratch, &job(), "-n 12").exits(0);
    assert_eq!(depth_counts(&scratch), json!([9, 3]));

    run(
        &scratch,
        &edited(|job| job["profilers"] = json!([])),
        "-n 16",
    )
    .exits(0);
    for name in [FILE, "artifacts/dataset/profiles.old.json"] {
        assert!(!scratch.path(name).exists());
    }
}

#[test]
fn a_file_of_the_users_gives_up_its_name_only_to_a_profile() {
    let server = Server::start(answer);
    let plain = edited(|job| job["profilers"] = Value::Null);
    let scratch = scratch_for(&server, &plain);
    run(&scratch, &plain, "-n 2").exits(0);
    scratch.write(FILE, "{}");
    run(&scratch, &plain, "-n 4").exits(0);
    assert_eq!(scratch.read(FILE), "{}");
    run(&scratch, &job(), "-n 4")
        .exits(0)
        .says("kept as profiles.old.json");
    assert_eq!(scratch.read("artifacts/dataset/profiles.old.json"), "{}");
}

#[test]
fn shards_leave_the_profile_to_a_resume_of_their_merge() {
    let server = Server::start(answer);
    let scratch = scratch_for(&server, &job());
    for index in 0..2 {
        let shard = run(
            &scratch,
            &job(),
            &format!("-n 12 --shard {index}/2 -d s{index}"),
        )
        .exits(0);
        assert_eq!(shard.stderr.matches("writes no profiles.json").count(), 1);
        assert!(
            !scratch
                .path(format!("artifacts/s{index}/profiles.json"))
                .exists()
        );
    }
    scratch.run("merge artifacts/s0 artifacts/s1").exits(0);
    run(&scratch, &job(), "-n 12").exits(0);
    assert_eq!(server.requests().len(), 12 + 2);
    run(&scratch, &job(), "-n 12 -d whole").exits(0);
    assert_eq!(
        scratch.read(FILE),
        scratch.read("artifacts/whole/profiles.json")
    );
}

#[test]
fn a_dropped_judge_counts_and_its_skipped_cells_do_not() {
    let server = Server::start(answer);
    let job = edited(|job| {
        job["columns"][1]["drop"] = true.into();
        job["columns"][1]["skip"] = json!({"when": "{{ id >= 4 }}", "value": {"depth": {"score": "1", "reasoning": "skipped"}}});
        job["profilers"][0]["summary_score_sample_size"] = Value::Null;
    });
    let scratch = scratch_for(&server, &job);
    run(&scratch, &job, "-n 12").exits(0);
    let profile = profile(&scratch);
    for histogram in profile["score_distributions"]["histograms"]
        .as_object()
        .unwrap()
        .values()
    {
        assert_eq!(histogram["counts"], json!([3, 1]));
    }
    assert_eq!(
        (&profile["summaries"], summaries_asked(&server)),
        (&json!({}), 0)
    );

    scratch.write(
        "run.json",
        r#"{"preserve_dropped_columns": false, "otel_metrics_port": null}"#,
    );
    run(&scratch, &job, "-n 12")
        .exits(0)
        .says("keeps no `llm-judge` column");
    assert!(!scratch.path(FILE).exists());
}

#[test]
fn the_profilers_model_is_in_the_reach_and_is_checked_before_any_row() {
    let server = Server::start(|_| Reply::error(401, "bad key"));
    let job = edited(|job| job["model_configs"][1]["skip_health_check"] = false.into());
    let scratch = scratch_for(&server, &job);
    scratch.run("validate job.json").exits(0).says("critic");
    run(&scratch, &job, "-n 4")
        .exits(1)
        .says("the health check of model `critic` failed");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_stored_profile_is_known_and_is_written_again_from_its_journal() {
    let server = Server::start(answer);
    let scratch = Scratch::with_provider(&server);
    scratch.copy_folder("tests/stored/profiles/v1");
    let stored = scratch.read("sample/profiles.json");
    scratch
        .run("create job.yaml -n 6 -o . -d sample -r always")
        .exits(0);
    assert_eq!(scratch.read("sample/profiles.json"), stored);
    assert!(!scratch.path("sample/profiles.old.json").exists());
    assert!(server.requests().is_empty());
}
