//! One task's calls.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use futures::{FutureExt, future};
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;
use warpline_core::model::{ModelReply, ModelRequest, Usage};
use warpline_core::{
    BoxFuture, CallGateway, CallKey, CallSite, CellResult, Failure, Placement, Random, Reason,
    Recovery, RowKey,
};
use warpline_journal::{History, Journal, Recorded, StoredAnswer};
use warpline_providers::{PreparedRequest, ServiceTraffic};
use warpline_telemetry::{RuntimeCorrelationProvider, TaskTag};

use crate::cell_log::CellLog;
use crate::replay::{Awaited, Conclusion, CutOff, Replays};
use crate::run::{RunCalls, TableCalls, blocking, internal};

/// A request of this size is encoded off the I/O thread.
const LARGE_REQUEST_BYTES: usize = 64 << 10;

pub struct TaskSpec {
    pub run: Arc<RunCalls>,
    pub table: Arc<TableCalls>,
    pub log: Arc<CellLog>,
    pub column: Arc<str>,
    /// How often these cells have asked afresh in this run.
    pub retries: u32,
    pub placement: Placement,
    pub tag: TaskTag,
    pub services: Arc<ServiceTraffic>,
    /// The cells are made together, and one of them makes the calls for all.
    pub shares_calls: bool,
    /// Whether the column declares a model, and so may have answers.
    pub calls_model: bool,
}

pub struct TaskCalls {
    pub spec: TaskSpec,
    /// Each call that is under way holds a clone of its kind's token, so dropping it is counted too.
    model_calls: Arc<()>,
    service_calls: Arc<()>,
    pub(crate) replays: Replays,
    /// Its generator keeps its results in the journal, since it may not give the same ones again.
    pub(crate) is_remembered: AtomicBool,
    /// The row that makes the shared calls, once it has made one.
    shared_caller: OnceLock<RowKey>,
}

/// The attempt that a cell's calls belong to.
#[derive(Clone, Copy)]
struct Attempt {
    number: u32,
    /// An earlier run closed it, so it is replayed from the journal alone.
    is_closed: bool,
}

/// Where an answer came from, as far as that matters to the run's costs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    /// An earlier run paid for it, and this one uses it for the first time.
    EarlierRun,
    ThisRun,
}

/// What a request is known by.
struct Identity {
    hash: u128,
    /// The hash under which an earlier release stored it, where that differs.
    former_hash: Option<u128>,
    /// What [`Redraws`](crate::redraws::Redraws) knows it by.
    hash_in_any_draw: u128,
}

impl TaskCalls {
    pub fn new(spec: TaskSpec) -> Self {
        Self {
            spec,
            model_calls: Arc::default(),
            service_calls: Arc::default(),
            replays: Replays::default(),
            is_remembered: false.into(),
            shared_caller: OnceLock::new(),
        }
    }

    pub fn waits_for_a_model(&self) -> bool {
        Arc::strong_count(&self.model_calls) > 1
    }

    pub fn waits_only_for_models(&self) -> bool {
        self.waits_for_a_model() && !self.waits_for_a_service()
    }

    /// Whether a call to something other than a model is under way.
    pub fn waits_for_a_service(&self) -> bool {
        Arc::strong_count(&self.service_calls) > 1
    }

    /// What becomes of a cell whose generator gave `result`.
    pub fn conclude(&self, row: RowKey, result: CellResult) -> Conclusion {
        self.replays.conclude(self.caller(row), result)
    }

    /// The tokens of a cell's model calls, if their providers gave any.
    pub fn usage(&self, row: RowKey) -> Option<Usage> {
        let log = self.spec.log.0.lock();
        let each = log.get(&row)?.usage.values().copied();
        each.reduce(|sum, usage| Usage {
            input_tokens: sum.input_tokens.saturating_add(usage.input_tokens),
            output_tokens: sum.output_tokens.saturating_add(usage.output_tokens),
            ..Usage::default()
        })
    }

    /// Why the last reply that a cell threw away was of no use.
    pub fn unusable_reply(&self, row: RowKey) -> Option<Failure> {
        self.spec.log.0.lock().get(&row)?.unusable.clone()
    }

    /// Notes that a cell has failed for good, and says whether that is news to this run.
    pub fn is_new_failure(&self, row: RowKey, failure: &Failure) -> bool {
        let TaskSpec { run, column, .. } = &self.spec;
        let known = || failure.clone().recover_by(Recovery::GiveUp);
        !run.may_park()
            || (run
                .failed_cells
                .lock()
                .insert((row, column.clone()), known()))
            .is_none()
    }

