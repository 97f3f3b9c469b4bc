//! `warpline plugin`: the commands for plugins' authors.

mod build;
mod inspect;
mod share;
mod subject;
mod test;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::VariantNames;
use warpline_authoring::{Language, Project};
use warpline_core::ColumnType;
use warpline_sandbox::Plugin;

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
    Build(build::Args),
    /// Run a component on sample rows, with the mock as every model
    Test(test::Args),
    /// Show a component's contract version, column type, configuration, metadata and imports
    Inspect(subject::Args),
    /// Check a component against the contract, and explain any mismatch
    Check {
        /// The component, as a file or an address [default: the one built in this folder]
        file: Option<PathBuf>,
    },
    /// Publish a component in an OCI registry, with Docker's credentials
    Push(share::PushArgs),
    /// Download a component from a registry or a web address
    Pull(share::PullArgs),
    /// Move a job's lock file to what its plugins' tags name now
    Update(share::UpdateArgs),
}

pub(crate) fn run(command: Command) -> Result<()> {
    match command {
        Command::New { name, lang } => new(&name, lang),
        Command::Build(args) => build::run(args),
        Command::Test(args) => test::run(args),
        Command::Inspect(args) => inspect::run(&args),
        Command::Check { file } => check(&subject::component(file.as_deref())?),
        Command::Push(args) => share::push(args),
        Command::Pull(args) => share::pull(args),
        Command::Update(args) => share::update(args),
    }
}

/// Its column type, with its version if it gives one.
pub(crate) fn title(plugin: &Plugin) -> String {
    Vec::from_iter([plugin.name()].into_iter().chain(plugin.version())).join(" ")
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

fn check(file: &Path) -> Result<()> {
    let (name, wasm) = subject::read(file)?;
    let plugin = subject::load(&name, wasm)?;
    terminal::say(format_args!(
        "{name} meets the contract warpline:generator@{}, and adds the column type `{}`",
        plugin.contract_version(),
        plugin.name(),
    ));
    Ok(())
}
