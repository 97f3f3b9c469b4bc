//! One server of an endpoint, with limits and a health of its own.

use std::sync::Arc;

use tokio::time::Instant;
use warpline_telemetry::ReplicaState;

use super::backlog::Backlog;
use super::health::Health;
use crate::limit::AdaptiveRequestLimitState;
use crate::prefix::Need;
use crate::rates::Rates;
use crate::{RequestDenial, TokenEstimate};

pub(crate) struct Replica {
    /// `None` for the only server of a provider that lists none.
    pub name: Option<Arc<str>>,
    /// False once it has been taken off its provider's list. It then only finishes its requests.
    pub is_listed: bool,
    /// Its last answer showed that it can serve no request at all, as with another model or key.
    pub is_wrong: bool,
    /// How many requests that it failed have succeeded elsewhere, since its own last success.
    pub blames: u32,
    /// When it was sent a health check for being silent.
    pub checked_at: Option<Instant>,
    /// When it was last found to have stalled. All the requests that it had then are given up.
    pub stalled_at: Option<Instant>,
    pub domains: Vec<AdaptiveRequestLimitState>,
    pub health: Health,
    /// The rates that its own replies announce.
    pub rates: Rates,
    pub backlog: Backlog,
    /// When it last sent any of a reply, or else got a request while it had none.
    pub last_sign: Instant,
}

/// Whether an endpoint keeps its replicas' backlogs within their limits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BacklogRule {
    Unlimited,
    Limited { order_matters: bool },
}

impl Replica {
    pub(crate) fn in_flight(&self) -> u32 {
        self.domains.iter().map(|domain| domain.in_flight).sum()
    }

    pub(crate) fn is_up(&self) -> bool {
        self.is_listed && !self.health.is_down()
    }

    /// Whether it has shown no sign of life since it was sent a health check for that.
    pub(super) fn has_failed_its_check(&self) -> bool {
        self.checked_at.is_some_and(|at| at > self.last_sign)
    }

    pub(super) fn state(&self) -> ReplicaState {
        match self {
            _ if !self.is_listed => ReplicaState::Left,
            _ if self.is_up() => ReplicaState::Up,
            _ if self.is_wrong => ReplicaState::Wrong,
            _ => ReplicaState::Down,
        }
    }

    /// The end of a cooldown, or of the gap before a probe.
    pub(crate) fn blocked_until(&self, line: usize) -> Option<Instant> {
        (self.domains[line].blocked_until).max(self.health.paused_until())
    }

    /// The most requests of a line that may be in flight now.
    pub(super) fn limit(&self, line: usize, rule: BacklogRule) -> u32 {
        let started = self.in_flight() - self.backlog.len();
        (self.domains[line].limit()).min(started.saturating_add(self.backlog_limit(rule)))
    }

    pub(super) fn has_room_for(&self, need: Need, rule: BacklogRule) -> bool {
        match rule {
            BacklogRule::Unlimited => true,
            BacklogRule::Limited { order_matters } => {
                self.backlog.has_room_for(need, order_matters)
            }
        }
    }

    fn backlog_limit(&self, rule: BacklogRule) -> u32 {
        match rule {
            BacklogRule::Unlimited => u32::MAX,
            BacklogRule::Limited { order_matters } => self.backlog.limit(order_matters),
        }
    }

    /// What keeps it from taking a request of this line now, other than a known rate.
    pub(super) fn obstacle(
        &self,
        line: usize,
        rule: BacklogRule,
        now: Instant,
    ) -> Option<RequestDenial> {
        // Each probe of a listed replica is a row that another could be working on.
        let is_probed = self.name.is_some() && self.health.is_probed();
        let is_full =
            !self.is_listed || is_probed || self.backlog.len() >= self.backlog_limit(rule);
        let outage = self.health.paused_until().map(|_| RequestDenial::Cooldown);
        (outage.or_else(|| self.domains[line].obstacle(now)))
            .or(is_full.then_some(RequestDenial::NoCapacity))
    }

    pub(super) fn ready_at(&self, tokens: TokenEstimate, now: Instant) -> Instant {
        self.rates.ready_at(tokens).map_or(now, |at| at.max(now))
    }

    /// The seconds for which it has had requests and has shown no sign of life.
    pub(super) fn quiet(&self, now: Instant) -> f64 {
        if self.in_flight() == 0 {
            0.0
        } else {
            (now - self.last_sign).as_secs_f64()
        }
    }

    /// About how many replies it finishes in a second. It falls while the replica shows no sign of life.
    pub(super) fn throughput(&self, now: Instant) -> f64 {
        let reply_time = self
            .backlog
            .reply_time()
            .unwrap_or(0.0)
            .max(self.quiet(now));
        f64::from(self.in_flight()) / reply_time.max(1e-6)
    }
}
