//! The exact rules, one at a time.

use std::time::Duration;

use rand::RngExt;
use rand_distr::LogNormal;
use serde_json::{Value, json};
use tokio::time::Instant;
use warpline_config::{ModelConfig, RequestAdmissionSettings};
use warpline_core::RequestDomain::{self, Chat, Embedding};
use warpline_core::model::Usage;
use warpline_telemetry::{AttemptTag, RequestEventKind, RequestReason};

use crate::endpoint::{Admission, Effect, EndpointState, Grant};
use crate::{
    Allowance, RateReport, RequestAdmissionItem, RequestAlgorithm, RequestDenial, RequestOutcome,
    RequestResourceResolver,
};

const SUCCESS: RequestOutcome = RequestOutcome::Success { usage: None };
const REFUSED: RequestOutcome = RequestOutcome::RateLimited { retry_after: None };

struct Rig {
    machine: EndpointState<()>,
    now: Instant,
}

impl Rig {
    fn new(
        parameters: &Value,
        settings: RequestAdmissionSettings,
        algorithm: RequestAlgorithm,
    ) -> Self {
        let now = Instant::now();
        Self {
            machine: super::machine(parameters, settings, algorithm, now),
            now,
        }
    }

    fn learned(parameters: &Value) -> Self {
        Self::new(parameters, Default::default(), RequestAlgorithm::Learned)
    }

    fn take(&mut self, domain: RequestDomain, tokens: u64) -> Result<Grant, RequestReason> {
        let mut item = RequestAdmissionItem::new(0, domain);
        item.tokens.input = tokens;
        match (self.machine)
            .acquire(&item, AttemptTag::default(), (), self.now)
            .unwrap()
        {
            Admission::Granted(grant) => Ok(*grant),
            Admission::Queued(waiter) => {
                let reason = (self.machine.effects.iter().rev()).find_map(|effect| match effect {
                    Effect::Event(event) if event.kind == RequestEventKind::RequestWaitStarted => {
                        event.reason
                    }
                    _ => None,
                });
                self.machine.cancel(waiter, self.now);
                Err(reason.unwrap())
            }
        }
    }

    fn fill(&mut self) -> Vec<Grant> {
        std::iter::from_fn(|| self.take(Chat, 0).ok()).collect()
    }

    fn end(&mut self, grant: &Grant, outcome: RequestOutcome) {
        self.machine
            .release(grant, outcome, &RateReport::default(), self.now);
    }

    fn pass(&mut self, seconds: f64) {
        self.now += Duration::from_secs_f64(seconds);
        self.machine.advance(self.now);
    }

    fn limit(&self) -> u32 {
        self.machine.limit(0)
    }
}

fn cap(cap: u32) -> Value {
    json!({"max_parallel_requests": cap})
}

#[test]
fn aliases_of_one_endpoint_merge_to_the_least_limits() {
    let models: Vec<ModelConfig> = serde_json::from_value(json!([
        {"alias": "a", "model": "m", "provider": "p", "inference_parameters": {"max_parallel_requests": 9, "tokens_per_minute": 500}},
        {"alias": "other", "model": "m", "provider": "q"},
        {"alias": "b", "model": "m", "provider": "p", "inference_parameters": {"dimensions": 8, "tokens_per_minute": 900}},
    ]))
    .unwrap();
    let resolver = RequestResourceResolver::new(&models);
    let endpoint = &resolver.endpoints()[0];
    assert_eq!(
        (
            endpoint.static_cap,
            endpoint.tokens_per_minute,
            endpoint.requests_per_minute
        ),
        (4, Some(500), None)
    );
    assert_eq!(
        endpoint.domains,
        [Chat, Embedding, RequestDomain::Healthcheck]
    );
    assert_eq!(
        ["a", "other", "b", "c"].map(|alias| Some(resolver.resolve(alias)?.endpoint)),
        [Some(0), Some(1), Some(0), None]
    );
}

