//! Admission for one endpoint, as a state machine that does no I/O and reads no clock.
//!
//! The endpoint has the cap, the stated rates and the waiters. Each of its [replicas](Replica) has what
//! is learned of one server.

mod backlog;
mod events;
mod grants;
mod health;
mod placement;
mod queue_gauge;
mod replica;
mod trouble;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use warpline_core::RequestDomain;
use warpline_telemetry::{AttemptTag, RequestEventKind as Kind, RequestReason};

use self::backlog::Backlog;
use self::events::Event;
pub(crate) use self::grants::{Evidence, Grant};
use self::health::Health;
use self::replica::{BacklogRule, Replica};
pub use self::trouble::Stall;
use crate::config::{LONGEST_WAIT, RequestAdmissionConfig};
use crate::limit::AdaptiveRequestLimitState;
use crate::prefix::{Caches, Reuse};
use crate::queue::{RequestFairQueue, Waiter, WaiterId};
use crate::rates::Rates;
use crate::{Cut, DomainMaxima, Endpoint, RequestAdmissionItem, RequestDenial};

/// How soon waiters that were left for a better place are looked at again.
pub(crate) const LOOK_AGAIN: Duration = Duration::from_millis(20);
/// How long a prompt with a new prefix waits for siblings, which decide whether it is marked for a cache.
/// The longer time is for a provider that keeps nothing unmarked.
const GATHERING: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(20));
/// How long a lone server gets few long prompts: at least, and while they share prefixes and none has
/// been answered. The first wave would otherwise go out before its siblings had arrived.
const OPENING: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(2));

/// One endpoint's state. `W` reaches a waiter. Operations leave the driver's work in `effects`.
pub(crate) struct EndpointState<W> {
    pub static_cap: u32,
    /// The domain of each line, and the most that it has had at once.
    pub lines: Vec<(RequestDomain, DomainMaxima)>,
    pub replicas: Vec<Replica>,
    pub queue: RequestFairQueue<(AttemptTag, W)>,
    pub evidence: Evidence,
    pub reuse: Reuse,
    caches: Caches,
    stated_rates: Option<Rates>,
    config: RequestAdmissionConfig,
    short_queues: ShortQueues,
    /// What holds back a waiter for which a replica has room, and until when.
    holdup: Option<(Holdup, Instant)>,
    next_lease: u64,
    lease_stride: u64,
    in_flight: u32,
    pub most_in_flight: u32,
    /// The most requests that were in flight and waiting together.
    most_calls: u32,
    shut_down: bool,
    pub effects: Vec<Effect<W>>,
}

/// When replicas' [backlogs](Backlog) are limited.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ShortQueues {
    /// For listed replicas, and under `max_parallel_requests: auto`.
    Always,
    /// A lone server with a stated cap gets all of it, unless the order of requests matters. It has had
    /// no long prompt yet, or is in its [`OPENING`], or is past that.
    Unneeded,
    OpeningSince(Instant),
    WhileOrderMatters,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Holdup {
    Rate,
    Placement,
}

pub(crate) enum Admission {
    Granted(Box<Grant>),
    Queued(WaiterId),
}

pub(crate) enum Effect<W> {
    Event(Event),
    Answer(W, Result<Box<Grant>, RequestDenial>),
}

