//! How many tokens a column's cells took.

use serde::Serialize;
use warpline_core::model::Usage;
use warpline_store::Histogram;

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
pub(crate) struct TokenCounts {
    input: Histogram,
    output: Histogram,
}

impl TokenCounts {
    pub(crate) fn add(&mut self, usage: Usage) {
        self.input.add(usage.input_tokens, 1);
        self.output.add(usage.output_tokens, 1);
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.input.merge(other.input);
        self.output.merge(other.output);
    }

    /// `None` for a column without a counted cell.
    pub(crate) fn report(&self) -> Option<ColumnTokens> {
        let cells = self.input.count();
        let spread = |tokens: &Histogram| TokenSpread {
            mean: tokens.mean(),
            median: tokens.median(),
            stddev: (tokens.squared_deviations() / cells as f64).sqrt(),
        };
        (cells > 0).then(|| ColumnTokens {
            cells,
            input: spread(&self.input),
            output: spread(&self.output),
        })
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
