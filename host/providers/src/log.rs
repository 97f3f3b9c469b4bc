//! What the log says of failed attempts: a warning now and then, and the rest as debug lines.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::fault::{Fault, FaultKind};
use crate::{ModelRequestExecutor, PreparedRequest};

const BETWEEN_WARNINGS: Duration = Duration::from_secs(60);

/// When each topic was last logged as a warning, for one endpoint.
#[derive(Default)]
pub(crate) struct Warnings(Mutex<HashMap<Topic, Instant>>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Topic {
    RateLimit,
    Outage,
    SetAside { replica: usize },
    Other,
}

impl Warnings {
    fn is_due(&self, topic: Topic) -> bool {
        let mut warned = self.0.lock();
        let is_due = warned
            .get(&topic)
            .is_none_or(|at| at.elapsed() >= BETWEEN_WARNINGS);
        if is_due {
            warned.insert(topic, Instant::now());
        }
        is_due
    }
}

impl ModelRequestExecutor {
    pub(crate) fn log(&self, request: &PreparedRequest, fault: &Fault) {
        let endpoint = request.endpoint();
        let is_down = self.pressure().endpoint(endpoint).is_down;
        let set_aside = (fault.replica.as_ref())
            .filter(|it| self.admission.is_replica_down(endpoint, it.position));
        let (topic, action) = match set_aside {
            _ if fault.kind == FaultKind::RateLimit => (
                Topic::RateLimit,
                "the provider is limiting requests, so they slow down to fit",
            ),
            Some(replica) if replica.is_wrong || !is_down => (
                Topic::SetAside {
                    replica: replica.position,
                },
                "it is set aside and probed, and its requests go to the other replicas",
            ),
            _ if is_down => (
                Topic::Outage,
                "it seems to be down, so its rows wait while a few probes go out",
            ),
            _ => (Topic::Other, "trying again"),
        };
        // Log the provider's own words only for refusals, since other errors may quote the prompt.
        let cause = match fault.kind {
            FaultKind::RateLimit | FaultKind::Overload => {
                &fault.with_detail(&request.model.secrets)
            }
            _ => &fault.summary,
        };
        let replica = fault
            .replica
            .as_ref()
            .map(|replica| format!(" at {}", replica.name));
        let subject = format!(
            "{}{}",
            self.resolver().endpoints()[endpoint].key,
            replica.unwrap_or_default()
        );
        if self.endpoints[endpoint].warnings.is_due(topic) {
            let pause = (fault.retry_after).filter(|pause| *pause >= BETWEEN_WARNINGS);
            let pause =
                pause.map(|pause| format!(", after the {} s that it asks for", pause.as_secs()));
            tracing::warn!("{subject}: {cause}; {action}{}", pause.unwrap_or_default());
        } else {
            tracing::debug!("{subject}: {cause}; {action}");
        }
    }
}
