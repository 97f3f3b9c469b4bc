//! The whole dataset as one file, streamed batch by batch.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use parquet::errors::ParquetError;

use crate::error::{IoContext, Result};
use crate::files::{self, PartialFile};
use crate::metadata::{Metadata, Status};
use crate::table::Table;
use crate::view::{Values, View};
use crate::{groups, layout};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[non_exhaustive]
pub enum ExportFormat {
    Jsonl,
    Csv,
    /// CSV with a byte order mark, and an apostrophe before any text that could run as a formula.
    SpreadsheetCsv,
    Parquet,
}

/// Writes `NAME.FORMAT` in a dataset's folder, and returns its path.
pub fn export(folder: &Path, format: ExportFormat) -> Result<PathBuf> {
    let Metadata {
        dataset_name,
        status,
        recipe,
        ..
    } = Metadata::read(folder)?;
    layout::check_name("dataset", &dataset_name)?;
    let (table, grid) = (Table::main(&recipe.job.columns)?, recipe.grid());
    let groups = match status {
        Status::Complete => (0..grid.group_count()).collect(),
        Status::Running | Status::Stopped => groups::on_disk(folder, &grid)?,
    };
    let batches = groups
        .into_iter()
        .map(|group| table.read(folder, &grid.file_name(group)));

    let partial_files = folder.join(layout::PARTIAL);
    files::create_folder(&partial_files)?;
    let extension = match format {
        ExportFormat::SpreadsheetCsv => ExportFormat::Csv,
        other => other,
    };
    let mut file = PartialFile::create(folder, format!("{dataset_name}.{extension}"))?;
    match format {
        ExportFormat::Jsonl => write_jsonl(&table, batches, &mut file),
        ExportFormat::Csv => write_csv(&table, batches, false, &mut file),
        ExportFormat::SpreadsheetCsv => write_csv(&table, batches, true, &mut file),
        ExportFormat::Parquet => write_parquet(&table, batches, &mut file),
    }?;
    let path = file.target.clone();
    file.commit()?;
    // It stays if a killed run left its dropped rows there.
    let _ = fs::remove_dir(partial_files);
    Ok(path)
}

pub(crate) fn existing(folder: &Path, name: &str) -> impl Iterator<Item = PathBuf> {
    let is_plain = layout::check_name("dataset", name).is_ok();
    [
        ExportFormat::Jsonl,
        ExportFormat::Csv,
        ExportFormat::Parquet,
    ]
    .map(|format| folder.join(format!("{name}.{format}")))
    .into_iter()
    .filter(move |path| is_plain && path.exists())
}

pub(crate) fn remove_all(folder: &Path, name: &str) -> Result<()> {
    existing(folder, name).try_for_each(|path| files::remove_file(&path))
}

fn write_jsonl(
    table: &Table,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    file: &mut PartialFile,
) -> Result<()> {
    let mut text = Vec::new();
    for batch in batches {
        let batch = batch?;
        let rows = View::of_rows(&table.fields, &batch);
        text.clear();
        for row in 0..batch.num_rows() {
            serde_json::to_writer(&mut text, &rows.cell(row))
                .map_err(Into::into)
                .cannot("write", &file.target)?;
            text.push(b'\n');
        }
        file.write(&text)?;
    }
    Ok(())
}

fn write_csv(
    table: &Table,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    for_spreadsheet: bool,
    file: &mut PartialFile,
) -> Result<()> {
    if for_spreadsheet {
        file.write("\u{feff}".as_bytes())?;
    }
    let mut csv = Csv {
        writer: csv::Writer::from_writer(&mut file.out),
        for_spreadsheet,
    };
    csv.header(table).cannot("write", &file.target)?;
    for batch in batches {
        csv.rows(table, &batch?).cannot("write", &file.target)?;
    }
    csv.writer.flush().cannot("write", &file.target)
}

struct Csv<W: Write> {
    writer: csv::Writer<W>,
    for_spreadsheet: bool,
}

impl<W: Write> Csv<W> {
    fn header(&mut self, table: &Table) -> io::Result<()> {
        table
            .fields
            .iter()
            .try_for_each(|field| self.text(&field.name))?;
        Ok(self.writer.write_record(None::<&[u8]>)?)
    }

    fn rows(&mut self, table: &Table, batch: &RecordBatch) -> io::Result<()> {
        let rows = View::of_rows(&table.fields, batch);
        let mut scratch = Vec::new();
        for row in 0..batch.num_rows() {
            for (_, column) in rows.fields() {
                match &column.values {
                    _ if column.is_null(row) => self.writer.write_field(""),
                    Values::Text(texts) => self.text(texts.value(row)),
                    Values::Bool(values) => {
                        self.writer
                            .write_field(if values.value(row) { "True" } else { "False" })
                    }
                    _ => self.writer.write_field(column.plain(row, &mut scratch)?),
                }?;
            }
            self.writer.write_record(None::<&[u8]>)?;
        }
        Ok(())
    }

    fn text(&mut self, text: &str) -> csv::Result<()> {
        const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
        if self.for_spreadsheet
            && (text.starts_with(['\t', '\r']) || text.trim_start().starts_with(FORMULA_STARTS))
        {
            self.writer.write_field(format!("'{text}"))
        } else {
            self.writer.write_field(text)
        }
    }
}

fn write_parquet(
    table: &Table,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    file: &mut PartialFile,
) -> Result<()> {
    // The writer holds a row group in memory.
    const ROW_GROUP_BYTES: usize = 8 << 20;
    let mut writer = table
        .writer(&mut file.out)
        .map_err(into_io)
        .cannot("write", &file.target)?;
    for batch in batches {
        let mut written = writer.write(&batch?);
        if writer.memory_size() >= ROW_GROUP_BYTES {
            written = written.and_then(|()| writer.flush());
        }
        written.map_err(into_io).cannot("write", &file.target)?;
    }
    writer
        .close()
        .map(drop)
        .map_err(into_io)
        .cannot("write", &file.target)
}

fn into_io(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause
            .downcast()
            .map_or_else(io::Error::other, |cause| *cause),
        other => other.into(),
    }
}
