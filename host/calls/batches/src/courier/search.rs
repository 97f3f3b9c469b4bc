//! Finding a batch that was offered, where the reply never came. Neither protocol has a key that
//! would make offering it again harmless.

use std::io::{BufRead, BufReader};

use tokio::time::Instant;
use warpline_core::storage::IoContext;
use warpline_providers::{BatchBody, BatchFault, BatchRoute, BatchState, Obstacle, RemoteBatch};

use super::follow::{Flight, Snag};
use super::{Courier, Errand, Round, title};
use crate::record::{Newest, Stage};

/// The most that OpenAI lists at once.
const PAGE: u32 = 100;

impl Courier {
    pub(super) async fn search(
        &self,
        round: &mut Round,
        index: usize,
        file: Option<String>,
        newest: Option<Newest>,
    ) -> Result<(), Snag> {
        let known = Vec::from_iter(
            round
                .flights
                .iter()
                .filter_map(|it| Some(it.record.id()?.to_owned())),
        );
        let flight = &mut round.flights[index];
        let is_overdue =
            flight.doubted_until <= Instant::now() && flight.route.account == flight.record.account;
        let mut candidates = flight.candidates(&file, &newest, &known).await?;
        if let Some(file_id) = file
            .as_ref()
            .filter(|_| is_overdue && candidates.is_empty())
        {
            // Without its file, a request that is still on its way starts nothing.
            flight.route.delete(file_id).await?;
            candidates = flight.candidates(&file, &newest, &known).await?;
        }
        flight.seen = None;
        for batch in candidates {
            if flight.route.keeps_names() || self.has_own_results(flight, &batch).await? {
                self.accept(flight, file, batch).await?;
                tracing::info!("found {} at the provider", title(&flight.record));
                return Ok(());
            } else if matches!(batch.state, BatchState::Ended(_)) {
                flight.ruled_out.insert(batch.id);
            } else {
                flight.seen = Some(batch);
            }
        }
        match &flight.seen {
            None if flight.route.account != flight.record.account => {
                let cause =
                    "it is not in the provider's list, whose address or key has changed since"
                        .into();
                return Err(Snag::of(Obstacle::Missing, cause));
            }
            None if is_overdue => {
                self.advance(
                    flight,
                    Stage::Closed {
                        leftovers: Vec::new(),
                    },
                )
                .await?
            }
            Some(batch) if round.errand != Errand::Finish => {
                let cause = format!(
                    "it is probably {}, but only that batch's results can show it, so it is not cancelled. \
                     Cancel it at the provider if it is yours, and run this again",
                    warpline_text::excerpt(&batch.id, 80)
                );
                return Err(Snag::of(Obstacle::Fatal, cause));
            }
            _ => flight.pace.wait(None),
        }
        Ok(())
    }

    /// False while the batch has not ended.
    async fn has_own_results(&self, flight: &Flight, batch: &RemoteBatch) -> Result<bool, Snag> {
        if !matches!(batch.state, BatchState::Ended(_)) {
            return Ok(false);
        }
        let (results, name) = (
            self.download(&flight.route, batch).await?.0,
            flight.record.name.clone(),
        );
        let has_own_id = move |batches: &crate::Batches| {
            let mut first = Vec::new();
            let read = BufReader::new(results).read_until(b'\n', &mut first);
            read.cannot("read a batch's results in", batches.outbox.folder())?;
            Ok(BatchRoute::read_line(&first)
                .is_some_and(|(id, _)| BatchBody::position(&name, &id).is_some()))
        };
        Ok(self.blocking(has_own_id).await?)
    }
}

impl Flight {
    /// The listed batches that may be this one. Where a batch keeps its name, one of them surely is.
    async fn candidates(
        &self,
        file: &Option<String>,
        newest: &Option<Newest>,
        known: &[String],
    ) -> Result<Vec<RemoteBatch>, BatchFault> {
        let is_older = |batch: &RemoteBatch| {
            newest
                .as_ref()
                .is_some_and(|it| batch.created_at < it.created_at)
        };
        let may_be_own = |batch: &RemoteBatch| match self.route.keeps_names() {
            true => batch.name.as_ref() == Some(&self.record.name) || batch.input_file == *file,
            false => {
                batch.requests == self.record.requests
                    && !is_older(batch)
                    && newest.as_ref().is_none_or(|it| it.id != batch.id)
                    && !known.contains(&batch.id)
                    && !self.ruled_out.contains(&batch.id)
            }
        };
        let (mut candidates, mut after) = (Vec::new(), None);
        loop {
            let (page, has_more) = self.route.list(after.as_deref(), PAGE).await?;
            let last = page.last().filter(|last| has_more && !is_older(last));
            let next = last
                .map(|last| last.id.clone())
                .filter(|id| Some(id) != after.as_ref());
            candidates.extend(page.into_iter().filter(may_be_own));
            if next.is_none() {
                return Ok(candidates);
            }
            after = next;
        }
    }
}
