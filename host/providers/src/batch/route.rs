//! The requests that one provider's batch routes take, each sent once.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Request, Response, Url};
use serde_json::{Value, json};
use warpline_config::{ProviderConfig, ProviderType};
use warpline_core::{Problem, ProviderModelKey, Reason, Recovery};
use warpline_request_admission::awake_timeout;

use super::body::{BOUNDARY, file_name};
use super::remote::NAME_KEY;
use super::{BatchFault, Obstacle, Protocol, RemoteBatch};
use crate::classify::{Complaint, classify};
use crate::fault::{Fault, FaultKind};
use crate::http::connection_fault;
use crate::provider::{Provider, Remote, Transport};
use crate::secrets::Secrets;

/// The max time for a reply, or for the next part of a download, beside the time to upload.
const LONGEST_SILENCE: Duration = Duration::from_secs(120);
/// An upload that is slower than this many bytes a second is taken to hang.
const SLOWEST_UPLOAD: u64 = 50_000;
/// For every reply but a batch's results.
const MOST_REPLY_BYTES: usize = 16 << 20;
/// The most keys from `api_key_command` that may be refused in a row.
const MOST_RENEWALS: u32 = 2;

/// The most that one batch may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchLimits {
    /// An embedding request counts once for each of its texts.
    pub requests: u64,
    pub bytes: u64,
}

/// The way to one model's batches.
pub struct BatchRoute {
    pub endpoint: ProviderModelKey,
    /// Sixteen bits of a hash of its address and key: enough to notice a change, and too few to help a guess.
    pub account: u16,
    pub(super) protocol: Protocol,
    remote: Remote,
    pub(super) secrets: Arc<Secrets>,
    refused_keys: AtomicU32,
}

type Result<T> = std::result::Result<T, BatchFault>;

impl BatchRoute {
    /// `None` for the mock and for replicas, which have none.
    pub fn new(
        provider: &ProviderConfig,
        model: &str,
    ) -> std::result::Result<Option<Self>, Problem> {
        let mut checked = Provider::new(provider)?;
        Ok(match checked.transport(model) {
            Transport::Http(remote) if !remote.addresses.are_replicas => Some(Self {
                endpoint: ProviderModelKey {
                    provider: provider.name.as_str().into(),
                    model: model.into(),
                },
                account: account_of(provider),
                protocol: match remote.kind {
                    ProviderType::Anthropic => Protocol::Inline,
                    _ => Protocol::Files,
                },
                remote,
                secrets: checked.secrets,
                refused_keys: 0.into(),
            }),
            _ => None,
        })
    }

    pub fn limits(&self) -> BatchLimits {
        // Each leaves a megabyte for what surrounds the requests.
        let (requests, megabytes) = match self.protocol {
            Protocol::Files => (50_000, 199),
            Protocol::Inline => (100_000, 255),
        };
        BatchLimits {
            requests,
            bytes: megabytes * 1_000_000,
        }
    }

    /// Whether a listed batch shows who made it. Otherwise only its results do.
    pub fn keeps_names(&self) -> bool {
        self.protocol == Protocol::Files
    }

    /// Up to `most` batches, newest first, from the one behind `after` on. Also says whether there are more.
    pub async fn list(&self, after: Option<&str>, most: u32) -> Result<(Vec<RemoteBatch>, bool)> {
        let mut url = self.batches_url(&[]);
        let cursor = match self.protocol {
            Protocol::Files => "after",
            Protocol::Inline => "after_id",
        };
        url.query_pairs_mut()
            .append_pair("limit", &most.to_string())
            .extend_pairs(after.map(|id| (cursor, id)));
        let page = self.ask(Request::new(Method::GET, url)).await?;
        let Some(batches) = page["data"].as_array() else {
            let fault = Fault::unreadable("it is no list of batches");
            return Err(self.fault(Obstacle::Missing, fault));
        };
        let batches = batches.iter().filter_map(|batch| self.read_batch(batch));
        Ok((batches.collect(), page["has_more"] == true))
    }

    /// Uploads a [finished body](super::BatchBody::finish), and gives the id of its file. `None` where the
    /// protocol has no files, so that the body goes to [`create`](Self::create).
    pub async fn upload(&self, body: &File) -> Result<Option<String>> {
        if self.protocol == Protocol::Inline {
            return Ok(None);
        }
        let mut request = self.post_file(self.url(&["files"]), body)?;
        let form = HeaderValue::try_from(format!("multipart/form-data; boundary={BOUNDARY}"));
        request
            .headers_mut()
            .extend(form.ok().map(|form| (CONTENT_TYPE, form)));
        let file = self.ask(request).await?;
        let id = file["id"].as_str().ok_or_else(|| self.unreadable("file"))?;
        Ok(Some(id.into()))
    }

