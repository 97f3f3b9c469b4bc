//! The mock's rate limits: token buckets that hold one second's worth.

use std::time::{Duration, SystemTime};

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use tokio::time::Instant;

use super::script::{Rate, RateHeaders};

pub(super) struct Meter {
    name: &'static str,
    per_second: f64,
    level: f64,
    as_of: Option<Instant>,
}

impl Meter {
    pub(super) fn new(name: &'static str, Rate(per_second): Rate) -> Self {
        Self {
            name,
            per_second,
            level: per_second.max(1.0),
            as_of: None,
        }
    }

    fn capacity(&self) -> f64 {
        self.per_second.max(1.0)
    }

    fn time_until(&self, level: f64) -> Duration {
        Duration::try_from_secs_f64((level - self.level) / self.per_second).unwrap_or_default()
    }

    /// How long until `cost` fits. A request larger than the bucket fits a full one.
    pub(super) fn shortfall(&mut self, cost: f64, now: Instant) -> Duration {
        let idle = now - self.as_of.replace(now).unwrap_or(now);
        self.level = (self.level + idle.as_secs_f64() * self.per_second).min(self.capacity());
        self.time_until(cost.min(self.capacity()))
    }

    pub(super) fn take(&mut self, cost: f64) {
        self.level -= cost;
    }

    pub(super) fn announce(&self, form: RateHeaders, headers: &mut HeaderMap) {
        let until_full = self.time_until(self.capacity());
        let reset = match form {
            RateHeaders::None => return,
            RateHeaders::Openai => format!("{}ms", until_full.as_millis()),
            RateHeaders::Azure => until_full.as_secs_f64().ceil().to_string(),
            RateHeaders::Anthropic => {
                // A fixed date keeps the real clock out of simulated runs.
                set(
                    headers,
                    "date",
                    httpdate::fmt_http_date(SystemTime::UNIX_EPOCH),
                );
                let reset = SystemTime::UNIX_EPOCH
                    + Duration::from_secs_f64(until_full.as_secs_f64().ceil().min(1e9));
                humantime::format_rfc3339_seconds(reset).to_string()
            }
        };
        let limit = (self.per_second * 60.0).round().to_string();
        for (part, value) in [
            ("limit", limit),
            ("remaining", (self.level as u64).to_string()),
            ("reset", reset),
        ] {
            let name = match form {
                RateHeaders::Anthropic => format!("anthropic-ratelimit-{}-{part}", self.name),
                _ => format!("x-ratelimit-{part}-{}", self.name),
            };
            set(headers, &name, value);
        }
    }
}

pub(super) fn announce_delay(delay: Duration, form: RateHeaders, headers: &mut HeaderMap) {
    if form != RateHeaders::None {
        set(
            headers,
            "retry-after",
            delay.as_secs_f64().ceil().to_string(),
        );
    }
    if matches!(form, RateHeaders::Openai | RateHeaders::Azure) {
        set(
            headers,
            "retry-after-ms",
            (delay.as_secs_f64() * 1e3).ceil().to_string(),
        );
    }
}

fn set(headers: &mut HeaderMap, name: &str, value: String) {
    headers.extend(
        HeaderName::try_from(name)
            .ok()
            .zip(HeaderValue::try_from(value).ok()),
    );
}
