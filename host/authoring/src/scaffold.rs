use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::project::{check_name, write_file};
use crate::{Language, Project};

/// The templates are working code under this name.
const STAND_IN_NAME: &str = "my-plugin";

/// A template ends in `.in` where its real name would make a tool take the folder for a project.
macro_rules! templates {
    ($folder:literal: $($path:literal),*) => {
        &[$(($path, include_str!(concat!("../templates/", $folder, $path)))),*]
    };
}

const COMMON: &[(&str, &str)] = templates!("": ".gitignore.in", "job.yaml", "samples.jsonl");
const RUST: &[(&str, &str)] = templates!("rust/": "Cargo.toml.in", "src/lib.rs");
const PYTHON: &[(&str, &str)] =
    templates!("python/": "pyproject.toml.in", "plugin.py", "test_plugin.py");
const JS: &[(&str, &str)] = templates!("js/": "package.json.in", "plugin.js", "plugin.test.js");

impl Project {
    /// Writes a small working plugin, named after `folder`, which must be new or empty.
    pub fn create(folder: &Path, language: Language) -> Result<Self> {
        let project = Self {
            folder: std::path::absolute(folder)?,
            language,
        };
        let name = project.folder.file_name().unwrap_or_default();
        let name = name.to_string_lossy();
        check_name(&name)?;
        let is_empty = fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
        ensure!(
            is_empty || !folder.exists(),
            "{} already exists; choose another name, or remove it",
            folder.display()
        );
        let own = match language {
            Language::Rust => RUST,
            Language::Python => PYTHON,
            Language::Js => JS,
        };
        for (path, text) in COMMON.iter().chain(own) {
            let path = folder.join(path.trim_end_matches(".in"));
            write_file(&path, &text.replace(STAND_IN_NAME, &name))?;
        }
        project.install_sdk()?;
        Ok(project)
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    #[test]
    fn a_project_keeps_its_language_and_name_when_it_is_moved() {
        for &language in Language::VARIANTS {
            let parent = tempfile::tempdir().unwrap();
            let (first, moved) = (parent.path().join("Tidy_up-2"), parent.path().join("moved"));
            Project::create(&first, language).unwrap();
            fs::rename(first, &moved).unwrap();
            let project = Project::open(&moved).unwrap();
            assert_eq!(project.language(), language);
            assert_eq!(project.name().unwrap(), "Tidy_up-2");
            let job = fs::read_to_string(moved.join("job.yaml")).unwrap();
            assert!(job.contains("path: Tidy_up-2.wasm"), "{job}");
        }
    }

    #[test]
    fn a_folder_in_use_is_left_alone() {
        let parent = tempfile::tempdir().unwrap();
        let folder = parent.path().join("mine");
        write_file(&folder.join("job.yaml"), "mine").unwrap();
        let error = Project::create(&folder, Language::Js).unwrap_err();
        assert!(error.to_string().contains("already exists"), "{error}");
        assert_eq!(fs::read_to_string(folder.join("job.yaml")).unwrap(), "mine");
    }

    #[test]
    fn a_name_that_no_package_can_have_writes_nothing() {
        let parent = tempfile::tempdir().unwrap();
        for name in ["two words", "9lives", "a\"b", "é", "end-", &"a".repeat(65)] {
            let error = Project::create(&parent.path().join(name), Language::Rust).unwrap_err();
            assert!(
                error.to_string().contains("cannot name a plugin"),
                "{error}"
            );
        }
        assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 0);
    }
}
