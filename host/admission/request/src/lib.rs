//! Stage 2 of warpline's scheduler: may this call go out?
//!
//! Each endpoint is a state machine that takes the time as an argument. The
//! [`AdaptiveRequestAdmissionController`] runs them on tokio's clock.

mod bucket;
mod config;
mod controller;
mod driver;
mod endpoint;
mod item;
mod lease;
mod limit;
mod policy;
mod prefix;
mod pressure;
mod queue;
mod rates;
mod resolver;
mod retry;
mod service;
mod service_traffic;
#[cfg(test)]
mod tests;
mod timeout;

pub use config::RequestAlgorithm;
pub use controller::AdaptiveRequestAdmissionController;
pub use endpoint::Stall;
pub use item::{
    Allowance, RateReport, ReplicaSet, RequestAdmissionItem, RequestDenial, RequestOutcome,
    TokenEstimate,
};
pub use lease::{RequestAdmissionLease, StallWatch};
pub use prefix::{Cut, Prefix, PrefixBuilder};
pub use pressure::{
    DomainMaxima, DomainRecord, EndpointPressure, EndpointRecord, RequestPressureSnapshotProvider,
};
pub use resolver::{AliasCap, Endpoint, RequestResourceResolver, ResolvedAlias};
pub use retry::{RetryPolicy, Tries};
pub use service::{Service, ServiceFault};
pub use service_traffic::ServiceTraffic;
pub use timeout::awake_timeout;
