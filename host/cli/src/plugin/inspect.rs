use std::fmt::Display;

use anyhow::Result;
use warpline_core::{ColumnType, Generator, Granularity, SchedulingMetadata};
use warpline_text::one_line;

use super::subject::{Args, Subject};
use crate::terminal;

pub(super) fn run(args: &Args) -> Result<()> {
    let subject = Subject::find(args)?;
    let plugin = &subject.plugin;
    field("column type", [plugin.name()]);
    field("version", plugin.version());
    field("summary", plugin.summary());
    let version = plugin.contract_version();
    field("contract", [format!("warpline:generator@{version}")]);
    field("sha256", [plugin.sha256()]);
    let wanted = plugin.wanted_grants();
    field("asks for", (!wanted.is_empty()).then_some(wanted));
    field("imports", plugin.imports());
    field(
        "configuration",
        format!("{:#}", plugin.config_schema()).lines(),
    );
    match subject.generator() {
        Ok(generator) => {
            field("column", [&subject.column.name]);
            column(&*generator);
        }
        Err(error) => field("metadata", format!("not known, as {error}").lines()),
    }
    Ok(())
}

fn column(generator: &dyn Generator) {
    let description = generator.description();
    field(
        "reads",
        description.inputs.iter().map(|input| &input.column),
    );
    let outputs = description.outputs.iter().map(|output| output.field());
    field(
        "writes",
        outputs.map(|output| format!("{}: {}", output.name, output.data_type)),
    );
    field("model aliases", &description.model_aliases);
    field("tool alias", &description.tool_alias);
    let tools = generator.tool_definitions().unwrap_or_default();
    let tools = tools.as_array().into_iter().flatten();
    field(
        "own tools",
        tools.filter_map(|tool| tool["function"]["name"].as_str()),
    );
    let by_cell = description.granularity == Granularity::Cell;
    field("by", [if by_cell { "cell" } else { "batch" }]);
    let metadata = match generator.scheduling_metadata() {
        Ok(Some(metadata)) => vec![in_words(&metadata)],
        Ok(None) if description.model_aliases.is_empty() => vec!["the default: local work".into()],
        Ok(None) => vec!["the default: that of its model aliases".into()],
        Err(error) => {
            let sequel = match &error.fallback {
                Some(fallback) => format!("falls back to {}", in_words(fallback)),
                None => "no fallback, so a run would stop".into(),
            };
            [
                vec![format!("error: {error}")],
                error.diagnostics,
                vec![sequel],
            ]
            .concat()
        }
    };
    field("metadata", metadata);
}

fn in_words(metadata: &SchedulingMetadata) -> String {
    match metadata {
        SchedulingMetadata::Local { resource, weight } => {
            format!("local {resource}, weight {weight}")
        }
        SchedulingMetadata::Model { aliases } => format!("model {}", aliases.join(", ")),
        SchedulingMetadata::CustomModel {
            namespace,
            resource,
            version,
            weight,
        } => {
            format!("custom model {namespace}/{resource}/{version}, weight {weight}")
        }
    }
}

fn field(mut label: &str, lines: impl IntoIterator<Item = impl Display>) {
    let mut lines = lines.into_iter().peekable();
    if lines.peek().is_none() {
        terminal::say(format_args!("{label:15}none"));
    }
    for line in lines {
        let (label, line) = (std::mem::take(&mut label), line.to_string());
        terminal::say(format_args!("{label:15}{}", one_line(&line)));
    }
}
