use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use warpline_config::paths::SeedOrigin;
use warpline_core::{DataType, Generator, Problem};
use warpline_seeds::SeedDataset;

use crate::support::{assert_mentions, folder, rows, sample, types};

const SAMPLES: &str = "tests/seeds/files/rollouts";
const FORMATS: [&str; 5] = [
    "atif",
    "claude_code",
    "codex",
    "hermes_agent",
    "pi_coding_agent",
];
const QUESTION: &str = r#"{"type": "user", "message": {"content": "Hi"}}"#;

/// `source` holds the source's further keys.
fn config(format: &str, mut source: Value) -> Value {
    source["seed_type"] = "agent_rollout".into();
    source["format"] = format.into();
    json!({"source": source})
}

fn open(format: &str, path: &Path) -> Result<SeedDataset, Problem> {
    SeedDataset::open(&config(format, json!({"path": path})), Path::new(""))
}

fn open_files(format: &str, files: &[(&str, impl AsRef<[u8]>)]) -> Result<SeedDataset, Problem> {
    open(format, folder(files).path())
}

fn column(seed: &SeedDataset, name: &str) -> Value {
    let rows = rows(seed);
    let rows = rows.as_array().unwrap().iter();
    rows.map(|row| row[name].clone()).collect()
}

/// Each `FORMAT.expected.jsonl` holds the rows of Data Designer 0.9.7's reader, with relative paths.
#[test]
fn every_format_gives_data_designers_rows() {
    for format in FORMATS {
        let root = Path::new(SAMPLES).join(format).canonicalize().unwrap();
        let expected = sample(&format!("rollouts/{format}.expected.jsonl"));
        let expected = serde_json::Deserializer::from_slice(&expected).into_iter::<Value>();
        let expected = expected.map(Result::unwrap).map(|mut row| {
            row["source_path"] = json!(root.join(row["source_path"].as_str().unwrap()));
            row
        });
        let seed = open(format, &root).unwrap();
        // As text, because a template prints an object's keys in their order.
        assert_eq!(
            rows(&seed).to_string(),
            Value::from_iter(expected).to_string()
        );
        assert_eq!(seed.warnings(), [""; 0]);
    }
}

#[test]
fn types_do_not_depend_on_what_the_logs_lack_or_look_like() {
    let log = r#"{"type": "user", "timestamp": "2026-03-01T10:00:00", "message": {"content": "2026-03-01"}}"#;
    let seed = open_files("claude_code", &[("7.jsonl", log)]).unwrap();
    assert_eq!(
        types(&seed),
        "trace_id: string, source_kind: string, source_path: string, root_session_id: string, \
         agent_id: string, is_sidechain: bool, cwd: string, project_path: string, \
         git_branch: string, started_at: string, ended_at: string, messages: list[object], \
         source_meta: object, message_count: int, tool_call_count: int, \
         final_assistant_message: string"
    );
    let text = |name| (name, DataType::Text);
    let function = DataType::object([text("name"), text("arguments")]);
    let call = DataType::object([text("id"), text("type"), ("function", function)]);
    let message = DataType::object([
        text("role"),
        (
            "content",
            DataType::list(DataType::object([text("type"), text("text")])),
        ),
        text("reasoning_content"),
        ("tool_calls", DataType::list(call)),
        text("tool_call_id"),
    ]);
    let messages = seed.description().outputs[11].field();
    assert_eq!(messages.data_type, DataType::list(message));
}

#[test]
fn blocks_of_any_shape_come_back_as_they_are() {
    let blocks = json!([
        {"type": "image", "source": {"data": "AA"}, "size": u64::MAX},
        {"type": "link", "size": 1, "source": "a.png"},
    ]);
    let log = json!({"type": "user", "message": {"content": blocks}}).to_string();
    let seed = open_files("claude_code", &[("a.jsonl", log)]).unwrap();
    assert_eq!(rows(&seed)[0]["messages"][0]["content"], blocks);
}

#[test]
fn a_declared_type_holds_for_a_logs_column() {
    let source = json!({"path": Path::new(SAMPLES).join("atif"), "types": {"source_meta": "json"}});
    let seed = SeedDataset::open(&config("atif", source), Path::new("")).unwrap();
    assert_mentions(types(&seed), &["source_meta: json"]);
    assert_eq!(rows(&seed)[0]["source_meta"]["step_count"], 3);
}

#[test]
fn values_that_become_text_are_printed_as_in_python() {
    let value =
        json!({"b": "it's \"é\"\u{7f}\u{200b}😀\u{8}\n", "a": [null, true, 1.0, 1e-7, "o'k"]});
    let content = json!([
        {"type": "tool_use", "id": "1", "name": "f", "input": value},
        {"type": "tool_result", "tool_use_id": "1", "content": value},
    ]);
    let log = json!({"type": "assistant", "message": {"content": content}}).to_string();
    let messages = column(
        &open_files("claude_code", &[("a.jsonl", log)]).unwrap(),
        "messages",
    );
    assert_eq!(
        messages[0][0]["tool_calls"][0]["function"]["arguments"],
        r#"{"a": [null, true, 1.0, 1e-07, "o'k"], "b": "it's \"\u00e9\"\u007f\u200b\ud83d\ude00\b\n"}"#
    );
    assert_eq!(
        messages[0][1]["content"][0]["text"],
        r#"{'b': 'it\'s "é"\x7f\u200b😀\x08\n', 'a': [None, True, 1.0, 1e-07, "o'k"]}"#
    );
}

