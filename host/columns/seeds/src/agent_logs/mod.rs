//! The logs that agents keep of their sessions, read into the columns that Data Designer gives them.
//!
//! A folder of logs is written by another program, which may still be running. So a faulty log is
//! left out with a warning, and the others are read.

mod atif;
mod claude_code;
mod codex;
mod fields;
mod format;
mod hermes;
mod index;
mod log;
mod message;
mod pi;
mod python;
mod reader;
mod session;
mod times;
mod warnings;

pub(crate) use format::Format;
pub(crate) use reader::LogReader;
