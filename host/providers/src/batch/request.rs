//! One request's way into a batch, and the verdict on a result that is no answer.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use warpline_core::model::{ModelReply, portable_tool_name};
use warpline_core::{Failure, ProviderModelKey, Recovery};
use warpline_request_admission::{Cut, Prefix, TokenEstimate};

use crate::budget::Reservation;
use crate::caching::CacheMarks;
use crate::cost::Payer;
use crate::fault::FaultKind;
use crate::protocol::Dialect;
use crate::request::Head;
use crate::{ModelRequestExecutor, PreparedRequest};

/// The most batches in which a request fails, in a way that may pass, before it is given up.
const MOST_TRIES: u32 = 4;

/// What one alias knows about its use of batches.
#[derive(Default)]
pub(crate) struct Batching {
    is_on: AtomicBool,
    /// By column: that of its latest request.
    prefixes: Mutex<HashMap<Option<Arc<str>>, Prefix>>,
    /// Set once one request has shown whether the model must be asked for its thinking.
    is_thinking_tried: OnceCell<()>,
}

/// What is kept of a request while it is in a batch, so that its result can be read without it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SentRequest {
    pub alias: Arc<str>,
    /// As estimated from its text.
    pub input_tokens: u64,
    max_output_tokens: Option<u32>,
    /// How many texts it asks to have embedded.
    pub texts: usize,
    pub(super) dialect: Dialect,
    /// The tools that the model knows by another name.
    pub(super) renamed_tools: Vec<String>,
    pub(super) may_lose_thinking: bool,
}

/// A result that is no answer. It is kept as it came, since only its request can show what it means.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setback {
    pub(super) status: u16,
    pub(super) body: String,
    pub(super) dialect: Dialect,
    /// The same request would meet it again.
    pub is_final: bool,
}

impl SentRequest {
    /// The path of its route. A batch has requests for one alone.
    pub fn path(&self) -> &'static str {
        self.dialect.route.path()
    }
}

impl PreparedRequest {
    pub fn goes_in_a_batch(&self) -> bool {
        self.model.batching.is_on.load(Ordering::Relaxed)
    }

    /// What to keep of it, and its JSON.
    pub fn for_a_batch(&self) -> Result<(SentRequest, Vec<u8>), Failure> {
        let mark = self.cache_mark();
        let dialect = Dialect {
            streams: false,
            ..self.dialect(mark.is_some())
        };
        let mark = mark.filter(|_| dialect.is_marked);
        let body =
            (self.model).wire_for_batch(&self.request, dialect, CacheMarks(mark.as_slice()))?;
        let renamed = self
            .tool_names()
            .filter(|name| portable_tool_name(name) != **name);
        let sent = SentRequest {
            alias: self.model.alias.clone(),
            input_tokens: self.tokens.input,
            max_output_tokens: self.tokens.max_output,
            texts: self.texts(),
            dialect,
            renamed_tools: renamed.cloned().collect(),
            may_lose_thinking: self.may_lose_thinking(dialect),
        };
        Ok((sent, body))
    }

    /// Reads a setback, the last of so many `tries`, as it would a reply. `None` means to send it again.
    pub fn judge(&self, setback: &Setback, tries: u32) -> Option<Result<ModelReply, Failure>> {
        let head = Head {
            status: StatusCode::from_u16(setback.status).unwrap_or(StatusCode::BAD_GATEWAY),
            headers: &HeaderMap::new(),
            replica: 0,
        };
        // Trying without the marks takes hours here, so it is done only where they are blamed.
        let sent = Dialect {
            is_marked: setback.dialect.is_marked && setback.body.contains("cache"),
            ..setback.dialect
        };
        let fault = match self.read_whole(head, &setback.body, sent, &mut None) {
            Ok(reply) => return Some(Ok(reply)),
            Err(fault) => fault,
        };
        let failure = fault.failure(&self.model.endpoint, &self.model.secrets);
        let may_pass = failure.recovery == Recovery::GiveUp && tries < MOST_TRIES;
        (fault.kind != FaultKind::Corrected && !may_pass).then_some(Err(failure))
    }

    /// The end of what it has in common with its column's last request, where only marked text is cached.
    fn cache_mark(&self) -> Option<Cut> {
        let mut prefixes =
            (self.model.needs_marks()).then(|| self.model.batching.prefixes.lock())?;
        let last = prefixes.insert(self.payer().column, self.prefix.clone())?;
        self.prefix.shared_mark(&last)
    }
}

impl ModelRequestExecutor {
    /// Has this alias's requests go in batches from now on.
    pub fn use_batches(&self, alias: &str) {
        (self.models.get(alias).iter())
            .for_each(|it| it.batching.is_on.store(true, Ordering::Relaxed));
    }

    /// Has this endpoint's requests go by themselves from now on.
    pub fn stop_using_batches(&self, endpoint: &ProviderModelKey) {
        let models = self.models.values().filter(|it| it.endpoint == *endpoint);
        models.for_each(|it| it.batching.is_on.store(false, Ordering::Relaxed));
    }

    pub fn uses_batches(&self, alias: &str) -> bool {
        (self.models.get(alias)).is_some_and(|it| it.batching.is_on.load(Ordering::Relaxed))
    }

    /// Sends the request by itself if it is the first that may lose the model's thinking, and otherwise
    /// waits for that one. Learning from a batch would mean paying for all of it twice.
    pub async fn try_thinking(
        self: &Arc<Self>,
        request: &PreparedRequest,
    ) -> Option<Result<ModelReply, Failure>> {
        let mut result = None;
        if request.may_lose_thinking(request.dialect(false)) {
            let send = Box::pin(async { result = Some(self.execute(request).await) });
            let is_tried = &request.model.batching.is_thinking_tried;
            is_tried.get_or_init(|| send).await;
        }
        result
    }

    /// Room in the budget for a batch that has no request yet.
    pub fn reserve_for_batch(&self) -> Reservation {
        self.spending.nothing_reserved()
    }

    /// Adds a request to a batch's room in the budget, and says whether it fitted.
    pub fn reserve_more(&self, batch: &mut Reservation, payer: &Payer, sent: &SentRequest) -> bool {
        let tokens = TokenEstimate {
            input: sent.input_tokens,
            max_output: sent.max_output_tokens,
        };
        batch.add_to_batch(payer, self.expect(payer, tokens, true))
    }
}
