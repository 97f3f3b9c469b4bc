use std::num::{NonZeroU32, NonZeroU64};
use std::slice;
use std::sync::Arc;

use futures::future::join_all;
use warpline_config::ModelConfig;
use warpline_core::{ColumnType, Description, Failure, ProviderModelKey, StoredColumn};
use warpline_plan::{JobError, Plan, PlanStep};
use warpline_providers::{Budget, ExecutorOptions, ModelRequestExecutor};
use warpline_sandbox::Plugin;
use warpline_telemetry::{ConfiguredCapacity, PromptAdvice, Sinks, Telemetry};

use crate::capacity::Capacity;
use crate::overrides::Overrides;
use crate::prompt_advice;
use crate::resolver::{ResolvedTaskScheduling, TaskSchedulingResolver};

/// A checked job with a fixed output schema, ready to run any number of times.
pub struct Pipeline {
    pub(crate) plan: Plan,
    plugins: Vec<Arc<Plugin>>,
    /// One for each of the plan's nodes.
    pub(crate) scheduling: Vec<ResolvedTaskScheduling>,
    pub(crate) capacity: Capacity,
    pub(crate) prompt_advice: Vec<PromptAdvice>,
    pub(crate) sinks: Sinks,
    pub(crate) overrides: Overrides,
}

/// One alias's answer to a health check.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModelCheck {
    pub alias: String,
    pub endpoint: ProviderModelKey,
    /// The replica that was asked, where the provider lists replicas.
    pub replica: Option<Arc<str>>,
    /// `None` where the job says `skip_health_check`.
    pub result: Option<Result<(), Failure>>,
}

impl Pipeline {
    pub(crate) fn new(
        mut plan: Plan,
        plugins: Vec<Arc<Plugin>>,
        sinks: Sinks,
        overrides: Overrides,
    ) -> Result<Self, JobError> {
        let executor = executor(&plan, &plan.models, ExecutorOptions::default())?;
        let resolver = TaskSchedulingResolver::new(executor.resolver());
        let mut scheduling = Vec::new();
        for (index, node) in plan.nodes.iter().enumerate() {
            let resolved = resolver
                .resolve(&*node.generator)
                .map_err(|problem| plan.locate_column_problem(index, problem))?;
            plan.warnings.extend(
                resolved
                    .diagnostics
                    .iter()
                    .map(|note| format!("column `{}`: {note}", node.name)),
            );
            scheduling.push(resolved);
        }
        let capacity = Capacity::derive(
            &plan.run_config,
            executor.resolver().endpoints(),
            &overrides,
        );
        Ok(Self {
            prompt_advice: prompt_advice::find(&plan),
            plan,
            plugins,
            scheduling,
            capacity,
            sinks,
            overrides,
        })
    }

    /// Every column that a run makes, in output order, with where it is written.
    pub fn columns(&self) -> &[StoredColumn] {
        &self.plan.columns
    }

    /// The job's plugins, each with what it has declared for each of its columns.
    pub fn plugins(&self) -> impl Iterator<Item = (&Plugin, Vec<&Description>)> {
        self.plugins.iter().map(|plugin| {
            let columns = (self.plan.nodes.iter())
                .filter(|node| node.column_type.eq_ignore_ascii_case(plugin.name()));
            (
                &**plugin,
                columns.map(|node| node.generator.description()).collect(),
            )
        })
    }

    /// Step 0, the job's steps, and then the processors. Empty for a job without steps.
    pub fn steps(&self) -> &[PlanStep] {
        if self.plan.has_steps() {
            &self.plan.steps
        } else {
            &[]
        }
    }

    /// The models in use, each with its price if that is known.
    pub fn models(&self) -> &[ModelConfig] {
        &self.plan.models
    }

    /// How many records the seed dataset has, if there is one.
    pub fn seed_records(&self) -> Option<u64> {
        self.plan.seed_records.map(|records| records.count)
    }

