use std::fs::File;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use schemars::JsonSchema;
use serde::Deserialize;
use warpline_core::Problem;

use super::walk::{Found, LinksOut, list};
use super::{SeedOrigin, WILDCARDS, bad_wildcard, bases, canonical, locate, not_found, unreadable};
use crate::builder::TableBuilder;
use crate::declared::Types;
use crate::formats::FileReader;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Local {
    /// A CSV, TSV, JSON, JSON Lines, Parquet or xlsx file, or a wildcard such as `notes/*.csv`.
    path: String,
    /// The worksheet of an xlsx file: the first with values unless set.
    sheet: Option<String>,
    /// The encoding of a text file: `utf-8` unless set. A byte order mark overrides it.
    encoding: Option<String>,
    /// Whether double quotes enclose the values of a CSV or TSV file, or are plain text.
    quoting: Option<bool>,
    /// A type for each column that should not get its own, such as `{zip: string}`.
    pub(crate) types: Option<Types>,
}

impl Local {
    pub(crate) fn origin(&self, job_folder: &Path) -> Result<SeedOrigin, Problem> {
        self.find(job_folder)
            .and_then(|found| found.files.iter().map(|file| canonical(file)).collect())
            .map(SeedOrigin::Files)
            .map_err(|problem| problem.at("path"))
    }

    pub(crate) fn read(&self, job_folder: &Path, table: &mut TableBuilder) -> Result<(), Problem> {
        let at_path = |problem: Problem| problem.at("path");
        let found = self.find(job_folder).map_err(at_path)?;
        table.warn_of_seed(found.links_out.warning());
        let paths = found.files;
        let names: Vec<String> = paths
            .iter()
            .map(|path| path.display().to_string())
            .collect();
        let reader = FileReader::new(
            &names,
            self.sheet.as_deref(),
            self.encoding.as_deref(),
            self.quoting,
        )?;
        for (path, name) in paths.iter().zip(names) {
            let file = File::open(path).map_err(|error| at_path(unreadable(path, &error)))?;
            table
                .read_file(name, |table| reader.read(file, table))
                .map_err(at_path)?;
        }
        Ok(())
    }

    fn find(&self, job_folder: &Path) -> Result<Found, Problem> {
        let path = Path::new(&self.path);
        match locate(path, job_folder) {
            Ok(folder) if folder.is_dir() => Err(Problem::new(format!(
                "{} is a folder",
                folder.display()
            ))
            .fix(
                "add a wildcard such as `/*.csv`, or use `seed_type: directory` for a row per file",
            )),
            Ok(file) => Ok(Found {
                files: vec![file],
                links_out: LinksOut::default(),
            }),
            Err(_) if self.path.contains(WILDCARDS) => matching(path, job_folder),
            Err(problem) => Err(problem),
        }
    }
}

fn matching(wildcard: &Path, job_folder: &Path) -> Result<Found, Problem> {
    let options = MatchOptions {
        case_sensitive: false,
        require_literal_separator: true,
        ..MatchOptions::new()
    };
    let (bases, rest) = bases(wildcard, job_folder);
    let folder: PathBuf = rest
        .iter()
        .take_while(|part| !part.to_string_lossy().contains(WILDCARDS))
        .collect();
    let below: PathBuf = rest.iter().skip(folder.iter().count()).collect();
    let pattern_of = |path: &Path| Pattern::new(&path.to_string_lossy()).map_err(bad_wildcard);
    let files = pattern_of(&below)?;
    let subfolders = below.ancestors().skip(1).map(pattern_of);
    let subfolders = subfolders.collect::<Result<Vec<_>, _>>()?;
    for root in bases.iter().map(|base| base.join(&folder)) {
        let is_here = root.as_os_str().is_empty();
        let root = if is_here { ".".into() } else { root };
        if !root.is_dir() {
            continue;
        }
        let found = list(
            &root,
            |path| {
                subfolders
                    .iter()
                    .any(|subfolder| subfolder.matches_path_with(path, options))
            },
            |path| files.matches_path_with(path, options),
        )?;
        if !found.files.is_empty() {
            return Ok(found);
        }
        if let Some(refusal) = found.links_out.refusal() {
            return Err(refusal);
        }
    }
    Err(not_found(wildcard, job_folder))
}
