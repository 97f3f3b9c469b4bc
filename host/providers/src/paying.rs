//! The executor's dealings with money: room in the budget before a request, and its cost after.

use std::sync::Arc;

use warpline_config::GenerationType;
use warpline_core::Failure;
use warpline_core::model::ModelReply;
use warpline_request_admission::TokenEstimate;

use crate::budget::Reservation;
use crate::cost::{Charge, CostMeter, Payer};
use crate::executor::stopping;
use crate::sizes::Expected;
use crate::usage::take_share;
use crate::{ModelRequestExecutor, PreparedRequest};

impl ModelRequestExecutor {
    pub fn cost_meter(&self) -> &Arc<CostMeter> {
        &self.spending.meter
    }

    /// Counts an answer that an earlier run paid for.
    pub fn count_reused(&self, request: &PreparedRequest, reply: &ModelReply) {
        let charge = Charge {
            is_batched: request.goes_in_a_batch(),
            ..Charge::of_reply(reply, request.tokens.input)
        };
        self.spending.meter.count_reused(request.payer(), charge);
    }

    /// Fails once the budget is spent.
    pub fn check_budget(&self) -> Result<(), Failure> {
        self.spending.check()
    }

    /// Whether it has a cap that depends on how long replies turn out.
    pub fn has_uncertain_cap(&self) -> bool {
        let budget = self.spending.budget;
        budget.max_cost.is_some() || budget.max_tokens.is_some()
    }

    /// Waits for room under `max_cost`, if that is set.
    pub(crate) async fn reserve(
        &self,
        request: &PreparedRequest,
    ) -> Result<Option<Reservation>, Failure> {
        if self.spending.budget.max_cost.is_none() {
            return Ok(None);
        }
        let payer = request.payer();
        let expect = || self.expect(&payer, request.tokens, false);
        let reserving = Box::pin(self.spending.reserve(&payer, expect));
        let reserved = self.stopping.run_until_cancelled(reserving).await;
        reserved.ok_or_else(stopping)?.map(Some)
    }

    pub(crate) fn expect(
        &self,
        payer: &Payer,
        mut tokens: TokenEstimate,
        is_batched: bool,
    ) -> Expected {
        let kind = (self.models.get(&*payer.alias)).map(|model| model.resolved.generation_type);
        if kind == Some(GenerationType::Embedding) {
            tokens.max_output = Some(0);
        }
        let shape = Charge {
            images: (kind == Some(GenerationType::Image)).into(),
            is_batched,
            ..Charge::default()
        };
        self.spending.meter.sizes(payer).expect(tokens, shape)
    }

    /// Divides what a reply cost among the columns whose texts its request carried. One that
    /// `is_lost` without a count was probably written to its end, and so took as much as the others.
    pub(crate) fn count_cost(&self, request: &PreparedRequest, mut charge: Charge, is_lost: bool) {
        let meter = &self.spending.meter;
        if is_lost && charge.is_estimate {
            let usual = meter.sizes(&request.payer()).mean_output() as u64;
            charge.usage.output_tokens = charge.usage.output_tokens.max(usual);
        }
        if request.columns.len() <= 1 {
            return meter.count_paid(request.payer(), charge);
        }
        let mut whole = request.columns.iter().map(|(_, part)| part.max(&1)).sum();
        for (column, part) in &*request.columns {
            let share = Charge {
                usage: take_share(&mut charge.usage, *part.max(&1), whole),
                expected_input: *part,
                ..charge
            };
            whole -= part.max(&1);
            let payer = Payer {
                column: Some(column.clone()),
                ..request.payer()
            };
            meter.count_paid(payer, share);
        }
    }
}
