//! What holds under any weights, latencies, faults, cancellations, replicas and prompts.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};
use serde_json::json;
use tokio::time::Instant;
use warpline_config::RequestAdmissionSettings;
use warpline_core::model::Usage;
use warpline_core::{Random, RequestDomain};
use warpline_telemetry::{AttemptTag, RequestEventKind};

use super::{for_seeds, machine, pool, prompt};
use crate::endpoint::{Admission, Effect, EndpointState, Grant};
use crate::queue::WaiterId;
use crate::{
    Allowance, RateReport, RequestAdmissionItem, RequestAlgorithm, RequestOutcome, TokenEstimate,
};

const DOMAINS: [RequestDomain; 4] = [
    RequestDomain::Chat,
    RequestDomain::Embedding,
    RequestDomain::Image,
    RequestDomain::Healthcheck,
];
const SUCCESS: RequestOutcome = RequestOutcome::Success { usage: None };

/// The machine, and an independent record of what it has handed out.
struct World<'a> {
    random: &'a mut Random,
    machine: EndpointState<u64>,
    cap: u32,
    now: Instant,
    arrivals: u64,
    waiting: BTreeMap<u64, (WaiterId, RequestDomain)>,
    held: Vec<Grant>,
    paused_until: BTreeMap<(usize, RequestDomain), Instant>,
    /// Whether each replica is listed. It is empty for a lone server.
    listed: Vec<bool>,
    has_long_prompts: bool,
}

fn pick<T: Copy>(random: &mut Random, choices: &[T]) -> T {
    *choices.choose(random).unwrap()
}

impl<'a> World<'a> {
    fn new(random: &'a mut Random) -> Self {
        let cap = pick(random, &[1, 2, 3, 8, 40]);
        let parameters = json!({
            "max_parallel_requests": cap,
            "requests_per_minute": pick(random, &[None, None, Some(30), Some(60_000), Some(u64::MAX)]),
            "tokens_per_minute": pick(random, &[None, None, Some(1), Some(90_000)]),
        });
        let settings = RequestAdmissionSettings {
            multiplicative_decrease_factor: pick(random, &[0.75, 0.1, 7.0, f64::NAN]),
            additive_increase_step: pick(random, &[1, 5, 0, u32::MAX]),
            successes_until_increase: pick(random, &[25, 1, 0, u32::MAX]),
            cooldown_seconds: pick(random, &[2.0, 0.0, -1.0, f64::INFINITY]),
            startup_ramp_seconds: pick(random, &[0.0, 0.0, 3.0, 1e-12, 1e300]),
        };
        let algorithm = pick(
            random,
            &[
                RequestAlgorithm::Learned,
                RequestAlgorithm::Learned,
                RequestAlgorithm::PlainAimd,
            ],
        );
        let now = Instant::now();
        let replicas = pick(random, &[0, 0, 0, 1, 2, 5]);
        Self {
            machine: pool(&parameters, replicas, settings, algorithm, now),
            listed: vec![true; replicas],
            has_long_prompts: random.random_bool(0.4),
            random,
            cap,
            now,
            arrivals: 0,
            waiting: BTreeMap::new(),
            held: Vec::new(),
            paused_until: BTreeMap::new(),
        }
    }

    fn any_time(&mut self) -> Duration {
        Duration::from_micros(pick(self.random, &[0, 300, 20_000, 700_000, 5_000_000]))
    }

    fn any_item(&mut self) -> RequestAdmissionItem {
        let domains = pick(self.random, &[1, 4]);
        let mut item = RequestAdmissionItem::new(0, pick(self.random, &DOMAINS[..domains]));
        item.tokens = TokenEstimate {
            input: pick(self.random, &[0, 50, 1_000_000]),
            max_output: pick(self.random, &[None, Some(200), Some(u32::MAX)]),
        };
        item.queue_timeout = self.random.random_bool(0.2).then(|| self.any_time());
        if self.has_long_prompts {
            let lines = [(); 3].map(|()| self.random.random_range(0..3));
            item.prefix = prompt(
                &lines[..self.random.random_range(0..=3)],
                self.random.random_range(0..3),
            );
            item.row = pick(self.random, &[None, Some(0), Some(1), Some(self.arrivals)]);
        }
        item.failures = pick(self.random, &[0, 0, 0, 0, 0, 1, 2]);
        for _ in 0..item.failures {
            item.tried
                .insert(self.random.random_range(0..self.listed.len().max(1)));
        }
        item
    }

    /// Without replicas or prefixes, waiters go in the order of arrival, at the first instant that they can.
    fn is_plain(&self) -> bool {
        self.listed.is_empty() && !self.has_long_prompts
    }

