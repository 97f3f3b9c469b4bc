use futures::future::{Either, join_all, select};
use serde_json::{Value, json};
use warpline_core::{Reason, Recovery};
use warpline_sandbox::Sandbox;

use crate::support::{Model, act, assert_fails, batch, column, generate, load, probe, with_chat};

/// The middle one of three rows does `mischief`, alone and in a batch.
async fn assert_breach(limit: &str, setting: Value, mischief: Value) {
    for batch in [false, true] {
        let entry = json!({"limits": {limit: setting}});
        let probe = probe(entry, json!({"aliases": ["chat"], "batch": batch}));
        let results = act(&probe, json!([{"echo": 0}, mischief, {"echo": 2}])).await;
        let words = format!("plugin `probe` passed its limit `{limit}: {setting}` on row 1");
        assert_eq!(
            assert_fails(&results[1], Reason::PluginLimit, &words),
            Recovery::DropRow
        );
        assert_eq!((&results[0], &results[2]), (&Ok(json!(0)), &Ok(json!(2))));
    }
}

#[tokio::test]
async fn memory_is_limited_in_the_guest_and_in_what_the_host_holds_for_it() {
    assert_breach("memory_mb", json!(16), json!("allocate")).await;
    assert_breach("memory_mb", json!(16), json!({"flood": 30})).await;
}

#[tokio::test]
async fn processor_time_is_limited() {
    assert_breach("cpu_seconds", json!(0.3), json!("spin")).await;
}

#[tokio::test(start_paused = true)]
async fn wall_time_counts_a_sleep_and_not_a_wait_for_a_model() {
    let sleep = |milliseconds: u64| json!({"wasi": {"sleep_milliseconds": milliseconds}});
    assert_breach("wall_seconds", json!(1), sleep(100_000)).await;

    let entry = json!({"limits": {"wall_seconds": 0.5}});
    let probe = probe(entry, json!({"aliases": ["chat"], "batch": true}));
    let results = act(
        &probe,
        json!([{"chat": ["slow", null]}, sleep(300), sleep(300), "count"]),
    )
    .await;
    assert_eq!(
        results,
        [json!("slow"), json!(300), json!(300), json!(1)].map(Ok)
    );
}

#[tokio::test]
async fn the_stack_is_limited_for_each_plugin() {
    assert_breach("stack_kb", json!(1024), json!({"recurse": u64::MAX})).await;
    let deep = json!({"recurse": 10_000});
    assert_breach("stack_kb", json!(64), deep.clone()).await;
    assert!(act(&probe(json!({}), json!({})), json!([deep])).await[0].is_ok());
}

#[tokio::test]
async fn output_and_logs_are_limited() {
    assert_breach("output_kb", json!(16), json!({"output": 20_000})).await;
    assert_breach("log_kb", json!(4), json!("log")).await;
    assert_breach("log_kb", json!(4), json!({"wasi": "print_forever"})).await;
}

#[tokio::test]
async fn calls_and_handles_are_limited() {
    assert_breach("calls_per_row", json!(3), json!({"hoard": 4})).await;
    assert_breach("handles", json!(10), json!({"hoard": 11})).await;
    let probe = probe(json!({"limits": {"calls_per_row": 3}}), with_chat());
    assert_eq!(act(&probe, json!([{"hoard": 3}])).await, [Ok(json!(3))]);
}

#[tokio::test]
async fn a_spinning_guest_shares_its_thread_and_ends_when_it_is_dropped() {
    let probe = probe(json!({}), with_chat());
    let spinning = Box::pin(act(&probe, json!(["spin"])));
    let calling = Box::pin(act(&probe, json!([{"chat": ["slow", null]}])));
    match select(spinning, calling).await {
        Either::Right((results, _)) => assert_eq!(results, [Ok(json!("slow"))]),
        Either::Left((results, _)) => panic!("the spinning guest kept the thread: {results:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn more_cells_than_the_budget_holds_take_turns() {
    let plugin = load(&Sandbox::new(8 << 20), "probe", json!({})).unwrap();
    let probe = column(&plugin, with_chat()).unwrap();
    assert!((1 << 20..4 << 20).contains(&probe.sandbox_memory()));
    let cells = (0..40).map(|_| act(&probe, json!([{"chat": ["slow", null]}])));
    assert!(
        join_all(cells)
            .await
            .iter()
            .all(|results| results[0].is_ok())
    );
}

#[tokio::test]
async fn growth_draws_on_the_shared_budget() {
    let plugin = load(&Sandbox::new(64 << 20), "probe", json!({})).unwrap();
    let probe = column(&plugin, with_chat()).unwrap();
    let hold =
        |megabytes: u32, model| generate(&probe, batch("act", json!([{"hold": megabytes}]), model));

    let never_answers = || Box::pin(hold(40, Model::new(2)));
    let (refused, holder) = select(never_answers(), never_answers())
        .await
        .factor_first();
    let recovery = assert_fails(&refused[0], Reason::PluginLimit, "sandbox_memory_mb");
    assert_eq!(recovery, Recovery::Defer);
    drop(holder);

    let tried_again = join_all([hold(40, Model::new(1)), hold(40, Model::new(1))]).await;
    assert_eq!(tried_again.concat(), [Ok(json!(40)), Ok(json!(40))]);

    let hopeless = hold(80, Model::new(1)).await;
    let recovery = assert_fails(&hopeless[0], Reason::PluginLimit, "more than the 64 MB");
    assert_eq!(recovery, Recovery::DropRow);
}
