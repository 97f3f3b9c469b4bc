//! One row as text for reading. Every line of a value is indented under its name, so that a model's
//! words cannot pass for a name, a speaker or a score.

use console::{Alignment, Style, measure_text_width, pad_str};
use serde_json::{Map, Value};
use warpline_text::{excerpt, printable};
use warpline_view::{CodeColumns, Entry, Message, Score, Shown};

use crate::table::count;

/// Enough to recognise a document, and to read most answers whole.
const MOST_LINES_OF_A_TEXT: usize = 40;
const MOST_LINES_OF_A_CELL: usize = 160;
const LEAST_WIDTH: usize = 10;
const INDENT: &str = "  ";

pub(crate) fn lay_out(row: &Map<String, Value>, width: usize, accent: &Style) -> String {
    let cells = Entry::all(row, &CodeColumns::new());
    let names = Vec::from_iter(cells.iter().map(|cell| excerpt(&cell.name, width / 3)));
    let margin = names.iter().map(|name| measure_text_width(name)).max();
    let margin = margin.unwrap_or(0);
    let mut text = String::new();
    for (name, cell) in names.iter().zip(&cells) {
        let lines = lines(&cell.value, width.saturating_sub(margin + 4));
        let label = accent.apply_to(pad_str(name, margin, Alignment::Left, None));
        let lines = at_most(MOST_LINES_OF_A_CELL, lines);
        for line in hanging(&format!("  {label}  "), &" ".repeat(margin + 4), lines) {
            text.extend([line.trim_end(), "\n"]);
        }
    }
    text
}

/// There is always at least one.
fn lines(value: &Shown, width: usize) -> Vec<String> {
    let inner = width.saturating_sub(INDENT.len());
    let entries = |all: &[Entry], width| Vec::from_iter(all.iter().flat_map(|it| entry(it, width)));
    match value {
        Shown::Null => vec!["null".into()],
        Shown::Image(source) if source.starts_with("data:") => vec!["(an embedded image)".into()],
        Shown::Plain(text)
        | Shown::Text(text)
        | Shown::Remark(text)
        | Shown::Image(text)
        | Shown::Code { text, .. } => wrapped(text, width),
        Shown::Chat(messages) => {
            let message = |Message { role, parts }: &Message| {
                under(format!("{}:", excerpt(role, inner)), entries(parts, inner))
            };
            messages.iter().flat_map(message).collect()
        }
        Shown::Scores(scores) => {
            let score = |Score {
                             name,
                             score,
                             reason,
                         }: &Score| {
                let [name, score] = [name, score].map(|it| excerpt(it, width / 2));
                under(format!("{name}: {score}"), wrapped(reason, inner))
            };
            scores.iter().flat_map(score).collect()
        }
        Shown::Verdict { verdict, details } => under((*verdict).into(), entries(details, inner)),
        Shown::List(items) => (items.iter())
            .flat_map(|item| hanging("- ", INDENT, lines(item, inner)))
            .collect(),
        Shown::Object(members) => entries(members, width),
    }
}

/// A short value stands beside its name, and any other under it.
fn entry(Entry { name, value }: &Entry, width: usize) -> Vec<String> {
    if name.is_empty() {
        return lines(value, width);
    }
    let name = format!("{}:", excerpt(name, (width / 2).max(LEAST_WIDTH)));
    let has_parts = matches!(value, Shown::List(_) | Shown::Object(_));
    match &lines(value, width.saturating_sub(INDENT.len()))[..] {
        [only] if !has_parts && measure_text_width(&name) + measure_text_width(only) < width => {
            vec![format!("{name} {only}")]
        }
        lines => under(name, lines.to_vec()),
    }
}

fn under(heading: String, lines: Vec<String>) -> Vec<String> {
    [heading]
        .into_iter()
        .chain(hanging(INDENT, INDENT, lines))
        .collect()
}

fn hanging(first: &str, later: &str, lines: Vec<String>) -> Vec<String> {
    let starts = [first].into_iter().chain(std::iter::repeat(later));
    starts
        .zip(lines)
        .map(|(start, line)| format!("{start}{line}"))
        .collect()
}

fn wrapped(text: &str, width: usize) -> Vec<String> {
    let text = text.replace("\r\n", "\n").replace('\t', "    ");
    let mut lines = Vec::new();
    for mut rest in printable(&text)
        .lines()
        .chain(text.is_empty().then_some("\"\""))
    {
        while let Some((limit, _)) = rest.char_indices().nth(width.max(LEAST_WIDTH)) {
            let end = rest[..limit].rfind(' ').map_or(limit, |space| space + 1);
            lines.push(rest[..end].trim_end().to_owned());
            rest = &rest[end..];
        }
        lines.push(rest.to_owned());
    }
    at_most(MOST_LINES_OF_A_TEXT, lines)
}

fn at_most(most: usize, mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > most {
        let hidden = count(lines.split_off(most - 1).len() as u64);
        lines.push(format!("… {hidden} more lines, which --save-results keeps"));
    }
    lines
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_wraps_at_spaces_and_long_words_are_split() {
        assert_eq!(
            wrapped("één twee drie\n  x\nabcdefghijkl", 10),
            ["één twee", "drie", "  x", "abcdefghij", "kl"]
        );
    }

    #[test]
    fn chats_judges_verdicts_and_objects_are_laid_out() {
        let row = json!({
            "chat": [
                {"role": "user", "content": [{"type": "text", "text": "Why?"}]},
                {"role": "assistant", "content": "Tides.\nuser:\u{1b}[2J", "reasoning_content": "Moon"},
            ],
            "grade": {"Clear": {"reasoning": "It is short.", "score": "4"}},
            "check": {"is_valid": false, "error_messages": "no statement"},
            "city": {"name": "Oslo", "sights": [{"name": "Opera", "tags": []}], "mayor": null},
        });
        let expected = "  \
chat   user:
           Why?
         assistant:
           reasoning: Moon
           Tides.
           user:\\u{1b}[2J
  grade  Clear: 4
           It is short.
  check  invalid
           error_messages: no statement
  city   name: Oslo
         sights:
           - name: Opera
             tags: []
         mayor: null
";
        assert_eq!(
            lay_out(row.as_object().unwrap(), 60, &Style::new()),
            expected
        );
    }
}
