//! Tools, media and traces.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::{FutureExt, future};
use parking_lot::Mutex;
use serde_json::{Value, json};
use warpline_core::model::{ChatReply, ChatRequest, ModelReply, ModelRequest, ToolCall};
use warpline_core::{BoxFuture, CallGateway, CallSite, Failure, Generator, Reason, Recovery};

use crate::support::{Outcome, assert_fails, batch, generate, probe, with_chat};

/// Gives each of its replies in turn, and then answers `Done.`
#[derive(Default)]
pub(crate) struct Scripted {
    replies: Mutex<VecDeque<ChatReply>>,
    asked: Mutex<Vec<ChatRequest>>,
}

impl Scripted {
    /// One reply for each list of tools' names and arguments.
    pub(crate) fn calling(turns: &[&[(&str, &str)]]) -> Arc<Self> {
        let call = |(name, arguments): &(&str, &str)| ToolCall {
            id: "same".into(),
            name: (*name).into(),
            arguments: (*arguments).into(),
        };
        let replies = turns.iter().map(|calls| ChatReply {
            tool_calls: calls.iter().map(call).collect(),
            ..ChatReply::default()
        });
        Arc::new(Self {
            replies: Mutex::new(replies.collect()),
            ..Self::default()
        })
    }
}

impl CallGateway for Scripted {
    fn model(
        self: Arc<Self>,
        _: CallSite,
        _: &str,
        request: ModelRequest,
    ) -> BoxFuture<'static, Result<ModelReply, Failure>> {
        let ModelRequest::Chat(request) = request else {
            panic!("unexpected {request:?}");
        };
        self.asked.lock().push(request);
        let done = ChatReply {
            content: "Done.".into(),
            ..ChatReply::default()
        };
        future::ok(ModelReply::Chat(
            self.replies.lock().pop_front().unwrap_or(done),
        ))
        .boxed()
    }
}

async fn run(probe: &Arc<dyn Generator>, act: Value, model: &Arc<Scripted>) -> Outcome {
    generate(probe, batch("act", json!([act]), model.clone()))
        .await
        .remove(0)
}

/// The text of each tool's result in a trace.
pub(crate) fn results(trace: &Value) -> Vec<&str> {
    let messages = trace.as_array().unwrap().iter();
    let results = messages.filter(|message| message["role"] == "tool");
    results
        .map(|message| message["content"][0]["text"].as_str().unwrap())
        .collect()
}

#[tokio::test]
async fn the_plugin_answers_good_calls_and_the_model_is_told_of_its_mistakes() {
    let model = Scripted::calling(&[
        &[
            ("double", r#"{"n": 4}"#),
            ("double", r#"{"n": "x"}"#),
            ("ping", ""),
            ("absent", "{}"),
            ("double", "{"),
        ],
        &[("double", r#"{"n": 8}"#)],
    ]);
    let probe = probe(json!({}), with_chat());
    let trace = run(&probe, json!({"converse": ["Go.", 5]}), &model)
        .await
        .unwrap();
    let expected = [
        "8",
        "Error: the call does not meet",
        "pong",
        "Error: there is no tool",
        "Error: the arguments",
        "16",
    ];
    assert_eq!(results(&trace).len(), expected.len());
    for (result, start) in results(&trace).iter().zip(expected) {
        assert!(result.starts_with(start), "{result}");
    }
    assert_eq!(
        trace[1]["tool_calls"][0]["function"],
        json!({"name": "double", "arguments": r#"{"n": 4}"#})
    );
    assert_eq!(
        trace[9],
        json!({"role": "assistant", "content": [{"type": "text", "text": "Done."}]})
    );
    let offered =
        |request: &ChatRequest| Vec::from_iter(request.tools.iter().map(|tool| tool.name.clone()));
    assert_eq!(
        Vec::from_iter(model.asked.lock().iter().map(offered)),
        [["double", "ping"]; 3]
    );
    assert_eq!(
        probe.tool_definitions().unwrap()[0]["function"]["name"],
        "double"
    );
}

#[tokio::test]
async fn a_model_is_told_once_that_its_turns_are_used_up() {
    let (probe, ping) = (probe(json!({}), with_chat()), &[("ping", "{}")][..]);
    let act = json!({"converse": ["Go.", 1]});
    let trace = run(&probe, act.clone(), &Scripted::calling(&[ping; 2]))
        .await
        .unwrap();
    assert!(results(&trace)[1].contains("no more tool calls"));
    let endless = run(&probe, act, &Scripted::calling(&[ping; 3])).await;
    assert_eq!(
        assert_fails(&endless, Reason::Tool, "after its 1 turns"),
        Recovery::Retry
    );
}

#[tokio::test]
async fn a_call_that_is_written_as_text_is_no_answer() {
    let model = Scripted::calling(&[]);
    let content = r#"{"name": "double", "arguments": {"n": 1}}"#.into();
    model.replies.lock().push_back(ChatReply {
        content,
        ..ChatReply::default()
    });
    let result = run(
        &probe(json!({}), with_chat()),
        json!({"converse": ["Go.", 5]}),
        &model,
    )
    .await;
    assert_fails(&result, Reason::InvalidReply, "written as text");
}

#[tokio::test]
async fn media_come_as_bytes_text_or_granted_files_and_go_before_the_text() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.gif"), "GIF8").unwrap();
    let grants = json!({"folders": {"photos": folder.path()}, "hosts": ["pictures.test"]});
    let (probe, model) = (
        probe(json!({"grants": grants}), with_chat()),
        Scripted::calling(&[]),
    );
    let history =
        json!([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes?"}]);
    let gif = "data:image/gif;base64,R0lGOA==";
    for image in [
        json!(b"GIF8"),
        json!("R0lGOA=="),
        json!(gif),
        json!("photos/a.gif"),
    ] {
        let trace = run(&probe, json!({"media": [image, "SUQz", history]}), &model)
            .await
            .unwrap();
        let expected = json!([
            {"type": "image_url", "image_url": {"url": gif}},
            {"type": "input_audio", "input_audio": {"data": "SUQz", "format": "mp3"}},
            {"type": "text", "text": "What is it?"},
        ]);
        assert_eq!(
            (&trace[1]["content"][0]["text"], &trace[2]["content"]),
            (&json!("Yes?"), &expected)
        );
    }
    let granted = json!({"media": ["https://pictures.test/a.png", null, []]});
    assert!(run(&probe, granted, &model).await.is_ok());
    assert!(
        model
            .asked
            .lock()
            .drain(..)
            .all(|request| request.wants_reasoning)
    );

    let elsewhere = json!([{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "https://other.test/a"}}]}]);
    for (image, history, words) in [
        (json!("https://other.test/a.png"), json!([]), "grants.hosts"),
        (json!(gif), elsewhere, "may not name an address"),
        (
            json!(folder.path().join("a.gif")),
            json!([]),
            "grants.folders",
        ),
        (json!(b"text"), json!([]), "no known image format"),
    ] {
        assert_fails(
            &run(&probe, json!({"media": [image, null, history]}), &model).await,
            Reason::Plugin,
            words,
        );
    }
    assert!(model.asked.lock().is_empty());
}
