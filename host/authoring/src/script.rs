//! What a Python or JavaScript plugin is built from.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use crate::interpreter::{Extension, Interpreter};
use crate::project::{CONTRACT_FILE, SDK_FOLDER};
use crate::{Builder, Language, Project};

/// Where `bundle.config.js` writes the bundle.
const BUNDLE_VARIABLE: &str = "WARPLINE_BUNDLE";
const EXTENSION_ENDING: &[u8] = b"-wasm32-wasi.so";

/// An interpreter, and what it must load to become the plugin.
pub struct ScriptSources {
    pub interpreter: Vec<u8>,
    /// A hash of all that the interpreter is built from.
    pub recipe: String,
    /// JavaScript's bundle. For Python it is the number of `folders`.
    pub text: String,
    /// For Python: the project's folder, then those of the installed packages.
    pub folders: Vec<PathBuf>,
    /// Where the interpreter keeps what it has compiled.
    pub cache: PathBuf,
}

impl Builder {
    pub fn gather_sources(&self, project: &Project) -> Result<ScriptSources> {
        project.install_sdk()?;
        let is_js = project.language == Language::Js;
        let source = if is_js { "plugin.js" } else { "plugin.py" };
        ensure!(
            project.folder.join(source).is_file(),
            "{} has no {source}, which must define the plugin",
            project.folder.display()
        );
        let cache = project.folder.join(SDK_FOLDER).join("cache");
        // Python judges its bytecode by a file's size and whole seconds, which can miss a quick edit.
        let _ = fs::remove_dir_all(cache.join("0"));
        fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;

        let (text, folders) = if is_js {
            (self.bundle(project, &cache)?, Vec::new())
        } else {
            let folders = [vec![project.folder.clone()], self.package_folders(project)].concat();
            (folders.len().to_string(), folders)
        };
        let Interpreter { recipe, component } =
            self.interpreter(project.language, &extensions(&folders)?)?;
        Ok(ScriptSources {
            interpreter: component,
            recipe,
            text,
            folders,
            cache,
        })
    }

    /// The plugin, the SDK and the npm packages as one script, from jco's bundler.
    fn bundle(&self, project: &Project, cache: &Path) -> Result<String> {
        let (sdk, bundle) = (
            Path::new(SDK_FOLDER),
            tempfile::NamedTempFile::new_in(cache)?,
        );
        let status = (self.componentizer(Language::Js)?.arg("componentize"))
            .arg(sdk.join("js/component.js"))
            .args(["--world-name", "plugin", "--wit"])
            .arg(sdk.join(CONTRACT_FILE))
            .args(["--bundle", "--bundle-config"])
            .arg(sdk.join("js/bundle.config.js"))
            .arg("-o")
            .arg(bundle.path())
            .env(BUNDLE_VARIABLE, bundle.path())
            .current_dir(&project.folder)
            .stdout(Stdio::null())
            .status()
            .context("cannot run jco")?;
        ensure!(status.success(), "jco could not bundle plugin.js");
        Ok(fs::read_to_string(bundle)?)
    }

    /// Those of the active virtual environment, or else of the project's `.venv` or of `python3`.
    fn package_folders(&self, project: &Project) -> Vec<PathBuf> {
        // What the module `site` adds to the path includes the folders of editable installs.
        const LIST: &str = "import json, site, sys; own = len(sys.path); site.main(); print(json.dumps(sys.path[own:]))";
        let environments = env::var_os("VIRTUAL_ENV").map(PathBuf::from).into_iter();
        let mut pythons = (environments.chain([project.folder.join(".venv")]))
            .map(|environment| environment.join("bin/python"));
        let python = pythons.find(|python| python.exists()).map(Command::new);
        let listed = python
            .or_else(|| self.program("python3"))
            .and_then(|mut python| {
                let output = python
                    .args(["-E", "-S", "-c", LIST])
                    .current_dir("/")
                    .output()
                    .ok()?;
                serde_json::from_slice::<Vec<PathBuf>>(&output.stdout).ok()
            });
        listed
            .into_iter()
            .flatten()
            .filter(|folder| folder.is_dir())
            .collect()
    }
}

fn extensions(folders: &[PathBuf]) -> Result<Vec<Extension>> {
    let mut found = Vec::new();
    for (number, folder) in folders.iter().enumerate() {
        let files = WalkDir::new(folder)
            .min_depth(1)
            .sort_by_file_name()
            .into_iter();
        let visible =
            files.filter_entry(|file| !file.file_name().as_encoded_bytes().starts_with(b"."));
        for file in visible.flatten() {
            if file
                .file_name()
                .as_encoded_bytes()
                .ends_with(EXTENSION_ENDING)
            {
                found.push(Extension {
                    folder: number,
                    path: file.path().strip_prefix(folder)?.into(),
                    content: fs::read(file.path())?,
                });
            }
        }
    }
    Ok(found)
}
