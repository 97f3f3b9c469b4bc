//! The two JSON documents in which a plugin describes itself and its columns.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use warpline_core::{
    DataType, Description, Field, Granularity, Input, Output, PathStep, Problem, ToolSet, decode,
};
use warpline_text::excerpt;

use crate::grants::Wanted;
use crate::schema::{ValueSchema, spell_out_traces};
use crate::tools::OwnTool;

const VERSION: u64 = 1;
const MOST_NAMES: usize = 1000;
const LONGEST_NAME: usize = 64;

const LOCAL_BATCH_ROWS: u32 = 1024;
/// The max rows of a batch that makes calls. It is small, as all its rows wait for the last answer.
const CALLING_BATCH_ROWS: u32 = 32;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct AboutPlugin {
    pub(crate) column_type: String,
    pub(crate) summary: Option<String>,
    pub(crate) config_schema: Option<Value>,
    pub(crate) plugin_version: Option<String>,
    #[serde(default)]
    pub(crate) grants: Wanted,
}

impl AboutPlugin {
    pub(crate) fn parse(text: &str) -> Result<Self, Problem> {
        let mut about: Self = parse(text)?;
        check_name("column type", &about.column_type)?;
        about.summary = about.summary.map(|summary| excerpt(&summary, 400));
        about.plugin_version = about
            .plugin_version
            .map(|version| excerpt(&version, LONGEST_NAME));
        about
            .grants
            .check()
            .map_err(|problem| problem.at("grants"))?;
        Ok(about)
    }
}

#[derive(Deserialize, JsonSchema)]
struct AboutColumn {
    output: Value,
    #[serde(default)]
    inputs: IndexMap<String, String>,
    #[serde(default)]
    side_columns: IndexMap<String, Value>,
    #[serde(default)]
    model_aliases: IndexSet<String>,
    #[serde(default)]
    by: By,
    tool_alias: Option<String>,
    #[serde(default)]
    tools: Vec<AboutTool>,
}

