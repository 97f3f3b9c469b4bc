//! What a run made, what it lost and what it cost.

mod spending;
mod values;

use warpline_core::RowKey;
use warpline_engine::FunnelStep;
use warpline_store::{Contents, Summary};
use warpline_text::excerpt;

pub(crate) use self::spending::{costs, usage};
pub(crate) use self::values::{columns, profiles};
use crate::table::{count, counted, table};
use crate::terminal::say;

const NAME_CHARS: usize = 40;

/// The rows in and out of each step.
pub(crate) fn funnel(steps: &[FunnelStep]) {
    if steps.first().is_none_or(|first| first.rows_in == 0) {
        return;
    }
    let shown = steps.iter().filter(|step| step.is_shown());
    let rows = shown.map(|step| {
        [
            step.name(),
            count(step.rows_in),
            count(step.rows_out),
            unless_zero(step.filtered),
            unless_zero(step.failed),
            unless_zero(step.tokens_on_filtered),
        ]
    });
    let headings = [
        "step",
        ">rows in",
        ">rows out",
        ">filtered",
        ">failed",
        ">tokens on filtered rows",
    ];
    say(format_args!("{}\n", table(headings, rows)));
}

/// `98 of 100 rows`, or with steps `412 rows from 100 roots`.
pub(crate) fn rows_of_asked(summary: &Summary) -> String {
    made_of_asked(
        summary.outcome.rows_written,
        summary.rows_asked,
        !summary.outcome.funnel.is_empty(),
    )
}

pub(crate) fn made_of_asked(made: u64, asked: u64, has_steps: bool) -> String {
    match has_steps {
        true => format!("{} from {}", counted(made, "row"), counted(asked, "root")),
        false => format!("{} of {}", count(made), counted(asked, "row")),
    }
}

pub(crate) fn losses(outcome: &Contents) {
    if outcome.drop_reasons.is_empty() {
        return;
    }
    let rows = outcome.drop_reasons.iter().map(|(reason, rows)| {
        let example = outcome.losses.iter().find(|loss| loss.reason == *reason);
        let example = example.map(|loss| lost_row(loss.row(), &loss.column, &loss.message));
        [
            reason.to_string(),
            count(*rows),
            example.unwrap_or_default(),
        ]
    });
    say(format_args!(
        "{}\n",
        table(["dropped for", ">rows", "example"], rows)
    ));
}

pub(crate) fn unreplaced(summary: &Summary) {
    if let Some(earlier) = &summary.unreplaced {
        say(format_args!(
            "The earlier dataset stays in {} until this one is whole.",
            earlier.display()
        ));
    }
}

/// A plugin's backtrace, after the first line, is left to `dropped_rows.jsonl`.
pub(crate) fn lost_row(row: RowKey, column: &str, message: &str) -> String {
    format!(
        "row {row}, `{}`: {}",
        excerpt(column, NAME_CHARS),
        excerpt(message.lines().next().unwrap_or_default(), 300)
    )
}

fn unless_zero(number: u64) -> String {
    if number == 0 {
        String::new()
    } else {
        count(number)
    }
}
