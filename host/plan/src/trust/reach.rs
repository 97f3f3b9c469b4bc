//! All that a job can reach, worked out before it reads or sends anything.
//!
//! A value that cannot be read here is passed over, since planning refuses it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use url::Url;
use walkdir::WalkDir;
use warpline_config::paths::SeedOrigin;
use warpline_config::paths::is_visible_in;
use warpline_config::{JobOrigin, PluginOrigin, is_loopback};
use warpline_core::decode;

use super::Access;
use crate::Job;
use crate::digest::sha256;

/// The types of column whose cells cannot spell out what the job has read.
const UNCOMPUTED_TYPES: [&str; 3] = ["image", "sampler", "seed-dataset"];

/// What a job can reach, and which of that needs the user's consent.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    needs_consent: BTreeMap<Access, bool>,
    /// Where cells may name media files, besides the dataset's folder.
    pub(crate) media_folders: Vec<PathBuf>,
}

impl Reach {
    /// Each access, and whether it needs consent.
    pub fn all(&self) -> impl Iterator<Item = (&Access, bool)> {
        (self.needs_consent.iter()).map(|(access, needs_consent)| (access, *needs_consent))
    }

    /// The accesses that need consent.
    pub fn asked(&self) -> impl Iterator<Item = &Access> {
        self.all()
            .filter_map(|(access, needs_consent)| needs_consent.then_some(access))
    }

    /// A hash of [`Reach::asked`], with which one process can pass the user's decision to another.
    pub fn fingerprint(&self) -> String {
        let lines: String = self.asked().map(|access| format!("{access}\n")).collect();
        sha256(lines)
    }

    pub(crate) fn of(job: &Job) -> Self {
        let mut survey = Survey {
            job,
            own_folder: job.folder.canonicalize().ok().filter(|_| !job.is_fetched()),
            found: Vec::new(),
        };
        survey.models();
        survey.tool_servers();
        survey.columns();
        survey.plugins();
        let seed_folder = survey.seed();
        let media_folders = survey.media(seed_folder);

        let has = |wanted| survey.found.iter().any(|(_, risk)| *risk == wanted);
        let (has_private, has_outlet) = (has(Risk::Private), has(Risk::Outlet));
        let mut needs_consent = BTreeMap::new();
        for (access, risk) in survey.found {
            *needs_consent.entry(access).or_default() |= match risk {
                Risk::None => false,
                Risk::Private => has_outlet,
                Risk::Outlet => has_private,
                Risk::Always => true,
            };
        }
        Self {
            needs_consent,
            media_folders,
        }
    }
}

/// When an access needs consent. A leak takes something private and a way out, so those two ask together.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Risk {
    None,
    /// It gives the job something that did not come with it.
    Private,
    /// It can carry data to a host of the job's choice.
    Outlet,
    /// It needs consent whatever else the job does.
    Always,
}

struct Survey<'a> {
    job: &'a Job,
    /// A fetched job has none.
    own_folder: Option<PathBuf>,
    /// An access may have several risks.
    found: Vec<(Access, Risk)>,
}

