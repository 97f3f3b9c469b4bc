//! A whole dataset as one file, and its `export` processors' folders, streamed part by part.

mod csv;
mod formula;
mod splits;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use warpline_core::Destination;

use self::csv::Csv;
pub use self::splits::ExportFolder;
pub(crate) use self::splits::retire_all as retire_folders;
use crate::files::{self, PartialFile};
use crate::found_types::FoundTypes;
use crate::grid::Grid;
use crate::group_file::{GroupFile, found_types_in, into_io};
use crate::metadata::{Metadata, Status};
use crate::table::Table;
use crate::view::View;
use crate::{layout, owned, row_groups};
use warpline_core::storage::{IoContext, Result, StoreError};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[non_exhaustive]
pub enum ExportFormat {
    Jsonl,
    /// With an apostrophe before any text that a spreadsheet would run as a formula.
    Csv,
    /// With every text exactly as it is.
    RawCsv,
    Parquet,
}

impl ExportFormat {
    fn extension(self) -> Self {
        match self {
            Self::RawCsv => Self::Csv,
            other => other,
        }
    }
}

/// What an export wrote.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Exported {
    /// The dataset's own file. Empty where only the folders were asked for.
    pub path: PathBuf,
    /// The file of each `schema_transform`'s dataset.
    pub processors: Vec<PathBuf>,
    /// The folder of each `export` processor. A shard has none, since they would lack most rows.
    pub folders: Vec<ExportFolder>,
    pub rows: u64,
    /// These are roots where the job `has_steps`.
    pub rows_asked: u64,
    pub has_steps: bool,
    /// Whether the run that wrote the dataset came to its end.
    pub is_finished: bool,
    /// How many cells, over all the files, got an apostrophe.
    pub guarded_cells: u64,
    /// Which of the user's files had to give up their names.
    pub notices: Vec<String>,
}

/// Writes `NAME.FORMAT` in a dataset's folder, `NAME.PROCESSOR.FORMAT` for each `schema_transform`, and
/// `exports/PROCESSOR` for each `export`, each with its receipt. A file of such a name that the user
/// changed or wrote is renamed.
pub fn export(folder: &Path, format: ExportFormat) -> Result<Exported> {
    write(folder, Some(format))
}

/// Writes only `exports/PROCESSOR` for each `export` processor, in the format that it has or else Parquet.
pub fn export_folders(folder: &Path) -> Result<Exported> {
    write(folder, None)
}

/// The batch files that a dataset has.
struct Batches<'a> {
    folder: &'a Path,
    grid: Grid,
    groups: BTreeSet<u64>,
    is_finished: bool,
}

impl Batches<'_> {
    /// The table in types that hold all its files' rows. They differ only where a run was killed.
    fn typed(&self, table: &Table) -> Result<Table> {
        let mut found = FoundTypes::default();
        for &group in self.groups.iter().filter(|_| table.has_untyped()) {
            let path = self
                .folder
                .join(&table.folder)
                .join(self.grid.file_name(group));
            File::open(path)
                .iter()
                .for_each(|file| found.join(&found_types_in(file)));
        }
        table.with_types(&found)
    }

    fn parts(&self, table: &Table) -> impl Iterator<Item = Result<RecordBatch>> {
        self.groups.iter().flat_map(move |&group| {
            let file = GroupFile::open(table, self.folder, &self.grid.file_name(group));
            let error = file.as_ref().err().cloned().map(Err);
            (file.into_iter().flat_map(GroupFile::into_parts)).chain(error)
        })
    }
}

