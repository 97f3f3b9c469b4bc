//! Gathers a seed's rows into a [`Table`], and learns the columns' types on the way.

use std::borrow::Cow;
use std::io;

use indexmap::IndexMap;
use warpline_core::{Field, Problem};
use warpline_text::excerpt;
use xxhash_rust::xxh3::Xxh3Default;

use crate::declared::{Declared, TypeName, Types};
use crate::json_cells::Shape;
use crate::limits::{Growth, MOST_COLUMNS, MOST_ROW_BYTES, row_too_long};
use crate::spool::Spool;
use crate::table::{Decoder, Table};
use crate::text_cells::TextEvidence;

/// What a file holds in a column's cells.
#[derive(Clone, Copy)]
pub(crate) enum Cells {
    /// Text that may spell a number, a date or a truth.
    Text {
        decimal_commas: bool,
    },
    /// Text that is never anything else, such as a file's name.
    Strings,
    Json,
    /// JSON that is to come back as it is: a date stays text, and an absent field stays absent.
    Verbatim,
}

/// What a column's cells have shown of its type so far.
enum Evidence {
    Text(Box<TextEvidence>),
    Json(Shape),
    Verbatim(Shape),
    Declared(Declared),
}

#[derive(Default)]
pub(crate) struct TableBuilder {
    types: Types,
    columns: IndexMap<String, Evidence>,
    /// The first file that had a header, and its names.
    first_header: Option<(String, Vec<String>)>,
    spool: Spool,
    hash: Xxh3Default,
    record: Vec<u8>,
    file: String,
    /// The size of the files so far.
    input_bytes: u64,
    warnings: Vec<String>,
}

impl TableBuilder {
    pub(crate) fn new(types: Types) -> Self {
        Self {
            types,
            ..Self::default()
        }
    }

    pub(crate) fn count_input(&mut self, file_bytes: u64) {
        self.input_bytes += file_bytes;
    }

    /// Checks that the records may grow by `bytes`.
    pub(crate) fn check_room(&self, bytes: u64) -> Result<(), Problem> {
        Growth::of_records(self.input_bytes).check(self.spool.bytes().saturating_add(bytes))
    }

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
    pub(crate) fn column(&mut self, name: &str, cells: Cells) -> Result<usize, Problem> {
        if let Some(index) = self.columns.get_index_of(name) {
            return Ok(index);
        }
        if self.columns.len() == MOST_COLUMNS {
            return Err(Problem::new(format!(
                "there are more columns than the limit of {MOST_COLUMNS}"
            ))
            .fix("keep only those that the job uses"));
        }
        let decimal_commas = matches!(
            cells,
            Cells::Text {
                decimal_commas: true
            }
        );
        let evidence = match (self.types.get(name), cells) {
            (Some(name), _) => Evidence::Declared(Declared::new(*name, decimal_commas)),
            (None, Cells::Strings) => Evidence::Declared(Declared::new(TypeName::String, false)),
            (None, Cells::Text { .. }) => Evidence::Text(TextEvidence::new(decimal_commas).into()),
            (None, Cells::Json) => Evidence::Json(Shape::Unknown),
            (None, Cells::Verbatim) => Evidence::Verbatim(Shape::Unknown),
        };
        Ok(self.columns.insert_full(name.into(), evidence).0)
    }

    /// Adds a row of plain text. `line` is its place in the file, for warnings.
    pub(crate) fn push_text(
        &mut self,
        line: u64,
        cells: &mut [(usize, &str)],
    ) -> Result<(), Problem> {
        for (column, text) in cells.iter() {
            match self.columns.get_index_mut(*column) {
                Some((_, Evidence::Text(evidence))) => {
                    evidence.observe(text, || format!("{}: line {line}", self.file));
                }
                Some((name, Evidence::Declared(declared))) => declared.observe(name, text)?,
                _ => {}
            }
        }
        self.push(cells)
    }

    /// Adds a row whose cells are JSON text. The caller gives their shapes to [`Self::widen`].
    pub(crate) fn push_json(&mut self, cells: &mut [(usize, &str)]) -> Result<(), Problem> {
        if self.types.is_empty() {
            return self.push(cells);
        }
        let mut texts = Vec::with_capacity(cells.len());
        for &(column, json) in cells.iter() {
            let Some((name, Evidence::Declared(declared))) = self.columns.get_index_mut(column)
            else {
                texts.push((column, json.into()));
                continue;
            };
            let text = serde_json::from_str(json).map_or(Cow::Borrowed(json), Cow::Owned);
            if json != "null" && (declared.is_text() || !text.is_empty()) {
                declared.observe(name, &text)?;
                texts.push((column, text));
            }
        }
        let cells = texts.iter().map(|(column, text)| (*column, &**text));
        self.push(&mut cells.collect::<Vec<_>>())
    }

    pub(crate) fn widen(&mut self, column: usize, shape: Shape) {
        if let Evidence::Json(known) | Evidence::Verbatim(known) = &mut self.columns[column] {
            known.widen(shape);
        }
    }

    pub(crate) fn mark_as_text(&mut self, column: usize) {
        if let Evidence::Text(evidence) = &mut self.columns[column] {
            evidence.mark_as_text();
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
        self.check_room(self.record.len() as u64)?;
        self.hash.update(&(self.record.len() as u64).to_le_bytes());
        self.hash.update(&self.record);
        self.spool
            .push(&self.record)
            .map_err(|error| no_temporary_space(&error))
    }

    pub(crate) fn finish(mut self, warnings: &mut Vec<String>) -> Result<Table, Problem> {
        let at_entry = |name: &str, problem: Problem| problem.at(name).at("types");
        if let Some(name) = self
            .types
            .keys()
            .find(|name| !self.columns.contains_key(*name))
        {
            return Err(at_entry(
                name,
                Problem::unknown("column", name, self.columns.keys()),
            ));
        }
        warnings.append(&mut self.warnings);
        let mut columns = Vec::with_capacity(self.columns.len());
        for (name, evidence) in self.columns {
            let (data_type, decoder) = match evidence {
                Evidence::Text(evidence) => {
                    let reading = evidence.conclude(&name, warnings);
                    (reading.data_type(), Decoder::Text(reading))
                }
                Evidence::Declared(declared) => {
                    let reading = declared
                        .conclude()
                        .map_err(|problem| at_entry(&name, problem))?;
                    (reading.data_type(), Decoder::Text(reading))
                }
                Evidence::Json(shape) => (shape.data_type(), Decoder::Json),
                Evidence::Verbatim(shape) => (shape.verbatim().data_type(), Decoder::Verbatim),
            };
            self.hash
                .update(serde_json::json!([name, data_type]).to_string().as_bytes());
            columns.push((Field::new(name, data_type), decoder));
        }
        Ok(Table {
            columns,
            spool: self.spool,
            fingerprint: format!("xxh3:{:032x}", self.hash.digest128()),
        })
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

pub(crate) fn is_out_of_space(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
    )
}
