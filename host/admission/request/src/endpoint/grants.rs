//! A request's way through its replica: it is granted, its reply starts, and it is released.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use warpline_core::RequestDomain;
use warpline_telemetry::{AttemptTag, RequestEventKind as Kind};

use super::health::Sent;
use super::replica::Replica;
use super::{EndpointState, ShortQueues};
use crate::config::RequestAlgorithm;
use crate::policy::Ticket;
use crate::prefix::{LONG_BYTES, Need, Visit, last_break};
use crate::rates::Charge;
use crate::{Cut, Prefix, RateReport, ReplicaSet, RequestAdmissionItem, RequestOutcome};

/// Anthropic takes four cache marks in a request. One is left for `extra_body`.
const MOST_MARKS: usize = 3;
/// The weight of the latest success in the moving average `chance_of_failure`.
const NEWEST_WEIGHT: f64 = 0.125;

#[derive(Clone, Debug)]
pub(crate) struct Grant {
    pub attempt: AttemptTag,
    pub domain: RequestDomain,
    pub lease_id: u64,
    pub replica: usize,
    pub replica_name: Option<Arc<str>>,
    pub marks: Vec<Cut>,
    line: usize,
    /// Its place among the endpoint's requests, from 1.
    number: u64,
    has_failed: bool,
    tried: ReplicaSet,
    ticket: Ticket,
    /// What it took from the replica's rates, and from the stated ones.
    charges: (Charge, Option<Charge>),
    sent: Sent,
    visit: Visit,
    stage: Stage,
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    /// Its replica's backlog does not count it.
    Uncounted,
    /// It is in its replica's backlog.
    Delayed,
    /// With the time that it waited in the server's queue.
    Started(Duration),
}

/// What an endpoint's replicas together show about whether a failure is a request's own.
#[derive(Default)]
pub(crate) struct Evidence {
    pub sent: u64,
    /// The highest number of a request that has succeeded.
    pub newest_success: u64,
    /// The share of recent successes that followed a failed attempt: about how often good requests fail.
    pub chance_of_failure: f64,
    /// The longest that a reply has taken to start.
    pub(super) longest_delay: Duration,
}

impl<W> EndpointState<W> {
    pub(super) fn grant(
        &mut self,
        line: usize,
        index: usize,
        item: &RequestAdmissionItem,
        attempt: AttemptTag,
        now: Instant,
    ) -> Box<Grant> {
        let lease_id = self.next_lease;
        self.next_lease += self.lease_stride;
        self.evidence.sent += 1;
        let (mut marks, mut visit) = (Vec::new(), Visit::default());
        if !item.prefix.is_empty() {
            self.reuse.send(&item.prefix);
            marks = self.marks(line, &item.prefix, now);
            if self.replicas[index].is_up() {
                (self.queue.siblings(line))
                    .gather(&item.ordering_prefix(), self.caches.hot_cuts(&item.prefix));
            }
            visit = self.caches.send(index, &item.prefix, &marks, now);
        }
        let replica = &mut self.replicas[index];
        if replica.in_flight() == 0 {
            replica.last_sign = now;
        }
        // A health check is far quicker than real work, and would make all of that look queued.
        let stage = match self.short_queues == ShortQueues::Unneeded
            || item.domain == RequestDomain::Healthcheck
        {
            true => Stage::Uncounted,
            false => {
                replica.backlog.send(self.evidence.sent, visit.need, now);
                Stage::Delayed
            }
        };
        let stated = (self.stated_rates.as_mut()).map(|rates| rates.charge(item.tokens, now));
        let grant = Box::new(Grant {
            attempt: attempt.leased(lease_id),
            domain: item.domain,
            lease_id,
            replica: index,
            replica_name: replica.name.clone(),
            marks,
            line,
            number: self.evidence.sent,
            has_failed: item.failures > 0,
            tried: item.tried.clone(),
            ticket: replica.domains[line].grant(now),
            charges: (replica.rates.charge(item.tokens, now), stated),
            sent: replica.health.send(item.failures > 0, now),
            visit,
            stage,
        });
        self.in_flight += 1;
        self.most_in_flight = self.most_in_flight.max(self.in_flight);
        self.note_limit(line, index, now);
        self.note(
            Kind::RequestLeaseAcquired,
            line,
            Some(index),
            Some(grant.attempt),
            None,
            now,
        );
        grant
    }

    /// Notes that a piece of a streamed reply has come.
    pub(crate) fn note_piece(&mut self, grant: &mut Grant, now: Instant) {
        self.replicas[grant.replica].last_sign = now;
        if matches!(grant.stage, Stage::Delayed) {
            self.caches.check_overlap(grant.replica, &mut grant.visit);
            grant.stage = Stage::Started(self.end_delay(grant, true, now));
            self.advance(now);
        }
    }

