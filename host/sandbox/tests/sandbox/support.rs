use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::sync::Barrier;
use warpline_core::model::{Block, ChatReply, EmbeddingReply, Message, ModelReply, ModelRequest};
use warpline_core::{
    Batch, BoxFuture, CallGateway, CallSite, Failure, Generator, Problem, Reason, Recovery, RunInfo,
};
use warpline_sandbox::{Plugin, Sandbox};

pub(crate) type Outcome = Result<Value, Failure>;

pub(crate) fn built_plugins() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("plugins")
}

pub(crate) fn sandbox() -> Sandbox {
    Sandbox::new(1 << 30)
}

/// `entry` holds the keys of a job's plugin entry, other than its path.
pub(crate) fn load(
    sandbox: &Sandbox,
    name: &str,
    mut entry: Value,
) -> Result<Arc<Plugin>, Problem> {
    entry["path"] = format!("{name}.wasm").into();
    sandbox.load(&entry, &built_plugins())
}

pub(crate) fn column(plugin: &Plugin, config: Value) -> Result<Arc<dyn Generator>, Problem> {
    plugin.column("out", config.as_object().unwrap())
}

pub(crate) fn probe(entry: Value, config: Value) -> Arc<dyn Generator> {
    column(&load(&sandbox(), "probe", entry).unwrap(), config).unwrap()
}

pub(crate) fn batch(input: &str, values: Value, outside: Arc<dyn CallGateway>) -> Batch {
    let values = values.as_array().unwrap().iter();
    let rows: Vec<_> = values
        .map(|value| Map::from_iter([(input.into(), value.clone())]))
        .collect();
    let run = RunInfo {
        seed: 7,
        date: "2026-03-01".parse().unwrap(),
        ..RunInfo::default()
    };
    Batch::of_samples("out", run, &rows, outside)
}

/// Each row's value in the column itself.
pub(crate) async fn generate(column: &Arc<dyn Generator>, batch: Batch) -> Vec<Outcome> {
    let results = batch.generate_with(&**column).await.into_iter();
    results
        .map(|result| Ok(result?.values()[0].clone()))
        .collect()
}

/// Has the probe do one of `acts` for each row.
pub(crate) async fn act(probe: &Arc<dyn Generator>, acts: Value) -> Vec<Outcome> {
    generate(probe, batch("act", acts, Model::new(1))).await
}

#[track_caller]
pub(crate) fn assert_fails(outcome: &Outcome, reason: Reason, words: &str) -> Recovery {
    let failure = outcome.as_ref().unwrap_err();
    assert!(
        failure.reason == reason && failure.message.contains(words),
        "{failure:?}"
    );
    failure.recovery
}

/// Answers with the last message, unless that is one of the words below.
pub(crate) struct Model {
    /// Calls that say `meet` are answered once this many are in flight.
    meeting: Barrier,
    /// The row and ordinal of each call that was answered.
    pub(crate) answered: Mutex<Vec<(u64, u32)>>,
    pub(crate) journal: Mutex<Vec<(u128, Value)>>,
}

impl Model {
    pub(crate) fn new(meeting: usize) -> Arc<Self> {
        Arc::new(Self {
            meeting: Barrier::new(meeting),
            answered: Mutex::default(),
            journal: Mutex::default(),
        })
    }

    async fn chat(&self, prompt: &str) -> Result<ChatReply, Failure> {
        let failure = |reason, recovery| Err(Failure::new(reason, prompt).recover_by(recovery));
        match prompt {
            "outage" => return failure(Reason::ProviderError, Recovery::Defer),
            "quota" => return failure(Reason::Quota, Recovery::StopRun),
            "stopping" => return failure(Reason::Cancelled, Recovery::DropRow),
            "filtered" => return failure(Reason::Rejected, Recovery::DropRow),
            "meet" => _ = self.meeting.wait().await,
            "slow" => tokio::time::sleep(Duration::from_millis(700)).await,
            _ => {}
        }
        Ok(ChatReply {
            content: prompt.into(),
            truncated: prompt == "cut",
            ..ChatReply::default()
        })
    }
}

impl CallGateway for Model {
    fn model(
        self: Arc<Self>,
        site: CallSite,
        _: &str,
        request: ModelRequest,
    ) -> BoxFuture<'static, Result<ModelReply, Failure>> {
        async move {
            let reply = match request {
                ModelRequest::Chat(chat) => match chat.messages.last() {
                    Some(Message::User(blocks)) if let [Block::Text(prompt)] = &blocks[..] => {
                        ModelReply::Chat(self.chat(prompt).await?)
                    }
                    other => panic!("unexpected {other:?}"),
                },
                ModelRequest::Embedding(texts) => ModelReply::Embedding(EmbeddingReply {
                    embeddings: texts.iter().map(|text| vec![text.len() as f64]).collect(),
                    usage: None,
                }),
                other => panic!("unexpected {other:?}"),
            };
            self.answered.lock().push((site.row.number, site.ordinal));
            Ok(reply)
        }
        .boxed()
    }

    fn journalled(
        self: Arc<Self>,
        _: CallSite,
        hash: u128,
        _: Option<u128>,
        fetch: BoxFuture<'static, Outcome>,
    ) -> BoxFuture<'static, Outcome> {
        async move {
            if let Some((_, answer)) = self.journal.lock().iter().find(|(key, _)| *key == hash) {
                return Ok(answer.clone());
            }
            let answer = fetch.await?;
            self.journal.lock().push((hash, answer.clone()));
            Ok(answer)
        }
        .boxed()
    }
}

pub(crate) fn with_chat() -> Value {
    json!({"aliases": ["chat"]})
}
