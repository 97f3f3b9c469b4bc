//! Making a batch of a lane's first requests, and handing it to the provider.

use std::collections::BTreeMap;
use std::fs::File;

use warpline_core::Failure;
use warpline_core::storage::IoContext;
use warpline_providers::{BatchFault, Obstacle};

use super::follow::{Flight, Origin};
use super::lane::Limits;
use super::pace::Pace;
use super::{Courier, Round, refused, title};
use crate::record::{Newest, Stage};
use crate::spool::{Packed, Room};

impl Courier {
    /// Of the lanes that could submit a batch, the one whose turn comes first.
    pub(super) fn next_lane(&mut self, round: &mut Round) -> Option<usize> {
        round.awaits_bills &= round.flights.iter().any(|it| it.record.is_outstanding());
        if round.is_cancelled || round.awaits_bills || self.batches.executor.check_budget().is_err()
        {
            return None;
        }
        let lanes = (0..round.lanes.len()).filter(|&lane| self.room(round, lane).is_some());
        lanes.min_by_key(|&lane| round.lanes[lane].pace.due)
    }

    /// `None` while the lane has nothing to send, or must first see what becomes of its other batches.
    fn room(&mut self, round: &Round, lane: usize) -> Option<Room> {
        let mut flights = round.flights.iter().filter(|it| it.lane() == Some(lane));
        if round.lanes[lane].unsent.is_empty() || flights.any(Flight::may_be_refused) {
            return None;
        }
        self.limits_of(round, lane).room(queued_tokens(round, lane))
    }

    pub(super) fn limits_of(&mut self, round: &Round, lane: usize) -> &mut Limits {
        let lane = &round.lanes[lane];
        (self.limits.entry(lane.key.clone())).or_insert_with(|| Limits::new(lane.route.limits()))
    }

    pub(super) async fn submit(&mut self, round: &mut Round, lane: usize) -> Result<(), Failure> {
        let Some((packed, origin)) = self.pack(round, lane).await? else {
            return Ok(());
        };
        let Packed {
            record,
            tickets,
            body,
            ..
        } = packed;
        let mut flight = Flight::new(record.clone(), round.lanes[lane].route.clone());
        flight.origin = Some(origin);
        self.blocking(move |batches| batches.outbox.add(&record, &tickets))
            .await?;
        let offered = self
            .offer(&mut flight, round.lanes[lane].key.1, &body)
            .await?;
        round.flights.push(flight);
        let index = round.flights.len() - 1;
        let Err(fault) = offered else {
            tracing::info!("submitted {}", title(&round.flights[index].record));
            return Ok(());
        };
        let flight = &mut round.flights[index];
        flight.pace = Pace::new();
        match &flight.record.stage {
            Stage::Offered { .. } if fault.obstacle.leaves_doubt() => {
                flight.doubt_for(self.listing_delay(fault.obstacle))
            }
            Stage::Offered { file, .. } => {
                let leftovers = Vec::from_iter(file.clone());
                self.advance(flight, Stage::Closed { leftovers }).await?;
            }
            _ if fault.obstacle.leaves_doubt() => {}
            _ => {
                self.advance(
                    flight,
                    Stage::Closed {
                        leftovers: Vec::new(),
                    },
                )
                .await?
            }
        }
        self.note_refusal(round, index, fault).await
    }

    /// `None` if the budget has no room for a batch that is worth its wait.
    async fn pack(
        &mut self,
        round: &mut Round,
        index: usize,
    ) -> Result<Option<(Packed, Origin)>, Failure> {
        let room = self.room(round, index);
        let queued_before = queued_tokens(round, index);
        let is_first = !round.flights.iter().any(|it| it.record.is_outstanding());
        let lane = &mut round.lanes[index];
        let Some((room, stretch)) = room.zip(lane.unsent.front().cloned()) else {
            return Ok(None);
        };
        let (route, spool, path, whole) = (
            lane.route.clone(),
            lane.spool.clone(),
            lane.key.1,
            stretch.clone(),
        );
        let pack = move |batches: &crate::Batches| {
            let (executor, folder) = (&batches.executor, batches.outbox.folder());
            let (mut reservation, mut is_affordable) = (executor.reserve_for_batch(), true);
            let mut prices = BTreeMap::new();
            let packed = whole.pack((&spool, path), &route, room, folder, |ticket| {
                let payer = ticket.payer(&route.endpoint);
                if !prices.contains_key(&payer.alias) {
                    prices.extend(
                        executor
                            .cost_meter()
                            .price(&payer)
                            .map(|it| (payer.alias.clone(), it)),
                    );
                }
                is_affordable = executor.reserve_more(&mut reservation, &payer, &ticket.sent);
                is_affordable
            });
            let mut packed = packed.cannot("write a batch in", folder)?;
            packed.record.prices = prices;
            Ok((packed, reservation, is_affordable))
        };
        let (packed, reservation, is_affordable) = self.blocking(pack).await?;
        round.awaits_bills = !is_affordable;
        if packed.record.requests == 0
            || (!is_affordable && is_first && reservation.spend_remnant())
        {
            return Ok(None);
        }
        lane.unsent.pop_front();
        (stretch.after(&packed.taken).into_iter()).for_each(|rest| lane.unsent.push_front(rest));
        let origin = Origin {
            lane: index,
            stretch: packed.taken.clone(),
            weight: packed.weight,
            queued_before,
            _reservation: reservation,
        };
        Ok(Some((packed, origin)))
    }

