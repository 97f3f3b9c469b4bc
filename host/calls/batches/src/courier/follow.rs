//! Taking one batch a step further, from whichever stage it is in.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use warpline_core::Failure;
use warpline_core::storage::StoreError;
use warpline_providers::{
    BatchFault, BatchRoute, BatchState, Ending, Obstacle, RemoteBatch, Reservation,
};

use super::pace::Pace;
use super::{Courier, Errand, Round, stop, title};
use crate::record::{Record, Stage};
use crate::spool::Stretch;

/// How often a batch, its results or its deletion may be missed before that is taken for final.
const MOST_MISSES: u32 = 4;

/// A batch of the outbox, with what this process knows of it.
pub(super) struct Flight {
    pub(super) record: Record,
    pub(super) route: Arc<BatchRoute>,
    /// `None` for an earlier run's batch, and for one whose requests must not go again in this pass.
    pub(super) origin: Option<Origin>,
    pub(super) pace: Pace,
    /// As the provider last described it. Before it is accepted, a batch that may be this one.
    pub(super) seen: Option<RemoteBatch>,
    /// Until then, a batch that was offered may yet appear in the provider's list.
    pub(super) doubted_until: Instant,
    /// The listed batches whose results have shown that they are not this one.
    pub(super) ruled_out: HashSet<String>,
    misses: u32,
}

/// Where a batch's requests came from, in case they must go again.
pub(super) struct Origin {
    pub(super) lane: usize,
    pub(super) stretch: Stretch,
    pub(super) weight: u64,
    /// The lane's tokens in the provider's queue when it was submitted.
    pub(super) queued_before: u64,
    pub(super) _reservation: Reservation,
}

/// Why a step was not taken.
pub(super) enum Snag {
    Provider(BatchFault),
    Run(Failure),
}

impl Snag {
    /// For what is wrong with a reply that came whole.
    pub(super) fn of(obstacle: Obstacle, cause: String) -> Self {
        Self::Provider(BatchFault {
            obstacle,
            failure: stop(cause),
            retry_after: None,
        })
    }
}

impl From<BatchFault> for Snag {
    fn from(fault: BatchFault) -> Self {
        Self::Provider(fault)
    }
}

impl From<Failure> for Snag {
    fn from(failure: Failure) -> Self {
        Self::Run(failure)
    }
}

impl From<StoreError> for Snag {
    fn from(error: StoreError) -> Self {
        Self::Run(error.into())
    }
}

impl Flight {
    pub(super) fn new(record: Record, route: Arc<BatchRoute>) -> Self {
        Self {
            record,
            route,
            origin: None,
            pace: Pace::new(),
            seen: None,
            doubted_until: Instant::now(),
            ruled_out: HashSet::new(),
            misses: 0,
        }
    }

    /// A large batch gets a second more for each megabyte.
    pub(super) fn doubt_for(&mut self, delay: Duration) {
        let for_size = Duration::from_secs((self.record.bytes >> 20).min(3600));
        self.doubted_until = Instant::now() + delay + for_size;
    }

    pub(super) fn lane(&self) -> Option<usize> {
        Some(self.origin.as_ref()?.lane)
    }

    pub(super) fn finished(&self) -> u64 {
        self.seen.as_ref().map_or(0, |batch| batch.finished)
    }

    /// Whether the provider is known to have it.
    pub(super) fn is_alive(&self) -> bool {
        self.record.id().is_some() || (self.record.is_outstanding() && self.seen.is_some())
    }

    pub(super) fn is_running(&self) -> bool {
        let state = self.seen.as_ref().map(|batch| &batch.state);
        self.record.is_outstanding()
            && matches!(state, Some(BatchState::Validating | BatchState::Running))
    }

    /// Whether its requests may yet come back to their lane.
    pub(super) fn may_be_refused(&self) -> bool {
        let state = self.seen.as_ref().map(|batch| &batch.state);
        !self.record.is_outstanding() || !matches!(state, Some(BatchState::Running))
    }
}

