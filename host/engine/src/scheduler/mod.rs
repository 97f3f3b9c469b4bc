//! The loop of a run. It holds no policy, and only connects parts that each own their state:
//!
//! 1. [`OpenRows`] opens as many rows as its window takes, and gives the cells that are ready.
//! 2. [`TaskQueue`] makes tasks of them, and admits those whose turn it is.
//! 3. [`Workers`] runs each admitted task.
//! 4. [`Observer`] reports the state, and the loop sleeps until something happens.
//! 5. An ended task's cells go to [`Steps`], which moves their rows on. [`Rounds`](rounds::Rounds) says
//!    what becomes of a failed one, and the [`Watchdog`] whether the run goes on.
//! 6. A finished segment goes to [`Writes`], and then frees its room in the window.
//! 7. When every row has had its turn, [`Parked`] starts another pass if a cell was parked. Before
//!    that, the [`Courier`] takes the parked requests through their providers' batch routes.
//!
//! [`Phase`] says whether the run is winding down, and [`Servers`] what it waits for outside.

mod columns;
mod draws;
mod health;
mod passes;
mod phase;
mod queue;
mod room;
mod rounds;
mod rows;
mod servers;
mod set;
mod shares;
mod steps;
mod tallies;
mod task;
mod turns;
mod worker;
mod workers;
mod writes;

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, future};
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep_until};
use warpline_batches::Courier;
use warpline_core::{BoxFuture, Failure, StepKind};
use warpline_gateway::{Awaited, Dispatch, RunCalls, TaskCalls, blocking};
use warpline_plan::Plan;
use warpline_task_admission::SchedulerResourceKey::Local;
use warpline_task_admission::{
    Activity, CompletionTracker, FailureCount, FailureLimit, RowWindow, TaskAdmission, Watchdog,
};
use warpline_telemetry::SchedulerEventKind as Event;
use warpline_telemetry::{ObservedMaxima, SchedulerDraft, SchedulerHealth, Telemetry};

use self::columns::Layout;
use self::draws::Draws;
pub(crate) use self::draws::MOST_FAILED_DRAWS;
use self::health::{Glimpse, Observer};
use self::passes::Parked;
use self::phase::Phase;
use self::queue::{Admitted, TaskQueue};
use self::room::Room;
use self::rounds::Next;
use self::rows::OpenRows;
pub(crate) use self::rows::RowsToMake;
use self::servers::Servers;
use self::steps::{Rules, Steps};
use self::tallies::Tallies;
use self::task::{EarlierTries, Task, Work};
use self::turns::Undecided;
use self::workers::{Ended, Workers};
use self::writes::{Ending, Writes, Written};
use crate::capacity::Capacity;
use crate::control::Control;
use crate::outcome::{CellCounts, Stop};
use crate::pipeline::Pipeline;
use crate::segment::RowSink;
use crate::tokens::ColumnTokens;

/// How often the loop looks at what no event announces.
const TICK: Duration = Duration::from_millis(250);

pub(crate) struct Surroundings {
    pub(crate) calls: Arc<RunCalls>,
    pub(crate) compute: Handle,
    pub(crate) sink: Arc<dyn RowSink>,
    pub(crate) telemetry: Telemetry,
    pub(crate) control: Control,
}

pub(crate) struct Scheduler<'a> {
    setting: Setting<'a>,
    rows: OpenRows<'a>,
    queue: TaskQueue,
    workers: Workers,
    writes: Writes,
    parked: Parked,
    watchdog: Watchdog,
    servers: Servers,
    observer: Observer,
    phase: Phase,
    /// Some row was left unfinished or unwritten.
    is_cut_short: bool,
    tallies: Tallies,
    courier: Option<Courier>,
    awaits_batches: bool,
    /// The cause, where batches have spent the budget. Any row may have all its answers, so all get their turn.
    spent_budget: Option<Stop>,
}

