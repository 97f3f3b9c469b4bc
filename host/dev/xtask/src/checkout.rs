use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

/// Where the sources, the build's output and the installed tools are.
pub(crate) struct Checkout {
    pub(crate) root: PathBuf,
    pub(crate) target: PathBuf,
    pub(crate) cache: PathBuf,
    /// `PATH`, with the installed tools.
    pub(crate) search_path: OsString,
}

impl Checkout {
    pub(crate) fn locate() -> Result<Self> {
        let variable = |name| {
            env::var_os(name)
                .filter(|value| !value.is_empty())
                .map(PathBuf::from)
        };
        // Read at run time, since two checkouts may share one target folder and so one xtask.
        let root = variable("CARGO_MANIFEST_DIR")
            .context("run this as `cargo xtask`")?
            .join("../../..")
            .canonicalize()?;
        let target = variable("CARGO_TARGET_DIR").unwrap_or_else(|| root.join("target"));
        let cache = variable("XDG_CACHE_HOME")
            .or_else(|| Some(env::home_dir()?.join(".cache")))
            .context("set HOME or XDG_CACHE_HOME")?
            .join("warpline");

        let pinned = [
            "python/bin",
            "node/node_modules/.bin",
            "mdbook/bin",
            "registry/usr/bin",
            "oras/bin",
        ];
        let inherited = env::var_os("PATH").unwrap_or_default();
        // The Wasm toolchain comes last, so that the user's own Rust still builds the host.
        let search_path = env::join_paths(
            pinned
                .map(|folder| cache.join(folder))
                .into_iter()
                .chain(env::split_paths(&inherited))
                .chain([cache.join("toolchain/bin")]),
        )?;
        Ok(Self {
            root,
            target: std::path::absolute(target)?,
            cache,
            search_path,
        })
    }

    pub(crate) fn has(&self, program: &str) -> bool {
        which::which_in(program, Some(&self.search_path), &self.root).is_ok()
    }

    /// A command that starts in the checkout's root and finds the installed tools.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.root)
            .env("PATH", &self.search_path)
            .env("CARGO_TARGET_DIR", &self.target)
            .env("PYTHONDONTWRITEBYTECODE", "1");
        // `cargo run` describes xtask in these, and some build scripts run again when they change.
        for (name, _) in env::vars_os() {
            let name = name.to_string_lossy();
            if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
                command.env_remove(&*name);
            }
        }
        command
    }

    pub(crate) fn cargo(&self) -> Command {
        self.command("cargo")
    }

    /// Builds the `warpline` binary. The `dev` profile builds soonest, and `test` shares the tests' build.
    pub(crate) fn warpline(&self, profile: &str) -> Result<PathBuf> {
        self.cargo()
            .args(["build", "--package", "warpline", "--profile", profile])
            .env("CARGO_INCREMENTAL", "0")
            .run()?;
        Ok(self.binary_in(if profile == "release" {
            profile
        } else {
            "debug"
        }))
    }

    /// Builds the workspace's tests, and with them the binary that they run.
    pub(crate) fn warpline_of_tests(&self) -> Result<PathBuf> {
        (self
            .cargo()
            .args(["test", "--locked", "--workspace", "--no-run", "--quiet"]))
        .run()?;
        Ok(self.binary_in("debug"))
    }

    fn binary_in(&self, folder: &str) -> PathBuf {
        let name = format!("warpline{}", env::consts::EXE_SUFFIX);
        self.target.join(folder).join(name)
    }

    /// The files that git tracks or would track, relative to the root.
    pub(crate) fn files(&self) -> Result<Vec<PathBuf>> {
        let listed = self
            .command("git")
            .args(["ls-files", "-z", "-co", "--exclude-standard"])
            .read()?;
        let files = listed.split_terminator('\0').map(PathBuf::from);
        Ok(files
            .filter(|file| self.root.join(file).symlink_metadata().is_ok())
            .collect())
    }

    /// The workspace's crates, and all that they depend on.
    pub(crate) fn packages(&self) -> Result<Vec<Package>> {
        #[derive(Deserialize)]
        struct Metadata {
            packages: Vec<Package>,
        }
        let text = self
            .cargo()
            .args(["metadata", "--format-version=1", "--locked"])
            .read()?;
        Ok(serde_json::from_str::<Metadata>(&text)?.packages)
    }
}

#[derive(Deserialize)]
pub(crate) struct Package {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) license: Option<String>,
    /// `None` for a crate of the checkout.
    pub(crate) source: Option<String>,
    /// `None` for a crate that may be published anywhere.
    pub(crate) publish: Option<Vec<String>>,
}

pub(crate) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found == extension)
}

/// Running a command whose failure ends the chore.
pub(crate) trait Run {
    fn run(&mut self) -> Result<()>;

    /// Its standard output.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        self.stdout(Stdio::inherit()).read().map(drop)
    }

    fn read(&mut self) -> Result<String> {
        let words = [self.get_program()].into_iter().chain(self.get_args());
        let line = words.collect::<Vec<_>>().join(" ".as_ref());
        let output = self
            .stderr(Stdio::inherit())
            .output()
            .with_context(|| format!("cannot start `{}`", line.display()))?;
        ensure!(
            output.status.success(),
            "`{}` failed ({})",
            line.display(),
            output.status
        );
        Ok(String::from_utf8(output.stdout)?)
    }
}
