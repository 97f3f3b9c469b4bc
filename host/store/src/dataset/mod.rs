mod open;
mod profiling;
mod segments;

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Map, Value};
use warpline_core::RunInfo;
use warpline_journal::{Journal, Writer};

pub use self::segments::FinishedRows;
use crate::claim::Claim;
use crate::metadata::{Metadata, Status};
use crate::row_groups::{OpenGroup, RowGroups};
use crate::stash::Stash;
use crate::{
    Contents, FunnelStep, JobIdentity, earlier_rows, files, layout, owned, replacement, stored_job,
};
use warpline_core::storage::{Result, StoreError};

/// A dataset that this process alone may write, until it is dropped. Every method may block.
#[derive(Debug)]
pub struct Dataset {
    // Declared before the claim, so that the journal is closed before the lock is released.
    writer: Writer,
    pub(crate) groups: RowGroups,
    /// The row groups of which only the first rows have come.
    open: Mutex<HashMap<u64, OpenGroup>>,
    /// By the first root of their segments.
    stashes: Mutex<HashMap<u64, Stash>>,
    metadata: Metadata,
    /// The dataset whose place this one is to take.
    replaced: Option<Metadata>,
    /// Whether the same job, under the same rules, made the rows that are there.
    is_unedited: bool,
    has_replacements: bool,
    is_resumed: bool,
    claim: Claim,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Every group is written, though some rows may have been dropped.
    Complete,
    /// With the reason, for `metadata.json`.
    Stopped(String),
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// Where this run's files are now.
    pub folder: PathBuf,
    /// The dataset that stays as it was, because its replacement is unfinished or lost too many rows.
    pub unreplaced: Option<PathBuf>,
    /// Of this shard, if it is one. In a job with steps, these are its roots.
    pub rows_asked: u64,
    /// More than `max_lost_share` of those rows were lost, so the run is no success.
    pub is_short: bool,
    pub lost_share: f64,
    pub max_lost_share: f64,
    pub outcome: Contents,
    /// Warnings, such as which of the user's files had to give up their names, and which columns have no one type.
    pub notices: Vec<String>,
}

impl Dataset {
    /// Not the name that was asked for, if that was taken.
    pub fn name(&self) -> &str {
        &self.claim.name
    }

    /// Where this run writes. For a replacement, that is a hidden folder until it is finished.
    pub fn folder(&self) -> &Path {
        &self.groups.folder
    }

    /// What the user should hear before the run: a new name, what is reused, what was damaged.
    pub fn notices(&self) -> &[String] {
        &self.claim.notices
    }

    pub fn run_info(&self) -> RunInfo {
        let recipe = &self.metadata.recipe;
        RunInfo {
            seed: recipe.seed,
            date: recipe.date,
            rows: recipe.rows,
            folder: self.folder().into(),
        }
    }

    pub fn row_numbers(&self) -> Range<u64> {
        self.groups.grid.numbers.clone()
    }

    pub fn group_count(&self) -> u64 {
        self.groups.grid.group_count()
    }

    /// Groups count from 0, in a shard too.
    pub fn group_rows(&self, index: u64) -> Range<u64> {
        self.groups.grid.rows(index)
    }

    /// Whether an earlier run filled every place of the group, so that it need not run.
    pub fn is_kept(&self, index: u64) -> bool {
        self.groups.is_kept(index)
    }

    /// The roots of the groups that are kept.
    pub fn kept_roots(&self) -> u64 {
        let kept = (0..self.group_count()).filter(|&index| self.is_kept(index));
        kept.map(|index| self.group_rows(index))
            .map(|numbers| numbers.end - numbers.start)
            .sum()
    }

    /// Whether this run makes rows again that `--exact` drew as replacements. It must then replace
    /// dropped rows too, or those rows would change.
    pub fn has_replacements(&self) -> bool {
        self.has_replacements
    }

    /// Renames the user's files whose names the records of this run need, the trace's too if `trace`.
    pub fn make_way_for_run_records(&mut self, trace: bool) -> Result<()> {
        owned::make_way_for_run_records(&self.groups.folder, trace, &mut self.claim.notices)
    }

