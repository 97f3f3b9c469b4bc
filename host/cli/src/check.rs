//! `validate` and `check-models`.

use anyhow::{Result, bail, ensure};
use warpline_core::{Destination, EXPORT_SPLIT, StepKind};
use warpline_engine::{Access, Engine, Pipeline, PlanStep, Reach};
use warpline_text::{Dollars, excerpt};

use crate::job::{self, AnyJobArgs};
use crate::table::{counted, table};
use crate::terminal::{say, warn};

pub(crate) fn validate(args: AnyJobArgs) -> Result<()> {
    let (python, job) = args.read()?;
    show_reach(job.reach());
    let is_secret = |access: &&Access| matches!(access, Access::Variable { .. });
    if let Some(access) = job
        .reach()
        .asked()
        .find(is_secret)
        .filter(|_| python.is_none())
    {
        bail!(
            "to read its seed, the job must {access}, which `validate` never does; \
             if you allow that, check it with `warpline preview`"
        );
    }
    let pipeline = job::plan(&Engine::new(), args.file.complete(job)?)?;
    let columns = pipeline.columns().iter().filter_map(|column| {
        let written = match &column.destination {
            Destination::Dataset => "dataset".into(),
            Destination::DroppedColumns => "dropped columns".into(),
            Destination::Processor(_) if column.column_type == EXPORT_SPLIT => return None,
            Destination::Processor(name) => format!("processor {name}"),
            Destination::Nowhere => return None,
        };
        Some([
            excerpt(&column.field.name, 60),
            match column.is_untyped {
                true => "from its values".into(),
                false => column.field.data_type.to_string(),
            },
            column.column_type.clone(),
            written,
        ])
    });
    say(format_args!(
        "Columns\n{}\n",
        table(["name", "type", "made by", "written to"], columns)
    ));
    if args.file.prices.is_some() || pipeline.models().iter().any(|it| it.price.is_some()) {
        show_prices(&pipeline);
    }
    show_plugins(&pipeline);
    show_steps(pipeline.steps());
    say(format_args!(
        "Capacity\n{}\n",
        pipeline.capacity_plan().to_string().trim_end()
    ));
    pipeline.prompt_advice().iter().for_each(warn);
    say("The job is valid.");
    Ok(())
}

fn show_prices(pipeline: &Pipeline) {
    let rows = pipeline.models().iter().map(|model| {
        let price = model.price.clone().unwrap_or_default();
        let shown = |dollars: Option<f64>| match (dollars, &model.price) {
            (_, None) => "unknown".into(),
            (None, _) => "-".into(),
            (Some(dollars), _) => Dollars(dollars).to_string(),
        };
        [
            excerpt(&model.alias, 60),
            shown(price.input),
            shown(price.output),
            shown(price.cached_input),
            shown(price.batch_input),
            shown(price.batch_output),
        ]
    });
    let header = [
        "alias",
        ">input",
        ">output",
        ">cached input",
        ">batch input",
        ">batch output",
    ];
    say(format_args!(
        "Prices for a million tokens\n{}\n",
        table(header, rows)
    ));
}

/// What each plugin has declared, which is all that it gets from the job.
fn show_plugins(pipeline: &Pipeline) {
    fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
        let names = Vec::from_iter(names.into_iter().map(|name| excerpt(name, 60)));
        if names.is_empty() {
            "-".into()
        } else {
            names.join(", ")
        }
    }
    let rows = pipeline.plugins().flat_map(|(plugin, columns)| {
        columns.into_iter().map(|column| {
            [
                crate::plugin::title(plugin),
                listed(column.outputs.iter().map(|output| &output.field().name)),
                listed(column.inputs.iter().map(|input| &input.column)),
                listed(&column.model_aliases),
                listed(&column.tool_alias),
            ]
        })
    });
    let rows = Vec::from_iter(rows);
    if !rows.is_empty() {
        let header = ["plugin", "writes", "reads", "model aliases", "tool alias"];
        say(format_args!("Plugins\n{}\n", table(header, rows)));
    }
}

fn show_steps(steps: &[PlanStep]) {
    if steps.is_empty() {
        return;
    }
    let steps = steps
        .iter()
        .enumerate()
        .filter(|(_, step)| step.kind != StepKind::Processors);
    let rows = steps.map(|(number, step)| {
        let added = step
            .fields
            .iter()
            .map(|field| format!("{} ({})", excerpt(&field.name, 60), field.data_type));
        [
            step.kind.name_at(number),
            excerpt(&step.summary, 60),
            Vec::from_iter(added).join(", "),
        ]
    });
    say(format_args!(
        "Steps\n{}\n",
        table(["step", "does", "adds"], rows)
    ));
}

fn show_reach(reach: &Reach) {
    if reach.all().next().is_none() {
        return say("Reach\n  The job reads no file and sends no request.\n");
    }
    let rows = reach.all().map(|(access, needs_consent)| {
        let consent = if needs_consent { "needed" } else { "-" };
        [consent.into(), access.to_string()]
    });
    say(format_args!(
        "Reach\n{}\n",
        table(["consent", "the job can"], rows)
    ));
}

pub(crate) fn models(args: AnyJobArgs) -> Result<()> {
    let (_python, job) = args.load()?;
    let pipeline = job::plan(&Engine::new(), job)?;
    let checks = job::on_io_thread(pipeline.check_models())??;
    if checks.is_empty() {
        say("The job calls no model.");
        return Ok(());
    }
    let rows = checks.iter().map(|check| {
        let result = match &check.result {
            None => "not checked (`skip_health_check`)".into(),
            Some(Ok(())) => "ok".into(),
            Some(Err(failure)) => format!("failed: {failure}"),
        };
        let replica = check.replica.as_ref().map(|name| format!(" at {name}"));
        [
            check.alias.clone(),
            format!("{}{}", check.endpoint, replica.unwrap_or_default()),
            result,
        ]
    });
    say(table(["alias", "model", "result"], rows));
    let failed = checks
        .iter()
        .filter(|check| matches!(check.result, Some(Err(_))))
        .count();
    ensure!(
        failed == 0,
        "{failed} of {} failed the check",
        counted(
            checks.len() as u64,
            if checks.iter().any(|it| it.replica.is_some()) {
                "server"
            } else {
                "model"
            }
        )
    );
    Ok(())
}
