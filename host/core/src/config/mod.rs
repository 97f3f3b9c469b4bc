//! The settings that users give for models, providers and runs.

mod model;
mod provider;
mod run;

pub use model::{EncodingFormat, GenerationType, InferenceParameters, ModelConfig, Sampled};
pub use provider::{ApiKey, ProviderConfig, ProviderType};
pub use run::{RenderingEngine, RequestAdmissionSettings, RunConfig};