/// What the loop knows when it ends.
pub(crate) struct Finished {
    pub(crate) stop: Option<Stop>,
    pub(crate) maxima: ObservedMaxima,
    pub(crate) column_tokens: BTreeMap<String, ColumnTokens>,
    /// By column.
    pub(crate) last_pass: Vec<CellCounts>,
    pub(crate) value_bytes: Vec<Option<f64>>,
}

/// What stays the same throughout a run.
struct Setting<'a> {
    plan: &'a Plan,
    capacity: &'a Capacity,
    layout: Layout,
    around: Surroundings,
    started: Instant,
}

pub(crate) fn no_progress_timeout(plan: &Plan) -> Duration {
    const USUAL_SECONDS: u32 = 300;
    let stated = plan.run_config.no_progress_timeout_seconds;
    Duration::from_secs(stated.map_or(USUAL_SECONDS, Into::into).into())
}

impl<'a> Scheduler<'a> {
    pub(crate) async fn run(mut self) -> Finished {
        let Surroundings { control, calls, .. } = &self.setting.around;
        let (control, calls, mut pressure) = (
            control.clone(),
            calls.clone(),
            self.servers.pressure.clone(),
        );
        let mut interrupted = pin!(control.interrupted.cancelled());
        let mut journal_failed = pin!(async {
            match &calls.journal {
                Some(journal) => journal.failed().await,
                None => future::pending().await,
            }
        });
        self.read_pressure();
        if self.courier.is_some() {
            let collected = self.collect_earlier_batches().await;
            self.stop_between_passes(collected);
        }
        let mut next_tick = Instant::now() + TICK;
        let mut timer = pin!(sleep_until(next_tick));
        loop {
            let cooldown_end = self.start_what_can_start();
            self.report_health(false);
            if self.rows.is_empty() && self.writes.running() == 0 {
                if self.parked.is_empty() || !self.phase.is_running() {
                    break;
                }
                match self.begin_next_pass().await {
                    Ok(false) => break,
                    begun => self.stop_between_passes(begun.map(drop)),
                }
                continue;
            }
            let due = [cooldown_end, self.queue.next_due()].into_iter().flatten();
            let wake = (due
                .map(|due| self.setting.started + due)
                .chain(self.phase.deadline()))
            .fold(next_tick, Instant::min);
            if timer.deadline() != wake || timer.is_elapsed() {
                timer.as_mut().reset(wake);
            }
            let is_stopping = self.phase.is_stopping();
            tokio::select! {
                biased;
                () = &mut interrupted, if !is_stopping => {
                    self.workers.wind_down();
                    self.stop(Stop::Interrupted);
                }
                error = &mut journal_failed, if !is_stopping => self.stop(Stop::Fatal(error.into())),
                () = pressure.changed() => self.read_pressure(),
                () = &mut timer => {
                    let now = Instant::now();
                    self.queue.enqueue_due(self.now());
                    if self.phase.ends_grace(now, self.servers.owe_answers() || self.workers.has_awaited()) {
                        self.workers.cancel_all();
                    }
                    if now >= next_tick {
                        next_tick = now + TICK;
                        self.tick(now);
                    }
                }
                Some(written) = self.writes.next() => self.note_written(written),
                Some(ended) = self.workers.next_ended() => {
                    // Taking every result that is there lets local columns get their rows in batches.
                    self.settle(ended);
                    while let Some(ended) = self.workers.already_ended() {
                        self.settle(ended);
                    }
                }
            }
        }
        let is_cut_short =
            self.is_cut_short || !self.parked.is_empty() || self.rows.next_waiting().is_some();
        let counted = self.setting.plan.nodes.iter().zip(&self.tallies.tokens);
        Finished {
            maxima: self.observer.maxima(&self.setting.layout.groups),
            column_tokens: counted
                .filter_map(|(node, tokens)| Some((node.name.clone(), tokens.report()?)))
                .collect(),
            stop: (self.phase.into_stop().or(self.spent_budget)).filter(|_| is_cut_short),
            value_bytes: self
                .tallies
                .mean_value_bytes(self.setting.plan.columns.len()),
            last_pass: self.tallies.of_pass,
        }
    }

