mod driver;
mod learning;
mod prefixes;
mod properties;
mod rules;
mod simulation;
mod survey;

use std::panic::{RefUnwindSafe, catch_unwind};

use rand::SeedableRng;
use serde_json::{Value, json};
use tokio::time::Instant;
use warpline_config::{ModelConfig, RequestAdmissionSettings};
use warpline_core::Random;

use crate::config::RequestAdmissionConfig;
use crate::endpoint::EndpointState;
use crate::{Prefix, PrefixBuilder, RequestAlgorithm, RequestResourceResolver};

/// One endpoint, with an alias for each domain.
fn resolver(parameters: &Value) -> RequestResourceResolver {
    let models = ["chat-completion", "embedding", "image"].map(|kind| {
        let mut parameters = parameters.clone();
        parameters["generation_type"] = kind.into();
        let model = json!({"alias": kind, "model": "m", "provider": "p", "inference_parameters": parameters});
        serde_json::from_value::<ModelConfig>(model).unwrap()
    });
    RequestResourceResolver::new(&models)
}

fn machine<W>(
    parameters: &Value,
    settings: RequestAdmissionSettings,
    algorithm: RequestAlgorithm,
    now: Instant,
) -> EndpointState<W> {
    pool(parameters, 0, settings, algorithm, now)
}

/// An endpoint with so many listed replicas. With none, it is a lone server.
fn pool<W>(
    parameters: &Value,
    replicas: usize,
    settings: RequestAdmissionSettings,
    algorithm: RequestAlgorithm,
    now: Instant,
) -> EndpointState<W> {
    let mut resolver = resolver(parameters);
    resolver.describe_provider(
        0,
        (0..replicas).map(|it| it.to_string().into()).collect(),
        false,
    );
    let config = RequestAdmissionConfig::new(settings, algorithm);
    EndpointState::new(&resolver.endpoints()[0], (0, 1), config, now)
}

/// A prompt of one line of about 3 KB for each of `lines`, and then a short `question`.
fn prompt(lines: &[u64], question: u64) -> Prefix {
    let mut builder = PrefixBuilder::default();
    let text = String::from_iter(lines.iter().map(|line| format!("{line:<3000}\n")));
    builder.text(&format!("{text}{question}?"));
    builder.finish()
}

fn chosen_seed() -> Option<u64> {
    std::env::var("WARPLINE_TEST_SEED")
        .ok()
        .map(|seed| seed.parse().unwrap())
}

/// Runs `check` on the chosen seed, or else on the first `count`.
fn for_seeds(count: u64, check: impl Fn(&mut Random) + RefUnwindSafe) {
    for seed in chosen_seed().map_or(0..count, |seed| seed..seed + 1) {
        let passed = catch_unwind(|| check(&mut Random::seed_from_u64(seed))).is_ok();
        assert!(passed, "replay with WARPLINE_TEST_SEED={seed}");
    }
}
