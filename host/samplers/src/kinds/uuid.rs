use rand::RngExt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use warpline_core::{Cell, DataType, Failure, Problem, Random};

use super::{Draw, Params, Setting};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct UuidParams {
    prefix: Option<String>,
    /// 8 hex digits instead of 32.
    short_form: bool,
    uppercase: bool,
}

impl Params for UuidParams {
    fn compile(self, _: &Setting<'_>) -> Result<impl Draw + 'static, Problem> {
        Ok(self)
    }
}

impl Draw for UuidParams {
    fn data_type(&self) -> DataType {
        DataType::Text
    }

    fn draw(&self, _: Cell<'_>, random: &mut Random) -> Result<Value, Failure> {
        let alphabet = if self.uppercase {
            b"0123456789ABCDEF"
        } else {
            b"0123456789abcdef"
        };
        let length = if self.short_form { 8 } else { 32 };
        let prefix = self.prefix.as_deref().unwrap_or_default();
        let mut text = String::with_capacity(prefix.len() + length);
        text.push_str(prefix);
        for byte in &version_4(random).to_be_bytes()[..length / 2] {
            text.extend(
                [byte >> 4, byte & 0xf].map(|digit| char::from(alphabet[usize::from(digit)])),
            );
        }
        Ok(text.into())
    }
}

pub(super) fn dashed(random: &mut Random) -> String {
    let mut text = format!("{:032x}", version_4(random));
    for place in [20, 16, 12, 8] {
        text.insert(place, '-');
    }
    text
}

/// Random but for the version and variant bits of RFC 9562.
fn version_4(random: &mut Random) -> u128 {
    random.random::<u128>() & !(0xf << 76 | 0b11 << 62) | 4 << 76 | 0b10 << 62
}
