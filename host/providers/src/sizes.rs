//! What a column's replies have taken so far, and so what its next request is expected to take.

use warpline_core::model::Usage;
use warpline_request_admission::TokenEstimate;

use crate::cost::Charge;

/// The reply that a model is taken to be capable of, until it has sent one, if it has no `max_tokens`.
const LONGEST_REPLY: f64 = 32_000.0;
/// A few replies may have missed a rare kind that is this many times their mean.
const RARE_REPLY: f64 = 20.0;
/// What a provider adds to a request's own text, such as roles, until replies have shown it.
const USUAL_FRAME: f64 = 8.0;
/// Any more than this is taken to grow with the text.
const LARGEST_FRAME: f64 = 16.0;

/// Sums of tokens, over some replies.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sizes {
    replies: f64,
    expected_input: f64,
    input: f64,
    cache_writes: f64,
    output: f64,
    longest_output: f64,
}

/// What a request is expected to take.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Expected {
    /// The mean of its column, or its input alone while nothing is known of replies.
    pub usual: Charge,
    /// What to keep free for it.
    pub cautious: Charge,
}

impl Sizes {
    pub(crate) fn of(charge: &Charge) -> Self {
        let usage = charge.usage;
        Self {
            replies: 1.0,
            expected_input: charge.expected_input as f64,
            input: usage.input_tokens as f64,
            cache_writes: usage.cache_write_tokens.unwrap_or(0) as f64,
            output: usage.output_tokens as f64,
            longest_output: usage.output_tokens as f64,
        }
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.replies += other.replies;
        self.expected_input += other.expected_input;
        self.input += other.input;
        self.cache_writes += other.cache_writes;
        self.output += other.output;
        self.longest_output = self.longest_output.max(other.longest_output);
    }

    pub(crate) fn mean_output(&self) -> f64 {
        self.output / self.replies.max(1.0)
    }

    /// What the provider will count for so many `requests`, whose text was estimated at `tokens`.
    pub(crate) fn input_for(&self, requests: f64, tokens: f64) -> f64 {
        if self.expected_input == 0.0 {
            return tokens + USUAL_FRAME * requests;
        }
        let frame = ((self.input - self.expected_input) / self.replies).clamp(0.0, LARGEST_FRAME);
        tokens * (self.input - frame * self.replies) / self.expected_input + frame * requests
    }

    /// `shape` has all but the tokens.
    ///
    /// A request that goes by itself keeps room for its longest reply, which only slows a run near its
    /// cap. In a batch that would take pass after pass, so there it is the mean, with a margin that
    /// shrinks as replies come. That holds because such a batch is a random sample of its pass.
    pub(crate) fn expect(&self, tokens: TokenEstimate, shape: Charge) -> Expected {
        let (input, output) = (self.input_for(1.0, tokens.input as f64), self.mean_output());
        let (cap, written_share) = (
            tokens.max_output.map(f64::from),
            self.cache_writes / self.input.max(1.0),
        );
        let charge = |input: f64, written_share: f64, output: f64| Charge {
            usage: Usage {
                input_tokens: input.round() as u64,
                output_tokens: output.round() as u64,
                cached_tokens: None,
                cache_write_tokens: Some((input * written_share) as u64),
            },
            ..shape
        };
        let margin = 1.0 + 2.0 / self.replies.sqrt();
        let cautious = match (self.replies > 0.0, shape.is_batched) {
            // Some languages have three times the tokens that are estimated.
            (false, _) => charge(3.0 * input, 0.0, cap.unwrap_or(LONGEST_REPLY)),
            (true, false) => {
                let longest = cap.unwrap_or(2.0 * self.longest_output);
                charge(input * margin, written_share.ceil(), longest.max(output))
            }
            (true, true) => {
                let likely = output * (margin + RARE_REPLY / self.replies);
                charge(
                    input * margin,
                    written_share,
                    likely.min(cap.unwrap_or(likely)).max(output),
                )
            }
        };
        Expected {
            usual: charge(input, written_share, output),
            cautious,
        }
    }
}
