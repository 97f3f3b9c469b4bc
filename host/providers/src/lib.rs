//! warpline's model request executor, with adapters for OpenAI's, Anthropic's and Azure's
//! protocols and an embedded mock.

mod addresses;
mod batch;
mod budget;
mod caching;
mod classify;
mod cost;
mod embedding_batches;
mod executor;
mod fault;
mod health;
mod http;
mod key_command;
mod learning;
mod log;
mod mock;
mod model;
mod paying;
mod protocol;
mod provider;
mod rate_headers;
mod receive;
mod replicas;
mod request;
mod secrets;
mod sizes;
mod usage;

pub use batch::{
    BatchBody, BatchFault, BatchLimits, BatchRoute, BatchState, Ending, Obstacle, Outcome,
    RemoteBatch, SentRequest, Setback,
};
pub use budget::{Budget, Reservation};
pub use cost::{Charge, CostMeter, Payer};
pub use executor::{Appetite, ExecutorOptions, ModelRequestExecutor};
pub use mock::MockLedger;
pub use model::BYTES_PER_TOKEN;
pub use request::PreparedRequest;
pub use usage::EndpointUsage;
pub use warpline_request_admission::{
    Endpoint, RequestOutcome, RequestPressureSnapshotProvider, RequestResourceResolver,
    ServiceTraffic,
};
