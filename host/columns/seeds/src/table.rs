use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use serde_json::Value;
use warpline_core::{Field, Problem};

use crate::builder::TableBuilder;
use crate::formats::{self, parquet};
use crate::json_cells;
use crate::sources::unreadable;
use crate::spool::Spool;
use crate::text_cells::Reading;
use warpline_config::paths::locate;

/// Typed rows, any of which can be fetched alone. Its memory does not grow with them.
#[derive(Debug)]
pub struct Table {
    pub(crate) columns: Vec<(Field, Decoder)>,
    pub(crate) spool: Spool,
    pub(crate) fingerprint: String,
}

/// How a column's spooled text becomes values.
#[derive(Debug)]
pub(crate) enum Decoder {
    Text(Reading),
    Json,
    Verbatim,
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
            builder.count_input(formats::size_of_file(&file)?);
            parquet::read(file, builder, wanted, keep)
        })?;
        builder.finish(&mut Vec::new())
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
                        Decoder::Verbatim => (field.data_type.conform(serde_json::from_str(text)?))
                            .map_err(io::Error::other),
                    }
                });
            each(values.collect::<io::Result<Row>>()?);
            Ok(())
        })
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
