//! What a job file grants a plugin: folders, environment variables and hosts.

mod contents;
mod hosts;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use warpline_core::Problem;
use warpline_text::excerpt;
use wasmtime_wasi::filesystem::WasiFilesystemCtx;
use wasmtime_wasi::{FsPerms, WasiCtx, WasiCtxBuilder};

use self::hosts::{HostGrant, HostName};
pub(crate) use self::hosts::{Hosts, Site, Sites};

const MOST_WANTED: usize = 100;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Grants {
    /// Read-only folders. The plugin finds each as `/NAME`.
    folders: IndexMap<String, PathBuf>,
    /// Names of environment variables.
    env: Vec<String>,
    /// Hosts for outbound HTTP: `example.org` for the standard ports, or `example.org:8080`.
    hosts: Vec<HostGrant>,
}

/// The grants that a plugin asks for. Only a job can give them.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Wanted {
    folders: Vec<String>,
    env: Vec<String>,
    hosts: Vec<String>,
}

pub(crate) struct Granted {
    folders: IndexMap<String, Arc<Dir>>,
    pub(crate) wasi_folders: WasiFilesystemCtx,
    pub(crate) variables: Vec<(String, String)>,
    pub(crate) hosts: Hosts,
}

impl Grants {
    pub(crate) fn open(self, job_folder: &Path, sites: &Sites) -> Result<Granted, Problem> {
        self.open_beside(WasiCtx::builder(), job_folder, sites)
    }

    fn open_beside(
        self,
        mut wasi: WasiCtxBuilder,
        job_folder: &Path,
        sites: &Sites,
    ) -> Result<Granted, Problem> {
        let mut folders = IndexMap::new();
        for (key, path) in &self.folders {
            let at = |problem: Problem| problem.at(key.as_str()).at("folders");
            let name = key.trim_matches('/');
            if matches!(name, "" | "." | "..") || name.contains('/') || folders.contains_key(name) {
                let problem = Problem::new(format!("`{key}` cannot name a granted folder"));
                return Err(at(
                    problem.fix("use a word of its own, as in `words: data/words`")
                ));
            }
            let path = job_folder.join(path);
            let unreadable = |error: &dyn std::fmt::Display| {
                let problem = Problem::new(format!("cannot open {}: {error}", path.display()));
                at(problem.fix("name a folder; a relative path starts at the job file"))
            };
            let folder = Dir::open_ambient_dir(&path, cap_std::ambient_authority());
            folders.insert(
                name.into(),
                folder.map_err(|error| unreadable(&error))?.into(),
            );
            wasi.preopened_dir(&path, format!("/{name}"), FsPerms::ReadOnly)
                .map_err(|error| unreadable(&error))?;
        }
        Ok(Granted {
            folders,
            wasi_folders: wasi.build().filesystem().clone(),
            variables: each(&self.env, "env", |name| variable(name))?,
            hosts: Hosts::new(each(&self.hosts, "hosts", |host| sites.site(host))?),
        })
    }
}

impl Wanted {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn check(&self) -> Result<(), Problem> {
        if self.folders.len() + self.env.len() + self.hosts.len() > MOST_WANTED {
            return Err(Problem::new(format!(
                "it asks for more than {MOST_WANTED} grants"
            )));
        }
        each(&self.hosts, "hosts", |host| HostName::parse(host)).map(drop)
    }

    /// Those of them that are not `granted`.
    pub(crate) fn beyond(&self, granted: &Granted) -> Self {
        let mut lacking = self.clone();
        (lacking.folders).retain(|name| !granted.folders.contains_key(name.trim_matches('/')));
        (lacking.env).retain(|name| granted.variables.iter().all(|(given, _)| given != name));
        lacking.hosts.retain(|host| !granted.hosts.has(host));
        lacking
    }
}

/// As a job file would grant them.
impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |text: &String| match text
            .chars()
            .all(|c| c.is_alphanumeric() || "._-".contains(c))
        {
            true => excerpt(text, 100),
            false => json!(excerpt(text, 100)).to_string(),
        };
        let folders = Vec::from_iter(
            self.folders
                .iter()
                .map(|name| format!("{}: PATH", word(name))),
        );
        let lists = [
            ("folders: {", folders, '}'),
            ("env: [", self.env.iter().map(word).collect(), ']'),
            ("hosts: [", self.hosts.iter().map(word).collect(), ']'),
        ];
        let lists = lists.into_iter().filter(|(_, items, _)| !items.is_empty());
        let lists = lists.map(|(start, items, end)| format!("{start}{}{end}", items.join(", ")));
        write!(f, "{{{}}}", Vec::from_iter(lists).join(", "))
    }
}

fn each<I, T>(
    items: &[I],
    key: &str,
    read: impl Fn(&I) -> Result<T, Problem>,
) -> Result<Vec<T>, Problem> {
    let read = |(index, item): (usize, &I)| read(item).map_err(|bad| bad.at(index).at(key));
    items.iter().enumerate().map(read).collect()
}

fn variable(name: &str) -> Result<(String, String), Problem> {
    if name.contains('=') {
        return Err(Problem::new("a grant takes a variable's name alone")
            .fix("set the value in the environment"));
    }
    let value = std::env::var(name).map_err(|error| {
        Problem::new(format!("cannot grant `{name}`: {error}")).fix("set it, or remove the grant")
    })?;
    Ok((name.into(), value))
}

impl Granted {
    /// For an interpreter that loads its author's source: `folders` by number, and a `cache` to write to.
    pub(crate) fn for_building(folders: &[PathBuf], cache: &Path) -> Result<Self, Problem> {
        let mut wasi = WasiCtx::builder();
        wasi.preopened_dir(cache, "/cache", FsPerms::ReadWrite)
            .map_err(|error| Problem::new(format!("cannot open {}: {error}", cache.display())))?;
        let folders = (0..)
            .map(|number: usize| number.to_string())
            .zip(folders.iter().cloned());
        let grants = Grants {
            folders: folders.collect(),
            ..Grants::default()
        };
        grants.open_beside(wasi, Path::new(""), &Sites::default())
    }

    /// Whether an address is on a granted host.
    pub(crate) fn covers(&self, address: &str) -> bool {
        address
            .parse()
            .is_ok_and(|url| self.hosts.site_of(&url).is_some())
    }

    /// A hash of all that the granted folders hold, if there are any. It blocks.
    pub(crate) fn contents(&self) -> Option<String> {
        (!self.folders.is_empty()).then(|| contents::hash(&self.folders))
    }

    /// The folder that a guest's path starts with, and the rest of the path.
    pub(crate) fn folder_of(&self, path: &str) -> Option<(Arc<Dir>, PathBuf)> {
        let path = path.trim_start_matches('/');
        let (name, rest) = path.split_once('/').unwrap_or((path, ""));
        let rest = Path::new(".").join(rest.trim_start_matches('/'));
        Some((self.folders.get(name)?.clone(), rest))
    }
}
