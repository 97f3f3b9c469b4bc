//! A histogram whose range need not be known before its numbers come.

use std::collections::BTreeMap;

/// Narrow bins are kept, so that the wider ones that are drawn can have round edges.
const MOST_KEPT: i64 = 400;
const MOST_DRAWN: i64 = 24;
const FINEST_EXPONENT: i32 = -15;
/// Up to here, a float tells each bin's edges from its neighbours'.
const LAST_INDEX: f64 = 1e14;

/// Bin `i` holds the numbers from `i` × 10^`exponent` up to the next bin's.
#[derive(Debug)]
pub(crate) struct Bins {
    exponent: i32,
    counts: BTreeMap<i64, u64>,
    pub are_whole: bool,
    pub min: f64,
    pub max: f64,
    pub mean: f64,
    count: u64,
}

impl Default for Bins {
    fn default() -> Self {
        Self {
            exponent: FINEST_EXPONENT,
            counts: BTreeMap::new(),
            are_whole: true,
            min: f64::INFINITY,
            max: f64::NEG_INFINITY,
            mean: 0.0,
            count: 0,
        }
    }
}

impl Bins {
    /// `number` is finite, as all of JSON's are.
    pub(crate) fn add(&mut self, number: f64) {
        self.count += 1;
        self.mean += number / self.count as f64 - self.mean / self.count as f64;
        self.are_whole &= number.fract() == 0.0;
        if !(self.min..=self.max).contains(&number) {
            (self.min, self.max) = (self.min.min(number), self.max.max(number));
            while self.max.max(-self.min) / self.edge(1) > LAST_INDEX
                || self.index(self.max) - self.index(self.min) >= MOST_KEPT
            {
                self.counts = self.joined(10);
                self.exponent += 1;
            }
        }
        *self.counts.entry(self.index(number)).or_default() += 1;
    }

    /// Each bin to draw, with its lower edge, its upper edge and its count. Empty bins are among them.
    pub(crate) fn drawn(&self) -> Vec<(f64, f64, u64)> {
        let indices = |width: i64| {
            self.index(self.min).div_euclid(width)..=self.index(self.max).div_euclid(width)
        };
        let fits = |&width: &i64| {
            indices(width).end() - indices(width).start() < MOST_DRAWN
                && (!self.are_whole || self.edge(width) >= 1.0)
        };
        let mut widths = (0..=15).flat_map(|power| [1, 2, 5].map(|it| it * 10_i64.pow(power)));
        let width = widths.find(fits).unwrap_or(MOST_KEPT);
        let counts = self.joined(width);
        let bin = |index: i64| {
            let count = counts.get(&index).copied().unwrap_or(0);
            let [from, below] = [index, index + 1].map(|it| self.edge(it * width));
            (from, below, count)
        };
        indices(width).map(bin).collect()
    }

    fn joined(&self, width: i64) -> BTreeMap<i64, u64> {
        let mut joined = BTreeMap::new();
        for (index, count) in &self.counts {
            *joined.entry(index.div_euclid(width)).or_default() += count;
        }
        joined
    }

    /// It divides where it can, since 3 × 0.1 is not 0.3.
    fn edge(&self, index: i64) -> f64 {
        let power = 10_f64.powi(self.exponent.abs());
        match self.exponent {
            ..0 => index as f64 / power,
            _ => (index as f64 * power).clamp(f64::MIN, f64::MAX),
        }
    }

    /// The edges have the last word, so that a bin holds just what a filter on them finds.
    fn index(&self, number: f64) -> i64 {
        let near = (number / self.edge(1)).floor() as i64;
        near + i64::from(self.edge(near + 1) <= number) - i64::from(self.edge(near) > number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drawn(numbers: &[f64]) -> Vec<(f64, f64, u64)> {
        let mut bins = Bins::default();
        numbers.iter().for_each(|&number| bins.add(number));
        bins.drawn()
    }

    #[test]
    fn edges_are_round_and_whole_numbers_get_whole_bins() {
        assert_eq!(drawn(&[0.29, 0.1, 0.3])[19], (0.29, 0.3, 1));
        assert_eq!(drawn(&[7.0, 7.0]), [(7.0, 8.0, 2)]);
        assert_eq!(drawn(&[0.0]), [(0.0, 1.0, 1)]);
        assert_eq!(drawn(&[-1.0, 99.0])[0], (-5.0, 0.0, 1));
        let widest = drawn(&[f64::MIN, 1e-300, f64::MAX]);
        assert_eq!(widest.iter().map(|bin| bin.2).sum::<u64>(), 3);
    }
}
