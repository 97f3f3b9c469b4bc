//! Leaving batches with the provider, and coming back.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use super::provider::{Fate, KEY, Mishap, Protocol, Provider, echo};
use super::{
    ROWS, assert_as_if_made_directly, chain, in_batches, in_both_protocols, scratch_with,
    use_provider,
};
use crate::resume::{create, id_in, job, llm, signal, spawn};
use crate::support::{Finished, Scratch};

/// Starts a run, and interrupts it once it has asked how its first new batch stands.
fn leave_a_batch(provider: &Provider, scratch: &Scratch) -> Finished {
    let run = start_waiting(provider, scratch);
    signal(&run, Signal::INT);
    Finished::from(run.wait_with_output().unwrap()).exits(130)
}

fn start_waiting(provider: &Provider, scratch: &Scratch) -> std::process::Child {
    provider.account().is_slow = true;
    let run = spawn(scratch, &in_batches());
    provider.wait_until(|account| account.calls.iter().any(|call| call == "GET batches/ID"));
    run
}

fn directly() -> String {
    create(&format!("{ROWS} -r if_possible"))
}

#[test]
fn a_resume_without_the_flag_collects_first_and_then_goes_on_directly() {
    in_both_protocols(|protocol| {
        let (provider, scratch) = chain(protocol);
        leave_a_batch(&provider, &scratch)
            .says("20 requests in 1 batch")
            .says("warpline status artifacts/dataset");
        let outbox = fs::read(scratch.path("artifacts/dataset/outbox.sqlite")).unwrap();
        assert!(!String::from_utf8_lossy(&outbox).contains(KEY));
        scratch
            .run("status artifacts/dataset")
            .exits(0)
            .says("stopped: interrupted")
            .says("batch_0  local/m  answer   running");
        scratch
            .run(&create(ROWS))
            .exits(1)
            .says("has submitted batches");
        scratch
            .run(&format!("{} --dry-run", directly()))
            .exits(0)
            .says("first collects 20 requests")
            .says("about 20 requests");
        provider.account().is_slow = false;
        scratch
            .run("status artifacts/dataset")
            .exits(0)
            .says("finished");
        scratch.run(&directly()).exits(0);
        assert_eq!(provider.account().bills(), [20, 20]);
        provider.account().assert_nothing_left();
        scratch
            .run("status artifacts/dataset")
            .exits(0)
            .says("is complete")
            .says("No batch is waiting");
        assert_as_if_made_directly(&scratch, protocol);
    });
}

#[test]
fn cancelling_keeps_what_was_finished() {
    in_both_protocols(|protocol| {
        let (provider, scratch) = chain(protocol);
        leave_a_batch(&provider, &scratch);
        scratch
            .run("cancel artifacts/dataset")
            .exits(0)
            .says("gained 10 answers");
        provider.account().assert_nothing_left();
        scratch
            .run("cancel artifacts/dataset")
            .exits(0)
            .says("No batch is waiting");
        scratch.run(&directly()).exits(0);
        assert_eq!(provider.account().bills(), [10, 30]);
        assert_as_if_made_directly(&scratch, protocol);
    });
}

#[test]
fn cancelling_beside_a_run_stops_that_run() {
    in_both_protocols(|protocol| {
        let (provider, scratch) = chain(protocol);
        let run = start_waiting(&provider, &scratch);
        scratch
            .run("status artifacts/dataset")
            .exits(0)
            .says("A run is writing")
            .says("running");
        scratch
            .run(&create(ROWS))
            .exits(1)
            .says("has submitted batches");
        scratch
            .run("cancel artifacts/dataset")
            .exits(0)
            .says("Cancelled 1 batch");
        Finished::from(run.wait_with_output().unwrap())
            .exits(1)
            .says("a batch was cancelled");
        scratch.run(&directly()).exits(0);
        assert_eq!(provider.account().bills(), [10, 30]);
    });
}

