/// What a column uses. It describes and never controls: the host alone decides when work starts.
///
/// A weight is at least 1, and usually 1. No name may be empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Metadata {
    /// Computing on this machine.
    Local { resource: String, weight: u32 },
    /// Models of the job, among the aliases that the column declares.
    Model { aliases: Vec<String> },
    /// A model that the plugin reaches or runs by itself.
    CustomModel {
        namespace: String,
        resource: String,
        version: String,
        weight: u32,
    },
}

impl Default for Metadata {
    fn default() -> Self {
        Self::Local {
            resource: "default".into(),
            weight: 1,
        }
    }
}

/// The plugin could not tell what its column uses. Without a fallback, the run stops before any work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MetadataError {
    /// A short, stable name for the cause.
    pub code: String,
    pub message: String,
    pub diagnostics: Vec<String>,
    pub fallback: Option<Box<Metadata>>,
}

impl MetadataError {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self {
            code: code.into(),
            message: message.into(),
            diagnostics: Vec::new(),
            fallback: None,
        }
    }

    #[must_use]
    pub fn diagnostic(mut self, diagnostic: impl Into<String>) -> Self {
        self.diagnostics.push(diagnostic.into());
        self
    }

    /// The run goes on with `metadata`, and reports the diagnostics.
    #[must_use]
    pub fn fall_back_to(mut self, metadata: Metadata) -> Self {
        self.fallback = Some(Box::new(metadata));
        self
    }
}
