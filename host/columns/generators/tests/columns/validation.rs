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

async fn sql_verdict(dialect: &str, source: &str) -> Value {
    let column = validator(&format!("sql:{dialect}"), &["code"]);
    let verdict = verdicts(&column, &[json!(source)]).await.remove(0);
    assert_eq!(
        verdict["is_valid"] == true,
        verdict["error_messages"] == "",
        "{verdict}"
    );
    verdict
}

#[tokio::test]
async fn sql_that_parses_in_its_dialect_is_valid() {
    for (dialect, source) in [
        (
            "postgres",
            "SELECT a::int, t.from, 1 AS where FROM t WHERE b ILIKE 'x'",
        ),
        ("postgres", "SELECT FROM t; DELETE FROM t"),
        ("tsql", "SELECT TOP 5 [a b] FROM t WHERE a = @from"),
        ("mysql", "SELECT `a` FROM t LIMIT 1, 2"),
        ("bigquery", "SELECT * EXCEPT (a), b, FROM `p.d.t`"),
        ("ansi", "CREATE TABLE t (a DECIMAL(5))"),
        ("ansi", &format!("SELECT 1{}", "+1".repeat(4990))),
        (
            "sqlite",
            "PRAGMA foreign_keys = ON; -- a; b\nSELECT ';' FROM t WHERE a GLOB 'x' AND b IS NOT 1;",
        ),
        (
            "sqlite",
            "CREATE TABLE t (a, b ANY) STRICT; INSERT OR REPLACE INTO t VALUES (1, 2)",
        ),
        (
            "sqlite",
            "CREATE TRIGGER g AFTER INSERT ON t BEGIN UPDATE t SET a = 1; END;",
        ),
        // It would leave no memory for the next statement, if it took effect.
        (
            "sqlite",
            "PRAGMA hard_heap_limit = 1; SELECT a FROM t NOT INDEXED",
        ),
    ] {
        let verdict = sql_verdict(dialect, source).await;
        assert_eq!(verdict["is_valid"], true, "{source:.60}: {verdict}");
    }
}

#[tokio::test]
async fn valid_sql_that_the_parser_does_not_know_is_never_invalid() {
    for (dialect, source) in [
        ("mysql", "SELECT a MOD 2 FROM t"),
        (
            "mysql",
            "DELIMITER //\nCREATE PROCEDURE p() BEGIN SELECT 1; END //",
        ),
        ("postgres", "DO $$ BEGIN PERFORM 1; END $$;"),
        ("postgres", "SELECT 2 BETWEEN SYMMETRIC 3 AND 1"),
        ("postgres", "COPY t FROM stdin;\nit's :(\n\\."),
        ("tsql", "sp_who 'sa'"),
        ("tsql", "DBCC CHECKDB"),
        ("bigquery", "outer_loop: LOOP BREAK outer_loop; END LOOP"),
        ("sqlite", "DELETE FROM t ORDER BY a LIMIT 1"),
        ("ansi", &format!("SELECT 1{}", "+1".repeat(100_000))),
        (
            "ansi",
            &format!("SELECT {}1{}", "(".repeat(10_000), ")".repeat(10_000)),
        ),
        (
            "sqlite",
            &format!("SELECT {}1{}", "(".repeat(10_000), ")".repeat(10_000)),
        ),
    ] {
        let verdict = sql_verdict(dialect, source).await;
        assert_ne!(verdict["is_valid"], false, "{source:.60}: {verdict}");
    }
}

#[tokio::test]
async fn plainly_broken_sql_is_invalid_in_every_dialect() {
    for dialect in ["ansi", "bigquery", "mysql", "postgres", "sqlite", "tsql"] {
        for source in [
            "-- nothing",
            "SELEC * FROM t",
            "SELECT a FROM t WHERE",
            "SELECT a FROM WHERE b = 1",
            "SELECT a FROM t WHERE b = ORDER BY a",
            "SELECT count(a FROM t",
            "SELECT 'it's' FROM t",
            "SELECT 1; UPDATE t SET a =;",
        ] {
            let verdict = sql_verdict(dialect, source).await;
            assert_eq!(verdict["is_valid"], false, "{dialect}: {source}: {verdict}");
        }
    }
    let verdict = sql_verdict("sqlite", "SELECT TOP 5 a FROM t").await;
    assert_eq!(verdict["error_messages"], "near \"5\": syntax error");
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
        (callable, "`warpline run`"),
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
