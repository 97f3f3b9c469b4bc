//! A task's calls to the outside: the journal first, and only then a request.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::{FutureExt, future};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::OnceCell;
use tokio_util::task::AbortOnDropHandle;
use warpline_core::model::{ModelReply, ModelRequest};
use warpline_core::{
    BoxFuture, CallKey, CallSite, Failure, Outside, Placement, Random, Reason, Recovery, RowId,
};
use warpline_providers::{ModelRequestExecutor, PreparedRequest, ServiceTraffic};
use warpline_store::{Journal, Recalled, StoreError};
use warpline_telemetry::{RuntimeCorrelationProvider, TaskTag};

use crate::redraws::Redraws;
use crate::replay::{CutOff, Replays};

/// What every call of a run goes through.
pub(crate) struct Gateway {
    pub(crate) executor: Arc<ModelRequestExecutor>,
    pub(crate) journal: Option<Journal>,
    pub(crate) io: Handle,
    /// Whether the run draws a new row for each one that it drops.
    pub(crate) replace_dropped: bool,
    /// How many answers have come, as a sign of life.
    pub(crate) answers: AtomicU64,
}

/// What is known of one row group's calls. Those of earlier runs are read when its first call is made.
pub(crate) struct GroupHistory {
    rows: Range<u64>,
    recalled: OnceCell<Option<Recalled>>,
    redraws: Redraws,
}

impl GroupHistory {
    pub(crate) fn new(rows: Range<u64>) -> Self {
        Self {
            rows,
            recalled: OnceCell::new(),
            redraws: Redraws::default(),
        }
    }

    async fn recalled(&self, journal: Option<&Journal>) -> Result<Option<&Recalled>, Failure> {
        let read = || async {
            let (Some(journal), rows) = (journal.cloned(), self.rows.clone()) else {
                return Ok(None);
            };
            let recalled = tokio::task::spawn_blocking(move || journal.recall(rows))
                .await
                .map_err(internal)?;
            recalled.map(Some).map_err(storage_failure)
        };
        Ok(self.recalled.get_or_try_init(read).await?.as_ref())
    }
}

/// How a task's calls ended in this run. They outlive it when a cell is deferred.
#[derive(Default)]
pub(crate) struct Answers(Mutex<FxHashMap<RowId, CellCalls>>);

#[derive(Default)]
struct CellCalls {
    answered: FxHashMap<CallKey, Vec<u8>>,
    failed: FxHashSet<CallKey>,
    /// The ordinal and endpoint of the latest model reply that this run paid for.
    last_paid: Option<(u32, usize)>,
}

pub(crate) struct TaskCalls {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) history: Arc<GroupHistory>,
    pub(crate) answers: Arc<Answers>,
    pub(crate) column: Arc<str>,
    /// How often these cells have asked afresh in this run.
    pub(crate) retries: u32,
    pub(crate) placement: Placement,
    pub(crate) tag: TaskTag,
    pub(crate) pending: PendingCalls,
    pub(crate) services: Arc<ServiceTraffic>,
    pub(crate) replays: Replays,
}

/// Each call that is under way holds a clone of its kind's token, so dropping it is counted too.
#[derive(Default)]
pub(crate) struct PendingCalls {
    models: Arc<()>,
    others: Arc<()>,
}

impl TaskCalls {
    pub(crate) fn waits_only_for_models(&self) -> bool {
        Arc::strong_count(&self.pending.models) > 1 && !self.waits_for_a_service()
    }

    /// Whether a call to something other than a model is under way.
    pub(crate) fn waits_for_a_service(&self) -> bool {
        Arc::strong_count(&self.pending.others) > 1
    }

    /// Makes the next run ask again, rather than replay the answers on which the cell failed.
    pub(crate) fn retire_attempt(&self, row: RowId) {
        if let Some(journal) = &self.gateway.journal
            && let Some(calls) = self.answers.0.lock().get(&row)
            && !calls.answered.is_empty()
        {
            let recalled = self.history.recalled.get().and_then(Option::as_ref);
            journal.record_failure(
                row,
                self.column.clone(),
                self.open_attempt(recalled, row).saturating_add(1),
            );
        }
    }

