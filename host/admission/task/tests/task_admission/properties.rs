//! Random graphs, weights, latencies, faults, cooldowns and cancellations, on simulated time.
//! `WARPLINE_TEST_SEED=N` replays one.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use strum::VariantArray;
use warpline_task_admission::SchedulerResourceKey::{Endpoint, Local, SandboxMemory, TaskSlot};
use warpline_task_admission::{
    AdmissionStep, ColumnNode, CompletionTracker, Lane, PolicyKind, Rank, RowSetId,
    SchedulableTask, SchedulerResourceKey, SchedulerResourceRequest, TaskAdmission,
    TaskAdmissionConfig, TaskAdmissionLease, TaskId,
};

const ENDPOINTS: usize = 3;
const RESOURCES: [SchedulerResourceKey; 6] = [
    TaskSlot,
    Local,
    SandboxMemory,
    Endpoint(0),
    Endpoint(1),
    Endpoint(2),
];

/// A task's lane is its column.
type Cell = (RowSetId, u32);

struct World {
    seed: u64,
    random: Pcg64Mcg,
    config: TaskAdmissionConfig,
    graph: Vec<ColumnNode>,
    tracker: CompletionTracker,
    admission: TaskAdmission<Cell>,
    running: BTreeMap<(Duration, u64), (SchedulableTask<Cell>, TaskAdmissionLease)>,
    completed: HashSet<(Cell, usize)>,
    taken_whole: HashSet<(RowSetId, usize)>,
    now: Duration,
    tasks: u64,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let groups = random.random_range(1..=4);
        let columns = random.random_range(1..=6);
        let lanes = (0..columns).map(|_| {
            let request = match random.random_range(0..4) {
                0 => SchedulerResourceRequest::default().with_local(),
                1 => SchedulerResourceRequest::default()
                    .with_endpoint(0)
                    .with_endpoint(1),
                _ => SchedulerResourceRequest::default()
                    .with_endpoint(random.random_range(0..ENDPOINTS)),
            };
            let memory = if random.random_bool(0.4) {
                random.random_range(1..=20)
            } else {
                0
            };
            Lane {
                group: random.random_range(0..groups),
                request: request.with_sandbox_memory(memory),
            }
        });
        let config = TaskAdmissionConfig {
            lanes: lanes.collect(),
            policy: PolicyKind::VARIANTS[random.random_range(0..3)],
            task_slots: random.random_range(1..=24),
            local: random.random_range(1..=10),
            sandbox_memory: random.random_range(20..=200),
            endpoint_shares: (0..ENDPOINTS)
                .map(|_| random.random_range(1..=16))
                .collect(),
            group_weights: (0..groups)
                .map(|_| [1, 1, 4, 64, 1000][random.random_range(0..5)])
                .collect(),
        };
        let node = |column| ColumnNode {
            takes_whole_set: random.random_bool(0.2),
            level: 0,
            depends_on: (0..column).filter(|_| random.random_bool(0.35)).collect(),
        };
        let graph: Vec<_> = (0..columns).map(node).collect();
        let (tracker, admission) = (CompletionTracker::new(&graph), TaskAdmission::new(&config));
        let (running, completed, taken_whole) = Default::default();
        Self {
            seed,
            random,
            config,
            graph,
            tracker,
            admission,
            running,
            completed,
            taken_whole,
            now: Duration::ZERO,
            tasks: 0,
        }
    }

    fn run(mut self) {
        let seed = self.seed;
        let sets = [(); 2].map(|()| self.tracker.open(0, self.random.random_range(1..=30)));
        let cancel_after = self
            .random
            .random_bool(0.2)
            .then(|| self.random.random_range(0..60));
        for step in 0.. {
            if cancel_after == Some(step) {
                self.admission.shut_down();
            }
            self.enqueue_ready();
            let cooldown_end = self.start_all();
            self.check_ledger();
            let task_end = self.running.first_key_value().map(|((end, _), _)| *end);
            let Some(next) = task_end.into_iter().chain(cooldown_end).min() else {
                break;
            };
            self.now = next;
            if task_end == Some(next) {
                self.finish_one();
            }
        }
        let ledger = self.admission.controller().view();
        assert!(
            RESOURCES
                .iter()
                .all(|&resource| ledger.leased(resource) == 0),
            "seed {seed}: a lease is left"
        );
        if cancel_after.is_none() {
            assert!(
                sets.iter().all(|&set| self.tracker.is_finished(set)),
                "seed {seed}: a task starved"
            );
            assert_eq!(
                self.admission.queue().queued_for(TaskSlot),
                0,
                "seed {seed}: a task is left"
            );
            assert!(
                (0..self.graph.len()).all(|column| self.tracker.unfinished(column) == 0),
                "seed {seed}"
            );
        }
    }

    fn enqueue_ready(&mut self) {
        for ready in self.tracker.ready_frontier() {
            if self.graph[ready.column].takes_whole_set {
                let is_first = self.taken_whole.insert((ready.set, ready.column));
                assert!(
                    is_first && ready.slots.is_sorted(),
                    "seed {}: a set came in parts",
                    self.seed
                );
            }
            for &slot in ready.slots {
                let cell = (ready.set, slot);
                let inputs_exist = self.graph[ready.column]
                    .depends_on
                    .iter()
                    .all(|&input| self.completed.contains(&(cell, input)));
                assert!(inputs_exist, "seed {}: ready before its inputs", self.seed);
                self.tasks += 1;
                self.admission.enqueue(SchedulableTask {
                    id: TaskId(self.tasks),
                    lane: ready.column,
                    rank: Rank(slot.into()),
                    work: cell,
                });
            }
        }
        self.tracker.mark_enqueued();
        for group in 0..self.config.group_weights.len() {
            let mut lanes = self.config.lanes.iter().enumerate();
            self.admission.set_live(
                group,
                lanes.any(|(column, lane)| {
                    lane.group == group && self.tracker.unfinished(column) > 0
                }),
            );
        }
    }

    fn start_all(&mut self) -> Option<Duration> {
        loop {
            let step = self.admission.admit_next(self.now);
            if let AdmissionStep::Blocked(until) = step {
                return until;
            }
            if let AdmissionStep::Admitted(task, lease) = step {
                let latency =
                    Duration::from_millis(self.random.random_range(1..=10) << (task.lane % 3 * 3));
                self.running
                    .insert((self.now + latency, lease.id()), (task, lease));
            }
        }
    }

    fn finish_one(&mut self) {
        let (_, (task, lease)) = self.running.pop_first().unwrap();
        self.admission.release(lease);
        let (set, slot) = task.work;
        match self.random.random_range(0..100) {
            0..8 => {
                let until = self.now + Duration::from_millis(self.random.random_range(0..500));
                self.admission
                    .set_cooling(self.random.random_range(0..ENDPOINTS), Some(until));
                self.admission.enqueue(task);
            }
            8..12 => {
                self.tracker.mark_dropped(set, slot);
                self.tracker.mark_complete(set, task.lane, [slot]);
            }
            _ => {
                assert!(
                    self.completed.insert((task.work, task.lane)),
                    "seed {}: a cell ran twice",
                    self.seed
                );
                self.tracker.mark_complete(set, task.lane, [slot]);
            }
        }
    }

    fn check_ledger(&self) {
        let (seed, controller) = (self.seed, self.admission.controller());
        for (lane, denial) in controller.explain_blocked(self.admission.queue(), self.now) {
            assert!(
                denial.is_some(),
                "seed {seed}: lost wake-up, lane {lane} could start"
            );
        }
        for resource in RESOURCES {
            let amounts = self
                .running
                .values()
                .flat_map(|(task, _)| self.config.lanes[task.lane].request.amounts());
            let in_use: u64 = amounts
                .filter(|(key, _)| *key == resource)
                .map(|(_, amount)| amount)
                .sum();
            let limit = controller.view().limit(resource);
            assert!(
                in_use <= limit,
                "seed {seed}: {resource:?} is over its limit"
            );
            assert_eq!(
                controller.view().leased(resource),
                in_use,
                "seed {seed}: a lease was not released exactly once"
            );
            for group in 0..self.config.group_weights.len() {
                let ceiling = controller
                    .view()
                    .held(group, resource)
                    .min(limit - limit / 8);
                assert!(
                    controller.view().debt(group, resource) <= ceiling,
                    "seed {seed}: debt is over its ceiling"
                );
            }
        }
    }
}

#[test]
fn caps_leases_wake_ups_and_debt_hold_in_random_worlds() {
    let seeds = std::env::var("WARPLINE_TEST_SEED").map_or(0..600, |seed| {
        seed.parse().map(|seed| seed..seed + 1).unwrap()
    });
    seeds.for_each(|seed| World::new(seed).run());
}