    /// Starts the batch `name`, which is what costs money. Its requests are for the route `path`.
    pub async fn create(
        &self,
        name: &str,
        path: &str,
        file: Option<&str>,
        body: &File,
    ) -> Result<RemoteBatch> {
        let url = self.batches_url(&[]);
        let request = match file {
            None => self.post_file(url, body)?,
            Some(file) => {
                let batch = json!({
                    "input_file_id": file,
                    "endpoint": self.full_path(path),
                    "completion_window": "24h",
                    "metadata": {NAME_KEY: name},
                });
                let mut request = Request::new(Method::POST, url);
                *request.body_mut() = Some(batch.to_string().into());
                request
            }
        };
        self.ask_for_batch(request).await
    }

    pub async fn poll(&self, id: &str) -> Result<RemoteBatch> {
        (self.ask_for_batch(Request::new(Method::GET, self.batches_url(&[id])))).await
    }

    pub async fn cancel(&self, id: &str) -> Result<()> {
        let mut request = Request::new(Method::POST, self.batches_url(&[id, "cancel"]));
        request.headers_mut().insert(CONTENT_LENGTH, 0.into());
        self.ask(request).await.map(drop)
    }

    /// Appends one of a batch's [`results`](RemoteBatch::results) to `out`. The inner error is the disk's.
    ///
    /// Anthropic names an address for them, which is not used: the key goes to the provider's own alone.
    pub async fn download(&self, results: &str, out: &mut File) -> Result<io::Result<()>> {
        let url = match self.protocol {
            Protocol::Files => self.url(&["files", results, "content"]),
            Protocol::Inline => self.batches_url(&[results, "results"]),
        };
        let mut response = self.send(Request::new(Method::GET, url.clone())).await?;
        loop {
            let next = async { (response.chunk().await).map_err(|it| connection_fault(it, &url)) };
            let written = match self.within(LONGEST_SILENCE, next).await? {
                Some(chunk) => out.write_all(&chunk),
                None => return Ok(out.write_all(b"\n")),
            };
            if written.is_err() {
                return Ok(written);
            }
        }
    }

    /// Deletes an uploaded file, or one of a batch's results. That it is gone already is no fault.
    pub async fn delete(&self, id: &str) -> Result<()> {
        let url = match self.protocol {
            Protocol::Files => self.url(&["files", id]),
            Protocol::Inline => self.batches_url(&[id]),
        };
        unless_missing(self.send(Request::new(Method::DELETE, url)).await).map(drop)
    }

    /// The file that was uploaded for the batch `name`, where the reply with its id was lost.
    pub async fn find_upload(&self, name: &str) -> Result<Option<String>> {
        if self.protocol == Protocol::Inline {
            return Ok(None);
        }
        let mut url = self.url(&["files"]);
        url.query_pairs_mut().append_pair("purpose", "batch");
        let page = unless_missing(self.ask(Request::new(Method::GET, url)).await)?;
        let page = page.unwrap_or_default();
        let mut files = page["data"].as_array().into_iter().flatten();
        let file = files.find(|file| file["filename"] == file_name(name));
        Ok(file.and_then(|file| file["id"].as_str()).map(Into::into))
    }

    /// A route's path as a batch names it.
    pub(super) fn full_path(&self, path: &str) -> String {
        match self.remote.kind {
            ProviderType::Azure => path.into(),
            _ => format!("/v1{path}"),
        }
    }

    pub(super) fn fault(&self, obstacle: Obstacle, fault: Fault) -> BatchFault {
        BatchFault {
            obstacle,
            failure: (fault.failure(&self.endpoint, &self.secrets)).recover_by(Recovery::StopRun),
            retry_after: fault.retry_after,
        }
    }

    fn unreadable(&self, what: &str) -> BatchFault {
        self.fault(
            Obstacle::Unclear,
            Fault::unreadable(format!("it describes no {what}")),
        )
    }

    fn url(&self, path: &[&str]) -> Url {
        self.remote.account_url(0, path.iter().copied())
    }

