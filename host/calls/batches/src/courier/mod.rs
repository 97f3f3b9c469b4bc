//! Takes batches to their providers, follows them, and brings their results home.
//!
//! It does one thing at a time, and records each step before taking it. So its future may be dropped,
//! or its process killed, at any point.

mod collect;
mod follow;
mod lane;
mod pace;
mod routes;
mod search;
mod submit;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use warpline_core::storage::{IoContext, StoreError};
use warpline_core::{Failure, Reason, Recovery};
use warpline_providers::{BatchFault, Obstacle};

use self::follow::Flight;
use self::lane::{Lane, Limits};
use self::pace::Pace;
pub use self::routes::Routes;
use self::routes::{NO_BATCHES, advise};
use crate::batches::Batches;
use crate::record::{Record, Stage};
use crate::spool::{LaneKey, Spool};

/// The most passes in a row whose batches may end without any result.
const MOST_FRUITLESS_PASSES: u32 = 3;
/// A request that is this old is no longer on its way.
const LONGEST_DELIVERY: Duration = Duration::from_secs(6 * 3600);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(60);

pub struct Courier {
    batches: Arc<Batches>,
    routes: Routes,
    /// How long it goes on trying to submit while no batch is alive.
    patience: Duration,
    limits: HashMap<LaneKey, Limits>,
    fruitless_passes: u32,
    warned_at: Option<Instant>,
}

/// One stretch of work, from the end of a pass until no batch is left.
struct Round {
    errand: Errand,
    lanes: Vec<Lane>,
    flights: Vec<Flight>,
    /// When a batch was last known to be alive.
    last_alive: Instant,
    /// The budget has held a request back, so nothing goes until the batches so far show their cost.
    awaits_bills: bool,
    /// Somebody has cancelled a batch that was running, so no more are submitted.
    is_cancelled: bool,
    /// The next pass will get further than the last.
    is_fruitful: bool,
    new_answers: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Errand {
    Finish,
    Cancel {
        /// A batch that cannot be reached is given up, in place of being a failure.
        forgets: bool,
    },
}

impl Courier {
    pub fn new(batches: Arc<Batches>, routes: Routes, patience: Duration) -> Self {
        Self {
            batches,
            routes,
            patience,
            limits: HashMap::new(),
            fruitless_passes: 0,
            warned_at: None,
        }
    }

    /// Waits for the batches that earlier runs have left with a provider, and stores their results.
    pub async fn collect_earlier(&mut self) -> Result<(), Failure> {
        let mut round = self.round_of_earlier(Errand::Finish)?;
        if round.flights.iter().any(|it| it.record.is_outstanding()) {
            tracing::info!(
                "first waiting for the batches of an earlier run; if an edit has made them useless, stop this run and use `warpline cancel`"
            );
        }
        self.run(&mut round).await
    }

    /// Cancels those batches, and stores what they had finished. Gives the number of answers.
    pub async fn cancel_earlier(&mut self, forgets: bool) -> Result<u64, Failure> {
        let mut round = self.round_of_earlier(Errand::Cancel { forgets })?;
        self.run(&mut round).await.map(|()| round.new_answers)
    }

    /// Submits the requests that the pass has parked, and waits until their results are stored. Those
    /// that expire, or that the budget has no room for, are left to the next pass.
    pub async fn deliver_parked(&mut self) -> Result<(), Failure> {
        let take_lanes = |batches: &Batches| {
            let (spool, folder) = (
                std::mem::take(&mut *batches.spool.lock()),
                batches.outbox.folder(),
            );
            // What the first batches cost must say what the later ones will, even if the seed is sorted.
            let spool = match batches.executor.has_uncertain_cap() {
                true => spool.shuffled(folder),
                false => Ok(spool),
            };
            spool.and_then(Spool::into_lanes).cannot("write to", folder)
        };
        let lanes = self.blocking(take_lanes).await?;
        let mut round = Round::new(Errand::Finish);
        for (key, spool, stretch) in lanes {
            round.lanes.push(Lane {
                route: self.routes.of_batch(&key.0)?,
                key,
                spool: spool.into(),
                unsent: [stretch].into(),
                pace: Pace::new(),
            });
        }
        // The journal holds the run's seed, without which no later run could use the answers.
        self.blocking(|batches| batches.journal.sync()).await?;
        self.run(&mut round).await?;
        let is_fruitful = round.is_fruitful || self.batches.executor.check_budget().is_err();
        self.fruitless_passes = if is_fruitful {
            0
        } else {
            self.fruitless_passes + 1
        };
        if self.fruitless_passes < MOST_FRUITLESS_PASSES {
            return Ok(());
        }
        Err(stop(format!(
            "the batches of {MOST_FRUITLESS_PASSES} passes in a row ended with no request run; resume later, or without batches"
        )))
    }

    fn round_of_earlier(&mut self, errand: Errand) -> Result<Round, Failure> {
        let mut round = Round::new(errand);
        for record in self.batches.outbox.records()? {
            for (alias, price) in record.prices.clone() {
                (self.batches.executor.cost_meter()).add_price(
                    alias,
                    record.endpoint.clone(),
                    price,
                );
            }
            match self.routes.of_batch(&record.endpoint) {
                Ok(route) => {
                    let mut flight = Flight::new(record, route);
                    if flight.record.age() < LONGEST_DELIVERY {
                        flight.doubt_for(self.listing_delay(Obstacle::Unclear));
                    }
                    round.flights.push(flight);
                }
                Err(failure) => self.give_up(errand, &record, failure)?,
            }
        }
        Ok(round)
    }

