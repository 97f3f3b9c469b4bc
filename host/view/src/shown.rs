//! What a value is to a reader: a chat, code, a judge's scores, an image, or plain data.
//!
//! The form comes from the value's shape, so a chat reads as one whichever column made it.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::{Map, Value};
use warpline_text::excerpt;

/// A longer list ends in a remark.
const MOST_ITEMS: usize = 500;
/// A list of more numbers is a vector, of which only the start is shown.
const MOST_NUMBERS: usize = 32;
/// The formats that a browser only draws. SVG can hold scripts, so it is none of them.
const IMAGE_TYPES: [(&str, &str); 5] = [
    ("png", "image/png"),
    ("jpg", "image/jpeg"),
    ("jpeg", "image/jpeg"),
    ("gif", "image/gif"),
    ("webp", "image/webp"),
];

/// The language of each column that holds code, by the column's name.
pub type CodeColumns = HashMap<String, String>;

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "kind", content = "content", rename_all = "snake_case")]
pub enum Shown {
    Null,
    /// A number or a truth, as text, since a browser would round a long integer.
    Plain(String),
    Text(String),
    /// warpline's own words, in the place of what is not shown.
    Remark(String),
    Code {
        language: String,
        text: String,
    },
    /// A path in the dataset's folder, or a `data:` URI.
    Image(String),
    Chat(Vec<Message>),
    Scores(Vec<Score>),
    Verdict {
        /// `valid`, `invalid` or `no verdict`.
        verdict: &'static str,
        details: Vec<Entry>,
    },
    List(Vec<Shown>),
    Object(Vec<Entry>),
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Entry {
    pub name: String,
    pub value: Shown,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Message {
    pub role: String,
    /// The content's parts have no name. Reasoning, tool calls and other fields have one.
    pub parts: Vec<Entry>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Score {
    pub name: String,
    pub score: String,
    pub reason: String,
}

impl Entry {
    /// One for each member of an object, such as the cells of a row.
    pub fn all<'a>(
        members: impl IntoIterator<Item = (&'a String, &'a Value)>,
        code: &CodeColumns,
    ) -> Vec<Self> {
        let entry = |(name, value): (&String, &Value)| match (code.get(name), value) {
            (Some(language), Value::String(text)) => {
                let (language, text) = (language.clone(), text.clone());
                Self::new(name, Shown::Code { language, text })
            }
            _ => Self::new(name, Shown::of(value, code)),
        };
        members.into_iter().map(entry).collect()
    }

    fn new(name: &str, value: Shown) -> Self {
        let name = name.into();
        Self { name, value }
    }
}

impl Shown {
    fn of(value: &Value, code: &CodeColumns) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(_) | Value::Number(_) => Self::Plain(value.to_string()),
            Value::String(text) if is_image(text) => Self::Image(text.clone()),
            Value::String(text) => Self::Text(text.clone()),
            Value::Array(items) if is_chat(items) => {
                let messages = items.iter().filter_map(Value::as_object);
                Self::Chat(messages.map(|it| Message::of(it, code)).collect())
            }
            Value::Array(items) if is_vector(items) => {
                let start = Vec::from_iter(items[..4].iter().map(Value::to_string));
                Self::Remark(format!("{} numbers: {}, …", items.len(), start.join(", ")))
            }
            Value::Array(items) if items.iter().all(Value::is_number) => {
                let numbers = Vec::from_iter(items.iter().map(Value::to_string));
                Self::Plain(format!("[{}]", numbers.join(", ")))
            }
            Value::Array(items) => {
                let shown = items.iter().take(MOST_ITEMS).map(|it| Self::of(it, code));
                let rest = (items.len() > MOST_ITEMS)
                    .then(|| Self::Remark(format!("and {} more", items.len() - MOST_ITEMS)));
                Self::List(shown.chain(rest).collect())
            }
            Value::Object(members) if members.is_empty() => Self::Plain("{}".into()),
            Value::Object(members) => scores(members)
                .or_else(|| verdict(members, code))
                .unwrap_or_else(|| Self::Object(Entry::all(members, code))),
        }
    }

