//! Decides from status and body whether to retry, drop the row or stop the run.

use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{StatusCode, Url};
use serde_json::Value;
use warpline_core::Reason;

use crate::fault::{Fault, FaultKind};
use crate::usage::Discard;
use warpline_http::headers;

const QUOTA_CODES: &[&str] = &[
    "insufficient_quota",
    "billing_hard_limit_reached",
    "billing_error",
    "billing_not_active",
    "credit_balance_exhausted",
    "enforced_spend_limit_reached",
];
const QUOTA_WORDS: &[&str] = &[
    "credit balance is too low",
    "api usage limit",
    "spend limit",
    "spend cap",
    "spending limit",
    "insufficient balance",
    "budget has been exceeded",
];
const DAILY_WORDS: &[&str] = &["per day", "per-day", "daily"];
/// The max wait for a daily limit. With a longer or unknown wait, the quota counts as spent.
const LONGEST_DAILY_WAIT: Duration = Duration::from_secs(300);
/// Groq's names for a sample that missed the schema or garbled a tool call.
const BAD_SAMPLE_CODES: &[&str] = &[
    "json_validate_failed",
    "tool_use_failed",
    "output_parse_failed",
];
const KEY_CODES: &[&str] = &["invalid_api_key", "authentication_error"];
const KEY_WORDS: &[&str] = &[
    "api key not valid",
    "incorrect api key",
    "invalid api key",
    "api key expired",
];
const MODEL_CODES: &[&str] = &["model_not_found", "deploymentnotfound"];
const MODEL_WORDS: &[&str] = &["is not a valid model", "invalid model name"];
const SIZE_CODES: &[&str] = &[
    "exceed_context_size_error",
    "context_length_exceeded",
    "request_too_large",
];
const SIZE_WORDS: &[&str] = &["request too large", "exceeds the available context size"];

const BAD_SAMPLE: FaultKind = FaultKind::Transient(Reason::InvalidReply);
/// The fault for a firewall's 403 page. It is transient, as it may object to just one prompt.
pub(crate) const BLOCKED: FaultKind = FaultKind::Transient(Reason::Authentication);
const PAGE: &str = "an HTML page";

/// The message and codes of an error body, from whichever of the usual fields hold them.
pub(crate) struct Complaint {
    message: String,
    /// The start of the message in lower case. Further on it may be quoting the prompt.
    opening: String,
    codes: Vec<String>,
    error: Value,
}

impl Complaint {
    pub(crate) fn read(body: &str) -> Self {
        const OPENING: usize = 160;
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let places = ["/error", "/0/error", "/choices/0/error"];
        let error = places
            .iter()
            .filter_map(|place| json.pointer(place))
            .find(|error| !error.is_null())
            .unwrap_or(&json);
        let said = [error, &error["message"], &error["detail"], &error["title"]]
            .into_iter()
            .find_map(Value::as_str);
        let message = match said {
            Some(message) => message,
            None if body.trim_start().starts_with('<') => PAGE,
            None => body,
        };
        let codes = [
            &error["code"],
            &error["type"],
            &error["details"]["error_code"],
        ];
        Self {
            message: message.to_owned(),
            opening: message
                .chars()
                .take(OPENING)
                .flat_map(char::to_lowercase)
                .collect(),
            codes: codes
                .into_iter()
                .filter_map(Value::as_str)
                .map(str::to_lowercase)
                .collect(),
            error: error.clone(),
        }
    }

    /// Ends the opening where it starts to quote `prompt`, so that a row's text cannot stop a run.
    pub(crate) fn ignore_quotes_of(&mut self, prompt: &str) {
        const SHORTEST_QUOTE: usize = 20;
        let prompt = prompt.to_lowercase();
        let starts = || self.opening.char_indices().map(|(at, _)| at);
        let quote = (starts().zip(starts().chain([self.opening.len()]).skip(SHORTEST_QUOTE)))
            .find(|&(start, end)| prompt.contains(&self.opening[start..end]));
        if let Some((start, _)) = quote {
            self.opening.truncate(start);
        }
    }

