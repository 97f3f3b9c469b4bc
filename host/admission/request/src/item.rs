//! What a caller asks for, and what it reports back.

use std::time::Duration;

use smallvec::SmallVec;
use warpline_core::RequestDomain;
use warpline_core::model::Usage;
use warpline_telemetry::RequestReason;

use crate::Prefix;

/// One outbound attempt that wants a lease.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RequestAdmissionItem {
    /// The position in the resolver's endpoints.
    pub endpoint: usize,
    pub domain: RequestDomain,
    pub tokens: TokenEstimate,
    pub queue_timeout: Option<Duration>,
    /// How many earlier attempts at the same request have failed.
    pub failures: u32,
    /// The replicas at which earlier attempts failed. It goes to another, if one is up.
    pub tried: ReplicaSet,
    /// The replica that a health check is for, where any other will not do.
    pub only_replica: Option<usize>,
    pub prefix: Prefix,
    /// A number for the row that asks, which tells a row's next turn from another row's prompt. It is
    /// `None` for a repeated attempt, which is neither.
    pub row: Option<u64>,
}

impl RequestAdmissionItem {
    pub fn new(endpoint: usize, domain: RequestDomain) -> Self {
        Self {
            endpoint,
            domain,
            tokens: TokenEstimate::default(),
            queue_timeout: None,
            failures: 0,
            only_replica: None,
            tried: ReplicaSet::default(),
            prefix: Prefix::default(),
            row: None,
        }
    }

    /// The prefix by which it is ordered. One that keeps failing has none: it may be failing for its
    /// prefix, and its siblings with it, and together they would pass all good requests.
    pub(crate) fn ordering_prefix(&self) -> Prefix {
        if self.failures > 1 {
            Prefix::default()
        } else {
            self.prefix.clone()
        }
    }
}

/// A few of an endpoint's replicas, by their positions.
#[derive(Clone, Debug, Default)]
pub struct ReplicaSet(SmallVec<[usize; 2]>);

impl ReplicaSet {
    pub fn insert(&mut self, replica: usize) {
        if !self.contains(replica) {
            self.0.push(replica);
        }
    }

    pub(crate) fn contains(&self, replica: usize) -> bool {
        self.0.contains(&replica)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().copied()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// What is known of a request's tokens before it is sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TokenEstimate {
    pub input: u64,
    pub max_output: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum RequestDenial {
    /// The endpoint is at its cap, its adaptive limit or its rate.
    NoCapacity,
    Cooldown,
    QueueTimeout,
    QueuedWaitersAhead,
    Cancellation,
    Shutdown,
    /// No alias uses this endpoint and domain.
    HardPolicyDenial,
}

impl std::error::Error for RequestDenial {}

impl From<RequestDenial> for RequestReason {
    fn from(denial: RequestDenial) -> Self {
        match denial {
            RequestDenial::Shutdown => Self::Shutdown,
            RequestDenial::HardPolicyDenial => Self::HardPolicyDenial,
            other => Self::Other(other.into()),
        }
    }
}

/// How an attempt ended. `LocalCancelled` and `UnexpectedException` never affect the limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RequestOutcome {
    Success {
        usage: Option<Usage>,
    },
    RateLimited {
        retry_after: Option<Duration>,
    },
    /// A provider failure that says there is too much work, such as 503 or 529.
    Overloaded {
        retry_after: Option<Duration>,
    },
    /// An error of the server's, or a broken connection.
    ProviderFailure {
        retry_after: Option<Duration>,
    },
    /// The server turned this request down for good.
    Rejected,
    /// The request ran past the `timeout` that the user set.
    ProviderTimeout,
    /// Nothing came for longer than any working server would take.
    Silent,
    LocalCancelled,
    UnexpectedException,
}

impl From<RequestOutcome> for RequestReason {
    fn from(outcome: RequestOutcome) -> Self {
        use RequestOutcome::*;
        match outcome {
            Success { .. } => Self::Success,
            RateLimited { .. } => Self::RateLimited,
            Overloaded { .. } | ProviderFailure { .. } | Rejected => Self::ProviderFailure,
            ProviderTimeout | Silent => Self::ProviderTimeout,
            LocalCancelled => Self::LocalCancelled,
            UnexpectedException => Self::Other("unexpected_exception"),
        }
    }
}

impl RequestOutcome {
    pub(crate) fn is_refusal(self) -> bool {
        matches!(self, Self::RateLimited { .. } | Self::Overloaded { .. })
    }

    /// Whether this is an outcome that every request would get from an endpoint that is down.
    pub(crate) fn may_be_outage(self) -> bool {
        matches!(
            self,
            Self::ProviderFailure { .. } | Self::Overloaded { .. } | Self::Silent
        )
    }

    pub(crate) fn retry_after(self) -> Option<Duration> {
        match self {
            Self::RateLimited { retry_after }
            | Self::Overloaded { retry_after }
            | Self::ProviderFailure { retry_after } => retry_after,
            _ => None,
        }
    }

    pub(crate) fn usage(self) -> Option<Usage> {
        match self {
            Self::Success { usage } => usage,
            _ => None,
        }
    }
}

/// What a reply's headers said about the provider's rate limits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RateReport {
    pub requests: Option<Allowance>,
    pub tokens: Option<Allowance>,
    pub input_tokens: Option<Allowance>,
    pub output_tokens: Option<Allowance>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Allowance {
    /// The requests or tokens allowed in the provider's window, which is usually a minute.
    pub limit: u64,
    pub remaining: u64,
    /// The time until the whole `limit` is available again.
    pub reset: Option<Duration>,
}
