//! How an endpoint's prompts repeat each other, as they arrive.

use rustc_hash::FxHashMap;

use super::{MOST_CUTS_KEPT, Prefix};

/// The least share of prompts' text that must repeat for the order of requests to matter.
const WORTHWHILE_SHARE: f64 = 0.03;
/// A prefix that comes back after more requests than this is scattered over the job.
const NEARBY_REQUESTS: u32 = 16;
/// The shares are means over about this many requests.
const REMEMBERED_REQUESTS: f64 = 1000.0;
/// Visits to a prefix are counted up to this. One that has had so many is taken to have more to come.
const MANY_VISITS: u8 = 8;

#[derive(Default)]
pub(crate) struct Reuse {
    /// The newer cuts, and the older ones, which are forgotten when the newer have filled up.
    seen: [FxHashMap<u64, Seen>; 2],
    arrivals: u32,
    /// Decaying sums: of requests, of their text, of the text that repeats an earlier row's from far
    /// back, and of the text that repeats only its own row's.
    requests: f64,
    bytes: f64,
    scattered: f64,
    own: f64,
    sent_bytes: f64,
    /// About how much text at the end of a row's first prompt its next one does not repeat.
    own_tail: f64,
    /// By a number of turns: how many rows have come with their own text at least so often.
    turns: [u64; MANY_VISITS as usize + 1],
}

#[derive(Clone, Copy)]
struct Seen {
    /// The low bits of the one row that has sent it. `None` once several have.
    row: Option<u32>,
    arrival: u32,
    visits: u8,
    /// The size of what came after it in its latest prompt, up to the most that fits.
    tail: u16,
}

impl Reuse {
    /// Counts a request. Returns how many of its cuts lead up to the last that only its own row has had.
    pub(crate) fn arrive(&mut self, prefix: &Prefix, row: u64) -> usize {
        let kept = 1.0 - 1.0 / REMEMBERED_REQUESTS;
        self.requests = self.requests * kept + 1.0;
        self.bytes = self.bytes * kept + f64::from(prefix.bytes());
        self.scattered *= kept;
        self.own *= kept;
        self.arrivals = self.arrivals.wrapping_add(1);
        if self.seen[0].len() + prefix.len() > MOST_CUTS_KEPT / 2 {
            self.seen.swap(0, 1);
            self.seen[0].clear();
        }
        let (row, mut start, mut own_cuts, mut own_tail) = (Some(row as u32), 0, 0, None);
        let mut is_counted = false;
        for (position, cut) in prefix.iter().enumerate() {
            let bytes = f64::from(cut.bytes - std::mem::replace(&mut start, cut.bytes));
            let before = self.find(cut.hash);
            match before {
                Some(seen) if seen.row == row => {
                    self.own += bytes;
                    own_cuts = position + 1;
                    own_tail = Some(seen.tail).filter(|_| seen.visits == 1);
                }
                Some(seen) if self.arrivals.wrapping_sub(seen.arrival) > NEARBY_REQUESTS => {
                    self.scattered += bytes;
                }
                _ => {}
            }
            let visits = before.map_or(0, |seen| seen.visits) + 1;
            let seen = Seen {
                row: row.filter(|_| before.is_none_or(|seen| seen.row == row)),
                arrival: self.arrivals,
                visits: visits.min(MANY_VISITS),
                tail: u16::try_from(prefix.bytes() - cut.bytes).unwrap_or(u16::MAX),
            };
            if seen.row.is_some() && !std::mem::replace(&mut is_counted, true) {
                self.turns[usize::from(seen.visits)] += 1;
            }
            self.seen[0].insert(cut.hash, seen);
        }
        self.own_tail = own_tail.map_or(self.own_tail, |tail| {
            f64::from(tail).max(0.9 * self.own_tail)
        });
        own_cuts
    }

    pub(crate) fn send(&mut self, prefix: &Prefix) {
        self.sent_bytes += f64::from(prefix.bytes());
    }

    /// Whether a server would read less if it got its requests in a good order. A prefix that all
    /// requests share does not count, since it stays in any cache.
    pub(crate) fn rewards_order(&self) -> bool {
        // Only a request that has been sent can have a next turn.
        self.rewards_lookahead() || self.own > WORTHWHILE_SHARE * self.bytes.min(self.sent_bytes)
    }

    /// Whether it does, or too few long prompts have been answered for their next turns to show it.
    pub(crate) fn may_reward_order(&self) -> bool {
        self.rewards_order() || 4.0 * self.sent_bytes < self.bytes
    }

    /// Whether seeing more requests at once would bring more siblings together.
    pub(crate) fn rewards_lookahead(&self) -> bool {
        self.scattered > WORTHWHILE_SHARE * self.bytes
    }

    pub(crate) fn mean_bytes(&self) -> u64 {
        (self.bytes / self.requests.max(1.0)) as u64
    }

    /// How many cuts of `prefix` are more likely than not to come again: those that many requests have had,
    /// and the row's own if most rows that have had as many turns have had one more.
    pub(crate) fn cuts_expected_again(&self, prefix: &Prefix) -> usize {
        let seen = || prefix.iter().map_while(|cut| self.find(cut.hash));
        let turns = seen()
            .find(|seen| seen.row.is_some())
            .map(|seen| usize::from(seen.visits));
        let goes_on = |turns| {
            self.turns
                .get(turns + 1)
                .is_none_or(|more| more * 2 > self.turns[turns])
        };
        match turns.is_some_and(goes_on) {
            true => {
                prefix.partition_point(|cut| f64::from(prefix.bytes() - cut.bytes) >= self.own_tail)
            }
            false => seen()
                .take_while(|seen| seen.row.is_none() && seen.visits == MANY_VISITS)
                .count(),
        }
    }

    fn find(&self, hash: u64) -> Option<Seen> {
        self.seen.iter().find_map(|seen| seen.get(&hash)).copied()
    }
}
