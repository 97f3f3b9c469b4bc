//! What a dataset's columns hold: their statistics, their verdicts and their judges' scores.

use warpline_engine::ColumnProfile;
use warpline_store::{ColumnStatistics, Verdicts};
use warpline_text::excerpt;

use super::NAME_CHARS;
use crate::table::{count, counted, table};
use crate::terminal::say;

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
