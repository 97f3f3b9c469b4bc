//! Which waiter goes next, and to which replica.

use std::cmp::Reverse;
use std::time::Duration;

use smallvec::SmallVec;
use tokio::time::Instant;
use warpline_core::RequestDomain;

use super::EndpointState;
use super::replica::{BacklogRule, Replica};
use crate::RequestAdmissionItem;
use crate::prefix::{LONG_BYTES, Use};
use crate::queue::WaiterId;

/// How many families, and how many other waiters, are looked at, besides two for each replica.
const CANDIDATES: usize = 32;
/// How long siblings wait for a first reply to start while there is nothing else to send, besides the
/// time to read the prefix. A model that thinks unseen has read it long before its reply starts.
const LONGEST_HOLD: Duration = Duration::from_secs(2);
/// The same where each sibling that goes too early is charged for writing the prefix again.
const LONGEST_HOLD_FOR_A_MARK: Duration = Duration::from_secs(30);

/// The replicas that could take a request of one line now.
pub(super) struct Room {
    replicas: SmallVec<[usize; 8]>,
    /// What a replica that has yet to answer is taken to need for a reply: the least that another does.
    usual_service: f64,
    /// Near the end of the work: the replica that answers soonest, and the seconds within which the
    /// replicas would answer all that waits. One that needs longer is better left idle.
    horizon: Option<(usize, f64)>,
}

/// A replica for a request, and the bytes of prefix that it would miss and could have found by waiting.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub replica: usize,
    pub missed: u32,
}

impl<W> EndpointState<W> {
    pub(super) fn room(&self, line: usize, now: Instant) -> Option<Room> {
        if self.in_flight() >= self.static_cap {
            return None;
        }
        let rule = self.backlog_rule_for(line);
        let has_room = |&index: &usize| self.replicas[index].obstacle(line, rule, now).is_none();
        let replicas: SmallVec<_> = (0..self.replicas.len()).filter(has_room).collect();
        (!replicas.is_empty()).then(|| Room {
            replicas,
            usual_service: (self.replicas.iter().filter_map(|it| it.backlog.service()))
                .reduce(f64::min)
                .unwrap_or(0.0),
            horizon: self.horizon(line, now),
        })
    }

    /// The best waiter of a line that has a place. One that would miss its prefix goes only if no other can.
    pub(super) fn choose(
        &self,
        line: usize,
        room: &Room,
        now: Instant,
    ) -> Option<(WaiterId, usize)> {
        let overdue = self.queue.overdue(line, self.static_cap);
        let others =
            self.queue
                .candidates(line, CANDIDATES + 2 * self.replicas.len(), self.is_down());
        let mut best: Option<(WaiterId, Place)> = None;
        let is_overdue = std::iter::once(overdue.is_some()).chain(std::iter::repeat(false));
        for ((id, waiter), is_overdue) in overdue.into_iter().chain(others).zip(is_overdue) {
            let place =
                (waiter.due <= now).then(|| self.place(line, &waiter.item, room, is_overdue, now));
            match place.flatten() {
                Some(Place { replica, missed: 0 }) => return Some((id, replica)),
                Some(place) if best.is_none_or(|(_, best)| place.missed < best.missed) => {
                    best = Some((id, place));
                }
                _ => {}
            }
        }
        best.map(|(id, place)| (id, place.replica))
    }

