//! The batch routes of the user's providers, and whether each is really there.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use warpline_config::ProviderConfig;
use warpline_core::{Failure, ProviderModelKey, Reason, Recovery};
use warpline_providers::{BatchRoute, Obstacle};

/// The waits before a provider is asked again whether it has batch routes.
const PROBE_WAITS: [Duration; 4] = [
    Duration::from_secs(1),
    Duration::from_secs(2),
    Duration::from_secs(4),
    Duration::from_secs(8),
];

/// A gateway may say "not found" for a moment, as while it restarts.
const DENIALS_TO_BELIEVE: u32 = 3;

/// An address and a key come from the user's providers alone, never from a dataset's files.
pub struct Routes {
    providers: Vec<ProviderConfig>,
    known: HashMap<ProviderModelKey, Option<Arc<BatchRoute>>>,
    /// By provider: whether it has the routes.
    probed: HashMap<Arc<str>, bool>,
}

impl Routes {
    pub fn new(providers: Vec<ProviderConfig>) -> Self {
        Self {
            providers,
            known: HashMap::new(),
            probed: HashMap::new(),
        }
    }

    /// `None` for a kind of provider that has no batch routes. It sends nothing.
    pub fn possible(
        &mut self,
        endpoint: &ProviderModelKey,
    ) -> Result<Option<Arc<BatchRoute>>, Failure> {
        if let Some(known) = self.known.get(endpoint) {
            return Ok(known.clone());
        }
        let provider = self
            .providers
            .iter()
            .find(|it| *it.name == *endpoint.provider);
        let route = provider.map(|provider| BatchRoute::new(provider, &endpoint.model));
        let route = route.transpose().map_err(|problem| {
            let message = format!("provider `{}`: {problem}", endpoint.provider);
            Failure::new(Reason::Authentication, message).recover_by(Recovery::StopRun)
        })?;
        let route = route.flatten().map(Arc::new);
        Ok(self.known.entry(endpoint.clone()).or_insert(route).clone())
    }

    /// The route by which a batch was submitted.
    pub fn of_batch(&mut self, endpoint: &ProviderModelKey) -> Result<Arc<BatchRoute>, Failure> {
        self.possible(endpoint)?.ok_or_else(|| {
            let message = format!(
                "a batch was submitted to the provider `{}`, and no provider of that name has batch \
                 routes now; give the list that it was submitted with as `--providers FILE`",
                endpoint.provider
            );
            Failure::new(Reason::UnknownModel, message).recover_by(Recovery::StopRun)
        })
    }

    /// Asks the provider for its newest batch, which is free. Where the reply leaves it open whether it
    /// has the routes, that is a failure, since going on without them would double the bill.
    pub async fn exists(&mut self, endpoint: &ProviderModelKey) -> Result<bool, Failure> {
        let Some(route) = self.possible(endpoint)? else {
            return Ok(false);
        };
        if let Some(&exists) = self.probed.get(&endpoint.provider) {
            return Ok(exists);
        }
        let (mut waits, mut denials) = (PROBE_WAITS.into_iter(), 0);
        let exists = loop {
            let Err(fault) = route.list(None, 1).await else {
                break true;
            };
            let is_denial = matches!(
                (fault.obstacle, fault.failure.reason),
                (Obstacle::Missing | Obstacle::Unsupported, _)
                    | (Obstacle::Fatal, Reason::Rejected)
            );
            denials += u32::from(is_denial);
            match waits.next() {
                _ if denials == DENIALS_TO_BELIEVE => break false,
                Some(wait) if is_denial || fault.obstacle.may_pass() => {
                    tokio::time::sleep(wait).await
                }
                _ => return Err(advise(fault.failure, "cannot list batches", NO_BATCHES)),
            }
        };
        self.probed.insert(endpoint.provider.clone(), exists);
        Ok(exists)
    }
}

pub(super) const NO_BATCHES: &str = "To run this model without batches, set `batch: false` on it";

/// A failure with what it kept from happening, and another way out.
pub(super) fn advise(failure: Failure, what: &str, advice: &str) -> Failure {
    Failure {
        message: format!(
            "{what}: {}. {advice}",
            failure.message.trim_end_matches('.')
        ),
        ..failure
    }
}
