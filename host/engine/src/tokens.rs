//! How many tokens a column's cells took.

use std::collections::BTreeMap;

use serde::Serialize;
use warpline_core::model::Usage;

/// Over the cells that one run made, as their providers counted. A cell's calls are added up.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ColumnTokens {
    pub cells: u64,
    pub input: TokenSpread,
    pub output: TokenSpread,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TokenSpread {
    pub mean: f64,
    pub median: f64,
    pub stddev: f64,
}

/// For the input and the output, how many cells took each number of tokens. It grows with the longest
/// cell, and not with the rows.
#[derive(Clone, Default)]
pub(crate) struct TokenCounts([BTreeMap<u64, u64>; 2]);

impl TokenCounts {
    pub(crate) fn add(&mut self, usage: Usage) {
        for (counts, tokens) in self
            .0
            .iter_mut()
            .zip([usage.input_tokens, usage.output_tokens])
        {
            *counts.entry(tokens).or_default() += 1;
        }
    }

    /// `None` for a column without a counted cell.
    pub(crate) fn report(&self) -> Option<ColumnTokens> {
        let cells: u64 = self.0[0].values().sum();
        (cells > 0).then(|| ColumnTokens {
            cells,
            input: spread(&self.0[0], cells),
            output: spread(&self.0[1], cells),
        })
    }
}

fn spread(counts: &BTreeMap<u64, u64>, cells: u64) -> TokenSpread {
    let mean_of = |measure: &dyn Fn(f64) -> f64| {
        let each = counts
            .iter()
            .map(|(&tokens, &count)| measure(tokens as f64) * count as f64);
        each.sum::<f64>() / cells as f64
    };
    let at = |rank: u64| {
        let mut passed = 0;
        let reached = counts.iter().find(|(_, count)| {
            passed += **count;
            passed > rank
        });
        reached.map_or(0.0, |(&tokens, _)| tokens as f64)
    };
    let mean = mean_of(&|tokens| tokens);
    TokenSpread {
        mean,
        median: f64::midpoint(at((cells - 1) / 2), at(cells / 2)),
        stddev: mean_of(&|tokens| (tokens - mean).powi(2)).sqrt(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_of_an_even_count_lies_between_two_cells() {
        let mut counts = TokenCounts::default();
        assert_eq!(counts.report(), None);
        for input_tokens in [2, 4, 4, 4, 5, 5, 7, 9] {
            counts.add(Usage {
                input_tokens,
                ..Usage::default()
            });
        }
        let TokenSpread {
            mean,
            median,
            stddev,
        } = counts.report().unwrap().input;
        assert_eq!((mean, median, stddev), (5.0, 4.5, 2.0));
    }
}
