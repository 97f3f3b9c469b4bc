use std::num::NonZeroU32;
use std::ops::Range;

/// How a dataset's row numbers fall into groups, each of which is one batch file.
#[derive(Clone, Debug)]
pub(crate) struct Grid {
    pub(crate) numbers: Range<u64>,
    size: u64,
}

impl Grid {
    pub(crate) fn new(numbers: Range<u64>, buffer_size: NonZeroU32) -> Self {
        Self {
            numbers,
            size: buffer_size.get().into(),
        }
    }

    pub(crate) fn row_count(&self) -> u64 {
        self.numbers.end - self.numbers.start
    }

    pub(crate) fn group_count(&self) -> u64 {
        self.row_count().div_ceil(self.size)
    }

    /// Empty past the last group.
    pub(crate) fn rows(&self, group: u64) -> Range<u64> {
        let edge =
            |group: u64| self.numbers.start + group.saturating_mul(self.size).min(self.row_count());
        edge(group)..edge(group.saturating_add(1))
    }

    pub(crate) fn group_of(&self, number: u64) -> u64 {
        (number - self.numbers.start) / self.size
    }

    /// All of a dataset's numbers are equally wide, so that sorting the names sorts the rows.
    pub(crate) fn file_name(&self, group: u64) -> String {
        const LEAST_WIDTH: usize = 5;
        let last = self.group_count().saturating_sub(1);
        let width = last.to_string().len().max(LEAST_WIDTH);
        format!("batch_{group:0width$}.parquet")
    }

    pub(crate) fn group_named(&self, file_name: &str) -> Option<u64> {
        let group = batch_number(file_name)?;
        (group < self.group_count() && self.file_name(group) == file_name).then_some(group)
    }
}

/// `None` unless this is the name of a batch file, in a dataset of any size.
pub(crate) fn batch_number(file_name: &str) -> Option<u64> {
    let digits = file_name.strip_prefix("batch_")?.strip_suffix(".parquet")?;
    digits.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_sort_in_row_order_past_99_999_batches() {
        let grid = |rows| Grid::new(0..rows, NonZeroU32::MIN);
        assert_eq!(grid(100_000).file_name(99_999), "batch_99999.parquet");
        let long = grid(100_001);
        assert_eq!(long.file_name(7), "batch_000007.parquet");
        assert!(long.file_name(99_999) < long.file_name(100_000));
        assert_eq!(long.group_named("batch_000007.parquet"), Some(7));
        assert_eq!(long.group_named("batch_00007.parquet"), None);
    }
}