fn write(folder: &Path, format: Option<ExportFormat>) -> Result<Exported> {
    let metadata = Metadata::read(folder)?;
    layout::check_name("dataset", &metadata.dataset_name)?;
    let (grid, columns) = (metadata.recipe.grid(), &metadata.recipe.job.columns);
    let tables = Table::all(columns)?;
    let mut exported = Exported {
        rows_asked: grid.row_count(),
        has_steps: metadata.recipe.job.has_steps(),
        is_finished: metadata.status == Status::Complete,
        ..Exported::default()
    };
    let batches = Batches {
        folder,
        groups: match exported.is_finished {
            true => (0..grid.group_count()).collect(),
            false => row_groups::on_disk(folder, &grid, &tables[0])?,
        },
        grid,
        is_finished: exported.is_finished,
    };

    if format.is_some() && folder.join(layout::UNPROCESSED).exists() {
        return Err(StoreError::new(
            format!(
                "a Python processor has rewritten the rows of {}",
                folder.display()
            ),
            format!(
                "export them with `results.export(PATH)` in Python, or read `{}`",
                layout::BATCHES
            ),
        ));
    }

    let partial_files = folder.join(layout::PARTIAL);
    files::create_folder(&partial_files)?;
    for table in &tables {
        let table = &batches.typed(table)?;
        let processor = match &table.destination {
            Destination::Dataset => None,
            Destination::Processor(name) => Some(name.as_str()),
            Destination::DroppedColumns | Destination::Nowhere => continue,
        };
        match processor.and_then(|name| splits::Stored::find(name, table, columns)) {
            Some(stored) if metadata.recipe.shard.is_none() => {
                let (written, guarded) = stored.write(&batches, format, &mut exported.notices)?;
                exported.folders.push(written);
                exported.guarded_cells += guarded;
            }
            None if let Some(format) = format => {
                let name = file_name(&metadata.dataset_name, processor, format);
                let mut file = PartialFile::create(folder, name)?;
                let mut rows = 0;
                let parts = (batches.parts(table))
                    .inspect(|part| rows += part.as_ref().map_or(0, RecordBatch::num_rows) as u64);
                exported.guarded_cells += write_rows(format, table, parts, &mut file)?;
                let path = file.target.clone();
                owned::keep_unless_exported(&path, &mut exported.notices)?;
                file.commit()?;
                owned::note_export(&path)?;
                match processor {
                    None => (exported.path, exported.rows) = (path, rows),
                    Some(_) => exported.processors.push(path),
                }
            }
            _ => {}
        }
    }
    // A run that is under way writes there too, and a killed one left its dropped rows there.
    if metadata.status != Status::Running {
        let _ = fs::remove_dir(partial_files);
    }
    Ok(exported)
}

fn file_name(dataset: &str, processor: Option<&str>, format: ExportFormat) -> String {
    let extension = format.extension();
    let name = match processor {
        Some(processor) => format!("{dataset}.{processor}.{extension}"),
        None => format!("{dataset}.{extension}"),
    };
    if name.eq_ignore_ascii_case(layout::TRACE) {
        return format!("{dataset}-rows.{extension}");
    }
    name
}

/// The exports in the `folder` of the dataset of this `name`.
pub(crate) fn existing(folder: &Path, name: &str) -> impl Iterator<Item = PathBuf> {
    const FORMATS: [ExportFormat; 3] = [
        ExportFormat::Jsonl,
        ExportFormat::Csv,
        ExportFormat::Parquet,
    ];
    let is_plain = layout::check_name("dataset", name).is_ok();
    let processors = fs::read_dir(folder.join(layout::PROCESSORS)).into_iter();
    let processors = processors.flatten().flatten();
    let processors = processors.filter_map(|entry| entry.file_name().into_string().ok());
    ([None].into_iter().chain(processors.map(Some)))
        .flat_map(move |processor| {
            FORMATS.map(|format| folder.join(file_name(name, processor.as_deref(), format)))
        })
        .filter(move |path| is_plain && path.exists())
}

/// Returns how many cells were guarded.
fn write_rows(
    format: ExportFormat,
    table: &Table,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    file: &mut PartialFile,
) -> Result<u64> {
    match format {
        ExportFormat::Jsonl => write_jsonl(table, batches, file).map(|()| 0),
        ExportFormat::Parquet => write_parquet(table, batches, file).map(|()| 0),
        ExportFormat::Csv => write_csv(table, batches, true, file),
        ExportFormat::RawCsv => write_csv(table, batches, false, file),
    }
}

fn write_jsonl(
    table: &Table,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    file: &mut PartialFile,
) -> Result<()> {
    let mut text = Vec::new();
    for batch in batches {
        let batch = batch?;
        let rows = View::of_rows(&table.fields, &batch);
        text.clear();
        for row in 0..batch.num_rows() {
            serde_json::to_writer(&mut text, &rows.cell(row))
                .map_err(Into::into)
                .cannot("write", &file.target)?;
            text.push(b'\n');
        }
        file.write(&text)?;
    }
    Ok(())
}

/// Returns how many cells were guarded.
fn write_csv(
    table: &Table,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    guards_formulas: bool,
    file: &mut PartialFile,
) -> Result<u64> {
    let csv = Csv::start(&mut file.out, &table.fields, guards_formulas);
    let mut csv = csv.cannot("write", &file.target)?;
    for batch in batches {
        csv.rows(&table.fields, &batch?)
            .cannot("write", &file.target)?;
    }
    csv.finish().cannot("write", &file.target)
}

fn write_parquet(
    table: &Table,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    file: &mut PartialFile,
) -> Result<()> {
    // The writer holds a row group in memory.
    const ROW_GROUP_BYTES: usize = 8 << 20;
    let mut writer = table
        .writer(&mut file.out, None)
        .map_err(into_io)
        .cannot("write", &file.target)?;
    for batch in batches {
        let mut written = writer.write(&batch?);
        if writer.memory_size() >= ROW_GROUP_BYTES {
            written = written.and_then(|()| writer.flush());
        }
        written.map_err(into_io).cannot("write", &file.target)?;
    }
    writer
        .close()
        .map(drop)
        .map_err(into_io)
        .cannot("write", &file.target)
}
