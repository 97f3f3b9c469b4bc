use warpline_core::config::GenerationType;
use warpline_core::model::{ChatRequest, ImageRequest, Message, ModelRequest};
use warpline_core::{Failure, Random, Reason, Recovery, RequestDomain};
use warpline_request_admission::{RequestAdmissionItem, RequestDenial};

use crate::executor::{attempt, stopping};
use crate::fault::FaultKind;
use crate::{ModelRequestExecutor, PreparedRequest};

/// The faults which show that the address, key and model are right.
const PASSING: [FaultKind; 2] = [
    FaultKind::RateLimit,
    FaultKind::Transient(Reason::Truncated),
];

impl ModelRequestExecutor {
    /// Sends the smallest request that shows whether the address, key and model are right. A rate
    /// limit passes, and so does a reply that is empty or cut off.
    pub async fn health_check(&self, alias: &str) -> Result<(), Failure> {
        let model = self.model(alias)?;
        let check = async |request| self.check(&model.prepare(request, Random::new(0))?).await;
        let chat = |max_tokens| {
            ModelRequest::Chat(ChatRequest {
                messages: vec![Message::user("Say OK.")],
                max_tokens,
                ..ChatRequest::default()
            })
        };
        let result = match model.resolved.generation_type {
            GenerationType::ChatCompletion => match check(chat(Some(1))).await {
                // Reasoning models refuse so low a cap.
                Err(failure) if failure.reason == Reason::Rejected => check(chat(None)).await,
                result => result,
            },
            GenerationType::Embedding => check(ModelRequest::Embedding(vec!["OK".into()])).await,
            GenerationType::Image => {
                check(ModelRequest::Image(ImageRequest {
                    prompt: "A blue dot.".into(),
                    context: Vec::new(),
                }))
                .await
            }
        };
        result.map_err(|failure| failure.recover_by(Recovery::StopRun))
    }

    async fn check(&self, request: &PreparedRequest) -> Result<(), Failure> {
        let mut item = RequestAdmissionItem::new(request.endpoint(), RequestDomain::Healthcheck);
        item.tokens = request.tokens;
        item.queue_timeout = Some(request.model.timeout);
        let mut failures = 0;
        loop {
            let lease = match self.admission.acquire(&item).await {
                Ok(lease) => lease,
                // Another alias's check found the endpoint alive, and limiting.
                Err(RequestDenial::QueueTimeout) if failures == 0 => return Ok(()),
                Err(RequestDenial::QueueTimeout) => {
                    let key = &self.resolver().endpoints()[request.endpoint()].key;
                    return Err(Failure::new(
                        Reason::ProviderError,
                        format!("{key} is unavailable for longer than its `timeout`"),
                    ));
                }
                Err(_) => return Err(stopping()),
            };
            match attempt(request, lease, failures > 0).await {
                Err(fault) if !PASSING.contains(&fault.kind) => {
                    self.retry_or_fail(request, &fault, failures).await?
                }
                _ => return Ok(()),
            }
            failures += 1;
        }
    }
}
