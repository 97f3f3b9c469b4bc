//! Puts a verdict's cause and advice into words.

use warpline_text::excerpt;

use super::{LimitedBy, largest};
use crate::{
    AsyncCapacityPlan, CapacitySource, ConfiguredCapacity, Constraint, EndpointTotals,
    RunAggregates,
};

const SEE_FAILURES: &str = "Look at the failures in the log and at the provider's health";
const ACCEPTED: &str = "what the provider accepts";
const LOCAL_WORK: &str = "local work";

pub(super) struct Finding<'a> {
    pub run: &'a RunAggregates,
    pub plan: Option<&'a AsyncCapacityPlan>,
    pub limited_by: LimitedBy,
    pub seconds: f64,
}

pub(super) struct Words {
    pub limit: String,
    pub cause: String,
    pub advice: String,
    pub setting: Option<&'static str>,
}

impl Words {
    pub(super) fn new(limit: &str, cause: String, advice: &str) -> Self {
        Self {
            limit: limit.into(),
            cause,
            advice: advice.into(),
            setting: None,
        }
    }

    /// The same, where the advice is to change this setting.
    pub(super) fn about(self, setting: &'static str) -> Self {
        let setting = Some(setting);
        Self { setting, ..self }
    }

    fn raise(
        limit: &str,
        cause: String,
        setting: &'static str,
        now: Option<u64>,
        rest: &str,
    ) -> Self {
        let now = now.map(|now| format!(" (now {now})")).unwrap_or_default();
        let advice = format!("Raise `{setting}`{now} in the run configuration{rest}");
        Self::new(limit, cause, &advice).about(setting)
    }
}

