//! Choosing a dataset's folder, and keeping other processes out of it.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::journal::{Provenance, Trace};
use crate::metadata::{Metadata, Recipe, Status, is_lost};
use crate::{JobIdentity, Resume, files, layout, owned, replacement};
use warpline_core::storage::{IoContext, Result, StoreError, if_present};

/// What a claimed folder holds to be resumed.
pub(crate) enum Found {
    Nothing,
    Dataset(Box<Metadata>),
    /// A dataset whose `metadata.json` is lost, with what its journal knows of it.
    Journal(Option<Provenance>),
}

impl Found {
    pub(crate) fn in_folder(folder: &Path) -> Result<Self> {
        if folder.is_file() {
            return Ok(Self::Nothing);
        }
        let found = Metadata::find(folder);
        if !matches!(found, Ok(Some(_))) && is_lost(&folder.join(layout::METADATA))? {
            match Trace::find(folder)? {
                Trace::NoJournal => {}
                Trace::AnswersOnly => return Ok(Self::Journal(None)),
                Trace::Of(provenance) => return Ok(Self::Journal(Some(provenance))),
            }
        }
        Ok(found?.map_or(Self::Nothing, |metadata| Self::Dataset(metadata.into())))
    }

    pub(crate) fn provenance(&self) -> Option<Provenance> {
        match self {
            Self::Nothing => None,
            Self::Dataset(metadata) => Some(Provenance::of(&metadata.recipe)),
            Self::Journal(provenance) => *provenance,
        }
    }

    /// For lost metadata it gives a stand-in, which takes from `wanted` what the journal lacks.
    pub(crate) fn into_metadata(self, name: &str, wanted: &Recipe) -> Option<Metadata> {
        let Provenance { seed, date, shard } = match self {
            Self::Nothing => return None,
            Self::Dataset(metadata) => return Some(*metadata),
            Self::Journal(provenance) => provenance.unwrap_or(Provenance::of(wanted)),
        };
        let recipe = Recipe {
            seed,
            date,
            shard,
            job: JobIdentity::default(),
            ..*wanted
        };
        let mut stand_in = Metadata::new(name, recipe, None);
        (stand_in.is_stand_in, stand_in.revision) = (true, 0);
        Some(stand_in)
    }
}

/// The sole right to write one dataset.
#[derive(Debug)]
pub(crate) struct Claim {
    pub(crate) name: String,
    pub(crate) folder: PathBuf,
    pub(crate) notices: Vec<String>,
    _lock: Lock,
}

impl Claim {
    /// Also gives the dataset that is there, if it is to be resumed.
    pub(crate) fn take(artifact_path: &Path, name: &str, resume: Resume) -> Result<(Self, Found)> {
        layout::check_name("dataset", name)?;
        files::create_folder(artifact_path)?;
        let folder = artifact_path.join(name);
        check_no_batches_are_left(&folder, resume)?;
        let shown = folder.display();
        let cannot_resume = |cause: &str, fix| {
            Err(StoreError::new(
                format!("cannot resume {shown}: {cause}"),
                fix,
            ))
        };
        let obstacle = match (Self::lock(artifact_path, name)?, resume) {
            (None, Resume::Never) => "is in use by another process",
            (None, _) => {
                return cannot_resume(
                    "another process is writing it",
                    "wait for that run to end, or choose another name with `-d`",
                );
            }
            (Some(claim), _) if is_vacant(&claim.folder)? => {
                if resume == Resume::Always {
                    return cannot_resume(
                        "there is no such dataset",
                        "check `-o` and `-d`, or start it with `-r if_possible`",
                    );
                }
                return Ok((claim, Found::Nothing));
            }
            (Some(mut claim), Resume::Never) if is_false_start(&claim.folder)? => {
                // Its subfolders and uncommitted files may be another job's.
                let metadata = Metadata::find(&claim.folder)?;
                owned::remove_rows(&claim.folder, metadata.as_ref(), &mut claim.notices)?;
                return Ok((claim, Found::Nothing));
            }
            (Some(_), Resume::Never) => "already exists",
            (Some(claim), _) => match Found::in_folder(&claim.folder)? {
                Found::Nothing if resume == Resume::Always => {
                    return cannot_resume(
                        "warpline did not make it",
                        "choose another name with `-d`",
                    );
                }
                Found::Nothing => "is not a warpline dataset",
                found => return Ok((claim, found)),
            },
        };
        let mut claim = Self::with_timestamp(artifact_path, name)?;
        claim.notices.push(format!(
            "{shown} {obstacle}, so this run writes {}",
            claim.folder.display()
        ));
        Ok((claim, Found::Nothing))
    }

