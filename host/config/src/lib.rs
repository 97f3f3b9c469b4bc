//! The settings that users give for models, providers and runs, and the reading of their files.

mod concurrency;
mod document;
mod home;
mod job_error;
mod lenient;
mod model;
mod origin;
pub mod paths;
mod price;
mod problem;
mod provider;
mod run;
mod sampled;
mod schema;
mod secrets;

pub use concurrency::Concurrency;
pub use document::{Document, Place, check_printable, read_text};
pub use home::home_folder;
pub use job_error::{Faults, JobError};
pub use model::{EncodingFormat, GenerationType, InferenceParameters, ModelConfig, ModelRoute};
pub use origin::{JobOrigin, PluginAddress, PluginOrigin, is_loopback};
pub use price::Price;
pub use problem::{PathStep, Problem, ProblemKind, decode, nearest_name};
pub use provider::{ApiKey, ProviderConfig, ProviderType};
pub use run::{RenderingEngine, RequestAdmissionSettings, RunConfig};
pub use sampled::Sampled;
pub use schema::inline_schema;
pub use secrets::{forget_secrets, forget_secrets_and_queries};
