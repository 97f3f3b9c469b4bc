//! What becomes of a cell that fails: it runs again, its row is dropped, or it is left for a resume.
//!
//! A call's own retries are over by then. These rounds are for a generator that asks for one.

use std::time::Duration;

use warpline_core::{Failure, Reason, Recovery};

use crate::outcome::Stop;

/// The most further rounds of each kind.
const LATER_ROUNDS: u32 = 2;
/// The most for a cell that found the shared sandbox memory taken. It costs nothing to try again.
const ROUNDS_FOR_MEMORY: u32 = 30;
/// Each round waits this much longer than the last.
const ROUND_DELAY: Duration = Duration::from_secs(1);

/// How often a cell has run again.
#[derive(Clone, Copy, Default)]
pub(super) struct Rounds {
    /// Replaying the answers that it had.
    deferrals: u32,
    /// Asking afresh.
    pub(super) retries: u32,
}

pub(super) enum Next {
    RunAgainAfter(Duration),
    /// It has yet to have a try of its own.
    RunAlone,
    DropRow,
    /// With the cause, where the failure stops the run.
    LeaveUnfinished(Option<Stop>),
}

impl Rounds {
    pub(super) fn after(&mut self, failure: &Failure, column: &str, is_stopping: bool) -> Next {
        let (rounds, most_rounds) = match (failure.recovery, failure.reason) {
            (Recovery::StopRun, _) => {
                return Next::LeaveUnfinished(Some(stop_for(failure.clone(), column)));
            }
            (Recovery::Defer | Recovery::Retry | Recovery::RunAlone, _)
            | (_, Reason::Cancelled)
                if is_stopping =>
            {
                return Next::LeaveUnfinished(None);
            }
            (Recovery::RunAlone, _) => return Next::RunAlone,
            (Recovery::Defer, Reason::PluginLimit) => (&mut self.deferrals, ROUNDS_FOR_MEMORY),
            (Recovery::Defer, _) => (&mut self.deferrals, LATER_ROUNDS),
            (Recovery::Retry, _) => (&mut self.retries, LATER_ROUNDS),
            _ => return Next::DropRow,
        };
        if *rounds >= most_rounds {
            return Next::DropRow;
        }
        *rounds += 1;
        Next::RunAgainAfter(ROUND_DELAY * *rounds)
    }
}

fn stop_for(failure: Failure, column: &str) -> Stop {
    match failure.reason {
        Reason::Budget => Stop::Budget(failure),
        // Unlike a model or a file, a validator is known by its column.
        Reason::Validator => Stop::Fatal(Failure {
            message: format!("column `{column}`: {failure}"),
            ..failure
        }),
        _ => Stop::Fatal(failure),
    }
}