impl<W> EndpointState<W> {
    /// `position` is this endpoint's index among `count`. It keeps lease ids unique across endpoints.
    pub(crate) fn new(
        endpoint: &Endpoint,
        (position, count): (usize, usize),
        config: RequestAdmissionConfig,
        now: Instant,
    ) -> Self {
        let is_lone = endpoint.replicas.is_empty();
        let mut state = Self {
            static_cap: endpoint.static_cap,
            lines: (endpoint.domains.iter())
                .map(|&domain| (domain, DomainMaxima::default()))
                .collect(),
            replicas: Vec::new(),
            queue: RequestFairQueue::new(endpoint.domains.len()),
            evidence: Evidence::default(),
            reuse: Reuse::default(),
            caches: Caches::new(endpoint.needs_marks),
            stated_rates: Rates::stated(endpoint, now),
            config,
            short_queues: if is_lone && !endpoint.is_auto {
                ShortQueues::Unneeded
            } else {
                ShortQueues::Always
            },
            holdup: None,
            next_lease: position as u64 + 1,
            lease_stride: count as u64,
            in_flight: 0,
            most_in_flight: 0,
            most_calls: 0,
            shut_down: false,
            effects: Vec::new(),
        };
        let names = endpoint.replicas.iter().cloned().map(Some);
        for name in names.chain(is_lone.then_some(None)) {
            state.add_replica(name, now);
        }
        let is_merged = (endpoint.aliases.iter()).any(|alias| alias.cap > endpoint.static_cap);
        for line in 0..state.lines.len() {
            let algorithm = RequestReason::Other(config.algorithm.into());
            state.note(
                Kind::RequestResourceRegistered,
                line,
                None,
                None,
                Some(algorithm),
                now,
            );
            if is_merged {
                let reason = RequestReason::Other("least_of_aliases");
                state.note(
                    Kind::RequestEffectiveCapChanged,
                    line,
                    None,
                    None,
                    Some(reason),
                    now,
                );
            }
        }
        (0..endpoint.replicas.len()).for_each(|replica| state.note_listing(replica, now));
        state
    }

    /// Follows a change in the provider's list. `names` has every replica that it ever had, in the order
    /// of their first listing, and whether each is listed now.
    pub(crate) fn list_replicas(&mut self, names: &[(Arc<str>, bool)], now: Instant) {
        for (index, (name, is_listed)) in names.iter().enumerate() {
            let is_new = index == self.replicas.len();
            if is_new {
                self.add_replica(Some(name.clone()), now);
            }
            if std::mem::replace(&mut self.replicas[index].is_listed, *is_listed) != *is_listed
                || is_new
            {
                self.note_listing(index, now);
            }
        }
        self.advance(now);
    }

    pub(crate) fn in_flight(&self) -> u32 {
        self.in_flight
    }

    /// Grants a lease now, or else queues the caller, who gets an [`Effect::Answer`] later.
    pub(crate) fn acquire(
        &mut self,
        item: &RequestAdmissionItem,
        attempt: AttemptTag,
        caller: W,
        now: Instant,
    ) -> Result<Admission, RequestDenial> {
        self.advance(now);
        let line = self
            .line(item)
            .inspect_err(|&denial| self.note_denial(item, attempt, denial))?;
        if self.short_queues == ShortQueues::Unneeded && !item.prefix.is_empty() {
            self.short_queues = ShortQueues::OpeningSince(now);
        }
        let own_cuts = item
            .row
            .map_or(0, |row| self.reuse.arrive(&item.prefix, row));
        self.most_calls = self
            .most_calls
            .max(self.in_flight + self.queue.waiting(line) + 1);
        let denial = match self.free_replica(line, item, now) {
            Ok(replica) => {
                return Ok(Admission::Granted(
                    self.grant(line, replica, item, attempt, now),
                ));
            }
            Err(denial) => denial,
        };
        // Behind a whole lookahead, a retry would hold its row group open for long.
        let has_failed = item.failures > 0 || !item.tried.is_empty();
        let retries = (has_failed && self.reuse.rewards_lookahead()).then_some(Cut::START);
        let family = self
            .caches
            .family(&item.ordering_prefix(), own_cuts)
            .filter(|_| !self.is_down())
            .or(retries);
        let gathering = if self.caches.needs_marks {
            GATHERING.1
        } else {
            GATHERING.0
        };
        let is_new = !item.prefix.is_empty() && family.is_none();
        let waiter = Waiter {
            item: item.clone(),
            due: if is_new { now + gathering } else { now },
            deadline: (item.queue_timeout).map(|timeout| now + timeout.min(LONGEST_WAIT)),
            caller: (attempt, caller),
        };

        let id = self.queue.push(line, waiter, family);
        let waiting = self.queue.waiting(line);
        let (_, maxima) = &mut self.lines[line];
        maxima.waiters = maxima.waiters.max(waiting);
        if waiting == 1 {
            self.note(Kind::RequestQueueFormed, line, None, None, None, now);
        }
        self.note(
            Kind::RequestWaitStarted,
            line,
            None,
            Some(attempt),
            Some(denial.into()),
            now,
        );
        self.advance(now);
        Ok(Admission::Queued(id))
    }

