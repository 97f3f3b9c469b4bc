//! One run from start to end, whatever becomes of its rows.

use std::convert::Infallible;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;

use futures::future::try_join_all;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::time::Instant;
use warpline_batches::Courier;
use warpline_core::RunInfo;
use warpline_journal::Journal;
use warpline_plan::Plan;
use warpline_providers::{Budget, ModelRequestExecutor};
use warpline_store::Dataset;
use warpline_telemetry::{
    AsyncCapacityPlan, Recorder, RecorderOptions, SchedulerEventKind, Telemetry,
};

use warpline_gateway::{Dispatch, RunCalls};

use crate::capacity::{self, Capacity};
use crate::control::Control;
use crate::error::Error;
use crate::outcome::{Outcome, Stop};
use crate::pipeline::{self, Pipeline};
use crate::profiling::Profiling;
use crate::scheduler::{self, Finished, RowsToMake, Scheduler, Surroundings};
use crate::segment::{RowGroup, RowSink};
use crate::sending::Sending;
use crate::threads::off_thread;

/// The stack of a compute thread. Templates and schemas recurse, within their own limits.
const COMPUTE_STACK_BYTES: usize = 8 << 20;

pub(crate) struct Execution<'a> {
    pub(crate) pipeline: &'a Pipeline,
    pub(crate) control: &'a Control,
    pub(crate) rows: RowsToMake<'a>,
    pub(crate) replaces_dropped: bool,
    /// `None` for a run that keeps nothing, and so cannot wait for a batch.
    pub(crate) journal: Option<(Journal, Sending)>,
    pub(crate) sink: Arc<dyn RowSink>,
    /// The dataset whose judges get a profile once its rows are all there.
    pub(crate) profiled: Option<Arc<Dataset>>,
    pub(crate) budget: Budget,
    pub(crate) endpoint_share: NonZeroU32,
    /// Where telemetry is written, if anywhere.
    pub(crate) telemetry_folder: Option<PathBuf>,
    pub(crate) trace: bool,
}

impl<'a> Execution<'a> {
    /// A run that keeps nothing on disk.
    pub(crate) fn in_memory(
        pipeline: &'a Pipeline,
        control: &'a Control,
        run: RunInfo,
        sink: Arc<dyn RowSink>,
    ) -> Self {
        let (count, size) = (run.rows, u64::from(pipeline.capacity.buffer_size.get()));
        let groups = (0..count.div_ceil(size)).map(move |index| RowGroup {
            index,
            numbers: index * size..count.min((index + 1) * size),
            is_written: false,
        });
        Self {
            pipeline,
            control,
            rows: RowsToMake {
                run: run.into(),
                groups: Box::new(groups),
                count,
                end: count,
                held_nodes: vec![false; pipeline.plan.nodes.len()],
                is_shard: false,
                scratch_folder: std::env::temp_dir(),
            },
            replaces_dropped: false,
            journal: None,
            sink,
            profiled: None,
            budget: Budget::default(),
            endpoint_share: NonZeroU32::MIN,
            telemetry_folder: None,
            trace: false,
        }
    }

    /// `announce` gets the capacity plan before any work, so that even a killed run has one.
    pub(crate) async fn run(
        self,
        announce: impl FnOnce(&AsyncCapacityPlan) -> Result<(), Error>,
    ) -> Result<Outcome, Error> {
        let Self {
            pipeline, control, ..
        } = self;
        let started = Instant::now();
        let recorder = Recorder::start(RecorderOptions {
            folder: self.telemetry_folder,
            trace: self.trace,
            sinks: pipeline.sinks.clone(),
        });
        let telemetry = if pipeline.overrides.without_telemetry {
            Telemetry::default()
        } else {
            recorder.telemetry()
        };
        let executor = pipeline.executor(self.endpoint_share, self.budget, telemetry.clone())?;
        let capacity = Capacity::derive(
            &pipeline.plan.run_config,
            executor.resolver().endpoints(),
            &pipeline.overrides,
        );
        let mut capacity_plan = AsyncCapacityPlan::new(capacity.configured.clone());
        capacity_plan
            .prompt_advice
            .clone_from(&pipeline.prompt_advice);
        announce(&capacity_plan)?;

        telemetry
            .scheduler(SchedulerEventKind::SchedulerJobStarted)
            .rows(self.rows.count)
            .emit();
        let mut following = pin!(executor.follow_endpoints_files());
        let journal = self.journal.as_ref().map(|(journal, _)| journal.clone());
        let starting = Box::pin(start(pipeline, &executor, self.rows.count, self.journal));
        let starting = control.interrupted.run_until_cancelled(starting);
        let started_as = beside(following.as_mut(), starting).await;
        let started_as = started_as.unwrap_or(Ok(Err(Stop::Interrupted)))?;
        let mut stop = started_as.as_ref().err().cloned();
        let (mut column_tokens, mut last_pass, mut value_bytes, mut batches) = Default::default();
        if let Ok((dispatch, courier)) = started_as {
            let compute = ComputeThreads::start(pipeline, &capacity)?;
            let calls = RunCalls::new(
                executor.clone(),
                journal,
                dispatch.clone(),
                self.replaces_dropped,
            );
            let surroundings = Surroundings {
                calls: calls.into(),
                compute: compute.handle(),
                sink: self.sink,
                telemetry: telemetry.clone(),
                control: control.clone(),
            };
            let scheduler = Scheduler::new(pipeline, &capacity, self.rows, surroundings, courier);
            Finished {
                stop,
                maxima: capacity_plan.observed_maxima,
                column_tokens,
                last_pass,
                value_bytes,
            } = beside(following.as_mut(), Box::pin(scheduler.run())).await;
            if let Dispatch::Batches(shared) = dispatch {
                let will_go_on = matches!(stop, Some(Stop::Interrupted | Stop::Budget(_)));
                let close = move || (shared.close(will_go_on), shared.progress());
                let closed;
                (closed, batches) = off_thread(close).await;
                stop = stop.or(closed.err().map(|error| Stop::Fatal(error.into())));
            }
        }
        let mut profiling = Profiling::default();
        if let Some(dataset) = self.profiled.filter(|it| stop.is_none() && it.has_rows()) {
            let stopping = async {
                beside(following, control.interrupted.cancelled()).await;
                executor.shutdown();
                std::future::pending().await
            };
            let work = Profiling::run(&pipeline.plan, dataset, &executor);
            profiling = beside(stopping, work).await;
        }
        let ending = stop.as_ref().map_or("complete", Into::into);
        telemetry
            .scheduler(SchedulerEventKind::SchedulerJobCompleted)
            .reason(ending)
            .emit();

        capacity::observe_requests(&mut capacity_plan, &executor, started);
        let aggregates = off_thread(|| recorder.finish()).await;
        let listed = aggregates
            .endpoints
            .iter()
            .filter(|it| !it.replicas.is_empty());
        capacity_plan.runtime_snapshot.replicas = listed
            .map(|it| (it.key.to_string(), it.replicas.clone()))
            .collect();
        Ok(Outcome {
            stop,
            usage: executor.usage(),
            column_tokens,
            costs: executor.cost_meter().costs(),
            batches,
            meter: executor.cost_meter().clone(),
            batched_aliases: (pipeline.plan.models.iter().map(|model| model.alias.clone()))
                .filter(|alias| executor.uses_batches(alias))
                .collect(),
            last_pass,
            value_bytes,
            profiles: profiling.profiles,
            profile_warnings: profiling.warnings,
            verdict: aggregates.verdict(Some(&capacity_plan)),
            aggregates,
            capacity_plan,
        })
    }
}

