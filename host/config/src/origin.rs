//! Where a job and its plugins come from.

use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::Value;
use url::{Host, Url};

use crate::{Problem, decode};

/// Where a job came from, by which its grant and its lock file are found.
#[derive(Clone, Debug, Default)]
pub enum JobOrigin {
    /// With links resolved.
    File(PathBuf),
    Address(Url),
    /// A program's values, or a pipe.
    #[default]
    Unnamed,
}

/// Where one entry of a job's `plugins` finds its component.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PluginOrigin {
    /// As the job gives it, so a relative one starts at the job's folder.
    File(PathBuf),
    Remote(PluginAddress),
}

/// An `oci://` reference or a web address. It prints without the parts that may hold a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PluginAddress(Url);

impl PluginOrigin {
    /// A problem's path starts at the entry's keys.
    pub fn of(entry: &Value, job: &JobOrigin) -> Result<Self, Problem> {
        let text = |key| decode::<Option<String>>(&entry[key]).map_err(|bad| bad.at(key));
        match (text("path")?, text("ref")?, job) {
            (None, Some(address), _) => {
                let address = PluginAddress::parse(&address).map_err(|bad| bad.at("ref"))?;
                if !address.is_in_registry() && entry["sha256"].is_null() {
                    let problem = Problem::new("a plugin at a web address needs its `sha256`");
                    return Err(problem
                        .fix("add it; `warpline plugin pull ADDRESS` prints it")
                        .at("ref"));
                }
                Ok(Self::Remote(address))
            }
            (Some(path), None, _) if path.contains("://") => {
                let problem = Problem::new("this is an address, and no file");
                Err(problem.fix("write `ref` in the place of `path`").at("path"))
            }
            (Some(path), None, JobOrigin::Address(job)) if Path::new(&path).is_relative() => {
                let beside = job
                    .join(&path)
                    .map_err(|error| Problem::new(error.to_string()));
                (beside.and_then(PluginAddress::checked).map(Self::Remote))
                    .map_err(|bad| bad.at("path"))
            }
            (Some(path), None, _) => Ok(Self::File(path.into())),
            _ => Err(Problem::new("a plugin needs either `path` or `ref`")
                .fix("write `path: NAME.wasm` or `ref: oci://HOST/NAME:TAG`")),
        }
    }
}

impl PluginAddress {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let url = Url::parse(text.trim()).ok().filter(Url::has_host);
        Self::checked(url.ok_or_else(no_address)?)
    }

    fn checked(url: Url) -> Result<Self, Problem> {
        match url.scheme() {
            "oci" if url.authority().contains('@') => {
                Err(Problem::new("a reference cannot hold a user or a password")
                    .fix("remove them, and log in with `docker login`"))
            }
            "oci" | "https" => Ok(Self(url)),
            "http" if is_loopback(&url) => Ok(Self(url)),
            "http" => Err(
                Problem::new("plugins come by plain HTTP only from this machine")
                    .fix("use an `https://` address"),
            ),
            _ => Err(no_address()),
        }
    }

    pub fn url(&self) -> &Url {
        &self.0
    }

    pub fn is_in_registry(&self) -> bool {
        self.0.scheme() == "oci"
    }
}

impl fmt::Display for PluginAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let server = &self.0[url::Position::BeforeHost..url::Position::AfterPort];
        write!(f, "{}://{server}{}", self.0.scheme(), self.0.path())
    }
}

/// Whether the address is on this machine.
pub fn is_loopback(url: &Url) -> bool {
    // The host of an `oci://` address is parsed as a name, even if it is a number.
    match url.host_str().map(Host::parse) {
        Some(Ok(Host::Domain(name))) => name == "localhost",
        Some(Ok(Host::Ipv4(address))) => address.is_loopback(),
        Some(Ok(Host::Ipv6(address))) => address.is_loopback(),
        _ => false,
    }
}

fn no_address() -> Problem {
    Problem::new("this is no address of a plugin")
        .fix("write `oci://HOST/NAME:TAG` or `https://HOST/NAME.wasm`")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn found(entry: Value, job: &str) -> String {
        let job = Url::parse(job).map_or(JobOrigin::Unnamed, JobOrigin::Address);
        match PluginOrigin::of(&entry, &job) {
            Ok(PluginOrigin::File(path)) => path.display().to_string(),
            Ok(PluginOrigin::Remote(address)) => address.to_string(),
            Err(problem) => problem.to_string(),
        }
    }

    #[test]
    fn plain_http_is_for_this_machine_only() {
        let pinned = |address| found(json!({"ref": address, "sha256": "0"}), "");
        for address in [
            "http://localhost:1/a",
            "http://127.0.0.2/a",
            "http://[::1]/a",
        ] {
            assert_eq!(pinned(address), address);
        }
        for address in [
            "http://a.test/a",
            "http://localhost.a.test/a",
            "http://localhost@a.test",
        ] {
            assert!(pinned(address).contains("plain HTTP"), "{address}");
        }
        assert!(found(json!({"path": "a.wasm"}), "http://a.test/job").contains("plain HTTP"));
    }

    #[test]
    fn a_fetched_job_has_its_plugins_beside_it_and_no_secret_is_shown() {
        let job = "https://me:secret@a.test/jobs/job.yaml?token=secret";
        assert_eq!(
            found(json!({"path": "../b.wasm"}), job),
            "https://a.test/b.wasm"
        );
        assert_eq!(found(json!({"path": "/opt/b.wasm"}), job), "/opt/b.wasm");
    }

    #[test]
    fn a_wrong_entry_is_told_its_fix() {
        for (entry, fix) in [
            (json!({}), "either `path` or `ref`"),
            (json!({"path": "a", "ref": "oci://a.test/a"}), "either"),
            (json!({"path": "oci://a.test/a"}), "write `ref`"),
            (json!({"ref": "a.test/a:1"}), "oci://HOST"),
            (json!({"ref": "https://a.test/a.wasm"}), "`sha256`"),
            (json!({"ref": "oci://me:secret@a.test/a"}), "docker login"),
        ] {
            assert!(found(entry, "").contains(fix), "{fix}");
        }
    }
}
