//! Each function installs one group of tools, and returns at once when they are there.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use warpline_authoring::{WASM_TARGET, WasmToolchain};

use crate::checkout::{Checkout, Run};

const CONDA_RUST: &str = "1.96";
const ORAS: &str = "1.2.3";
const MDBOOK: &str = "0.5.2";

pub(crate) fn everything(checkout: &Checkout) -> Result<()> {
    wasm_toolchain(checkout)?;
    python(checkout)?;
    designer(checkout)?;
    full_designer(checkout)?;
    node(checkout)?;
    mdbook(checkout)?;
    test_programs(checkout)
}

pub(crate) fn wasm_toolchain(checkout: &Checkout) -> Result<WasmToolchain> {
    if let Ok(installed) = WasmToolchain::find(&checkout.search_path) {
        return Ok(installed);
    }
    eprintln!("Installing Rust's {WASM_TARGET} target");
    if checkout.has("micromamba") {
        conda_forge(checkout, "toolchain")
            .arg(format!("rust={CONDA_RUST}"))
            .arg(format!("rust-std-{WASM_TARGET}={CONDA_RUST}"))
            .run()?;
    } else if checkout.has("rustup") {
        checkout
            .command("rustup")
            .args(["target", "add", WASM_TARGET])
            .run()?;
    }
    WasmToolchain::find(&checkout.search_path)
}

pub(crate) fn python(checkout: &Checkout) -> Result<()> {
    python_environment(checkout, "python", "requirements.txt").map(drop)
}

/// The interpreter that checks and tests the Python package, without Data Designer's engine.
pub(crate) fn designer(checkout: &Checkout) -> Result<PathBuf> {
    python_environment(checkout, "designer", "designer.txt")
}

/// An interpreter with all of Data Designer.
pub(crate) fn full_designer(checkout: &Checkout) -> Result<PathBuf> {
    python_environment(checkout, "designer-full", "designer-full.txt")
}

fn python_environment(checkout: &Checkout, name: &str, pins_name: &str) -> Result<PathBuf> {
    install_pinned(checkout, name, pins_name, |folder, pins| {
        checkout
            .command("python3")
            .args(["-m", "venv"])
            .arg(folder)
            .run()
            .context("install Python 3.11 or newer, with its `venv` module")?;
        checkout
            .command(folder.join("bin/python"))
            .args(["-m", "pip", "install", "--quiet", "--requirement"])
            .arg(pins)
            .run()
    })?;
    Ok(checkout.cache.join(name).join("bin/python"))
}

pub(crate) fn node(checkout: &Checkout) -> Result<()> {
    install_pinned(checkout, "node", "package.json", |folder, _| {
        ensure!(
            checkout.has("npm"),
            "`npm` is not on PATH; install Node.js 20.19 or newer"
        );
        checkout
            .command("npm")
            .args(["install", "--no-audit", "--no-fund", "--loglevel=error"])
            .current_dir(folder)
            .run()
    })
}

pub(crate) fn mdbook(checkout: &Checkout) -> Result<()> {
    if checkout.has("mdbook") {
        return Ok(());
    }
    eprintln!("Installing mdBook");
    if checkout.has("micromamba") {
        return conda_forge(checkout, "mdbook")
            .arg(format!("mdbook={MDBOOK}"))
            .run();
    }
    checkout
        .cargo()
        .args([
            "install",
            "--locked",
            "mdbook",
            "--version",
            MDBOOK,
            "--root",
        ])
        .arg(checkout.cache.join("mdbook"))
        .run()
}

/// The real browser, metrics server, registry and registry client that the end-to-end tests run.
pub(crate) fn test_programs(checkout: &Checkout) -> Result<()> {
    registry(checkout)?;
    if !checkout.has("oras") {
        ensure!(
            checkout.has("micromamba"),
            "the tests need `oras` on PATH; install it from https://oras.land"
        );
        eprintln!("Installing oras");
        conda_forge(checkout, "oras")
            .arg(format!("oras={ORAS}"))
            .run()?;
    }
    debian_packages(
        checkout,
        &[("chromium", "chromium"), ("prometheus", "prometheus")],
    )
}

/// Debian's package is only unpacked, since installing it would start a server on every interface.
fn registry(checkout: &Checkout) -> Result<()> {
    const PACKAGE: &str = "docker-registry";
    if checkout.has(PACKAGE) {
        return Ok(());
    }
    ensure!(
        checkout.has("apt-get"),
        "the tests need Docker's registry on PATH, as `{PACKAGE}`"
    );
    eprintln!("Unpacking {PACKAGE}");
    let scratch = tempfile::tempdir()?;
    let download = || {
        let mut apt = checkout.command("apt-get");
        apt.args(["-qq", "-o", "APT::Sandbox::User=root", "download", PACKAGE]);
        apt.current_dir(scratch.path()).run()
    };
    // A new machine has no lists of packages yet.
    download().or_else(|_| apt(checkout).arg("update").run().and_then(|()| download()))?;
    fs::create_dir_all(&checkout.cache)?;
    for package in fs::read_dir(scratch.path())? {
        let mut dpkg = checkout.command("dpkg");
        dpkg.arg("-x")
            .args([package?.path(), checkout.cache.join("registry")])
            .run()?;
    }
    Ok(())
}

fn apt(checkout: &Checkout) -> Command {
    let mut apt = checkout.command("apt-get");
    apt.env("DEBIAN_FRONTEND", "noninteractive")
        .args(["-qq", "-o", "DPkg::Lock::Timeout=600"]);
    apt
}

/// Installs the package of each `(program, package)` whose program is missing.
pub(crate) fn debian_packages(checkout: &Checkout, wanted: &[(&str, &str)]) -> Result<()> {
    let (programs, packages): (Vec<&str>, Vec<&str>) = wanted
        .iter()
        .copied()
        .filter(|(program, _)| !checkout.has(program))
        .unzip();
    if programs.is_empty() {
        return Ok(());
    }
    let is_root = checkout.command("id").arg("-u").read()?.trim() == "0";
    if !is_root || !checkout.has("apt-get") {
        bail!(
            "the tests need {} on PATH; on Debian, run `sudo apt-get install {}`",
            programs.join(" and "),
            packages.join(" ")
        );
    }
    eprintln!("Installing {}", packages.join(", "));
    apt(checkout).arg("update").run()?;
    apt(checkout)
        .args(["install", "--no-install-recommends"])
        .args(packages)
        .read()
        .map(drop)
}

fn conda_forge(checkout: &Checkout, folder: &str) -> Command {
    let mut create = checkout.command("micromamba");
    create
        .args(["create", "--yes", "--quiet", "--channel=conda-forge"])
        .arg("--prefix")
        .arg(checkout.cache.join(folder));
    create
}

/// Runs `install` with a folder of the cache and a copy of the pins, unless it finished with the same pins.
fn install_pinned(
    checkout: &Checkout,
    folder: &str,
    pins_name: &str,
    install: impl FnOnce(&Path, &Path) -> Result<()>,
) -> Result<()> {
    let wanted = fs::read(checkout.root.join("host/dev/xtask/tools").join(pins_name))?;
    let folder = checkout.cache.join(folder);
    let receipt = folder.join("installed");
    if fs::read(&receipt).is_ok_and(|installed| installed == wanted) {
        return Ok(());
    }
    eprintln!("Installing tools into {}", folder.display());
    let pins = folder.join(pins_name);
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    fs::write(&pins, &wanted)?;
    install(&folder, &pins)?;
    Ok(fs::write(receipt, wanted)?)
}
