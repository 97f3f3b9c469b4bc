//! One alias: how its requests are written, sent and read.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde_json::{Map, Value};
use warpline_core::config::{GenerationType, InferenceParameters, ModelConfig, ProviderType};
use warpline_core::model::{Block, Message, ModelReply, ModelRequest};
use warpline_core::{Failure, Problem, Random, Reason};
use warpline_request_admission::{RateReport, ResolvedAlias, TokenEstimate, awake_timeout};
use xxhash_rust::xxh3;

use crate::classify::classify;
use crate::fault::{Fault, FaultKind};
use crate::headers;
use crate::http::RawReply;
use crate::protocol::{Route, Unusable};
use crate::provider::{Provider, Transport};
use crate::secrets::Secrets;

/// How long a request may get nothing, where no `timeout` is set.
const LONGEST_SILENCE: Duration = Duration::from_secs(600);
pub(crate) const BYTES_PER_TOKEN: usize = 4;

pub(crate) struct Model {
    pub alias: String,
    pub name: String,
    pub resolved: ResolvedAlias,
    pub parameters: InferenceParameters,
    /// The model's, overridden by the provider's.
    pub extra_body: Map<String, Value>,
    pub route: Route,
    pub transport: Transport,
    pub secrets: Arc<Secrets>,
    pub timeout: Option<Duration>,
}

/// A request whose body is final, so that every attempt sends the same bytes.
#[derive(Clone)]
pub struct PreparedRequest {
    pub(crate) model: Arc<Model>,
    body: Bytes,
    hash: u128,
    pub(crate) tokens: TokenEstimate,
    /// How many embeddings the reply must hold.
    texts: usize,
}

impl Model {
    pub(crate) fn new(
        config: &ModelConfig,
        resolved: ResolvedAlias,
        provider: &mut Provider,
    ) -> Result<Self, Problem> {
        let route = match (provider.kind, resolved.generation_type) {
            (ProviderType::Anthropic, GenerationType::ChatCompletion) => Route::Messages,
            (ProviderType::Anthropic, other) => {
                let cause = format!(
                    "the {other} model `{}` cannot use Anthropic's protocol, which is for chat alone",
                    config.alias
                );
                return Err(Problem::new(cause)
                    .fix("give that model another provider")
                    .at("provider_type"));
            }
            (_, GenerationType::ChatCompletion) => Route::Chat,
            (_, GenerationType::Embedding) => Route::Embeddings,
            (_, GenerationType::Image) => Route::for_image_model(&config.model),
        };
        let parameters = config.inference_parameters.clone();
        let mut extra_body = parameters.extra_body.clone().unwrap_or_default();
        extra_body.extend(provider.extra_body.clone());
        Ok(Self {
            alias: config.alias.clone(),
            name: config.model.clone(),
            resolved,
            timeout: (parameters.timeout).map(|seconds| Duration::from_secs(seconds.get().into())),
            parameters,
            extra_body,
            route,
            transport: provider.transport(&config.model, route),
            secrets: provider.secrets.clone(),
        })
    }

    pub(crate) fn prepare(
        self: &Arc<Self>,
        mut request: ModelRequest,
        mut random: Random,
    ) -> Result<PreparedRequest, Failure> {
        let (mut max_output, mut texts) = (None, 0);
        match &mut request {
            ModelRequest::Chat(chat) => {
                let parameters = &self.parameters;
                chat.temperature = chat
                    .temperature
                    .or_else(|| parameters.temperature.as_ref()?.draw(&mut random));
                chat.top_p = chat
                    .top_p
                    .or_else(|| parameters.top_p.as_ref()?.draw(&mut random));
                chat.max_tokens = chat.max_tokens.or(parameters.max_tokens.map(Into::into));
                max_output = chat.max_tokens;
            }
            ModelRequest::Embedding(inputs) => texts = inputs.len(),
            _ => {}
        }
        let body = self.route.encode(self, &request).map_err(|cause| {
            Failure::new(Reason::Input, format!("model `{}` {cause}", self.alias))
        })?;
        // The mock's answers must never be replayed for a real model of the same name.
        let is_mock = matches!(self.transport, Transport::Mock(_));
        Ok(PreparedRequest {
            model: self.clone(),
            hash: xxh3::xxh3_128_with_seed(&body, is_mock.into()),
            body: body.into(),
            tokens: TokenEstimate {
                input: input_bytes(&request).div_ceil(BYTES_PER_TOKEN) as u64,
                max_output,
            },
            texts,
        })
    }
}