    /// Has the path of each batch file sent, as soon as the file is written.
    pub fn announce_batches(&mut self, listener: Option<mpsc::Sender<PathBuf>>) {
        self.groups.batch_listener = listener;
    }

    /// Whether it takes up a dataset that was there.
    pub fn is_resumed(&self) -> bool {
        self.is_resumed
    }

    pub fn journal(&self) -> Journal {
        self.writer.journal().clone()
    }

    /// Where the batches that are with a provider are recorded. The file need not exist.
    pub fn outbox(&self) -> PathBuf {
        self.claim.folder.join(layout::OUTBOX)
    }

    /// The funnel of the rows that earlier runs made. Empty without those, or without steps.
    pub fn earlier_funnel(&self) -> &[FunnelStep] {
        &self
            .replaced
            .as_ref()
            .unwrap_or(&self.metadata)
            .outcome
            .funnel
    }

    /// The names of those columns of `job` that earlier runs had in the same form.
    pub fn unedited_columns(&self, job: &Value) -> Vec<String> {
        stored_job::unedited_columns(&self.claim.folder, job)
    }

    fn job(&self) -> &JobIdentity {
        &self.metadata.recipe.job
    }

    /// Adds a file of the caller's own to the folder, before [`finish`](Self::finish).
    pub fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        layout::check_name("file", name)?;
        files::write_json(self.folder(), name, value)
    }

    /// Closes the journal and writes `metadata.json`, with `extra` under its key `run`. A complete
    /// replacement that is good enough then takes the old dataset's place. Call it once, after the last group.
    pub fn finish(&self, ending: Ending, extra: Map<String, Value>) -> Result<Summary> {
        let idle_noted = match ending {
            Ending::Complete => self.writer.journal().note_idle(),
            Ending::Stopped(_) => Ok(()),
        };
        let journal_closed = self.writer.close().and(idle_noted);
        let folder = self.folder();
        self.stashes.lock().clear();
        let mut metadata = self.metadata.clone();
        (metadata.outcome, metadata.file_paths) = self.groups.sum_up()?;
        // It is still complete only if there was nothing to do, and then the last real run stays on record.
        if metadata.status != Status::Complete {
            metadata.extra = extra;
            (metadata.status, metadata.stop_reason) = match (ending, &journal_closed) {
                (Ending::Stopped(reason), _) => (Status::Stopped, Some(reason)),
                (Ending::Complete, Err(error)) => (Status::Stopped, Some(error.to_string())),
                (Ending::Complete, _) if metadata.outcome.groups_written < self.group_count() => {
                    return Err(StoreError::bug("the run ended with groups unwritten"));
                }
                (Ending::Complete, _) => (Status::Complete, None),
            };
        }
        let mut notices = Vec::from_iter(self.groups.found_types.lock().notices());
        if self.groups.wrote_any() {
            owned::retire_exports(folder, &metadata.dataset_name, &mut notices)?;
        }
        metadata.write(folder)?;
        owned::remove_partial_files(folder)?;
        journal_closed?;

        let unreplaced = match &self.replaced {
            Some(old)
                if metadata.status == Status::Complete
                    && replacement::is_good_enough(&self.claim.folder, old, &metadata)? =>
            {
                if self.is_unedited && !self.job().weighs_rows_together() {
                    earlier_rows::check_replacement(&self.claim.folder, &old.recipe, &self.groups)?;
                }
                replacement::publish(&self.claim.folder, &mut notices)?;
                None
            }
            old => old.as_ref().map(|_| self.claim.folder.clone()),
        };
        let rows_asked = self.groups.grid.row_count();
        let lost_share = metadata.outcome.lost_share(rows_asked);
        Ok(Summary {
            folder: match unreplaced {
                Some(_) => folder.into(),
                None => self.claim.folder.clone(),
            },
            unreplaced,
            rows_asked,
            is_short: lost_share > metadata.max_lost_share,
            lost_share,
            max_lost_share: metadata.max_lost_share,
            outcome: metadata.outcome,
            notices,
        })
    }
}