    /// Tells later runs of a new failure.
    ///
    /// If its draw `is_replaced`, they drop the draw too, so that the replacement keeps its place.
    /// Otherwise they ask again, and do not replay the answers on which the cell failed.
    pub fn record_failure(&self, row: RowKey, failure: &Failure, is_replaced: bool) {
        let TaskSpec { run, column, .. } = &self.spec;
        let (row, mut log) = (self.caller(row), self.spec.log.0.lock());
        let (Some(journal), Some(calls)) = (&run.journal, log.get_mut(&row)) else {
            return;
        };
        // After a call that gave out, the answers before it are still good.
        let gave_out = matches!(failure.recovery, Recovery::GiveUp | Recovery::Defer);
        if is_replaced {
            (calls.failed.iter()).for_each(|key| journal.record_replaced(key.clone(), failure));
        } else if let Some(history) = self.spec.table.history.get()
            && !gave_out
            && !std::mem::take(&mut calls.answered).is_empty()
        {
            journal.record_failure(
                row,
                column.clone(),
                self.open_attempt(history, row).saturating_add(1),
            );
        }
    }

    /// The row under which a cell's calls are stored.
    fn caller(&self, row: RowKey) -> RowKey {
        self.shared_caller.get().copied().unwrap_or(row)
    }

    fn key(&self, site: CallSite, attempt: Attempt, request_hash: u128) -> CallKey {
        CallKey {
            row: site.row,
            column: self.spec.column.clone(),
            attempt: attempt.number,
            ordinal: site.ordinal,
            request_hash,
        }
    }

    fn memo_key(&self, row: RowKey, request_hash: u128) -> CallKey {
        CallKey {
            row,
            column: self.spec.column.clone(),
            attempt: 0,
            ordinal: u32::MAX,
            request_hash,
        }
    }

    fn journal(&self) -> Option<&Journal> {
        self.spec.run.journal.as_ref()
    }

    fn open_attempt(&self, history: &History, row: RowKey) -> u32 {
        (history.first_attempt(row, &self.spec.column)).saturating_add(self.spec.retries)
    }

    async fn attempt(&self, row: RowKey) -> Result<(&History, Attempt), Failure> {
        let TaskSpec {
            run,
            column,
            retries,
            ..
        } = &self.spec;
        if self.spec.shares_calls {
            self.shared_caller.get_or_init(|| row);
        }
        let failed_before = run.failed_cells.lock().get(&(row, column.clone())).cloned();
        if let Some(failure) = failed_before {
            return Err(self.replays.cut_off(row, CutOff::Failed(failure)));
        }
        let history = self.spec.table.history(self.journal()).await?;
        let open = self.open_attempt(history, row);
        // A cell that is asking afresh has been through its closed attempts.
        let closed = (*retries == 0)
            .then(|| self.replays.closed_attempt(row, open))
            .flatten();
        let attempt = Attempt {
            number: closed.unwrap_or(open),
            is_closed: closed.is_some(),
        };
        Ok((history, attempt))
    }

