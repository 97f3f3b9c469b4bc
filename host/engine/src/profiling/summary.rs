//! Asking a model to summarise one score, unless the journal has its answer.

use std::sync::Arc;
use std::time::Duration;

use warpline_core::model::{ChatReply, ChatRequest, Message, ModelReply, ModelRequest};
use warpline_core::storage::StoreError;
use warpline_core::{CallKey, Failure, Random, Reason, RowKey};
use warpline_gateway::{blocking, internal};
use warpline_journal::{History, Journal, Recorded};
use warpline_plan::{Plan, Rubric};
use warpline_providers::ModelRequestExecutor;
use warpline_store::{Dataset, SUMMARY_COLUMN, ScoreProfile};

use crate::outcome::Stop;
use crate::scheduler;
use crate::threads::off_thread;

/// Any change to its words makes every stored dataset pay for its summaries again.
pub(super) fn prompt(column: &str, rubric: &Rubric, score: &ScoreProfile) -> String {
    let scale = (rubric.options.iter()).map(|(score, meaning)| format!("- {score}: {meaning}\n"));
    let counts = (score.counts.iter()).map(|(score, rows)| format!("- {score}: {rows}\n"));
    let sample = (score.sample.iter()).map(|it| format!("- [{}] {}\n", it.score, it.reasoning));
    format!(
        "Summarise how the rows of a dataset fared with the judge `{column}` on the criterion `{}`: {}\n\n\
         The scale:\n{}\n\
         How many rows got each score:\n{}\n\
         The judge's reasons for some of the rows, each after its score:\n{}\n\
         Tell the dataset's author what the judge liked, what it faulted, and how common each was. \
         Answer with one plain paragraph of at most 70 words, and nothing else.",
        rubric.name,
        rubric.description,
        String::from_iter(scale),
        String::from_iter(counts),
        String::from_iter(sample),
    )
}

pub(super) struct Summariser<'a> {
    executor: &'a Arc<ModelRequestExecutor>,
    journal: Journal,
    history: History,
    seed: u64,
    no_progress_timeout: Duration,
}

impl<'a> Summariser<'a> {
    pub(super) async fn new(
        plan: &Plan,
        dataset: &Dataset,
        executor: &'a Arc<ModelRequestExecutor>,
    ) -> Result<Self, StoreError> {
        let journal = dataset.journal();
        Ok(Self {
            executor,
            history: off_thread(move || journal.history(&[RowKey::first_draw(0)])).await?,
            journal: dataset.journal(),
            seed: dataset.run_info().seed,
            no_progress_timeout: scheduler::no_progress_timeout(plan),
        })
    }

    /// Only a reply that holds a summary is recorded, so that a resume asks again after any other.
    pub(super) async fn ask(&self, alias: &str, prompt: String) -> Result<String, Failure> {
        let messages = vec![Message::user(prompt)];
        let requested_tags = Message::requested_tags(&messages);
        let text_of = |reply| match reply {
            ModelReply::Chat(reply) => ChatReply {
                requested_tags,
                ..reply
            }
            .text()
            .map(str::to_owned),
            _ => Err(internal("the answer is of another kind than the request")),
        };
        let request = ModelRequest::Chat(ChatRequest {
            messages,
            ..ChatRequest::default()
        });
        let request = (self.executor).prepare(alias, request, Random::new(self.seed.into()))?;
        let endpoint = &self.executor.resolver().endpoints()[request.endpoint()].key;
        let key = CallKey {
            row: RowKey::first_draw(0),
            column: SUMMARY_COLUMN.into(),
            attempt: 0,
            ordinal: 0,
            request_hash: endpoint.request_hash(request.hash()),
        };
        if let Some(stored) = self.history.answer(&key).cloned() {
            let journal = self.journal.clone();
            let bytes = blocking(move || journal.load(stored).map_err(Failure::from)).await?;
            if let Some(reply) = ModelReply::from_bytes(&bytes) {
                return text_of(reply);
            }
        }
        let reply = tokio::select! {
            biased;
            reply = Box::pin(self.executor.execute(&request)) => reply?,
            failure = self.stall(alias) => return Err(failure),
        };
        let (bytes, journal) = (reply.to_bytes(), self.journal.clone());
        let text = text_of(reply)?;
        journal.record(key, bytes);
        blocking(move || journal.flush().map_err(Failure::from)).await?;
        Ok(text)
    }

    /// Resolves once no answer, or piece of one, has come for too long. A request by itself would wait
    /// out an outage of any length.
    async fn stall(&self, alias: &str) -> Failure {
        let signs_of_life = || {
            let replies = self.executor.usage().into_iter().map(|used| used.replies);
            replies.sum::<u64>() + self.executor.pieces()
        };
        let mut before = None;
        while before.replace(signs_of_life()) != before {
            tokio::time::sleep(self.no_progress_timeout).await;
        }
        let stop = Stop::NoProgress {
            waited: self.no_progress_timeout,
            waited_for: format!("the model `{alias}`"),
        };
        Failure::new(Reason::Timeout, stop.to_string())
    }
}
