use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use warpline_telemetry::{RequestDraft, RequestEventKind, RequestReason};

use crate::driver::Driver;
use crate::endpoint::Grant;
use crate::{Cut, RateReport, ReplicaSet, RequestOutcome, Stall};

/// The right to send one request. Dropping it releases it as cancelled.
#[must_use = "dropping a lease releases it"]
pub struct RequestAdmissionLease {
    driver: Arc<Driver>,
    grant: Grant,
    started: bool,
    piece_noted_at: Option<Instant>,
    ending: Option<(RequestOutcome, RateReport)>,
}

/// Says whether the replica of a request in flight has stalled.
pub struct StallWatch {
    driver: Arc<Driver>,
    pub replica: usize,
    sent_at: Instant,
}

impl StallWatch {
    pub fn look(&self) -> Stall {
        (self.driver).operate(|machine, now| machine.stall(self.replica, self.sent_at, now))
    }
}

impl RequestAdmissionLease {
    pub(crate) fn new(driver: Arc<Driver>, grant: Grant) -> Self {
        Self {
            driver,
            grant,
            started: false,
            piece_noted_at: None,
            ending: None,
        }
    }

    /// Records that the request goes out now, and whether it repeats an earlier attempt.
    pub fn start(&mut self, retry: bool) {
        self.started = true;
        let event = self.event(RequestEventKind::ModelRequestStarted);
        if retry {
            event.reason(RequestReason::Retry)
        } else {
            event
        }
        .emit();
    }

    /// The position of the replica to send the request to.
    pub fn replica(&self) -> usize {
        self.grant.replica
    }

    /// The name of that replica, if its provider lists replicas.
    pub fn replica_name(&self) -> Option<&Arc<str>> {
        self.grant.replica_name.as_ref()
    }

    /// The cuts of the prompt that are worth keeping in a provider's cache, in order.
    pub fn marks(&self) -> &[Cut] {
        &self.grant.marks
    }

    /// Records that a piece of a streamed reply has come: the server has read the prompt, and is alive.
    pub fn note_piece(&mut self) {
        const BETWEEN_NOTES: Duration = Duration::from_secs(1);
        if self.grant.minds_pieces()
            && self
                .piece_noted_at
                .is_none_or(|at| at.elapsed() >= BETWEEN_NOTES)
        {
            self.piece_noted_at = Some(Instant::now());
            (self.driver).operate(|machine, now| machine.note_piece(&mut self.grant, now));
        }
    }

    /// `None` where the provider lists no replicas.
    pub fn stall_watch(&self) -> Option<StallWatch> {
        (self.grant.replica_name.is_some()).then(|| StallWatch {
            driver: self.driver.clone(),
            replica: self.grant.replica,
            sent_at: Instant::now(),
        })
    }

    /// Whether this is the request's first replica, and another is up.
    pub fn could_go_elsewhere(&self) -> bool {
        let mut tried = ReplicaSet::default();
        tried.insert(self.grant.replica);
        self.grant.tried().is_empty() && self.driver.inspect(|machine| machine.has_untried(&tried))
    }

    /// Sets the replica aside as one that can serve no request. False if no other might.
    pub fn set_aside_as_wrong(&self) -> bool {
        (self.driver).operate(|machine, now| machine.set_aside_as_wrong(self.grant.replica, now))
    }

    pub fn release(mut self, outcome: RequestOutcome, report: RateReport) {
        self.ending = Some((outcome, report));
    }

    fn event(&self, kind: RequestEventKind) -> RequestDraft<'_> {
        let driver = &self.driver;
        driver
            .telemetry
            .request(kind, driver.telemetry_id, self.grant.domain)
            .attempt(self.grant.attempt)
            .replica(self.grant.replica_name.clone())
    }
}

impl Drop for RequestAdmissionLease {
    fn drop(&mut self) {
        let unwinding = self.ending.is_none() && std::thread::panicking();
        let unreported = if unwinding {
            RequestOutcome::UnexpectedException
        } else {
            RequestOutcome::LocalCancelled
        };
        let (outcome, report) = self.ending.unwrap_or((unreported, RateReport::default()));
        if self.started {
            self.event(RequestEventKind::ModelRequestCompleted)
                .reason(outcome)
                .usage(outcome.usage())
                .emit();
        }
        self.driver.operate(|machine, now| {
            if unwinding {
                machine.note_panic(&self.grant);
            }
            machine.release(&self.grant, outcome, &report, now)
        });
    }
}

impl fmt::Debug for RequestAdmissionLease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RequestAdmissionLease")
            .field(&self.grant.lease_id)
            .finish()
    }
}
