//! Against servers made with the official `mcp` package for Python.

use std::process::Stdio;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use warpline_core::model::{ChatReply, Message, ModelReply, ToolCall};
use warpline_core::{Problem, Reason, Recovery, ToolSet};
use warpline_generators::tool_sets;

use crate::support::{Column, Job, Script, reply};

const CALENDAR: &str = "../../../examples/tools/calendar_server.py";
const AWKWARD: &str = "tests/columns/server.py";

fn child(script: &str) -> Value {
    json!({"provider_type": "stdio", "command": "python3", "args": [script], "env": {"GIVEN": "yes"}})
}

fn tools(mut config: Value, mut server: Value) -> Result<Vec<Arc<dyn ToolSet>>, Problem> {
    server["name"] = "s".into();
    config["tool_alias"] = "t".into();
    config["providers"] = json!(["s"]);
    tool_sets(
        &json!([config]),
        Some(&json!({"providers": [{"name": "unused"}, server]})),
    )
}

async fn started(config: Value, server: Value) -> Result<Column, Problem> {
    let job = Job {
        tools: tools(config, server)?,
        ..Job::retrying(0, 1)
    };
    let column = job.chat(
        "llm-text",
        json!({"tool_alias": "t", "with_trace": "all_messages"}),
    )?;
    column.generator.start().await?;
    Ok(column)
}

fn calling(calls: &[(&str, &str)]) -> ModelReply {
    let calls = calls
        .iter()
        .enumerate()
        .map(|(index, (name, arguments))| ToolCall {
            id: format!("call{index}"),
            name: (*name).into(),
            arguments: (*arguments).into(),
        });
    ModelReply::Chat(ChatReply {
        tool_calls: calls.collect(),
        ..reply("")
    })
}

fn saying(text: &str) -> ModelReply {
    ModelReply::Chat(reply(text))
}

