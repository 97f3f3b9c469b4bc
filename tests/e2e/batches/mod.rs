//! Providers' batch routes, with the real binary and a provider that keeps a ledger.

mod faults;
mod jobs;
mod kills;
pub(crate) mod provider;
mod stops;

use serde_json::{Value, json};

use self::provider::{PROTOCOLS, Protocol, Provider};
use crate::resume::{assert_same_dataset, create, job, scratch_for};
use crate::support::{Scratch, Server};

/// Runs a test once for each protocol, side by side, since it mostly waits.
pub(crate) fn in_both_protocols(test: impl Fn(Protocol) + Sync) {
    std::thread::scope(|scope| {
        for protocol in PROTOCOLS {
            let (test, thread) = (
                &test,
                std::thread::Builder::new().name(format!("{protocol:?}")),
            );
            thread.spawn_scoped(scope, move || test(protocol)).unwrap();
        }
    });
}

/// The provider `local` has batch routes.
pub(crate) fn scratch_with(provider: &Provider, job: &Value) -> Scratch {
    let scratch = scratch_for(&Server::echo(), job);
    use_provider(&scratch, provider);
    scratch
}

fn use_provider(scratch: &Scratch, provider: &Provider) {
    scratch.write(
        "home/model_providers.yaml",
        json!({"providers": [provider.entry()]}).to_string(),
    );
}

/// The usual chain of two columns, and a provider for it.
fn chain(protocol: Protocol) -> (Provider, Scratch) {
    let provider = Provider::start(protocol);
    let scratch = scratch_with(&provider, &job());
    (provider, scratch)
}

const ROWS: &str = "-n 20 --seed 1 --date 2027-01-01";

fn in_batches() -> String {
    create(&format!("{ROWS} --batch -r if_possible"))
}

/// Compares the dataset with one that is made without batches, by a provider that echoes.
#[track_caller]
fn assert_as_if_made_directly(scratch: &Scratch, protocol: Protocol) {
    let other = Provider::start(protocol);
    use_provider(scratch, &other);
    scratch.run(&create(&format!("{ROWS} -d direct"))).exits(0);
    assert_same_dataset(scratch, "dataset", "direct");
    assert!(!scratch.path("artifacts/dataset/outbox.sqlite").exists());
}
