//! Outbound HTTP, to granted hosts only and through the journal.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::FutureExt;
use http::header::{CONTENT_LENGTH, HOST, HeaderName, TRANSFER_ENCODING};
use serde_json::{Value, json};
use url::Url;
use warpline_core::{Failure, Reason};
use warpline_text::excerpt;
use wasmtime::Result;
use wasmtime::component::Resource;

use super::calls::{CallResult, Pending};
use super::{Draft, GuestResult, State, invalid_request, refusal};
use crate::contract::wit::http as wit;
use crate::fetch::{Response, not_granted};
use crate::grants::{Hosts, Site};

const MOST_HEADERS: usize = 100;

#[allow(unreachable_pub)]
#[derive(Clone)]
pub struct Request {
    method: String,
    url: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

#[allow(unreachable_pub)]
pub type HttpDraft = Draft<Request>;

impl Request {
    /// What identifies it in the journal, which keeps only a hash of this. In the headers and the query,
    /// each of `variables` stands by its name, so that a new token pays for nothing again.
    fn identity(&self, variables: &[(String, String)]) -> Value {
        let named = |text: &str| {
            let set = variables.iter().filter(|(_, value)| !value.is_empty());
            set.fold(text.to_owned(), |text, (name, value)| {
                text.replace(value, &format!("\0{name}\0"))
            })
        };
        let (place, query) = self
            .url
            .split_at(self.url.find('?').unwrap_or(self.url.len()));
        let headers = self
            .headers
            .iter()
            .map(|(name, value)| (name, named(value)));
        json!([
            self.method,
            place.to_owned() + &named(query),
            Vec::from_iter(headers),
            BASE64_STANDARD.encode(&self.body)
        ])
    }

    fn check(self, hosts: &Hosts) -> Result<(reqwest::Request, Arc<Site>), wit::Failure> {
        let url =
            Url::parse(&self.url).map_err(|error| invalid_request(format!("bad URL: {error}")))?;
        let site = hosts
            .site_of(&url)
            .ok_or_else(|| refusal("not_granted", not_granted(&url)))?;
        let method = self.method.to_ascii_uppercase().parse::<http::Method>();
        let method = method.ok().filter(|method| method != http::Method::CONNECT);
        let method = method.ok_or_else(|| invalid_request("that HTTP method cannot be used"))?;
        if self.headers.len() > MOST_HEADERS {
            return Err(invalid_request(format!(
                "a request takes at most {MOST_HEADERS} headers"
            )));
        }
        let mut request = reqwest::Request::new(method, url);
        for (name, value) in &self.headers {
            // Refuse these headers, with which a guest could reach another site behind a granted one.
            let is_free =
                |name: &HeaderName| ![HOST, CONTENT_LENGTH, TRANSFER_ENCODING].contains(name);
            let header = name.parse().ok().filter(is_free).zip(value.parse().ok());
            let (name, value) = header.ok_or_else(|| {
                invalid_request(format!("cannot set the header `{}`", excerpt(name, 64)))
            })?;
            request.headers_mut().append(name, value);
        }
        *request.body_mut() = Some(self.body.into());
        Ok((request, site.clone()))
    }
}

impl State {
    async fn response<T>(
        &mut self,
        pending: Resource<Pending>,
        read: fn(&Response) -> Option<T>,
    ) -> GuestResult<T> {
        self.await_call(pending, |answer| match answer {
            CallResult::Http(response) => read(response).map(Ok),
            _ => None,
        })
        .await
    }
}

impl wit::Host for State {}

impl wit::HostHttpRequest for State {
    fn new(&mut self, method: String, url: String) -> Result<Resource<HttpDraft>> {
        let bytes = method.len() + url.len();
        let request = Request {
            method,
            url,
            headers: Vec::new(),
            body: Vec::new(),
        };
        self.draft(request, bytes)
    }

    fn add_header(
        &mut self,
        request: Resource<HttpDraft>,
        name: String,
        value: String,
    ) -> Result<()> {
        self.extend(&request, name.len() + value.len())?
            .headers
            .push((name, value));
        Ok(())
    }

    fn set_body(&mut self, request: Resource<HttpDraft>, body: Vec<u8>) -> Result<()> {
        let request = self.extend(&request, body.len())?;
        request.body = body;
        Ok(())
    }

    fn send(
        &mut self,
        request: Resource<HttpDraft>,
        row: Resource<wit::Row>,
    ) -> Result<Resource<Pending>> {
        let draft = self.handles.get(&request)?;
        let (request, bytes) = (draft.request.clone(), draft.bytes);
        let (client, hosts, limits) =
            (self.client.clone(), self.granted.hosts.clone(), self.limits);
        let variables = &self.granted.variables;
        let identity = request.identity(variables);
        let former = (!variables.is_empty()).then(|| request.identity(&[]));
        self.send_call(&row, bytes, |calls| {
            let (request, site) = request.check(&hosts)?;
            let recorded = calls.journalled_or_as(&identity, former.as_ref(), async move {
                Ok(json!(
                    Box::pin(client.fetch(&hosts, &site, &limits, request)).await?
                ))
            });
            let answer = recorded.map(|recorded| {
                serde_json::from_value(recorded?)
                    .map(CallResult::Http)
                    .map_err(|error| {
                        Failure::new(
                            Reason::Storage,
                            format!("a recorded response is damaged: {error}"),
                        )
                    })
            });
            Ok(answer.boxed())
        })
    }

    fn drop(&mut self, request: Resource<HttpDraft>) -> Result<()> {
        self.discard(request)
    }
}

impl wit::HostHttpResponse for State {
    async fn status(&mut self, pending: Resource<Pending>) -> GuestResult<u16> {
        self.response(pending, |response| Some(response.status))
            .await
    }

    async fn headers(&mut self, pending: Resource<Pending>) -> GuestResult<Vec<(String, String)>> {
        self.response(pending, |response| Some(response.headers.clone()))
            .await
    }

    async fn body(&mut self, pending: Resource<Pending>) -> GuestResult<Vec<u8>> {
        self.response(pending, |response| {
            BASE64_STANDARD.decode(&response.body_base64).ok()
        })
        .await
    }

    fn drop(&mut self, pending: Resource<Pending>) -> Result<()> {
        self.cancel_call(pending)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_granted_value_is_no_part_of_a_request_in_its_headers_or_query_alone() {
        let identity = |value: &str, [url, header, body]: [&str; 3]| {
            let request = Request {
                method: "POST".into(),
                url: url.replace('$', value),
                headers: vec![("authorization".into(), header.replace('$', value))],
                body: body.replace('$', value).into(),
            };
            request.identity(&[("TOKEN".into(), value.into())])
        };
        let is_same = |parts| identity("old", parts) == identity("new", parts);
        assert!(is_same(["http://a.test/?key=$", "Bearer $", "text"]));
        assert!(!is_same(["http://a.test/$", "", ""]));
        assert!(!is_same(["http://a.test/", "", "$"]));
    }
}
