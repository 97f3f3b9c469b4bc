//! Reads warpline's job, provider and run-configuration files, and checks them into a [`Plan`] with a
//! fixed output schema. It knows no column type: a [`Catalog`] gives it those.

mod catalog;
mod column;
mod digest;
mod download;
mod home;
mod job;
mod models;
mod planning;
mod prices;
mod processor;
mod profiler;
mod providers;
mod run_config;
mod schema;
mod spelling;
mod splits;
mod step;
mod trust;

pub use catalog::{Catalog, OpenSeed, SectionSchemas, SeedRecords};
pub use job::{Job, JobFiles, ProgramJob};
pub use planning::{Level, LoadPlugin, Plan, PlanNode, PlanStep, Repeats, Role};
pub use profiler::{Judge, Profiler, Rubric};
pub use schema::job_schema;
pub use trust::{Access, Reach};
pub use warpline_config::JobError;
