//! `submit`. The ignored tests run on the private cluster that `cargo xtask slurm test` starts.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, kill_process};

use crate::resume::{assert_same_dataset, create, id_in, job, metadata, scratch_for};
use crate::support::{Finished, Reply, Scratch, Server};

fn run_with_slurm(command: &mut Command) -> Finished {
    let config = env::var_os("WARPLINE_TEST_SLURM_CONF").expect("run `cargo xtask slurm test`");
    Finished::from(command.env("SLURM_CONF", config).output().unwrap()).exits(0)
}

fn slurm(program: &str, arguments: &[&str]) -> String {
    run_with_slurm(Command::new(program).args(arguments)).stdout
}

/// The array's id, and a wait for it and its merge to end.
fn submit(command: &mut Command) -> (String, impl FnOnce() + use<>) {
    let said = run_with_slurm(command).stdout;
    let id_after = |words: &str| -> String {
        said.split_once(words)
            .unwrap()
            .1
            .chars()
            .take_while(char::is_ascii_digit)
            .collect()
    };
    let merge = id_after("Job ");
    (id_after("as job "), move || {
        wait_until(|| {
            !slurm("squeue", &["--noheader", "--format=%i"])
                .lines()
                .any(|id| id == merge)
        })
    })
}

fn wait_until(holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(300);
    while !holds() {
        assert!(Instant::now() < deadline, "{}", slurm("squeue", &[]));
        thread::sleep(Duration::from_millis(200));
    }
}

#[test]
#[ignore = "needs `cargo xtask slurm test`"]
fn a_requeued_shard_resumes_and_a_cancelled_one_is_submitted_again() {
    // Shard 1 has rows 20 to 39, and shard 2 the next twenty. Each sticks in its second half.
    let is_late = |id: u64| id >= 20 && id % 20 >= 10;
    let sticking = Arc::new(AtomicBool::new(true));
    let server =
        Server::start({
            let sticking = sticking.clone();
            move |request| {
                let sticks = sticking.load(Ordering::Relaxed) && is_late(id_in(request));
                Reply::text(format!("Re: {}", request.prompt()))
                    .after(Duration::from_secs(if sticks { 3600 } else { 0 }))
            }
        });
    let scratch = scratch_for(&server, &job());
    let command = |rows| {
        scratch.command(&format!(
            "submit job.json -c run.json -n {rows} --shards 3 -r if_possible -f jsonl -- --time=10"
        ))
    };
    let (array, wait) = submit(&mut command(60));
    wait_until(|| {
        [30..40, 50..60].iter().all(|late| {
            server
                .requests()
                .iter()
                .any(|request| late.contains(&id_in(request)))
        })
    });
    sticking.store(false, Ordering::Relaxed);
    slurm("scontrol", &["requeue", &format!("{array}_1")]);
    slurm("scancel", &[&format!("{array}_2")]);
    wait();
    assert!(
        scratch
            .read("artifacts/dataset-shards/shard-1.log")
            .contains("reusing the journal's answers")
    );
    assert_eq!(
        metadata(&scratch, "dataset-shards/shard-1")["status"],
        "complete"
    );
    assert!(
        scratch
            .read("artifacts/dataset-shards/merge.log")
            .contains("shard 2/3 is not finished")
    );

    // Each shard has one request slot, so each of the two stops lost one call.
    submit(&mut command(60)).1();
    assert_eq!(scratch.jsonl("artifacts/dataset/dataset.jsonl").len(), 60);
    assert_eq!(server.requests().len(), 60 * 2 + 2);
    submit(&mut command(75)).1();
    assert_eq!(server.requests().len(), 75 * 2 + 2);

    let seed = &metadata(&scratch, "dataset")["seed"];
    scratch
        .run(&create(&format!("-n 75 -d alone --seed {seed}")))
        .exits(0);
    assert_same_dataset(&scratch, "dataset", "alone");
}

#[test]
#[ignore = "needs `cargo xtask slurm test`"]
fn paths_and_names_reach_the_scripts_as_text() {
    const ODD: &str = "-it's $(echo a) `echo b` %j; é";
    let scratch = Scratch::new();
    let job_file = format!("{ODD}\n#SBATCH --hold.json");
    scratch.write(
        &job_file,
        serde_json::json!({"columns": [job()["columns"][0]]}).to_string(),
    );
    scratch.write(format!("{ODD}.sh"), "echo \"set up $SLURM_ARRAY_TASK_ID\"");
    for (folder, log) in [
        (format!("{ODD} \"out\""), "shard-1.log"),
        (format!("{ODD} \\out"), "shard-all.log"),
    ] {
        let mut command = scratch.command("submit -n 5 --shards 2");
        command.args([
            format!("./{job_file}"),
            format!("-o={folder}"),
            format!("-d={ODD}"),
            format!("--setup={ODD}.sh"),
        ]);
        submit(&mut command).1();
        assert!(
            scratch
                .read(&format!("{folder}/{ODD}-shards/{log}"))
                .contains("set up 1")
        );
        assert_eq!(
            scratch.json(&format!("{folder}/{ODD}/metadata.json"))["actual_num_records"],
            5
        );
        assert_eq!(fs::read_dir(scratch.path(folder)).unwrap().count(), 2);
    }
}

#[test]
fn a_refused_array_names_the_clusters_limit() {
    scratch_for(&Server::echo(), &job())
        .submit_to("exit 1", "job.json -n 5000 --shards 2000")
        .exits(1)
        .says("2000 shards are more than the cluster's MaxArraySize");
}

#[test]
fn a_setup_scripts_exit_trap_runs_however_the_shard_ends() {
    let server = Server::start(|_| Reply::text("Fine").after(Duration::from_millis(300)));
    let scratch = scratch_for(&server, &job());
    scratch.write("setup.sh", "trap 'echo cleaned >> log' EXIT\n");
    scratch
        .submit_to("echo 7", "job.json -n 20 --shards 1 --setup setup.sh")
        .exits(0);

    let mut shard = scratch
        .shard_script("0")
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    server.wait_for(1);
    kill_process(Pid::from_child(&shard), Signal::USR1).unwrap();
    assert_eq!(shard.wait().unwrap().code(), Some(138));
    assert_eq!(scratch.read("log"), "cleaned\n");

    Finished::from(scratch.shard_script("0").output().unwrap()).exits(0);
    assert_eq!(scratch.read("log"), "cleaned\ncleaned\n");
    assert_eq!(server.requests().len(), 40);
}