    /// Takes a waiter out of its line. Does nothing if the waiter has had its answer.
    pub(crate) fn cancel(&mut self, id: WaiterId, now: Instant) {
        self.dismiss(
            id,
            Kind::RequestWaitCancelled,
            RequestDenial::Cancellation,
            now,
        );
        self.advance(now);
    }

    /// Turns away all waiters and every later request. Leases stay valid.
    pub(crate) fn shut_down(&mut self, now: Instant) {
        self.shut_down = true;
        while let Some(&id) = self.queue.heads().first() {
            self.dismiss(id, Kind::RequestWaitCancelled, RequestDenial::Shutdown, now);
        }
    }

    /// Answers every waiter that can be answered at `now`.
    pub(crate) fn advance(&mut self, now: Instant) {
        self.end_opening(now);
        for replica in 0..self.replicas.len() {
            self.replicas[replica].health.advance(now);
            for line in 0..self.lines.len() {
                let domain = &mut self.replicas[replica].domains[line];
                let before = domain.limit();
                domain.advance(now);
                if domain.limit() != before {
                    self.note_limit(line, replica, now);
                }
            }
        }
        loop {
            self.dispatch(now);
            let Some((_, id)) = self.queue.first_deadline().filter(|(at, _)| *at <= now) else {
                return;
            };
            self.dismiss(
                id,
                Kind::RequestWaitTimeout,
                RequestDenial::QueueTimeout,
                now,
            );
        }
    }

    /// When to call [`Self::advance`], if nothing else happens first.
    pub(crate) fn next_wake(&self, now: Instant) -> Option<Instant> {
        let changes = self.replicas.iter().flat_map(|replica| {
            (replica.domains.iter().enumerate())
                .filter_map(|(line, domain)| domain.next_change(now, self.queue.waiting(line) > 0))
                .chain(replica.health.next_change())
        });
        let opening = match self.short_queues {
            ShortQueues::OpeningSince(since) => [since + OPENING.0, since + OPENING.1]
                .into_iter()
                .find(|end| *end > now),
            _ => None,
        };
        changes
            .chain(opening)
            .chain(self.holdup.map(|(_, until)| until))
            .chain(self.queue.first_deadline().map(|(at, _)| at))
            .min()
    }

    fn add_replica(&mut self, name: Option<Arc<str>>, now: Instant) {
        let limit_state =
            |&(domain, _): &_| AdaptiveRequestLimitState::new(domain, self.static_cap, self.config);
        self.caches.add_replica();
        self.replicas.push(Replica {
            is_listed: true,
            is_wrong: false,
            blames: 0,
            checked_at: None,
            stalled_at: None,
            domains: self.lines.iter().map(limit_state).collect(),
            health: Health::new(self.static_cap, name.is_some()),
            rates: Rates::default(),
            backlog: Backlog::default(),
            last_sign: now,
            name,
        });
    }

    fn backlog_rule(&self) -> BacklogRule {
        let order_matters = self.reuse.rewards_order();
        match self.short_queues {
            ShortQueues::Unneeded => BacklogRule::Unlimited,
            ShortQueues::WhileOrderMatters if !order_matters => BacklogRule::Unlimited,
            _ => BacklogRule::Limited { order_matters },
        }
    }

    /// Gives a lone server its whole cap, unless it has shown at once that it queues prompts whose order matters.
    fn end_opening(&mut self, now: Instant) {
        let ShortQueues::OpeningSince(since) = self.short_queues else {
            return;
        };
        let (backlog, order_matters) = (&mut self.replicas[0].backlog, self.reuse.rewards_order());
        let is_over = match backlog.began_by_queueing() {
            Some(_) => true,
            None if !order_matters => now >= since + OPENING.0,
            None => now >= since + OPENING.1,
        };
        if is_over {
            self.short_queues = ShortQueues::WhileOrderMatters;
            if !(order_matters && backlog.began_by_queueing() == Some(true)) {
                backlog.widen(self.static_cap);
            }
        }
    }

    fn line(&self, item: &RequestAdmissionItem) -> Result<usize, RequestDenial> {
        if self.shut_down {
            return Err(RequestDenial::Shutdown);
        }
        (self
            .lines
            .iter()
            .position(|(domain, _)| *domain == item.domain))
        .ok_or(RequestDenial::HardPolicyDenial)
    }

