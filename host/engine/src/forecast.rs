//! From what a dry run saw to what the real one would pay.
//!
//! The dry run saw each request whose inputs are known. Those behind a missing answer, and the length
//! of every reply, are estimated from the column's earlier answers, or else assumed.

use std::collections::HashSet;
use std::sync::Arc;

use warpline_config::{GenerationType, ModelConfig};
use warpline_core::model::{ModelReply, Usage};
use warpline_core::storage::Result;
use warpline_core::{ProviderModelKey, StepKind};
use warpline_gateway::Unasked;
use warpline_journal::Recorded;
use warpline_plan::{Plan, PlanNode};
use warpline_providers::{BYTES_PER_TOKEN, Charge, Payer};
use warpline_store::Dataset;
use warpline_text::excerpt;

use crate::control::Progress;
use crate::outcome::{Outcome, Stop};

/// How many of a column's stored answers are read.
const SAMPLE_SIZE: u32 = 500;
/// The tokens of a chat reply and of an image, where the journal has none to go by.
const ASSUMED_REPLY: u32 = 500;
const ASSUMED_IMAGE: u32 = 4000;

/// What a run would reuse and pay.
#[derive(Debug)]
#[non_exhaustive]
pub struct Forecast {
    /// Set where the dry run did not get to its end, as the real one would not.
    pub stop: Option<Stop>,
    /// The roots whose rows stay as they are, without running again.
    pub kept_roots: u64,
    pub lines: Vec<ForecastLine>,
    /// Requests that are in a batch already. They are in no line.
    pub submitted: u64,
    /// Calls to tools, remote validators and plugins' hosts that are known to be due.
    pub service_calls: u64,
    /// What the figures rest on, in whole sentences.
    pub remarks: Vec<String>,
}

/// One column's use of one model. Its tokens and dollars are always estimates.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ForecastLine {
    pub column: Arc<str>,
    pub alias: Arc<str>,
    pub endpoint: ProviderModelKey,
    pub reused_answers: u64,
    /// Those that the dry run saw.
    pub known_requests: u64,
    /// Those that depend on answers which are not there yet.
    pub estimated_requests: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// `None` if the model has no price.
    pub dollars: Option<f64>,
}

pub(crate) struct Rehearsed<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) dataset: &'a Dataset,
    pub(crate) progress: Progress,
    pub(crate) unasked: Unasked,
    pub(crate) outcome: Outcome,
    pub(crate) kept_roots: u64,
    pub(crate) is_exact: bool,
}

/// The means of a column's earlier answers.
struct Habit {
    calls_per_cell: f64,
    /// `None` where the provider did not count.
    input: Option<f64>,
    output: f64,
}

