//! A scratch folder to run the binary in, and a provider to point it at.

mod loopback;
mod server;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) use loopback::Loopback;
pub(crate) use server::{Reply, Request, Server};

/// The checkout's root.
pub(crate) fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// A working directory with an empty home folder.
pub(crate) struct Scratch(TempDir);

impl Scratch {
    pub(crate) fn new() -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        fs::create_dir(scratch.path("home")).unwrap();
        scratch
    }

    /// One in which the provider `local` is `server`.
    pub(crate) fn with_provider(server: &Server) -> Self {
        let scratch = Self::new();
        let providers = json!({"providers": [{"name": "local", "endpoint": server.endpoint()}]});
        scratch.write("home/model_providers.yaml", providers.to_string());
        scratch
    }

    pub(crate) fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(relative)
    }

    /// Every path under `folder`, with its bytes if it is a file, to show that a command changes nothing.
    pub(crate) fn contents(&self, folder: &str) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let entries = walkdir::WalkDir::new(self.path(folder)).into_iter();
        let paths = entries.map(|entry| entry.unwrap().into_path());
        paths
            .map(|path| (path.clone(), fs::read(path).ok()))
            .collect()
    }

    pub(crate) fn write(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Copies in all that a folder of the checkout holds.
    pub(crate) fn copy_folder(&self, folder: &str) {
        let folder = repository().join(folder);
        for entry in walkdir::WalkDir::new(&folder) {
            let path = entry.unwrap().into_path();
            if path.is_file() {
                self.write(
                    path.strip_prefix(&folder).unwrap(),
                    fs::read(&path).unwrap(),
                );
            }
        }
    }

    pub(crate) fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative))
            .unwrap_or_else(|error| panic!("{relative}: {error}"))
    }

    pub(crate) fn json(&self, relative: &str) -> Value {
        serde_json::from_str(&self.read(relative)).unwrap()
    }

    pub(crate) fn jsonl(&self, relative: &str) -> Vec<Value> {
        self.read(relative)
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// `warpline` with the arguments of a shell line, for a test that adds to it or spawns it.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        self.command_under(&[], arguments)
    }

    /// The same, started by a `launcher` such as `nohup`.
    pub(crate) fn command_under(&self, launcher: &[&str], arguments: &str) -> Command {
        let words = [launcher, &[env!("CARGO_BIN_EXE_warpline")]].concat();
        let mut command = Command::new(words[0]);
        command
            .args(&words[1..])
            .args(shlex::split(arguments).unwrap())
            .current_dir(self.0.path())
            .stdin(Stdio::null())
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("HOME", self.path("home"))
            // No test may reach the public hub, even if a guard fails.
            .env("HF_ENDPOINT", "http://127.0.0.1:1")
            .env("DATA_DESIGNER_HOME", self.path("home"))
            // Shared, so that each plugin is compiled once.
            .env(
                "XDG_CACHE_HOME",
                Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"),
            );
        command
    }

    /// Runs `submit`, with this shell code in the place of `sbatch`.
    pub(crate) fn submit_to(&self, sbatch: &str, arguments: &str) -> Finished {
        self.write("bin/sbatch", format!("#!/bin/sh\n{sbatch}\n"));
        fs::set_permissions(self.path("bin/sbatch"), PermissionsExt::from_mode(0o755)).unwrap();
        let path = format!(
            "{}:{}",
            self.path("bin").display(),
            std::env::var("PATH").unwrap()
        );
        let mut command = self.command(&format!("submit {arguments}"));
        command.env("PATH", path).output().unwrap().into()
    }

    /// The batch script that `submit` wrote, as Slurm would start it for one shard.
    pub(crate) fn shard_script(&self, index: &str) -> Command {
        let mut command = Command::new("bash");
        let warpline = self.command("");
        command
            .arg(self.path("artifacts/dataset-shards/shard.sbatch"))
            .env_clear()
            .envs(
                warpline
                    .get_envs()
                    .map(|(name, value)| (name, value.unwrap())),
            )
            .env("SLURM_ARRAY_TASK_ID", index);
        command
    }

    pub(crate) fn run(&self, arguments: &str) -> Finished {
        self.command(arguments).output().unwrap().into()
    }

    /// With `file` as the last argument.
    pub(crate) fn run_on(&self, arguments: &str, file: &Path) -> Finished {
        self.command(arguments).arg(file).output().unwrap().into()
    }
}

#[derive(Debug)]
pub(crate) struct Finished {
    /// `None` if a signal killed it.
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Finished {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    /// On either stream.
    #[track_caller]
    pub(crate) fn says(self, words: &str) -> Self {
        let said = format!("{}{}", self.stdout, self.stderr);
        assert!(said.contains(words), "{words:?} is not in:\n{said}");
        self
    }
}
