//! A configured plugin as a [`Generator`].

use std::sync::Arc;

use futures::FutureExt;
use serde_json::Value;
use warpline_conversation::{Toolbox, trace};
use warpline_core::{
    Batch, BoxFuture, CellResult, Description, Failure, Generator, Granularity, JobContext,
    Problem, Reason, Recovery, SchedulingMetadata, SchedulingMetadataError,
};
use warpline_text::excerpt;
use wasmtime::component::Resource;

use crate::compile::Compiled;
use crate::contract::scheduling_metadata as wit;
use crate::description::{Layout, place_of};
use crate::halt::{Halt, LONGEST_MESSAGE};
use crate::imports::rows::{Configured, Work};
use crate::imports::{Remains, Role};
use crate::instance::InstanceFactory;
use crate::memory::Footprint;
use crate::snapshot;

const MOST_DIAGNOSTICS: usize = 20;

pub(crate) struct PluginColumn {
    factory: Arc<InstanceFactory>,
    configured: Arc<Configured>,
    layout: Arc<Layout>,
    footprint: Footprint,
}

impl PluginColumn {
    /// Outside a `job`, no alias is looked up, and only the plugin's own tools are offered.
    pub(crate) fn new(
        compiled: &Compiled,
        mut factory: Arc<InstanceFactory>,
        name: &str,
        config: &Value,
        job: Option<&JobContext<'_>>,
    ) -> Result<Self, Problem> {
        let configured = Arc::new(Configured {
            name: name.into(),
            config: config.to_string(),
        });
        let role = Role::Column(configured.clone());
        let (answer, mut measured) = factory
            .ask(
                role,
                "while describing the column",
                async |store, guest, _| {
                    let generator = guest.warpline_generator_generator();
                    generator
                        .call_describe_column(store, Resource::new_borrow(0))
                        .await
                },
            )
            .map_err(|failure| Problem::new(failure.message))?;
        let plugin = &factory.name;
        let text = answer.map_err(|refusal| {
            let refusal = excerpt(&refusal, LONGEST_MESSAGE);
            Problem::new(format!("plugin `{plugin}` refuses this column: {refusal}"))
        })?;
        let has_hosts = !factory.granted.hosts.is_empty();
        let mut layout = Layout::parse(&text, name, config, has_hosts).map_err(|problem| {
            Problem::new(format!(
                "plugin `{plugin}` gave a description that cannot be used: {problem}"
            ))
        })?;
        if let Some(job) = job {
            let named_by = |alias: &str, problem| Problem {
                path: place_of(alias, config).unwrap_or_default(),
                ..problem
            };
            for alias in &layout.description.model_aliases {
                job.model(alias, None)
                    .map_err(|problem| named_by(alias, problem))?;
            }
            if let Some(alias) = &layout.description.tool_alias {
                layout.tool_set = Some(
                    job.tool_set(alias)
                        .map_err(|problem| named_by(alias, problem))?,
                );
            }
        }
        if let Some((set_up, bytes)) = snapshot::set_up(compiled, &factory, configured.clone())? {
            (factory, measured) = (set_up.into(), bytes);
        }
        Ok(Self {
            factory,
            configured,
            layout: layout.into(),
            footprint: Footprint::new(measured),
        })
    }

    async fn run(&self, batch: &Batch) -> (Result<(), Halt>, Remains) {
        let work = Work::new(self.layout.clone(), batch.clone());
        let role = Role::Generate(self.configured.clone(), work);
        let (ended, mut remains) = (self.factory)
            .run(role, &self.footprint, async |store, guest, _| {
                let (column, batch) = (Resource::new_borrow(0), Resource::new_borrow(0));
                let generator = guest.warpline_generator_generator();
                generator.call_generate(store, column, batch).await
            })
            .await;
        // If cells will run again, finish the calls in flight, so that their answers are journalled.
        let runs_again = match &ended {
            Ok(()) => false,
            Err(Halt::PassedUp { .. } | Halt::Crowded { .. }) => true,
            Err(_) => batch.cells().len() > 1,
        };
        if runs_again {
            remains.calls.drain().await;
        }
        (ended, remains)
    }

    async fn generate_cell(&self, batch: Batch) -> CellResult {
        let (ended, mut remains) = self.run(&batch).await;
        let row = batch.cell(0).row().number;
        let InstanceFactory { name, limits, .. } = &*self.factory;
        ended.map_err(|halt| halt.into_failure(name, limits, format_args!("on row {row}")))?;
        remains.results.pop().flatten().unwrap_or_else(|| {
            let message = format!("plugin `{name}` gave row {row} no result");
            Err(Failure::new(Reason::Plugin, message))
        })
    }

