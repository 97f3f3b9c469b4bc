//! Turns tokens into dollars, and adds them up by column and model.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use warpline_config::{ModelConfig, Price};
use warpline_core::ProviderModelKey;
use warpline_core::model::{ModelReply, Usage};
use warpline_telemetry::{CostLine, Costs, Sums};

use crate::sizes::Sizes;
use crate::usage::Bill;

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

/// A run's costs so far. Any thread may read it.
#[derive(Debug)]
pub struct CostMeter {
    /// By alias and endpoint.
    prices: Mutex<HashMap<(Arc<str>, ProviderModelKey), Price>>,
    lines: Mutex<BTreeMap<Payer, Line>>,
    /// See [`Costs::seconds_at_cap`].
    pub(crate) seconds_at_cap: Mutex<Option<f64>>,
}

#[derive(Debug)]
struct Line {
    cost: CostLine,
    /// What its replies would have cost in batches, while that price is known.
    in_batches: Option<f64>,
    paid_sizes: Sizes,
    reused_sizes: Sizes,
}

impl Charge {
    /// For a reply whose request's text was estimated at `expected_input` tokens.
    pub fn of_reply(reply: &ModelReply, expected_input: u64) -> Self {
        Bill::of_reply(reply).charge(expected_input)
    }

    /// What it would cost in a batch, if `price` says.
    fn in_a_batch(mut self, price: &Price) -> Option<f64> {
        let mut is_known = true;
        self.is_batched = true;
        let sums = self.at(price, |key| is_known &= !key.starts_with("batch"));
        is_known.then_some(sums.paid)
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
            ..Sums::default()
        };
        for (key, in_batch, usual, tokens, saved) in parts {
            let listed = tokens as f64 * usual / 1e6;
            // A batch takes the same share off cached input as off any other.
            let share = match self.is_batched && usual > 0.0 {
                true => or_usual(key, in_batch, usual, tokens) / usual,
                false => 1.0,
            };
            sums.paid += (listed - saved) * share;
            sums.saved_by_caches += saved * share;
            sums.saved_by_batches += listed * (1.0 - share);
        }
        sums
    }
}

impl CostMeter {
    pub(crate) fn new(models: &[ModelConfig]) -> Self {
        let meter = Self {
            seconds_at_cap: Mutex::default(),
            prices: Mutex::default(),
            lines: Mutex::default(),
        };
        for model in models {
            let (alias, endpoint) = (model.alias.as_str().into(), ProviderModelKey::of(model));
            (model.price.iter()).for_each(|price| {
                meter.add_price(Arc::clone(&alias), endpoint.clone(), price.clone())
            });
        }
        meter
    }

    /// Gives a price to a model that has none, as one that a batch was submitted to before an edit.
    pub fn add_price(&self, alias: Arc<str>, endpoint: ProviderModelKey, price: Price) {
        self.prices.lock().entry((alias, endpoint)).or_insert(price);
    }

    pub fn price(&self, payer: &Payer) -> Option<Price> {
        self.prices
            .lock()
            .get(&(payer.alias.clone(), payer.endpoint.clone()))
            .cloned()
    }

    pub fn costs(&self) -> Costs {
        let mut lines = Vec::from_iter(self.lines.lock().values().map(|line| line.cost.clone()));
        lines.sort_by_key(|line| line.column.is_none());
        let mut costs = Costs::of(lines);
        costs.seconds_at_cap = *self.seconds_at_cap.lock();
        costs
    }

    /// What the columns' replies would have cost in batches. `None` unless every such price is known.
    pub fn cost_in_batches(&self) -> Option<f64> {
        let lines = self.lines.lock();
        let of_columns = lines.values().filter(|line| line.cost.column.is_some());
        of_columns.map(|line| line.in_batches).sum()
    }

