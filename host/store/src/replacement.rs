//! Replacing a dataset by a new one, which is built in a hidden folder beside it.
//!
//! The two folders change places in one step. The old one is then emptied of the journal and the
//! user's own files, and removed. If that is cut short, its lower revision shows it for what it is.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use crate::error::{IoContext, Result};
use crate::metadata::Metadata;
use crate::{export, files, layout};

pub(crate) fn folder_for(dataset: &Path) -> PathBuf {
    layout::beside(dataset, "next")
}

fn set_aside(dataset: &Path) -> PathBuf {
    layout::beside(dataset, "old")
}

/// The replacement that an earlier run left unfinished. Clears away what a killed swap left.
pub(crate) fn pending(dataset: &Path, current: &Metadata) -> Result<Option<Metadata>> {
    retire(&set_aside(dataset), dataset)?;
    let next = folder_for(dataset);
    let pending = Metadata::find(&next)?.filter(|found| found.revision > current.revision);
    if pending.is_none() {
        retire(&next, dataset)?;
    }
    Ok(pending)
}

pub(crate) fn abandon(dataset: &Path) -> Result<()> {
    let next = folder_for(dataset);
    // Without its metadata, a half-removed folder is never taken up again.
    files::remove_file(&next.join(layout::METADATA))?;
    files::remove_folder(&next)
}

pub(crate) fn publish(dataset: &Path) -> Result<()> {
    let next = folder_for(dataset);
    match renameat_with(CWD, &next, CWD, dataset, RenameFlags::EXCHANGE) {
        Ok(()) => retire(&next, dataset),
        // Network file systems cannot exchange two names.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
            let old = set_aside(dataset);
            fs::rename(dataset, &old)
                .and_then(|()| fs::rename(&next, dataset))
                .cannot("replace", dataset)?;
            retire(&old, dataset)
        }
        Err(errno) => Err(errno.into()).cannot("replace", dataset),
    }
}

/// Puts the old dataset back if a run was killed between the two renames of [`publish`].
pub(crate) fn undo_half_swap(dataset: &Path) -> Result<()> {
    let old = set_aside(dataset);
    if old.exists() && folder_for(dataset).exists() && !dataset.exists() {
        fs::rename(&old, dataset).cannot("restore", dataset)?;
    }
    Ok(())
}

fn retire(old: &Path, dataset: &Path) -> Result<()> {
    const OUTDATED: [&str; 8] = [
        layout::BATCHES,
        layout::DROPPED_COLUMNS,
        layout::PROCESSORS,
        layout::PARTIAL,
        layout::IMAGES,
        layout::DROPPED_ROWS,
        layout::JOURNAL_WAL,
        layout::JOURNAL_ROLLBACK,
    ];
    if let Some(metadata) = Metadata::find(old)? {
        export::remove_all(old, &metadata.dataset_name)?;
    }
    for entry in files::list(old)? {
        let entry = entry?;
        let target = dataset.join(entry.file_name());
        if !OUTDATED.iter().any(|name| entry.file_name() == *name) && !target.exists() {
            fs::rename(entry.path(), &target).cannot("keep", &target)?;
        }
    }
    files::remove_folder(old)
}
