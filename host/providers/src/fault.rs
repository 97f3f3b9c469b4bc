use std::sync::Arc;
use std::time::Duration;

use warpline_core::{Failure, ProviderModelKey, Reason, Recovery};
use warpline_request_admission::RequestOutcome;
use warpline_text::excerpt;

use crate::secrets::Secrets;
use crate::usage::Discard;

/// Why one attempt gave no reply.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub kind: FaultKind,
    /// The cause in warpline's own words, and so fit for a log.
    pub summary: String,
    /// The cause in the provider's words, which may quote the prompt or the key.
    pub detail: String,
    pub fix: Option<String>,
    pub retry_after: Option<Duration>,
    /// Why the reply is thrown away, if the provider may have worked on one and so bills for it.
    pub discard: Option<Discard>,
    /// The connection broke before any reply, as a kept one does that the server has just closed.
    pub may_be_stale: bool,
    /// The replica at which it happened, where the provider lists replicas.
    pub replica: Option<Box<ReplicaFault>>,
}

#[derive(Clone, Debug)]
pub(crate) struct ReplicaFault {
    pub position: usize,
    pub name: Arc<str>,
    /// The fault would stop the run, but the replica was set aside instead, since another may work.
    pub is_wrong: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FaultKind {
    RateLimit,
    Overload,
    /// The `timeout` that the user set has passed.
    Timeout,
    /// The server stayed silent for too long. It applies only where no `timeout` is set.
    Silence,
    /// The cause is mended: the next attempt has another dialect or a new key, and uses no retry.
    Corrected,
    /// Another attempt may work.
    Transient(Reason),
    /// This request will never work.
    Final(Reason),
    /// No request will work.
    Fatal(Reason),
}

impl Fault {
    pub(crate) fn new(kind: FaultKind, summary: impl Into<String>) -> Self {
        Self {
            kind,
            summary: summary.into(),
            detail: String::new(),
            fix: None,
            retry_after: None,
            discard: None,
            may_be_stale: false,
            replica: None,
        }
    }

    pub(crate) fn unreadable(detail: impl ToString) -> Self {
        Self::new(
            FaultKind::Transient(Reason::ProviderError),
            "the reply could not be read",
        )
        .detail(detail)
    }

    pub(crate) fn withheld(detail: impl ToString) -> Self {
        Self::new(
            FaultKind::Final(Reason::Rejected),
            "the provider withheld the answer",
        )
        .detail(detail)
        .discards(Discard::Filtered)
    }

    pub(crate) fn unfinished(detail: impl ToString) -> Self {
        Self::new(
            FaultKind::Transient(Reason::Truncated),
            "the provider did not finish the reply",
        )
        .detail(detail)
        .discards(Discard::Unfinished)
    }

    pub(crate) fn discards(self, why: Discard) -> Self {
        Self {
            discard: Some(why),
            ..self
        }
    }

    pub(crate) fn detail(self, detail: impl ToString) -> Self {
        Self {
            detail: detail.to_string(),
            ..self
        }
    }

    pub(crate) fn fix(self, fix: impl Into<String>) -> Self {
        Self {
            fix: Some(fix.into()),
            ..self
        }
    }

    pub(crate) fn outcome(&self) -> RequestOutcome {
        let retry_after = self.retry_after;
        match self.kind {
            FaultKind::RateLimit => RequestOutcome::RateLimited { retry_after },
            FaultKind::Overload => RequestOutcome::Overloaded { retry_after },
            FaultKind::Timeout => RequestOutcome::ProviderTimeout,
            FaultKind::Silence => RequestOutcome::Silent,
            FaultKind::Transient(_) => RequestOutcome::ProviderFailure { retry_after },
            FaultKind::Corrected | FaultKind::Final(_) | FaultKind::Fatal(_) => {
                RequestOutcome::Rejected
            }
        }
    }

    pub(crate) fn with_detail(&self, secrets: &Secrets) -> String {
        const LONGEST_DETAIL: usize = 300;
        // Hide secrets before shortening, which could otherwise leave half a key.
        match excerpt(&secrets.hide(&self.detail), LONGEST_DETAIL) {
            detail if detail.is_empty() => self.summary.clone(),
            detail => format!("{}: {detail}", self.summary),
        }
    }

    /// What the caller is told once no attempt is left.
    pub(crate) fn failure(&self, endpoint: &ProviderModelKey, secrets: &Secrets) -> Failure {
        let (reason, recovery) = match self.kind {
            FaultKind::RateLimit | FaultKind::Overload | FaultKind::Corrected => {
                (Reason::ProviderError, Recovery::GiveUp)
            }
            FaultKind::Timeout | FaultKind::Silence => (Reason::Timeout, Recovery::GiveUp),
            FaultKind::Transient(reason) => (reason, Recovery::GiveUp),
            FaultKind::Final(reason) => (reason, Recovery::DropRow),
            FaultKind::Fatal(reason) => (reason, Recovery::StopRun),
        };
        let ProviderModelKey { provider, model } = endpoint;
        let replica = (self.replica.as_ref()).map(|replica| format!(", replica {}", replica.name));
        let mut message = format!(
            "provider `{provider}`{}, model `{model}`: {}",
            replica.unwrap_or_default(),
            self.with_detail(secrets)
        );
        if let Some(fix) = &self.fix {
            message.extend(["; ", fix]);
        }
        Failure::new(reason, message).recover_by(recovery)
    }
}