/// Waits for `work` while a `chore` goes on.
async fn beside<T>(chore: impl Future<Output = Infallible>, work: impl Future<Output = T>) -> T {
    tokio::select! {
        biased;
        result = work => result,
        never = chore => match never {},
    }
}

/// Gets all ready for the first row, unless the run must stop.
async fn start(
    pipeline: &Pipeline,
    executor: &Arc<ModelRequestExecutor>,
    rows: u64,
    journal: Option<(Journal, Sending)>,
) -> Result<Result<(Dispatch, Option<Courier>), Stop>, Error> {
    let plan = &pipeline.plan;
    // What is free to check comes first.
    if rows > 0 {
        start_columns(plan).await?;
    }
    let is_dry = (journal.as_ref()).is_some_and(|(_, sending)| sending.rehearsal.is_some());
    let check = async {
        if rows > 0 && !is_dry {
            check_models(plan, executor).await?;
        }
        let Some((journal, sending)) = journal else {
            return Ok((Dispatch::Direct, None));
        };
        (sending.arrange(plan, journal, executor, rows > 0).await).map_err(Stop::Fatal)
    };
    Ok(check.await)
}

async fn start_columns(plan: &Plan) -> Result<(), Error> {
    let columns = plan
        .nodes
        .iter()
        .enumerate()
        .map(|(index, node)| async move {
            node.generator
                .start()
                .await
                .map_err(|problem| plan.locate_column_problem(index, problem))
        });
    try_join_all(columns).await?;
    Ok(())
}

async fn check_models(plan: &Plan, executor: &ModelRequestExecutor) -> Result<(), Stop> {
    let waited = scheduler::no_progress_timeout(plan);
    let checks = plan.models.iter().map(|model| async move {
        let stalled = |_| Stop::NoProgress {
            waited,
            waited_for: format!("the health check of model `{}`", model.alias),
        };
        let check = tokio::time::timeout(waited, pipeline::check(executor, model))
            .await
            .map_err(stalled)?;
        check
            .result
            .transpose()
            .map_err(|failure| Stop::HealthCheck {
                alias: check.alias,
                failure,
            })
    });
    try_join_all(checks).await.map(drop)
}

/// The threads for local columns and plugins. On simulated time there are none, since the clock moves on whenever its own runtime is idle.
struct ComputeThreads(Option<Runtime>);

impl ComputeThreads {
    fn start(pipeline: &Pipeline, capacity: &Capacity) -> Result<Self, Error> {
        let build = || {
            let mut builder = Builder::new_multi_thread();
            builder
                .worker_threads(capacity.compute_threads)
                .thread_name("compute")
                .thread_stack_size(COMPUTE_STACK_BYTES)
                .enable_all()
                .build()
        };
        pipeline
            .overrides
            .simulated_cores
            .is_none()
            .then(build)
            .transpose()
            .map(Self)
            .map_err(Error::Threads)
    }

    fn handle(&self) -> Handle {
        self.0
            .as_ref()
            .map_or_else(Handle::current, |runtime| runtime.handle().clone())
    }
}

impl Drop for ComputeThreads {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