impl Courier {
    pub(super) async fn follow(&mut self, round: &mut Round, index: usize) -> Result<(), Failure> {
        let step = match round.flights[index].record.stage.clone() {
            Stage::Intended => self.look_for_upload(&mut round.flights[index]).await,
            Stage::Offered { file, newest } => self.search(round, index, file, newest).await,
            Stage::Accepted { file, id } => self.poll(round, index, file, &id).await,
            Stage::Closed { leftovers } => {
                match delete(&round.flights[index].route, &leftovers).await {
                    Ok(()) => {
                        let record = round.land(index);
                        return self
                            .blocking(move |batches| batches.outbox.remove(&record))
                            .await;
                    }
                    Err(fault) => Err(fault.into()),
                }
            }
        };
        let fault = match step {
            Ok(()) => return Ok(()),
            Err(Snag::Run(failure)) => return Err(failure),
            Err(Snag::Provider(fault)) => fault,
        };
        let flight = &mut round.flights[index];
        flight.pace.wait(fault.retry_after);
        let may_pass = fault.obstacle.may_pass();
        if may_pass && flight.record.is_outstanding() {
            let what = format!("cannot reach {}", title(&flight.record));
            return match self.put_up_with(round, &what, fault) {
                Err(failure) if round.errand != Errand::Finish => {
                    self.give_up(round.errand, &round.land(index), failure)
                }
                result => result,
            };
        }
        flight.misses += 1;
        if flight.misses < MOST_MISSES && (may_pass || fault.obstacle == Obstacle::Missing) {
            return Ok(());
        }
        let (route, ended) = (
            flight.route.clone(),
            flight
                .seen
                .take_if(|it| matches!(it.state, BatchState::Ended(_))),
        );
        let record = round.land(index);
        self.give_up(round.errand, &record, fault.failure)?;
        if let (Stage::Accepted { file, .. }, Some(batch)) = (record.stage, ended) {
            // It is given up, so there is nobody left to tell if this fails.
            let _ = delete(
                &route,
                &Vec::from_iter(file.into_iter().chain(batch.results)),
            )
            .await;
        }
        Ok(())
    }

    /// Stores a flight's next stage.
    pub(super) async fn advance(&self, flight: &mut Flight, stage: Stage) -> Result<(), Failure> {
        (flight.record.stage, flight.pace, flight.misses) = (stage, Pace::new(), 0);
        let record = flight.record.clone();
        self.blocking(move |batches| batches.outbox.update(&record))
            .await
    }

    pub(super) async fn accept(
        &self,
        flight: &mut Flight,
        file: Option<String>,
        batch: RemoteBatch,
    ) -> Result<(), Failure> {
        let id = batch.id.clone();
        flight.seen = Some(batch);
        self.advance(flight, Stage::Accepted { file, id }).await?;
        flight.pace.wait(None);
        Ok(())
    }

    async fn look_for_upload(&self, flight: &mut Flight) -> Result<(), Snag> {
        let leftovers = Vec::from_iter(flight.route.find_upload(&flight.record.name).await?);
        Ok(self.advance(flight, Stage::Closed { leftovers }).await?)
    }

    async fn poll(
        &mut self,
        round: &mut Round,
        index: usize,
        file: Option<String>,
        id: &str,
    ) -> Result<(), Snag> {
        let flight = &mut round.flights[index];
        let mut batch = flight.route.poll(id).await?;
        let was_running = flight.is_running();
        flight.seen = Some(batch.clone());
        if flight.is_running() && round.errand != Errand::Finish {
            // The batch may have ended just now, and then a provider refuses.
            if let Err(fault) = flight.route.cancel(id).await {
                batch = flight.route.poll(id).await?;
                if matches!(batch.state, BatchState::Validating | BatchState::Running) {
                    return Err(fault.into());
                }
            }
            flight.pace.wait(None);
            return Ok(());
        }
        let is_cancelled = matches!(
            batch.state,
            BatchState::Cancelling | BatchState::Ended(Ending::Cancelled)
        );
        if is_cancelled && was_running && round.errand == Errand::Finish && !round.is_cancelled {
            round.is_cancelled = true;
            // The others have probably been cancelled too.
            round
                .flights
                .iter_mut()
                .for_each(|it| it.pace = Pace::new());
        }
        let BatchState::Ended(ending) = batch.state.clone() else {
            let flight = &mut round.flights[index];
            flight.misses = 0;
            flight.pace.wait(None);
            return Ok(());
        };
        let mut refusal = None;
        match ending {
            Ending::Refused(fault) if batch.answered == 0 => refusal = Some(fault),
            Ending::Invalid(errors) => self.reject(round, index, errors).await?,
            _ => self.collect(round, index, &batch).await?,
        }
        let leftovers = file.into_iter().chain(batch.results).collect();
        self.advance(&mut round.flights[index], Stage::Closed { leftovers })
            .await?;
        if let Some(fault) = refusal {
            return Ok(self.note_refusal(round, index, fault).await?);
        }
        round.last_alive = Instant::now();
        if let Some(Origin { lane, .. }) = round.flights[index].origin.take() {
            round.lanes[lane].pace = Pace::new();
            self.limits_of(round, lane).note_completed();
        }
        Ok(())
    }
}

impl Round {
    /// Ends a flight. If it still has its origin it never ran, so its requests go back to their lane.
    fn land(&mut self, index: usize) -> Record {
        let flight = self.flights.remove(index);
        if let Some(Origin { lane, stretch, .. }) = flight.origin {
            self.lanes[lane].unsent.push_front(stretch);
        }
        flight.record
    }
}

async fn delete(route: &BatchRoute, leftovers: &[String]) -> Result<(), BatchFault> {
    for id in leftovers {
        route.delete(id).await?;
    }
    Ok(())
}
