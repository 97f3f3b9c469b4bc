//! Raising the limits that the engine derived, when one of them leaves an endpoint idle. They never fall.

use std::time::Duration;

use warpline_task_admission::SchedulerResourceKey::{Endpoint, Submission};
use warpline_telemetry::SchedulerEventKind as Event;

use super::{AsyncTaskScheduler, Phase};
use crate::capacity::{self, MOST_TASKS_PER_REQUEST_SLOT};

impl AsyncTaskScheduler<'_> {
    /// Opens the window by one group where new rows would feed an idle endpoint, and only a
    /// straggler or a cooldown keeps the open ones from finishing. Where local work, the writer or
    /// another endpoint is the bottleneck, more rows would only pile up before it.
    pub(super) fn grow_window(&mut self) -> bool {
        if !matches!(self.phase, Phase::Running)
            || self.running_local > 0
            || !self.writes.is_empty()
            || self.window.next_waiting().is_none()
        {
            return false;
        }
        let now = self.started.elapsed();
        let ledger = self.admission.controller().view();
        let starved = |endpoint: usize| {
            self.queued_for(endpoint) == 0
                && ledger.leased(Endpoint(endpoint))
                    < capacity::first_share(self.capacity.caps[endpoint])
                && self.is_open(endpoint, now)
        };
        let backlogged = |endpoint| {
            self.queued_for(endpoint) >= self.window.group_rows() && self.is_open(endpoint, now)
        };
        let mut lanes = self
            .columns
            .iter()
            .filter(|column| column.opens_chain)
            .map(|column| self.admission.controller().lane(column.lane));
        let worth_it = lanes.any(|lane| lane.request.endpoints().all(starved))
            && !(0..self.endpoints.len()).any(backlogged)
            && ledger.leased(Submission) < ledger.limit(Submission)
            && self.deferred.len() < self.running.len().max(2);
        let Some(target) = worth_it.then(|| self.window.grow()).flatten() else {
            return false;
        };
        self.around
            .telemetry
            .scheduler(Event::RowGroupAdmissionTargetChanged)
            .diagnostic("target", target)
            .emit();
        true
    }

    /// Admits more tasks for an endpoint whose tasks spend so long between calls, on tools or in a
    /// plugin, that a full share leaves request slots free.
    pub(super) fn grow_shares(&mut self) {
        for (index, &cap) in self.capacity.caps.iter().enumerate() {
            let (pressure, ledger) = (
                self.pressure.endpoint(index),
                self.admission.controller().view(),
            );
            let share = ledger.limit(Endpoint(index));
            let held_back = ledger.leased(Endpoint(index)) >= share && self.queued_for(index) > 0;
            if !held_back || pressure.waiters > 0 || !self.is_open(index, self.started.elapsed()) {
                continue;
            }
            let idle = u64::from(pressure.limit.saturating_sub(pressure.in_flight));
            let added = idle.min((cap * MOST_TASKS_PER_REQUEST_SLOT).saturating_sub(share));
            let slots = ledger.limit(Submission) + added;
            self.admission.raise_limit(Endpoint(index), share + added);
            if self.capacity.task_slots_grow {
                self.admission.raise_limit(Submission, slots);
            }
        }
    }

    fn is_open(&self, endpoint: usize, now: Duration) -> bool {
        self.admission
            .controller()
            .view()
            .cooling_until(Endpoint(endpoint), now)
            .is_none()
    }

    fn queued_for(&self, endpoint: usize) -> u64 {
        self.admission.queue().queued_for(Endpoint(endpoint))
    }
}
