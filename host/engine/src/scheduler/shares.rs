//! Fits stage 1's limits to what stage 2 shows of each endpoint.

use std::time::Duration;

use warpline_providers::ModelRequestExecutor;
use warpline_task_admission::SchedulerResourceKey::TaskSlot;
use warpline_task_admission::{TaskAdmission, waiting_tasks_that_fit};

use crate::capacity::Capacity;

/// Gives each endpoint the tasks that it can use, as far as memory allows.
pub(super) fn follow_appetites<W>(
    admission: &mut TaskAdmission<W>,
    executor: &ModelRequestExecutor,
    capacity: &Capacity,
) {
    let appetites =
        Vec::from_iter((0..capacity.caps.len()).map(|endpoint| executor.appetite(endpoint)));
    let unsated = appetites
        .iter()
        .filter(|it| it.calls > waiting_tasks_that_fit(it.call_bytes));
    let unsated = unsated.count().max(1) as u64;
    let mut added = 0;
    for (endpoint, appetite) in appetites.iter().enumerate() {
        let fitting = waiting_tasks_that_fit(appetite.call_bytes) / unsated;
        added += admission.want_share(endpoint, appetite.calls, fitting);
    }
    // Twice as many, as at the start, so that other columns keep their shares of the slots.
    let slots = capacity.task_slots + 2 * added;
    if capacity.task_slots_grow && slots > admission.controller().view().limit(TaskSlot) {
        admission.raise_limit(TaskSlot, slots);
    }
}

/// Admits more tasks for each endpoint that has room and no waiter, though its share is taken.
pub(super) fn feed_idle_endpoints<W>(
    admission: &mut TaskAdmission<W>,
    executor: &ModelRequestExecutor,
    capacity: &Capacity,
    now: Duration,
) {
    let pressure = executor.pressure();
    for (endpoint, pressure) in pressure
        .endpoints()
        .enumerate()
        .filter(|(_, it)| it.waiters == 0)
    {
        let idle = pressure.limit.saturating_sub(pressure.in_flight);
        let added = admission.grow_share(endpoint, idle.into(), now);
        if added > 0 && capacity.task_slots_grow {
            admission.raise_limit(
                TaskSlot,
                admission.controller().view().limit(TaskSlot) + added,
            );
        }
    }
}
