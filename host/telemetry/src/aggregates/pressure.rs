use warpline_core::RequestDomain;

use super::{EndpointStep, Traffic};
use crate::RequestSnapshot;

/// One endpoint, as its latest snapshots show it.
#[derive(Default)]
pub(super) struct Pressure {
    domains: Vec<Domain>,
    cap: u32,
    pub in_flight: u32,
    is_down: bool,
    /// The last reply was a refusal or a failure, so a quiet endpoint is waiting to retry.
    pub failing: bool,
    pub paused_since_success: bool,
    /// Whether work has ever waited. If so, a full endpoint counts as binding: its last wave began late.
    has_held_work: bool,
    pub ready_queue: Demand,
}

struct Domain {
    domain: RequestDomain,
    snapshot: RequestSnapshot,
    paused_until: f64,
}

/// Whether the scheduler has ready tasks for an endpoint, and what keeps them from starting.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Demand {
    #[default]
    None,
    /// Tasks that something else keeps from starting.
    Queued,
    /// Tasks that this endpoint keeps from starting.
    Withheld,
}

impl Pressure {
    pub(super) fn update(&mut self, now: f64, domain: RequestDomain, snapshot: RequestSnapshot) {
        self.cap = snapshot.static_cap;
        self.in_flight = snapshot.endpoint_in_flight;
        self.is_down = snapshot.is_down;
        // Store 0 for no pause: booking lags by up to a quantum, so one that ends at `now` would count.
        let left = snapshot.cooldown_remaining_seconds;
        let paused_until = if left > 0.0 { now + left } else { 0.0 };
        let latest = Domain {
            domain,
            snapshot,
            paused_until,
        };
        match self.domains.iter_mut().find(|known| known.domain == domain) {
            Some(known) => *known = latest,
            None => self.domains.push(latest),
        }
    }

    /// When the first of the domains' pauses ends after `now`. No event marks that moment.
    pub(super) fn pause_ending_after(&self, now: f64) -> Option<f64> {
        let ends = self.domains.iter().map(|domain| domain.paused_until);
        ends.filter(|&end| end > now).reduce(f64::min)
    }

    pub(super) fn level(&self, now: f64) -> EndpointStep {
        EndpointStep {
            in_flight: self.in_flight as f32,
            limit: self.limit() as f32,
            cooldown: u8::from(self.pause_ending_after(now).is_some()).into(),
        }
    }

    /// Books the `seconds` from `now` on, and says whether the endpoint held work back in them.
    pub(super) fn book(&mut self, now: f64, seconds: f64, traffic: &mut Traffic) -> bool {
        traffic.request_seconds += f64::from(self.in_flight) * seconds;
        let limit = self.limit();
        let full = self.in_flight >= limit
            || self.any(|snapshot| snapshot.in_flight >= snapshot.current_limit.max(1));
        let paced = self.any(|snapshot| snapshot.paced);
        // Withheld tasks count only if requests are at a limit: tasks also fill a share by computing.
        let waiting = self.any(|snapshot| snapshot.waiters > 0)
            || self.ready_queue == Demand::Withheld && (full || paced);
        self.has_held_work |= waiting;
        let paused = self.pause_ending_after(now).is_some();
        if self.is_down {
            traffic.outage_seconds += seconds;
        }
        let servers_are_full = self.any(|snapshot| snapshot.servers_are_full);
        let account = if self.is_down || paused && (waiting || self.ready_queue != Demand::None) {
            traffic.cooldowns +=
                u64::from(!std::mem::replace(&mut self.paused_since_success, true));
            &mut traffic.cooldown_seconds
        } else if !(waiting || full && self.has_held_work) {
            return false;
        } else if !full && paced {
            &mut traffic.at_rate_seconds
        } else if servers_are_full
            || self.in_flight < self.cap
                && self.any(|snapshot| snapshot.current_limit < snapshot.effective_max)
        {
            traffic.binding_limit_seconds += f64::from(if servers_are_full {
                self.in_flight
            } else {
                limit
            }) * seconds;
            if servers_are_full {
                traffic.servers_full_seconds += seconds;
            }
            &mut traffic.at_limit_seconds
        } else {
            &mut traffic.at_cap_seconds
        };
        *account += seconds;
        true
    }

    /// The snapshots of all domains but health checks, whose limit says nothing about the work.
    fn working(&self) -> impl Iterator<Item = &RequestSnapshot> {
        let domains = self.domains.iter();
        domains
            .filter(|known| known.domain != RequestDomain::Healthcheck)
            .map(|known| &known.snapshot)
    }

    fn any(&self, holds: impl Fn(&RequestSnapshot) -> bool) -> bool {
        self.working().any(holds)
    }

    fn limit(&self) -> u32 {
        let sum = self
            .working()
            .map(|snapshot| snapshot.current_limit)
            .reduce(u32::saturating_add);
        sum.map_or(self.cap, |sum| sum.min(self.cap))
    }
}
