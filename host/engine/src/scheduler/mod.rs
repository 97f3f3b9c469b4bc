//! The control flow of a run: one loop that opens rows, starts tasks and takes their results.

mod columns;
mod cooldown;
mod dispatch;
mod growth;
mod health;
mod services;
mod settle;
mod watchdog;
mod window;
mod worker;

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future;
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::runtime::Handle;
use tokio::task::{self, AbortHandle, JoinError, JoinSet};
use tokio::time::{Instant, sleep_until};
use warpline_core::Failure;
use warpline_providers::RequestPressureSnapshotProvider;
use warpline_task_admission::{
    CompletionTracker, RowSetId, SchedulableTask, TaskAdmission, TaskAdmissionLease, TaskId,
};
use warpline_telemetry::SchedulerEventKind as Event;
use warpline_telemetry::{EndpointId, ObservedMaxima, Telemetry};

use self::columns::{Column, Group, Layout};
use self::health::Observer;
use self::watchdog::Idleness;
pub(crate) use self::watchdog::no_progress_timeout;
use self::window::RowWindow;
use self::worker::Worked;
use crate::calls::{Answers, Gateway, TaskCalls, internal, storage_failure};
use crate::capacity::Capacity;
use crate::execution::RowsToMake;
use crate::row_group::{RowGroup, RowGroupSink};
use crate::{ColumnProgress, Control, Pipeline, Progress, Stop};

/// How often the loop looks at what no event announces.
const TICK: Duration = Duration::from_millis(250);
/// How long a stopping run waits for its tasks once no answer is awaited.
const GRACE: Duration = Duration::from_secs(3);

type Task = SchedulableTask<Work>;

struct Work {
    set: RowSetId,
    column: usize,
    slots: Arc<[u32]>,
    earlier: Option<Box<EarlierTries>>,
}

/// What a cell that runs again brings along.
#[derive(Clone, Default)]
struct EarlierTries {
    deferrals: u32,
    retries: u32,
    answers: Arc<Answers>,
}

/// The lease stays here, not with the worker, so that it comes back however the worker ends.
struct Running {
    task: Task,
    lease: TaskAdmissionLease,
    calls: Arc<TaskCalls>,
    worker: AbortHandle,
    /// It was cancelled to make room, and runs again.
    recalled: bool,
}

enum Phase {
    Running,
    /// No new rows open. Those that are open go as far as they can without paying.
    Draining(Stop),
    /// Nothing new starts, and workers are cancelled at the deadline, which is `None` once passed.
    Stopping(Stop, Option<Instant>),
}

pub(crate) struct Surroundings {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) compute: Handle,
    pub(crate) sink: Arc<dyn RowGroupSink>,
    pub(crate) telemetry: Telemetry,
    pub(crate) control: Control,
}

pub(crate) struct AsyncTaskScheduler<'a> {
    pipeline: &'a Pipeline,
    capacity: &'a Capacity,
    around: Surroundings,
    pressure: RequestPressureSnapshotProvider,
    columns: Vec<Column>,
    groups: Vec<Group>,
    endpoints: Vec<EndpointId>,

    window: RowWindow<'a>,
    tracker: CompletionTracker,
    admission: TaskAdmission<Work>,
    /// Queued tasks whose turn has come, and that wait for a slot, local CPU or sandbox memory.
    selected: FxHashSet<TaskId>,
    workers: JoinSet<Worked>,
    running: FxHashMap<task::Id, Running>,
    running_local: u32,
    deferred: BTreeMap<(Instant, TaskId), Task>,
    writes: JoinSet<Result<(u64, u64), Failure>>,
    tasks_made: u64,

    started: Instant,
    phase: Phase,
    /// Some row was left unfinished or unwritten.
    cut_short: bool,
    idleness: Idleness,
    /// The last failure after which a cell was deferred.
    last_setback: Option<Failure>,
    observer: Observer,
}

