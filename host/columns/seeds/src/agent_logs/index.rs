//! What an agent's index files say of its sessions.

use std::collections::HashMap;

use serde_json::Value;
use warpline_core::Problem;

use crate::builder::no_temporary_space;
use crate::spool::Spool;

/// An index may describe a log anywhere in the seed, so all entries are kept. They hold whole
/// prompts, so only their ids stay in memory.
#[derive(Default)]
pub(super) struct Index {
    entries: Spool,
    numbers: HashMap<String, u64>,
}

impl Index {
    /// Adds entries by their sessions' ids. A later one replaces an earlier one.
    pub(super) fn extend(&mut self, entries: Vec<(String, Value)>) -> Result<(), Problem> {
        for (id, entry) in entries {
            self.numbers.insert(id, self.entries.len());
            (self.entries.push(entry.to_string().as_bytes()))
                .map_err(|error| no_temporary_space(&error))?;
        }
        Ok(())
    }

    /// The session's entry, or null.
    pub(super) fn entry(&self, id: &str) -> Result<Value, Problem> {
        let mut entry = Value::Null;
        if let Some(&number) = self.numbers.get(id) {
            let read = self.entries.read(number..number + 1, |json| {
                entry = serde_json::from_slice(json)?;
                Ok(())
            });
            read.map_err(|error| no_temporary_space(&error))?;
        }
        Ok(entry)
    }
}