impl Rehearsed<'_> {
    pub(crate) fn forecast(self) -> Result<Forecast> {
        let mut remarks = Vec::new();
        let reaching = self
            .progress
            .expected_rows_or(|step| self.untried_ratio(step, &mut remarks));
        let (mut lines, mut assumed) = (Vec::new(), Vec::new());
        // By node: whether some of its cells have no value yet, and the tokens of a reply.
        let (mut is_open, mut reply_tokens) = (Vec::new(), Vec::<f64>::new());
        for (node, cells) in self.plan.nodes.iter().zip(&self.outcome.last_pass) {
            let is_held_up = node.depends_on.iter().any(|&input| is_open[input]);
            is_open.push(is_held_up || cells.parked > 0);
            let rows = reaching.get(node.step).copied().unwrap_or(reaching[0]);
            let open_cells = match is_held_up {
                true => rows.saturating_sub(cells.done).max(cells.parked),
                false => cells.parked,
            };
            let aliases = &node.generator.description().model_aliases;
            let models = Vec::from_iter(
                self.plan
                    .models
                    .iter()
                    .filter(|it| aliases.contains(&it.alias)),
            );
            let Some(first) = models.first() else {
                reply_tokens.push(node.reads.iter().map(|&input| reply_tokens[input]).sum());
                continue;
            };
            let habit = self.habit(node)?;
            let output = |model| {
                habit
                    .as_ref()
                    .map_or_else(|| assumed_reply(model), |it| it.output)
            };
            let mut own = Vec::from_iter(
                models
                    .iter()
                    .map(|model| self.known(node, model, output(model))),
            );
            let known: u64 = own.iter().map(|line| line.known_requests).sum();
            let submitted = self
                .unasked
                .submitted
                .get(&*node.name)
                .copied()
                .unwrap_or(0);
            let calls = open_cells as f64 * habit.as_ref().map_or(1.0, |it| it.calls_per_cell);
            let estimated = (calls.round() as u64).saturating_sub(known + submitted);
            let input = match (known, habit.as_ref().and_then(|it| it.input)) {
                (0, Some(earlier)) => earlier,
                (0, None) => {
                    let template =
                        node.generator.description().prompt_template_bytes / BYTES_PER_TOKEN;
                    template as f64
                        + node
                            .reads
                            .iter()
                            .map(|&input| reply_tokens[input])
                            .sum::<f64>()
                }
                _ => own.iter().map(|line| line.input_tokens).sum::<u64>() as f64 / known as f64,
            };
            let is_batched = self.outcome.batched_aliases.contains(&first.alias);
            self.add(
                &mut own[0],
                first,
                estimated,
                [input, output(first)],
                is_batched,
            );
            own[0].estimated_requests = estimated;
            if habit.is_none() && known + estimated > 0 && output(first) > 0.0 {
                assumed.push(format!(
                    "{} for `{}`",
                    output(first),
                    excerpt(&node.name, 40)
                ));
            }
            reply_tokens.push(output(first));
            lines.extend(own);
        }
        let asks = lines
            .iter()
            .any(|it| it.known_requests + it.estimated_requests > 0);
        remarks.retain(|_| asks);
        remarks.extend((!assumed.is_empty()).then(|| {
            format!(
                "No earlier answer shows how many tokens a reply takes, so this assumes {}. `warpline preview` measures them.",
                assumed.join(", ")
            )
        }));
        let caveats = [
            (self.is_exact, "The new draws of `--exact` are not counted."),
            (
                !self.outcome.batched_aliases.is_empty(),
                "It assumes that the providers have batch routes.",
            ),
        ];
        remarks.extend(
            caveats
                .iter()
                .filter(|(holds, _)| asks && *holds)
                .map(|(_, it)| (*it).into()),
        );
        Ok(Forecast {
            stop: self.outcome.stop,
            kept_roots: self.kept_roots,
            lines,
            submitted: self.unasked.submitted.values().sum(),
            service_calls: self.unasked.service_calls,
            remarks,
        })
    }

    /// The rows that leave a step for each that enters, where the dry run brought none to it.
    fn untried_ratio(&self, step: usize, remarks: &mut Vec<String>) -> f64 {
        let kind = self.plan.steps[step].kind;
        let level = self.plan.levels.iter().find(|it| it.expand_step == step);
        let earlier = (self.dataset.earlier_funnel().iter())
            .find(|it| it.step == step && it.kind == kind && it.rows_in > 0);
        match (level.and_then(|level| level.times), earlier, kind) {
            (Some(times), ..) => return times.into(),
            (_, Some(earlier), _) => return earlier.rows_out as f64 / earlier.rows_in as f64,
            (.., StepKind::Expand) => remarks.push(format!(
                "Step {step} expands lists that are not there yet. Each counts as one item, so what follows costs more."
            )),
            (.., StepKind::Keep | StepKind::Distinct) => remarks.push(format!("It assumes that every row passes step {step}.")),
            _ => {}
        }
        1.0
    }

    fn habit(&self, node: &PlanNode) -> Result<Option<Habit>> {
        let read =
            |call, bytes: &[u8]| Some((call, Charge::of_reply(&ModelReply::from_bytes(bytes)?, 0)));
        let sample = self
            .dataset
            .journal()
            .sample(&node.name, SAMPLE_SIZE, read)?;
        // Earlier versions of the job have left answers to the same calls.
        let calls =
            HashSet::<_>::from_iter(sample.iter().map(|(call, _)| (call.row, call.ordinal)));
        let cells = HashSet::<_>::from_iter(calls.iter().map(|(row, _)| row));
        let mean = |tokens: fn(&Usage) -> u64| {
            sample
                .iter()
                .map(|(_, it)| tokens(&it.usage) as f64)
                .sum::<f64>()
                / sample.len() as f64
        };
        Ok((!sample.is_empty()).then(|| Habit {
            calls_per_cell: calls.len() as f64 / cells.len() as f64,
            input: Some(mean(|usage| usage.input_tokens)).filter(|&tokens| tokens > 0.0),
            output: mean(|usage| usage.output_tokens),
        }))
    }

    /// The line of the requests that the dry run saw, whose replies take `output` tokens each.
    fn known(&self, node: &PlanNode, model: &ModelConfig, output: f64) -> ForecastLine {
        let (column, alias) = (
            Arc::<str>::from(&*node.name),
            Arc::<str>::from(&*model.alias),
        );
        let mut paid = self.outcome.costs.lines.iter();
        let paid = paid.find(|line| line.column.as_ref() == Some(&column) && line.alias == alias);
        let mut line = ForecastLine {
            column,
            alias,
            endpoint: ProviderModelKey::of(model),
            reused_answers: paid.map_or(0, |line| line.reused_answers),
            known_requests: 0,
            estimated_requests: 0,
            input_tokens: 0,
            output_tokens: 0,
            dollars: model.price.as_ref().map(|_| 0.0),
        };
        for is_batched in [false, true] {
            if let Some(&(requests, tokens)) =
                self.unasked.requests.get(&(line.payer(), is_batched))
            {
                let input = self
                    .outcome
                    .meter
                    .input_for(&line.payer(), requests, tokens)
                    / requests as f64;
                self.add(&mut line, model, requests, [input, output], is_batched);
                line.known_requests += requests;
            }
        }
        line
    }

    /// Adds the tokens and the cost of so many `requests`, given the mean tokens of one.
    fn add(
        &self,
        line: &mut ForecastLine,
        model: &ModelConfig,
        requests: u64,
        tokens: [f64; 2],
        is_batched: bool,
    ) {
        let [input_tokens, output_tokens] = tokens.map(|tokens| tokens.round() as u64);
        let each = Charge {
            usage: Usage {
                input_tokens,
                output_tokens,
                ..Usage::default()
            },
            images: (model.inference_parameters.generation_type() == GenerationType::Image).into(),
            is_batched,
            ..Charge::default()
        };
        let dollars = self.outcome.meter.dollars(&line.payer(), &each);
        line.dollars = (line.dollars.zip(dollars)).map(|(sum, each)| sum + each * requests as f64);
        line.input_tokens = line
            .input_tokens
            .saturating_add(input_tokens.saturating_mul(requests));
        line.output_tokens = line
            .output_tokens
            .saturating_add(output_tokens.saturating_mul(requests));
    }
}

impl ForecastLine {
    fn payer(&self) -> Payer {
        Payer {
            column: Some(self.column.clone()),
            alias: self.alias.clone(),
            endpoint: self.endpoint.clone(),
        }
    }
}

fn assumed_reply(model: &ModelConfig) -> f64 {
    let parameters = &model.inference_parameters;
    f64::from(match parameters.generation_type() {
        GenerationType::ChatCompletion => parameters
            .max_tokens
            .map_or(ASSUMED_REPLY, |most| most.get().min(ASSUMED_REPLY)),
        GenerationType::Image if model.price.as_ref().is_none_or(|it| it.image.is_none()) => {
            ASSUMED_IMAGE
        }
        _ => 0,
    })
}
