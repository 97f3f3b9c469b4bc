use std::fs::{self, File};

use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::json;
use tempfile::{TempDir, tempdir};
use warpline_core::DataType;
use warpline_store::{ExportFormat, export};

use crate::support::*;

fn exported(root: &TempDir, format: ExportFormat) -> String {
    let columns = vec![
        column("n", DataType::Int),
        column("x", DataType::Float),
        column("ok", DataType::Bool),
        column("=text", DataType::Text),
        column("day", DataType::Date),
        column("at", DataType::Timestamp),
        column(
            "tags",
            DataType::list(DataType::object([("any", DataType::Json)])),
        ),
        column("raw", DataType::Json),
    ];
    let full = json!([-9007199254740993i64, 2.0, true, "=1+1,\"é\"", "1969-07-20", "2024-03-01T08:30:00.250", [{"any": {"a": [1]}}, null], "word"]);
    let rows = [full.as_array().unwrap().clone(), vec![json!(null); 8]];
    let summary = write_values(root, columns, &rows, 1, [1, 0]);
    fs::read_to_string(export(&summary.folder, format).unwrap()).unwrap()
}

#[test]
fn json_lines_keep_integers_and_nest_untyped_values() {
    assert_eq!(
        exported(&tempdir().unwrap(), ExportFormat::Jsonl),
        r#"{"n":-9007199254740993,"x":2.0,"ok":true,"=text":"=1+1,\"é\"","day":"1969-07-20","at":"2024-03-01T08:30:00.250","tags":[{"any":{"a":[1]}},null],"raw":"word"}
{"n":null,"x":null,"ok":null,"=text":null,"day":null,"at":null,"tags":null,"raw":null}
"#
    );
}

#[test]
fn csv_changes_no_text_unless_it_is_for_a_spreadsheet() {
    let plain = exported(&tempdir().unwrap(), ExportFormat::Csv);
    assert_eq!(
        plain,
        r#"n,x,ok,=text,day,at,tags,raw
-9007199254740993,2.0,True,"=1+1,""é""",1969-07-20,2024-03-01T08:30:00.250,"[{""any"":{""a"":[1]}},null]","""word"""
,,,,,,,
"#
    );
    assert_eq!(
        exported(&tempdir().unwrap(), ExportFormat::SpreadsheetCsv),
        format!("\u{feff}{}", plain.replace('=', "'="))
    );
}

#[test]
fn the_parquet_export_is_one_file_of_all_rows() {
    let root = tempdir().unwrap();
    let path = export(&run(spec(&root, 10)).folder, ExportFormat::Parquet).unwrap();
    assert!(path.ends_with("dataset/dataset.parquet"));
    let mut reader = ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap())
        .unwrap()
        .build()
        .unwrap();
    let batch = reader.next().unwrap().unwrap();
    assert_eq!(
        **batch.column(0),
        arrow_array::Int64Array::from_iter_values(0..10)
    );
}

#[test]
fn a_damaged_batch_fails_the_export_by_name() {
    let root = tempdir().unwrap();
    let folder = run(spec(&root, 10)).folder;
    fs::write(folder.join("parquet-files/batch_00001.parquet"), "PAR1").unwrap();
    assert_says(
        &export(&folder, ExportFormat::Csv).unwrap_err().to_string(),
        "batch_00001.parquet is missing or damaged",
    );
    assert!(!folder.join("dataset.csv").exists());
}

#[test]
fn a_missing_batch_of_a_complete_dataset_fails_the_export() {
    let root = tempdir().unwrap();
    let folder = run(spec(&root, 10)).folder;
    fs::remove_file(folder.join("parquet-files/batch_00001.parquet")).unwrap();
    assert_says(
        &export(&folder, ExportFormat::Jsonl)
            .unwrap_err()
            .to_string(),
        "batch_00001.parquet is missing",
    );
}
