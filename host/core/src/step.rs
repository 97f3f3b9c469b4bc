//! The kinds of step that a job's rows go through.

use serde::{Deserialize, Serialize};

/// Steps count from 1. Step 0 is the seed with the job's `columns`, and the processors come last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum StepKind {
    Columns,
    Keep,
    Expand,
    Collect,
    Distinct,
    Processors,
}

impl StepKind {
    /// What messages call the step of this kind and `number`, such as `3 keep`.
    pub fn name_at(self, number: usize) -> String {
        match self {
            Self::Processors => self.to_string(),
            _ => format!("{number} {self}"),
        }
    }
}
