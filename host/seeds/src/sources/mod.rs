//! Where a seed's files come from. Problems' paths start inside the `source`.

mod directory;
mod hub;
mod local;
mod walk;

use std::io;
use std::path::{Path, PathBuf};

pub(crate) use directory::Directory;
pub(crate) use hub::Hub;
pub(crate) use local::Local;
use reqwest::Url;
use warpline_core::Problem;

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// Where a seed's rows come from. Paths are canonical: absolute, and with their links resolved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The file, or those that the wildcard matches.
    Files(Vec<PathBuf>),
    /// The folder, of which nothing hidden and nothing outside is read.
    Folder(PathBuf),
    Hub {
        /// The files, as the job names them.
        path: String,
        /// The job's endpoint, unless that is the public hub or the user's `HF_ENDPOINT`.
        endpoint: Option<Url>,
        /// The environment variable that the job's `token` names.
        token_variable: Option<String>,
    },
}

/// The folders that `path` may start from, in the order to try them, and the rest of it.
fn bases<'a>(path: &'a Path, job_folder: &Path) -> (Vec<PathBuf>, &'a Path) {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => (vec![home], rest),
        _ => (vec![PathBuf::new(), job_folder.into()], path),
    }
}

/// Finds a path that a job gives, from the working directory and then from the job file's folder.
pub fn locate(path: &Path, job_folder: &Path) -> Result<PathBuf, Problem> {
    let (bases, rest) = bases(path, job_folder);
    let mut tried = bases.iter().map(|base| base.join(rest));
    tried
        .find(|path| path.exists())
        .ok_or_else(|| not_found(path, job_folder))
}

fn not_found(path: &Path, job_folder: &Path) -> Problem {
    let (bases, rest) = bases(path, job_folder);
    let mut tried: Vec<String> = bases
        .iter()
        .map(|base| base.join(rest))
        .map(|path| {
            std::path::absolute(&path)
                .unwrap_or(path)
                .display()
                .to_string()
        })
        .collect();
    tried.dedup();
    Problem::new(format!("nothing is at {}", tried.join(" or "))).fix(
        "correct the path; a relative one starts at the working directory or the job file's folder",
    )
}

fn canonical(path: &Path) -> Result<PathBuf, Problem> {
    path.canonicalize()
        .map_err(|error| unreadable(path, &error))
}

pub(crate) fn unreadable(path: &Path, error: &io::Error) -> Problem {
    Problem::new(format!("cannot read {}: {error}", path.display()))
}

fn bad_wildcard(error: glob::PatternError) -> Problem {
    Problem::new(format!("the wildcard is not valid: {}", error.msg))
        .fix("use `*` within a name, and `**` alone for any folders")
}
