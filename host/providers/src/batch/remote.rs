//! A batch as its provider describes it.

use chrono::DateTime;
use serde_json::Value;

use super::{BatchFault, BatchRoute, Obstacle, Protocol};
use crate::classify::Complaint;
use crate::fault::{Fault, FaultKind};
use warpline_core::Reason;

/// The key of a batch's `metadata` that holds warpline's name for it.
pub(super) const NAME_KEY: &str = "warpline_batch";

#[derive(Clone, Debug)]
pub struct RemoteBatch {
    pub id: String,
    /// In seconds since 1970, by the provider's clock.
    pub created_at: i64,
    pub state: BatchState,
    pub requests: u64,
    /// How many of them have a result.
    pub finished: u64,
    /// How many of those are answers, which are paid for.
    pub answered: u64,
    /// What warpline called it, where the protocol keeps that.
    pub name: Option<String>,
    pub input_file: Option<String>,
    /// What to [download](BatchRoute::download) once it has ended.
    pub results: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum BatchState {
    /// The provider has yet to say whether it takes the batch.
    Validating,
    Running,
    Cancelling,
    Ended(Ending),
}

#[derive(Clone, Debug)]
pub enum Ending {
    Completed,
    Expired,
    Cancelled,
    /// None of it ran, for a cause that lies in the whole.
    Refused(BatchFault),
    /// None of it ran, for the sake of these requests. Each has its position, and an error's body.
    Invalid(Vec<(usize, String)>),
}

impl BatchState {
    pub fn describe(&self) -> &'static str {
        match self {
            Self::Validating => "being checked",
            Self::Running => "running",
            Self::Cancelling => "being cancelled",
            Self::Ended(Ending::Completed) => "finished",
            Self::Ended(Ending::Expired) => "expired",
            Self::Ended(Ending::Cancelled) => "cancelled",
            Self::Ended(Ending::Refused(_) | Ending::Invalid(_)) => "refused",
        }
    }
}

impl BatchRoute {
    /// `None` if this is no batch. A state that is not known counts as running, so nothing is sent twice.
    pub(super) fn read_batch(&self, batch: &Value) -> Option<RemoteBatch> {
        let text = |value: &Value| {
            value
                .as_str()
                .filter(|it| !it.is_empty())
                .map(str::to_owned)
        };
        let count = |keys: &[&str]| {
            let counts = keys
                .iter()
                .filter_map(|key| batch["request_counts"][key].as_u64());
            counts.fold(0, u64::saturating_add)
        };
        let (id, created) = (text(&batch["id"])?, &batch["created_at"]);
        let as_date = || {
            Some(
                DateTime::parse_from_rfc3339(created.as_str()?)
                    .ok()?
                    .timestamp(),
            )
        };
        let mut remote = RemoteBatch {
            id: id.clone(),
            created_at: created.as_i64().or_else(as_date)?,
            state: BatchState::Running,
            requests: count(&["total"]),
            finished: count(&["completed", "failed"]),
            answered: count(&["completed", "succeeded"]),
            name: text(&batch["metadata"][NAME_KEY]),
            input_file: text(&batch["input_file_id"]),
            results: [&batch["output_file_id"], &batch["error_file_id"]]
                .into_iter()
                .filter_map(text)
                .collect(),
        };
        let status = match self.protocol {
            Protocol::Files => &batch["status"],
            Protocol::Inline => {
                remote.finished = count(&["succeeded", "errored", "canceled", "expired"]);
                remote.requests = remote.finished.saturating_add(count(&["processing"]));
                remote.results = vec![id];
                &batch["processing_status"]
            }
        };
        remote.state = match status.as_str()? {
            "validating" => BatchState::Validating,
            "cancelling" | "canceling" => BatchState::Cancelling,
            "ended" if !batch["cancel_initiated_at"].is_null() => {
                BatchState::Ended(Ending::Cancelled)
            }
            "completed" | "ended" => BatchState::Ended(Ending::Completed),
            "expired" => BatchState::Ended(Ending::Expired),
            "cancelled" => BatchState::Ended(Ending::Cancelled),
            "failed" => BatchState::Ended(self.read_errors(&batch["errors"]["data"])),
            _ => BatchState::Running,
        };
        Some(remote)
    }

    fn read_errors(&self, errors: &Value) -> Ending {
        let errors = errors.as_array().map_or(&[][..], Vec::as_slice);
        let complaints = Vec::from_iter(errors.iter().map(|it| Complaint::read(&it.to_string())));
        let stated = (complaints.iter()).find_map(|it| Some((Obstacle::stated_in(it)?, it)));
        let lines = errors.iter().map(|error| {
            let line = usize::try_from(error["line"].as_u64()?).ok()?;
            Some((line.checked_sub(1)?, error.to_string()))
        });
        if let Some(lines) = lines.collect::<Option<Vec<_>>>()
            && stated.is_none()
            && !lines.is_empty()
        {
            return Ending::Invalid(lines);
        }
        let cause = stated
            .map(|(_, complaint)| complaint)
            .or(complaints.first());
        let fault = Fault::new(FaultKind::Final(Reason::Rejected), "the batch failed")
            .detail(cause.map_or("", Complaint::message));
        let obstacle = stated.map_or(Obstacle::Fatal, |(obstacle, _)| obstacle);
        Ending::Refused(self.fault(obstacle, fault))
    }
}
