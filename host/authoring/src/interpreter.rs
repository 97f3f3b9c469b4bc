//! The interpreter of a language, as a component that can load a plugin's source.
//!
//! componentize-py and jco take about ten seconds of processor time for any program. So they build only
//! this, once, and each edit is loaded into it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use warpline_sdk::sources;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::project::write_file;
use crate::{Builder, Language};

const WORLD: &str = "interpreter";
const WIT_FILE: &str = "interpreter.wit";
const OUTPUT: &str = "interpreter.wasm";

/// A Python extension module that is compiled for WASI, and so must be linked into the interpreter.
pub(crate) struct Extension {
    /// The number of the folder that holds it.
    pub(crate) folder: usize,
    /// Within that folder.
    pub(crate) path: PathBuf,
    pub(crate) content: Vec<u8>,
}

pub(crate) struct Interpreter {
    /// A hash of all that it is built from.
    pub(crate) recipe: String,
    pub(crate) component: Vec<u8>,
}

impl Builder {
    /// The tool that builds a language's interpreter.
    pub(crate) fn componentizer(&self, language: Language) -> Result<Command> {
        let (name, install) = match language {
            Language::Js => ("jco", "npm install --global @bytecodealliance/jco"),
            _ => ("componentize-py", "pip install componentize-py"),
        };
        (self.program(name))
            .with_context(|| format!("`{name}` is not on PATH; install it with `{install}`"))
    }

    /// From the user's cache, or else from the language's tool.
    pub(crate) fn interpreter(
        &self,
        language: Language,
        extensions: &[Extension],
    ) -> Result<Interpreter> {
        let version = self.componentizer(language)?.arg("--version").output();
        let sdk = if language == Language::Js {
            sources::JS
        } else {
            sources::PYTHON
        };
        let wit = [warpline_wit::CONTRACT, sources::INTERPRETER_WORLD].join("\n");
        let mut recipe = Xxh3::new();
        recipe.update(&version.context("cannot run the language's tool")?.stdout);
        recipe.update(wit.as_bytes());
        sdk.iter()
            .for_each(|(_, text)| recipe.update(text.as_bytes()));
        for Extension {
            folder,
            path,
            content,
        } in extensions
        {
            recipe.update(format!("{folder} {} {}", path.display(), xxh3_128(content)).as_bytes());
        }
        let recipe = format!("{language}-{:032x}", recipe.digest128());

        let cache = Self {
            output: dirs::cache_dir()
                .context("set HOME or XDG_CACHE_HOME")?
                .join("warpline/interpreters"),
            ..self.clone()
        };
        // A checksum follows the component, since a damaged interpreter would be built into every plugin.
        if let Ok(stored) = fs::read(cache.file_of(&recipe))
            && let Some((component, checksum)) = stored.split_last_chunk()
            && xxh3_128(component).to_le_bytes() == *checksum
        {
            return Ok(Interpreter {
                component: component.into(),
                recipe,
            });
        }
        let scratch = tempfile::tempdir()?;
        for (path, text) in sdk.iter().chain(&[(WIT_FILE, wit.as_str())]) {
            write_file(&scratch.path().join(path), text)?;
        }
        let component = self.componentize(language, scratch.path(), extensions)?;
        // A cache that cannot be written only makes each build slow.
        let _ = cache.install(
            &recipe,
            &[&component, &xxh3_128(&component).to_le_bytes()[..]].concat(),
        );
        Ok(Interpreter { recipe, component })
    }

    /// `scratch` holds the SDK and the WIT. The tool sees none of a project's code.
    fn componentize(
        &self,
        language: Language,
        scratch: &Path,
        extensions: &[Extension],
    ) -> Result<Vec<u8>> {
        let mut tool = self.componentizer(language)?;
        if language == Language::Js {
            tool.args([
                "componentize",
                "js/interpreter.js",
                "--disable",
                "http",
                "fetch-event",
            ])
            .args(["--wit", WIT_FILE, "--world-name", WORLD]);
        } else {
            tool.args(["--quiet", "--world", WORLD, "--wit-path", WIT_FILE])
                .args(["componentize", "warpline_component"]);
            // The tool names the folders `/0`, `/1` and so on, and finds extensions by those paths later.
            let folders = extensions
                .iter()
                .map(|extension| extension.folder + 1)
                .max();
            for folder in (0..folders.unwrap_or(0)).map(|number| number.to_string()) {
                fs::create_dir(scratch.join(&folder))?;
                tool.args(["--python-path", &folder]);
            }
            for Extension {
                folder,
                path,
                content,
            } in extensions
            {
                let copy = scratch.join(folder.to_string()).join(path);
                fs::create_dir_all(copy.with_file_name(""))?;
                fs::write(copy, content)?;
            }
            let environment = scratch.join("environment");
            fs::create_dir_all(environment.join("lib/python3/site-packages"))?;
            tool.args(["--python-path", "python"])
                .env("VIRTUAL_ENV", environment);
        }
        let program = Path::new(tool.get_program()).display().to_string();
        let status = tool
            .args(["-o", OUTPUT])
            .current_dir(scratch)
            .stdout(Stdio::null())
            .status();
        let status = status.with_context(|| format!("cannot run {program}"))?;
        ensure!(
            status.success(),
            "{program} could not build the interpreter; upgrade that tool"
        );
        Ok(fs::read(scratch.join(OUTPUT))?)
    }
}