    /// Makes later runs drop this draw as well, so that its replacement keeps the place.
    pub(crate) fn record_replaced(&self, row: RowId, failure: &Failure) {
        if let Some(journal) = &self.gateway.journal
            && let Some(calls) = self.answers.0.lock().get(&row)
        {
            for key in &calls.failed {
                journal.record_replaced(key.clone(), failure);
            }
        }
    }

    fn open_attempt(&self, recalled: Option<&Recalled>, row: RowId) -> u32 {
        recalled
            .map_or(0, |recalled| recalled.first_attempt(row, &self.column))
            .saturating_add(self.retries)
    }

    /// `prepare` gets the attempt, and gives the request's hash, any former one, and the future that would pay for it.
    /// `question` is what [`Redraws`] knows the request by, where that is not its hash.
    async fn answer<T, F>(
        &self,
        site: CallSite,
        question: Option<u128>,
        prepare: impl FnOnce(u32) -> Result<(u128, Option<u128>, F), Failure>,
    ) -> Result<T, Failure>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, Failure>>,
    {
        let (row, journal) = (site.row, self.gateway.journal.as_ref());
        let recalled = self.history.recalled(journal).await?;
        let open = self.open_attempt(recalled, row);
        // A cell that is asking afresh has been through its closed attempts.
        let closed = (self.retries == 0)
            .then(|| self.replays.closed_attempt(row, open))
            .flatten();
        let attempt = closed.unwrap_or(open);
        let (request_hash, former_hash, fetch) = prepare(attempt)?;
        let key = CallKey {
            row,
            column: self.column.clone(),
            attempt,
            ordinal: site.ordinal,
            request_hash,
        };

        let of_this_run =
            (self.answers.0.lock().get(&row)).and_then(|calls| calls.answered.get(&key).cloned());
        let former = former_hash.map(|request_hash| CallKey {
            request_hash,
            ..key.clone()
        });
        let keys = || std::iter::once(&key).chain(&former);
        let known = of_this_run
            .or_else(|| keys().find_map(|key| Some(recalled?.answer(key)?.into_owned())));
        let (answer, bytes) = if let Some(known) = known.and_then(decoded) {
            known
        } else if self.gateway.replace_dropped
            && let Some(failure) = keys().find_map(|key| recalled?.replaced_after(key))
        {
            return Err(self.replays.cut_off(row, CutOff::Replaced(failure)));
        } else if closed.is_some() {
            return Err(self.replays.cut_off(row, CutOff::Unanswered));
        } else {
            let question = CallKey {
                request_hash: question.unwrap_or(request_hash),
                ..key.clone()
            };
            let asked = self.ask(&key, &question, fetch).await;
            asked.inspect_err(|failure| self.note_failure(&key, &question, failure))?
        };
        if closed.is_none() {
            let mut answers = self.answers.0.lock();
            answers.entry(row).or_default().answered.insert(key, bytes);
        }
        self.gateway.answers.fetch_add(1, Ordering::Relaxed);
        Ok(answer)
    }

    /// Gets an answer that the journal lacks, and records it.
    async fn ask<T: Serialize + DeserializeOwned>(
        &self,
        key: &CallKey,
        question: &CallKey,
        fetch: impl Future<Output = Result<T, Failure>>,
    ) -> Result<(T, Vec<u8>), Failure> {
        let redraws = &self.history.redraws;
        let foreseen = redraws.foresee(question)?.and_then(decoded);
        let (answer, bytes) = match foreseen {
            Some(foreseen) => foreseen,
            None => {
                let answer = fetch.await?;
                let bytes = serde_json::to_vec(&answer).map_err(internal)?;
                (answer, bytes)
            }
        };
        redraws.note_answer(question, &bytes);
        if let Some(journal) = &self.gateway.journal {
            journal.record(key.clone(), bytes.clone());
        }
        Ok((answer, bytes))
    }

