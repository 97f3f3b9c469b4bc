use std::process::Command;
use std::time::Duration;

use super::*;
use crate::support::{Finished, Reply};

/// Runs with a limit on file size, past which a write fails as it does on a full disk.
fn run_with_room_for(kibibytes: u32, scratch: &Scratch, arguments: &str) -> Finished {
    let warpline = scratch.command(arguments);
    Command::new("bash")
        .args([
            "-c",
            &format!("trap '' XFSZ; ulimit -f {kibibytes}; exec \"$@\""),
            "bash",
        ])
        .arg(warpline.get_program())
        .args(warpline.get_args())
        .current_dir(scratch.path(""))
        .env_clear()
        .envs(
            warpline
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        )
        .output()
        .unwrap()
        .into()
}

#[test]
fn a_full_disk_stops_the_paying_and_loses_nothing_committed() {
    let server = Server::start(|request| {
        Reply::text(format!("Re: {}", request.prompt())).after(Duration::from_millis(5))
    });
    let scratch = scratch_for(&server, &job());
    scratch
        .run(&create("-n 500 --seed 1 --max-requests 100"))
        .exits(4);
    let journal_kibibytes = fs::metadata(scratch.path("artifacts/dataset/journal.sqlite"))
        .unwrap()
        .len()
        / 1024;
    run_with_room_for(
        journal_kibibytes as u32 + 30,
        &scratch,
        &create("-n 500 -r always"),
    )
    .exits(1)
    .says("journal.sqlite")
    .says("free");
    assert!(server.requests().len() < 1000);

    let first_run: Vec<String> = server.requests()[..100]
        .iter()
        .map(Request::prompt)
        .collect();
    let paid = prompts_during(&server, || {
        scratch.run(&create("-n 500 -r always")).exits(0)
    });
    assert!(!paid.iter().any(|prompt| first_run.contains(prompt)));
    scratch.run(&create("-n 500 --seed 1 -d unbroken")).exits(0);
    assert_same_dataset(&scratch, "dataset", "unbroken");
}

#[test]
fn a_batch_file_that_does_not_fit_is_never_half_there() {
    let scratch = Scratch::new();
    scratch.write(
        "job.json",
        json!({"columns": [job()["columns"][0]]}).to_string(),
    );
    let command = "create job.json -n 2000 -r if_possible";
    run_with_room_for(20, &scratch, command)
        .exits(1)
        .says("cannot write")
        .says(".parquet")
        .says("free some disk space");
    assert_eq!(
        fs::read_dir(scratch.path("artifacts/dataset/parquet-files"))
            .unwrap()
            .count(),
        0
    );
    scratch.run(command).exits(0).says("Wrote 2,000 rows");
}

#[test]
fn a_folder_that_cannot_be_made_is_named_before_any_request() {
    let server = Server::echo();
    let scratch = scratch_for(&server, &job());
    scratch
        .run(&create("-o job.json/out"))
        .exits(1)
        .says("cannot create the folder job.json/out");
    assert!(server.requests().is_empty());
}

#[test]
fn a_half_written_batch_comes_from_the_journal_and_a_torn_journal_spares_the_batches() {
    let server = Server::echo();
    let scratch = scratch_for(&server, &job());
    scratch.run(&create("-n 100")).exits(0);
    let whole = row_files(&scratch, "dataset");
    for (file, notice) in [
        (
            "parquet-files/batch_00003.parquet",
            "batch_00003.parquet is missing or damaged",
        ),
        ("journal.sqlite", "readable answers are kept"),
    ] {
        let path = scratch.path("artifacts/dataset").join(file);
        let bytes = fs::read(&path).unwrap();
        fs::write(path, &bytes[..bytes.len() / 2]).unwrap();
        scratch
            .run(&create("-n 100 -r always"))
            .exits(0)
            .says(notice);
        assert!(row_files(&scratch, "dataset") == whole);
        assert_eq!(server.requests().len(), 200);
    }
}

#[test]
fn a_second_process_and_another_seed_are_refused() {
    let server = Server::start(|_| Reply::text("late").after(Duration::from_secs(3600)));
    let scratch = scratch_for(&server, &job());
    let mut first = spawn(&scratch, &create("--seed 1"));
    server.wait_for(CAP);
    let second = scratch.run(&create("-r if_possible"));
    first.kill().unwrap();
    first.wait().unwrap();
    second.exits(1).says("another process is writing it");
    scratch
        .run(&create("-r if_possible --seed 2"))
        .exits(1)
        .says("made with seed 1, not 2");
    assert_eq!(server.requests().len(), CAP);
}

#[test]
fn the_journal_alone_gives_the_dataset_back() {
    let server = Server::echo();
    let scratch = scratch_for(&server, &job());
    scratch.run(&create("-n 20 --date 2020-02-02")).exits(0);
    let (whole, folder) = (
        row_files(&scratch, "dataset"),
        scratch.path("artifacts/dataset"),
    );
    let journal = fs::read(folder.join("journal.sqlite")).unwrap();
    let resume = || {
        scratch
            .run(&create("-n 20 -r always"))
            .exits(0)
            .says("metadata.json is lost");
        assert!(row_files(&scratch, "dataset") == whole);
        assert_eq!(metadata(&scratch, "dataset")["date"], "2020-02-02");
        assert_eq!(server.requests().len(), 40);
    };

    scratch.write("artifacts/dataset/metadata.json", "");
    for (arguments, cause) in [("-n 10", "holds 20 rows"), ("-n 20 --seed 1", "not 1")] {
        let command = create(&format!("-r if_possible {arguments}"));
        scratch.run(&command).exits(1).says(cause);
    }
    resume();
    fs::remove_dir_all(folder).unwrap();
    scratch.write("artifacts/dataset/journal.sqlite", journal);
    resume();
}
