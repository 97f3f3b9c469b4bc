//! The capacity plan: a report of a run's limits and peaks. No admission decision reads it.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use warpline_config::RequestAdmissionSettings;
use warpline_text::{excerpt, printable};

use crate::ReplicaTotals;

/// The plan. Its maps are keyed by a name, `provider/model`, or `provider/model/domain`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AsyncCapacityPlan {
    pub version: u32,
    pub configured: ConfiguredCapacity,
    pub runtime_snapshot: CapacitySnapshot,
    pub observed_maxima: ObservedMaxima,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prompt_advice: Vec<PromptAdvice>,
}

/// A prompt that has a value of each row's own before long text that rows share, so that no cache can hold that text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PromptAdvice {
    pub column: String,
    pub variable: String,
    /// The shared text after the variable, and all the text of the prompt whose size is known before the run.
    pub shared_tokens: u64,
    pub known_tokens: u64,
}

impl fmt::Display for PromptAdvice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "column `{}`: `{}` differs from row to row and comes before text that rows share, so no server can cache \
             that text; moving it behind that text would save reading about {} tokens a request, up to {}% of the prompt",
            excerpt(&self.column, 60),
            excerpt(&self.variable, 60),
            self.shared_tokens,
            self.shared_tokens.saturating_mul(100) / self.known_tokens.max(1),
        )
    }
}

impl AsyncCapacityPlan {
    pub const FILE: &str = "capacity_plan.json";
    pub const VERSION: u32 = 2;

