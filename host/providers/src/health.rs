//! The smallest requests that show whether a model works: before a run, and when one of its requests fails.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::pending;
use futures::stream::FuturesUnordered;
use warpline_config::GenerationType;
use warpline_core::model::{ChatRequest, ImageRequest, Message, ModelRequest};
use warpline_core::{Failure, Random, Reason, Recovery, RequestDomain};
use warpline_request_admission::{RequestAdmissionItem, RequestDenial, RetryPolicy};

use crate::executor::{Purpose, stopping};
use crate::fault::FaultKind;
use crate::model::Model;
use crate::replicas::Detours;
use crate::{ModelRequestExecutor, PreparedRequest};

/// The faults that pass a health check, since they show that the address, key and model are right.
const PASSING: [FaultKind; 2] = [
    FaultKind::RateLimit,
    FaultKind::Transient(Reason::Truncated),
];
/// The max time that a health check waits for a lease, as at an endpoint that asked for a pause.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const BETWEEN_CHECKS: Duration = Duration::from_secs(2);

impl ModelRequestExecutor {
    /// Sends the smallest request that shows whether the address, key and model are right. A rate
    /// limit passes, and so does a reply that is empty or cut off.
    pub async fn health_check(&self, alias: &str) -> Result<(), Failure> {
        let model = self.model(alias)?;
        // A replica may hang, so while no check has ended, another starts now and then at another replica.
        let replicas = self.resolver().endpoints()[model.resolved.endpoint]
            .replicas
            .len();
        let mut checks =
            FuturesUnordered::from_iter((0..replicas.max(1) as u32).map(|earlier| async move {
                if earlier > 0 {
                    tokio::time::sleep(BETWEEN_CHECKS * earlier).await;
                }
                self.check_model(model).await
            }));
        checks.next().await.unwrap_or(Ok(()))
    }

    async fn check_model(&self, model: &Arc<Model>) -> Result<(), Failure> {
        let mut result = self.check_smallest(model).await;
        // Try again without streaming: a server that cannot stream may reject without saying why.
        if is_rejected(&result) && model.stop_streaming() {
            result = self.check_smallest(model).await;
        }
        result.map_err(|failure| failure.recover_by(Recovery::StopRun))
    }

    async fn check_smallest(&self, model: &Arc<Model>) -> Result<(), Failure> {
        let mut result = Ok(());
        for request in smallest_requests(model) {
            result = self.check(&request?).await;
            if !is_rejected(&result) {
                break;
            }
        }
        result
    }

    /// Sends one small request, whose success shows that another's failure was its own, or that a
    /// silent `replica` is alive.
    pub(crate) async fn probe(&self, model: &Arc<Model>, replica: Option<usize>) {
        // An image is never cheap, so other requests in flight stand in for the probe.
        let others = self.pressure().endpoint(model.resolved.endpoint).in_flight;
        if model.resolved.generation_type == GenerationType::Image && others > 0 {
            return;
        }
        for request in smallest_requests(model).flatten() {
            let mut item = item(&request);
            item.only_replica = replica;
            loop {
                let Ok(lease) = self.admission.acquire(&item).await else {
                    return;
                };
                let result = self
                    .attempt(&request, lease, Purpose::Probe, false, pending())
                    .await;
                match result.map_err(|fault| fault.kind) {
                    Err(FaultKind::Corrected) => {}
                    Err(FaultKind::Final(Reason::Rejected)) => break,
                    _ => return,
                }
            }
        }
    }

    async fn check(&self, request: &PreparedRequest) -> Result<(), Failure> {
        let mut item = item(request);
        item.queue_timeout = Some(LONGEST_WAIT);
        // One replica that works is enough, and each attempt goes to another.
        let replicas = self.resolver().endpoints()[request.endpoint()]
            .replicas
            .len();
        let policy = RetryPolicy {
            retries: 3.max(replicas as u32),
            waits_out_outages: false,
            ..RetryPolicy::default()
        };
        let mut tries = self.admission.tries(request.endpoint(), policy);
        let mut detours = Detours::default();
        loop {
            let lease = match self.admission.acquire(&item).await {
                Ok(lease) => lease,
                // Pass if no fault is on record: another alias's check met a rate limit, so it is up.
                Err(RequestDenial::QueueTimeout) => {
                    return self.last_fault(request.endpoint()).map_or(Ok(()), Err);
                }
                Err(_) => return Err(stopping()),
            };
            match (self.attempt(
                request,
                lease,
                Purpose::HealthCheck,
                !tries.is_first(),
                pending(),
            ))
            .await
            {
                Err(fault) if self.goes_again_at_once(request, &fault, &mut item, &mut detours) => {
                }
                Err(mut fault) if !PASSING.contains(&fault.kind) => {
                    if fault.kind == FaultKind::Overload {
                        fault = fault.fix("try again once it is up, or set `skip_health_check` on the model so that the run waits for it");
                    }
                    self.retry_or_fail(request, &fault, &mut tries).await?
                }
                _ => return Ok(()),
            }
        }
    }
}

fn is_rejected(result: &Result<(), Failure>) -> bool {
    (result.as_ref()).is_err_and(|failure| failure.reason == Reason::Rejected)
}

fn item(request: &PreparedRequest) -> RequestAdmissionItem {
    let mut item = RequestAdmissionItem::new(request.endpoint(), RequestDomain::Healthcheck);
    item.tokens = request.tokens;
    item
}

/// The requests to try in order until one is not rejected. Reasoning models reject a cap of 1 token.
fn smallest_requests(model: &Arc<Model>) -> impl Iterator<Item = Result<PreparedRequest, Failure>> {
    let chat = |max_tokens| {
        ModelRequest::Chat(ChatRequest {
            messages: vec![Message::user("Say OK.")],
            max_tokens,
            ..ChatRequest::default()
        })
    };
    let requests = match model.resolved.generation_type {
        GenerationType::ChatCompletion => vec![chat(Some(1)), chat(None)],
        GenerationType::Embedding => vec![ModelRequest::Embedding(vec!["OK".into()])],
        GenerationType::Image => vec![ModelRequest::Image(ImageRequest {
            prompt: "A blue dot.".into(),
            context: Vec::new(),
        })],
    };
    (requests.into_iter()).map(|request| model.prepare(request, Random::new(0)))
}
