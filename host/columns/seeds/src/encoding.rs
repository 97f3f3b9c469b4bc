//! From a file's bytes to UTF-8.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use warpline_core::Problem;
use warpline_text::excerpt;

/// The encoding that a source's `encoding` key names.
pub(crate) fn encoding_named(name: Option<&str>) -> Result<&'static Encoding, Problem> {
    let Some(name) = name else {
        return Ok(UTF_8);
    };
    // Jobs use Python's spellings, such as `latin-1`, `utf_8_sig` and `utf-16-le`.
    let dashed = name.to_ascii_lowercase().replace('_', "-");
    let python = match dashed.trim_end_matches("-sig") {
        "utf-16-le" => "utf-16le",
        "utf-16-be" => "utf-16be",
        "cp874" => "windows-874",
        "cp932" => "shift_jis",
        "cp936" => "gbk",
        "cp949" => "euc-kr",
        "cp950" => "big5",
        "mac-roman" | "macroman" => "macintosh",
        other => other,
    };
    [name, python, &python.replace('-', "")]
        .iter()
        .find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()))
        .ok_or_else(|| {
            Problem::new(format!("unknown encoding `{}`", excerpt(name, 40)))
                .fix("use a name such as utf-8, utf-16, latin-1, cp1252, shift_jis or gbk")
                .at("encoding")
        })
}

/// Reads bytes as UTF-8. A byte order mark overrides the encoding. Bytes that do not fit are never
/// replaced: they give an error that holds a [`Problem`].
pub(crate) struct Decoded<R> {
    bytes: BufReader<R>,
    decoder: Decoder,
    text: io::Cursor<Vec<u8>>,
    line: usize,
    has_ended: bool,
}

impl<R: Read> Decoded<R> {
    pub(crate) fn new(bytes: R, encoding: &'static Encoding) -> Self {
        Self {
            bytes: BufReader::new(bytes),
            decoder: encoding.new_decoder(),
            text: io::Cursor::default(),
            line: 1,
            has_ended: false,
        }
    }

    /// Whether all the bytes were read. An error then means that they end within a character.
    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended
    }

    fn decode_more(&mut self) -> io::Result<()> {
        let bytes = self.bytes.fill_buf()?;
        self.has_ended = bytes.is_empty();
        // A byte gives at most three, and the decoder may hold a few from the last call.
        let mut text = String::with_capacity(3 * bytes.len() + 32);
        let (result, read) =
            self.decoder
                .decode_to_string_without_replacement(bytes, &mut text, self.has_ended);
        self.bytes.consume(read);
        self.line += text.matches('\n').count();
        if let DecoderResult::Malformed(..) = result {
            let name = self.decoder.encoding().name();
            let cause = format!("line {} is not {name} text", self.line);
            let fix = "set `encoding`, beside `path`, to the file's (Excel's is often cp1252), or save it as UTF-8";
            return Err(io::Error::other(Problem::new(cause).fix(fix)));
        }
        self.text = io::Cursor::new(text.into_bytes());
        Ok(())
    }
}

impl<R: Read> Read for Decoded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.text.fill_buf()?.is_empty() && !self.has_ended {
            self.decode_more()?;
        }
        self.text.read(buffer)
    }
}

/// The problem behind a reader's error.
pub(crate) fn read_failed(error: io::Error) -> Problem {
    error
        .downcast()
        .unwrap_or_else(|error| Problem::new(format!("cannot read it: {error}")))
}
