use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;
use crate::support::Reply;

/// It sends an empty `check` for the seed records that `fails` picks.
fn failing(fails: impl Fn(u64) -> bool + Send + Sync + 'static) -> Server {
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
fn exact_draws_replacements_in_place() {
    let server = failing(|id| [3, 23, 11].contains(&id));
    let scratch = scratch_for(&server, &job());
    scratch.run(&create("-n 20 --exact -f jsonl")).exits(0);
    let rows = scratch.jsonl("artifacts/dataset/dataset.jsonl");
    assert_eq!(
        [
            &rows[2]["id"],
            &rows[3]["id"],
            &rows[11]["id"],
            &rows[19]["id"]
        ],
        [2, 43, 31, 19]
    );
    let dropped = scratch.jsonl("artifacts/dataset/dropped_rows.jsonl");
    let draws = dropped
        .iter()
        .map(|row| json!([row["number"], row["draw"], row["replaced"]]));
    assert_eq!(
        draws.collect::<Value>(),
        json!([[3, 0, true], [3, 1, true], [11, 0, true]])
    );
}

#[test]
fn exact_gives_up_on_a_place_after_its_bound() {
    let server = failing(|id| id % 40 == 3);
    let scratch = scratch_for(&server, &job());
    scratch
        .run(&create("-n 40 --exact"))
        .exits(3)
        .says("1 row short");
    assert_eq!(
        scratch.jsonl("artifacts/dataset/dropped_rows.jsonl").len(),
        20
    );
    assert_eq!(metadata(&scratch, "dataset")["num_lost_records"], 1);
}
