use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use rustc_hash::FxHashMap;
use serde_json::Value;
use warpline_core::{Batch, CellResult, Failure, RowTable};

use super::columns::Runner;
use crate::calls::{TaskCalls, internal};

#[derive(Default)]
pub(super) struct Worked {
    /// By slot, in the task's order. Its other cells are in the table.
    pub(super) failures: Vec<(u32, Failure)>,
    /// Roughly what those cells hold on the heap.
    pub(super) bytes: u64,
}

impl Worked {
    pub(super) fn all_failed(slots: &[u32], failure: &Failure) -> Self {
        Self {
            failures: slots.iter().map(|&slot| (slot, failure.clone())).collect(),
            bytes: 0,
        }
    }

    fn keep(&mut self, runner: &Runner, table: &RowTable, slot: u32, result: CellResult) {
        match result {
            Ok(generated) if generated.values().len() == runner.outputs => {
                self.bytes += generated.values().iter().map(heap_bytes).sum::<usize>() as u64;
                table.fill(slot as usize, runner.first_output, generated);
            }
            Ok(generated) => {
                let message = format!(
                    "the generator gave {} values for {} columns",
                    generated.values().len(),
                    runner.outputs
                );
                self.failures.push((slot, internal(message)));
            }
            Err(failure) => self.failures.push((slot, failure)),
        }
    }
}

pub(super) async fn work(
    runner: Arc<Runner>,
    table: Arc<RowTable>,
    slots: Arc<[u32]>,
    calls: Arc<TaskCalls>,
) -> Worked {
    let mut worked = Worked::default();
    let mut waiting = vec![slots.clone()];
    while let Some(part) = waiting.pop() {
        let batch = Batch::new(
            runner.scope.clone(),
            table.clone(),
            part.clone(),
            calls.clone(),
        );
        let generated = AssertUnwindSafe(async { runner.generator.generate(batch).await });
        let results = match generated.catch_unwind().await {
            Ok(results) if results.len() == part.len() => results,
            Ok(results) => {
                let (given, rows) = (results.len(), part.len());
                let message = format!("the generator gave {given} results for {rows} rows");
                vec![Err(internal(message)); rows]
            }
            // Alone, only the rows that cause it panic again. The answers that they got are replayed.
            Err(_) if part.len() > 1 => {
                waiting.extend(part.iter().rev().map(|&slot| Arc::from([slot])));
                continue;
            }
            Err(panic) => vec![Err(crash(&*panic))],
        };
        let mut again = Vec::new();
        for (&slot, result) in part.iter().zip(results) {
            match calls.replays.conclude(table.ids()[slot as usize], result) {
                Some(result) => worked.keep(&runner, &table, slot, result),
                None => again.push(slot),
            }
        }
        if !again.is_empty() {
            waiting.push(again.into());
        }
    }
    if worked.failures.len() > 1 {
        let mut failures: FxHashMap<_, _> = worked.failures.drain(..).collect();
        let in_order = slots.iter().filter_map(|slot| failures.remove_entry(slot));
        worked.failures.extend(in_order);
    }
    worked
}

fn crash(panic: &(dyn Any + Send)) -> Failure {
    let message = (panic.downcast_ref::<String>().map(String::as_str))
        .or_else(|| panic.downcast_ref::<&str>().copied());
    internal(format!(
        "the generator crashed: {}",
        message.unwrap_or("it panicked")
    ))
}

fn heap_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items
            .iter()
            .map(|item| size_of::<Value>() + heap_bytes(item))
            .sum(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, item)| size_of::<(String, Value)>() + key.len() + heap_bytes(item))
            .sum(),
        _ => 0,
    }
}
