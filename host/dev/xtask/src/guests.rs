//! The plugins of the examples and the tests, built as their authors would build them.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use warpline_authoring::{Builder, Language, Project};

use crate::checkout::{Checkout, Run};
use crate::setup;

pub(crate) const LANGUAGES: [Language; 3] = [Language::Rust, Language::Python, Language::Js];
pub(crate) const EXAMPLES: &str = "examples/plugins";
pub(crate) const ALL: [&str; 2] = [EXAMPLES, "tests/components"];

/// Each of `homes` is one Cargo workspace, with a folder for each plugin in another language.
pub(crate) fn projects(
    checkout: &Checkout,
    homes: &[&str],
    language: Language,
) -> Result<Vec<Project>> {
    let mut folders = Vec::new();
    for home in homes.iter().map(|home| checkout.root.join(home)) {
        if language == Language::Rust {
            folders.push(home);
        } else {
            for entry in fs::read_dir(home)? {
                folders.push(entry?.path());
            }
        }
    }
    folders.sort();
    let projects = folders.iter().flat_map(|folder| Project::open(folder));
    Ok(projects
        .filter(|project| project.language() == language)
        .collect())
}

/// The guests' own target folder, since another toolchain may build them.
pub(crate) fn cargo_target(checkout: &Checkout) -> PathBuf {
    checkout.target.join("guests")
}

/// Builds the Rust plugins, and returns the folder that holds `NAME.wasm` for each plugin.
pub(crate) fn build_rust(checkout: &Checkout, homes: &[&str]) -> Result<PathBuf> {
    setup::wasm_toolchain(checkout)?;
    let builder = Builder {
        search_path: checkout.search_path.clone(),
        cargo_target: Some(cargo_target(checkout)),
        output: output(checkout),
    };
    for project in projects(checkout, homes, Language::Rust)? {
        builder.build_rust(&project)?;
    }
    Ok(builder.output)
}

/// Builds every plugin in these languages. Python and JavaScript need the binary that `warpline` builds.
pub(crate) fn build(
    checkout: &Checkout,
    languages: &[Language],
    warpline: impl Fn() -> Result<PathBuf>,
) -> Result<PathBuf> {
    for &language in languages {
        match language {
            Language::Rust => {
                build_rust(checkout, &ALL)?;
                continue;
            }
            Language::Python => setup::python(checkout)?,
            Language::Js => setup::node(checkout)?,
        }
        let warpline = warpline()?;
        for project in projects(checkout, &ALL, language)? {
            (checkout
                .command(&warpline)
                .args(["plugin", "build", "--output"]))
            .args([&output(checkout), project.folder()])
            .run()?;
        }
    }
    Ok(output(checkout))
}

fn output(checkout: &Checkout) -> PathBuf {
    checkout.target.join("plugins")
}
