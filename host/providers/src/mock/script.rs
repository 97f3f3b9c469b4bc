//! The mock's script, as users write it.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Script {
    pub latency: Seconds,
    pub spread: Within<0, 10>,
    pub slots: Option<NonZeroU32>,
    pub when_full: WhenFull,
    pub requests_per_second: Option<Rate>,
    pub tokens_per_second: Option<Rate>,
    pub rate_headers: RateHeaders,
    pub outages: Vec<Outage>,
    pub replies: Vec<Rule>,
    /// Whether a reply's start is seen before its end.
    pub streams: bool,
    pub reading: Option<Reading>,
    pub replicas: Vec<Replica>,
    /// Scripts that take the place of this one, by model name.
    pub models: BTreeMap<String, Script>,
}

/// How a server reads prompts: one at a time, less what is in its prefix cache.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Reading {
    pub tokens_per_second: Rate,
    #[serde(default)]
    pub cache_tokens: u32,
    /// Whether replies say how many tokens were cached. They do unless this is false.
    pub reports: Option<bool>,
}

/// One of several servers that follow the same script.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Replica {
    /// A factor on how fast it reads and answers.
    pub speed: Option<Rate>,
    /// When it is down, counted from its first request. It then breaks every connection, and loses its cache.
    pub down: Option<(Seconds, Seconds)>,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(super) enum WhenFull {
    #[default]
    Refuse,
    Unavailable,
    Queue,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(super) enum RateHeaders {
    #[default]
    Openai,
    Anthropic,
    Azure,
    None,
}

/// A period in which every request is refused. Its times count from the model's first request.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Outage {
    #[serde(default)]
    pub from: Seconds,
    pub to: Seconds,
    pub status: Option<Status>,
    /// Whether refusals say when it ends. They do unless this is false.
    pub retry_after: Option<bool>,
}

/// A reply in place of the usual one, for the requests that meet all its conditions.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Rule {
    pub prompt_contains: String,
    pub share: Option<Within<0, 1>>,
    /// Limits the rule to the first `times` sends of the same request.
    pub times: Option<u64>,
    /// Delays the rule until the model has accepted this many requests.
    pub after: u64,
    pub status: Option<Status>,
    pub headers: Headers,
    pub body: Option<Value>,
    pub content: Option<String>,
    pub fault: Option<Mishap>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(super) enum Mishap {
    Hang,
    Reset,
    Truncated,
    Empty,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "f64")]
pub(super) struct Within<const LEAST: u32, const MOST: u32>(pub f64);

pub(super) type Seconds = Within<0, 1_000_000>;

impl Seconds {
    pub(super) fn duration(self) -> Duration {
        Duration::from_secs_f64(self.0)
    }
}

impl<const LEAST: u32, const MOST: u32> TryFrom<f64> for Within<LEAST, MOST> {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        let fits = (f64::from(LEAST)..=f64::from(MOST)).contains(&value);
        fits.then_some(Self(value))
            .ok_or_else(|| format!("{value} is not between {LEAST} and {MOST}"))
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub(super) struct Rate(pub f64);

impl TryFrom<f64> for Rate {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        (0.001..=1e12)
            .contains(&value)
            .then_some(Self(value))
            .ok_or_else(|| format!("{value} is not a rate between 0.001 and 1e12"))
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "u16")]
pub(super) struct Status(pub StatusCode);

impl TryFrom<u16> for Status {
    type Error = String;

    fn try_from(code: u16) -> Result<Self, String> {
        StatusCode::from_u16(code)
            .map(Self)
            .map_err(|_| format!("{code} is not an HTTP status"))
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, Value>")]
pub(super) struct Headers(pub HeaderMap);

impl TryFrom<BTreeMap<String, Value>> for Headers {
    type Error = String;

    fn try_from(written: BTreeMap<String, Value>) -> Result<Self, String> {
        let mut headers = HeaderMap::new();
        for (name, value) in written {
            let value = value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned);
            let header = HeaderName::try_from(&name)
                .ok()
                .zip(HeaderValue::try_from(value).ok());
            header
                .and_then(|(name, value)| headers.try_insert(name, value).ok())
                .ok_or_else(|| format!("`{name}` is not a valid header"))?;
        }
        Ok(Self(headers))
    }
}