    /// Whether one of `names` is a whole word in the opening, or is the error's `param`.
    pub(crate) fn names(&self, names: &[&str]) -> bool {
        let words = (self.opening).split(|c: char| !c.is_alphanumeric() && c != '_');
        (words.chain(self.error["param"].as_str())).any(|word| names.contains(&word))
    }

    /// Whether the whole message contains `text`, which should be unlikely to occur in a prompt.
    pub(crate) fn contains(&self, text: &str) -> bool {
        self.message.contains(text)
    }

    pub(crate) fn message(&self) -> &str {
        &self.message
    }

    /// The message, with the cause that OpenRouter passes on from the provider behind it.
    fn words(&self) -> String {
        match &self.error["metadata"]["raw"] {
            Value::Null => self.message.clone(),
            Value::String(cause) => format!("{}: {cause}", self.message),
            cause => format!("{}: {cause}", self.message),
        }
    }

    /// The entries of `error.details`, in which Google gives retry delays and quota violations.
    fn details(&self) -> impl Iterator<Item = &Value> {
        self.error["details"].as_array().into_iter().flatten()
    }

    fn retry_info(&self) -> Option<Duration> {
        let delay = (self.details()).find_map(|detail| detail["retryDelay"].as_str())?;
        humantime::parse_duration(delay).ok()
    }

    /// The delay that the message states, as in `Please try again in 2m3.5s.`
    fn delay_in_words(&self) -> Option<Duration> {
        let (_, rest) = self.message.split_once("try again in ")?;
        humantime::parse_duration(rest.split(' ').next()?.trim_end_matches('.')).ok()
    }

    fn is_daily_quota(&self, delay: Option<Duration>) -> bool {
        // Gemini asks for a short delay even when the day's quota is gone.
        let violations = (self.details()).filter_map(|detail| detail["violations"].as_array());
        let mut quotas =
            (violations.flatten()).filter_map(|violation| violation["quotaId"].as_str());
        let message = self.message.to_lowercase();
        quotas.any(|quota| quota.contains("PerDay"))
            || (delay.or_else(|| self.delay_in_words()))
                .is_none_or(|delay| delay > LONGEST_DAILY_WAIT)
                && DAILY_WORDS.iter().any(|words| message.contains(words))
    }

    pub(crate) fn says(&self, codes: &[&str], words: &[&str]) -> bool {
        self.codes.iter().any(|code| codes.contains(&code.as_str()))
            || words.iter().any(|words| self.opening.contains(words))
    }

    /// The status that an error inside a 200 stands for, as OpenRouter sends for errors in generation.
    fn inner_status(&self) -> u16 {
        let stated = self.error["code"]
            .as_u64()
            .and_then(|code| u16::try_from(code).ok());
        stated
            .filter(|code| (400..600).contains(code))
            .unwrap_or_else(|| {
                if self.says(&["rate_limit_error", "rate_limit_exceeded"], &[]) {
                    429
                } else if self.says(&["overloaded_error"], &[]) {
                    529
                } else if self.says(&["invalid_request_error", "invalid_prompt"], &[]) {
                    400
                } else {
                    502
                }
            })
    }

    /// The time until the rate limit resets, which OpenRouter gives in the body as Unix milliseconds.
    fn reset(&self, headers: &HeaderMap) -> Option<Duration> {
        let reset = &self.error["metadata"]["headers"]["X-RateLimit-Reset"];
        let milliseconds = reset.as_u64().or_else(|| reset.as_str()?.parse().ok())?;
        headers::until_unix_time(Duration::from_millis(milliseconds), headers)
    }
}

