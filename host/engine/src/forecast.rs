//! From what a dry run saw to what the real one would pay.
//!
//! The dry run saw each request whose inputs are known. Those behind a missing answer, and the length
//! of every reply, are estimated from the column's earlier answers, or else assumed.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use warpline_config::{GenerationType, ModelConfig};
use warpline_core::model::{ModelReply, Usage};
use warpline_core::storage::Result;
use warpline_core::{ProviderModelKey, StepKind};
use warpline_gateway::{Unasked, Way};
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
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Forecast {
    /// Set where the dry run did not get to its end, as the real one would not.
    pub stop: Option<Stop>,
    /// The roots whose rows stay as they are, without running again.
    pub kept_roots: u64,
    pub lines: Vec<ForecastLine>,
    /// The requests that are in a batch already, which the run would collect. They are in no line.
    pub submitted: Amount,
    /// How many more are in such batches, and are made by no row of this job.
    pub submitted_in_vain: u64,
    /// Calls to tools, remote validators and plugins' hosts that are known to be due.
    pub service_calls: u64,
    /// What the figures rest on, in whole sentences.
    pub remarks: Vec<String>,
}

/// One column's use of one model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ForecastLine {
    pub column: Arc<str>,
    pub alias: Arc<str>,
    pub endpoint: ProviderModelKey,
    pub has_price: bool,
    pub reused_answers: u64,
    pub amount: Amount,
    /// Of the number of its requests.
    pub certainty: Certainty,
}

/// Some requests. Their tokens and dollars are always estimates.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Amount {
    pub requests: u64,
    pub input_tokens: f64,
    pub output_tokens: f64,
    /// Of those whose model has a price.
    pub dollars: f64,
}

/// From the most certain to the least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    /// The dry run saw each, and only a correction or a restart would add one.
    #[default]
    Exact,
    Estimated,
    /// A cell may go on to make any number of calls, and no earlier one shows how many.
    AtLeast,
}

pub(crate) struct Rehearsed<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) dataset: &'a Dataset,
    pub(crate) progress: Progress,
    pub(crate) unasked: Unasked,
    pub(crate) outcome: Outcome,
    pub(crate) kept_roots: u64,
    /// How many requests are in batches that are with a provider.
    pub(crate) outstanding: u64,
    pub(crate) is_exact: bool,
}

/// The means of a column's earlier answers.
#[derive(Clone, Copy)]
struct Habit {
    calls_per_cell: f64,
    /// `None` where the provider did not count, or the column has been edited since.
    input: Option<f64>,
    output: f64,
}

/// What the dry run left open of one column that calls models.
struct OpenCells<'a> {
    node: &'a PlanNode,
    count: u64,
    habit: Option<Habit>,
    /// The tokens of the values that a cell reads.
    quoted: f64,
}

