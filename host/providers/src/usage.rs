//! What has gone to each endpoint, and come back.

use warpline_core::ProviderModelKey;
use warpline_core::model::{ModelReply, Usage};

use crate::cost::Charge;
use crate::model::BYTES_PER_TOKEN;
use crate::protocol::usage_in;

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

impl Discard {
    pub(crate) fn of(reply: &ModelReply) -> Option<Self> {
        matches!(reply, ModelReply::Chat(chat) if chat.truncated).then_some(Self::CutOff)
    }
}

/// What the provider charges for one attempt.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bill {
    /// The token counts, as the provider stated them.
    pub usage: Option<Usage>,
    /// The size of any output that `usage` leaves out.
    pub uncounted_bytes: usize,
    pub images: u64,
}

impl Bill {
    pub(crate) fn of_reply(reply: &ModelReply) -> Self {
        let uncounted_bytes = match reply {
            ModelReply::Chat(chat) if chat.usage.is_none() => {
                let arguments = chat.tool_calls.iter().map(|call| &call.arguments);
                let texts = arguments.chain([&chat.content]).chain(&chat.reasoning);
                texts.map(String::len).sum()
            }
            _ => 0,
        };
        Self {
            usage: reply.usage(),
            uncounted_bytes,
            images: match reply {
                ModelReply::Image(reply) => reply.images.len() as u64,
                _ => 0,
            },
        }
    }

    /// For a reply that is of no use, if it says what it cost.
    pub(crate) fn of_unusable(body: &str) -> Option<Self> {
        Some(Self {
            usage: Some(usage_in(body)?),
            ..Self::default()
        })
    }

    /// Fills in the tokens that were not stated. The request's input was estimated at `expected_input`.
    pub(crate) fn charge(self, expected_input: u64) -> Charge {
        let mut usage = self.usage.unwrap_or(Usage {
            input_tokens: expected_input,
            ..Usage::default()
        });
        let uncounted = self.uncounted_bytes.div_ceil(BYTES_PER_TOKEN) as u64;
        usage.output_tokens = usage.output_tokens.max(uncounted);
        Charge {
            usage,
            images: self.images,
            expected_input,
            is_estimate: self.usage.is_none() || uncounted > 0,
            is_batched: false,
        }
    }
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

    /// Adds a reply's tokens to the totals. Returns their sum.
    pub(crate) fn count_tokens(&mut self, charge: &Charge) -> u64 {
        let (input, output) = (charge.usage.input_tokens, charge.usage.output_tokens);
        self.replies_without_usage += u64::from(charge.is_estimate);
        self.input_tokens = self.input_tokens.saturating_add(input);
        self.output_tokens = self.output_tokens.saturating_add(output);
        input.saturating_add(output)
    }
}

/// Takes out of `left` the share that `part` is of `whole`, so that the shares add up to all of it.
pub(crate) fn take_share(left: &mut Usage, part: u64, whole: u64) -> Usage {
    let take = |left: &mut u64| {
        let share = (u128::from(*left) * u128::from(part) / u128::from(whole)) as u64;
        *left -= share;
        share
    };
    Usage {
        input_tokens: take(&mut left.input_tokens),
        output_tokens: take(&mut left.output_tokens),
        cached_tokens: left.cached_tokens.as_mut().map(take),
        cache_write_tokens: left.cache_write_tokens.as_mut().map(take),
    }
}
