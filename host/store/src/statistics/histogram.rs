//! Exact figures of whole numbers, in memory that grows with the different ones alone.

use std::collections::BTreeMap;

/// How often each number has occurred. Its figures mean nothing while it is empty.
#[derive(Clone, Debug, Default)]
pub struct Histogram(BTreeMap<i128, u64>);

impl Histogram {
    pub fn add(&mut self, number: impl Into<i128>, times: u64) {
        *self.0.entry(number.into()).or_default() += times;
    }

    pub fn merge(&mut self, other: Self) {
        (other.0.into_iter()).for_each(|(number, times)| self.add(number, times));
    }

    pub fn count(&self) -> u64 {
        self.0.values().sum()
    }

    /// The number at this place in rising order, counted from 0.
    pub(crate) fn at(&self, rank: u64) -> i128 {
        let mut passed = 0;
        let reached = self.0.iter().find(|(_, times)| {
            passed += **times;
            passed > rank
        });
        reached.map_or(0, |(&number, _)| number)
    }

    pub fn median(&self) -> f64 {
        let count = self.count();
        let [lower, upper] = [count.saturating_sub(1), count].map(|it| self.at(it / 2) as f64);
        lower.midpoint(upper)
    }

    pub fn mean(&self) -> f64 {
        self.sum_of(|number| number) / self.count() as f64
    }

    /// Their sum, which a population and a sample divide differently.
    pub fn squared_deviations(&self) -> f64 {
        let mean = self.mean();
        self.sum_of(|number| (number - mean).powi(2))
    }

    fn sum_of(&self, measure: impl Fn(f64) -> f64) -> f64 {
        let each = self.0.iter();
        each.map(|(&number, &times)| measure(number as f64) * times as f64)
            .sum()
    }
}
