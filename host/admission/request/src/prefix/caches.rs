//! What each replica probably has in its prefix cache, to judge by what it was sent.

use std::time::Duration;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tokio::time::Instant;
use warpline_core::model::Usage;

use super::{Cut, LONG_BYTES, MOST_CUTS_KEPT, Prefix};

/// A prefix is hot while it is in flight, and until this many more requests have been sent.
const HOT_FOR_REQUESTS: u64 = 4;
/// The most requests of other rows that join a hot prefix's family as they arrive. Without a limit, a
/// prefix that never cools would keep passing all other requests.
const MOST_LATE_JOINS: u16 = 256;
const POPULAR_USES: u16 = 32;
/// How long a hosted provider keeps a marked prefix after its last use.
const MARK_LIFE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(crate) struct Caches {
    /// See [`Endpoint::needs_marks`](crate::Endpoint::needs_marks).
    pub needs_marks: bool,
    nodes: FxHashMap<u64, Node>,
    /// By replica.
    habits: Vec<Habits>,
    sent: u64,
    /// The size of `nodes` after it was last thinned.
    kept: usize,
}

/// One cut that has been sent.
#[derive(Default)]
struct Node {
    holders: SmallVec<[Holder; 1]>,
    /// [`Caches::sent`] when a request with it was last sent or ended.
    last_use: u64,
    late_joins: u16,
    marked_at: Option<Instant>,
}

struct Holder {
    replica: u32,
    /// The requests in flight that have the cut.
    users: u32,
    /// All the requests that have had it.
    uses: u16,
    /// When it was sent, until the replica shows that it has read it.
    reading_since: Option<Instant>,
    /// [`Habits::read`] when it was last sent.
    read_then: u64,
}

/// What is known of one replica's cache.
#[derive(Clone, Copy, Default)]
struct Habits {
    /// The bytes of new text that it has been sent.
    read: u64,
    /// What was used before so much had been read is gone, as the replica has been down since.
    emptied_at: u64,
    /// The most text that has been read between two uses of a prefix with a hit, and the least with a miss.
    farthest_hit: u64,
    nearest_miss: Option<u64>,
    /// Whether its replies start before they end. Unknown until the first.
    streams: Option<bool>,
    /// Hits less misses, of requests that were sent while their prefix was being read, or was in use.
    while_reading: i8,
    while_in_use: Option<i8>,
    /// A request is out that may show the latter.
    is_testing: bool,
}

/// What a replica is doing with a prefix.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Use {
    #[default]
    Idle,
    Answering,
    ReadingSince(Instant),
}

/// How much of a prompt one replica has.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Warmth {
    pub bytes: u32,
    /// What the longest part is doing.
    pub state: Use,
    /// The part of `bytes` that a request would find if it were sent now.
    pub usable: u32,
    /// So many requests have had the longest part that another copy of it would pay for itself.
    pub is_popular: bool,
}

/// What a request asks of a replica.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Need {
    /// Its prompt is short.
    #[default]
    Little,
    /// It has long text that the replica has not seen.
    Read,
    /// Nearly all of it is the prefix of a request in flight.
    Follow,
    /// Nearly all of it should still be in the cache, as for a row's next turn.
    Return,
}

impl Warmth {
    pub(crate) fn need(self, prefix: &Prefix) -> Need {
        match self.state {
            _ if prefix.bytes() - self.usable >= 2 * LONG_BYTES => Need::Read,
            _ if self.usable == 0 => Need::Little,
            Use::Idle => Need::Return,
            Use::Answering | Use::ReadingSince(_) => Need::Follow,
        }
    }
}

/// One request's use of a cache, and what was expected of it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Visit {
    pub prefix: Prefix,
    /// The part of it that the replica was not expected to have.
    pub new_bytes: u32,
    pub need: Need,
    /// The part that the replica had been sent before was hot.
    pub was_hot: bool,
    /// How much of it the replica had been sent before, however long ago.
    known_bytes: u32,
    state: Use,
    /// Another request still had that part when this one's reply started.
    has_overlapped: bool,
    /// The text that the replica has read since that part was last used.
    distance: u64,
}

impl Node {
    fn holder(&mut self, replica: usize) -> Option<&mut Holder> {
        (self.holders.iter_mut()).find(|holder| holder.replica as usize == replica)
    }

    fn is_hot(&self, sent: u64) -> bool {
        sent - self.last_use < HOT_FOR_REQUESTS || self.holders.iter().any(|it| it.users > 0)
    }
}

impl Holder {
    fn state(&self) -> Use {
        match self.reading_since {
            Some(since) => Use::ReadingSince(since),
            None if self.users > 0 => Use::Answering,
            None => Use::Idle,
        }
    }
}

impl Habits {
    fn still_has(&self, holder: &Holder) -> bool {
        let reach = self.nearest_miss.map(|miss| miss.max(self.farthest_hit));
        holder.read_then >= self.emptied_at
            && (holder.users > 0 || reach.is_none_or(|reach| self.read - holder.read_then <= reach))
    }

