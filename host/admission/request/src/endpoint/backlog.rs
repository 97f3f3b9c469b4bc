//! Keeps a server's own queue short, so that requests wait where their order and place can still be chosen.
//!
//! A replica's *backlog* is the requests whose replies have not started. Those of them with long text that
//! the server has not seen are *reads*. Each read pushes something out of its cache, so they have a
//! tighter limit of their own. *Followers* share the prefix of a request in flight. They are quick, and have
//! no other place to go, so they may pass the limit.

use std::time::Duration;

use rustc_hash::FxHashSet;
use tokio::time::Instant;

use super::queue_gauge::{Margin, QueueGauge, lower};
use crate::prefix::Need;

const FIRST_LIMIT: u32 = 16;
const FIRST_LIMIT_OF_READS: u32 = 4;
const MARGIN: Margin = (2.0, 2.0);
const MARGIN_OF_READS: Margin = (1.5, 0.5);
/// How far followers may pass the limit, and how far a row's next turn may.
const FOLLOWERS: u32 = 16;
const TURNS: u32 = 2;
/// How fast a server is taken to read until it has shown, in seconds for a byte: 8,000 tokens a second.
const USUAL_READ_TIME: f64 = 1.0 / 32_000.0;
/// The weight of the latest reply in `service`.
const NEWEST_WEIGHT: f64 = 0.05;

pub(crate) struct Backlog {
    all: QueueGauge,
    reads: QueueGauge,
    followers: FxHashSet<u64>,
    /// How many conversations its cache seems to hold, once one has lost its prefix between two turns.
    conversations: Option<f64>,
    /// The mean seconds of a whole reply, less its wait in the queue, and the replies behind that mean.
    service: (f64, u32),
    /// The least delay for a byte of a read with the size of that read, and the least delay of any other request.
    quickest_read: Option<(f64, f64)>,
    quickest_other: Option<f64>,
    /// The least seconds of a whole reply.
    pub quickest_reply: Option<f64>,
}

impl Default for Backlog {
    fn default() -> Self {
        Self {
            all: QueueGauge::new(FIRST_LIMIT, MARGIN),
            reads: QueueGauge::new(FIRST_LIMIT_OF_READS, MARGIN_OF_READS),
            quickest_reply: None,
            conversations: None,
            followers: FxHashSet::default(),
            service: (0.0, 0),
            quickest_read: None,
            quickest_other: None,
        }
    }
}

impl Backlog {
    pub(super) fn len(&self) -> u32 {
        self.all.len()
    }

    pub(super) fn reads(&self) -> u32 {
        self.reads.len()
    }

    pub(super) fn limit(&self, order_matters: bool) -> u32 {
        self.all
            .limit
            .saturating_add(if order_matters { FOLLOWERS } else { 0 })
    }

    /// Whether a request may join it, given that it is below its [`limit`](Self::limit).
    pub(super) fn has_room_for(&self, need: Need, order_matters: bool) -> bool {
        let leaders = self.len() - self.followers.len() as u32;
        match need {
            Need::Follow => true,
            Need::Return => leaders < self.all.limit.saturating_add(TURNS),
            // Until the first reads have come back, nothing shows whether order matters.
            Need::Read if order_matters || self.reads.began_by_queueing.is_none() => {
                let fits = |most: f64| f64::from(leaders + 1) <= most || !self.is_queueing();
                self.reads.len() < self.reads.limit
                    && leaders < self.all.limit
                    && self.conversations.is_none_or(fits)
            }
            Need::Read | Need::Little => leaders < self.all.limit,
        }
    }

    /// Whether the server is known to be working on all that it can.
    pub(super) fn is_queueing(&self) -> bool {
        self.all
            .width
            .is_some_and(|width| f64::from(self.len()) >= width)
    }

    /// Whether its first reads came back as from a queue. `None` until they have come.
    pub(super) fn began_by_queueing(&self) -> Option<bool> {
        self.reads.began_by_queueing.or(self.all.began_by_queueing)
    }

    /// Lifts the limits to `cap`, until replies show a queue.
    pub(super) fn widen(&mut self, cap: u32) {
        self.all.widen(cap);
        self.reads.widen(cap);
    }

    /// The mean seconds of a whole reply without a wait. `None` until the first.
    pub(super) fn service(&self) -> Option<f64> {
        (self.service.1 > 0).then_some(self.service.0)
    }

    /// About how many seconds a request would take from now to the end of its reply.
    pub(super) fn reply_time(&self) -> Option<f64> {
        let waves = self
            .all
            .width
            .map_or(1.0, |width| f64::from(self.len() + 1) / width.max(1.0));
        let service = self.service()?;
        Some(service + service.min(self.all.unqueued()) * (waves - 1.0).max(0.0))
    }

    /// About how many seconds the server takes to read so much new text.
    pub(super) fn read_time(&self, bytes: u32) -> f64 {
        let for_a_byte = self
            .quickest_read
            .map_or(USUAL_READ_TIME, |(for_a_byte, read)| {
                // A delay is not all reading, but the other requests' delays may be all waiting.
                (for_a_byte - self.quickest_other.unwrap_or(0.0) / read).max(for_a_byte / 2.0)
            });
        for_a_byte * f64::from(bytes)
    }

    /// Adds a request. Numbers must rise.
    pub(super) fn send(&mut self, number: u64, need: Need, now: Instant) {
        self.all.send(number, now);
        match need {
            Need::Read => self.reads.send(number, now),
            Need::Follow => drop(self.followers.insert(number)),
            Need::Return | Need::Little => {}
        }
    }

    /// Takes out a request that has failed or was cancelled.
    pub(super) fn forget(&mut self, number: u64) {
        self.all.forget(number);
        self.followers.remove(&number);
        self.reads.forget(number);
    }

    /// Takes out a request whose reply has started after `delay`. Returns how long it waited in the server's queue.
    pub(super) fn end_delay(
        &mut self,
        number: u64,
        new_bytes: u32,
        delay: Duration,
        now: Instant,
    ) -> Duration {
        self.followers.remove(&number);
        let (delay, read) = (delay.as_secs_f64(), f64::from(new_bytes));
        if self.reads.end_delay(number, now).is_none() {
            lower(&mut self.quickest_other, delay);
        } else if self
            .quickest_read
            .is_none_or(|(for_a_byte, _)| delay / read < for_a_byte)
        {
            self.quickest_read = Some((delay / read, read));
        }
        Duration::from_secs_f64(self.all.end_delay(number, now).unwrap_or(0.0))
    }

    /// Notes whether a row's next turn, which followed at once, found its prefix.
    pub(super) fn note_return(&mut self, is_hit: bool) {
        const GAIN_FOR_A_HIT: f64 = 0.01;
        let leaders = f64::from(self.len() - self.followers.len() as u32);
        self.conversations = match is_hit {
            true => self.conversations.map(|most| most + GAIN_FOR_A_HIT),
            false => Some(self.conversations.unwrap_or(leaders).min(leaders).max(2.0)),
        };
    }

    /// Notes a whole reply, and the part of its `time` for which it waited in the queue.
    pub(super) fn note_reply(&mut self, time: Duration, wait: Duration) {
        lower(&mut self.quickest_reply, time.as_secs_f64());
        let time = time.saturating_sub(wait);
        let (mean, replies) = &mut self.service;
        *replies = replies.saturating_add(1);
        *mean += (time.as_secs_f64() - *mean) * NEWEST_WEIGHT.max(f64::from(*replies).recip());
    }
}
