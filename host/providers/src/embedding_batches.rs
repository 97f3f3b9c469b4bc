//! Puts the embedding calls of many rows into one request.
//!
//! A call becomes a *rider*. A few *carriers* each take as many waiting riders as fit, send them, and hand
//! out the vectors. A batch that fails is halved until the text at fault is alone.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, join, join_all};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};
use warpline_core::model::{EmbeddingReply, ModelReply, ModelRequest};
use warpline_core::{Failure, Random, Reason, Recovery};
use warpline_telemetry::{RuntimeCorrelationProvider, TaskTag};

use crate::executor::{Payload, Timed, stopping};
use crate::model::{BYTES_PER_TOKEN, Model};
use crate::usage::take_share;
use crate::{Appetite, ModelRequestExecutor, PreparedRequest};

/// The first batch is one that every server takes. The most is OpenAI's limit.
const FIRST_TEXTS: usize = 16;
const MOST_TEXTS: usize = 2048;
/// A third of OpenAI's limit, since some languages have three times the tokens that are estimated.
const MOST_TOKENS: u64 = 100_000;
/// A batch takes at most one part in so many of a rate limit on tokens.
const SHARE_OF_RATE: u64 = 10;
/// The most numbers in a reply, which then takes about 3 MB.
const MOST_NUMBERS: usize = 1 << 17;
/// The most calls that are kept at hand to fill batches.
const MOST_CALLS: u64 = 4096;
/// A batch that takes longer than this, or than a quarter of the `timeout`, is large enough.
const LONGEST_BATCH: Duration = Duration::from_secs(10);
/// The most full batches that must succeed before a size that has failed is tried again.
const MOST_SUCCESSES_OWED: u32 = 1024;
/// How long a new carrier waits for more riders.
const BOARDING: Duration = Duration::from_millis(10);

/// One alias's waiting calls, and what it has learned of the size of a batch.
#[derive(Default)]
pub(crate) struct EmbeddingBatches(Mutex<State>);

struct State {
    waiting: VecDeque<Rider>,
    carriers: u32,
    most_texts: usize,
    /// The full batches that must still succeed before `most_texts` doubles.
    successes_owed: u32,
    /// What `successes_owed` was last set to. It grows with each size that fails.
    caution: u32,
    /// The most texts that a batch has succeeded with.
    proven_texts: usize,
    /// The tokens that the provider's rate limit allows, by its headers.
    allowance: Option<u64>,
    /// The estimated tokens of the latest call.
    call_tokens: u64,
}

impl Default for State {
    fn default() -> Self {
        Self {
            waiting: VecDeque::new(),
            carriers: 0,
            most_texts: FIRST_TEXTS,
            successes_owed: 0,
            caution: 1,
            proven_texts: 0,
            allowance: None,
            call_tokens: 0,
        }
    }
}

struct Rider {
    request: PreparedRequest,
    task: Option<TaskTag>,
    arrival: oneshot::Sender<Arrival>,
}

struct Arrival {
    result: Result<ModelReply, Failure>,
    boarded: Instant,
    /// The request's events name this rider's task.
    was_first: bool,
}

impl Rider {
    fn texts(&self) -> &[String] {
        match &*self.request.request {
            ModelRequest::Embedding(texts) => texts,
            _ => &[],
        }
    }
}

impl EmbeddingBatches {
    /// Enough calls to fill two batches for each of the `limit` requests that may be in flight.
    pub(crate) fn appetite(&self, limit: u32) -> Appetite {
        let state = self.0.lock();
        Appetite {
            calls: (2 * u64::from(limit) * state.most_texts as u64).min(MOST_CALLS),
            call_bytes: state.call_tokens * BYTES_PER_TOKEN as u64,
        }
    }

    pub(crate) fn note_allowance(&self, tokens: u64) {
        self.0.lock().allowance = Some(tokens).filter(|&tokens| tokens > 0);
    }

