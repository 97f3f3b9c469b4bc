use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Result, Row, host};

/// A request to a host that the job file grants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HttpRequest {
    pub(crate) method: String,
    pub(crate) url: String,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: Vec<u8>,
}

impl HttpRequest {
    pub fn new(method: &str, url: &str) -> Self {
        Self {
            method: method.into(),
            url: url.into(),
            headers: Vec::new(),
            body: Vec::new(),
        }
    }

    #[must_use]
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    #[must_use]
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        self
    }

    #[must_use]
    pub fn json(self, body: &Value) -> Self {
        self.header("content-type", "application/json")
            .body(body.to_string())
    }

    /// Returns without waiting, as [`Chat::send`](crate::Chat::send) does.
    pub fn send(&self, row: &Row) -> HttpResponse {
        HttpResponse(host::http(&row.0, self))
    }
}

/// A response on its way. Its methods wait for it, and fail only if none came: check the status.
#[must_use = "dropping a response cancels its request"]
pub struct HttpResponse(host::HttpResponse);

impl HttpResponse {
    pub fn status(&self) -> Result<u16> {
        self.0.status().map_err(host::error)
    }

    /// Names are in lower case.
    pub fn headers(&self) -> Result<Vec<(String, String)>> {
        self.0.headers().map_err(host::error)
    }

    pub fn body(&self) -> Result<Vec<u8>> {
        self.0.body().map_err(host::error)
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_slice(&self.body()?)?)
    }
}