    /// Runs the batch in one instance. A cell that this leaves without a result must run alone, so that a
    /// row is never blamed for a failure elsewhere in its batch.
    async fn generate_together(&self, batch: &Batch) -> Vec<CellResult> {
        let (ended, remains) = self.run(batch).await;
        let mut results = remains.results;
        if let (Err(_), Some(last)) = (&ended, remains.last_taken) {
            results[last] = None;
        }
        if let Err(Halt::PassedUp { index, failure }) = ended {
            results[index] = Some(Err(failure));
        }
        let stop = results.iter().flatten().find_map(stopping);
        let unsettled = || {
            let message = format!("plugin `{}` did not finish its batch", self.factory.name);
            Failure::new(Reason::Plugin, message).recover_by(Recovery::RunAlone)
        };
        let settled = |result: Option<_>| {
            result.unwrap_or_else(|| Err(stop.clone().unwrap_or_else(unsettled)))
        };
        results.into_iter().map(settled).collect()
    }

    /// All the tools that the column has declared.
    fn toolbox(&self) -> Result<Toolbox, Failure> {
        let own = Vec::from_iter(self.layout.own_tools.iter().map(|own| own.tool.clone()));
        Toolbox::new(self.layout.tool_set.clone(), &own, None)
    }

    fn lift(&self, metadata: wit::Metadata) -> Result<SchedulingMetadata, SchedulingMetadataError> {
        let name = |text: String| excerpt(&text, 200);
        Ok(match metadata {
            wit::Metadata::Local(local) => SchedulingMetadata::Local {
                resource: name(local.name),
                weight: local.weight,
            },
            wit::Metadata::CustomModel(model) => SchedulingMetadata::CustomModel {
                namespace: name(model.namespace),
                resource: name(model.name),
                version: name(model.version),
                weight: model.weight,
            },
            wit::Metadata::Model(aliases) => {
                let declared = &self.description().model_aliases;
                if let Some(alias) = aliases.iter().find(|alias| !declared.contains(alias)) {
                    let message = format!(
                        "plugin `{}` names the model alias `{}`, which its column does not declare",
                        self.factory.name,
                        name(alias.clone())
                    );
                    return Err(fatal("undeclared_alias", message));
                }
                SchedulingMetadata::Model { aliases }
            }
        })
    }
}

impl Generator for PluginColumn {
    fn description(&self) -> &Description {
        &self.layout.description
    }

    fn scheduling_metadata(&self) -> Result<Option<SchedulingMetadata>, SchedulingMetadataError> {
        let role = Role::Column(self.configured.clone());
        let (answer, _) = (self.factory)
            .ask(
                role,
                "while giving its scheduling metadata",
                async |store, guest, _| {
                    let metadata = guest.warpline_generator_scheduling_metadata();
                    metadata.call_get(store, Resource::new_borrow(0)).await
                },
            )
            .map_err(|failure| fatal(failure.reason.into(), failure.message))?;
        let error = match answer {
            Ok(metadata) => return metadata.map(|metadata| self.lift(metadata)).transpose(),
            Err(error) => error,
        };
        let fallback = error.fallback.map(|metadata| self.lift(metadata));
        let diagnostics = error.diagnostics.iter().take(MOST_DIAGNOSTICS);
        Err(SchedulingMetadataError {
            code: excerpt(&error.code, 64),
            message: excerpt(&error.message, LONGEST_MESSAGE),
            diagnostics: diagnostics
                .map(|text| excerpt(text, LONGEST_MESSAGE))
                .collect(),
            fallback: fallback.transpose()?.map(Box::new),
        })
    }

    fn start(&self) -> BoxFuture<'_, Result<(), Problem>> {
        async {
            if let Some(set) = &self.layout.tool_set {
                set.connect().await?;
            }
            self.toolbox().map(drop).map_err(|failure| {
                Problem::new(format!("plugin `{}`: {failure}", self.factory.name))
                    .fix("leave the job's tool out with `allow_tools`")
            })
        }
        .boxed()
    }

    fn tool_definitions(&self) -> Option<Value> {
        let toolbox = self
            .toolbox()
            .ok()
            .filter(|_| self.description().offers_tools)?;
        Some(toolbox.offered().iter().map(trace::definition).collect())
    }

    fn sandbox_memory(&self) -> u64 {
        self.factory.budget.charge(self.footprint.measured())
    }

    fn generate(&self, batch: Batch) -> BoxFuture<'_, Vec<CellResult>> {
        async move {
            let count = batch.cells().len();
            if count > 1 && self.description().granularity != Granularity::Cell {
                return self.generate_together(&batch).await;
            }
            let mut results = Vec::<CellResult>::with_capacity(count);
            for index in 0..count {
                results.push(match results.last().and_then(stopping) {
                    Some(failure) => Err(failure),
                    None => self.generate_cell(batch.subset([index])).await,
                });
            }
            results
        }
        .boxed()
    }
}

fn stopping(result: &CellResult) -> Option<Failure> {
    let stops = |failure: &&Failure| {
        failure.recovery == Recovery::StopRun || failure.reason == Reason::Cancelled
    };
    result.as_ref().err().filter(stops).cloned()
}

fn fatal(code: &str, message: String) -> SchedulingMetadataError {
    SchedulingMetadataError {
        code: code.into(),
        message,
        diagnostics: Vec::new(),
        fallback: None,
    }
}
