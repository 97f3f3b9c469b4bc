//! One endpoint against a simulated provider, a network and a clock of their own.

mod best;
mod case;
mod meter;

use std::collections::BTreeMap;
use std::time::Duration;

use rand::RngExt;
use rand_distr::Exp1;
use serde_json::json;
use tokio::time::Instant;
use warpline_core::model::Usage;
use warpline_core::{Random, RequestDomain};
use warpline_telemetry::AttemptTag;

use self::case::{CALL_TOKENS, Call, log_normal};
pub(super) use self::case::{Case, Rule, Trouble};
use self::meter::Meter;
use crate::endpoint::{Admission, Effect, EndpointState, Grant};
use crate::{RateReport, RequestAdmissionItem, RequestOutcome};

/// A call that fails again after so many loses its row. A 429 is no failure.
const TIMEOUT_RETRIES: u32 = 3;
const OVERLOAD_RETRIES: u32 = 21;
/// A run in which no answer comes for this long has stopped, and loses what is left.
const NO_PROGRESS: f64 = 3600.0;
/// So does one that is refused this often for each call.
const MOST_WASTED: u32 = 100;

#[derive(Clone, Copy, Debug)]
pub(super) struct Score {
    /// The best time divided by the time taken, or 0 if the run stopped.
    pub of_best: f64,
    /// Refusals and timeouts after the first wave and not by chance, for each call.
    pub wasted: f64,
    pub lost: u32,
    pub seconds: f64,
}

/// A call and its history.
#[derive(Clone, Copy)]
struct Row {
    call: Call,
    refusals: u32,
    failures: u32,
    /// The retries that it has used, and how many answers had come when it last used one.
    retries: (u32, u32),
}

enum Step {
    Submit(Row),
    /// With the time at which it was sent.
    Arrive(Row, Box<Grant>, f64),
    End(Row, Box<Grant>, RequestOutcome, Box<RateReport>),
    Rival(f64),
}

struct Simulation<'a> {
    case: Case,
    random: &'a mut Random,
    machine: EndpointState<Row>,
    meter: Meter,
    start: Instant,
    now: Instant,
    steps: BTreeMap<(Instant, u64), Step>,
    scheduled: u64,
    idle_connections: u32,
    unsent: std::vec::IntoIter<Call>,
    rival_served: Vec<(f64, Call)>,
    last_answer: f64,
    answered: u32,
    dropped: u32,
    wasted: u32,
}

impl Case {
    pub(super) fn run(self, random: &mut Random) -> Score {
        let mut parameters = json!({"max_parallel_requests": self.cap});
        if self.stated && self.tokens {
            parameters["tokens_per_minute"] = ((self.rate() * 60.0 * CALL_TOKENS) as u64).into();
        } else if self.stated {
            parameters["requests_per_minute"] = ((self.rate() * 60.0) as u64).into();
        }
        let calls: Vec<Call> = (0..self.calls).map(|_| self.call(random)).collect();
        let start = Instant::now();
        let mut simulation = Simulation {
            case: self,
            random,
            machine: super::machine(&parameters, Default::default(), self.algorithm, start),
            meter: Meter::new(self),
            start,
            now: start,
            steps: BTreeMap::new(),
            scheduled: 0,
            idle_connections: 0,
            unsent: calls.clone().into_iter(),
            rival_served: Vec::new(),
            last_answer: 0.0,
            answered: 0,
            dropped: 0,
            wasted: 0,
        };
        simulation.run();
        let seconds = simulation.seconds();
        let stopped = simulation.answered + simulation.dropped < self.calls;
        let best = best::best_seconds(self, &calls, &simulation.rival_served);
        Score {
            of_best: if stopped { 0.0 } else { best / seconds },
            wasted: f64::from(simulation.wasted) / f64::from(self.calls),
            lost: self.calls - simulation.answered,
            seconds,
        }
    }
}