    async fn collect_earlier_batches(&mut self) -> Result<(), Stop> {
        self.wait_for_batches(|courier| courier.collect_earlier().boxed())
            .await?;
        let journal = self.setting.around.calls.journal.clone();
        let begin = move || Ok(journal.iter().try_for_each(|it| it.begin_passes())?);
        blocking(begin).await.map_err(Stop::Fatal)
    }

    /// Gets what the parked cells wait for. False where it is requests, and the run is a dry one.
    async fn begin_next_pass(&mut self) -> Result<bool, Stop> {
        let calls = self.setting.around.calls.clone();
        let awaited = self.parked.end_pass(&self.setting.plan.nodes, &calls).await;
        let awaited = awaited.map_err(Stop::Fatal)?;
        match (&calls.dispatch, awaited) {
            (Dispatch::Rehearsal(_), Awaited::Request) => return Ok(false),
            (Dispatch::Rehearsal(rehearsal), Awaited::Claim) => drop(rehearsal.take()),
            (Dispatch::Batches(batches), Awaited::Claim) => batches.discard_parked(),
            _ => {}
        }
        let config = &self.setting.plan.run_config;
        if awaited == Awaited::Request && !config.disable_early_shutdown {
            let (least, progress) = (
                config.shutdown_error_window.max(1),
                self.setting.around.control.progress(),
            );
            self.tallies
                .hopeless(least.into(), &progress)
                .map_or(Ok(()), Err)?;
        }
        self.rows.repeat(self.parked.take_row_groups());
        self.setting.around.control.progress.lock().roots_finished = self.rows.roots_ended;
        self.tallies.begin_pass();
        self.watchdog.begin_pass();
        if awaited == Awaited::Request {
            self.wait_for_batches(|courier| courier.deliver_parked().boxed())
                .await?;
            self.spent_budget = calls.executor.check_budget().err().map(Stop::Budget);
        }
        Ok(true)
    }

    /// The watchdog does not tick meanwhile. A stop leaves the batches with their providers.
    async fn wait_for_batches(
        &mut self,
        errand: fn(&mut Courier) -> BoxFuture<'_, Result<(), Failure>>,
    ) -> Result<(), Stop> {
        self.awaits_batches = true;
        self.report_health(false);
        let ended = match &mut self.courier {
            Some(courier) => {
                (self.setting.around.control.interrupted)
                    .run_until_cancelled(errand(courier))
                    .await
            }
            None => Some(Ok(())),
        };
        self.awaits_batches = false;
        self.report_health(false);
        ended.ok_or(Stop::Interrupted)?.map_err(Stop::Fatal)
    }

    fn stop_between_passes(&mut self, result: Result<(), Stop>) {
        if let Err(stop) = result {
            self.is_cut_short = true;
            self.stop(stop);
        }
    }

