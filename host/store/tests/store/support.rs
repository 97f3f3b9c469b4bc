//! A stand-in for the engine, which writes rows that depend only on their number.

use std::collections::BTreeMap;
use std::fs;
use std::num::NonZeroU32;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use tempfile::TempDir;
use warpline_core::{
    CallKey, DataType, Destination, Field, Reason, RowKey, RowRef, RowTable, StoredColumn,
};
use warpline_journal::{History, Journal};
use warpline_store::{
    Dataset, DatasetSpec, Ending, Event, ExportFormat, FinishedRows, JobIdentity, Resume, RootEnd,
    RowNote, StoreError, Summary, export,
};

pub(crate) fn column(name: &str, data_type: DataType) -> StoredColumn {
    StoredColumn {
        is_untyped: false,
        field: Field::new(name, data_type),
        column_type: "expression".into(),
        destination: Destination::Dataset,
    }
}

/// Groups of four rows, with a dropped column and a processor.
pub(crate) fn spec(root: &TempDir, rows: u64) -> DatasetSpec {
    let to = |destination, name| StoredColumn {
        destination,
        ..column(name, DataType::Text)
    };
    let columns = vec![
        column("id", DataType::Int),
        to(Destination::DroppedColumns, "draft"),
        to(Destination::Nowhere, "internal"),
        column("answer", DataType::Float),
        to(Destination::Processor("chat".into()), "message"),
    ];
    DatasetSpec {
        artifact_path: root.path().into(),
        name: "dataset".into(),
        resume: Resume::IfPossible,
        rows,
        shard: None,
        seed: None,
        date: None,
        buffer_size: NonZeroU32::new(4).unwrap(),
        max_lost_share: 0.05,
        takes_whole_seed: false,
        job: JobIdentity {
            config_hash: "sha256:first".into(),
            column_fingerprints: [("id".into(), "1".into()), ("answer".into(), "1".into())].into(),
            columns,
            ..JobIdentity::default()
        },
        builder_config: json!({"columns": []}),
    }
}

pub(crate) fn edited(mut spec: DatasetSpec) -> DatasetSpec {
    spec.job.config_hash = "sha256:second".into();
    spec.job.column_fingerprints["answer"] = "2".into();
    spec
}

/// What goes wrong in a run: the `lost` numbers are dropped, and the `redrawn` ones replaced.
#[derive(Default)]
pub(crate) struct Faults<'a> {
    pub(crate) lost: &'a [u64],
    pub(crate) redrawn: &'a [u64],
}

pub(crate) fn write_group(dataset: &Dataset, group: u64, faults: &Faults<'_>) {
    write_until(dataset, group, faults, u64::MAX);
}

/// Rows from `unfinished` on are left out.
pub(crate) fn write_until(dataset: &Dataset, group: u64, faults: &Faults<'_>, unfinished: u64) {
    let redrawn = dataset
        .group_rows(group)
        .filter(|number| faults.redrawn.contains(number));
    let ids = dataset
        .group_rows(group)
        .map(RowKey::first_draw)
        .chain(redrawn.map(|number| RowKey::root(number, 1)));
    let table = RowTable::new(ids.filter(|id| id.number < unfinished).collect(), 5);
    let event = Event::Failed {
        replaced: false,
        column: "answer".into(),
        reason: Reason::InvalidReply,
        message: "prose".into(),
    };
    let (mut rows, mut notes) = (Vec::new(), Vec::new());
    for (slot, &RowKey { number, draw, .. }) in table.keys().iter().enumerate().rev() {
        table.fill(
            slot,
            0,
            [
                json!(number),
                json!(format!("draft {number}")),
                json!("secret"),
            ]
            .into_iter()
            .collect(),
        );
        if draw == 0 && (faults.lost.contains(&number) || faults.redrawn.contains(&number)) {
            notes.push(RowNote {
                row: table.row(slot),
                step: 0,
                shown: &[0, 1],
                event: &event,
            });
        } else {
            table.fill(
                slot,
                3,
                [
                    json!((number as f64).sqrt()),
                    json!(format!("message {number}")),
                ]
                .into_iter()
                .collect(),
            );
            rows.push(table.row(slot));
        }
    }
    let numbers = dataset.group_rows(group);
    let end = |number| {
        (number < unfinished).then(|| RootEnd {
            draws: 1 + u32::from(faults.redrawn.contains(&number)),
            has_rows: !faults.lost.contains(&number),
        })
    };
    let ends = Vec::from_iter(numbers.clone().map(end));
    dataset
        .write_rows(numbers.start, &ends, FinishedRows { rows, notes })
        .unwrap();
}

