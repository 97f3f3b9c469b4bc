//! One endpoint against a simulated provider, a network and a clock of their own.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rand::RngExt;
use rand_distr::StandardNormal;
use serde_json::json;
use tokio::time::Instant;
use warpline_core::model::Usage;
use warpline_core::{Random, RequestDomain};
use warpline_telemetry::AttemptTag;

use crate::endpoint::{Admission, Effect, EndpointState, Grant};
use crate::{
    Allowance, RateReport, RequestAdmissionItem, RequestAlgorithm, RequestOutcome, TokenEstimate,
};

/// Times are in seconds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Scenario {
    pub calls: u32,
    pub cap: u32,
    pub latency: f64,
    /// Of a log-normal latency.
    pub spread: f64,
    /// On average. Each leg varies by a fifth, which reorders requests.
    pub round_trip: f64,
    /// A request that finds no idle connection takes up to this much longer, so later ones pass it.
    pub handshake: f64,
    pub slots: Option<u32>,
    /// With it, the provider queues for a slot instead of refusing.
    pub timeout: Option<f64>,
    pub rate: Option<f64>,
    /// The seconds' worth that the rate's bucket holds, if not one.
    pub burst: Option<f64>,
    /// With it, the rate is of tokens, of which a call uses this many on average.
    pub tokens: Option<f64>,
    pub headers: bool,
    /// The user states the rate.
    pub stated: bool,
    pub retry_after: bool,
    /// Refusals are 503.
    pub overload: bool,
    pub outage: Option<(f64, f64)>,
    /// The share of calls that are refused at random.
    pub noise: f64,
    /// From this time on, slots and rate are multiplied by this factor.
    pub change: Option<(f64, f64)>,
    pub algorithm: RequestAlgorithm,
}

#[derive(Debug)]
pub(super) struct Score {
    /// The least time that any client needs, divided by the time taken.
    pub of_limit: f64,
    /// Refusals and timeouts after the first wave and not by chance, for each call.
    pub refused: f64,
    pub seconds: f64,
}

enum Step {
    Arrive(Grant),
    Finish(Grant, RateReport, f64),
    TimeOut(Grant),
    Reply(Grant, RequestOutcome, RateReport),
}

struct Simulation {
    scenario: Scenario,
    random: Random,
    machine: EndpointState<()>,
    start: Instant,
    now: Instant,
    steps: BTreeMap<(Instant, u64), Step>,
    scheduled: u64,
    idle_connections: u32,
    serving: Vec<u64>,
    queue: VecDeque<(Grant, RateReport)>,
    bucket: (f64, f64),
    busy: f64,
    used: f64,
    refused: u32,
}

impl Scenario {
    pub(super) fn run(self, seed: u64) -> Score {
        let mut parameters = json!({"max_parallel_requests": self.cap});
        if let Some(rate) = self.rate.filter(|_| self.stated) {
            let key = if self.tokens.is_some() {
                "tokens_per_minute"
            } else {
                "requests_per_minute"
            };
            parameters[key] = ((rate * 60.0) as u64).into();
        }
        let start = Instant::now();
        let simulation = Simulation {
            scenario: self,
            random: Random::new(u128::from(seed) << 1),
            machine: super::machine(&parameters, Default::default(), self.algorithm, start),
            start,
            now: start,
            steps: BTreeMap::new(),
            scheduled: 0,
            idle_connections: 0,
            serving: Vec::new(),
            queue: VecDeque::new(),
            bucket: (f64::MAX, 0.0),
            busy: 0.0,
            used: 0.0,
            refused: 0,
        };
        simulation.run()
    }

    fn capacity(&self, rate: f64) -> f64 {
        (rate * self.burst.unwrap_or(1.0)).max(1.0)
    }

    /// The time in which `work` is done at `speed`, given the change and the outage.
    fn time_for(&self, work: f64, speed: f64, fastest: f64) -> f64 {
        let mut time = work / speed.min(fastest);
        if let Some((at, factor)) = self.change.filter(|(at, _)| *at < time) {
            time = at + (work - at * speed.min(fastest)) / (speed * factor).min(fastest);
        }
        time + self.outage.map_or(0.0, |(from, to)| to - from)
    }
}

