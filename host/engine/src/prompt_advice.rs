//! Finds prompts that put a row's own value before long shared text, which no prefix cache can then hold.

use std::sync::Arc;

use futures::FutureExt;
use rustc_hash::{FxHashMap, FxHashSet};
use warpline_core::{Batch, Offline, PromptPart, RowKey, RowTable, RunInfo};
use warpline_plan::{Plan, PlanNode};
use warpline_telemetry::PromptAdvice;

const BYTES_PER_TOKEN: f64 = 4.0;
/// A saving of less than this, or than this share of the prompt, is not worth an edit.
const LEAST_SAVING: (f64, f64) = (1024.0, 0.1);
/// How many rows are drawn to see how often a value repeats, and the most bytes that they may take.
const SAMPLE: (u64, u64) = (2000, 16 << 20);

/// A part's mean size, and the share of requests in which an earlier request had the same.
#[derive(Clone, Copy, Default)]
struct Spread {
    bytes: f64,
    repeats: f64,
}

pub(crate) fn find(plan: &Plan) -> Vec<PromptAdvice> {
    let mut samples = Samples {
        plan,
        by_node: FxHashMap::default(),
    };
    let long_seed = (plan.nodes.iter().filter(|node| is_drawn(node)))
        .any(|node| node.generator.description().expected_bytes as f64 >= LEAST_SAVING.0);
    let advise = |node: &PlanNode| {
        let parts = &node.generator.description().prompt;
        // Drawing rows takes time, so look first whether anything long could follow a value.
        let mut after_value = parts
            .iter()
            .skip_while(|part| matches!(part, PromptPart::Text(_)))
            .skip(1);
        let mut text = 0;
        let may_be_long = after_value.any(|part| match part {
            PromptPart::Text(bytes) => {
                text += bytes;
                text as f64 >= LEAST_SAVING.0
            }
            PromptPart::Value { .. } => long_seed,
        });
        may_be_long.then_some(())?;
        let spreads = Vec::from_iter(parts.iter().map(|part| samples.spread(node, part)));
        let first_own = spreads.iter().position(|spread| spread.repeats < 0.5)?;
        let PromptPart::Value { column, fields } = &parts[first_own] else {
            return None;
        };
        let shared: f64 = spreads[first_own + 1..]
            .iter()
            .map(|it| it.bytes * it.repeats)
            .sum();
        let known: f64 = spreads.iter().map(|spread| spread.bytes).sum();
        (shared >= LEAST_SAVING.0.max(LEAST_SAVING.1 * known)).then(|| PromptAdvice {
            column: node.name.clone(),
            variable: Vec::from_iter([column].into_iter().chain(fields).map(String::as_str))
                .join("."),
            shared_tokens: (shared / BYTES_PER_TOKEN) as u64,
            known_tokens: (known / BYTES_PER_TOKEN) as u64,
        })
    };
    plan.nodes.iter().filter_map(advise).collect()
}

/// Whether the node is the seed or a sampler, whose values cost nothing and need no other column.
fn is_drawn(node: &PlanNode) -> bool {
    node.inputs.is_empty() && matches!(node.column_type.as_str(), "seed-dataset" | "sampler")
}

/// Some rows of each node that has been asked for.
struct Samples<'a> {
    plan: &'a Plan,
    by_node: FxHashMap<usize, Vec<Vec<serde_json::Value>>>,
}

impl Samples<'_> {
    /// A value that cannot be drawn, such as a model's answer, is taken to be each row's own.
    fn spread(&mut self, reader: &PlanNode, part: &PromptPart) -> Spread {
        let (column, fields) = match part {
            PromptPart::Text(bytes) => {
                return Spread {
                    bytes: *bytes as f64,
                    repeats: 1.0,
                };
            }
            PromptPart::Value { column, fields } => (column, fields),
        };
        let position = reader
            .inputs
            .iter()
            .find(|(name, _)| name == column)
            .map(|(_, input)| input.position);
        let plan = self.plan;
        let maker = (plan.nodes.iter().enumerate()).find_map(|(index, node)| {
            let output = position?.checked_sub(node.first_column)?;
            (output < node.generator.description().outputs.len()).then_some((index, node, output))
        });
        let Some((index, maker, output)) = maker else {
            return Spread::default();
        };
        let rows = self
            .by_node
            .entry(index)
            .or_insert_with(|| draw(plan, maker));
        let (mut distinct, mut bytes) = (FxHashSet::default(), 0);
        for value in rows.iter().filter_map(|row| row.get(output)) {
            let text = fields
                .iter()
                .fold(value, |owner, field| &owner[field])
                .to_string();
            bytes += text.len();
            distinct.insert(text);
        }
        let count = rows.len().max(1) as f64;
        // The children of an `expand` share their parent's values, and there are at least two of them.
        let least = if maker.level == reader.level {
            0.0
        } else {
            0.5
        };
        let repeats = (rows.len() - distinct.len()) as f64 / count;
        Spread {
            bytes: bytes as f64 / count,
            repeats: repeats.max(least),
        }
    }
}

fn draw(plan: &Plan, node: &PlanNode) -> Vec<Vec<serde_json::Value>> {
    if !is_drawn(node) {
        return Vec::new();
    }
    let records = plan
        .seed_records
        .filter(|_| node.column_type != "sampler")
        .map(|it| it.count);
    let fitting = SAMPLE.1 / node.generator.description().expected_bytes.max(1);
    let rows = records.unwrap_or(u64::MAX).min(SAMPLE.0).min(fitting);
    let table = RowTable::new((0..rows).map(RowKey::first_draw).collect(), 0);
    let scope = node.scope(
        RunInfo {
            rows,
            ..RunInfo::default()
        }
        .into(),
    );
    let batch = Batch::new(
        scope.into(),
        table.into(),
        (0..rows as u32).collect(),
        Arc::new(Offline),
    );
    let results = node
        .generator
        .generate(batch)
        .now_or_never()
        .unwrap_or_default();
    results
        .into_iter()
        .flatten()
        .map(|row| row.values())
        .collect()
}