#[derive(Deserialize, JsonSchema)]
struct AboutTool {
    name: String,
    description: String,
    parameters: Value,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum By {
    #[default]
    Cell,
    Batch,
}

/// A configured column, with the names by which its plugin knows its parts.
pub(crate) struct Layout {
    pub(crate) description: Description,
    /// From a key of the row's JSON to the column that fills it.
    pub(crate) inputs: IndexMap<String, String>,
    /// The side columns' names, in the order of the description's outputs after the first.
    pub(crate) side_columns: IndexSet<String>,
    /// One for each of the description's outputs.
    pub(crate) schemas: Vec<ValueSchema>,
    pub(crate) own_tools: Vec<Arc<OwnTool>>,
    /// That of the description's `tool_alias`, once the column is part of a job.
    pub(crate) tool_set: Option<Arc<dyn ToolSet>>,
}

impl Layout {
    /// `has_hosts` says whether the job grants the plugin any.
    pub(crate) fn parse(
        text: &str,
        name: &str,
        config: &Value,
        has_hosts: bool,
    ) -> Result<Self, Problem> {
        let mut about: AboutColumn = parse(text)?;
        let names = about.inputs.len() + about.side_columns.len() + about.model_aliases.len();
        if names + about.tools.len() > MOST_NAMES {
            return Err(Problem::new(format!(
                "it declares more than {MOST_NAMES} inputs, side columns, aliases and tools"
            )));
        }
        let mut schemas = Vec::new();
        let sides = (about.side_columns.iter_mut()).map(|(side, schema)| (side.as_str(), schema));
        for (name, schema) in [("output", &mut about.output)].into_iter().chain(sides) {
            spell_out_traces(schema);
            schemas.push(ValueSchema::new(schema).map_err(|cause| {
                Problem::new(format!(
                    "the schema of `{}` {cause}",
                    excerpt(name, LONGEST_NAME)
                ))
            })?);
        }
        let own_tools = about.tools.into_iter().map(|tool| {
            OwnTool::new(tool.name, tool.description, tool.parameters)
                .map(Arc::new)
                .map_err(Problem::new)
        });
        let own_tools: Vec<_> = own_tools.collect::<Result<_, _>>()?;

        let mut description = Description::new(name, DataType::from_json_schema(&about.output));
        for (side, schema) in &about.side_columns {
            check_name("side column", side)?;
            let field = Field::new(
                format!("{name}__{side}"),
                DataType::from_json_schema(schema),
            );
            description.outputs.push(Output::Column(field));
        }
        let columns: IndexSet<&String> = about.inputs.values().collect();
        description
            .inputs
            .extend(columns.into_iter().map(|column| Input {
                column: column.clone(),
                named_at: place_of(column, config).unwrap_or_default(),
            }));
        description.offers_tools = about.tool_alias.is_some() || !own_tools.is_empty();
        description.tool_alias = about.tool_alias;
        description.calls_services = has_hosts;
        description.granularity = match (about.by, about.model_aliases.is_empty() && !has_hosts) {
            (By::Cell, _) => Granularity::Cell,
            (By::Batch, true) => Granularity::Batch {
                most_rows: LOCAL_BATCH_ROWS,
            },
            (By::Batch, false) => Granularity::Batch {
                most_rows: CALLING_BATCH_ROWS,
            },
        };
        description.model_aliases = about.model_aliases.into_iter().collect();
        Ok(Self {
            description,
            inputs: about.inputs,
            side_columns: about.side_columns.into_keys().collect(),
            schemas,
            own_tools,
            tool_set: None,
        })
    }
}

/// Where a configuration gives `name`, so that an error about it can point there.
pub(crate) fn place_of(name: &str, config: &Value) -> Option<Vec<PathStep>> {
    let under = |step: PathStep, inner| Some([vec![step], place_of(name, inner)?].concat());
    match config {
        Value::String(text) => (text == name).then(Vec::new),
        Value::Array(items) => (0..)
            .zip(items)
            .find_map(|(at, item)| under(PathStep::Index(at), item)),
        Value::Object(keys) => keys
            .iter()
            .find_map(|(key, item)| under(key.as_str().into(), item)),
        _ => None,
    }
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Problem> {
    let mut document: Map<String, Value> = serde_json::from_str(text)
        .map_err(|error| Problem::new(format!("it is not a JSON object: {error}")))?;
    document.retain(|_, value| !value.is_null());
    match document.get("version").and_then(Value::as_u64) {
        Some(VERSION) => decode(&Value::Object(document)),
        Some(version) if version > VERSION => Err(Problem::new(format!(
            "it has version {version}, and this warpline reads version {VERSION}"
        ))
        .fix("upgrade warpline")),
        _ => Err(Problem::new(format!("it lacks `\"version\": {VERSION}`"))),
    }
}

fn check_name(kind: &str, name: &str) -> Result<(), Problem> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    if (1..=LONGEST_NAME).contains(&name.len()) && name.chars().all(is_plain) {
        return Ok(());
    }
    let name = excerpt(name, LONGEST_NAME);
    Err(
        Problem::new(format!("`{name}` cannot name a {kind}")).fix(format!(
            "use up to {LONGEST_NAME} letters, digits, `-` and `_`"
        )),
    )
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use warpline_config::inline_schema;

    use super::*;

    /// The keys that the WIT lists for a function's JSON document, at any depth, less `version`.
    fn documented(function: &str) -> BTreeSet<String> {
        let (before, _) = warpline_wit::CONTRACT
            .split_once(&format!(" {function}: func"))
            .unwrap();
        let lines = before
            .lines()
            .rev()
            .skip(1)
            .map_while(|line| line.trim().strip_prefix("///"));
        let keys =
            lines.filter_map(|line| Some(line.trim().strip_prefix("- `")?.split_once('`')?.0));
        keys.filter(|key| *key != "version")
            .map(Into::into)
            .collect()
    }

    fn read_by(schema: &Value) -> BTreeSet<String> {
        let own = schema["properties"].as_object().into_iter().flatten();
        let nested = |(key, inner): (&String, &Value)| {
            [
                [key.clone()].into(),
                read_by(inner),
                read_by(&inner["items"]),
            ]
        };
        own.flat_map(nested).flatten().collect()
    }

    /// The gate holds the WIT's lists of keys to the released ones, and this holds the host to the WIT.
    #[test]
    fn the_host_reads_exactly_the_keys_that_the_contract_lists() {
        assert_eq!(
            read_by(&inline_schema::<AboutPlugin>()),
            documented("describe")
        );
        assert_eq!(
            read_by(&inline_schema::<AboutColumn>()),
            documented("describe-column")
        );
    }

    #[test]
    fn unknown_keys_are_ignored_and_a_later_version_is_refused() {
        let about = AboutPlugin::parse(r#"{"version": 1, "column_type": "a-b", "later": 1}"#);
        assert_eq!(about.unwrap().column_type, "a-b");
        let refusal = |text| AboutPlugin::parse(text).err().unwrap().to_string();
        assert!(refusal(r#"{"version": 2}"#).ends_with("upgrade warpline"));
        assert!(refusal(r#"{"version": 1, "column_type": "a b"}"#).contains("cannot name"));
    }
}
