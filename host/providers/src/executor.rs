use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use warpline_config::{GenerationType, ModelConfig, ProviderConfig, RequestAdmissionSettings};
use warpline_core::model::{ModelReply, ModelRequest};
use warpline_core::{Failure, Problem, Random, Reason, Recovery};
use warpline_request_admission::{
    AdaptiveRequestAdmissionController, Endpoint, RequestAdmissionItem, RequestAdmissionLease,
    RequestAlgorithm, RequestOutcome, RequestPressureSnapshotProvider, RequestResourceResolver,
    RetryPolicy, Tries,
};
use warpline_telemetry::Telemetry;

use crate::budget::Spending;
use crate::cost::CostMeter;
use crate::fault::{Fault, FaultKind};
use crate::log::Warnings;
use crate::model::Model;
use crate::provider::{Provider, Transport};
use crate::replicas::{self, Detours};
use crate::request::Exchange;
use crate::usage::Discard;
use crate::{Budget, EndpointUsage, MockLedger, PreparedRequest};

#[derive(Clone, Debug, Default)]
pub struct ExecutorOptions {
    pub settings: RequestAdmissionSettings,
    pub algorithm: RequestAlgorithm,
    pub budget: Budget,
    pub telemetry: Telemetry,
}

/// Sends model requests: a lease for each attempt, bounded retries, and a verdict on each failure.
pub struct ModelRequestExecutor {
    resolver: RequestResourceResolver,
    pub(crate) admission: AdaptiveRequestAdmissionController,
    pub(crate) models: HashMap<String, Arc<Model>>,
    pub(crate) endpoints: Vec<Account>,
    pub(crate) spending: Arc<Spending>,
    pub(crate) telemetry: Telemetry,
    pub(crate) stopping: CancellationToken,
}

pub(crate) struct Account {
    pub usage: Mutex<EndpointUsage>,
    /// How many pieces of streamed answers have come.
    pieces: AtomicU64,
    /// The first failure that stops the run. Once it is set, `execute` sends this endpoint nothing.
    fatal: OnceLock<Failure>,
    /// The latest failure of a kind that is retried. A successful `execute` clears it.
    last_fault: Mutex<Option<Failure>>,
    pub warnings: Warnings,
}

/// How many calls an endpoint could use at once, in flight and waiting, and the size of each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Appetite {
    pub calls: u64,
    pub call_bytes: u64,
}

/// A batch that has been refused for longer than a provider's window may be larger than all that it allows.
const LONGEST_BATCH_REFUSAL: Duration = Duration::from_secs(65);

/// Whose texts a request carries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Payload {
    OneCall,
    Batch,
    HalfOfBatch,
}

/// A reply, and the time that the attempt which got it took.
pub(crate) type Timed = (ModelReply, Duration);