    /// Its start on one line, of at most `chars` characters and an ellipsis.
    pub(crate) fn brief(&self, chars: usize) -> String {
        let joined = |parts: &mut dyn Iterator<Item = String>| {
            let mut line = String::new();
            for part in parts {
                line.extend([if line.is_empty() { "" } else { " · " }, &part]);
                if line.chars().count() > chars {
                    break;
                }
            }
            excerpt(&line, chars)
        };
        let entries = |entries: &[Entry]| {
            joined(&mut entries.iter().map(|it| match it.name.as_str() {
                "" => it.value.brief(chars),
                name => format!("{name}: {}", it.value.brief(chars)),
            }))
        };
        match self {
            Self::Null => "null".into(),
            Self::Plain(text) | Self::Text(text) | Self::Remark(text) | Self::Code { text, .. } => {
                excerpt(text, chars)
            }
            Self::Image(source) => excerpt(source, chars),
            Self::Chat(messages) => joined(
                &mut (messages.iter()).map(|it| format!("{}: {}", it.role, entries(&it.parts))),
            ),
            Self::Scores(scores) => {
                joined(&mut scores.iter().map(|it| format!("{} {}", it.name, it.score)))
            }
            Self::Verdict { verdict, .. } => (*verdict).into(),
            Self::List(items) => joined(&mut items.iter().map(|item| item.brief(chars))),
            Self::Object(members) => entries(members),
        }
    }
}

impl Message {
    fn of(message: &Map<String, Value>, code: &CodeColumns) -> Self {
        let (role_key, content_key) = message_keys(message).unwrap_or_default();
        let (mut thoughts, mut content, mut others) = (Vec::new(), Vec::new(), Vec::new());
        let block = |value: &Value| Entry::new("", Shown::of(block_content(value), code));
        for (key, value) in message {
            match (key.as_str(), value) {
                (_, Value::Null) => {}
                (key, _) if key == role_key => {}
                (key, Value::Array(blocks)) if key == content_key => {
                    content.extend(blocks.iter().map(block));
                }
                (key, _) if key == content_key => content.push(block(value)),
                ("reasoning_content", _) => {
                    thoughts.push(Entry::new("reasoning", Shown::of(value, code)));
                }
                ("tool_calls", Value::Array(calls)) => {
                    others.extend(calls.iter().map(|call| tool_call(call, code)));
                }
                _ => others.push(Entry::new(key, Shown::of(value, code))),
            }
        }
        Self {
            role: message.get(role_key).map(as_text).unwrap_or_default(),
            parts: [thoughts, content, others].into_iter().flatten().collect(),
        }
    }
}

/// The keys of a message's speaker and content, in OpenAI's form or in ShareGPT's.
fn message_keys(message: &Map<String, Value>) -> Option<(&'static str, &'static str)> {
    let has = |key| message.contains_key(key);
    let speaks = |key| message.get(key).is_some_and(Value::is_string);
    if speaks("role") && (has("content") || has("tool_calls")) {
        return Some(("role", "content"));
    }
    (speaks("from") && speaks("value") && message.len() == 2).then_some(("from", "value"))
}

/// The text or the image's address in a block of a message's content. Any other block stays whole.
fn block_content(block: &Value) -> &Value {
    let inner = match block["type"].as_str() {
        Some("text") => &block["text"],
        Some("image_url") => &block["image_url"]["url"],
        _ => block,
    };
    if inner.is_string() { inner } else { block }
}

fn tool_call(call: &Value, code: &CodeColumns) -> Entry {
    let Some(name) = call["function"]["name"].as_str() else {
        return Entry::new("calls", Shown::of(call, code));
    };
    let arguments = &call["function"]["arguments"];
    // Arguments that are JSON text stay text, since parsing could round a number or lose a key.
    let arguments = match arguments.as_str() {
        Some(text) => Shown::Code {
            language: "json".into(),
            text: text.into(),
        },
        None => Shown::of(arguments, code),
    };
    let id = call["id"].as_str().map(|id| format!(" ({id})"));
    Entry::new(
        &format!("calls {name}{}", id.unwrap_or_default()),
        arguments,
    )
}

