use std::path::PathBuf;
use std::sync::OnceLock;

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3;

use crate::Generated;

/// A cell's random stream. The algorithm is named, because stored seeds must keep their rows.
pub type Random = rand_pcg::Pcg64Mcg;

/// A row's place in the dataset, from 0, and how often that place has been drawn again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RowId {
    pub number: u64,
    pub draw: u32,
}

impl RowId {
    pub fn first_draw(number: u64) -> Self {
        Self { number, draw: 0 }
    }

    #[inline]
    pub(crate) fn mix(self, seed: u64) -> u128 {
        let identity = u128::from(self.number) | u128::from(self.draw) << 64;
        xxh3::xxh3_128_with_seed(&identity.to_le_bytes(), seed)
    }
}

/// What a value may depend on besides the job, its row and answers from outside.
#[derive(Clone, Debug, Default)]
pub struct RunInfo {
    pub seed: u64,
    /// Stands in for today, so that a resumed run gives the same rows.
    pub date: NaiveDate,
    /// The rows of the whole job, over all shards.
    pub rows: u64,
    /// Where columns keep the files that they make, such as images.
    pub folder: PathBuf,
}

/// The cells of some rows, by column. Each is written once, so tasks share it without copies or locks.
#[derive(Debug)]
pub struct RowTable {
    rows: Vec<RowId>,
    columns: Vec<Box<[OnceLock<Entry>]>>,
}

#[derive(Debug)]
struct Entry {
    value: Value,
    skipped: bool,
}

impl RowTable {
    pub fn new(rows: Vec<RowId>, columns: usize) -> Self {
        let columns = (0..columns)
            .map(|_| rows.iter().map(|_| OnceLock::new()).collect())
            .collect();
        Self { rows, columns }
    }

    pub fn ids(&self) -> &[RowId] {
        &self.rows
    }

    #[inline]
    pub fn row(&self, slot: usize) -> RowRef<'_> {
        RowRef { table: self, slot }
    }

    /// Stores a generator's values from `first_column` on. A cell keeps its first value.
    pub fn fill(&self, slot: usize, first_column: usize, generated: Generated) {
        let skipped = generated.skipped;
        for (column, value) in self.columns[first_column..].iter().zip(generated.values) {
            column[slot].get_or_init(|| Entry { value, skipped });
        }
    }
}

/// One row of a [`RowTable`].
#[derive(Clone, Copy, Debug)]
pub struct RowRef<'a> {
    table: &'a RowTable,
    slot: usize,
}

impl<'a> RowRef<'a> {
    #[inline]
    pub fn id(self) -> RowId {
        self.table.rows[self.slot]
    }

    /// `None` until the cell is finished.
    #[inline]
    pub fn get(self, column: usize) -> Option<&'a Value> {
        self.entry(column).map(|entry| &entry.value)
    }

    pub(crate) fn was_skipped(self, column: usize) -> bool {
        self.entry(column).is_some_and(|entry| entry.skipped)
    }

    #[inline]
    fn entry(self, column: usize) -> Option<&'a Entry> {
        self.table.columns[column][self.slot].get()
    }
}
