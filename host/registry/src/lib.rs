//! Plugins from elsewhere: registries and web servers, the local store, and a job's lock file.
//!
//! Everything here blocks, and may be called inside an async runtime.

mod lock;
mod oci;
mod store;
mod transfer;
mod web;

use warpline_config::{PluginAddress, Problem};

pub use lock::Lock;
pub use oci::Artifact;
pub use store::{Digest, STORE_VARIABLE, Store, read_component};

/// Downloads a component. Where it must have the digest `pin`, a registry is asked for that and not
/// for the tag, which may have moved.
///
/// A problem's cause completes a sentence about the plugin.
pub fn pull(address: &PluginAddress, pin: Option<&Digest>) -> Result<Vec<u8>, Problem> {
    let wasm = transfer::run(async || match address.is_in_registry() {
        true => oci::pull(address, pin).await,
        false => web::get(address.url()).await,
    });
    let wasm = wasm.map_err(|problem| prefixed("cannot be downloaded", problem))?;
    let found = Digest::of(&wasm);
    match pin.filter(|pin| **pin != found) {
        Some(pin) => Err(Problem::new(format!("has the SHA-256 {found}, and is pinned to {pin}"))
            .fix("restore the pinned file, or accept this one if you trust it: change the job's `sha256`, or else run `warpline plugin update JOB`")),
        None => Ok(wasm),
    }
}

/// Publishes a component under an `oci://` address. A problem is worded as for [`pull`].
pub fn push(address: &PluginAddress, artifact: &Artifact<'_>) -> Result<(), Problem> {
    transfer::run(async || oci::push(address, artifact).await)
        .map_err(|problem| prefixed("cannot be pushed", problem))
}

fn prefixed(words: &str, problem: Problem) -> Problem {
    Problem {
        cause: format!("{words}: {}", problem.cause),
        ..problem
    }
}
