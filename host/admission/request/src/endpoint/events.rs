//! The events that the state machine leaves for its driver to emit.

use std::sync::Arc;

use tokio::time::Instant;
use warpline_core::RequestDomain;
use warpline_telemetry::{
    AttemptTag, ReplicaSnapshot, RequestEventKind as Kind, RequestReason, RequestSnapshot,
};

use super::replica::BacklogRule;
use super::{Effect, EndpointState, Grant};
use crate::queue::WaiterId;
use crate::{RequestAdmissionItem, RequestDenial};

pub(crate) struct Event {
    pub kind: Kind,
    pub domain: RequestDomain,
    pub attempt: Option<AttemptTag>,
    pub reason: Option<RequestReason>,
    pub replica: Option<Arc<str>>,
    pub snapshot: Option<RequestSnapshot>,
}

impl<W> EndpointState<W> {
    pub(super) fn note_departure(
        &mut self,
        kind: Kind,
        id: WaiterId,
        attempt: AttemptTag,
        reason: Option<RequestReason>,
        now: Instant,
    ) {
        self.note(kind, id.line, None, Some(attempt), reason, now);
        if self.queue.waiting(id.line) == 0 {
            self.note(Kind::RequestQueueDrained, id.line, None, None, None, now);
        }
    }

    pub(super) fn note_limit(&mut self, line: usize, replica: usize, now: Instant) {
        for kind in self.replicas[replica].domains[line].limit_events() {
            self.note(kind, line, Some(replica), None, None, now);
        }
    }

    pub(super) fn note_listing(&mut self, replica: usize, now: Instant) {
        let is_listed = self.replicas[replica].is_listed;
        self.note_replica(
            replica,
            if is_listed {
                "replica_joined"
            } else {
                "replica_left"
            },
            now,
        );
    }

    pub(super) fn note_replica(&mut self, replica: usize, reason: &'static str, now: Instant) {
        let reason = Some(RequestReason::Other(reason));
        self.note(
            Kind::RequestEffectiveCapChanged,
            0,
            Some(replica),
            None,
            reason,
            now,
        );
    }

    pub(super) fn note_denial(
        &mut self,
        item: &RequestAdmissionItem,
        attempt: AttemptTag,
        denial: RequestDenial,
    ) {
        self.note_fault(
            Kind::RequestAcquireDenied,
            item.domain,
            attempt,
            denial.into(),
        );
    }

    /// Notes a lease that was released because its holder panicked.
    pub(crate) fn note_panic(&mut self, grant: &Grant) {
        let reason = RequestReason::Other("panic");
        self.note_fault(
            Kind::RequestReleaseDiagnostic,
            grant.domain,
            grant.attempt,
            reason,
        );
    }

    fn note_fault(
        &mut self,
        kind: Kind,
        domain: RequestDomain,
        attempt: AttemptTag,
        reason: RequestReason,
    ) {
        let event = Event {
            kind,
            domain,
            attempt: Some(attempt),
            reason: Some(reason),
            replica: None,
            snapshot: None,
        };
        self.effects.push(Effect::Event(event));
    }

    /// Notes an event with the state of its line over all replicas, and that of the one that it is about.
    pub(super) fn note(
        &mut self,
        kind: Kind,
        line: usize,
        replica: Option<usize>,
        attempt: Option<AttemptTag>,
        reason: Option<RequestReason>,
        now: Instant,
    ) {
        let states = || self.replicas.iter().map(|replica| &replica.domains[line]);
        let (rule, current_limit) = (self.backlog_rule(), self.limit(line));
        let replica = replica
            .map(|index| &self.replicas[index])
            .filter(|it| it.name.is_some());
        let snapshot = RequestSnapshot {
            static_cap: self.static_cap,
            effective_max: self.static_cap,
            current_limit,
            in_flight: states().map(|state| state.in_flight).sum(),
            endpoint_in_flight: self.in_flight(),
            waiters: self.queue.waiting(line),
            is_down: self.is_down(),
            cooldown_remaining_seconds: (self.blocked_until(line))
                .map_or(0.0, |until| (until - now).as_secs_f64()),
            paced: self.rate_binds() || states().any(|state| state.is_paced()),
            servers_are_full: rule != BacklogRule::Unlimited
                && (self.in_flight() < self.static_cap
                    || self
                        .replicas
                        .iter()
                        .all(|it| !it.is_up() || it.backlog.is_queueing())),
            rate_limit_ceiling: states()
                .filter_map(|state| state.rate_limit_ceiling)
                .reduce(u32::saturating_add),
            consecutive_rate_limits: (states().map(|state| state.consecutive_rate_limits).min())
                .unwrap_or(0),
            replica: replica.map(|replica| ReplicaSnapshot {
                state: replica.state(),
                in_flight: replica.in_flight(),
                limit: replica.limit(0, rule),
            }),
        };
        let (domain, maxima) = &mut self.lines[line];
        maxima.in_flight = maxima.in_flight.max(snapshot.in_flight);
        maxima.limit = maxima.limit.max(current_limit);
        let event = Event {
            kind,
            domain: *domain,
            attempt,
            reason,
            replica: replica.and_then(|replica| replica.name.clone()),
            snapshot: Some(snapshot),
        };
        self.effects.push(Effect::Event(event));
    }
}
