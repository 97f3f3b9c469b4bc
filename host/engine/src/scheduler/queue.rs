//! Tasks that wait: for admission, or for the time to run again. It reports each move that they make.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashSet;
use warpline_task_admission::SchedulerResourceKey::{Endpoint, TaskSlot};
use warpline_task_admission::{
    AdmissionStep, Denial, DenialReason, TaskAdmission, TaskAdmissionLease, TaskId,
};
use warpline_telemetry::{SchedulerEventKind as Event, TaskTag, Telemetry};

use super::task::{Task, Work, tag};

/// Times are since the run began.
pub(super) struct TaskQueue {
    pub(super) admission: TaskAdmission<Work>,
    /// Queued tasks whose turn has come, and that wait for a slot, local CPU or sandbox memory.
    selected: FxHashSet<TaskId>,
    deferred: BTreeMap<(Duration, TaskId), Task>,
    /// The endpoints at which a row's requests should follow each other closely.
    order_matters: FxHashSet<usize>,
    tasks_made: u64,
    telemetry: Telemetry,
}

/// A task's right to run, and what its events are known by.
pub(super) struct Admitted {
    pub(super) task: Task,
    pub(super) lease: TaskAdmissionLease,
    pub(super) tag: TaskTag,
}

impl TaskQueue {
    pub(super) fn new(admission: TaskAdmission<Work>, telemetry: Telemetry) -> Self {
        Self {
            admission,
            selected: FxHashSet::default(),
            deferred: BTreeMap::new(),
            order_matters: FxHashSet::default(),
            tasks_made: 0,
            telemetry,
        }
    }

    pub(super) fn set_order_matters(&mut self, endpoint: usize, matters: bool) {
        match matters {
            true => self.order_matters.insert(endpoint),
            false => self.order_matters.remove(&endpoint),
        };
    }

    /// Makes a task of work that has just become ready.
    pub(super) fn task_for(&mut self, work: Work) -> Task {
        let first_row = work.row(work.slots[0]).number;
        let lane = self.admission.controller().lane(work.column.lane);
        let order_matters = (lane.request.endpoints()).any(|it| self.order_matters.contains(&it));
        let task = Task {
            id: self.next_id(),
            lane: work.column.lane,
            rank: work.column.rank(first_row, order_matters),
            work,
        };
        let ready = self.telemetry.scheduler(Event::DependencyReady);
        ready
            .task(tag(&task))
            .diagnostic("first_row", first_row)
            .emit();
        task
    }

    pub(super) fn enqueue(&mut self, task: Task) {
        self.emit(Event::ReadyEnqueued, tag(&task));
        self.admission.enqueue(task);
    }

    /// Keeps `work`, which is one cell of `task`, until it is `due`.
    pub(super) fn defer(&mut self, task: &Task, work: Work, due: Duration) {
        // A batch breaks up, since each of its rows has its own count of rounds.
        let id = if task.work.slots.len() == 1 {
            task.id
        } else {
            self.next_id()
        };
        self.deferred.insert((due, id), Task { id, work, ..*task });
    }

    pub(super) fn deferred(&self) -> usize {
        self.deferred.len()
    }

    pub(super) fn next_due(&self) -> Option<Duration> {
        self.deferred.first_key_value().map(|((due, _), _)| *due)
    }

    pub(super) fn enqueue_due(&mut self, now: Duration) {
        while let Some(due) = self
            .deferred
            .first_entry()
            .filter(|entry| entry.key().0 <= now)
        {
            let task = due.remove();
            self.emit(Event::SalvageRedispatched, tag(&task));
            self.enqueue(task);
        }
    }

    /// The next task that may start. Without one, it gives the end of a cooldown that holds tasks back.
    pub(super) fn admit(&mut self, now: Duration) -> Result<Admitted, Option<Duration>> {
        let (task, lease) = loop {
            match self.admission.admit_next(now) {
                AdmissionStep::Admitted(task, lease) => break (task, lease),
                AdmissionStep::Denied(id, denial) => self.report_denial(id, denial),
                AdmissionStep::Blocked(until) => return Err(until),
            }
        };
        if !self.selected.remove(&task.id) {
            self.emit(Event::Selected, tag(&task));
        }
        // Each execution has exactly one lease, so one number serves for both.
        let tag = tag(&task).leased(lease.id(), lease.id());
        let controller = self.admission.controller();
        let debt = controller
            .view()
            .debt(controller.lane(task.lane).group, TaskSlot);
        let acquired = self.telemetry.scheduler(Event::TaskLeaseAcquired);
        acquired.task(tag).diagnostic("borrow_debt", debt).emit();
        Ok(Admitted { task, lease, tag })
    }

    pub(super) fn release(&mut self, lease: TaskAdmissionLease, tag: TaskTag) {
        self.admission.release(lease);
        self.emit(Event::TaskLeaseReleased, tag);
    }

    /// Reports that the task which is next in turn waits for admission, and no longer for its turn.
    pub(super) fn report_next_in_turn(&mut self) {
        if let Some(id) = self.admission.next_in_turn() {
            self.report_selected(id);
        }
    }

    /// Denies every later task, and hands back those that wait.
    pub(super) fn shut_down(&mut self) -> Vec<Task> {
        let deferred = std::mem::take(&mut self.deferred).into_values();
        self.admission
            .shut_down()
            .into_iter()
            .chain(deferred)
            .collect()
    }

    fn report_selected(&mut self, id: TaskId) {
        if self.selected.insert(id)
            && let Some(task) = self.admission.queued(id)
        {
            self.emit(Event::Selected, tag(task));
        }
    }

    fn report_denial(&mut self, id: TaskId, denial: Denial) {
        // While its endpoint is busy a task is passed over, and still waits for its turn.
        if !matches!(denial.resource, Endpoint(_)) {
            self.report_selected(id);
        }
        let kinds: &[Event] = match denial.reason {
            // The usual end of a round, which `admission_blocked` reports once.
            DenialReason::NoCapacity => return,
            DenialReason::GroupCap | DenialReason::BorrowDebt => {
                &[Event::AdmissionDenied, Event::GroupCapped]
            }
            DenialReason::PolicyDenial => &[
                Event::AdmissionDenied,
                Event::RequestPressureAdvisorySkipped,
            ],
            DenialReason::Shutdown => &[Event::AdmissionDenied],
        };
        let Some(task) = self.admission.queued(id) else {
            return;
        };
        for &kind in kinds {
            let denied = self.telemetry.scheduler(kind).task(tag(task));
            denied
                .reason(denial.reason)
                .resource(denial.resource.into())
                .emit();
        }
    }

    fn next_id(&mut self) -> TaskId {
        self.tasks_made += 1;
        TaskId(self.tasks_made)
    }

    fn emit(&self, kind: Event, tag: TaskTag) {
        self.telemetry.scheduler(kind).task(tag).emit();
    }
}
