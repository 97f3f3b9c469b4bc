//! What the outbox keeps of one batch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use warpline_config::Price;
use warpline_core::{CallKey, ProviderModelKey};
use warpline_providers::{Payer, SentRequest};
use xxhash_rust::xxh3::xxh3_128;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// Drawn at random. It starts the id of each of its requests.
    pub name: String,
    pub endpoint: ProviderModelKey,
    /// That of the route by which it was submitted.
    pub(crate) account: u16,
    pub columns: BTreeSet<Arc<str>>,
    /// By alias, for a process whose job has no such model.
    pub(crate) prices: BTreeMap<Arc<str>, Price>,
    pub requests: u64,
    pub(crate) input_tokens: u64,
    pub(crate) bytes: u64,
    /// Seconds since 1970.
    pub(crate) recorded_at: u64,
    pub stage: Stage,
}

/// Each stage is on disk before the request that leads to the next goes out.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Its file may have been uploaded, which costs nothing.
    Intended,
    /// The provider may have started it. If so, it is listed ahead of the batch that was `newest`.
    Offered {
        file: Option<String>,
        newest: Option<Newest>,
    },
    Accepted {
        file: Option<String>,
        id: String,
    },
    /// Its results are safe, or it never ran. These are yet to be deleted at the provider.
    Closed {
        leftovers: Vec<String>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Newest {
    pub(crate) id: String,
    /// By the provider's clock, so that this machine's need not be right.
    pub(crate) created_at: i64,
}

/// One request of a batch, without its body.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ticket {
    pub(crate) call: CallKey,
    pub(crate) sent: SentRequest,
}

impl Record {
    pub fn age(&self) -> Duration {
        Duration::from_secs(now().saturating_sub(self.recorded_at))
    }

    /// Whether the provider may be working on it, or have results that are not stored yet.
    pub fn is_outstanding(&self) -> bool {
        matches!(self.stage, Stage::Offered { .. } | Stage::Accepted { .. })
    }

    /// The provider's id for it, once that is known.
    pub fn id(&self) -> Option<&str> {
        match &self.stage {
            Stage::Accepted { id, .. } => Some(id),
            _ => None,
        }
    }
}

impl Ticket {
    pub(crate) fn payer(&self, endpoint: &ProviderModelKey) -> Payer {
        Payer {
            column: Some(self.call.column.clone()),
            alias: self.sent.alias.clone(),
            endpoint: endpoint.clone(),
        }
    }
}

pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs()
}

/// A short name for a call, the same in every run.
pub fn digest(call: &CallKey) -> u128 {
    xxh3_128(&serde_json::to_vec(call).unwrap_or_default())
}