/// Classifies a reply that is an error, whatever its status.
pub(crate) fn classify(
    status: StatusCode,
    headers: &HeaderMap,
    complaint: &Complaint,
    url: Option<&Url>,
) -> Fault {
    let (status, what) = if status.is_success() {
        (complaint.inner_status(), "error")
    } else {
        (status.as_u16(), "HTTP")
    };
    let retry_after = headers::retry_after(headers)
        .or_else(|| complaint.reset(headers))
        .or_else(|| complaint.retry_info());
    let should_retry =
        headers::text(headers, "x-should-retry").and_then(|value| value.parse().ok());
    let kind = kind(status, complaint, retry_after, should_retry);
    let address = url.map_or_else(String::new, |url| {
        format!(
            " (the request went to {}{})",
            url.origin().ascii_serialization(),
            url.path()
        )
    });
    let (cause, fix) = match kind {
        FaultKind::Fatal(Reason::Quota) => (
            "the quota or credit is spent",
            Some("add credit, raise the limit or wait until it is renewed, then resume".into()),
        ),
        FaultKind::Fatal(Reason::Authentication) => (
            "access was denied",
            Some("check the provider's `api_key`".into()),
        ),
        FaultKind::Fatal(Reason::UnknownModel) => (
            "no such model or address",
            Some(format!(
                "check `model` and the provider's `endpoint`{address}"
            )),
        ),
        FaultKind::Fatal(_) => (
            "redirects are not followed",
            Some(format!("set `endpoint` to the final address{address}")),
        ),
        FaultKind::Final(Reason::Rejected) => ("the request was rejected", None),
        BAD_SAMPLE => ("the model's reply had the wrong form", None),
        BLOCKED => ("a firewall or proxy blocked the request", None),
        FaultKind::RateLimit => ("rate limited", None),
        FaultKind::Overload => ("the provider is overloaded or unavailable", None),
        _ => ("the provider failed", None),
    };
    Fault {
        kind,
        summary: format!("{cause} ({what} {status})"),
        detail: complaint.words(),
        discard: (kind == BAD_SAMPLE).then_some(Discard::WrongForm),
        fix,
        retry_after,
        may_be_stale: false,
        replica: None,
    }
}

fn kind(
    status: u16,
    complaint: &Complaint,
    delay: Option<Duration>,
    should_retry: Option<bool>,
) -> FaultKind {
    let has_delay = delay.is_some();
    let spent = complaint.says(QUOTA_CODES, &[])
        || (status == 429 && complaint.is_daily_quota(delay))
        || (matches!(status, 400 | 403 | 429) && !has_delay && complaint.says(&[], QUOTA_WORDS));
    let moderated = complaint.error["metadata"]["reasons"].is_array()
        || complaint.says(&["content_filter"], &["moderation", "flagged"]);
    match status {
        402 if has_delay => FaultKind::RateLimit,
        _ if spent || status == 402 => FaultKind::Fatal(Reason::Quota),
        _ if complaint.says(BAD_SAMPLE_CODES, &[]) => BAD_SAMPLE,
        403 if moderated => FaultKind::Final(Reason::Rejected),
        403 if complaint.message == PAGE => BLOCKED,
        401 | 403 | 407 => FaultKind::Fatal(Reason::Authentication),
        404 | 405 => FaultKind::Fatal(Reason::UnknownModel),
        300..400 => FaultKind::Fatal(Reason::Connection),
        400 if complaint.says(KEY_CODES, KEY_WORDS) => FaultKind::Fatal(Reason::Authentication),
        400 if complaint.says(MODEL_CODES, MODEL_WORDS) => FaultKind::Fatal(Reason::UnknownModel),
        _ if complaint.says(SIZE_CODES, SIZE_WORDS) => FaultKind::Final(Reason::Rejected),
        408 | 409 | 429 | 500.. if should_retry == Some(false) => {
            FaultKind::Final(Reason::ProviderError)
        }
        429 => FaultKind::RateLimit,
        // 498 means that Groq's flex tier is full.
        498 | 503 | 529 => FaultKind::Overload,
        408 | 409 | 500.. => FaultKind::Transient(Reason::ProviderError),
        _ if should_retry == Some(true) => FaultKind::Transient(Reason::ProviderError),
        _ => FaultKind::Final(Reason::Rejected),
    }
}
