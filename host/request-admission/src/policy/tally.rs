use std::time::Duration;

use tokio::time::Instant;

use super::Ticket;

/// Counts what the provider accepts, without waiting for replies.
///
/// Refusals come back quickly and about in order, so whatever was sent before the newest refused
/// request, and was not refused, has been accepted.
#[derive(Default)]
pub(super) struct Tally {
    newest_refused: u64,
    refused: u64,
    /// Refusals with nothing accepted between them.
    pub run: u32,
}

/// The counts at one refusal.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mark {
    pub at: Instant,
    pub accepted: u64,
    pub refused: u64,
}

impl Tally {
    pub(super) fn refusal(&mut self, ticket: &Ticket) -> Mark {
        const NEIGHBOURS: u64 = 3;
        if ticket.number > self.newest_refused + 1 {
            self.run = 1;
        } else if ticket.number + NEIGHBOURS > self.newest_refused {
            self.run = self.run.saturating_add(1);
        }
        self.newest_refused = self.newest_refused.max(ticket.number);
        self.refused += 1;
        Mark {
            at: ticket.sent_at,
            accepted: self.newest_refused - self.refused,
            refused: self.refused,
        }
    }
}

impl Mark {
    pub(super) fn accepted_since(self, earlier: Self) -> u64 {
        self.accepted.saturating_sub(earlier.accepted)
    }

    /// A rate limiter is empty at each refusal, so what it accepted between two is its rate,
    /// give or take one request.
    pub(super) fn rate_since(self, earlier: Self) -> f64 {
        let elapsed = (self.at - earlier.at).max(Duration::from_millis(1));
        self.accepted_since(earlier) as f64 / elapsed.as_secs_f64()
    }

    pub(super) fn refused_share_since(self, earlier: Self) -> f64 {
        let refused = (self.refused - earlier.refused) as f64;
        refused / (refused + self.accepted_since(earlier) as f64 + 1.0)
    }
}
