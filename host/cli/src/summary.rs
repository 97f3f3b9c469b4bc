//! What a run made, what it lost and what it cost.

use warpline_core::{RowKey, StepKind};
use warpline_engine::{ColumnProfile, Costs, EndpointUsage, FunnelStep};
use warpline_store::{ColumnStatistics, Contents, Summary, Verdicts};
use warpline_text::excerpt;

use crate::table::{count, counted, table};
use crate::terminal::say;

const NAME_CHARS: usize = 40;

pub(crate) fn columns(statistics: &[ColumnStatistics]) {
    let mut rows = Vec::new();
    for column in statistics {
        rows.push(statistics_row(
            excerpt(&column.column_name, NAME_CHARS),
            column,
        ));
        if column.column_type == "llm-judge" {
            // A judge is there for its scores.
            for rubric in &column.fields {
                let score = rubric
                    .fields
                    .iter()
                    .find(|field| field.column_name.ends_with("score"));
                rows.extend(score.map(|score| {
                    statistics_row(
                        format!("  {}", excerpt(&rubric.column_name, NAME_CHARS)),
                        score,
                    )
                }));
            }
        }
    }
    say(format_args!(
        "{}\n",
        table(["column", "type", ">null", ">distinct", "values"], rows)
    ));
    for column in statistics {
        validity(&excerpt(&column.column_name, NAME_CHARS), column);
    }
}

/// A sentence for the column's verdicts, or for each target's where it has several.
fn validity(name: &str, column: &ColumnStatistics) {
    let Some(Verdicts { valid, invalid, .. }) = column.verdicts else {
        return column.fields.iter().for_each(|field| {
            validity(
                &format!("{name}.{}", excerpt(&field.column_name, NAME_CHARS)),
                field,
            );
        });
    };
    let rows = column.num_records.max(1);
    let undecided = match rows.saturating_sub(valid + invalid) {
        0 => String::new(),
        rest => format!(", {} without a verdict", count(rest)),
    };
    // Rounded down, so that 100% means all.
    let percent = (1000 * valid / rows) as f64 / 10.0;
    say(format_args!(
        "Valid by `{name}`: {} of {} ({percent}%), with {} invalid{undecided}.\n",
        count(valid),
        counted(rows, "row"),
        count(invalid)
    ));
}

fn statistics_row(name: String, column: &ColumnStatistics) -> [String; 5] {
    let estimate = if column.num_unique_is_estimate {
        "about "
    } else {
        ""
    };
    [
        name,
        column.simple_dtype.clone(),
        count(column.num_null),
        format!("{estimate}{}", count(column.num_unique)),
        values(column),
    ]
}

fn values(column: &ColumnStatistics) -> String {
    const COMMONEST: usize = 3;
    let repeats = column.value_counts.values().any(|times| *times > 1);
    let (spread, unit) = match (column.distribution, column.length) {
        (Some(numbers), _) => (numbers, ""),
        (None, Some(lengths)) if !repeats => (lengths, "length "),
        _ => {
            let shown = column.value_counts.iter().take(COMMONEST);
            let shown =
                shown.map(|(value, times)| format!("{} ({})", excerpt(value, 16), count(*times)));
            let more = (column.value_counts.len() > COMMONEST).then(|| "…".to_owned());
            return shown.chain(more).collect::<Vec<_>>().join(", ");
        }
    };
    if spread.min == spread.max {
        return format!("{unit}{}", figure(spread.min));
    }
    let mean = spread
        .mean
        .map(|mean| format!(", mean {}", figure(mean)))
        .unwrap_or_default();
    format!(
        "{unit}{} to {}{mean}",
        figure(spread.min),
        figure(spread.max)
    )
}

fn figure(number: f64) -> String {
    if number == 0.0 || (0.01..1e12).contains(&number.abs()) {
        format!("{number:.2}")
            .trim_end_matches('0')
            .trim_end_matches('.')
            .into()
    } else {
        format!("{number:.2e}")
    }
}

