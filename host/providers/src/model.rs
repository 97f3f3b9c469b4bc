//! One alias: its settings, and its requests' identities, the bytes that the journal hashes.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Map, Value};
use warpline_config::{
    GenerationType, InferenceParameters, ModelConfig, ModelRoute, ProviderType, forget_secrets,
};
use warpline_core::model::{Block, Message, ModelRequest};
use warpline_core::{Failure, Problem, ProviderModelKey, Random, Reason};
use warpline_request_admission::{Prefix, ResolvedAlias, TokenEstimate};
use xxhash_rust::xxh3;

use crate::PreparedRequest;
use crate::batch::Batching;
use crate::caching::{self, CacheMarks};
use crate::embedding_batches::EmbeddingBatches;
use crate::learning::Learned;
use crate::protocol::{Dialect, Form, Route, merge_fields};
use crate::provider::{Provider, Transport};
use crate::secrets::Secrets;

/// About how many bytes of text make a token, for estimates before a provider has counted.
pub const BYTES_PER_TOKEN: usize = 4;
/// An image, a sound or a video counts as 1000 tokens of text.
pub(crate) const MEDIUM_BYTES: usize = 1000 * BYTES_PER_TOKEN;

pub(crate) struct Model {
    pub alias: Arc<str>,
    pub endpoint: ProviderModelKey,
    pub name: String,
    pub resolved: ResolvedAlias,
    pub parameters: InferenceParameters,
    /// The model's `extra_body`, with the provider's merged deeply over it. This is what is sent.
    pub extra_body: Map<String, Value>,
    /// The same two merged by top-level key only, the provider's winning. Identities use this.
    flat_extra_body: Map<String, Value>,
    /// A hash of `extra_body` less credentials, used in request hashes if it has any or nests objects.
    extra_body_hash: Option<u64>,
    /// The route if the model names none and has learned nothing. Identities are written for it.
    usual_route: Route,
    /// Whether to stream, if the user has said.
    pub stream: Option<bool>,
    pub learned: Mutex<Learned>,
    pub embedding_batches: EmbeddingBatches,
    pub batching: Batching,
    pub transport: Transport,
    pub secrets: Arc<Secrets>,
    pub timeout: Option<Duration>,
}

impl Model {
    pub(crate) fn new(
        config: &ModelConfig,
        resolved: ResolvedAlias,
        provider: &mut Provider,
    ) -> Result<Self, Problem> {
        let (usual_route, route) = routes(config, resolved.generation_type, provider.kind)?;
        let parameters = config.inference_parameters.clone();
        let mut extra_body = parameters.extra_body.clone().unwrap_or_default();
        let mut flat_extra_body = extra_body.clone();
        flat_extra_body.extend(provider.extra_body.clone());
        merge_fields(&mut extra_body, &provider.extra_body);

        let whole = Value::from(extra_body.clone());
        let mut public = whole.clone();
        forget_secrets(&mut public);
        note_secrets(&whole, &public, &provider.secrets);
        let extra_body_hash = (public != whole || extra_body.values().any(Value::is_object))
            .then(|| xxh3::xxh3_64(public.to_string().as_bytes()));

        let is_chat = resolved.generation_type == GenerationType::ChatCompletion;
        let stream = (extra_body.get("stream").and_then(Value::as_bool)).or(provider.stream);
        let dialect = Dialect::new(route, is_chat && stream != Some(false));
        Ok(Self {
            alias: config.alias.as_str().into(),
            endpoint: ProviderModelKey::of(config),
            name: config.model.clone(),
            resolved,
            timeout: (parameters.timeout).map(|seconds| Duration::from_secs(seconds.get().into())),
            parameters,
            extra_body,
            flat_extra_body,
            extra_body_hash,
            usual_route,
            stream,
            learned: Mutex::new(Learned::new(dialect)),
            embedding_batches: EmbeddingBatches::default(),
            batching: Batching::default(),
            transport: provider.transport(&config.model),
            secrets: provider.secrets.clone(),
        })
    }

    /// Whether its provider caches only what is marked.
    pub(crate) fn needs_marks(&self) -> bool {
        self.usual_route == Route::Messages
    }

    pub(crate) fn prepare(
        self: &Arc<Self>,
        mut request: ModelRequest,
        mut random: Random,
    ) -> Result<PreparedRequest, Failure> {
        let mut max_output = None;
        if let ModelRequest::Chat(chat) = &mut request {
            let parameters = &self.parameters;
            chat.temperature = chat
                .temperature
                .or_else(|| parameters.temperature.as_ref()?.draw(&mut random));
            chat.top_p = chat
                .top_p
                .or_else(|| parameters.top_p.as_ref()?.draw(&mut random));
            // The job's value is also a ceiling on what a plugin asks for.
            let ceiling = parameters.max_tokens.map(Into::into);
            let stated = (chat.extra_body.shift_remove("max_tokens"))
                .and_then(|cap| u32::try_from(cap.as_u64()?).ok());
            chat.max_tokens = stated.or(chat.max_tokens.into_iter().chain(ceiling).min());
            max_output = chat.max_tokens;
        }
        // The mock's answers must never be replayed for a real model of the same name.
        let seed = u64::from(matches!(self.transport, Transport::Mock(_)));
        let flat = xxh3::xxh3_128_with_seed(&self.identity(&request)?.1, seed);
        let (hash, former_hash) = match self.extra_body_hash {
            None => (flat, None),
            Some(extra) => {
                let bare =
                    self.write(self.identity_route(&request), &Map::new(), None, &request)?;
                (xxh3::xxh3_128_with_seed(&bare, extra ^ seed), Some(flat))
            }
        };
        let tokens = TokenEstimate {
            input: input_bytes(&request).div_ceil(BYTES_PER_TOKEN) as u64,
            max_output,
        };
        let prefix = match &request {
            ModelRequest::Chat(chat) => caching::prefix(chat),
            _ => Prefix::default(),
        };
        Ok(PreparedRequest {
            prefix,
            row: None,
            columns: Arc::default(),
            model: self.clone(),
            request: Arc::new(request),
            hash,
            former_hash,
            tokens,
            corrections: Arc::default(),
        })
    }

