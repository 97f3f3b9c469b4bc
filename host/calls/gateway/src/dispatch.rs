//! Where a call goes that the journal has no answer to.

use std::sync::atomic::Ordering;

use serde_json::Value;
use warpline_core::model::ModelReply;
use warpline_core::{BoxFuture, CallKey, Failure, RowKey};
use warpline_journal::History;
use warpline_providers::PreparedRequest;

use crate::replay::{Awaited, CutOff};
use crate::run::Dispatch;
use crate::task::TaskCalls;

impl TaskCalls {
    pub(crate) async fn dispatch_request(
        &self,
        call: CallKey,
        request: &PreparedRequest,
        history: &History,
    ) -> Result<ModelReply, Failure> {
        let (run, row) = (&self.spec.run, call.row);
        let exemption = || self.exemption(&call, history);
        match &run.dispatch {
            Dispatch::Direct => {}
            Dispatch::Rehearsal(rehearsal) => {
                if self.spec.log.is_newly_parked(&call) {
                    let is_batched = request.goes_in_a_batch() && exemption().is_none();
                    rehearsal.count_request(&call, request, is_batched);
                }
                return Err(self.park(row));
            }
            Dispatch::Batches(batches) => {
                if let Some(verdict) = batches.verdict(&call, request) {
                    return verdict;
                }
                match request.goes_in_a_batch().then(exemption) {
                    None => {}
                    Some(Some(cause)) => batches.note_exempt(&call.column, cause),
                    Some(None) => {
                        run.executor.check_budget()?;
                        if let Some(result) = Box::pin(run.executor.try_thinking(request)).await {
                            return result;
                        }
                        if self.spec.log.is_newly_parked(&call) {
                            batches.park(call, request)?;
                        }
                        return Err(self.park(row));
                    }
                }
            }
        }
        let reply = Box::pin(run.executor.execute(request)).await?;
        self.spec.log.note_paid(&call, request.endpoint());
        Ok(reply)
    }

    pub(crate) async fn dispatch_service_call(
        &self,
        call: CallKey,
        fetch: BoxFuture<'static, Result<Value, Failure>>,
    ) -> Result<Value, Failure> {
        let Dispatch::Rehearsal(rehearsal) = &self.spec.run.dispatch else {
            return self.spec.services.clone().watch(fetch).await;
        };
        if self.spec.log.is_newly_parked(&call) {
            rehearsal.count_service_call();
        }
        Err(self.park(call.row))
    }

    /// Why a call cannot wait for a batch. Its answer is of use only if the next pass makes the same request.
    fn exemption(&self, call: &CallKey, history: &History) -> Option<&'static str> {
        if self.is_remembered.load(Ordering::Relaxed) {
            Some("a Python function need not make the same request twice")
        } else if self.spec.shares_calls {
            Some("it makes a whole row group at once, so each of its calls would take a pass")
        } else {
            (history.was_answered_lately(call))
                .then_some("a cell made another request than in the pass before")
        }
    }

    fn park(&self, row: RowKey) -> Failure {
        self.replays.cut_off(row, CutOff::Parked(Awaited::Request))
    }
}
