use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use warpline_telemetry::{AsyncCapacityPlan, Event, RunAggregates};

use crate::percentiles::TraceFigures;
use crate::{Explanation, perfetto};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExplainError {
    #[error("{folder} has no {}: give {}", RunAggregates::FILE, dataset_hint(.nearby))]
    NotADataset {
        folder: PathBuf,
        nearby: Option<PathBuf>,
    },
    #[error("cannot read {file}: {cause}")]
    Unreadable { file: PathBuf, cause: io::Error },
    #[error("{file} is damaged ({cause}); run the job again to write a new one")]
    Damaged {
        file: PathBuf,
        cause: serde_json::Error,
    },
    #[error(
        "{file} has version {found}, and this warpline reads version {known}; upgrade warpline"
    )]
    Newer {
        file: PathBuf,
        found: u32,
        known: u32,
    },
    #[error("the run in {0} has no trace; run the job with `warpline create --trace`")]
    NoTrace(PathBuf),
    #[error("cannot convert the trace: {0}")]
    Conversion(io::Error),
}

fn dataset_hint(nearby: &Option<PathBuf>) -> String {
    let example = nearby
        .as_ref()
        .map(|folder| format!(", such as {}", folder.display()));
    format!(
        "the folder of a dataset that `warpline create` wrote{}; for a merged dataset, give one of its shards",
        example.unwrap_or_default()
    )
}

/// The latest run in a dataset's folder.
#[derive(Debug)]
pub struct RecordedRun {
    folder: PathBuf,
    aggregates: RunAggregates,
    plan: Option<AsyncCapacityPlan>,
}

impl RecordedRun {
    pub fn open(folder: &Path) -> Result<Self, ExplainError> {
        let aggregates = read(folder.join(RunAggregates::FILE), RunAggregates::VERSION)?
            .ok_or_else(|| ExplainError::NotADataset {
                folder: folder.into(),
                nearby: nearby_dataset(folder),
            })?;
        let plan = read(
            folder.join(AsyncCapacityPlan::FILE),
            AsyncCapacityPlan::VERSION,
        )?;
        Ok(Self {
            folder: folder.into(),
            aggregates,
            plan,
        })
    }

    /// A trace adds percentiles. Everything else comes from the aggregates, which lose no event.
    pub fn explain(&self) -> Result<Explanation, ExplainError> {
        let figures = self
            .trace()?
            .map(|trace| TraceFigures::read(trace, &self.aggregates.run_id));
        let figures = figures
            .transpose()
            .map_err(|cause| self.unreadable_trace(cause))?;
        let folder = fs::canonicalize(&self.folder).unwrap_or_else(|_| self.folder.clone());
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        Ok(Explanation::new(
            &name,
            &self.aggregates,
            self.plan.clone(),
            figures,
        ))
    }

    /// Writes the joined timeline as a Chrome trace. `create` is called only if there is a trace.
    pub fn write_perfetto<W: Write>(
        &self,
        create: impl FnOnce() -> io::Result<W>,
    ) -> Result<(), ExplainError> {
        let trace = self
            .trace()?
            .ok_or_else(|| ExplainError::NoTrace(self.folder.clone()))?;
        create()
            .and_then(|out| perfetto::convert(trace, &self.aggregates.run_id, out))
            .map_err(ExplainError::Conversion)
    }

    /// An earlier run's trace may lie in the folder too; the aggregates say whether this run wrote one.
    fn trace(&self) -> Result<Option<BufReader<File>>, ExplainError> {
        if !self.aggregates.traced {
            return Ok(None);
        }
        let file = unless_absent(File::open(self.folder.join(Event::FILE)));
        let file = file.map_err(|cause| self.unreadable_trace(cause))?;
        Ok(file.map(|file| BufReader::with_capacity(1 << 18, file)))
    }

    fn unreadable_trace(&self, cause: io::Error) -> ExplainError {
        ExplainError::Unreadable {
            file: self.folder.join(Event::FILE),
            cause,
        }
    }
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
            ) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}

fn read<T: DeserializeOwned>(file: PathBuf, known: u32) -> Result<Option<T>, ExplainError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let bytes = match unless_absent(fs::read(&file)) {
        Ok(Some(bytes)) => bytes,
        Ok(None) => return Ok(None),
        Err(cause) => return Err(ExplainError::Unreadable { file, cause }),
    };
    match serde_json::from_slice(&bytes) {
        Ok(Versioned { version }) if version > known => Err(ExplainError::Newer {
            file,
            found: version,
            known,
        }),
        _ => serde_json::from_slice(&bytes)
            .map(Some)
            .map_err(|cause| ExplainError::Damaged { file, cause }),
    }
}

/// People give a file in the dataset's folder, or the folder that holds all their datasets.
fn nearby_dataset(path: &Path) -> Option<PathBuf> {
    let children = fs::read_dir(path)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let candidates = path
        .ancestors()
        .skip(1)
        .take(2)
        .map(Path::to_path_buf)
        .chain(children);
    candidates
        .filter(|folder| folder.join(RunAggregates::FILE).is_file())
        .max()
}
