//! `create --dry-run`.

use std::process::ExitCode;

use anyhow::Result;
use warpline_engine::{
    Amount, Certainty, Control, CreateOptions, Forecast, ForecastLine, Pipeline,
};
use warpline_text::{Dollars, excerpt};

use crate::job;
use crate::progress::Display;
use crate::python::JobProcess;
use crate::signals::Interruption;
use crate::table::{count, counted, table};
use crate::terminal::{self, note, say};

pub(crate) fn run(
    pipeline: &Pipeline,
    options: CreateOptions,
    python: Option<&JobProcess>,
    display: Display,
) -> Result<ExitCode> {
    let max_cost = options.budget.max_cost;
    let run = pipeline.dry_run(options)?;
    run.notices().iter().for_each(note);
    python
        .iter()
        .for_each(|python| python.announce(run.folder()));
    let control = Control::default();
    let interruption = Interruption::watch(control.clone(), None)?;
    let forecast = display.during(&control, || job::on_io_thread(run.execute(&control)))??;
    if let Some(stop) = &forecast.stop {
        terminal::error(format_args!("the dry run stopped: {stop}"));
        return Ok(interruption.exit_code());
    }
    if !forecast.lines.is_empty() {
        say(format_args!("{}\n", lines(&forecast.lines)));
    }
    let unit = if pipeline.steps().is_empty() {
        "row"
    } else {
        "root"
    };
    sentences(&forecast, unit, max_cost).iter().for_each(say);
    Ok(ExitCode::SUCCESS)
}

fn lines(lines: &[ForecastLine]) -> String {
    let rows = lines.iter().map(|line| {
        let Amount {
            requests,
            input_tokens,
            output_tokens,
            dollars,
            ..
        } = line.amount;
        let estimate = |figure: String| match (requests, line.certainty) {
            (0, Certainty::Exact) => figure,
            (0, _) => "unknown".into(),
            _ => format!(
                "{}{figure}",
                marked(line.certainty.max(Certainty::Estimated))
            ),
        };
        [
            excerpt(&line.column, 40),
            line.endpoint.to_string(),
            count(line.reused_answers),
            format!("{}{}", marked(line.certainty), count(requests)),
            estimate(count(input_tokens.round() as u64)),
            estimate(count(output_tokens.round() as u64)),
            if line.has_price {
                estimate(Dollars(dollars).to_string())
            } else {
                "unknown".into()
            },
        ]
    });
    let headings = [
        "column",
        "model",
        ">reused",
        ">requests",
        ">input tokens",
        ">output tokens",
        ">cost",
    ];
    table(headings, rows)
}

/// What the figures rest on, and last the figures themselves. `unit` is what the job starts with.
fn sentences(forecast: &Forecast, unit: &str, max_cost: Option<f64>) -> Vec<String> {
    let (mut total, submitted) = (Amount::default(), forecast.submitted);
    forecast
        .lines
        .iter()
        .for_each(|line| total.add(line.amount));
    let certainty = forecast
        .lines
        .iter()
        .map(|line| line.certainty)
        .max()
        .unwrap_or_default();
    let unpriced = (forecast.lines.iter()).find(|it| !it.has_price && it.amount.requests > 0);
    let cost = match unpriced {
        _ if total.requests == 0 => "nothing to pay".into(),
        Some(_) if total.dollars == 0.0 => "at an unknown cost".into(),
        None if certainty < Certainty::AtLeast => format!("about {}", Dollars(total.dollars)),
        _ => format!("more than about {}", Dollars(total.dollars)),
    };
    let kept = match forecast.kept_roots {
        0 => String::new(),
        roots => format!("keeps {} and ", counted(roots, unit)),
    };
    let facts = [
        (certainty == Certainty::AtLeast).then(|| {
            "A plugin, a Python function or a model with tools may go on to make more calls. `warpline preview` counts them.".into()
        }),
        (submitted.requests > 0).then(|| {
            let cost = (submitted.dollars > 0.0).then(|| format!(", for about {}", Dollars(submitted.dollars)));
            let requests = counted(submitted.requests, "request");
            format!("It first collects {requests} from batches that are submitted{}, beside the figures below.", cost.unwrap_or_default())
        }),
        (forecast.submitted_in_vain > 0).then(|| {
            let requests = counted(forecast.submitted_in_vain, "request");
            format!("It waits for {requests} in batches that the same rows no longer make; `warpline cancel` stops those.")
        }),
        (forecast.service_calls > 0).then(|| {
            let calls = counted(forecast.service_calls, "call");
            format!("It also makes at least {calls} to tools, validators or plugins' hosts.")
        }),
        unpriced.map(|line| {
            let alias = excerpt(&line.alias, 60);
            format!("The price of `{alias}` is unknown; set the model's `price`, or give `--prices`.")
        }),
        (max_cost.filter(|&most| total.dollars + submitted.dollars > most))
            .map(|most| format!("`--max-cost` would stop it at {}.", Dollars(most))),
        Some(format!(
            "This command {kept}reuses {}; {}{}, {cost}.",
            counted(forecast.lines.iter().map(|it| it.reused_answers).sum(), "answer"),
            marked(certainty),
            counted(total.requests, "request"),
        )),
    ];
    (forecast.remarks.iter().cloned())
        .chain(facts.into_iter().flatten())
        .collect()
}

fn marked(certainty: Certainty) -> &'static str {
    match certainty {
        Certainty::Exact => "",
        Certainty::Estimated => "about ",
        Certainty::AtLeast => "at least ",
    }
}
