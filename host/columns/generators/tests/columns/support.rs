use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::Arc;

use futures::{FutureExt, future};
use parking_lot::Mutex;
use serde_json::{Value, json};
use warpline_config::{ModelConfig, RunConfig};
use warpline_core::model::{Block, ChatReply, ChatRequest, Message, ModelReply, ModelRequest};
use warpline_core::{
    Batch, BoxFuture, CallGateway, CallSite, ColumnSpec, Failure, Generator, JobContext, Problem,
    RunInfo, decode,
};
use warpline_generators::column_types;

/// A model that gives these replies in order, and a journal in memory.
#[derive(Default)]
pub(crate) struct Script {
    replies: Mutex<VecDeque<Result<ModelReply, Failure>>>,
    pub(crate) requests: Mutex<Vec<ModelRequest>>,
    journal: Mutex<HashMap<(u64, u32, u128), Value>>,
}

impl Script {
    pub(crate) fn new(replies: impl IntoIterator<Item = ModelReply>) -> Arc<Self> {
        let script = Self::default();
        script.add(replies.into_iter().map(Ok));
        script.into()
    }

    pub(crate) fn saying(texts: &[&str]) -> Arc<Self> {
        Self::new(texts.iter().map(|text| ModelReply::Chat(reply(text))))
    }

    pub(crate) fn add(&self, replies: impl IntoIterator<Item = Result<ModelReply, Failure>>) {
        self.replies.lock().extend(replies);
    }

    pub(crate) fn chats(&self) -> Vec<ChatRequest> {
        let chat = |request: &ModelRequest| match request {
            ModelRequest::Chat(chat) => chat.clone(),
            other => panic!("{other:?} is no chat"),
        };
        self.requests.lock().iter().map(chat).collect()
    }

    /// The text of the last message of the request at `index`.
    pub(crate) fn last_words(&self, index: usize) -> String {
        match self.chats()[index].messages.last() {
            Some(Message::User(blocks)) if let Some(Block::Text(text)) = blocks.last() => {
                text.clone()
            }
            Some(Message::Tool { content, .. }) => content.clone(),
            other => panic!("{other:?} has no text"),
        }
    }
}

impl CallGateway for Script {
    fn model(
        self: Arc<Self>,
        _: CallSite,
        _: &str,
        request: ModelRequest,
    ) -> BoxFuture<'static, Result<ModelReply, Failure>> {
        self.requests.lock().push(request);
        future::ready(self.replies.lock().pop_front().expect("one call too many")).boxed()
    }

    fn journalled(
        self: Arc<Self>,
        site: CallSite,
        hash: u128,
        _: Option<u128>,
        fetch: BoxFuture<'static, Result<Value, Failure>>,
    ) -> BoxFuture<'static, Result<Value, Failure>> {
        let key = (site.row.number, site.ordinal, hash);
        async move {
            if let Some(known) = self.journal.lock().get(&key) {
                return Ok(known.clone());
            }
            let fetched = fetch.await?;
            self.journal.lock().insert(key, fetched.clone());
            Ok(fetched)
        }
        .boxed()
    }
}

pub(crate) fn reply(content: &str) -> ChatReply {
    ChatReply {
        content: content.into(),
        ..ChatReply::default()
    }
}

/// The job around the column under test, which is named `out`.
#[derive(Default)]
pub(crate) struct Job {
    pub(crate) run_config: RunConfig,
    pub(crate) tools: Vec<Arc<dyn warpline_core::ToolSet>>,
    pub(crate) columns: Vec<ColumnSpec>,
    pub(crate) media_folders: Vec<std::path::PathBuf>,
}

impl Job {
    pub(crate) fn retrying(corrections: u32, restarts: u32) -> Self {
        let mut job = Self::default();
        job.run_config.max_conversation_correction_steps = corrections;
        job.run_config.max_conversation_restarts = restarts;
        job
    }

    pub(crate) fn build(&self, column_type: &str, keys: Value) -> Result<Column, Problem> {
        let model = |alias, kind| {
            let parameters = json!({"generation_type": kind});
            json!({"alias": alias, "model": "m", "provider": "p", "inference_parameters": parameters})
        };
        let models: Vec<ModelConfig> = decode(&json!([
            model("chat", "chat-completion"),
            model("vectors", "embedding"),
            model("painter", "image"),
        ]))?;
        let job = JobContext {
            earlier_outputs: &[],
            columns: &self.columns,
            models: &models,
            tool_sets: &self.tools,
            run_config: &self.run_config,
            folder: Path::new("."),
            media_folders: &self.media_folders,
        };
        let types = column_types();
        let found = types
            .iter()
            .find(|found| found.name() == column_type)
            .unwrap();
        let spec = spec("out", column_type, keys);
        let generator = found.build(&spec, &job)?;
        jsonschema::validate(&found.config_schema(), &spec.config.into()).unwrap();
        Ok(Column {
            generator,
            run: RunInfo::default(),
        })
    }

    /// A chat column with a prompt and an alias, unless `keys` has its own.
    pub(crate) fn chat(&self, column_type: &str, mut keys: Value) -> Result<Column, Problem> {
        let object = keys.as_object_mut().unwrap();
        object.entry("prompt").or_insert("Go.".into());
        object.entry("model_alias").or_insert("chat".into());
        self.build(column_type, keys)
    }
}

pub(crate) fn spec(name: &str, column_type: &str, keys: Value) -> ColumnSpec {
    ColumnSpec {
        name: name.into(),
        column_type: column_type.into(),
        config: serde_json::from_value(keys).unwrap(),
    }
}

pub(crate) fn refusal(built: Result<Column, Problem>) -> String {
    built.err().expect("it should be refused").to_string()
}

pub(crate) struct Column {
    pub(crate) generator: Arc<dyn Generator>,
    pub(crate) run: RunInfo,
}

impl Column {
    /// Also checks that every value is in the form of its declared type.
    pub(crate) async fn rows(
        &self,
        rows: &[Value],
        script: &Arc<Script>,
    ) -> Vec<Result<Vec<Value>, Failure>> {
        let rows: Vec<_> = rows
            .iter()
            .map(|row| row.as_object().unwrap().clone())
            .collect();
        let batch = Batch::of_samples("out", self.run.clone(), &rows, script.clone());
        let results = self.generator.generate(batch).await;
        assert_eq!(results.len(), rows.len());
        let outputs = &self.generator.description().outputs;
        for generated in results.iter().flatten() {
            assert_eq!(generated.values().len(), outputs.len());
            for (value, output) in generated.values().iter().zip(outputs) {
                assert_eq!(
                    output.field().data_type.conform(value.clone()).as_ref(),
                    Ok(value)
                );
            }
        }
        results
            .into_iter()
            .map(|result| Ok(result?.values().to_vec()))
            .collect()
    }

    pub(crate) async fn row(
        &self,
        row: Value,
        script: &Arc<Script>,
    ) -> Result<Vec<Value>, Failure> {
        self.rows(&[row], script).await.remove(0)
    }

    /// The column's own value, for a row without inputs and a model that says `text`.
    pub(crate) async fn reading(&self, text: &str) -> Result<Value, Failure> {
        Ok(self
            .row(json!({}), &Script::saying(&[text]))
            .await?
            .remove(0))
    }
}

/// Serves `app` on a free loopback port until the test's runtime ends.
pub(crate) async fn serve(app: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    address
}
