use std::cmp::Ordering;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use chrono::NaiveDate;
use futures::FutureExt;
use serde_json::{Map, json};
use warpline_core::{BoxFuture, Failure};
use warpline_plan::JobError;
use warpline_providers::Budget;
use warpline_store::{
    Dataset, DatasetSpec, Ending, JobIdentity, Resume, Shard, StoredStep, Summary,
};
use warpline_telemetry::AsyncCapacityPlan;

use warpline_gateway::{Rehearsal, blocking};

use crate::control::Control;
use crate::error::Error;
use crate::execution::Execution;
use crate::outcome::Outcome;
use crate::pipeline::Pipeline;
use crate::scheduler::{self, RowsToMake};
use crate::segment::{RowGroup, RowSink, Segment};
use crate::sending::Sending;
use crate::threads::off_thread;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CreateOptions {
    /// Of the whole job, where this run is one shard of it. In a job with steps, these are the roots.
    pub rows: u64,
    pub artifact_path: PathBuf,
    pub name: String,
    pub resume: Resume,
    /// Drawn, and recorded, unless set.
    pub seed: Option<u64>,
    /// Stands in for today. Shards that may start on different days need the same one.
    pub date: Option<NaiveDate>,
    pub shard: Option<Shard>,
    /// How many runs use the same endpoints at once. Every cap and rate is divided by it.
    pub endpoint_share: NonZeroU32,
    /// Draw each root again until it yields a row, or [`Self::MOST_DRAWS`] of its draws in a row have failed.
    pub exact: bool,
    /// Samplers that keep their first value through those draws.
    pub hold: Vec<String>,
    pub budget: Budget,
    /// Send requests through their providers' batch routes, except for a model with `batch: false`.
    pub batch: bool,
    /// Write `events.jsonl`.
    pub trace: bool,
    /// Gets the path of each batch file, as soon as it is written.
    pub batch_listener: Option<mpsc::Sender<PathBuf>>,
}

impl CreateOptions {
    pub const MOST_DRAWS: u32 = scheduler::MOST_FAILED_DRAWS;

    pub fn new(rows: u64, artifact_path: impl Into<PathBuf>) -> Self {
        Self {
            rows,
            artifact_path: artifact_path.into(),
            name: "dataset".into(),
            resume: Resume::Never,
            seed: None,
            date: None,
            shard: None,
            endpoint_share: NonZeroU32::MIN,
            exact: false,
            hold: Vec::new(),
            budget: Budget::default(),
            batch: false,
            trace: false,
            batch_listener: None,
        }
    }
}

/// A dataset that is locked and ready, with no request sent yet.
pub struct Run<'a> {
    pub(crate) pipeline: &'a Pipeline,
    pub(crate) dataset: Arc<Dataset>,
    pub(crate) options: CreateOptions,
    held_nodes: Vec<bool>,
    is_profiled: bool,
    pub(crate) notices: Vec<String>,
}

/// A run is a success only if `outcome.stop` is `None`, `summary.is_short` is false and it has rows.
#[derive(Debug)]
#[non_exhaustive]
pub struct Created {
    pub summary: Summary,
    pub outcome: Outcome,
}

impl Pipeline {
    /// Refuses options that do not fit the job, as [`create`](Self::create) would.
    pub fn check_options(&self, options: &CreateOptions) -> Result<(), JobError> {
        self.plan.held_nodes(&options.hold)?;
        (options.budget.max_cost.iter()).try_for_each(|_| self.plan.check_priced())?;
        (options.shard.iter()).try_for_each(|_| self.plan.check_shardable(options.exact))
    }

    /// Makes or reopens the dataset's folder.
    pub fn create(&self, mut options: CreateOptions) -> Result<Run<'_>, Error> {
        let plan = &self.plan;
        self.check_options(&options)?;
        let mut held_nodes = plan.held_nodes(&options.hold)?;
        let mut fingerprints = Vec::from_iter(
            plan.nodes
                .iter()
                .map(|node| (node.name.clone(), node.fingerprint.clone())),
        );
        // These flags decide which rows such a job has, so a change to them is an edit.
        if options.exact && (plan.has_steps() || !options.hold.is_empty()) {
            fingerprints.push(("--exact".into(), String::new()));
            let most_draws = plan.run_config.max_draws_per_root.to_string();
            fingerprints.push(("max_draws_per_root".into(), most_draws));
            let held = plan
                .nodes
                .iter()
                .zip(&held_nodes)
                .filter(|(_, is_held)| **is_held);
            fingerprints
                .extend(held.map(|(node, _)| (format!("--hold {}", node.name), String::new())));
        }
        plan.hold_whole_seed(options.rows, &mut held_nodes);
        let steps = self.steps().iter().map(|step| StoredStep {
            kind: step.kind,
            comparison: step.comparison,
        });
        let mut dataset = Dataset::open(DatasetSpec {
            artifact_path: options.artifact_path.clone(),
            name: options.name.clone(),
            resume: options.resume,
            rows: options.rows,
            shard: options.shard,
            seed: options.seed,
            date: options.date,
            buffer_size: self.capacity.buffer_size,
            max_lost_share: plan.run_config.max_lost_share,
            takes_whole_seed: self.seed_records() == Some(options.rows),
            job: JobIdentity {
                columns: plan.columns.clone(),
                column_fingerprints: fingerprints.into_iter().collect(),
                steps: steps.collect(),
                provider_fingerprints: plan.provider_fingerprints(),
                config_hash: plan.config_hash.clone(),
                seed_fingerprint: plan.seed_fingerprint.clone(),
                preserve_dropped_columns: plan.run_config.preserve_dropped_columns,
            },
            builder_config: plan.builder_config.clone(),
        })?;
        options.trace |= plan.run_config.write_scheduler_events || plan.run_config.async_trace;
        dataset.announce_batches(options.batch_listener.take());
        dataset.make_way_for_run_records(options.trace)?;
        let has_profiles = !plan.judges.is_empty();
        let is_profiled = has_profiles && options.shard.is_none() && !dataset.is_left_alone();
        dataset.retire_profiles(is_profiled)?;
        let shard_notice = (has_profiles && options.shard.is_some()).then(|| {
            "a shard writes no profiles.json; resume the merged dataset to get one".to_owned()
        });
        let seed_use = plan
            .seed_records
            .and_then(|records| seed_use(options.rows, records.count));
        Ok(Run {
            notices: seed_use
                .into_iter()
                .chain(dataset.notices().iter().cloned())
                .chain(shard_notice)
                .collect(),
            held_nodes,
            is_profiled,
            pipeline: self,
            dataset: dataset.into(),
            options,
        })
    }
}

