//! What a run has paid for, by column and model, and what it has saved.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warpline_core::ProviderModelKey;
use warpline_text::{Dollars, excerpt};

/// It displays as whole sentences.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Costs {
    /// `None` if the price of any line is unknown.
    pub dollars: Option<Sums>,
    pub lines: Vec<CostLine>,
    /// For how long a request waited, because those in flight might use up `--max-cost`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds_at_cap: Option<f64>,
}

/// One column's use of one model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CostLine {
    /// `None` for health checks, probes and profilers' summaries.
    pub column: Option<Arc<str>>,
    pub alias: Arc<str>,
    #[serde(flatten)]
    pub key: ProviderModelKey,
    /// The replies that were paid for, those that were thrown away included.
    pub replies: u64,
    /// Those of them that came through a batch route.
    pub batched_replies: u64,
    /// The answers that earlier runs had paid for.
    pub reused_answers: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The parts of the input that were read from the provider's cache, and written to it.
    pub cached_tokens: u64,
    pub cache_write_tokens: u64,
    /// Some tokens are estimated, because the provider gave no count.
    pub is_estimate: bool,
    /// `None` if the model has no price.
    pub dollars: Option<Sums>,
    /// The keys of the price that were needed and are not set, so that the usual price stood in.
    pub unset_prices: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sums {
    pub paid: f64,
    pub saved_by_journal: f64,
    /// Negative where writes to a cache cost more than reads from it saved.
    pub saved_by_caches: f64,
    pub saved_by_batches: f64,
}

impl Sums {
    pub fn add(&mut self, other: Self) {
        self.paid += other.paid;
        self.saved_by_journal += other.saved_by_journal;
        self.saved_by_caches += other.saved_by_caches;
        self.saved_by_batches += other.saved_by_batches;
    }

    /// Without the noise of adding many small numbers.
    fn rounded(self) -> Self {
        let round = |dollars: f64| (dollars * 1e9).round() / 1e9 + 0.0;
        Self {
            paid: round(self.paid),
            saved_by_journal: round(self.saved_by_journal),
            saved_by_caches: round(self.saved_by_caches),
            saved_by_batches: round(self.saved_by_batches),
        }
    }
}

impl CostLine {
    pub fn new(
        column: Option<Arc<str>>,
        alias: Arc<str>,
        key: ProviderModelKey,
        has_price: bool,
    ) -> Self {
        Self {
            column,
            alias,
            key,
            replies: 0,
            batched_replies: 0,
            reused_answers: 0,
            input_tokens: 0,
            output_tokens: 0,
            cached_tokens: 0,
            cache_write_tokens: 0,
            is_estimate: false,
            dollars: has_price.then(Sums::default),
            unset_prices: BTreeSet::new(),
        }
    }

    /// Its column, as a table shows it.
    pub fn title(&self) -> String {
        (self.column.as_ref()).map_or("(no column)".into(), |column| excerpt(column, 40))
    }

    /// What it paid, as a table shows it.
    pub fn paid(&self) -> String {
        match self.dollars {
            None => "unknown".into(),
            Some(sums) => about(self.is_estimate, sums.paid),
        }
    }
}

impl Costs {
    pub fn of(mut lines: Vec<CostLine>) -> Self {
        for line in &mut lines {
            line.dollars = line.dollars.map(Sums::rounded);
        }
        let mut costs = Self {
            lines,
            ..Self::default()
        };
        let are_known = costs.lines.iter().all(|line| line.dollars.is_some());
        costs.dollars = are_known.then(|| costs.known());
        costs
    }

    /// Of the lines that have a price.
    fn known(&self) -> Sums {
        let mut sums = Sums::default();
        (self.lines.iter().filter_map(|line| line.dollars)).for_each(|line| sums.add(line));
        sums.rounded()
    }

    /// What has been paid, such as `$1.20` or `at least $1.20`. `None` if no price is known.
    pub fn paid(&self) -> Option<String> {
        self.lines.iter().find_map(|line| line.dollars)?;
        Some(match self.dollars {
            None => format!("at least {}", Dollars(self.known().paid)),
            Some(sums) => about(self.lines.iter().any(|it| it.is_estimate), sums.paid),
        })
    }

    /// A sentence for each way in which a price is missing.
    pub fn gaps(&self) -> Vec<String> {
        let unpriced = self.lines.iter().filter(|line| line.dollars.is_none());
        let unpriced = BTreeSet::from_iter(unpriced.map(|line| excerpt(&line.alias, 60)));
        let unpriced = (!unpriced.is_empty()).then(|| {
            format!(
                "The price of {} is unknown; set the model's `price`, or give `--prices`.",
                quoted(unpriced)
            )
        });
        let aliases = BTreeSet::from_iter(self.lines.iter().map(|line| &line.alias));
        let unset = aliases.into_iter().filter_map(|alias| {
            let lines = self.lines.iter().filter(|line| line.alias == *alias);
            let keys = BTreeSet::from_iter(lines.flat_map(|line| &line.unset_prices));
            (!keys.is_empty()).then(|| {
                format!(
                    "The price of `{}` lacks {}, so those tokens count at its usual price.",
                    excerpt(alias, 60),
                    quoted(keys.into_iter().map(|key| excerpt(key, 60)))
                )
            })
        });
        unpriced.into_iter().chain(unset).collect()
    }
}

impl fmt::Display for Costs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known = self.known();
        let paid = self.paid().map(|paid| format!("This run cost {paid}."));
        let savings = [
            ("The journal", known.saved_by_journal),
            ("Prompt caches", known.saved_by_caches),
            ("Batches", known.saved_by_batches),
        ];
        let savings = savings.into_iter().filter(|(_, dollars)| *dollars != 0.0);
        let savings = savings.map(|(saver, dollars)| match dollars > 0.0 {
            true => format!("{saver} saved {}.", Dollars(dollars)),
            false => format!("{saver} added {}.", Dollars(-dollars)),
        });
        let sentences = Vec::from_iter(paid.into_iter().chain(savings).chain(self.gaps()));
        f.write_str(&sentences.join(" "))
    }
}

fn about(is_estimate: bool, dollars: f64) -> String {
    let about = if is_estimate { "about " } else { "" };
    format!("{about}{}", Dollars(dollars))
}

fn quoted(names: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(names.into_iter().map(|name| format!("`{name}`"))).join(" and ")
}
