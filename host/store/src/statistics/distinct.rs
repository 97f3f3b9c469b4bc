/// Counts are exact up to here. Beyond, the standard error is one over its root: 1%.
const MOST_EXACT: usize = 10_000;

/// Counts distinct values by their smallest hashes: the more values, the lower those lie.
///
/// Unlike a HyperLogLog with a running sum, the state is the same in any order of arrival, and a
/// full sketch turns almost every value away with one comparison.
#[derive(Clone, Debug, Default)]
pub(super) struct Distinct {
    /// Unsorted and with repeats until it is settled, which is cheaper than keeping a set.
    smallest: Vec<u64>,
    /// The least hash that did not fit.
    ceiling: Option<u64>,
}

impl Distinct {
    pub(super) fn add(&mut self, hash: u64) {
        if self.ceiling.is_none_or(|ceiling| hash < ceiling) {
            self.smallest.push(hash);
            if self.smallest.len() > 2 * MOST_EXACT {
                self.settle();
            }
        }
    }

    /// The count, and whether it is an estimate.
    pub(super) fn count(&self) -> (u64, bool) {
        let mut settled = self.clone();
        settled.settle();
        let kept = settled.smallest.len() as u64;
        settled.ceiling.map_or((kept, false), |ceiling| {
            let estimate = kept as f64 * (u64::MAX as f64 / ceiling as f64);
            ((estimate.round() as u64).max(kept + 1), true)
        })
    }

    fn settle(&mut self) {
        self.smallest.sort_unstable();
        self.smallest.dedup();
        self.ceiling = self.smallest.get(MOST_EXACT).copied().or(self.ceiling);
        self.smallest.truncate(MOST_EXACT);
    }
}