    /// What one reply would cost. `None` if the model has no price.
    pub fn dollars(&self, payer: &Payer, charge: &Charge) -> Option<f64> {
        Some(charge.at(&self.price_for(payer, charge)?, |_| {}).paid)
    }

    /// The input tokens of so many `requests`, whose text was estimated at `tokens`, by what the
    /// model has counted for any column.
    pub fn input_for(&self, payer: &Payer, requests: u64, tokens: u64) -> f64 {
        let mut sizes = Sizes::default();
        let lines = self.lines.lock();
        let of_model = lines.iter().filter(|(it, _)| it.endpoint == payer.endpoint);
        (of_model.flat_map(|(_, line)| [line.paid_sizes, line.reused_sizes]))
            .for_each(|it| sizes.add(it));
        sizes.input_for(requests as f64, tokens as f64)
    }

    pub(crate) fn paid(&self) -> f64 {
        let lines = self.lines.lock();
        let sums = lines.values().filter_map(|line| line.cost.dollars);
        sums.map(|sums| sums.paid).sum()
    }

    pub(crate) fn count_paid(&self, payer: Payer, charge: Charge) {
        let price = self.price_for(&payer, &charge);
        self.with_line(payer, |line| {
            let (cost, usage) = (&mut line.cost, charge.usage);
            let add = |sum: &mut u64, tokens| *sum = sum.saturating_add(tokens);
            line.paid_sizes.add(Sizes::of(&charge));
            cost.replies += 1;
            cost.batched_replies += u64::from(charge.is_batched);
            add(&mut cost.input_tokens, usage.input_tokens);
            add(&mut cost.output_tokens, usage.output_tokens);
            add(&mut cost.cached_tokens, usage.cached_tokens.unwrap_or(0));
            add(
                &mut cost.cache_write_tokens,
                usage.cache_write_tokens.unwrap_or(0),
            );
            let is_by_image =
                charge.images > 0 && price.as_ref().is_some_and(|it| it.image.is_some());
            cost.is_estimate |= charge.is_estimate && !is_by_image;
            if let Some((sums, price)) = cost.dollars.as_mut().zip(price) {
                sums.add(charge.at(&price, |key| cost.unset_prices.extend([key.into()])));
                line.in_batches =
                    (line.in_batches.zip(charge.in_a_batch(&price))).map(|(sum, it)| sum + it);
            }
        });
    }

    /// Counts an answer that an earlier run paid for, at what this one would have paid.
    pub(crate) fn count_reused(&self, payer: Payer, charge: Charge) {
        let dollars = self.dollars(&payer, &charge);
        self.with_line(payer, |line| {
            line.reused_sizes.add(Sizes::of(&charge));
            line.cost.reused_answers += 1;
            if let Some((sums, dollars)) = line.cost.dollars.as_mut().zip(dollars) {
                sums.saved_by_journal += dollars;
            }
        });
    }

    /// Of the replies that this run has paid for. Reused ones may be of other rows than those to come.
    pub(crate) fn sizes(&self, payer: &Payer) -> Sizes {
        (self.lines.lock().get(payer)).map_or_else(Sizes::default, |line| line.paid_sizes)
    }

    fn price_for(&self, payer: &Payer, charge: &Charge) -> Option<Price> {
        let mut price = self.price(payer)?;
        let long = (price.long_input).take_if(|(tokens, _)| charge.usage.input_tokens > *tokens);
        Some(long.map_or(price, |(_, long)| *long))
    }

    fn with_line(&self, payer: Payer, count: impl FnOnce(&mut Line)) {
        let mut lines = self.lines.lock();
        count(lines.entry(payer).or_insert_with_key(|payer| {
            let (has_price, payer) = (self.price(payer).is_some(), payer.clone());
            Line {
                cost: CostLine::new(payer.column, payer.alias, payer.endpoint, has_price),
                in_batches: has_price.then_some(0.0),
                paid_sizes: Sizes::default(),
                reused_sizes: Sizes::default(),
            }
        }));
    }
}
