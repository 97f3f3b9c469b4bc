//! LiteLLM's table of prices, as `--prices` names it.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use serde_json::{Map, Value};
use url::Url;
use warpline_config::{
    GenerationType, JobError, ModelConfig, Price, ProviderConfig, ProviderType, read_text,
};
use warpline_core::Problem;

const FIX: &str = "give LiteLLM's model_prices_and_context_window.json, or a table in its form";

/// Entries by the model's name, which may follow that of its seller and a slash.
pub(crate) struct PriceTable(Map<String, Value>);

impl PriceTable {
    pub(crate) fn read(path: &Path) -> Result<Self, JobError> {
        let unfit = |cause: String| Problem::new(cause).fix(FIX);
        let read = || {
            let file = File::open(path).map_err(|error| unfit(format!("cannot read it: {error}")));
            let table = serde_json::from_str(&read_text(file?)?)
                .map_err(|error| unfit(format!("it is not a JSON object: {error}")))?;
            let table = Self(table);
            let has_price = |entry| price_in(entry, "") != Price::default();
            match table.0.values().any(has_price) {
                true => Ok(table),
                false => Err(unfit("no entry has an `input_cost_per_token`".into())),
            }
        };
        read().map_err(|problem| JobError::new(path.display(), problem))
    }

    /// One model costs more at one seller than at another. So where the provider is a seller that the
    /// table knows, only that seller's entry counts.
    pub(crate) fn find(&self, model: &ModelConfig, provider: &ProviderConfig) -> Option<Price> {
        let name = &model.model;
        let entry = match self.sellers_behind(provider).as_slice() {
            [] => self.0.get(name),
            sellers => sellers.iter().find_map(|seller| {
                let keys = [format!("{seller}/{name}"), name.clone()];
                let mut entries = keys.into_iter().filter_map(|key| self.0.get(&key));
                entries.find(|entry| seller_of(entry).is_none_or(|own| own == *seller))
            }),
        }?;
        let kind = model.inference_parameters.generation_type();
        let mut price = price_in(entry, "");
        if kind != GenerationType::Image || price.output.is_some_and(|output| output > 0.0) {
            price.image = None;
        }
        price.long_input = long_input(entry).filter(|(_, long)| long.missing_key(kind).is_none());
        price.missing_key(kind).is_none().then_some(price)
    }

    /// The sellers that the provider's host names, or else its name. A seller's first word stands for it,
    /// as `together` does for `together_ai`.
    fn sellers_behind(&self, provider: &ProviderConfig) -> Vec<&str> {
        let sellers = BTreeSet::from_iter(self.0.values().filter_map(seller_of));
        let url = Url::parse(&provider.endpoint).ok();
        let clues = [
            (provider.provider_type == ProviderType::Azure).then_some("azure"),
            url.as_ref().and_then(Url::domain),
            Some(&provider.name),
        ];
        let named = clues.into_iter().flatten().map(|clue| {
            let is_named = |seller: &&str| {
                let first = words(seller).next().unwrap_or_default();
                words(clue).any(|word| word.eq_ignore_ascii_case(first))
            };
            Vec::from_iter(sellers.iter().copied().filter(is_named))
        });
        let mut named = named.filter(|sellers| !sellers.is_empty());
        named.next().unwrap_or_default()
    }
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_ascii_alphanumeric())
}

fn seller_of(entry: &Value) -> Option<&str> {
    entry["litellm_provider"].as_str()
}

/// `tier` is the part of each key that says for which requests it holds.
fn price_in(entry: &Value, tier: &str) -> Price {
    let dollars = |key: &str| entry[key].as_f64().filter(|dollars| *dollars >= 0.0);
    let for_a_million =
        |key: &str, route: &str| Some(dollars(&format!("{key}{tier}{route}"))? * 1e6);
    let output = |route| {
        for_a_million("output_cost_per_image_token", route)
            .filter(|_| entry["mode"] == "image_generation")
            .or(for_a_million("output_cost_per_token", route))
    };
    Price {
        input: for_a_million("input_cost_per_token", ""),
        output: output(""),
        cached_input: for_a_million("cache_read_input_token_cost", ""),
        cache_write: for_a_million("cache_creation_input_token_cost", ""),
        batch_input: for_a_million("input_cost_per_token", "_batches"),
        batch_output: output("_batches"),
        image: dollars("output_cost_per_image"),
        long_input: None,
    }
}

/// From keys such as `input_cost_per_token_above_200k_tokens`.
fn long_input(entry: &Value) -> Option<(u64, Box<Price>)> {
    let thresholds = entry.as_object()?.keys().filter_map(|key| {
        let thousands = key.strip_prefix("input_cost_per_token_above_")?;
        thousands.strip_suffix("k_tokens")?.parse::<u32>().ok()
    });
    let thousands = thresholds.min()?;
    let price = Price {
        image: None,
        ..price_in(entry, &format!("_above_{thousands}k_tokens"))
    };
    Some((u64::from(thousands) * 1000, price.into()))
}
