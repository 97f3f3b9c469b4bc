use std::net::Ipv4Addr;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};
use schemars::JsonSchema;
use serde::Deserialize;
use warpline_sdk::{Column, Plugin, Result, Row};

/// Replaces email addresses and card, phone and IPv4 numbers with labels. It does not find names.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Redact {
    /// The column to redact.
    source: String,
    /// The kinds to leave as they are.
    #[serde(default)]
    keep: Vec<Kind>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Email,
    Card,
    Phone,
    Ip,
}

#[derive(Deserialize)]
struct Input {
    text: Option<String>,
}

impl Plugin for Redact {
    const COLUMN_TYPE: &str = "redact";
    type Input = Input;
    type Output = Option<String>;

    fn describe(&self) -> Result<Column> {
        Ok(Column::by_batch()
            .input("text", &self.source)
            .side_column::<u32>("count"))
    }

    fn generate(&self, input: Input, row: &Row) -> Result<Option<String>> {
        let mut count = 0;
        let clean = input.text.map(|text| {
            let replace = |found: &Captures| match classify(&found[0]) {
                Some(kind) if !self.keep.contains(&kind) => {
                    count += 1;
                    kind.label().to_owned()
                }
                _ => found[0].to_owned(),
            };
            CANDIDATE.replace_all(&text, replace).into_owned()
        });
        row.set_side_column("count", count)?;
        Ok(clean)
    }
}

warpline_sdk::export!(Redact);

/// Dates and IPv4 addresses come before long numbers, so that neither joins the digits beside it.
static CANDIDATE: LazyLock<Regex> = LazyLock::new(|| {
    let letter = r"[\w\x{C0}-\x{24F}]";
    let email = format!(r"(?:{letter}|[.%+-])+@(?:{letter}|-)+(?:\.(?:{letter}|-)+)+");
    let date = r"\b\d{4}-\d\d-\d\d\b";
    let ip = r"\b\d{1,3}(?:\.\d{1,3}){3}\b";
    let number = r"[+(]?\b\d(?:[ .()-]{0,2}\d){8,}\b";
    Regex::new(&[&email, date, ip, number].join("|")).expect("the pattern is valid")
});

fn classify(candidate: &str) -> Option<Kind> {
    let digits: Vec<u32> = candidate.chars().filter_map(|c| c.to_digit(10)).collect();
    match digits.len() {
        _ if candidate.contains('@') => Some(Kind::Email),
        _ if candidate.parse::<Ipv4Addr>().is_ok() => Some(Kind::Ip),
        13..=19 if has_check_digit(&digits) => Some(Kind::Card),
        // Any other long number goes too: hiding an order number is the lesser mistake.
        9.. => Some(Kind::Phone),
        _ => None,
    }
}

/// The Luhn check, which every payment card passes.
fn has_check_digit(digits: &[u32]) -> bool {
    let weighted = digits.iter().rev().zip([1, 2].iter().cycle());
    let products = weighted.map(|(digit, weight)| digit * weight);
    products.map(|n| n / 10 + n % 10).sum::<u32>() % 10 == 0
}

impl Kind {
    fn label(self) -> &'static str {
        match self {
            Self::Email => "[EMAIL]",
            Self::Card => "[CARD]",
            Self::Phone => "[PHONE]",
            Self::Ip => "[IP]",
        }
    }
}

#[cfg(test)]
mod tests {
    use warpline_sdk::testing::Script;
    use warpline_sdk::{Value, json};

    use super::Redact;

    fn redact(text: impl Into<Value>, keep: Value) -> (Value, Value) {
        let config = json!({"source": "note", "keep": keep});
        let outcome = Script::new().run::<Redact>(config, json!({"note": text.into()}));
        (
            outcome.value.unwrap(),
            outcome.side_columns["count"].clone(),
        )
    }

    #[test]
    fn each_kind_gets_its_label() {
        let text = "Mail zoë.k@example.org, call (415) 555-0134 or +44 20 7946 0958. \
                    Card 4111 1111 1111 1111, from 192.0.2.17.";
        let clean = "Mail [EMAIL], call [PHONE] or [PHONE]. Card [CARD], from [IP].";
        assert_eq!(redact(text, json!([])), (json!(clean), json!(5)));
    }

    #[test]
    fn dates_prices_kept_kinds_and_nulls_stay() {
        let text = "On 2024-03-01 14:30 I paid 1299.50 for order 88213, says a@example.org";
        assert_eq!(redact(text, json!(["email"])), (json!(text), json!(0)));
        assert_eq!(redact(Value::Null, json!([])), (Value::Null, json!(0)));
    }
}
