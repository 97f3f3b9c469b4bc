//! Running one task's generator, and putting its values into the table.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use futures::FutureExt;
use warpline_core::{Batch, CellResult, Failure};
use warpline_gateway::{Awaited, Conclusion, TaskCalls, internal};

use super::task::Work;

/// How a task's cells ended, by slot.
#[derive(Default)]
pub(super) struct Worked {
    /// These are in the table.
    pub(super) done: Vec<u32>,
    /// Roughly what those take.
    pub(super) bytes: usize,
    pub(super) failed: Vec<(u32, Failure)>,
    pub(super) parked: Vec<(u32, Awaited)>,
}

impl Worked {
    pub(super) fn all_failed(slots: &[u32], failure: &Failure) -> Self {
        Self {
            failed: slots.iter().map(|&slot| (slot, failure.clone())).collect(),
            ..Self::default()
        }
    }

    fn keep(&mut self, Work { set, column, .. }: &Work, slot: u32, result: CellResult) {
        match result {
            Ok(generated) if generated.count() == column.outputs => {
                self.bytes += set
                    .table
                    .fill(slot as usize, column.first_output, generated);
                self.done.push(slot);
            }
            Ok(generated) => {
                let (given, columns) = (generated.count(), column.outputs);
                let message = format!("the generator gave {given} values for {columns} columns");
                self.failed.push((slot, internal(message)));
            }
            Err(failure) => self.failed.push((slot, failure)),
        }
    }
}

pub(super) async fn run(work: Work, calls: Arc<TaskCalls>) -> Worked {
    let Work { set, column, .. } = &work;
    let batch_of = |slots: &Arc<[u32]>| {
        Batch::new(
            column.scope.clone(),
            set.table.clone(),
            slots.clone(),
            calls.clone(),
        )
        .with_children(work.children.clone())
    };
    if let Some(worked) = by_column(&work, || batch_of(&work.slots)) {
        return worked;
    }
    let mut worked = Worked::default();
    let mut waiting = vec![work.slots.clone()];
    while let Some(part) = waiting.pop() {
        let generated =
            AssertUnwindSafe(async { column.generator.generate(batch_of(&part)).await });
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
        // Cells that share their calls share their fate.
        let telling = results
            .iter()
            .find(|result| result.is_err())
            .or(results.first());
        let shared = (telling.filter(|_| column.takes_whole_set))
            .map(|result| calls.conclude(work.row(part[0]), result.clone()));
        for (&slot, result) in part.iter().zip(results) {
            let conclusion = match &shared {
                None => calls.conclude(work.row(slot), result),
                Some(Conclusion::Ended(shared)) => {
                    Conclusion::Ended(result.or_else(|_| shared.clone()))
                }
                Some(Conclusion::Again) => Conclusion::Again,
                Some(Conclusion::Parked(awaited)) => Conclusion::Parked(*awaited),
            };
            match conclusion {
                Conclusion::Ended(result) => worked.keep(&work, slot, result),
                Conclusion::Again => again.push(slot),
                Conclusion::Parked(awaited) => worked.parked.push((slot, awaited)),
            }
        }
        if !again.is_empty() {
            waiting.push(again.into());
        }
    }
    worked
}

/// Makes whole typed columns, where the task has every row of its table and the generator can.
fn by_column(
    Work {
        set, column, slots, ..
    }: &Work,
    batch: impl FnOnce() -> Batch,
) -> Option<Worked> {
    let rows = set.table.keys().len();
    if slots.len() < rows || !slots.is_sorted() {
        return None;
    }
    let generate = AssertUnwindSafe(|| column.generator.generate_columns(&batch()));
    let values = panic::catch_unwind(generate).ok()??;
    let fits = values.len() == column.outputs && values.iter().all(|values| values.rows() == rows);
    fits.then(|| Worked {
        bytes: set.table.fill_columns(column.first_output, values),
        done: slots.to_vec(),
        ..Worked::default()
    })
}

fn crash(panic: &(dyn Any + Send)) -> Failure {
    let message = (panic.downcast_ref::<String>().map(String::as_str))
        .or_else(|| panic.downcast_ref::<&str>().copied());
    internal(format!(
        "the generator crashed: {}",
        message.unwrap_or("it panicked")
    ))
}
