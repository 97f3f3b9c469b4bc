//! From ready cells to running workers: enqueue, select, acquire, commit, spawn.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use warpline_core::Placement;
use warpline_task_admission::SchedulerResourceKey::{Endpoint, Submission};
use warpline_task_admission::{
    AdmissionStep, Blocked, Denial, DenialReason, ReleaseResult, TaskAdmissionLease, TaskId,
};
use warpline_telemetry::SchedulerEventKind as Event;
use warpline_telemetry::{RuntimeCorrelationProvider, TaskTag};

use super::{AsyncTaskScheduler, Phase, Running, Task, Work, worker};
use crate::calls::TaskCalls;

impl AsyncTaskScheduler<'_> {
    pub(super) fn tag(&self, task: &Task) -> TaskTag {
        TaskTag::new(
            self.columns[task.work.column].tag,
            self.window.set(task.work.set).group,
            task.id.0,
        )
    }

    pub(super) fn enqueue_ready(&mut self) {
        let mut tasks = Vec::new();
        for ready in self.tracker.ready_frontier() {
            let (column, ids) = (
                &self.columns[ready.column],
                self.window.set(ready.set).table.ids(),
            );
            for slots in ready.slots.chunks(column.rows_per_task) {
                self.tasks_made += 1;
                let work = Work {
                    set: ready.set,
                    column: ready.column,
                    slots: slots.into(),
                    earlier: None,
                };
                tasks.push(Task {
                    id: TaskId(self.tasks_made),
                    lane: column.lane,
                    rank: column.rank(ids[slots[0] as usize].number),
                    work,
                });
            }
        }
        self.tracker.mark_enqueued();
        for task in tasks {
            let first_row =
                self.window.set(task.work.set).table.ids()[task.work.slots[0] as usize].number;
            self.around
                .telemetry
                .scheduler(Event::DependencyReady)
                .task(self.tag(&task))
                .diagnostic("first_row", first_row)
                .emit();
            self.enqueue(task);
        }
    }

    pub(super) fn enqueue(&mut self, task: Task) {
        if matches!(self.phase, Phase::Stopping(..)) {
            return self.cancel(&task);
        }
        self.around
            .telemetry
            .scheduler(Event::ReadyEnqueued)
            .task(self.tag(&task))
            .emit();
        self.admission.enqueue(task);
    }

    pub(super) fn dispatch(&mut self) -> Blocked {
        let now = Instant::now() - self.started;
        loop {
            self.share_among_live_groups(now);
            let mut gave_up_rows = false;
            let blocked = loop {
                let selection = match self.admission.select(now) {
                    Ok(selection) => selection,
                    Err(blocked) => break blocked,
                };
                let Some(task) = self.admission.peek(selection) else {
                    continue;
                };
                let tag = self.tag(task);
                match self.admission.admit(selection, now) {
                    AdmissionStep::Admitted(task, lease) => {
                        gave_up_rows |= !self.spawn(task, lease, tag)
                    }
                    AdmissionStep::Denied(denial) => {
                        // A task is passed over, and stays in the ready queue, while its endpoint is busy.
                        if !matches!(denial.resource, Endpoint(_)) {
                            self.report_waiting(selection.task, tag);
                        }
                        self.report_denial(tag, denial);
                    }
                    AdmissionStep::Stale => self
                        .around
                        .telemetry
                        .scheduler(Event::StaleSelection)
                        .task(tag)
                        .emit(),
                }
            };
            if !gave_up_rows {
                if let Some(task) = self.admission.next_in_turn() {
                    self.report_waiting(task.id, self.tag(task));
                }
                return blocked;
            }
        }
    }

    /// From here on the task waits for admission, not in the ready queue.
    fn report_waiting(&mut self, id: TaskId, tag: TaskTag) {
        if self.selected.insert(id) {
            self.around
                .telemetry
                .scheduler(Event::Selected)
                .task(tag)
                .emit();
        }
    }

    /// A group that must sit out a cooldown needs no share kept for it.
    fn share_among_live_groups(&mut self, now: Duration) {
        for group in 0..self.groups.len() {
            let live = self.groups[group].columns.iter().any(|&column| {
                self.tracker.unfinished(column) > 0
                    && !self.is_passed_over(self.columns[column].lane, now)
            });
            self.admission.set_live(group, live);
        }
    }

    /// `false` where all of the task's rows were dropped while it waited, so that there is nothing to run.
    fn spawn(&mut self, mut task: Task, lease: TaskAdmissionLease, tag: TaskTag) -> bool {
        let telemetry = &self.around.telemetry;
        if !self.selected.remove(&task.id) {
            telemetry.scheduler(Event::Selected).task(tag).emit();
        }
        // Each execution has exactly one lease, so one number serves for both.
        let tag = tag.leased(lease.id(), lease.id());
        let controller = self.admission.controller();
        let debt = controller
            .view()
            .debt(controller.lane(task.lane).group, Submission);
        telemetry
            .scheduler(Event::TaskLeaseAcquired)
            .task(tag)
            .diagnostic("borrow_debt", debt)
            .emit();

        let Work {
            set,
            column: index,
            slots,
            earlier,
        } = &mut task.work;
        let dropped = self.tracker.dropped(*set);
        if slots.iter().any(|&slot| dropped[slot as usize]) {
            let (lost, wanted): (Vec<u32>, Vec<u32>) =
                slots.iter().partition(|&&slot| dropped[slot as usize]);
            *slots = wanted.into();
            self.tracker.mark_complete(*set, *index, lost);
        }
        if slots.is_empty() {
            telemetry
                .scheduler(Event::Cancelled)
                .task(tag)
                .reason("row_dropped")
                .emit();
            self.release(lease, tag);
            self.write_if_finished(task.work.set);
            return false;
        }

        let (column, rows) = (&mut self.columns[*index], self.window.set(*set));
        if earlier.is_none() && rows.table.ids()[0].draw == 0 {
            column.tally.started += slots.len() as u64;
        }
        let calls = Arc::new(TaskCalls {
            gateway: self.around.gateway.clone(),
            history: rows.history.clone(),
            answers: earlier
                .as_ref()
                .map(|earlier| earlier.answers.clone())
                .unwrap_or_default(),
            column: column.name.clone(),
            retries: earlier.as_ref().map_or(0, |earlier| earlier.retries),
            placement: column.runner.placement,
            tag,
            pending: Default::default(),
            services: column.services.clone(),
            replays: Default::default(),
        });
        let work = worker::work(
            column.runner.clone(),
            rows.table.clone(),
            slots.clone(),
            calls.clone(),
        );
        let runtime = match column.runner.placement {
            Placement::Compute => &self.around.compute,
            Placement::Io => &self.around.gateway.io,
        };
        // Before the spawn, or a worker on another thread could get its own events in first.
        telemetry
            .scheduler(Event::WorkerSpawned)
            .task(tag)
            .rows(slots.len() as u64)
            .emit();
        let worker = self
            .workers
            .spawn_on(RuntimeCorrelationProvider::scope(tag, work), runtime);
        self.running_local += u32::from(!column.calls_model);
        self.running.insert(
            worker.id(),
            Running {
                task,
                lease,
                calls,
                worker,
                recalled: false,
            },
        );
        true
    }

    pub(super) fn release(&mut self, lease: TaskAdmissionLease, tag: TaskTag) {
        let event = match self.admission.release(lease) {
            ReleaseResult::Released => self.around.telemetry.scheduler(Event::TaskLeaseReleased),
            ReleaseResult::Foreign(_) => self
                .around
                .telemetry
                .scheduler(Event::ReleaseDiagnostic)
                .reason("foreign"),
        };
        event.task(tag).emit();
    }

    fn report_denial(&self, tag: TaskTag, denial: Denial) {
        let kinds: &[Event] = match denial.reason {
            // The usual end of a round, which `admission_blocked` reports once.
            DenialReason::NoCapacity => &[],
            DenialReason::GroupCap | DenialReason::BorrowDebt => {
                &[Event::AdmissionDenied, Event::GroupCapped]
            }
            DenialReason::PolicyDenial => &[
                Event::AdmissionDenied,
                Event::RequestPressureAdvisorySkipped,
            ],
            DenialReason::Shutdown => &[Event::AdmissionDenied],
        };
        for &kind in kinds {
            self.around
                .telemetry
                .scheduler(kind)
                .task(tag)
                .reason(denial.reason)
                .resource(denial.resource.into())
                .emit();
        }
    }
}
