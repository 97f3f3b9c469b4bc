//! One request, and one attempt at it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::json;
use warpline_core::model::{Block, Message, ModelReply, ModelRequest, portable_tool_name};
use warpline_core::{Failure, Reason};
use warpline_request_admission::{
    Prefix, RateReport, RequestAdmissionLease, TokenEstimate, awake_timeout,
};

use crate::caching::CacheMarks;
use crate::classify::{BLOCKED, Complaint, classify};
use crate::cost::Payer;
use crate::fault::{Fault, FaultKind};
use crate::key_command::Token;
use crate::learning::has_empty_thinking;
use crate::model::Model;
use crate::protocol::{Dialect, Lesson, Unusable, usage_in};
use crate::provider::{Remote, Transport};
use crate::receive::Receiver;
use crate::usage::{Bill, Discard};

/// A request whose content is final. How it is put on the wire is settled for each attempt.
#[derive(Clone)]
pub struct PreparedRequest {
    pub(crate) model: Arc<Model>,
    pub(crate) request: Arc<ModelRequest>,
    pub(crate) hash: u128,
    pub(crate) former_hash: Option<u128>,
    pub(crate) tokens: TokenEstimate,
    pub(crate) prefix: Prefix,
    pub(crate) row: Option<u64>,
    /// The columns that pay for it, each with its part of the estimated input.
    pub(crate) columns: Arc<[(Arc<str>, u64)]>,
    pub(crate) corrections: Arc<Corrections>,
}

/// What a request's attempts have shown that applies to it alone, and not to its model.
pub(crate) struct Corrections {
    pub default_cap: AtomicU32,
    pub is_unmarked: AtomicBool,
    /// How many keys from `api_key_command` were refused in a row.
    refused_tokens: AtomicU32,
}

impl Default for Corrections {
    fn default() -> Self {
        Self {
            default_cap: u32::MAX.into(),
            is_unmarked: false.into(),
            refused_tokens: 0.into(),
        }
    }
}

pub(crate) struct Exchange {
    pub result: Result<ModelReply, Fault>,
    pub report: RateReport,
    /// What the attempt cost. `None` where the model did no work.
    pub bill: Option<Bill>,
}

/// What comes before a reply's body.
#[derive(Clone, Copy)]
pub(crate) struct Head<'a> {
    pub status: StatusCode,
    pub headers: &'a HeaderMap,
    pub replica: usize,
}

impl PreparedRequest {
    /// The hash of the content, without the address, route, credentials, streaming or timeout. The
    /// endpoint is added by [`request_hash`](warpline_core::ProviderModelKey::request_hash).
    pub fn hash(&self) -> u128 {
        self.hash
    }

    /// Another hash under which a journal may hold the answer. It covers any credential in
    /// `extra_body`, and may miss a nested key.
    pub fn former_hash(&self) -> Option<u128> {
        self.former_hash
    }

    /// The position in the resolver's endpoints.
    pub fn endpoint(&self) -> usize {
        self.model.resolved.endpoint
    }

    /// Says which column pays, and which row asks, by a number that only the requests of its root share.
    /// A row's next turn can then follow while its prefix is in a cache.
    #[must_use]
    pub fn for_cell(self, row: u64, column: Arc<str>) -> Self {
        Self {
            row: Some(row),
            columns: [(column, self.tokens.input)].into(),
            ..self
        }
    }

    /// Its first column's use of its model.
    pub fn payer(&self) -> Payer {
        Payer {
            column: self.columns.first().map(|(column, _)| column.clone()),
            alias: self.model.alias.clone(),
            endpoint: self.model.endpoint.clone(),
        }
    }

    /// Its input tokens, as estimated from its text.
    pub fn estimated_input(&self) -> u64 {
        self.tokens.input
    }

    /// One attempt. It adds the pieces of its answer to `pieces` as they come.
    pub(crate) async fn send(
        &self,
        lease: &mut RequestAdmissionLease,
        pieces: Option<&AtomicU64>,
    ) -> Exchange {
        self.exchange(lease, pieces)
            .await
            .unwrap_or_else(|fault| Exchange {
                result: Err(fault),
                report: RateReport::default(),
                bill: None,
            })
    }

    /// What the provider's `api_key_command` gives, if it has one.
    pub(crate) async fn token(&self) -> Option<Result<Arc<Token>, Fault>> {
        Some(self.remote()?.key_command.as_ref()?.token().await)
    }

