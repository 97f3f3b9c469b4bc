use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs::Encoding;
use schemars::JsonSchema;
use serde::Deserialize;
use warpline_core::Problem;

use super::folder::{Folder, root_at};
use super::walk::Order;
use crate::builder::{Cells, TableBuilder};
use crate::declared::Types;
use crate::encoding::{Decoded, encoding_named, read_failed};
use crate::limits::{MOST_ROW_BYTES, row_too_long};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Directory {
    path: String,
    /// A wildcard for the files' names: `*` unless set.
    file_pattern: Option<String>,
    /// Whether to look in subfolders: true unless set.
    recursive: Option<bool>,
    /// `utf-8` unless set. A byte order mark overrides it.
    encoding: Option<String>,
    /// A type for each column that should not get its own, such as `{zip: string}`.
    pub(crate) types: Option<Types>,
}

impl Directory {
    /// Adds a row for each file, with its content.
    pub(crate) fn read(&self, job_folder: &Path, table: &mut TableBuilder) -> Result<(), Problem> {
        let encoding = encoding_named(self.encoding.as_deref())?;
        self.add_files(job_folder, Some(encoding), table)
    }

    /// Adds a row for each file, without its content.
    pub(crate) fn list(&self, job_folder: &Path, table: &mut TableBuilder) -> Result<(), Problem> {
        self.add_files(job_folder, None, table)
    }

    pub(crate) fn root(&self, job_folder: &Path) -> Result<PathBuf, Problem> {
        root_at(&self.path, job_folder)
    }

    fn add_files(
        &self,
        job_folder: &Path,
        encoding: Option<&'static Encoding>,
        table: &mut TableBuilder,
    ) -> Result<(), Problem> {
        let pattern = self.file_pattern.as_deref().unwrap_or("*");
        let folder = Folder::new(self.root(job_folder)?, pattern, self.recursive)?;
        let names = ["source_kind", "source_path", "relative_path", "file_name"];
        for name in names.into_iter().chain(encoding.map(|_| "content")) {
            table.column(name, Cells::Strings)?;
        }
        folder.read_each(Order::Names, table, |path, table| {
            add_file(path, &folder.root, encoding, table)
        })
    }
}

fn add_file(
    path: &Path,
    root: &Path,
    encoding: Option<&'static Encoding>,
    table: &mut TableBuilder,
) -> Result<(), Problem> {
    let content = encoding
        .map(|encoding| content(path, encoding))
        .transpose()?;
    let kind = if content.is_some() {
        "file_contents"
    } else {
        "directory_file"
    };
    let paths = [
        path.to_string_lossy(),
        path.strip_prefix(root).unwrap_or(path).to_string_lossy(),
        path.file_name().unwrap_or_default().to_string_lossy(),
    ];
    let cells = [kind]
        .into_iter()
        .chain(paths.iter().map(AsRef::as_ref))
        .chain(content.as_deref());
    let mut cells: Vec<_> = cells.enumerate().collect();
    table.count_input(cells.iter().map(|(_, text)| text.len() as u64).sum());
    table.push_text(1, &mut cells)
}

fn content(path: &Path, encoding: &'static Encoding) -> Result<String, Problem> {
    let mut text = Vec::new();
    File::open(path)
        .map(|file| Decoded::new(file, encoding).take(MOST_ROW_BYTES as u64 + 1))
        .and_then(|mut decoded| decoded.read_to_end(&mut text))
        .map_err(|error| {
            read_failed(error).fix("set `encoding`, or leave the file out with `file_pattern`")
        })?;
    String::from_utf8(text)
        .ok()
        .filter(|text| text.len() <= MOST_ROW_BYTES)
        .ok_or_else(row_too_long)
}