    /// The riders of the next batch, and its size if it is full. Without any, the carrier has ended.
    fn board(&self, most_tokens: u64) -> Option<(Vec<Rider>, Option<usize>)> {
        let state = &mut *self.0.lock();
        let most_tokens = most_tokens.min(state.allowance.unwrap_or(u64::MAX) / SHARE_OF_RATE);
        let (mut riders, mut texts, mut tokens) = (Vec::new(), 0, 0);
        while let Some(rider) = state.waiting.pop_front() {
            if rider.arrival.is_closed() {
                continue;
            }
            texts += rider.texts().len();
            tokens += rider.request.tokens.input;
            if !riders.is_empty() && (texts > state.most_texts || tokens > most_tokens) {
                state.waiting.push_front(rider);
                break;
            }
            riders.push(rider);
        }
        state.carriers -= u32::from(riders.is_empty());
        (!riders.is_empty())
            .then_some((riders, Some(state.most_texts).filter(|&most| texts >= most)))
    }

    /// `full_size` is as [`board`](Self::board) gave it, and `slowness` is its time over the longest that is wanted.
    fn note_success(&self, reply: &EmbeddingReply, full_size: Option<usize>, slowness: f64) {
        let (state, texts) = (&mut *self.0.lock(), reply.embeddings.len());
        state.proven_texts = state.proven_texts.max(texts);
        match state.successes_owed {
            _ if slowness > 2.0 && texts > FIRST_TEXTS => {
                state.most_texts = state.most_texts.min(texts / 2)
            }
            _ if slowness > 1.0 || full_size != Some(state.most_texts) => {}
            0 => state.most_texts *= 2,
            _ => state.successes_owed -= 1,
        }
        let dimensions = reply.embeddings.first().map_or(1, Vec::len).max(1);
        state.most_texts = (state.most_texts).min((MOST_NUMBERS / dimensions).clamp(1, MOST_TEXTS));
    }

    /// Notes a batch that was too large. Unless that `is_certain`, a size that has worked before is kept.
    fn note_too_large(&self, model: &Model, texts: usize, is_certain: bool) {
        let state = &mut *self.0.lock();
        let most_texts = texts
            .div_ceil(2)
            .max(if is_certain { 0 } else { state.proven_texts });
        if most_texts < state.most_texts {
            state.caution = (state.caution * 4).min(MOST_SUCCESSES_OWED);
            (state.most_texts, state.successes_owed) = (most_texts, state.caution);
            tracing::info!(
                "model `{}` failed with {texts} texts in a request, so it gets up to {most_texts}",
                model.alias
            );
        }
    }
}

impl ModelRequestExecutor {
    pub(crate) async fn embed_in_a_batch(
        self: &Arc<Self>,
        request: &PreparedRequest,
    ) -> Result<ModelReply, Failure> {
        let (model, began) = (&request.model, Instant::now());
        let (arrival, arrived) = oneshot::channel();
        // One carrier more than may be in flight, so that a request is ready the moment that there is room.
        let most_carriers = self
            .pressure()
            .endpoint(request.endpoint())
            .limit
            .saturating_add(1);
        {
            let mut state = model.embedding_batches.0.lock();
            let task = RuntimeCorrelationProvider::current();
            state.waiting.push_back(Rider {
                request: request.clone(),
                task,
                arrival,
            });
            state.call_tokens = request.tokens.input;
            if state.carriers < most_carriers {
                state.carriers += 1;
                tokio::spawn(self.clone().carry(model.clone()));
            }
        }
        let Arrival {
            result,
            boarded,
            was_first,
        } = arrived.await.map_err(|_| stopping())?;
        let carried = if was_first {
            Duration::ZERO
        } else {
            boarded.elapsed()
        };
        self.telemetry.shared_request(boarded - began, carried);
        result
    }

    async fn carry(self: Arc<Self>, model: Arc<Model>) {
        // A batch is a small part of a stated rate, and of a budget, which requests in flight may overrun.
        let endpoint = &self.resolver().endpoints()[model.resolved.endpoint];
        let of_budget = (self.spending.budget.max_tokens)
            .map(|tokens| tokens / 20 / u64::from(endpoint.static_cap));
        let of_rate = endpoint
            .tokens_per_minute
            .map(|tokens| tokens / SHARE_OF_RATE);
        let most_tokens = of_budget
            .into_iter()
            .chain(of_rate)
            .fold(MOST_TOKENS, u64::min);
        sleep(BOARDING).await;
        while let Some((riders, full_size)) = model.embedding_batches.board(most_tokens) {
            self.deliver(&model, riders, Payload::Batch, full_size)
                .await;
        }
    }

