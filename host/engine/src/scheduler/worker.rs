use std::sync::Arc;

use serde_json::Value;
use warpline_core::{Batch, Failure, Outside, RowTable};

use super::columns::Runner;
use crate::calls::internal;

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
}

pub(super) async fn work(
    runner: Arc<Runner>,
    table: Arc<RowTable>,
    slots: Arc<[u32]>,
    outside: Arc<dyn Outside>,
) -> Worked {
    let results = runner
        .generator
        .generate(Batch::new(
            runner.scope.clone(),
            table.clone(),
            slots.clone(),
            outside,
        ))
        .await;
    if results.len() != slots.len() {
        return Worked::all_failed(
            &slots,
            &internal(format!(
                "the generator gave {} results for {} rows",
                results.len(),
                slots.len()
            )),
        );
    }
    let mut worked = Worked::default();
    for (&slot, result) in slots.iter().zip(results) {
        match result {
            Ok(generated) if generated.values().len() == runner.outputs => {
                worked.bytes += generated.values().iter().map(heap_bytes).sum::<usize>() as u64;
                table.fill(slot as usize, runner.first_output, generated);
            }
            Ok(generated) => {
                let message = format!(
                    "the generator gave {} values for {} columns",
                    generated.values().len(),
                    runner.outputs
                );
                worked.failures.push((slot, internal(message)));
            }
            Err(failure) => worked.failures.push((slot, failure)),
        }
    }
    worked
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
