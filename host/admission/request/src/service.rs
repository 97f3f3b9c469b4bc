use std::num::NonZeroU32;
use std::sync::atomic::{AtomicBool, Ordering};

use warpline_config::RequestAdmissionSettings;
use warpline_core::RequestDomain;
use warpline_telemetry::Telemetry;

use crate::{
    AdaptiveRequestAdmissionController, RateReport, RequestAdmissionItem, RequestAlgorithm,
    RequestOutcome, RequestResourceResolver, RetryPolicy, ServiceTraffic,
};

/// A server that is no model, such as a remote validator. Its calls get a model's learned limit,
/// outage handling and retries.
pub struct Service {
    admission: AdaptiveRequestAdmissionController,
    policy: RetryPolicy,
    /// Whether the server is known to exist, so that its outage is worth waiting out.
    is_proven: AtomicBool,
}

/// Why one attempt at a [`Service`] failed.
pub trait ServiceFault {
    fn outcome(&self) -> RequestOutcome;
}

impl Service {
    /// `cap` is the most calls in flight.
    pub fn new(cap: NonZeroU32, policy: RetryPolicy) -> Self {
        let admission = AdaptiveRequestAdmissionController::new(
            &RequestResourceResolver::of_service(cap),
            RequestAdmissionSettings::default(),
            RequestAlgorithm::default(),
            &Telemetry::default(),
        );
        Self {
            admission,
            policy,
            is_proven: true.into(),
        }
    }

    /// For a server that was not reached before the run. Until it answers, calls give up soon.
    #[must_use]
    pub fn unproven(self) -> Self {
        Self {
            is_proven: false.into(),
            ..self
        }
    }

    /// Makes attempts until one succeeds or the policy gives up. A `probe` succeeds if the server works.
    pub async fn call<T, F, A, P>(
        &self,
        attempt: impl Fn() -> A,
        probe: impl Fn() -> P,
    ) -> Result<T, F>
    where
        F: ServiceFault,
        A: Future<Output = Result<T, F>>,
        P: Future<Output = Result<(), F>>,
    {
        let _call = ServiceTraffic::current().calls.clone();
        let mut tries = self.admission.tries(0, self.policy);
        let mut item = RequestAdmissionItem::new(0, RequestDomain::Chat);
        loop {
            item.failures = tries.failures();
            let fault = match self.send(&item, Box::pin(attempt())).await {
                Ok(answer) => return Ok(answer),
                Err(fault) => fault,
            };
            let probe = async {
                let item = RequestAdmissionItem::new(0, RequestDomain::Healthcheck);
                let _ = self.send(&item, Box::pin(probe())).await;
            };
            tries.policy = match self.is_proven.load(Ordering::Relaxed) {
                true => self.policy,
                false => RetryPolicy::brief(),
            };
            if !tries.wait(fault.outcome(), probe).await {
                return Err(fault);
            }
        }
    }

    async fn send<T, F: ServiceFault>(
        &self,
        item: &RequestAdmissionItem,
        attempt: impl Future<Output = Result<T, F>>,
    ) -> Result<T, F> {
        // Nothing shuts this controller down, so there is always a lease.
        let lease = self.admission.acquire(item).await;
        let traffic = ServiceTraffic::current();
        if traffic.is_stopping.load(Ordering::Relaxed) {
            return std::future::pending().await;
        }
        let is_down = self.admission.pressure().endpoint(0).is_down;
        let _request = (!is_down).then(|| traffic.requests.clone());
        let result = attempt.await;
        let outcome = match &result {
            Ok(_) => RequestOutcome::Success { usage: None },
            Err(fault) => fault.outcome(),
        };
        self.is_proven.fetch_or(result.is_ok(), Ordering::Relaxed);
        *traffic.last_outcome.lock() = Some(outcome);
        if let Ok(lease) = lease {
            // An outage lets one request through at a time, which would make a wrong address slow to show.
            let is_unknown = !self.is_proven.load(Ordering::Relaxed)
                && matches!(
                    outcome,
                    RequestOutcome::ProviderFailure { retry_after: None }
                        | RequestOutcome::ProviderTimeout
                );
            let outcome = if is_unknown {
                RequestOutcome::Rejected
            } else {
                outcome
            };
            lease.release(outcome, RateReport::default());
        }
        result
    }
}
