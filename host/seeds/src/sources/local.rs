use std::fs::File;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use schemars::JsonSchema;
use serde::Deserialize;
use warpline_core::Problem;

use super::{bad_wildcard, bases, locate, not_found, unreadable};
use crate::formats::Format;
use crate::table::TableBuilder;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Local {
    /// A CSV, TSV, JSON, JSON Lines, Parquet or xlsx file, or a wildcard such as `notes/*.csv`.
    path: String,
    /// The worksheet of an xlsx file: the first with values unless set.
    sheet: Option<String>,
}

impl Local {
    pub(crate) fn read(&self, job_folder: &Path, table: &mut TableBuilder) -> Result<(), Problem> {
        let at_path = |problem: Problem| problem.at("path");
        let paths = self.files(job_folder).map_err(at_path)?;
        let names: Vec<String> = paths
            .iter()
            .map(|path| path.display().to_string())
            .collect();
        let format = Format::of_all(&names).map_err(at_path)?;
        if self.sheet.is_some() && format != Format::Xlsx {
            return Err(Problem::new("only an xlsx file has sheets")
                .fix("remove `sheet`")
                .at("sheet"));
        }
        for (path, name) in paths.iter().zip(names) {
            let file = File::open(path).map_err(|error| at_path(unreadable(path, &error)))?;
            table
                .read_file(name, |table| {
                    format.read(file, self.sheet.as_deref(), table)
                })
                .map_err(at_path)?;
        }
        Ok(())
    }

    fn files(&self, job_folder: &Path) -> Result<Vec<PathBuf>, Problem> {
        let path = Path::new(&self.path);
        match locate(path, job_folder) {
            Ok(folder) if folder.is_dir() => Err(Problem::new(format!(
                "{} is a folder",
                folder.display()
            ))
            .fix(
                "add a wildcard such as `/*.csv`, or use `seed_type: directory` for a row per file",
            )),
            Ok(file) => Ok(vec![file]),
            Err(_) if self.path.contains(['*', '?', '[']) => matching(path, job_folder),
            Err(problem) => Err(problem),
        }
    }
}

fn matching(wildcard: &Path, job_folder: &Path) -> Result<Vec<PathBuf>, Problem> {
    let options = MatchOptions {
        case_sensitive: false,
        ..MatchOptions::new()
    };
    let (bases, rest) = bases(wildcard, job_folder);
    for base in bases {
        let pattern = Path::new(&Pattern::escape(&base.to_string_lossy())).join(rest);
        let mut files = Vec::new();
        for entry in glob::glob_with(&pattern.to_string_lossy(), options).map_err(bad_wildcard)? {
            let path = entry.map_err(|error| unreadable(error.path(), error.error()))?;
            files.extend((path.is_file() && !is_litter(&path)).then_some(path));
        }
        if !files.is_empty() {
            files.sort();
            return Ok(files);
        }
    }
    Err(not_found(wildcard, job_folder))
}

/// Hidden files, and the lock files that spreadsheets keep beside an open one.
fn is_litter(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name.starts_with(b".") || name.starts_with(b"~$")
}