impl<'a> AsyncTaskScheduler<'a> {
    pub(crate) fn new(
        pipeline: &'a Pipeline,
        capacity: &'a Capacity,
        rows: RowsToMake<'a>,
        around: Surroundings,
    ) -> Self {
        let Surroundings {
            gateway,
            telemetry,
            control,
            ..
        } = &around;
        let endpoints: Vec<_> = gateway
            .executor
            .resolver()
            .endpoints()
            .iter()
            .map(|endpoint| telemetry.endpoint(&endpoint.key))
            .collect();
        let Layout {
            columns,
            groups,
            graph,
            admission,
        } = Layout::new(
            pipeline, capacity, &rows.run, rows.end, telemetry, &endpoints,
        );
        let progress = pipeline.plan.nodes.iter().map(|node| ColumnProgress {
            name: node.name.clone(),
            column_type: node.column_type.clone(),
            ..ColumnProgress::default()
        });
        *control.progress.lock() = Progress {
            rows: rows.count,
            columns: progress.collect(),
            ..Progress::default()
        };
        control.pressure.get_or_init(|| gateway.executor.pressure());
        let services = columns.iter().map(|column| column.services.clone());
        control.services.get_or_init(|| services.collect());
        let started = Instant::now();
        Self {
            pipeline,
            capacity,
            pressure: gateway.executor.pressure(),
            window: RowWindow::new(
                rows.groups,
                capacity,
                pipeline.plan.columns.len(),
                columns.len(),
            ),
            tracker: CompletionTracker::new(&graph),
            admission: TaskAdmission::new(&admission),
            selected: FxHashSet::default(),
            workers: JoinSet::new(),
            running: FxHashMap::default(),
            running_local: 0,
            deferred: BTreeMap::new(),
            writes: JoinSet::new(),
            tasks_made: 0,
            started,
            phase: Phase::Running,
            cut_short: false,
            idleness: Idleness::default(),
            last_setback: None,
            observer: Observer::new(groups.len(), endpoints.len()),
            columns,
            groups,
            endpoints,
            around,
        }
    }

    pub(crate) async fn run(mut self) -> (Option<Stop>, ObservedMaxima) {
        let (control, journal, mut pressure) = (
            self.around.control.clone(),
            self.around.gateway.journal.clone(),
            self.pressure.clone(),
        );
        let mut interrupted = pin!(control.interrupted.cancelled());
        let mut journal_failed = pin!(async {
            let Some(journal) = &journal else {
                return future::pending().await;
            };
            journal.failed().await
        });
        let mut next_tick = self.started + TICK;
        let mut timer = pin!(sleep_until(next_tick));
        loop {
            let cooldown_end = self.start_what_can_start();
            self.report_health(false);
            if self.window.open_groups() == 0 && self.writes.is_empty() {
                break;
            }
            let grace_end = if let Phase::Stopping(_, deadline) = self.phase {
                deadline
            } else {
                None
            };
            let first_retry = self.deferred.first_key_value().map(|((due, _), _)| *due);
            let wake = [cooldown_end, grace_end, first_retry]
                .into_iter()
                .flatten()
                .fold(next_tick, Instant::min);
            if timer.deadline() != wake || timer.is_elapsed() {
                timer.as_mut().reset(wake);
            }
            let stopping = matches!(self.phase, Phase::Stopping(..));
            tokio::select! {
                biased;
                () = &mut interrupted, if !stopping => self.stop(Stop::Interrupted),
                error = &mut journal_failed, if !stopping => self.stop(Stop::Fatal(storage_failure(error))),
                () = pressure.changed() => self.read_pressure(),
                () = &mut timer => {
                    let now = Instant::now();
                    self.meet_deadlines(now);
                    if now >= next_tick {
                        next_tick = now + TICK;
                        self.tick(now);
                    }
                }
                Some(written) = self.writes.join_next() => self.checkpoint(written),
                Some(joined) = self.workers.join_next_with_id() => {
                    // Taking every result that is there lets local columns get their rows in batches.
                    self.settle(joined);
                    while let Some(joined) = self.workers.try_join_next_with_id() {
                        self.settle(joined);
                    }
                }
            }
        }
        let cut_short = self.cut_short || self.window.next_waiting().is_some();
        let maxima = self.observed_maxima();
        match self.phase {
            Phase::Draining(stop) | Phase::Stopping(stop, _) if cut_short => (Some(stop), maxima),
            _ => (None, maxima),
        }
    }