/// The size of the input, with each medium as the text that costs about as much.
fn input_bytes(request: &ModelRequest) -> usize {
    const MEDIUM: usize = 1000 * BYTES_PER_TOKEN;
    let blocks = |blocks: &[Block]| -> usize {
        blocks
            .iter()
            .map(|block| {
                if let Block::Text(text) = block {
                    text.len()
                } else {
                    MEDIUM
                }
            })
            .sum()
    };
    let message = |message: &Message| match message {
        Message::System(text) | Message::Tool { content: text, .. } => text.len(),
        Message::User(content) => blocks(content),
        Message::Assistant(reply) => reply.content.len(),
    };
    match request {
        ModelRequest::Chat(chat) => chat.messages.iter().map(message).sum(),
        ModelRequest::Embedding(texts) => texts.iter().map(String::len).sum(),
        ModelRequest::Image(image) => image.prompt.len() + blocks(&image.context),
        _ => 0,
    }
}

impl PreparedRequest {
    /// Of the body. [`ProviderModelKey::request_hash`](warpline_core::ProviderModelKey::request_hash)
    /// adds who is asked. Neither covers the address, key or timeout.
    pub fn hash(&self) -> u128 {
        self.hash
    }

    /// The position in the resolver's endpoints.
    pub fn endpoint(&self) -> usize {
        self.model.resolved.endpoint
    }

    /// One attempt. Its timeout starts here.
    pub(crate) async fn send(&self) -> (Result<ModelReply, Fault>, RateReport) {
        let Model {
            transport,
            route,
            timeout,
            ..
        } = &*self.model;
        let exchange = async {
            match transport {
                Transport::Http { url, pool } => {
                    pool.post(url, self.body.clone(), route.most_reply_bytes())
                        .await
                }
                Transport::Mock(mock) => mock.serve(*route, &self.body).await,
            }
        };
        let patience = timeout.unwrap_or(LONGEST_SILENCE);
        let seconds = patience.as_secs();
        let fault = match awake_timeout(patience, exchange).await {
            Some(Ok(raw)) => return (self.read(&raw), headers::rate_report(&raw.headers)),
            Some(Err(fault)) => fault,
            None if timeout.is_some() => {
                Fault::new(FaultKind::Timeout, format!("timed out after {seconds} s"))
                    .fix("if the model is slow, raise or remove its `timeout`")
            }
            None => Fault::new(FaultKind::Silence, format!("nothing came for {seconds} s"))
                .fix("if the model is that slow, give it a longer `timeout`"),
        };
        (Err(fault), RateReport::default())
    }

    fn read(&self, raw: &RawReply) -> Result<ModelReply, Fault> {
        let Model {
            transport,
            route,
            secrets,
            ..
        } = &*self.model;
        let body = String::from_utf8_lossy(&raw.body);
        let decoded = if raw.status.is_success() {
            route.decode(&secrets.hide_key(&body), self.texts)
        } else {
            Err(Unusable::ErrorBody)
        };
        decoded.map_err(|unusable| match unusable {
            Unusable::Fault(fault) => fault,
            Unusable::ErrorBody => {
                let url = if let Transport::Http { url, .. } = transport {
                    Some(url)
                } else {
                    None
                };
                classify(raw.status, &raw.headers, &body, url)
            }
        })
    }
}

impl fmt::Debug for PreparedRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PreparedRequest")
            .field("alias", &self.model.alias)
            .field("hash", &self.hash)
            .finish_non_exhaustive()
    }
}
