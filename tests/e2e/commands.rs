//! What each command prints, and how it exits.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::{Finished, Reply, Scratch, Server, repository};

/// Rows 0 to 9 of a seed, each with one model call whose prompt is `Row N`.
fn ten_rows(server: &Server) -> Scratch {
    let scratch = Scratch::with_provider(server);
    scratch.write("ids.csv", "id\n0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n");
    let job = json!({
        "model_configs": [{"alias": "writer", "model": "m", "provider": "local"}],
        "seed_config": {"source": {"seed_type": "local", "path": "ids.csv"}},
        "columns": [{"name": "answer", "column_type": "llm-text", "model_alias": "writer", "prompt": "Row {{ id }}"}],
    });
    scratch.write("my job.json", job.to_string());
    scratch
}

fn resume_arguments(stopped: &Finished) -> &str {
    let command = stopped
        .stderr
        .lines()
        .find_map(|line| line.strip_prefix("To resume: "))
        .unwrap();
    &command[command.find(" create ").unwrap()..]
}

#[test]
fn the_summary_accounts_for_every_row_and_ends_with_the_verdict() {
    let server = Server::start(|request| match request.prompt().as_str() {
        "Row 3" => Reply::error(400, "filtered \u{1b}[2J"),
        _ => Reply::text("Fine"),
    });
    let scratch = ten_rows(&server);
    let finished = scratch.run("create 'my job.json' -f csv").exits(3);
    let finished = finished
        .says("Wrote 9 of 10 rows")
        .says("rejected")
        .says("row 3, `answer`")
        .says("artifacts/dataset/dataset.csv");
    assert!(!format!("{}{}", finished.stdout, finished.stderr).contains('\u{1b}'));
    assert!(
        finished
            .stdout
            .lines()
            .last()
            .unwrap()
            .starts_with("Limited by"),
        "{}",
        finished.stdout
    );
    scratch.write("patient.yaml", "disable_early_shutdown: true");
    let exact = scratch.run("create 'my job.json' -c patient.yaml --exact");
    exact.exits(3).says("1 row short");
}

#[test]
fn no_rows_is_a_failure_that_gives_the_providers_error() {
    let server = Server::start(|request| {
        if request.number == 0 {
            Reply::text("Hello")
        } else {
            Reply::error(400, "bad prompt")
        }
    });
    ten_rows(&server)
        .run("create 'my job.json' -f jsonl")
        .exits(1)
        .says("0 of 10 rows")
        .says("bad prompt");
}

#[test]
fn a_spent_budget_has_its_own_code_and_a_command_that_resumes() {
    let server = Server::echo();
    let scratch = ten_rows(&server);
    scratch.run("create 'my job.json' -n 1").exits(0);
    let stopped = scratch
        .run("create 'my job.json' -r never -f jsonl --max-requests 6")
        .exits(4);
    let resumed = scratch
        .run(resume_arguments(&stopped))
        .exits(0)
        .says("Wrote 10 rows");
    assert!(
        resumed.stdout.contains("artifacts/dataset_"),
        "{}",
        resumed.stdout
    );
}

#[test]
fn a_signal_stops_the_run_and_prints_a_command_that_resumes() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let server = Server::start(|request| {
            Reply::text("Fine").after(Duration::from_secs(u64::from(
                (1..5).contains(&request.number),
            )))
        });
        let scratch = ten_rows(&server);
        let mut command = scratch.command("create 'my job.json' -n 500 -o \"it's out\"");
        let child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        server.wait_for(2);
        kill_process(Pid::from_child(&child), signal).unwrap();
        let stopped = Finished::from(child.wait_with_output().unwrap()).exits(code);
        scratch.run(resume_arguments(&stopped)).exits(0);
        assert_eq!(
            scratch.json("it's out/dataset/metadata.json")["actual_num_records"],
            500
        );
    }
}

#[test]
fn a_pipe_gets_progress_lines_and_a_second_signal_leaves_at_once() {
    let server = Server::start(|request| {
        Reply::text("Fine").after(Duration::from_secs(if request.number < 3 {
            0
        } else {
            600
        }))
    });
    let scratch = ten_rows(&server);
    scratch.write("chatty.yaml", "progress_interval: 0.2");
    let mut command = scratch.command("create 'my job.json' -c chatty.yaml");
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    for awaited in ["; answer 2/10 (", "Stopping"] {
        assert!(lines.any(|line| line.contains(awaited)), "{awaited}");
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    }
    assert!(lines.any(|line| line.starts_with("To resume: ")));
    assert_eq!(
        Finished::from(child.wait_with_output().unwrap())
            .exits(130)
            .stdout,
        ""
    );
}

