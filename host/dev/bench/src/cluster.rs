//! The scenarios for self-hosted servers, which queue requests and keep prefixes in a small cache.

use rand::seq::SliceRandom;
use serde_json::{Value, json};
use warpline_core::Random;

use crate::scenario::{Ledger, Model, Workload};

const DOCUMENT_BYTES: usize = 8000;

/// Each server works on 16 requests at once, reads a document in 0.1 s, and has room for 12 of them.
pub(crate) fn servers(latency: f64, replicas: &[Value]) -> Model {
    let reading = json!({"tokens_per_second": 20_000, "cache_tokens": 25_600});
    Model {
        name: "a",
        cap: 64 * replicas.len().max(1) as u32,
        script: json!({"latency": latency, "slots": 16, "when_full": "queue", "reading": reading, "replicas": replicas}),
    }
}

pub(crate) fn questions(rows: u64, documents: u64, replicas: usize) -> Workload {
    let columns = (0..2).map(|n| {
        about_document(
            format!("q{n}"),
            &format!("\n\nQuestion {n} for {{{{ id }}}}?"),
        )
    });
    Workload {
        documents,
        ..Workload::new(rows, [servers(0.05, &vec![json!({}); replicas])], columns)
    }
}

pub(crate) fn dialogues() -> Workload {
    let turn = |n| {
        let said =
            String::from_iter((0..n).map(|earlier| format!("\nGo on.\n{{{{ t{earlier} }}}}")));
        about_document(format!("t{n}"), &format!("{said}\nGo on."))
    };
    Workload {
        documents: 300,
        ..Workload::new(300, [servers(0.05, &vec![json!({}); 4])], (0..4).map(turn))
    }
}

fn about_document(name: String, rest: &str) -> Value {
    json!({"name": name, "column_type": "llm-text", "model_alias": "a", "prompt": format!("{{{{ document }}}}{rest}")})
}

/// Each row's document, with each of the `count` equally often. It is empty if `count` is 0.
pub(crate) fn documents(count: u64, rows: u64, seed: u64) -> impl Iterator<Item = String> {
    let mut numbers = Vec::from_iter((0..rows).filter_map(|row| row.checked_rem(count)));
    numbers.shuffle(&mut Random::new(seed.into()));
    (numbers.into_iter())
        .map(|number| format!("No. {number}: {}", "word ".repeat(DOCUMENT_BYTES / 5)))
}

/// The time in which each prefix is read once, and no server that is up is ever idle.
pub(crate) fn least_seconds(script: &Value, ledger: Ledger) -> f64 {
    const STEP: f64 = 0.001;
    let reading = ledger.distinct_tokens as f64
        / script["reading"]["tokens_per_second"]
            .as_f64()
            .unwrap_or(f64::MAX);
    let mut work =
        reading.max((reading + ledger.busy_seconds) / script["slots"].as_f64().unwrap_or(f64::MAX));
    let mut seconds = 0.0;
    while work > 0.0 {
        let speed = |replica: &Value| {
            let [from, to] = [0, 1].map(|end| replica["down"][end].as_f64().unwrap_or(0.0));
            let is_down = (from..to).contains(&seconds);
            if is_down {
                0.0
            } else {
                replica["speed"].as_f64().unwrap_or(1.0)
            }
        };
        let speeds = script["replicas"]
            .as_array()
            .into_iter()
            .flatten()
            .map(speed);
        work -= STEP * speeds.reduce(|a, b| a + b).unwrap_or(1.0);
        seconds += STEP;
    }
    seconds
}