impl Simulation<'_> {
    fn run(&mut self) {
        // The engine keeps twice the cap in hand.
        (0..2 * self.case.cap).for_each(|_| self.start_next_row());
        if let Trouble::Rival(share) = self.case.trouble {
            self.after(0.0, Step::Rival(share));
        }
        let mut wake = None;
        while self.answered + self.dropped < self.case.calls
            && self.seconds() < self.last_answer + NO_PROGRESS
            && self.wasted < MOST_WASTED * self.case.calls
        {
            let step = (self.steps.first_entry())
                .filter(|step| wake.is_none_or(|wake| step.key().0 <= wake))
                .map(|step| (step.key().0, step.remove()));
            let at = step.as_ref().map(|(at, _)| *at).or(wake);
            self.now = self.now.max(at.expect("a wake-up was lost"));
            match step.map(|(_, step)| step) {
                Some(Step::Arrive(row, grant, sent)) => {
                    self.arrive(row, grant, sent);
                    continue;
                }
                Some(Step::Rival(share)) => {
                    self.rival_asks(share);
                    continue;
                }
                Some(Step::Submit(row)) => self.submit(row),
                Some(Step::End(row, grant, outcome, report)) => {
                    self.end(row, &grant, outcome, &report);
                }
                None => self.machine.advance(self.now),
            }
            for effect in std::mem::take(&mut self.machine.effects) {
                if let Effect::Answer(row, grant) = effect {
                    self.send(row, grant.unwrap());
                }
            }
            // Timers fire on whole milliseconds, as tokio's do.
            wake = self.machine.next_wake(self.now).map(|at| {
                let milliseconds = (at - self.start).as_nanos().div_ceil(1_000_000);
                self.start + Duration::from_millis(milliseconds as u64)
            });
        }
    }

    fn seconds(&self) -> f64 {
        (self.now - self.start).as_secs_f64()
    }

    fn after(&mut self, seconds: f64, step: Step) {
        self.scheduled += 1;
        let at = self.now + Duration::from_secs_f64(seconds.max(0.0));
        self.steps.insert((at, self.scheduled), step);
    }

    fn leg(&mut self, jitter: f64) -> f64 {
        self.case.round_trip / 2.0 * log_normal(self.random, jitter)
    }

    fn start_next_row(&mut self) {
        if let Some(call) = self.unsent.next() {
            let row = Row {
                call,
                refusals: 0,
                failures: 0,
                retries: (0, 0),
            };
            self.after(0.0, Step::Submit(row));
        }
    }

    fn submit(&mut self, row: Row) {
        let mut item = RequestAdmissionItem::new(0, RequestDomain::Chat);
        item.tokens.input = row.call.input;
        item.failures = row.failures;
        let admission = (self.machine).acquire(&item, AttemptTag::default(), row, self.now);
        if let Admission::Granted(grant) = admission.unwrap() {
            self.send(row, grant);
        }
    }

    fn send(&mut self, row: Row, grant: Box<Grant>) {
        let mut time = self.leg(0.3);
        if self.idle_connections == 0 {
            time += self.case.handshake * self.random.random_range(0.2..1.0);
        }
        self.idle_connections = self.idle_connections.saturating_sub(1);
        self.after(time, Step::Arrive(row, grant, self.seconds()));
    }

    /// What the executor does with an attempt's outcome, its pauses included.
    fn end(&mut self, mut row: Row, grant: &Grant, outcome: RequestOutcome, report: &RateReport) {
        self.machine.release(grant, outcome, report, self.now);
        let timed_out = matches!(
            outcome,
            RequestOutcome::ProviderTimeout | RequestOutcome::Silent
        );
        self.idle_connections += u32::from(!timed_out);
        let pause = match outcome {
            RequestOutcome::Success { .. } => {
                self.answered += 1;
                self.last_answer = self.seconds();
                return self.start_next_row();
            }
            RequestOutcome::RateLimited { .. } => {
                row.refusals += 1;
                0.005 * f64::from((row.refusals - 1).min(400))
            }
            _ => {
                let (used, answered_then) = row.retries;
                if !outcome.may_be_outage() || self.answered > answered_then {
                    if used
                        == if timed_out {
                            TIMEOUT_RETRIES
                        } else {
                            OVERLOAD_RETRIES
                        }
                    {
                        self.dropped += 1;
                        return self.start_next_row();
                    }
                    row.retries = (used + 1, self.answered);
                }
                let backoff = 0.25 * f64::from(1 << row.failures.min(2));
                row.failures += 1;
                let asked = outcome.retry_after().unwrap_or_default().as_secs_f64();
                asked.max(backoff * self.random.random_range(0.5..1.5))
            }
        };
        self.after(pause, Step::Submit(row));
    }

    fn rival_asks(&mut self, share: f64) {
        let call = self.case.call(self.random);
        if self.admit(call, f64::INFINITY).is_ok() {
            self.rival_served.push((self.seconds(), call));
        }
        let gap = self.random.sample::<f64, _>(Exp1) / (share * self.case.rate());
        self.after(gap, Step::Rival(share));
    }

    /// The time at which the provider starts on the call, or else the time to ask again.
    fn admit(&mut self, mut call: Call, deadline: f64) -> Result<f64, f64> {
        self.meter.advance(self.seconds());
        if self.case.rule.queues() {
            self.meter.wait_for_room(call);
        } else if let Some(until) = self.meter.refuses_until(call) {
            if self.case.refusals_count {
                self.meter.charge(Call { output: 0, ..call });
            }
            return Err(self.meter.refuses_until(call).unwrap_or(until));
        }
        let start = self.meter.now;
        if self.case.rule == Rule::Queue && !(self.case.streams && start < deadline) {
            call.seconds = call.seconds.min(deadline - start).max(0.0);
        }
        self.meter.charge(call);
        Ok(start)
    }

    fn arrive(&mut self, row: Row, grant: Box<Grant>, sent: f64) {
        let (case, now) = (self.case, self.seconds());
        let deadline = sent + case.patience();
        let waste = u32::from(grant.lease_id > case.cap.into());
        let (admitted, report) = match case.trouble {
            Trouble::Chance(share) if self.random.random_bool(share) => {
                return self.refuse(row, grant, None, RateReport::default());
            }
            Trouble::Spell { from, to } if (from..to).contains(&now) => {
                (Err(to), RateReport::default())
            }
            // Nobody knows when a slot will be free.
            _ if case.rule == Rule::Slots => (
                self.admit(row.call, deadline).map_err(|_| now + 1.0),
                RateReport::default(),
            ),
            _ => (self.admit(row.call, deadline), self.meter.headers()),
        };
        let start = match admitted {
            Ok(start) => start,
            Err(until) => {
                self.wasted += waste;
                return self.refuse(row, grant, Some(until - now), report);
            }
        };
        let end = start + row.call.seconds + self.leg(0.3);
        if deadline < if case.streams { start } else { end } {
            self.wasted += waste;
            let outcome =
                (case.timeout).map_or(RequestOutcome::Silent, |_| RequestOutcome::ProviderTimeout);
            return self.after(
                deadline - now,
                Step::End(row, grant, outcome, Box::default()),
            );
        }
        let usage = Some(Usage {
            input_tokens: row.call.input,
            output_tokens: row.call.output,
            cached_tokens: None,
            cache_write_tokens: None,
        });
        let outcome = RequestOutcome::Success { usage };
        self.after(end - now, Step::End(row, grant, outcome, report.into()));
    }

    /// Only a provider with rate headers gives the delay in less than whole seconds.
    fn refuse(&mut self, row: Row, grant: Box<Grant>, delay: Option<f64>, report: RateReport) {
        let case = self.case;
        let retry_after = (delay.filter(|_| case.retry_after))
            .map(|delay| if case.headers { delay } else { delay.ceil() })
            .map(Duration::from_secs_f64);
        let outcome = if case.overload {
            RequestOutcome::Overloaded { retry_after }
        } else {
            RequestOutcome::RateLimited { retry_after }
        };
        let leg = (case.round_trip / 2.0 + case.refusal_delay) * log_normal(self.random, 0.7);
        self.after(leg, Step::End(row, grant, outcome, report.into()));
    }
}
