//! Writing a row group's file as its rows come.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_select::concat::concat_batches;
use parquet::arrow::ArrowWriter;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use warpline_core::storage::{IoContext, Result};
use xxhash_rust::xxh3::Xxh3Default;

use super::{Content, Gaps, GroupFile, SEAL_KEY, Seal, into_io, read_footer};
use crate::Tally;
use crate::files::PartialFile;
use crate::metadata::FORMAT_VERSION;
use crate::table::Table;
use crate::view::View;

/// A part ends with the row that takes it to this size.
const PART_BYTES: usize = 16 << 20;

/// Parts are cut by their content alone, so the file's bytes do not depend on how the rows came.
#[derive(Debug)]
pub(crate) struct GroupFileWriter {
    file: PartialFile,
    /// It is set up by the first part.
    parquet: Option<ArrowWriter<Hashed>>,
    /// The rows of the next part.
    pending: Vec<RecordBatch>,
    pending_bytes: usize,
    rows: u64,
}

impl GroupFileWriter {
    /// `relative` is the finished file's place in the dataset's `folder`.
    pub(crate) fn create(folder: &Path, relative: &str) -> Result<Self> {
        Ok(Self {
            file: PartialFile::create(folder, relative)?,
            parquet: None,
            pending: Vec::new(),
            pending_bytes: 0,
            rows: 0,
        })
    }

    pub(crate) fn append(&mut self, table: &Table, rows: &RecordBatch) -> Result<()> {
        let (view, count) = (View::of_rows(&table.fields, rows), rows.num_rows());
        let mut start = 0;
        while start < count {
            if self.pending_bytes >= PART_BYTES {
                (self.write_part(table).map(drop).map_err(into_io))
                    .cannot("write", &self.file.target)?;
            }
            let is_full = |end| self.pending_bytes + view.bytes(start..end) >= PART_BYTES;
            let end = match is_full(count) {
                true => (start + 1..count)
                    .find(|&end| is_full(end))
                    .unwrap_or(count),
                false => count,
            };
            self.pending_bytes += view.bytes(start..end);
            self.pending.push(rows.slice(start, end - start));
            start = end;
        }
        Ok(())
    }

    /// The whole file, which takes its place once the [`PartialFile`] is committed.
    pub(crate) fn finish(
        mut self,
        table: &Table,
        gaps: Gaps,
        tally: Option<&Tally>,
    ) -> Result<(PartialFile, GroupFile)> {
        let content = self.seal(table, gaps, tally).map_err(into_io);
        let written = GroupFile {
            content: content.cannot("write", &self.file.target)?,
            rows: self.rows,
            gaps,
            tally: tally.cloned(),
            found_types: table.found.clone(),
        };
        Ok((self.file, written))
    }

    fn seal(
        &mut self,
        table: &Table,
        gaps: Gaps,
        tally: Option<&Tally>,
    ) -> Result<Content, ParquetError> {
        let rows = self.rows;
        let (last, parquet) = self.write_part(table)?;
        parquet.sync()?;
        let seal = Seal {
            format_version: FORMAT_VERSION,
            rows: rows + last.num_rows() as u64,
            gaps,
            tally: tally.cloned(),
            found_types: table.found.clone(),
            xxh3: parquet.inner().1.digest(),
            data_bytes: parquet.bytes_written() as u64,
        };
        let seal = KeyValue::new(SEAL_KEY.into(), serde_json::json!(seal).to_string());
        parquet.append_key_value_metadata(seal);
        parquet.finish()?;
        if last.num_rows() as u64 == self.rows {
            return Ok(Content::OnePart(last));
        }
        let file = File::open(&self.file.partial)?;
        let footer = read_footer(table, &file)?;
        Ok(Content::Parts(self.file.target.clone(), file, footer))
    }

    fn write_part(
        &mut self,
        table: &Table,
    ) -> Result<(RecordBatch, &mut ArrowWriter<Hashed>), ParquetError> {
        let part = concat_batches(&table.schema, &std::mem::take(&mut self.pending))?;
        self.pending_bytes = 0;
        self.rows += part.num_rows() as u64;
        let parquet = match self.parquet.take() {
            Some(parquet) => parquet,
            None => table.writer(
                Hashed(self.file.out.get_ref().try_clone()?, Box::default()),
                Some(&part),
            )?,
        };
        let parquet = self.parquet.insert(parquet);
        parquet.write(&part)?;
        parquet.flush().map(|()| (part, parquet))
    }
}

/// A file, and the hash of all that was written to it.
struct Hashed(File, Box<Xxh3Default>);

impl Write for Hashed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.0.write(bytes)?;
        self.1.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
