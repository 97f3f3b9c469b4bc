//! What becomes of a task's cells when it ends: kept, tried again, dropped, or left for a resume.

use std::time::Duration;

use tokio::task::{Id, JoinError};
use tokio::time::Instant;
use warpline_core::{Failure, Reason, Recovery, RowId};
use warpline_task_admission::{RowSetId, TaskId};
use warpline_telemetry::SchedulerEventKind as Event;

use super::worker::Worked;
use super::{AsyncTaskScheduler, EarlierTries, Phase, Running, Task, Work};
use crate::calls::{TaskCalls, internal};
use crate::row_group::Loss;
use crate::{CreateOptions, Stop};

/// Further rounds for a cell whose generator asks for one.
const LATER_ROUNDS: u32 = 2;
/// A cell that found the shared sandbox memory taken costs nothing to try again, and did no wrong.
const ROUNDS_FOR_MEMORY: u32 = 30;
/// Each round waits this much longer than the last.
const ROUND_DELAY: Duration = Duration::from_secs(1);

impl EarlierTries {
    fn of(task: &Task, calls: &TaskCalls) -> Self {
        let first = || Self {
            answers: calls.answers.clone(),
            ..Self::default()
        };
        task.work.earlier.as_deref().cloned().unwrap_or_else(first)
    }
}

