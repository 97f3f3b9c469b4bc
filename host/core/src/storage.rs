//! The errors of the dataset on disk and of its journal.

use std::io::{self, ErrorKind};
use std::path::Path;

use crate::{Failure, Reason, Recovery};

/// What is wrong with a dataset or its disk, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}; {fix}")]
pub struct StoreError {
    cause: String,
    fix: String,
}

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

impl StoreError {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            fix: fix.into(),
        }
    }

    /// A broken promise between warpline's own parts.
    pub fn bug(cause: impl Into<String>) -> Self {
        Self::new(cause, "this is a fault in warpline, please report it")
    }

    /// The same error, told of the folder `original` where it names its `copy`.
    #[must_use]
    pub fn of_original(self, copy: &str, original: &str) -> Self {
        Self::new(self.cause.replace(copy, original), self.fix)
    }

    pub fn newer_format(path: &Path, found: u64, known: u32) -> Self {
        Self::new(
            format!(
                "{} has format version {found}, and this warpline reads version {known}",
                path.display()
            ),
            "upgrade warpline",
        )
    }
}

/// No other cell would do better.
impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::new(Reason::Storage, error.to_string()).recover_by(Recovery::StopRun)
    }
}

pub trait IoContext<T> {
    /// Completes "cannot ACTION PATH".
    fn cannot(self, action: &str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn cannot(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|error| {
            let fix = match error.kind() {
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
                    "free some disk space, then resume with `-r if_possible`"
                }
                ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                    "check the folder's permissions, or choose another with `-o`"
                }
                ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::AlreadyExists => {
                    "check the path"
                }
                _ => "check the disk and its free space, then resume with `-r if_possible`",
            };
            StoreError::new(format!("cannot {action} {}: {error}", path.display()), fix)
        })
    }
}

/// `None` in place of "no such file".
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
