use serde::{Deserialize, Serialize};

/// Why a cell or a call failed, and what the scheduler does next.
///
/// The message may quote rows and providers, so it goes to the user and never into telemetry.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub reason: Reason,
    pub recovery: Recovery,
    pub message: String,
}

impl Failure {
    /// A final failure, which drops the row.
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason,
            recovery: Recovery::DropRow,
            message: message.into(),
        }
    }

    #[must_use]
    pub fn recover_by(self, recovery: Recovery) -> Self {
        Self { recovery, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Recovery {
    DropRow,
    /// A call has used up its retries. The row is dropped, and the answers before that call stay good.
    GiveUp,
    /// Run the cell again later, replaying the answers that it already got.
    Defer,
    /// Run the cell again later, asking the model again.
    Retry,
    /// Its batch failed, perhaps through no fault of this cell. Run it again in a batch of its own.
    RunAlone,
    /// No other cell would do better.
    StopRun,
}

/// The kinds by which summaries count failures. Their names are stored with datasets.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    Template,
    /// A value that cannot be cast to, or held by, its column's type.
    Type,
    Constraint,
    Seed,
    /// An input cell that the column cannot use, such as an image that is not one.
    Input,
    EmptyReply,
    ReasoningOnly,
    Truncated,
    /// A reply without the form that was asked for.
    InvalidReply,
    /// The provider will never take this request: too large, filtered or malformed.
    Rejected,
    ProviderError,
    Timeout,
    Connection,
    Authentication,
    Quota,
    UnknownModel,
    Tool,
    Validator,
    /// The plugin said that the row failed.
    Plugin,
    /// The plugin panicked, threw or trapped.
    PluginCrash,
    PluginLimit,
    /// A Python function raised an exception, or gave what cannot be stored.
    Python,
    Storage,
    /// `--max-requests`, `--max-tokens` or `--max-cost` is spent.
    Budget,
    /// The run is stopping.
    Cancelled,
    Internal,
}