impl Simulation {
    fn run(mut self) -> Score {
        let Scenario {
            calls,
            cap,
            latency,
            round_trip,
            slots,
            rate,
            ..
        } = self.scenario;
        let mut unsent = calls.saturating_sub(2 * cap);
        (unsent..calls).for_each(|_| self.submit());
        let mut done = 0;
        let mut last_operation = self.now;
        while done < calls {
            // Timers fire on whole milliseconds, as tokio's do.
            let wake = self.machine.next_wake(last_operation).map(|at| {
                self.start
                    + Duration::from_millis((at - self.start).as_nanos().div_ceil(1_000_000) as u64)
            });
            let step_at = self.steps.first_key_value().map(|(&(at, _), _)| at);
            self.now = wake
                .into_iter()
                .chain(step_at)
                .min()
                .expect("a wake-up was lost")
                .max(self.now);
            assert!(
                self.scheduled < 400 * u64::from(calls),
                "it spins: {:?}",
                self.scenario
            );
            match self
                .steps
                .first_entry()
                .filter(|_| step_at == Some(self.now))
                .map(|step| step.remove())
            {
                None => {
                    self.machine.advance(self.now);
                    last_operation = self.now;
                }
                Some(Step::Arrive(grant)) => self.arrive(grant),
                Some(Step::Finish(grant, report, latency)) => self.finish(grant, report, latency),
                Some(Step::TimeOut(grant)) => self.time_out(grant),
                Some(Step::Reply(grant, outcome, report)) => {
                    self.idle_connections += 1;
                    self.machine.release(&grant, outcome, &report, self.now);
                    last_operation = self.now;
                    let succeeded = matches!(outcome, RequestOutcome::Success { .. });
                    done += u32::from(succeeded);
                    if !succeeded || unsent > 0 {
                        unsent -= u32::from(succeeded);
                        self.submit();
                    }
                }
            }
            self.send_granted();
        }
        let scenario = &self.scenario;
        let held = self.busy + round_trip * f64::from(calls);
        let by_slots = scenario.time_for(held, slots.map_or(f64::MAX, f64::from), cap.into());
        let by_rate = rate.map_or(0.0, |rate| {
            scenario.time_for(self.used - scenario.capacity(rate), rate, f64::MAX) + latency
        });
        let seconds = self.seconds();
        Score {
            of_limit: by_slots.max(by_rate) / seconds,
            refused: f64::from(self.refused) / f64::from(calls),
            seconds,
        }
    }

    fn seconds(&self) -> f64 {
        (self.now - self.start).as_secs_f64()
    }

    fn after(&mut self, seconds: f64, step: Step) {
        self.scheduled += 1;
        self.steps.insert(
            (self.now + Duration::from_secs_f64(seconds), self.scheduled),
            step,
        );
    }

    fn after_one_leg(&mut self, step: Step) {
        let leg = self.scenario.round_trip / 2.0 * self.random.random_range(0.8..1.2);
        self.after(leg, step);
    }

    fn send(&mut self, grant: Grant) {
        if self.idle_connections == 0 && self.scenario.handshake > 0.0 {
            let connecting = self.scenario.handshake * self.random.random_range(0.2..1.0);
            return self.after(
                self.scenario.round_trip / 2.0 + connecting,
                Step::Arrive(grant),
            );
        }
        self.idle_connections = self.idle_connections.saturating_sub(1);
        self.after_one_leg(Step::Arrive(grant));
    }

    fn submit(&mut self) {
        let mut item = RequestAdmissionItem::new(0, RequestDomain::Chat);
        item.tokens = TokenEstimate {
            input: self.scenario.tokens.unwrap_or(0.0) as u64 / 2,
            max_output: None,
        };
        let admission = self
            .machine
            .acquire(&item, AttemptTag::default(), (), self.now)
            .unwrap();
        self.send_granted();
        if let Admission::Granted(grant) = admission {
            self.send(*grant);
        }
    }

    fn send_granted(&mut self) {
        for effect in std::mem::take(&mut self.machine.effects) {
            if let Effect::Answer((), grant) = effect {
                self.send(*grant.unwrap());
            }
        }
    }

    fn scaled(&self, limit: f64) -> f64 {
        limit
            * self
                .scenario
                .change
                .filter(|(at, _)| *at <= self.seconds())
                .map_or(1.0, |(_, factor)| factor)
    }

    fn is_full(&self) -> bool {
        self.scenario
            .slots
            .is_some_and(|slots| self.serving.len() as f64 >= self.scaled(slots.into()))
    }