    /// Gives the end of a cooldown that holds tasks back.
    fn start_what_can_start(&mut self) -> Option<Instant> {
        loop {
            self.open_row_groups();
            self.enqueue_ready();
            let blocked = self.dispatch();
            if !self.grow_window() && !self.has_room_for_rows() {
                return blocked.until.map(|until| self.started + until);
            }
        }
    }

    fn has_room_for_rows(&mut self) -> bool {
        matches!(self.phase, Phase::Running)
            && self.window.has_room(self.writes.len())
            && self.window.next_waiting().is_some()
    }

    fn open_row_groups(&mut self) {
        while matches!(self.phase, Phase::Running)
            && let Some((index, rows)) = self.window.admit(self.writes.len(), &mut self.tracker)
        {
            self.around
                .telemetry
                .scheduler(Event::RowGroupAdmitted)
                .row_group(index)
                .rows(rows)
                .emit();
        }
    }

    fn meet_deadlines(&mut self, now: Instant) {
        while let Some(due) = self
            .deferred
            .first_entry()
            .filter(|entry| entry.key().0 <= now)
        {
            let task = due.remove();
            self.around
                .telemetry
                .scheduler(Event::SalvageRedispatched)
                .task(self.tag(&task))
                .emit();
            self.enqueue(task);
        }
        let awaits_answers = self.awaits_answers();
        if let Phase::Stopping(stop, deadline @ Some(_)) = &mut self.phase {
            if awaits_answers && !matches!(stop, Stop::NoProgress { .. }) {
                *deadline = Some(now + GRACE);
            } else if deadline.take_if(|deadline| *deadline <= now).is_some() {
                self.workers.abort_all();
            }
        }
    }

    /// Whether a working server has a request in flight, which is probably being paid for.
    fn awaits_answers(&self) -> bool {
        (self.pressure.endpoints()).any(|endpoint| endpoint.in_flight > 0 && !endpoint.is_down)
            || (self.columns.iter()).any(|column| column.services.requests_in_flight() > 0)
    }

    fn tick(&mut self, now: Instant) {
        self.grow_shares();
        self.recall_idle_tasks();
        self.report_health(true);
        self.watch_services(now);
        self.check_progress(now);
    }

    fn write(&mut self, group: RowGroup) {
        let (index, rows) = (group.index, group.rows_made());
        if rows > 0 || !group.losses.is_empty() {
            let written = self.around.sink.clone().write(group);
            self.writes
                .spawn(async move { written.await.map(|()| (index, rows)) });
        }
    }

    fn checkpoint(&mut self, written: Result<Result<(u64, u64), Failure>, JoinError>) {
        match written.map_err(internal).flatten() {
            Ok((index, rows)) => {
                self.around.control.progress.lock().rows_written += rows;
                self.around
                    .telemetry
                    .scheduler(Event::RowGroupCheckpointed)
                    .row_group(index)
                    .rows(rows)
                    .emit();
            }
            Err(failure) => {
                self.cut_short = true;
                self.stop(Stop::Fatal(failure));
            }
        }
    }

    /// The first cause stands, except that a spent budget gives way to any other.
    fn stop(&mut self, stop: Stop) {
        match (&self.phase, &stop) {
            (Phase::Stopping(..), _) | (Phase::Draining(_), Stop::Budget(_)) => {}
            (Phase::Running, Stop::Budget(_)) => {
                self.phase = Phase::Draining(stop);
                self.read_pressure();
            }
            _ => {
                self.phase = Phase::Stopping(stop, Some(Instant::now() + GRACE));
                self.around.gateway.executor.shutdown();
                (self.columns.iter()).for_each(|column| column.services.stop());
                let deferred = std::mem::take(&mut self.deferred).into_values();
                for task in self.admission.shut_down().into_iter().chain(deferred) {
                    self.cancel(&task);
                }
            }
        }
    }
}
