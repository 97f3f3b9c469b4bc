//! Decides how a run's requests go out: by themselves, in batches, or not at all.

use std::path::PathBuf;
use std::sync::Arc;

use warpline_batches::{Batches, Courier, Outbox, Routes};
use warpline_config::ModelConfig;
use warpline_core::{Failure, ProviderModelKey};
use warpline_gateway::{Dispatch, Rehearsal, blocking};
use warpline_journal::Journal;
use warpline_plan::Plan;
use warpline_providers::ModelRequestExecutor;

use crate::scheduler;

pub(crate) struct Sending {
    /// The dataset's file of batches.
    pub(crate) outbox: PathBuf,
    /// Whether a model uses batches where its own `batch` does not say.
    pub(crate) uses_batches: bool,
    pub(crate) rehearsal: Option<Arc<Rehearsal>>,
}

impl Sending {
    /// Asks each provider in question whether it has batch routes, unless the run is a dry one.
    pub(crate) async fn arrange(
        self,
        plan: &Plan,
        journal: Journal,
        executor: &Arc<ModelRequestExecutor>,
        has_rows_to_make: bool,
    ) -> Result<(Dispatch, Option<Courier>), Failure> {
        let mut routes = Routes::new(plan.all_providers().into());
        // A profiler's few requests come after the rows, and would add a pass.
        let makes_cells = |model: &&ModelConfig| {
            (plan.nodes.iter()).any(|node| {
                node.generator
                    .description()
                    .model_aliases
                    .contains(&model.alias)
            })
        };
        let models = plan.models.iter().filter(makes_cells);
        let mut any_uses_batches = false;
        for model in models.filter(|it| has_rows_to_make && it.batch.unwrap_or(self.uses_batches)) {
            let endpoint = ProviderModelKey::of(model);
            let has_routes = match self.rehearsal {
                Some(_) => routes.possible(&endpoint)?.is_some(),
                None => routes.exists(&endpoint).await?,
            };
            if has_routes {
                executor.use_batches(&model.alias);
                any_uses_batches = true;
            } else {
                tracing::warn!(
                    "the provider `{}` has no batch routes, so the model `{}` runs as usual",
                    model.provider,
                    model.alias
                );
            }
        }
        if let Some(rehearsal) = self.rehearsal {
            return Ok((Dispatch::Rehearsal(rehearsal), None));
        }
        if !any_uses_batches && !self.outbox.exists() {
            return Ok((Dispatch::Direct, None));
        }
        let executor = executor.clone();
        let open = move || Ok(Batches::new(Outbox::open(self.outbox)?, journal, executor)?);
        let batches = Arc::new(blocking(open).await?);
        let courier = Courier::new(
            batches.clone(),
            routes,
            scheduler::no_progress_timeout(plan),
        );
        Ok((Dispatch::Batches(batches), Some(courier)))
    }
}
