//! How Python prints and tests JSON values. Data Designer's columns hold such text, so prompts are
//! the same only if it is the same to the character.

use serde_json::Value;
use warpline_text::PythonFloat;

pub(super) fn is_true(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(truth) => *truth,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}

/// As `str(value)`.
pub(super) fn str(value: &Value) -> String {
    (value.as_str()).map_or_else(|| Notation::Repr.print(value), Into::into)
}

/// As `json.dumps(value, sort_keys=True)`.
pub(super) fn json(value: &Value) -> String {
    Notation::Json.print(value)
}

#[derive(Clone, Copy, PartialEq)]
enum Notation {
    Repr,
    Json,
}

impl Notation {
    fn print(self, value: &Value) -> String {
        match (self, value) {
            (Self::Repr, Value::Null) => "None".into(),
            (Self::Repr, Value::Bool(true)) => "True".into(),
            (Self::Repr, Value::Bool(false)) => "False".into(),
            (_, Value::Number(number)) if number.is_f64() => {
                PythonFloat(number.as_f64().unwrap_or_default()).to_string()
            }
            (_, Value::String(text)) => self.quote(text),
            (_, Value::Array(items)) => {
                let items: Vec<_> = items.iter().map(|item| self.print(item)).collect();
                format!("[{}]", items.join(", "))
            }
            (_, Value::Object(fields)) => {
                let mut fields: Vec<_> = fields.iter().collect();
                if self == Self::Json {
                    fields.sort_unstable_by_key(|(key, _)| *key);
                }
                let fields: Vec<_> = (fields.into_iter())
                    .map(|(key, field)| format!("{}: {}", self.quote(key), self.print(field)))
                    .collect();
                format!("{{{}}}", fields.join(", "))
            }
            _ => value.to_string(),
        }
    }

    fn quote(self, text: &str) -> String {
        let is_double = self == Self::Json || text.contains('\'') && !text.contains('"');
        let mark = if is_double { '"' } else { '\'' };
        let mut quoted = String::from(mark);
        for character in text.chars() {
            let code = u32::from(character);
            match (self, character) {
                _ if character == mark || character == '\\' => quoted.extend(['\\', character]),
                (_, ' '..='~') => quoted.push(character),
                (_, '\n' | '\r' | '\t') => quoted.extend(character.escape_default()),
                (Self::Json, '\u{8}') => quoted += r"\b",
                (Self::Json, '\u{c}') => quoted += r"\f",
                (Self::Json, _) => {
                    for unit in character.encode_utf16(&mut [0; 2]) {
                        quoted += &format!(r"\u{unit:04x}");
                    }
                }
                (Self::Repr, _) if is_printable(character) => quoted.push(character),
                (Self::Repr, ..='\u{ff}') => quoted += &format!(r"\x{code:02x}"),
                (Self::Repr, ..='\u{ffff}') => quoted += &format!(r"\u{code:04x}"),
                (Self::Repr, _) => quoted += &format!(r"\U{code:08x}"),
            }
        }
        quoted.push(mark);
        quoted
    }
}

/// Rust escapes the same characters as Python, and also an accent that follows no letter.
fn is_printable(character: char) -> bool {
    format!("a{character}").escape_debug().count() == 2
}
