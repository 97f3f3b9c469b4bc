//! Compiling in a process of its own, which ends itself when it takes too much time or memory.
//!
//! A small component can be made to cost the compiler gigabytes, and a thread cannot be stopped.

use std::io::{self, Read, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::{self, Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;
use std::{env, thread};

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};
use wasmtime::Engine;

use crate::limits::{CompileLimits, Limits, MB};
use crate::runtime::{EngineKind, Runtime};

/// Tells a process that it is the compiler, and holds its [`Order`] as JSON.
const ORDER_VARIABLE: &str = "WARPLINE_COMPILER";
const OUT_OF_MEMORY: i32 = 71;
const OUT_OF_TIME: i32 = 72;
const LOOK_INTERVAL: Duration = Duration::from_millis(10);
/// Each thread holds a function's worth of memory, so the limit must not depend on a machine's cores.
const MOST_THREADS: usize = 8;

/// The program that serves as the compiler.
static PROGRAM: OnceLock<PathBuf> = OnceLock::new();

#[derive(Serialize, Deserialize)]
struct Order {
    engine: EngineKind,
    limits: CompileLimits,
}

pub(super) enum Fault {
    /// Wasmtime's words for what is wrong with the code.
    Invalid(String),
    /// The limit, as a job file would set it.
    Breach(String),
    /// The compiler's process did not start, or was killed.
    Lost(String),
}

/// Lets this program compile plugins in a second copy of itself, within limits on time and memory.
///
/// Call it first in `main`. In that copy it compiles, and does not return.
pub fn confine_compiling() {
    let Ok(order) = env::var(ORDER_VARIABLE) else {
        let _ = env::current_exe().map(|program| PROGRAM.set(program));
        return;
    };
    if let Err(error) = serve(&order) {
        let _ = write!(io::stderr(), "{error:#}");
        process::exit(1);
    }
    process::exit(0);
}

/// The machine code of each of these modules and components.
pub(super) fn run(
    runtime: &Runtime,
    units: &[&[u8]],
    limits: &Limits,
) -> Result<Vec<Vec<u8>>, Fault> {
    let Some(program) = PROGRAM.get() else {
        let compiled = units.iter().map(|wasm| compile(runtime.engine(), wasm));
        return (compiled.collect::<Result<_, _>>())
            .map_err(|error| Fault::Invalid(format!("{error:#}")));
    };
    let order = Order {
        engine: runtime.kind,
        limits: limits.for_compiling(units.iter().map(|wasm| wasm.len() as u64).sum()),
    };
    let lost = |error: io::Error| Fault::Lost(error.to_string());
    let threads = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let mut child = Command::new(program)
        .env(ORDER_VARIABLE, serde_json::json!(order).to_string())
        .env("RAYON_NUM_THREADS", threads.min(MOST_THREADS).to_string())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(lost)?;
    // It reads all before it writes. If it ends early, its status says why.
    if let Some(mut input) = child.stdin.take() {
        let _ = units
            .iter()
            .try_for_each(|wasm| write_frame(&mut input, wasm));
    }
    let output = child.wait_with_output().map_err(lost)?;
    let CompileLimits {
        memory_mb,
        cpu_seconds,
    } = order.limits;
    match output.status.code() {
        Some(0) => (frames(&output.stdout).filter(|frames| frames.len() == units.len()))
            .map(|frames| frames.into_iter().map(Vec::from).collect())
            .ok_or_else(|| Fault::Lost("its output is cut off".into())),
        Some(1) => Err(Fault::Invalid(
            String::from_utf8_lossy(&output.stderr).into(),
        )),
        Some(OUT_OF_MEMORY) => Err(Fault::Breach(format!("compile_memory_mb: {memory_mb}"))),
        Some(OUT_OF_TIME) => Err(Fault::Breach(format!("compile_seconds: {cpu_seconds}"))),
        _ => Err(Fault::Lost(output.status.to_string())),
    }
}

fn compile(engine: &Engine, wasm: &[u8]) -> wasmtime::Result<Vec<u8>> {
    match wasmparser::Parser::is_core_wasm(wasm) {
        true => engine.precompile_module(wasm),
        false => engine.precompile_component(wasm),
    }
}

fn serve(order: &str) -> wasmtime::Result<()> {
    let Order { engine, limits } = serde_json::from_str(order)?;
    thread::Builder::new().spawn(move || watch(limits))?;
    let (engine, mut input) = (Engine::new(&engine.config())?, Vec::new());
    io::stdin().read_to_end(&mut input)?;
    let mut output = io::stdout().lock();
    for wasm in frames(&input).ok_or_else(|| wasmtime::format_err!("the input is cut off"))? {
        write_frame(&mut output, &compile(&engine, wasm)?)?;
    }
    Ok(output.flush()?)
}

fn watch(limits: CompileLimits) {
    let mut system = System::new().ok().zip(sysinfo::get_current_pid().ok());
    loop {
        let bytes = system.as_mut().and_then(|(system, me)| {
            let memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
            system.refresh_processes_specifics(ProcessesToUpdate::Some(&[*me]), false, memory);
            Some(system.process(*me)?.memory())
        });
        if bytes > Some(limits.memory_mb * MB) {
            process::exit(OUT_OF_MEMORY);
        }
        let cpu = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
        if cpu.as_secs() >= limits.cpu_seconds {
            process::exit(OUT_OF_TIME);
        }
        thread::sleep(LOOK_INTERVAL);
    }
}

fn write_frame(output: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    output.write_all(&bytes.len().to_le_bytes())?;
    output.write_all(bytes)
}

fn frames(mut bytes: &[u8]) -> Option<Vec<&[u8]>> {
    let mut frames = Vec::new();
    while let Some((size, rest)) = bytes.split_first_chunk() {
        let frame;
        (frame, bytes) = rest.split_at_checked(usize::from_le_bytes(*size))?;
        frames.push(frame);
    }
    Some(frames)
}
