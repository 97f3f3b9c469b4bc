use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use warpline_config::PluginOrigin;
use warpline_core::{ColumnSpec, ColumnType, Generator, JobContext, Problem, decode};
use warpline_registry::Digest;
use warpline_schema::Validator;
use warpline_text::excerpt;

use crate::column::PluginColumn;
use crate::compile::Compiled;
use crate::contract::{self, Interfaces};
use crate::description::AboutPlugin;
use crate::grants::{Granted, Grants, Wanted};
use crate::imports::Role;
use crate::instance::InstanceFactory;
use crate::limits::Limits;
use crate::source::Source;
use crate::{Sandbox, schema, stamp};

/// A WebAssembly component that adds a column type.
#[derive(Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "a plugin, such as `path: redact.wasm`"
)]
#[schemars(title = "Plugin")]
pub(crate) struct Entry {
    /// The component's file. A relative path starts at the job file.
    path: Option<PathBuf>,
    /// In the place of `path`: `oci://HOST/NAME:TAG`, or an HTTPS address, which needs `sha256`.
    #[serde(rename = "ref")]
    _address: Option<String>,
    /// Refuses any file with another SHA-256.
    sha256: Option<String>,
    limits: Option<Limits>,
    grants: Option<Grants>,
}

/// A component that meets the contract, as a column type.
pub struct Plugin {
    compiled: Compiled,
    factory: Arc<InstanceFactory>,
    about: AboutPlugin,
    config_schema: Value,
    config_validator: Validator,
    sha256: Digest,
    fingerprint: String,
    interfaces: Interfaces,
    origin: Option<PluginOrigin>,
}

impl Plugin {
    pub(crate) fn load(sandbox: &Sandbox, written: &Value, folder: &Path) -> Result<Self, Problem> {
        let entry: Entry = decode(written)?;
        let origin = PluginOrigin::of(written, &sandbox.job)?;
        let pin = entry.sha256.map(Digest::try_from).transpose();
        let pin = pin.map_err(|problem| problem.at("sha256"))?;
        let limits = entry.limits.unwrap_or_default().checked();
        let limits = limits.map_err(|problem| problem.at("limits"))?;
        let granted = entry
            .grants
            .unwrap_or_default()
            .open(folder, &sandbox.sites);
        let granted = granted.map_err(|problem| problem.at("grants"))?;

        let key = if entry.path.is_some() { "path" } else { "ref" };
        let source = Source::find(&origin, key, pin, &sandbox.job, folder)?;
        let plugin = Self::new(sandbox, &source, limits, granted)?;
        if let Some((lock, address)) = source.unlocked {
            lock.add(&address, source.digest)
                .map_err(|problem| problem.at(key))?;
        }
        Ok(Self {
            origin: Some(origin),
            ..plugin
        })
    }

    pub(crate) fn new(
        sandbox: &Sandbox,
        source: &Source,
        limits: Limits,
        granted: Granted,
    ) -> Result<Self, Problem> {
        let prepare = || {
            contract::check_header(&source.wasm)?;
            let compiled = Compiled::new(&source.wasm, &source.digest, &limits)?;
            Ok((
                Interfaces::of(&compiled)?,
                contract::link(&compiled, None)?,
                compiled,
            ))
        };
        let (interfaces, linked, compiled) = prepare().map_err(|problem| source.blame(problem))?;
        let code = stamp::sources_of(&source.wasm).unwrap_or_else(|| source.digest.clone());
        let fingerprint = format!("{code}{}", granted.contents().unwrap_or_default());

        let mut factory = InstanceFactory::new(
            &source.name,
            linked,
            limits,
            granted,
            sandbox.budget.clone(),
        );
        let (text, _) = factory
            .ask(Role::Plugin, "while starting", async |store, guest, _| {
                guest
                    .warpline_generator_generator()
                    .call_describe(store)
                    .await
            })
            .map_err(|failure| Problem::new(failure.message).at(source.key))?;
        let unusable = |problem: Problem| {
            source.blame(Problem::new(format!(
                "gave a description that cannot be used: {problem}"
            )))
        };
        let mut about = AboutPlugin::parse(&text).map_err(unusable)?;
        let config_schema =
            (about.config_schema.take()).unwrap_or_else(|| json!({"type": "object"}));
        let config_validator = schema::compile(&config_schema)
            .map_err(|cause| unusable(Problem::new(format!("`config_schema` {cause}"))))?;
        factory.name = about.column_type.as_str().into();
        Ok(Self {
            compiled,
            factory: factory.into(),
            about,
            config_schema,
            config_validator,
            sha256: source.digest.clone(),
            fingerprint,
            interfaces,
            origin: None,
        })
    }

