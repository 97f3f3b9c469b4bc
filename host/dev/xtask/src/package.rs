//! Installs warpline in each way that users can, and tries the result outside the checkout.
//!
//! Every build uses the dev profile and the checkout's target folder, so only warpline's own crates
//! are compiled again.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::checkout::{Checkout, Run};
use crate::{demo, guests, setup};

/// A Data Designer script that needs no model server.
const SCRIPT: &str = "python/tests/scripts/custom_columns.py";

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum Channel {
    /// `cargo install --git`, of the last commit
    Git,
    /// The archives that `cargo package` makes
    Crates,
    /// A wheel from maturin, installed with pip and its `designer` extra
    Wheel,
}

pub(crate) fn check(checkout: &Checkout, channel: Channel) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let installed = scratch.path().join("installed");
    fs::create_dir(&installed)?;
    let warpline = match channel {
        Channel::Git => from_git(checkout, &installed),
        Channel::Crates => from_crates(checkout, &installed),
        Channel::Wheel => from_wheel(checkout, &installed),
    }?;

    let rows = demo::run(checkout, &warpline, &scratch.path().join("demo"))?.len();
    ensure!(
        rows == demo::ROWS,
        "the job gave {rows} of {} rows",
        demo::ROWS
    );
    for language in guests::LANGUAGES.map(|language| language.to_string()) {
        let name = format!("in-{language}");
        checkout
            .command(&warpline)
            .args(["plugin", "new", &name, "--lang", &language])
            .current_dir(scratch.path())
            .read()?;
        let sdk = scratch.path().join(name).join(".warpline").join(&language);
        ensure!(sdk.is_dir(), "the new {language} plugin has no SDK");
    }
    eprintln!("{channel:?}: the installed warpline ran the demo's job and `plugin new`");
    if matches!(channel, Channel::Wheel) {
        run_script(checkout, &warpline, scratch.path())?;
        eprintln!("{channel:?}: it also ran a Data Designer script");
    }
    Ok(())
}

/// Only what the wheel installed may serve the imports, and the script checks its own rows.
fn run_script(checkout: &Checkout, warpline: &Path, folder: &Path) -> Result<()> {
    const IMPORTS: &str = "from importlib.resources import files
from warpline import Plugin
from warpline.designer import DataDesigner
assert all((files(name) / 'py.typed').is_file() for name in ['warpline', 'warpline_designer'])";
    let outside = |program: &Path| {
        let mut command = checkout.command(program);
        command
            .current_dir(folder)
            .env("DATA_DESIGNER_HOME", folder.join("home"));
        for name in ["PYTHONPATH", "WARPLINE_BINARY", "WARPLINE_PYTHON"] {
            command.env_remove(name);
        }
        command
    };
    outside(&warpline.with_file_name("python"))
        .args(["-c", IMPORTS])
        .run()?;
    fs::copy(checkout.root.join(SCRIPT), folder.join("script.py"))?;
    outside(warpline).args(["run", "script.py"]).run()
}

fn from_git(checkout: &Checkout, folder: &Path) -> Result<PathBuf> {
    checkout
        .cargo()
        .args(["install", "--locked", "--debug", "warpline", "--git"])
        .arg(format!("file://{}", checkout.root.display()))
        .arg("--root")
        .arg(folder)
        .env("CARGO_INCREMENTAL", "0")
        .run()?;
    Ok(folder.join("bin/warpline"))
}

/// Unpacks the archives into a workspace in which they stand in for their published selves.
fn from_crates(checkout: &Checkout, folder: &Path) -> Result<PathBuf> {
    let mut packages = checkout.packages()?;
    packages.retain(|package| package.source.is_none() && package.publish.is_none());
    checkout
        .cargo()
        .args(["package", "--locked", "--no-verify", "--allow-dirty"])
        .args(
            packages
                .iter()
                .map(|package| format!("--package={}", package.name)),
        )
        .run()?;

    let mut patches = toml::Table::new();
    let mut members = Vec::new();
    for package in packages {
        let unpacked = format!("{}-{}", package.name, package.version);
        // Archives carry one fixed date, with which cargo would take changed files for fresh.
        checkout
            .command("tar")
            .arg("-xmzf")
            .arg(checkout.target.join(format!("package/{unpacked}.crate")))
            .current_dir(folder)
            .run()?;
        members.push(unpacked.clone());
        patches.insert(package.name, toml::toml! { path = unpacked }.into());
    }
    let mut ours: toml::Table = fs::read_to_string(checkout.root.join("Cargo.toml"))?.parse()?;
    let profiles = ours
        .remove("profile")
        .context("Cargo.toml has no profile")?;
    let workspace = toml::toml! {
        profile = profiles
        [workspace]
        resolver = "3"
        members = members
        [patch]
        crates-io = patches
    };
    fs::write(folder.join("Cargo.toml"), workspace.to_string())?;
    fs::copy(checkout.root.join("Cargo.lock"), folder.join("Cargo.lock"))?;
    checkout
        .cargo()
        .args(["build", "--package", "warpline"])
        .current_dir(folder)
        .env("CARGO_INCREMENTAL", "0")
        .run()?;
    let warpline = folder.join("warpline");
    fs::copy(checkout.target.join("debug/warpline"), &warpline)?;
    Ok(warpline)
}

fn from_wheel(checkout: &Checkout, folder: &Path) -> Result<PathBuf> {
    setup::python(checkout)?;
    let (wheels, venv) = (folder.join("wheels"), folder.join("venv"));
    checkout
        .command("maturin")
        .args(["build", "--profile=dev", "--out"])
        .arg(&wheels)
        .run()?;
    checkout
        .command("python")
        .args(["-m", "venv"])
        .arg(&venv)
        .run()?;
    // By its path, so that no registry can supply another `warpline`.
    let wheel = fs::read_dir(&wheels)?
        .next()
        .context("maturin made no wheel")??;
    checkout
        .command(venv.join("bin/pip"))
        .args(["install", "--quiet"])
        .arg(format!("{}[designer]", wheel.path().display()))
        .run()?;
    Ok(venv.join("bin/warpline"))
}
