//! The folder of an `export` processor: a file for each split, and a dataset card.

mod card;
mod receipt;

use std::path::{Path, PathBuf};

use arrow_array::cast::AsArray;
use arrow_array::{RecordBatch, UInt64Array};
use arrow_select::take::take;
use warpline_core::storage::{Result, StoreError};
use warpline_core::{DataType, EXPORT_SPLIT, EXPORT_TOOLS, Field, StoredColumn};

use self::card::{Card, Feature};
pub(crate) use self::receipt::retire_all;
use super::{Batches, ExportFormat, write_rows};
use crate::files::PartialFile;
use crate::layout;
use crate::table::Table;
use crate::typing::{self, Typing};

/// Typed rows can be far larger than their JSON, so only so many are held at once.
const MOST_ROWS_AT_ONCE: usize = 1024;

/// The folder that an `export` processor wrote.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ExportFolder {
    pub path: PathBuf,
    /// Each split's name and rows. One without rows has no file, since `datasets` could not load it.
    pub splits: Vec<(String, u64)>,
}

/// An `export` processor's stored rows.
pub(super) struct Stored<'a> {
    name: &'a str,
    table: &'a Table,
    /// Those of the table, less the last, which holds the split.
    columns: Vec<&'a StoredColumn>,
    splits: &'a [Field],
}

/// What all the rows of all splits show of one column.
struct Survey {
    typing: Typing,
    nulls: usize,
}

impl<'a> Stored<'a> {
    /// `None` for a processor of another type.
    pub(super) fn find(name: &'a str, table: &'a Table, all: &'a [StoredColumn]) -> Option<Self> {
        let mut columns = Vec::from_iter(table.positions.iter().map(|&position| &all[position]));
        let last = columns.pop()?;
        match &last.field.data_type {
            DataType::Object(splits) if last.column_type == EXPORT_SPLIT => Some(Self {
                name,
                table,
                columns,
                splits,
            }),
            _ => None,
        }
    }

    /// Writes the folder anew, in the format that it has unless another is given. Returns it, and how many cells were guarded.
    pub(super) fn write(
        &self,
        batches: &Batches<'_>,
        format: Option<ExportFormat>,
        notices: &mut Vec<String>,
    ) -> Result<(ExportFolder, u64)> {
        let place = Path::new(layout::EXPORTS).join(self.name);
        let path = batches.folder.join(&place);
        let format = format
            .or_else(|| receipt::format_of(&path))
            .unwrap_or(ExportFormat::Parquet);
        let (surveys, rows) = self.survey(batches)?;
        let total = rows.iter().sum::<u64>();
        let (mut written, mut features) = (Vec::new(), Vec::new());
        for (index, (column, survey)) in self.columns.iter().zip(&surveys).enumerate() {
            if column.column_type == EXPORT_TOOLS && survey.nulls as u64 == total {
                continue;
            }
            let settled = Field::new(&column.field.name, survey.typing.data_type());
            let is_nested = matches!(settled.data_type, DataType::List(_) | DataType::Object(_));
            // As JSON text, an object keeps just the fields that it has.
            let keeps_json = match format {
                ExportFormat::Parquet => false,
                ExportFormat::Jsonl => true,
                ExportFormat::Csv | ExportFormat::RawCsv => is_nested,
            };
            let field = if keeps_json { &column.field } else { &settled };
            written.push((index, field.clone()));
            features.push(Feature {
                field: settled,
                has_nulls: survey.nulls > 0,
            });
        }
        let table = Table::of_fields(written.iter().map(|(_, field)| field.clone()).collect())?;

        let mut card = Card {
            name: self.name,
            format,
            features,
            splits: Vec::new(),
            is_finished: batches.is_finished,
        };
        let (mut files, mut guarded_cells) = (Vec::new(), 0);
        for (split, Field { name, .. }) in self.splits.iter().enumerate() {
            if rows[split] == 0 {
                continue;
            }
            layout::check_name("split", name)?;
            let file_name = format!("{name}.{}", format.extension());
            let mut file = PartialFile::create(batches.folder, place.join(&file_name))?;
            let parts = self.pieces(batches, split).map(|piece| {
                piece.and_then(|(part, rows)| self.retype(&part, rows, &written, &table))
            });
            guarded_cells += write_rows(format, &table, parts, &mut file)?;
            let checksum = receipt::checksum(&mut file)?;
            card.splits.push(card::Split {
                name,
                file_name,
                rows: rows[split],
                checksum,
            });
            files.push((file, checksum));
        }
        let mut readme = PartialFile::create(batches.folder, place.join("README.md"))?;
        readme.write(card.to_string().as_bytes())?;
        let checksum = receipt::checksum(&mut readme)?;
        files.push((readme, checksum));

        receipt::replace(&path, format, files, notices)?;
        let names = self.splits.iter().map(|split| split.name.clone());
        let splits = names.zip(rows).collect();
        Ok((ExportFolder { path, splits }, guarded_cells))
    }

    /// Also counts each split's rows.
    fn survey(&self, batches: &Batches<'_>) -> Result<(Vec<Survey>, Vec<u64>)> {
        let mut surveys = Vec::from_iter(self.columns.iter().map(|column| Survey {
            typing: Typing::new(&column.field.data_type),
            nulls: 0,
        }));
        let mut rows = vec![0; self.splits.len()];
        for part in batches.parts(self.table) {
            let part = part?;
            for (survey, cells) in surveys.iter_mut().zip(part.columns()) {
                survey.typing.observe(cells);
                survey.nulls += cells.null_count();
            }
            for (split, rows) in rows.iter_mut().enumerate() {
                *rows += rows_of(&part, split).len() as u64;
            }
        }
        Ok((surveys, rows))
    }

    /// The rows of the split at this position, a few at a time, each with the part that holds them.
    fn pieces(
        &self,
        batches: &Batches<'_>,
        split: usize,
    ) -> impl Iterator<Item = Result<(RecordBatch, Vec<u64>)>> {
        batches.parts(self.table).flat_map(move |part| match part {
            Ok(part) => (rows_of(&part, split).chunks(MOST_ROWS_AT_ONCE))
                .map(|rows| Ok((part.clone(), rows.to_vec())))
                .collect(),
            Err(error) => vec![Err(error)],
        })
    }

    /// These `rows` of a stored part, as rows of `table`. `written` has each of its fields, after that
    /// field's index in the part.
    fn retype(
        &self,
        part: &RecordBatch,
        rows: Vec<u64>,
        written: &[(usize, Field)],
        table: &Table,
    ) -> Result<RecordBatch> {
        let rows = UInt64Array::from(rows);
        let columns = written.iter().map(|(index, field)| {
            let stored = &self.columns[*index].field.data_type;
            let cells = take(part.column(*index), &rows, None)?;
            typing::convert(&cells, stored, &field.data_type)
        });
        (columns.collect::<Result<_, _>>())
            .and_then(|columns| RecordBatch::try_new(table.schema.clone(), columns))
            .map_err(|error| StoreError::bug(format!("cannot export `{}`: {error}", self.name)))
    }
}

/// The rows of `part` that belong to the split at this position.
fn rows_of(part: &RecordBatch, split: usize) -> Vec<u64> {
    let flags = part.column(part.num_columns() - 1).as_struct();
    let flags = flags.column(split).as_boolean().iter();
    let members = (0..).zip(flags).filter(|(_, flag)| *flag == Some(true));
    members.map(|(row, _)| row).collect()
}
