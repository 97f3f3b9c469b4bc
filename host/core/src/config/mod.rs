//! The settings that users give for models, providers and runs.

mod home;
mod lenient;
mod model;
mod provider;
mod run;
mod sampled;
mod schema;
mod secrets;

pub use home::home_folder;
pub(crate) use lenient::Lenient;
pub use model::{EncodingFormat, GenerationType, InferenceParameters, ModelConfig, ModelRoute};
pub use provider::{ApiKey, ProviderConfig, ProviderType};
pub use run::{RenderingEngine, RequestAdmissionSettings, RunConfig};
pub use sampled::Sampled;
pub use schema::inline_schema;
pub use secrets::{forget_secrets, forget_secrets_and_queries};