    pub(crate) fn new(
        pipeline: &'a Pipeline,
        capacity: &'a Capacity,
        rows: RowsToMake<'a>,
        around: Surroundings,
        courier: Option<Courier>,
    ) -> Self {
        let Surroundings {
            calls, telemetry, ..
        } = &around;
        let (plan, config) = (&pipeline.plan, &pipeline.plan.run_config);
        let endpoints = calls.executor.resolver().endpoints().iter();
        let (tags, names): (Vec<_>, Vec<_>) = (endpoints
            .map(|endpoint| (telemetry.endpoint(&endpoint.key), endpoint.key.to_string())))
        .unzip();
        let layout = Layout::new(
            pipeline,
            capacity,
            &rows.run,
            rows.end,
            &rows.held_nodes,
            telemetry,
            &tags,
        );
        let columns = || layout.columns.iter();
        let services = columns().map(|column| column.services.clone()).collect();
        (around.control).begin(rows.count, &plan.nodes, calls, services);
        let failure_limit = (!config.disable_early_shutdown).then(|| FailureLimit {
            least_failures: config.shutdown_error_window.max(1).into(),
            share: config.shutdown_error_rate,
        });
        let rules = Rules {
            finishes_lost_rows: calls.moves_answers(),
            is_shard: rows.is_shard,
            folder: rows.scratch_folder,
        };
        let rooms =
            (0..plan.levels.len()).map(|level| Room::new(capacity.window, layout.sizes(level)));
        let draws =
            (calls.replaces_dropped).then(|| Draws::new(plan, &rows.held_nodes, rows.run.rows));
        let steps = Steps::new(
            plan,
            rules,
            CompletionTracker::new(&layout.graph),
            rooms.collect(),
            draws,
        );
        let has_distinct = plan
            .steps
            .iter()
            .any(|step| step.kind == StepKind::Distinct);
        // A dry run counts the cells of its last pass alone.
        let repeats_written = calls.is_dry() || (has_distinct && calls.may_park());
        Self {
            rows: OpenRows::new(
                rows.groups,
                RowWindow::new(capacity.window, layout.sizes(0))
                    .keeping_groups_whole(columns().any(|column| column.takes_whole_set)),
                steps,
                telemetry.clone(),
            ),
            queue: TaskQueue::new(TaskAdmission::new(&layout.admission), telemetry.clone()),
            workers: Workers::new(calls.clone(), around.compute.clone(), telemetry.clone()),
            writes: Writes::new(around.sink.clone()),
            parked: Parked::new(plan.nodes.len(), repeats_written),
            watchdog: Watchdog::new(
                columns().map(|column| column.calls_model),
                failure_limit,
                no_progress_timeout(plan),
            ),
            servers: Servers::new(calls.executor.clone(), &layout.columns),
            observer: Observer::new(
                layout.groups.len(),
                tags.into_iter().zip(names).collect(),
                telemetry.clone(),
            ),
            phase: Phase::Running,
            is_cut_short: false,
            tallies: Tallies::new(plan.nodes.len(), repeats_written),
            courier,
            awaits_batches: false,
            spent_budget: None,
            setting: Setting {
                plan,
                capacity,
                layout,
                around,
                started: Instant::now(),
            },
        }
    }

    /// Gives the end of a cooldown that holds tasks back.
    fn start_what_can_start(&mut self) -> Option<Duration> {
        let now = self.now();
        loop {
            self.move_rows_on();
            let is_writing = self.writes.running() > 0;
            if !self.phase.is_stopping() {
                self.rows.open_more(self.phase.is_running(), is_writing);
            }
            let ready = self
                .rows
                .take_ready(&self.setting.layout.columns, is_writing);
            for work in ready {
                let task = self.queue.task_for(work);
                self.enqueue(task);
            }
            // A task group that must sit out a cooldown needs no share kept for it.
            let Layout {
                columns, groups, ..
            } = &self.setting.layout;
            for (index, group) in groups.iter().enumerate() {
                let is_live = group.columns.iter().any(|&column| {
                    self.rows.steps.tracker.unfinished(column) > 0
                        && !self
                            .queue
                            .admission
                            .is_passed_over(columns[column].lane, now)
                });
                self.queue.admission.set_live(index, is_live);
            }
            let cooldown_end = loop {
                match self.queue.admit(now) {
                    Ok(admitted) => self.spawn(admitted),
                    Err(cooldown_end) => break cooldown_end,
                }
            };
            if !self.rows.steps.tracker.has_news() && !self.grow_window(now) {
                self.queue.report_next_in_turn();
                return cooldown_end;
            }
        }
    }

    /// Works out what follows from the cells that have ended, and hands on what is finished.
    fn move_rows_on(&mut self) {
        loop {
            let (segments, stop) = self.rows.advance(self.phase.is_stopping());
            for segment in segments {
                self.is_cut_short |= !segment.has_parked_cell && segment.ends.contains(&None);
                self.writes.push(segment);
            }
            match stop {
                Some(stop) => self.stop(stop),
                None => break,
            }
        }
        let mut progress = self.setting.around.control.progress.lock();
        progress.roots_finished = self.rows.roots_ended;
        self.rows.steps.report(&mut progress);
    }

