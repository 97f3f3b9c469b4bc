//! The totals that every run keeps, in a size that does not depend on its length.

mod aggregator;
mod constraint;
mod pressure;
mod replicas;
mod timeline;

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use warpline_core::ProviderModelKey;
use warpline_text::excerpt;

pub(crate) use aggregator::Aggregator;
pub use constraint::Constraint;
pub use replicas::ReplicaTotals;
pub use timeline::{EndpointStep, Step, Timeline};

use crate::{Costs, Waits};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunAggregates {
    pub version: u32,
    pub run_id: String,
    /// False while the run goes on, and after it was killed.
    pub finished: bool,
    pub traced: bool,
    pub seconds: f64,
    pub rows_written: u64,
    /// Seconds for which each constraint was the one that held the run back.
    pub constraints: BTreeMap<Constraint, f64>,
    pub columns: Vec<ColumnTotals>,
    pub endpoints: Vec<EndpointTotals>,
    #[serde(default)]
    pub cost: Costs,
    pub timeline: Timeline,
    pub scheduler_events: u64,
    pub request_events: u64,
    pub lost_events: Vec<LostEvents>,
    #[serde(skip)]
    pub(crate) save_error: Option<String>,
}

impl RunAggregates {
    pub const FILE: &str = "telemetry.json";
    pub const VERSION: u32 = 1;

    /// Warnings about events that were lost and totals that could not be saved, a line each.
    pub fn warnings(&self) -> Vec<String> {
        let lost = self
            .lost_events
            .iter()
            .map(|LostEvents { sink, count, cause }| {
                format!(
                    "{} lost {count} events: {}",
                    excerpt(sink, 100),
                    excerpt(cause, 200)
                )
            });
        let unsaved = self.save_error.iter().map(|error| {
            format!(
                "{} could not be saved, so `warpline explain` cannot read this run: {error}",
                Self::FILE
            )
        });
        lost.chain(unsaved).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ColumnTotals {
    pub name: String,
    pub calls_models: bool,
    /// How many times its tasks ran, so a retried task counts again.
    pub tasks: u64,
    pub task_retries: u64,
    pub requests: u64,
    /// How many rows it dropped, by the kind of failure.
    pub dropped_rows: BTreeMap<Cow<'static, str>, u64>,
    /// The waits, summed over its tasks.
    pub waits: Waits,
    /// See [`TaskTimeline::own_work`](crate::TaskTimeline::own_work).
    pub own_work: f64,
    /// Seconds of the run in which it waited for a remote validator, a tool or a plugin's host.
    #[serde(default)]
    pub service_seconds: f64,
    /// The part of `service_seconds` in which the server's latest attempt had failed or been refused.
    #[serde(default)]
    pub service_failing_seconds: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EndpointTotals {
    #[serde(flatten)]
    pub key: ProviderModelKey,
    pub cap: u32,
    #[serde(flatten)]
    pub traffic: Traffic,
    /// Empty unless its provider lists replicas.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replicas: Vec<ReplicaTotals>,
}

/// What went to one endpoint, and what held it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Traffic {
    pub requests: u64,
    /// Successful requests, not counting health checks and probes.
    pub successes: u64,
    pub refusals: u64,
    /// Errors and timeouts of the provider's.
    pub failures: u64,
    /// The failures that were timeouts.
    #[serde(default)]
    pub timeouts: u64,
    /// The total time that the timed-out requests took.
    #[serde(default)]
    pub timeout_seconds: f64,
    /// The time in flight of requests that the run left unanswered.
    #[serde(default)]
    pub abandoned_seconds: f64,
    pub retries: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The part of `input_tokens` that came from a cache. `None` if no reply said.
    #[serde(default)]
    pub cached_tokens: Option<u64>,
    pub most_in_flight: u32,
    /// Requests in flight, integrated over time.
    pub request_seconds: f64,
    /// The time that successful requests took.
    pub success_seconds: f64,
    /// Seconds at the static cap, with more asked of it.
    pub at_cap_seconds: f64,
    /// Seconds at an adaptive limit below the cap, with more asked of it.
    pub at_limit_seconds: f64,
    /// The part of `at_limit_seconds` in which that limit kept the servers' own queues short.
    #[serde(default)]
    pub servers_full_seconds: f64,
    /// The adaptive limit, integrated over `at_limit_seconds`.
    pub binding_limit_seconds: f64,
    /// Seconds in which work waited because requests were paced to a rate.
    pub at_rate_seconds: f64,
    /// Seconds in which work waited for a pause to end, or the endpoint was down.
    pub cooldown_seconds: f64,
    /// How many pauses there were. Those with no success between them count as one.
    pub cooldowns: u64,
    /// Seconds for which the endpoint was down.
    #[serde(default)]
    pub outage_seconds: f64,
}

impl Traffic {
    pub(crate) fn full_seconds(&self) -> f64 {
        self.at_cap_seconds + self.at_limit_seconds + self.at_rate_seconds
    }

    pub fn mean_latency(&self) -> Option<f64> {
        (self.successes > 0).then(|| self.success_seconds / self.successes as f64)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LostEvents {
    pub sink: String,
    pub count: u64,
    pub cause: String,
}
