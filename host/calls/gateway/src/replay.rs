//! Running a cell over what earlier runs left of it, before anything is paid for.
//!
//! A cell that fails on its answers closes its attempt, so that the next run asks anew. But the
//! failure may belong to an edit that is since undone. So each closed attempt is replayed in turn,
//! from the journal alone, and the first that gives a value stands.

use std::ops::Range;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use warpline_core::{CellResult, Failure, Reason, Recovery, RowKey};

/// For the cells of one task that have a history.
#[derive(Default)]
pub(crate) struct Replays(Mutex<FxHashMap<RowKey, Replay>>);

#[derive(Default)]
struct Replay {
    /// The closed attempts that are left, the first of which is being replayed.
    closed: Range<u32>,
    cut_off: Option<CutOff>,
}

/// Why a cell's run was ended at a call, so that its own result means nothing.
pub(crate) enum CutOff {
    /// A closed attempt needs an answer that the journal does not have.
    Unanswered,
    Parked(Awaited),
    /// The cell is known to fail so: in an earlier pass, or in an earlier run that replaced its draw.
    Failed(Failure),
}

/// What a parked cell waits for. Where it waits for both, the greater counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Awaited {
    /// A request that goes out after the pass, or in a dry run never.
    Request,
    /// An answer that may be another row's, which is known only after the pass.
    Claim,
}

/// What becomes of a cell that has run.
pub enum Conclusion {
    Ended(CellResult),
    /// It must run again now, as its next attempt.
    Again,
    /// It must run again in the run's next pass.
    Parked(Awaited),
}

impl Replays {
    /// The attempt that the cell is replaying, until it has tried all those before `first_open`.
    pub(crate) fn closed_attempt(&self, row: RowKey, first_open: u32) -> Option<u32> {
        if first_open == 0 {
            return None;
        }
        let mut replays = self.0.lock();
        let replay = replays.entry(row).or_insert(Replay {
            closed: 0..first_open,
            cut_off: None,
        });
        replay.closed.clone().next()
    }

    /// Gives the failure for the call. It is of the kind that a plugin cannot catch.
    pub(crate) fn cut_off(&self, row: RowKey, cause: CutOff) -> Failure {
        let mut replays = self.0.lock();
        let cut_off = &mut replays.entry(row).or_default().cut_off;
        match (&cut_off, &cause) {
            (Some(CutOff::Failed(_)), _) => {}
            (Some(CutOff::Parked(earlier)), CutOff::Parked(later)) if earlier > later => {}
            _ => *cut_off = Some(cause),
        }
        Failure::new(Reason::Internal, "the journal has no answer to this call")
            .recover_by(Recovery::Defer)
    }

    pub(crate) fn conclude(&self, row: RowKey, result: CellResult) -> Conclusion {
        let mut replays = self.0.lock();
        let Some(replay) = replays.get_mut(&row) else {
            return Conclusion::Ended(result);
        };
        let failed_on_answers = result
            .as_ref()
            .is_err_and(|failure| matches!(failure.recovery, Recovery::DropRow | Recovery::Retry));
        match replay.cut_off.take() {
            Some(CutOff::Failed(failure)) => Conclusion::Ended(Err(failure)),
            Some(CutOff::Parked(awaited)) => Conclusion::Parked(awaited),
            None if replay.closed.is_empty() || !failed_on_answers => Conclusion::Ended(result),
            Some(CutOff::Unanswered) | None => {
                replay.closed.next();
                Conclusion::Again
            }
        }
    }
}