/// Writes roots that each have one row.
pub(crate) fn write_plain(
    dataset: &Dataset,
    numbers: Range<u64>,
    rows: &[RowRef<'_>],
) -> Result<(), StoreError> {
    let ends = Vec::from_iter(numbers.clone().map(|_| {
        Some(RootEnd {
            draws: 1,
            has_rows: true,
        })
    }));
    dataset.write_rows(
        numbers.start,
        &ends,
        FinishedRows {
            rows: rows.into(),
            notes: Vec::new(),
        },
    )
}

pub(crate) fn history(journal: &Journal, numbers: Range<u64>) -> History {
    let rows = numbers.flat_map(|number| [0, 1].map(|draw| RowKey::root(number, draw)));
    journal.history(&Vec::from_iter(rows)).unwrap()
}

pub(crate) fn complete(dataset: Dataset, faults: &Faults<'_>) -> Summary {
    for group in (0..dataset.group_count())
        .rev()
        .filter(|&group| !dataset.is_kept(group))
    {
        write_group(&dataset, group, faults);
    }
    dataset.finish(Ending::Complete, Map::new()).unwrap()
}

pub(crate) fn run(spec: DatasetSpec) -> Summary {
    complete(Dataset::open(spec).unwrap(), &Faults::default())
}

pub(crate) fn stop(dataset: Dataset) -> Summary {
    dataset
        .finish(Ending::Stopped("interrupted".into()), Map::new())
        .unwrap()
}

/// Opens a dataset of `columns` and writes the groups of `rows` in the given order.
pub(crate) fn write_values(
    root: &TempDir,
    columns: Vec<StoredColumn>,
    rows: &[Vec<Value>],
    buffer_size: u32,
    order: impl IntoIterator<Item = u64>,
) -> Summary {
    let mut spec = spec(root, rows.len() as u64);
    let width = columns.len();
    (spec.job.columns, spec.buffer_size, spec.resume) =
        (columns, buffer_size.try_into().unwrap(), Resume::Never);
    let dataset = Dataset::open(spec).unwrap();
    for group in order {
        let table = RowTable::new(
            dataset.group_rows(group).map(RowKey::first_draw).collect(),
            width,
        );
        let fill = |(slot, id): (usize, &RowKey)| {
            table.fill(slot, 0, rows[id.number as usize].iter().cloned().collect());
            table.row(slot)
        };
        let filled: Vec<_> = table.keys().iter().enumerate().map(fill).collect();
        write_plain(&dataset, dataset.group_rows(group), &filled).unwrap();
    }
    dataset.finish(Ending::Complete, Map::new()).unwrap()
}

pub(crate) fn key(number: u64) -> CallKey {
    CallKey {
        row: RowKey::first_draw(number),
        column: "answer".into(),
        attempt: 0,
        ordinal: 0,
        request_hash: u128::MAX - u128::from(number),
    }
}

pub(crate) fn jsonl(path: &Path) -> Vec<Value> {
    fs::read_to_string(path)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub(crate) fn ids(folder: &Path) -> Vec<u64> {
    let path = export(folder, ExportFormat::Jsonl).unwrap().path;
    let rows = jsonl(&path);
    fs::remove_file(path).unwrap();
    rows.iter().map(|row| row["id"].as_u64().unwrap()).collect()
}

pub(crate) fn metadata(folder: &Path) -> Value {
    serde_json::from_slice(&fs::read(folder.join("metadata.json")).unwrap()).unwrap()
}

/// Every file below `folder`, by its relative path.
pub(crate) fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = walkdir::WalkDir::new(folder)
        .into_iter()
        .map(Result::unwrap)
        .filter(|entry| entry.file_type().is_file());
    files
        .map(|file| {
            (
                file.path().strip_prefix(folder).unwrap().into(),
                fs::read(file.path()).unwrap(),
            )
        })
        .collect()
}

pub(crate) fn copy_folder(from: &Path, to: &Path) {
    for (relative, bytes) in contents(from) {
        fs::create_dir_all(to.join(&relative).parent().unwrap()).unwrap();
        fs::write(to.join(relative), bytes).unwrap();
    }
}

pub(crate) fn refusal(spec: DatasetSpec) -> String {
    Dataset::open(spec).unwrap_err().to_string()
}

#[track_caller]
pub(crate) fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in {text:?}");
}

/// The answer that an earlier run recorded under `key`.
pub(crate) fn recorded(dataset: &Dataset, key: &CallKey) -> Option<Vec<u8>> {
    let (journal, number) = (dataset.journal(), key.row.number);
    let history = history(&journal, number..number + 1);
    Some(journal.load(history.answer(key)?.clone()).unwrap())
}
