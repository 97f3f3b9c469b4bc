//! Whether a replica is up. While it is down, it gets only a request now and then, as a probe.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use crate::RequestOutcome;
use crate::config::LONGEST_WAIT;

/// The min and max number of consecutively sent requests that must fail to start an outage. Between
/// the two, the number is the endpoint's cap, since an endpoint with a small cap sends few requests.
const FAILURES_FOR_OUTAGE: (u32, u32) = (3, 8);
const FIRST_GAP: Duration = Duration::from_millis(250);
/// Backoff factor for the gap between probes. It is low, so that a brief recovery is noticed early.
const GAP_GROWTH: f64 = 1.25;
/// The longest gap between probes, and so about the longest that a recovery goes unnoticed.
const LONGEST_GAP: Duration = Duration::from_secs(5);
/// The min time for which a probe must go without failing to count as accepted.
const LEAST_SURVIVAL: Duration = Duration::from_secs(2);
/// A listed replica's gap is at most this share of its outage so far, but may always be this long. Its
/// probes cost little, since their requests go on to another replica.
const LISTED_GAP: (u32, Duration) = (8, Duration::from_millis(500));
/// The max size of `Health::failed`. Older failures are dropped, being far from the newest.
const MOST_FAILURES_KEPT: usize = 4096;

pub(crate) struct Health {
    failures_for_outage: usize,
    /// How many requests have been sent. Requests are numbered from 1 in that order.
    sent: u64,
    /// The highest number of a request that has succeeded.
    newest_success: u64,
    is_listed: bool,
    /// The numbers of the failed requests that were sent after `newest_success`.
    failed: BTreeSet<u64>,
    outage: Option<Outage>,
}

/// A request's place in the order of sending.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sent {
    number: u64,
    at: Instant,
    has_failed: bool,
    pub is_probe: bool,
}

struct Outage {
    /// When it began, for a listed replica.
    listed_since: Option<Instant>,
    /// The end of the current gap between probes.
    paused_until: Option<Instant>,
    next_gap: Duration,
    /// The longest that a request has taken to fail.
    slowest_failure: Duration,
    /// The probe that `ends_at` times. When it ends, the next one to be sent takes its place.
    probe: Option<Sent>,
}

impl Health {
    pub(super) fn new(cap: u32, is_listed: bool) -> Self {
        let (least, most) = FAILURES_FOR_OUTAGE;
        Self {
            failures_for_outage: cap.clamp(least, most) as usize,
            sent: 0,
            newest_success: 0,
            is_listed,
            failed: BTreeSet::new(),
            outage: None,
        }
    }

    pub(crate) fn is_down(&self) -> bool {
        self.outage.is_some()
    }

    pub(crate) fn paused_until(&self) -> Option<Instant> {
        self.outage.as_ref()?.paused_until
    }

    /// When the pause between probes or the outage itself next ends, if no request ends first.
    pub(super) fn next_change(&self) -> Option<Instant> {
        let outage = self.outage.as_ref()?;
        outage
            .paused_until
            .into_iter()
            .chain(outage.ends_at())
            .min()
    }

    pub(super) fn advance(&mut self, now: Instant) {
        (self.outage).take_if(|outage| outage.ends_at().is_some_and(|end| end <= now));
        if let Some(outage) = &mut self.outage {
            outage.paused_until.take_if(|until| *until <= now);
        }
    }

    pub(super) fn send(&mut self, has_failed: bool, now: Instant) -> Sent {
        self.sent += 1;
        let sent = Sent {
            number: self.sent,
            at: now,
            has_failed,
            is_probe: self.is_down(),
        };
        if let Some(outage) = &mut self.outage {
            outage.pause(now);
            outage.probe.get_or_insert(sent);
        }
        sent
    }

    /// Begins an outage at once, after a failure that `took` so long.
    pub(super) fn set_aside(&mut self, took: Duration, now: Instant) {
        let outage = (self.outage).get_or_insert_with(|| Outage::begin(self.is_listed, now));
        outage.slowest_failure = outage.slowest_failure.max(took);
    }

    /// Whether a probe is in flight.
    pub(super) fn is_probed(&self) -> bool {
        self.outage
            .as_ref()
            .is_some_and(|outage| outage.probe.is_some())
    }

    pub(super) fn settle(
        &mut self,
        sent: Sent,
        outcome: RequestOutcome,
        others_in_flight: bool,
        now: Instant,
    ) {
        if let Some(outage) = &mut self.outage {
            outage.probe.take_if(|probe| probe.number == sent.number);
        }
        if matches!(outcome, RequestOutcome::Success { .. }) {
            self.newest_success = self.newest_success.max(sent.number);
            self.failed = self.failed.split_off(&self.newest_success);
            // Only a probe ends the outage: an earlier request shows just that the endpoint was up then.
            self.outage.take_if(|_| sent.is_probe);
        } else if outcome.may_be_outage() {
            // With others in flight, a refusal or a repeat failure points to load or a bad request.
            let is_explained = others_in_flight && (outcome.is_refusal() || sent.has_failed);
            if !self.is_down() && self.completes_a_run(sent.number) && !is_explained {
                self.failed.clear();
                self.outage = Some(Outage::begin(self.is_listed, now));
            }
            if let Some(outage) = &mut self.outage {
                outage.slowest_failure = outage.slowest_failure.max(now - sent.at);
                let asked = outcome
                    .retry_after()
                    .map(|delay| now + delay.min(LONGEST_WAIT));
                outage.paused_until = outage.paused_until.max(asked);
            }
        }
    }

    /// Records a failure, and returns whether enough requests in a row have failed for an outage. The
    /// order is that of sending: bad requests fail fast, so their failures would arrive in a row too.
    fn completes_a_run(&mut self, number: u64) -> bool {
        if number < self.newest_success {
            return false;
        }
        self.failed.insert(number);
        if self.failed.len() > MOST_FAILURES_KEPT {
            self.failed.pop_first();
        }
        let (needed, has_failed) = (self.failures_for_outage, |other: &u64| {
            self.failed.contains(other)
        });
        let before = (0..number).rev().take(needed).take_while(has_failed);
        let from_here = (number..).take(needed).take_while(has_failed);
        before.count() + from_here.count() >= needed
    }
}

impl Outage {
    fn begin(is_listed: bool, now: Instant) -> Self {
        let mut outage = Self {
            listed_since: is_listed.then_some(now),
            paused_until: None,
            next_gap: FIRST_GAP,
            slowest_failure: Duration::ZERO,
            probe: None,
        };
        outage.pause(now);
        outage
    }

    fn pause(&mut self, now: Instant) {
        let (share, least) = LISTED_GAP;
        let most = self
            .listed_since
            .map_or(LONGEST_GAP, |since| ((now - since) / share).max(least));
        self.paused_until = Some(now + self.next_gap.min(most));
        self.next_gap = self.next_gap.mul_f64(GAP_GROWTH).min(LONGEST_GAP);
    }

    /// When the outage ends if the probe has not failed by then, which is far longer than any failure
    /// took. Waiting for the probe's answer would leave a slow model idle for a whole reply.
    fn ends_at(&self) -> Option<Instant> {
        Some(self.probe?.at + (self.slowest_failure * 3).max(LEAST_SURVIVAL))
    }
}
