//! What a dry run would have asked for.

use std::collections::{BTreeMap, HashSet};

use parking_lot::Mutex;
use warpline_batches::digest;
use warpline_core::CallKey;
use warpline_providers::{Payer, PreparedRequest};

pub struct Rehearsal {
    /// The digests of the calls that are in a batch already.
    submitted: HashSet<u128>,
    unasked: Mutex<Unasked>,
}

/// The calls of one pass that the journal had no answer to.
#[derive(Clone, Debug, Default)]
pub struct Unasked {
    /// How many requests, and their estimated input tokens.
    pub requests: BTreeMap<(Payer, Way), (u64, u64)>,
    /// To tools, remote validators and plugins' hosts.
    pub service_calls: u64,
}

/// How a request would get its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Way {
    Direct,
    NewBatch,
    /// It is in a batch already.
    Submitted,
}

impl Rehearsal {
    pub fn new(submitted: HashSet<u128>) -> Self {
        Self {
            submitted,
            unasked: Mutex::default(),
        }
    }

    /// Gives what has been counted, and starts again.
    pub fn take(&self) -> Unasked {
        std::mem::take(&mut self.unasked.lock())
    }

    pub(crate) fn count_request(
        &self,
        call: &CallKey,
        request: &PreparedRequest,
        is_batched: bool,
    ) {
        let way = match is_batched {
            _ if !self.submitted.is_empty() && self.submitted.contains(&digest(call)) => {
                Way::Submitted
            }
            true => Way::NewBatch,
            false => Way::Direct,
        };
        let mut unasked = self.unasked.lock();
        let (requests, tokens) = unasked.requests.entry((request.payer(), way)).or_default();
        *requests += 1;
        *tokens += request.estimated_input();
    }

    pub(crate) fn count_service_call(&self) {
        self.unasked.lock().service_calls += 1;
    }
}
