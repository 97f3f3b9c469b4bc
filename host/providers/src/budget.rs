//! What a run may spend, and the part of that which is promised to requests without a reply yet.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce};
use warpline_core::{Failure, Reason, Recovery};
use warpline_text::Dollars;

use crate::cost::{Charge, CostMeter, Payer};
use crate::sizes::Expected;

/// What is left of a budget below this share is not worth waiting for another batch.
const NEGLIGIBLE_SHARE: f64 = 0.02;
/// Keeps the rounding in a sum of dollars from refusing the last request that fits.
const ROUNDING: f64 = 1e-9;

/// A run's caps. Health checks count against `max_cost` alone.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Budget {
    /// The max number of attempts to send, retries included. Probes do not count.
    pub max_requests: Option<u64>,
    /// The number of tokens used after which no request starts. Those in flight finish.
    pub max_tokens: Option<u64>,
    /// Dollars. A request starts only if it is expected to fit, beside those in flight.
    pub max_cost: Option<f64>,
}

#[derive(Clone, Copy)]
enum Unit {
    Requests,
    Tokens,
    Dollars,
}

impl Unit {
    const ALL: [Self; 3] = [Self::Requests, Self::Tokens, Self::Dollars];
}

/// By [`Unit`].
type Amounts = [f64; 3];

pub(crate) struct Spending {
    pub budget: Budget,
    pub meter: Arc<CostMeter>,
    requests: AtomicU64,
    tokens: AtomicU64,
    reserved: Mutex<Amounts>,
    freed: Notify,
    /// Held by the one request whose turn it is to wait for room.
    turn: tokio::sync::Mutex<()>,
    spent: SetOnce<Failure>,
}

/// Room in the budget for some requests, which is given back when it is dropped.
pub struct Reservation {
    spending: Arc<Spending>,
    amounts: Amounts,
}

impl Spending {
    pub(crate) fn new(budget: Budget, meter: CostMeter) -> Self {
        let spending = Self {
            budget,
            meter: meter.into(),
            requests: AtomicU64::new(0),
            tokens: AtomicU64::new(0),
            reserved: Mutex::default(),
            freed: Notify::new(),
            turn: tokio::sync::Mutex::new(()),
            spent: SetOnce::new(),
        };
        // A budget of no tokens is spent from the start.
        spending.add_tokens(0);
        spending
    }

    /// Resolves once no further request may be sent.
    pub(crate) async fn spent(&self) -> Failure {
        self.spent.wait().await.clone()
    }

    pub(crate) fn check(&self) -> Result<(), Failure> {
        self.spent.get().cloned().map_or(Ok(()), Err)
    }

    pub(crate) fn take_request(&self) -> Result<(), Failure> {
        self.check()?;
        match self.add_request() {
            true => Ok(()),
            false => self.check(),
        }
    }

    /// Says whether the request was within the budget.
    pub(crate) fn add_request(&self) -> bool {
        let taken = self.requests.fetch_add(1, Ordering::Relaxed) + 1;
        let most = self.budget.max_requests.unwrap_or(u64::MAX);
        if taken >= most {
            self.close(Unit::Requests);
        }
        taken <= most
    }

    pub(crate) fn add_tokens(&self, tokens: u64) {
        let add = |used: u64| used.saturating_add(tokens);
        let used = add(self
            .tokens
            .update(Ordering::Relaxed, Ordering::Relaxed, add));
        if self.budget.max_tokens.is_some_and(|most| used >= most) {
            self.close(Unit::Tokens);
        }
    }

    pub(crate) fn nothing_reserved(self: &Arc<Self>) -> Reservation {
        Reservation {
            spending: self.clone(),
            amounts: Amounts::default(),
        }
    }

