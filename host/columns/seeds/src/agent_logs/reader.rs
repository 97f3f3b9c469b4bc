//! Turns each log of a folder into a row or a warning.

use std::fs::File;
use std::path::Path;

use encoding_rs::Encoding;
use warpline_core::Problem;

use super::format::{FileKind, Format};
use super::index::Index;
use super::log::Log;
use super::session::{Row, Session};
use super::warnings::{Outcome, Warnings};
use super::{atif, claude_code, codex, hermes, pi};
use crate::builder::TableBuilder;
use crate::encoding::read_failed;
use crate::formats::size_of_file;

pub(crate) struct LogReader<'a> {
    format: Format,
    root: &'a Path,
    encoding: &'static Encoding,
    index: Index,
    warnings: Warnings,
}

impl<'a> LogReader<'a> {
    pub(crate) fn new(format: Format, root: &'a Path, encoding: &'static Encoding) -> Self {
        Self {
            format,
            root,
            encoding,
            index: Index::default(),
            warnings: Warnings::default(),
        }
    }

    /// Reads a file that has the format's [index name](Format::index_name).
    pub(crate) fn read_index(&mut self, path: &Path) -> Result<(), Problem> {
        let entries = (File::open(path).map_err(read_failed))
            .and_then(|file| Log::read(path, file, self.encoding)?.object())
            .and_then(|index| match self.format {
                Format::HermesAgent => Ok(hermes::index_entries(&index)),
                _ => claude_code::index_entries(&index),
            });
        match entries {
            Ok(entries) => return self.index.extend(entries),
            Err(fault) => self.warnings.add(Outcome::FaultyIndex, path, &fault.cause),
        }
        Ok(())
    }

    pub(crate) fn read_log(
        &mut self,
        path: &Path,
        table: &mut TableBuilder,
    ) -> Result<(), Problem> {
        match (self.format).kind_of(path.strip_prefix(self.root).unwrap_or(path)) {
            FileKind::Log => return self.add_log(path, table),
            FileKind::Companion => {}
            FileKind::Other => {
                let cause = format!("`{}` logs have other names", self.format.name());
                self.warnings.add(Outcome::NoLog, path, &cause);
            }
        }
        Ok(())
    }

    /// Hands over the warnings, or refuses a folder that gave no row.
    pub(crate) fn finish(self, table: &mut TableBuilder) -> Result<(), Problem> {
        let mut warnings = self.warnings.into_lines();
        if !table.is_empty() {
            warnings.for_each(|warning| table.warn_of_seed(Some(warning)));
            return Ok(());
        }
        let (root, name) = (self.root.display(), self.format.name());
        let first = (warnings.next()).map_or_else(String::new, |warning| format!(": {warning}"));
        Err(Problem::new(format!(
            "{root} has no `{name}` log that can be read{first}"
        ))
        .fix("check `format`, `path` and `file_pattern`"))
    }

    fn add_log(&mut self, path: &Path, table: &mut TableBuilder) -> Result<(), Problem> {
        let file = File::open(path).map_err(|error| {
            read_failed(error).fix("make it readable, or leave it out with `file_pattern`")
        })?;
        table.count_input(size_of_file(&file)?);
        match self.row_of(path, file) {
            Ok((row, None)) => row.push(table),
            Ok((row, Some(gap))) => {
                self.warnings.add(Outcome::Gap, path, &gap);
                row.push(table)
            }
            Err(fault) => {
                self.warnings.add(Outcome::FaultyLog, path, &fault.cause);
                Ok(())
            }
        }
    }

    /// The log's row, and what the row lacks.
    fn row_of(&self, path: &Path, file: File) -> Result<(Row, Option<String>), Problem> {
        let log = Log::read(path, file, self.encoding)?;
        let session = self.session_of(&log)?;
        if session.messages.is_empty() {
            log.note_gap("it has no messages".into());
        }
        Ok((session.into_row(self.format, path)?, log.into_gaps()))
    }

    fn session_of(&self, log: &Log) -> Result<Session, Problem> {
        match self.format {
            Format::Atif => atif::session(log),
            Format::ClaudeCode => claude_code::session(log, &self.index),
            Format::Codex => codex::session(log),
            Format::HermesAgent => hermes::session(log, &self.index),
            Format::PiCodingAgent => pi::session(log),
        }
    }
}
