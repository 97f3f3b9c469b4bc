//! A plugin's bytes, from a file or from an address, checked against what pins them.

use std::path::Path;

use warpline_config::{JobOrigin, PluginAddress, PluginOrigin};
use warpline_core::Problem;
use warpline_registry::{Digest, Lock, Store, read_component};

pub(crate) struct Source {
    /// Its file or address, for messages.
    pub(crate) name: String,
    pub(crate) wasm: Vec<u8>,
    pub(crate) digest: Digest,
    /// The key of the job's entry that names it.
    pub(crate) key: &'static str,
    /// Where it must be recorded once it has proved to be a plugin, if this is its first use.
    pub(crate) unlocked: Option<(Lock, PluginAddress)>,
}

impl Source {
    /// A problem's path starts at the keys of the job's entry.
    pub(crate) fn find(
        origin: &PluginOrigin,
        key: &'static str,
        pin: Option<Digest>,
        job: &JobOrigin,
        folder: &Path,
    ) -> Result<Self, Problem> {
        let (name, wasm, unlocked) = match origin {
            PluginOrigin::File(file) => {
                let path = folder.join(file);
                let wasm = read_component(&path).map_err(|error| {
                    Problem::new(format!("cannot be read at {}: {error}", path.display()))
                        .fix("build it, or correct the path, which starts at the job file")
                });
                (file.display().to_string(), wasm, None)
            }
            PluginOrigin::Remote(address) => {
                let lock = Lock::of(job).filter(|_| pin.is_none());
                let locked = lock.as_ref().map(|lock| lock.digest(address)).transpose();
                let locked = locked.map_err(|problem| problem.at(key))?.flatten();
                let wasm = Store::of_user().fetch(address, pin.as_ref().or(locked.as_ref()));
                let unlocked = lock
                    .filter(|_| locked.is_none())
                    .map(|lock| (lock, address.clone()));
                (address.to_string(), wasm, unlocked)
            }
        };
        let wasm = wasm.map_err(|problem| blame(&name, key, problem))?;
        let source = Self {
            unlocked,
            ..Self::of(name, wasm, key)
        };
        if pin.is_some_and(|pin| pin != source.digest) {
            let Self { name, digest, .. } = source;
            return Err(
                Problem::new(format!("plugin `{name}` has another SHA-256: {digest}"))
                    .fix("restore the pinned file, or pin this one if you trust it")
                    .at("sha256"),
            );
        }
        Ok(source)
    }

    pub(crate) fn of(name: String, wasm: Vec<u8>, key: &'static str) -> Self {
        Self {
            name,
            digest: Digest::of(&wasm),
            wasm,
            key,
            unlocked: None,
        }
    }

    /// Names the plugin in a problem whose cause completes a sentence about it.
    pub(crate) fn blame(&self, problem: Problem) -> Problem {
        blame(&self.name, self.key, problem)
    }
}

fn blame(name: &str, key: &'static str, problem: Problem) -> Problem {
    Problem {
        cause: format!("plugin `{name}` {}", problem.cause),
        ..problem.at(key)
    }
}
