//! The JSON in one of an agent's files.

use std::cell::RefCell;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::Encoding;
use serde_json::Value;
use warpline_core::Problem;

use super::fields::expect_object;
use crate::builder::within;
use crate::encoding::{Decoded, read_failed};
use crate::formats::nan::NanAsNull;
use crate::json_cells::invalid;
use crate::limits::MOST_ROW_BYTES;

pub(super) struct Log<'a> {
    pub(super) path: &'a Path,
    text: Vec<u8>,
    /// What was passed over in it.
    gaps: RefCell<Vec<String>>,
}

impl<'a> Log<'a> {
    pub(super) fn read(
        path: &'a Path,
        file: File,
        encoding: &'static Encoding,
    ) -> Result<Self, Problem> {
        let mut text = Vec::new();
        let mut decoded = Decoded::new(file, encoding).take(MOST_ROW_BYTES as u64 + 1);
        // A file that ends within a character also ends within its JSON, and is treated so.
        if let Err(error) = decoded.read_to_end(&mut text)
            && !decoded.get_ref().has_ended()
        {
            return Err(read_failed(error));
        }
        if text.len() > MOST_ROW_BYTES {
            let most = MOST_ROW_BYTES >> 20;
            return Err(Problem::new(format!(
                "it is larger than the limit of {most} MiB"
            )));
        }
        if text.trim_ascii().is_empty() {
            return Err(Problem::new("it is empty"));
        }
        Ok(Self {
            path,
            text,
            gaps: RefCell::default(),
        })
    }

    /// The file's name without its extension.
    pub(super) fn stem(&self) -> String {
        (self.path.file_stem().unwrap_or_default().to_string_lossy()).into()
    }

    /// The object that is the whole file.
    pub(super) fn object(&self) -> Result<Value, Problem> {
        let value = parse(&self.text).map_err(|error| on_line(error.line(), not_json(error)))?;
        expect_object(&value)?;
        Ok(value)
    }

    /// Hands `each` the object on each line, with the line's number, and counts them.
    ///
    /// A last line that breaks off is passed over, since the agent may still be writing it.
    pub(super) fn each_record(
        &self,
        mut each: impl FnMut(usize, Value) -> Result<(), Problem>,
    ) -> Result<usize, Problem> {
        let lines = self.text.trim_ascii_end().split(|&byte| byte == b'\n');
        let mut lines = (1..).zip(lines.map(<[u8]>::trim_ascii)).peekable();
        let mut count = 0;
        while let Some((number, line)) = lines.next() {
            let outcome = match parse(line) {
                _ if line.is_empty() => continue,
                Err(error) if error.is_eof() && count > 0 && lines.peek().is_none() => {
                    self.note_gap(format!(
                        "line {number} breaks off, so the session ends before it"
                    ));
                    break;
                }
                Err(error) => Err(not_json(error)),
                Ok(record) => expect_object(&record).and_then(|()| each(number, record)),
            };
            outcome.map_err(|problem| on_line(number, problem))?;
            count += 1;
        }
        Ok(count)
    }

    pub(super) fn note_gap(&self, gap: String) {
        self.gaps.borrow_mut().push(gap);
    }

    pub(super) fn into_gaps(self) -> Option<String> {
        Some(self.gaps.into_inner().join("; ")).filter(|gaps| !gaps.is_empty())
    }
}

pub(super) fn on_line(number: usize, problem: Problem) -> Problem {
    within(&format!("line {number}"), problem)
}

fn not_json(error: serde_json::Error) -> Problem {
    within("it is not valid JSON", invalid(error))
}

/// Also takes what Python and JavaScript write beyond JSON: `NaN`, and half of a surrogate pair.
fn parse(json: &[u8]) -> serde_json::Result<Value> {
    serde_json::from_slice(json)
        .or_else(|_| serde_json::from_reader(NanAsNull::new(&*without_lone_surrogates(json))))
}

/// Puts U+FFFD in their place. JavaScript leaves one where it cuts a long text within an emoji.
fn without_lone_surrogates(json: &[u8]) -> Vec<u8> {
    const ESCAPE_BYTES: usize = r"\ud83d".len();
    let unit_at = |start: usize| {
        let digits = json
            .get(start..start + ESCAPE_BYTES)?
            .strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut mended = json.to_vec();
    let mut at = 0;
    while at < json.len() {
        at += match (unit_at(at), unit_at(at + ESCAPE_BYTES)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => 2 * ESCAPE_BYTES,
            (Some(0xd800..0xe000), _) => {
                mended[at..at + ESCAPE_BYTES].copy_from_slice(br"\ufffd");
                ESCAPE_BYTES
            }
            _ if json[at] == b'\\' => 2,
            _ => 1,
        };
    }
    mended
}
