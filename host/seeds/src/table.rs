use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use indexmap::IndexMap;
use serde_json::Value;
use warpline_core::{Field, Problem, excerpt};
use xxhash_rust::xxh3::Xxh3Default;

use crate::formats::parquet;
use crate::json_cells::{self, Shape};
use crate::sources::{locate, unreadable};
use crate::spool::Spool;
use crate::text_cells::{Reading, TextEvidence};

const MOST_COLUMNS: usize = 20_000;
pub(crate) const MOST_ROW_BYTES: usize = 256 << 20;

pub(crate) fn row_too_long() -> Problem {
    Problem::new(format!(
        "the row is larger than the limit of {} MiB",
        MOST_ROW_BYTES >> 20
    ))
    .fix("split it or leave it out")
}

/// Typed rows, any of which can be fetched alone. Its memory does not grow with them.
#[derive(Debug)]
pub struct Table {
    columns: Vec<(Field, Decoder)>,
    spool: Spool,
    fingerprint: String,
}

/// How a column's spooled text becomes values.
#[derive(Clone, Copy, Debug)]
enum Decoder {
    Text(Reading),
    Json,
}

impl Table {
    /// Reads the `wanted` columns of a Parquet file, and the rows whose every cell passes `keep`,
    /// which gets the column's name and the cell as JSON text.
    ///
    /// A relative `path` is tried from the working directory, then from `job_folder`.
    pub fn from_parquet(
        path: &Path,
        job_folder: &Path,
        wanted: impl Fn(&str) -> bool,
        keep: impl Fn(&str, &str) -> bool,
    ) -> Result<Self, Problem> {
        let path = locate(path, job_folder)?;
        let file = File::open(&path).map_err(|error| unreadable(&path, &error))?;
        let mut builder = TableBuilder::default();
        builder.read_file(path.display().to_string(), |builder| {
            parquet::read(file, builder, wanted, keep)
        })?;
        Ok(builder.finish(&mut Vec::new()))
    }

    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.columns.iter().map(|(field, _)| field)
    }

    pub fn rows(&self) -> u64 {
        self.spool.len()
    }

    /// Hands `each` the values of every row in `rows`, in the order of [`Table::fields`].
    ///
    /// # Panics
    /// If `rows` reaches past the table's end.
    pub fn read<Row: FromIterator<Value>>(
        &self,
        rows: Range<u64>,
        mut each: impl FnMut(Row),
    ) -> io::Result<()> {
        self.spool.read(rows, |record| {
            let mut cells = cells(record).peekable();
            let values = self
                .columns
                .iter()
                .enumerate()
                .map(|(index, (field, decoder))| {
                    let Some((_, bytes)) = cells.next_if(|(column, _)| *column == index) else {
                        return Ok(Value::Null);
                    };
                    let text = str::from_utf8(bytes).map_err(io::Error::other)?;
                    match decoder {
                        Decoder::Text(reading) => Ok(reading.parse(text).unwrap_or_default()),
                        Decoder::Json => Ok(json_cells::value(text, &field.data_type)?),
                    }
                });
            each(values.collect::<io::Result<Row>>()?);
            Ok(())
        })
    }

    pub(crate) fn fingerprint(&self) -> &str {
        &self.fingerprint
    }
}

/// A record holds its cells that are not null, by rising column: the column, the length, the text.
fn cells(mut record: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    std::iter::from_fn(move || {
        let (column, rest) = record.split_first_chunk()?;
        let (length, rest) = rest.split_first_chunk()?;
        let text;
        (text, record) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        Some((usize::from(u16::from_le_bytes(*column)), text))
    })
}

/// What a column's cells have shown of its type so far.
pub(crate) enum Evidence {
    Text(TextEvidence),
    Json(Shape),
}

#[derive(Default)]
pub(crate) struct TableBuilder {
    columns: IndexMap<String, Evidence>,
    /// The first file that had a header, and its names.
    first_header: Option<(String, Vec<String>)>,
    spool: Spool,
    hash: Xxh3Default,
    record: Vec<u8>,
    file: String,
    warnings: Vec<String>,
}

impl TableBuilder {
    /// Runs `read`, and puts the file's name in its problem and its warnings.
    pub(crate) fn read_file(
        &mut self,
        name: String,
        read: impl FnOnce(&mut Self) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        self.file = name;
        read(self).map_err(|problem| within(&self.file, problem))
    }

    pub(crate) fn file(&self) -> &str {
        &self.file
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.spool.len() == 0 || self.columns.is_empty()
    }

    pub(crate) fn warn(&mut self, warning: &str) {
        self.warnings.push(format!("{}: {warning}", self.file));
    }

