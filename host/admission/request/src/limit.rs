use std::time::Duration;

use tokio::time::Instant;
use warpline_core::RequestDomain;
use warpline_telemetry::RequestEventKind;

use crate::config::{LONGEST_WAIT, RequestAdmissionConfig, RequestAlgorithm};
use crate::policy::{Load, Refusal, RequestAdmissionPolicy, Ticket, Turn, policy};
use crate::{RequestDenial, RequestOutcome};

/// One domain of one replica: its requests in flight, its limit and its cooldown.
pub(crate) struct AdaptiveRequestLimitState {
    maximum: u32,
    policy: Box<dyn RequestAdmissionPolicy>,
    ramp: Option<Ramp>,
    pub in_flight: u32,
    pub blocked_until: Option<Instant>,
    pub granted: u64,
    successes: u64,
    /// The limit that was in force at the last 429.
    pub rate_limit_ceiling: Option<u32>,
    pub consecutive_rate_limits: u32,
    reported_limit: u32,
    /// Whether to delay reporting a refusal's cut, so that a burst of refusals is reported as one cut.
    pub cuts_settle: bool,
}

/// The start-up ramp: a limit that rises evenly from 1, starting with the first request.
struct Ramp {
    limit: u32,
    step_time: Duration,
    next_step: Option<Instant>,
}

impl AdaptiveRequestLimitState {
    pub(crate) fn new(domain: RequestDomain, maximum: u32, config: RequestAdmissionConfig) -> Self {
        let ramps = domain != RequestDomain::Healthcheck;
        let step_time = config
            .startup_ramp
            .checked_div(maximum - 1)
            .filter(|time| ramps && !time.is_zero());
        let ramp = step_time.map(|step_time| Ramp {
            limit: 1,
            step_time,
            next_step: None,
        });
        let limit = ramp.as_ref().map_or(maximum, |ramp| ramp.limit);
        Self {
            maximum,
            policy: policy(config, maximum),
            ramp,
            in_flight: 0,
            blocked_until: None,
            granted: 0,
            successes: 0,
            rate_limit_ceiling: None,
            consecutive_rate_limits: 0,
            reported_limit: limit,
            cuts_settle: config.algorithm == RequestAlgorithm::Learned,
        }
    }

    pub(crate) fn limit(&self) -> u32 {
        self.policy
            .limit()
            .min(self.ramp.as_ref().map_or(u32::MAX, |ramp| ramp.limit))
    }

    pub(crate) fn is_paced(&self) -> bool {
        self.policy.is_paced()
    }

    pub(crate) fn obstacle(&self, now: Instant) -> Option<RequestDenial> {
        if self.blocked_until.is_some() {
            return Some(RequestDenial::Cooldown);
        }
        let ramping = (self.ramp.as_ref()).is_some_and(|ramp| self.in_flight >= ramp.limit);
        let early = match self.policy.turn(self.in_flight) {
            Turn::Now => false,
            Turn::At(at) => at > now,
            Turn::AfterReply => true,
        };
        (ramping || early).then_some(RequestDenial::NoCapacity)
    }

    /// Ends a cooldown that is over, and moves the ramp and the policy on to `now`.
    pub(crate) fn advance(&mut self, now: Instant) {
        self.blocked_until.take_if(|until| *until <= now);
        if let Some(Ramp {
            limit,
            step_time,
            next_step: Some(next_step),
        }) = &mut self.ramp
            && *next_step <= now
        {
            let late = (now - *next_step).as_nanos() / step_time.as_nanos();
            let steps = (late + 1).min((self.maximum - *limit).into()) as u32;
            *limit += steps;
            *next_step += *step_time * steps;
        }
        self.ramp.take_if(|ramp| ramp.limit == self.maximum);
        self.policy.advance(now);
    }

    /// When the cooldown ends or else, if requests wait (`demand`), the next ramp step or turn is due.
    pub(crate) fn next_change(&self, now: Instant, demand: bool) -> Option<Instant> {
        if self.blocked_until.is_some() || !demand {
            return self.blocked_until;
        }
        let ramp_step = self.ramp.as_ref().and_then(|ramp| ramp.next_step);
        let turn = match self.policy.turn(self.in_flight) {
            Turn::At(at) if at > now => Some(at),
            _ => None,
        };
        ramp_step.into_iter().chain(turn).min()
    }

    pub(crate) fn grant(&mut self, now: Instant) -> Ticket {
        if let Some(ramp) = &mut self.ramp {
            ramp.next_step.get_or_insert(now + ramp.step_time);
        }
        self.in_flight += 1;
        self.granted += 1;

        let ticket = Ticket {
            number: self.granted,
            sent_at: now,
            level: self.in_flight,
            successes_before: self.successes,
        };
        self.policy.granted(&ticket);
        ticket
    }

    pub(crate) fn release(
        &mut self,
        ticket: &Ticket,
        outcome: RequestOutcome,
        announced: bool,
        demand: bool,
        now: Instant,
    ) {
        self.in_flight -= 1;
        let load = Load {
            now,
            in_flight: self.in_flight,
            granted: self.granted,
            successes: self.successes,
            demand,
            limit: self.limit(),
        };
        let (retry_after, overload) = match outcome {
            RequestOutcome::RateLimited { retry_after } => (retry_after, false),
            RequestOutcome::Overloaded { retry_after } => (retry_after, true),
            RequestOutcome::Success { .. } => {
                self.successes += 1;
                self.consecutive_rate_limits = 0;
                return self.policy.succeeded(ticket, &load);
            }
            RequestOutcome::ProviderTimeout => return self.policy.timed_out(ticket, &load),
            _ => return,
        };
        if !overload {
            self.ramp = None;
            self.rate_limit_ceiling = Some(load.limit);
            self.consecutive_rate_limits = self.consecutive_rate_limits.saturating_add(1);
        }
        let delay = retry_after
            .filter(|delay| !delay.is_zero())
            .map(|delay| delay.min(LONGEST_WAIT));
        let pause = if announced {
            self.policy.refused_as_announced();
            delay
        } else {
            self.policy
                .refused(ticket, &load, Refusal { delay, overload })
        };
        let until = pause.map(|pause| now + pause.min(LONGEST_WAIT));
        self.blocked_until = self.blocked_until.max(until);
    }

    /// The events for how the limit has moved since the last call.
    pub(crate) fn limit_events(&mut self) -> impl Iterator<Item = RequestEventKind> + use<> {
        let limit = self.limit();
        let before = std::mem::replace(&mut self.reported_limit, limit);

        let recovering = limit > before && !self.is_paced();
        let passed = |ceiling| before <= ceiling && ceiling < limit;
        [
            (limit < before, RequestEventKind::RequestLimitDecreased),
            (limit > before, RequestEventKind::RequestLimitIncreased),
            (
                recovering && self.rate_limit_ceiling.is_some_and(passed),
                RequestEventKind::RequestSoftCeilingRecovered,
            ),
            (
                recovering && limit == self.maximum,
                RequestEventKind::RequestFullyRecovered,
            ),
        ]
        .into_iter()
        .filter_map(|(happened, kind)| happened.then_some(kind))
    }
}
