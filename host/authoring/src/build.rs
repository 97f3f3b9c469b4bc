use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::project::{CONTRACT_FILE, SDK_FOLDER};
use crate::rust::build_modules;
use crate::{Language, Project, WasmToolchain};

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
    pub fn build(&self, project: &Project) -> Result<Vec<PathBuf>> {
        project.install_sdk()?;
        let sdk = Path::new(SDK_FOLDER);
        let (source, mut tool) = match project.language {
            Language::Rust => return self.build_rust(project),
            Language::Python => {
                let mut tool = self.tool("componentize-py", "pip install componentize-py")?;
                tool.args(["--quiet", "--world=plugin", "--wit-path"])
                    .arg(sdk.join(CONTRACT_FILE))
                    .args(["componentize", "warpline_component"])
                    .args(["--python-path=.", "--python-path"])
                    .arg(sdk.join("python"));
                ("plugin.py", tool)
            }
            Language::Js => {
                let mut tool = self.tool("jco", "npm install --global @bytecodealliance/jco")?;
                tool.arg("componentize")
                    .arg(sdk.join("js/component.js"))
                    .args(["--disable", "http", "fetch-event", "--wit"])
                    .arg(sdk.join(CONTRACT_FILE))
                    .args(["--bundle", "--bundle-config"])
                    .arg(sdk.join("js/bundle.config.js"));
                ("plugin.js", tool)
            }
        };
        ensure!(
            project.folder.join(source).is_file(),
            "{} has no {source}, which must define the plugin",
            project.folder.display()
        );
        let component = self.replace(&project.name()?, |draft| {
            let program = Path::new(tool.get_program()).display().to_string();
            let status = tool
                .arg("-o")
                .arg(draft)
                .current_dir(&project.folder)
                // The tool's own backtrace would bury the plugin's.
                .env("RUST_BACKTRACE", "0")
                // It would name the draft there.
                .stdout(Stdio::null())
                .status()
                .with_context(|| format!("cannot run {program}"))?;
            ensure!(status.success(), "{program} could not build {source}");
            Ok(())
        })?;
        Ok(vec![component])
    }

    fn build_rust(&self, project: &Project) -> Result<Vec<PathBuf>> {
        let mut cargo = WasmToolchain::find(&self.search_path)?.cargo();
        cargo.current_dir(&project.folder);
        if let Some(target) = &self.cargo_target {
            cargo.env("CARGO_TARGET_DIR", target);
        }
        build_modules(cargo)?
            .iter()
            .map(|module| {
                self.replace(&module.package, |draft| {
                    Ok(fs::write(draft, module.to_component()?)?)
                })
            })
            .collect()
    }

    fn tool(&self, name: &str, install: &str) -> Result<Command> {
        let program = which::which_in_global(name, Some(&self.search_path))?
            .next()
            .with_context(|| format!("`{name}` is not on PATH; install it with `{install}`"))?;
        let mut tool = Command::new(program);
        tool.env("PATH", &self.search_path);
        Ok(tool)
    }

    /// A failed build leaves the last good component, and a running job never reads half of one.
    fn replace(&self, name: &str, write: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let component = self.output.join(format!("{name}.wasm"));
        let cannot_write = || format!("cannot write {}", component.display());
        let drafts = fs::create_dir_all(&self.output)
            .and_then(|()| tempfile::tempdir_in(&self.output))
            .with_context(cannot_write)?;
        let draft = drafts.path().join("component.wasm");
        write(&draft)?;
        fs::rename(draft, &component).with_context(cannot_write)?;
        Ok(component)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
            let error = builder.build(&project).unwrap_err();
            assert!(error.to_string().contains(advice), "{error}");
        }
    }
}
