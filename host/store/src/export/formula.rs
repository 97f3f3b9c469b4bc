//! Which texts a spreadsheet would run as a formula.

use std::sync::LazyLock;

use regex::{Regex, RegexSet};

/// A signed number, a phone number, or signs alone, as in a Markdown rule.
static PLAIN: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSet::new([
        r"^[+-] ?[$€£]?[0-9.,]*[0-9]\.?([eE][+-]?[0-9]+)? ?[%€]?$",
        r"^\+[0-9 ()./-]+( ?(x|ext\.?) ?[0-9]+)?$",
        r"^[ +-]+$",
    ])
    .expect("the patterns are constants")
});

/// Letters alone, which `A1` is not. With a word in it, a bullet is no sum.
static WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\W\pL[\pL\pM]*($|[^\w$])").expect("the pattern is a constant"));

/// The ways in which a formula acts, wherever they stand in it.
static ACTION: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSet::new([
        // A call.
        r"[A-Za-z0-9_.]\(",
        // A call that reaches the network or a program. Some spreadsheets allow a space in it.
        r"(?i-u)\b(call|dde|filterxml|hyperlink|image|import[a-z]+|rtd|webservice)\s+\(",
        // A command, as in `cmd|'/C calc'!A0`.
        r"(?s)\|.*!",
        // A cell of another file.
        r"![A-Za-z0-9_$']",
    ])
    .expect("the patterns are constants")
});

/// A text that starts with a sign is one too, unless it is a number, a phone number or a bullet of
/// plain words.
pub(super) fn is_formula(text: &str) -> bool {
    let text = text.trim_matches(|c: char| c.is_whitespace() || c.is_control() || c == '\u{feff}');
    match text.chars().next() {
        Some('=' | '@' | '＝' | '＠') => true,
        Some('+' | '-' | '＋' | '－') => {
            !PLAIN.is_match(text) && (!WORD.is_match(text) || ACTION.is_match(text))
        }
        _ => false,
    }
}