    fn batches_url(&self, rest: &[&str]) -> Url {
        let start: &[&str] = match self.protocol {
            Protocol::Files => &["batches"],
            Protocol::Inline => &["messages", "batches"],
        };
        self.url(&[start, rest].concat())
    }

    fn post_file(&self, url: Url, body: &File) -> Result<Request> {
        let opened = body
            .try_clone()
            .and_then(|file| Ok((file.metadata()?.len(), file)));
        let (bytes, file) = opened.map_err(|error| {
            let fault = Fault::new(FaultKind::Fatal(Reason::Storage), "a batch cannot be read");
            self.fault(Obstacle::Fatal, fault.detail(error))
        })?;
        let mut request = Request::new(Method::POST, url);
        request.headers_mut().insert(CONTENT_LENGTH, bytes.into());
        let chunks =
            tokio_util::io::ReaderStream::with_capacity(tokio::fs::File::from(file), 1 << 18);
        *request.body_mut() = Some(reqwest::Body::wrap_stream(chunks));
        Ok(request)
    }

    async fn ask_for_batch(&self, request: Request) -> Result<RemoteBatch> {
        let batch = self.ask(request).await?;
        self.read_batch(&batch)
            .ok_or_else(|| self.unreadable("batch"))
    }

    /// The reply's JSON, which is null if it is none.
    async fn ask(&self, request: Request) -> Result<Value> {
        let body = self.read(self.send(request).await?).await?;
        Ok(serde_json::from_slice(&body).unwrap_or_default())
    }

    async fn read(&self, response: Response) -> Result<bytes::Bytes> {
        let body = warpline_http::read_body(response, MOST_REPLY_BYTES);
        let read = async { body.await.map_err(Fault::unreadable) };
        self.within(LONGEST_SILENCE, read).await
    }

    /// A reply with a good status, as far as its headers.
    async fn send(&self, request: Request) -> Result<Response> {
        let token = match &self.remote.key_command {
            Some(command) => Some(self.within(LONGEST_SILENCE, command.token()).await?),
            None => None,
        };
        let bytes = warpline_http::headers::text(request.headers(), CONTENT_LENGTH.as_str());
        let bytes: u64 = bytes.and_then(|bytes| bytes.parse().ok()).unwrap_or(0);
        let limit = LONGEST_SILENCE + Duration::from_secs(bytes / SLOWEST_UPLOAD);
        let (url, key) = (
            request.url().clone(),
            token.as_ref().map(|token| &token.header),
        );
        let sending = Box::pin(self.remote.pool.execute(request, &url, key));
        let mut response = self.within(limit, sending).await?;
        let status = response.status();
        if status.is_success() {
            self.refused_keys.store(0, Ordering::Relaxed);
            return Ok(response);
        }
        let headers = std::mem::take(response.headers_mut());
        let body = self.read(response).await.unwrap_or_default();
        let complaint = Complaint::read(&String::from_utf8_lossy(&body));
        let mut fault = classify(status, &headers, &complaint, Some(&url));
        if let Some(token) = token
            && fault.kind == FaultKind::Fatal(Reason::Authentication)
            && self.refused_keys.fetch_add(1, Ordering::Relaxed) < MOST_RENEWALS
        {
            token.note_refusal();
            fault.kind = FaultKind::Corrected;
        }
        let obstacle = Obstacle::of(fault.kind, Some((status.as_u16(), &complaint)));
        if obstacle == Obstacle::Missing {
            (fault.summary, fault.fix) = (format!("{} was not found", url.path()), None);
        }
        Err(self.fault(obstacle, fault))
    }

    async fn within<T>(
        &self,
        limit: Duration,
        step: impl Future<Output = std::result::Result<T, Fault>>,
    ) -> Result<T> {
        let silence = || {
            let summary = format!("nothing came for {} s", limit.as_secs());
            Err(Fault::new(FaultKind::Silence, summary))
        };
        let result = awake_timeout(limit, step).await.unwrap_or_else(silence);
        result.map_err(|fault| self.fault(Obstacle::of(fault.kind, None), fault))
    }
}

fn unless_missing<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(fault) if fault.obstacle == Obstacle::Missing => Ok(None),
        other => other.map(Some),
    }
}

fn account_of(provider: &ProviderConfig) -> u16 {
    let key = (provider.api_key.as_ref()).and_then(|key| key.resolve().ok());
    let address = provider.endpoint.trim().trim_end_matches('/');
    xxhash_rust::xxh3::xxh3_64(json!([address, key]).to_string().as_bytes()) as u16
}