    /// The replica to which a new request can go at once, or else why it must wait.
    fn free_replica(
        &self,
        line: usize,
        item: &RequestAdmissionItem,
        now: Instant,
    ) -> Result<usize, RequestDenial> {
        if self.blocked_until(line).is_some() {
            return Err(RequestDenial::Cooldown);
        }
        if self.queue.waiting(line) > 0 || self.rate_binds() {
            return Err(RequestDenial::QueuedWaitersAhead);
        }
        let room = self.room(line, now).filter(|_| item.prefix.is_empty());
        (room.and_then(|room| self.place(line, item, &room, false, now)))
            .map(|place| place.replica)
            .filter(|&replica| self.ready_at(replica, item, now) == now)
            .ok_or(RequestDenial::NoCapacity)
    }

    /// When the first of the replicas may be sent a request of this line again, if all are paused.
    pub(crate) fn blocked_until(&self, line: usize) -> Option<Instant> {
        let listed = self.replicas.iter().filter(|replica| replica.is_listed);
        listed
            .map(|replica| replica.blocked_until(line))
            .min()
            .flatten()
    }

    pub(crate) fn is_down(&self) -> bool {
        !self.replicas.iter().any(Replica::is_up)
    }

    /// The most requests of a line that may be in flight now, over all replicas.
    pub(crate) fn limit(&self, line: usize) -> u32 {
        let (rule, is_down) = (self.backlog_rule(), self.is_down());
        let limits = self.replicas.iter().map(|replica| {
            let (limit, in_flight) = (replica.limit(line, rule), replica.domains[line].in_flight);
            match replica.name {
                None => limit,
                Some(_) if replica.is_up() || is_down => limit.max(in_flight),
                Some(_) => in_flight,
            }
        });
        limits.fold(0, u32::saturating_add).min(self.static_cap)
    }

    fn rate_binds(&self) -> bool {
        matches!(self.holdup, Some((Holdup::Rate, _)))
    }

    /// When every known rate has room for the request, and no earlier than `now`.
    fn ready_at(&self, replica: usize, item: &RequestAdmissionItem, now: Instant) -> Instant {
        let stated = (self.stated_rates.as_ref()).and_then(|rates| rates.ready_at(item.tokens));
        self.replicas[replica]
            .ready_at(item.tokens, now)
            .max(stated.unwrap_or(now))
    }

    fn dispatch(&mut self, now: Instant) {
        while let Some((id, replica)) = self.next_to_go(now)
            && let Some(Waiter {
                item,
                caller: (attempt, caller),
                ..
            }) = self.queue.serve(id)
        {
            self.note_departure(Kind::RequestWaitCompleted, id, attempt, None, now);
            let grant = self.grant(id.line, replica, &item, attempt, now);
            self.effects.push(Effect::Answer(caller, Ok(grant)));
        }
    }

    /// The waiter to serve now, and its replica. While a rate holds that waiter back, no smaller request passes it.
    fn next_to_go(&mut self, now: Instant) -> Option<(WaiterId, usize)> {
        let mut holdup = None;
        for WaiterId { line, .. } in self.queue.heads() {
            let Some(room) = self.room(line, now) else {
                continue;
            };
            let Some((id, replica)) = self.choose(line, &room, now) else {
                let gathered = self.queue.newest(line).map(|waiter| waiter.due);
                let until = gathered.filter(|at| *at > now).unwrap_or(now + LOOK_AGAIN);
                holdup = Some((Holdup::Placement, until));
                continue;
            };
            let ready_at = self.ready_at(replica, &self.queue.get(id)?.item, now);
            if ready_at == now {
                return Some((id, replica));
            }
            holdup = Some((Holdup::Rate, ready_at));
            break;
        }
        self.holdup = holdup;
        None
    }

    fn dismiss(&mut self, id: WaiterId, kind: Kind, denial: RequestDenial, now: Instant) {
        if let Some(Waiter {
            caller: (attempt, caller),
            ..
        }) = self.queue.remove(id)
        {
            self.note_departure(kind, id, attempt, Some(denial.into()), now);
            self.effects.push(Effect::Answer(caller, Err(denial)));
        }
    }
}
