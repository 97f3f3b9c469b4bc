//! The lines of a batch's results.

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde::Deserialize;
use serde_json::value::RawValue;
use warpline_core::model::ModelReply;

use super::{BatchRoute, SentRequest, Setback};
use crate::ModelRequestExecutor;
use crate::classify::{Complaint, classify};
use crate::cost::{Charge, Payer};
use crate::fault::FaultKind;
use crate::learning::has_empty_thinking;
use crate::protocol::Unusable;
use crate::request::restore_tool_names;
use crate::usage::{Bill, Discard};

/// What became of a request that the provider ran.
pub struct Outcome {
    pub result: Result<ModelReply, Setback>,
    bill: Option<Bill>,
    discard: Option<Discard>,
}

/// OpenAI's has `response` or `error`, and Anthropic's `result`.
#[derive(Deserialize)]
struct Line<'a> {
    custom_id: String,
    #[serde(borrow)]
    response: Option<Response<'a>>,
    error: Option<&'a RawValue>,
    result: Option<InlineResult<'a>>,
}

#[derive(Deserialize)]
struct Response<'a> {
    status_code: u16,
    #[serde(borrow)]
    body: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct InlineResult<'a> {
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

impl BatchRoute {
    /// A line's request id, with the status and body that the request would have got by itself, unless
    /// it expired or was cancelled before it ran. `None` if the line is no result.
    pub fn read_line(line: &[u8]) -> Option<(String, Option<(u16, &str)>)> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let line: Line = serde_json::from_slice(line).ok()?;
        let (message, inline_error) = line
            .result
            .as_ref()
            .map_or((None, None), |it| (it.message, it.error));
        let response = (line.response.as_ref()).and_then(|it| Some((it.status_code, it.body?)));
        let reply = match (
            response.or(message.map(|it| (200, it))),
            line.error.or(inline_error),
        ) {
            (Some((status, body)), _) => Some((status, body.get())),
            (None, Some(error)) => status_of(error.get()).map(|status| (status, error.get())),
            (None, None) if line.result.is_some() => None,
            (None, None) => Some((line.response?.status_code, "")),
        };
        Some((line.custom_id, reply))
    }

    /// Reads a reply as far as that is possible without its request.
    pub fn read_reply(&self, sent: &SentRequest, status: u16, body: &str) -> Outcome {
        let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
        let body = match status.is_success() {
            true => self.secrets.hide_key(body),
            false => self.secrets.hide(body).into(),
        };
        let setback = |is_final| {
            Err(Setback {
                status: status.as_u16(),
                body: body.clone().into(),
                dialect: sent.dialect,
                is_final,
            })
        };
        let decoded = match status.is_success() {
            true => sent.dialect.route.decode(&body, sent.texts),
            false => Err(Unusable::ErrorBody),
        };
        match decoded {
            Ok(reply) if sent.may_lose_thinking && has_empty_thinking(&reply) => Outcome {
                result: setback(true),
                bill: Some(Bill::of_reply(&reply)),
                discard: Some(Discard::WrongForm),
            },
            Ok(mut reply) => {
                restore_tool_names(&mut reply, sent.renamed_tools.iter());
                Outcome {
                    bill: Some(Bill::of_reply(&reply)),
                    discard: Discard::of(&reply),
                    result: Ok(reply),
                }
            }
            Err(unusable) => {
                let fault = match unusable {
                    Unusable::Fault(fault) => fault,
                    _ => classify(status, &HeaderMap::new(), &Complaint::read(&body), None),
                };
                Outcome {
                    result: setback(matches!(fault.kind, FaultKind::Final(_))),
                    bill: Bill::of_unusable(&body),
                    discard: fault.discard,
                }
            }
        }
    }
}

/// The status that an error stands for. `None` if it says that its request never ran.
fn status_of(error: &str) -> Option<u16> {
    let statuses: [(&[&str], _); 8] = [
        (&["batch_expired", "batch_cancelled"], None),
        (&["invalid_request_error", "invalid_request"], Some(400)),
        (&["authentication_error"], Some(401)),
        (&["billing_error"], Some(402)),
        (&["permission_error"], Some(403)),
        (&["not_found_error"], Some(404)),
        (&["rate_limit_error", "rate_limit_exceeded"], Some(429)),
        (&["overloaded_error"], Some(529)),
    ];
    let complaint = Complaint::read(error);
    let known = statuses
        .iter()
        .find(|(codes, _)| complaint.says(codes, &[]));
    known.map_or(Some(500), |(_, status)| *status)
}

impl ModelRequestExecutor {
    /// Counts a request of a batch, once what became of it is stored.
    pub fn count_outcome(&self, payer: Payer, sent: &SentRequest, outcome: &Outcome) {
        let charge = outcome.bill.map(|bill| Charge {
            is_batched: true,
            ..bill.charge(sent.input_tokens)
        });
        self.spending.add_request();
        let mut endpoints = self.resolver().endpoints().iter().zip(&self.endpoints);
        if let Some((_, account)) = endpoints.find(|(it, _)| it.key == payer.endpoint) {
            let mut usage = account.usage.lock();
            usage.requests += 1;
            usage.replies += u64::from(outcome.result.is_ok());
            outcome
                .discard
                .into_iter()
                .for_each(|why| usage.count_discard(why));
            (charge.iter()).for_each(|it| self.spending.add_tokens(usage.count_tokens(it)));
        }
        if let Some(charge) = charge {
            self.spending.meter.count_paid(payer, charge);
        }
    }
}
