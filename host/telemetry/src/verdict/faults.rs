//! Outages and timeouts, which no capacity setting mends, in a verdict's words.

use super::largest;
use super::wording::{Finding, Words, name};
use crate::{Constraint, EndpointTotals};

/// A fault that took this share of the time in question is the cause, and not the limit that it filled.
const CAUSE_SHARE: f64 = 0.25;
/// A shorter outage, as a share of the run, goes unmentioned.
const MENTIONED_SHARE: f64 = 0.05;

impl Finding<'_> {
    /// The words for `constraint`, unless an outage or timeouts lie behind it.
    pub(super) fn with_faults(&self, constraint: Constraint) -> Words {
        let endpoints = &self.run.endpoints;
        let outage_share =
            |endpoint: &EndpointTotals| self.run.share(endpoint.traffic.outage_seconds);
        let timeout_share = |EndpointTotals { traffic, .. }: &EndpointTotals| {
            traffic.timeout_seconds / traffic.request_seconds.max(f64::MIN_POSITIVE)
        };
        let waits_for_models = matches!(
            constraint,
            Constraint::Endpoint | Constraint::ModelTime | Constraint::RetryDelay
        );
        let down = largest(endpoints, outage_share);
        let late = largest(endpoints, timeout_share)
            .filter(|endpoint| waits_for_models && timeout_share(endpoint) >= CAUSE_SHARE);
        match (down, late) {
            (Some(down), _) if outage_share(down) >= CAUSE_SHARE => self.outage(down),
            (_, Some(late)) => timeouts(late),
            (Some(down), _) if outage_share(down) >= MENTIONED_SHARE => {
                let mut words = self.words(constraint);
                let (name, part) = (name(down), self.part(down.traffic.outage_seconds));
                words.cause += &format!("; {name} was also in an outage for {part}");
                words
            }
            _ => self.words(constraint),
        }
    }

    fn outage(&self, endpoint: &EndpointTotals) -> Words {
        let traffic = &endpoint.traffic;
        let cause = format!(
            "{} was in an outage for {:.0} s, {}, and {} of its {} calls failed",
            name(endpoint),
            traffic.outage_seconds,
            self.part(traffic.outage_seconds),
            traffic.failures,
            traffic.requests,
        );
        let advice = "No capacity setting would help: look at the server's log or the provider's \
                      status page, or move its columns to another provider";
        Words::no_setting(cause, advice)
    }
}

fn timeouts(endpoint: &EndpointTotals) -> Words {
    let traffic = &endpoint.traffic;
    let patience = traffic.timeout_seconds / traffic.timeouts.max(1) as f64;
    let mut cause = format!(
        "{} of the {} calls to {} timed out after {patience:.0} s",
        traffic.timeouts,
        traffic.requests,
        name(endpoint),
    );
    let latency = traffic.mean_latency();
    cause.extend(latency.map(|latency| format!(", and the answers took {latency:.1} s")));
    let advice = if latency.is_some_and(|latency| latency < patience / 10.0) {
        "Those calls hung, so set a shorter `timeout` for that model, which sends them again sooner"
    } else if latency.is_some() {
        "Raise or remove that model's `timeout`; if its server queues requests, lower `max_parallel_requests`"
    } else {
        "Raise or remove that model's `timeout`, and check that its server is working"
    };
    Words {
        cause,
        advice: advice.into(),
        setting: Some("timeout"),
    }
}
