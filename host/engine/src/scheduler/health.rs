//! What the loop says about itself before it sleeps.

use std::time::Duration;

use warpline_task_admission::SchedulerResourceKey::{
    self, Endpoint, Local, SandboxMemory, Submission,
};
use warpline_task_admission::{Denial, DenialReason, LaneId};
use warpline_telemetry::SchedulerEventKind as Event;
use warpline_telemetry::{GroupLoad, ObservedMaxima, Obstacle, SchedulerHealth};

use super::{AsyncTaskScheduler, Phase};

const SHARED_RESOURCES: [SchedulerResourceKey; 3] = [Submission, Local, SandboxMemory];

pub(super) struct Observer {
    reported: SchedulerHealth,
    scratch: Vec<GroupLoad>,
    blocked_by: Option<(DenialReason, SchedulerResourceKey)>,
    blocked_group: Option<u64>,
    drained: bool,
    most_row_groups: u32,
    most_queued: Vec<u32>,
    /// The shared resources, then the endpoints.
    most_leased: Vec<u64>,
}

impl Observer {
    pub(super) fn new(groups: usize, endpoints: usize) -> Self {
        Self {
            reported: SchedulerHealth::default(),
            scratch: Vec::new(),
            blocked_by: None,
            blocked_group: None,
            drained: false,
            most_row_groups: 0,
            most_queued: vec![0; groups],
            most_leased: vec![0; SHARED_RESOURCES.len() + endpoints],
        }
    }
}

impl AsyncTaskScheduler<'_> {
    /// Reports what has changed, or with `heartbeat` the state in any case.
    pub(super) fn report_health(&mut self, heartbeat: bool) {
        let now = self.started.elapsed();
        let waiting_group = self
            .window
            .next_waiting()
            .filter(|_| matches!(self.phase, Phase::Running));
        let (controller, queue) = (self.admission.controller(), self.admission.queue());
        let ledger = controller.view();

        let mut groups = std::mem::take(&mut self.observer.scratch);
        groups.clear();
        groups.extend(
            self.groups
                .iter()
                .enumerate()
                .map(|(index, group)| GroupLoad {
                    group: group.tag,
                    queued: queue.queued_in_group(index) as u32,
                    running: ledger.held(index, Submission) as u32,
                    withheld_by: None,
                }),
        );
        let mut blocked_by = None;
        for (lane, denial) in controller.explain_blocked(queue, now) {
            let withheld_by = &mut groups[controller.lane(lane).group].withheld_by;
            *withheld_by = withheld_by.or_else(|| self.obstacle(lane, denial?, now));
            blocked_by = blocked_by.or(denial.map(|denial| (denial.reason, denial.resource)));
        }
        let health = SchedulerHealth {
            running_local: self.running_local,
            running_model: self.running.len() as u32 - self.running_local,
            deferred: self.deferred.len() as u32,
            local_cpu_full: ledger.leased(Local) >= self.capacity.compute_threads as u64,
            row_window_full: waiting_group.is_some(),
            row_groups_open: (self.window.open_groups() + self.writes.len()) as u32,
            row_groups_writing: self.writes.len() as u32,
            groups,
        };

        let (telemetry, observer) = (&self.around.telemetry, &mut self.observer);
        if std::mem::replace(&mut observer.blocked_by, blocked_by) != blocked_by {
            match blocked_by {
                Some((reason, resource)) => telemetry
                    .scheduler(Event::AdmissionBlocked)
                    .reason(reason)
                    .resource(resource.into())
                    .emit(),
                None => telemetry.scheduler(Event::QueueEmpty).emit(),
            }
        }
        if let Some(group) =
            waiting_group.filter(|&group| observer.blocked_group.replace(group) != Some(group))
        {
            telemetry
                .scheduler(Event::RowGroupAdmissionBlocked)
                .row_group(group)
                .emit();
        }
        if !observer.drained && waiting_group.is_none() && self.window.open_groups() == 0 {
            observer.drained = true;
            telemetry.scheduler(Event::QueueDrained).emit();
        }
        if heartbeat || health != observer.reported {
            telemetry.health(&health);
        }

        observer.most_row_groups = observer.most_row_groups.max(health.row_groups_open);
        observer
            .most_queued
            .iter_mut()
            .zip(&health.groups)
            .for_each(|(most, load)| *most = load.queued.max(*most));
        observer
            .most_leased
            .iter_mut()
            .zip(resources())
            .for_each(|(most, resource)| *most = ledger.leased(resource).max(*most));
        observer.scratch = std::mem::replace(&mut observer.reported, health).groups;
    }

    pub(super) fn observed_maxima(&self) -> ObservedMaxima {
        let endpoints = self.around.gateway.executor.resolver().endpoints();
        let name = |resource| match resource {
            Endpoint(index) => endpoints[index].key.to_string(),
            shared => <&str>::from(shared).to_owned(),
        };
        let groups = self.groups.iter().map(|group| group.name.clone());
        ObservedMaxima {
            row_groups_in_flight: self.observer.most_row_groups.into(),
            queued_tasks_by_group: groups
                .zip(self.observer.most_queued.iter().map(|&most| most.into()))
                .collect(),
            task_leases_by_resource: self
                .observer
                .most_leased
                .iter()
                .zip(resources())
                .map(|(&most, resource)| (name(resource), most))
                .collect(),
            ..ObservedMaxima::default()
        }
    }

    fn obstacle(&self, lane: LaneId, denial: Denial, now: Duration) -> Option<Obstacle> {
        let controller = self.admission.controller();
        let cooling = |&endpoint: &usize| {
            controller
                .view()
                .cooling_until(Endpoint(endpoint), now)
                .is_some()
        };
        if let Some(endpoint) = controller.lane(lane).request.endpoints().find(cooling) {
            return Some(Obstacle::Cooldown(self.endpoints[endpoint]));
        }
        let ledger = controller.view();
        Some(match (denial.reason, denial.resource) {
            (DenialReason::Shutdown, _) => return None,
            (DenialReason::BorrowDebt, Submission) => Obstacle::BorrowDebt,
            (_, Endpoint(endpoint)) => Obstacle::EndpointShare(self.endpoints[endpoint]),
            (DenialReason::GroupCap, Submission)
                if ledger.leased(Submission) < ledger.borrow_ceiling(Submission) =>
            {
                Obstacle::FairShare
            }
            (_, SandboxMemory) => Obstacle::SandboxMemory,
            (_, Local) => Obstacle::LocalCpu,
            (_, Submission) => Obstacle::SubmissionSlots,
        })
    }
}

fn resources() -> impl Iterator<Item = SchedulerResourceKey> {
    SHARED_RESOURCES.into_iter().chain((0..).map(Endpoint))
}
