use std::thread;
use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use warpline_core::Random;

use super::*;
use crate::support::Reply;

#[test]
fn an_edit_pays_only_for_the_requests_that_differ() {
    let server = Server::echo();
    let mut job = job();
    let scratch = scratch_for(&server, &job);
    scratch.run(&create("-n 20")).exits(0);
    let seed = metadata(&scratch, "dataset")["seed"].clone();
    let rerun = |job: &Value, rows: u32, says: &str| {
        scratch.write("job.json", job.to_string());
        prompts_during(&server, || {
            scratch
                .run(&create(&format!("-n {rows} -r if_possible")))
                .exits(0)
                .says(says)
        })
    };

    assert_eq!(rerun(&job, 20, "keeping 3 of 3 batch files").len(), 0);
    job["model_configs"][0]["inference_parameters"] =
        json!({"max_parallel_requests": 9, "timeout": 77});
    assert_eq!(rerun(&job, 20, "keeping 3 of 3 batch files").len(), 0);
    assert_eq!(rerun(&job, 25, "`-n` changed from 20 to 25").len(), 10);

    job["columns"][2] = llm("check", "Verify {{ answer }}");
    scratch.write("job.json", job.to_string());
    scratch
        .run(&create("-n 25 -r always"))
        .exits(1)
        .says("`check` changed");
    let paid = rerun(&job, 25, "reusing the journal's answers: 25 for `answer`");
    assert!(paid.len() == 25 && paid.iter().all(|prompt| prompt.starts_with("Verify")));

    job["columns"]
        .as_array_mut()
        .unwrap()
        .push(llm("title", "Title {{ check }}"));
    assert_eq!(rerun(&job, 25, "`title` was added").len(), 25);

    scratch.write(
        "seeds.csv",
        scratch.read("seeds.csv").replace("\n7\n", "\n7777\n"),
    );
    scratch
        .run(&create("-n 25 -r always"))
        .exits(1)
        .says("the seed data changed");
    let paid = rerun(&job, 25, "the seed data changed");
    assert!(paid.len() == 3 && paid.iter().all(|prompt| prompt.contains("7777")));

    assert_eq!(fs::read_dir(scratch.path("artifacts")).unwrap().count(), 1);
    scratch
        .run(&create(&format!("-n 25 -d fresh --seed {seed}")))
        .exits(0);
    assert_same_dataset(&scratch, "dataset", "fresh");
}

#[test]
fn a_kill_at_any_moment_of_a_rebuild_leaves_the_old_dataset_or_the_new() {
    let server = Server::echo();
    let scratch = scratch_for(&server, &job());
    let mut edited = job();
    edited["columns"][2] = llm("check", "Verify {{ answer }}");
    let command = create("-n 24 --seed 1 -r if_possible");
    let finish = |job: &Value| {
        scratch.write("job.json", job.to_string());
        scratch.run(&command).exits(0);
        row_files(&scratch, "dataset")
    };
    let jobs = [job(), edited];
    let versions = [finish(&jobs[0]), finish(&jobs[1])];
    let paid = server.requests().len();
    // Only to spread the kills over a whole rebuild.
    let started = Instant::now();
    finish(&jobs[0]);
    let rebuild = started.elapsed().max(Duration::from_millis(1));

    let mut random = Random::seed_from_u64(8);
    let mut current = 0;
    for _ in 0..40 {
        scratch.write("job.json", jobs[1 - current].to_string());
        let mut child = spawn(&scratch, &command);
        thread::sleep(rebuild.mul_f64(random.random_range(0.3..1.2)));
        child.kill().unwrap();
        child.wait().unwrap();
        let found = row_files(&scratch, "dataset");
        current = versions
            .iter()
            .position(|version| *version == found)
            .unwrap();
        assert_eq!(metadata(&scratch, "dataset")["status"], "complete");
    }
    assert!(finish(&jobs[1 - current]) == versions[1 - current]);
    assert_eq!(server.requests().len(), paid);
}

#[test]
fn rows_follow_the_provider_but_not_its_address_or_key() {
    let [first, second] = ["first", "second"].map(|name| {
        Server::start(move |request| Reply::text(format!("{name} {}", request.body["top_k"])))
    });
    let scratch = scratch_for(&first, &job());
    let run = |provider: Value, resume: &str| {
        let mut job = job();
        job["model_configs"][0]["provider"] = provider["name"].clone();
        scratch.write("job.json", job.to_string());
        let providers = json!({"providers": [provider]});
        scratch.write("home/model_providers.yaml", providers.to_string());
        scratch.run(&create(&format!("-n 9 -f jsonl -r {resume}")))
    };
    let answers = |provider: Value| {
        run(provider, "if_possible").exits(0);
        let rows = scratch.jsonl("artifacts/dataset/dataset.jsonl");
        let mut answers: Vec<_> = rows.iter().map(|row| row["answer"].clone()).collect();
        answers.dedup();
        answers
    };
    let at = |name: &str, server: &Server| json!({"name": name, "endpoint": server.endpoint()});

    answers(json!({"name": "local", "provider_type": "mock"}));
    assert_eq!(answers(at("local", &first)), ["first null"]);
    let mut moved = at("local", &second);
    moved["api_key"] = "another".into();
    run(moved.clone(), "always").exits(0);
    assert!(second.requests().is_empty());

    moved["extra_body"] = json!({"top_k": 4});
    run(moved.clone(), "always")
        .exits(1)
        .says("of the provider `local` changed");
    assert_eq!(answers(moved), ["second 4"]);
    assert_eq!(answers(at("other", &second)), ["second null"]);
    assert_eq!(answers(at("local", &second)), ["first null"]);
}

#[test]
fn a_new_credential_in_extra_body_costs_no_answer_and_only_paid_replies_count_as_thrown_away() {
    // Every other reply is empty, which restarts the conversation.
    let server = Server::start(|request| Reply::text(["Fine.", ""][request.number % 2]));
    let mut job = job();
    job["model_configs"][0]["inference_parameters"] = json!({"max_parallel_requests": 1});
    let scratch = scratch_for(&server, &job);
    scratch.write("run.json", json!({"otel_metrics_port": null}).to_string());
    let run = |key: &str, arguments: &str| {
        let provider =
            json!({"name": "local", "endpoint": server.endpoint(), "extra_body": {"api_key": key}});
        let providers = json!({"providers": [provider]});
        scratch.write("home/model_providers.yaml", providers.to_string());
        scratch.run(&create(arguments)).exits(0)
    };
    run("old", "-n 1").says("1 reply was thrown away (1 in the wrong form)");

    let title = json!({"name": "title", "column_type": "expression", "expr": "{{ check }}"});
    job["columns"].as_array_mut().unwrap().push(title);
    scratch.write("job.json", job.to_string());
    let paid = prompts_during(&server, || {
        let resumed = run("new", "-n 1 -r if_possible");
        assert!(!format!("{}{}", resumed.stdout, resumed.stderr).contains("thrown away"));
    });
    assert!(paid.is_empty(), "{paid:?}");
}
