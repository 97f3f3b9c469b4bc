use std::sync::Arc;

use tokio::sync::{oneshot, watch};
use tokio::time::Instant;
use warpline_config::RequestAdmissionSettings;
use warpline_telemetry::Telemetry;

use crate::config::RequestAdmissionConfig;
use crate::driver::{Driver, Machine};
use crate::endpoint::Admission;
use crate::queue::WaiterId;
use crate::{
    ReplicaSet, RequestAdmissionItem, RequestAdmissionLease, RequestAlgorithm, RequestDenial,
    RequestPressureSnapshotProvider, RequestResourceResolver, RetryPolicy, Tries,
};

/// Grants a lease when the domain is under its adaptive limit and not cooling down, and the
/// endpoint is under its static cap and its rates.
pub struct AdaptiveRequestAdmissionController {
    drivers: Arc<[Arc<Driver>]>,
    pressure_changed: watch::Sender<()>,
}

impl AdaptiveRequestAdmissionController {
    pub fn new(
        resolver: &RequestResourceResolver,
        settings: RequestAdmissionSettings,
        algorithm: RequestAlgorithm,
        telemetry: &Telemetry,
    ) -> Self {
        let config = RequestAdmissionConfig::new(settings, algorithm);
        let pressure_changed = watch::Sender::new(());
        let endpoints = resolver.endpoints();
        let drivers = endpoints.iter().enumerate().map(|(position, endpoint)| {
            let machine = Machine::new(
                endpoint,
                (position, endpoints.len()),
                config,
                Instant::now(),
            );
            Driver::new(endpoint, machine, telemetry, pressure_changed.clone())
        });
        Self {
            drivers: drivers.collect(),
            pressure_changed,
        }
    }

    /// Waits for a lease. Dropping the future leaves the queue, or gives back a lease just granted.
    pub async fn acquire(
        &self,
        item: &RequestAdmissionItem,
    ) -> Result<RequestAdmissionLease, RequestDenial> {
        let driver = self.driver(item)?;
        let attempt = driver.telemetry.attempt();
        let (sender, answer) = oneshot::channel();
        let waiter =
            match driver.operate(|machine, now| machine.acquire(item, attempt, sender, now))? {
                Admission::Granted(grant) => {
                    return Ok(RequestAdmissionLease::new(driver.clone(), *grant));
                }
                Admission::Queued(waiter) => waiter,
            };
        let mut place = Place {
            driver,
            waiter: Some(waiter),
        };
        let answer = answer.await;
        place.waiter = None;
        answer.unwrap_or(Err(RequestDenial::Shutdown))
    }

    /// Starts the retry state of one request. `endpoint` is a position in the resolver's endpoints.
    pub fn tries(&self, endpoint: usize, policy: RetryPolicy) -> Tries<'_> {
        Tries::new(&self.drivers[endpoint], policy)
    }

    /// Follows a change in the list of an endpoint's provider. `names` has every replica that it ever
    /// had, in the order of their first listing, and whether each is listed now.
    pub fn list_replicas(&self, endpoint: usize, names: &[(Arc<str>, bool)]) {
        self.drivers[endpoint].operate(|machine, now| machine.list_replicas(names, now));
    }

    /// Whether an endpoint has a replica that is up, other than those of `tried`.
    pub fn has_untried_replica(&self, endpoint: usize, tried: &ReplicaSet) -> bool {
        self.drivers[endpoint].inspect(|machine| machine.has_untried(tried))
    }

    pub fn is_replica_down(&self, endpoint: usize, replica: usize) -> bool {
        self.drivers[endpoint].inspect(|machine| machine.replicas[replica].health.is_down())
    }

    /// Turns away all waiters and every later request. Leases stay valid.
    pub fn shutdown(&self) {
        for driver in self.drivers.iter() {
            driver.operate(Machine::shut_down);
        }
    }

    pub fn pressure(&self) -> RequestPressureSnapshotProvider {
        RequestPressureSnapshotProvider::new(
            self.drivers.clone(),
            self.pressure_changed.subscribe(),
        )
    }

    fn driver(&self, item: &RequestAdmissionItem) -> Result<&Arc<Driver>, RequestDenial> {
        self.drivers
            .get(item.endpoint)
            .ok_or(RequestDenial::HardPolicyDenial)
    }
}

/// A place in the queue, given up on drop.
struct Place<'a> {
    driver: &'a Arc<Driver>,
    waiter: Option<WaiterId>,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        if let Some(waiter) = self.waiter {
            self.driver
                .operate(|machine, now| machine.cancel(waiter, now));
        }
    }
}