    /// The request's identity, which is its body in a form that no dialect changes, and its route.
    pub(crate) fn identity(&self, request: &ModelRequest) -> Result<(Route, Vec<u8>), Failure> {
        let route = self.identity_route(request);
        Ok((
            route,
            self.write(route, &self.flat_extra_body, None, request)?,
        ))
    }

    pub(crate) fn wire(
        &self,
        request: &ModelRequest,
        dialect: Dialect,
        marks: CacheMarks<'_>,
    ) -> Result<Vec<u8>, Failure> {
        self.write(
            dialect.route,
            &self.extra_body,
            Some((dialect, marks)),
            request,
        )
    }

    /// As [`wire`](Self::wire), without what asks for a stream, which no batch allows.
    pub(crate) fn wire_for_batch(
        &self,
        request: &ModelRequest,
        dialect: Dialect,
        marks: CacheMarks<'_>,
    ) -> Result<Vec<u8>, Failure> {
        let mut extra = self.extra_body.clone();
        extra.retain(|name, _| !matches!(name.as_str(), "stream" | "stream_options"));
        self.write(dialect.route, &extra, Some((dialect, marks)), request)
    }

    fn identity_route(&self, request: &ModelRequest) -> Route {
        let names_chat = self.parameters.route == Some(ModelRoute::Chat);
        match request {
            // Only the chat form can hold the context.
            ModelRequest::Image(image) if names_chat && !image.context.is_empty() => {
                match self.usual_route {
                    Route::Images => Route::ImagesByChat,
                    route => route,
                }
            }
            _ => self.usual_route,
        }
    }

    fn write(
        &self,
        route: Route,
        extra: &Map<String, Value>,
        wire: Option<(Dialect, CacheMarks<'_>)>,
        request: &ModelRequest,
    ) -> Result<Vec<u8>, Failure> {
        let mut extra = Cow::Borrowed(extra);
        if let ModelRequest::Chat(chat) = request
            && !chat.extra_body.is_empty()
        {
            merge_fields(extra.to_mut(), &chat.extra_body);
        }
        let form = Form {
            model: self,
            extra: &extra,
            wire: wire.map(|(dialect, _)| dialect),
            marks: wire.map(|(_, marks)| marks).unwrap_or_default(),
        };
        (route.encode(form, request))
            .map_err(|cause| Failure::new(Reason::Input, format!("model `{}` {cause}", self.alias)))
    }
}

/// The usual route, and the one to start with.
fn routes(
    config: &ModelConfig,
    generation_type: GenerationType,
    provider: ProviderType,
) -> Result<(Route, Route), Problem> {
    let alias = &config.alias;
    let usual = match (provider, generation_type) {
        (ProviderType::Anthropic, GenerationType::ChatCompletion) => Route::Messages,
        (ProviderType::Anthropic, other) => {
            let cause = format!(
                "the {other} model `{alias}` cannot use Anthropic's protocol, which is for chat alone"
            );
            return Err(Problem::new(cause)
                .fix("give that model another provider")
                .at("provider_type"));
        }
        (_, GenerationType::ChatCompletion) => Route::Chat,
        (_, GenerationType::Embedding) => Route::Embeddings,
        (_, GenerationType::Image) => Route::for_image_model(&config.model),
    };
    let route = match (config.inference_parameters.route, usual) {
        (None, _) | (Some(ModelRoute::Chat), Route::Chat | Route::Messages) => usual,
        (Some(ModelRoute::Responses), Route::Chat) => Route::Responses,
        (Some(ModelRoute::Chat), Route::Images | Route::ImagesByChat) => Route::ImagesByChat,
        (Some(ModelRoute::Images), Route::Images | Route::ImagesByChat) => Route::Images,
        (Some(named), _) => {
            let cause = format!(
                "this provider has no route `{named}` for the {generation_type} model `{alias}`"
            );
            return Err(Problem::new(cause).fix("remove that model's `route`"));
        }
    };
    Ok((usual, route))
}

/// Adds to `secrets` the strings of `whole` that are missing from its redacted copy, `public`.
fn note_secrets(whole: &Value, public: &Value, secrets: &Secrets) {
    match whole {
        Value::String(text) if whole != public => secrets.add_words_of(text),
        Value::Object(fields) => {
            (fields.iter()).for_each(|(name, value)| note_secrets(value, &public[name], secrets))
        }
        Value::Array(items) => (items.iter().enumerate())
            .for_each(|(index, value)| note_secrets(value, &public[index], secrets)),
        _ => {}
    }
}

/// The size of the input in bytes.
fn input_bytes(request: &ModelRequest) -> usize {
    let blocks = |blocks: &[Block]| -> usize {
        blocks
            .iter()
            .map(|block| {
                if let Block::Text(text) = block {
                    text.len()
                } else {
                    MEDIUM_BYTES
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
