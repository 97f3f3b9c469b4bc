//! Columns that the user's own Python process makes, on the other side of a private socket.
//!
//! Such a column is a [`Generator`](warpline_core::Generator) like any other: it gets its rows, and
//! its model calls pass the journal and request admission. `python/warpline_designer` is the other side.

mod calls;
mod column;
mod link;
mod rows;

pub use column::PythonColumns;
pub use link::{Link, Messages};