    /// The answer that this run or the journal has, or else that of `fetch`.
    async fn answer<T: Recorded + Send + 'static>(
        &self,
        site: CallSite,
        (history, attempt): (&History, Attempt),
        identity: Identity,
        fetch: impl Future<Output = Result<T, Failure>>,
    ) -> Result<(T, Source), Failure> {
        let (row, mut source) = (site.row, Source::ThisRun);
        let key_for = |request_hash| self.key(site, attempt, request_hash);
        let hashes = || [identity.hash].into_iter().chain(identity.former_hash);
        let key = key_for(identity.hash);

        let of_this_run =
            (self.spec.log.0.lock().get(&row)).and_then(|calls| calls.answered.get(&key).cloned());
        let stored = || hashes().find_map(|hash| history.answer(&key_for(hash)).cloned());
        let known = match (of_this_run, self.journal().cloned().zip(stored())) {
            (Some(bytes), _) => decoded(bytes),
            (None, Some((journal, stored))) => {
                if journal.is_newly_reused(&stored) {
                    source = Source::EarlierRun;
                }
                load(journal, stored, decoded).await?
            }
            (None, None) => None,
        };
        let (answer, bytes) = if let Some(known) = known {
            known
        } else if self.spec.run.replaces_dropped
            && let Some(failure) = hashes().find_map(|hash| history.replaced_after(&key_for(hash)))
        {
            return Err(self.replays.cut_off(row, CutOff::Failed(failure)));
        } else if attempt.is_closed {
            return Err(self.replays.cut_off(row, CutOff::Unanswered));
        } else if self.claim_spare(&key, hashes()).await? {
            return Err(self.replays.cut_off(row, CutOff::Parked(Awaited::Claim)));
        } else {
            let question = key_for(identity.hash_in_any_draw);
            let asked = self.ask(&key, &question, fetch).await;
            source = Source::ThisRun;
            asked.inspect_err(|failure| self.note_failure(&key, &question, failure))?
        };
        if !attempt.is_closed {
            let mut log = self.spec.log.0.lock();
            log.entry(row).or_default().answered.insert(key, bytes);
        }
        self.spec.run.answers.fetch_add(1, Ordering::Relaxed);
        Ok((answer, source))
    }

    /// Whether an edit may have moved this request here from a row that has its answer.
    async fn claim_spare(
        &self,
        key: &CallKey,
        hashes: impl Iterator<Item = u128>,
    ) -> Result<bool, Failure> {
        let Some(journal) = self
            .journal()
            .filter(|journal| journal.moves_answers())
            .cloned()
        else {
            return Ok(false);
        };
        let (key, retries, hashes) = (key.clone(), self.spec.retries, Vec::from_iter(hashes));
        blocking(move || journal.claim(&key, retries, &hashes).map_err(Failure::from)).await
    }

    /// Gets an answer that the journal lacks, and records it.
    async fn ask<T: Recorded>(
        &self,
        key: &CallKey,
        question: &CallKey,
        fetch: impl Future<Output = Result<T, Failure>>,
    ) -> Result<(T, Vec<u8>), Failure> {
        let redraws = &self.spec.table.redraws;
        let foreseen = redraws.foresee(question)?.and_then(decoded);
        let (answer, bytes) = match foreseen {
            Some(foreseen) => foreseen,
            None => {
                let answer = fetch.await?;
                let bytes = answer.to_bytes();
                (answer, bytes)
            }
        };
        redraws.note_answer(question, &bytes);
        if let Some(journal) = self.journal() {
            journal.record(key.clone(), bytes.clone());
        }
        Ok((answer, bytes))
    }

    fn note_failure(&self, key: &CallKey, question: &CallKey, failure: &Failure) {
        if self.spec.run.replaces_dropped {
            self.spec.table.redraws.note_failure(question, failure);
            let mut log = self.spec.log.0.lock();
            log.entry(key.row).or_default().failed.insert(key.clone());
        }
    }

    /// Runs a call on the I/O thread. A task that computes must not keep a reply, and its lease,
    /// waiting for a turn on its own thread.
    fn on_io<T: Send + 'static>(
        &self,
        call: impl Future<Output = Result<T, Failure>> + Send + 'static,
    ) -> BoxFuture<'static, Result<T, Failure>> {
        if self.spec.placement == Placement::Io {
            return call.boxed();
        }
        let (io, call) = (
            self.spec.run.io.clone(),
            RuntimeCorrelationProvider::scope(self.spec.tag, call.boxed()),
        );
        future::lazy(move |_| AbortOnDropHandle::new(io.spawn(call)))
            .flatten()
            .map(|joined| joined.map_err(internal)?)
            .boxed()
    }
}

