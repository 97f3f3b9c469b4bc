use serde::{Deserialize, Serialize};

use crate::Field;

/// One column of a [`RowTable`](crate::RowTable), and where it is written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredColumn {
    pub field: Field,
    /// The `column_type` that made it.
    pub column_type: String,
    pub destination: Destination,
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
