use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use strum::VariantArray;
use warpline_sdk::sources;

/// Holds a project's copy of the SDK and the contract.
pub(crate) const SDK_FOLDER: &str = ".warpline";
pub(crate) const CONTRACT_FILE: &str = "generator.wit";

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    VariantArray,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Language {
    Rust,
    Python,
    Js,
}

impl Language {
    /// The command that runs a project's native tests.
    pub fn test_command(self) -> &'static str {
        match self {
            Self::Rust => "cargo test",
            Self::Python => "pytest",
            Self::Js => "npm test",
        }
    }

    fn manifest(self) -> &'static str {
        match self {
            Self::Rust => "Cargo.toml",
            Self::Python => "pyproject.toml",
            Self::Js => "package.json",
        }
    }
}

/// A folder with a plugin's source.
#[derive(Clone, Debug)]
pub struct Project {
    pub(crate) folder: PathBuf,
    pub(crate) language: Language,
}

impl Project {
    /// The manifest in `folder` tells the language.
    pub fn open(folder: &Path) -> Result<Self> {
        let folder = std::path::absolute(folder)?;
        let language = Language::VARIANTS
            .iter()
            .copied()
            .find(|language| folder.join(language.manifest()).is_file())
            .with_context(|| {
                format!(
                    "{} has no Cargo.toml, pyproject.toml or package.json; \
                     go to a plugin's folder, or start one with `warpline plugin new NAME`",
                    folder.display()
                )
            })?;
        Ok(Self { folder, language })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn language(&self) -> Language {
        self.language
    }

    /// The package's name in its manifest, which names the component too.
    pub fn name(&self) -> Result<String> {
        #[derive(Deserialize)]
        struct Named {
            name: String,
        }
        #[derive(Deserialize)]
        struct Toml {
            #[serde(alias = "project")]
            package: Named,
        }
        let read = || -> Result<String> {
            let text = fs::read_to_string(self.manifest())?;
            let text = text.trim_start_matches('\u{feff}');
            let Named { name } = match self.language {
                Language::Js => serde_json::from_str(text)?,
                Language::Rust | Language::Python => toml::from_str::<Toml>(text)?.package,
            };
            let unscoped = name.rsplit('/').next().unwrap_or_default();
            check_name(unscoped)?;
            Ok(unscoped.to_owned())
        };
        read().with_context(|| {
            let manifest = self.manifest();
            format!("cannot read the plugin's name from {}", manifest.display())
        })
    }

    /// Brings the project's copy of the SDK up to this version's.
    pub fn install_sdk(&self) -> Result<()> {
        let sdk = self.folder.join(SDK_FOLDER);
        let scripts = match self.language {
            Language::Python => sources::PYTHON,
            Language::Js => sources::JS,
            Language::Rust => {
                let takes_copy = fs::read_to_string(self.manifest())?.contains(SDK_FOLDER);
                return sources::rust()
                    .filter(|_| takes_copy)
                    .try_for_each(|(path, text)| write_file(&sdk.join("rust").join(path), text));
            }
        };
        scripts
            .iter()
            .chain(&[(CONTRACT_FILE, warpline_wit::CONTRACT)])
            .try_for_each(|(path, text)| write_file(&sdk.join(path), text))
    }

    fn manifest(&self) -> PathBuf {
        self.folder.join(self.language.manifest())
    }
}

/// A name must suit a file, a `column_type` and a package of each language.
pub(crate) fn check_name(name: &str) -> Result<()> {
    const LONGEST: usize = 64;
    ensure!(
        name.len() <= LONGEST
            && name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.ends_with(|c: char| c.is_ascii_alphanumeric())
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)),
        "{name:?} cannot name a plugin; start with a letter, and use at most {LONGEST} letters \
         and digits, with `-` or `_` between words"
    );
    Ok(())
}

/// Leaves a file that is already right alone, so that build tools see no change.
pub(crate) fn write_file(path: &Path, text: &str) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(path, text))
        .with_context(|| format!("cannot write {}", path.display()))
}