    pub(crate) fn release(
        &mut self,
        grant: &Grant,
        outcome: RequestOutcome,
        report: &RateReport,
        now: Instant,
    ) {
        let (line, index, attempt) = (grant.line, grant.replica, Some(grant.attempt));
        self.in_flight -= 1;
        let usage = if matches!(outcome, RequestOutcome::Success { .. }) {
            self.note_success(grant, now);
            Some(outcome.usage().unwrap_or_default())
        } else {
            self.replicas[index].backlog.forget(grant.number);
            None
        };
        if let Some(is_hit) = self.caches.end(index, &grant.visit, usage)
            && grant.visit.need == Need::Return
            && grant.visit.was_hot
        {
            self.replicas[index].backlog.note_return(is_hit);
        }
        if let Some((rates, charge)) = self.stated_rates.as_mut().zip(grant.charges.1) {
            rates.settle(&charge, outcome, now);
        }
        let is_timeout = matches!(
            outcome,
            RequestOutcome::Silent | RequestOutcome::ProviderTimeout
        );
        let timed_out_with_stand_in = is_timeout && self.other_replicas(index).any(Replica::is_up);
        let replica = &mut self.replicas[index];
        replica.rates.settle(&grant.charges.0, outcome, now);
        let report = match self.config.algorithm == RequestAlgorithm::Learned {
            true => report,
            false => &RateReport::default(),
        };
        let announced = (replica.rates).follow(&grant.charges.0, report, outcome.is_refusal(), now);
        let pressure = match outcome {
            // The policy ignores a failed probe, which says nothing of the limit after the outage.
            _ if grant.sent.is_probe && outcome.may_be_outage() => RequestOutcome::LocalCancelled,
            RequestOutcome::Silent => RequestOutcome::ProviderTimeout,
            outcome => outcome,
        };
        let demand = self.queue.waiting(line) > 0;
        replica.domains[line].release(&grant.ticket, pressure, announced, demand, now);
        let was_down = replica.health.is_down();
        // Where another replica works, one that has been silent throughout a request gets no second chance.
        if timed_out_with_stand_in
            && (replica.last_sign <= grant.ticket.sent_at || replica.has_failed_its_check())
        {
            replica.health.set_aside(now - grant.ticket.sent_at, now);
        }
        let others_in_flight = replica.in_flight() > 0;
        (replica.health).settle(grant.sent, outcome, others_in_flight, now);
        if replica.health.is_down() && !was_down {
            self.note_outage(index);
        }
        let reports_later = outcome.is_refusal() && self.replicas[index].domains[line].cuts_settle;
        let reason = Some(outcome.into());
        if matches!(outcome, RequestOutcome::RateLimited { .. }) {
            self.note(
                Kind::RequestRateLimited,
                line,
                Some(index),
                attempt,
                reason,
                now,
            );
        }
        if !reports_later {
            self.note_limit(line, index, now);
        }
        self.note(
            Kind::RequestLeaseReleased,
            line,
            Some(index),
            attempt,
            reason,
            now,
        );
        self.advance(now);
    }

    fn note_success(&mut self, grant: &Grant, now: Instant) {
        let (time, evidence) = (now - grant.ticket.sent_at, &mut self.evidence);
        evidence.chance_of_failure +=
            (f64::from(grant.has_failed) - evidence.chance_of_failure) * NEWEST_WEIGHT;
        evidence.newest_success = evidence.newest_success.max(grant.number);

        let wait = match grant.stage {
            Stage::Started(wait) => Some(wait),
            Stage::Delayed => Some(self.end_delay(grant, false, now)),
            Stage::Uncounted => None,
        };
        let replica = &mut self.replicas[grant.replica];
        (replica.last_sign, replica.is_wrong, replica.blames) = (now, false, 0);
        if let Some(wait) = wait {
            replica.backlog.note_reply(time, wait);
        }
        (grant.tried.iter().filter(|&other| other != grant.replica))
            .for_each(|other| self.blame(other, now));
    }

    /// Returns how long the request waited in the server's queue.
    fn end_delay(&mut self, grant: &Grant, is_streamed: bool, now: Instant) -> Duration {
        let replica = &mut self.replicas[grant.replica];
        replica.last_sign = now;

        if replica
            .stalled_at
            .is_none_or(|at| at < grant.ticket.sent_at)
        {
            self.evidence.longest_delay =
                (self.evidence.longest_delay).max(now - grant.ticket.sent_at);
        }
        self.caches.start(grant.replica, &grant.visit, is_streamed);
        (replica.backlog).end_delay(
            grant.number,
            grant.visit.new_bytes,
            now - grant.ticket.sent_at,
            now,
        )
    }

    /// The cuts to mark for a provider's cache: where it has one already, and where one will be read again.
    fn marks(&mut self, line: usize, prefix: &Prefix, now: Instant) -> Vec<Cut> {
        let mut marked = Vec::from_iter(self.caches.marked(prefix, now));
        let forks = self.queue.siblings(line).forks(prefix).take(2 * MOST_MARKS);
        let mut shared = Vec::from_iter(forks.chain([self.reuse.cuts_expected_again(prefix)]));
        shared.sort_unstable();
        for new in shared
            .into_iter()
            .filter_map(|cuts| last_break(&prefix[..cuts]))
        {
            let is_near =
                |&old: &usize| old <= new && prefix[new].bytes - prefix[old].bytes < LONG_BYTES;
            if !marked.iter().any(is_near) {
                marked.push(new);
            }
        }
        marked.sort_unstable();
        let deepest = &marked[marked.len().saturating_sub(MOST_MARKS)..];
        deepest.iter().map(|&at| prefix[at]).collect()
    }
}

impl Grant {
    pub(crate) fn tried(&self) -> &ReplicaSet {
        &self.tried
    }

    /// Whether admission has a use for the pieces of its reply.
    pub(crate) fn minds_pieces(&self) -> bool {
        !matches!(self.stage, Stage::Uncounted)
    }
}
