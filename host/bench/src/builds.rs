//! Builds the harness of another commit or checkout, away from the work tree.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::{checkout, process, target_folder};

pub(crate) struct Build {
    pub(crate) commit: String,
    pub(crate) harness: PathBuf,
}

impl Build {
    pub(crate) fn running() -> Result<Self> {
        Ok(Self {
            commit: describe(&checkout()),
            harness: std::env::current_exe()?,
        })
    }

    /// `source` is a checkout's folder or a git ref. A commit is built once.
    pub(crate) fn of(source: &str) -> Result<Self> {
        let home = target_folder()?.join("bench");
        if Path::new(source).join("Cargo.toml").is_file() {
            let folder = Path::new(source).canonicalize()?;
            let name = format!(
                "checkout-{:016x}",
                xxhash_rust::xxh3::xxh3_64(folder.as_os_str().as_encoded_bytes())
            );
            let mut pack = Command::new("sh");
            pack.current_dir(&folder).args(["-c", "git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T -"]);
            return Ok(Self {
                commit: describe(&folder),
                harness: build(&home, &name, &mut pack)?,
            });
        }
        let commit = git(
            &checkout(),
            &[
                "rev-parse",
                "--verify",
                "--end-of-options",
                &format!("{source}^{{commit}}"),
            ],
        )
        .with_context(|| format!("`{source}` is neither a git ref nor a checkout"))?;
        let mut harness = home.join(&commit);
        if !harness.is_file() {
            harness = build(
                &home,
                &commit,
                Command::new("git")
                    .current_dir(checkout())
                    .args(["archive", &commit]),
            )?;
        }
        Ok(Self { commit, harness })
    }
}

/// The work tree's own `warpline` command, in release.
pub(crate) fn warpline() -> Result<PathBuf> {
    process::succeed(
        Command::new("cargo")
            .current_dir(checkout())
            .args(["build", "--release"]),
    )?;
    Ok(target_folder()?.join("release/warpline"))
}

pub(crate) fn describe(folder: &Path) -> String {
    git(
        folder,
        &[
            "describe",
            "--always",
            "--dirty",
            "--abbrev=40",
            "--exclude=*",
        ],
    )
    .unwrap_or_else(|_| "unknown".into())
}

/// `pack` writes the sources as a tar stream. All builds share one target folder, so that third-party
/// crates are compiled once; unpacking with fresh times makes cargo compile ours again.
fn build(home: &Path, name: &str, pack: &mut Command) -> Result<PathBuf> {
    eprintln!("Building {name}");
    fs::create_dir_all(home)?;
    let sources = tempfile::tempdir()?;
    let mut packing = pack.stdout(Stdio::piped()).spawn()?;
    let stream = packing.stdout.take().context("no tar stream")?;
    let unpacked = Command::new("tar")
        .args(["-x", "-m", "-C"])
        .arg(sources.path())
        .stdin(stream)
        .status()?;
    ensure!(
        packing.wait()?.success() && unpacked.success(),
        "cannot copy the sources of {name}"
    );

    let mut cargo = Command::new("cargo");
    cargo
        .current_dir(sources.path())
        .env("CARGO_TARGET_DIR", home.join("build"))
        .args(["build", "--release", "--package", "warpline-bench"]);
    process::succeed(&mut cargo)?;
    fs::copy(home.join("build/release/warpline-bench"), home.join(name))?;
    Ok(home.join(name))
}

fn git(folder: &Path, args: &[&str]) -> Result<String> {
    Ok(
        process::run(Command::new("git").current_dir(folder).args(args))?
            .output
            .trim()
            .to_owned(),
    )
}
