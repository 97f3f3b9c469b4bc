//! Unit tests without WebAssembly: run a plugin on one row, against scripted answers.

use std::collections::{BTreeMap, VecDeque};
use std::iter;

use serde_json::{Map, Value, json};

use crate::host::{self, SCENE, Scene, with_scene};
use crate::{Column, Error, HttpRequest, Plugin, Result, plugin};

/// The world that a plugin finds in a test. Answers of each kind are given out in order.
#[derive(Clone, Debug, Default)]
pub struct Script {
    pub(crate) replies: VecDeque<Result<Turn>>,
    pub(crate) tool_results: VecDeque<String>,
    pub(crate) embeddings: VecDeque<Vec<f64>>,
    pub(crate) responses: VecDeque<(u16, Vec<u8>)>,
    pub(crate) files: BTreeMap<String, Vec<u8>>,
    pub(crate) variables: BTreeMap<String, String>,
    pub(crate) number: u64,
    pub(crate) seed: u64,
    pub(crate) date: String,
}

/// What the model says in one reply.
#[derive(Clone, Debug)]
pub(crate) enum Turn {
    Text(String),
    ToolCall { name: String, arguments: String },
}

/// What a plugin did with a row.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The column's value, or why the row or the configuration failed.
    pub value: Result<Value>,
    /// An object of the side columns that were set.
    pub side_columns: Value,
    /// The messages of each chat call, joined by line feeds.
    pub prompts: Vec<String>,
    /// The messages of each chat call, in the form of a trace.
    pub chats: Vec<Value>,
    pub http_requests: Vec<HttpRequest>,
    pub logs: Vec<String>,
}

impl Script {
    /// Row 0, with seed 0, on 2000-01-01.
    pub fn new() -> Self {
        Self::default().date("2000-01-01")
    }

    /// The answer to the next chat call.
    #[must_use]
    pub fn reply(mut self, text: impl ToString) -> Self {
        self.replies.push_back(Ok(Turn::Text(text.to_string())));
        self
    }

    /// Makes the model call a tool in its next reply.
    #[must_use]
    pub fn tool_call(mut self, name: &str, arguments: Value) -> Self {
        let (name, arguments) = (name.into(), arguments.to_string());
        self.replies
            .push_back(Ok(Turn::ToolCall { name, arguments }));
        self
    }

    /// The result of the next call of one of the job's tools.
    #[must_use]
    pub fn tool_result(mut self, text: impl ToString) -> Self {
        self.tool_results.push_back(text.to_string());
        self
    }

    /// Makes the next chat call fail.
    #[must_use]
    pub fn failure(mut self, code: &str, error: Error) -> Self {
        let code = code.into();
        self.replies.push_back(Err(Error { code, ..error }));
        self
    }

    /// The vector for the next text that is embedded.
    #[must_use]
    pub fn embedding(mut self, vector: impl Into<Vec<f64>>) -> Self {
        self.embeddings.push_back(vector.into());
        self
    }

    /// The answer to the next HTTP request.
    #[must_use]
    pub fn response(mut self, status: u16, body: impl Into<Vec<u8>>) -> Self {
        self.responses.push_back((status, body.into()));
        self
    }

    #[must_use]
    pub fn file(mut self, path: &str, content: impl Into<Vec<u8>>) -> Self {
        self.files.insert(path.into(), content.into());
        self
    }

    #[must_use]
    pub fn variable(mut self, name: &str, value: &str) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    #[must_use]
    pub fn row(self, number: u64, seed: u64) -> Self {
        Self {
            number,
            seed,
            ..self
        }
    }

    #[must_use]
    pub fn date(mut self, date: &str) -> Self {
        self.date = date.into();
        self
    }

    /// Sets `P` up and runs it, with a column's `config` on a `row`, which is an object by column name.
    ///
    /// # Panics
    /// If the plugin needs more answers than the script has, or uses what it did not declare.
    pub fn run<P: Plugin>(self, config: Value, row: Value) -> Outcome {
        SCENE.set(Some(Scene {
            script: self,
            column: Column::default(),
            outcome: Outcome {
                value: Err(Error::new("the plugin gave the row no result")),
                side_columns: json!({}),
                prompts: Vec::new(),
                chats: Vec::new(),
                http_requests: Vec::new(),
                logs: Vec::new(),
            },
        }));
        let started = generate::<P>(config, &row);
        let outcome = with_scene(|scene| scene.outcome.clone());
        SCENE.set(None);
        Outcome {
            value: started.and(outcome.value),
            ..outcome
        }
    }
}

fn generate<P: Plugin>(config: Value, row: &Value) -> Result<()> {
    let mut plugin: P = serde_json::from_value(config)?;
    let column = plugin.describe()?;
    plugin.set_up()?;
    let mut input = Map::new();
    for (field, source) in &column.inputs {
        let value = source.as_str().and_then(|source| row.get(source));
        let value = value.ok_or_else(|| Error::new(format!("the row has no column {source}")))?;
        input.insert(field.clone(), value.clone());
    }
    with_scene(|scene| scene.column = column);
    let input = Value::Object(input).to_string();
    plugin::generate(&plugin, iter::once(host::Row { input }));
    Ok(())
}
