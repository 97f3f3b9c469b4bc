//! Telling the files that warpline wrote in a dataset's folder from those of the user.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warpline_core::{Destination, StoredColumn};

use crate::error::{IoContext, Result, if_present};
use crate::metadata::{Metadata, read_versioned};
use crate::{export, files, grid, layout};

const RECEIPT_VERSION: u32 = 1;

/// The hidden file beside an export, by which a later run knows that nobody has changed it.
#[derive(Serialize, Deserialize)]
struct Receipt {
    format_version: u32,
    xxh3: u64,
}

fn receipt_for(export: &Path) -> PathBuf {
    layout::beside(export, "receipt")
}

pub(crate) fn note_export(path: &Path) -> Result<()> {
    let receipt = Receipt {
        format_version: RECEIPT_VERSION,
        xxh3: files::checksum(path)?,
    };
    serde_json::to_vec(&receipt)
        .map_err(Into::into)
        .and_then(|json| fs::write(receipt_for(path), json))
        .cannot("write", &receipt_for(path))
}

/// Removes the exports of rows that have changed. A file that is not as it was exported holds the
/// user's work, so it only gives up its name.
pub(crate) fn retire_exports(folder: &Path, dataset_name: &str) -> Result<()> {
    for path in export::existing(folder, dataset_name) {
        let receipt = read_versioned::<Receipt>(&receipt_for(&path), RECEIPT_VERSION);
        match receipt.ok().flatten() {
            Some(receipt) if receipt.xxh3 == files::checksum(&path)? => files::remove_file(&path)?,
            _ => fs::rename(&path, free_name(&path)).cannot("keep", &path)?,
        }
        files::remove_file(&receipt_for(&path))?;
    }
    Ok(())
}

/// Removes the batch files and generated images, and the folders that this leaves empty. Without
/// `metadata`, no image is known to be generated.
pub(crate) fn remove_rows(folder: &Path, metadata: Option<&Metadata>) -> Result<()> {
    let has_column = |is_wanted: &dyn Fn(&StoredColumn) -> bool| {
        metadata.map(|metadata| metadata.recipe.job.columns.iter().any(is_wanted))
    };
    let is_batch = |name: &str| grid::batch_number(name).is_some();
    remove_files(&folder.join(layout::BATCHES), is_batch)?;
    remove_files(&folder.join(layout::DROPPED_COLUMNS), is_batch)?;

    let processors = folder.join(layout::PROCESSORS);
    for name in names_in(&processors)? {
        let destination = Destination::Processor(name.clone());
        if has_column(&|column| column.destination == destination) != Some(false) {
            remove_files(&processors.join(name), is_batch)?;
        }
    }
    files::remove_if_empty(&processors);

    let images = folder.join(layout::IMAGES);
    for name in names_in(&images)? {
        let makes_images =
            |column: &StoredColumn| column.column_type == "image" && column.field.name == name;
        if has_column(&makes_images) == Some(true) {
            remove_files(&images.join(&name), is_named_by_uuid)?;
        }
    }
    files::remove_if_empty(&images);
    Ok(())
}

/// Moves what is in `from` to the same place in `to`. A file whose place is taken by a different
/// one gets another name.
pub(crate) fn move_all(from: &Path, to: &Path) -> Result<()> {
    for entry in files::list(from)? {
        let entry = entry?;
        let (source, mut target) = (entry.path(), to.join(entry.file_name()));
        let kind = entry.file_type().cannot("read", &source)?;
        match kind_of(&target)? {
            None => {}
            Some(taken) if taken.is_dir() && kind.is_dir() => {
                move_all(&source, &target)?;
                continue;
            }
            Some(taken)
                if taken.is_file()
                    && kind.is_file()
                    && files::checksum(&source)? == files::checksum(&target)? =>
            {
                continue;
            }
            Some(_) => target = free_name(&target),
        }
        files::create_folder(to)?;
        fs::rename(&source, &target).cannot("keep", &target)?;
    }
    Ok(())
}

/// `NAME.old.EXTENSION`, or else the same with `old2`, `old3` and so on.
fn free_name(path: &Path) -> PathBuf {
    let extension = path.extension().unwrap_or_default();
    let marked = |mark: &str| path.with_extension(mark).with_added_extension(extension);
    let (mut name, mut tries) = (marked("old"), 1u64);
    while name.symlink_metadata().is_ok() {
        tries += 1;
        name = marked(&format!("old{tries}"));
    }
    name
}

/// Of a link itself, not of what it leads to.
fn kind_of(path: &Path) -> Result<Option<fs::FileType>> {
    let found = if_present(path.symlink_metadata()).cannot("read", path)?;
    Ok(found.map(|found| found.file_type()))
}

/// Empty unless `folder` is a real folder: what a link leads to is the user's.
fn names_in(folder: &Path) -> Result<Vec<String>> {
    if !kind_of(folder)?.is_some_and(|kind| kind.is_dir()) {
        return Ok(Vec::new());
    }
    let names = files::list(folder)?.map(|entry| Ok(entry?.file_name().into_string().ok()));
    names.filter_map(Result::transpose).collect()
}

fn remove_files(folder: &Path, is_ours: impl Fn(&str) -> bool) -> Result<()> {
    for name in names_in(folder)? {
        let path = folder.join(&name);
        if is_ours(&name) && !path.is_dir() {
            files::remove_file(&path)?;
        }
    }
    files::remove_if_empty(folder);
    Ok(())
}

/// As an image column names its files, finished or not. A caption beside one is the user's.
fn is_named_by_uuid(name: &str) -> bool {
    const ENDINGS: [&str; 6] = ["png", "jpg", "jpeg", "gif", "webp", "partial"];
    name.split_once('.').is_some_and(|(stem, ending)| {
        ENDINGS.contains(&ending)
            && stem.split('-').map(str::len).eq([8, 4, 4, 4, 12])
            && stem.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
    })
}
