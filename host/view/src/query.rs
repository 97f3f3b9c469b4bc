//! Which rows the user has asked for: a search, and filters on their values.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use unicode_normalization::{UnicodeNormalization, is_nfc};

const MOST_SEARCH_CHARS: usize = 1000;

/// The way from a row to some of its values. `None` stands for every item of a list.
pub(crate) type Path = Vec<Option<String>>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Query {
    pub search: String,
    /// A row must pass one filter of each path.
    pub filters: Vec<Filter>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct Filter {
    pub path: Path,
    pub test: Test,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Test {
    Null,
    /// It is this text.
    Is(String),
    /// It is the number or truth that is written so. A browser would round a long number.
    Equals(String),
    /// It is a date in this year or month.
    During(String),
    /// Its measure is at least the first number, and below the second.
    Between(Measure, f64, f64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Measure {
    Number,
    Characters,
    Items,
}

/// The number by which a value is sorted into a histogram. A date goes by its month instead.
pub(crate) fn measure(value: &Value) -> Option<(Measure, f64)> {
    match value {
        Value::Number(number) => Some((Measure::Number, number.as_f64()?)),
        Value::String(text) if month(value).is_none() => {
            Some((Measure::Characters, text.chars().count() as f64))
        }
        Value::Array(items) => Some((Measure::Items, items.len() as f64)),
        _ => None,
    }
}

/// `2024-03`, of a date or a timestamp as warpline writes them.
pub(crate) fn month(value: &Value) -> Option<&str> {
    const FORM: &[u8] = b"0000-00-00T00:00:00.000000000";
    let text = value.as_str()?;
    let fits = |(byte, form): (u8, &u8)| byte == *form || (*form == b'0' && byte.is_ascii_digit());
    ((10..=FORM.len()).contains(&text.len()) && text.bytes().zip(FORM).all(fits))
        .then(|| &text[..7])
}

pub(crate) fn label(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string().into()),
        _ => None,
    }
}

impl Test {
    fn passes(&self, value: &Value) -> bool {
        match self {
            Self::Null => value.is_null(),
            Self::Is(wanted) => value.as_str() == Some(wanted),
            Self::Equals(wanted) => {
                !value.is_string() && label(value).is_some_and(|it| it == *wanted)
            }
            Self::During(start) => month(value).is_some_and(|month| month.starts_with(start)),
            Self::Between(wanted, from, below) => measure(value)
                .is_some_and(|(kind, size)| kind == *wanted && (*from..*below).contains(&size)),
        }
    }
}

/// A [`Query`] that is ready to judge rows.
pub(crate) struct Matcher<'a> {
    search: Option<Regex>,
    tests: IndexMap<&'a Path, Vec<&'a Test>>,
}

impl Query {
    pub(crate) fn matcher(&self) -> Result<Matcher<'_>> {
        ensure!(
            self.search.chars().count() <= MOST_SEARCH_CHARS,
            "a search may have {MOST_SEARCH_CHARS} characters; shorten it"
        );
        // The table shows a line break as a space, so a phrase from there must match either.
        let words = Vec::from_iter(composed(&self.search).split_whitespace().map(regex::escape));
        let phrase = || {
            RegexBuilder::new(&words.join(r"\s+"))
                .case_insensitive(true)
                .build()
        };
        let mut tests = IndexMap::<_, Vec<_>>::new();
        for Filter { path, test } in &self.filters {
            tests.entry(path).or_default().push(test);
        }
        let search = (!words.is_empty()).then(phrase).transpose()?;
        Ok(Matcher { search, tests })
    }
}

impl Matcher<'_> {
    pub(crate) fn takes_all(&self) -> bool {
        self.search.is_none() && self.tests.is_empty()
    }

    pub(crate) fn takes(&self, row: &Value) -> bool {
        (self.tests.iter()).all(|(path, tests)| passes_at(row, path, tests))
            && self.search.as_ref().is_none_or(|it| mentions(row, it))
    }
}

fn passes_at(value: &Value, path: &[Option<String>], tests: &[&Test]) -> bool {
    match (path, value) {
        ([], _) => tests.iter().any(|test| test.passes(value)),
        ([Some(key), rest @ ..], Value::Object(members)) => {
            (members.get(key)).is_some_and(|member| passes_at(member, rest, tests))
        }
        ([None, rest @ ..], Value::Array(items)) => {
            items.iter().any(|item| passes_at(item, rest, tests))
        }
        _ => false,
    }
}

/// `é` may be one character or two, which look the same.
fn composed(text: &str) -> Cow<'_, str> {
    match text.is_ascii() || is_nfc(text) {
        true => text.into(),
        false => text.nfc().collect(),
    }
}

fn mentions(value: &Value, phrase: &Regex) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| mentions(item, phrase)),
        Value::Object(members) => members.values().any(|member| mentions(member, phrase)),
        _ => label(value).is_some_and(|label| phrase.is_match(&composed(&label))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_search_is_a_phrase_in_any_value_whatever_its_case_or_line_breaks() {
        let row = json!({"topic": [{"text": "Één\ncafe\u{301} (a.b)"}], "id": 4711});
        let finds = |search: &str| {
            let query = Query {
                search: search.into(),
                ..Query::default()
            };
            query.matcher().unwrap().takes(&row)
        };
        assert!(finds("éÉN CAFÉ") && finds("(a.b") && finds("471") && finds("  "));
        assert!(!finds("topic") && !finds("a.*") && !finds("café één"));
    }
}