#[test]
fn plain_aimd_cuts_by_the_factor_pauses_and_adds_after_a_run_of_successes() {
    let mut rig = Rig::new(&cap(10), Default::default(), RequestAlgorithm::PlainAimd);
    let grants = rig.fill();
    rig.end(&grants[0], REFUSED);
    assert_eq!(rig.limit(), 7);
    rig.end(&grants[1], REFUSED);
    assert_eq!(rig.limit(), 5);
    grants[2..]
        .iter()
        .for_each(|grant| rig.end(grant, RequestOutcome::ProviderTimeout));
    rig.pass(1.99);
    assert_eq!(
        rig.take(Chat, 0).unwrap_err(),
        RequestDenial::Cooldown.into()
    );
    assert!(rig.take(Embedding, 0).is_ok());
    rig.pass(0.01);
    for successes in 0..=50 {
        assert_eq!(rig.limit(), 5 + successes / 25);
        let grant = rig.take(Chat, 0).unwrap();
        rig.end(&grant, SUCCESS);
    }
}

#[test]
fn the_ramp_rises_evenly_from_the_first_request_and_ends_at_a_rate_limit() {
    let settings = RequestAdmissionSettings {
        startup_ramp_seconds: 10.0,
        ..Default::default()
    };
    let mut rig = Rig::new(&cap(11), settings, RequestAlgorithm::PlainAimd);
    rig.pass(60.0);
    let first = rig.fill();
    assert_eq!(first.len(), 1);
    rig.pass(7.5);
    assert_eq!(rig.limit(), 8);
    rig.end(&first[0], REFUSED);
    rig.pass(60.0);
    assert_eq!(rig.limit(), 6);
}

#[test]
fn a_burst_of_refusals_is_one_cut_to_the_number_in_flight_with_no_pause() {
    let mut rig = Rig::learned(&cap(128));
    let grants = rig.fill();
    grants[24..]
        .iter()
        .for_each(|grant| rig.end(grant, REFUSED));
    assert_eq!(rig.limit(), 24);
    rig.end(&grants[0], SUCCESS);
    assert_eq!(rig.fill().len(), 1);
    let is_cut = |effect: &&Effect<()>| matches!(effect, Effect::Event(event) if event.kind == RequestEventKind::RequestLimitDecreased);
    assert_eq!(rig.machine.effects.iter().filter(is_cut).count(), 1);
    rig.pass(600.0);
    assert_eq!(rig.limit(), 24, "it grew without demand");
}

#[test]
fn no_refusals_leave_it_slow_for_more_than_eight_minutes() {
    super::for_seeds(100, |random| {
        let mut rig = Rig::learned(&cap(32));
        let share_refused = random.random_range(0.2..1.0);
        let mut held = Vec::new();
        for _ in 0..random.random_range(1..400) {
            held.extend(rig.fill());
            rig.pass(10.0_f64.powf(random.random_range(-3.0..2.0)));
            for grant in held.drain(random.random_range(0..=held.len())..) {
                let refused = random.random_bool(share_refused);
                rig.end(&grant, if refused { REFUSED } else { SUCCESS });
            }
        }
        for _ in 0..8 * 60 {
            held.iter().for_each(|grant| rig.end(grant, SUCCESS));
            rig.pass(1.0);
            held = rig.fill();
            if held.len() == 32 {
                return;
            }
        }
        panic!("only {} requests go at once", held.len());
    });
}

#[test]
fn replies_that_are_slow_at_any_load_and_sometimes_time_out_cut_nothing() {
    super::for_seeds(20, |random| {
        let mut rig = Rig::learned(&cap(32));
        let spread = random.random_range(0.2..0.9);
        let reply_time = LogNormal::new(300.0_f64.ln() - spread * spread / 2.0, spread).unwrap();
        let mut held = Vec::new();
        for _ in 0..600 {
            for grant in rig.fill() {
                let seconds: f64 = random.sample(reply_time);
                let end = rig.now + Duration::from_secs_f64(seconds.min(600.0));
                held.push((end, seconds < 600.0, grant));
            }
            assert_eq!(held.len(), 32);
            held.sort_by_key(|(end, ..)| *end);
            let (end, answered, grant) = held.remove(0);
            rig.now = end;
            rig.end(
                &grant,
                if answered {
                    SUCCESS
                } else {
                    RequestOutcome::ProviderTimeout
                },
            );
        }
    });
}

