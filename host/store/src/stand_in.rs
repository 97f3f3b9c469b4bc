//! A copy of a dataset for a dry run, which can then open it as any run would.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{self, Path};

use tempfile::TempDir;
use warpline_core::storage::{IoContext, Result, StoreError, if_present};

use crate::claim::{Lock, check_no_batches_are_left};
use crate::{Resume, Shard, files, grid, layout, replacement};

/// The files that a run reads or changes in place. It only ever replaces a batch file, so those are links.
const COPIED: [&str; 10] = [
    layout::METADATA,
    layout::BUILDER_CONFIG,
    layout::JOURNAL,
    layout::JOURNAL_WAL,
    layout::JOURNAL_ROLLBACK,
    layout::OUTBOX,
    "outbox.sqlite-journal",
    layout::DROPPED_ROWS,
    layout::FILTERED_ROWS,
    layout::TRAIL,
];

/// A temporary folder to stand in for `artifact_path`, with what a run would use of the dataset `name`.
pub fn copy_for_dry_run(
    artifact_path: &Path,
    name: &str,
    resume: Resume,
    shard: Option<Shard>,
) -> Result<TempDir> {
    layout::check_name("dataset", name)?;
    let copy = tempfile::tempdir().cannot("make a folder in", &std::env::temp_dir())?;
    let (given, target) = (artifact_path.join(name), copy.path().join(name));
    check_no_batches_are_left(&given, resume)?;
    let folder = if_present(fs::canonicalize(&given)).cannot("read", &given)?;
    let Some(folder) = folder.filter(|folder| folder.is_dir() && resume != Resume::Never) else {
        return Ok(copy);
    };
    if Lock::is_held(&folder) {
        return Err(StoreError::new(
            format!("another process is writing {}", given.display()),
            "wait for that run to end",
        ));
    }
    copy_tree(&folder, &target)?;
    copy_tree(
        &replacement::folder_for(&folder),
        &replacement::folder_for(&target),
    )?;
    // A shard that grows takes over answers from those beside it, which it only reads.
    for entry in files::list(artifact_path)?.filter(|_| shard.is_some()) {
        let entry = entry?;
        let link = copy.path().join(entry.file_name());
        if entry.path().is_dir()
            && !link.exists()
            && !entry.file_name().as_encoded_bytes().starts_with(b".")
        {
            (path::absolute(entry.path()).and_then(|path| symlink(path, &link)))
                .cannot("write", &link)?;
        }
    }
    Ok(copy)
}

fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    for entry in files::list(from)? {
        let entry = entry?;
        let (name, source) = (entry.file_name(), entry.path());
        let (target, name) = (to.join(&name), name.to_string_lossy());
        files::create_folder(to)?;
        if entry.file_type().cannot("read", &source)?.is_dir() || name == layout::BATCHES {
            if name != layout::IMAGES && name != layout::EXPORTS {
                copy_tree(&source, &target)?;
            }
        } else if grid::batch_number(&name).is_some() {
            symlink(&source, &target).cannot("write", &target)?;
        } else if COPIED.contains(&&*name)
            || (from.ends_with(layout::PARTIAL) && name.ends_with(".jsonl"))
        {
            fs::copy(&source, &target).map_err(|error| {
                StoreError::new(
                    format!("cannot copy {} for the dry run: {error}", source.display()),
                    "set TMPDIR to a folder that has room for it",
                )
            })?;
        }
    }
    Ok(())
}