    async fn run(&mut self, round: &mut Round) -> Result<(), Failure> {
        loop {
            self.show_progress(round);
            if let Some(lane) = self
                .next_lane(round)
                .filter(|&it| round.lanes[it].pace.is_due())
            {
                Box::pin(self.submit(round, lane)).await?;
                continue;
            }
            if let Some(due) = round.flights.iter().position(|it| it.pace.is_due()) {
                Box::pin(self.follow(round, due)).await?;
                continue;
            }
            if round.is_cancelled && round.flights.iter().all(Flight::is_running) {
                return Err(stop(
                    "a batch was cancelled; the answers that it had are kept".into(),
                ));
            }
            let lane = self.next_lane(round).map(|lane| round.lanes[lane].pace.due);
            match round.flights.iter().map(|it| it.pace.due).chain(lane).min() {
                Some(due) => sleep_until(due).await,
                None => return Ok(()),
            }
        }
    }

    /// How long a provider may take to list a batch whose request met this `obstacle`.
    fn listing_delay(&self, obstacle: Obstacle) -> Duration {
        let seconds = if obstacle == Obstacle::Failed { 10 } else { 60 };
        Duration::from_secs(seconds).min(self.patience / 2)
    }

    fn show_progress(&self, round: &Round) {
        let unsent = round.lanes.iter().flat_map(|lane| &lane.unsent);
        let records = round.flights.iter().map(|it| (&it.record, it.finished()));
        self.batches
            .show_progress(records, unsent.map(|it| it.requests).sum());
    }

    /// Notes a fault that may pass. It is a failure once it has lasted too long with no batch alive.
    fn put_up_with(
        &mut self,
        round: &mut Round,
        what: &str,
        fault: BatchFault,
    ) -> Result<(), Failure> {
        if round.errand == Errand::Finish && round.flights.iter().any(Flight::is_alive) {
            round.last_alive = Instant::now();
        }
        if round.last_alive.elapsed() >= self.patience {
            let what = format!("{what} for {} s", self.patience.as_secs());
            return Err(advise(fault.failure, &what, "Try again later"));
        }
        if (self.warned_at).is_none_or(|at| at.elapsed() >= BETWEEN_WARNINGS) {
            self.warned_at = Some(Instant::now());
            tracing::warn!("{what}, and will try again: {}", fault.failure);
        }
        Ok(())
    }

    /// Fails on a batch that cannot be reached, unless the errand is to forget such batches.
    fn give_up(&self, errand: Errand, record: &Record, failure: Failure) -> Result<(), Failure> {
        let title = title(record);
        match &record.stage {
            Stage::Closed { leftovers } => {
                let ids = warpline_text::excerpt(&leftovers.join(", "), 300);
                tracing::warn!(
                    "cannot delete {ids}, which {title} has left at the provider and the run does not need: {failure}"
                );
            }
            Stage::Intended => {
                tracing::warn!("the file of {title} may be left at the provider: {failure}")
            }
            _ if errand == (Errand::Cancel { forgets: true }) => {
                tracing::warn!("giving up {title}: {failure}")
            }
            _ => {
                let advice = "If it was submitted with another address or key, use those. Otherwise try again later, or give \
                     it up with `warpline cancel --forget DATASET`, after which its missing answers are paid for again";
                return Err(advise(
                    failure,
                    &format!("cannot get the results of {title}"),
                    advice,
                ));
            }
        }
        Ok(self.batches.outbox.remove(record)?)
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Batches) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, Failure> {
        let batches = self.batches.clone();
        let joined = tokio::task::spawn_blocking(move || match *batches.is_closed.lock() {
            true => Err(StoreError::bug("the outbox is closed")),
            false => work(&batches),
        });
        let joined = joined.await;
        Ok(joined.map_err(|error| StoreError::bug(error.to_string()))??)
    }
}

impl Round {
    fn new(errand: Errand) -> Self {
        Self {
            errand,
            lanes: Vec::new(),
            flights: Vec::new(),
            last_alive: Instant::now(),
            awaits_bills: false,
            is_cancelled: false,
            is_fruitful: false,
            new_answers: 0,
        }
    }
}

fn refused(fault: BatchFault) -> Failure {
    advise(fault.failure, "cannot submit a batch", NO_BATCHES)
}

fn stop(message: String) -> Failure {
    Failure::new(Reason::ProviderError, message).recover_by(Recovery::StopRun)
}

/// A batch in words. Its id comes from outside, so it is cut short.
fn title(record: &Record) -> String {
    let id = record
        .id()
        .map(|id| format!(" {}", warpline_text::excerpt(id, 80)));
    let plural = if record.requests == 1 { "" } else { "s" };
    let (id, requests, endpoint) = (id.unwrap_or_default(), record.requests, &record.endpoint);
    format!("the batch{id} of {requests} request{plural} to {endpoint}")
}