impl Finding<'_> {
    pub(super) fn words(&self, constraint: Constraint) -> Words {
        let part = self.part(self.seconds);
        let slots = self
            .configured()
            .and_then(|configured| configured.submission_capacity.value);
        match constraint {
            Constraint::Endpoint => match self.run.tightest_endpoint() {
                Some(endpoint) if self.limited_by == LimitedBy::ProviderCooldown => {
                    self.paused(endpoint)
                }
                Some(endpoint) => self.full(endpoint),
                None => self.model_time(),
            },
            Constraint::SandboxMemory => Words::raise(
                "your limit on plugins' memory",
                format!("plugin tasks waited for sandbox memory for {part}"),
                "sandbox_memory_mb",
                None,
                "",
            ),
            Constraint::TaskSlots => Words::raise(
                "your limit on tasks at once",
                format!("every task slot was taken for {part}"),
                "max_in_flight_tasks",
                slots,
                "",
            ),
            Constraint::FairShare | Constraint::BorrowDebt => {
                let rule = if constraint == Constraint::FairShare {
                    "to their column's fair share"
                } else {
                    "back, since their column had borrowed slots,"
                };
                let cause = format!("ready tasks were held {rule} for {part}, with capacity free");
                Words::raise(
                    "the sharing of task slots between columns",
                    cause,
                    "max_in_flight_tasks",
                    slots,
                    ", which widens every share",
                )
            }
            Constraint::RowWindow => Words::raise(
                "your limit on unfinished rows",
                format!("no further rows could be started for {part}, with capacity free"),
                "max_concurrent_row_groups",
                self.open_row_groups(),
                ", or `buffer_size`",
            ),
            Constraint::LocalWork | Constraint::LocalWorkers => self.local(constraint),
            Constraint::Writing => Words::raise(
                "writing to disk",
                format!("finished rows waited to be written for {part}"),
                "buffer_size",
                self.configured()
                    .and_then(|configured| configured.buffer_size.value),
                " if row groups are small, or put `--artifact-path` on a faster disk",
            ),
            Constraint::RetryDelay => Words::new(
                "retries",
                format!("work waited to be tried again after failures for {part}"),
                SEE_FAILURES,
            ),
            Constraint::ModelTime => self.model_time(),
            Constraint::ProviderBatches => Words::new(
                "the provider's batches",
                format!("the provider worked on batches for {part}"),
                "That wait is the cost of the lower price; requests outside batches finish sooner",
            ),
        }
    }

    fn full(&self, endpoint: &EndpointTotals) -> Words {
        let (name, traffic) = (name(endpoint), &endpoint.traffic);
        let refused = match traffic.refusals {
            0 => "never refused a call".into(),
            refusals => format!("refused {refusals} of {} calls", traffic.requests),
        };
        let spread = "Ask the provider for more capacity, or move some columns to another model";
        if traffic.at_rate_seconds > traffic.at_cap_seconds.max(traffic.at_limit_seconds) {
            let part = self.part(traffic.at_rate_seconds);
            return Words::new(
                "a rate limit",
                format!("{name} was paced to its rate limit for {part} and {refused}"),
                spread,
            );
        }
        if traffic.at_limit_seconds > traffic.at_cap_seconds {
            let cause = format!(
                "{name} was held to about {:.0} requests at once, under its cap of {}, for {} and {refused}",
                traffic.binding_limit_seconds / traffic.at_limit_seconds,
                endpoint.cap,
                self.part(traffic.at_limit_seconds),
            );
            if traffic.refusals == 0
                && traffic.servers_full_seconds > traffic.at_limit_seconds / 2.0
            {
                let cause = format!(
                    "{name} had all that its servers can work on, about {:.0} requests with those next in line, for {}",
                    traffic.binding_limit_seconds / traffic.at_limit_seconds,
                    self.part(traffic.at_limit_seconds),
                );
                let advice = "More requests would only queue: add a replica, or shorten the prompts or the replies";
                return Words::new("your servers' capacity", cause, advice);
            }
            if traffic.refusals == 0 && traffic.failures == 0 {
                let advice = "Shorten `startup_ramp_seconds` under `request_admission` in the run configuration";
                return Words::new("your slow start", cause, advice).about("startup_ramp_seconds");
            }
            return Words::new(ACCEPTED, cause, spread);
        }
        let unrefused = traffic.requests.saturating_sub(traffic.refusals);
        if traffic.successes < unrefused.div_ceil(2) {
            let cause = format!(
                "{name} sat at its cap of {} for {}, but answered only {} of {} calls",
                endpoint.cap,
                self.part(traffic.at_cap_seconds),
                traffic.successes,
                traffic.requests,
            );
            return Words::new("failed calls", cause, SEE_FAILURES);
        }
        // The provider's own limit is then close to the cap, and a higher cap would only add refusals.
        if traffic.refusals * 10 > traffic.requests {
            let cause = format!("{name} sat at its cap of {}, but {refused}", endpoint.cap);
            return Words::new(ACCEPTED, cause, spread);
        }
        let proviso = if traffic.refusals == 0 {
            ""
        } else {
            ", if the provider allows more"
        };
        let part = self.part(traffic.at_cap_seconds);
        let aliases = self.aliases_at_cap(endpoint);
        Words::new(
            &format!("your cap of {}", endpoint.cap),
            format!("{name} sat at that cap for {part} and {refused}"),
            &format!("Raise `max_parallel_requests`{aliases}{proviso}"),
        )
        .about("max_parallel_requests")
    }

    fn paused(&self, endpoint: &EndpointTotals) -> Words {
        let traffic = &endpoint.traffic;
        let cause = format!(
            "{} was paused for {}, after {} refused and {} failed calls of {}",
            name(endpoint),
            self.part(traffic.cooldown_seconds),
            traffic.refusals,
            traffic.failures,
            traffic.requests,
        );
        let limit = "the provider's pauses";
        // Fewer requests at once avoid repeated refusals, but do nothing for an outage.
        if traffic.cooldowns < 3 || traffic.failures > traffic.refusals || endpoint.cap == 1 {
            return Words::new(
                limit,
                cause,
                "Check the provider's health and quota, or move some columns to another model",
            );
        }
        let advice = format!(
            "Lower `max_parallel_requests` (now {}) so that fewer calls are refused, or ask the provider for a higher rate limit",
            endpoint.cap,
        );
        Words::new(limit, cause, &advice).about("max_parallel_requests")
    }

    fn local(&self, constraint: Constraint) -> Words {
        // A model column's own time is summed over many tasks at once, so a local column that was
        // busy for much of the time in question is the likelier cause.
        let busy = self
            .run
            .columns
            .iter()
            .filter(|column| !column.calls_models && column.own_work >= self.seconds / 4.0);
        let slowest = largest(busy, |column| column.own_work)
            .or_else(|| largest(&self.run.columns, |column| column.own_work));
        let mostly = slowest
            .map(|column| format!(", mostly in `{}`,", excerpt(&column.name, 60)))
            .unwrap_or_default();
        let part = self.part(self.seconds);
        let between_calls = slowest.is_some_and(|column| column.calls_models);
        let work = if between_calls {
            "work between calls"
        } else {
            "local work"
        };
        let cause = match self.limited_by {
            LimitedBy::Dependency => {
                format!("the models had room while {work}{mostly} ran for {part}")
            }
            _ => format!("{work}{mostly} took {part}"),
        };
        if self.seconds < 1.0 {
            return Words::new(LOCAL_WORK, cause, "");
        }
        let setting = "non_inference_max_parallel_workers";
        if constraint == Constraint::LocalWorkers {
            let workers = self
                .configured()
                .and_then(|configured| configured.task_resource_limits.get("local"));
            if let Some(stated) =
                workers.filter(|workers| workers.source == CapacitySource::RunConfig)
            {
                return Words::raise(
                    "your limit on local workers",
                    cause,
                    setting,
                    stated.value,
                    ", or make that column cheaper",
                );
            }
        }
        // Smaller row groups would spread nothing where tasks are single rows, as a Python function's are.
        let is_by_cell = slowest.is_some_and(|column| {
            !column.calls_models && (1..=column.tasks).contains(&self.run.rows_written)
        });
        if constraint == Constraint::LocalWorkers || is_by_cell {
            // The default already keeps every core busy.
            let advice = format!(
                "Make that column cheaper or use more cores; if it mostly waits, raise `{setting}`"
            );
            return Words::new(LOCAL_WORK, cause, &advice).about(setting);
        }
        if between_calls {
            // Its tasks are single rows, so smaller row groups would spread nothing.
            return Words::new(
                LOCAL_WORK,
                cause,
                "Make that column's templates, tools or plugin quicker, or spread the job over shards",
            );
        }
        let advice = "Make that column cheaper, or lower `buffer_size` and raise `max_concurrent_row_groups` so that more workers share it";
        Words::new(LOCAL_WORK, cause, advice).about("buffer_size")
    }

    fn model_time(&self) -> Words {
        let slowest = largest(&self.run.endpoints, |endpoint| {
            endpoint.traffic.request_seconds
        });
        let Some((endpoint, latency)) =
            slowest.and_then(|endpoint| Some((endpoint, endpoint.traffic.mean_latency()?)))
        else {
            return Words::new(
                "the lack of any answer",
                "nothing waited, and no model answered".into(),
                "No capacity setting would help",
            );
        };
        Words::new(
            "the model's speed",
            format!(
                "no work had to wait during {}, and {} took {latency:.2} s a call",
                self.part(self.seconds),
                name(endpoint)
            ),
            "No capacity setting would help: use a faster model, or ask for shorter replies",
        )
    }

    /// The words " for `a` and `b`", naming the aliases that ask for the least and so decide the cap.
    fn aliases_at_cap(&self, endpoint: &EndpointTotals) -> String {
        let caps = self
            .configured()
            .map(|configured| &configured.provider_model_static_caps);
        let cap = caps.and_then(|caps| caps.get(&endpoint.key.to_string())?.value.as_ref());
        let aliases = cap
            .into_iter()
            .flat_map(|cap| &cap.aliases)
            .filter(|&(_, &raw)| raw <= endpoint.cap);
        let names: Vec<_> = aliases
            .map(|(alias, _)| format!("`{}`", excerpt(alias, 60)))
            .collect();
        if names.is_empty() {
            String::new()
        } else {
            format!(" for {}", names.join(" and "))
        }
    }

    /// How many row groups the window reached. An adaptive one may have stayed far below its max.
    fn open_row_groups(&self) -> Option<u64> {
        let first = self
            .configured()?
            .row_group_admission
            .initial_target
            .value?;
        Some(first.max(self.plan?.observed_maxima.row_groups_in_flight))
    }

    fn configured(&self) -> Option<&ConfiguredCapacity> {
        Some(&self.plan?.configured)
    }

    pub(super) fn part(&self, seconds: f64) -> String {
        format!("{:.0}% of the run", 100.0 * self.run.share(seconds))
    }
}

pub(super) fn name(endpoint: &EndpointTotals) -> String {
    excerpt(&endpoint.key.to_string(), 100)
}
