//! What a job file grants a plugin: folders, environment variables and hosts.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use url::{Host, Url};
use warpline_core::Problem;
use wasmtime_wasi::filesystem::WasiFilesystemCtx;
use wasmtime_wasi::{FsPerms, WasiCtx};

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Grants {
    /// Read-only folders. The plugin finds each as `/NAME`.
    folders: IndexMap<String, PathBuf>,
    /// Names of environment variables.
    env: Vec<String>,
    /// Hosts for outbound HTTP: `example.org` for the standard ports, or `example.org:8080`.
    hosts: Vec<String>,
}

pub(crate) struct Granted {
    folders: IndexMap<String, Arc<Dir>>,
    pub(crate) wasi_folders: WasiFilesystemCtx,
    pub(crate) variables: Vec<(String, String)>,
    pub(crate) hosts: Hosts,
}

impl Grants {
    pub(crate) fn open(self, job_folder: &Path) -> Result<Granted, Problem> {
        let mut wasi = WasiCtx::builder();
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
            variables: each(&self.env, "env", variable)?,
            hosts: Hosts(each(&self.hosts, "hosts", host)?.into()),
        })
    }
}

fn each<T>(
    items: &[String],
    key: &str,
    read: fn(&str) -> Result<T, Problem>,
) -> Result<Vec<T>, Problem> {
    let read = |(index, item): (usize, &String)| read(item).map_err(|bad| bad.at(index).at(key));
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

fn host(text: &str) -> Result<(Host, Option<u16>), Problem> {
    let read = || match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => Some((Host::parse(host).ok()?, Some(port.parse().ok()?))),
        None => Some((Host::parse(text).ok()?, None)),
    };
    read().filter(|_| !text.contains('*')).ok_or_else(|| {
        Problem::new(format!("`{text}` is not a host"))
            .fix("write `example.org` or `example.org:8080`, without a scheme, path or wildcard")
    })
}

impl Granted {
    /// The folder that a guest's path starts with, and the rest of the path.
    pub(crate) fn folder_of(&self, path: &str) -> Option<(Arc<Dir>, PathBuf)> {
        let path = path.trim_start_matches('/');
        let (name, rest) = path.split_once('/').unwrap_or((path, ""));
        let rest = Path::new(".").join(rest.trim_start_matches('/'));
        Some((self.folders.get(name)?.clone(), rest))
    }
}

#[derive(Clone)]
pub(crate) struct Hosts(Arc<[(Host, Option<u16>)]>);

impl Hosts {
    pub(crate) fn allow(&self, url: &Url) -> bool {
        let is_listed = |(host, port): &(Host, Option<u16>)| {
            let port_matches = match port {
                Some(_) => *port == url.port_or_known_default(),
                None => url.port().is_none(),
            };
            port_matches && url.host().is_some_and(|asked| asked == *host)
        };
        matches!(url.scheme(), "http" | "https") && self.0.iter().any(is_listed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_grant_covers_that_host_and_port_alone() {
        let granted = ["Api.Example.test", "box.test:8080", "[::1]:9"];
        let hosts = Hosts(granted.map(|text| host(text).unwrap()).into());
        let allows = |url: &str| hosts.allow(&url.parse().unwrap());
        assert!(allows("https://api.example.test/v1") && allows("http://api.example.test"));
        assert!(allows("http://box.test:8080") && allows("http://[::1]:9"));
        for url in [
            "https://api.example.test:8443",
            "https://sub.api.example.test",
            "https://api.example.test.other.test",
            "https://api.example.test@other.test",
            "http://box.test",
            "ftp://api.example.test",
        ] {
            assert!(!allows(url), "{url}");
        }
        for text in [
            "https://example.test",
            "example.test/v1",
            "*.example.test",
            "",
        ] {
            assert!(host(text).is_err(), "{text}");
        }
    }
}
