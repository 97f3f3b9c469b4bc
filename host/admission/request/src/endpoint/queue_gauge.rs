//! Finds how many requests a server works on at once, though it takes any number and queues the rest.
//!
//! Such a server gives no sign of its queue but delay. A request's *delay* ends with the first piece of its
//! reply, or with the whole of one that is not streamed. The part of it above the least delay is a wait,
//! unless later requests overtake it: a queue keeps its order, so that tells a long answer from a long wait.

use std::collections::BTreeMap;

use tokio::time::Instant;

/// A server queues if it works on less than this share of the requests.
const QUEUEING_BELOW: f64 = 0.8;
/// Where replies overtake each other, the least delay is far below the usual one. This many times the mean
/// time by which they do makes up for that, and errs towards seeing no queue.
const SPREAD_ALLOWANCE: f64 = 2.5;
/// The weight of the latest round in the width and the spread.
const NEWEST_WEIGHT: f64 = 0.3;
/// The width is forgotten after so many rounds in a row without a queue.
const ROUNDS_TO_FORGET: u32 = 3;
/// A limit that a queue holds in place is halved for one round in so many, to see whether the queue is real.
const ROUNDS_BETWEEN_TRIALS: u32 = 16;
/// The fewest replies that a round is judged by, other than the first.
const LEAST_REPLIES: u32 = 6;

/// The limit for a width: a factor on it, and a number to add.
pub(super) type Margin = (f64, f64);

pub(super) struct QueueGauge {
    pub limit: u32,
    margin: Margin,
    /// How many requests the server works on at once, while it is known to queue the others.
    pub width: Option<f64>,
    /// The least delay, in seconds.
    pub base: Option<f64>,
    spread: f64,
    /// Whether the first replies came in order and ever later, as from a queue. `None` until they have come.
    pub began_by_queueing: Option<bool>,
    /// The requests whose delay has not ended, by their numbers, which rise in the order of sending.
    requests: BTreeMap<u64, Delayed>,
    newest: u64,
    /// The requests below this number have been overtaken.
    overtaken: u64,
    round: Round,
    rounds: u32,
    rounds_without_queue: u32,
    /// The round with the most requests at once since the queue was last shown to be real.
    fullest: Round,
}

struct Delayed {
    sent_at: Instant,
    /// How many there were then, itself included.
    level: u32,
    overtaken_at: Option<Instant>,
}

/// The requests that were sent under one limit.
#[derive(Clone, Copy, Default)]
struct Round {
    /// Its requests have higher numbers than this.
    after: u64,
    highest_level: u32,
    replies: u32,
    /// Sums over the replies: of their levels, their delays, and the parts of those before they were overtaken.
    levels: f64,
    delays: f64,
    in_order: f64,
    least_delay: Option<f64>,
}

impl Round {
    fn mean(&self, sum: f64) -> f64 {
        sum / f64::from(self.replies.max(1))
    }
}

impl QueueGauge {
    pub(super) fn new(limit: u32, margin: Margin) -> Self {
        Self {
            limit,
            margin,
            width: None,
            base: None,
            spread: 0.0,
            began_by_queueing: None,
            requests: BTreeMap::new(),
            newest: 0,
            overtaken: 0,
            round: Round::default(),
            rounds: 0,
            rounds_without_queue: 0,
            fullest: Round::default(),
        }
    }

    pub(super) fn len(&self) -> u32 {
        self.requests.len() as u32
    }

    /// Lifts the limit to `cap`, until a round shows a queue.
    pub(super) fn widen(&mut self, cap: u32) {
        (self.limit, self.width) = (cap, None);
        self.begin_round();
    }

    pub(super) fn send(&mut self, number: u64, now: Instant) {
        let level = self.len() + 1;
        self.requests.insert(
            number,
            Delayed {
                sent_at: now,
                level,
                overtaken_at: None,
            },
        );
        self.newest = number;
        self.round.highest_level = self.round.highest_level.max(level);
    }

    /// Takes out a request that has failed or was cancelled.
    pub(super) fn forget(&mut self, number: u64) {
        self.requests.remove(&number);
    }

