//! The Parquet file of one row group in one table, which is written and read in parts of bounded size.

mod outline;
mod writer;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use serde::{Deserialize, Serialize};
use warpline_core::storage::{IoContext, Result, StoreError, if_present};

pub(crate) use self::outline::Outline;
pub(crate) use self::writer::GroupFileWriter;
use crate::found_types::{FoundTypes, retype};
use crate::table::Table;
use crate::{Tally, files};

const SEAL_KEY: &str = "warpline";

/// In a file's footer. Parquet readers trust what they read, so it is checked first.
#[derive(Serialize, Deserialize)]
struct Seal {
    format_version: u32,
    rows: u64,
    #[serde(flatten)]
    gaps: Gaps,
    /// Of a job with steps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tally: Option<Tally>,
    /// The types in which it holds its untyped columns.
    #[serde(default, skip_serializing_if = "FoundTypes::is_empty")]
    found_types: FoundTypes,
    /// Of the file's first `data_bytes`.
    xxh3: u64,
    data_bytes: u64,
}

/// What a group's file does not hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Gaps {
    pub(crate) dropped_draws: u64,
    /// Roots that the run did not finish before it stopped.
    pub(crate) unfinished_rows: u64,
}

/// A file that is as it was written.
pub(crate) struct GroupFile {
    pub(crate) rows: u64,
    pub(crate) gaps: Gaps,
    pub(crate) tally: Option<Tally>,
    pub(crate) found_types: FoundTypes,
    content: Content,
}

enum Content {
    /// The usual file, whose one part is kept.
    OnePart(RecordBatch),
    /// Each of Parquet's own row groups is a part.
    Parts(PathBuf, File, ArrowReaderMetadata),
    /// A file of the first table, whose rows are wanted as the second's.
    Retyped(Box<(GroupFile, Table, Table)>),
}

impl GroupFile {
    /// `None` for a file that is missing, or not as it was written.
    pub(crate) fn find(table: &Table, dataset: &Path, file_name: &str) -> Result<Option<Self>> {
        let path = dataset.join(&table.folder).join(file_name);
        let Some(file) = if_present(File::open(&path)).cannot("read", &path)? else {
            return Ok(None);
        };
        if !table.has_untyped() {
            return Self::read(table, path, file);
        }
        let own = table.with_types(&found_types_in(&file))?;
        let found = Self::read(&own, path, file)?;
        Ok(found.map(|found| match own.fields == table.fields {
            true => found,
            false => Self {
                rows: found.rows,
                gaps: found.gaps,
                tally: found.tally.clone(),
                found_types: found.found_types.clone(),
                content: Content::Retyped((found, own, table.clone()).into()),
            },
        }))
    }

    /// The file with the table of its own types, which only reading its parts shows to be right.
    pub(crate) fn in_own_types(table: &Table, path: PathBuf, file: File) -> Result<(Table, Self)> {
        let own = table.with_types(&found_types_in(&file))?;
        let found = Self::unread(&own, path.clone(), file)?;
        Ok((own, found.ok_or_else(|| damaged(&path))?))
    }

    fn unread(table: &Table, path: PathBuf, file: File) -> Result<Option<Self>> {
        let Ok(footer) = read_footer(table, &file) else {
            return Ok(None);
        };
        let Some(Seal {
            rows,
            gaps,
            tally,
            found_types,
            ..
        }) = intact_seal(&path, footer.metadata())?
        else {
            return Ok(None);
        };
        Ok(Some(Self {
            rows,
            gaps,
            tally,
            found_types,
            content: match footer.metadata().num_row_groups() {
                0 => Content::OnePart(RecordBatch::new_empty(table.schema.clone())),
                _ => Content::Parts(path, file, footer),
            },
        }))
    }

    fn read(table: &Table, path: PathBuf, file: File) -> Result<Option<Self>> {
        let Some(mut found) = Self::unread(table, path, file)? else {
            return Ok(None);
        };
        // The seal cannot cover the footer, so only reading every part shows that it is right.
        let (mut read, mut last) = (0, None);
        for part in found.parts() {
            let Ok(part) = part else {
                return Ok(None);
            };
            read += part.num_rows() as u64;
            last = Some(part);
        }
        if let Some(only) = last.filter(|last| last.num_rows() as u64 == read) {
            found.content = Content::OnePart(only);
        }
        Ok((read == found.rows).then_some(found))
    }

    pub(crate) fn open(table: &Table, dataset: &Path, file_name: &str) -> Result<Self> {
        let path = || dataset.join(&table.folder).join(file_name);
        Self::find(table, dataset, file_name)?.ok_or_else(|| damaged(&path()))
    }

    /// Whether its file has other types than the table that it was opened with.
    pub(crate) fn is_retyped(&self) -> bool {
        matches!(self.content, Content::Retyped(_))
    }

