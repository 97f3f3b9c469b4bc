//! A guest's log, which its standard output and standard error join line by line.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use warpline_text::printable;
use wasmtime::Result;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use super::State;
use crate::contract::wit::diagnostics::{self as wit, Level};
use crate::halt::Halt;
use crate::limits::Limit;

/// Bytes charged to the log limit for each line, so that empty lines are bounded too.
const LINE_OVERHEAD: usize = 32;
const LAST_WORDS: usize = 1000;

/// Bytes charged to the run's limit for what the host prints around each line.
const PRINTED_OVERHEAD: usize = 128;

/// What is left of a plugin's allowance for a whole run.
pub(crate) struct RunLog {
    most_bytes: usize,
    bytes: AtomicUsize,
}

impl RunLog {
    pub(crate) fn new(most_bytes: usize) -> Self {
        Self {
            most_bytes,
            bytes: 0.into(),
        }
    }

    /// Whether a line of so many bytes is still printed. The first that is not is replaced by a warning.
    fn admits(&self, plugin: &str, bytes: usize) -> bool {
        let bytes = bytes + PRINTED_OVERHEAD;
        let before = self.bytes.fetch_add(bytes, Relaxed);
        let fits = before + bytes <= self.most_bytes;
        if !fits && before <= self.most_bytes {
            let limit = self.most_bytes >> 10;
            tracing::warn!(
                "plugin `{plugin}` has reached its limit `run_log_kb: {limit}`, so its further messages are left out"
            );
        }
        fits
    }
}

#[derive(Clone)]
pub(crate) struct Log(Arc<Mutex<Book>>);

struct Book {
    plugin: Arc<str>,
    run: Arc<RunLog>,
    row: Option<u64>,
    most_bytes: usize,
    bytes: usize,
    unfinished_line: Vec<u8>,
    last_words: Vec<u8>,
}

impl Log {
    pub(super) fn new(plugin: Arc<str>, most_bytes: usize, run: Arc<RunLog>) -> Self {
        Self(Arc::new(Mutex::new(Book {
            plugin,
            run,
            row: None,
            most_bytes,
            bytes: 0,
            unfinished_line: Vec::new(),
            last_words: Vec::new(),
        })))
    }

    pub(super) fn start_row(&self, number: u64) {
        let mut book = self.0.lock();
        book.end_line();
        book.row = Some(number);
        book.bytes = 0;
        book.last_words.clear();
    }

    /// The end of what the guest printed for its last row.
    pub(crate) fn last_words(&self) -> String {
        String::from_utf8_lossy(&self.0.lock().last_words).into()
    }
}

impl Book {
    fn count(&mut self, bytes: usize) -> Result<(), Halt> {
        self.bytes += bytes;
        match self.bytes > self.most_bytes {
            true => Err(Halt::Breach(Limit::Log)),
            false => Ok(()),
        }
    }

    fn print(&mut self, bytes: &[u8]) -> Result<(), Halt> {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.count(piece.len())?;
            self.unfinished_line.extend(piece);
            if piece.ends_with(b"\n") {
                self.count(LINE_OVERHEAD)?;
                self.end_line();
            }
        }
        self.last_words.extend(bytes);
        self.last_words
            .drain(..self.last_words.len().saturating_sub(LAST_WORDS));
        Ok(())
    }

    fn end_line(&mut self) {
        let line = mem::take(&mut self.unfinished_line);
        if !line.is_empty() {
            self.emit(Level::Info, String::from_utf8_lossy(&line).trim_end());
        }
    }

    fn emit(&self, level: Level, message: &str) {
        let (plugin, row) = (&*self.plugin, self.row);
        // Indented, so that a guest's line cannot pass for one of the host's.
        let message = printable(message).replace('\n', "\n  ");
        // A line that the user's filter hides takes none of the allowance.
        macro_rules! emit {
            ($level:ident) => {
                if tracing::enabled!(target: "plugin", tracing::Level::$level)
                    && self.run.admits(plugin, message.len())
                {
                    tracing::event!(target: "plugin", tracing::Level::$level, plugin, row, "{message}");
                }
            };
        }
        match level {
            Level::Debug => emit!(DEBUG),
            Level::Info => emit!(INFO),
            Level::Warn => emit!(WARN),
            Level::Error => emit!(ERROR),
        }
    }
}

impl Drop for Book {
    fn drop(&mut self) {
        self.end_line();
    }
}

impl wit::Host for State {
    fn log(&mut self, level: Level, message: String) -> Result<()> {
        let mut book = self.log.0.lock();
        book.count(message.len() + LINE_OVERHEAD)?;
        book.emit(level, &message);
        Ok(())
    }

    fn report_panic(&mut self, message: String, backtrace: Option<String>) -> Result<()> {
        Err(Halt::Panic { message, backtrace }.into())
    }
}

impl IsTerminal for Log {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Log {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// A stub: only WASI 0.3 asks for this stream, and it is not linked.
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}

impl OutputStream for Log {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        (self.0.lock().print(&bytes)).map_err(|halt| StreamError::Trap(halt.into()))
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 << 10)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Log {
    async fn ready(&mut self) {}
}