    /// Ends a request's delay, if it has the request. Returns the seconds that it waited in the queue.
    pub(super) fn end_delay(&mut self, number: u64, now: Instant) -> Option<f64> {
        let request = self.requests.remove(&number)?;
        if number > self.overtaken {
            let earlier = self.requests.range_mut(self.overtaken..number);
            earlier.for_each(|(_, earlier)| earlier.overtaken_at = Some(now));
            self.overtaken = number;
        }
        let delay = (now - request.sent_at).as_secs_f64();
        let in_order = (request.overtaken_at.unwrap_or(now) - request.sent_at).as_secs_f64();
        lower(&mut self.base, delay);
        let round = &mut self.round;
        if number > round.after {
            round.replies += 1;
            round.levels += f64::from(request.level);
            round.delays += delay;
            round.in_order += in_order;
            lower(&mut round.least_delay, delay);
            if round.replies
                >= round
                    .highest_level
                    .max(if self.rounds == 0 { 2 } else { LEAST_REPLIES })
            {
                self.end_round();
            }
        }
        Some((in_order - self.unqueued()).max(0.0))
    }

    /// The usual seconds before a request that does not queue is answered or overtaken.
    pub(super) fn unqueued(&self) -> f64 {
        self.base.unwrap_or(0.0) + SPREAD_ALLOWANCE * self.spread
    }

    fn end_round(&mut self) {
        let round = self.round;
        self.rounds += 1;
        self.begin_round();
        let spread = round.mean(round.delays - round.in_order);
        self.spread = spread.max(blend(self.spread, spread));
        let wait = (round.mean(round.in_order) - self.unqueued()).max(0.0);
        let working = 1.0 - wait / round.mean(round.delays).max(f64::MIN_POSITIVE);
        let is_queueing = working < QUEUEING_BELOW;
        self.began_by_queueing
            .get_or_insert(is_queueing && spread == 0.0);
        if !self.is_queue_real(round) {
            self.limit = self.limit.max(self.fullest.highest_level);
            (self.base, self.width, self.fullest) = (round.least_delay, None, round);
            return;
        }
        self.rounds_without_queue = if is_queueing {
            0
        } else {
            self.rounds_without_queue + 1
        };
        let (level, width) = (
            round.highest_level,
            f64::from(round.highest_level) * working,
        );
        self.width = match self.width {
            _ if self.rounds_without_queue >= ROUNDS_TO_FORGET => None,
            // A limit that was not reached says nothing of the width, unless requests queued even so.
            known if level < self.limit && !is_queueing => known,
            Some(known) => Some(blend(known, width)),
            None => is_queueing.then_some(width),
        };
        let (factor, added) = self.margin;
        self.limit = match self.width {
            None => self.limit.max(level.saturating_mul(2) + 2),
            Some(_) if self.rounds.is_multiple_of(ROUNDS_BETWEEN_TRIALS) && level >= self.limit => {
                level.div_ceil(2)
            }
            // A cut that is wrong costs a whole round, so it is deep only where every reply came in order.
            Some(width) => ((factor * width + added) as u32)
                .max(level / if spread == 0.0 { 8 } else { 2 })
                .max(2),
        };
    }

    /// With far fewer requests ahead, a real wait is shorter. If it is not, the work has become slower.
    fn is_queue_real(&mut self, round: Round) -> bool {
        let fullest = self.fullest;
        let fewer = round.mean(round.levels) / fullest.mean(fullest.levels);
        let is_test = fewer <= 0.6 && self.width.is_some();
        if is_test && round.mean(round.in_order) > fewer.sqrt() * fullest.mean(fullest.in_order) {
            return false;
        }
        if fewer <= 0.6 || fewer >= 1.0 {
            self.fullest = round;
        }
        true
    }

    fn begin_round(&mut self) {
        self.round = Round {
            after: self.newest,
            ..Round::default()
        };
    }
}

fn blend(known: f64, newest: f64) -> f64 {
    known + (newest - known) * NEWEST_WEIGHT
}

pub(super) fn lower(least: &mut Option<f64>, value: f64) {
    *least = Some(least.map_or(value, |least| least.min(value)));
}