#[test]
fn the_open_file_limit_is_raised_or_named() {
    let scratch = Scratch::new();
    let model = json!({"alias": "a", "model": "m", "provider": "mock", "inference_parameters": {"max_parallel_requests": 300}});
    let column =
        json!({"name": "a", "column_type": "llm-text", "model_alias": "a", "prompt": "Hi"});
    scratch.write(
        "job.json",
        json!({"model_configs": [model], "columns": [column]}).to_string(),
    );
    let validate_under = |limit: &str| {
        let mut shell = Command::new("sh");
        shell.args([
            "-c",
            &format!("ulimit {limit} 100 && exec \"$0\" validate job.json"),
            env!("CARGO_BIN_EXE_warpline"),
        ]);
        let output = shell
            .current_dir(scratch.path(""))
            .env("DATA_DESIGNER_HOME", scratch.path("home"))
            .output();
        Finished::from(output.unwrap()).exits(0)
    };
    assert_eq!(validate_under("-Sn").stderr, "");
    validate_under("-n").says("the limit of 100 open files");
}

#[test]
fn the_manuals_jobs_run_as_they_are() {
    for job in [
        "first-job.yaml",
        "support-chats.yaml",
        "parcel-orders.yaml",
        "help-desk.yaml",
    ] {
        Scratch::new()
            .run_on("create", &repository().join("examples/jobs").join(job))
            .exits(0)
            .says("Wrote 10 rows");
    }
}

#[test]
fn a_closed_pipe_stops_nothing() {
    let server = Server::echo();
    let scratch = ten_rows(&server);
    for arguments in [
        "create 'my job.json'",
        "preview 'my job.json'",
        "schema",
        "completions bash",
    ] {
        let (_, closed) = std::io::pipe().unwrap();
        let status = scratch
            .command(arguments)
            .stdout(closed.try_clone().unwrap())
            .stderr(closed)
            .status();
        assert!(status.unwrap().success(), "{arguments}");
    }
    assert_eq!(
        scratch.json("artifacts/dataset/metadata.json")["actual_num_records"],
        10
    );
}

#[test]
fn preview_shows_rows_projects_tokens_and_writes_only_when_asked() {
    let server = Server::echo();
    let scratch = ten_rows(&server);
    let shown = scratch.run("preview 'my job.json' -n 2 --project 1000 --non-interactive --theme light --display-width 60");
    shown
        .exits(0)
        .says("Re: Row 1")
        .says("1,000 rows")
        .says("10,000")
        .says("5,000");
    assert!(!scratch.path("artifacts").exists());
    scratch
        .run("preview 'my job.json' -n 2 --save-results -o saved")
        .exits(0)
        .says("saved/");
    assert_eq!(fs::read_dir(scratch.path("saved")).unwrap().count(), 1);
}

#[test]
fn validate_prints_the_capacity_plan_and_sends_nothing() {
    let server = Server::echo();
    ten_rows(&server)
        .run("validate 'my job.json'")
        .exits(0)
        .says("answer")
        .says("local/m");
    assert!(server.requests().is_empty());
}

#[test]
fn check_models_names_the_model_that_fails() {
    ten_rows(&Server::echo())
        .run("check-models 'my job.json'")
        .exits(0)
        .says("writer");
    let server = Server::start(|_| Reply::error(401, "wrong key"));
    ten_rows(&server)
        .run("check-models 'my job.json'")
        .exits(1)
        .says("writer")
        .says("wrong key");
}

#[test]
fn a_job_comes_from_a_url_too() {
    let job = json!({"columns": [{"name": "a", "column_type": "expression", "expr": "fetched"}]});
    let server = Server::start(move |request| {
        Reply::json(
            if request.path == "/v1/job.json" {
                200
            } else {
                404
            },
            job.clone(),
        )
    });
    let (scratch, address) = (Scratch::new(), server.endpoint());
    scratch
        .run(&format!("preview {address}/job.json?token=1"))
        .exits(0)
        .says("fetched");
    let refused = scratch
        .run(&format!("preview {address}/other.json?token=hunter2"))
        .exits(1)
        .says("404");
    assert!(!refused.stderr.contains("hunter2"));
}

/// Set `WARPLINE_UPDATE_DOCS=1` to write the page instead.
#[test]
fn the_command_reference_matches_help() {
    const MARKER: &str = "<!-- The rest is generated from --help by tests/e2e/commands.rs. -->\n";
    let path = repository().join("docs/reference/commands.md");
    let page = fs::read_to_string(&path).unwrap();
    let current = format!(
        "{}{MARKER}{}",
        page.split(MARKER).next().unwrap(),
        help_sections(&Scratch::new(), "")
    );
    if std::env::var_os("WARPLINE_UPDATE_DOCS").is_some() {
        fs::write(&path, &current).unwrap();
    } else {
        assert!(
            page == current,
            "docs/reference/commands.md is stale: run this test with WARPLINE_UPDATE_DOCS=1"
        );
    }
}

fn help_sections(scratch: &Scratch, command: &str) -> String {
    let help = scratch.run(&format!("{command} --help")).exits(0).stdout;
    let help: String = help
        .lines()
        .flat_map(|line| [line.trim_end(), "\n"])
        .collect();
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let names = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name));
    let nested: String = names
        .map(|name| help_sections(scratch, &format!("{command} {name}")))
        .collect();
    format!("\n## warpline{command}\n\n```text\n{help}```\n{nested}")
}
