//! The requests, tokens and dollars that a run took, by model and by column.

use warpline_engine::{Costs, EndpointUsage};

use super::unless_zero;
use crate::table::{count, table};
use crate::terminal::say;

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
