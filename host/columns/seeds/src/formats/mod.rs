//! The readers of seed files.

mod delimited;
mod grid;
mod header;
mod json;
mod json_layouts;
pub(crate) mod nan;
mod number_format;
mod panics;
pub(crate) mod parquet;
mod totals;
mod unpack;
mod xlsx;

use std::fs::File;

use encoding_rs::Encoding;
use warpline_core::Problem;

use crate::builder::TableBuilder;
use crate::encoding::{Decoded, encoding_named, read_failed};
use unpack::Compression;

/// Reads each of a seed's files, as the source's keys say.
pub(crate) struct FileReader<'a> {
    format: Format,
    is_one_file: bool,
    sheet: Option<&'a str>,
    encoding: &'static Encoding,
    quoting: Option<bool>,
}

impl<'a> FileReader<'a> {
    pub(crate) fn new(
        files: &[String],
        sheet: Option<&'a str>,
        encoding: Option<&str>,
        quoting: Option<bool>,
    ) -> Result<Self, Problem> {
        let format = Format::of_all(files).map_err(|problem| problem.at("path"))?;
        if sheet.is_some() && format != Format::Xlsx {
            return Err(Problem::new("only an xlsx file has sheets")
                .fix("remove `sheet`")
                .at("sheet"));
        }
        Ok(Self {
            format,
            is_one_file: files.len() == 1,
            sheet,
            encoding: encoding_named(encoding)?,
            quoting,
        })
    }

    /// Reads the file that `table` has been told the name of.
    pub(crate) fn read(&self, file: File, table: &mut TableBuilder) -> Result<(), Problem> {
        table.count_input(size_of_file(&file)?);
        let file = match Compression::of(table.file()) {
            (_, Some(compression)) => compression.unpack(file)?,
            (_, None) => file,
        };
        let text = |file| Decoded::new(file, self.encoding);
        match self.format {
            Format::Delimited(separator) => {
                delimited::read(text(file), separator, self.quoting, table)
            }
            Format::Json => json::read(
                text(file),
                json::Whole::Table {
                    is_alone: self.is_one_file,
                },
                table,
            ),
            Format::JsonLines => json::read(text(file), json::Whole::Record, table),
            Format::Parquet => parquet::read(file, table, |_| true, |_, _| true),
            Format::Xlsx => xlsx::read(file, self.sheet, table),
        }
    }
}

pub(crate) fn size_of_file(file: &File) -> Result<u64, Problem> {
    Ok(file.metadata().map_err(read_failed)?.len())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    /// With the separator that the extension suggests.
    Delimited(u8),
    Json,
    JsonLines,
    Parquet,
    Xlsx,
}

impl Format {
    /// The one format of all the `files`, by their extensions.
    fn of_all(files: &[String]) -> Result<Self, Problem> {
        let mut files = files.iter().map(String::as_str);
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
        let (unpacked, _) = Compression::of(file);
        let extension = unpacked
            .rsplit_once('.')
            .map_or("", |(_, extension)| extension);
        match extension.to_ascii_lowercase().as_str() {
            "csv" => Ok(Self::Delimited(b',')),
            "tsv" => Ok(Self::Delimited(b'\t')),
            "json" => Ok(Self::Json),
            "jsonl" | "ndjson" => Ok(Self::JsonLines),
            "parquet" => Ok(Self::Parquet),
            "xlsx" | "xlsm" => Ok(Self::Xlsx),
            _ => Err(
                Problem::new(format!("{file} is not a kind of file that a seed can be"))
                    .fix("save it as .csv, .tsv, .json, .jsonl, .parquet or .xlsx, uncompressed or as .gz or .zst"),
            ),
        }
    }
}