    /// Its rows, in at least one part.
    pub(crate) fn parts(&self) -> impl ExactSizeIterator<Item = Result<RecordBatch>> {
        (0..self.part_count()).map(|index| self.part(index))
    }

    pub(crate) fn into_parts(self) -> impl Iterator<Item = Result<RecordBatch>> {
        (0..self.part_count()).map(move |index| self.part(index))
    }

    fn part_count(&self) -> usize {
        match &self.content {
            Content::OnePart(_) => 1,
            Content::Parts(.., footer) => footer.metadata().num_row_groups(),
            Content::Retyped(retyped) => retyped.0.part_count(),
        }
    }

    pub(crate) fn part(&self, index: usize) -> Result<RecordBatch> {
        let (path, file, footer) = match &self.content {
            Content::OnePart(rows) => return Ok(rows.clone()),
            Content::Parts(path, file, footer) => (path, file, footer),
            Content::Retyped(retyped) => {
                let (file, own, wanted) = &**retyped;
                return retype(&file.part(index)?, own, wanted);
            }
        };
        let read = || {
            let rows = footer.metadata().row_group(index).num_rows();
            ParquetRecordBatchReaderBuilder::new_with_metadata(file.try_clone()?, footer.clone())
                .with_row_groups(vec![index])
                .with_batch_size(rows.cast_unsigned().min(self.rows) as usize)
                .build()?
                .next()
                .ok_or(io::ErrorKind::UnexpectedEof)?
                .map_err(io::Error::other)
        };
        read().cannot("read", path)
    }
}

pub(crate) fn damaged(file: &Path) -> StoreError {
    StoreError::new(
        format!("{} is missing or damaged", file.display()),
        "run its job again with `-r always`, which writes it from the journal",
    )
}

fn read_footer(table: &Table, file: &File) -> Result<ArrowReaderMetadata, ParquetError> {
    ArrowReaderMetadata::load(
        file,
        ArrowReaderOptions::new().with_schema(table.schema.clone()),
    )
}

/// By its footer alone. A damaged file has none.
pub(crate) fn found_types_in(file: &File) -> FoundTypes {
    let footer = ParquetMetaDataReader::new().parse_and_finish(file).ok();
    (footer.as_ref().and_then(seal_of)).map_or_else(FoundTypes::default, |seal| seal.found_types)
}

/// Whether a file is as warpline wrote it, whatever its columns.
pub(crate) fn is_sealed(path: &Path) -> Result<bool> {
    match ParquetMetaDataReader::new().parse_and_finish(&File::open(path).cannot("read", path)?) {
        Ok(footer) => Ok(intact_seal(path, &footer)?.is_some()),
        Err(_) => Ok(false),
    }
}

/// How many roots a file has finished, by its footer alone. Without steps, those with a row count.
pub(crate) fn roots_in(footer: &ParquetMetaData) -> u64 {
    let rows = footer.file_metadata().num_rows().try_into().unwrap_or(0);
    seal_of(footer)
        .and_then(|seal| seal.tally)
        .map_or(rows, |tally| tally.roots)
}

fn seal_of(footer: &ParquetMetaData) -> Option<Seal> {
    let pair = footer
        .file_metadata()
        .key_value_metadata()?
        .iter()
        .find(|pair| pair.key == SEAL_KEY)?;
    serde_json::from_str(pair.value.as_ref()?).ok()
}

fn intact_seal(path: &Path, footer: &ParquetMetaData) -> Result<Option<Seal>> {
    let seal = seal_of(footer).filter(|seal| end_of_chunks(footer) == Some(seal.data_bytes));
    Ok(match seal {
        Some(seal) if files::checksum_of_start(path, seal.data_bytes)? == seal.xxh3 => Some(seal),
        _ => None,
    })
}

/// The seal cannot cover the footer that holds it, and the reader panics on a chunk that starts in the
/// wrong place. `None` unless each starts where the last one ended.
fn end_of_chunks(metadata: &ParquetMetaData) -> Option<u64> {
    const MAGIC_BYTES: i64 = 4;
    let mut chunks = metadata
        .row_groups()
        .iter()
        .flat_map(|group| group.columns());
    let end = chunks.try_fold(MAGIC_BYTES, |end, chunk| {
        let start = chunk
            .dictionary_page_offset()
            .unwrap_or(chunk.data_page_offset());
        (start == end).then(|| end.checked_add(chunk.compressed_size()))?
    })?;
    end.try_into().ok()
}

/// The disk's own error, if that is what stopped the Parquet writer.
pub(crate) fn into_io(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause
            .downcast()
            .map_or_else(io::Error::other, |cause| *cause),
        other => other.into(),
    }
}
