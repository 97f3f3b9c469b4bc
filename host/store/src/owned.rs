//! Telling the files that warpline wrote in a dataset's folder from those of the user.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use warpline_core::{Destination, StoredColumn};

use crate::metadata::{Metadata, read_versioned};
use crate::{export, files, grid, group_file, layout};
use warpline_core::storage::{IoContext, Result, if_present};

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

/// Removes the exports of rows that have changed.
pub(crate) fn retire_exports(
    folder: &Path,
    dataset_name: &str,
    notices: &mut Vec<String>,
) -> Result<()> {
    for path in export::existing(folder, dataset_name) {
        keep_unless_exported(&path, notices)?;
        files::remove_file(&path)?;
        files::remove_file(&receipt_for(&path))?;
    }
    export::retire_folders(folder, notices)
}

/// Puts the run's own batch files back. The processor that replaced them runs again when the run ends.
pub(crate) fn restore_unprocessed(folder: &Path) -> Result<()> {
    let (unprocessed, batches) = (
        folder.join(layout::UNPROCESSED),
        folder.join(layout::BATCHES),
    );
    if !unprocessed.is_dir() {
        return Ok(());
    }
    remove_files(&batches, |name| grid::batch_number(name).is_some())?;
    for entry in files::list(&unprocessed)? {
        let entry = entry?;
        files::create_folder(&batches)?;
        fs::rename(entry.path(), batches.join(entry.file_name())).cannot("move", &entry.path())?;
    }
    fs::remove_dir(&unprocessed).cannot("remove", &unprocessed)
}

/// Renames a file of the user's, whose name is needed.
pub(crate) fn give_up_name(path: &Path, notices: &mut Vec<String>) -> Result<()> {
    keep_as(path, &free_name(path), notices)
}

/// A file that is not as it was exported holds the user's work, so it only gives up its name.
pub(crate) fn keep_unless_exported(path: &Path, notices: &mut Vec<String>) -> Result<()> {
    let receipt = read_versioned::<Receipt>(&receipt_for(path), RECEIPT_VERSION);
    match (kind_of(path)?, receipt.ok().flatten()) {
        (None, _) => Ok(()),
        (Some(kind), Some(receipt)) if kind.is_file() && receipt.xxh3 == files::checksum(path)? => {
            Ok(())
        }
        _ => give_up_name(path, notices),
    }
}

/// Whether `path` is a record of a run, whose first JSON object has `key`.
fn is_run_record(path: &Path, key: &str) -> bool {
    File::open(path).is_ok_and(|file| {
        let objects = serde_json::Deserializer::from_reader(BufReader::new(file));
        let first = objects.into_iter::<HashMap<String, IgnoredAny>>().next();
        first.is_some_and(|first| first.is_ok_and(|first| first.contains_key(key)))
    })
}

/// Renames the user's files that have the name of a record which the run will write.
pub(crate) fn make_way_for_run_records(
    folder: &Path,
    trace: bool,
    notices: &mut Vec<String>,
) -> Result<()> {
    for (name, key) in layout::RUN_RECORDS {
        let path = folder.join(name);
        if (trace || name != layout::TRACE) && path.is_file() && !is_run_record(&path, key) {
            keep_as(&path, &free_name(&path), notices)?;
        }
    }
    Ok(())
}

pub(crate) fn remove_run_records(folder: &Path) -> Result<()> {
    for (name, key) in layout::RUN_RECORDS {
        if is_run_record(&folder.join(name), key) {
            files::remove_file(&folder.join(name))?;
        }
    }
    Ok(())
}

/// Removes warpline's own profiles. A file of the user's stays, under another name if its own `is_needed`.
pub(crate) fn retire_profiles(
    folder: &Path,
    is_needed: bool,
    notices: &mut Vec<String>,
) -> Result<()> {
    let path = folder.join(layout::PROFILES);
    if is_run_record(&path, layout::PROFILES_KEY) {
        files::remove_file(&path)
    } else if is_needed && kind_of(&path)?.is_some() {
        give_up_name(&path, notices)
    } else {
        Ok(())
    }
}

