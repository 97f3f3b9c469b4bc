//! Why a provider did not take a batch, or did not answer a question about one.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use warpline_core::{Failure, Reason};

use crate::classify::Complaint;
use crate::fault::FaultKind;

#[derive(Clone, Debug)]
pub struct BatchFault {
    pub obstacle: Obstacle,
    /// What to tell the user if the run cannot go on.
    pub failure: Failure,
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// No reply says what became of the request, so it may have been carried out.
    Unclear,
    /// The provider itself says that it has failed. It may have carried the request out, but is done with it.
    Failed,
    /// The provider wants it later.
    Busy,
    /// It knows no such route, batch or file.
    Missing,
    /// The batch has too many requests or bytes.
    TooLarge,
    /// The account has too much waiting. With the most tokens that may wait, if the provider said.
    QueueFull(Option<u64>),
    /// This model cannot be used in batches.
    Unsupported,
    /// Nothing will work until the user has done something.
    Fatal,
}

impl Obstacle {
    pub fn may_pass(self) -> bool {
        self.leaves_doubt() || self == Self::Busy
    }

    /// Whether the request may have been carried out all the same.
    pub fn leaves_doubt(self) -> bool {
        matches!(self, Self::Unclear | Self::Failed)
    }

    /// For a fault of this `kind`, with the status and words of the reply if there was one.
    pub(super) fn of(kind: FaultKind, reply: Option<(u16, &Complaint)>) -> Self {
        let (status, stated) = reply.map_or((0, None), |(status, complaint)| {
            (status, Self::stated_in(complaint).filter(|_| status < 500))
        });
        match (kind, status, stated) {
            (FaultKind::Fatal(Reason::Quota | Reason::Authentication), ..) => Self::Fatal,
            (_, 404 | 405 | 501, _) => Self::Missing,
            (.., Some(stated)) => stated,
            (_, 413, _) => Self::TooLarge,
            (FaultKind::RateLimit | FaultKind::Corrected, ..) => Self::Busy,
            (_, 408 | 502 | 504 | 520..=524, _) => Self::Unclear,
            (_, 500.., _) => Self::Failed,
            (FaultKind::Final(_) | FaultKind::Fatal(_), ..) => Self::Fatal,
            _ => Self::Unclear,
        }
    }

    /// What a complaint about a whole batch says is in the way, in OpenAI's, Azure's or Anthropic's terms.
    pub(super) fn stated_in(complaint: &Complaint) -> Option<Self> {
        static LIMIT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?i)limit:? ([0-9][0-9,]*) enqueued tokens")
                .expect("it is a fixed pattern")
        });
        const TOO_LARGE: [&str; 4] = [
            "too_many_tasks",
            "maximum_requests_exceeded",
            "maximum_input_file_size_exceeded",
            "request_too_large",
        ];
        if complaint.says(&["token_limit_exceeded"], &["enqueued", "processing queue"]) {
            let limit = LIMIT.captures(complaint.message());
            Some(Self::QueueFull(
                limit.and_then(|limit| limit[1].replace(',', "").parse().ok()),
            ))
        } else if complaint.says(&TOO_LARGE, &["too large", "too many requests in"]) {
            Some(Self::TooLarge)
        } else {
            let codes = ["model_not_found", "invalid_deployment_type"];
            (complaint.says(&codes, &["not supported by the batch"])).then_some(Self::Unsupported)
        }
    }
}
