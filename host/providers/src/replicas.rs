//! What the executor does where a provider lists replicas: it follows the list, and takes a request away
//! from a replica that fails it.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::future;
use tokio::time::{sleep, timeout};
use warpline_config::ProviderConfig;
use warpline_core::Reason;
use warpline_core::model::ModelReply;
use warpline_request_admission::{RequestAdmissionItem, RequestAdmissionLease, Stall, StallWatch};

use crate::fault::{Fault, FaultKind, ReplicaFault};
use crate::provider::{Remote, Transport};
use crate::usage::Discard;
use crate::{ModelRequestExecutor, PreparedRequest};

/// The most replicas that a rejected request is sent to. Some may have a smaller context than others.
const MOST_REJECTIONS: u32 = 32;
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);
const EMPTY: FaultKind = FaultKind::Final(Reason::EmptyReply);

/// The attempts at replicas that one request has had without using a retry.
#[derive(Default)]
pub(crate) struct Detours {
    rejections: u32,
    has_reconnected: bool,
}

/// Makes a fault of an empty answer that another replica could be asked for. Left to its column, the
/// request would come back to the replica that has its prefix.
pub(crate) fn refuse_if_empty(
    reply: ModelReply,
    lease: &RequestAdmissionLease,
) -> Result<ModelReply, Fault> {
    let is_empty = matches!(&reply, ModelReply::Chat(chat)
        if chat.content.trim().is_empty() && chat.reasoning.is_none() && chat.tool_calls.is_empty() && !chat.truncated);
    match is_empty && lease.could_go_elsewhere() {
        true => Err(Fault::new(EMPTY, "the reply was empty").discards(Discard::WrongForm)),
        false => Ok(reply),
    }
}

/// Names the replica in a fault. One that would stop the run sets the replica aside, if another may work.
pub(crate) fn place_fault(fault: &mut Fault, lease: &RequestAdmissionLease) {
    fault.replica = lease.replica_name().map(|name| {
        Box::new(ReplicaFault {
            position: lease.replica(),
            name: name.clone(),
            is_wrong: matches!(fault.kind, FaultKind::Fatal(_)) && lease.set_aside_as_wrong(),
        })
    });
}

impl ModelRequestExecutor {
    /// Notes where an attempt failed. Returns whether the next one is due now and uses no retry, because
    /// the fault is mended, or may be that of one replica alone.
    pub(crate) fn goes_again_at_once(
        &self,
        request: &PreparedRequest,
        fault: &Fault,
        item: &mut RequestAdmissionItem,
        detours: &mut Detours,
    ) -> bool {
        let replica = match &fault.replica {
            Some(replica) if !matches!(fault.kind, FaultKind::Corrected | FaultKind::RateLimit) => {
                replica
            }
            _ => return fault.kind == FaultKind::Corrected,
        };
        // A server may close a kept connection at any time. The replica is well, and still has the prefix.
        if fault.may_be_stale && !std::mem::replace(&mut detours.has_reconnected, true) {
            return true;
        }
        item.tried.insert(replica.position);
        let goes_elsewhere = match fault.kind {
            EMPTY => true,
            // A reply that was paid for and withheld would be withheld elsewhere too.
            FaultKind::Final(_) if fault.discard.is_none() => {
                detours.rejections += 1;
                detours.rejections < MOST_REJECTIONS
                    && (self.admission).has_untried_replica(item.endpoint, &item.tried)
            }
            _ => replica.is_wrong,
        };
        if goes_elsewhere
            && self
                .admission
                .is_replica_down(item.endpoint, replica.position)
        {
            self.log(request, fault);
        }
        goes_elsewhere
    }

    /// Ends only if the replica of a request in flight stalls.
    pub(crate) async fn stall(
        &self,
        request: &PreparedRequest,
        watch: Option<StallWatch>,
    ) -> Fault {
        let Some(watch) = watch else {
            return future::pending().await;
        };
        loop {
            sleep(BETWEEN_LOOKS).await;
            match watch.look() {
                Stall::No => {}
                // The replica's signs of life show what came of it.
                Stall::Check => drop(
                    timeout(
                        Stall::CHECK_TIME,
                        Box::pin(self.probe(&request.model, Some(watch.replica))),
                    )
                    .await,
                ),
                Stall::Yes(silence) => {
                    let summary = format!("no part of any answer came for {} s", silence.as_secs());
                    return Fault::new(FaultKind::Silence, summary).discards(Discard::TimedOut);
                }
            }
        }
    }

    /// Keeps the replicas of each provider that has an `endpoints_file` in step with it. It never ends.
    pub async fn follow_endpoints_files(&self) -> Infallible {
        let mut providers = HashMap::<_, (_, Vec<_>)>::new();
        for (index, endpoint) in self.resolver().endpoints().iter().enumerate() {
            if let Some(Transport::Http(remote)) = self.transport(index) {
                let provider = providers.entry(&endpoint.key.provider);
                provider
                    .or_insert((&remote.addresses, Vec::new()))
                    .1
                    .push(index);
            }
        }
        let following = providers.iter().map(|(name, (addresses, endpoints))| {
            addresses.follow_file(name, move || {
                let listing = addresses.listing();
                (endpoints.iter())
                    .for_each(|&endpoint| self.admission.list_replicas(endpoint, &listing));
            })
        });
        future::join_all(following).await;
        future::pending().await
    }

    /// For each replica that a provider lists now, its name and the provider with that replica alone.
    /// It is empty for any other provider.
    pub fn single_replicas(
        &self,
        alias: &str,
        provider: &ProviderConfig,
    ) -> Vec<(Arc<str>, ProviderConfig)> {
        let Some(Transport::Http(Remote { addresses, .. })) =
            self.model(alias).ok().map(|it| &it.transport)
        else {
            return Vec::new();
        };
        let listing = addresses
            .listing()
            .into_iter()
            .enumerate()
            .filter(|_| addresses.are_replicas);
        let alone = |replica| ProviderConfig {
            endpoints: Some(vec![addresses.url(replica).into()]),
            endpoints_file: None,
            ..provider.clone()
        };
        listing
            .map(|(replica, (name, _))| (name, alone(replica)))
            .collect()
    }
}
