//! The folder `NAME-shards`, in which a scheduler runs all the shards of one job.

use std::fs;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use crate::claim::{self, Claim};
use crate::error::{IoContext, Result, StoreError};
use crate::metadata::{FORMAT_VERSION, Metadata, read_versioned};
use crate::{Resume, Shard, files, journal, layout, spec};

const RECORD: &str = "shards.json";

#[derive(Clone, Debug)]
pub struct ShardSetSpec {
    pub artifact_path: PathBuf,
    /// Of the merged dataset.
    pub name: String,
    /// Take up the shards of that name, if there are any.
    pub resume: bool,
    pub rows: u64,
    pub count: NonZeroU32,
    pub seed: Option<u64>,
    pub date: Option<NaiveDate>,
}

/// What all of a job's shards must agree on, fixed before any of them starts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ShardSet {
    /// Of the merged dataset. It gains a timestamp where the name asked for is taken.
    pub name: String,
    pub folder: PathBuf,
    pub seed: u64,
    pub date: NaiveDate,
    pub is_new: bool,
}

#[derive(Serialize, Deserialize)]
struct Record {
    format_version: u32,
    seed: u64,
    date: NaiveDate,
    job_num_records: u64,
    shards: NonZeroU32,
}

impl ShardSet {
    /// A shard's dataset is named this, and then its index.
    pub const PREFIX: &str = "shard-";

    pub fn prepare(spec: &ShardSetSpec) -> Result<Self> {
        layout::check_name("dataset", &spec.name)?;
        spec::check_rows(spec.rows, spec.count.get())?;
        files::create_folder(&spec.artifact_path)?;
        let folder_of = |name: &str| spec.artifact_path.join(format!("{name}-shards"));
        let earlier = if spec.resume {
            read_versioned::<Record>(&folder_of(&spec.name).join(RECORD))?
        } else {
            None
        };

        let mut name = spec.name.clone();
        if let Some(earlier) = &earlier {
            earlier.take_up(spec, &folder_of(&name))?;
        } else {
            let dataset = spec.artifact_path.join(&name);
            if spec.resume && !claim::is_vacant(&dataset)? {
                return Err(StoreError::new(
                    format!(
                        "{} exists, but its shards are not in {}",
                        dataset.display(),
                        folder_of(&name).display()
                    ),
                    "resume it with `warpline create`, or choose another name with `-d`",
                ));
            }
            let mut other_names = claim::stamped_names(&spec.name);
            while !claim::is_vacant(&spec.artifact_path.join(&name))?
                || !create_new(&folder_of(&name))?
            {
                name = other_names();
            }
        }

        let record = Record {
            format_version: FORMAT_VERSION,
            seed: spec
                .seed
                .or(earlier.as_ref().map(|earlier| earlier.seed))
                .unwrap_or_else(spec::draw_seed),
            date: spec
                .date
                .or(earlier.as_ref().map(|earlier| earlier.date))
                .unwrap_or_else(spec::today),
            job_num_records: spec.rows,
            shards: spec.count,
        };
        let folder = folder_of(&name);
        files::create_folder(&folder.join(layout::PARTIAL))?;
        files::write_json(&folder, RECORD, &record)?;
        files::remove_folder(&folder.join(layout::PARTIAL))?;
        Ok(Self {
            name,
            folder,
            seed: record.seed,
            date: record.date,
            is_new: earlier.is_none(),
        })
    }
}

/// False if it exists.
fn create_new(folder: &Path) -> Result<bool> {
    match fs::create_dir(folder) {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Ok(false),
        created => created.map(|()| true).cannot("create the folder", folder),
    }
}

impl Record {
    fn take_up(&self, spec: &ShardSetSpec, folder: &Path) -> Result<()> {
        let needed = if spec.seed.is_some_and(|seed| seed != self.seed) {
            format!("`--seed {}`", self.seed)
        } else if spec.count != self.shards {
            format!("`--shards {}`", self.shards)
        } else if spec.rows < self.job_num_records {
            format!("`-n {}` or more", self.job_num_records)
        } else {
            return self.hand_over_answers(spec.rows, folder);
        };
        Err(StoreError::new(
            format!("cannot resume {}: it needs {needed}", folder.display()),
            "give that, or choose another name with `-d`",
        ))
    }

    /// More rows move the shards' edges up, so a shard takes over rows that later ones have paid for.
    fn hand_over_answers(&self, rows: u64, folder: &Path) -> Result<()> {
        if rows == self.job_num_records {
            return Ok(());
        }
        let count = self.shards.get();
        let mut started = Vec::new();
        for shard in (0..count).filter_map(|index| Shard::new(index, count)) {
            let name = format!("{}{}", ShardSet::PREFIX, shard.index());
            if Metadata::find(&folder.join(&name))?.is_some() {
                // Fails if the shard is running.
                let (claim, _) = Claim::take(folder, &name, Resume::Always)?;
                started.push((shard, claim.folder.join(layout::JOURNAL)));
            }
        }
        for (position, (taker, target)) in started.iter().enumerate() {
            let wanted = taker.row_numbers(rows);
            for (giver, source) in &started[position + 1..] {
                let held = giver.row_numbers(self.job_num_records);
                let moving = held.start.max(wanted.start)..held.end.min(wanted.end);
                if !moving.is_empty() {
                    journal::hand_over(source, target, moving)?;
                }
            }
        }
        Ok(())
    }
}