impl Rehearsed<'_> {
    pub(crate) fn forecast(self) -> Result<Forecast> {
        let mut forecast = Forecast {
            stop: self.outcome.stop.clone(),
            kept_roots: self.kept_roots,
            service_calls: self.unasked.service_calls,
            ..Forecast::default()
        };
        let reaching = (self.progress)
            .expected_rows_or(|step| self.untried_ratio(step, &mut forecast.remarks));
        let unedited = self.dataset.unedited_columns(&self.plan.builder_config);
        // By node: whether some of its cells have no value yet. By column: the tokens of a value.
        let (mut is_open, mut tokens) = (Vec::new(), self.outcome.value_bytes.clone());
        tokens
            .iter_mut()
            .flatten()
            .for_each(|bytes| *bytes /= BYTES_PER_TOKEN as f64);
        let mut assumed = Vec::new();
        for (node, cells) in self.plan.nodes.iter().zip(&self.outcome.last_pass) {
            let is_held_up = node.depends_on.iter().any(|&input| is_open[input]);
            is_open.push(is_held_up || cells.parked > 0);
            let rows = reaching.get(node.step).copied().unwrap_or(reaching[0]);
            let held_up = if is_held_up {
                rows.saturating_sub(cells.done)
            } else {
                0
            };
            let open = OpenCells {
                node,
                count: held_up.max(cells.parked),
                habit: self.habit(node, unedited.contains(&node.name))?,
                quoted: node
                    .inputs
                    .iter()
                    .filter_map(|(_, it)| tokens[it.position])
                    .sum(),
            };
            // A value that no row has yet is as long as its reply, or else as all that it is made from.
            let value = self
                .models(node)
                .next()
                .map_or(open.quoted, |model| open.reply_tokens(model));
            let outputs = tokens.iter_mut().skip(node.first_column);
            for output in outputs.take(node.generator.description().outputs.len()) {
                output.get_or_insert(value);
            }
            if self.models(node).next().is_some()
                && open.habit.is_none()
                && open.count > 0
                && value > 0.0
            {
                assumed.push(format!("{value} for `{}`", excerpt(&node.name, 40)));
            }
            self.add_lines(&open, &mut forecast);
        }
        forecast.submitted_in_vain = self.outstanding.saturating_sub(forecast.submitted.requests);
        forecast.remarks.extend(self.caveats(&assumed));
        if forecast.lines.iter().all(|line| line.amount.requests == 0) {
            forecast.remarks.clear();
        }
        Ok(forecast)
    }

    fn add_lines(&self, open: &OpenCells<'_>, forecast: &mut Forecast) {
        let (node, first_line) = (open.node, forecast.lines.len());
        let mut seen = Amount::default();
        for model in self.models(node) {
            let mut line = self.line(node, model);
            for way in [Way::Direct, Way::NewBatch, Way::Submitted] {
                if let Some(&(requests, tokens)) = self.unasked.requests.get(&(line.payer(), way)) {
                    let input = self
                        .outcome
                        .meter
                        .input_for(&line.payer(), requests, tokens);
                    let each = [input / requests as f64, open.reply_tokens(model)];
                    let amount = self.amount(&line, model, requests, each, way != Way::Direct);
                    seen.add(amount);
                    (if way == Way::Submitted {
                        &mut forecast.submitted
                    } else {
                        &mut line.amount
                    })
                    .add(amount);
                }
            }
            if open.count > 0 && may_call_often(node) {
                line.certainty = open
                    .habit
                    .map_or(Certainty::AtLeast, |_| Certainty::Estimated);
            }
            forecast.lines.push(line);
        }
        let calls = open.count as f64 * open.habit.map_or(1.0, |habit| habit.calls_per_cell);
        let unseen = (calls.round() as u64).saturating_sub(seen.requests);
        if let Some((line, model)) = forecast
            .lines
            .get_mut(first_line)
            .zip(self.models(node).next())
            && unseen > 0
        {
            let template = node.generator.description().prompt_template_bytes / BYTES_PER_TOKEN;
            let written = || {
                (self.outcome.meter).input_for(
                    &line.payer(),
                    1,
                    template as u64 + open.quoted as u64,
                )
            };
            let input = match seen.requests {
                0 => open.habit.and_then(|it| it.input).unwrap_or_else(written),
                requests => seen.input_tokens / requests as f64,
            };
            let is_batched = self.outcome.batched_aliases.contains(&model.alias);
            let amount = self.amount(
                line,
                model,
                unseen,
                [input, open.reply_tokens(model)],
                is_batched,
            );
            line.amount.add(amount);
            line.certainty = line.certainty.max(Certainty::Estimated);
        }
    }

    fn caveats(&self, assumed: &[String]) -> Vec<String> {
        let batched =
            (self.plan.models.iter()).filter(|it| self.outcome.batched_aliases.contains(&it.alias));
        let undiscounted =
            batched.filter(|it| it.price.as_ref().is_some_and(|it| it.batch_input.is_none()));
        let undiscounted = BTreeSet::from_iter(undiscounted.map(|model| excerpt(&model.alias, 60)));
        let caveats = [
            (!assumed.is_empty()).then(|| {
                format!(
                    "No earlier answer shows how many tokens a reply takes, so this assumes {}. `warpline preview` measures them.",
                    assumed.join(", ")
                )
            }),
            (self.is_exact).then(|| "The new draws of `--exact` are not counted.".into()),
            (!self.outcome.batched_aliases.is_empty()).then(|| "It assumes that the providers have batch routes.".into()),
        ];
        let undiscounted = (undiscounted.into_iter())
            .map(|alias| format!("The price of `{alias}` lacks `batch_input`, so its batches count at its usual price."));
        caveats.into_iter().flatten().chain(undiscounted).collect()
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

    fn models(&self, node: &PlanNode) -> impl Iterator<Item = &ModelConfig> {
        let aliases = node.generator.description().model_aliases.iter();
        aliases.filter_map(|alias| self.plan.models.iter().find(|model| model.alias == *alias))
    }

    fn habit(&self, node: &PlanNode, is_unedited: bool) -> Result<Option<Habit>> {
        if self.models(node).next().is_none() {
            return Ok(None);
        }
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
            input: Some(mean(|usage| usage.input_tokens))
                .filter(|&tokens| is_unedited && tokens > 0.0),
            output: mean(|usage| usage.output_tokens),
        }))
    }

    /// One without requests yet.
    fn line(&self, node: &PlanNode, model: &ModelConfig) -> ForecastLine {
        let (column, alias) = (
            Arc::<str>::from(&*node.name),
            Arc::<str>::from(&*model.alias),
        );
        let mut paid = self.outcome.costs.lines.iter();
        let paid = paid.find(|line| line.column.as_ref() == Some(&column) && line.alias == alias);
        ForecastLine {
            column,
            alias,
            endpoint: ProviderModelKey::of(model),
            has_price: model.price.is_some(),
            reused_answers: paid.map_or(0, |line| line.reused_answers),
            amount: Amount::default(),
            certainty: Certainty::Exact,
        }
    }

    /// So many `requests`, given the mean input and output tokens of one.
    fn amount(
        &self,
        line: &ForecastLine,
        model: &ModelConfig,
        requests: u64,
        [input, output]: [f64; 2],
        is_batched: bool,
    ) -> Amount {
        let each = Charge {
            usage: Usage {
                input_tokens: input.round() as u64,
                output_tokens: output.round() as u64,
                ..Usage::default()
            },
            images: (model.inference_parameters.generation_type() == GenerationType::Image).into(),
            is_batched,
            ..Charge::default()
        };
        let dollars = self.outcome.meter.dollars(&line.payer(), &each);
        Amount {
            requests,
            input_tokens: input * requests as f64,
            output_tokens: output * requests as f64,
            dollars: dollars.unwrap_or_default() * requests as f64,
        }
    }
}

impl OpenCells<'_> {
    fn reply_tokens(&self, model: &ModelConfig) -> f64 {
        let parameters = &model.inference_parameters;
        let most = parameters.max_tokens.map_or(u32::MAX, Into::into);
        let assumed = match parameters.generation_type() {
            GenerationType::Embedding => return 0.0,
            GenerationType::ChatCompletion => ASSUMED_REPLY,
            GenerationType::Image if model.price.as_ref().is_some_and(|it| it.image.is_some()) => 0,
            GenerationType::Image => ASSUMED_IMAGE,
        };
        (self.habit.map_or(assumed.into(), |habit| habit.output)).min(most.into())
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

impl Amount {
    pub fn add(&mut self, other: Self) {
        self.requests += other.requests;
        self.input_tokens += other.input_tokens;
        self.output_tokens += other.output_tokens;
        self.dollars += other.dollars;
    }
}

/// A built-in column without tools makes one call for a cell, unless its reply is of no use.
fn may_call_often(node: &PlanNode) -> bool {
    let kind = node.column_type.as_str();
    let is_built_in = kind.starts_with("llm-") || ["embedding", "image"].contains(&kind);
    !is_built_in || node.generator.description().offers_tools
}