    /// Waits until `max_cost` has room for a request that is sent by itself.
    pub(crate) async fn reserve(
        self: &Arc<Self>,
        payer: &Payer,
        expect: impl Fn() -> Expected,
    ) -> Result<Reservation, Failure> {
        let (_turn, mut reservation) = (self.turn.lock().await, self.nothing_reserved());
        loop {
            let freed = self.freed.notified();
            if reservation.extend(payer, expect(), &[Unit::Dollars])? {
                return Ok(reservation);
            }
            // Only one request waits here at a time, so these waits add up to a part of the run.
            let since = tokio::time::Instant::now();
            freed.await;
            *self.meter.seconds_at_cap.lock().get_or_insert(0.0) += since.elapsed().as_secs_f64();
        }
    }

    fn cap(&self, unit: Unit) -> Option<f64> {
        match unit {
            Unit::Requests => self.budget.max_requests.map(|most| most as f64),
            Unit::Tokens => self.budget.max_tokens.map(|most| most as f64),
            Unit::Dollars => self.budget.max_cost,
        }
    }

    /// What has not been spent. `None` without a cap.
    fn left(&self, unit: Unit) -> Option<f64> {
        let cap = self.cap(unit)?;
        Some(match unit {
            Unit::Requests => cap - self.requests.load(Ordering::Relaxed) as f64,
            Unit::Tokens => cap - self.tokens.load(Ordering::Relaxed) as f64,
            Unit::Dollars => cap - self.meter.paid() + ROUNDING,
        })
    }

    fn close(&self, unit: Unit) -> Failure {
        let most = self.cap(unit).unwrap_or_default();
        let budget = match unit {
            Unit::Requests => format!("{most} requests (`--max-requests`)"),
            Unit::Tokens => format!("{most} tokens (`--max-tokens`)"),
            Unit::Dollars => format!("{} (`--max-cost`)", Dollars(most)),
        };
        let failure = Failure::new(Reason::Budget, format!("the budget of {budget} is spent"))
            .recover_by(Recovery::StopRun);
        // The first budget to run out stays the cause.
        let _ = self.spent.set(failure.clone());
        failure
    }
}

impl Reservation {
    /// Adds a request of a batch, and says whether there was room for it.
    pub(crate) fn add_to_batch(&mut self, payer: &Payer, expected: Expected) -> bool {
        self.extend(payer, expected, &Unit::ALL) == Ok(true)
    }

    /// Counts the budget as spent if next to nothing is left of it, and says whether it did.
    pub fn spend_remnant(&self) -> bool {
        let spending = &self.spending;
        // A number of requests is known exactly, so one batch takes all that is left of it.
        let remnant = [Unit::Tokens, Unit::Dollars].into_iter().find(|&unit| {
            (spending.left(unit).zip(spending.cap(unit)))
                .is_some_and(|(left, cap)| left < NEGLIGIBLE_SHARE * cap)
        });
        remnant.map(|unit| spending.close(unit)).is_some()
    }

    /// Adds a request, and says whether there was room in these `units`. One that does not fit though
    /// nothing else is reserved never will, so then the budget is spent.
    fn extend(
        &mut self,
        payer: &Payer,
        expected: Expected,
        units: &[Unit],
    ) -> Result<bool, Failure> {
        let spending = &self.spending;
        spending.check()?;
        let [usual, cautious] = [expected.usual, expected.cautious].map(|charge: Charge| {
            let tokens = (charge.usage.input_tokens).saturating_add(charge.usage.output_tokens);
            let dollars = spending.meter.dollars(payer, &charge);
            [1.0, tokens as f64, dollars.unwrap_or_default()]
        });
        let mut reserved = spending.reserved.lock();
        let is_alone = reserved[Unit::Requests as usize] == 0.0;
        for &unit in units {
            let (index, left) = (unit as usize, spending.left(unit).unwrap_or(f64::INFINITY));
            if is_alone && usual[index] > left {
                return Err(spending.close(unit));
            } else if !is_alone && reserved[index] + cautious[index] > left {
                return Ok(false);
            }
        }
        for (index, amount) in cautious.into_iter().enumerate() {
            reserved[index] += amount;
            self.amounts[index] += amount;
        }
        Ok(true)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut reserved = self.spending.reserved.lock();
        (reserved.iter_mut().zip(self.amounts)).for_each(|(sum, own)| *sum -= own);
        self.spending.freed.notify_waiters();
    }
}
