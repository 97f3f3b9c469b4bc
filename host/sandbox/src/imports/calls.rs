//! Calls that a guest has sent. While it waits for one, all of them make progress.

use std::collections::HashMap;

use futures::future::{AbortHandle, Abortable, abortable};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use warpline_core::{BoxFuture, Calls, Failure, Reason, Recovery};
use wasmtime::component::Resource;
use wasmtime::{Result, bail};

use super::chat::Answered;
use super::{GuestResult, State, rows};
use crate::contract::wit::rows as wit;
use crate::fetch::Response;
use crate::halt::Halt;
use crate::limits::Limit;

pub(super) enum CallResult {
    Chat(Box<Answered>),
    /// The result of one of the job's tools.
    Tool(String),
    Vectors(Vec<Vec<f64>>),
    Http(Response),
    /// The host would not make the call.
    Refused(wit::Failure),
}

impl CallResult {
    fn bytes(&self) -> usize {
        match self {
            Self::Chat(answered) => answered.bytes(),
            Self::Tool(text) => text.len(),
            Self::Vectors(vectors) => vectors.iter().map(|vector| size_of_val(&**vector)).sum(),
            Self::Http(response) => response.bytes(),
            Self::Refused(_) => 0,
        }
    }
}

type Settled = Result<CallResult, Failure>;
pub(super) type Answering = BoxFuture<'static, Settled>;

/// A guest's handle on one call.
#[allow(unreachable_pub)]
pub struct Pending {
    id: u64,
}

struct Call {
    /// The index of the call's row in the batch.
    index: usize,
    /// The bytes that its request and its answer are charged to the instance's memory.
    bytes: usize,
    cancel: AbortHandle,
    answer: Option<Settled>,
}

#[derive(Default)]
pub(crate) struct InFlight {
    sent: u64,
    calls: HashMap<u64, Call>,
    running: FuturesUnordered<Abortable<BoxFuture<'static, (u64, Settled)>>>,
}

impl InFlight {
    pub(crate) async fn drain(&mut self) {
        while self.running.next().await.is_some() {}
    }
}

impl State {
    /// Sends a call for `row`, and charges `bytes` of memory for its request. `start` may refuse it.
    pub(super) fn send_call(
        &mut self,
        row: &Resource<wit::Row>,
        bytes: usize,
        start: impl FnOnce(&mut Calls) -> Result<Answering, wit::Failure>,
    ) -> Result<Resource<Pending>> {
        let index = rows::index(row);
        let calls = self
            .role
            .work()?
            .count_call(index, self.limits.calls_per_row())?;
        self.memory.take(bytes)?;
        let answering = start(calls)
            .unwrap_or_else(|refusal| futures::future::ok(CallResult::Refused(refusal)).boxed());
        let id = self.calls.sent;
        self.calls.sent += 1;
        let (running, cancel) = abortable(answering.map(move |answer| (id, answer)).boxed());
        self.calls.running.push(running);
        let call = Call {
            index,
            bytes,
            cancel,
            answer: None,
        };
        self.calls.calls.insert(id, call);
        Ok(self.handles.push(Pending { id })?)
    }

    /// Waits for a call, and gives what `read` takes from its answer.
    pub(super) async fn await_call<T>(
        &mut self,
        pending: Resource<Pending>,
        read: impl FnOnce(&CallResult) -> Option<Result<T, &Failure>>,
    ) -> GuestResult<T> {
        let id = self.handles.get(&pending)?.id;
        while self
            .calls
            .calls
            .get(&id)
            .is_some_and(|call| call.answer.is_none())
        {
            match self.timekeeper.excuse(self.calls.running.next()).await {
                Some(Ok((id, answer))) => self.settle(id, answer)?,
                Some(Err(_cancelled)) => {}
                None => break,
            }
        }
        let Some(Call {
            index,
            answer: Some(answer),
            ..
        }) = self.calls.calls.get(&id)
        else {
            bail!("the call is not known");
        };
        let read = match answer {
            Ok(CallResult::Refused(refusal)) => return Ok(Err(refusal.clone())),
            Ok(answer) => read(answer),
            Err(failure) => Some(Err(failure)),
        };
        match read {
            Some(Ok(value)) => Ok(Ok(value)),
            Some(Err(failure)) => {
                self.role.work()?.note_failure(*index, failure.reason);
                Ok(Err(failure.into()))
            }
            None => bail!("the answer is of another kind than the call"),
        }
    }

    pub(super) fn cancel_call(&mut self, pending: Resource<Pending>) -> Result<()> {
        let id = self.handles.delete(pending)?.id;
        if let Some(call) = self.calls.calls.remove(&id) {
            call.cancel.abort();
            // An unanswered call holds its request until it is next polled, so that stays counted.
            if call.answer.is_some() {
                self.memory.give_back(call.bytes);
            }
        }
        Ok(())
    }

    fn settle(&mut self, id: u64, answer: Settled) -> Result<(), Halt> {
        let Some(call) = self.calls.calls.get_mut(&id) else {
            return Ok(());
        };
        match answer {
            Err(failure) if is_for_the_scheduler(&failure) => Err(Halt::PassedUp {
                index: call.index,
                failure,
            }),
            Err(failure) if failure.reason == Reason::PluginLimit => {
                Err(Halt::Breach(Limit::Response))
            }
            answer => {
                let bytes = answer.as_ref().map_or(0, CallResult::bytes);
                self.memory.take(bytes)?;
                call.bytes += bytes;
                call.answer = Some(answer);
                Ok(())
            }
        }
    }
}

/// Whether to hide a failure from the guest, which could turn an outage or a stop into a row's value.
fn is_for_the_scheduler(failure: &Failure) -> bool {
    matches!(
        failure.recovery,
        Recovery::GiveUp | Recovery::Defer | Recovery::StopRun
    ) || failure.reason == Reason::Cancelled
}
