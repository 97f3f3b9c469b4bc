//! The jobs that are measured.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cluster;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Scenario {
    /// A chain of four calls on one model
    Narrow,
    /// Eight independent calls on one model
    Wide,
    /// Three drafts on one model, each judged on another
    Dual,
    /// Narrow, with widely spread latencies
    Tail,
    /// 1,024 requests at once
    Fleet,
    /// 10,000 requests at once
    Crowd,
    /// A slow from-scratch column feeds three fast ones, in 16 task slots
    HeavyRoot,
    /// One of two providers is closed for six seconds, in 16 task slots
    Cooldown,
    /// A provider refuses more than 24 requests at once, under a cap of 128
    HiddenSlots,
    /// A provider allows 100 requests a second, under a cap of 128
    RateLimit,
    /// A plugin makes no, one or many calls for a row
    DynamicCalls,
    /// Some calls are rejected, and others fail until their cells are deferred
    Faults,
    /// Narrow, interrupted with calls in flight
    Cancellation,
    /// Calls that take no time
    Overhead,
    /// Two rows
    Start,
    /// Samplers and expressions, with no model
    Local,
    /// Two expands, a distinct, a judge and a keep, on one model
    Steps,
    /// Two questions on each of 75 documents in no order, on one server with a small prefix cache
    Documents,
    /// Four servers of unequal speed
    Replicas,
    /// Four servers, of which one restarts and one dies
    Failover,
    /// Two questions on each of 300 documents in no order, on four servers
    Affinity,
    /// Four turns on each of 300 documents, on four servers
    Dialogues,
}

pub(crate) struct Workload {
    pub(crate) rows: u64,
    pub(crate) models: Vec<Model>,
    pub(crate) columns: Vec<Value>,
    pub(crate) steps: Vec<Value>,
    /// Each row has one of so many as its `document`, in no order.
    pub(crate) documents: u64,
    pub(crate) task_slots: Option<u32>,
    pub(crate) plugin: Option<&'static str>,
    pub(crate) interrupt_after_seconds: Option<f64>,
}

#[derive(Clone)]
pub(crate) struct Model {
    pub(crate) name: &'static str,
    pub(crate) cap: u32,
    /// In the mock provider's form.
    pub(crate) script: Value,
}

/// What a provider did for one model.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ledger {
    pub(crate) served: u64,
    pub(crate) busy_seconds: f64,
    pub(crate) slowest_seconds: f64,
    /// Of all prompts, counting a prefix once however many share it.
    pub(crate) distinct_tokens: u64,
}

