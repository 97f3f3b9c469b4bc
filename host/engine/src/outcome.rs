use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use warpline_batches::BatchProgress;
use warpline_core::Failure;
use warpline_providers::{CostMeter, EndpointUsage};
use warpline_store::ColumnProfile;
use warpline_telemetry::{AsyncCapacityPlan, Costs, RunAggregates, Verdict};

use crate::tokens::ColumnTokens;

/// How a run went.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// `None` where every row was either made or dropped.
    pub stop: Option<Stop>,
    pub usage: Vec<EndpointUsage>,
    /// By column, for those whose providers counted any.
    pub column_tokens: BTreeMap<String, ColumnTokens>,
    pub costs: Costs,
    /// What a stopped run has left with its providers.
    pub batches: BatchProgress,
    /// For each of the job's `profilers`, one for each judge. Empty unless a whole dataset has its rows.
    pub profiles: Vec<ColumnProfile>,
    /// What the profilers could not do, until it joins the summary's notices.
    pub(crate) profile_warnings: Vec<String>,
    /// What held the run back.
    pub verdict: Verdict,
    pub aggregates: RunAggregates,
    pub capacity_plan: AsyncCapacityPlan,
    pub(crate) meter: Arc<CostMeter>,
    /// The aliases whose requests went in batches, or would have.
    pub(crate) batched_aliases: Vec<String>,
    /// By column.
    pub(crate) last_pass: Vec<CellCounts>,
    /// In a dry run, by position in the plan's columns: the mean size as text of the values that it made.
    pub(crate) value_bytes: Vec<Option<f64>>,
}

impl Outcome {
    /// What the columns' requests would have cost in batches. `None` unless every such price is known.
    pub fn cost_in_batches(&self) -> Option<f64> {
        self.meter.cost_in_batches()
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CellCounts {
    pub(crate) done: u64,
    pub(crate) parked: u64,
}

impl CellCounts {
    pub(crate) fn add(&mut self, other: Self) {
        self.done += other.done;
        self.parked += other.parked;
    }
}

/// Why a run ended before its last row. A stopped run can be resumed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    #[error("interrupted")]
    Interrupted,
    #[error("{0}")]
    Budget(Failure),
    #[error("the health check of model `{alias}` failed: {failure}")]
    HealthCheck { alias: String, failure: Failure },
    /// A bad key, spent quota, an unknown model or a full disk.
    #[error("{0}")]
    Fatal(Failure),
    #[error(
        "{failed} of {started} started cells failed, the last in column `{column}`: {failure}. \
         Mend that, or set `disable_early_shutdown: true` in the run configuration"
    )]
    EarlyShutdown {
        failed: u64,
        started: u64,
        column: String,
        failure: Failure,
    },
    #[error(
        "nothing finished for {} s, waiting for {waited_for}. Try again later, or raise \
         `no_progress_timeout_seconds` in the run configuration", waited.as_secs()
    )]
    NoProgress {
        waited: Duration,
        waited_for: String,
    },
    /// Between two passes, where going on would pay for the same again.
    #[error(
        "{unusable} of {answered} replies for column `{column}` were of no use, the last because {failure}. \
         Mend that, or set `disable_early_shutdown: true` in the run configuration to have them tried again"
    )]
    #[strum(serialize = "early_shutdown")]
    UnusableReplies {
        unusable: u64,
        answered: u64,
        column: String,
        failure: Failure,
    },
    /// Under `--exact`.
    #[error(
        "step {step} has filtered {draws} new draws in a row, so `--exact` cannot expect to fill the \
         dataset. Loosen that step, give the rows more variety, or leave out `--exact`; \
         `-r if_possible` then reuses the answers"
    )]
    Hopeless { step: usize, draws: u32 },
}
