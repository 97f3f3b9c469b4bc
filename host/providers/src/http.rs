//! A keep-alive HTTP/1.1 pool that adds no cap, retry or redirect of its own.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, Request, Response, StatusCode, Url};
use warpline_core::Reason;
use warpline_text::root_cause;

use crate::fault::{Fault, FaultKind};

/// How soon a request fails on a connection that the server had closed before it.
const STALE_WITHIN: Duration = Duration::from_millis(250);

/// A reply of the mock, which comes all at once.
pub(crate) struct RawReply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// One provider's connections.
pub(crate) struct Pool {
    headers: HeaderMap,
    /// For plain HTTP, and for HTTPS.
    clients: [OnceLock<Result<Client, Fault>>; 2],
}

impl Pool {
    pub(crate) fn new(headers: HeaderMap) -> Self {
        Self {
            headers,
            clients: Default::default(),
        }
    }

    /// Posts `body`, or without one gets `url`. Returns once the reply's headers have come.
    pub(crate) async fn send(
        &self,
        url: &Url,
        key: Option<&(HeaderName, HeaderValue)>,
        body: Option<Bytes>,
    ) -> Result<Response, Fault> {
        let method = body.as_ref().map_or(Method::GET, |_| Method::POST);
        let mut request = Request::new(method, url.clone());
        *request.body_mut() = body.map(Into::into);
        self.execute(request, url, key).await
    }

    /// Sends a request to `url`. Its own headers go before the provider's.
    pub(crate) async fn execute(
        &self,
        mut request: Request,
        url: &Url,
        key: Option<&(HeaderName, HeaderValue)>,
    ) -> Result<Response, Fault> {
        let client = self.clients[usize::from(url.scheme() == "https")]
            .get_or_init(|| client(url))
            .as_ref()
            .map_err(Fault::clone)?;
        let own = std::mem::replace(request.headers_mut(), self.headers.clone());
        request.headers_mut().extend(own);
        if let Some((name, value)) = key {
            request.headers_mut().insert(name, value.clone());
        }
        let sent_at = Instant::now();
        (client.execute(request).await).map_err(|error| Fault {
            may_be_stale: !error.is_connect() && sent_at.elapsed() < STALE_WITHIN,
            ..connection_fault(error, url)
        })
    }
}

const CERTIFICATE_FIX: &str =
    "for a private certificate authority, set SSL_CERT_FILE to its PEM file";

fn client(url: &Url) -> Result<Client, Fault> {
    let mut builder = Client::builder()
        .http1_only()
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never());
    let secure_proxy = ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"]
        .iter()
        .any(|name| std::env::var(name).is_ok_and(|proxy| proxy.starts_with("https:")));
    if url.scheme() == "http" && !secure_proxy {
        // Plain HTTP needs no certificates, and reading the system's would dominate start-up time.
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(|error| {
        Fault::new(
            FaultKind::Fatal(Reason::Connection),
            "TLS could not be set up",
        )
        .detail(root_cause(&error))
        .fix(CERTIFICATE_FIX)
    })
}

pub(crate) fn connection_fault(error: reqwest::Error, url: &Url) -> Fault {
    let origin = url.origin().ascii_serialization();
    let error = error.without_url();
    let cause = root_cause(&error);
    let transient = FaultKind::Transient(Reason::Connection);
    // rustls's errors arrive as the text of an I/O error.
    let fault = if cause.contains("invalid peer certificate") {
        Fault::new(
            FaultKind::Fatal(Reason::Connection),
            format!("{origin} is not trusted"),
        )
        .fix(CERTIFICATE_FIX)
    } else if cause.contains("Too many open files") {
        Fault::new(
            transient,
            "the open-file limit leaves no room for another connection",
        )
        .fix("raise `ulimit -n`, or lower `max_parallel_requests`")
    } else if error.is_connect() {
        Fault::new(transient, format!("could not connect to {origin}")).fix(
            "check that the server is running, the provider's `endpoint`, and any proxy variables",
        )
    } else {
        Fault::new(transient, format!("the connection to {origin} broke"))
    };
    fault.detail(cause)
}
