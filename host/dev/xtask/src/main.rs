//! Chores for working on warpline: `cargo xtask --help`.

mod checkout;
mod demo;
mod docs;
mod guests;
mod licenses;
mod lint;
mod package;
mod recipe;
mod setup;
mod slurm;
mod test;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use warpline_authoring::Language;

use crate::checkout::{Checkout, Run};
use crate::guests::LANGUAGES;
use crate::package::Channel;

/// Chores for working on warpline. Each installs the tools that it needs under ~/.cache/warpline.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    /// Generate a small dataset on the mock provider, with no key and no model server
    Demo,
    /// Run a recipe of examples/recipes, on the mock provider unless you give --providers
    Recipe {
        recipe: recipe::Recipe,
        /// Flags for `warpline create`
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        flags: Vec<OsString>,
    },
    /// Run every test, in every language
    Test,
    /// Check formatting, lints and types
    Lint {
        /// Only these languages: rust, python, js
        #[arg(default_values_t = LANGUAGES)]
        languages: Vec<Language>,
    },
    /// Build and check the manual and the API reference
    Docs {
        /// Leave out the API reference
        #[arg(long)]
        manual_only: bool,
    },
    /// Check the licence of every crate that warpline depends on
    Licenses,
    /// Install warpline as its users do, and try it outside the checkout
    Package {
        #[arg(value_enum, default_values_t = Channel::value_variants().to_vec())]
        channels: Vec<Channel>,
    },
    /// Run a private one-node Slurm on loopback
    #[command(subcommand)]
    Slurm(slurm::Action),
    /// Install every tool that the other chores need
    Setup,
    /// Build the example and test plugins into target/plugins
    Plugins {
        /// Only those in these languages: rust, python, js
        #[arg(default_values_t = LANGUAGES)]
        languages: Vec<Language>,
    },
    /// Run the benchmark harness, in release
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        args: Vec<OsString>,
    },
}

impl Chore {
    fn run(self, checkout: &Checkout) -> Result<()> {
        match self {
            Self::Demo => demo::show(checkout),
            Self::Recipe { recipe, flags } => recipe::run(checkout, recipe, &flags),
            Self::Test => test::everything(checkout),
            Self::Lint { languages } => languages
                .into_iter()
                .try_for_each(|language| lint::check(checkout, language)),
            Self::Docs { manual_only: true } => docs::manual(checkout),
            Self::Docs { .. } => docs::manual(checkout).and_then(|()| docs::rustdoc(checkout)),
            Self::Licenses => licenses::check(checkout),
            Self::Package { channels } => channels
                .into_iter()
                .try_for_each(|channel| package::check(checkout, channel)),
            Self::Slurm(action) => slurm::run(checkout, action),
            Self::Setup => setup::everything(checkout),
            Self::Plugins { languages } => {
                let folder = guests::build(checkout, &languages, || checkout.warpline_of_tests())?;
                eprintln!("The plugins are in {}", folder.display());
                Ok(())
            }
            Self::Bench { args } => {
                guests::build(checkout, &LANGUAGES, || checkout.warpline("release"))?;
                checkout
                    .cargo()
                    .args(["run", "--release", "--package", "warpline-bench", "--"])
                    .args(args)
                    .run()
            }
        }
    }
}

fn main() -> ExitCode {
    let chore = Chore::parse();
    match Checkout::locate().and_then(|checkout| chore.run(&checkout)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
