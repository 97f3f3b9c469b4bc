//! A job's files, read and checked as far as they can be without building any column.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use url::Url;
use warpline_config::{ApiKey, JobOrigin, PluginOrigin, ProviderConfig, RunConfig, home_folder};
use warpline_core::{ColumnSpec, ColumnType, JobContext, Problem, ToolSet, decode};

use crate::column::{self, Column, ColumnPlace};
use crate::download::download;
use crate::home::Home;
use crate::models::Models;
use crate::prices::PriceTable;
use crate::processor::Processor;
use crate::profiler::Profiler;
use crate::providers::Providers;
use crate::step::Step;
use crate::{Catalog, Reach, run_config, spelling};
use warpline_config::Document;
use warpline_config::{Faults, JobError};

pub(crate) const WRAPPER: &str = "data_designer";
const MOST_COLUMNS: usize = 10_000;
const MOST_STEPS: usize = 200;

/// Where a job's files are.
#[derive(Clone, Debug, Default)]
pub struct JobFiles {
    /// A path, or an HTTP or HTTPS address.
    pub job: PathBuf,
    pub run_config: Option<PathBuf>,
    /// Read in place of the home folder's `model_providers.yaml`.
    pub providers: Option<PathBuf>,
}

impl JobFiles {
    /// The job's address, if it is to be fetched.
    pub fn address(&self) -> Option<Url> {
        let url = Url::parse(self.job.to_str()?).ok();
        url.filter(|url| matches!(url.scheme(), "http" | "https"))
    }

    /// Whether the job is a Python file, on this machine or not.
    pub fn is_python(&self) -> bool {
        let path = self
            .address()
            .map_or_else(|| self.job.clone(), |url| url.path().into());
        path.extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("py"))
    }

    /// The providers alone, for a command that has no job.
    pub fn provider_configs(&self) -> Result<Vec<ProviderConfig>, JobError> {
        let document = self.read_providers(&Home(home_folder()))?;
        Ok(Providers::of_file(document)?.configs)
    }

    fn read_providers(&self, home: &Home) -> Result<Document, JobError> {
        (self.providers.as_deref()).map_or_else(|| home.providers(), Document::read)
    }

    fn read_run_config(&self) -> Result<Document, JobError> {
        let no_settings = || Ok(Document::of_value("run configuration", Value::Null));
        (self.run_config.as_deref()).map_or_else(no_settings, Document::read)
    }
}

/// A job that a running program of the user's has built. What it leaves out comes from the usual files.
pub struct ProgramJob {
    /// What errors call it.
    pub name: String,
    pub job: Value,
    /// A list.
    pub providers: Option<Value>,
    /// A list.
    pub mcp_providers: Option<Value>,
    pub run_config: Option<Value>,
    /// Has the seed's records, which the program has read. Its path is no part of the job's identity.
    pub seed_file: Option<PathBuf>,
    /// The columns that the program makes itself. No other kind of job has this type.
    pub column_type: Arc<dyn ColumnType>,
}

