use serde_json::{Value, json};
use tempfile::tempdir;
use warpline_core::DataType;

use crate::support::*;

#[test]
fn fields_keep_their_names_and_few_values_are_counted() {
    let judge = DataType::object([("Clarity", DataType::object([("score", DataType::Text)]))]);
    let scored = |n: Value, score| vec![n, json!({"Clarity": {"score": score}})];
    let rows = [
        scored(json!(1), "4"),
        scored(json!(2), "één"),
        scored(json!(6), "4"),
        vec![json!(null); 2],
    ];
    let root = tempdir().unwrap();
    let summary = write_values(
        &root,
        vec![column("n", DataType::Int), column("judge", judge)],
        &rows,
        3,
        0..2,
    );
    let statistics = &metadata(&summary.folder)["column_statistics"];
    assert_eq!(
        statistics[0],
        json!({"column_name": "n", "column_type": "expression", "simple_dtype": "int", "num_records": 4,
               "num_null": 1, "num_unique": 3, "num_unique_is_estimate": false,
               "distribution": {"min": 1.0, "max": 6.0, "mean": 3.0, "stddev": 7f64.sqrt()},
               "value_counts": {"1": 1, "2": 1, "6": 1}})
    );
    assert_eq!(statistics[1]["num_unique"], 2);
    let clarity = &statistics[1]["fields"][0];
    assert_eq!(clarity["column_name"], "Clarity");
    assert_eq!(
        clarity["fields"][0]["value_counts"],
        json!({"4": 2, "één": 1})
    );
    assert_eq!(clarity["fields"][0]["length"]["max"], 3.0);
}

#[test]
fn distinct_counts_are_exact_to_a_bound_and_the_same_in_any_order() {
    let columns = || {
        vec![
            column("many", DataType::Float),
            column("bound", DataType::Int),
            column("past", DataType::Int),
        ]
    };
    let rows: Vec<_> = (0..40_000)
        .map(|n| {
            vec![
                json!(f64::from(n).sqrt() + 1e9),
                json!(n % 10_000),
                json!(n % 10_001),
            ]
        })
        .collect();
    let root = tempdir().unwrap();
    let forwards = write_values(&root, columns(), &rows, 1000, 0..40)
        .outcome
        .column_statistics;
    let shuffled = write_values(
        &root,
        columns(),
        &rows,
        1000,
        (0..40).map(|group| (group * 7 + 3) % 40),
    );
    assert_eq!(shuffled.outcome.column_statistics, forwards);

    let [many, bound, past] = &forwards[..] else {
        panic!("three columns")
    };
    assert!(many.num_unique_is_estimate && (38_500..=40_000).contains(&many.num_unique));
    assert!((many.distribution.unwrap().stddev.unwrap() - 47.14).abs() < 0.01);
    assert_eq!(
        (bound.num_unique, bound.num_unique_is_estimate),
        (10_000, false)
    );
    assert!(past.num_unique_is_estimate && bound.value_counts.is_empty());
}

#[test]
fn numbers_whose_sum_overflows_leave_the_metadata_readable() {
    let root = tempdir().unwrap();
    let summary = write_values(
        &root,
        vec![column("x", DataType::Float)],
        &vec![vec![json!(f64::MAX)]; 3],
        2,
        0..2,
    );
    assert_eq!(
        summary.outcome.column_statistics[0]
            .distribution
            .unwrap()
            .mean,
        None
    );
    warpline_store::export(&summary.folder, warpline_store::ExportFormat::Csv).unwrap();
}
