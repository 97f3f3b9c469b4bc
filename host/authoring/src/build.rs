use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::rust::build_modules;
use crate::{Project, WasmToolchain};

/// Builds projects with their languages' own tools, whose messages go to standard error.
#[derive(Clone, Debug)]
pub struct Builder {
    /// Where the tools are, in the form of `PATH`.
    pub search_path: OsString,
    /// Replaces cargo's own choice of a target folder.
    pub cargo_target: Option<PathBuf>,
    /// Receives `NAME.wasm` for each plugin.
    pub output: PathBuf,
}

impl Builder {
    /// The project's components: one, or one for each plugin of a Cargo workspace.
    pub fn build_rust(&self, project: &Project) -> Result<Vec<PathBuf>> {
        project.install_sdk()?;
        let mut cargo = WasmToolchain::find(&self.search_path)?.cargo();
        cargo.current_dir(&project.folder);
        if let Some(target) = &self.cargo_target {
            cargo.env("CARGO_TARGET_DIR", target);
        }
        (build_modules(cargo)?.iter())
            .map(|module| self.install(&module.package, &module.to_component()?))
            .collect()
    }

    /// Where the component of the plugin `name` goes.
    pub fn file_of(&self, name: &str) -> PathBuf {
        self.output.join(format!("{name}.wasm"))
    }

    /// Puts a component in place whole, so that a running job never reads half of one.
    pub fn install(&self, name: &str, component: &[u8]) -> Result<PathBuf> {
        let file = self.file_of(name);
        let write = || {
            fs::create_dir_all(&self.output)?;
            let drafts = tempfile::tempdir_in(&self.output)?;
            let draft = drafts.path().join("component.wasm");
            fs::write(&draft, component)?;
            fs::rename(draft, &file)
        };
        write().with_context(|| format!("cannot write {}", file.display()))?;
        Ok(file)
    }

    /// A program from the search path.
    pub(crate) fn program(&self, name: &str) -> Option<Command> {
        let mut found = which::which_in_global(name, Some(&self.search_path)).ok()?;
        let mut program = Command::new(found.next()?);
        // A tool's own backtrace would bury the plugin's.
        program
            .env("PATH", &self.search_path)
            .env("RUST_BACKTRACE", "0");
        Some(program)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Language;

    #[test]
    fn a_missing_tool_comes_with_the_way_to_get_it() {
        for (language, advice) in [
            (Language::Rust, "https://rustup.rs"),
            (Language::Python, "pip install componentize-py"),
            (Language::Js, "npm install --global @bytecodealliance/jco"),
        ] {
            let empty = tempfile::tempdir().unwrap();
            let project = Project::create(&empty.path().join("plugin"), language).unwrap();
            let builder = Builder {
                search_path: empty.path().into(),
                cargo_target: None,
                output: empty.path().into(),
            };
            let error = match language {
                Language::Rust => builder.build_rust(&project).unwrap_err(),
                _ => builder.gather_sources(&project).map(drop).unwrap_err(),
            };
            assert!(error.to_string().contains(advice), "{error}");
        }
    }
}
