//! Providers that expire, fail, refuse and lose things.

use serde_json::json;

use super::provider::{Fate, KEY, Mishap, Protocol, Provider, echo};
use super::{assert_as_if_made_directly, chain, in_batches, in_both_protocols, scratch_with};
use crate::resume::{id_in, job, llm, metadata, spawn};
use crate::support::Finished;

/// Gives the mishap to the first so many requests of this kind.
fn befall(provider: &Provider, kind: &'static str, mut times: u32, mishap: fn() -> Mishap) {
    provider.account().mishaps = Box::new(move |call| {
        let is_due = call.starts_with(kind) && times > 0;
        times -= u32::from(is_due);
        is_due.then(mishap)
    });
}

#[test]
fn only_what_expired_or_may_pass_goes_again() {
    in_both_protocols(|protocol| {
        let (provider, scratch) = chain(protocol);
        provider.account().model = Box::new(|request, before| match (id_in(request), before) {
            _ if request.prompt().starts_with("Check") => echo(request),
            (1, 0) => Fate::NotRun,
            (2, 0) | (3, _) => Fate::Error(500, "oops"),
            (4, _) => Fate::Error(400, "bad prompt"),
            _ => echo(request),
        });
        let finished = scratch
            .run(&in_batches())
            .exits(3)
            .says("bad prompt")
            .says("oops");
        let account = provider.account();
        assert_eq!(account.sizes(), [20, 19, 3, 1], "{}", finished.stderr);
        account.assert_nothing_billed_twice();
        account.assert_nothing_left();
        assert_eq!(
            metadata(&scratch, "dataset")["drop_reasons"],
            json!({"rejected": 1, "provider_error": 1})
        );
    });
}

#[test]
fn a_rejection_that_names_another_form_is_learned_from() {
    let (provider, mut job) = (Provider::start(Protocol::Openai), job());
    job["model_configs"][0]["inference_parameters"]["max_tokens"] = 50.into();
    provider.account().model = Box::new(|request, _| match request.body["max_tokens"].is_null() {
        true => echo(request),
        false => Fate::Error(
            400,
            "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
        ),
    });
    scratch_with(&provider, &job).run(&in_batches()).exits(0);
    assert_eq!(provider.account().sizes(), [20, 20, 20]);
}

#[test]
fn spent_credit_stops_the_run_without_showing_the_key_and_a_resume_sends_the_rest() {
    in_both_protocols(|protocol| {
        let (provider, scratch) = chain(protocol);
        provider.account().model = Box::new(|request, before| match (id_in(request), before) {
            (10.., 0) if request.prompt().starts_with("Ask") => {
                Fate::Error(402, "No credit for sk-a-key-for-batches")
            }
            _ => echo(request),
        });
        let stopped = scratch.run(&in_batches()).exits(1).says("credit is spent");
        assert!(!stopped.stderr.contains(KEY));
        scratch.run(&in_batches()).exits(0);
        provider.account().assert_nothing_billed_twice();
        assert_as_if_made_directly(&scratch, protocol);
    });
}

#[test]
fn batches_that_never_run_end_the_run_and_drop_no_row() {
    let (provider, scratch) = chain(Protocol::Openai);
    provider.account().model = Box::new(|_, _| Fate::NotRun);
    scratch
        .run(&in_batches())
        .exits(1)
        .says("3 passes in a row");
    assert_eq!(metadata(&scratch, "dataset")["num_lost_records"], 0);
}

#[test]
fn a_batch_whose_reply_was_lost_is_told_from_others_of_its_size() {
    in_both_protocols(|protocol| {
        let (provider, scratch) = chain(protocol);
        provider.account().add_other_batch(20);
        provider.account().is_slow = true;
        // The first look at the list fails too, and by the next there are more batches than a page takes.
        let (mut has_offered, mut has_failed) = (false, false);
        provider.account().mishaps = Box::new(move |call| match call {
            "POST batches" if !std::mem::replace(&mut has_offered, true) => Some(Mishap::ReplyLost),
            "GET batches" if has_offered && !std::mem::replace(&mut has_failed, true) => {
                Some(Mishap::Refused(503, json!({})))
            }
            _ => None,
        });
        let run = spawn(&scratch, &in_batches());
        provider.wait_until(|account| account.batches.len() == 2);
        (0..3).for_each(|_| provider.account().add_other_batch(20));
        provider.account().is_slow = false;
        Finished::from(run.wait_with_output().unwrap())
            .exits(0)
            .says("found the batch batch_1 ");
        assert_eq!(provider.account().batches.len(), 6);
        provider.account().assert_nothing_billed_twice();
        assert_as_if_made_directly(&scratch, protocol);
    });
}

#[test]
fn any_route_may_fail_for_a_while() {
    in_both_protocols(|protocol| {
        let (provider, scratch) = chain(protocol);
        let mut seen = std::collections::HashSet::new();
        provider.account().mishaps = Box::new(move |call| {
            let status = if call == "POST batches" { 429 } else { 503 };
            seen.insert(call.to_owned())
                .then(|| Mishap::Refused(status, json!({"error": {"message": "later"}})))
        });
        scratch.run(&in_batches()).exits(0);
        assert_eq!(provider.account().bills(), [40, 0]);
        provider.account().assert_nothing_left();
    });
}

#[test]
fn a_full_queue_gets_smaller_batches_as_it_has_room() {
    in_both_protocols(|protocol| {
        let (provider, scratch) = chain(protocol);
        provider.account().queue = 12;
        scratch.run(&in_batches()).exits(0);
        assert_eq!(provider.account().bills(), [40, 0]);
        provider.account().assert_nothing_left();
        assert_as_if_made_directly(&scratch, protocol);
    });
}

