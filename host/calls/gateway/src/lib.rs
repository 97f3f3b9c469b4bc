//! The gateway that every outside call passes: the journal first, and only then a request.
//!
//! Its state has three lifetimes: [`RunCalls`], [`TableCalls`] and [`TaskCalls`].

mod cell_log;
mod dispatch;
mod redraws;
mod rehearsal;
mod replay;
mod run;
mod task;

pub use cell_log::CellLog;
pub use redraws::Redraws;
pub use rehearsal::{Rehearsal, Unasked, Way};
pub use replay::{Awaited, Conclusion};
pub use run::{Dispatch, RunCalls, TableCalls, blocking, internal};
pub use task::{TaskCalls, TaskSpec};