    /// Makes one attempt. `Err` means that nothing could be sent; later faults are in the `Exchange`.
    async fn exchange(
        &self,
        lease: &mut RequestAdmissionLease,
        pieces: Option<&AtomicU64>,
    ) -> Result<Exchange, Fault> {
        let model = &*self.model;
        let unwritable =
            |failure: Failure| Fault::new(FaultKind::Final(failure.reason), failure.message);
        let token = self.token().await.transpose()?;
        let (dialect, body) = match &model.transport {
            Transport::Http(remote) => {
                let dialect = self.dialect(!lease.marks().is_empty() && remote.may_be_hosted());
                let marks = CacheMarks(if dialect.is_marked {
                    lease.marks()
                } else {
                    &[]
                });
                (
                    dialect,
                    model
                        .wire(&self.request, dialect, marks)
                        .map_err(unwritable)?,
                )
            }
            // The mock gets the request's identity, so that its answers depend on nothing else.
            Transport::Mock(_) => {
                let (route, body) = model.identity(&self.request).map_err(unwritable)?;
                (Dialect::new(route, false), body)
            }
        };
        let mut receiver = Receiver::new(dialect.route, model.timeout.is_none(), lease, pieces);
        let receive = async {
            match &model.transport {
                Transport::Http(remote) => {
                    receiver.post(remote, token.as_deref(), body.into()).await
                }
                Transport::Mock(replicas) => receiver.ask_mock(replicas, &body).await,
            }
        };
        let received = match model.timeout {
            None => receive.await,
            Some(limit) => awake_timeout(limit, receive).await.unwrap_or_else(|| {
                if receiver.has_ended() {
                    return Ok(());
                }
                let summary = format!("timed out after {} s", limit.as_secs());
                Err(Fault::new(FaultKind::Timeout, summary)
                    .fix("if the model is slow, raise or remove its `timeout`")
                    .discards(Discard::TimedOut))
            }),
        };
        let mut bill = None;
        let mut result = received.and_then(|()| self.read(&mut receiver, dialect, &mut bill));
        if let Err(fault) = &mut result {
            bill = bill.or_else(|| bill_for_part(&receiver, fault));
            if bill.is_some() {
                fault.discard.get_or_insert(Discard::Unfinished);
            }
            if dialect.is_marked && fault.kind == FaultKind::Transient(Reason::ProviderError) {
                self.learn(Lesson::NoMarks, dialect);
            }
        }
        if let Some(token) = token {
            self.renew_if_refused(&token, result.as_mut().err());
        }
        Ok(Exchange {
            result,
            report: crate::rate_headers::rate_report(&receiver.headers),
            bill,
        })
    }

    /// Decodes and classifies what was received. Sets `bill` if the whole reply shows what it cost.
    fn read(
        &self,
        receiver: &mut Receiver,
        sent: Dialect,
        bill: &mut Option<Bill>,
    ) -> Result<ModelReply, Fault> {
        let head = Head {
            status: receiver.status,
            headers: &receiver.headers,
            replica: receiver.lease.replica(),
        };
        let body = match receiver.stream.as_mut().map(|stream| stream.finish()) {
            None if receiver.status.is_success() => {
                (str::from_utf8(&receiver.plain).map_err(Fault::unreadable)?).into()
            }
            None => String::from_utf8_lossy(&receiver.plain),
            Some(Ok(whole)) => whole.into(),
            Some(Err(unusable)) => {
                let has_no_error = matches!(unusable, Unusable::Fault(_));
                let lesson = self
                    .lesson_of_unfinished_stream(sent)
                    .filter(|_| has_no_error);
                return Err(self.corrected(self.fault(unusable, "", head, sent), lesson, sent));
            }
        };
        self.read_whole(head, &body, sent, bill)
    }

    /// As [`read`](Self::read), for a body that is all there.
    pub(crate) fn read_whole(
        &self,
        head: Head,
        body: &str,
        sent: Dialect,
        bill: &mut Option<Bill>,
    ) -> Result<ModelReply, Fault> {
        if !head.status.is_success() {
            return Err(self.fault(Unusable::ErrorBody, body, head, sent));
        }
        let decoded = (sent.route).decode(&self.model.secrets.hide_key(body), self.texts());
        let mut reply = decoded.map_err(|unusable| {
            *bill = Bill::of_unusable(body);
            self.fault(unusable, body, head, sent)
        })?;
        self.note_answer(sent);
        *bill = Some(Bill::of_reply(&reply));
        if self.may_lose_thinking(sent) && has_empty_thinking(&reply) {
            self.learn(Lesson::ShowThinking, sent);
            return Err(
                Fault::new(FaultKind::Corrected, "the reasoning was left out")
                    .discards(Discard::WrongForm),
            );
        }
        restore_tool_names(&mut reply, self.tool_names());
        Ok(reply)
    }

