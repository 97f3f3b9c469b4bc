//! The readers of seed files.

mod delimited;
mod grid;
mod json;
mod nan;
pub(crate) mod parquet;
mod xlsx;

use std::fs::File;
use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use warpline_core::Problem;

use crate::table::TableBuilder;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    /// With the separator that the extension suggests.
    Delimited(u8),
    Json,
    JsonLines,
    Parquet,
    Xlsx,
}

impl Format {
    /// The one format of all the `files`, by their extensions.
    pub(crate) fn of_all(files: &[impl AsRef<str>]) -> Result<Self, Problem> {
        let mut files = files.iter().map(AsRef::as_ref);
        let first = files.next().unwrap_or_default();
        let format = Self::of(first)?;
        let is_alike = |file: &str| match (format, Self::of(file)) {
            (Self::Json | Self::JsonLines, Ok(Self::Json | Self::JsonLines)) => true,
            (_, other) => other == Ok(format),
        };
        match files.find(|file| !is_alike(file)) {
            None => Ok(format),
            Some(other) => Err(Problem::new(format!(
                "{first} and {other} are different kinds of file"
            ))
            .fix("end the wildcard with one extension, such as `*.csv`")),
        }
    }

    fn of(file: &str) -> Result<Self, Problem> {
        let extension = file.rsplit_once('.').map_or("", |(_, extension)| extension);
        match extension.to_ascii_lowercase().as_str() {
            "csv" => Ok(Self::Delimited(b',')),
            "tsv" => Ok(Self::Delimited(b'\t')),
            "json" => Ok(Self::Json),
            "jsonl" | "ndjson" => Ok(Self::JsonLines),
            "parquet" => Ok(Self::Parquet),
            "xlsx" | "xlsm" => Ok(Self::Xlsx),
            _ => Err(
                Problem::new(format!("{file} is not a kind of file that a seed can be"))
                    .fix("save it as .csv, .tsv, .json, .jsonl, .parquet or .xlsx, uncompressed"),
            ),
        }
    }

    pub(crate) fn read(
        self,
        file: File,
        sheet: Option<&str>,
        table: &mut TableBuilder,
    ) -> Result<(), Problem> {
        match self {
            Self::Delimited(separator) => delimited::read(as_utf8(file), separator, table),
            Self::Json | Self::JsonLines => json::read(as_utf8(file), self, table),
            Self::Parquet => parquet::read(file, table, |_| true, |_, _| true),
            Self::Xlsx => xlsx::read(file, sheet, table),
        }
    }
}

/// Follows a byte order mark. Invalid UTF-8 passes through, so that a reader can name its line.
fn as_utf8(file: File) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(file)
}

fn read_failed(error: io::Error) -> Problem {
    Problem::new(format!("cannot read it: {error}"))
}
