//! CSV and TSV.

use std::io::{BufRead, BufReader, Read};

use csv_core::{ReadFieldResult, ReaderBuilder};
use warpline_core::{Problem, excerpt};

use super::grid::{self, OPENING_ROWS, Row, Rows};
use super::read_failed;
use crate::table::{MOST_ROW_BYTES, TableBuilder, row_too_long, within};

const SEPARATORS: [u8; 4] = *b",;\t|";
const HEAD_BYTES: u64 = 64 << 10;

pub(super) fn read(
    mut text: impl Read,
    usual_separator: u8,
    table: &mut TableBuilder,
) -> Result<(), Problem> {
    let mut head = Vec::new();
    text.by_ref()
        .take(HEAD_BYTES)
        .read_to_end(&mut head)
        .map_err(read_failed)?;
    let (separator, start) = match head[..] {
        [
            b's' | b'S',
            b'e' | b'E',
            b'p' | b'P',
            b'=',
            separator,
            b'\r' | b'\n',
            ..,
        ] => (separator, 5),
        _ => (likeliest_separator(&head, usual_separator), 0),
    };
    let records = Records::new(head[start..].chain(text), separator);
    grid::read(records, separator == b';', table)
}

/// The separator that splits the header, and most of the rows below it alike.
fn likeliest_separator(head: &[u8], usual: u8) -> u8 {
    let fit = |separator: u8| {
        let mut records = Records::new(head, separator);
        let (mut rows, mut row) = (Vec::new(), Row::default());
        while rows.len() < OPENING_ROWS && records.next_into(&mut row) == Ok(true) {
            rows.push(row.clone());
        }
        let rows = &rows[grid::find_header(&rows, true)..];
        let width = rows.first().map(Row::len).filter(|width| *width > 1)?;
        let alike = rows.iter().filter(|row| row.len() == width).count();
        Some((alike, width, separator == usual, separator))
    };
    let present = SEPARATORS
        .into_iter()
        .filter(|separator| head.contains(separator));
    present
        .filter_map(fit)
        .max()
        .map_or(usual, |(.., separator)| separator)
}

/// Reads field by field, because whole records would hide which values were quoted, and so
/// which spaces are padding and which quotes were never closed.
struct Records<R> {
    input: BufReader<std::io::Chain<R, &'static [u8]>>,
    parser: csv_core::Reader,
    separator: u8,
    lines: LineCounter,
    as_typed: Vec<u8>,
    unquoted: Vec<u8>,
}

#[derive(Default)]
struct LineCounter {
    feeds: u64,
    returns: u64,
}

impl LineCounter {
    fn count(&mut self, bytes: &[u8]) {
        for byte in bytes {
            self.feeds += u64::from(*byte == b'\n');
            self.returns += u64::from(*byte == b'\r');
        }
    }

    fn line(&self) -> u64 {
        1 + self.feeds.max(self.returns)
    }
}

impl<R: Read> Records<R> {
    fn new(text: R, separator: u8) -> Self {
        Self {
            // With a last line end assured, only an open quote can reach the end of the input.
            input: BufReader::new(text.chain(&b"\n"[..])),
            parser: ReaderBuilder::new().delimiter(separator).build(),
            separator,
            lines: LineCounter::default(),
            as_typed: Vec::new(),
            unquoted: Vec::new(),
        }
    }

    /// Returns whether any input is left.
    fn skip(&mut self, is_skipped: impl Fn(u8) -> bool) -> Result<bool, Problem> {
        loop {
            let bytes = self.input.fill_buf().map_err(read_failed)?;
            let skipped = bytes.iter().take_while(|byte| is_skipped(**byte)).count();
            if skipped == 0 {
                return Ok(!bytes.is_empty());
            }
            self.lines.count(&bytes[..skipped]);
            self.input.consume(skipped);
        }
    }

    /// Adds the next value to `row`, and returns whether it is the row's last.
    fn read_field(&mut self, row: &mut Row) -> Result<bool, Problem> {
        let separator = self.separator;
        self.skip(|byte| byte == b' ' && byte != separator)?;
        self.as_typed.clear();
        self.unquoted.clear();
        let mut chunk = [0; 256];
        let is_last = loop {
            let bytes = self.input.fill_buf().map_err(read_failed)?;
            if bytes.is_empty() {
                return Err(self.open_quote());
            }
            let (result, read, written) = self.parser.read_field(bytes, &mut chunk);
            self.as_typed.extend_from_slice(&bytes[..read]);
            self.unquoted.extend_from_slice(&chunk[..written]);
            self.input.consume(read);
            if row.bytes() + self.as_typed.len() > MOST_ROW_BYTES {
                return Err(row_too_long());
            }
            if let ReadFieldResult::Field { record_end } = result {
                break record_end;
            }
        };
        self.lines.count(&self.as_typed);
        self.as_typed.pop();
        let value = self.value()?;
        row.push(str::from_utf8(value).map_err(|_| {
            Problem::new(format!(
                "`{}` is not UTF-8 text",
                excerpt(&String::from_utf8_lossy(value), 40)
            ))
            .fix("save the file as CSV in UTF-8")
        })?);
        Ok(is_last)
    }

    fn value(&self) -> Result<&[u8], Problem> {
        let typed = self.as_typed.trim_ascii();
        if !typed.starts_with(b"\"") {
            return Ok(typed);
        }
        let padding = self.as_typed.len() - self.as_typed.trim_ascii_end().len();
        let inner = &self.unquoted[..self.unquoted.len().saturating_sub(padding)];
        let doubled = inner.iter().filter(|byte| **byte == b'"').count();
        if typed.ends_with(b"\"") && typed.len() == inner.len() + doubled + 2 {
            Ok(inner)
        } else if typed
            .iter()
            .any(|byte| [b'\n', b'\r', self.separator].contains(byte))
        {
            Err(self.open_quote())
        } else {
            // Text that merely starts with a quotation: `"Stop" she said`.
            Ok(typed)
        }
    }

    fn open_quote(&self) -> Problem {
        let start = String::from_utf8_lossy(&self.as_typed[..self.as_typed.len().min(200)]);
        Problem::new(format!(
            "the quote that opens `{}` does not close at the value's end",
            excerpt(&start, 40)
        ))
        .fix("close it, and write each quote inside a value twice")
    }
}

impl<R: Read> Rows for Records<R> {
    const HAS_SEPARATORS: bool = true;

    fn next_into(&mut self, row: &mut Row) -> Result<bool, Problem> {
        let expected_line = self.lines.line();
        let separator = self.separator;
        while self.skip(|byte| matches!(byte, b'\r' | b'\n' | b' ') && byte != separator)? {
            let line = self.lines.line();
            row.start(line);
            while !self
                .read_field(row)
                .map_err(|problem| within(&format!("line {line}"), problem))?
            {}
            if !row.is_blank() {
                row.after_gap = line > expected_line;
                return Ok(true);
            }
        }
        Ok(false)
    }
}
