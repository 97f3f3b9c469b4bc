use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;
use warpline_authoring::{Language, WASM_TARGET};

use crate::checkout::{Checkout, Run, has_extension};
use crate::{guests, setup};

const DENY_WARNINGS: [&str; 3] = ["--", "-D", "warnings"];
const MYPY_STRICT: [&str; 3] = ["--strict", "--follow-imports=silent", "--no-error-summary"];

pub(crate) fn check(checkout: &Checkout, language: Language) -> Result<()> {
    match language {
        Language::Rust => rust(checkout),
        Language::Python => python(checkout),
        Language::Js => javascript(checkout),
    }
}

fn rust(checkout: &Checkout) -> Result<()> {
    checkout.cargo().args(["fmt", "--all", "--check"]).run()?;
    checkout
        .command("rustfmt")
        .args(["--check", "--edition=2024"])
        .arg("host/authoring/templates/rust/src/lib.rs")
        .run()?;
    checkout
        .cargo()
        .args(["clippy", "--locked", "--workspace", "--all-targets"])
        .args(DENY_WARNINGS)
        .run()?;

    // The SDK has one half for each target, and a guest's tests are native.
    let toolchain = setup::wasm_toolchain(checkout)?;
    let clippy = |folder: &Path, arguments: &[&str]| {
        toolchain
            .cargo()
            .current_dir(folder)
            .env("CARGO_TARGET_DIR", guests::cargo_target(checkout))
            .args(["clippy", "--locked"])
            .args(arguments)
            .args(DENY_WARNINGS)
            .run()
    };
    clippy(&checkout.root.join("guest-sdk"), &["--target", WASM_TARGET])?;
    clippy(&checkout.root.join(guests::EXAMPLES), &["--all-targets"])?;
    for home in guests::ALL.map(|home| checkout.root.join(home)) {
        clippy(&home, &["--target", WASM_TARGET])?;
        let mut format = checkout.cargo();
        format.current_dir(home).args(["fmt", "--check"]).run()?;
    }
    Ok(())
}

fn python(checkout: &Checkout) -> Result<()> {
    setup::python(checkout)?;
    let files = files_ending_in(checkout, &["py"])?;
    for mode in [&["check"][..], &["format", "--check"]] {
        let mut ruff = checkout.command("ruff");
        ruff.args(mode).arg("--no-cache").args(&files).run()?;
    }

    let (package, files): (Vec<_>, Vec<_>) = files
        .into_iter()
        .partition(|file| file.starts_with("python") || file.ends_with("warpline/designer.py"));
    // The package's tests have no annotations.
    let typed = package
        .iter()
        .filter(|file| !file.starts_with("python/tests"));
    checkout
        .command(setup::designer(checkout)?)
        .args(["-m", "mypy"])
        .args(MYPY_STRICT)
        .args(typed)
        .env("MYPY_CACHE_DIR", checkout.target.join("mypy-designer"))
        .run()?;

    let bindings = tempfile::tempdir()?;
    checkout
        .command("componentize-py")
        .args(["--quiet", "--world=interpreter", "--wit-path"])
        .arg(interpreter_wit(checkout)?)
        .arg("bindings")
        .arg(bindings.path())
        .run()?;
    let sdk = checkout.root.join("guest-sdk/python");
    let modules = std::env::join_paths([&sdk, bindings.path()])?;
    // One run for each folder, since every plugin has a module of the same name.
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for file in &files {
        folders.entry(file.parent()).or_default().push(file);
    }
    folders.values().try_for_each(|files| {
        checkout
            .command("mypy")
            .args(MYPY_STRICT)
            .args(files)
            .env("MYPYPATH", &modules)
            .env("MYPY_CACHE_DIR", checkout.target.join("mypy"))
            .run()
    })
}

fn javascript(checkout: &Checkout) -> Result<()> {
    setup::node(checkout)?;
    let modules = checkout.cache.join("node/node_modules");
    checkout
        .command("eslint")
        .args([
            "--max-warnings=0",
            "--config",
            "host/dev/xtask/tools/eslint.config.cjs",
        ])
        .args(files_ending_in(checkout, &["js", "cjs"])?)
        .env("NODE_PATH", &modules)
        .run()?;

    let scratch = tempfile::tempdir()?;
    checkout
        .command("jco")
        .arg("guest-types")
        .arg(interpreter_wit(checkout)?)
        .args(["--world-name=interpreter", "--quiet", "--out-dir"])
        .arg(scratch.path())
        .run()?;
    let sources = files_ending_in(checkout, &["js", "ts"])?;
    let sdk = checkout.root.join("guest-sdk/js");
    let settings = json!({
        "files": sources.iter().map(|file| checkout.root.join(file)).collect::<Vec<_>>(),
        "include": ["interfaces"],
        "compilerOptions": {
            "checkJs": true,
            "strict": true,
            "noEmit": true,
            "skipLibCheck": true,
            "target": "esnext",
            "module": "preserve",
            "types": ["node"],
            "typeRoots": [modules.join("@types")],
            "paths": {"#warpline": [sdk.join("index.js")], "#warpline/*": [sdk.join("*.js")]},
        },
    });
    fs::write(scratch.path().join("tsconfig.json"), settings.to_string())?;
    checkout
        .command("tsc")
        .arg("--project")
        .arg(scratch.path())
        .run()
}

/// The contract with the world of the SDKs' interpreters, as a file.
fn interpreter_wit(checkout: &Checkout) -> Result<PathBuf> {
    let parts = ["wit/generator.wit", "guest-sdk/interpreter.wit"];
    let parts = parts.map(|part| fs::read_to_string(checkout.root.join(part)));
    let file = checkout.target.join("interpreter.wit");
    fs::write(&file, parts.into_iter().collect::<Result<String, _>>()?)?;
    Ok(file)
}

fn files_ending_in(checkout: &Checkout, extensions: &[&str]) -> Result<Vec<PathBuf>> {
    let mut files = checkout.files()?;
    files.retain(|file| extensions.iter().any(|end| has_extension(file, end)));
    Ok(files)
}
