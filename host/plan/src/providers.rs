//! The providers that serve a job's models.

use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use warpline_config::{ProviderConfig, ProviderType, paths};
use warpline_core::{Problem, decode};

use warpline_config::Document;
use warpline_config::{Faults, JobError};

const MOCK: &str = "mock";

pub(crate) struct Providers {
    document: Document,
    /// The file's, in its order, then the mock.
    pub(crate) configs: Vec<ProviderConfig>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProvidersFile {
    #[serde(rename = "providers")]
    _providers: Option<Vec<IgnoredAny>>,
    /// Older files have it. It changes nothing, since every model names its provider.
    #[serde(rename = "default")]
    _default: Option<String>,
}

impl Providers {
    pub(crate) fn of_file(document: Document) -> Result<Self, JobError> {
        if !document.value().is_object() && !document.value().is_null() {
            let problem = Problem::new("this is not a providers file");
            return Err(document.locate(problem.fix("list the providers under a `providers:` key")));
        }
        decode::<Option<ProvidersFile>>(document.value())
            .map_err(|problem| document.locate(problem))?;
        let mut faults = Faults::default();
        let mut configs: Vec<ProviderConfig> = document.items("providers", &mut faults, decode);
        // The providers file is used from any folder, so what it names starts at its own.
        let folder = Path::new(document.name()).parent().unwrap_or(Path::new(""));
        for file in configs
            .iter_mut()
            .filter_map(|it| it.endpoints_file.as_mut())
        {
            let (bases, rest) = paths::bases(file, folder);
            *file = bases.last().map_or(folder, |base| base).join(rest);
        }
        if configs.iter().all(|provider| provider.name != MOCK) {
            let mock = decode(&json!({"name": MOCK, "provider_type": MOCK}));
            configs.extend(faults.keep(mock.map_err(|problem| document.locate(problem))));
        }
        faults.check()?;
        Ok(Self { document, configs })
    }

    /// The provider's index, or a problem at the model's `provider` key.
    pub(crate) fn find(&self, name: &str) -> Result<usize, Problem> {
        let names = || self.configs.iter().map(|provider| &provider.name);
        names().position(|other| other == name).ok_or_else(|| {
            let mut problem = Problem::unknown("provider", name, names());
            let file = self.document.name();
            problem.fix = problem
                .fix
                .map(|fix| format!("{fix} (from {file}; `--providers FILE` reads another list)"));
            problem.at("provider")
        })
    }

    /// What only matters for a provider in use.
    pub(crate) fn check_ready(&self, index: usize) -> Result<(), JobError> {
        let provider = &self.configs[index];
        (provider.key_command()).map_err(|problem| self.locate(index, problem))?;
        match &provider.api_key {
            Some(key) if provider.provider_type != ProviderType::Mock => key
                .resolve()
                .map(drop)
                .map_err(|problem| self.locate(index, problem.at("api_key"))),
            _ => Ok(()),
        }
    }

    pub(crate) fn locate(&self, index: usize, problem: Problem) -> JobError {
        self.document.locate(problem.at(index).at("providers"))
    }
}