#[test]
fn times_are_compared_as_moments_and_kept_as_written() {
    let times = [
        "2026-03-01T10:00:00",
        "soon",
        "2026-03-01T10:30+01:00",
        "2026-03-01 09:15:00.5-0100",
    ];
    let log = times
        .map(|time| json!({"timestamp": time}).to_string())
        .join("\n");
    let rows = rows(&open_files("claude_code", &[("a.jsonl", log)]).unwrap());
    assert_eq!(
        [&rows[0]["started_at"], &rows[0]["ended_at"]],
        [times[2], times[3]]
    );
}

#[test]
fn the_pattern_and_recursive_choose_logs_in_the_order_of_their_paths_as_text() {
    let files = folder(
        &["a/c.jsonl", "a.jsonl", "a-b.jsonl", "b.jsonl", ".d.jsonl"].map(|name| (name, QUESTION)),
    );
    for (mut source, ids) in [
        (json!({}), json!(["a-b", "a", "c", "b"])),
        (
            json!({"recursive": false, "file_pattern": null}),
            json!(["a-b", "a", "b"]),
        ),
        (json!({"file_pattern": "[bc]*"}), json!(["c", "b"])),
    ] {
        source["path"] = json!(files.path());
        let seed = SeedDataset::open(&config("claude_code", source), Path::new("")).unwrap();
        assert_eq!(column(&seed, "trace_id"), ids);
    }
}

#[test]
fn a_log_as_programs_really_write_it_is_read() {
    let answer = r#"{"type": "assistant", "cost": NaN, "message": {"content": "\\ud83d \ud83d\ude00 \ud83d"}}"#;
    let log = format!("\u{feff}{QUESTION}\r\n\r\n  \r\n{answer}\r\n\r\n");
    let seed = open_files("claude_code", &[("a.jsonl", log)]).unwrap();
    assert_eq!(
        column(&seed, "final_assistant_message"),
        json!(["\\ud83d 😀 \u{fffd}"])
    );
    assert_eq!(rows(&seed)[0]["source_meta"]["record_count"], 2);
    assert!(seed.warnings().is_empty());
}

#[test]
fn a_last_line_may_break_off_at_any_byte() {
    let last = r#"{"type": "user", "n": [-1.5e3, true, null], "message": {"content": "é😀\u00e9\ud83d\ude00\n"}}"#;
    for length in 1..last.len() {
        let log = [QUESTION.as_bytes(), b"\n\n", &last.as_bytes()[..length]].concat();
        let seed = open_files("claude_code", &[("a.jsonl", log)]).unwrap();
        assert_eq!(column(&seed, "message_count"), json!([1]));
        assert_mentions(&seed.warnings()[0], &["a.jsonl", "line 3 breaks off"]);
    }
}