    /// The flight's stage says how far it came.
    async fn offer(
        &self,
        flight: &mut Flight,
        path: &str,
        body: &File,
    ) -> Result<Result<(), BatchFault>, Failure> {
        let route = flight.route.clone();
        let prepare = async {
            let newest = route.list(None, 1).await?.0.into_iter().next();
            Ok((newest, route.upload(body).await?))
        };
        let (newest, file) = match prepare.await {
            Ok(prepared) => prepared,
            Err(fault) => return Ok(Err(fault)),
        };
        let newest = newest.map(|batch| Newest {
            id: batch.id,
            created_at: batch.created_at,
        });
        self.advance(
            flight,
            Stage::Offered {
                file: file.clone(),
                newest,
            },
        )
        .await?;
        match route
            .create(&flight.record.name, path, file.as_deref(), body)
            .await
        {
            Ok(batch) => self.accept(flight, file, batch).await.map(Ok),
            Err(fault) => Ok(Err(fault)),
        }
    }

    /// Learns from a batch that the provider has not started, or is not known to have.
    pub(super) async fn note_refusal(
        &mut self,
        round: &mut Round,
        index: usize,
        fault: BatchFault,
    ) -> Result<(), Failure> {
        let Flight { record, origin, .. } = &mut round.flights[index];
        let record = record.clone();
        // An earlier run's requests are parked again by this one's first pass.
        let Some(&mut Origin {
            lane,
            weight,
            queued_before,
            ..
        }) = origin.as_mut()
        else {
            return Ok(());
        };
        match fault.obstacle {
            Obstacle::TooLarge if record.requests > 1 => self
                .limits_of(round, lane)
                .note_too_large(weight, record.bytes),
            Obstacle::TooLarge => {
                *origin = None;
                let error = serde_json::json!({"message": "it is too large for a batch"});
                self.reject(round, index, vec![(0, error.to_string())])
                    .await?;
            }
            Obstacle::Unsupported => {
                tracing::warn!(
                    "{} cannot be used in batches, so its requests go by themselves, at the full price: {}",
                    record.endpoint,
                    fault.failure
                );
                self.batches.executor.stop_using_batches(&record.endpoint);
                (*origin, round.is_fruitful) = (None, true);
                round.lanes[lane].unsent.clear();
            }
            Obstacle::QueueFull(stated) => {
                let tokens = queued_before + record.input_tokens;
                self.limits_of(round, lane).note_queue_full(tokens, stated);
                round.lanes[lane].pace.wait(fault.retry_after);
                match record.requests {
                    1 => self.put_up_with(round, "cannot submit a batch", fault)?,
                    _ => tracing::info!(
                        "the queue has no room for that batch, so the next is smaller: {}",
                        fault.failure
                    ),
                }
            }
            Obstacle::Unclear | Obstacle::Failed | Obstacle::Busy => {
                round.lanes[lane].pace.wait(fault.retry_after);
                self.put_up_with(round, "cannot submit a batch", fault)?;
            }
            Obstacle::Missing | Obstacle::Fatal => {
                // The upload holds the user's prompts, so it should not wait for a resume to be deleted.
                Box::pin(self.follow(round, index)).await?;
                return Err(refused(fault));
            }
        }
        Ok(())
    }
}

fn queued_tokens(round: &Round, lane: usize) -> u64 {
    let flights = round.flights.iter().filter(|it| it.lane() == Some(lane));
    let queued = flights.filter(|it| it.record.is_outstanding());
    queued.map(|it| it.record.input_tokens).sum()
}
