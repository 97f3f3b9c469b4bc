//! `create --dry-run`.

use std::process::ExitCode;

use anyhow::Result;
use warpline_engine::{Control, CreateOptions, Forecast, ForecastLine, Pipeline};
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
        let requests = line.known_requests + line.estimated_requests;
        let estimate = |figure: String| format!("{}{figure}", about(requests > 0));
        [
            excerpt(&line.column, 40),
            line.endpoint.to_string(),
            count(line.reused_answers),
            format!("{}{}", about(line.estimated_requests > 0), count(requests)),
            estimate(count(line.input_tokens)),
            estimate(count(line.output_tokens)),
            (line.dollars).map_or("unknown".into(), |it| estimate(Dollars(it).to_string())),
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
    let sum = |of: fn(&ForecastLine) -> u64| forecast.lines.iter().map(of).sum::<u64>();
    let (estimated, known) = (sum(|it| it.estimated_requests), sum(|it| it.known_requests));
    let asking =
        || (forecast.lines.iter()).filter(|it| it.known_requests + it.estimated_requests > 0);
    let dollars: f64 = asking().filter_map(|line| line.dollars).sum();
    let unpriced = asking().find(|line| line.dollars.is_none());
    let cost = match unpriced {
        _ if known + estimated == 0 => "nothing to pay".into(),
        None => format!("about {}", Dollars(dollars)),
        Some(_) if dollars > 0.0 => format!("more than about {}", Dollars(dollars)),
        Some(_) => "at an unknown cost".into(),
    };
    let kept = match forecast.kept_roots {
        0 => String::new(),
        roots => format!("keeps {} and ", counted(roots, unit)),
    };
    let facts = [
        (estimated > 0).then(|| {
            let requests = counted(known, "request");
            format!("It knows of {requests}. The others depend on answers that are not there yet.")
        }),
        (forecast.submitted > 0).then(|| {
            let requests = counted(forecast.submitted, "request");
            format!("It first collects {requests} from batches that are submitted, which are not counted here.")
        }),
        (forecast.service_calls > 0).then(|| {
            let calls = counted(forecast.service_calls, "call");
            format!("It also makes at least {calls} to tools, validators or plugins' hosts.")
        }),
        unpriced.map(|line| {
            let alias = excerpt(&line.alias, 60);
            format!("The price of `{alias}` is unknown; set the model's `price`, or give `--prices`.")
        }),
        (max_cost.filter(|&most| dollars > most)).map(|most| format!("`--max-cost` would stop it at {}.", Dollars(most))),
        Some(format!(
            "This command {kept}reuses {}; {}{}, {cost}.",
            counted(sum(|it| it.reused_answers), "answer"),
            about(estimated > 0),
            counted(known + estimated, "request"),
        )),
    ];
    (forecast.remarks.iter().cloned())
        .chain(facts.into_iter().flatten())
        .collect()
}

fn about(is_estimate: bool) -> &'static str {
    if is_estimate { "about " } else { "" }
}
