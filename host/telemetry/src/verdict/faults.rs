//! A verdict's wording for outages, timeouts and the cost cap, which no capacity setting mends.

use warpline_text::excerpt;

use super::largest;
use super::wording::{Finding, Words, name};
use crate::{Constraint, EndpointTotals};

/// The min share of time at which a fault is named as the cause, instead of the limit that it filled.
const CAUSE_SHARE: f64 = 0.25;
/// The min share of the run that an outage must take to be mentioned.
const MENTIONED_SHARE: f64 = 0.05;

impl Finding<'_> {
    /// The words for `constraint`, unless an outage, timeouts or the cost cap lie behind it.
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
        let hung = endpoints.iter().find(|EndpointTotals { traffic, .. }| {
            waits_for_models && traffic.abandoned_seconds > traffic.request_seconds / 2.0
        });
        if let Some(words) = self.cost_cap(constraint) {
            return words;
        }
        if let Some(words) = self.slow_service().filter(|_| !waits_for_models) {
            return words;
        }
        match (down, late, hung) {
            (Some(down), ..) if outage_share(down) >= CAUSE_SHARE => self.outage(down),
            (_, Some(late), _) => timeouts(late),
            (.., Some(hung)) => Words::new(
                "unanswered calls",
                format!(
                    "the run's time went on calls to {} that were still unanswered when it stopped",
                    name(hung)
                ),
                "Check that its server is working; if the model is only slow, give the run more time",
            ),
            (Some(down), ..) if outage_share(down) >= MENTIONED_SHARE => {
                let mut words = self.words(constraint);
                let (name, part) = (name(down), self.part(down.traffic.outage_seconds));
                words.cause += &format!("; {name} was also in an outage for {part}");
                words
            }
            _ => self.words(constraint),
        }
    }

    /// The words for requests that waited for room under `--max-cost`, while their endpoint had room.
    fn cost_cap(&self, constraint: Constraint) -> Option<Words> {
        let seconds = self.run.cost.seconds_at_cap?;
        (constraint != Constraint::Endpoint && self.run.share(seconds) >= 0.5).then(|| {
            let part = self.part(seconds);
            Words::new(
                "your `--max-cost`",
                format!("requests waited for {part}, since those in flight might have used it up"),
                "Raise it, or lower the model's `max_tokens`, so that more requests fit at once",
            )
        })
    }

    /// The words for a column slowed by its validator, tools or plugin's hosts, a wait booked as its own work.
    fn slow_service(&self) -> Option<Words> {
        let column = largest(&self.run.columns, |column| column.service_seconds)
            .filter(|column| column.service_seconds >= (self.seconds / 2.0).max(1.0))?;
        let (name, part) = (excerpt(&column.name, 60), self.part(column.service_seconds));
        let failing = column.service_failing_seconds;
        let cause = format!("`{name}` waited for the server that it calls for {part}");
        Some(if failing >= column.service_seconds * CAUSE_SHARE {
            Words::new(
                "a failing server",
                format!(
                    "{cause}, and that server was in an outage, timing out or limiting requests for {failing:.0} s"
                ),
                "No capacity setting would help: look at that server's log",
            )
        } else {
            Words::new(
                "a slow server",
                cause,
                "Make that server quicker, or raise the `max_parallel_requests` of a remote validator or of a plugin's host",
            )
        })
    }

    /// Words to follow a cause, about the replica that was set aside for longest, if that was for long.
    pub(super) fn set_aside(&self) -> Option<String> {
        const WORTH_MENTIONING: f64 = 0.05;
        let replicas = self
            .run
            .endpoints
            .iter()
            .flat_map(|endpoint| &endpoint.replicas);
        let worst = largest(replicas, |replica| replica.set_aside_seconds)?;
        (self.run.share(worst.set_aside_seconds) >= WORTH_MENTIONING).then(|| {
            format!(
                "; the replica {} was set aside for {}",
                excerpt(&worst.name, 100),
                self.part(worst.set_aside_seconds)
            )
        })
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
        Words::new("an outage", cause, advice)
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
    let advice = if latency.is_some_and(|latency| latency < patience / 4.0) {
        "Those calls hung, so check that model's server. A shorter `timeout` sends a stray one again \
         sooner, and with no `timeout` a server that hangs altogether costs no rows"
    } else if latency.is_some() {
        "Raise or remove that model's `timeout`; if its server queues requests, lower `max_parallel_requests`"
    } else {
        "Raise or remove that model's `timeout`, and check that its server is working"
    };
    Words::new("timeouts", cause, advice).about("timeout")
}
