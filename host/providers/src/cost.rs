//! Turns tokens into dollars, and learns what a column's next request will take.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use warpline_config::{ModelConfig, Price};
use warpline_core::ProviderModelKey;
use warpline_core::model::{ModelReply, Usage};
use warpline_request_admission::TokenEstimate;
use warpline_telemetry::{CostLine, Costs, Sums};

use crate::usage::Bill;

/// The reply that a model is taken to be capable of, until it has sent one, if it has no `max_tokens`.
const LONGEST_REPLY: f64 = 32_000.0;
/// What a provider adds to a request's own text, such as roles, until replies have shown it.
const USUAL_FRAME: f64 = 8.0;
/// Any more than this is taken to grow with the text.
const LARGEST_FRAME: f64 = 16.0;

/// One column's use of one model.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Payer {
    pub column: Option<Arc<str>>,
    pub alias: Arc<str>,
    pub endpoint: ProviderModelKey,
}

/// What one reply is billed by.
#[derive(Clone, Copy, Debug, Default)]
pub struct Charge {
    pub usage: Usage,
    pub images: u64,
    /// The input tokens that were estimated from the request's text.
    pub expected_input: u64,
    /// The provider did not count all the tokens.
    pub is_estimate: bool,
    pub is_batched: bool,
}

/// What a request is expected to take.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Expected {
    /// The mean of its column, or its input alone while nothing is known of replies.
    pub usual: Charge,
    /// With a margin that shrinks as replies come.
    pub cautious: Charge,
}

/// A run's costs so far. Any thread may read it.
#[derive(Debug)]
pub struct CostMeter {
    /// By alias, with the endpoint for which the price holds.
    prices: HashMap<Arc<str>, (ProviderModelKey, Price)>,
    lines: Mutex<BTreeMap<Payer, Line>>,
}

#[derive(Debug)]
struct Line {
    cost: CostLine,
    /// What its replies would have cost in batches, while that price is known.
    in_batches: Option<f64>,
    sizes: Sizes,
}

/// Sums of tokens, over the replies that were paid for or reused.
#[derive(Clone, Copy, Debug, Default)]
struct Sizes {
    replies: f64,
    expected_input: f64,
    input: f64,
    output: f64,
}

impl Sizes {
    fn add(&mut self, other: Self) {
        self.replies += other.replies;
        self.expected_input += other.expected_input;
        self.input += other.input;
        self.output += other.output;
    }

    /// What the provider will count for so many `requests`, whose text was estimated at `tokens`.
    fn input_for(&self, requests: f64, tokens: f64) -> f64 {
        if self.expected_input == 0.0 {
            return tokens + USUAL_FRAME * requests;
        }
        let frame = ((self.input - self.expected_input) / self.replies).clamp(0.0, LARGEST_FRAME);
        tokens * (self.input - frame * self.replies) / self.expected_input + frame * requests
    }
}

impl Charge {
    /// For a reply whose request's text was estimated at `expected_input` tokens.
    pub fn of_reply(reply: &ModelReply, expected_input: u64) -> Self {
        Bill::of_reply(reply).charge(expected_input)
    }

    fn sizes(&self) -> Sizes {
        Sizes {
            replies: 1.0,
            expected_input: self.expected_input as f64,
            input: self.usage.input_tokens as f64,
            output: self.usage.output_tokens as f64,
        }
    }

    /// What it costs, and what caches and batches took off. `unset` hears of each key that `price` lacks.
    fn at(&self, price: &Price, mut unset: impl FnMut(&str)) -> Sums {
        let mut or_usual = |key, own: Option<f64>, usual: f64, tokens: u64| {
            if own.is_none() && tokens > 0 && usual > 0.0 {
                unset(key);
            }
            own.unwrap_or(usual)
        };
        let Usage {
            input_tokens: read,
            output_tokens: written,
            ..
        } = self.usage;
        let [input, output] = [price.input, price.output].map(Option::unwrap_or_default);
        let caching = [
            ("cached_input", price.cached_input, self.usage.cached_tokens),
            (
                "cache_write",
                price.cache_write,
                self.usage.cache_write_tokens,
            ),
        ];
        let saved_by_caches = caching.map(|(key, own, tokens)| {
            let tokens = tokens.unwrap_or(0);
            tokens as f64 * (input - or_usual(key, own, input, tokens)) / 1e6
        });
        let saved_by_caches = saved_by_caches.iter().sum::<f64>();
        let parts = [
            (
                "batch_input",
                price.batch_input,
                input,
                read,
                saved_by_caches,
            ),
            ("batch_output", price.batch_output, output, written, 0.0),
        ];
        let mut sums = Sums {
            paid: self.images as f64 * price.image.unwrap_or_default(),
            saved_by_caches,
            ..Sums::default()
        };
        for (key, in_batch, usual, tokens, saved) in parts {
            let online = tokens as f64 * usual / 1e6 - saved;
            // A batch takes the same share off cached input as off any other.
            let paid = match self.is_batched && usual > 0.0 {
                true => online * or_usual(key, in_batch, usual, tokens) / usual,
                false => online,
            };
            sums.paid += paid;
            sums.saved_by_batches += online - paid;
        }
        sums
    }
}

impl CostMeter {
    pub(crate) fn new(models: &[ModelConfig]) -> Self {
        let prices = models.iter().filter_map(|model| {
            let endpoint = ProviderModelKey::of(model);
            Some((
                model.alias.as_str().into(),
                (endpoint, model.price.clone()?),
            ))
        });
        Self {
            prices: prices.collect(),
            lines: Mutex::default(),
        }
    }