#[test]
fn a_slow_model_that_hangs_has_its_whole_cap_when_it_is_back() {
    let mut rig = Rig::learned(&cap(32));
    let answered = rig.fill();
    rig.pass(400.0);
    answered.iter().for_each(|grant| rig.end(grant, SUCCESS));
    let hung = rig.fill();
    rig.pass(600.0);
    (hung.iter()).for_each(|grant| rig.end(grant, RequestOutcome::ProviderTimeout));
    assert_eq!(rig.fill().len(), 32);
}

#[test]
fn local_endings_and_ordinary_failures_are_no_pressure() {
    use RequestOutcome::*;
    for outcome in [
        LocalCancelled,
        Rejected,
        UnexpectedException,
        ProviderFailure { retry_after: None },
    ] {
        let mut rig = Rig::learned(&cap(50));
        rig.fill().iter().for_each(|grant| rig.end(grant, outcome));
        assert_eq!(rig.limit(), 50, "{outcome:?}");
    }
}

#[test]
fn one_request_that_hangs_while_others_are_served_cuts_nothing() {
    let mut rig = Rig::learned(&cap(8));
    let mut grants = rig.fill();
    let hung = grants.pop().unwrap();
    for _ in 0..5 {
        rig.pass(1.0);
        grants.iter().for_each(|grant| rig.end(grant, SUCCESS));
        grants = rig.fill();
    }
    rig.end(&hung, RequestOutcome::ProviderTimeout);
    assert_eq!(rig.limit(), 8);
}

#[test]
fn a_request_larger_than_a_minutes_tokens_goes_at_once_and_is_paid_off_afterwards() {
    let mut rig = Rig::learned(&json!({"tokens_per_minute": 600}));
    assert!(rig.take(Chat, 1200).is_ok());
    rig.pass(119.0);
    assert_eq!(
        rig.take(Chat, 1200).unwrap_err(),
        RequestDenial::NoCapacity.into()
    );
    rig.pass(1.1);
    assert!(rig.take(Chat, 1200).is_ok());
}

#[test]
fn a_reservation_is_settled_by_the_count_and_stands_without_one() {
    let usage = Some(Usage {
        input_tokens: 0,
        output_tokens: 0,
        cached_tokens: None,
        cache_write_tokens: None,
    });
    for (outcome, refunded) in [(RequestOutcome::Success { usage }, true), (SUCCESS, false)] {
        let mut rig = Rig::learned(&json!({"tokens_per_minute": 600}));
        let grant = rig.take(Chat, 100).unwrap();
        rig.end(&grant, outcome);
        assert_eq!(rig.take(Chat, 100).is_ok(), refunded);
    }
}

#[test]
fn the_reset_header_tells_a_daily_limit_from_one_by_the_minute() {
    for (reset, wait) in [(60, 0.6), (86_400, 864.0)] {
        let mut rig = Rig::learned(&cap(8));
        let grant = rig.take(Chat, 0).unwrap();
        let requests = Some(Allowance {
            limit: 200,
            remaining: 0,
            reset: Some(Duration::from_secs(reset)),
        });
        rig.machine.release(
            &grant,
            SUCCESS,
            &RateReport {
                requests,
                ..RateReport::default()
            },
            rig.now,
        );
        rig.pass(wait * 0.45);
        assert!(rig.fill().is_empty());
        rig.pass(wait * 0.6);
        assert_eq!(rig.fill().len(), 1);
    }
}
