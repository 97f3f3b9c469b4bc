//! Reasoning that a server leaves in a reply's content, between tags such as `<think>`.

use super::fence::{self, Limits};
use super::is_json;

/// The opening and closing tags: the usual ones, then Mistral's, Kimi's and Seed's.
const TAGS: [(&str, &str); 4] = [
    ("<think>", "</think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<seed:think>", "</seed:think>"),
];

/// A reply's content, divided.
#[derive(Default)]
pub(crate) struct Parts<'a> {
    pub(crate) thoughts: Vec<&'a str>,
    pub(crate) answer: &'a str,
}

/// What a tag is, going by the words around it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// It starts or ends reasoning.
    Boundary,
    /// The text speaks of it.
    Mention,
    Unclear,
}

/// `None` where the reasoning cannot be told from the answer.
pub(crate) fn divide(content: &str) -> Option<Parts<'_>> {
    let mut parts = Parts {
        answer: content.trim(),
        ..Parts::default()
    };
    for (opening, closing) in TAGS {
        while let Some(rest) = parts.answer.strip_prefix(opening) {
            let mut ends = rest.match_indices(closing).map(|(at, _)| at);
            match ends.find(|&at| role(rest, at, closing) != Role::Mention) {
                Some(at) => parts.take_thought(&rest[..at], &rest[at + closing.len()..]),
                None => parts.take_thought(rest, ""),
            }
        }
        // A chat template may put the opening tag in the prompt, so that only the closing one comes.
        let text = parts.answer;
        match tags_in_use(text, opening, closing).as_slice() {
            [] => {}
            &[(at, Role::Boundary)]
                if parts.thoughts.is_empty() && text[at..].starts_with(closing) =>
            {
                parts.take_thought(&text[..at], &text[at + closing.len()..]);
                if parts.answer.starts_with(opening) {
                    return None;
                }
            }
            _ => return None,
        }
    }
    Some(parts)
}

impl<'a> Parts<'a> {
    fn take_thought(&mut self, thought: &'a str, rest: &'a str) {
        self.thoughts.push(thought.trim());
        self.answer = rest.trim_start();
    }
}

/// The places of the tags that are neither in code nor spoken of.
fn tags_in_use(text: &str, opening: &str, closing: &str) -> Vec<(usize, Role)> {
    let mut tags = Vec::from_iter(
        text.match_indices(opening)
            .chain(text.match_indices(closing)),
    );
    if tags.is_empty() || is_json(text) {
        return Vec::new();
    }
    tags.sort_unstable();
    let blocks = fence::blocks(text);
    let mut in_use = Vec::new();
    // What the line has so far: an open code span, and a mention of the opening tag.
    let (mut read_to, mut in_span, mut in_mention) = (0, false, false);
    for (at, tag) in tags {
        let mut since = &text[read_to..at];
        if let Some((_, line)) = since.rsplit_once('\n') {
            (since, in_span, in_mention) = (line, false, false);
        }
        in_span ^= since.matches('`').count() % 2 == 1;
        read_to = at;
        let block = (blocks.get(blocks.partition_point(|block| block.span.end <= at)))
            .filter(|block| block.span.contains(&at));
        let role = match (block.map(|block| block.limits), role(text, at, tag)) {
            (Some(Limits::Clear), _) | (_, Role::Mention) => Role::Mention,
            (Some(_), _) => Role::Unclear,
            _ if in_mention => Role::Mention,
            _ if in_span && closes_span(&text[at..], tag) => Role::Mention,
            // Reasoning never starts in the middle of a sentence.
            _ if tag == opening && is_mid_sentence(&text[..at]) => Role::Mention,
            (None, role) => role,
        };
        in_mention = role == Role::Mention && tag == opening;
        if role != Role::Mention {
            in_use.push((at, role));
        }
    }
    in_use
}

/// Whether a backtick comes soon after `tag` on its line.
fn closes_span(from_tag: &str, tag: &str) -> bool {
    const LONGEST_SPAN: usize = 200;
    let line = from_tag[tag.len()..].chars().take_while(|&c| c != '\n');
    line.take(LONGEST_SPAN).any(|c| c == '`')
}

fn role(text: &str, at: usize, tag: &str) -> Role {
    let (before, after) = (&text[..at], &text[at + tag.len()..]);
    let is_quoted = closing_quote_after(before).is_some_and(|quote| after.starts_with(quote));
    let sentence_goes_on = after.starts_with([',', '.', ';', ':', ')', '?', '!'])
        || (after.strip_prefix(' ')).is_some_and(|word| word.starts_with(char::is_lowercase));
    match (is_mid_sentence(before), sentence_goes_on) {
        _ if is_quoted => Role::Mention,
        (true, true) => Role::Mention,
        (true, false) if after.is_empty() => Role::Mention,
        (false, false) => Role::Boundary,
        _ => Role::Unclear,
    }
}

/// The mark that would close the quotation which `before` ends by opening.
fn closing_quote_after(before: &str) -> Option<char> {
    let mark = before.chars().last().filter(|&c| "`\"'“*".contains(c))?;
    let earlier = before.trim_end_matches(mark);
    let ends_one = earlier.ends_with(|c: char| c.is_ascii_alphanumeric() || ".!?)".contains(c));
    (!ends_one && !before.ends_with("```")).then_some(if mark == '“' { '”' } else { mark })
}

/// Whether what comes after `before` would be the next word of a sentence.
fn is_mid_sentence(before: &str) -> bool {
    let words = before.trim_end_matches([' ', '\t', '(']);
    // Scripts such as Chinese put no space between words.
    let is_apart = words.len() < before.len()
        || closing_quote_after(before).is_some()
        || before.ends_with(|c: char| c.is_alphabetic() && !c.is_ascii());
    is_apart && !words.is_empty() && !words.ends_with(['\n', '.', '!', '?', '。'])
}
