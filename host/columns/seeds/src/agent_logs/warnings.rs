//! The warnings about a folder's files. Thousands may share a fault, so only the first are named.

use std::collections::BTreeMap;
use std::path::Path;

const MOST_NAMED: usize = 5;

/// What became of a file, from the gravest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outcome {
    FaultyLog,
    NoLog,
    FaultyIndex,
    /// It gave a row, which lacks something.
    Gap,
}

#[derive(Default)]
pub(super) struct Warnings(BTreeMap<Outcome, Files>);

#[derive(Default)]
struct Files {
    named: Vec<String>,
    others: u64,
}

impl Warnings {
    pub(super) fn add(&mut self, outcome: Outcome, path: &Path, cause: &str) {
        let files = self.0.entry(outcome).or_default();
        let path = path.display();
        match outcome {
            _ if files.named.len() == MOST_NAMED => files.others += 1,
            Outcome::Gap => files.named.push(format!("{path}: {cause}")),
            _ => files.named.push(format!("{path} is left out: {cause}")),
        }
    }

    pub(super) fn into_lines(self) -> impl Iterator<Item = String> {
        self.0
            .into_iter()
            .flat_map(|(outcome, Files { named, others })| {
                let what = match outcome {
                    Outcome::FaultyLog => "logs that are left out for a fault",
                    Outcome::NoLog => "files that are left out for their names",
                    Outcome::FaultyIndex => "indexes that are left out for a fault",
                    Outcome::Gap => "logs that are read in part or have no messages",
                };
                let rest = (others > 0).then(|| format!("further {what}: {others}"));
                named.into_iter().chain(rest)
            })
    }
}
