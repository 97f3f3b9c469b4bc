use schemars::JsonSchema;
use serde::Deserialize;
use warpline_sdk::{Column, Plugin, Result, Row};

/// Counts the words of a text column.
#[derive(Deserialize, JsonSchema)]
struct WordCount {
    /// The column to count.
    source: String,
}

#[derive(Deserialize)]
struct Input {
    text: String,
}

impl Plugin for WordCount {
    const COLUMN_TYPE: &str = "word-count";
    type Input = Input;
    type Output = usize;

    fn describe(&self) -> Result<Column> {
        Ok(Column::by_batch().input("text", &self.source))
    }

    fn generate(&self, input: Input, _: &Row) -> Result<usize> {
        Ok(input.text.split_whitespace().count())
    }
}
warpline_sdk::export!(WordCount);