    pub fn costs(&self) -> Costs {
        let mut lines = Vec::from_iter(self.lines.lock().values().map(|line| line.cost.clone()));
        lines.sort_by_key(|line| line.column.is_none());
        Costs::of(lines)
    }

    /// What the columns' replies would have cost in batches. `None` unless every such price is known.
    pub fn cost_in_batches(&self) -> Option<f64> {
        let lines = self.lines.lock();
        let of_columns = lines.values().filter(|line| line.cost.column.is_some());
        of_columns.map(|line| line.in_batches).sum()
    }

    /// What one reply would cost. `None` if the model has no price.
    pub fn dollars(&self, payer: &Payer, charge: &Charge) -> Option<f64> {
        Some(charge.at(self.price(payer, charge)?, |_| {}).paid)
    }

    /// The input tokens of so many `requests`, whose text was estimated at `tokens`, by what the
    /// model has counted for any column.
    pub fn input_for(&self, payer: &Payer, requests: u64, tokens: u64) -> f64 {
        let mut sizes = Sizes::default();
        let lines = self.lines.lock();
        let of_model = lines.iter().filter(|(it, _)| it.endpoint == payer.endpoint);
        of_model.for_each(|(_, line)| sizes.add(line.sizes));
        sizes.input_for(requests as f64, tokens as f64)
    }

    pub(crate) fn paid(&self) -> f64 {
        let lines = self.lines.lock();
        let sums = lines.values().filter_map(|line| line.cost.dollars);
        sums.map(|sums| sums.paid).sum()
    }

    pub(crate) fn count_paid(&self, payer: Payer, charge: Charge) {
        let price = self.price(&payer, &charge);
        self.with_line(
            payer,
            &charge,
            |Line {
                 cost, in_batches, ..
             }| {
                let add = |sum: &mut u64, tokens| *sum = sum.saturating_add(tokens);
                let usage = charge.usage;
                cost.replies += 1;
                cost.batched_replies += u64::from(charge.is_batched);
                add(&mut cost.input_tokens, usage.input_tokens);
                add(&mut cost.output_tokens, usage.output_tokens);
                add(&mut cost.cached_tokens, usage.cached_tokens.unwrap_or(0));
                add(
                    &mut cost.cache_write_tokens,
                    usage.cache_write_tokens.unwrap_or(0),
                );
                let is_by_image = charge.images > 0 && price.is_some_and(|it| it.image.is_some());
                cost.is_estimate |= charge.is_estimate && !is_by_image;
                if let Some((sums, price)) = cost.dollars.as_mut().zip(price) {
                    sums.add(charge.at(price, |key| cost.unset_prices.extend([key.into()])));
                    let (batched, mut is_known) = (
                        Charge {
                            is_batched: true,
                            ..charge
                        },
                        true,
                    );
                    let paid = batched
                        .at(price, |key| is_known &= !key.starts_with("batch"))
                        .paid;
                    *in_batches = in_batches.filter(|_| is_known).map(|sum| sum + paid);
                }
            },
        );
    }

    /// Counts an answer that an earlier run paid for, at what this one would have paid.
    pub(crate) fn count_reused(&self, payer: Payer, charge: Charge) {
        let dollars = self.dollars(&payer, &charge);
        self.with_line(payer, &charge, |Line { cost, .. }| {
            cost.reused_answers += 1;
            if let Some((sums, dollars)) = cost.dollars.as_mut().zip(dollars) {
                sums.saved_by_journal += dollars;
            }
        });
    }

    /// `shape` has all but the tokens.
    pub(crate) fn expect(&self, payer: &Payer, tokens: TokenEstimate, shape: Charge) -> Expected {
        let sizes = (self.lines.lock().get(payer)).map_or_else(Sizes::default, |line| line.sizes);
        let input = sizes.input_for(1.0, tokens.input as f64);
        let longest = tokens.max_output.map_or(LONGEST_REPLY, f64::from);
        let charge = |input: f64, output: f64| Charge {
            usage: Usage {
                input_tokens: input.round() as u64,
                output_tokens: output.round() as u64,
                ..Usage::default()
            },
            ..shape
        };
        if sizes.replies == 0.0 {
            // Some languages have three times the tokens that are estimated.
            return Expected {
                usual: charge(input, 0.0),
                cautious: charge(3.0 * input, longest),
            };
        }
        let (output, margin) = (
            sizes.output / sizes.replies,
            1.0 + 2.0 / sizes.replies.sqrt(),
        );
        Expected {
            usual: charge(input, output),
            cautious: charge(input * margin, (output * margin).min(longest).max(output)),
        }
    }

    fn price(&self, payer: &Payer, charge: &Charge) -> Option<&Price> {
        let (endpoint, price) = self.prices.get(&payer.alias)?;
        let price = match &price.long_input {
            Some((tokens, long)) if charge.usage.input_tokens > *tokens => long,
            _ => price,
        };
        // A batch that is collected after an edit may be another model's.
        (*endpoint == payer.endpoint).then_some(price)
    }

    fn with_line(&self, payer: Payer, charge: &Charge, count: impl FnOnce(&mut Line)) {
        let has_price = self.price(&payer, charge).is_some();
        let mut lines = self.lines.lock();
        let line = lines.entry(payer).or_insert_with_key(|payer| {
            let Payer {
                column,
                alias,
                endpoint,
            } = payer.clone();
            Line {
                cost: CostLine::new(column, alias, endpoint, has_price),
                in_batches: has_price.then_some(0.0),
                sizes: Sizes::default(),
            }
        });
        line.sizes.add(charge.sizes());
        count(line);
    }
}
