use std::sync::Arc;

use futures::{FutureExt, TryFutureExt, future};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3;

use crate::model::{
    ChatReply, ChatRequest, EmbeddingReply, ImageReply, ImageRequest, Message, ModelReply,
    ModelRequest,
};
use crate::{BoxFuture, Failure, Random, Reason, RowKey};

/// A call that is under way.
type Pending<T> = BoxFuture<'static, Result<T, Failure>>;

/// The identity of an answer in the journal.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallKey {
    pub row: RowKey,
    pub column: Arc<str>,
    pub attempt: u32,
    pub ordinal: u32,
    /// Covers what was asked and of whom, without the address, key or timeout.
    pub request_hash: u128,
}

/// Which call of which cell this is.
#[derive(Clone, Copy, Debug)]
pub struct CallSite {
    pub row: RowKey,
    pub ordinal: u32,
    column_seed: u64,
}

impl CallSite {
    /// The stream for values that are drawn per request, such as a temperature.
    pub fn random(self, attempt: u32) -> Random {
        let call = u64::from(attempt) << 32 | u64::from(self.ordinal);
        Random::new(self.row.mix(xxh3::xxh3_64_with_seed(
            &call.to_le_bytes(),
            self.column_seed,
        )))
    }
}

/// The host's side of [`Calls`]. Its futures may be polled on any thread; dropping one cancels the call.
pub trait CallGateway: Send + Sync {
    fn model(
        self: Arc<Self>,
        site: CallSite,
        alias: &str,
        request: ModelRequest,
    ) -> Pending<ModelReply>;

    /// The recorded answer under either hash, or else that of `fetch`. A gateway with no journal fetches.
    fn journalled(
        self: Arc<Self>,
        _site: CallSite,
        _request_hash: u128,
        _former_hash: Option<u128>,
        fetch: Pending<Value>,
    ) -> Pending<Value> {
        fetch
    }

    /// What [`remember`](Self::remember) has stored for the cell under this hash, in an earlier run or pass.
    fn recall(self: Arc<Self>, _row: RowKey, _hash: u128) -> Pending<Option<Vec<u8>>> {
        future::ok(None).boxed()
    }

    fn remember(&self, _row: RowKey, _hash: u128, _result: Vec<u8>) {}

    /// Hears that the model's reply to this call was of no use, and why.
    fn note_unusable(&self, _site: CallSite, _failure: &Failure) {}

    /// Hears that a cell has made `calls` in its present try, and adds those of its earlier tries.
    fn calls_in_all_tries(&self, _row: RowKey, calls: u32) -> u32 {
        calls
    }
}

/// No models and no journal, for trying a generator alone.
pub struct Offline;

impl CallGateway for Offline {
    fn model(self: Arc<Self>, _: CallSite, alias: &str, _: ModelRequest) -> Pending<ModelReply> {
        future::err(Failure::new(
            Reason::UnknownModel,
            format!("no model `{alias}` is available here"),
        ))
        .boxed()
    }
}

/// A cell's own result in the journal. With it, a resumed run gives later columns the same values,
/// so that their answers still fit.
pub struct Memo {
    gateway: Arc<dyn CallGateway>,
    row: RowKey,
    hash: u128,
}

impl Memo {
    pub(crate) fn new(gateway: Arc<dyn CallGateway>, row: RowKey, hash: u128) -> Self {
        Self { gateway, row, hash }
    }

    pub fn recall(&self) -> Pending<Option<Vec<u8>>> {
        self.gateway.clone().recall(self.row, self.hash)
    }

    pub fn remember(&self, result: Vec<u8>) {
        self.gateway.remember(self.row, self.hash, result);
    }
}

/// One cell's calls. Each is numbered when it is made, not when it is awaited, so that concurrent
/// calls keep their journal keys.
pub struct Calls {
    gateway: Arc<dyn CallGateway>,
    next: CallSite,
    /// How many conversations have begun with each opening, by its hash.
    begun: FxHashMap<u64, u32>,
}

