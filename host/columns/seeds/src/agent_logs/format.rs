//! The formats of logs, and where each agent keeps them.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

/// The agent that wrote the logs, or `atif` for the Agent Trajectory Interchange Format.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Format {
    Atif,
    ClaudeCode,
    Codex,
    HermesAgent,
    PiCodingAgent,
}

/// What a file's path says that it is.
pub(super) enum FileKind {
    Log,
    /// Something else that the agent is known to write, and that needs no warning.
    Companion,
    Other,
}

impl Format {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Atif => "atif",
            Self::ClaudeCode => "claude_code",
            Self::Codex => "codex",
            Self::HermesAgent => "hermes_agent",
            Self::PiCodingAgent => "pi_coding_agent",
        }
    }

    pub(crate) fn default_folder(self) -> Option<&'static str> {
        match self {
            Self::Atif => None,
            Self::ClaudeCode => Some("~/.claude/projects"),
            Self::Codex => Some("~/.codex/sessions"),
            Self::HermesAgent => Some("~/.hermes/sessions"),
            Self::PiCodingAgent => Some("~/.pi/agent/sessions"),
        }
    }

    pub(crate) fn default_pattern(self) -> &'static str {
        match self {
            Self::Atif => "*.json",
            Self::HermesAgent => "*.json*",
            Self::ClaudeCode | Self::Codex | Self::PiCodingAgent => "*.jsonl",
        }
    }

    /// The name of the files in which the agent keeps further facts about its sessions.
    pub(crate) fn index_name(self) -> Option<&'static str> {
        match self {
            Self::ClaudeCode => Some("sessions-index.json"),
            Self::HermesAgent => Some("sessions.json"),
            Self::Atif | Self::Codex | Self::PiCodingAgent => None,
        }
    }

    /// `path` starts below the seed's folder.
    pub(super) fn kind_of(self, path: &Path) -> FileKind {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let (is_json, is_lines) = (name.ends_with(".json"), name.ends_with(".jsonl"));
        let is_log = match self {
            Self::Atif => is_json,
            Self::ClaudeCode => {
                let is_tool_result = path.iter().any(|part| part == "tool-results");
                is_lines && !is_tool_result && name != "history.jsonl"
            }
            Self::Codex => is_lines && name.starts_with("rollout-"),
            Self::HermesAgent if is_json && !name.starts_with("session_") => {
                return FileKind::Companion;
            }
            Self::HermesAgent => is_json || is_lines,
            Self::PiCodingAgent => is_lines,
        };
        if is_log {
            FileKind::Log
        } else {
            FileKind::Other
        }
    }
}
