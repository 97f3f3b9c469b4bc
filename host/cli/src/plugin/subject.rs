//! The plugin and the column that `plugin test` and `plugin inspect` work on.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Map, Value};
use warpline_authoring::Project;
use warpline_config::PluginAddress;
use warpline_core::{ColumnSpec, ColumnType, Generator, JobContext, Problem};
use warpline_engine::{Job, JobFiles};
use warpline_registry::{Digest, Store, read_component};
use warpline_sandbox::{Plugin, Sandbox};

use crate::trust::Consent;

const MEMORY_BUDGET: u64 = 2 << 30;
const NEIGHBOURING_JOB: &str = "job.yaml";

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// The component, as a file or an address [default: the one built in this folder]
    file: Option<PathBuf>,
    /// The column's keys, as a JSON object [default: its column's in the job.yaml beside the component]
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Map<String, Value>>(text))]
    config: Option<Map<String, Value>>,
    /// Take the plugin from this job, with its column, limits and grants; otherwise nothing is granted
    #[arg(long, conflicts_with = "file")]
    job: Option<PathBuf>,
    /// The job's column, where several use plugins [default: the first plugin's first]
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
    #[command(flatten)]
    consent: Consent,
}

pub(super) struct Subject {
    pub(super) plugin: Arc<Plugin>,
    pub(super) column: ColumnSpec,
    /// The component's folder, or the job's.
    pub(super) folder: PathBuf,
    job: Option<Job>,
}

impl Subject {
    pub(super) fn find(args: &Args) -> Result<Self> {
        let mut subject = match &args.job {
            Some(job) => Self::in_job(job, args)?,
            None => Self::in_file(&component(args.file.as_deref())?, args)?,
        };
        if let Some(config) = &args.config {
            subject.column.config.clone_from(config);
        }
        Ok(subject)
    }

    pub(super) fn generator(&self) -> Result<Arc<dyn Generator>> {
        let ColumnSpec { name, config, .. } = &self.column;
        let built = match &self.job {
            Some(job) => {
                let tool_sets = &job.tool_sets()?;
                (self.plugin).build(
                    &self.column,
                    &JobContext {
                        tool_sets,
                        ..job.context()
                    },
                )
            }
            None => self.plugin.column(name, config),
        };
        built.map_err(|problem| {
            anyhow!(
                "the column `{name}` cannot be set up: {problem}\n\
                 Give its keys with --config JSON, or its keys and grants with --job FILE."
            )
        })
    }

    /// Plans the whole job, so that its grants pass the same checks as in a run.
    fn in_job(path: &Path, args: &Args) -> Result<Self> {
        let wanted = args.column.as_deref();
        let job = args.consent.apply(read_job(path)?)?;
        let sandbox = Sandbox::new(MEMORY_BUDGET).of_job(job.origin().clone());
        let found = OnceCell::new();
        job.plan(&[], &|entry, job| {
            let plugin = sandbox.load(entry, job.folder)?;
            plugin.check_grants()?;
            if let Some(column) = column_of(&plugin, job.columns, wanted) {
                found.get_or_init(|| Self {
                    plugin: plugin.clone(),
                    column,
                    folder: job.folder.into(),
                    job: None,
                });
            }
            Ok(plugin)
        })?;
        let named = wanted.map(|name| format!(" `{name}`")).unwrap_or_default();
        let none = || format!("{} has no column{named} that uses a plugin", path.display());
        let found = found.into_inner().with_context(none)?;
        Ok(Self {
            job: Some(job),
            ..found
        })
    }

    /// A job that merely lies beside a stranger's component must not grant it anything.
    fn in_file(file: &Path, args: &Args) -> Result<Self> {
        let (name, wasm) = read(file)?;
        let plugin = load(&name, wasm)?;
        // What belongs to an address is looked for in the working directory.
        let file = if file.is_file() { file } else { Path::new("") };
        let job = file.with_file_name(NEIGHBOURING_JOB);
        let wanted = args.column.as_deref();
        let listed = if args.config.is_none() && job.exists() {
            column_of(&plugin, read_job(&job)?.context().columns, wanted)
        } else {
            None
        };
        let column = listed.unwrap_or_else(|| ColumnSpec {
            name: wanted.unwrap_or("value").into(),
            column_type: plugin.name().into(),
            config: Map::new(),
        });
        let folder = file.with_file_name("");
        Ok(Self {
            plugin,
            column,
            folder,
            job: None,
        })
    }
}

/// `file`, or else the component of the project in the working directory.
pub(super) fn component(file: Option<&Path>) -> Result<PathBuf> {
    if let Some(file) = file {
        return Ok(file.into());
    }
    let name = Project::open(Path::new(".")).and_then(|project| project.name());
    let file = PathBuf::from(name.context("no component is named")? + ".wasm");
    if !file.exists() {
        bail!(
            "{} is not built yet; run `warpline plugin build`",
            file.display()
        );
    }
    Ok(file)
}

/// The name and the bytes of a component that is given as a file or as an address.
pub(super) fn read(file: &Path) -> Result<(String, Vec<u8>)> {
    let name = file.display().to_string();
    if name.contains("://") {
        let address = PluginAddress::parse(&name)?;
        return Ok((address.to_string(), download(&address, None)?));
    }
    ensure!(
        file.is_file(),
        "{name} is not a file; name a component, such as my-plugin.wasm"
    );
    let wasm = read_component(file).with_context(|| format!("cannot read {name}"))?;
    Ok((name, wasm))
}

/// A component from an address, or from the user's store if that has the one with the digest `pin`.
pub(super) fn download(address: &PluginAddress, pin: Option<&Digest>) -> Result<Vec<u8>> {
    (Store::of_user().fetch(address, pin)).map_err(|problem| blame(address, problem))
}

pub(super) fn load(name: &str, wasm: Vec<u8>) -> Result<Arc<Plugin>> {
    Ok(Sandbox::new(MEMORY_BUDGET).load_alone(name, wasm)?)
}

/// Names the plugin in a problem with its transfer.
pub(super) fn blame(address: &PluginAddress, problem: Problem) -> anyhow::Error {
    anyhow!("plugin `{address}` {problem}")
}

pub(super) fn read_job(path: &Path) -> Result<Job> {
    Ok(Job::load(&JobFiles {
        job: path.into(),
        ..JobFiles::default()
    })?)
}

fn column_of(plugin: &Plugin, columns: &[ColumnSpec], wanted: Option<&str>) -> Option<ColumnSpec> {
    let found = columns.iter().find(|column| {
        column.column_type == plugin.name() && wanted.is_none_or(|name| name == column.name)
    });
    found.cloned()
}