/// What to say where the roots do not take each of the seed's records once.
fn seed_use(roots: u64, records: u64) -> Option<String> {
    let used = match roots.cmp(&records) {
        Ordering::Less => format!("uses only {roots} of the seed's {records} records"),
        Ordering::Equal => return None,
        Ordering::Greater if records == 1 => "repeats the seed's one record".into(),
        Ordering::Greater => format!("repeats the seed's {records} records"),
    };
    Some(format!("`-n {roots}` {used}; `-n all` takes each once"))
}

impl<'a> Run<'a> {
    /// It gains a timestamp where the name asked for is taken.
    pub fn name(&self) -> &str {
        self.dataset.name()
    }

    pub fn seed(&self) -> u64 {
        self.dataset.run_info().seed
    }

    /// Where the run writes. For a dataset that is rebuilt, that is a hidden folder until it is finished.
    pub fn folder(&self) -> &Path {
        self.dataset.folder()
    }

    /// Whether it takes up a dataset that was there.
    pub fn is_resumed(&self) -> bool {
        self.dataset.is_resumed()
    }

    /// How the seed is used, what a resumed run will reuse, and anything that it found damaged.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// With a `rehearsal`, the run sends nothing.
    pub(crate) fn execution<'b>(
        &self,
        control: &'b Control,
        rehearsal: Option<Arc<Rehearsal>>,
    ) -> Execution<'b>
    where
        'a: 'b,
    {
        let (dataset, options) = (self.dataset.clone(), &self.options);
        let numbers = dataset.row_numbers();
        // An answer may move only once its own row has run, so then the kept rows are replayed too.
        let replays_kept = dataset.journal().moves_answers();
        let source = dataset.clone();
        let groups = (0..dataset.group_count()).filter_map(move |index| {
            let group = RowGroup {
                index,
                numbers: source.group_rows(index),
                is_written: false,
            };
            (replays_kept || !source.is_kept(index)).then_some(group)
        });
        let count = numbers.end
            - numbers.start
            - if replays_kept {
                0
            } else {
                dataset.kept_roots()
            };
        // Resuming a finished dataset must not replace the record of the run that made it.
        let is_recorded = count > 0 || dataset.kept_roots() == 0;
        let sending = Sending {
            outbox: dataset.outbox(),
            uses_batches: options.batch,
            rehearsal,
        };
        Execution {
            pipeline: self.pipeline,
            control,
            rows: RowsToMake {
                run: dataset.run_info().into(),
                groups: Box::new(groups),
                count,
                end: numbers.end,
                held_nodes: self.held_nodes.clone(),
                is_shard: options.shard.is_some(),
                scratch_folder: dataset.folder().into(),
            },
            replaces_dropped: options.exact || dataset.has_replacements(),
            journal: Some((dataset.journal(), sending)),
            sink: dataset.clone(),
            profiled: self.is_profiled.then(|| dataset.clone()),
            budget: options.budget,
            endpoint_share: options.endpoint_share,
            telemetry_folder: is_recorded.then(|| dataset.folder().to_owned()),
            trace: options.trace,
        }
    }

    pub async fn execute(self, control: &Control) -> Result<Created, Error> {
        let (execution, dataset) = (self.execution(control, None), self.dataset);
        let is_recorded = execution.telemetry_folder.is_some();
        let write_plan = |plan: &AsyncCapacityPlan| {
            if is_recorded {
                dataset.write_json(AsyncCapacityPlan::FILE, plan)?;
            }
            Ok(())
        };
        let mut outcome = execution.run(write_plan).await?;

        // The dataset is closed even where the plan cannot be written, so that the journal is flushed.
        let plan_written = write_plan(&outcome.capacity_plan);
        let ending = outcome
            .stop
            .as_ref()
            .map_or(Ending::Complete, |stop| Ending::Stopped(stop.to_string()));
        let extra = Map::from_iter([
            ("model_usage".to_owned(), json!(outcome.usage)),
            ("column_tokens".to_owned(), json!(outcome.column_tokens)),
            ("cost".to_owned(), json!(outcome.costs)),
        ]);
        let mut summary = off_thread(move || dataset.finish(ending, extra)).await?;
        summary.notices.append(&mut outcome.profile_warnings);
        plan_written.map(|()| Created { summary, outcome })
    }
}

impl RowSink for Dataset {
    fn write(self: Arc<Self>, segment: Segment) -> BoxFuture<'static, Result<(), Failure>> {
        let write = move || {
            let (first, finished) = (segment.numbers.start, segment.finished_rows());
            match segment.goes_ahead() {
                true => self.stash_rows(first, finished),
                false => self.write_rows(first, &segment.ends, finished),
            }
            .map_err(Failure::from)
        };
        blocking(write).boxed()
    }

    fn withdraw(&self, row_group: u64) {
        self.withdraw_group(row_group);
    }
}