fn scores(rubrics: &Map<String, Value>) -> Option<Shown> {
    let score = |(name, rubric): (&String, &Value)| {
        let rubric = rubric.as_object().filter(|rubric| rubric.len() == 2)?;
        Some(Score {
            name: name.clone(),
            score: as_text(rubric.get("score")?),
            reason: as_text(rubric.get("reasoning")?),
        })
    };
    (rubrics.iter().map(score).collect::<Option<_>>()).map(Shown::Scores)
}

fn verdict(members: &Map<String, Value>, code: &CodeColumns) -> Option<Shown> {
    let verdict = match members.get("is_valid")? {
        Value::Bool(true) => "valid",
        Value::Bool(false) => "invalid",
        Value::Null => "no verdict",
        _ => return None,
    };
    let details = Entry::all(members.iter().filter(|(key, _)| *key != "is_valid"), code);
    Some(Shown::Verdict { verdict, details })
}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

pub(crate) fn is_chat(items: &[Value]) -> bool {
    !items.is_empty() && (items.iter()).all(|it| it.as_object().and_then(message_keys).is_some())
}

fn is_vector(items: &[Value]) -> bool {
    items.len() > MOST_NUMBERS && items.iter().all(Value::is_number)
}

/// The media type of a path like those that an `image` column writes.
pub(crate) fn image_type(path: &str) -> Option<&'static str> {
    let (_, extension) = path.strip_prefix("images/")?.rsplit_once('.')?;
    let found = IMAGE_TYPES.iter().find(|(known, _)| *known == extension);
    let is_plain = !path.contains('\n') && path.split('/').all(|part| part != "..");
    found.filter(|_| is_plain).map(|(_, media)| *media)
}

fn is_image(text: &str) -> bool {
    let embeds = |(_, media): &(&str, &str)| {
        let rest = text
            .strip_prefix("data:")
            .and_then(|it| it.strip_prefix(media));
        rest.is_some_and(|rest| rest.starts_with(";base64,"))
    };
    image_type(text).is_some() || IMAGE_TYPES.iter().any(embeds)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn brief(value: Value) -> String {
        Shown::of(&value, &CodeColumns::new()).brief(200)
    }

    #[test]
    fn a_chat_keeps_its_reasoning_its_tool_calls_and_fields_of_its_own() {
        let call = json!({"id": "c1", "function": {"name": "add", "arguments": "{\"a\": 1}"}});
        let chat = json!([
            {"role": "user", "content": [{"type": "text", "text": "Sum?", "image_url": null}], "mood": "calm"},
            {"role": "assistant", "content": null, "tool_calls": [call], "reasoning_content": "Easy."},
        ]);
        assert_eq!(
            brief(chat),
            "user: Sum? · mood: calm · assistant: reasoning: Easy. · calls add (c1): {\"a\": 1}"
        );
        assert_eq!(brief(json!([{"from": "gpt", "value": "Hi"}])), "gpt: Hi");
    }

    #[test]
    fn a_shape_that_only_resembles_a_form_loses_nothing() {
        let rubric = json!({"Tone": {"score": 3, "reasoning": "Fine", "by": "me"}});
        assert_eq!(brief(rubric), "Tone: score: 3 · reasoning: Fine · by: me");
        assert_eq!(brief(json!({"is_valid": "maybe"})), "is_valid: maybe");
        assert_eq!(brief(json!([{"role": "cook"}])), "role: cook");
        assert_eq!(brief(json!(u64::MAX)), "18446744073709551615");
    }

    #[test]
    fn only_drawn_formats_in_the_dataset_are_images() {
        assert!(is_image("images/logo/a.png") && is_image("data:image/webp;base64,AA"));
        for text in [
            "images/../../a.png",
            "images/a.svg",
            "/images/a.png",
            "https://example.com/images/a.png",
            "data:image/svg+xml;base64,AA",
        ] {
            assert!(!is_image(text), "{text}");
        }
    }
}
