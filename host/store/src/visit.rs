//! A dataset as `status` and `cancel` see it, without its job.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use warpline_core::storage::{IoContext, Result};
use warpline_journal::Writer;

use crate::claim::Lock;
use crate::journal::Intake;
use crate::metadata::{Metadata, Status};
use crate::{layout, replacement};

#[derive(Debug)]
pub struct Visit {
    pub(crate) folder: PathBuf,
    pub(crate) metadata: Metadata,
}

/// How a dataset's latest run stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    /// A process is writing it now.
    Running,
    Killed,
    Stopped(String),
    Complete,
}

impl Standing {
    /// Of a dataset that no run is writing.
    pub(crate) fn of(metadata: &Metadata) -> Self {
        match metadata.status {
            Status::Running => Self::Killed,
            Status::Stopped => Self::Stopped(metadata.stop_reason.clone().unwrap_or_default()),
            Status::Complete => Self::Complete,
        }
    }
}

/// A dataset's journal, which this process alone may write until it is dropped.
#[derive(Debug)]
pub struct HeldJournal {
    // Declared before the lock, so that it is closed first.
    pub writer: Writer,
    _lock: Lock,
}

impl Visit {
    pub fn open(folder: &Path) -> Result<Self> {
        let metadata = Metadata::read(folder)?;
        Ok(Self {
            // Its lock and its replacement lie beside the real folder.
            folder: fs::canonicalize(folder).cannot("read", folder)?,
            metadata,
        })
    }

    /// While the dataset is being rebuilt, that run is the latest.
    pub fn standing(&self) -> Standing {
        match self.rebuild() {
            _ if Lock::is_held(&self.folder) => Standing::Running,
            Some((_, rebuild)) => Standing::of(&rebuild),
            None => Standing::of(&self.metadata),
        }
    }

    /// The folder and the metadata of a replacement that is not finished.
    pub(crate) fn rebuild(&self) -> Option<(PathBuf, Metadata)> {
        let pending = replacement::pending_of(&self.folder, &self.metadata)?;
        Some((replacement::folder_for(&self.folder), pending))
    }

    pub fn outbox(&self) -> PathBuf {
        self.folder.join(layout::OUTBOX)
    }

    /// `None` while a run has it.
    pub fn hold_journal(&self) -> Result<Option<HeldJournal>> {
        let Some(lock) = Lock::take(&self.folder)? else {
            return Ok(None);
        };
        let journal = Intake::open(&self.folder, &self.metadata.recipe, &Value::Null)?;
        Ok(Some(HeldJournal {
            writer: Writer::start(journal.file)?,
            _lock: lock,
        }))
    }
}
