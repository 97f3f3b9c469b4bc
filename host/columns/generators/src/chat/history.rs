//! `history`: earlier messages from a row's cell, in the chat-completions form that a trace has.

use serde::Deserialize;
use warpline_conversation::history;
use warpline_conversation::trace::Trace;
use warpline_core::model::Message;
use warpline_core::{Cell, ColumnSpec, Description, Failure, JobContext, Problem, ValueRef};

use crate::reference::Reference;

const CHAT_TYPES: [&str; 4] = ["llm-code", "llm-judge", "llm-structured", "llm-text"];

pub(super) struct History {
    source: Reference,
    /// A provider fetches any address that it is sent, so the job's reach must list where one comes
    /// from. That holds only for a chat column's own trace, whose addresses were sent before.
    may_hold_addresses: bool,
}

impl History {
    pub(super) fn new(name: String, job: &JobContext<'_>) -> Result<Self, Problem> {
        let (owner, is_trace) = name
            .strip_suffix("__trace")
            .map_or((&*name, false), |owner| (owner, true));
        let is_owner = |column: &&ColumnSpec| {
            column.name == owner && CHAT_TYPES.contains(&column.column_type.as_str())
        };
        let chat = job.columns.iter().find(is_owner);
        let trace = chat.and_then(|chat| Trace::deserialize(chat.config.get("with_trace")?).ok());
        let holds = match (chat, is_trace) {
            (Some(_), true) if trace == Some(Trace::LastMessage) => Some("only the last message"),
            (Some(chat), false) if chat.column_type != "llm-structured" => Some("one reply"),
            _ => None,
        };
        if let Some(holds) = holds {
            return Err(Problem::new(format!("`{name}` holds {holds}, and no conversation"))
                .fix(format!("give `{owner}` the key `with_trace: all_messages`, and name `{owner}__trace` here"))
                .at("history"));
        }
        Ok(Self {
            may_hold_addresses: is_trace
                && !name.contains('.')
                && trace == Some(Trace::AllMessages),
            source: Reference::new("history", name)?,
        })
    }

    pub(super) fn declare(&self, description: Description) -> Description {
        self.source.declare(description)
    }

    /// Null, blank text and an empty list are a conversation that has yet to start.
    pub(super) fn messages(&self, cell: Cell<'_>) -> Result<Vec<Message>, Failure> {
        let conversation = |list: &_| history::read(list, &|_| self.may_hold_addresses);
        self.source.read(cell, |value| match value {
            ValueRef::Text(text) if text.trim().is_empty() => Ok(Vec::new()),
            ValueRef::Text(text) => {
                conversation(&serde_json::from_str(text).unwrap_or_else(|_| text.into()))
            }
            other => conversation(&other.to_json()),
        })
    }
}
