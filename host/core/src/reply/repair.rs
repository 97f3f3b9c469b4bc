//! Mends the slips that models make in JSON. It never drops or invents a value: what it cannot read
//! stays an error, and the model is asked again.

use serde_json::Value;

pub fn parse_lenient_json(text: &str) -> Result<Value, serde_json::Error> {
    serde_json::from_str(text).or_else(|error| {
        let mended = mend(text).and_then(|mended| serde_json::from_str(&mended).ok());
        mended.ok_or(error)
    })
}

fn mend(mut rest: &str) -> Option<String> {
    let mut json = String::with_capacity(rest.len());
    let mut closers = Vec::new();
    while let Some(c) = rest.chars().next() {
        let after = &rest[c.len_utf8()..];
        rest = match c {
            '/' if after.starts_with('*') => after.split_once("*/")?.1,
            _ if starts_comment(rest) => after.split_once('\n').unwrap_or_default().1,
            // Commas are written again where they belong.
            _ if c == ',' || c.is_whitespace() => after,
            ':' | ']' | '}' => {
                json.push(if c == ':' {
                    c
                } else {
                    closers.pop_if(|closer| *closer == c)?
                });
                after
            }
            _ => {
                if !json.is_empty() && !json.ends_with(['[', '{', ':']) {
                    json.push(',');
                }
                match c {
                    '[' | '{' => {
                        closers.push(if c == '[' { ']' } else { '}' });
                        json.push(c);
                        after
                    }
                    '"' | '\'' => copy_string(after, c, &mut json)?,
                    _ => copy_word(rest, &mut json)?,
                }
            }
        };
    }
    json.extend(closers.iter().rev());
    Some(json)
}

fn starts_comment(text: &str) -> bool {
    text.starts_with("//") || text.starts_with("/*") || text.starts_with("# ")
}

/// A number, a keyword, or a key without quotes. Returns what follows it.
fn copy_word<'a>(text: &'a str, json: &mut String) -> Option<&'a str> {
    let rest = text.trim_start_matches(|c: char| c.is_alphanumeric() || "_$+-.".contains(c));
    match &text[..text.len() - rest.len()] {
        "" => return None,
        key if rest.trim_start().starts_with(':') => json.extend(["\"", key, "\""]),
        "True" => json.push_str("true"),
        "False" => json.push_str("false"),
        "None" => json.push_str("null"),
        word => json.push_str(word),
    }
    Some(rest)
}

/// Returns what follows the closing quote.
fn copy_string<'a>(text: &'a str, quote: char, json: &mut String) -> Option<&'a str> {
    json.push('"');
    let mut chars = text.chars();
    loop {
        match chars.next()? {
            c if c == quote && can_follow_string(chars.as_str(), quote) => break,
            '\\' => match chars.next()? {
                '\'' => json.push('\''),
                c @ ('"' | '\\' | '/' | 'b' | 'f' | 'n' | 'r' | 't' | 'u') => {
                    json.extend(['\\', c])
                }
                c => json.extend(['\\', '\\', c]),
            },
            '"' => json.push_str("\\\""),
            c if c < ' ' => json.push_str(&format!("\\u{:04x}", u32::from(c))),
            c => json.push(c),
        }
    }
    json.push('"');
    Some(chars.as_str())
}

/// Otherwise the quote is one that the model forgot to escape.
fn can_follow_string(text: &str, quote: char) -> bool {
    let next = text.trim_start_matches([' ', '\t']);
    let spaced = next.len() < text.len();
    next.is_empty()
        || next.starts_with([',', ':', ']', '}', '\n', '\r'])
        || spaced && (next.starts_with(quote) || starts_comment(next))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn slips_are_mended() {
        for (text, expected) in [
            (
                "{a: 1, 'b': [True, None,], } // done",
                json!({"a": 1, "b": [true, null]}),
            ),
            (
                "{\"a\": \"x\" /* c */\n \"b\": -1.5e3 # c\n}",
                json!({"a": "x", "b": -1500.0}),
            ),
            (
                "[\"two\nlines\", \"say \"hi\"\", 'it\\'s \"é\"']",
                json!(["two\nlines", "say \"hi\"", "it's \"é\""]),
            ),
            (
                r#"{"a": ["\d+ \“ \u00e9 // #" "b""#,
                json!({"a": ["\\d+ \\“ é // #", "b"]}),
            ),
        ] {
            assert_eq!(parse_lenient_json(text).ok(), Some(expected), "{text}");
        }
    }

    #[test]
    fn what_would_need_a_guess_is_an_error() {
        for text in [
            "",
            "About forty.",
            "[1] or [2]",
            "{} {}",
            "{\"a\": \"cut",
            "{\"a\":",
            "{\"a\": 1,000}",
            "{\"a\": 5 kg}",
            "[1}",
            "[1, ...]",
        ] {
            assert!(parse_lenient_json(text).is_err(), "{text}");
        }
    }
}