    /// What the user should know, though it stops nothing.
    pub fn warnings(&self) -> &[String] {
        &self.plan.warnings
    }

    /// The prompts that a server would read far less of if their parts were in another order.
    pub fn prompt_advice(&self) -> &[PromptAdvice] {
        &self.prompt_advice
    }

    pub fn capacity_plan(&self) -> &ConfiguredCapacity {
        &self.capacity.configured
    }

    /// The sum of the static caps, which is how many connections a run may open.
    pub fn most_requests_in_flight(&self) -> u64 {
        self.capacity.caps.iter().sum()
    }

    /// The least static cap, if the job calls a model.
    pub fn least_cap(&self) -> Option<u64> {
        self.capacity.caps.iter().copied().min()
    }

    /// Sends one small request for each alias in use, to each of its replicas.
    pub async fn check_models(&self) -> Result<Vec<ModelCheck>, JobError> {
        let (plan, mut checks) = (&self.plan, Vec::new());
        let all = self.executor(NonZeroU32::MIN, Budget::default(), Telemetry::default())?;
        for model in &plan.models {
            let provider = plan.providers.iter().filter(|it| it.name == model.provider);
            let replicas =
                Vec::from_iter(provider.flat_map(|it| all.single_replicas(&model.alias, it)));
            if replicas.is_empty() {
                checks.push((model, None, all.clone()));
            }
            for (name, provider) in replicas {
                let alone = ModelRequestExecutor::new(
                    slice::from_ref(model),
                    &[provider],
                    ExecutorOptions::default(),
                );
                checks.push((
                    model,
                    Some(name),
                    alone.map_err(|it| plan.locate_provider_problem(it))?.into(),
                ));
            }
        }
        let checks = checks
            .into_iter()
            .map(|(model, replica, executor)| async move {
                ModelCheck {
                    replica,
                    ..check(&executor, model).await
                }
            });
        Ok(join_all(checks).await)
    }

    /// `share` is how many runs use the same endpoints at once.
    pub(crate) fn executor(
        &self,
        share: NonZeroU32,
        budget: Budget,
        telemetry: Telemetry,
    ) -> Result<Arc<ModelRequestExecutor>, JobError> {
        let settings = self.plan.run_config.request_admission.unwrap_or_default();
        let options = ExecutorOptions {
            settings,
            algorithm: self.overrides.algorithm.unwrap_or_default(),
            budget,
            telemetry,
        };
        let mut models = self.plan.models.clone();
        if share > NonZeroU32::MIN {
            models
                .iter_mut()
                .for_each(|model| divide_limits(model, share));
        }
        executor(&self.plan, &models, options).map(Arc::new)
    }
}

pub(crate) async fn check(executor: &ModelRequestExecutor, model: &ModelConfig) -> ModelCheck {
    ModelCheck {
        alias: model.alias.clone(),
        replica: None,
        endpoint: ProviderModelKey::of(model),
        result: if model.skip_health_check {
            None
        } else {
            Some(executor.health_check(&model.alias).await)
        },
    }
}

fn executor(
    plan: &Plan,
    models: &[ModelConfig],
    options: ExecutorOptions,
) -> Result<ModelRequestExecutor, JobError> {
    ModelRequestExecutor::new(models, &plan.providers, options)
        .map_err(|problem| plan.locate_provider_problem(problem))
}

fn divide_limits(model: &mut ModelConfig, share: NonZeroU32) {
    let parameters = &mut model.inference_parameters;
    parameters.max_parallel_requests = Some(
        parameters
            .max_parallel_requests
            .unwrap_or_default()
            .shared_by(share),
    );
    for rate in [
        &mut parameters.requests_per_minute,
        &mut parameters.tokens_per_minute,
    ]
    .into_iter()
    .flatten()
    {
        *rate = NonZeroU64::new(rate.get() / NonZeroU64::from(share)).unwrap_or(NonZeroU64::MIN);
    }
}