impl Scenario {
    pub(crate) fn workload(self) -> Workload {
        let steady = |name, cap, latency: f64| Model {
            name,
            cap,
            script: json!({"latency": latency}),
        };
        let scripted = |name, cap, script| Model { name, cap, script };
        match self {
            Self::Narrow => Workload::new(400, [steady("a", 32, 0.2)], chain(4)),
            Self::Wide => Workload::new(
                200,
                [steady("a", 32, 0.2)],
                (0..8).map(|index| ask(&format!("c{index}"), "a", "id")),
            ),
            Self::Dual => {
                let pair = |index| {
                    [
                        ask(&format!("draft{index}"), "a", "id"),
                        ask(&format!("judge{index}"), "b", &format!("draft{index}")),
                    ]
                };
                Workload::new(
                    500,
                    [steady("a", 32, 0.2), steady("b", 32, 0.2)],
                    (0..3).flat_map(pair),
                )
            }
            Self::Tail => Workload::new(
                400,
                [scripted("a", 32, json!({"latency": 0.2, "spread": 0.8}))],
                chain(4),
            ),
            Self::Fleet => Workload::new(10_240, [steady("a", 1024, 1.0)], chain(1)),
            Self::Crowd => Workload::new(50_000, [steady("a", 10_000, 5.0)], chain(1)),
            Self::HeavyRoot => {
                let root = json!({"name": "root", "column_type": "llm-text", "model_alias": "a", "prompt": "invent a topic"});
                let consumers = (0..3).map(|index| ask(&format!("consumer{index}"), "b", "root"));
                let models = [
                    scripted("a", 64, json!({"latency": 1.0, "spread": 0.2})),
                    steady("b", 64, 0.1),
                ];
                Workload {
                    task_slots: Some(16),
                    ..Workload::new(200, models, std::iter::once(root).chain(consumers))
                }
            }
            Self::Cooldown => {
                let closed = scripted(
                    "a",
                    16,
                    json!({"latency": 0.05, "spread": 0.2, "outages": [{"from": 0, "to": 6}]}),
                );
                let models = [
                    closed,
                    scripted("b", 16, json!({"latency": 0.4, "spread": 0.2})),
                ];
                Workload {
                    task_slots: Some(16),
                    ..Workload::new(
                        400,
                        models,
                        [ask("left", "a", "id"), ask("right", "b", "id")],
                    )
                }
            }
            Self::HiddenSlots => Workload::new(
                1000,
                [scripted(
                    "a",
                    128,
                    json!({"latency": 0.25, "spread": 0.2, "slots": 24}),
                )],
                chain(1),
            ),
            Self::RateLimit => {
                let script = json!({"latency": 0.2, "spread": 0.2, "requests_per_second": 100, "rate_headers": "openai"});
                Workload::new(1100, [scripted("a", 128, script)], chain(1))
            }
            Self::DynamicCalls => {
                let column = json!({"name": "replies", "column_type": "probe", "aliases": ["a"]});
                Workload {
                    plugin: Some("probe.wasm"),
                    ..Workload::new(900, [steady("a", 32, 0.1)], [column])
                }
            }
            Self::Faults => {
                let replies = json!([{"share": 0.05, "status": 400}, {"share": 0.1, "status": 500, "times": 5}]);
                Workload::new(
                    200,
                    [scripted(
                        "a",
                        32,
                        json!({"latency": 0.1, "replies": replies}),
                    )],
                    chain(2),
                )
            }
            Self::Cancellation => Workload {
                interrupt_after_seconds: Some(0.5),
                ..Self::Narrow.workload()
            },
            Self::Overhead => Workload::new(2000, [steady("a", 64, 0.0)], chain(3)),
            Self::Start => Workload::new(2, [steady("a", 4, 0.0)], chain(1)),
            Self::Documents => cluster::questions(300, 75, 0),
            Self::Affinity => cluster::questions(1200, 300, 4),
            Self::Dialogues => cluster::dialogues(),
            Self::Replicas => {
                let speeds = [1.0, 1.0, 0.5, 0.25].map(|speed| json!({"speed": speed}));
                Workload::new(1800, [cluster::servers(0.25, &speeds)], chain(1))
            }
            Self::Failover => {
                let replicas = [
                    json!({}),
                    json!({}),
                    json!({"down": [2, 6]}),
                    json!({"down": [4, 999]}),
                ];
                Workload::new(2000, [cluster::servers(0.25, &replicas)], chain(1))
            }
            Self::Local => Workload::new(20_000, [], local_columns()),
            Self::Steps => Workload {
                steps: questions_and_answers().into(),
                ..Workload::new(
                    100,
                    [scripted("a", 32, json!({"latency": 0.2, "spread": 0.3}))],
                    chain(1),
                )
            },
        }
    }
}

impl Workload {
    pub(crate) fn new(
        rows: u64,
        models: impl IntoIterator<Item = Model>,
        columns: impl IntoIterator<Item = Value>,
    ) -> Self {
        let (models, columns) = (models.into_iter().collect(), columns.into_iter().collect());
        Self {
            rows,
            models,
            columns,
            steps: Vec::new(),
            documents: 0,
            task_slots: None,
            plugin: None,
            interrupt_after_seconds: None,
        }
    }

