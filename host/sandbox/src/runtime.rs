//! Wasmtime's engines, one per stack size. Only the default one has a pool, to save address space.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use wasmtime::component::Linker;
use wasmtime::{Config, Engine, PoolingAllocationConfig, WasmBacktraceDetails};

use crate::imports::{self, State};
use crate::limits::{Limits, MB};
use crate::memory::MOST_INSTANCES;

/// How long a guest computes before it lets other tasks have its thread.
const EPOCH: Duration = Duration::from_millis(10);

/// Extra stack for host calls, which run on the guest's stack, beyond what the guest may use.
const HOST_STACK: usize = 2 << 20;

/// A memory's first content is mapped and not copied up to this size, however much of it is zeros.
const LARGEST_IMAGE: u64 = 1024 * MB;

/// An engine, with the host's side of the contract.
pub(crate) struct Runtime {
    pub(crate) kind: EngineKind,
    pub(crate) linker: Linker<State>,
}

/// What decides the code that an engine compiles.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct EngineKind {
    stack: usize,
    is_pooled: bool,
}

impl Runtime {
    /// The one for guests with this much stack. Wasmtime sets that per engine.
    pub(crate) fn with_stack(stack: usize) -> wasmtime::Result<Arc<Self>> {
        static BY_STACK: Mutex<BTreeMap<usize, Arc<Runtime>>> = Mutex::new(BTreeMap::new());
        let mut runtimes = BY_STACK.lock();
        if let Some(runtime) = runtimes.get(&stack) {
            return Ok(runtime.clone());
        }
        let (kind, engine) = engine(stack)?;
        let linker = imports::linker(&engine)?;
        thread::Builder::new()
            .name("plugin-epoch".into())
            .spawn(move || {
                loop {
                    thread::sleep(EPOCH);
                    engine.increment_epoch();
                }
            })?;
        Ok(runtimes
            .entry(stack)
            .or_insert(Self { kind, linker }.into())
            .clone())
    }

    pub(crate) fn engine(&self) -> &Engine {
        self.linker.engine()
    }
}

impl EngineKind {
    /// All settings but the pool itself.
    pub(crate) fn config(self) -> Config {
        let mut config = Config::new();
        config
            .epoch_interruption(true)
            .max_wasm_stack(self.stack)
            .async_stack_size(self.stack + HOST_STACK)
            .memory_guaranteed_dense_image_size(LARGEST_IMAGE)
            // Deterministic floats give the same rows on any processor, as shards run on different machines.
            .relaxed_simd_deterministic(true)
            .cranelift_nan_canonicalization(true)
            .wasm_backtrace_max_frames(NonZeroUsize::new(40))
            .wasm_backtrace_details(WasmBacktraceDetails::Disable);
        if !self.is_pooled {
            config
                .memory_reservation(0)
                .memory_reservation_for_growth(16 * MB)
                .memory_guard_size(64 << 10);
        }
        config
    }
}

fn engine(stack: usize) -> wasmtime::Result<(EngineKind, Engine)> {
    if stack == Limits::DEFAULT.stack() {
        let kind = EngineKind {
            stack,
            is_pooled: true,
        };
        match Engine::new(kind.config().allocation_strategy(pool())) {
            Ok(engine) => return Ok((kind, engine)),
            // Go without a pool if it cannot be reserved, as under the `ulimit -v` that clusters set.
            Err(error) => tracing::debug!("plugin instances are not pooled: {error:#}"),
        }
    }
    let kind = EngineKind {
        stack,
        is_pooled: false,
    };
    Ok((kind, Engine::new(&kind.config())?))
}

fn pool() -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(MOST_INSTANCES)
        .total_memories(MOST_INSTANCES)
        .total_gc_heaps(MOST_INSTANCES)
        .total_stacks(MOST_INSTANCES)
        .total_tables(MOST_INSTANCES * 3)
        .total_core_instances(u32::MAX)
        .max_memories_per_module(4)
        .max_tables_per_module(8)
        .table_elements(200_000)
        .max_component_instance_size(16 << 20)
        .max_core_instance_size(16 << 20);
    pool
}