    fn with_timestamp(artifact_path: &Path, name: &str) -> Result<Self> {
        let mut next_name = stamped_names(name);
        loop {
            if let Some(claim) = Self::lock(artifact_path, &next_name())?
                && is_vacant(&claim.folder)?
            {
                return Ok(claim);
            }
        }
    }

    fn lock(artifact_path: &Path, name: &str) -> Result<Option<Self>> {
        let mut folder = artifact_path.join(name);
        if folder.is_symlink() {
            // A replacement must take the place of the folder, not of the link.
            folder = fs::canonicalize(&folder).cannot("follow the link", &folder)?;
        }
        let Some(lock) = Lock::take(&folder)? else {
            return Ok(None);
        };
        replacement::undo_half_swap(&folder)?;
        Ok(Some(Self {
            name: name.into(),
            folder,
            notices: Vec::new(),
            _lock: lock,
        }))
    }
}

/// Refuses to start afresh beside a dataset whose requests have been submitted.
pub(crate) fn check_no_batches_are_left(folder: &Path, resume: Resume) -> Result<()> {
    if resume != Resume::Never || !folder.join(layout::OUTBOX).exists() {
        return Ok(());
    }
    Err(StoreError::new(
        format!(
            "{} is unfinished and has submitted batches, which starting anew would pay for again",
            folder.display()
        ),
        "go on with it with `-r if_possible`, or choose another name with `-d`",
    ))
}

/// `NAME_MM-DD-YYYY_HHMMSS`, and then the same with `_2`, `_3` and so on.
pub(crate) fn stamped_names(name: &str) -> impl FnMut() -> String + use<> {
    const ROOM_FOR_STAMP: usize = 30;
    let name = &name[..name.floor_char_boundary(layout::MOST_NAME_BYTES - ROOM_FOR_STAMP)];
    let stamped = format!("{name}_{}", chrono::Local::now().format("%m-%d-%Y_%H%M%S"));
    let mut tries = 0u64;
    move || {
        tries += 1;
        if tries == 1 {
            stamped.clone()
        } else {
            format!("{stamped}_{tries}")
        }
    }
}

/// A run that is killed before it writes `metadata.json` leaves only the folder of partial files.
pub(crate) fn is_vacant(folder: &Path) -> Result<bool> {
    if folder.is_file() {
        return Ok(false);
    }
    for entry in files::list(folder)? {
        if entry?.file_name() != layout::PARTIAL {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A dataset whose run ended before its first answer or row, so that starting over loses nothing.
fn is_false_start(folder: &Path) -> Result<bool> {
    let is_unfinished = Metadata::find(folder)
        .is_ok_and(|found| found.is_some_and(|metadata| metadata.status != Status::Complete));
    let dropped_rows = fs::metadata(folder.join(layout::DROPPED_ROWS));
    Ok(is_unfinished
        && !folder.join(layout::JOURNAL).exists()
        && !replacement::folder_for(folder).exists()
        && !dropped_rows.is_ok_and(|file| file.len() > 0)
        && files::list(&folder.join(layout::BATCHES))?.next().is_none())
}

/// The system releases it when the process dies. It lies beside the folder, which may be swapped.
#[derive(Debug)]
pub(crate) struct Lock {
    path: PathBuf,
    file: File,
}

impl Lock {
    /// Whether a process holds it. Asking changes nothing on disk.
    pub(crate) fn is_held(folder: &Path) -> bool {
        let file = File::open(layout::beside(folder, "lock"));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub(crate) fn take(folder: &Path) -> Result<Option<Self>> {
        let path = layout::beside(folder, "lock");
        loop {
            let file = File::create(&path).cannot("write", folder)?;
            match file.try_lock() {
                Ok(()) => {}
                // Only a process that asks whether it is held shares it, and only for a moment.
                Err(TryLockError::WouldBlock) if file.try_lock_shared().is_ok() => continue,
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => {
                    return Err(StoreError::new(
                        format!("cannot lock {}: {error}", path.display()),
                        "choose a file system that has file locks with `-o`",
                    ));
                }
            }
            // The last holder may have removed the file between our opening and locking it.
            let locked = file.metadata().cannot("read", &path)?.ino();
            if if_present(fs::metadata(&path))
                .cannot("read", &path)?
                .is_some_and(|named| named.ino() == locked)
            {
                return Ok(Some(Self { path, file }));
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A lock file that stays behind is harmless, and closing it unlocks it too.
        let _ = fs::remove_file(&self.path);
        let _ = self.file.unlock();
    }
}
