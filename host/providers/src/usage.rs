//! What has been spent, and what may be.

use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::SetOnce;
use warpline_core::model::ModelReply;
use warpline_core::{Failure, ProviderModelKey, Reason, Recovery};
use warpline_request_admission::TokenEstimate;

use crate::model::BYTES_PER_TOKEN;

/// Health checks are outside it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Budget {
    /// Every attempt counts, and no more are sent.
    pub max_requests: Option<u64>,
    /// No request starts once replies have used this many. Those in flight finish.
    pub max_tokens: Option<u64>,
}

/// One endpoint's traffic, without health checks.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct EndpointUsage {
    #[serde(flatten)]
    pub key: ProviderModelKey,
    /// Attempts of every kind.
    pub requests: u64,
    pub replies: u64,
    /// Attempts that met a rate limit.
    pub refusals: u64,
    /// Attempts that repeated one that had failed in another way.
    pub retries: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// Replies whose tokens are estimated, because the provider gave no count.
    pub replies_without_usage: u64,
    pub truncated: u64,
    /// What the mock saw, if it serves this endpoint. For benchmarks.
    #[doc(hidden)]
    #[serde(skip)]
    pub mock: Option<crate::MockLedger>,
}

impl EndpointUsage {
    pub(crate) fn new(key: ProviderModelKey) -> Self {
        Self {
            key,
            requests: 0,
            replies: 0,
            refusals: 0,
            retries: 0,
            input_tokens: 0,
            output_tokens: 0,
            replies_without_usage: 0,
            truncated: 0,
            mock: None,
        }
    }

    /// Returns the reply's tokens.
    pub(crate) fn count_reply(&mut self, reply: &ModelReply, estimate: TokenEstimate) -> u64 {
        let chat = if let ModelReply::Chat(chat) = reply {
            Some(chat)
        } else {
            None
        };
        let (input, output) = match reply.usage() {
            Some(usage) => (usage.input_tokens, usage.output_tokens),
            None => {
                self.replies_without_usage += 1;
                let bytes = chat.map_or(0, |chat| {
                    chat.content.len() + chat.reasoning.as_ref().map_or(0, String::len)
                });
                (estimate.input, bytes.div_ceil(BYTES_PER_TOKEN) as u64)
            }
        };
        self.replies += 1;
        self.truncated += u64::from(chat.is_some_and(|chat| chat.truncated));
        self.input_tokens = self.input_tokens.saturating_add(input);
        self.output_tokens = self.output_tokens.saturating_add(output);
        input.saturating_add(output)
    }
}

pub(crate) struct Spending {
    budget: Budget,
    requests: AtomicU64,
    tokens: AtomicU64,
    spent: SetOnce<Failure>,
}

impl Spending {
    pub(crate) fn new(budget: Budget) -> Self {
        let spending = Self {
            budget,
            requests: AtomicU64::new(0),
            tokens: AtomicU64::new(0),
            spent: SetOnce::new(),
        };
        // A budget of no tokens is spent from the start.
        spending.add_tokens(0);
        spending
    }

    /// Resolves once no further request may be sent.
    pub(crate) async fn spent(&self) -> Failure {
        self.spent.wait().await.clone()
    }

    pub(crate) fn take_request(&self) -> Result<(), Failure> {
        if let Some(failure) = self.spent.get() {
            return Err(failure.clone());
        }
        let taken = self.requests.fetch_add(1, Ordering::Relaxed) + 1;
        if let Some(most) = self.budget.max_requests.filter(|&most| taken >= most) {
            let failure = self.close(most, "requests", "--max-requests");
            if taken > most {
                return Err(failure);
            }
        }
        Ok(())
    }

    pub(crate) fn add_tokens(&self, tokens: u64) {
        let add = |used: u64| used.saturating_add(tokens);
        let used = add(self
            .tokens
            .update(Ordering::Relaxed, Ordering::Relaxed, add));
        if let Some(most) = self.budget.max_tokens.filter(|&most| used >= most) {
            self.close(most, "tokens", "--max-tokens");
        }
    }

    fn close(&self, most: u64, what: &str, flag: &str) -> Failure {
        let message = format!("the budget of {most} {what} (`{flag}`) is spent");
        let failure = Failure::new(Reason::Budget, message).recover_by(Recovery::StopRun);
        // The first budget to run out stays the cause.
        let _ = self.spent.set(failure.clone());
        failure
    }
}
