//! Valid JSON whose parsed value would not be what its writer meant.

use crate::data_type::EXACT_INTEGERS;
use crate::excerpt;

/// LaTeX's commands that start like the escape for a tab or a line feed, and are no ordinary words.
const COMMANDS: &str = "nabla neq ngeq nleq nmid notin nsubseteq tanh tfrac textbf textit textrm \
    texttt therefore theta tilde times triangle";
/// Those that are also words or names, and so count only in a formula or before an argument.
const WORD_COMMANDS: &str = "ne neg newline ni not nu tag tan tau text to top";

/// Refuses a number in `json` that would lose a digit before its decimal point. Values hold whole
/// numbers in 64 bits, and any other as a float.
pub fn check_digits_are_kept(json: &str) -> Result<(), String> {
    let is_in_number = |c: char| c.is_ascii_digit() || "+-.eE".contains(c);
    let numbers = pieces(json).step_by(2);
    for number in numbers.flat_map(|piece| piece.split(|c| !is_in_number(c))) {
        let is_kept = number.parse::<i64>().is_ok()
            || number.parse::<u64>().is_ok()
            || number.contains(['e', 'E'])
            || !(number.parse::<f64>()).is_ok_and(|float| float.abs() >= EXACT_INTEGERS)
            || exact_float(number).is_some();
        if !is_kept {
            let shown = excerpt(number, 60);
            return Err(format!(
                "the number {shown} has more digits than can be stored; it needs to be a string"
            ));
        }
    }
    Ok(())
}

/// The float that prints with the same digits as the decimal number `text`, if there is one.
pub fn exact_float(text: &str) -> Option<f64> {
    let digits = |number: &str| {
        let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
        let digits: String = mantissa.chars().filter(char::is_ascii_digit).collect();
        digits.trim_matches('0').to_owned()
    };
    let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
    (digits(&format!("{float:e}")) == digits(text)).then_some(float)
}

/// Refuses an escape that is the start of a command: `\frac` is a form feed and `rac` to a parser.
pub(super) fn check_backslashes_are_kept(json: &str) -> Result<(), String> {
    match pieces(json).skip(1).step_by(2).find_map(swallowed_command) {
        Some(command) => Err(format!(
            "`\\{command}` in a string would be read as a control character; write `\\\\{command}`"
        )),
        None => Ok(()),
    }
}

/// The first command in a string, as JSON writes it, whose backslash is not doubled.
fn swallowed_command(string: &str) -> Option<&str> {
    let last_dollar = string.rfind('$').unwrap_or(0);
    let (mut in_formula, mut indent_at) = (false, None);
    let mut chars = string.char_indices();
    while let Some((at, c)) = chars.next() {
        in_formula ^= c == '$';
        if c != '\\' {
            continue;
        }
        let (start, escape) = chars.next()?;
        if !"bfnrt".contains(escape) {
            continue;
        }
        let after = string[start..].trim_start_matches(|c: char| c.is_ascii_alphabetic());
        let word = &string[start..string.len() - after.len()];
        let is_among = |commands: &str| commands.split(' ').any(|command| command == word);
        let is_indent = escape == 't' && indent_at == Some(at);
        let is_command = match escape {
            // Nobody means a backspace. In a regular expression, it was a word's edge.
            'b' => true,
            'f' | 'r' => word[1..].starts_with(char::is_lowercase),
            _ if is_indent => false,
            _ if in_formula && at < last_dollar || after.starts_with('{') => {
                is_among(COMMANDS) || is_among(WORD_COMMANDS)
            }
            _ => is_among(COMMANDS),
        };
        if is_command {
            return Some(word);
        }
        indent_at = (escape == 'n' || is_indent).then_some(start + 1);
    }
    None
}

/// `json` cut at the quotes around its strings, so that every second piece is inside one.
fn pieces(json: &str) -> impl Iterator<Item = &str> {
    let mut is_escaped = false;
    json.split(move |c| {
        let is_quote = c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        is_quote
    })
}
