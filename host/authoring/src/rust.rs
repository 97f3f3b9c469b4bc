use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

pub const WASM_TARGET: &str = "wasm32-unknown-unknown";

/// A Rust toolchain that has the standard library of [`WASM_TARGET`].
#[derive(Clone, Debug)]
pub struct WasmToolchain {
    rustc: PathBuf,
    cargo: PathBuf,
    search_path: std::ffi::OsString,
}

impl WasmToolchain {
    /// The first one on `search_path`, which has the form of `PATH`.
    pub fn find(search_path: &OsStr) -> Result<Self> {
        let mut compilers = which::which_in_global("rustc", Some(search_path))?.peekable();
        ensure!(
            compilers.peek().is_some(),
            "`cargo` and `rustc` are not on PATH; install Rust from https://rustup.rs, \
             then run `rustup target add {WASM_TARGET}`"
        );
        let rustc = compilers.find(|rustc| has_target(rustc)).with_context(|| {
            format!(
                "no Rust toolchain on PATH has the {WASM_TARGET} target; \
                 run `rustup target add {WASM_TARGET}`, \
                 or install conda-forge's `rust` and `rust-std-{WASM_TARGET}`"
            )
        })?;
        let beside_rustc = rustc.parent().map(Path::to_owned);
        let search_path = std::env::join_paths(
            beside_rustc
                .into_iter()
                .chain(std::env::split_paths(search_path)),
        )?;
        let cargo = which::which_in_global("cargo", Some(&search_path))?
            .next()
            .context("`cargo` is not on PATH; install Rust from https://rustup.rs")?;
        Ok(Self {
            rustc,
            cargo,
            search_path,
        })
    }

    pub fn cargo(&self) -> Command {
        let mut cargo = Command::new(&self.cargo);
        cargo
            .env("RUSTC", &self.rustc)
            .env("PATH", &self.search_path);
        cargo
    }
}

fn has_target(rustc: &Path) -> bool {
    Command::new(rustc)
        .args(["--print", "target-libdir", "--target", WASM_TARGET])
        .output()
        .is_ok_and(|output| Path::new(String::from_utf8_lossy(&output.stdout).trim()).is_dir())
}

/// A core WebAssembly module that cargo built.
pub(crate) struct Module {
    pub(crate) package: String,
    pub(crate) path: PathBuf,
}

impl Module {
    pub(crate) fn to_component(&self) -> Result<Vec<u8>> {
        let encode = || {
            wit_component::ComponentEncoder::default()
                .validate(true)
                .module(&fs::read(&self.path)?)?
                .encode()
        };
        encode().with_context(|| {
            format!(
                "`{}` cannot become a component; a dependency that needs a browser \
                 (wasm-bindgen) or a C library does not work in a plugin",
                self.package
            )
        })
    }
}

#[derive(Deserialize)]
struct Artifact {
    package_id: String,
    filenames: Vec<PathBuf>,
}

/// Runs `cargo build`, which reports to standard error, and lists the modules that it made.
pub(crate) fn build_modules(mut cargo: Command) -> Result<Vec<Module>> {
    let output = cargo
        .args(["build", "--release", "--target", WASM_TARGET])
        .arg("--message-format=json-render-diagnostics")
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo")?;
    ensure!(output.status.success(), "cargo could not build the plugin");
    let modules: Vec<Module> = String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter_map(|line| serde_json::from_str::<Artifact>(line).ok())
        .filter_map(|artifact| {
            let is_module = |path: &PathBuf| path.extension().is_some_and(|end| end == "wasm");
            Some(Module {
                package: local_package_name(&artifact.package_id)?.to_owned(),
                path: artifact.filenames.into_iter().find(is_module)?,
            })
        })
        .collect();
    ensure!(
        !modules.is_empty(),
        "cargo built no WebAssembly module; set `crate-type = [\"cdylib\"]` under `[lib]` in Cargo.toml"
    );
    Ok(modules)
}

/// An id is `path+URL#NAME@VERSION`, or `path+URL/NAME#VERSION` where the folder has the package's name.
fn local_package_name(id: &str) -> Option<&str> {
    let (url, fragment) = id.strip_prefix("path+")?.rsplit_once('#')?;
    match fragment.split_once('@') {
        Some((name, _)) => Some(name),
        None => url.rsplit('/').next(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_local_packages_are_plugins() {
        let name = local_package_name;
        assert_eq!(name("path+file:///a/my-plugin#0.1.0"), Some("my-plugin"));
        assert_eq!(name("path+file:///a/b#my-plugin@0.1.0"), Some("my-plugin"));
        assert_eq!(name("git+https://example.com/b#other@0.1.0"), None);
    }
}