    /// Gives each rider its result. Returns whether all of them got vectors.
    fn deliver<'a>(
        &'a self,
        model: &'a Arc<Model>,
        mut riders: Vec<Rider>,
        payload: Payload,
        full_size: Option<usize>,
    ) -> BoxFuture<'a, bool> {
        async move {
            let (boarded, texts) = (
                Instant::now(),
                riders.iter().map(|it| it.texts().len()).sum(),
            );
            let result = match self.send_together(model, &mut riders, payload).await {
                Err(failure) if riders.len() > 1 && failure.recovery != Recovery::StopRun => {
                    if failure.reason == Reason::Timeout {
                        model.embedding_batches.note_too_large(model, texts, true);
                    }
                    let second = riders.split_off(riders.len() / 2);
                    let [first, second] = [riders, second]
                        .map(|half| self.deliver(model, half, Payload::HalfOfBatch, None));
                    let are_good = join(first, second).await == (true, true);
                    if are_good {
                        model.embedding_batches.note_too_large(
                            model,
                            texts,
                            failure.reason == Reason::Rejected,
                        );
                    }
                    return are_good;
                }
                result => result,
            };
            let mut replies = result.map(|(reply, time)| {
                let ModelReply::Embedding(reply) = reply else {
                    return Vec::new().into_iter();
                };
                let longest = model
                    .timeout
                    .map_or(LONGEST_BATCH, |it| LONGEST_BATCH.min(it / 4));
                model.embedding_batches.note_success(
                    &reply,
                    full_size,
                    time.div_duration_f64(longest),
                );
                share_out(reply, &riders).into_iter()
            });
            for (position, rider) in riders.into_iter().enumerate() {
                let result = match &mut replies {
                    Ok(replies) => Ok(ModelReply::Embedding(replies.next().unwrap_or_default())),
                    Err(failure) => Err(failure.clone()),
                };
                // A rider that has gone needs nothing.
                let _ = rider.arrival.send(Arrival {
                    result,
                    boarded,
                    was_first: position == 0,
                });
            }
            replies.is_ok()
        }
        .boxed()
    }

    /// Sends the riders' texts as one request, which is cancelled if all of them go.
    async fn send_together(
        &self,
        model: &Arc<Model>,
        riders: &mut [Rider],
        payload: Payload,
    ) -> Result<Timed, Failure> {
        let (request, payload) = match &*riders {
            [alone] => (alone.request.clone(), Payload::OneCall),
            _ => {
                let texts = riders.iter().flat_map(Rider::texts).cloned().collect();
                let mut columns = BTreeMap::new();
                for (column, tokens) in riders.iter().flat_map(|it| &*it.request.columns) {
                    *columns.entry(column.clone()).or_default() += tokens;
                }
                let together = PreparedRequest {
                    columns: columns.into_iter().collect(),
                    ..model.prepare(ModelRequest::Embedding(texts), Random::new(0))?
                };
                (together, payload)
            }
        };
        let task = riders.first().and_then(|rider| rider.task);
        tokio::select! {
            biased;
            _ = join_all(riders.iter_mut().map(|rider| rider.arrival.closed())) => Err(stopping()),
            result = RuntimeCorrelationProvider::scope(task, self.send(&request, payload)) => result,
        }
    }
}

/// Each rider's vectors, and its part of the tokens by the size of its texts.
fn share_out(reply: EmbeddingReply, riders: &[Rider]) -> Vec<EmbeddingReply> {
    let size = |rider: &Rider| rider.request.tokens.input.max(1);
    let (mut vectors, mut usage) = (reply.embeddings.into_iter(), reply.usage);
    let mut size_left: u64 = riders.iter().map(size).sum();
    let share = |rider: &Rider| {
        let usage = (usage.as_mut()).map(|left| take_share(left, size(rider), size_left));
        size_left -= size(rider);
        EmbeddingReply {
            embeddings: vectors.by_ref().take(rider.texts().len()).collect(),
            usage,
        }
    };
    riders.iter().map(share).collect()
}
