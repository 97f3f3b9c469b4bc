//! One reply as it arrives, plain or streamed, within limits of size and silence.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::HeaderMap;
use reqwest::{Response, StatusCode};
use tokio::time::{Instant, sleep, timeout};
use warpline_core::Reason;
use warpline_request_admission::{RequestAdmissionLease, awake_timeout};

use crate::fault::{Fault, FaultKind};
use crate::http::connection_fault;
use crate::key_command::Token;
use crate::mock::MockModel;
use crate::protocol::{Route, Stream};
use crate::provider::Remote;
use crate::usage::Discard;
use warpline_http::headers;

/// The max time with no bytes from the server, where no `timeout` is set.
const LONGEST_SILENCE: Duration = Duration::from_secs(600);
/// The max time with only keep-alives and no part of an answer, as while a model thinks unseen.
const LONGEST_IDLING: Duration = Duration::from_secs(3600);
/// The max raw size of a stream. It is large, since a stream wraps each token in some 300 bytes.
const MOST_STREAM_BYTES: usize = 256 << 20;
/// How long a stream may stay open after its last event. Its connection is reused only once it closes.
const LONGEST_CLOSING: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const MOST_FAILED_POLLS: u32 = 60;

pub(crate) struct Receiver<'a> {
    route: Route,
    /// Whether the limits on silence apply. They do not if the user has set a `timeout`.
    minds_silence: bool,
    pub lease: &'a mut RequestAdmissionLease,
    pieces: Option<&'a AtomicU64>,
    last_piece: Instant,
    size: usize,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// The body, unless it is a stream.
    pub plain: Vec<u8>,
    pub stream: Option<Stream>,
}

impl<'a> Receiver<'a> {
    pub(crate) fn new(
        route: Route,
        minds_silence: bool,
        lease: &'a mut RequestAdmissionLease,
        pieces: Option<&'a AtomicU64>,
    ) -> Self {
        Self {
            lease,
            route,
            minds_silence,
            pieces,
            last_piece: Instant::now(),
            size: 0,
            status: StatusCode::OK,
            headers: HeaderMap::new(),
            plain: Vec::new(),
            stream: None,
        }
    }

    pub(crate) async fn ask_mock(
        &mut self,
        replicas: &[MockModel],
        body: &[u8],
    ) -> Result<(), Fault> {
        let mock = &replicas[self.lease.replica()];
        let read = self.unless_silent(mock.read(self.route, body)).await?;
        if read.is_streamed() {
            self.lease.note_piece();
        }
        let reply = self.unless_silent(read.answer()).await?;
        (self.status, self.headers) = (reply.status, reply.headers);
        self.push(&reply.body)
    }

    pub(crate) async fn post(
        &mut self,
        remote: &Remote,
        token: Option<&Token>,
        body: Bytes,
    ) -> Result<(), Fault> {
        let replica = self.lease.replica();
        let (url, key) = (
            remote.url(replica, self.route),
            token.map(|token| &token.header),
        );
        let mut response = (self.unless_silent(remote.pool.send(&url, key, Some(body)))).await?;
        // NVIDIA answers a slow request with 202 and a ticket, by which the reply is polled for.
        if response.status() == StatusCode::ACCEPTED
            && let Some(ticket) = headers::text(response.headers(), "nvcf-reqid")
        {
            let url = remote.status_url(replica, ticket);
            response = self.poll(|| remote.pool.send(&url, key, None)).await?;
        }
        self.status = response.status();
        self.headers = std::mem::take(response.headers_mut());
        while !self.has_ended() {
            let next =
                async { (response.chunk().await).map_err(|error| connection_fault(error, &url)) };
            match self.unless_silent(next).await? {
                Some(chunk) => self.push(&chunk)?,
                None => return Ok(()),
            }
        }
        let closing = async { while let Ok(Some(_)) = response.chunk().await {} };
        // The stream has ended, whatever becomes of its connection.
        let _ = timeout(LONGEST_CLOSING, closing).await;
        Ok(())
    }

    /// Asks for a ticket's result until there is one. A poll that fails on its way is repeated, since
    /// a new request would be paid for again.
    async fn poll<F: Future<Output = Result<Response, Fault>>>(
        &self,
        ask: impl Fn() -> F,
    ) -> Result<Response, Fault> {
        let mut failures = 0;
        loop {
            sleep(POLL_INTERVAL).await;
            let result = self.unless_silent(ask()).await;
            let status = result.as_ref().map(|response| response.status().as_u16());
            match status.map_err(|fault| fault.kind) {
                Ok(202) => failures = 0,
                Ok(429 | 502..=504) | Err(FaultKind::Transient(_))
                    if failures < MOST_FAILED_POLLS =>
                {
                    failures += 1;
                }
                Ok(404) => return Err(Fault::unfinished("its ticket is no longer known")),
                _ => return result,
            }
        }
    }

    /// Whether a stream's last event has come.
    pub(crate) fn has_ended(&self) -> bool {
        self.stream.as_ref().is_some_and(Stream::has_ended)
    }

    async fn unless_silent<T>(
        &self,
        step: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        if !self.minds_silence {
            return step.await;
        }
        let silence = |what: &str, limit: Duration| {
            let summary = format!("{what} came for {} s", limit.as_secs());
            Err(Fault::new(FaultKind::Silence, summary)
                .fix("if the model is that slow, give it a longer `timeout`")
                .discards(Discard::TimedOut))
        };
        if self.last_piece.elapsed() >= LONGEST_IDLING {
            return silence("no part of an answer", LONGEST_IDLING);
        }
        (awake_timeout(LONGEST_SILENCE, step).await)
            .unwrap_or_else(|| silence("nothing", LONGEST_SILENCE))
    }

    fn push(&mut self, chunk: &[u8]) -> Result<(), Fault> {
        const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
        self.size += chunk.len();
        let most = self.route.most_reply_bytes();
        let Some(stream) = &mut self.stream else {
            within(self.size, most)?;
            // Gateways send blank lines to keep a connection open.
            let is_first = self.plain.is_empty();
            let chunk = if is_first {
                chunk.trim_ascii_start()
            } else {
                chunk
            };
            self.plain.extend_from_slice(chunk);
            if !chunk.trim_ascii().is_empty() {
                self.last_piece = Instant::now();
            }
            if self.plain.starts_with(BYTE_ORDER_MARK) {
                self.plain.drain(..BYTE_ORDER_MARK.len());
            }
            self.stream =
                Stream::open(self.route, &self.plain).filter(|_| self.status.is_success());
            if self.stream.is_none() {
                return Ok(());
            }
            let start = std::mem::take(&mut self.plain);
            return self.push(&start);
        };
        let before = stream.answer_bytes();
        stream.push(chunk)?;
        if stream.answer_bytes() > before {
            self.last_piece = Instant::now();
            self.lease.note_piece();
            if let Some(pieces) = self.pieces {
                pieces.fetch_add(1, Ordering::Relaxed);
            }
        }
        within(stream.held_bytes(), most)?;
        within(self.size, MOST_STREAM_BYTES)
    }
}

fn within(size: usize, most: usize) -> Result<(), Fault> {
    if size <= most {
        return Ok(());
    }
    let summary = format!("the reply is larger than the limit of {} MiB", most >> 20);
    Err(Fault::new(FaultKind::Final(Reason::InvalidReply), summary))
}
