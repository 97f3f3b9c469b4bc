//! JSON and JSON Lines. Either extension may hold an array of objects, or objects one after another.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufRead, BufReader, Read};

use serde::Deserializer as _;
use serde::de::{self, SeqAccess, Visitor};
use serde_json::Deserializer;
use serde_json::value::RawValue;
use warpline_core::{Problem, excerpt};

use super::nan::NanAsNull;
use super::{Format, read_failed};
use crate::json_cells::{Shape, entries};
use crate::table::{Evidence, MOST_ROW_BYTES, TableBuilder, row_too_long, within};

pub(super) fn read(
    text: impl Read,
    format: Format,
    table: &mut TableBuilder,
) -> Result<(), Problem> {
    let row_bytes = Cell::new(0);
    let mut input = BufReader::new(Metered {
        text: NanAsNull::new(text),
        row_bytes: &row_bytes,
    });
    let is_array = input
        .fill_buf()
        .map_err(read_failed)?
        .trim_ascii_start()
        .starts_with(b"[");
    let mut rows = JsonRows {
        table,
        row_bytes: &row_bytes,
        count: 0,
        refusal: None,
    };
    let mut deserializer = Deserializer::from_reader(input);
    let outcome = if is_array {
        deserializer
            .deserialize_seq(&mut rows)
            .and_then(|()| deserializer.end())
    } else {
        deserializer
            .into_iter::<Box<RawValue>>()
            .try_for_each(|row| rows.add(&row?))
    };
    outcome.map_err(|error| {
        if row_bytes.get() > MOST_ROW_BYTES {
            return within(&format!("record {}", rows.count + 1), row_too_long());
        }
        rows.refusal.take().unwrap_or_else(|| {
            Problem::new(format!("it is not valid JSON: {error}")).fix(
                "use UTF-8, double quotes, and `null` for None or Infinity, with no comments and no comma after a last item",
            )
        })
    })?;
    if rows.count == 1 && !is_array && format == Format::Json {
        table.warn("it is a single object, so it gives one row; for more, use an array of objects or one object a line");
    }
    Ok(())
}

/// Stops a row that never ends before it fills the memory.
struct Metered<'a, R> {
    text: R,
    row_bytes: &'a Cell<usize>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.row_bytes.get() > MOST_ROW_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let count = self.text.read(buffer)?;
        self.row_bytes.update(|bytes| bytes + count);
        Ok(count)
    }
}

struct JsonRows<'a> {
    table: &'a mut TableBuilder,
    row_bytes: &'a Cell<usize>,
    count: u64,
    /// serde's errors carry only text, so the problem waits here.
    refusal: Option<Problem>,
}

impl JsonRows<'_> {
    fn add<E: de::Error>(&mut self, row: &RawValue) -> Result<(), E> {
        self.count += 1;
        self.row_bytes.set(0);
        add_object(row.get(), self.table).map_err(|problem| {
            self.refusal = Some(within(&format!("record {}", self.count), problem));
            E::custom("refused")
        })
    }
}

fn add_object(json: &str, table: &mut TableBuilder) -> Result<(), Problem> {
    if !json.starts_with('{') {
        return Err(
            Problem::new(format!("`{}` is not an object", excerpt(json, 40)))
                .fix(r#"write each row as {"column": value}"#),
        );
    }
    let mut cells = Vec::new();
    for (key, raw) in entries(json)? {
        cells.push((
            table.column(&key, || Evidence::Json(Shape::Unknown))?,
            raw.get(),
        ));
    }
    table.push_json(&mut cells)
}

impl<'de> Visitor<'de> for &mut JsonRows<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of objects")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(row) = items.next_element::<Box<RawValue>>()? {
            self.add(&row)?;
        }
        Ok(())
    }
}