    /// Widens the window where only a straggler or a cooldown keeps the open rows from finishing. Where
    /// local work, the writer or retries are the bottleneck, more rows would only pile up before it.
    fn grow_window(&mut self, now: Duration) -> bool {
        let openers = self
            .setting
            .layout
            .columns
            .iter()
            .filter(|column| column.opens_chain);
        let backlog = self.setting.capacity.buffer_size.get().into();
        self.phase.is_running()
            && self.workers.running_local() + self.writes.running() == 0
            && self.queue.deferred() < self.workers.running().max(2)
            && (self.queue.admission).wants_more_rows(
                openers.map(|column| column.lane),
                backlog,
                now,
            )
            && self.rows.grow_window()
    }

    fn enqueue(&mut self, task: Task) {
        if !self.phase.is_stopping() {
            return self.queue.enqueue(task);
        }
        self.event(Event::Cancelled)
            .task(task::tag(&task))
            .reason("shutdown")
            .emit();
        (task.work.slots.iter())
            .for_each(|&slot| self.leave_undecided(&task.work, slot, Undecided::Unfinished));
    }

    fn leave_undecided(&mut self, work: &Work, slot: u32, cause: Undecided) {
        (self.rows.steps).leave_undecided(work.set.id, work.column.index, slot, cause);
    }

    fn spawn(&mut self, mut admitted: Admitted) {
        let work = &mut admitted.task.work;
        self.rows.steps.keep_wanted(work);
        let Some(&first) = work.slots.first() else {
            self.event(Event::Cancelled)
                .task(admitted.tag)
                .reason("row_dropped")
                .emit();
            return self.queue.release(admitted.lease, admitted.tag);
        };
        let has_started = (work.earlier.as_ref()).is_some_and(|earlier| earlier.has_started);
        if !has_started && work.row(first).draw == 0 {
            self.watchdog
                .start_cells(work.column.index, work.slots.len() as u64);
        }
        let row_bytes =
            self.rows.window.row_bytes() + self.rows.steps.bytes_below_root(work.column.level);
        self.workers.spawn(admitted, row_bytes);
    }

    fn settle(
        &mut self,
        Ended {
            admitted,
            calls,
            worked,
        }: Ended,
    ) {
        let Admitted {
            mut task,
            lease,
            tag,
        } = admitted;
        let Some(worked) = worked else {
            self.queue.release(lease, tag);
            task.work.earlier = Some(Box::new(EarlierTries {
                rounds: task.work.rounds(),
                log: calls.spec.log.clone(),
                has_started: true,
            }));
            return self.enqueue(task);
        };
        let (work, column, done) = (&task.work, task.work.column.index, worked.done.len() as u64);
        let (parked, place) = (
            worked.parked.len() as u64,
            (work.set.segment.row_group, column),
        );
        let slots = worked.done.iter().take_while(|_| work.column.calls_model);
        let usages = slots.filter_map(|&slot| calls.usage(work.row(slot)));
        let newly_done = self.tallies.add(place, CellCounts { done, parked }, usages);
        self.setting.around.control.progress.lock().columns[column].done += newly_done;
        self.watchdog.finish_cells(column, done);
        self.watchdog.park_cells(parked);
        if self.setting.around.calls.is_dry() {
            self.tallies.measure(work, &worked.done);
        }
        if work.column.level == 0 {
            (self.rows.window).measure(work.column.index_in_level, done, worked.bytes as u64);
        }
        self.rows
            .steps
            .complete(work, worked.done, worked.bytes as u64, &calls);
        let outcome = match (worked.failed.first(), worked.parked.first()) {
            (Some((_, failure)), _) => failure.reason.into(),
            (None, Some(_)) => "parked",
            (None, None) => "success",
        };
        self.event(Event::TaskCompleted)
            .task(tag)
            .reason(outcome)
            .rows(done)
            .emit();
        for (slot, awaited) in worked.parked {
            self.parked.add_cell(column, awaited);
            (calls.unusable_reply(work.row(slot)).into_iter())
                .for_each(|it| self.tallies.add_unusable(column, it));
            self.leave_undecided(work, slot, Undecided::Parked);
        }
        let mut stop = None;
        for (slot, failure) in worked.failed {
            let cause = self.settle_failure(&task, &calls, slot, failure);
            stop = stop.or(cause);
        }
        self.queue.release(lease, tag);

        stop.into_iter().for_each(|stop| self.stop(stop));
    }