#[test]
fn a_batch_that_is_too_large_is_halved_and_so_are_later_ones() {
    in_both_protocols(|protocol| {
        let (provider, scratch) = chain(protocol);
        let upload = if protocol == Protocol::Openai {
            "POST files"
        } else {
            "POST batches"
        };
        befall(&provider, upload, 1, || Mishap::Refused(413, json!({})));
        scratch.run(&in_batches()).exits(0);
        assert_eq!(provider.account().sizes(), [10; 4]);
    });
}

#[test]
fn a_line_that_fails_validation_loses_its_own_row_alone() {
    let (provider, scratch) = chain(Protocol::Openai);
    provider.account().validate = |lines| {
        let line = lines
            .iter()
            .position(|line| line.body.to_string().contains("Ask 7 "))?;
        Some(
            json!({"code": "invalid_request", "message": "no sevens", "line": line + 1, "param": null}),
        )
    };
    scratch
        .run(&in_batches())
        .exits(0)
        .says("row 7, `answer`")
        .says("no sevens");
    assert_eq!(provider.account().sizes(), [19, 19]);
}

#[test]
fn a_model_that_takes_no_batches_runs_as_usual_and_another_refusal_stops_the_run() {
    let (provider, scratch) = chain(Protocol::Openai);
    provider.account().validate =
        |_| Some(json!({"code": "invalid_url", "message": "a bad route"}));
    scratch
        .run(&in_batches())
        .exits(1)
        .says("a bad route")
        .says("`batch: false`");
    provider.account().assert_nothing_left();
    provider.account().validate = |_| {
        Some(
            json!({"code": "model_not_found", "message": "The provided model 'm' is not supported by the Batch API.", "line": 1}),
        )
    };
    scratch
        .run(&in_batches())
        .exits(0)
        .says("local/m cannot be used in batches");
    assert_eq!(provider.account().bills(), [0, 40]);
}

#[test]
fn a_key_that_may_not_list_batches_stops_the_run_before_it_pays_the_full_price() {
    let (provider, scratch) = chain(Protocol::Openai);
    befall(&provider, "GET batches", 1, || {
        Mishap::Refused(403, json!({"error": {"message": "no scope"}}))
    });
    scratch
        .run(&in_batches())
        .exits(1)
        .says("no scope")
        .says("`batch: false`");
    assert_eq!(provider.account().bills(), [0, 0]);
}

#[test]
fn results_that_are_cut_short_are_fetched_again_and_never_asked_for_again() {
    in_both_protocols(|protocol| {
        let (provider, scratch) = chain(protocol);
        let download = if protocol == Protocol::Openai {
            "GET files/ID/content"
        } else {
            "GET batches/ID/results"
        };
        befall(&provider, download, 5, || Mishap::ReplyCut);
        scratch
            .run(&in_batches())
            .exits(1)
            .says("counts 20 answers")
            .says("--forget");
        scratch.run(&in_batches()).exits(0);
        assert_eq!(provider.account().bills(), [40, 0]);
        assert_as_if_made_directly(&scratch, protocol);
    });
}

#[test]
fn the_no_progress_deadline_holds_only_while_no_batch_is_alive() {
    let (provider, scratch) = chain(Protocol::Openai);
    scratch.write("run.json", r#"{"no_progress_timeout_seconds": 1}"#);
    let down = || Mishap::Refused(503, json!({"error": {"message": "down"}}));
    befall(&provider, "POST files", u32::MAX, down);
    scratch
        .run(&in_batches())
        .exits(1)
        .says("cannot submit a batch for 1 s");
    befall(&provider, "GET batches/ID", 3, down);
    scratch.run(&in_batches()).exits(0);
}

#[test]
fn a_column_whose_replies_are_all_useless_is_paid_for_once() {
    let (provider, mut job) = (Provider::start(Protocol::Openai), job());
    job["columns"] = json!([llm("answer", "Ask {{ id }}")]);
    let scratch = scratch_with(&provider, &job);
    scratch.write("run.json", "{}");
    provider.account().model = Box::new(|_, before| Fate::Text("Yes.".repeat(before as usize)));
    for _ in 0..2 {
        scratch
            .run(&in_batches())
            .exits(1)
            .says("20 of 20 replies for column `answer`")
            .says("empty reply");
    }
    assert_eq!(provider.account().sizes(), [20]);
    scratch.write("run.json", r#"{"disable_early_shutdown": true}"#);
    scratch.run(&in_batches()).exits(0);
}

#[test]
fn one_not_found_does_not_send_a_job_at_the_full_price() {
    let (provider, scratch) = chain(Protocol::Openai);
    befall(&provider, "GET batches", 2, || {
        Mishap::Refused(404, json!({}))
    });
    scratch.run(&in_batches()).exits(0);
    assert_eq!(provider.account().bills(), [40, 0]);
}

#[test]
fn a_file_of_errors_that_is_gone_is_reported() {
    let (provider, scratch) = chain(Protocol::Openai);
    provider.account().model = Box::new(|_, _| Fate::Error(400, "bad prompt"));
    befall(&provider, "GET files/ID/content", u32::MAX, || {
        Mishap::Refused(404, json!({}))
    });
    scratch
        .run(&in_batches())
        .exits(1)
        .says("a file of its results is gone");
    scratch.run("cancel artifacts/dataset --forget").exits(0);
    assert_eq!(provider.account().sizes(), [20]);
    provider.account().assert_nothing_left();
}