    /// Adds a warning that is about no one file.
    pub(crate) fn warn_of_seed(&mut self, warning: Option<String>) {
        self.warnings.extend(warning);
    }

    /// Checks that every file with a header has the same columns, in any order.
    pub(crate) fn expect_header(&mut self, mut names: Vec<String>) -> Result<(), Problem> {
        names.sort_unstable();
        let (first_file, first) = self
            .first_header
            .get_or_insert_with(|| (self.file.clone(), names.clone()));
        let only_in = |one: &[String], other: &[String]| {
            one.iter()
                .find(|name| other.binary_search(name).is_err())
                .map(|name| excerpt(name, 60))
        };
        let cause = match (only_in(first, &names), only_in(&names, first)) {
            (Some(name), _) => format!("it lacks the column `{name}`, which {first_file} has"),
            (None, Some(name)) => format!("it has the column `{name}`, which {first_file} lacks"),
            (None, None) => return Ok(()),
        };
        Err(Problem::new(cause).fix("give all files the same columns, or narrow the wildcard"))
    }

    /// The index of the column `name`, which is added if it is new.
    pub(crate) fn column(
        &mut self,
        name: &str,
        new: impl FnOnce() -> Evidence,
    ) -> Result<usize, Problem> {
        if let Some(index) = self.columns.get_index_of(name) {
            return Ok(index);
        }
        if self.columns.len() == MOST_COLUMNS {
            return Err(Problem::new(format!(
                "there are more columns than the limit of {MOST_COLUMNS}"
            ))
            .fix("keep only those that the job uses"));
        }
        Ok(self.columns.insert_full(name.into(), new()).0)
    }

    /// Adds a row of plain text. `line` is its place in the file, for warnings.
    pub(crate) fn push_text(
        &mut self,
        line: u64,
        cells: &mut [(usize, &str)],
    ) -> Result<(), Problem> {
        for (column, text) in cells.iter() {
            if let Evidence::Text(evidence) = &mut self.columns[*column] {
                evidence.observe(text, || format!("{}: line {line}", self.file));
            }
        }
        self.push(cells)
    }

    /// Adds a row whose cells are JSON text.
    pub(crate) fn push_json(&mut self, cells: &mut [(usize, &str)]) -> Result<(), Problem> {
        for (column, json) in cells.iter() {
            self.widen(*column, Shape::of(json)?);
        }
        self.push(cells)
    }

    pub(crate) fn widen(&mut self, column: usize, shape: Shape) {
        if let Evidence::Json(known) = &mut self.columns[column] {
            known.widen(shape);
        }
    }

    pub(crate) fn keep_as_text(&mut self, column: usize) {
        if let Evidence::Text(evidence) = &mut self.columns[column] {
            evidence.keep_as_text();
        }
    }

    fn push(&mut self, cells: &mut [(usize, &str)]) -> Result<(), Problem> {
        cells.sort_unstable_by_key(|(column, _)| *column);
        self.record.clear();
        for (column, text) in cells {
            if self.record.len() + text.len() > MOST_ROW_BYTES {
                return Err(row_too_long());
            }
            self.record.extend((*column as u16).to_le_bytes());
            self.record.extend((text.len() as u32).to_le_bytes());
            self.record.extend_from_slice(text.as_bytes());
        }
        self.hash.update(&(self.record.len() as u64).to_le_bytes());
        self.hash.update(&self.record);
        self.spool
            .push(&self.record)
            .map_err(|error| no_temporary_space(&error))
    }

    pub(crate) fn finish(mut self, warnings: &mut Vec<String>) -> Table {
        warnings.append(&mut self.warnings);
        let mut columns = Vec::with_capacity(self.columns.len());
        for (name, evidence) in self.columns {
            let (data_type, decoder) = match evidence {
                Evidence::Text(evidence) => {
                    let reading = evidence.conclude(&name, warnings);
                    (reading.data_type(), Decoder::Text(reading))
                }
                Evidence::Json(shape) => (shape.data_type(), Decoder::Json),
            };
            self.hash
                .update(serde_json::json!([name, data_type]).to_string().as_bytes());
            columns.push((Field::new(name, data_type), decoder));
        }
        Table {
            columns,
            spool: self.spool,
            fingerprint: format!("xxh3:{:032x}", self.hash.digest128()),
        }
    }
}

/// Puts a place, such as a file or a line, in front of the cause.
pub(crate) fn within(place: &str, problem: Problem) -> Problem {
    Problem {
        cause: format!("{place}: {}", problem.cause),
        ..problem
    }
}

pub(crate) fn no_temporary_space(error: &io::Error) -> Problem {
    Problem::new(format!(
        "cannot keep a copy in {}: {error}",
        std::env::temp_dir().display()
    ))
    .fix("set TMPDIR to a folder with room for it")
}
