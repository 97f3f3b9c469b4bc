//! Reads warpline's job, provider and run-configuration files, and checks them into a [`Plan`] with a
//! fixed output schema.

mod column;
mod digest;
mod document;
mod error;
mod home;
mod job;
mod models;
mod plan;
mod processor;
mod providers;
mod run_config;
mod schema;
mod trust;

pub use error::JobError;
pub use job::{Job, JobFiles};
pub use plan::{LoadPlugin, Plan, PlanNode};
pub use schema::job_schema;
pub use trust::{Access, Reach};
