use serde::{Deserialize, Serialize};

use crate::Field;

/// The seed's internal column with a number that identifies a row's record. Only a job that exports has it.
pub const SEED_RECORD: &str = "<seed record>";
/// The `column_type` of an `export`'s last column. That is an object with a field for each split, of
/// which the row's own is true, so the schema names the splits that got no rows too.
pub const EXPORT_SPLIT: &str = "export-split";
/// The `column_type` of the column that an `export` adds for the tools' definitions.
pub const EXPORT_TOOLS: &str = "export-tools";

/// An untyped column of objects, whose fields are the dataset's columns in the place of all others.
pub const WHOLE_ROW: &str = "<row>";

/// One column of a [`RowTable`](crate::RowTable), and where it is written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredColumn {
    pub field: Field,
    /// The `column_type` that made it.
    pub column_type: String,
    pub destination: Destination,
    /// Its field's type is JSON, and its files have the type that its values show.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_untyped: bool,
}

impl StoredColumn {
    /// Whether it is the [`WHOLE_ROW`], and not a column of the user's with that name.
    pub fn is_whole_row(&self) -> bool {
        self.is_untyped && self.field.name == WHOLE_ROW
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    Dataset,
    /// Left out of the dataset, and kept beside it.
    DroppedColumns,
    /// A column of the named processor's own dataset.
    Processor(String),
    Nowhere,
}
