//! The queue and the controller together: which change brings which lanes back into turn.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::SchedulerResourceKey::{Endpoint, Local, SandboxMemory, TaskSlot};
use crate::queue::Place;
use crate::{
    Denial, DenialReason, FairTaskQueue, Lane, PolicyKind, QueueSelection, QueueView,
    SchedulableTask, SchedulerResourceKey, TaskAdmissionController, TaskAdmissionLease,
    TaskGroupId, TaskId,
};

#[derive(Clone, Debug)]
pub struct TaskAdmissionConfig {
    pub policy: PolicyKind,
    pub task_slots: u64,
    pub local: u64,
    pub sandbox_memory: u64,
    /// By endpoint: how many tasks may hold a share of it.
    pub endpoint_shares: Vec<u64>,
    pub group_weights: Vec<u32>,
    pub lanes: Vec<Lane>,
}

impl TaskAdmissionConfig {
    pub(crate) fn resource_count(&self) -> usize {
        SchedulerResourceKey::FIXED + self.endpoint_shares.len()
    }

    pub(crate) fn limits(&self) -> impl Iterator<Item = (SchedulerResourceKey, u64)> {
        let limit = |share| {
            if self.policy == PolicyKind::ProviderAware {
                share
            } else {
                u64::MAX
            }
        };
        let endpoints = self
            .endpoint_shares
            .iter()
            .enumerate()
            .map(move |(index, &share)| (Endpoint(index), limit(share)));
        [
            (TaskSlot, self.task_slots),
            (Local, self.local),
            (SandboxMemory, self.sandbox_memory),
        ]
        .into_iter()
        .chain(endpoints)
    }
}

/// Stage 1's state. Its driver repeats [`admit_next`](Self::admit_next) until that is blocked, and
/// again after any other call.
pub struct TaskAdmission<W> {
    queue: FairTaskQueue<W>,
    pub(crate) controller: TaskAdmissionController,
    pub(crate) policy: PolicyKind,
    /// By endpoint: its share before any growth.
    pub(crate) first_shares: Vec<u64>,
    /// By endpoint: the share that it can use now, which is never less.
    pub(crate) wanted_shares: Vec<u64>,
    cooldown_ends: BTreeSet<(Duration, SchedulerResourceKey)>,
}

#[derive(Debug)]
pub enum AdmissionStep<W> {
    Admitted(SchedulableTask<W>, TaskAdmissionLease),
    /// The lane is set aside until whatever denied it changes.
    Denied(TaskId, Denial),
    /// No queued task may start, until something changes or a cooldown ends at this time.
    Blocked(Option<Duration>),
}

impl<W> TaskAdmission<W> {
    pub fn new(config: &TaskAdmissionConfig) -> Self {
        Self {
            queue: FairTaskQueue::new(config),
            controller: TaskAdmissionController::new(config),
            policy: config.policy,
            first_shares: config.endpoint_shares.clone(),
            wanted_shares: config.endpoint_shares.clone(),
            cooldown_ends: BTreeSet::new(),
        }
    }

    pub fn queue(&self) -> &QueueView {
        self.queue.view()
    }

    pub fn controller(&self) -> &TaskAdmissionController {
        &self.controller
    }

    pub fn enqueue(&mut self, task: SchedulableTask<W>) -> bool {
        self.queue.enqueue(task)
    }

    pub fn admit_next(&mut self, now: Duration) -> AdmissionStep<W> {
        while let Some(&(_, endpoint)) = self
            .cooldown_ends
            .first()
            .filter(|(until, _)| *until <= now)
        {
            self.cooldown_ends.pop_first();
            self.queue.order_mut().open_shelf(endpoint);
        }
        // Every task needs a slot, so without one no lane is worth asking.
        let selection = self
            .queue
            .select_next()
            .filter(|_| self.controller.view().has_room(TaskSlot, 1));
        let Some(selection) = selection else {
            return AdmissionStep::Blocked(self.cooldown_ends.first().map(|(until, _)| *until));
        };
        let lease = match (self.controller).try_acquire(selection.lane, self.queue.view(), now) {
            Ok(lease) => lease,
            Err(denial) => {
                self.set_aside(selection, denial);
                return AdmissionStep::Denied(selection.task, denial);
            }
        };
        let task = self.queue.pop().expect("the selected task is still first");
        if self.queue.view().queued_in_lane(task.lane) == 0 {
            // One contender fewer, so the others' shares may have grown.
            self.queue.order_mut().restore_held();
        }
        // This saves the next lane that waits for a full endpoint the trouble of being denied.
        for endpoint in self
            .controller
            .lane(task.lane)
            .request
            .endpoints()
            .map(Endpoint)
        {
            if !self.controller.view().has_room(endpoint, 1) {
                self.queue.order_mut().shut_shelf(endpoint);
            }
        }
        AdmissionStep::Admitted(task, lease)
    }

    pub fn queued(&self, id: TaskId) -> Option<&SchedulableTask<W>> {
        self.queue.get(id)
    }

    /// When [`admit_next`](Self::admit_next) is blocked, the task that is next once a slot is free.
    pub fn next_in_turn(&self) -> Option<TaskId> {
        Some(self.queue.select_next()?.task)
    }

    pub fn release(&mut self, lease: TaskAdmissionLease) {
        let lane = lease.lane();
        self.controller.release(lease);
        let (lane, order) = (self.controller.lane(lane), self.queue.order_mut());
        (lane.request.amounts()).for_each(|(resource, _)| order.open_shelf(resource));
        order.restore_group(lane.group);
        if lane.request.needs(SandboxMemory) {
            order.restore_held();
        }
    }

    /// Says whether the group has unfinished work, ready or not. Only such groups have a share.
    pub fn set_live(&mut self, group: TaskGroupId, live: bool) {
        if self.controller.ledger.set_live(group, live) && !live {
            self.queue.order_mut().restore_held();
        }
    }

    /// Stage 2's pressure, as plain data.
    pub fn set_cooling(&mut self, endpoint: usize, until: Option<Duration>) {
        self.controller
            .ledger
            .set_cooling(Endpoint(endpoint), until);
        self.queue.order_mut().open_shelf(Endpoint(endpoint));
    }

    pub fn raise_limit(&mut self, resource: SchedulerResourceKey, limit: u64) {
        self.set_limit(resource, limit.max(self.controller.view().limit(resource)));
    }

    pub(crate) fn set_limit(&mut self, resource: SchedulerResourceKey, limit: u64) {
        self.controller.ledger.set_limit(resource, limit);
        self.queue.order_mut().open_shelf(resource);
        self.queue.order_mut().restore_held();
    }

    /// Denies every later task, and hands back those that were queued.
    pub fn shut_down(&mut self) -> Vec<SchedulableTask<W>> {
        self.controller.shut_down();
        self.queue.drain()
    }

    fn set_aside(&mut self, selection: QueueSelection, denial: Denial) {
        self.cooldown_ends
            .extend(denial.until.map(|until| (until, denial.resource)));
        let place = match (denial.reason, denial.resource) {
            // Lanes need different amounts of memory, so one's denial says nothing of the next.
            (DenialReason::NoCapacity, SandboxMemory)
            | (DenialReason::GroupCap | DenialReason::Shutdown, _) => Place::Held,
            (DenialReason::NoCapacity | DenialReason::PolicyDenial, resource) => {
                Place::Shelf(resource)
            }
            (DenialReason::BorrowDebt, _) => Place::Yielding,
        };
        self.queue.order_mut().set_aside(selection.lane, place);
    }
}
