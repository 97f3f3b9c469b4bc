use std::borrow::Cow;
use std::error::Error;

/// Escapes control characters other than line feeds, so that outside text cannot drive a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let drives_terminal = |c: char| c.is_control() && c != '\n';
    if !text.contains(drives_terminal) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if drives_terminal(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

/// The start of `text` on one printable line, of at most `chars` characters and an ellipsis.
pub fn excerpt(text: &str, chars: usize) -> String {
    let mut words = text
        .split_whitespace()
        .flat_map(|word| " ".chars().chain(word.chars()))
        .skip(1);
    let mut line: String = words.by_ref().take(chars).collect();
    if words.next().is_some() {
        line.push('…');
    }
    printable(&line).into_owned()
}

/// The deepest of an error's causes, which says the most.
pub fn root_cause(mut error: &(dyn Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_is_one_short_line_without_escape_sequences() {
        assert_eq!(excerpt(" a\n\n b\u{1b}[2J", 20), "a b\\u{1b}[2J");
        assert_eq!(excerpt("één twee", 3), "één…");
    }
}