impl AsyncTaskScheduler<'_> {
    pub(super) fn settle(&mut self, joined: Result<(Id, Worked), JoinError>) {
        let id = joined.as_ref().map_or_else(JoinError::id, |(id, _)| *id);
        let Some(Running {
            task,
            lease,
            calls,
            recalled,
            ..
        }) = self.running.remove(&id)
        else {
            return;
        };
        let Work {
            set,
            column,
            ref slots,
            ..
        } = task.work;
        self.running_local -= u32::from(!self.columns[column].calls_model);
        let Worked { failures, bytes } = match joined {
            Ok((_, worked)) => worked,
            Err(error) if recalled && error.is_cancelled() => {
                self.around
                    .telemetry
                    .scheduler(Event::Cancelled)
                    .task(calls.tag)
                    .reason("cooldown")
                    .emit();
                self.release(lease, calls.tag);
                let earlier = Some(EarlierTries::of(&task, &calls).into());
                return self.enqueue(Task {
                    work: Work {
                        earlier,
                        ..task.work
                    },
                    ..task
                });
            }
            Err(error) => Worked::all_failed(slots, &self.failure_of_worker(&error, &calls)),
        };

        let done = (slots.len() - failures.len()) as u64;
        self.around.control.progress.lock().columns[column].done += done;
        self.columns[column].tally.has_succeeded |= done > 0;
        self.window.record_size(column, done, bytes);
        let mut failed = failures.iter().map(|(slot, _)| *slot).peekable();
        self.tracker.mark_complete(
            set,
            column,
            slots
                .iter()
                .copied()
                .filter(|slot| failed.next_if_eq(slot).is_none()),
        );
        let outcome = failures
            .first()
            .map_or("success", |(_, failure)| failure.reason.into());
        self.around
            .telemetry
            .scheduler(Event::TaskCompleted)
            .task(calls.tag)
            .reason(outcome)
            .rows(done)
            .emit();

        let mut stop = None;
        for (slot, failure) in failures {
            let cause = self.settle_failure(&task, &calls, slot, failure);
            stop = stop.or(cause);
        }
        self.release(lease, calls.tag);
        self.write_if_finished(set);
        if let Some(stop) = stop {
            self.stop(stop);
        }
    }

    /// Ends a task that will never get a lease.
    pub(super) fn cancel(&mut self, task: &Task) {
        self.around
            .telemetry
            .scheduler(Event::Cancelled)
            .task(self.tag(task))
            .reason("shutdown")
            .emit();
        task.work
            .slots
            .iter()
            .for_each(|&slot| self.leave_unfinished(&task.work, slot));
        self.write_if_finished(task.work.set);
    }

    pub(super) fn write_if_finished(&mut self, set: RowSetId) {
        if self.tracker.is_finished(set)
            && let Some(group) = self.window.finish_set(set)
        {
            self.write(group);
        }
    }

    fn failure_of_worker(&self, error: &JoinError, calls: &TaskCalls) -> Failure {
        if error.is_panic() {
            return internal(format!("a worker crashed: {error}"));
        }
        let stopping = matches!(self.phase, Phase::Stopping(..));
        let kind = if stopping {
            Event::Cancelled
        } else {
            Event::WorkerSpawnFailed
        };
        self.around.telemetry.scheduler(kind).task(calls.tag).emit();
        internal("a worker was cancelled").recover_by(Recovery::StopRun)
    }

    /// Gives the cause, where the failure should stop the run.
    fn settle_failure(
        &mut self,
        task: &Task,
        calls: &TaskCalls,
        slot: u32,
        failure: Failure,
    ) -> Option<Stop> {
        let stopping = matches!(self.phase, Phase::Stopping(..));
        let mut tries = EarlierTries::of(task, calls);
        let (rounds, most_rounds) = match (failure.recovery, failure.reason) {
            (Recovery::StopRun, _) => {
                self.leave_unfinished(&task.work, slot);
                return Some(match failure.reason {
                    Reason::Budget => Stop::Budget(failure),
                    // Unlike a model or a file, a validator is known by its column.
                    Reason::Validator => Stop::Fatal(Failure {
                        message: format!("column `{}`: {failure}", calls.column),
                        ..failure
                    }),
                    _ => Stop::Fatal(failure),
                });
            }
            (Recovery::Defer | Recovery::Retry, _) | (_, Reason::Cancelled) if stopping => {
                self.leave_unfinished(&task.work, slot);
                return None;
            }
            (Recovery::Defer, Reason::PluginLimit) => (&mut tries.deferrals, ROUNDS_FOR_MEMORY),
            (Recovery::Defer, _) => (&mut tries.deferrals, LATER_ROUNDS),
            (Recovery::Retry, _) => (&mut tries.retries, LATER_ROUNDS),
            _ => return self.drop_row(&task.work, calls, slot, failure),
        };
        if *rounds >= most_rounds {
            return self.drop_row(&task.work, calls, slot, failure);
        }
        *rounds += 1;
        let due = Instant::now() + ROUND_DELAY * *rounds;
        self.around
            .telemetry
            .scheduler(Event::RetryDeferred)
            .task(calls.tag)
            .reason(failure.reason)
            .emit();
        self.last_setback = Some(failure);

        // A batch breaks up, since each of its rows has its own count of rounds.
        self.tasks_made += 1;
        let id = if task.work.slots.len() == 1 {
            task.id
        } else {
            TaskId(self.tasks_made)
        };
        let work = Work {
            slots: [slot].into(),
            earlier: Some(tries.into()),
            ..task.work
        };
        self.deferred.insert((due, id), Task { id, work, ..*task });
        None
    }

    fn drop_row(
        &mut self,
        work: &Work,
        calls: &TaskCalls,
        slot: u32,
        failure: Failure,
    ) -> Option<Stop> {
        let table = self.window.set(work.set).table.clone();
        let row = table.ids()[slot as usize];
        let replaced = calls.gateway.replace_dropped && row.draw + 1 < CreateOptions::MOST_DRAWS;
        if replaced {
            calls.record_replaced(row, &failure);
        } else if !matches!(failure.recovery, Recovery::GiveUp | Recovery::Defer) {
            // Not after a call that gave out, since the answers before it were good.
            calls.retire_attempt(row);
        }
        let first_failure = self.tracker.mark_dropped(work.set, slot);
        {
            let mut progress = self.around.control.progress.lock();
            progress.columns[work.column].failed += 1;
            progress.rows_dropped += u64::from(first_failure && !replaced);
        }
        self.columns[work.column].tally.failed += u64::from(row.draw == 0);
        let stop = self.early_shutdown(work.column, &failure);
        if first_failure {
            self.around
                .telemetry
                .scheduler(Event::NonRetryableDropped)
                .task(calls.tag)
                .reason(failure.reason)
                .emit();
            let column = self.columns[work.column].name.clone();
            self.window.record_loss(
                work.set,
                Loss {
                    table,
                    slot: slot as usize,
                    column,
                    failure,
                },
            );
            if replaced {
                self.window.add_replacement(
                    work.set,
                    RowId {
                        draw: row.draw + 1,
                        ..row
                    },
                    &mut self.tracker,
                );
            }
        }
        self.tracker.mark_complete(work.set, work.column, [slot]);
        stop
    }

    fn leave_unfinished(&mut self, work: &Work, slot: u32) {
        if self.tracker.mark_dropped(work.set, slot) {
            self.window.record_unfinished_row(work.set);
            self.cut_short = true;
        }
        self.tracker.mark_complete(work.set, work.column, [slot]);
    }
}
