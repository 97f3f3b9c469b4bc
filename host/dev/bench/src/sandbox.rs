//! What a plugin costs: a row in a batch, a cell, a cell that waits, and a start from the cache.

use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use futures::FutureExt;
use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use warpline_core::model::{ModelReply, ModelRequest};
use warpline_core::{
    Batch, BoxFuture, CallGateway, CallSite, Failure, Generator, Offline, RunInfo,
};
use warpline_sandbox::Sandbox;

use crate::process;

const BATCH_ROWS: usize = 1000;
const WAITING_CELLS: u32 = 5000;
const TEXT: &str = "My rear brake squeals since the service. Call me on (415) 555-0134, please.";

/// Times are medians, on one thread.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct SandboxFigures {
    /// From the `vote` example's file to a described column, with Wasmtime's own start if this is the
    /// process's first plugin and the cache was already warm.
    python_first_ready_ms: f64,
    /// The same, again, which is sure to find the compiled code on disk.
    python_cached_ready_ms: f64,
    /// The `word-count` example, which does next to nothing itself.
    batch_row_us: f64,
    /// `word-count` with a fresh instance for each row.
    cell_us: f64,
    /// The `redact` example, which searches each row with a regular expression.
    redact_batch_row_us: f64,
    waiting_cells: u32,
    /// How much the process grows while that many `refine` cells wait for a model.
    waiting_memory: Memory,
}

/// `plugins` is the folder that `cargo xtask plugins` fills. It blocks, and needs Linux.
pub(crate) fn measure(plugins: &Path) -> Result<SandboxFigures> {
    let sandbox = Sandbox::new(16 << 30);
    let column = |name: &str, config: Value| -> Result<Arc<dyn Generator>> {
        let plugin = sandbox.load(&json!({"path": format!("{name}.wasm")}), plugins)?;
        Ok(plugin.column("out", &serde_json::from_value(config)?)?)
    };
    let vote = json!({"source": "text", "question": "Urgent?", "labels": ["yes", "no"], "model_alias": "judge"});
    let python = || column("vote", vote.clone()).map(drop);
    let python_first_ready_ms = median_seconds(1, python)? * 1e3;
    let python_cached_ready_ms = median_seconds(5, python)? * 1e3;

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()?;
    let microseconds_a_row = |column: &dyn Generator, rows: usize, repeats| -> Result<f64> {
        let batch = batch(rows, Arc::new(Offline));
        let seconds = median_seconds(repeats, || {
            for result in runtime.block_on(column.generate(batch.clone())) {
                black_box(result?);
            }
            Ok(())
        })?;
        Ok(seconds * 1e6 / rows as f64)
    };
    let word_count = column("word-count", json!({"source": "text"}))?;
    let redact = column("redact", json!({"source": "text"}))?;
    let refine = json!({"source": "text", "model_alias": "writer", "instructions": "Reply."});
    let refine = column("refine", refine)?;
    Ok(SandboxFigures {
        python_first_ready_ms,
        python_cached_ready_ms,
        batch_row_us: microseconds_a_row(&*word_count, BATCH_ROWS, 101)?,
        cell_us: microseconds_a_row(&*word_count, 1, 2001)?,
        redact_batch_row_us: microseconds_a_row(&*redact, BATCH_ROWS, 21)?,
        waiting_cells: WAITING_CELLS,
        waiting_memory: runtime.block_on(memory_while_waiting(refine))?,
    })
}

async fn memory_while_waiting(column: Arc<dyn Generator>) -> Result<Memory> {
    let model = Arc::new(Silent {
        asked: Semaphore::new(0),
    });
    let batch = batch(WAITING_CELLS as usize, model.clone());
    let before = Memory::now()?;
    let mut cells = JoinSet::new();
    for index in 0..WAITING_CELLS as usize {
        let (column, cell) = (column.clone(), batch.subset([index]));
        cells.spawn(async move { column.generate(cell).await });
    }
    tokio::select! {
        _ = model.asked.acquire_many(WAITING_CELLS) => Ok(Memory::now()?.since(before)),
        ended = cells.join_next() => bail!("a cell ended instead of waiting: {ended:?}"),
    }
}

/// A model that counts its calls and never answers.
struct Silent {
    asked: Semaphore,
}

impl CallGateway for Silent {
    fn model(
        self: Arc<Self>,
        _: CallSite,
        _: &str,
        request: ModelRequest,
    ) -> BoxFuture<'static, Result<ModelReply, Failure>> {
        async move {
            let _held = request;
            self.asked.add_permits(1);
            std::future::pending().await
        }
        .boxed()
    }
}

fn batch(rows: usize, outside: Arc<dyn CallGateway>) -> Batch {
    let row = Map::from_iter([("text".into(), TEXT.into())]);
    Batch::of_samples("out", RunInfo::default(), &vec![row; rows], outside)
}

fn median_seconds(repeats: usize, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let timed = (0..repeats).map(|_| {
        let start = Instant::now();
        work().map(|()| start.elapsed())
    });
    let mut times = timed.collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(times[repeats / 2].as_secs_f64())
}

#[derive(Clone, Copy, Debug, Serialize)]
struct Memory {
    /// What the machine spends: each page once, and the page tables.
    physical_mb: f64,
    /// What `top` shows, which counts the plugin's shared data again for every instance.
    resident_set_mb: f64,
}

impl Memory {
    fn now() -> Result<Self> {
        Ok(Self {
            physical_mb: megabytes("smaps_rollup", "Pss:")? + megabytes("status", "VmPTE:")?,
            resident_set_mb: megabytes("status", "VmRSS:")?,
        })
    }

    fn since(self, before: Self) -> Self {
        Self {
            physical_mb: self.physical_mb - before.physical_mb,
            resident_set_mb: self.resident_set_mb - before.resident_set_mb,
        }
    }
}

fn megabytes(file: &str, key: &str) -> Result<f64> {
    let kilobytes = process::kilobytes(std::process::id(), file, key)?;
    Ok(kilobytes.with_context(|| format!("no {key} in {file}"))? / 1024.0)
}
