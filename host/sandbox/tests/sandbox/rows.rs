use serde_json::{Value, json};
use warpline_core::{DataType, Field, Reason, Recovery};

use crate::support::{Model, act, assert_fails, batch, column, generate, probe};
use crate::wat_guest::Guest;

#[tokio::test]
async fn cells_get_an_instance_each_and_a_batch_shares_one() {
    for (batch, counts) in [(false, [1, 1, 1]), (true, [1, 2, 3])] {
        let probe = probe(json!({}), json!({"batch": batch}));
        for _ in 0..2 {
            let counted = act(&probe, json!(["count", "count", "count"])).await;
            assert_eq!(counted, counts.map(|count| Ok(json!(count))));
        }
    }
}

#[tokio::test]
async fn seeds_randomness_and_clocks_depend_on_the_row_and_not_on_batching() {
    let chance = json!({"wasi": "chance"});
    let acts = json!([chance, chance, "context"]);
    let alone = act(&probe(json!({}), json!({})), acts.clone()).await;
    assert_eq!(
        act(&probe(json!({}), json!({"batch": true})), acts).await,
        alone
    );

    let values: Vec<Value> = alone.into_iter().map(Result::unwrap).collect();
    assert_ne!(values[0][0], values[1][0]);
    assert_eq!(values[0][1], 1_772_323_200, "midnight of the run's date");
    assert_eq!(
        (&values[2][0], &values[2][2]),
        (&json!(2), &json!("2026-03-01"))
    );
}

#[tokio::test]
async fn a_panic_in_a_batch_fails_its_own_row_with_its_message_and_a_backtrace() {
    let acts = json!([{"echo": 0}, {"panic": "out of \u{1b}[2J tea"}, {"echo": 2}]);
    let results = act(&probe(json!({}), json!({"batch": true})), acts).await;
    assert_eq!((&results[0], &results[2]), (&Ok(json!(0)), &Ok(json!(2))));
    let first_line = "plugin `probe` panicked on row 1: out of \\u{1b}[2J tea (probe/src/lib.rs:";
    assert_fails(&results[1], Reason::PluginCrash, first_line);
    assert_fails(&results[1], Reason::PluginCrash, "Mischief");
}

#[tokio::test]
async fn a_bare_trap_quotes_what_the_guest_last_printed() {
    let acts = json!([{"wasi": {"abort": "fatal: no tea"}}]);
    let results = act(&probe(json!({}), json!({})), acts).await;
    assert_fails(
        &results[0],
        Reason::PluginCrash,
        "crashed on row 0: fatal: no tea",
    );
}

#[tokio::test]
async fn a_plugin_fails_one_row_as_final_or_retryable() {
    let acts = json!([{"refuse": "never"}, {"retryable": "later"}, "no such act", {"echo": 1}]);
    let results = act(&probe(json!({}), json!({"batch": true})), acts).await;
    assert_eq!(
        assert_fails(&results[0], Reason::Plugin, "never"),
        Recovery::DropRow
    );
    assert_eq!(
        assert_fails(&results[1], Reason::Plugin, "later"),
        Recovery::Retry
    );
    assert_fails(
        &results[2],
        Reason::Plugin,
        "does not fit the plugin's input",
    );
    assert_eq!(results[3], Ok(json!(1)));
}

#[tokio::test]
async fn side_columns_are_declared_typed_and_null_unless_set() {
    let probe = probe(json!({}), json!({}));
    let side = Field::new("out__number", DataType::Int);
    assert_eq!(probe.description().outputs[1].field(), &side);
    let set = json!([{"side": ["number", 2.0]}, {"echo": "a"}]);
    let set = probe.generate(batch("act", set, Model::new(1))).await;
    assert_eq!(
        set[0].as_ref().unwrap().values(),
        [Value::Null, json!(2), Value::Null, Value::Null]
    );
    assert_eq!(
        set[1].as_ref().unwrap().values()[..2],
        [json!("a"), Value::Null]
    );

    let wrong = act(
        &probe,
        json!([{"side": ["number", "two"]}, {"side": ["other", 1]}]),
    )
    .await;
    assert_fails(
        &wrong[0],
        Reason::Type,
        "gave `out__number` a value that does not meet its schema",
    );
    assert_fails(
        &wrong[1],
        Reason::PluginCrash,
        "`other`, which it did not declare",
    );
}

#[tokio::test]
async fn a_value_must_meet_its_whole_schema() {
    let rated = |value| json!({"side": ["rated", value]});
    let acts = json!([
        rated(json!({"stars": 5})),
        rated(Value::Null),
        rated(json!({"stars": 6})),
        rated(json!({})),
        rated(json!({"stars": null}))
    ]);
    let results = act(&probe(json!({}), json!({})), acts).await;
    assert!(results[0].is_ok() && results[1].is_ok());
    for (result, words) in results[2..]
        .iter()
        .zip(["maximum of 5", "required", "null"])
    {
        assert_fails(result, Reason::Type, words);
    }
}

#[tokio::test]
async fn a_large_list_is_kept_in_about_the_room_of_its_text() {
    let acts = batch("act", json!([{"zeros": 100_000}]), Model::new(1));
    let row = probe(json!({}), json!({}))
        .generate(acts)
        .await
        .remove(0)
        .unwrap();
    assert!(row.bytes() < 250_000, "{}", row.bytes());
    assert_eq!(row.values()[0], json!(vec![0; 100_000]));
}

#[tokio::test]
async fn a_batch_that_ends_early_hands_its_other_rows_back_to_run_alone() {
    let acts = batch(
        "act",
        json!([{"echo": 0}, {"panic": "no"}, {"echo": 2}]),
        Model::new(1),
    );
    let results = probe(json!({}), json!({"batch": true}))
        .generate(acts)
        .await;
    let recoveries = results
        .iter()
        .map(|result| Some(result.as_ref().err()?.recovery));
    assert_eq!(
        Vec::from_iter(recoveries),
        [None, Some(Recovery::RunAlone), Some(Recovery::RunAlone)]
    );
}

#[tokio::test]
async fn whatever_a_guest_hands_back_is_checked() {
    let run = async |guest: Guest| {
        let column = column(&guest.load().unwrap(), json!({})).unwrap();
        generate(&column, batch("unread", json!([0]), Model::new(1)))
            .await
            .remove(0)
    };
    assert_eq!(run(Guest::default()).await, Ok(json!(2)));
    for (generate, reason, words) in [
        ("", Reason::Plugin, "gave row 0 no result"),
        (
            "(call $finish (local.get $row) (i32.const 900) (i32.const 3))",
            Reason::Type,
            "integer",
        ),
        (
            "(call $finish (local.get $row) (i32.const 900) (i32.const 2))",
            Reason::Type,
            "not JSON",
        ),
        (
            "(call $finish (i32.const 77) (i32.const 900) (i32.const 1))",
            Reason::PluginCrash,
            "handle",
        ),
        (
            "(call $finish (local.get $row) (i32.const 900) (i32.const 1))
             (call $finish (local.get $row) (i32.const 900) (i32.const 1))",
            Reason::PluginCrash,
            "already had its result",
        ),
    ] {
        assert_fails(
            &run(Guest {
                generate,
                ..Guest::default()
            })
            .await,
            reason,
            words,
        );
    }
}
