//! Whether a finished dataset has rows enough to be a success.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use warpline_store::Summary;

use crate::table::{count, counted};
use crate::terminal;

pub(crate) const SHORT: u8 = 3;

/// `remedy` says what to do about more lost rows than the share allows. With `exact`, none may be lost.
pub(crate) fn exit_code(summary: &Summary, exact: bool, remedy: &str) -> Result<ExitCode> {
    ensure!(summary.outcome.rows_written > 0, "every row was dropped");
    let lost = summary.outcome.rows_lost;
    let short = format!("the dataset is {} short", counted(lost, "row"));
    if summary.is_short || summary.unreplaced.is_some() {
        terminal::error(format_args!(
            "{short} of the {} asked for, and `max_lost_share` is {}",
            count(summary.rows_asked),
            summary.max_lost_share
        ));
        remedy.lines().for_each(terminal::note);
    } else if exact && lost > 0 {
        terminal::error(format_args!("{short}, and `--exact` allows no loss"));
    } else {
        return Ok(ExitCode::SUCCESS);
    }
    Ok(SHORT.into())
}
