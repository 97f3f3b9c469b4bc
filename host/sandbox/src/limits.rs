use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warpline_core::Problem;

pub(crate) const KB: u64 = 1 << 10;
pub(crate) const MB: u64 = 1 << 20;

const MOST_STACK_KB: u32 = 64 << 10;
const MOST_SECONDS: f64 = 86_400.0;

/// What one plugin may use. A breach fails the cell.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    /// One instance's memory, with what the host holds for it.
    memory_mb: NonZeroU32,
    /// Processor time for one row.
    cpu_seconds: f64,
    /// Time for one row, less the time that it waits for calls. One HTTP request may take as long.
    wall_seconds: f64,
    stack_kb: NonZeroU32,
    /// One row's values as JSON, and any other one thing handed to the host.
    output_kb: NonZeroU32,
    /// Log messages, standard output and standard error, for one row.
    log_kb: u32,
    /// The same, for a whole run. What comes after that is left out.
    run_log_kb: u32,
    /// Model calls, tool calls and HTTP requests for one row, over all its tries.
    calls_per_row: u32,
    /// Requests, replies, files and streams that one instance holds at once.
    handles: NonZeroU32,
    /// The body of one HTTP response.
    response_kb: NonZeroU32,
    /// Memory for compiling the plugin. Unless set, it follows from the plugin's size.
    compile_memory_mb: Option<NonZeroU32>,
    /// Processor time for compiling the plugin. Unless set, it follows from the plugin's size.
    compile_seconds: Option<NonZeroU32>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct CompileLimits {
    pub(crate) memory_mb: u64,
    pub(crate) cpu_seconds: u64,
}

impl Limits {
    pub(crate) const DEFAULT: Self = Self {
        memory_mb: NonZeroU32::new(256).unwrap(),
        cpu_seconds: 10.0,
        wall_seconds: 60.0,
        stack_kb: NonZeroU32::new(1024).unwrap(),
        output_kb: NonZeroU32::new(4096).unwrap(),
        log_kb: 64,
        run_log_kb: 1024,
        calls_per_row: 64,
        handles: NonZeroU32::new(1000).unwrap(),
        response_kb: NonZeroU32::new(8192).unwrap(),
        compile_memory_mb: None,
        compile_seconds: None,
    };

    /// For an author's own source while it is built.
    pub(crate) const FOR_BUILDING: Self = Self {
        memory_mb: NonZeroU32::new(2048).unwrap(),
        cpu_seconds: 600.0,
        wall_seconds: 1200.0,
        log_kb: 1 << 20,
        output_kb: NonZeroU32::new(64 << 10).unwrap(),
        ..Self::DEFAULT
    };

    pub(crate) fn checked(self) -> Result<Self, Problem> {
        let times = [
            ("cpu_seconds", self.cpu_seconds),
            ("wall_seconds", self.wall_seconds),
        ];
        for (key, seconds) in times {
            if !(seconds > 0.0 && seconds <= MOST_SECONDS) {
                return Err(Problem::new(format!("{seconds:?} is out of range"))
                    .fix(format!("give more than 0 and at most {MOST_SECONDS}"))
                    .at(key));
            }
        }
        if self.stack_kb.get() > MOST_STACK_KB {
            return Err(Problem::new(format!("{} is out of range", self.stack_kb))
                .fix(format!("give at most {MOST_STACK_KB}"))
                .at("stack_kb"));
        }
        Ok(self)
    }

    pub(crate) fn memory(&self) -> u64 {
        u64::from(self.memory_mb.get()) * MB
    }

    pub(crate) fn cpu(&self) -> Duration {
        Duration::from_secs_f64(self.cpu_seconds)
    }

    pub(crate) fn wall(&self) -> Duration {
        Duration::from_secs_f64(self.wall_seconds)
    }

    pub(crate) fn stack(&self) -> usize {
        kilobytes(self.stack_kb.get())
    }

    pub(crate) fn output(&self) -> usize {
        kilobytes(self.output_kb.get())
    }

    pub(crate) fn log(&self) -> usize {
        kilobytes(self.log_kb)
    }

    pub(crate) fn run_log(&self) -> usize {
        kilobytes(self.run_log_kb)
    }

    /// For compiling so many `bytes` of WebAssembly.
    pub(crate) fn for_compiling(&self, bytes: u64) -> CompileLimits {
        // The compiler itself is that much slower when it is built without optimisation.
        let slowness = if cfg!(debug_assertions) { 20 } else { 1 };
        let stated = |limit: Option<NonZeroU32>| limit.map(|limit| limit.get().into());
        CompileLimits {
            memory_mb: stated(self.compile_memory_mb).unwrap_or((256 + 64 * bytes / MB).min(4096)),
            cpu_seconds: stated(self.compile_seconds)
                .unwrap_or((10 + 20 * bytes / MB).min(600) * slowness),
        }
    }

    pub(crate) fn calls_per_row(&self) -> u32 {
        self.calls_per_row
    }

    pub(crate) fn handles(&self) -> usize {
        self.handles.get() as usize
    }

    pub(crate) fn response(&self) -> usize {
        kilobytes(self.response_kb.get())
    }

    /// The limit as the job file sets it: `cpu_seconds: 10`.
    pub(crate) fn setting(&self, limit: Limit) -> String {
        match limit {
            Limit::Memory => format!("memory_mb: {}", self.memory_mb),
            Limit::Cpu => format!("cpu_seconds: {}", self.cpu_seconds),
            Limit::Wall => format!("wall_seconds: {}", self.wall_seconds),
            Limit::Stack => format!("stack_kb: {}", self.stack_kb),
            Limit::Output => format!("output_kb: {}", self.output_kb),
            Limit::Log => format!("log_kb: {}", self.log_kb),
            Limit::Calls => format!("calls_per_row: {}", self.calls_per_row),
            Limit::Handles => format!("handles: {}", self.handles),
            Limit::Response => format!("response_kb: {}", self.response_kb),
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self::DEFAULT
    }
}

fn kilobytes(count: u32) -> usize {
    (count as usize).saturating_mul(KB as usize)
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Limit {
    Memory,
    Cpu,
    Wall,
    Stack,
    Output,
    Log,
    Calls,
    Handles,
    Response,
}
