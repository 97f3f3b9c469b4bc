use std::cell::Cell;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Column, Error, Grant, Metadata, MetadataError, Result, Row, host};

thread_local! {
    /// Cleared by the default `set_up`, which leaves nothing that is worth copying.
    pub(crate) static HAS_SET_UP: Cell<bool> = const { Cell::new(true) };
}

/// A column type. The implementing type is its configuration: a column's keys in the job file are its
/// fields, and its doc comment is the plugin's summary.
///
/// Load what is costly in [`set_up`](Self::set_up), into fields that are marked `#[serde(skip)]`.
pub trait Plugin: DeserializeOwned + JsonSchema {
    /// The `column_type` by which jobs use the plugin.
    const COLUMN_TYPE: &str;

    /// The plugin's own version, usually `Some(env!("CARGO_PKG_VERSION"))`.
    const VERSION: Option<&str> = None;

    /// What it cannot work without. A job that grants less is refused, and told what to add.
    const GRANTS: &[Grant] = &[];

    /// A row's values, with a field for each [`Column::input`]. [`NoInput`] generates from scratch.
    type Input: DeserializeOwned;

    /// The column's value. Its schema decides how the column is stored.
    type Output: Serialize + JsonSchema;

    /// What the column reads and calls. An error refuses the configuration before the run starts.
    fn describe(&self) -> Result<Column>;

    /// Runs once for a column, before any row. Each cell or batch starts from a copy of all that this
    /// left in memory. An error refuses the job.
    fn set_up(&mut self) -> Result<()> {
        HAS_SET_UP.set(false);
        Ok(())
    }

    /// One row's value. An error fails that row alone.
    fn generate(&self, input: Self::Input, row: &Row) -> Result<Self::Output>;

    /// Override it to work on all rows of a [`Column::by_batch`] together, and [`Row::finish`] each.
    /// A row's result must not depend on which other rows are in its batch.
    fn generate_batch(&self, rows: impl Iterator<Item = (Self::Input, Row)>) {
        for (input, row) in rows {
            let result = self.generate(input, &row);
            row.finish(result);
        }
    }

    /// `None` is right for most plugins: the host then goes by the declared model aliases.
    fn scheduling_metadata(&self) -> Result<Option<Metadata>, MetadataError> {
        Ok(None)
    }
}

/// The input of a plugin that reads no column.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct NoInput {}

pub(crate) fn generate<P: Plugin>(plugin: &P, rows: impl Iterator<Item = host::Row>) {
    plugin.generate_batch(rows.map(Row).filter_map(|row| {
        let text = row.0.input();
        match serde_json::from_str(&text) {
            Ok(input) => Some((input, row)),
            Err(error) => {
                let cause = format!("the row does not fit the plugin's input: {error}");
                row.finish::<()>(Err(Error::new(cause)));
                None
            }
        }
    }));
}