impl ModelRequestExecutor {
    /// Builds the executor without any I/O, checking only the providers that `models` use. A problem's
    /// path starts at `providers`.
    pub fn new(
        models: &[ModelConfig],
        providers: &[ProviderConfig],
        options: ExecutorOptions,
    ) -> Result<Self, Problem> {
        let mut resolver = RequestResourceResolver::new(models);
        let mut in_use = HashMap::new();
        let mut by_alias = HashMap::new();
        for (config, resolved) in models
            .iter()
            .filter_map(|config| Some((config, resolver.resolve(&config.alias)?)))
        {
            let position = (providers
                .iter()
                .position(|provider| provider.name == config.provider))
            .ok_or_else(|| {
                Problem::unknown(
                    "provider",
                    &config.provider,
                    providers.iter().map(|provider| &provider.name),
                )
            })?;
            let here = |problem: Problem| problem.at(position);
            let provider = match in_use.entry(position) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => {
                    place.insert(Provider::new(&providers[position]).map_err(here)?)
                }
            };
            by_alias.insert(
                config.alias.clone(),
                Arc::new(Model::new(config, resolved, provider).map_err(here)?),
            );
        }
        for model in by_alias.values() {
            resolver.describe_provider(
                model.resolved.endpoint,
                model.transport.replicas(),
                model.needs_marks(),
            );
        }
        let endpoints = resolver.endpoints().iter().map(|endpoint| Account {
            usage: Mutex::new(EndpointUsage::new(endpoint.key.clone())),
            pieces: AtomicU64::new(0),
            fatal: OnceLock::new(),
            last_fault: Mutex::default(),
            warnings: Warnings::default(),
        });
        let spending = Spending::new(options.budget, CostMeter::new(models));
        let meter = spending.meter.clone();
        options.telemetry.follow_costs(move || meter.costs());
        Ok(Self {
            admission: AdaptiveRequestAdmissionController::new(
                &resolver,
                options.settings,
                options.algorithm,
                &options.telemetry,
            ),
            endpoints: endpoints.collect(),
            resolver,
            models: by_alias,
            spending: spending.into(),
            stopping: CancellationToken::new(),
            telemetry: options.telemetry,
        })
    }

    pub fn resolver(&self) -> &RequestResourceResolver {
        &self.resolver
    }

    /// Fixes a request's content, drawing values such as a temperature from `random`.
    pub fn prepare(
        &self,
        alias: &str,
        request: ModelRequest,
        random: Random,
    ) -> Result<PreparedRequest, Failure> {
        self.model(alias)?.prepare(request, random)
    }

    /// Sends a request that this executor prepared. Dropping the future cancels it.
    ///
    /// Exhausted retries give [`Recovery::GiveUp`]. A spent quota or budget, a bad key and an unknown
    /// model give [`Recovery::StopRun`].
    pub async fn execute(
        self: &Arc<Self>,
        request: &PreparedRequest,
    ) -> Result<ModelReply, Failure> {
        match &*request.request {
            ModelRequest::Embedding(_) => self.embed_in_a_batch(request).await,
            _ => Ok(self.send(request, Payload::OneCall).await?.0),
        }
    }

    /// Sends a request as it is, until it has a reply or no retry left.
    pub(crate) async fn send(
        &self,
        request: &PreparedRequest,
        payload: Payload,
    ) -> Result<Timed, Failure> {
        let account = &self.endpoints[request.endpoint()];
        let mut item = RequestAdmissionItem::new(request.endpoint(), request.model.resolved.domain);
        (item.tokens, item.prefix) = (request.tokens, request.prefix.clone());
        item.row = Some(request.row.unwrap_or(request.hash as u64));
        let mut tries = (self.admission).tries(request.endpoint(), RetryPolicy::default());
        let mut refused_since = None;
        let (mut failed_last, mut detours) = (false, Detours::default());
        loop {
            item.failures = tries.failures() + u32::from(payload == Payload::HalfOfBatch);
            // Get the key first, so a slow `api_key_command` holds no lease. `attempt` reports faults.
            self.stopping.run_until_cancelled(request.token()).await;
            let reservation = self.reserve(request).await?;
            // A spent budget ends the wait for a lease, which may take minutes under a rate limit.
            let lease = tokio::select! {
                biased;
                failure = self.spending.spent() => return Err(failure),
                lease = self.admission.acquire(&item) => lease.map_err(|_| stopping())?,
            };
            if let Some(failure) = account.fatal.get() {
                return Err(failure.clone());
            }
            if self.stopping.is_cancelled() {
                return Err(stopping());
            }
            // Charge the budget only now, so that a request that is cancelled while waiting is free.
            self.spending.take_request()?;
            {
                let mut usage = account.usage.lock();
                usage.requests += 1;
                usage.retries += u64::from(failed_last);
            }
            item.row = None;
            let sent_at = Instant::now();
            let stall = self.stall(request, lease.stall_watch());
            let result =
                (self.attempt(request, lease, Purpose::Answer, !tries.is_first(), stall)).await;
            drop(reservation);
            let fault = match result {
                Ok(reply) => {
                    *account.last_fault.lock() = None;
                    return Ok((reply, sent_at.elapsed()));
                }
                Err(fault) => fault,
            };
            if self.goes_again_at_once(request, &fault, &mut item, &mut detours) {
                failed_last = true;
                continue;
            }
            failed_last = fault.kind != FaultKind::RateLimit;
            account.usage.lock().refusals += u64::from(!failed_last);
            let is_refused_for_long = !failed_last
                && refused_since.get_or_insert(sent_at).elapsed() > LONGEST_BATCH_REFUSAL;
            if payload != Payload::OneCall && (failed_last || is_refused_for_long) {
                return Err(self.give_up_batch(request, &fault, &mut tries).await);
            }
            tokio::select! {
                biased;
                waited = self.retry_or_fail(request, &fault, &mut tries) => waited?,
                failure = self.spending.spent() => return Err(failure),
            }
        }
    }

    /// A batch has no retries, since its halves are tried next. Those wait for a sign that the endpoint works,
    /// or an outage would break every batch into single rows.
    async fn give_up_batch(
        &self,
        request: &PreparedRequest,
        fault: &Fault,
        tries: &mut Tries<'_>,
    ) -> Failure {
        let failure = self.note_failure(request, fault);
        if failure.recovery == Recovery::GiveUp && fault.kind != FaultKind::RateLimit {
            tokio::select! {
                biased;
                () = tries.wait_until_it_works(|| Box::pin(self.probe(&request.model, None))) => {}
                () = self.stopping.cancelled() => return stopping(),
                spent = self.spending.spent() => return spent,
            }
        }
        failure
    }

    /// Sends the request once, unless `stall` ends first, and counts what that costs.
    pub(crate) async fn attempt(
        &self,
        request: &PreparedRequest,
        mut lease: RequestAdmissionLease,
        purpose: Purpose,
        retry: bool,
        stall: impl Future<Output = Fault>,
    ) -> Result<ModelReply, Fault> {
        let account = &self.endpoints[request.endpoint()];
        lease.start(retry);
        let pieces = (purpose == Purpose::Answer).then_some(&account.pieces);
        let Exchange {
            mut result,
            report,
            bill,
        } = tokio::select! {
            biased;
            exchange = request.send(&mut lease, pieces) => exchange,
            fault = stall => Exchange { result: Err(fault), report: Default::default(), bill: Some(Default::default()) },
        };
        if purpose == Purpose::Answer {
            result = result.and_then(|reply| replicas::refuse_if_empty(reply, &lease));
        }
        if let Err(fault) = &mut result {
            replicas::place_fault(fault, &lease);
        }
        let (outcome, discard) = match &result {
            Ok(reply) => {
                let usage = reply.usage();
                (RequestOutcome::Success { usage }, Discard::of(reply))
            }
            Err(fault) => (fault.outcome(), fault.discard),
        };
        // Count tokens before the release, so that the next request sees if they spent the budget.
        let charge = bill.map(|bill| bill.charge(request.tokens.input));
        (charge.iter()).for_each(|&charge| self.count_cost(request, charge, result.is_err()));
        if let Some(charge) = charge.filter(|_| purpose != Purpose::HealthCheck) {
            let mut usage = account.usage.lock();
            self.spending.add_tokens(usage.count_tokens(&charge));
            if purpose == Purpose::Answer {
                usage.replies += u64::from(result.is_ok());
                discard.into_iter().for_each(|why| usage.count_discard(why));
            }
        }
        if let Some(allowance) = report.tokens.or(report.input_tokens) {
            request
                .model
                .embedding_batches
                .note_allowance(allowance.limit);
        }
        lease.release(outcome, report);
        result
    }

    /// Counts a complete reply that its column could not use. `endpoint` is the endpoint's position.
    pub fn count_wrong_form(&self, endpoint: usize) {
        if let Some(account) = self.endpoints.get(endpoint) {
            account.usage.lock().count_discard(Discard::WrongForm);
        }
    }

    /// How many pieces of streamed answers have come, as a sign of progress. An endpoint in an outage is
    /// left out, since its answers may keep starting and never finish.
    pub fn pieces(&self) -> u64 {
        let pressure = self.pressure();
        (self.endpoints.iter().enumerate())
            .filter(|(index, _)| !pressure.endpoint(*index).is_down)
            .map(|(_, account)| account.pieces.load(Ordering::Relaxed))
            .sum()
    }

    /// Makes waiters and new calls fail as [`Reason::Cancelled`]. Calls in flight finish.
    pub fn shutdown(&self) {
        self.stopping.cancel();
        self.admission.shutdown();
    }

    /// The endpoint's latest failure of a kind that is retried, unless `execute` has succeeded since.
    pub fn last_fault(&self, endpoint: usize) -> Option<Failure> {
        self.endpoints.get(endpoint)?.last_fault.lock().clone()
    }

    /// What an endpoint could use now, beyond a call in flight and one waiting for each place under its cap.
    pub fn appetite(&self, endpoint: usize) -> Appetite {
        let pressure = self.pressure().endpoint(endpoint);
        let Endpoint {
            is_auto, aliases, ..
        } = &self.resolver.endpoints()[endpoint];
        let calls = match is_auto {
            _ if pressure.wants_lookahead => u64::MAX,
            true => 2 * u64::from(pressure.limit),
            false => 0,
        };
        let own = Appetite {
            calls,
            call_bytes: pressure.prompt_bytes,
        };
        let models = aliases
            .iter()
            .filter_map(|alias| self.models.get(&alias.alias));
        let batches =
            models.filter(|model| model.resolved.generation_type == GenerationType::Embedding);
        let batches = batches.map(|model| model.embedding_batches.appetite(pressure.limit));
        batches.fold(
            own,
            |most, it| if it.calls > most.calls { it } else { most },
        )
    }

    pub fn pressure(&self) -> RequestPressureSnapshotProvider {
        self.admission.pressure()
    }

    /// In the order of the resolver's endpoints.
    pub fn usage(&self) -> Vec<EndpointUsage> {
        self.endpoints
            .iter()
            .enumerate()
            .map(|(index, account)| EndpointUsage {
                mock: self.mock_ledger(index),
                ..account.usage.lock().clone()
            })
            .collect()
    }

    fn mock_ledger(&self, endpoint: usize) -> Option<MockLedger> {
        match self.transport(endpoint)? {
            Transport::Mock(replicas) => Some(MockLedger::of(replicas)),
            Transport::Http(_) => None,
        }
    }

    pub(crate) fn transport(&self, endpoint: usize) -> Option<&Transport> {
        let alias = self.resolver.endpoints().get(endpoint)?.aliases.first()?;
        Some(&self.models.get(&alias.alias)?.transport)
    }

    pub(crate) fn model(&self, alias: &str) -> Result<&Arc<Model>, Failure> {
        self.models.get(alias).ok_or_else(|| {
            Failure::new(
                Reason::UnknownModel,
                format!("no model has the alias `{alias}`"),
            )
        })
    }

    /// Logs and keeps a fault. Returns what the caller is told if there is no further attempt.
    fn note_failure(&self, request: &PreparedRequest, fault: &Fault) -> Failure {
        let account = &self.endpoints[request.endpoint()];
        let key = &self.resolver.endpoints()[request.endpoint()].key;
        let failure = fault.failure(key, &request.model.secrets);
        if failure.recovery == Recovery::StopRun {
            account.fatal.get_or_init(|| failure.clone());
        }
        if failure.recovery == Recovery::GiveUp {
            self.log(request, fault);
            *account.last_fault.lock() = Some(failure.clone());
        }
        failure
    }

    /// Waits until the next attempt is due, or fails if there is to be none.
    pub(crate) async fn retry_or_fail(
        &self,
        request: &PreparedRequest,
        fault: &Fault,
        tries: &mut Tries<'_>,
    ) -> Result<(), Failure> {
        let failure = self.note_failure(request, fault);
        tokio::select! {
            biased;
            goes_on = tries.wait(fault.outcome(), Box::pin(self.probe(&request.model, None))) => {
                goes_on.then_some(()).ok_or(failure)
            }
            () = self.stopping.cancelled() => Err(stopping()),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Answer,
    Probe,
    HealthCheck,
}

pub(crate) fn stopping() -> Failure {
    Failure::new(Reason::Cancelled, "the run is stopping").recover_by(Recovery::StopRun)
}
