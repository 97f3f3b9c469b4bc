//! Runs one of the manual's recipes, in a copy of their folder that has their plugin.

use std::ffi::OsString;
use std::fs;

use anyhow::Result;
use clap::ValueEnum;

use crate::checkout::{Checkout, Run};
use crate::guests;

const RECIPES: &str = "examples/recipes";
const PLUGIN: &str = "final-number.wasm";

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Recipe {
    Questions,
    Preferences,
    Rejection,
}

/// `flags` go to `warpline create`, and override the recipe's own.
pub(crate) fn run(checkout: &Checkout, recipe: Recipe, flags: &[OsString]) -> Result<()> {
    let (warpline, folder) = (checkout.warpline("dev")?, checkout.target.join("recipes"));
    for file in checkout.files()? {
        if let Ok(name) = file.strip_prefix(RECIPES) {
            fs::create_dir_all(folder.join(name).with_file_name(""))?;
            fs::copy(checkout.root.join(&file), folder.join(name))?;
        }
    }
    let (name, own_flags) = match recipe {
        Recipe::Questions => ("questions", "-n all"),
        Recipe::Preferences => ("preferences", "-n 40"),
        Recipe::Rejection => {
            let plugins = guests::build_rust(checkout, &[guests::EXAMPLES])?;
            fs::copy(plugins.join(PLUGIN), folder.join(PLUGIN))?;
            ("rejection", "-n 40 --exact --hold boxes --hold eggs")
        }
    };
    checkout
        .command(warpline)
        .arg("create")
        .arg(folder.join(name).with_extension("yaml"))
        .arg("--providers")
        .arg(folder.join("mock.yaml"))
        .args(["-d", name])
        .args(own_flags.split(' '))
        .args(flags)
        .run()
}
