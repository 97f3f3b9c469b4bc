//! A folder of agents' logs, with a row for each session.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use warpline_core::Problem;

use super::folder::{Folder, root_at};
use super::walk::Order;
use crate::agent_logs::{Format, LogReader};
use crate::builder::TableBuilder;
use crate::declared::Types;
use crate::encoding::encoding_named;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rollouts {
    format: Format,
    /// The folder of the logs: the agent's own unless set. `atif` has none, so it needs this key.
    path: Option<String>,
    /// A wildcard for the files' names: the format's own unless set.
    file_pattern: Option<String>,
    /// Whether to look in subfolders: true unless set.
    recursive: Option<bool>,
    /// `utf-8` unless set. A byte order mark overrides it.
    encoding: Option<String>,
    /// A type for each column that should not get its own, such as `{messages: json}`.
    pub(crate) types: Option<Types>,
}

impl Rollouts {
    pub(crate) fn root(&self, job_folder: &Path) -> Result<PathBuf, Problem> {
        if let Some(path) = &self.path {
            return root_at(path, job_folder);
        }
        let no_default = || {
            let name = self.format.name();
            Problem::new(format!("`{name}` logs have no default folder"))
        };
        (self.format.default_folder().ok_or_else(no_default))
            .and_then(|folder| root_at(folder, job_folder))
            .map_err(|problem| {
                Problem::new(problem.cause).fix("set `path` to the folder that holds the logs")
            })
    }

    pub(crate) fn read(&self, job_folder: &Path, table: &mut TableBuilder) -> Result<(), Problem> {
        let encoding = encoding_named(self.encoding.as_deref())?;
        let root = self.root(job_folder)?;
        let files = |pattern| Folder::new(root.clone(), pattern, self.recursive);
        let logs = files((self.file_pattern.as_deref()).unwrap_or(self.format.default_pattern()))?;
        let mut reader = LogReader::new(self.format, &root, encoding);
        if let Some(name) = self.format.index_name() {
            files(name)?.walk(Order::Names, |index| reader.read_index(index))?;
        }
        logs.read_each(Order::Text, table, |log, table| reader.read_log(log, table))?;
        reader.finish(table).map_err(|problem| problem.at("path"))
    }
}