    /// How many texts it asks to have embedded.
    pub(crate) fn texts(&self) -> usize {
        match &*self.request {
            ModelRequest::Embedding(texts) => texts.len(),
            _ => 0,
        }
    }

    pub(crate) fn tool_names(&self) -> impl Iterator<Item = &String> + Clone {
        let tools = self.chat().into_iter().flat_map(|chat| &chat.tools);
        tools.map(|tool| &tool.name)
    }

    /// The text of the user's turns.
    fn prompts(&self) -> impl Iterator<Item = &str> {
        let messages = self.chat().into_iter().flat_map(|chat| &chat.messages);
        let blocks = messages.flat_map(|message| match message {
            Message::User(blocks) => blocks.as_slice(),
            _ => &[],
        });
        blocks.filter_map(|block| match block {
            Block::Text(text) => Some(text.as_str()),
            _ => None,
        })
    }

    fn fault(&self, unusable: Unusable, body: &str, head: Head, sent: Dialect) -> Fault {
        let mut complaint = match unusable {
            Unusable::Fault(fault) => return fault,
            Unusable::ErrorBody => Complaint::read(body),
            Unusable::ErrorEvent(event) => Complaint::read(&event),
        };
        if head.status != StatusCode::TOO_MANY_REQUESTS {
            for prompt in self.prompts() {
                complaint.ignore_quotes_of(prompt);
            }
        }
        let url = self
            .remote()
            .map(|remote| remote.url(head.replica, sent.route));
        let fault = classify(head.status, head.headers, &complaint, url.as_ref());
        let may_teach = matches!(
            fault.kind,
            FaultKind::Final(Reason::Rejected) | FaultKind::Fatal(Reason::UnknownModel)
        );
        let lesson = (may_teach && url.is_some())
            .then(|| self.lesson_of_rejection(sent, head.status, &complaint));
        self.corrected(fault, lesson.flatten(), sent)
    }

    fn corrected(&self, mut fault: Fault, lesson: Option<Lesson>, sent: Dialect) -> Fault {
        if let Some(lesson) = lesson {
            self.learn(lesson, sent);
            fault.kind = FaultKind::Corrected;
        }
        fault
    }

    /// Has a refused key renewed, at most twice in a row, since the second too may expire on its way.
    fn renew_if_refused(&self, token: &Token, fault: Option<&mut Fault>) {
        const MOST_RENEWALS: u32 = 2;
        let refused = &self.corrections.refused_tokens;
        match fault.filter(|fault| {
            [FaultKind::Fatal(Reason::Authentication), BLOCKED].contains(&fault.kind)
        }) {
            None => refused.store(0, Ordering::Relaxed),
            Some(fault) if refused.fetch_add(1, Ordering::Relaxed) < MOST_RENEWALS => {
                token.note_refusal();
                fault.kind = FaultKind::Corrected;
            }
            Some(fault) => fault.fix = Some("check the provider's `api_key_command`".into()),
        }
    }

    fn remote(&self) -> Option<&Remote> {
        match &self.model.transport {
            Transport::Http(remote) => Some(remote),
            Transport::Mock(_) => None,
        }
    }
}

/// Gives each call of a tool the name that the job knows it by, which is one of `names`.
pub(crate) fn restore_tool_names<'a>(
    reply: &mut ModelReply,
    names: impl Iterator<Item = &'a String> + Clone,
) {
    let ModelReply::Chat(reply) = reply else {
        return;
    };
    for call in &mut reply.tool_calls {
        if let Some(name) = (names.clone()).find(|name| portable_tool_name(name) == call.name) {
            call.name.clone_from(name);
        }
    }
}

/// The bill for a reply without final counts, if the model can be seen to have worked on it.
fn bill_for_part(receiver: &Receiver, fault: &Fault) -> Option<Bill> {
    let bill = (receiver.stream.as_ref()).map_or_else(Bill::default, |stream| Bill {
        usage: usage_in(&json!({"usage": stream.usage()}).to_string()),
        uncounted_bytes: stream.answer_bytes(),
        images: 0,
    });
    let is_cut = fault.kind == FaultKind::Transient(Reason::Connection)
        && receiver.status.is_success()
        && !receiver.plain.is_empty();
    (fault.discard.is_some() || bill.uncounted_bytes > 0 || is_cut).then_some(bill)
}

impl fmt::Debug for PreparedRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PreparedRequest")
            .field("alias", &self.model.alias)
            .field("hash", &self.hash)
            .finish_non_exhaustive()
    }
}