    /// The plan of a run that has not started.
    pub fn new(configured: ConfiguredCapacity) -> Self {
        Self {
            version: Self::VERSION,
            configured,
            runtime_snapshot: CapacitySnapshot::default(),
            observed_maxima: ObservedMaxima::default(),
            prompt_advice: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConfiguredCapacity {
    pub buffer_size: CapacityValue<u64>,
    pub row_group_admission: RowGroupAdmission,
    pub task_admission_policy: CapacityValue<String>,
    pub submission_capacity: CapacityValue<u64>,
    pub task_resource_limits: BTreeMap<String, CapacityValue<u64>>,
    pub request_resources: CapacityValue<Vec<String>>,
    pub provider_model_static_caps: BTreeMap<String, CapacityValue<StaticCap>>,
    pub request_domain_initial_limits: BTreeMap<String, CapacityValue<u64>>,
    pub request_admission_algorithm: CapacityValue<String>,
    pub request_admission_config: CapacityValue<RequestAdmissionSettings>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RowGroupAdmission {
    /// `fixed` or `adaptive`.
    pub mode: CapacityValue<String>,
    pub initial_target: CapacityValue<u64>,
    pub max_concurrent_row_groups: CapacityValue<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StaticCap {
    pub cap: u32,
    /// The cap is the ceiling of `max_parallel_requests: auto`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_auto: bool,
    /// The replicas that share the cap at the start.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replicas: Vec<String>,
    /// Each alias of the endpoint, with the cap that it asked for.
    pub aliases: BTreeMap<String, u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CapacityValue<T> {
    pub value: Option<T>,
    pub source: CapacitySource,
    /// Where the value was looked for first, and not found.
    pub fallback_from: Option<CapacitySource>,
}

impl<T> CapacityValue<T> {
    pub fn new(value: T, source: CapacitySource) -> Self {
        Self {
            value: Some(value),
            source,
            fallback_from: None,
        }
    }

    #[must_use]
    pub fn falling_back_from(self, source: CapacitySource) -> Self {
        Self {
            fallback_from: Some(source),
            ..self
        }
    }

    fn line(&self, setting: impl Into<String>, show: impl FnOnce(&T) -> String) -> CapacityLine {
        CapacityLine {
            setting: setting.into(),
            value: self.value.as_ref().map(show).unwrap_or_default(),
            source: self.source,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CapacitySource {
    Default,
    RunConfig,
    DatasetBuilder,
    ModelMetadata,
    EngineInternalConfig,
    AdapterConfig,
    Environment,
    RuntimeSnapshot,
    BenchmarkOverride,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CapacitySnapshot {
    pub request_domains: BTreeMap<String, DomainCapacity>,
    pub provider_model_in_flight: BTreeMap<String, u64>,
    /// For each endpoint whose provider lists replicas.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub replicas: BTreeMap<String, Vec<ReplicaTotals>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DomainCapacity {
    pub current_limit: u32,
    pub effective_max: u32,
    /// The end of the domain's cooldown, in seconds since the run began.
    pub blocked_until: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObservedMaxima {
    pub row_groups_in_flight: u64,
    pub queued_tasks_by_group: BTreeMap<String, u64>,
    pub task_leases_by_resource: BTreeMap<String, u64>,
    pub request_waiters_by_resource: BTreeMap<String, u64>,
    pub request_in_flight_by_resource: BTreeMap<String, u64>,
    pub provider_model_in_flight: BTreeMap<String, u64>,
    pub request_domain_limits: BTreeMap<String, u64>,
}

/// One configured value, in words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CapacityLine {
    pub setting: String,
    pub value: String,
    pub source: CapacitySource,
}

impl ConfiguredCapacity {
    pub fn lines(&self) -> Vec<CapacityLine> {
        let each = |what: &str, values: &BTreeMap<String, CapacityValue<u64>>| -> Vec<_> {
            let line = |(key, value): (&String, &CapacityValue<u64>)| {
                value.line(format!("{what} {key}"), |amount| {
                    match key == "sandbox_memory" {
                        true => format!("{} MB", amount >> 20),
                        false => amount.to_string(),
                    }
                })
            };
            values.iter().map(line).collect()
        };
        let groups = &self.row_group_admission;
        let mut lines = vec![
            self.buffer_size.line("rows in a row group", u64::to_string),
            groups.mode.line("row-group admission", String::clone),
            groups
                .initial_target
                .line("row groups open at first", u64::to_string),
            groups
                .max_concurrent_row_groups
                .line("row groups open at most", u64::to_string),
            self.task_admission_policy
                .line("task admission", String::clone),
            self.submission_capacity.line("task slots", u64::to_string),
        ];
        lines.extend(each("task resource", &self.task_resource_limits));
        lines.extend(
            self.provider_model_static_caps
                .iter()
                .map(|(endpoint, cap)| {
                    cap.line(format!("cap of {endpoint}"), |cap| {
                        let aliases: Vec<_> = cap
                            .aliases
                            .iter()
                            .map(|(alias, raw)| format!("{alias}: {raw}"))
                            .collect();
                        let auto = if cap.is_auto { "auto, up to " } else { "" };
                        let replicas = match cap.replicas.len() {
                            0 => String::new(),
                            1 => " for 1 replica".into(),
                            count => format!(" for {count} replicas"),
                        };
                        format!("{auto}{}{replicas} ({})", cap.cap, aliases.join(", "))
                    })
                }),
        );
        lines.extend(each("first limit of", &self.request_domain_initial_limits));
        lines.push(
            self.request_admission_algorithm
                .line("request admission", String::clone),
        );
        lines.push(
            self.request_admission_config
                .line("request tuning", |settings| {
                    format!(
                        "×{} or less after timeouts, then +{} per {} replies; refused tries slow to one in {} s; {} s ramp",
                        settings.multiplicative_decrease_factor,
                        settings.additive_increase_step,
                        settings.successes_until_increase,
                        settings.cooldown_seconds,
                        settings.startup_ramp_seconds,
                    )
                }),
        );
        lines
    }
}

/// A table for a terminal, one value a line.
impl fmt::Display for ConfiguredCapacity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.lines();
        let width = lines
            .iter()
            .map(|line| line.setting.chars().count())
            .max()
            .unwrap_or(0)
            .min(60);
        lines.iter().try_for_each(
            |CapacityLine {
                 setting,
                 value,
                 source,
             }| {
                writeln!(
                    f,
                    "  {:width$}  {}  [{source}]",
                    printable(setting),
                    printable(value)
                )
            },
        )
    }
}
