//! A keep-alive HTTP/1.1 pool that adds no cap, retry or redirect of its own.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue, SERVER};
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
    /// By whether they speak HTTPS, and then by whether they keep no connection.
    clients: [[OnceLock<Result<Client, Fault>>; 2]; 2],
    /// llama.cpp says that it keeps a connection, and closes it just after a stream. A request that
    /// was sent on it in between would fail.
    is_llama_cpp: AtomicBool,
}

impl Pool {
    pub(crate) fn new(headers: HeaderMap) -> Self {
        Self {
            headers,
            clients: Default::default(),
            is_llama_cpp: false.into(),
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
        let keeps_none = self.is_llama_cpp.load(Ordering::Relaxed);
        let client = self.clients[usize::from(url.scheme() == "https")][usize::from(keeps_none)]
            .get_or_init(|| client(url, keeps_none))
            .as_ref()
            .map_err(Fault::clone)?;
        let own = std::mem::replace(request.headers_mut(), self.headers.clone());
        request.headers_mut().extend(own);
        if let Some((name, value)) = key {
            request.headers_mut().insert(name, value.clone());
        }
        let sent_at = Instant::now();
        let response = (client.execute(request).await).map_err(|error| Fault {
            may_be_stale: !error.is_connect() && sent_at.elapsed() < STALE_WITHIN,
            ..connection_fault(error, url)
        })?;
        if response
            .headers()
            .get(SERVER)
            .is_some_and(|name| name == "llama.cpp")
        {
            self.is_llama_cpp.store(true, Ordering::Relaxed);
        }
        Ok(response)
    }
}

const CERTIFICATE_FIX: &str =
    "for a private certificate authority, set SSL_CERT_FILE to its PEM file";

fn client(url: &Url, keeps_no_connection: bool) -> Result<Client, Fault> {
    let mut builder = Client::builder()
        .http1_only()
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never());
    if keeps_no_connection {
        builder = builder.pool_max_idle_per_host(0);
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn no_request_goes_on_a_connection_that_llama_cpp_is_about_to_close() {
        use tokio::io::{AsyncReadExt, AsyncWriteExt};

        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = Url::parse(&format!("http://{}", listener.local_addr().unwrap())).unwrap();
        tokio::spawn(async move {
            while let Ok((mut connection, _)) = listener.accept().await {
                tokio::spawn(async move {
                    let reply =
                        b"HTTP/1.1 200 OK\r\nserver: llama.cpp\r\ncontent-length: 0\r\n\r\n";
                    assert!(connection.read(&mut [0; 1024]).await.unwrap() > 0);
                    connection.write_all(reply).await.unwrap();
                    // It closes only once another request has come.
                    drop(connection.read(&mut [0; 1024]).await);
                });
            }
        });
        let pool = Pool::new(HeaderMap::new());
        for _ in 0..3 {
            pool.send(&url, None, None)
                .await
                .unwrap()
                .bytes()
                .await
                .unwrap();
            tokio::task::yield_now().await;
        }
    }
}