    /// Whether a request is expected to find a prefix in this state. One that is being read is waited
    /// for if the replica streams, because the wait then ends with the first token.
    fn shares(&self, state: Use) -> bool {
        match state {
            Use::Idle => true,
            // Until a reply has shown it, one request at a time finds out.
            Use::Answering => self
                .while_in_use
                .map_or(!self.is_testing, |score| score >= 0),
            Use::ReadingSince(_) => self.streams == Some(false) && self.while_reading >= 0,
        }
    }

    fn learn(&mut self, visit: &Visit, usage: Usage) -> Option<bool> {
        if usage.cached_tokens.is_none() && visit.known_bytes >= 2 * LONG_BYTES
            || self.streams == Some(false)
        {
            self.while_in_use.get_or_insert(0);
        }
        let cached = usage
            .cached_tokens
            .filter(|_| visit.known_bytes >= 2 * LONG_BYTES)?;
        let expected = f64::from(visit.known_bytes) / f64::from(visit.prefix.bytes());
        let is_hit = cached as f64 >= 0.75 * expected * usage.input_tokens as f64;
        if !is_hit {
            self.read += u64::from(visit.prefix.bytes() - visit.new_bytes);
        }
        // A miss counts for more: where only one request can use a copy, each miss makes another.
        let tally = |score: &mut i8| *score = (*score + if is_hit { 1 } else { -3 }).clamp(-4, 4);
        match visit.state {
            Use::ReadingSince(_) => tally(&mut self.while_reading),
            Use::Answering if is_hit && !visit.has_overlapped && self.streams == Some(true) => {}
            Use::Answering => tally(self.while_in_use.get_or_insert(0)),
            Use::Idle if is_hit => self.farthest_hit = self.farthest_hit.max(visit.distance),
            Use::Idle => {
                self.nearest_miss = Some(self.nearest_miss.unwrap_or(u64::MAX).min(visit.distance));
            }
        }
        Some(is_hit)
    }
}

impl Caches {
    pub(crate) fn new(needs_marks: bool) -> Self {
        Self {
            needs_marks,
            ..Self::default()
        }
    }

    pub(crate) fn add_replica(&mut self) {
        // A marked prefix is known to be readable once its reply starts, and no sooner.
        self.habits.push(match self.needs_marks {
            true => Habits {
                while_reading: -1,
                while_in_use: Some(0),
                ..Habits::default()
            },
            false => Habits::default(),
        });
    }

    pub(crate) fn empty(&mut self, replica: usize) {
        let habits = &mut self.habits[replica];
        habits.read += 1;
        habits.emptied_at = habits.read;
    }

    /// By replica. It is empty for a prompt of which none has anything.
    pub(crate) fn warmth(&self, prefix: &Prefix) -> SmallVec<[Warmth; 8]> {
        let mut warmth = SmallVec::<[Warmth; 8]>::new();
        for (cut, node) in self.path(prefix) {
            warmth.resize(self.habits.len(), Warmth::default());
            for holder in &node.holders {
                let (replica, state) = (holder.replica as usize, holder.state());
                let (habits, warmth) = (&self.habits[replica], &mut warmth[replica]);
                if habits.still_has(holder) {
                    (warmth.bytes, warmth.state) = (cut.bytes, state);
                    warmth.is_popular = holder.uses >= POPULAR_USES;
                    warmth.usable = if habits.shares(state) {
                        cut.bytes
                    } else {
                        warmth.usable
                    };
                }
            }
        }
        warmth
    }

    /// The cut whose family a request joins as it arrives: if a part of its prompt is hot, or if it is a
    /// row's next turn, whose first `own_cuts` that row has sent before.
    pub(crate) fn family(&mut self, prefix: &Prefix, own_cuts: usize) -> Option<Cut> {
        let (position, (&cut, node)) = self.path(prefix).enumerate().last()?;
        let is_next_turn = position + 1 == own_cuts;
        let joins = node.is_hot(self.sent) && node.late_joins < MOST_LATE_JOINS;
        self.nodes.get_mut(&cut.hash)?.late_joins += u16::from(joins);
        (joins || is_next_turn).then_some(cut)
    }

    /// How many cuts of the prompt are hot, and so have had their families gathered.
    pub(crate) fn hot_cuts(&self, prefix: &Prefix) -> usize {
        (self
            .path(prefix)
            .take_while(|(_, node)| node.is_hot(self.sent)))
        .count()
    }