    /// Gives the cause, where the failure should stop the run.
    fn settle_failure(
        &mut self,
        task: &Task,
        calls: &Arc<TaskCalls>,
        slot: u32,
        failure: Failure,
    ) -> Option<Stop> {
        let (work, mut rounds) = (&task.work, task.work.rounds());
        let (delay, has_started) =
            match rounds.after(&failure, &work.column.name, self.phase.is_stopping()) {
                Next::DropRow => return self.drop_row(work, calls, slot, failure),
                Next::LeaveUnfinished(stop) => {
                    self.leave_undecided(work, slot, Undecided::Unfinished);
                    return stop;
                }
                Next::RunAgainAfter(delay) => (delay, true),
                Next::RunAlone => (Duration::ZERO, false),
            };
        self.event(Event::RetryDeferred)
            .task(calls.spec.tag)
            .reason(failure.reason)
            .emit();
        if has_started {
            self.servers.last_setback = Some(failure);
        } else if work.row(slot).draw == 0 {
            self.watchdog.take_back_cell(work.column.index);
        }
        let earlier = EarlierTries {
            rounds,
            log: calls.spec.log.clone(),
            has_started,
        };
        let cell = Work {
            slots: [slot].into(),
            earlier: Some(earlier.into()),
            ..work.clone()
        };
        self.queue.defer(task, cell, self.now() + delay);
        None
    }

    fn drop_row(
        &mut self,
        work: &Work,
        calls: &Arc<TaskCalls>,
        slot: u32,
        failure: Failure,
    ) -> Option<Stop> {
        let (row, column) = (work.row(slot), work.column.index);
        let is_new = calls.is_new_failure(row, &failure);
        let is_first =
            self.rows
                .steps
                .lose(work, slot, failure.clone(), is_new.then(|| calls.clone()));
        if !is_new {
            return None;
        }
        if is_first {
            self.event(Event::NonRetryableDropped)
                .task(calls.spec.tag)
                .reason(failure.reason)
                .emit();
        }
        self.setting.around.control.progress.lock().columns[column].failed += 1;
        let FailureCount { failed, started } = self.watchdog.fail_cell(column, row.draw == 0)?;
        Some(Stop::EarlyShutdown {
            failed,
            started,
            column: work.column.name.to_string(),
            failure,
        })
    }

    fn note_written(&mut self, written: Written) {
        self.rows.release(written.held);
        if let Some(ending) = written.ending {
            self.tallies.end_row_group(written.row_group.index, ending);
        }
        match written.ending {
            Some(Ending::Written { rows }) => {
                self.setting.around.control.progress.lock().rows_written += rows;
                self.event(Event::RowGroupCheckpointed)
                    .row_group(written.row_group.index)
                    .rows(rows)
                    .emit();
                self.parked.add_written(written.row_group);
            }
            Some(Ending::Repeated) => self.parked.add_written(written.row_group),
            Some(Ending::Parked) => self.parked.add_row_group(written.row_group),
            Some(Ending::Empty | Ending::Failed) | None => {}
        }
        if let Some(failure) = written.failure {
            self.is_cut_short = true;
            self.stop(Stop::Fatal(failure));
        }
    }

