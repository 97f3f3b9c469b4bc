//! `warpline plugin`: the commands for plugins' authors.

mod inspect;
mod subject;
mod test;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::VariantNames;
use warpline_authoring::{Builder, Language, Project};
use warpline_core::ColumnType;

use crate::terminal;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write a small working plugin, with a test and a job
    New {
        /// The new folder, which also names the plugin's column type
        name: PathBuf,
        /// The plugin's language
        #[arg(long, default_value = "rust", ignore_case = true)]
        #[arg(value_parser = PossibleValuesParser::new(Language::VARIANTS).try_map(|name| name.parse::<Language>()))]
        lang: Language,
    },
    /// Build a plugin's folder into NAME.wasm, with cargo, componentize-py or jco from PATH
    Build {
        /// The plugin's folder
        #[arg(default_value = ".")]
        folder: PathBuf,
    },
    /// Run a component on sample rows, with the mock as every model
    Test(test::Args),
    /// Show a component's contract version, column type, configuration, metadata and imports
    Inspect(subject::Args),
    /// Check a component against the contract, and explain any mismatch
    Check {
        /// The component [default: the one built in this folder]
        file: Option<PathBuf>,
    },
}

pub(crate) fn run(command: Command) -> Result<()> {
    match command {
        Command::New { name, lang } => new(&name, lang),
        Command::Build { folder } => build(&folder),
        Command::Test(args) => test::run(args),
        Command::Inspect(args) => inspect::run(&args),
        Command::Check { file } => check(&subject::component(file.as_deref())?),
    }
}

fn new(folder: &Path, language: Language) -> Result<()> {
    Project::create(folder, language)?;
    let folder = folder.to_string_lossy();
    terminal::say(format_args!(
        "Wrote a plugin in {folder}. Next:\n  \
         cd {}\n  \
         {}\n  \
         warpline plugin build\n  \
         warpline plugin test\n  \
         warpline create job.yaml",
        shlex::try_quote(&folder)?,
        language.test_command(),
    ));
    Ok(())
}

fn build(folder: &Path) -> Result<()> {
    let builder = Builder {
        search_path: std::env::var_os("PATH").unwrap_or_default(),
        cargo_target: None,
        output: folder.into(),
    };
    for component in builder.build(&Project::open(folder)?)? {
        let size = indicatif::DecimalBytes(component.metadata()?.len());
        terminal::say(format_args!("Built {} ({size})", component.display()));
    }
    Ok(())
}

fn check(file: &Path) -> Result<()> {
    let plugin = subject::load(file)?;
    terminal::say(format_args!(
        "{} meets the contract warpline:generator@{}, and adds the column type `{}`",
        file.display(),
        plugin.contract_version(),
        plugin.name(),
    ));
    Ok(())
}
