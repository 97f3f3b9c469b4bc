//! Code and JSON in a model's reply, read alike for built-in columns and plugins.

mod fence;
mod repair;

use serde_json::Value;

pub use self::fence::{Fenced, fenced_blocks};
pub use self::repair::parse_lenient_json;
use crate::excerpt;

/// The whole reply is tried first, so that a fence inside one of its strings is left alone.
pub fn read_json(reply: &str) -> Result<Value, String> {
    serde_json::from_str(reply).or_else(|_| {
        let blocks = fenced_blocks(reply);
        let tagged = blocks
            .iter()
            .rfind(|block| block.tag.eq_ignore_ascii_case("json"));
        let block = tagged.or(blocks.iter().rfind(|block| block.tag.is_empty()));
        let block = block.ok_or_else(|| {
            let shown = excerpt(reply, 60);
            format!("there is no JSON, bare or in a fenced `json` block, in \"{shown}\"")
        })?;
        parse_lenient_json(block.body).map_err(|error| format!("the JSON is malformed: {error}"))
    })
}
