//! Where a seed's files come from. Problems' paths start inside the `source`.

mod directory;
mod folder;
mod hub;
mod local;
mod rollouts;
mod walk;

use std::io;
use std::path::{Path, PathBuf};

pub(crate) use directory::Directory;
pub(crate) use hub::Hub;
pub(crate) use local::Local;
pub(crate) use rollouts::Rollouts;
use warpline_config::paths::{SeedOrigin, bases, locate, not_found};
use warpline_core::Problem;

const WILDCARDS: [char; 3] = ['*', '?', '['];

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
