//! When a limit that was derived leaves an endpoint idle, and should rise.

use std::time::Duration;

use crate::SchedulerResourceKey::{Endpoint, TaskSlot};
use crate::{LaneId, TaskAdmission};

/// How many times its first size an endpoint's share may become.
const MOST_SHARE_GROWTH: u64 = 8;

impl<W> TaskAdmission<W> {
    /// Whether new rows would feed an idle endpoint, through one of the lanes that a row reaches first.
    /// Where an endpoint has a `backlog` of tasks already, more rows would only pile up before it.
    pub fn wants_more_rows(
        &self,
        mut first_lanes: impl Iterator<Item = LaneId>,
        backlog: u64,
        now: Duration,
    ) -> bool {
        let ledger = self.controller.view();
        let queued = |endpoint| self.queue().queued_for(Endpoint(endpoint));
        let is_starved = |endpoint| {
            queued(endpoint) == 0
                && ledger.leased(Endpoint(endpoint)) < self.wanted_shares[endpoint]
                && !self.is_cooling(endpoint, now)
        };
        let is_backlogged =
            |endpoint| queued(endpoint) >= backlog && !self.is_cooling(endpoint, now);
        first_lanes.any(|lane| {
            self.controller
                .lane(lane)
                .request
                .endpoints()
                .all(is_starved)
        }) && !(0..self.first_shares.len()).any(is_backlogged)
            && ledger.leased(TaskSlot) < ledger.limit(TaskSlot)
    }

    /// Admits as many tasks as an endpoint can use, where that is more than its first share: to choose the
    /// order of their requests, to fill batches, or because its limit has grown. Gives how many more.
    ///
    /// The share falls only to the number that is `fitting` in memory, since every row's next call waits while it does.
    pub fn want_share(&mut self, endpoint: usize, tasks: u64, fitting: u64) -> u64 {
        let resource = Endpoint(endpoint);
        let wanted =
            (tasks.max(self.wanted_shares[endpoint]).min(fitting)).max(self.first_shares[endpoint]);
        let before = std::mem::replace(&mut self.wanted_shares[endpoint], wanted);
        if wanted != before {
            let limit = self
                .controller
                .view()
                .limit(resource)
                .saturating_sub(before);
            self.set_limit(resource, limit.saturating_add(wanted));
        }
        wanted - self.first_shares[endpoint]
    }

    /// Admits more tasks for an endpoint whose tasks spend so long between calls, on tools or in a
    /// plugin, that a full share leaves `idle_requests` of its limit unused. Gives how many more.
    pub fn grow_share(&mut self, endpoint: usize, idle_requests: u64, now: Duration) -> u64 {
        let (resource, ledger) = (Endpoint(endpoint), self.controller.view());
        let share = ledger.limit(resource);
        let is_held_back =
            ledger.leased(resource) >= share && self.queue().queued_for(resource) > 0;
        if !is_held_back || self.is_cooling(endpoint, now) {
            return 0;
        }
        let most =
            self.wanted_shares[endpoint] + self.first_shares[endpoint] * (MOST_SHARE_GROWTH - 1);
        let added = idle_requests.min(most.saturating_sub(share));
        self.raise_limit(resource, share + added);
        added
    }
}