impl Survey<'_> {
    fn add(&mut self, access: &Access, risks: &[Risk]) {
        self.found
            .extend(risks.iter().map(|risk| (access.clone(), *risk)));
    }

    /// Adds something on the user's machine, for which a fetched job must always ask.
    fn add_local(&mut self, access: &Access, risk: Risk) {
        self.add(access, &[risk]);
        if self.job.is_fetched() {
            self.add(access, &[Risk::Always]);
        }
    }

    fn risk_of(&self, path: &Path) -> Risk {
        match &self.own_folder {
            Some(folder) if is_visible_in(path, folder) => Risk::None,
            _ => Risk::Private,
        }
    }

    fn read(&mut self, path: &Path) {
        self.add_local(&Access::Read { path: shown(path) }, self.risk_of(path));
    }

    fn host(&mut self, address: &Url) {
        let host = address.origin().ascii_serialization();
        self.add(&Access::Host { host }, &[Risk::Outlet]);
    }

    fn models(&mut self) {
        let job = self.job;
        let has = |section| items(job.section(section)).next().is_some();
        let aliases: Vec<String> = job
            .column_entries()
            .filter_map(|column| text(&column["model_alias"]))
            .chain(job.profilers.iter().map(|it| it.model_alias.clone()))
            .collect();
        // Only a plugin's own code knows which aliases it calls.
        if has("plugins") && !has("model_configs") {
            self.add(&Access::AnyModel, &[Risk::None]);
        }
        for model in &job.models.configs {
            if aliases.contains(&model.alias) || has("plugins") && has("model_configs") {
                let body = model.inference_parameters.extra_body.as_ref();
                let replacement = body.and_then(|body| text(body.get("model")?));
                let access = Access::Model {
                    provider: model.provider.clone(),
                    model: replacement.unwrap_or_else(|| model.model.clone()),
                };
                self.add(&access, &[Risk::None]);
            }
        }
        for model in items(job.section("model_configs")) {
            self.addresses_in(&model["inference_parameters"]["extra_body"]);
        }
    }

    /// A provider or a gateway may call any address in a request, as for remote tools or a callback.
    fn addresses_in(&mut self, holder: &Value) {
        address(holder)
            .iter()
            .for_each(|address| self.host(address));
        items(holder).for_each(|item| self.addresses_in(item));
        for (key, value) in holder.as_object().into_iter().flatten() {
            // It only names a JSON Schema's draft.
            if key != "$schema" {
                self.addresses_in(value);
            }
        }
    }

    fn tool_servers(&mut self) {
        let configs = items(self.job.section("tool_configs"));
        for name in configs.flat_map(|config| texts(&config["providers"])) {
            self.add_local(&Access::ToolServer { name }, Risk::Private);
        }
    }

    /// Remote validators, and files of people.
    fn columns(&mut self) {
        let job = self.job;
        for (column, spec) in job.column_entries().zip(&job.specs) {
            if let Some(address) = address(&column["validator_params"]["endpoint_url"]) {
                self.host(&address);
            }
            if spec.column_type == "sampler" {
                let conditional = column["conditional_params"].as_object().into_iter();
                for params in conditional
                    .flat_map(|by_condition| by_condition.values())
                    .chain([&column["params"]])
                {
                    let path = text(&params["path"]).and_then(|path| {
                        warpline_config::paths::locate(path.as_ref(), &job.folder).ok()
                    });
                    if let Some(path) = path.and_then(|path| path.canonicalize().ok()) {
                        self.read(&path);
                    }
                }
            }
        }
    }

    fn plugins(&mut self) {
        let job = self.job;
        let find = |path: &Value| job.folder.join(text(path)?).canonicalize().ok();
        for entry in items(job.section("plugins")) {
            let Some(name) = self.component(entry) else {
                continue;
            };
            let (plugin, grants) = (|| name.clone(), &entry["grants"]);
            for name in texts(&grants["env"]) {
                let plugin = plugin();
                let access = Access::PluginVariable { plugin, name };
                self.add(&access, &[Risk::Always, Risk::Private]);
            }
            let hosts = items(&grants["hosts"]).map(|entry| entry.get("host").unwrap_or(entry));
            for host in hosts.filter_map(text) {
                let plugin = plugin();
                let access = Access::PluginHost { plugin, host };
                self.add(&access, &[Risk::Always, Risk::Outlet]);
            }
            let folders = grants["folders"].as_object().into_iter().flatten();
            for folder in folders.filter_map(|(_, path)| find(path)) {
                let risks: &[Risk] = match self.risk_of(&folder) {
                    Risk::Private => &[Risk::Always, Risk::Private],
                    // A plugin, unlike a seed, sees the hidden files of its folder.
                    _ if holds_hidden_file(&folder) => &[Risk::Private],
                    _ => &[Risk::None],
                };
                let (plugin, folder) = (plugin(), shown(&folder));
                self.add(&Access::PluginFolder { plugin, folder }, risks);
            }
        }
    }

    /// Adds the way to a plugin's component, and returns the name by which grants know it.
    fn component(&mut self, entry: &Value) -> Option<String> {
        let address = match PluginOrigin::of(entry, &self.job.origin).ok()? {
            PluginOrigin::Remote(address) => address,
            PluginOrigin::File(path) => {
                let file = self.job.folder.join(path).canonicalize().ok()?;
                self.read(&file);
                return Some(shown(&file));
            }
        };
        let (plugin, url) = (address.to_string(), address.url());
        let access = Access::PluginDownload {
            plugin: plugin.clone(),
        };
        // The user's credentials may open a private plugin.
        let risk = if address.is_in_registry() {
            Risk::Private
        } else {
            Risk::None
        };
        let is_beside_job =
            matches!(&self.job.origin, JobOrigin::Address(job) if job.origin() == url.origin());
        if is_loopback(url) && !is_beside_job {
            self.add_local(&access, risk);
        } else {
            self.add(&access, &[risk]);
        }
        Some(plugin)
    }

    /// Returns the folder that holds a local seed.
    fn seed(&mut self) -> Option<PathBuf> {
        let job = self.job;
        match job
            .catalog
            .seed_origin(job.section("seed_config"), &job.folder)
            .ok()?
        {
            SeedOrigin::Folder(folder) => {
                self.read(&folder);
                Some(folder)
            }
            SeedOrigin::Files(files) => {
                // Several files are asked for by their folder, so that the list stays short and
                // a grant covers the files that are added later.
                let holds_all = |path: &&Path| files.iter().all(|file| file.starts_with(path));
                let common = files.first()?.ancestors().find(holds_all)?;
                self.read(common);
                for hidden in files.iter().filter(|file| !is_visible_in(file, common)) {
                    self.read(hidden);
                }
                let folder = common.ancestors().find(|path| path.is_dir());
                folder.map(Into::into)
            }
            SeedOrigin::Hub {
                path,
                endpoint,
                token_variable,
            } => {
                let risk = endpoint.as_ref().map_or(Risk::Private, |_| Risk::None);
                self.add(&Access::Download { dataset: path }, &[risk]);
                endpoint.iter().for_each(|address| self.host(address));
                let name = token_variable?;
                if let Some(address) = endpoint {
                    let host = address.origin().ascii_serialization();
                    self.add(&Access::Variable { name, host }, &[Risk::Always]);
                } else {
                    let is_odd =
                        job.is_key_variable(&name) || job.is_fetched() && name != "HF_TOKEN";
                    let risk = if is_odd { Risk::Always } else { Risk::None };
                    self.add(&Access::HubToken { name }, &[risk]);
                }
                None
            }
        }
    }

    /// Returns the folders in which cells may name media files.
    fn media(&mut self, seed_folder: Option<PathBuf>) -> Vec<PathBuf> {
        let job = self.job;
        let mut names_files = false;
        let columns = job.column_entries();
        for entry in columns.flat_map(|column| items(&column["multi_modal_context"])) {
            names_files |= entry["data_type"].is_null();
            let is_inline =
                text(&entry["data_type"]).is_some_and(|kind| kind.eq_ignore_ascii_case("base64"));
            let column = text(&entry["column_name"]).unwrap_or_default();
            // A side column, such as `answer__reasoning_content`, starts with its column's name.
            let is_computed = job.specs.iter().any(|spec| {
                (column.strip_prefix(&spec.name))
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with("__"))
                    && !UNCOMPUTED_TYPES.contains(&spec.column_type.as_str())
            });
            if is_computed && !is_inline {
                self.add(&Access::AnyAddress { column }, &[Risk::Outlet]);
            }
        }
        if !names_files {
            return Vec::new();
        }
        let folders = Vec::from_iter(seed_folder.into_iter().chain(self.own_folder.clone()));
        for folder in &folders {
            let access = Access::Media {
                folder: shown(folder),
            };
            self.add_local(&access, self.risk_of(folder));
        }
        folders
    }
}

fn holds_hidden_file(folder: &Path) -> bool {
    let mut entries = WalkDir::new(folder).into_iter().flatten();
    entries.any(|entry| !is_visible_in(entry.path(), folder))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Reads it as the job's other readers do, which take a number for text.
fn text(value: &Value) -> Option<String> {
    decode::<Option<String>>(value).ok()?
}

fn texts(list: &Value) -> impl Iterator<Item = String> {
    items(list).filter_map(text)
}

fn address(value: &Value) -> Option<Url> {
    let address = Url::parse(value.as_str()?.trim()).ok();
    address.filter(Url::has_host)
}

fn shown(path: &Path) -> String {
    path.display().to_string()
}
