use std::borrow::Cow;
use std::num::NonZeroU32;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use crate::decode;

const AUTO: &str = "auto";
const AUTO_CEILING: NonZeroU32 = NonZeroU32::new(1024).unwrap();

/// A model's `max_parallel_requests`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Concurrency {
    AtMost(NonZeroU32),
    /// As many as the server works on without queueing them, up to a ceiling.
    Auto {
        ceiling: NonZeroU32,
    },
}

impl Concurrency {
    pub fn cap(self) -> NonZeroU32 {
        let (Self::AtMost(cap) | Self::Auto { ceiling: cap }) = self;
        cap
    }

    /// The part of one run among so many that use the same model at once.
    #[must_use]
    pub fn shared_by(mut self, runs: NonZeroU32) -> Self {
        let (Self::AtMost(cap) | Self::Auto { ceiling: cap }) = &mut self;
        *cap = NonZeroU32::new(cap.get() / runs).unwrap_or(NonZeroU32::MIN);
        self
    }
}

impl Default for Concurrency {
    fn default() -> Self {
        Self::AtMost(const { NonZeroU32::new(4).unwrap() })
    }
}

impl Serialize for Concurrency {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::AtMost(cap) => cap.serialize(serializer),
            Self::Auto { .. } => AUTO.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Concurrency {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = Value::deserialize(deserializer)?;
        if (written.as_str()).is_some_and(|text| text.trim().eq_ignore_ascii_case(AUTO)) {
            return Ok(Self::Auto {
                ceiling: AUTO_CEILING,
            });
        }
        decode(&written).map(Self::AtMost).map_err(|problem| {
            de::Error::custom(problem.cause.replacen("expected", "expected `auto` or", 1))
        })
    }
}

impl JsonSchema for Concurrency {
    fn schema_name() -> Cow<'static, str> {
        "Concurrency".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({"anyOf": [generator.subschema_for::<NonZeroU32>(), {"const": AUTO}]})
    }
}
