//! What every format's log is read into, and the row that it gives.

use std::path::Path;

use serde_json::{Value, json};
use warpline_core::Problem;

use super::format::Format;
use super::message::{Message, Role};
use crate::builder::{Cells, TableBuilder};
use crate::json_cells::Shape;
use crate::limits::{MOST_ROW_BYTES, row_too_long};

#[derive(Default)]
pub(super) struct Session {
    pub(super) id: String,
    /// The subagent whose part of the session this is.
    pub(super) agent_id: Option<String>,
    pub(super) is_sidechain: bool,
    pub(super) cwd: Option<String>,
    /// `cwd` unless set.
    pub(super) project_path: Option<String>,
    pub(super) git_branch: Option<String>,
    pub(super) started_at: Option<String>,
    pub(super) ended_at: Option<String>,
    pub(super) messages: Vec<Message>,
    pub(super) source_meta: Value,
}

/// Each column's name, its cell as JSON text, and that cell's shape.
pub(super) struct Row(Vec<(&'static str, String, Shape)>);

impl Session {
    pub(super) fn into_row(self, format: Format, path: &Path) -> Result<Row, Problem> {
        let trace_id = match self.agent_id.as_deref() {
            None | Some("") => self.id.clone(),
            Some(agent) => format!("{}:{agent}", self.id),
        };
        let messages = self.messages.iter();
        let tool_calls: usize = messages
            .clone()
            .map(|message| message.tool_calls.len())
            .sum();
        let last_answer = (messages.rev())
            .filter(|message| message.role == Role::Assistant)
            .map(Message::text)
            .find(|text| !text.is_empty());
        let cells = [
            ("trace_id", json!(trace_id)),
            ("source_kind", json!(format.name())),
            ("source_path", json!(path.to_string_lossy())),
            ("root_session_id", json!(self.id)),
            ("agent_id", json!(self.agent_id)),
            ("is_sidechain", json!(self.is_sidechain)),
            ("cwd", json!(self.cwd)),
            ("project_path", json!(self.project_path.or(self.cwd))),
            ("git_branch", json!(self.git_branch)),
            ("started_at", json!(self.started_at)),
            ("ended_at", json!(self.ended_at)),
            ("messages", json!(self.messages)),
            ("source_meta", self.source_meta),
            ("message_count", json!(self.messages.len())),
            ("tool_call_count", json!(tool_calls)),
            ("final_assistant_message", json!(last_answer)),
        ];
        let mut row = Vec::with_capacity(cells.len());
        for (name, value) in cells {
            let json = value.to_string();
            // A template that reads a message's field must not be refused because no log has it yet.
            let mut shape = match name {
                "messages" => Shape::of(&json!([Message::with_every_field()]).to_string())?,
                _ => Shape::Unknown,
            };
            shape.widen(Shape::of(&json)?);
            row.push((name, json, shape));
        }
        if row.iter().map(|(_, json, _)| json.len()).sum::<usize>() > MOST_ROW_BYTES {
            return Err(row_too_long());
        }
        Ok(Row(row))
    }
}

impl Row {
    pub(super) fn push(&self, table: &mut TableBuilder) -> Result<(), Problem> {
        let mut cells = Vec::with_capacity(self.0.len());
        for (name, json, shape) in &self.0 {
            let column = table.column(name, Cells::Verbatim)?;
            table.widen(column, shape.clone());
            cells.push((column, json.as_str()));
        }
        table.push_json(&mut cells)
    }
}