/// A job with its models, providers and run configuration. [`Job::plan`] builds its columns.
pub struct Job {
    pub(crate) catalog: &'static dyn Catalog,
    pub(crate) document: Arc<Document>,
    pub(crate) origin: JobOrigin,
    pub(crate) folder: PathBuf,
    /// Those of the steps too, as in `specs` and `places`.
    pub(crate) columns: Vec<Column>,
    pub(crate) specs: Vec<ColumnSpec>,
    pub(crate) places: Vec<ColumnPlace>,
    pub(crate) steps: Vec<Step>,
    pub(crate) processors: Vec<Processor>,
    pub(crate) profilers: Vec<Profiler>,
    pub(crate) models: Models,
    pub(crate) providers: Arc<Providers>,
    pub(crate) prices: Option<PriceTable>,
    pub(crate) mcp_providers: Document,
    pub(crate) run_config: RunConfig,
    pub(crate) reach: Reach,
    pub(crate) is_trusted: bool,
    pub(crate) seed_file: Option<PathBuf>,
    pub(crate) program_type: Option<Arc<dyn ColumnType>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Export {
    #[serde(rename = "data_designer")]
    _job: IgnoredAny,
    #[serde(default, rename = "library_version")]
    _version: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sections {
    columns: Option<Vec<IgnoredAny>>,
    steps: Option<Vec<IgnoredAny>>,
    model_configs: Option<Vec<IgnoredAny>>,
    tool_configs: Option<Vec<IgnoredAny>>,
    #[serde(rename = "profilers")]
    _profilers: Option<Vec<IgnoredAny>>,
    seed_config: Option<IgnoredAny>,
    #[serde(rename = "constraints")]
    _constraints: Option<Vec<IgnoredAny>>,
    processors: Option<Vec<IgnoredAny>>,
    #[serde(rename = "plugins")]
    _plugins: Option<Vec<IgnoredAny>>,
}

impl Job {
    /// Reads the files, and those of the home folder that the job needs.
    pub fn load(files: &JobFiles, catalog: &'static dyn Catalog) -> Result<Self, JobError> {
        let home = Home(home_folder());
        let (job, origin, folder) = match files.address() {
            address if files.is_python() => {
                return Err(refuse_python(&files.job, address.is_some()));
            }
            Some(url) => (download(url.clone()), JobOrigin::Address(url), None),
            None => {
                let path = files.job.canonicalize().ok().filter(|path| path.is_file());
                let origin = path.map_or(JobOrigin::Unnamed, JobOrigin::File);
                (Document::read(&files.job), origin, files.job.parent())
            }
        };
        let folder = folder
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        let (providers, run_config) = (files.read_providers(&home), files.read_run_config());
        Self::assemble(job, providers, run_config, &home, origin, folder, catalog)
    }

    /// Of `files`, only the settings are read. Paths start at the working directory, and the job is
    /// granted all that it asks for, since its program could do that anyway.
    pub fn of_program(
        program: ProgramJob,
        files: &JobFiles,
        catalog: &'static dyn Catalog,
    ) -> Result<Self, JobError> {
        let home = Home(home_folder());
        let listed = |name, list| Document::of_value(name, json!({"providers": list}));
        let mut job = Self::assemble(
            Ok(Document::of_value(&program.name, program.job)),
            (program.providers).map_or_else(
                || files.read_providers(&home),
                |list| Ok(listed("model_providers", list)),
            ),
            (program.run_config).map_or_else(
                || files.read_run_config(),
                |keys| Ok(Document::of_value("run configuration", keys)),
            ),
            &home,
            JobOrigin::Unnamed,
            Path::new("."),
            catalog,
        )?;
        if let Some(list) = program.mcp_providers {
            job.mcp_providers = listed("mcp_providers", list);
            job.reach = Reach::of(&job);
        }
        (job.seed_file, job.program_type) = (program.seed_file, Some(program.column_type));
        job.trust();
        Ok(job)
    }

    /// A job that reads no settings file.
    pub fn from_values(
        job: Value,
        providers: Value,
        run_config: Value,
        catalog: &'static dyn Catalog,
    ) -> Result<Self, JobError> {
        let home = Home(None);
        let providers = match providers {
            Value::Null => home.providers(),
            Value::Array(list) => Ok(Document::of_value("providers", json!({"providers": list}))),
            file => Ok(Document::of_value("providers", file)),
        };
        let run_config = Document::of_value("run configuration", run_config);
        Self::assemble(
            Ok(Document::of_value("job", job)),
            providers,
            Ok(run_config),
            &home,
            JobOrigin::Unnamed,
            Path::new("."),
            catalog,
        )
    }

    /// Reads LiteLLM's table, for the models that have no `price` of their own.
    pub fn read_prices(&mut self, table: &Path) -> Result<(), JobError> {
        self.prices = Some(PriceTable::read(table)?);
        Ok(())
    }

    pub fn origin(&self) -> &JobOrigin {
        &self.origin
    }

    /// Where each of its plugins comes from, with the `sha256` that the job pins it to.
    pub fn plugin_origins(&self) -> Result<Vec<(PluginOrigin, Option<String>)>, JobError> {
        let mut faults = Faults::default();
        let origins = self.document.items("plugins", &mut faults, |entry| {
            let pin = decode(&entry["sha256"]).map_err(|problem| problem.at("sha256"))?;
            Ok((PluginOrigin::of(entry, &self.origin)?, pin))
        });
        faults.check().map(|()| origins)
    }

    pub fn run_config(&self) -> &RunConfig {
        &self.run_config
    }

    pub fn run_config_mut(&mut self) -> &mut RunConfig {
        &mut self.run_config
    }

    fn assemble(
        job: Result<Document, JobError>,
        providers: Result<Document, JobError>,
        run_config: Result<Document, JobError>,
        home: &Home,
        origin: JobOrigin,
        folder: &Path,
        catalog: &'static dyn Catalog,
    ) -> Result<Self, JobError> {
        let mut faults = Faults::default();
        let job = faults.keep(job.and_then(unwrap_job));
        let providers = faults.keep(providers.and_then(Providers::of_file));
        let run_config = faults.keep(run_config.and_then(|file| run_config::read(&file)));
        let Some((document, sections)) = job else {
            return Err(faults.take());
        };

        let has = |section: &Option<Vec<IgnoredAny>>| {
            section.as_ref().is_some_and(|list| !list.is_empty())
        };
        let steps = document.items("steps", &mut faults, Step::read);
        let (mut columns, mut specs, mut places) = (Vec::new(), Vec::new(), Vec::new());
        for step in 0..=sections.steps.as_ref().map_or(0, Vec::len) {
            let path = step
                .checked_sub(1)
                .map_or_else(Vec::new, |index| vec!["steps".into(), index.into()]);
            let read = document.items_under(&path, "columns", &mut faults, column::read);
            for (index, (column, spec)) in read.into_iter().enumerate() {
                places.push(ColumnPlace {
                    position: columns.len(),
                    step,
                    index,
                });
                columns.push(column);
                specs.push(spec);
            }
        }
        let processors = document.items("processors", &mut faults, Processor::read);
        let profilers = document.items("profilers", &mut faults, decode);
        let models = faults.keep(if has(&sections.model_configs) {
            Models::listed_in(document.clone())
        } else {
            home.models().and_then(Models::of_file)
        });
        let mcp_providers = faults.keep(if has(&sections.tool_configs) {
            home.mcp_providers()
        } else {
            Home(None).mcp_providers()
        });
        let (Some(providers), Some(run_config), Some(models), Some(mcp_providers)) =
            (providers, run_config, models, mcp_providers)
        else {
            return Err(faults.take());
        };
        faults.check()?;
        let mut job = Self {
            catalog,
            document,
            origin,
            folder: folder.into(),
            columns,
            specs,
            places,
            steps,
            processors,
            profilers,
            models,
            providers: providers.into(),
            prices: None,
            mcp_providers,
            run_config,
            reach: Reach::default(),
            is_trusted: false,
            seed_file: None,
            program_type: None,
        };
        job.reach = Reach::of(&job);
        Ok(job)
    }

    pub(crate) fn is_fetched(&self) -> bool {
        matches!(self.origin, JobOrigin::Address(_))
    }

    /// Whether this environment variable holds the key of a provider or a tool server.
    pub(crate) fn is_key_variable(&self, name: &str) -> bool {
        let of_models = self
            .providers
            .configs
            .iter()
            .map(|provider| provider.api_key.clone());
        let tool_servers = self.mcp_providers.value()["providers"].as_array();
        let of_tools = (tool_servers.into_iter().flatten())
            .map(|server| server["api_key"].as_str().map(ApiKey::from));
        of_models
            .chain(of_tools)
            .flatten()
            .any(|key| key.is_variable(name))
    }

    pub(crate) fn section(&self, key: &str) -> &Value {
        &self.document.value()[key]
    }

    /// Each column's entry in the file, those of the steps too.
    pub(crate) fn column_entries(&self) -> impl Iterator<Item = &Value> {
        self.places
            .iter()
            .map(|place| place.entry(self.document.value()))
    }

    /// One for each entry of `tool_configs`. No server is started until one is connected.
    pub fn tool_sets(&self) -> Result<Vec<Arc<dyn ToolSet>>, JobError> {
        let servers = Some(self.mcp_providers.value()).filter(|servers| !Value::is_null(servers));
        let sets = self
            .catalog
            .tool_sets(self.section("tool_configs"), servers);
        sets.map_err(
            |problem| match problem.path.first() == Some(&"providers".into()) {
                true => self.mcp_providers.locate(problem),
                false => self.document.locate(problem.at("tool_configs")),
            },
        )
    }

    /// What a column of this job is built against, less the tool sets, which planning adds.
    pub fn context(&self) -> JobContext<'_> {
        JobContext {
            columns: &self.specs,
            earlier_outputs: &[],
            models: &self.models.configs,
            tool_sets: &[],
            run_config: &self.run_config,
            folder: &self.folder,
            media_folders: &self.reach.media_folders,
        }
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("file", &self.document.name())
            .finish_non_exhaustive()
    }
}

fn refuse_python(job: &Path, is_fetched: bool) -> JobError {
    if is_fetched {
        let problem = Problem::new("it is a Python file, and a fetched job never runs Python");
        // Its address may hold a secret.
        return JobError::new(
            "the job's address",
            problem.fix("download it, read it, and give its path"),
        );
    }
    let problem = Problem::new(
        "only `create`, `preview`, `validate` and `check-models` take a Python job",
    )
    .fix("export it with `load_config_builder().write_config(\"job.yaml\")`, and give job.yaml");
    JobError::new(job.display(), problem)
}

fn unwrap_job(mut document: Document) -> Result<(Arc<Document>, Sections), JobError> {
    if document.value().get(WRAPPER).is_some() {
        decode::<Export>(document.value()).map_err(|mut problem| {
            if !problem.path.is_empty() {
                problem.fix = Some(format!("indent it under `{WRAPPER}`, beside `columns`"));
            }
            document.locate(problem)
        })?;
        document = document.into_part(WRAPPER);
    }
    let (value, place) = document.value_and_place();
    spelling::restore(value, place);
    let sections = read_sections(document.value()).map_err(|problem| document.locate(problem))?;
    Ok((document.into(), sections))
}

fn read_sections(job: &Value) -> Result<Sections, Problem> {
    if !job.is_object() {
        return Err(Problem::new("this is not a job")
            .fix("a job is a YAML or JSON mapping with a `columns` list"));
    }
    let sections: Sections = decode(job)?;
    let count = |section: &Option<Vec<IgnoredAny>>| section.as_ref().map_or(0, Vec::len);
    let reshapes_seed = sections.seed_config.is_some() && count(&sections.processors) > 0;
    if count(&sections.steps) > MOST_STEPS {
        return Err(
            Problem::new(format!("the job has more than {MOST_STEPS} steps"))
                .fix("split it")
                .at("steps"),
        );
    }
    let steps = job["steps"].as_array().into_iter().flatten();
    let in_steps: usize = steps
        .filter_map(|step| Some(step["columns"].as_array()?.len()))
        .sum();
    match count(&sections.columns) + in_steps {
        0 if !reshapes_seed && count(&sections.steps) == 0 => {
            Err(Problem::new("the job has no column")
                .fix("add one, or give it a seed and a processor")
                .at("columns"))
        }
        0..=MOST_COLUMNS => Ok(sections),
        _ => Err(
            Problem::new(format!("the job has more than {MOST_COLUMNS} columns"))
                .fix("split it")
                .at("columns"),
        ),
    }
}