impl CallGateway for TaskCalls {
    fn model(
        self: Arc<Self>,
        site: CallSite,
        alias: &str,
        request: ModelRequest,
    ) -> BoxFuture<'static, Result<ModelReply, Failure>> {
        let (calls, alias) = (self.clone(), alias.to_owned());
        self.on_io(async move {
            let _pending = calls.model_calls.clone();
            let (history, attempt) = calls.attempt(site.row).await?;
            let (run, column, is_large) = (
                calls.spec.run.clone(),
                calls.spec.column.clone(),
                request.bytes() >= LARGE_REQUEST_BYTES,
            );
            let prepare = move || prepare(&run, (column, &alias), request, site, attempt);
            let (prepared, identity) = if is_large {
                blocking(prepare).await?
            } else {
                prepare()?
            };
            let call = calls.key(site, attempt, identity.hash);
            let fetch = calls.dispatch_request(call.clone(), &prepared, history);
            let (reply, source) = (calls.answer(site, (history, attempt), identity, fetch)).await?;
            if source == Source::EarlierRun {
                calls.spec.run.executor.count_reused(&prepared, &reply);
            }
            if let Some(usage) = reply.usage() {
                let mut log = calls.spec.log.0.lock();
                log.entry(site.row).or_default().usage.insert(call, usage);
            }
            Ok(reply)
        })
    }

    fn journalled(
        self: Arc<Self>,
        site: CallSite,
        hash: u128,
        former_hash: Option<u128>,
        fetch: BoxFuture<'static, Result<Value, Failure>>,
    ) -> BoxFuture<'static, Result<Value, Failure>> {
        let calls = self.clone();
        self.on_io(async move {
            let _pending = calls.service_calls.clone();
            let identity = Identity {
                hash,
                former_hash,
                hash_in_any_draw: hash,
            };
            let attempt = calls.attempt(site.row).await?;
            let fetch = calls.dispatch_service_call(calls.key(site, attempt.1, hash), fetch);
            Ok(calls.answer(site, attempt, identity, fetch).await?.0)
        })
    }

    fn recall(
        self: Arc<Self>,
        row: RowKey,
        hash: u128,
    ) -> BoxFuture<'static, Result<Option<Vec<u8>>, Failure>> {
        self.is_remembered.store(true, Ordering::Relaxed);
        async move {
            let history = self.spec.table.history(self.journal()).await?;
            let key = self.memo_key(row, hash);
            let Some((journal, stored)) =
                self.journal().cloned().zip(history.answer(&key).cloned())
            else {
                // A result that rests on answers or on neighbours cannot follow its record alone.
                let may_move = !self.spec.calls_model && !self.spec.shares_calls;
                if may_move && self.claim_spare(&key, [hash].into_iter()).await? {
                    return Err(self.replays.cut_off(row, CutOff::Parked(Awaited::Claim)));
                }
                return Ok(None);
            };
            // The answers behind this result are not asked for again, and must serve no second row.
            if self.spec.calls_model && journal.moves_answers() {
                let answers = history.answers_of(row, &self.spec.column);
                answers.for_each(|answer| journal.use_up(answer));
            }
            self.spec.run.answers.fetch_add(1, Ordering::Relaxed);
            load(journal, stored, Some).await
        }
        .boxed()
    }

    fn remember(&self, row: RowKey, hash: u128, result: Vec<u8>) {
        if let Some(journal) = self.journal() {
            journal.record(self.memo_key(row, hash), result);
        }
    }

    fn note_unusable(&self, site: CallSite, failure: &Failure) {
        let mut log = self.spec.log.0.lock();
        let calls = log.entry(site.row).or_default();
        calls.unusable = Some(failure.clone());
        // The executor has counted a reply that was cut off.
        let is_new =
            |(ordinal, _): &_| *ordinal == site.ordinal && failure.reason != Reason::Truncated;
        if let Some((_, endpoint)) = calls.last_paid.take().filter(is_new) {
            self.spec.run.executor.count_wrong_form(endpoint);
        }
    }

    fn calls_in_all_tries(&self, row: RowKey, calls: u32) -> u32 {
        let mut log = self.spec.log.0.lock();
        let counted = &mut log.entry(row).or_default().counted;
        counted.resize(self.spec.retries as usize, 0);
        counted.push(calls);
        counted.iter().copied().fold(0, u32::saturating_add)
    }
}

/// Settles what is asked, drawn values such as a temperature included.
fn prepare(
    run: &RunCalls,
    (column, alias): (Arc<str>, &str),
    request: ModelRequest,
    site: CallSite,
    attempt: Attempt,
) -> Result<(PreparedRequest, Identity), Failure> {
    let executor = &run.executor;
    // Another draw's temperature does not make a refused request a new one.
    let undrawn =
        (run.replaces_dropped).then(|| executor.prepare(alias, request.clone(), Random::new(0)));
    let prepared = (executor.prepare(alias, request, site.random(attempt.number))?)
        .for_cell(site.row.number, column);
    let endpoint = &executor.resolver().endpoints()[prepared.endpoint()].key;
    let identity = Identity {
        hash: endpoint.request_hash(prepared.hash()),
        former_hash: prepared
            .former_hash()
            .map(|hash| endpoint.request_hash(hash)),
        hash_in_any_draw: endpoint
            .request_hash(undrawn.transpose()?.as_ref().unwrap_or(&prepared).hash()),
    };
    Ok((prepared, identity))
}

/// What `decode` makes of a stored answer. A large one is read and decoded off the I/O thread.
async fn load<T: Send + 'static>(
    journal: Journal,
    stored: StoredAnswer,
    decode: fn(Vec<u8>) -> T,
) -> Result<T, Failure> {
    let is_large = stored.is_large();
    let load = move || journal.load(stored).map(decode).map_err(Failure::from);
    if is_large {
        blocking(load).await
    } else {
        load()
    }
}

fn decoded<T: Recorded>(bytes: Vec<u8>) -> Option<(T, Vec<u8>)> {
    Some((T::from_bytes(&bytes)?, bytes))
}
