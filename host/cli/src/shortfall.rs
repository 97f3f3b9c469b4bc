//! Whether a finished dataset has rows enough to be a success.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use warpline_store::Summary;

use crate::table::{count, counted};
use crate::terminal;

pub(crate) const SHORT: u8 = 3;

/// `remedy` says what to do about more lost rows than the share allows. With `exact`, none may be lost.
pub(crate) fn exit_code(summary: &Summary, exact: bool, remedy: &str) -> Result<ExitCode> {
    let outcome = &summary.outcome;
    let has_filtered = outcome.has_filtered();
    ensure!(
        !outcome.is_all_lost(),
        "every row was dropped{}",
        if has_filtered {
            ", of those that no step filtered"
        } else {
            ""
        }
    );
    if outcome.rows_written == 0 {
        const EMPTY: &str =
            "no row got through the steps; `filtered_rows.jsonl` says where each one ended";
        if summary.unreplaced.is_some() {
            terminal::error(EMPTY);
            terminal::note(
                "An empty dataset replaces no other. Loosen that step, or choose another name with `-d`.",
            );
            return Ok(SHORT.into());
        }
        terminal::warn(EMPTY);
    }
    let missing = outcome.roots_without_rows.unwrap_or(outcome.rows_lost);
    let short = format!("the dataset is {} short", counted(missing, "row"));
    if summary.is_short || summary.unreplaced.is_some() {
        let loss = match outcome.funnel.is_empty() {
            true => format!("{short} of the {} asked for", count(summary.rows_asked)),
            false => format!(
                "failures took a share of {:.3} of the rows",
                summary.lost_share
            ),
        };
        terminal::error(format_args!(
            "{loss}, and `max_lost_share` is {}",
            summary.max_lost_share
        ));
        remedy.lines().for_each(terminal::note);
    } else if exact && missing > 0 {
        terminal::error(format_args!("{short}, and `--exact` allows no loss"));
        if let Some(root) = outcome.first_root_without_rows.filter(|_| has_filtered) {
            terminal::note(format_args!(
                "Root {root} is the first without a row. Such a root has used up `max_draws_per_root`, has failed \
                 too often, or could only repeat what was filtered. Its draws are in `filtered_rows.jsonl` and \
                 `dropped_rows.jsonl`."
            ));
        }
    } else {
        return Ok(ExitCode::SUCCESS);
    }
    Ok(SHORT.into())
}
