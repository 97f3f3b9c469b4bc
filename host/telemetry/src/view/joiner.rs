//! Joins events into task and request timelines. It uses integer ids alone, since it also runs on
//! every run's hot path, and holds only what is unfinished.

use std::collections::HashMap;

use rustc_hash::FxBuildHasher;
use warpline_core::RequestDomain;

use super::{RequestTimeline, TaskTimeline, Waits};
use crate::RequestReason;
use crate::{EndpointId, RequestEventKind, SchedulerEventKind, TaskTag};

/// A map keyed by ids. Large values are boxed, which keeps the table in the processor's cache.
type IdMap<K, V> = HashMap<K, V, FxBuildHasher>;

#[derive(Default)]
pub(crate) struct Joiner {
    row_groups_admitted: IdMap<u64, f64>,
    tasks: IdMap<u64, Box<OpenTask>>,
    attempts: IdMap<u64, Box<OpenAttempt>>,
    pauses: IdMap<(EndpointId, RequestDomain), PauseClock>,
}

/// What the join needs of a request event.
pub(crate) struct RequestStep {
    pub kind: RequestEventKind,
    pub endpoint: EndpointId,
    pub domain: RequestDomain,
    pub attempt_id: Option<u64>,
    pub task_id: Option<u64>,
    pub reason: Option<RequestReason>,
    pub cooldown_remaining: Option<f64>,
}

#[derive(Default)]
struct OpenTask {
    timeline: TaskTimeline,
    open_requests: u32,
    requesting_since: f64,
    requesting: f64,
    last_reply: Option<f64>,
}

struct OpenAttempt {
    timeline: RequestTimeline,
    paused_before: f64,
}

/// A clock that runs only during cooldowns, so two readings give a wait's overlap with them.
#[derive(Default)]
struct PauseClock {
    before: f64,
    since: f64,
    until: f64,
}

impl PauseClock {
    fn read(&self, now: f64) -> f64 {
        self.before + (now.min(self.until) - self.since).max(0.0)
    }

    fn pause_for(&mut self, now: f64, seconds: f64) {
        *self = Self {
            before: self.read(now),
            since: now,
            until: now + seconds,
        };
    }
}

fn between(from: Option<f64>, to: Option<f64>) -> f64 {
    from.zip(to).map_or(0.0, |(from, to)| (to - from).max(0.0))
}

impl Joiner {
    pub(crate) fn row_group(&mut self, now: f64, kind: SchedulerEventKind, row_group: u64) {
        match kind {
            SchedulerEventKind::RowGroupAdmitted => {
                self.row_groups_admitted.insert(row_group, now);
            }
            SchedulerEventKind::RowGroupCheckpointed => {
                self.row_groups_admitted.remove(&row_group);
            }
            _ => {}
        }
    }

    pub(crate) fn task(
        &mut self,
        now: f64,
        kind: SchedulerEventKind,
        tag: TaskTag,
    ) -> Option<TaskTimeline> {
        use SchedulerEventKind as Kind;
        let moment = match kind {
            Kind::DependencyReady => {
                let admitted = self.row_groups_admitted.get(&tag.row_group).copied();
                let task = self.open(tag);
                task.waits.dependency = between(admitted, Some(now));
                &mut task.dependency_ready
            }
            Kind::ReadyEnqueued => &mut self.open(tag).enqueued,
            Kind::Selected => &mut self.open(tag).selected,
            Kind::TaskLeaseAcquired => &mut self.open(tag).lease_acquired,
            Kind::WorkerSpawned => &mut self.open(tag).worker_spawned,
            Kind::TaskCompleted => &mut self.tasks.get_mut(&tag.task_id)?.timeline.completed,
            Kind::TaskLeaseReleased => {
                return Some(self.tasks.remove(&tag.task_id)?.close(now, tag));
            }
            Kind::Cancelled if tag.lease.is_none() => {
                self.tasks.remove(&tag.task_id);
                return None;
            }
            _ => return None,
        };
        moment.get_or_insert(now);
        None
    }

    /// Books waits for which a task has no request events of its own.
    pub(crate) fn shared_request(&mut self, tag: TaskTag, waits: Waits) {
        if let Some(task) = self.tasks.get_mut(&tag.task_id) {
            task.requesting += waits.request_admission + waits.provider_execution;
            task.timeline.waits += waits;
        }
    }

    fn open(&mut self, tag: TaskTag) -> &mut TaskTimeline {
        &mut self.tasks.entry(tag.task_id).or_default().timeline
    }