    /// The positions of the prompt's cuts that a hosted provider still has marks for.
    pub(crate) fn marked<'a>(
        &'a self,
        prefix: &'a Prefix,
        now: Instant,
    ) -> impl Iterator<Item = usize> {
        let is_marked = move |node: &Node| node.marked_at.is_some_and(|at| now - at < MARK_LIFE);
        (self.path(prefix).enumerate())
            .filter_map(move |(at, (_, node))| is_marked(node).then_some(at))
    }

    pub(crate) fn send(
        &mut self,
        replica: usize,
        prefix: &Prefix,
        marks: &[Cut],
        now: Instant,
    ) -> Visit {
        self.thin();
        let warmth = self
            .warmth(prefix)
            .get(replica)
            .copied()
            .unwrap_or_default();
        let mut visit = Visit {
            prefix: prefix.clone(),
            new_bytes: prefix.bytes() - warmth.usable,
            need: warmth.need(prefix),
            ..Visit::default()
        };
        let habits = &mut self.habits[replica];
        for cut in prefix.iter() {
            let node = self.nodes.entry(cut.hash).or_default();
            let was_hot = node.is_hot(self.sent);
            node.late_joins = if was_hot { node.late_joins } else { 0 };
            node.last_use = self.sent + 1;
            // A provider that needs a mark has kept nothing of the requests that had none.
            let is_newly_marked = marks.contains(cut) && node.marked_at.replace(now).is_none();
            let Some(holder) = node.holder(replica) else {
                node.holders.push(Holder {
                    replica: replica as u32,
                    users: 1,
                    uses: 1,
                    reading_since: Some(now),
                    read_then: habits.read,
                });
                continue;
            };
            if holder.read_then >= habits.emptied_at {
                (visit.known_bytes, visit.state) = (cut.bytes, holder.state());
                (visit.distance, visit.was_hot) = (habits.read - holder.read_then, was_hot);
            }
            // A prefix that has cooled may have to be read again.
            if is_newly_marked || !was_hot || !habits.still_has(holder) {
                holder.reading_since.get_or_insert(now);
            }
            visit.known_bytes *= u32::from(!is_newly_marked);
            holder.users += 1;
            holder.uses = holder.uses.saturating_add(1);
            holder.read_then = habits.read;
        }
        habits.read += u64::from(visit.new_bytes);
        habits.is_testing |= visit.state == Use::Answering && visit.known_bytes >= 2 * LONG_BYTES;
        self.sent += 1;
        visit
    }

    /// As a streamed reply starts: if its prefix is no longer in use by another, a hit shows nothing about that.
    pub(crate) fn check_overlap(&mut self, replica: usize, visit: &mut Visit) {
        let known = visit
            .prefix
            .iter()
            .find(|cut| cut.bytes == visit.known_bytes);
        let holder = known.and_then(|cut| self.nodes.get_mut(&cut.hash)?.holder(replica));
        visit.has_overlapped = holder.is_some_and(|holder| holder.users > 1);
    }

    /// Notes that the replica has read the prompt, since its reply has started or has come whole.
    pub(crate) fn start(&mut self, replica: usize, visit: &Visit, is_streamed: bool) {
        self.habits[replica].streams = Some(is_streamed);
        for cut in visit.prefix.iter() {
            if let Some(holder) = self
                .nodes
                .get_mut(&cut.hash)
                .and_then(|node| node.holder(replica))
            {
                holder.reading_since = None;
            }
        }
    }

    /// Returns whether the request found the prefix that its replica had been sent, if the `usage` of its reply says.
    pub(crate) fn end(
        &mut self,
        replica: usize,
        visit: &Visit,
        usage: Option<Usage>,
    ) -> Option<bool> {
        for cut in visit.prefix.iter() {
            let Some(node) = self.nodes.get_mut(&cut.hash) else {
                continue;
            };
            node.last_use = self.sent;
            node.holders.retain(|holder| {
                if holder.replica as usize != replica {
                    return true;
                }
                holder.users -= 1;
                // A prompt whose only request failed was never read.
                holder.users > 0 || holder.reading_since.is_none()
            });
            if node.holders.is_empty() {
                self.nodes.remove(&cut.hash);
            }
        }
        self.habits[replica].is_testing &= visit.state != Use::Answering;
        self.habits[replica].learn(visit, usage?)
    }

    /// The leading cuts of the prompt that have been sent.
    fn path<'a>(&'a self, prefix: &'a Prefix) -> impl Iterator<Item = (&'a Cut, &'a Node)> {
        (prefix.iter()).map_while(|cut| Some((cut, self.nodes.get(&cut.hash)?)))
    }

    /// Forgets the half of the cuts that were used longest ago, once there are too many.
    fn thin(&mut self) {
        if self.nodes.len() < MOST_CUTS_KEPT.max(2 * self.kept) {
            return;
        }
        let mut uses = Vec::from_iter(self.nodes.values().map(|node| node.last_use));
        let middle = *uses.select_nth_unstable(self.nodes.len() / 2).1;
        (self.nodes).retain(|_, node| node.last_use > middle || node.is_hot(self.sent));
        self.kept = self.nodes.len();
    }
}
