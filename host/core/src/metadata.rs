/// What a generator uses. It describes, and never controls: the host alone decides when work starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SchedulingMetadata {
    Local {
        resource: String,
        weight: u32,
    },
    /// The host resolves the aliases to endpoints, and takes the weight from their caps.
    Model {
        aliases: Vec<String>,
    },
    CustomModel {
        namespace: String,
        resource: String,
        version: String,
        weight: u32,
    },
}

/// A generator could not say what it uses. Without a fallback, the run stops before any work.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message} ({code})")]
pub struct SchedulingMetadataError {
    pub code: String,
    pub message: String,
    pub diagnostics: Vec<String>,
    pub fallback: Option<Box<SchedulingMetadata>>,
}
