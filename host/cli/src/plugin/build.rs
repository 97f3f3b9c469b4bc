//! `plugin build`.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use warpline_authoring::{Builder, Language, Project};
use warpline_sandbox::{Script, sources_of};

use crate::terminal::say;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The plugin's folder
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// The folder to write NAME.wasm to [default: the plugin's]
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,
}

pub(super) fn run(args: Args) -> Result<()> {
    let project = Project::open(&args.folder)?;
    let builder = Builder {
        search_path: std::env::var_os("PATH").unwrap_or_default(),
        cargo_target: None,
        output: args.output.unwrap_or(args.folder),
    };
    let components = match project.language() {
        Language::Rust => builder.build_rust(&project)?,
        Language::Python | Language::Js => {
            let (name, wasm) = (project.name()?, preload(&builder, &project)?);
            let file = builder.file_of(&name);
            // Its bytes would differ, and a job may pin them.
            if fs::read(&file).is_ok_and(|old| sources_of(&old) == sources_of(&wasm)) {
                say(format_args!("{} is up to date", file.display()));
                return Ok(());
            }
            vec![builder.install(&name, &wasm)?]
        }
    };
    for component in components {
        let size = indicatif::DecimalBytes(component.metadata()?.len());
        say(format_args!("Built {} ({size})", component.display()));
    }
    Ok(())
}

fn preload(builder: &Builder, project: &Project) -> Result<Vec<u8>> {
    let sources = builder.gather_sources(project)?;
    let script = Script {
        name: &project.name()?,
        interpreter: &sources.interpreter,
        recipe: &sources.recipe,
        source: &sources.text,
        folders: &sources.folders,
        cache: &sources.cache,
    };
    Ok(script.preload()?)
}
