//! The answer in a model's reply, and the code or JSON in that, read alike for built-in columns and
//! plugins.
//!
//! An error is text for the model. It becomes part of the request for a correction, so rewording one
//! makes the stored answers to that request miss.

mod echo;
mod exact;
mod fence;
mod repair;
pub(crate) mod thought;

use serde::de::IgnoredAny;
use serde_json::Value;

pub use self::echo::{check_is_no_echo, declares_property};
pub use self::exact::{check_digits_are_kept, exact_float};
pub use self::fence::{NoBlock, fenced_block};
pub use self::repair::mend_json;
use crate::excerpt;

/// The JSON value that `answer` is, or holds in a fenced block.
pub fn read_json(answer: &str) -> Result<Value, String> {
    // The whole answer is tried first, so that a fence inside one of its strings is left alone.
    if is_json(answer) {
        return parse_as_meant(answer);
    }
    let block = fenced_block(answer, &["json", "jsonc", "json5"]).map_err(|fault| match fault {
        NoBlock::Missing | NoBlock::OtherTag(_) => {
            let shown = excerpt(answer, 60);
            format!("there is no JSON, bare or in a fenced `json` block, in \"{shown}\"")
        }
        other => other.to_string(),
    })?;
    parse_as_meant(mend_json(&block).as_deref().unwrap_or(&block))
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

fn parse_as_meant(json: &str) -> Result<Value, String> {
    let value =
        serde_json::from_str(json).map_err(|error| format!("the JSON is malformed: {error}"))?;
    exact::check_backslashes_are_kept(json)?;
    check_digits_are_kept(json)?;
    Ok(value)
}
