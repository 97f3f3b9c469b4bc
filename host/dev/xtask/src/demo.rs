use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Map, Value};

use crate::checkout::{Checkout, Run};
use crate::guests;

pub(crate) const ROWS: usize = 40;
const ROWS_SHOWN: usize = 3;

pub(crate) fn show(checkout: &Checkout) -> Result<()> {
    let warpline = checkout.warpline("dev")?;
    let folder = checkout.target.join("demo");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    let rows = run(checkout, &warpline, &folder)?;
    for row in rows.iter().take(ROWS_SHOWN) {
        println!();
        let width = row.keys().map(String::len).max().unwrap_or_default();
        for (column, value) in row {
            println!("  {column:width$}  {value}");
        }
    }
    println!(
        "\nThese are {ROWS_SHOWN} of {} rows, with text from the mock model. In {}:",
        rows.len(),
        folder.display()
    );
    println!("  job.yaml                          the job");
    println!("  artifacts/dataset/parquet-files/  the dataset");
    println!("  artifacts/dataset/dataset.jsonl   the same rows as JSON Lines");
    println!("\nFor a real model, put its address in server.yaml there, and run:");
    println!(
        "  {} create job.yaml --providers server.yaml",
        warpline.display()
    );
    Ok(())
}

/// Copies the demo's job and plugins into `folder`, runs it there on the mock, and returns the rows.
pub(crate) fn run(
    checkout: &Checkout,
    warpline: &Path,
    folder: &Path,
) -> Result<Vec<Map<String, Value>>> {
    let plugins = guests::build_rust(checkout, &[guests::EXAMPLES])?;
    let mut files: Vec<PathBuf> = ["redact.wasm", "refine.wasm"]
        .map(|name| plugins.join(name))
        .into();
    for entry in fs::read_dir(checkout.root.join("examples/demo"))? {
        files.push(entry?.path());
    }
    fs::create_dir_all(folder)?;
    for file in files.iter().filter(|file| file.is_file()) {
        fs::copy(file, folder.join(file.file_name().unwrap_or_default()))?;
    }
    checkout
        .command(warpline)
        .current_dir(folder)
        .args(["create", "job.yaml", "--providers", "mock.yaml"])
        .args(["-f", "jsonl", "-n", &ROWS.to_string()])
        .run()?;
    let rows = fs::read_to_string(folder.join("artifacts/dataset/dataset.jsonl"))?;
    Ok(rows
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<_, _>>()?)
}
