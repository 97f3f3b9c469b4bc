//! A job's lock file: the digest that each of its addresses gave when it was first used.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use warpline_config::{Document, JobOrigin, PluginAddress, Problem, decode};

use crate::store::replace;
use crate::{Digest, Store};

const FORMAT_VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Contents {
    format_version: u64,
    /// By address.
    plugins: BTreeMap<String, Locked>,
}

#[derive(Serialize, Deserialize)]
struct Locked {
    sha256: Digest,
}

/// The place of a lock file, which need not exist.
#[derive(Clone, Debug)]
pub struct Lock(PathBuf);

impl Lock {
    /// Beside the job's file. That of a fetched job is in the user's data folder, unless the store has a
    /// copy. A job without a name has none.
    pub fn of(job: &JobOrigin) -> Option<Self> {
        let url = match job {
            JobOrigin::File(path) => return Some(Self(path.with_added_extension("lock"))),
            JobOrigin::Address(url) => url,
            JobOrigin::Unnamed => return None,
        };
        // A password or a signature may change from run to run, and a path may be secret too.
        let place = &url[url::Position::BeforeHost..url::Position::AfterPath];
        let name = format!("{}.lock", Digest::of(place.as_bytes()));
        let copy = Some(Store::of_user().0.join(&name)).filter(|copy| copy.exists());
        copy.or_else(|| Some(dirs::data_dir()?.join("warpline/locks").join(name)))
            .map(Self)
    }

    /// Lets a fetched job find its lock, if it has one, on any machine that has `store`.
    pub fn copy_to(job: &JobOrigin, store: &Store) -> Result<(), Problem> {
        match Self::of(job).filter(|_| matches!(job, JobOrigin::Address(_))) {
            Some(lock) => {
                Self(store.0.join(lock.0.file_name().unwrap_or_default())).write(lock.read()?)
            }
            None => Ok(()),
        }
    }

    pub fn digest(&self, address: &PluginAddress) -> Result<Option<Digest>, Problem> {
        let locked = self.read()?.remove(&address.to_string());
        Ok(locked.map(|locked| locked.sha256))
    }

    pub fn add(&self, address: &PluginAddress, sha256: Digest) -> Result<(), Problem> {
        let mut plugins = self.read()?;
        plugins.insert(address.to_string(), Locked { sha256 });
        self.write(plugins)
    }

    /// Replaces all that the file holds, even if it is damaged, unless a later warpline wrote it.
    pub fn reset(&self, plugins: Vec<(PluginAddress, Digest)>) -> Result<(), Problem> {
        Document::read(&self.0).map_or(Ok(()), |document| self.check_version(&document))?;
        let entry =
            |(address, sha256): (PluginAddress, _)| (address.to_string(), Locked { sha256 });
        self.write(plugins.into_iter().map(entry).collect())
    }

    fn read(&self) -> Result<BTreeMap<String, Locked>, Problem> {
        if matches!(self.0.try_exists(), Ok(false)) {
            return Ok(BTreeMap::new());
        }
        let unusable = |cause: String| {
            Problem::new(format!("the lock file cannot be used: {cause}"))
                .fix("restore it, or write it again with `warpline plugin update JOB`")
        };
        let document = Document::read(&self.0).map_err(|error| unusable(error.to_string()))?;
        self.check_version(&document)?;
        let contents = decode::<Contents>(document.value());
        (contents.map(|contents| contents.plugins))
            .map_err(|problem| unusable(format!("{}: {}", self.0.display(), problem.cause)))
    }

    fn check_version(&self, document: &Document) -> Result<(), Problem> {
        if document.value()["format_version"].as_u64() > Some(FORMAT_VERSION) {
            let cause = format!("a later warpline wrote {}", self.0.display());
            return Err(Problem::new(cause).fix("upgrade warpline"));
        }
        Ok(())
    }

    fn write(&self, plugins: BTreeMap<String, Locked>) -> Result<(), Problem> {
        let contents = serde_json::json!(Contents {
            format_version: FORMAT_VERSION,
            plugins
        });
        replace(&self.0, format!("{contents:#}\n").as_bytes()).map_err(|error| {
            Problem::new(format!(
                "cannot write the lock file {}: {error}",
                self.0.display()
            ))
            .fix("make its folder writable, or pin the plugin with `sha256` in the job")
        })
    }
}