    fn note_failure(&self, key: &CallKey, question: &CallKey, failure: &Failure) {
        if self.gateway.replace_dropped {
            self.history.redraws.note_failure(question, failure);
            let mut answers = self.answers.0.lock();
            answers
                .entry(key.row)
                .or_default()
                .failed
                .insert(key.clone());
        }
    }

    /// A task that computes must not keep a reply, and its lease, waiting for a turn on its thread.
    fn on_io<T: Send + 'static>(
        &self,
        call: impl Future<Output = Result<T, Failure>> + Send + 'static,
    ) -> BoxFuture<'static, Result<T, Failure>> {
        if self.placement == Placement::Io {
            return call.boxed();
        }
        let (io, call) = (
            self.gateway.io.clone(),
            RuntimeCorrelationProvider::scope(self.tag, call),
        );
        future::lazy(move |_| AbortOnDropHandle::new(io.spawn(call)))
            .flatten()
            .map(|joined| joined.map_err(internal)?)
            .boxed()
    }
}

impl Outside for TaskCalls {
    fn model(
        self: Arc<Self>,
        site: CallSite,
        alias: &str,
        request: ModelRequest,
    ) -> BoxFuture<'static, Result<ModelReply, Failure>> {
        let (calls, alias) = (self.clone(), alias.to_owned());
        self.on_io(async move {
            let _pending = calls.pending.models.clone();
            let executor = &calls.gateway.executor;
            let hash = |prepared: &PreparedRequest, hash| {
                let endpoint = &executor.resolver().endpoints()[prepared.endpoint()];
                endpoint.key.request_hash(hash)
            };
            // Another draw's temperature does not make a refused request a new one.
            let question = (calls.gateway.replace_dropped)
                .then(|| executor.prepare(&alias, request.clone(), Random::new(0)))
                .transpose()?
                .map(|prepared| hash(&prepared, prepared.hash()));
            let answers = &calls.answers;
            let prepare = |attempt| {
                let prepared = executor.prepare(&alias, request, site.random(attempt))?;
                let own = hash(&prepared, prepared.hash());
                let former = prepared.former_hash().map(|former| hash(&prepared, former));
                let fetch = async move {
                    let reply = Box::pin(executor.execute(&prepared)).await?;
                    let paid = Some((site.ordinal, prepared.endpoint()));
                    answers.0.lock().entry(site.row).or_default().last_paid = paid;
                    Ok(reply)
                };
                Ok((own, former, fetch))
            };
            calls.answer(site, question, prepare).await
        })
    }

    fn journalled(
        self: Arc<Self>,
        site: CallSite,
        request_hash: u128,
        fetch: BoxFuture<'static, Result<Value, Failure>>,
    ) -> BoxFuture<'static, Result<Value, Failure>> {
        let calls = self.clone();
        self.on_io(async move {
            let _pending = calls.pending.others.clone();
            let fetch = calls.services.clone().watch(fetch);
            calls
                .answer(site, None, |_| Ok((request_hash, None, fetch)))
                .await
        })
    }

    fn note_wrong_form(&self, site: CallSite) {
        let paid =
            (self.answers.0.lock().get_mut(&site.row)).and_then(|calls| calls.last_paid.take());
        if let Some((_, endpoint)) = paid.filter(|(ordinal, _)| *ordinal == site.ordinal) {
            self.gateway.executor.count_wrong_form(endpoint);
        }
    }
}

fn decoded<T: DeserializeOwned>(bytes: Vec<u8>) -> Option<(T, Vec<u8>)> {
    Some((serde_json::from_slice(&bytes).ok()?, bytes))
}

pub(crate) fn storage_failure(error: StoreError) -> Failure {
    Failure::new(Reason::Storage, error.to_string()).recover_by(Recovery::StopRun)
}

pub(crate) fn internal(error: impl std::fmt::Display) -> Failure {
    Failure::new(Reason::Internal, error.to_string())
}
