use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Column, Job, Script, refusal, spec};

fn keys(language: &str, targets: &[&str]) -> Value {
    json!({"target_columns": targets, "validator_type": "code", "validator_params": {"code_lang": language}})
}

fn validator(language: &str, targets: &[&str]) -> Column {
    Job::default()
        .build("validation", keys(language, targets))
        .unwrap()
}

async fn verdicts(column: &Column, cells: &[Value]) -> Vec<Value> {
    let rows: Vec<_> = cells.iter().map(|cell| json!({"code": cell})).collect();
    let results = column.rows(&rows, &Script::new([])).await;
    results
        .into_iter()
        .map(|result| result.unwrap().remove(0))
        .collect()
}

#[tokio::test]
async fn python_is_scored_from_ruffs_findings_whatever_the_batch() {
    let column = validator("python", &["code"]);
    column.generator.start().await.unwrap();
    let cells = [
        json!("print(1)"),
        json!(format!("{}print(missing)\nl = 1", "print(1)\n".repeat(8))),
        json!("x = 1\nif x == 42: print(x)\nprint(x)"),
        json!("def f(:"),
        json!(null),
    ];
    let together = verdicts(&column, &cells).await;
    let summary = |verdict: &Value| {
        json!([
            verdict["is_valid"],
            verdict["python_linter_severity"],
            verdict["python_linter_score"]
        ])
    };
    let expected = json!([
        [true, "none", 10.0],
        [false, "error", 4.0],
        [true, "refactor", 5.0],
        [false, "fatal", 0.0],
        [false, "fatal", 0.0],
    ]);
    assert_eq!(Value::from_iter(together.iter().map(summary)), expected);
    let finding = json!({"type": "error", "symbol": "F821", "line": 9, "column": 7, "message": "Undefined name `missing`"});
    assert_eq!(together[1]["python_linter_messages"][0], finding);
    for (cell, verdict) in cells.chunks(1).zip(together) {
        assert_eq!(verdicts(&column, cell).await, [verdict]);
    }
}

/// PATH belongs to the whole process, so the test runs itself again without one.
#[tokio::test]
async fn a_missing_ruff_is_reported_before_the_run() {
    if std::env::var_os("PATH").is_some_and(|path| path == "/nowhere") {
        let problem = validator("python", &["code"])
            .generator
            .start()
            .await
            .unwrap_err();
        return println!("{problem}");
    }
    let mut again = Command::new(std::env::current_exe().unwrap());
    again
        .args(["a_missing_ruff", "--nocapture"])
        .env("PATH", "/nowhere");
    let said = String::from_utf8(again.output().unwrap().stdout).unwrap();
    assert!(
        said.contains("needs `ruff` on PATH") && said.contains("pip install"),
        "{said}"
    );
}

#[tokio::test]
async fn sql_is_parsed_in_its_dialect() {
    let long_sum = |terms| format!("SELECT 1{}", "+1".repeat(terms));
    for (language, source, fault) in [
        (
            "sql:postgres",
            "SELECT a::int FROM t WHERE b ILIKE 'x'; -- DECIMAL(5)",
            "",
        ),
        ("sql:tsql", "SELECT TOP 5 [a b] FROM t", ""),
        ("sql:mysql", "SELECT `a` FROM t LIMIT 1, 2", ""),
        (
            "sql:sqlite",
            "CREATE TABLE t (a INTEGER PRIMARY KEY AUTOINCREMENT, b DECIMAL(5, 2))",
            "",
        ),
        ("sql:bigquery", "SELECT * EXCEPT (a) FROM `p.d.t`", ""),
        ("sql:ansi", &long_sum(4990), ""),
        ("sql:ansi", &long_sum(100_000), "more than 5000"),
        (
            "sql:ansi",
            &format!("SELECT {}", "(".repeat(10_000)),
            "recursion limit",
        ),
        ("sql:ansi", "SELECT a FROM [t]", "Line: 1"),
        ("sql:ansi", "SELECT a FROM t WHERE", "Expected"),
        ("sql:ansi", "CREATE TABLE t (a decimal (5))", "no scale"),
        ("sql:ansi", "-- nothing", "no SQL statement"),
    ] {
        let verdict = verdicts(&validator(language, &["code"]), &[json!(source)])
            .await
            .remove(0);
        let message = verdict["error_messages"].as_str().unwrap();
        assert_eq!(
            verdict["is_valid"],
            fault.is_empty(),
            "{source:.40}: {message}"
        );
        assert!(
            message.contains(fault) && message.is_empty() == fault.is_empty(),
            "{message}"
        );
    }
}

#[tokio::test]
async fn each_of_several_targets_gets_its_own_rows_verdict() {
    let rows = [
        json!({"a": "SELECT 1", "b": "SELECT 2"}),
        json!({"a": "SELECT 1", "b": "?!"}),
    ];
    let results = validator("sql:ansi", &["a", "b"])
        .rows(&rows, &Script::new([]))
        .await;
    let valid = results
        .iter()
        .flatten()
        .map(|row| json!([row[0]["a"]["is_valid"], row[0]["b"]["is_valid"]]));
    assert_eq!(
        Value::from_iter(valid),
        json!([[true, true], [true, false]])
    );
}

#[test]
fn validators_that_cannot_work_are_refused() {
    let job = Job {
        columns: vec![spec("query", "llm-code", json!({"code_lang": "sql:mysql"}))],
        ..Job::default()
    };
    let callable = json!({
        "target_columns": ["a"], "validator_type": "local_callable",
        "validator_params": {"validation_function": "check"},
    });
    for (keys, expected) in [
        (callable, "`warpline plugin new`"),
        (
            keys("rust", &["a"]),
            "validator_params.code_lang: there is no validator for Rust",
        ),
        (
            keys("python", &["query"]),
            "`query` holds MySQL, and this validator checks Python",
        ),
        (keys("python", &[]), "target_columns: there is nothing"),
    ] {
        let refusal = refusal(job.build("validation", keys));
        assert!(refusal.contains(expected), "{refusal}");
    }
}
