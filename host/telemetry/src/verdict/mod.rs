mod faults;
mod wording;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::{AsyncCapacityPlan, Constraint, EndpointTotals, RunAggregates};

/// The layer that held a run back. Each also names one of the seven waits.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum LimitedBy {
    /// Endpoints have room, but their inputs come from slower local work.
    Dependency,
    /// There is capacity, but a fair share or borrow debt withholds it.
    ReadyQueue,
    /// Task slots, sandbox memory or the row window are full, or local CPU in a job with no model.
    SchedulerAdmission,
    /// An endpoint is at its cap, limit or rate, with work waiting.
    RequestAdmission,
    /// An endpoint is paused or down, or failed work waits to be tried again.
    ProviderCooldown,
    /// There is spare capacity and nothing waits: the time is the model's own.
    ProviderExecution,
    /// Finished rows wait to be written.
    Completion,
}

impl LimitedBy {
    pub const ALL: &[Self] = Self::VARIANTS;

    /// What people read in the place of its name.
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Dependency => "local work",
            Self::ReadyQueue => "fair shares",
            Self::SchedulerAdmission => "local capacity",
            Self::RequestAdmission => "caps and rates",
            Self::ProviderCooldown => "pauses and retries",
            Self::ProviderExecution => "the model's speed",
            Self::Completion => "writing to disk",
        }
    }
}

/// What held a run back, and what to do about it. It displays as one line.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    pub limited_by: LimitedBy,
    /// The part of the run, from 0 to 1, for which each layer held it back.
    pub shares: BTreeMap<LimitedBy, f64>,
    /// What completes "Limited by" for people, such as "your cap of 4".
    pub limit: String,
    pub cause: String,
    /// Empty where there is under a second to gain.
    pub advice: String,
    /// The key of the job file or run configuration to change, where one would help.
    pub setting: Option<&'static str>,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Limited by {}: {}.", self.limit, self.cause)?;
        match self.advice.as_str() {
            "" => Ok(()),
            advice => write!(f, " {advice}."),
        }
    }
}

impl RunAggregates {
    /// Works out the run's verdict. With a `plan`, the advice names aliases and current values.
    pub fn verdict(&self, plan: Option<&AsyncCapacityPlan>) -> Verdict {
        let mut shares: BTreeMap<_, _> = LimitedBy::ALL.iter().map(|&layer| (layer, 0.0)).collect();
        let parts = self.parts();
        for &(layer, _, seconds) in &parts {
            *shares.entry(layer).or_default() += self.share(seconds);
        }
        let longest = parts.iter().max_by(|a, b| {
            shares[&a.0]
                .total_cmp(&shares[&b.0])
                .then(a.2.total_cmp(&b.2))
        });
        let (limited_by, constraint, seconds) = longest.copied().unwrap_or_else(|| {
            let constraint = if self.has_models() {
                Constraint::ModelTime
            } else {
                Constraint::LocalWork
            };
            (self.layer_of(constraint), constraint, 0.0)
        });
        let finding = wording::Finding {
            run: self,
            plan,
            limited_by,
            seconds,
        };
        let wording::Words {
            limit,
            mut cause,
            mut advice,
            mut setting,
        } = finding.with_faults(constraint);
        cause.extend(finding.set_aside());
        if self.seconds < 1.0 {
            (advice, setting) = (String::new(), None);
        }
        Verdict {
            limited_by,
            shares,
            limit,
            cause,
            advice,
            setting,
        }
    }

    /// The layer that a constraint counts toward. `parts` moves an endpoint's pauses to another.
    pub fn layer_of(&self, constraint: Constraint) -> LimitedBy {
        match constraint {
            Constraint::Endpoint => LimitedBy::RequestAdmission,
            Constraint::LocalWork | Constraint::LocalWorkers if self.has_models() => {
                LimitedBy::Dependency
            }
            Constraint::LocalWork
            | Constraint::LocalWorkers
            | Constraint::SandboxMemory
            | Constraint::TaskSlots
            | Constraint::RowWindow => LimitedBy::SchedulerAdmission,
            Constraint::FairShare | Constraint::BorrowDebt => LimitedBy::ReadyQueue,
            Constraint::Writing => LimitedBy::Completion,
            Constraint::RetryDelay => LimitedBy::ProviderCooldown,
            Constraint::ModelTime | Constraint::ProviderBatches => LimitedBy::ProviderExecution,
        }
    }

    /// `seconds` as a part of the run, from 0 to 1.
    pub fn share(&self, seconds: f64) -> f64 {
        if self.seconds > 0.0 {
            (seconds / self.seconds).min(1.0)
        } else {
            0.0
        }
    }

    /// Seconds by layer and constraint. Endpoint time is split into paused and full in the ratio of the
    /// endpoint that held work longest: a pause of another, which caught up, cost nothing.
    fn parts(&self) -> Vec<(LimitedBy, Constraint, f64)> {
        let paused_part =
            self.tightest_endpoint()
                .map_or(0.0, |EndpointTotals { traffic, .. }| {
                    traffic.cooldown_seconds
                        / (traffic.cooldown_seconds + traffic.full_seconds()).max(f64::MIN_POSITIVE)
                });
        let mut parts = Vec::new();
        for (&constraint, &seconds) in &self.constraints {
            let paused = if constraint == Constraint::Endpoint {
                seconds * paused_part
            } else {
                0.0
            };
            parts.push((LimitedBy::ProviderCooldown, constraint, paused));
            parts.push((self.layer_of(constraint), constraint, seconds - paused));
        }
        parts.retain(|&(.., seconds)| seconds > 0.0);
        parts
    }

    fn tightest_endpoint(&self) -> Option<&EndpointTotals> {
        largest(&self.endpoints, |endpoint| {
            endpoint.traffic.full_seconds() + endpoint.traffic.cooldown_seconds
        })
    }

    fn has_models(&self) -> bool {
        self.columns.iter().any(|column| column.calls_models)
    }
}

fn largest<'a, T>(
    items: impl IntoIterator<Item = &'a T>,
    size: impl Fn(&T) -> f64,
) -> Option<&'a T> {
    items.into_iter().max_by(|a, b| size(a).total_cmp(&size(b)))
}
