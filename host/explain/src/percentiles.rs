use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufRead};

use serde::Serialize;
use warpline_telemetry::{ColumnId, CorrelatedRuntimeView, Joined, LimitedBy, TraceSummary};

/// Each bucket is about 1 % wider than the one before.
const BUCKETS_PER_DOUBLING: f64 = 64.0;

/// What only a trace can tell.
pub(crate) struct TraceFigures {
    pub summary: TraceSummary,
    pub columns: HashMap<String, BTreeMap<LimitedBy, Spread>>,
}

/// One task's wait, in seconds.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Spread {
    pub p50: f64,
    pub p95: f64,
    pub max: f64,
}

impl TraceFigures {
    pub(crate) fn read(trace: impl BufRead, run_id: &str) -> io::Result<Self> {
        let mut columns = HashMap::<ColumnId, (String, BTreeMap<LimitedBy, Histogram>)>::new();
        let summary = CorrelatedRuntimeView::read_trace(trace, run_id, |view, joined| {
            if let Joined::Task(task) = joined {
                let name = || {
                    (
                        view.column(task.column).unwrap_or_default().into(),
                        BTreeMap::new(),
                    )
                };
                let (_, waits) = columns.entry(task.column).or_insert_with(name);
                for &wait in LimitedBy::ALL {
                    waits.entry(wait).or_default().add(task.waits.of(wait));
                }
            }
            Ok(())
        })?;
        let spreads = |waits: BTreeMap<_, Histogram>| {
            waits
                .iter()
                .map(|(&wait, times)| (wait, times.spread()))
                .collect()
        };
        Ok(Self {
            summary,
            columns: columns
                .into_values()
                .map(|(name, waits)| (name, spreads(waits)))
                .collect(),
        })
    }
}

#[derive(Default)]
struct Histogram {
    /// The count and the largest value in each bucket.
    buckets: BTreeMap<i16, (u64, f64)>,
    count: u64,
}

impl Histogram {
    fn add(&mut self, seconds: f64) {
        let (count, largest) = self
            .buckets
            .entry((seconds.log2() * BUCKETS_PER_DOUBLING) as i16)
            .or_default();
        *count += 1;
        *largest = largest.max(seconds);
        self.count += 1;
    }

    fn spread(&self) -> Spread {
        Spread {
            p50: self.percentile(50),
            p95: self.percentile(95),
            max: self.percentile(100),
        }
    }

    fn percentile(&self, percent: u64) -> f64 {
        let mut seen = 0;
        let reached = self.buckets.values().find(|(count, _)| {
            seen += count;
            seen * 100 >= self.count * percent
        });
        reached.map_or(0.0, |&(_, largest)| largest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_right_to_about_a_percent_and_zeros_count() {
        let mut times = Histogram::default();
        (0..1000).for_each(|index| times.add(f64::from(index.max(400) - 400)));
        let Spread { p50, p95, max } = times.spread();
        assert!((99.0..=100.5).contains(&p50), "{p50}");
        assert!((549.0..=556.0).contains(&p95), "{p95}");
        assert_eq!((times.percentile(40), max), (0.0, 599.0));
    }
}
