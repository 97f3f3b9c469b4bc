//! Keeping a cooling endpoint's tasks out of the way of others.

use std::time::Duration;

use warpline_task_admission::SchedulerResourceKey::{Endpoint, SandboxMemory, Submission};
use warpline_task_admission::{LaneId, PolicyKind};

use super::{AsyncTaskScheduler, Phase};

/// With less of a cooldown left, starting a task over gains too little, and its request might go out
/// just as it is cancelled.
const LEAST_COOLDOWN_LEFT: Duration = Duration::from_millis(500);

impl AsyncTaskScheduler<'_> {
    pub(super) fn read_pressure(&mut self) {
        // Once the budget is spent no task will send anything, so none need wait for its endpoint.
        let may_send = !matches!(self.phase, Phase::Draining(_));
        for endpoint in 0..self.endpoints.len() {
            let until = self
                .pressure
                .endpoint(endpoint)
                .blocked_until
                .filter(|_| may_send);
            self.admission.set_cooling(
                endpoint,
                until.map(|until| until.duration_since(self.started)),
            );
        }
    }

    pub(super) fn is_passed_over(&self, lane: LaneId, now: Duration) -> bool {
        let controller = self.admission.controller();
        let cooling = |endpoint| {
            controller
                .view()
                .cooling_until(Endpoint(endpoint), now)
                .is_some()
        };
        self.capacity.policy == PolicyKind::ProviderAware
            && controller.lane(lane).request.endpoints().any(cooling)
    }

    /// Cancels the tasks that only sit out a cooldown, where other work lacks what they hold. They
    /// go back to the queue with their answers. Nothing of theirs is in flight, so nothing is paid twice.
    pub(super) fn recall_idle_tasks(&mut self) {
        let now = self.started.elapsed();
        let controller = self.admission.controller();
        let dormant = |endpoint| {
            controller
                .view()
                .cooling_until(Endpoint(endpoint), now + LEAST_COOLDOWN_LEFT)
                .is_some()
                && self.pressure.endpoint(endpoint).in_flight == 0
        };
        let needs_room =
            controller
                .explain_blocked(self.admission.queue(), now)
                .any(|(lane, denial)| {
                    denial
                        .is_some_and(|denial| matches!(denial.resource, Submission | SandboxMemory))
                        && !controller.lane(lane).request.endpoints().any(dormant)
                });
        if !needs_room || self.capacity.policy != PolicyKind::ProviderAware {
            return;
        }
        for running in self.running.values_mut() {
            if running.calls.waits_only_for_models()
                && controller
                    .lane(running.task.lane)
                    .request
                    .endpoints()
                    .all(dormant)
            {
                running.recalled = true;
                running.worker.abort();
            }
        }
    }
}