#[test]
fn a_faulty_file_is_left_out_with_its_line_and_cause() {
    let second_line = |line: &[u8]| [QUESTION.as_bytes(), b"\n", line, b"\n{}"].concat();
    let deep = format!(
        r#"{{"type": "user", "message": {{"content": [{{"type": "x", "x": {}{}}}]}}}}"#,
        "[".repeat(40),
        "]".repeat(40)
    );
    for (name, bytes, cause) in [
        (
            "b.jsonl",
            second_line(b"{\"type\":"),
            "line 2: it is not valid JSON",
        ),
        (
            "b.jsonl",
            second_line(b"[1]"),
            "line 2: `[1]` is not an object",
        ),
        (
            "b.jsonl",
            second_line(b"\"caf\xe9\""),
            "line 2 is not UTF-8",
        ),
        (
            "b.jsonl",
            second_line(br#"{"type": "user"}"#),
            "line 2: `message` is missing",
        ),
        (
            "b.jsonl",
            second_line(&[b'['; 9999]),
            "line 2: it is not valid JSON",
        ),
        ("b.jsonl", deep.into(), "nested deeper"),
        ("b.jsonl", b"\n".into(), "it is empty"),
        ("history.jsonl", QUESTION.into(), "other names"),
        ("tool-results/b.jsonl", QUESTION.into(), "other names"),
        (
            "sessions-index.json",
            b"{\n\"entries\": [,]}".into(),
            "line 2: it is not valid JSON",
        ),
    ] {
        let seed = open_files(
            "claude_code",
            &[("a.jsonl", QUESTION.into()), (name, bytes)],
        )
        .unwrap();
        assert_eq!((seed.rows(), seed.warnings().len()), (1, 1));
        assert_mentions(&seed.warnings()[0], &[name, "is left out", cause]);
    }
}

#[test]
fn warnings_name_the_first_files_and_count_the_rest() {
    let names: Vec<_> = (0..30).map(|number| format!("{number}.jsonl")).collect();
    let mut files: Vec<_> = names.iter().map(|name| (name.as_str(), "")).collect();
    files.push(("a.jsonl", "{}"));
    let seed = open_files("claude_code", &files).unwrap();
    assert_eq!(seed.warnings().len(), 7);
    assert_mentions(&seed.warnings()[5], &["further logs", "25"]);
    assert_mentions(&seed.warnings()[6], &["a.jsonl", "no messages"]);
}

#[test]
fn a_codex_item_of_an_unknown_type_is_passed_over_with_a_warning() {
    let mut log = sample("rollouts/codex/2026/rollout-c1.jsonl");
    log.extend(br#"{"type": "response_item", "payload": {"type": "web_search_call"}}"#);
    let seed = open_files("codex", &[("rollout-1.jsonl", log)]).unwrap();
    assert_eq!(column(&seed, "message_count"), json!([7]));
    assert_mentions(
        &seed.warnings()[0],
        &["rollout-1.jsonl", "line 12", "`web_search_call`"],
    );
}

#[test]
fn pi_entries_that_are_each_others_parents_are_read_once() {
    let log = r#"{"type": "session", "id": "p"}
        {"type": "compaction", "id": "a", "parentId": "b", "summary": "A"}
        {"type": "compaction", "id": "b", "parentId": "a", "summary": "B"}"#;
    let seed = open_files("pi_coding_agent", &[("p.jsonl", log)]).unwrap();
    assert_eq!(column(&seed, "message_count"), json!([2]));
}

#[test]
fn a_folder_that_gives_no_row_is_refused_with_the_first_cause() {
    let steps = r#"{"schema_version": "1", "agent": {}, "steps": [{"step_id": 2}]}"#;
    for (format, name, log, cause) in [
        ("codex", "a.jsonl", QUESTION, "a.jsonl is left out"),
        (
            "pi_coding_agent",
            "a.jsonl",
            QUESTION,
            r#"line 1: `type` is "user""#,
        ),
        (
            "hermes_agent",
            "a.jsonl",
            QUESTION,
            "line 1: `role` is missing",
        ),
        (
            "hermes_agent",
            "sessions.json",
            "{}",
            "has no `hermes_agent` log",
        ),
        (
            "atif",
            "a.json",
            steps,
            "steps[0]: `step_id` is 2, and should be 1",
        ),
        ("atif", "a.jsonl", QUESTION, "matches `*.json`"),
    ] {
        let problem = open_files(format, &[(name, log)]).unwrap_err();
        assert_mentions(problem, &["source.path", cause, "`file_pattern`"]);
    }
}

#[test]
fn the_keys_are_checked_and_in_the_schema() {
    let refusal =
        |format| SeedDataset::open(&config(format, json!({})), Path::new("")).unwrap_err();
    assert_mentions(refusal("atif"), &["no default folder", "set `path`"]);
    assert_mentions(refusal("claude-code"), &["source.format", "`claude_code`"]);
    assert_mentions(SeedDataset::config_schema(), &["agent_rollout"]);
    assert_mentions(SeedDataset::config_schema(), &FORMATS);
}

/// It runs itself again with another `HOME`, which a test cannot set for its own process.
#[cfg(unix)]
#[test]
fn the_default_folder_is_the_agents_own_and_is_the_origin() {
    const IS_CHILD: &str = "WARPLINE_TEST_HAS_OWN_HOME";
    if std::env::var_os(IS_CHILD).is_none() {
        let home = tempfile::tempdir().unwrap();
        let child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", std::thread::current().name().unwrap()])
            .env(IS_CHILD, "1")
            .env("HOME", home.path())
            .output();
        return assert_mentions(
            String::from_utf8_lossy(&child.unwrap().stdout),
            &["1 passed"],
        );
    }
    for (format, default) in [
        ("claude_code", ".claude/projects"),
        ("codex", ".codex/sessions"),
        ("hermes_agent", ".hermes/sessions"),
        ("pi_coding_agent", ".pi/agent/sessions"),
    ] {
        let config = config(format, json!({"path": null}));
        let open = || SeedDataset::open(&config, Path::new(""));
        assert_mentions(open().unwrap_err(), &[default, "set `path`"]);
        let logs = Path::new(SAMPLES).join(format).canonicalize().unwrap();
        let link = std::env::home_dir().unwrap().join(default);
        std::fs::create_dir_all(link.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(&logs, link).unwrap();
        assert_eq!(rows(&open().unwrap())[0]["source_kind"], format);
        assert_eq!(
            SeedDataset::origin(&config, Path::new("")),
            Ok(SeedOrigin::Folder(logs))
        );
    }
}
