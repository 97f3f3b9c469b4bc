use std::io::{self, Write};

use arrow_array::RecordBatch;
use warpline_core::Field;

use super::formula::is_formula;
use crate::view::{Values, View};

pub(super) struct Csv<W: Write> {
    writer: csv::Writer<W>,
    guards_formulas: bool,
    guarded_cells: u64,
}

impl<W: Write> Csv<W> {
    /// Writes the header.
    pub(super) fn start(out: W, fields: &[Field], guards_formulas: bool) -> io::Result<Self> {
        let mut csv = Self {
            writer: csv::Writer::from_writer(out),
            guards_formulas,
            guarded_cells: 0,
        };
        fields.iter().try_for_each(|field| csv.text(&field.name))?;
        csv.writer.write_record(None::<&[u8]>)?;
        Ok(csv)
    }

    pub(super) fn rows(&mut self, fields: &[Field], batch: &RecordBatch) -> io::Result<()> {
        let rows = View::of_rows(fields, batch);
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

    /// Returns how many cells were guarded.
    pub(super) fn finish(mut self) -> io::Result<u64> {
        self.writer.flush().map(|()| self.guarded_cells)
    }

    fn text(&mut self, text: &str) -> csv::Result<()> {
        if self.guards_formulas && is_formula(text) {
            self.guarded_cells += 1;
            self.writer.write_field(format!("'{text}"))
        } else {
            self.writer.write_field(text)
        }
    }
}
