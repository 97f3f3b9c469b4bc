use std::sync::LazyLock;

use regex_lite::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use warpline_sdk::{Column, Error, Plugin, Result, Row, Value};

/// A number, or one over another. A minus is a sign only where it does not join two words or numbers.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let number = r"(?:\d+(?:,\d{3})*(?:\.\d+)?|\B\.\d+)";
    let fraction = format!(r"\\[dt]?frac\{{({number})\}}\{{({number})\}}");
    Regex::new(&format!(
        r"(\B-)?\$?(?:{fraction}|({number})(?:/({number}))?)"
    ))
    .expect("the pattern is a constant")
});

/// The ways in which a solution marks its answer, most certain first.
const MARKS: [&str; 3] = ["\\boxed{", "####", "answer is"];

/// Says whether a worked solution ends in the expected number.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct FinalNumber {
    /// The column that holds a worked solution.
    source: String,
    /// The column that holds the right number, or a text that ends in it.
    expected: String,
}

#[derive(Deserialize)]
struct Input {
    text: String,
    expected: Value,
}

impl Plugin for FinalNumber {
    const COLUMN_TYPE: &str = "final-number";
    type Input = Input;
    type Output = bool;

    fn describe(&self) -> Result<Column> {
        Ok(Column::by_batch()
            .input("text", &self.source)
            .input("expected", &self.expected)
            .side_column::<Option<f64>>("found"))
    }

    // ANCHOR: generate
    fn generate(&self, input: Input, row: &Row) -> Result<bool> {
        let expected = match &input.expected {
            Value::String(text) => answer_in(text),
            other => other.as_f64(),
        };
        // A row without a right answer is a fault in the data, and no wrong solution.
        let expected =
            expected.ok_or_else(|| Error::new(format!("`{}` holds no number", self.expected)))?;
        let found = answer_in(&input.text);
        row.set_side_column("found", found)?;
        Ok(found.is_some_and(|found| (found - expected).abs() <= 1e-14 * expected.abs()))
    }
    // ANCHOR_END: generate
}

warpline_sdk::export!(FinalNumber);

/// The first number after the last mark, or else the last number.
fn answer_in(text: &str) -> Option<f64> {
    let text = text.to_lowercase().replace('\u{2212}', "-");
    let found = match MARKS.iter().find_map(|mark| text.rsplit_once(mark)) {
        Some((_, answer)) => NUMBER.captures(answer)?,
        None => NUMBER.captures_iter(&text).last()?,
    };
    let sign = if found.get(1).is_some() { -1.0 } else { 1.0 };
    let parts = found.iter().skip(2).flatten();
    let parts = parts.filter_map(|part| part.as_str().replace(',', "").parse::<f64>().ok());
    let value = parts.reduce(|above, below| above / below)?;
    value.is_finite().then_some(sign * value)
}

#[cfg(test)]
mod tests {
    use warpline_sdk::testing::Script;
    use warpline_sdk::{Result, Value, json};

    use super::FinalNumber;

    fn check(text: &str, expected: Value) -> Result<Value> {
        let config = json!({"source": "text", "expected": "number"});
        let row = json!({"text": text, "number": expected});
        Script::new().run::<FinalNumber>(config, row).value
    }

    #[test]
    fn a_marked_answer_counts_and_else_the_last_number() {
        for (text, expected, is_right) in [
            ("3 boxes of 4 make 12.", 12.0, true),
            ("12 eggs, or perhaps 13", 12.0, false),
            ("It costs $1,200.50", 1200.5, true),
            ("So x = -4", -4.0, true),
            ("It is 9-4", -4.0, false),
            ("The answer is 12, in 3 boxes.", 12.0, true),
            ("So \\boxed{\\frac{3}{4}} of the 8 are left.", 0.75, true),
            ("About 3/4", 4.0, false),
            ("1/0", 1.0, false),
            ("I cannot tell.", 0.0, false),
        ] {
            assert_eq!(check(text, expected.into()).unwrap(), is_right, "{text}");
        }
    }

    #[test]
    fn the_expected_number_may_be_text_and_must_be_there() {
        assert_eq!(check("0.5", json!("Half of it. #### 1/2")).unwrap(), true);
        assert!(check("0.5", Value::Null).is_err());
    }
}
