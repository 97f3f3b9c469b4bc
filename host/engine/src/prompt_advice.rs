//! Finds prompts that put a row's own value before long shared text, which no prefix cache can then hold.
//!
//! It draws some rows, and compares what a server would read of their prompts with what it would read if
//! the parts that vary least came first, or the longest.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use futures::FutureExt;
use rustc_hash::{FxBuildHasher, FxHashSet};
use warpline_core::{Batch, DataType, Offline, PromptPart, RowKey, RowTable, RunInfo};
use warpline_plan::{Plan, PlanNode, Role};
use warpline_providers::BYTES_PER_TOKEN;
use warpline_telemetry::PromptAdvice;

/// A saving of fewer bytes than this, or of less than one part in so many of the prompt, is not worth an edit.
const LEAST_SAVING: (usize, usize) = (1024, 10);
/// How many rows are drawn, and the most bytes that they may take.
const SAMPLE: (u32, usize) = (2000, 16 << 20);
/// How many children an `expand` is taken to give a row.
const CHILDREN: usize = 4;

/// One part's hash and size in each request.
type Texts = Vec<(u64, usize)>;

pub(crate) fn find(plan: &Plan) -> Vec<PromptAdvice> {
    let row_bytes: u64 = drawn(plan)
        .map(|node| node.generator.description().expected_bytes)
        .sum();
    let sample = LazyCell::new(|| draw(plan));
    let may_be_long = |node: &&PlanNode| {
        let template_bytes = node.generator.description().prompt_template_bytes;
        template_bytes > 0 && template_bytes + row_bytes as usize >= LEAST_SAVING.0
    };
    let advise = |node| {
        advise(
            plan,
            node,
            &node
                .generator
                .prompt_parts(&batch(node, &sample.0, 0..sample.1)),
        )
    };
    plan.nodes
        .iter()
        .filter(may_be_long)
        .filter_map(advise)
        .collect()
}

/// The nodes whose values cost nothing, and reach nothing outside.
fn drawn(plan: &Plan) -> impl Iterator<Item = &PlanNode> {
    let is_free = |node: &&PlanNode| {
        matches!(
            node.column_type.as_str(),
            "seed-dataset" | "sampler" | "expression"
        )
    };
    plan.nodes.iter().filter(is_free)
}

/// A table, and how many of its rows have been drawn.
fn draw(plan: &Plan) -> (Arc<RowTable>, u32) {
    const ROWS_AT_ONCE: u32 = 8;
    let records = plan.seed_records.map_or(u64::MAX, |records| records.count);
    let rows = records.min(SAMPLE.0.into()) as u32;
    let table = Arc::new(RowTable::new(
        (0..rows.into()).map(RowKey::first_draw).collect(),
        plan.columns.len(),
    ));
    let (mut done, mut bytes) = (0, 0);
    while done < rows && bytes < SAMPLE.1 {
        let slots = done..rows.min(done + ROWS_AT_ONCE);
        for node in drawn(plan) {
            let results = node
                .generator
                .generate(batch(node, &table, slots.clone()))
                .now_or_never();
            for (slot, result) in slots.clone().zip(results.into_iter().flatten()) {
                bytes += result.map_or(0, |values| {
                    table.fill(slot as usize, node.first_column, values)
                });
            }
        }
        done = slots.end;
    }
    (table, done)
}

fn batch(node: &PlanNode, table: &Arc<RowTable>, slots: Range<u32>) -> Batch {
    let run = RunInfo {
        rows: table.keys().len() as u64,
        ..RunInfo::default()
    };
    Batch::new(
        node.scope(run.into()).into(),
        table.clone(),
        slots.collect(),
        Arc::new(Offline),
    )
}

fn advise(plan: &Plan, node: &PlanNode, parts: &[PromptPart]) -> Option<PromptAdvice> {
    let texts = Vec::from_iter(parts.iter().map(|part| texts(plan, node, part)));
    let requests = texts.first()?.len().max(1);
    let variety = Vec::from_iter(texts.iter().map(|texts| FxHashSet::from_iter(texts).len()));
    let size = |part: usize| texts[part].iter().map(|(_, bytes)| bytes).sum::<usize>() / requests;
    let read =
        |order: &[usize]| bytes_read(order.iter().map(|&part| &texts[part]), requests) / requests;
    let written = Vec::from_iter(0..parts.len());
    let (mut by_variety, mut by_size) = (written.clone(), written.clone());
    by_variety.sort_by_key(|&part| variety[part]);
    by_size.sort_by_key(|&part| Reverse(size(part)));
    let best = [by_variety, by_size]
        .into_iter()
        .min_by_key(|order| read(order))?;
    let (as_written, at_best) = (read(&written), read(&best));
    let (saving, known) = (
        as_written.saturating_sub(at_best),
        (0..parts.len()).map(size).sum::<usize>(),
    );
    // The part that is in the way of most text.
    let hidden = |part: usize| {
        let moved_ahead = best
            .iter()
            .take_while(|&&other| other != part)
            .filter(|&&other| other > part);
        moved_ahead.map(|&other| size(other)).sum::<usize>() * variety[part].saturating_sub(1)
    };
    let culprit = (0..parts.len()).rev().max_by_key(|&part| hidden(part))?;
    (saving >= LEAST_SAVING.0.max(known / LEAST_SAVING.1)).then_some(PromptAdvice {
        column: node.name.clone(),
        variable: parts[culprit].variable.clone()?,
        shared_tokens: (saving / BYTES_PER_TOKEN) as u64,
        known_tokens: (known / BYTES_PER_TOKEN) as u64,
    })
}

/// A part that could not be rendered, as for a model's answer, is taken to be short. It is each row's own,
/// unless it is the number of a child or comes from the child's parent.
fn texts(plan: &Plan, node: &PlanNode, part: &PromptPart) -> Texts {
    let children = if node.level == 0 { 1 } else { CHILDREN };
    let input = node
        .inputs
        .iter()
        .find(|(name, _)| part.variable.as_ref() == Some(name))
        .map(|(_, input)| input);
    let maker = input.and_then(|input| {
        plan.nodes.iter().find(|maker| {
            let outputs = maker.generator.description().outputs.len();
            (maker.first_column..maker.first_column + outputs).contains(&input.position)
        })
    });
    let is_number = input.is_some_and(|input| input.data_type == DataType::Int);
    let stand_in = |row: usize, child: usize| match maker {
        Some(maker) if children > 1 && is_number && maker.role != Role::Column => child,
        Some(maker) if maker.level == 0 && maker.role == Role::Column => row,
        _ => row * children + child,
    };
    let rows = part.texts.iter().enumerate();
    rows.flat_map(|(row, text)| {
        (0..children).map(move |child| text.unwrap_or((stand_in(row, child) as u64, 0)))
    })
    .collect()
}

/// What a server with a perfect cache reads of all the requests, whose parts come in this order.
fn bytes_read<'a>(parts: impl Iterator<Item = &'a Texts>, requests: usize) -> usize {
    let (mut prefixes, mut bytes) = (vec![0; requests], 0);
    for texts in parts {
        let mut seen = FxHashSet::default();
        for (prefix, (hash, size)) in prefixes.iter_mut().zip(texts) {
            *prefix = FxBuildHasher.hash_one((*prefix, hash));
            bytes += if seen.insert(*prefix) { *size } else { 0 };
        }
    }
    bytes
}