    /// Where a request would go now. `None` if it should wait for a better place.
    pub(super) fn place(
        &self,
        line: usize,
        item: &RequestAdmissionItem,
        room: &Room,
        is_overdue: bool,
        now: Instant,
    ) -> Option<Place> {
        if let Some(replica) = item.only_replica {
            return room
                .replicas
                .contains(&replica)
                .then_some(Place { replica, missed: 0 });
        }
        let rule = self.backlog_rule_for(line);
        if self.replicas.len() == 1 && item.prefix.is_empty() && rule == BacklogRule::Unlimited {
            return Some(Place {
                replica: 0,
                missed: 0,
            });
        }
        let warmth = self.caches.warmth(&item.prefix);
        let warmth = |index: usize| warmth.get(index).copied().unwrap_or_default();
        let working = || {
            let replicas = self.replicas.iter().enumerate();
            replicas.filter(|(_, it)| it.is_up() && it.blocked_until(line).is_none())
        };
        let has_untried = working().any(|(index, _)| !item.tried.contains(index));
        let is_allowed = |index: usize| match &self.replicas[index] {
            // A request that has failed does not probe while another replica works.
            replica if !replica.is_up() => item.tried.is_empty() || working().next().is_none(),
            _ if has_untried && item.tried.contains(index) => false,
            replica => {
                is_overdue
                    || room.horizon.is_none_or(|(quickest, seconds)| {
                        replica
                            .backlog
                            .reply_time()
                            .is_none_or(|time| time <= seconds)
                            || warmth(index).bytes >= warmth(quickest).bytes + LONG_BYTES
                            || item.tried.contains(quickest)
                    })
            }
        };
        let homes = working().filter(|(index, _)| is_allowed(*index));
        let home = homes.max_by_key(|(index, it)| (warmth(*index).bytes, Reverse(it.last_sign)));
        let most_bytes = home.map_or(0, |(index, _)| warmth(index).bytes);
        let short_of =
            |bytes: u32| Some(most_bytes.saturating_sub(bytes)).filter(|&it| it >= LONG_BYTES);
        let place = |replica: usize| Place {
            replica,
            missed: short_of(warmth(replica).usable).unwrap_or(0),
        };
        let rank = |place: &Place| {
            let replica = &self.replicas[place.replica];
            let (in_flight, is_queueing) = (replica.in_flight(), replica.backlog.is_queueing());
            let service = replica
                .backlog
                .service()
                .unwrap_or(room.usual_service)
                .max(replica.quiet(now));
            let load = Duration::try_from_secs_f64(service * f64::from(in_flight + 1))
                .unwrap_or(Duration::MAX);
            (
                replica.ready_at(item.tokens, now),
                place.missed,
                replica.is_up(),
                is_queueing,
                load,
                in_flight,
            )
        };
        let has_room = |index: usize| {
            self.replicas[index].has_room_for(warmth(index).need(&item.prefix), rule)
        };
        let allowed = room
            .replicas
            .iter()
            .filter(|&&index| has_room(index) && is_allowed(index));
        // A probe is not worth a miss.
        let is_worthwhile =
            |place: &Place| place.missed == 0 || self.replicas[place.replica].is_up();
        let best = allowed
            .map(|&index| place(index))
            .filter(is_worthwhile)
            .min_by_key(rank)?;
        if best.missed == 0 || is_overdue {
            return Some(Place { missed: 0, ..best });
        }
        let (here, own) = (&self.replicas[best.replica], warmth(best.replica));
        let read_time = here.backlog.read_time(best.missed);
        let (home, at_home) = short_of(own.bytes)
            .and(home)
            .map_or((here, own), |(index, it)| (it, warmth(index)));
        let is_waiting_dearer = match at_home.state {
            Use::ReadingSince(since) if std::ptr::eq(home, here) => {
                let longest = if self.caches.needs_marks {
                    LONGEST_HOLD_FOR_A_MARK
                } else {
                    LONGEST_HOLD
                };
                (now - since).as_secs_f64() >= longest.as_secs_f64() + read_time
            }
            _ => {
                at_home.is_popular
                    || self.wait_for(home, line, now)
                        >= read_time * f64::from(here.backlog.reads() + 1)
            }
        };
        is_waiting_dearer.then_some(best)
    }

    /// About how many seconds a waiter would wait for `home`, if all its requests were hits. This matters only
    /// when no waiter has a better place, so all of them are taken to want one of the busy replicas.
    fn wait_for(&self, home: &Replica, line: usize, now: Instant) -> f64 {
        let busy = self
            .replicas
            .iter()
            .filter(|replica| replica.in_flight() > 0)
            .count();
        let ahead = f64::from(self.queue.waiting(line).max(1)) / busy.max(1) as f64;
        let reply_time = home
            .backlog
            .quickest_reply
            .unwrap_or(0.0)
            .max(home.quiet(now));
        match home.in_flight() {
            0 => f64::INFINITY,
            in_flight => ahead * reply_time / f64::from(in_flight),
        }
    }

    /// A health check is in no backlog.
    fn backlog_rule_for(&self, line: usize) -> BacklogRule {
        match self.lines[line].0 {
            RequestDomain::Healthcheck => BacklogRule::Unlimited,
            _ => self.backlog_rule(),
        }
    }

    fn horizon(&self, line: usize, now: Instant) -> Option<(usize, f64)> {
        let waiting = self.queue.waiting(line);
        let is_running_dry =
            u64::from(waiting + self.in_flight()) * 10 < u64::from(self.most_calls) * 9;
        if self.replicas.len() == 1 || !is_running_dry {
            return None;
        }
        let up = || {
            self.replicas
                .iter()
                .enumerate()
                .filter(|(_, replica)| replica.is_up())
        };
        let times = up().filter(|(_, replica)| replica.blocked_until(line).is_none());
        let times = times
            .filter_map(|(index, it)| Some((index, it.backlog.reply_time()?.max(it.quiet(now)))));
        let (quickest, time) = times.min_by(|a, b| a.1.total_cmp(&b.1))?;
        let throughput: f64 = up().map(|(_, replica)| replica.throughput(now)).sum();
        Some((
            quickest,
            1.25 * time + f64::from(waiting) / throughput.max(f64::MIN_POSITIVE),
        ))
    }
}