    pub(crate) fn request(&mut self, now: f64, step: &RequestStep) -> Option<RequestTimeline> {
        use RequestEventKind as Kind;
        let pause = self.pauses.entry((step.endpoint, step.domain)).or_default();
        if let Some(seconds) = step.cooldown_remaining {
            pause.pause_for(now, seconds);
        }
        let paused = pause.read(now);
        let id = step.attempt_id?;
        if matches!(
            step.kind,
            Kind::RequestWaitStarted | Kind::RequestLeaseAcquired
        ) {
            self.attempts.entry(id).or_insert_with(|| {
                if let Some(task) = step.task_id.and_then(|id| self.tasks.get_mut(&id)) {
                    task.request_opened(now);
                }
                Box::new(OpenAttempt::new(now, id, step, paused))
            });
        }
        let attempt = self.attempts.get_mut(&id)?;
        match step.kind {
            Kind::RequestWaitCompleted => attempt.stop_waiting(now, paused),
            Kind::RequestLeaseAcquired => {
                attempt.stop_waiting(now, paused);
                attempt.timeline.lease_acquired = Some(now);
            }
            Kind::ModelRequestStarted => attempt.timeline.model_request_started = Some(now),
            Kind::ModelRequestCompleted => attempt.timeline.model_request_completed = Some(now),
            Kind::RequestLeaseReleased => {
                attempt.timeline.lease_released = Some(now);
                return self.close_attempt(now, id, paused);
            }
            Kind::RequestWaitTimeout | Kind::RequestWaitCancelled => {
                return self.close_attempt(now, id, paused);
            }
            Kind::RequestAcquireDenied
                if matches!(
                    step.reason,
                    Some(RequestReason::Shutdown | RequestReason::HardPolicyDenial)
                ) =>
            {
                return self.close_attempt(now, id, paused);
            }
            _ => {}
        }
        None
    }

    fn close_attempt(&mut self, now: f64, id: u64, paused: f64) -> Option<RequestTimeline> {
        let mut attempt = self.attempts.remove(&id)?;
        attempt.stop_waiting(now, paused);
        let mut request = attempt.timeline;
        let replied = request.model_request_completed.or(Some(now));
        request.waits.provider_execution = between(request.model_request_started, replied);
        if let Some(task) = request.task_id.and_then(|id| self.tasks.get_mut(&id)) {
            task.request_closed(now);
            task.timeline.waits += request.waits;
            task.last_reply = replied;
        }
        Some(request)
    }
}

impl OpenTask {
    fn request_opened(&mut self, now: f64) {
        if self.open_requests == 0 {
            self.requesting_since = now;
        }
        self.open_requests += 1;
        self.timeline.requests += 1;
    }

    fn request_closed(&mut self, now: f64) {
        if self.open_requests == 1 {
            self.requesting += now - self.requesting_since;
        }
        self.open_requests = self.open_requests.saturating_sub(1);
    }

    fn close(self, now: f64, tag: TaskTag) -> TaskTimeline {
        let mut task = TaskTimeline {
            column: tag.column,
            row_group: tag.row_group,
            task_id: tag.task_id,
            task_execution_id: tag.lease.map(|lease| lease.execution_id),
            lease_released: now,
            ..self.timeline
        };
        let worked_until = match self.open_requests {
            0 => task.completed.unwrap_or(now),
            _ => self.requesting_since,
        };
        task.own_work =
            (between(task.worker_spawned, Some(worked_until)) - self.requesting).max(0.0);
        task.waits.ready_queue = between(task.enqueued, task.selected);
        task.waits.scheduler_admission = between(task.selected, task.worker_spawned);
        task.waits.completion = between(self.last_reply.or(task.completed), Some(now));
        task
    }
}

impl OpenAttempt {
    fn new(now: f64, id: u64, step: &RequestStep, paused_before: f64) -> Self {
        let timeline = RequestTimeline {
            endpoint: step.endpoint,
            domain: step.domain,
            request_attempt_id: id,
            task_id: step.task_id,
            wait_started: now,
            wait_completed: None,
            lease_acquired: None,
            model_request_started: None,
            model_request_completed: None,
            lease_released: None,
            waits: Waits::default(),
        };
        Self {
            timeline,
            paused_before,
        }
    }

    fn stop_waiting(&mut self, now: f64, paused: f64) {
        let request = &mut self.timeline;
        if request.wait_completed.is_none() {
            let waited = (now - request.wait_started).max(0.0);
            let cooling = (paused - self.paused_before).max(0.0).min(waited);
            request.wait_completed = Some(now);
            request.waits.provider_cooldown = cooling;
            request.waits.request_admission = waited - cooling;
        }
    }
}