    /// Writes the seed file into `folder`. Its ids come from `seed`, so each pair of runs has prompts,
    /// and thus latencies, of its own.
    pub(crate) fn job(&self, folder: &Path, seed: u64) -> Result<Value> {
        let model_config = |model: &Model| {
            // A column that reads nothing would otherwise send the same request for every row.
            let temperature =
                json!({"distribution_type": "uniform", "params": {"low": 0.5, "high": 1.0}});
            let parameters = json!({"generation_type": "chat-completion", "max_parallel_requests": model.cap, "temperature": temperature});
            json!({"alias": model.name, "model": model.name, "provider": "bench", "skip_health_check": true, "inference_parameters": parameters})
        };
        let mut job = json!({"model_configs": self.models.iter().map(model_config).collect::<Vec<_>>(), "columns": self.columns});
        if !self.steps.is_empty() {
            job["steps"] = json!(self.steps);
        }
        if self.models.is_empty() {
            return Ok(job);
        }
        let mut lines = String::new();
        let mut documents = cluster::documents(self.documents, self.rows, seed);
        for row in 0..self.rows {
            let id = format!("{seed}/{row}");
            let prompts: Vec<_> = (0..[0, 1, 5][row as usize % 3])
                .map(|call| format!("call {call} of {id}"))
                .collect();
            writeln!(
                lines,
                "{}",
                if self.plugin.is_some() {
                    json!({"act": {"chats": ["a", prompts]}})
                } else if let Some(document) = documents.next() {
                    json!({"id": id, "document": document})
                } else {
                    json!({"id": id})
                }
            )?;
        }
        let path = folder.join("seed.jsonl");
        fs::write(&path, lines)?;
        job["seed_config"] = json!({"source": {"seed_type": "local", "path": path}});
        Ok(job)
    }
}

impl Model {
    pub(crate) fn latency(&self) -> f64 {
        self.script["latency"].as_f64().unwrap_or(0.0)
    }

    /// The least time in which any client could have got these answers.
    pub(crate) fn least_seconds(&self, ledger: Ledger) -> f64 {
        if self.script["reading"].is_object() {
            return cluster::least_seconds(&self.script, ledger);
        }
        let width = self.script["slots"]
            .as_f64()
            .unwrap_or(f64::INFINITY)
            .min(self.cap.into());
        let closed = self.script["outages"][0]["to"].as_f64().unwrap_or(0.0);
        // The bucket starts with one second's worth.
        let by_rate = self.script["requests_per_second"]
            .as_f64()
            .map_or(0.0, |rate| {
                (ledger.served as f64 - rate) / rate + self.latency()
            });
        (closed + ledger.busy_seconds / width)
            .max(ledger.slowest_seconds)
            .max(by_rate)
    }
}

fn ask(name: &str, model: &str, after: &str) -> Value {
    json!({"name": name, "column_type": "llm-text", "model_alias": model, "prompt": format!("{name} of {{{{ {after} }}}}")})
}

fn chain(length: usize) -> impl Iterator<Item = Value> {
    (0..length).map(|index| {
        ask(
            &format!("c{index}"),
            "a",
            &index
                .checked_sub(1)
                .map_or("id".into(), |before| format!("c{before}")),
        )
    })
}

fn questions_and_answers() -> [Value; 6] {
    let options = json!({"1": "Wrong", "2": "Right"});
    let judge = json!({
        "name": "grade", "column_type": "llm-judge", "model_alias": "a", "prompt": "Grade {{ answer }}",
        "scores": [{"name": "Right", "description": "Is it right?", "options": options}],
    });
    [
        json!({"expand": {"times": 3, "as": "passage"}}),
        json!({"columns": [ask("question", "a", "c0 ~ passage")]}),
        json!({"distinct": {"columns": ["question"], "similarity": 0.8}}),
        json!({"expand": {"times": 2, "as": "try"}}),
        json!({"columns": [ask("answer", "a", "question ~ try"), judge]}),
        json!({"keep": "{{ grade.Right.score > 1 }}"}),
    ]
}

fn local_columns() -> [Value; 5] {
    let sampler = |name, kind, params| json!({"name": name, "column_type": "sampler", "sampler_type": kind, "params": params});
    [
        sampler("key", "uuid", json!({})),
        sampler(
            "team",
            "category",
            json!({"values": ["red", "green", "blue"], "weights": [1, 2, 3]}),
        ),
        sampler("score", "gaussian", json!({"mean": 50.0, "stddev": 10.0})),
        json!({"name": "label", "column_type": "expression", "expr": "{{ team | upper }}-{{ key[:8] }}"}),
        json!({"name": "bonus", "column_type": "expression", "expr": "{{ score * 2 }}", "dtype": "float"}),
    ]
}
