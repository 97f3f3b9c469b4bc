//! The tasks that are running, each on the threads that suit it.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tokio::runtime::Handle;
use tokio::task::{AbortHandle, Id, JoinError, JoinSet};
use warpline_core::{Placement, Recovery};
use warpline_gateway::{RunCalls, TaskCalls, TaskSpec, internal};
use warpline_task_admission::LaneId;
use warpline_telemetry::{RuntimeCorrelationProvider, SchedulerEventKind as Event, Telemetry};

use super::queue::Admitted;
use super::worker::{self, Worked};

/// Rows of this size take long enough to render and check that they would hold up the I/O thread.
const LARGE_ROW_BYTES: u64 = 64 << 10;

pub(super) struct Workers {
    tasks: JoinSet<Worked>,
    running: FxHashMap<Id, Running>,
    local: usize,
    calls: Arc<RunCalls>,
    compute: Handle,
    telemetry: Telemetry,
}

/// The lease stays here, not with the worker, so that it comes back however the worker ends.
struct Running {
    admitted: Admitted,
    calls: Arc<TaskCalls>,
    worker: AbortHandle,
    cancelled: Option<Cancelled>,
    /// An interrupted run waits for it.
    is_awaited: bool,
}

#[derive(Clone, Copy)]
enum Cancelled {
    ToMakeRoom,
    ToStop,
}

/// A task whose worker has ended.
pub(super) struct Ended {
    pub(super) admitted: Admitted,
    pub(super) calls: Arc<TaskCalls>,
    /// `None` if it was preempted, and must run again.
    pub(super) worked: Option<Worked>,
}

impl Workers {
    pub(super) fn new(calls: Arc<RunCalls>, compute: Handle, telemetry: Telemetry) -> Self {
        Self {
            tasks: JoinSet::new(),
            running: FxHashMap::default(),
            local: 0,
            calls,
            compute,
            telemetry,
        }
    }

    pub(super) fn running(&self) -> usize {
        self.running.len()
    }

    /// How many of the running tasks call no model.
    pub(super) fn running_local(&self) -> usize {
        self.local
    }

    /// Whether a task is at work, and not held up by a server. One may compute for long between its calls.
    pub(super) fn has_local_work(&self) -> bool {
        self.running.values().any(
            |Running {
                 admitted, calls, ..
             }| {
                let column = &admitted.task.work.column;
                let is_held_up = column.services.is_awaited() && calls.waits_for_a_service();
                match column.calls_model {
                    true => !calls.waits_for_a_model() && !calls.waits_for_a_service(),
                    false => !is_held_up,
                }
            },
        )
    }

    pub(super) fn spawn(&mut self, admitted: Admitted, row_bytes: u64) {
        let (work, tag) = (&admitted.task.work, admitted.tag);
        let placement = match work.column.placement {
            Placement::Io if row_bytes >= LARGE_ROW_BYTES => Placement::Compute,
            placement => placement,
        };
        let calls = Arc::new(TaskCalls::new(TaskSpec {
            run: self.calls.clone(),
            table: work.set.calls.clone(),
            log: work
                .earlier
                .as_ref()
                .map(|earlier| earlier.log.clone())
                .unwrap_or_default(),
            column: work.column.name.clone(),
            retries: work.rounds().retries,
            placement,
            tag,
            services: work.column.services.clone(),
            shares_calls: work.column.takes_whole_set,
            calls_model: work.column.calls_model,
        }));
        // Before the spawn, or a worker on another thread could get its own events in first.
        let spawned = self.telemetry.scheduler(Event::WorkerSpawned);
        spawned.task(tag).rows(work.slots.len() as u64).emit();
        let task = RuntimeCorrelationProvider::scope(tag, worker::run(work.clone(), calls.clone()));
        let worker = match placement {
            Placement::Io => self.tasks.spawn_on(task, &self.calls.io),
            Placement::Compute => self.tasks.spawn_on(task, &self.compute),
            Placement::Blocking => {
                (self.tasks).spawn_blocking_on(|| Handle::current().block_on(task), &self.compute)
            }
        };
        self.local += usize::from(!work.column.calls_model);
        let running = Running {
            admitted,
            calls,
            worker,
            cancelled: None,
            is_awaited: false,
        };
        self.running.insert(running.worker.id(), running);
    }

    /// Cancels the tasks of these lanes that only wait for a model. They keep the answers that they have.
    pub(super) fn preempt(&mut self, is_preempted: impl Fn(LaneId) -> bool) {
        for running in self.running.values_mut() {
            if running.calls.waits_only_for_models() && is_preempted(running.admitted.task.lane) {
                running.cancelled = Some(Cancelled::ToMakeRoom);
                running.worker.abort();
            }
        }
    }

    /// Tells the running tasks' generators of an interrupt.
    pub(super) fn wind_down(&mut self) {
        let mut answers = FxHashMap::default();
        for running in self.running.values_mut() {
            let column = &running.admitted.task.work.column;
            running.is_awaited = *answers
                .entry(column.index)
                .or_insert_with(|| column.generator.wind_down());
        }
    }

    pub(super) fn has_awaited(&self) -> bool {
        self.running.values().any(|running| running.is_awaited)
    }

    pub(super) fn cancel_all(&mut self) {
        (self.running.values_mut()).for_each(|running| running.cancelled = Some(Cancelled::ToStop));
        self.tasks.abort_all();
    }

    /// `None` if no task is running.
    pub(super) async fn next_ended(&mut self) -> Option<Ended> {
        let joined = self.tasks.join_next_with_id().await?;
        self.ended(joined)
    }

    pub(super) fn already_ended(&mut self) -> Option<Ended> {
        let joined = self.tasks.try_join_next_with_id()?;
        self.ended(joined)
    }

    fn ended(&mut self, joined: Result<(Id, Worked), JoinError>) -> Option<Ended> {
        let id = joined.as_ref().map_or_else(JoinError::id, |(id, _)| *id);
        let Running {
            admitted,
            calls,
            cancelled,
            ..
        } = self.running.remove(&id)?;
        let work = &admitted.task.work;
        self.local -= usize::from(!work.column.calls_model);
        let event = |kind| self.telemetry.scheduler(kind).task(admitted.tag);
        let failed = |failure| Some(Worked::all_failed(&work.slots, &failure));
        let worked = match (joined, cancelled) {
            (Ok((_, worked)), _) => Some(worked),
            (Err(error), _) if error.is_panic() => {
                failed(internal(format!("a worker crashed: {error}")))
            }
            (Err(_), Some(Cancelled::ToMakeRoom)) => {
                event(Event::Cancelled).reason("cooldown").emit();
                None
            }
            (Err(_), cancelled) => {
                event(cancelled.map_or(Event::WorkerSpawnFailed, |_| Event::Cancelled)).emit();
                failed(internal("a worker was cancelled").recover_by(Recovery::StopRun))
            }
        };
        Some(Ended {
            admitted,
            calls,
            worked,
        })
    }
}
