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
    fs::read_to_string(export(&summary.folder, format).unwrap().path).unwrap()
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
fn raw_csv_changes_no_text_and_csv_only_formulas() {
    let plain = exported(&tempdir().unwrap(), ExportFormat::RawCsv);
    assert_eq!(
        plain,
        r#"n,x,ok,=text,day,at,tags,raw
-9007199254740993,2.0,True,"=1+1,""é""",1969-07-20,2024-03-01T08:30:00.250,"[{""any"":{""a"":[1]}},null]","""word"""
,,,,,,,
"#
    );
    assert_eq!(
        exported(&tempdir().unwrap(), ExportFormat::Csv),
        plain.replace('=', "'=")
    );
}

#[test]
fn csv_guards_and_counts_formulas_and_leaves_other_signed_text_alone() {
    let formulas = [
        "=1+1",
        " \t=A1",
        "\u{feff}=A1",
        "＝1+1",
        "@SUM(A1:A9)",
        "-1+1",
        "+A1",
        "+$A$1",
        "- B2 * 3",
        "+SUM(1,2)",
        "- see this + HYPERLINK(\"x\")",
        "- webservice (B2)",
        "-2+3+cmd|' /C calc'!A0",
        "+cmd|x!\nA0",
        "- 'other.xlsx'!A1",
    ];
    let texts = [
        "-5",
        "+3.25",
        "-1.5e-7",
        "-12%",
        "-$1,234.50",
        "+44 20 7946 0958",
        "+1 (555) 010-4477 x12",
        "+1-555-0100x123",
        "- Milk (2 litres)\n- Eggs, please!\n- 3 figs",
        "+ Fast\n- Loud",
        "- 牛乳",
        "--verbose",
        "---",
        "-",
        "a=b",
        "\tindented",
    ];
    let rows = Vec::from_iter(formulas.iter().chain(&texts).map(|text| vec![json!(text)]));
    let (root, columns) = (tempdir().unwrap(), vec![column("text", DataType::Text)]);
    let summary = write_values(&root, columns, &rows, 100, [0]);
    let exported = export(&summary.folder, ExportFormat::Csv).unwrap();
    let mut reader = csv::Reader::from_path(exported.path).unwrap();
    let cells = Vec::from_iter(reader.records().map(|record| record.unwrap()[0].to_owned()));
    assert_eq!(
        cells[..formulas.len()],
        formulas.map(|text| format!("'{text}"))
    );
    assert_eq!(cells[formulas.len()..], texts);
    assert_eq!(exported.guarded_cells, formulas.len() as u64);
}

#[test]
fn the_parquet_export_is_one_file_of_all_rows() {
    let root = tempdir().unwrap();
    let path = export(&run(spec(&root, 10)).folder, ExportFormat::Parquet)
        .unwrap()
        .path;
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
