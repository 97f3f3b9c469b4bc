//! The files that a source's `path`, `file_pattern` and `recursive` choose.

use std::path::{Path, PathBuf};

use glob::Pattern;
use warpline_core::Problem;

use super::walk::{LinksOut, Order, walk};
use super::{bad_wildcard, canonical, locate};
use crate::builder::TableBuilder;

pub(super) struct Folder {
    pub(super) root: PathBuf,
    pattern: Pattern,
    is_recursive: bool,
}

/// The canonical path of the folder that a job names.
pub(super) fn root_at(path: &str, job_folder: &Path) -> Result<PathBuf, Problem> {
    let root = locate(Path::new(path), job_folder)
        .and_then(|root| canonical(&root))
        .map_err(|problem| problem.at("path"))?;
    if root.is_dir() {
        return Ok(root);
    }
    Err(Problem::new(format!("{} is not a folder", root.display()))
        .fix("give its folder, and its name as `file_pattern`")
        .at("path"))
}

impl Folder {
    pub(super) fn new(
        root: PathBuf,
        pattern: &str,
        recursive: Option<bool>,
    ) -> Result<Self, Problem> {
        Ok(Self {
            root,
            pattern: name_pattern(pattern).map_err(|problem| problem.at("file_pattern"))?,
            is_recursive: recursive.unwrap_or(true),
        })
    }

    pub(super) fn walk(
        &self,
        order: Order,
        each: impl FnMut(&Path) -> Result<(), Problem>,
    ) -> Result<LinksOut, Problem> {
        let takes = |file: &Path| {
            let name = file.file_name().unwrap_or_default();
            self.pattern.matches(&name.to_string_lossy())
        };
        walk(&self.root, order, |_| self.is_recursive, takes, each)
            .map_err(|problem| problem.at("path"))
    }

    /// Lets `read` add each file to `table`. There must be at least one.
    pub(super) fn read_each(
        &self,
        order: Order,
        table: &mut TableBuilder,
        mut read: impl FnMut(&Path, &mut TableBuilder) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let mut has_files = false;
        let links_out = self.walk(order, |path| {
            has_files = true;
            table.read_file(path.display().to_string(), |table| read(path, table))
        })?;
        if has_files {
            table.warn_of_seed(links_out.warning());
            return Ok(());
        }
        let problem = links_out.refusal().unwrap_or_else(|| {
            let (root, pattern) = (self.root.display(), &self.pattern);
            Problem::new(format!("no file in {root} matches `{pattern}`")).fix(
                "check `path`, `file_pattern` and `recursive`; letter case matters, and hidden files are left out",
            )
        });
        Err(problem.at("path"))
    }
}

fn name_pattern(pattern: &str) -> Result<Pattern, Problem> {
    if pattern.contains(['/', '\\']) {
        return Err(
            Problem::new("the pattern matches a file's name, and not its folders")
                .fix("move the folders to `path`"),
        );
    }
    Pattern::new(pattern).map_err(bad_wildcard)
}
