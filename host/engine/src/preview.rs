use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use futures::{FutureExt, future};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use warpline_core::{BoxFuture, Destination, Failure, RowKey, RowPath, RowRef, RunInfo, WHOLE_ROW};
use warpline_store::{Event, FunnelStep, RowNote, Tally};

use crate::control::Control;
use crate::error::Error;
use crate::execution::Execution;
use crate::outcome::Outcome;
use crate::pipeline::Pipeline;
use crate::segment::{RowSink, Segment};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PreviewOptions {
    pub rows: u64,
    /// Drawn unless set.
    pub seed: Option<u64>,
    /// Where image columns put their files.
    pub folder: PathBuf,
}

impl PreviewOptions {
    pub fn new(rows: u64, folder: impl Into<PathBuf>) -> Self {
        Self {
            rows,
            seed: None,
            folder: folder.into(),
        }
    }
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Preview {
    pub seed: u64,
    /// The dataset's rows, in order.
    pub rows: Vec<Map<String, Value>>,
    pub dropped: Vec<LostRow>,
    /// Empty for a job without steps.
    pub funnel: Vec<FunnelStep>,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LostRow {
    /// Of its root.
    pub number: u64,
    pub path: RowPath,
    pub column: String,
    pub failure: Failure,
}

impl Pipeline {
    /// Makes rows in memory, with no dataset and no journal.
    pub async fn preview(
        &self,
        options: PreviewOptions,
        control: &Control,
    ) -> Result<Preview, Error> {
        let seed = options.seed.unwrap_or_else(|| rand::random::<u32>().into());
        let run = RunInfo {
            seed,
            date: chrono::Utc::now().date_naive(),
            rows: options.rows,
            folder: options.folder,
        };
        let collected = Arc::new(Collected::default());
        let outcome = Execution::in_memory(self, control, run, collected.clone())
            .run(|_| Ok(()))
            .await?;

        let segments = collected.0.lock();
        let (mut tally, mut ended) = (Tally::new(self.steps().len()), HashSet::new());
        for (number, end) in segments
            .iter()
            .flat_map(|segment| segment.numbers.clone().zip(&segment.ends))
        {
            if let Some(end) = end {
                tally.count(RowKey::first_draw(number), None, &Event::Drawn(*end));
                ended.insert(number);
            }
        }
        let (mut rows, mut dropped) = (Vec::new(), Vec::new());
        for finished in segments.iter().map(Segment::finished_rows) {
            rows.extend(
                finished
                    .rows
                    .into_iter()
                    .filter(|row| ended.contains(&row.key().number)),
            );
            for RowNote {
                row, step, event, ..
            } in finished.notes
            {
                let RowKey { number, path, .. } = row.key();
                if ended.contains(&number) {
                    tally.count(row.key(), Some(step), event);
                }
                if let Event::Failed {
                    column,
                    reason,
                    message,
                    ..
                } = event
                {
                    dropped.push(LostRow {
                        number,
                        path,
                        column: column.to_string(),
                        failure: Failure::new(*reason, message),
                    });
                }
            }
        }
        rows.sort_by_key(|row| row.key());
        dropped.sort_by_key(|lost| (lost.number, lost.path));
        Ok(Preview {
            seed,
            rows: rows.into_iter().map(|row| self.dataset_row(row)).collect(),
            dropped,
            funnel: tally.funnel(self.steps().iter().map(|step| step.kind)),
            outcome,
        })
    }

    fn dataset_row(&self, row: RowRef<'_>) -> Map<String, Value> {
        let kept = self
            .columns()
            .iter()
            .enumerate()
            .filter(|(_, column)| column.destination == Destination::Dataset);
        let mut cells: Map<_, _> = (kept
            .map(|(index, column)| (column.field.name.clone(), json!(row.value(index)))))
        .collect();
        match cells.get_mut(WHOLE_ROW) {
            Some(Value::Object(whole)) => std::mem::take(whole),
            _ => cells,
        }
    }
}

#[derive(Default)]
struct Collected(Mutex<Vec<Segment>>);

impl RowSink for Collected {
    fn write(self: Arc<Self>, segment: Segment) -> BoxFuture<'static, Result<(), Failure>> {
        self.0.lock().push(segment);
        future::ok(()).boxed()
    }
}
