//! Replacing a dataset by a new one, which is built in a hidden folder beside it.
//!
//! The two folders change places in one step. The old one is then emptied of the journal and the
//! user's own files, and removed. If that is cut short, its lower revision shows it for what it is.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use crate::ledger::Ledger;
use crate::metadata::Metadata;
use crate::{files, layout, owned, resume, row_groups};
use warpline_core::storage::{IoContext, Result, if_present};

pub(crate) fn folder_for(dataset: &Path) -> PathBuf {
    layout::beside(dataset, "next")
}

fn set_aside(dataset: &Path) -> PathBuf {
    layout::beside(dataset, "old")
}

/// The replacement that an earlier run left unfinished. Clears away what a killed swap left.
pub(crate) fn pending(
    dataset: &Path,
    current: &Metadata,
    notices: &mut Vec<String>,
) -> Result<Option<Metadata>> {
    retire(&set_aside(dataset), dataset, notices)?;
    let pending = pending_of(dataset, current);
    if pending.is_none() {
        retire(&folder_for(dataset), dataset, notices)?;
    }
    Ok(pending)
}

/// As [`pending`], and changes nothing.
pub(crate) fn pending_of(dataset: &Path, current: &Metadata) -> Option<Metadata> {
    readable(&folder_for(dataset)).filter(|found| found.revision > current.revision)
}

pub(crate) fn abandon(dataset: &Path, notices: &mut Vec<String>) -> Result<()> {
    let next = folder_for(dataset);
    let metadata = readable(&next);
    // Without its metadata, a half-removed folder is never taken up again.
    files::remove_file(&next.join(layout::METADATA))?;
    clear(&next, metadata, dataset, notices)
}

/// Whether the finished dataset `new` may take the place of `old`, which is in `dataset`. It may not
/// if it lacks a larger share of its rows, by more than its `max_lost_share`.
pub(crate) fn is_good_enough(dataset: &Path, old: &Metadata, new: &Metadata) -> Result<bool> {
    // Rows that a step filters are not lacking, so only the shares that were lost can be compared.
    if old.recipe.job.has_steps() || new.recipe.job.has_steps() {
        let [was_lost, is_lost] =
            [old, new].map(|it| it.outcome.lost_share(it.recipe.grid().row_count()));
        // One shard may well have no rows, but a whole dataset without any is of no use.
        let is_emptied = new.outcome.rows_written == 0
            && (new.outcome.rows_lost > 0
                || (new.recipe.shard.is_none() && old.outcome.rows_written > 0));
        let is_worse =
            is_lost - was_lost > new.max_lost_share && row_groups::roots_on_disk(dataset)? > 0;
        return Ok(!is_emptied && !is_worse);
    }
    let (had, has) = (
        row_groups::roots_on_disk(dataset)?,
        new.outcome.rows_written,
    );
    let [old_asked, asked] = [old, new].map(|metadata| metadata.recipe.grid().row_count());
    let expected = if resume::same_values(&old.recipe, &new.recipe) {
        // Further rows of the same job take nothing away from those that were there.
        had.min(asked) as f64
    } else {
        let comparable = old_asked.min(asked);
        had.min(comparable) as f64 * asked as f64 / comparable as f64
    };
    Ok(has > 0 && (expected - has as f64) / asked as f64 <= new.max_lost_share)
}

pub(crate) fn publish(dataset: &Path, notices: &mut Vec<String>) -> Result<()> {
    let next = folder_for(dataset);
    match renameat_with(CWD, &next, CWD, dataset, RenameFlags::EXCHANGE) {
        Ok(()) => retire(&next, dataset, notices),
        // Network file systems cannot exchange two names.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
            let old = set_aside(dataset);
            fs::rename(dataset, &old)
                .and_then(|()| fs::rename(&next, dataset))
                .cannot("replace", dataset)?;
            retire(&old, dataset, notices)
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

pub(crate) fn remove_journal(folder: &Path) -> Result<()> {
    [
        layout::JOURNAL_WAL,
        layout::JOURNAL_ROLLBACK,
        layout::JOURNAL,
    ]
    .iter()
    .try_for_each(|name| files::remove_file(&folder.join(name)))
}

/// A hidden folder holds nothing that cannot be made again, so damage to it stops no run.
fn readable(folder: &Path) -> Option<Metadata> {
    Metadata::find(folder).ok().flatten()
}

fn retire(old: &Path, dataset: &Path, notices: &mut Vec<String>) -> Result<()> {
    let journal = dataset.join(layout::JOURNAL);
    if !journal.exists() {
        if_present(fs::rename(old.join(layout::JOURNAL), &journal)).cannot("keep", &journal)?;
    }
    clear(old, readable(old), dataset, notices)
}

/// Removes `folder`, and moves whatever warpline did not write there into `dataset`.
fn clear(
    folder: &Path,
    metadata: Option<Metadata>,
    dataset: &Path,
    notices: &mut Vec<String>,
) -> Result<()> {
    let name = dataset.file_name().unwrap_or_default().to_string_lossy();
    owned::retire_exports(
        folder,
        metadata.as_ref().map_or(&name, |old| &old.dataset_name),
        notices,
    )?;
    owned::remove_rows(folder, metadata.as_ref(), notices)?;
    remove_journal(folder)?;
    owned::remove_partial_files(folder)?;
    owned::remove_run_records(folder)?;
    owned::retire_profiles(folder, false, notices)?;
    let ledgers = metadata
        .as_ref()
        .map_or(&[Ledger::Dropped][..], |old| old.recipe.ledgers());
    let ledgers = ledgers.iter().map(|ledger| ledger.file_name());
    for name in ledgers.chain([layout::BUILDER_CONFIG, layout::METADATA]) {
        files::remove_file(&folder.join(name))?;
    }
    owned::move_all(folder, dataset, notices)?;
    files::remove_folder(folder)
}