    /// The tokens of a call: a known half as input, and a varying output.
    fn usage(&self, grant: &Grant) -> Option<Usage> {
        let input_tokens = self.scenario.tokens? as u64 / 2;
        Some(Usage {
            input_tokens,
            output_tokens: input_tokens * (grant.lease_id * 7 % 11) / 5,
        })
    }

    fn arrive(&mut self, grant: Grant) {
        let (scenario, now) = (self.scenario, self.seconds());
        let mut report = RateReport::default();
        if self.random.random_bool(scenario.noise) {
            return self.refuse(grant, 1.0, report);
        }
        let mut delay = None;
        if let Some((_, to)) = scenario
            .outage
            .filter(|(from, to)| (*from..*to).contains(&now))
        {
            delay = Some(to - now);
        } else if self.is_full() && scenario.timeout.is_none() {
            delay = Some(1.0);
        } else if let Some(rate) = scenario.rate.map(|rate| self.scaled(rate)) {
            let cost = self.usage(&grant).map_or(1.0, |usage| {
                (usage.input_tokens + usage.output_tokens) as f64
            });
            let capacity = scenario.capacity(rate);
            let mut level = (self.bucket.0 + (now - self.bucket.1) * rate).min(capacity);
            if level < cost {
                delay = Some((cost - level) / rate);
            } else {
                level -= cost;
                self.used += cost;
            }
            self.bucket = (level, now);
            let meter = if scenario.tokens.is_some() {
                &mut report.tokens
            } else {
                &mut report.requests
            };
            let reset = Some(Duration::from_secs_f64((capacity - level) / rate));
            *meter = scenario.headers.then_some(Allowance {
                limit: (rate * 60.0) as u64,
                remaining: level as u64,
                reset,
            });
        }
        if let Some(delay) = delay {
            self.refused += u32::from(grant.lease_id > scenario.cap.into());
            return self.refuse(grant, delay, report);
        }
        if let Some(timeout) = scenario.timeout {
            self.after(timeout, Step::TimeOut(grant));
        }
        self.queue.push_back((grant, report));
        self.serve();
    }

    /// Only a provider with rate headers gives the delay in less than whole seconds.
    fn refuse(&mut self, grant: Grant, delay: f64, report: RateReport) {
        let delay = if self.scenario.headers {
            delay
        } else {
            delay.ceil()
        };
        let retry_after = self
            .scenario
            .retry_after
            .then(|| Duration::from_secs_f64(delay));
        let outcome = if self.scenario.overload {
            RequestOutcome::Overloaded { retry_after }
        } else {
            RequestOutcome::RateLimited { retry_after }
        };
        self.after_one_leg(Step::Reply(grant, outcome, report));
    }

    fn serve(&mut self) {
        while !self.is_full()
            && let Some((grant, report)) = self.queue.pop_front()
        {
            let Scenario {
                latency, spread, ..
            } = self.scenario;
            let latency = latency
                * (spread * self.random.sample::<f64, _>(StandardNormal) - spread * spread / 2.0)
                    .exp();
            self.serving.push(grant.lease_id);
            self.after(latency, Step::Finish(grant, report, latency));
        }
    }

    fn stop_serving(&mut self, grant: &Grant) -> bool {
        let position = self.serving.iter().position(|id| *id == grant.lease_id);
        position
            .map(|position| self.serving.swap_remove(position))
            .is_some()
    }

    fn finish(&mut self, grant: Grant, report: RateReport, latency: f64) {
        if self.stop_serving(&grant) {
            self.busy += latency;
            self.after_one_leg(Step::Reply(
                grant,
                RequestOutcome::Success {
                    usage: self.usage(&grant),
                },
                report,
            ));
            self.serve();
        }
    }

    fn time_out(&mut self, grant: Grant) {
        let queued = self
            .queue
            .iter()
            .position(|(waiting, _)| waiting.lease_id == grant.lease_id);
        if queued
            .and_then(|position| self.queue.remove(position))
            .is_some()
            || self.stop_serving(&grant)
        {
            self.refused += u32::from(grant.lease_id > self.scenario.cap.into());
            self.after(
                0.0,
                Step::Reply(
                    grant,
                    RequestOutcome::ProviderTimeout,
                    RateReport::default(),
                ),
            );
            self.serve();
        }
    }
}