impl Calls {
    pub(crate) fn new(gateway: Arc<dyn CallGateway>, row: RowKey, column_seed: u64) -> Self {
        Self {
            gateway,
            next: CallSite {
                row,
                ordinal: 0,
                column_seed,
            },
            begun: FxHashMap::default(),
        }
    }

    /// The calls of one conversation, for a cell that holds several in no fixed order. They are numbered
    /// by how many have had the same `opening`, so the order of the others does not change their keys.
    pub fn conversation(&mut self, opening: &[u8]) -> Self {
        const CALLS_IN_CONVERSATION: u32 = 1 << 10;
        let seed = xxh3::xxh3_64_with_seed(opening, self.next.column_seed);
        let begun = self.begun.entry(seed).or_default();
        let mut calls = Self::new(self.gateway.clone(), self.next.row, seed);
        calls.next.ordinal = begun.wrapping_mul(CALLS_IN_CONVERSATION);
        *begun = begun.wrapping_add(1);
        calls
    }

    pub fn chat(&mut self, alias: &str, request: ChatRequest) -> Pending<ChatReply> {
        let requested_tags = Message::requested_tags(&request.messages);
        self.model(alias, ModelRequest::Chat(request), |reply| match reply {
            ModelReply::Chat(reply) => Some(ChatReply {
                requested_tags,
                ..reply
            }),
            _ => None,
        })
    }

    /// Reports that the reply to the latest call is thrown away, and why.
    pub fn note_unusable(&self, failure: &Failure) {
        let latest = CallSite {
            ordinal: self.next.ordinal.wrapping_sub(1),
            ..self.next
        };
        self.gateway.note_unusable(latest, failure);
    }

    /// The cell's calls over all its tries in this run, given that it has made `calls` in this one.
    pub fn in_all_tries(&self, calls: u32) -> u32 {
        self.gateway.calls_in_all_tries(self.next.row, calls)
    }

    pub fn embed(&mut self, alias: &str, texts: Vec<String>) -> Pending<EmbeddingReply> {
        self.model(alias, ModelRequest::Embedding(texts), |reply| match reply {
            ModelReply::Embedding(reply) => Some(reply),
            _ => None,
        })
    }

    pub fn image(&mut self, alias: &str, request: ImageRequest) -> Pending<ImageReply> {
        self.model(alias, ModelRequest::Image(request), |reply| match reply {
            ModelReply::Image(reply) => Some(reply),
            _ => None,
        })
    }

    /// The journal's answer to `request`, or else that of `fetch`, which is then recorded. For tools,
    /// remote validators and plugins' HTTP. `fetch` runs on an I/O thread.
    pub fn journalled(
        &mut self,
        request: &Value,
        fetch: impl Future<Output = Result<Value, Failure>> + Send + 'static,
    ) -> Pending<Value> {
        self.journalled_or_as(request, None, fetch)
    }

    /// As [`journalled`](Self::journalled), for a request that an earlier release recorded as `former`.
    pub fn journalled_or_as(
        &mut self,
        request: &Value,
        former: Option<&Value>,
        fetch: impl Future<Output = Result<Value, Failure>> + Send + 'static,
    ) -> Pending<Value> {
        let hash = |request: &Value| xxh3::xxh3_128(request.to_string().as_bytes());
        let gateway = self.gateway.clone();
        gateway.journalled(
            self.take_site(),
            hash(request),
            former.map(hash),
            fetch.boxed(),
        )
    }

    fn model<T: Send + 'static>(
        &mut self,
        alias: &str,
        request: ModelRequest,
        expect: impl FnOnce(ModelReply) -> Option<T> + Send + 'static,
    ) -> Pending<T> {
        let other_kind = || {
            Failure::new(
                Reason::Internal,
                "the answer is of another kind than the request",
            )
        };
        let reply = self.gateway.clone().model(self.take_site(), alias, request);
        reply
            .and_then(move |reply| future::ready(expect(reply).ok_or_else(other_kind)))
            .boxed()
    }

    fn take_site(&mut self) -> CallSite {
        let site = self.next;
        self.next.ordinal = site.ordinal.wrapping_add(1);
        site
    }
}
