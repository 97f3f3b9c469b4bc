//! Finding the replica that is at fault where the others work.

use std::time::Duration;

use tokio::time::Instant;

use super::EndpointState;
use super::replica::Replica;
use crate::ReplicaSet;

/// A replica is suspect once it has been silent for this long, and for so many times the longest that any
/// reply has taken to start.
const LEAST_SILENCE: (Duration, u32) = (Duration::from_secs(20), 10);
/// A replica is wrong once so many requests that it failed in a row have succeeded elsewhere.
const MOST_BLAMES: u32 = 8;

/// What to do about a request whose replica may have stalled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stall {
    No,
    /// Send the replica a health check, since it may only be working on a long answer.
    Check,
    /// Give the request up, after this much silence.
    Yes(Duration),
}

impl Stall {
    /// How long a replica has to answer its check.
    pub const CHECK_TIME: Duration = Duration::from_secs(10);
}

impl<W> EndpointState<W> {
    pub(super) fn other_replicas(&self, index: usize) -> impl Iterator<Item = &Replica> {
        (self.replicas[..index].iter()).chain(&self.replicas[index + 1..])
    }

    /// Whether a replica is up that is none of `tried`.
    pub(crate) fn has_untried(&self, tried: &ReplicaSet) -> bool {
        (self.replicas.iter().enumerate()).any(|(index, it)| it.is_up() && !tried.contains(index))
    }

    /// Sets aside a replica that can serve no request. It refuses, and returns false, if that is true of
    /// all the others too.
    pub(crate) fn set_aside_as_wrong(&mut self, index: usize, now: Instant) -> bool {
        let has_other =
            (self.other_replicas(index)).any(|replica| replica.is_listed && !replica.is_wrong);
        if has_other {
            self.replicas[index].is_wrong = true;
            self.replicas[index].health.set_aside(Duration::ZERO, now);
            self.note_outage(index);
        }
        has_other
    }

    /// Notes that a request which failed at this replica has succeeded at another.
    pub(super) fn blame(&mut self, index: usize, now: Instant) {
        let replica = &mut self.replicas[index];
        replica.blames = replica.blames.saturating_add(replica.is_up().into());
        if replica.blames >= MOST_BLAMES && replica.is_up() && self.set_aside_as_wrong(index, now) {
            self.note_replica(index, "replica_set_aside", now);
        }
    }

    /// A replica that has been down has an empty cache. Siblings that fail together can look like an
    /// outage, so the probes are then taken by age.
    pub(super) fn note_outage(&mut self, index: usize) {
        self.caches.empty(index);
        (0..self.lines.len()).for_each(|line| self.queue.siblings(line).disband());
    }

    /// For a request that was sent at `sent_at`. Nothing has stalled unless another replica has shown how long replies take.
    pub(crate) fn stall(&mut self, index: usize, sent_at: Instant, now: Instant) -> Stall {
        let has_stand_in =
            (self.other_replicas(index)).any(|it| it.is_up() && it.backlog.service().is_some());
        let (replica, (least, times)) = (&mut self.replicas[index], LEAST_SILENCE);
        let (silence, far_too_long) =
            (now - replica.last_sign, self.evidence.longest_delay * times);
        match replica.checked_at {
            _ if !has_stand_in => Stall::No,
            _ if replica.stalled_at.is_some_and(|at| sent_at <= at) => Stall::Yes(now - sent_at),
            Some(at) if replica.has_failed_its_check() && now - at >= Stall::CHECK_TIME => {
                replica.stalled_at = Some(now);
                Stall::Yes(silence)
            }
            _ if silence < far_too_long || replica.has_failed_its_check() => Stall::No,
            _ if replica.health.is_down() => Stall::Yes(silence),
            _ if silence < least => Stall::No,
            _ => {
                replica.checked_at = Some(now);
                Stall::Check
            }
        }
    }
}