    /// Starts a reply, finds a replica to be wrong, or changes the list.
    fn stir(&mut self) {
        let grant = self.held.iter_mut().choose(self.random);
        match (self.random.random_range(0..8), grant) {
            (0, _) if !self.listed.is_empty() => {
                let replica = self.random.random_range(0..=self.listed.len());
                self.listed
                    .resize(self.listed.len().max(replica + 1), false);
                self.listed[replica] =
                    !self.listed[replica] || self.listed.iter().filter(|it| **it).count() == 1;
                let names = self
                    .listed
                    .iter()
                    .enumerate()
                    .map(|(at, it)| (at.to_string().into(), *it));
                self.machine.list_replicas(&Vec::from_iter(names), self.now);
            }
            (1, Some(grant)) => {
                self.machine.set_aside_as_wrong(grant.replica, self.now);
                self.machine.advance(self.now);
            }
            (_, Some(grant)) => self.machine.note_piece(grant, self.now),
            _ => {}
        }
    }

    fn any_ending(&mut self) -> (RequestOutcome, RateReport) {
        let retry_after = [None, None, None, Some(self.any_time()), Some(Duration::MAX)]
            [self.random.random_range(0..41) / 10];
        let usage = Some(Usage {
            input_tokens: pick(self.random, &[0, 40, u64::MAX]),
            output_tokens: 9,
            cached_tokens: pick(self.random, &[None, Some(0), Some(u64::MAX)]),
            cache_write_tokens: None,
        });
        let outcomes = [
            SUCCESS,
            SUCCESS,
            RequestOutcome::Success { usage },
            RequestOutcome::RateLimited { retry_after },
            RequestOutcome::RateLimited { retry_after: None },
            RequestOutcome::Overloaded { retry_after: None },
            RequestOutcome::ProviderFailure { retry_after: None },
            RequestOutcome::ProviderTimeout,
            RequestOutcome::Silent,
            RequestOutcome::Rejected,
            RequestOutcome::LocalCancelled,
        ];
        let mut allowance = || {
            let [limit, remaining] = [(); 2].map(|()| pick(self.random, &[0, 1, 600, u64::MAX]));
            let reset = pick(
                self.random,
                &[
                    None,
                    Some(Duration::ZERO),
                    Some(Duration::from_secs(1)),
                    Some(Duration::MAX),
                ],
            );
            self.random.random_bool(0.005).then_some(Allowance {
                limit,
                remaining,
                reset,
            })
        };
        let report = RateReport {
            requests: allowance(),
            tokens: allowance(),
            input_tokens: allowance(),
            output_tokens: allowance(),
        };
        (pick(self.random, &outcomes), report)
    }

    fn acquire(&mut self) {
        let item = self.any_item();
        self.arrivals += 1;
        let admission = self
            .machine
            .acquire(&item, AttemptTag::default(), self.arrivals, self.now);
        if let Ok(Admission::Queued(id)) = admission {
            self.waiting.insert(self.arrivals, (id, item.domain));
        }
        self.collect();
        if let Ok(Admission::Granted(grant)) = admission {
            self.hold(*grant, self.arrivals);
        }
    }

    fn release(&mut self, outcome: RequestOutcome, report: RateReport) {
        let Some(position) = (0..self.held.len()).choose(self.random) else {
            return;
        };
        let grant = self.held.swap_remove(position);
        if let RequestOutcome::RateLimited {
            retry_after: Some(delay),
        } = outcome
        {
            let until = self
                .paused_until
                .entry((grant.replica, grant.domain))
                .or_insert(self.now);
            *until = (*until).max(self.now + delay.min(Duration::from_secs(3600)));
        }
        self.machine.release(&grant, outcome, &report, self.now);
    }

    fn cancel(&mut self) {
        if let Some((&number, &(id, _))) = self.waiting.iter().choose(self.random) {
            self.machine.cancel(id, self.now);
            self.collect();
            assert!(
                !self.waiting.contains_key(&number),
                "a cancelled waiter was left"
            );
        }
    }

    /// Sleeps as the driver does, and checks that waking just before would have found nothing to do.
    fn sleep(&mut self, longest: Duration) {
        let until = self
            .machine
            .next_wake(self.now)
            .map_or(self.now + longest, |wake| {
                wake.clamp(self.now, self.now + longest)
            });
        if until > self.now && self.is_plain() {
            self.machine.advance(until - Duration::from_nanos(1));
            assert_eq!(self.collect(), 0, "a wake-up was lost");
        }
        self.now = until;
        self.machine.advance(until);
    }

    fn hold(&mut self, grant: Grant, arrival: u64) {
        let passed = self
            .waiting
            .range(..arrival)
            .any(|(_, (_, domain))| *domain == grant.domain);
        assert!(!(passed && self.is_plain()), "an older waiter was passed");
        assert_ne!(
            self.listed.get(grant.replica),
            Some(&false),
            "a replica that had left was used"
        );
        assert!(
            self.paused_until
                .get(&(grant.replica, grant.domain))
                .is_none_or(|until| *until <= self.now),
            "a pause was ignored"
        );
        self.held.push(grant);
        assert!(self.held.len() <= self.cap as usize, "the cap was exceeded");
    }

