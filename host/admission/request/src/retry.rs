//! The one retry policy, for models, remote validators, tools and plugins' HTTP.
//!
//! A failure uses up a retry only if it was the request's own: some other request, sent after this
//! one last used a retry, has succeeded since. So an outage uses up none, however long it lasts.
//! Where good requests often fail too, a failure says less, and uses up only part of a retry.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::pin::pin;
use std::time::Duration;

use tokio::time::sleep;

use crate::RequestOutcome;
use crate::driver::Driver;
use crate::endpoint::Evidence;

/// The max retries after timeouts. They are few, since the provider bills for a late reply too.
const MOST_RETRIES_AFTER_TIMEOUT: u32 = 3;
/// The factor on `retries` after overloads, since an overloaded server refuses good requests too.
const OVERLOAD_ALLOWANCE: u32 = 3;
/// Max backoff doublings: few for a request's own failure, more while it may be an outage.
const OWN_DOUBLINGS: u32 = 2;
const UNPROVEN_DOUBLINGS: u32 = 4;
/// The max wait of one failed request before its next attempt, whatever `Retry-After` says.
const LONGEST_BACKOFF: Duration = Duration::from_secs(120);
/// How often a request that waits for its probe checks whether another request has succeeded.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RetryPolicy {
    /// The max number of times that a request is sent again after failures of its own.
    pub retries: u32,
    pub first_backoff: Duration,
    /// Whether failures in an outage use no retries. False for a health check, which should report one.
    pub waits_out_outages: bool,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self {
            retries: 7,
            first_backoff: Duration::from_millis(250),
            waits_out_outages: true,
        }
    }
}

impl RetryPolicy {
    /// The policy for a server that has never answered. It gives up soon, since the address may be wrong.
    pub(crate) fn brief() -> Self {
        Self {
            retries: 2,
            waits_out_outages: false,
            ..Self::default()
        }
    }

    fn backoff(&self, doublings: u32) -> Duration {
        self.first_backoff * (1 << doublings)
    }
}

/// One request's attempts so far.
pub struct Tries<'a> {
    driver: &'a Driver,
    pub(crate) policy: RetryPolicy,
    failures: u32,
    refusals: u32,
    /// The retries used after errors, overloads and timeouts.
    used: [f64; 3],
    /// How many requests the endpoint had been sent when this one last used a retry.
    last_use: Option<u64>,
}

impl<'a> Tries<'a> {
    pub(crate) fn new(driver: &'a Driver, policy: RetryPolicy) -> Self {
        Self {
            driver,
            policy,
            failures: 0,
            refusals: 0,
            used: [0.0; 3],
            last_use: None,
        }
    }

    pub fn failures(&self) -> u32 {
        self.failures
    }

    pub fn is_first(&self) -> bool {
        self.failures == 0 && self.refusals == 0
    }

    /// Waits until the attempt after one with this `outcome` is due. False if there is to be none.
    ///
    /// `probe` sends a request that a working endpoint answers. It is run only when nothing else shows
    /// whether the endpoint works, and by one request at a time.
    pub async fn wait(&mut self, outcome: RequestOutcome, probe: impl Future<Output = ()>) -> bool {
        let retries = self.policy.retries;
        let (kind, allowed) = match outcome {
            RequestOutcome::RateLimited { .. } => return self.wait_after_refusal().await,
            RequestOutcome::ProviderFailure { .. } => (0, retries),
            RequestOutcome::Overloaded { .. } => (1, retries.saturating_mul(OVERLOAD_ALLOWANCE)),
            RequestOutcome::ProviderTimeout | RequestOutcome::Silent => {
                (2, retries.min(MOST_RETRIES_AFTER_TIMEOUT))
            }
            _ => return false,
        };
        let needs_proof = outcome.may_be_outage() && self.policy.waits_out_outages;
        let is_own = !needs_proof || self.another_has_succeeded();
        if is_own && self.used[kind] >= allowed.into() {
            return false;
        }
        let (sent, chance, has_replicas) = self.driver.inspect(|machine| {
            let Evidence {
                sent,
                chance_of_failure,
                ..
            } = machine.evidence;
            (
                sent,
                chance_of_failure,
                machine.replicas.iter().filter(|it| it.is_up()).count() > 1,
            )
        });
        // The first failure always uses a retry: nothing can yet show whether it was this request's own.
        if is_own || self.failures == 0 {
            self.used[kind] += if needs_proof { weight(chance) } else { 1.0 };
            self.last_use = Some(sent);
        }
        let most_doublings = if is_own {
            OWN_DOUBLINGS
        } else {
            UNPROVEN_DOUBLINGS
        };
        let backoff = self
            .policy
            .backoff(self.failures.min(most_doublings))
            .mul_f64(0.5 + jitter(sent));
        self.failures = self.failures.saturating_add(1);
        let asked = outcome.retry_after().unwrap_or_default();
        // The second attempt goes to another replica, which has no reason to be spared.
        if !(has_replicas && self.failures == 1) {
            sleep(backoff.max(asked).min(LONGEST_BACKOFF)).await;
        }

        if needs_proof
            && self.failures > 1
            && let Ok(_only_prober) = self.driver.probing.try_lock()
        {
            let mut probe = pin!(probe);
            while !self.another_has_succeeded()
                && tokio::time::timeout(LOOK_INTERVAL, &mut probe)
                    .await
                    .is_err()
            {}
        }
        true
    }

    /// Waits until the endpoint has answered a request that is sent from now on, or else for as long as it
    /// is in an outage. `probe` is as for [`wait`](Self::wait).
    pub async fn wait_until_it_works<F: Future<Output = ()>>(&mut self, probe: impl Fn() -> F) {
        self.last_use = Some(self.driver.inspect(|machine| machine.evidence.sent));
        let _only_prober = self.driver.probing.lock().await;
        for probes in 0_u32.. {
            let is_down = self.driver.inspect(|machine| machine.is_down());
            if self.another_has_succeeded() || probes > self.policy.retries && !is_down {
                return;
            }
            sleep(self.policy.backoff(0) * probes.min(1)).await;
            probe().await;
        }
    }

    /// A short backoff after repeated 429s, against spinning. Admission waits out the limit itself.
    async fn wait_after_refusal(&mut self) -> bool {
        if self.refusals > 0 {
            sleep(Duration::from_millis(5) * self.refusals.min(400)).await;
        }
        self.refusals = self.refusals.saturating_add(1);
        true
    }

    fn another_has_succeeded(&self) -> bool {
        let newest = self
            .driver
            .inspect(|machine| machine.evidence.newest_success);
        self.last_use.is_some_and(|sent| newest > sent)
    }
}

/// How much of a retry a failure uses up, where good requests fail with this `chance`. A good request
/// is then as unlikely to use up all its retries as it is where one in ten fails.
fn weight(chance: f64) -> f64 {
    (-chance.log10()).min(1.0)
}

/// Backoff jitter from 0 to 1, which keeps requests that failed together from returning together.
fn jitter(seed: u64) -> f64 {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    hasher.finish() as f64 / u64::MAX as f64
}