#[test]
fn a_batch_that_another_account_has_is_given_up_only_when_the_user_says() {
    let (provider, scratch) = chain(Protocol::Openai);
    leave_a_batch(&provider, &scratch);
    let other = Provider::start(Protocol::Openai);
    use_provider(&scratch, &other);
    scratch
        .run(&directly())
        .exits(1)
        .says("batch_0")
        .says("another address or key");
    scratch.write("none.yaml", "providers: []");
    scratch
        .run("status artifacts/dataset --providers none.yaml")
        .exits(0)
        .says("unknown")
        .says("--providers");
    scratch
        .run("cancel artifacts/dataset --providers none.yaml")
        .exits(1);
    assert_eq!(other.account().bills(), [0, 0]);
    scratch
        .run("cancel artifacts/dataset --providers none.yaml --forget")
        .exits(0);
    scratch.run(&directly()).exits(0);
}

#[test]
fn answers_that_arrive_after_an_edit_follow_their_records() {
    let (provider, mut job) = (Provider::start(Protocol::Openai), job());
    job["columns"] = json!([
        llm("answer", "Ask {{ id }}"),
        llm("check", "Check {{ answer }}")
    ]);
    let scratch = scratch_with(&provider, &job);
    leave_a_batch(&provider, &scratch);
    provider.account().is_slow = false;
    scratch.write(
        "seeds.csv",
        scratch.read("seeds.csv").replace("id\n", "id\n5000\n"),
    );
    scratch.run(&in_batches()).exits(0);
    assert_eq!(provider.account().sizes(), [20, 20, 1]);
    assert_as_if_made_directly(&scratch, Protocol::Openai);
}

#[test]
fn a_rejected_request_is_not_sent_again_by_each_resume() {
    let (provider, scratch) = chain(Protocol::Openai);
    provider.account().model = Box::new(|request, _| match id_in(request) {
        4 => Fate::Error(400, "bad prompt"),
        _ => echo(request),
    });
    let run = spawn(&scratch, &in_batches());
    provider.wait_until(|account| account.batches.len() == 2);
    signal(&run, Signal::KILL);
    run.wait_with_output().unwrap();
    scratch.run(&in_batches()).exits(0).says("bad prompt");
    assert_eq!(provider.account().sizes(), [20, 19]);
}

/// The sample's provider has started the same batch, of the same requests.
#[test]
fn a_stored_outbox_is_collected() {
    let provider = Provider::start(Protocol::Openai);
    let scratch = scratch_with(&provider, &job());
    scratch.copy_folder("tests/stored/outbox/v1");
    provider
        .account()
        .restore_batch("batch_1", &scratch.read("batch_1.jsonl"));
    scratch
        .run("status dataset")
        .exits(0)
        .says("batch_1  local/m  check");
    scratch
        .run(&create("-n 4 -r always -o ."))
        .exits(3)
        .says("Wrote 3 of 4 rows")
        .says("bad prompt");
    let account = provider.account();
    assert_eq!((account.bills(), account.asked.len()), ([3, 0], 3));
}

#[test]
fn a_batch_without_a_reply_is_not_offered_to_another_account() {
    in_both_protocols(|protocol| {
        let (provider, scratch) = chain(protocol);
        provider.account().mishaps =
            Box::new(|call| (call == "POST batches").then_some(Mishap::Hangs(true)));
        let run = spawn(&scratch, &in_batches());
        provider.wait_until(|account| account.batches.len() == 1);
        signal(&run, Signal::KILL);
        run.wait_with_output().unwrap();
        let other = Provider::start(protocol);
        use_provider(&scratch, &other);
        scratch
            .run(&in_batches())
            .exits(1)
            .says("address or key has changed");
        assert!(other.account().batches.is_empty());
    });
}

#[test]
fn a_batch_keeps_its_price_through_an_edit_and_a_cancel() {
    let (provider, mut job) = (Provider::start(Protocol::Openai), job());
    job["model_configs"][0]["price"] =
        json!({"input": 1000, "output": 2000, "batch_input": 500, "batch_output": 1000});
    let scratch = scratch_with(&provider, &job);
    leave_a_batch(&provider, &scratch);
    scratch.write("job.json", job.to_string().replace("Ask", "Say"));
    scratch
        .run(&format!("{} --dry-run", directly()))
        .exits(0)
        .says("waits for 20 requests");
    scratch
        .run("cancel artifacts/dataset")
        .exits(0)
        .says("What was finished cost $0.10.");
}
