use std::collections::BTreeSet;

/// Counts are exact up to here. Beyond, the standard error is one over its root: 1%.
const MOST_EXACT: usize = 10_000;

/// Counts distinct values by their smallest hashes: the more values, the lower those lie.
///
/// Unlike a HyperLogLog with a running sum, the state is the same in any order of arrival, and a
/// full sketch turns almost every value away with one comparison.
#[derive(Debug, Default)]
pub(super) struct Distinct {
    smallest: BTreeSet<u64>,
    /// The least hash that did not fit.
    ceiling: Option<u64>,
}

impl Distinct {
    pub(super) fn add(&mut self, hash: u64) {
        if self.ceiling.is_none_or(|ceiling| hash < ceiling)
            && self.smallest.insert(hash)
            && self.smallest.len() > MOST_EXACT
        {
            self.ceiling = self.smallest.pop_last();
        }
    }

    pub(super) fn is_estimate(&self) -> bool {
        self.ceiling.is_some()
    }

    pub(super) fn count(&self) -> u64 {
        let kept = self.smallest.len() as u64;
        self.ceiling.map_or(kept, |ceiling| {
            let estimate = kept as f64 * (u64::MAX as f64 / ceiling as f64);
            (estimate.round() as u64).max(kept + 1)
        })
    }
}
