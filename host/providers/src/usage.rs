//! What has been spent, and what may be.

use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::SetOnce;
use warpline_core::model::Usage;
use warpline_core::{Failure, ProviderModelKey, Reason, Recovery};
use warpline_request_admission::TokenEstimate;

use crate::model::BYTES_PER_TOKEN;

/// A run's caps on requests and tokens. Health checks do not count against them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Budget {
    /// The max number of attempts to send, retries included. Probes do not count.
    pub max_requests: Option<u64>,
    /// The number of tokens used after which no request starts. Those in flight finish.
    pub max_tokens: Option<u64>,
}

/// One endpoint's traffic, without health checks. Of probes it holds the tokens alone.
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
    /// Replies that a token cap cut off. This and the next four count replies that were thrown away.
    pub truncated: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub unfinished: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub filtered: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub wrong_form: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub timed_out: u64,
    /// What the mock saw, if it serves this endpoint. For benchmarks.
    #[doc(hidden)]
    #[serde(skip)]
    pub mock: Option<crate::MockLedger>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// Why a reply that was paid for is of no use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Discard {
    CutOff,
    Unfinished,
    Filtered,
    WrongForm,
    TimedOut,
}

/// What the provider charges for one attempt.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bill {
    /// The token counts, as the provider stated them.
    pub usage: Option<Usage>,
    /// The size of any output that `usage` leaves out.
    pub uncounted_bytes: usize,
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
            unfinished: 0,
            filtered: 0,
            wrong_form: 0,
            timed_out: 0,
            mock: None,
        }
    }

    pub(crate) fn count_discard(&mut self, why: Discard) {
        *match why {
            Discard::CutOff => &mut self.truncated,
            Discard::Unfinished => &mut self.unfinished,
            Discard::Filtered => &mut self.filtered,
            Discard::WrongForm => &mut self.wrong_form,
            Discard::TimedOut => &mut self.timed_out,
        } += 1;
    }

    /// Adds a bill's tokens to the totals, estimating any that were not stated. Returns their sum.
    pub(crate) fn count_tokens(&mut self, bill: Bill, estimate: TokenEstimate) -> u64 {
        let input = bill
            .usage
            .map_or(estimate.input, |usage| usage.input_tokens);
        let output = (bill.usage.map_or(0, |usage| usage.output_tokens))
            .max(bill.uncounted_bytes.div_ceil(BYTES_PER_TOKEN) as u64);
        self.replies_without_usage += u64::from(bill.usage.is_none() || bill.uncounted_bytes > 0);
        self.input_tokens = self.input_tokens.saturating_add(input);
        self.output_tokens = self.output_tokens.saturating_add(output);
        input.saturating_add(output)
    }
}

pub(crate) struct Spending {
    pub budget: Budget,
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