/// Each summary is one line, so that a model's words cannot pass for warpline's own.
pub(crate) fn profiles(columns: &[ColumnProfile]) {
    const SUMMARY_CHARS: usize = 1000;
    for column in columns {
        for score in &column.scores {
            if let Some(Ok(summary)) = &score.summary {
                say(format_args!(
                    "The score `{}` of `{}`: {}\n",
                    excerpt(&score.name, NAME_CHARS),
                    excerpt(&column.column_name, NAME_CHARS),
                    excerpt(summary, SUMMARY_CHARS)
                ));
            }
        }
    }
}

pub(crate) fn usage(endpoints: &[EndpointUsage]) {
    if endpoints.is_empty() {
        return;
    }
    let rows = endpoints.iter().map(|used| {
        let tokens = |number| tokens(number, used.replies_without_usage > 0);
        [
            used.key.to_string(),
            count(used.requests),
            count(used.refusals),
            tokens(used.input_tokens),
            tokens(used.output_tokens),
        ]
    });
    say(format_args!(
        "{}\n",
        table(
            [
                "model",
                ">requests",
                ">refused",
                ">input tokens",
                ">output tokens"
            ],
            rows
        )
    ));
    for line in endpoints.iter().filter_map(thrown_away) {
        say(format_args!("{line}\n"));
    }
}

/// The tokens of each column, and their cost where a price is known.
pub(crate) fn costs(costs: &Costs) {
    if costs.lines.is_empty() {
        return;
    }
    let has_price = costs.paid().is_some();
    let rows = costs.lines.iter().map(|line| {
        [
            line.title(),
            line.key.to_string(),
            count(line.replies),
            unless_zero(line.batched_replies),
            unless_zero(line.reused_answers),
            tokens(line.input_tokens, line.is_estimate),
            tokens(line.output_tokens, line.is_estimate),
            if has_price {
                line.paid()
            } else {
                String::new()
            },
        ]
    });
    let headings = [
        "column",
        "model",
        ">paid replies",
        ">in batches",
        ">reused",
        ">input tokens",
        ">output tokens",
        ">cost",
    ];
    let total = match has_price {
        true => costs.to_string(),
        false => "The cost is unknown, since no model has a price.".into(),
    };
    say(format_args!("{}\n\n{total}\n", table(headings, rows)));
}

fn tokens(number: u64, is_estimate: bool) -> String {
    format!(
        "{}{}",
        if is_estimate { "about " } else { "" },
        count(number)
    )
}

fn unless_zero(number: u64) -> String {
    if number == 0 {
        String::new()
    } else {
        count(number)
    }
}

fn thrown_away(used: &EndpointUsage) -> Option<String> {
    let causes = [
        (used.truncated, "cut off at the token cap"),
        (used.unfinished, "unfinished"),
        (used.filtered, "filtered"),
        (used.wrong_form, "in the wrong form"),
        (used.timed_out, "timed out"),
    ];
    let total: u64 = causes.iter().map(|(replies, _)| replies).sum();
    let causes = (causes.iter().filter(|(replies, _)| *replies > 0))
        .map(|(replies, cause)| format!("{} {cause}", count(*replies)));
    let replies = if total == 1 {
        "reply was"
    } else {
        "replies were"
    };
    (total > 0).then(|| {
        let causes = Vec::from_iter(causes).join(", ");
        format!(
            "{}: {} {replies} thrown away ({causes}).",
            used.key,
            count(total)
        )
    })
}

/// The rows in and out of each step. Processors are shown only where a row failed in them.
pub(crate) fn funnel(steps: &[FunnelStep]) {
    if steps.first().is_none_or(|first| first.rows_in == 0) {
        return;
    }
    let shown = steps
        .iter()
        .filter(|step| step.kind != StepKind::Processors || step.failed > 0);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_is_short_at_any_size() {
        assert_eq!(
            [0.0, 100.0, -2.456, 0.00012, 1e300].map(figure),
            ["0", "100", "-2.46", "1.20e-4", "1.00e300"]
        );
    }
}
