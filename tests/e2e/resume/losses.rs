use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;
use crate::support::Reply;

/// It sends an empty `check` for the seed records that `fails` picks.
pub(super) fn failing(fails: impl Fn(u64) -> bool + Send + Sync + 'static) -> Server {
    Server::start(move |request| match request.prompt() {
        prompt if prompt.starts_with("Check") && fails(id_in(request)) => Reply::text(""),
        prompt => Reply::text(format!("Re: {prompt}")),
    })
}

#[test]
fn every_lost_row_is_accounted_for_and_a_resume_asks_for_its_failed_cell_alone() {
    let broken = Arc::new(AtomicBool::new(true));
    let server = failing({
        let broken = broken.clone();
        move |id| broken.load(Ordering::Relaxed) && [17, 90, 191].contains(&id)
    });
    let scratch = scratch_for(&server, &job());
    scratch
        .run(&create("-n 192 --seed 1"))
        .exits(0)
        .says("189 of 192 rows")
        .says("empty_reply");
    let short = metadata(&scratch, "dataset");
    assert_eq!(
        [
            &short["target_num_records"],
            &short["actual_num_records"],
            &short["drop_reasons"]["empty_reply"]
        ],
        [192, 189, 3]
    );
    let dropped = scratch.jsonl("artifacts/dataset/dropped_rows.jsonl");
    assert_eq!(
        dropped.iter().map(|row| &row["number"]).collect::<Vec<_>>(),
        [17, 90, 191]
    );
    assert_eq!(
        [&dropped[0]["column"], &dropped[0]["reason"]],
        ["check", "empty_reply"]
    );
    assert!(
        dropped[0]["cells"]["answer"]
            .as_str()
            .unwrap()
            .starts_with("Re: Ask 17 ")
    );

    let resume = || {
        prompts_during(&server, || {
            scratch.run(&create("-n 192 -r always")).exits(0)
        })
        .len()
    };
    assert_eq!(resume(), 3);
    broken.store(false, Ordering::Relaxed);
    assert_eq!([resume(), resume()], [3, 0]);
    scratch.run(&create("-n 192 --seed 1 -d whole")).exits(0);
    assert_same_dataset(&scratch, "dataset", "whole");
}

#[test]
fn a_run_that_loses_more_than_its_share_exports_what_it_has_and_exits_with_3() {
    let server = failing(|id| [3, 25].contains(&id));
    let scratch = scratch_for(&server, &job());
    scratch.run(&create("-n 20 -d enough")).exits(0);
    scratch
        .run(&create("-n 30 -f jsonl"))
        .exits(3)
        .says("2 rows short")
        .says("max_lost_share");
    assert_eq!(scratch.jsonl("artifacts/dataset/dataset.jsonl").len(), 28);

    scratch.write("run.json", r#"{"max_lost_share": 0.1}"#);
    scratch.run(&create("-n 30 -r always")).exits(0);
    scratch.write("run.json", r#"{"max_lost_share": 5}"#);
    scratch
        .run(&create(""))
        .exits(1)
        .says("a share from 0 to 1");
}

#[test]
fn a_bad_edit_leaves_the_dataset_until_its_loss_is_accepted_and_undoing_it_is_free() {
    // No two answers are alike, so a row that is paid for again shows.
    let server = Server::start(|request| match request.body["max_tokens"].as_u64() {
        Some(_) if id_in(request) % 4 == 1 => Reply::text(""),
        _ => Reply::text(format!("{} n{}", id_in(request), request.number)),
    });
    let scratch = scratch_for(&server, &job());
    let command = create("-n 24 -r if_possible");
    scratch.run(&command).exits(0);
    let whole = row_files(&scratch, "dataset");

    let mut edited = job();
    edited["model_configs"][0]["inference_parameters"]["max_tokens"] = 5.into();
    scratch.write("job.json", edited.to_string());
    scratch
        .run(&command)
        .exits(3)
        .says("The earlier dataset stays");
    assert!(row_files(&scratch, "dataset") == whole);
    let mut run_config = scratch.json("run.json");
    run_config["max_lost_share"] = 0.25.into();
    scratch.write("run.json", run_config.to_string());
    scratch.run(&command).exits(0).says("18 of 24 rows");

    scratch.write("job.json", job().to_string());
    let paid = prompts_during(&server, || scratch.run(&command).exits(0));
    assert_eq!(paid, [""; 0]);
    assert!(row_files(&scratch, "dataset") == whole);
}

#[test]
fn a_row_that_came_back_on_a_resume_is_not_paid_for_by_a_rebuild() {
    let broken = Arc::new(AtomicBool::new(true));
    let server = failing({
        let broken = broken.clone();
        move |id| broken.load(Ordering::Relaxed) && id == 2
    });
    let scratch = scratch_for(&server, &job());
    let command = create("-n 4 -r if_possible");
    scratch.run(&command).exits(3);
    scratch.run(&command).exits(3);
    broken.store(false, Ordering::Relaxed);
    scratch.run(&command).exits(0);
    let longer = create("-n 5 -r always");
    let paid = prompts_during(&server, || scratch.run(&longer).exits(0));
    assert!(paid.len() == 2 && paid.iter().all(|prompt| prompt.contains("Ask 4 ")));
}
