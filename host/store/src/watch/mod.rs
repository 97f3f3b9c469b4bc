//! A dataset as a reader sees it, also while a run writes it. Looking changes nothing on disk.

mod piece;
mod survey;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use warpline_core::Destination;
use warpline_core::storage::Result;

pub use self::piece::Piece;
use self::piece::Stamp;
use self::survey::Survey;
use crate::group_file::{GroupFile, Outline};
use crate::ledger::Ledger;
use crate::metadata::Status;
use crate::table::Table;
use crate::{FunnelStep, Standing, Tally, Visit, layout, stored_job};

/// Looks at one dataset again and again. Each file's footer is read once.
pub struct Watch {
    folder: PathBuf,
    outlines: HashMap<Stamp, Option<Arc<Outline>>>,
    /// The last batch file that was read, since opening one checks all its bytes.
    opened: Option<(Stamp, Table, GroupFile)>,
}

/// What a dataset's folder held at one moment.
#[derive(Debug)]
#[non_exhaustive]
pub struct Snapshot {
    pub name: String,
    /// The folder with these rows. During a rebuild it is the one beside the dataset's own.
    pub folder: PathBuf,
    pub standing: Standing,
    pub roots_asked: u64,
    pub roots_in_a_file: u32,
    /// The dataset's own comes first.
    pub tables: Vec<StoredTable>,
    /// Of the roots that are written. Empty for a job without steps.
    pub funnel: Vec<FunnelStep>,
    /// `builder_config.json`, or null if that cannot be read.
    pub job: Value,
    /// Whole sentences on what a reader might not expect of these rows.
    pub notices: Vec<String>,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct StoredTable {
    /// Its folder or file within the dataset's.
    pub name: String,
    pub kind: TableKind,
    pub rows: u64,
    pub pieces: Vec<Piece>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TableKind {
    Dataset,
    /// The run's own rows, where a Python processor has since rewritten the dataset.
    Unprocessed,
    DroppedColumns,
    Processor(String),
    DroppedRows,
    FilteredRows,
}

impl TableKind {
    /// Whether its rows are the lines of a ledger, such as `dropped_rows.jsonl`.
    pub fn is_ledger(&self) -> bool {
        matches!(self, Self::DroppedRows | Self::FilteredRows)
    }
}

impl Snapshot {
    /// The real path of a file of the dataset. `None` if there is none, or a link leads out of the folder.
    pub fn own_file(&self, relative: &Path) -> Option<PathBuf> {
        own_file(&self.folder, relative)
    }
}

fn own_file(folder: &Path, relative: &Path) -> Option<PathBuf> {
    let path = fs::canonicalize(folder.join(relative)).ok()?;
    (path.starts_with(folder) && path.is_file()).then_some(path)
}

impl Watch {
    pub fn new(folder: &Path) -> Self {
        Self {
            folder: folder.into(),
            outlines: HashMap::new(),
            opened: None,
        }
    }

    /// It reads no row.
    pub fn look(&mut self) -> Result<Snapshot> {
        let visit = Visit::open(&self.folder)?;
        let (mut standing, mut notices) = (visit.standing(), Vec::new());
        let (folder, metadata) = match visit.rebuild() {
            Some(rebuild) if standing == Standing::Running => {
                notices.push("A run is rebuilding the dataset, and these are its rows. The earlier ones stay on disk until it has finished.".into());
                rebuild
            }
            rebuild => {
                if rebuild.is_some() {
                    notices.push("A rebuild of the dataset is unfinished. These are the earlier rows, until you resume it.".into());
                    standing = Standing::of(&visit.metadata);
                }
                (visit.folder, visit.metadata)
            }
        };
        let (recipe, job) = (&metadata.recipe, &metadata.recipe.job);
        let mut survey = Survey::new(&folder, std::mem::take(&mut self.outlines), notices);

        let mut tables = Vec::new();
        for mut table in Table::all(&job.columns)? {
            let mut kind = match &table.destination {
                Destination::Processor(name) => TableKind::Processor(name.clone()),
                Destination::DroppedColumns => TableKind::DroppedColumns,
                Destination::Dataset | Destination::Nowhere => TableKind::Dataset,
            };
            if kind == TableKind::Dataset && folder.join(layout::UNPROCESSED).exists() {
                tables.push(survey.processed_rows(table.clone())?);
                (kind, table.folder) = (TableKind::Unprocessed, layout::UNPROCESSED.into());
            }
            tables.push(survey.batch_files(kind, table)?);
        }
        // A run's end records what it wrote. Until then, only the files themselves can tell.
        let has_ended = metadata.status != Status::Running;
        let mut funnel = metadata.outcome.funnel.clone();
        if has_ended {
            survey.expect(&metadata.file_paths.batches);
        } else {
            let mut sum = Tally::new(job.steps.len());
            (survey.groups.values().flat_map(|it| &it.tally)).for_each(|tally| sum.add(tally));
            funnel = sum.funnel(job.steps.iter().map(|step| step.kind));
        }
        let grid = recipe.grid();
        tables.push(match has_ended {
            true => survey.joined_ledger(
                Ledger::Dropped,
                &grid,
                metadata.outcome.drop_reasons.values().copied(),
            ),
            false => survey.growing_ledger(Ledger::Dropped, &grid),
        });
        tables.extend(job.has_steps().then(|| match has_ended {
            true => survey.joined_ledger(
                Ledger::Filtered,
                &grid,
                funnel.iter().map(|step| step.filtered),
            ),
            false => survey.growing_ledger(Ledger::Filtered, &grid),
        }));

        let notices;
        (self.outlines, notices) = survey.finish();
        Ok(Snapshot {
            standing,
            roots_asked: grid.row_count(),
            roots_in_a_file: recipe.buffer_size.get(),
            tables,
            funnel,
            job: stored_job::read(&folder).unwrap_or_default(),
            notices,
            name: metadata.dataset_name,
            folder,
        })
    }
}