#[tokio::test]
async fn a_conversation_runs_tools_reports_mistakes_and_ends_at_its_limit() {
    let config = json!({"allow_tools": ["weekday"], "max_tool_call_turns": 1});
    let column = started(config, child(CALENDAR)).await.unwrap();
    let leap_day = ("weekday", r#"{"day": "2024-02-29"}"#);
    let mistakes = [
        ("weekday", r#"{"day": "soon"}"#),
        ("weekday", "{day"),
        ("days_between", "{}"),
    ];
    let turn = calling(&[&[leap_day][..], &mistakes].concat());
    let script = Script::new([turn, saying(""), saying("Thursday.")]);
    let values = column.row(json!({}), &script).await.unwrap();
    let chats = script.chats();
    let offered = &chats[0].tools;
    assert!(offered.len() == 1 && offered[0].parameters["required"] == json!(["day"]));
    let function = json!({"name": "weekday", "description": offered[0].description, "parameters": offered[0].parameters});
    assert!(column.generator.description().offers_tools);
    assert_eq!(
        column.generator.tool_definitions(),
        Some(json!([{"type": "function", "function": function}]))
    );
    assert_eq!(chats[1], chats[2], "a restart keeps the tool results");
    let results: Vec<_> = (chats[1].messages.iter())
        .filter_map(|message| match message {
            Message::Tool { content, .. } => Some(content),
            _ => None,
        })
        .collect();
    assert_eq!(results[0], "Thursday");
    assert!(results.len() == 4 && results[1..].iter().all(|text| text.starts_with("Error: ")));
    assert_eq!(values[0], "Thursday.");
    assert_eq!(values[1][1]["tool_calls"][0]["function"]["name"], "weekday");
    assert_eq!(values[1][2]["tool_call_id"], "call0");

    let script = Script::new(vec![calling(&[leap_day]); 4]);
    let failure = column.row(json!({}), &script).await.unwrap_err();
    assert!(script.last_words(2).contains("no more tool calls"));
    assert!(
        failure.message.contains("`max_tool_call_turns`"),
        "{failure}"
    );
}

#[tokio::test]
async fn a_call_written_as_text_is_no_answer_and_a_rounded_argument_is_never_passed() {
    let column = started(json!({}), child(CALENDAR)).await.unwrap();
    let call = r#"{"name": "weekday", "arguments": {"day": "2024-02-29"}}"#;
    for written in [
        call.into(),
        format!("```json\n[{call}]\n```"),
        format!("Let me look.\n<tool_call>\n{call}\n</tool_call>"),
        "<function=weekday>{}</function>".into(),
        "[weekday(day='2024-02-29')]".into(),
    ] {
        let answer = "I called `weekday`, and it is a Thursday.";
        let values = column
            .row(json!({}), &Script::saying(&[&written, answer]))
            .await;
        assert_eq!(values.unwrap()[0], answer);
    }
    let without_tools = Job::default().chat("llm-text", json!({})).unwrap();
    assert_eq!(without_tools.reading(call).await, Ok(call.into()));

    let large = calling(&[("weekday", r#"{"day": 123456789012345678901}"#)]);
    let script = Script::new([large, saying("No idea.")]);
    column.row(json!({}), &script).await.unwrap();
    assert!(script.last_words(1).contains("more digits than"));
}

#[tokio::test]
async fn a_child_sees_only_its_own_variables_and_its_results_outlive_it() {
    let column = started(json!({"timeout_sec": 2}), child(AWKWARD))
        .await
        .unwrap();
    let script = Script::new([]);
    let ask = async |call| {
        script.add([Ok(calling(&[call]))]);
        script.add((call.0 == "variable").then(|| Ok(saying("done"))));
        let values = column.row(json!({}), &script).await;
        values
            .map(|values| values[1][2]["content"][0]["text"].clone())
            .map_err(|f| (f.reason, f.recovery))
    };
    let given = ("variable", r#"{"name": "GIVEN"}"#);
    assert!(std::env::var("CARGO_PKG_NAME").is_ok());
    assert_eq!(
        ask(("variable", r#"{"name": "CARGO_PKG_NAME"}"#)).await,
        Ok(json!("unset"))
    );
    assert_eq!(ask(given).await, Ok(json!("yes")));
    assert_eq!(
        ask(("hang", "")).await,
        Err((Reason::Tool, Recovery::GiveUp))
    );
    assert_eq!(
        ask(("die", "")).await,
        Err((Reason::Tool, Recovery::StopRun))
    );
    assert_eq!(ask(given).await, Ok(json!("yes")), "from the journal");
}

#[tokio::test]
async fn streamable_http_sends_the_key() {
    let mut process = tokio::process::Command::new("python3");
    process
        .args([AWKWARD, "http"])
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    let mut process = process.spawn().unwrap();
    let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
    let endpoint = format!(
        "http://127.0.0.1:{}/mcp",
        lines.next_line().await.unwrap().unwrap()
    );
    let server =
        |key| json!({"provider_type": "streamable_http", "endpoint": endpoint, "api_key": key});

    let column = started(json!({}), server("open sesame")).await.unwrap();
    let call = calling(&[("variable", r#"{"name": "CARGO_PKG_NAME"}"#)]);
    let script = Script::new([call, saying("done")]);
    column.row(json!({}), &script).await.unwrap();
    assert_eq!(script.last_words(1), env!("CARGO_PKG_NAME"));

    let problem = started(json!({}), server("guess"))
        .await
        .err()
        .unwrap()
        .to_string();
    assert!(
        problem.contains("401") && !problem.contains("guess"),
        "{problem}"
    );
    let misspelt = started(json!({"allow_tools": ["varible"]}), server("open sesame")).await;
    assert!(
        misspelt
            .err()
            .unwrap()
            .to_string()
            .contains("did you mean `variable`?")
    );
}

#[tokio::test]
async fn servers_that_cannot_be_used_are_named_with_the_cause() {
    for (server, expected) in [
        (
            json!({"provider_type": "sse", "endpoint": "http://tools.invalid"}),
            "providers[1].provider_type: the legacy `sse`",
        ),
        (
            json!({"provider_type": "stdio"}),
            "give `stdio` a `command`",
        ),
        (
            json!({"command": "no-such-program"}),
            "server `s`: cannot run `no-such-program`",
        ),
        (
            json!({"command": "python3", "args": ["-c", "import absent"]}),
            "No module named 'absent'",
        ),
    ] {
        let problem = started(json!({}), server).await.err().unwrap().to_string();
        assert!(problem.contains(expected), "{problem}");
    }
    let unlisted = tool_sets(&json!([{"tool_alias": "t", "providers": ["web"]}]), None);
    let problem = unlisted.err().unwrap().to_string();
    assert!(
        problem.starts_with("[0].providers[0]: unknown MCP server `web`"),
        "{problem}"
    );
}
