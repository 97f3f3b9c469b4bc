//! Finds the files in a folder, and none that its owner would not expect a seed to hold.

use std::cmp::Ordering;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};
use warpline_core::Problem;

use super::canonical;

pub(super) struct Found {
    /// In the order of their paths.
    pub(super) files: Vec<PathBuf>,
    pub(super) links_out: LinksOut,
}

/// The links that were left out, because they lead outside the folder or to something hidden.
#[derive(Default)]
pub(super) struct LinksOut(Vec<PathBuf>);

impl LinksOut {
    pub(super) fn warning(&self) -> Option<String> {
        let (first, others) = self.0.split_first()?;
        let more = match others.len() {
            0 => String::new(),
            count => format!(", as are {count} more"),
        };
        Some(format!(
            "the link {} leads outside the seed's folder or to a hidden file, so it is left out{more}",
            first.display()
        ))
    }

    /// Why there are no files, if links are the cause.
    pub(super) fn refusal(&self) -> Option<Problem> {
        let fix = "give the path that the links lead to, or copy the files into the folder";
        Some(Problem::new(self.warning()?).fix(fix))
    }
}

/// How two paths are compared.
#[derive(Clone, Copy)]
pub(super) enum Order {
    /// Name by name, so `a/b` comes before `a.txt`.
    Names,
    /// As whole texts, so `a.txt` comes before `a/b`.
    Text,
}

impl Order {
    fn compare(self, one: &DirEntry, other: &DirEntry) -> Ordering {
        fn text(entry: &DirEntry) -> impl Iterator<Item = &u8> {
            let slash = entry.file_type().is_dir().then_some(&b'/');
            entry.file_name().as_encoded_bytes().iter().chain(slash)
        }
        match self {
            Self::Names => one.file_name().cmp(other.file_name()),
            Self::Text => text(one).cmp(text(other)),
        }
    }
}

/// Lists the files that [`walk`] meets.
pub(super) fn list(
    root: &Path,
    enters: impl Fn(&Path) -> bool,
    takes: impl Fn(&Path) -> bool,
) -> Result<Found, Problem> {
    let mut files = Vec::new();
    let links_out = walk(root, Order::Names, enters, takes, |file| {
        files.push(file.into());
        Ok(())
    })?;
    Ok(Found { files, links_out })
}

/// Hands `each` the files one by one. `enters` chooses among folders and `takes` among files, by
/// their paths below `root`.
///
/// A link to a folder is never followed: what it holds is either outside, or has a path of its own.
pub(super) fn walk(
    root: &Path,
    order: Order,
    enters: impl Fn(&Path) -> bool,
    takes: impl Fn(&Path) -> bool,
    mut each: impl FnMut(&Path) -> Result<(), Problem>,
) -> Result<LinksOut, Problem> {
    let real_root = canonical(root)?;
    let stays_inside = |link: &Path| {
        link.canonicalize().is_ok_and(|target| {
            let below = target.strip_prefix(&real_root);
            below.is_ok_and(|below| !below.iter().any(is_hidden))
        })
    };
    let entries = WalkDir::new(root)
        .min_depth(1)
        .sort_by(move |one, other| order.compare(one, other));
    let entries = entries.into_iter().filter_entry(|entry| {
        let path = entry.path();
        let below = path.strip_prefix(root).unwrap_or(path);
        !is_hidden(entry.file_name())
            && if path.is_dir() {
                enters(below)
            } else {
                path.is_file() && takes(below)
            }
    });
    let mut links_out = Vec::new();
    for entry in entries {
        let entry = entry.map_err(|error| Problem::new(error.to_string()))?;
        if entry.path_is_symlink() && !stays_inside(entry.path()) {
            links_out.push(entry.into_path());
        } else if entry.path().is_file() {
            each(entry.path())?;
        }
    }
    Ok(LinksOut(links_out))
}

/// Office programs keep a hidden `~$` file beside each one that is open.
fn is_hidden(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    name.starts_with(b".") || name.starts_with(b"~$")
}
