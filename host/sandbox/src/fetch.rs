//! A plugin's HTTP request, under its host's admission and the retry policy.

use std::error::Error;
use std::sync::OnceLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::{Method, Request, redirect};
use serde::{Deserialize, Serialize};
use url::Url;
use warpline_core::{Failure, Reason, Recovery};
use warpline_http::{BodyError, headers, read_body};
use warpline_request_admission::{RequestOutcome, ServiceFault};
use warpline_text::{excerpt, root_cause};

use crate::grants::{Hosts, Site};
use crate::limits::Limits;

const MOST_REDIRECTS: usize = 10;

/// An HTTP response. The journal stores this form, so add only fields with defaults.
#[derive(Serialize, Deserialize)]
pub(crate) struct Response {
    pub(crate) status: u16,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body_base64: String,
}

impl Response {
    pub(crate) fn bytes(&self) -> usize {
        let headers = self
            .headers
            .iter()
            .map(|(name, value)| name.len() + value.len());
        self.body_base64.len() + headers.sum::<usize>()
    }
}

/// One plugin's connections. Made at its first request, since that loads the system's certificates.
#[derive(Default)]
pub(crate) struct Client(OnceLock<Result<reqwest::Client, String>>);

impl Client {
    fn get(&self, hosts: &Hosts) -> Result<&reqwest::Client, String> {
        let client = self.0.get_or_init(|| {
            let hosts = hosts.clone();
            let redirects = redirect::Policy::custom(move |next| {
                if hosts.site_of(next.url()).is_none() {
                    let refusal = not_granted(next.url());
                    next.error(refusal)
                } else if next.previous().len() > MOST_REDIRECTS {
                    next.error(format!("more than {MOST_REDIRECTS} redirects"))
                } else {
                    next.follow()
                }
            });
            let client = reqwest::Client::builder()
                .redirect(redirects)
                .referer(false);
            client.build().map_err(|error| cause(&error))
        });
        client.as_ref().map_err(Clone::clone)
    }

    /// Once the retries are used up, the last response stands, whatever its status.
    pub(crate) async fn fetch(
        &self,
        hosts: &Hosts,
        site: &Site,
        limits: &Limits,
        request: Request,
    ) -> Result<Response, Failure> {
        let client =
            (self.get(hosts)).map_err(|cause| failed(request.url(), Reason::Connection, cause))?;
        let attempt = async || {
            // A body in memory can always be copied.
            let copy = request
                .try_clone()
                .unwrap_or_else(|| Request::new(Method::HEAD, request.url().clone()));
            exchange(client, limits, copy).await
        };
        let probe = async || {
            let known = site.answered.get().unwrap_or(request.url());
            match exchange(client, limits, Request::new(Method::HEAD, known.clone())).await {
                Err(fault) if fault.outcome != RequestOutcome::Rejected => Err(fault),
                _ => Ok(()),
            }
        };
        match site.service().call(attempt, probe).await {
            Ok(response) => {
                site.answered.get_or_init(|| request.url().clone());
                Ok(response)
            }
            Err(fault) => fault.result,
        }
    }
}

/// An attempt that failed, and what the guest gets if it is the last.
struct Fault {
    outcome: RequestOutcome,
    result: Result<Response, Failure>,
}

impl ServiceFault for Fault {
    fn outcome(&self) -> RequestOutcome {
        self.outcome
    }
}

/// One attempt. It counts as worth repeating only if the request is safe, or cannot have had an effect.
async fn exchange(
    client: &reqwest::Client,
    limits: &Limits,
    mut request: Request,
) -> Result<Response, Fault> {
    let (url, method) = (request.url().clone(), request.method().clone());
    let unanswered = |error: reqwest::Error| {
        let broken = RequestOutcome::ProviderFailure { retry_after: None };
        let (reason, recovery, outcome) = match () {
            () if error.is_redirect() => (
                Reason::Rejected,
                Recovery::DropRow,
                RequestOutcome::Rejected,
            ),
            () if error.is_timeout() => (
                Reason::Timeout,
                Recovery::Retry,
                RequestOutcome::ProviderTimeout,
            ),
            () => (Reason::Connection, Recovery::Retry, broken),
        };
        let cause = match reason {
            Reason::Timeout => format!(
                "no answer within `wall_seconds: {}`",
                limits.wall().as_secs_f64()
            ),
            _ => cause(&error),
        };
        Fault {
            outcome: if method.is_safe() || error.is_connect() {
                outcome
            } else {
                RequestOutcome::Rejected
            },
            result: Err(failed(&url, reason, cause).recover_by(recovery)),
        }
    };
    *request.timeout_mut() = Some(limits.wall());
    let response = client.execute(request).await.map_err(unanswered)?;
    let (status, retry_after) = (
        response.status().as_u16(),
        headers::retry_after(response.headers()),
    );
    let headers = (response.headers().iter())
        .map(|(name, value)| {
            (
                name.to_string(),
                String::from_utf8_lossy(value.as_bytes()).into(),
            )
        })
        .collect();
    let body = read_body(response, limits.response()).await;
    let body = body.map_err(|error| match error {
        BodyError::Broken(error) => unanswered(error),
        BodyError::TooLarge(_) => Fault {
            outcome: RequestOutcome::Rejected,
            result: Err(failed(
                &url,
                Reason::PluginLimit,
                "the response is too large".into(),
            )),
        },
    })?;
    let response = Response {
        status,
        headers,
        body_base64: BASE64_STANDARD.encode(body),
    };
    let outcome = match status {
        429 => RequestOutcome::RateLimited { retry_after },
        503 => RequestOutcome::Overloaded { retry_after },
        408 | 500 | 502 | 504 if method.is_safe() => {
            RequestOutcome::ProviderFailure { retry_after }
        }
        _ => return Ok(response),
    };
    Err(Fault {
        outcome,
        result: Ok(response),
    })
}

fn failed(url: &Url, reason: Reason, cause: String) -> Failure {
    let site = url.origin().ascii_serialization();
    Failure::new(reason, format!("the request to {site} failed: {cause}"))
}

pub(crate) fn not_granted(url: &Url) -> String {
    let host = excerpt(url.host_str().unwrap_or(url.scheme()), 100);
    let port = url
        .port()
        .map(|port| format!(":{port}"))
        .unwrap_or_default();
    format!("`{host}{port}` is not among the plugin's `grants.hosts`")
}

/// The innermost cause, which holds no URL and so none of the secrets that a query may.
fn cause(error: &reqwest::Error) -> String {
    error.source().map_or("no response".into(), root_cause)
}
