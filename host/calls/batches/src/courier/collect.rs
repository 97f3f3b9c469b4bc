//! Bringing an ended batch's results into the journal and the outbox. Doing so twice changes nothing.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};
use std::sync::atomic::Ordering;

use warpline_core::Failure;
use warpline_core::storage::{IoContext, Result};
use warpline_journal::Recorded;
use warpline_providers::{
    BatchBody, BatchRoute, BatchState, Ending, Obstacle, Outcome, RemoteBatch,
};

use super::follow::Snag;
use super::{Courier, Round, title};
use crate::batches::Batches;
use crate::record::{Record, Ticket};

/// The largest reply that any route allows, with room for what surrounds it.
const MOST_LINE_BYTES: u64 = 257 << 20;
const BYTES_PER_COMMIT: usize = 4 << 20;

/// What a batch's results held.
#[derive(Default)]
struct Haul {
    /// Of any kind, also for requests that never ran.
    results: u64,
    /// The results with a good status, for which the provider bills.
    successes: u64,
    new_answers: u64,
    new_setbacks: u64,
}

/// Stores one batch's outcomes, a few megabytes at a time.
struct Intake<'a> {
    batches: &'a Batches,
    record: &'a Record,
    route: &'a BatchRoute,
    /// By position. Each is taken by its first result, so that one which is repeated does not count.
    tickets: Vec<Option<Ticket>>,
    waiting: Vec<(Ticket, Outcome)>,
    waiting_bytes: usize,
    haul: Haul,
}

impl Courier {
    pub(super) async fn collect(
        &self,
        round: &mut Round,
        index: usize,
        batch: &RemoteBatch,
    ) -> Result<(), Snag> {
        let (results, is_whole) = self.download(&round.flights[index].route, batch).await?;
        let haul = self
            .store(round, index, |intake| intake.read(results))
            .await?;
        let record = &round.flights[index].record;
        let is_completed = matches!(batch.state, BatchState::Ended(Ending::Completed));
        let has_nothing = is_completed && batch.finished + haul.results == 0;
        if haul.successes < batch.answered.min(record.requests) || has_nothing {
            let cause = format!(
                "the provider counts {} answers, and its results hold {}",
                batch.answered, haul.successes
            );
            return Err(Snag::of(Obstacle::Missing, cause));
        }
        if !is_whole && haul.results < batch.finished.min(record.requests) {
            return Err(Snag::of(
                Obstacle::Missing,
                "a file of its results is gone".into(),
            ));
        }
        let (state, answered) = (batch.state.describe(), haul.successes);
        tracing::info!("{} is {state}, with {answered} answered", title(record));
        Ok(())
    }

    /// Stores a rejection for each of these positions, given as an error's body.
    pub(super) async fn reject(
        &self,
        round: &mut Round,
        index: usize,
        errors: Vec<(usize, String)>,
    ) -> Result<(), Failure> {
        const BAD_REQUEST: u16 = 400;
        let add_all = move |intake: &mut Intake<'_>| {
            (errors.iter())
                .try_for_each(|(position, error)| intake.add(*position, BAD_REQUEST, error))
        };
        self.store(round, index, add_all).await.map(drop)
    }

    /// All the results of an ended batch, in a temporary file. It says whether none of them was gone.
    pub(super) async fn download(
        &self,
        route: &BatchRoute,
        batch: &RemoteBatch,
    ) -> Result<(File, bool), Snag> {
        const ACTION: &str = "keep a batch's results in";
        let folder = self.batches.outbox.folder();
        let mut file = tempfile::tempfile_in(folder).cannot(ACTION, folder)?;
        let mut is_whole = true;
        for results in &batch.results {
            match route.download(results, &mut file).await {
                Err(fault) if fault.obstacle == Obstacle::Missing => is_whole = false,
                downloaded => downloaded?.cannot(ACTION, folder)?,
            }
        }
        file.rewind().cannot(ACTION, folder)?;
        Ok((file, is_whole))
    }

    /// Returns once all that `fill` has added would survive a power cut.
    async fn store(
        &self,
        round: &mut Round,
        index: usize,
        fill: impl FnOnce(&mut Intake<'_>) -> Result<()> + Send + 'static,
    ) -> Result<Haul, Failure> {
        let flight = &round.flights[index];
        let (record, route) = (flight.record.clone(), flight.route.clone());
        let haul = self.blocking(move |batches| {
            let mut intake = Intake {
                tickets: batches
                    .outbox
                    .tickets(&record)?
                    .into_iter()
                    .map(Some)
                    .collect(),
                batches,
                record: &record,
                route: &route,
                waiting: Vec::new(),
                waiting_bytes: 0,
                haul: Haul::default(),
            };
            fill(&mut intake)?;
            intake.commit()?;
            batches.journal.sync().map(|()| intake.haul)
        });
        let haul = haul.await?;
        round.new_answers += haul.new_answers;
        round.is_fruitful |= haul.new_answers + haul.new_setbacks > 0;
        Ok(haul)
    }
}

impl Intake<'_> {
    fn read(&mut self, results: File) -> Result<()> {
        let (mut lines, mut line) = (BufReader::with_capacity(1 << 16, results), Vec::new());
        loop {
            line.clear();
            let read = (&mut lines)
                .take(MOST_LINE_BYTES)
                .read_until(b'\n', &mut line);
            if read.cannot("read a batch's results in", self.batches.outbox.folder())? == 0 {
                return Ok(());
            }
            if let Some((id, reply)) = BatchRoute::read_line(&line)
                && let Some(position) = BatchBody::position(&self.record.name, &id)
            {
                self.haul.results += 1;
                reply.map_or(Ok(()), |(status, body)| self.add(position, status, body))?;
            }
        }
    }

    fn add(&mut self, position: usize, status: u16, body: &str) -> Result<()> {
        let Some(ticket) = self.tickets.get_mut(position).and_then(Option::take) else {
            return Ok(());
        };
        self.haul.successes += u64::from((200..300).contains(&status));
        let outcome = self.route.read_reply(&ticket.sent, status, body);
        self.waiting.push((ticket, outcome));
        self.waiting_bytes += body.len();
        match self.waiting_bytes < BYTES_PER_COMMIT {
            true => Ok(()),
            false => self.commit(),
        }
    }

    fn commit(&mut self) -> Result<()> {
        let Batches {
            journal,
            outbox,
            executor,
            has_setbacks,
            ..
        } = self.batches;
        let (mut answers, mut setbacks) = (Vec::new(), Vec::new());
        for (Ticket { call, .. }, outcome) in &self.waiting {
            match &outcome.result {
                Ok(reply) => answers.push((call.clone(), reply.to_bytes())),
                Err(setback) => setbacks.push((call, setback)),
            }
        }
        has_setbacks.fetch_or(!setbacks.is_empty(), Ordering::Release);
        let mut new_answers = journal.add_new(answers)?.into_iter();
        let mut new_setbacks = outbox
            .add_setbacks(&self.record.name, &setbacks)?
            .into_iter();
        for (ticket, outcome) in self.waiting.drain(..) {
            let (is_new, count) = match outcome.result {
                Ok(_) => (new_answers.next(), &mut self.haul.new_answers),
                Err(_) => (new_setbacks.next(), &mut self.haul.new_setbacks),
            };
            if is_new == Some(true) {
                *count += 1;
                executor.count_outcome(ticket.payer(&self.record.endpoint), &ticket.sent, &outcome);
            }
        }
        self.waiting_bytes = 0;
        Ok(())
    }
}
