//! One lane's requests that are in no batch yet, and what its provider has shown of its limits.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::Arc;

use warpline_providers::{BatchLimits, BatchRoute};

use super::pace::Pace;
use crate::spool::{LaneKey, Room, Stretch};

/// The part of a stated limit on queued tokens that is used, since they are only estimated.
const USED_SHARE: f64 = 0.9;

pub(super) struct Lane {
    pub(super) key: LaneKey,
    pub(super) route: Arc<BatchRoute>,
    pub(super) spool: Arc<File>,
    pub(super) unsent: VecDeque<Stretch>,
    /// Of its submissions, while they fail.
    pub(super) pace: Pace,
}

/// It outlasts a pass.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    batch: BatchLimits,
    /// The most estimated input tokens to have in the provider's queue at once.
    queued_tokens: u64,
    /// The most that `queued_tokens` may grow back to.
    stated_tokens: u64,
}

impl Limits {
    pub(super) fn new(batch: BatchLimits) -> Self {
        Self {
            batch,
            queued_tokens: u64::MAX,
            stated_tokens: u64::MAX,
        }
    }

    /// For the next batch, beside the tokens that are `queued`. `None` while it would be a sliver.
    pub(super) fn room(&self, queued: u64) -> Option<Room> {
        let input_tokens = self.queued_tokens.saturating_sub(queued);
        (queued == 0 || input_tokens > self.queued_tokens / 4).then_some(Room {
            limits: self.batch,
            input_tokens,
        })
    }

    /// Notes a batch of this size that was too large. Which of the two was at fault is not known.
    pub(super) fn note_too_large(&mut self, requests: u64, bytes: u64) {
        self.batch.requests = self.batch.requests.min(requests.div_ceil(2));
        self.batch.bytes = self
            .batch
            .bytes
            .min(bytes.div_ceil(2) + bytes / requests.max(1));
    }

    /// Notes that the queue had no room for so many `tokens` in all, and the limit that the provider named.
    pub(super) fn note_queue_full(&mut self, tokens: u64, stated: Option<u64>) {
        if let Some(stated) = stated {
            self.stated_tokens = (stated as f64 * USED_SHARE) as u64;
        }
        self.queued_tokens = match tokens > self.stated_tokens {
            true => self.stated_tokens,
            // The estimate is too low, or others use the queue too.
            false => self.queued_tokens.min(tokens / 2),
        };
    }

    /// Others' batches may have left the queue too.
    pub(super) fn note_completed(&mut self) {
        let more = self
            .queued_tokens
            .saturating_add(self.queued_tokens / 4 + 1);
        self.queued_tokens = more.min(self.stated_tokens);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_queue_follows_a_stated_limit_then_refusals_and_grows_back() {
        let mut limits = Limits::new(BatchLimits {
            requests: 10,
            bytes: 10,
        });
        let room = |limits: &Limits, queued| limits.room(queued).map(|room| room.input_tokens);
        limits.note_queue_full(5000, Some(1000));
        assert_eq!(
            [0, 600, 700].map(|it| room(&limits, it)),
            [Some(900), Some(300), None]
        );
        limits.note_queue_full(900, Some(1000));
        assert_eq!(room(&limits, 0), Some(450));
        (0..9).for_each(|_| limits.note_completed());
        assert_eq!(room(&limits, 0), Some(900));
    }
}