    /// Returns how many waiters were answered.
    fn collect(&mut self) -> usize {
        let before = self.waiting.len();
        for effect in std::mem::take(&mut self.machine.effects) {
            match effect {
                Effect::Answer(arrival, answer) => {
                    assert!(
                        self.waiting.remove(&arrival).is_some(),
                        "a waiter was answered twice"
                    );
                    if let Ok(grant) = answer {
                        self.hold(*grant, arrival);
                    }
                }
                Effect::Event(event) if event.kind == RequestEventKind::RequestLeaseAcquired => {
                    let snapshot = event.snapshot.unwrap();
                    assert!(
                        snapshot.in_flight <= snapshot.current_limit,
                        "the adaptive limit was exceeded"
                    );
                }
                Effect::Event(_) => {}
            }
        }
        before - self.waiting.len()
    }

    fn check_ledger(&mut self) {
        self.collect();
        for (line, &(of_line, _)) in self.machine.lines.iter().enumerate() {
            let states = || self.machine.replicas.iter().map(|it| &it.domains[line]);
            let held = self
                .held
                .iter()
                .filter(|grant| grant.domain == of_line)
                .count();
            let waiting = self
                .waiting
                .values()
                .filter(|(_, domain)| *domain == of_line)
                .count();
            assert_eq!(
                states().map(|it| it.in_flight as usize).sum::<usize>(),
                held,
                "a lease was left or lost"
            );
            assert_eq!(
                self.machine.queue.waiting(line) as usize,
                waiting,
                "a waiter was left or lost"
            );
            assert!(
                states().all(|it| (1..=self.cap).contains(&it.limit())),
                "a lone request could not go"
            );
        }
    }
}

#[test]
fn caps_hold_leases_end_once_no_wake_up_is_lost_and_nothing_is_left() {
    for_seeds(400, |random| {
        let mut world = World::new(random);
        for _ in 0..300 {
            match world.random.random_range(0..23) {
                20.. => world.stir(),
                0..7 => world.acquire(),
                7 => world.cancel(),
                8..16 => {
                    let (outcome, report) = world.any_ending();
                    world.release(outcome, report);
                }
                _ => {
                    let longest = world.any_time();
                    world.sleep(longest);
                }
            }
            world.check_ledger();
        }
        if world.random.random_bool(0.2) {
            world.machine.shut_down(world.now);
            world.check_ledger();
            assert!(world.waiting.is_empty(), "a waiter was left after shutdown");
        }
        for _ in 0..500 + 20 * (world.waiting.len() + world.held.len()) {
            if world.held.is_empty() && world.waiting.is_empty() {
                break;
            }
            if world.held.is_empty() {
                let is_stuck =
                    !world.waiting.is_empty() && world.machine.next_wake(world.now).is_none();
                assert!(!is_stuck, "a wake-up was lost");
                world.sleep(Duration::from_secs(48 * 3600));
            }
            world.check_ledger();
            world.release(SUCCESS, RateReport::default());
            world.check_ledger();
        }
        assert!(
            world.waiting.is_empty() && world.held.is_empty(),
            "a waiter starved"
        );
    });
}

#[test]
fn busy_domains_take_turns_so_none_starves() {
    const TURNS: u32 = 400;
    for_seeds(30, |random| {
        let now = Instant::now();
        let mut machine = machine(
            &json!({"max_parallel_requests": 1}),
            Default::default(),
            RequestAlgorithm::Learned,
            now,
        );
        let first = RequestAdmissionItem::new(0, pick(random, &DOMAINS));
        let Ok(Admission::Granted(mut grant)) =
            machine.acquire(&first, AttemptTag::default(), 0, now)
        else {
            panic!("an idle endpoint grants at once");
        };
        for (line, domain) in DOMAINS.into_iter().enumerate() {
            let item = RequestAdmissionItem::new(0, domain);
            for _ in 0..TURNS {
                machine
                    .acquire(&item, AttemptTag::default(), line, now)
                    .unwrap();
            }
        }
        let mut served = [0.0; 4];
        for turn in 1..=TURNS {
            machine.release(&grant, SUCCESS, &RateReport::default(), now);
            for effect in std::mem::take(&mut machine.effects) {
                if let Effect::Answer(line, answer) = effect {
                    served[line] += 1.0;
                    grant = answer.unwrap();
                }
            }
            let due = f64::from(turn) / 4.0;
            assert!(
                served.iter().all(|served| (served - due).abs() <= 1.0),
                "a domain starved: {served:?}"
            );
        }
    });
}