    /// Passes stage 2's cooldowns and wishes on to stage 1. Once the budget is spent no task will send
    /// anything, so none need wait for its endpoint.
    fn read_pressure(&mut self) {
        let may_send = !matches!(self.phase, Phase::Draining(_));
        for (endpoint, pressure) in self.servers.pressure.endpoints().enumerate() {
            let until = pressure.blocked_until.filter(|_| may_send);
            (self.queue.admission)
                .set_cooling(endpoint, until.map(|until| until - self.setting.started));
            self.queue
                .set_order_matters(endpoint, pressure.order_matters);
        }
        let Setting {
            around, capacity, ..
        } = &self.setting;
        shares::follow_appetites(&mut self.queue.admission, &around.calls.executor, capacity);
    }

    fn tick(&mut self, now: Instant) {
        self.read_pressure();
        let (elapsed, pressure, admission) = (
            self.now(),
            &self.servers.pressure,
            &mut self.queue.admission,
        );
        let executor = &self.setting.around.calls.executor;
        shares::feed_idle_endpoints(admission, executor, self.setting.capacity, elapsed);
        let is_idle = |endpoint| pressure.endpoint(endpoint).in_flight == 0;
        if let Some(lanes) = admission.lanes_to_preempt(elapsed, is_idle) {
            self.workers.preempt(lanes);
        }
        self.report_health(true);
        self.servers
            .watch(now, TICK, &self.setting.around.telemetry);
        // A slow model is no fault, unless the user has said how long is too long.
        let has_own_timeout = self
            .setting
            .plan
            .run_config
            .no_progress_timeout_seconds
            .is_some();
        let activity = Activity {
            answers: self.setting.around.calls.answers(),
            is_busy: self.workers.has_local_work() || self.writes.running() > 0,
            is_excused: self.servers.owe_answers() && !has_own_timeout,
        };
        if let Some(waited) = self.watchdog.tick(TICK, activity) {
            let waited_for = self.servers.awaited(&self.queue.admission, now);
            self.stop(Stop::NoProgress { waited, waited_for });
        }
    }

    fn report_health(&mut self, is_heartbeat: bool) {
        let waiting = self.rows.next_waiting().filter(|_| self.phase.is_running());
        let (admission, local) = (&self.queue.admission, self.workers.running_local());
        self.setting.around.control.progress.lock().local_tasks = local as u64;
        let local_tasks = admission.controller().view().leased(Local);
        let glimpse = Glimpse {
            health: SchedulerHealth {
                running_local: local as u32,
                running_model: (self.workers.running() - local) as u32,
                deferred: self.queue.deferred() as u32,
                local_cpu_full: local_tasks >= self.setting.capacity.compute_threads as u64,
                row_window_full: waiting.is_some(),
                row_groups_open: self.rows.window.held_groups() as u32,
                row_groups_writing: self.writes.running() as u32,
                awaits_batches: self.awaits_batches,
                groups: Vec::new(),
            },
            waiting_row_group: waiting.map(|(row_group, _)| row_group.index),
            has_open_rows: !self.rows.is_empty(),
            is_heartbeat,
        };
        let now = self.now();
        self.observer
            .report(glimpse, &self.setting.layout.groups, admission, now);
    }

    fn stop(&mut self, stop: Stop) {
        let is_known = self.spent_budget.is_some() && matches!(stop, Stop::Budget(_));
        if is_known || !self.phase.stop(stop, Instant::now()) {
            return;
        }
        if let Some(unopened) = self.rows.cut_off() {
            self.is_cut_short = true;
            self.writes.push(unopened);
        }
        self.read_pressure();
        if self.phase.is_stopping() {
            self.servers.shut_down();
            self.queue
                .shut_down()
                .into_iter()
                .for_each(|task| self.enqueue(task));
        }
    }

    /// The time since the run began.
    fn now(&self) -> Duration {
        self.setting.started.elapsed()
    }

    fn event(&self, kind: Event) -> SchedulerDraft<'_> {
        self.setting.around.telemetry.scheduler(kind)
    }
}
