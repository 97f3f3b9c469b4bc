//! The hosts that a plugin may reach, each with the admission that its requests go through.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use url::{Host, Url};
use warpline_core::{Problem, decode};
use warpline_request_admission::{RetryPolicy, Service};

const USUAL_CAP: NonZeroU32 = NonZeroU32::new(16).unwrap();

/// One item of `hosts`. It is decoded late, since serde's own choice among forms would hide a fault's place.
#[derive(Debug, Deserialize, JsonSchema)]
pub(super) struct HostGrant(#[schemars(with = "HostForms")] Value);

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only gives the schema")]
enum HostForms {
    Name(String),
    Capped(Capped),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Capped {
    host: String,
    /// The most requests in flight to it, from all plugins: 16 unless set.
    max_parallel_requests: Option<NonZeroU32>,
}

/// A host, with a port unless it is granted on the standard ones.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct HostName(Host, Option<u16>);

impl HostName {
    pub(super) fn parse(text: &str) -> Result<Self, Problem> {
        let read = || match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => Some(Self(Host::parse(host).ok()?, Some(port.parse().ok()?))),
            None => Some(Self(Host::parse(text).ok()?, None)),
        };
        read().filter(|_| !text.contains('*')).ok_or_else(|| {
            Problem::new(format!(
                "`{}` is not a host",
                warpline_text::excerpt(text, 100)
            ))
            .fix("write `example.org` or `example.org:8080`, without a scheme, path or wildcard")
        })
    }

    fn covers(&self, url: &Url) -> bool {
        let port_matches = match self.1 {
            Some(_) => self.1 == url.port_or_known_default(),
            None => url.port().is_none(),
        };
        port_matches && url.host().is_some_and(|asked| asked == self.0)
    }

    /// The same for each way to name a standard port.
    fn server(&self) -> Self {
        Self(
            self.0.clone(),
            self.1.filter(|port| ![80, 443].contains(port)),
        )
    }
}

/// The servers that a job's plugins may reach. Plugins that are granted the same one share its cap.
#[derive(Default)]
pub(crate) struct Sites(Mutex<HashMap<HostName, Arc<Site>>>);

#[derive(Default)]
pub(crate) struct Site {
    /// The least that any grant states.
    cap: Mutex<Option<NonZeroU32>>,
    service: OnceLock<Service>,
    /// An address that has been answered, with which to see whether the server still works.
    pub(crate) answered: OnceLock<Url>,
}

impl Sites {
    pub(super) fn site(&self, grant: &HostGrant) -> Result<(HostName, Arc<Site>), Problem> {
        let (host, stated) = match &grant.0 {
            Value::Object(_) => {
                decode(&grant.0).map(|it: Capped| (it.host, it.max_parallel_requests))?
            }
            other => (decode(other)?, None),
        };
        let name = HostName::parse(&host)?;
        let site = self.0.lock().entry(name.server()).or_default().clone();
        let mut cap = site.cap.lock();
        *cap = cap.iter().copied().chain(stated).min();
        drop(cap);
        Ok((name, site))
    }
}

impl Site {
    /// It is made at the first request, when every plugin has been loaded.
    pub(crate) fn service(&self) -> &Service {
        let cap = || self.cap.lock().unwrap_or(USUAL_CAP);
        (self.service).get_or_init(|| Service::new(cap(), RetryPolicy::default()).unproven())
    }
}

/// One plugin's hosts.
#[derive(Clone)]
pub(crate) struct Hosts {
    sites: Arc<[(HostName, Arc<Site>)]>,
}

impl Hosts {
    pub(super) fn new(sites: Vec<(HostName, Arc<Site>)>) -> Self {
        Self {
            sites: sites.into(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.sites.is_empty()
    }

    /// `None` for an address that is not granted.
    pub(crate) fn site_of(&self, url: &Url) -> Option<&Arc<Site>> {
        let found = self.sites.iter().find(|(name, _)| name.covers(url));
        found
            .filter(|_| matches!(url.scheme(), "http" | "https"))
            .map(|(_, site)| site)
    }

    pub(super) fn has(&self, host: &str) -> bool {
        let wanted = HostName::parse(host).map(|name| name.server());
        wanted.is_ok_and(|wanted| self.sites.iter().any(|(name, _)| name.server() == wanted))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_grant_covers_that_host_and_port_alone() {
        let granted = ["Api.Example.test", "box.test:8080", "[::1]:9"];
        let site = |text: &str| Sites::default().site(&HostGrant(text.into())).unwrap();
        let hosts = Hosts::new(granted.map(site).into());
        let allows = |url: &str| hosts.site_of(&url.parse().unwrap()).is_some();
        assert!(allows("https://api.example.test/v1") && allows("http://api.example.test"));
        assert!(allows("http://box.test:8080") && allows("http://[::1]:9"));
        for url in [
            "https://api.example.test:8443",
            "https://sub.api.example.test",
            "https://api.example.test.other.test",
            "https://api.example.test@other.test",
            "http://box.test",
            "ftp://api.example.test",
        ] {
            assert!(!allows(url), "{url}");
        }
        for text in [
            "https://example.test",
            "example.test/v1",
            "*.example.test",
            "",
        ] {
            assert!(HostName::parse(text).is_err(), "{text}");
        }
    }
}