    /// That of the component's file.
    pub fn sha256(&self) -> &Digest {
        &self.sha256
    }

    /// Where a job found it.
    pub fn origin(&self) -> Option<&PluginOrigin> {
        self.origin.as_ref()
    }

    /// The version of `warpline:generator` that it was built against.
    pub fn contract_version(&self) -> &str {
        &self.interfaces.version
    }

    /// The version that its author gave it.
    pub fn version(&self) -> Option<&str> {
        self.about.plugin_version.as_deref()
    }

    pub fn summary(&self) -> Option<&str> {
        self.about.summary.as_deref()
    }

    pub fn imports(&self) -> &[String] {
        &self.interfaces.imports
    }

    pub fn exports(&self) -> &[String] {
        &self.interfaces.exports
    }

    pub fn wanted_grants(&self) -> &Wanted {
        &self.about.grants
    }

    /// Refuses a plugin that asks for more than its entry grants. The path starts at the entry's keys.
    pub fn check_grants(&self) -> Result<(), Problem> {
        let lacking = self.about.grants.beyond(&self.factory.granted);
        if lacking.is_empty() {
            return Ok(());
        }
        Err(Problem::new(format!(
            "plugin `{}` asks for grants that the job does not give it",
            self.name()
        ))
        .fix(format!(
            "if you allow them, add `{lacking}` to its `grants`"
        )))
    }

    /// Builds a column outside any job, so its aliases are not looked up. It blocks.
    pub fn column(
        &self,
        name: &str,
        config: &Map<String, Value>,
    ) -> Result<Arc<dyn Generator>, Problem> {
        self.column_in(None, name, config)
    }

    fn column_in(
        &self,
        job: Option<&JobContext<'_>>,
        name: &str,
        config: &Map<String, Value>,
    ) -> Result<Arc<dyn Generator>, Problem> {
        self.check_keys(config)?;
        let config = Value::Object(config.clone());
        if let Some(misfit) = self.config_validator.misfits(&config, 1).first() {
            return Err(Problem {
                path: misfit.path(),
                ..Problem::new(excerpt(&misfit.to_string(), 300))
                    .fix("`warpline plugin inspect` shows the keys that the plugin takes")
            });
        }
        let column = PluginColumn::new(&self.compiled, self.factory.clone(), name, &config, job)?;
        Ok(Arc::new(column))
    }

    /// Refuses keys that the schema does not list. JSON Schema's default allows them, hiding typos.
    fn check_keys(&self, config: &Map<String, Value>) -> Result<(), Problem> {
        let schema = &self.config_schema;
        let widening = [
            "additionalProperties",
            "patternProperties",
            "allOf",
            "anyOf",
            "oneOf",
            "$ref",
            "if",
        ];
        let takes_more = widening
            .iter()
            .any(|key| schema.get(key).is_some_and(|more| *more != false));
        let Some(known) = schema["properties"].as_object().filter(|_| !takes_more) else {
            return Ok(());
        };
        match config.keys().find(|key| !known.contains_key(*key)) {
            Some(key) => Err(Problem::unknown_key(key, known.keys()).at(key.as_str())),
            None => Ok(()),
        }
    }
}

impl ColumnType for Plugin {
    fn name(&self) -> &str {
        &self.factory.name
    }

    fn config_schema(&self) -> Value {
        self.config_schema.clone()
    }

    fn fingerprint(&self) -> Option<String> {
        Some(self.fingerprint.clone())
    }

    fn build(
        &self,
        spec: &ColumnSpec,
        job: &JobContext<'_>,
    ) -> Result<Arc<dyn Generator>, Problem> {
        self.column_in(Some(job), &spec.name, &spec.config)
    }
}