/// Removes the files that were under construction, and their folder if that leaves it empty.
pub(crate) fn remove_partial_files(folder: &Path) -> Result<()> {
    let partial = folder.join(layout::PARTIAL);
    files::remove_folder(&partial.join(layout::JOURNAL_WORKSHOP))?;
    remove_files(&partial, |name| {
        let pattern = name.replace(|c: char| c.is_ascii_digit(), "");
        [
            "-.partial",
            "-.stash",
            "dropped_.jsonl",
            "filtered_.jsonl",
            "trail_.jsonl",
        ]
        .contains(&pattern.as_str())
    })
}

/// Moves a batch file to where no reader of the dataset's folders, or of `*.parquet`, takes it for rows.
pub(crate) fn set_aside(folder: &Path, batch: &Path, notices: &mut Vec<String>) -> Result<()> {
    let mut place = Path::new(layout::SET_ASIDE)
        .join(batch)
        .with_added_extension("old");
    let mut target = folder.join(&place);
    if kind_of(&target)?.is_some() {
        target = free_name(&target);
        place.set_file_name(target.file_name().unwrap_or_default());
    }
    files::create_folder(&target.with_file_name(""))?;
    fs::rename(folder.join(batch), &target).cannot("keep", &target)?;
    notices.push(kept_notice(batch, &place));
    Ok(())
}

fn keep_as(path: &Path, target: &Path, notices: &mut Vec<String>) -> Result<()> {
    fs::rename(path, target).cannot("keep", target)?;
    let [name, new_name] =
        [path, target].map(|path| Path::new(path.file_name().unwrap_or_default()));
    if name != new_name {
        notices.push(kept_notice(name, new_name));
    }
    Ok(())
}

fn kept_notice(file: &Path, kept_as: &Path) -> String {
    format!(
        "{} is not known to be as warpline wrote it, so it is kept as {}",
        file.display(),
        kept_as.display()
    )
}

/// Removes the batch files and generated images, and the folders that this leaves empty. Without
/// `metadata`, no image is known to be generated.
pub(crate) fn remove_rows(
    folder: &Path,
    metadata: Option<&Metadata>,
    notices: &mut Vec<String>,
) -> Result<()> {
    let has_column = |is_wanted: &dyn Fn(&StoredColumn) -> bool| {
        metadata.map(|metadata| metadata.recipe.job.columns.iter().any(is_wanted))
    };
    let mut remove_batches = |subfolder: &Path| {
        for name in names_in(&folder.join(subfolder))? {
            let (batch, path) = (subfolder.join(&name), folder.join(subfolder).join(&name));
            if grid::batch_number(&name).is_some() && path.is_file() {
                if group_file::is_sealed(&path)? {
                    files::remove_file(&path)?;
                } else {
                    set_aside(folder, &batch, notices)?;
                }
            }
        }
        files::remove_if_empty(&folder.join(subfolder));
        Result::<()>::Ok(())
    };
    remove_batches(layout::BATCHES.as_ref())?;
    remove_batches(layout::DROPPED_COLUMNS.as_ref())?;

    let processors = folder.join(layout::PROCESSORS);
    for name in names_in(&processors)? {
        let destination = Destination::Processor(name.clone());
        if has_column(&|column| column.destination == destination) != Some(false) {
            remove_batches(&Path::new(layout::PROCESSORS).join(name))?;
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
pub(crate) fn move_all(from: &Path, to: &Path, notices: &mut Vec<String>) -> Result<()> {
    for entry in files::list(from)? {
        let entry = entry?;
        let (source, mut target) = (entry.path(), to.join(entry.file_name()));
        let kind = entry.file_type().cannot("read", &source)?;
        match kind_of(&target)? {
            None => {}
            Some(taken) if taken.is_dir() && kind.is_dir() => {
                move_all(&source, &target, notices)?;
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
        keep_as(&source, &target, notices)?;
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
