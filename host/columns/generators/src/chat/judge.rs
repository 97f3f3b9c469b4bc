use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use warpline_core::Problem;

use super::form::{Form, IntoForm, Structure};

#[derive(Deserialize, JsonSchema)]
pub(crate) struct JudgeKeys {
    scores: Vec<Score>,
    /// Also sends the scores' schema in the provider's own structured-output mode.
    #[serde(default)]
    native_structured_output: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Score {
    name: String,
    description: String,
    /// Each score that may be given, and what it means.
    options: IndexMap<String, String>,
    /// How a score is stored. The keys of `options` are always texts.
    #[serde(default)]
    dtype: ScoreType,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ScoreType {
    #[default]
    Str,
    Int,
}

impl IntoForm for JudgeKeys {
    fn into_form(self) -> Result<Form, Problem> {
        let refuse = |cause: String, fix| Problem::new(cause).fix(fix);
        let mut criteria = Map::new();
        for (index, score) in self.scores.iter().enumerate() {
            let place = |problem: Problem, key| Err(problem.at(key).at(index).at("scores"));
            let name = &score.name;
            if score.options.is_empty() {
                let cause = format!("the score `{name}` has no options");
                return place(
                    refuse(cause, "list them, like `{1: poor, 2: good}`"),
                    "options",
                );
            }
            let Some(schema) = score.schema() else {
                let cause = format!("the score `{name}` has an option that is no whole number");
                return place(
                    refuse(cause, "change the option, or remove `dtype`"),
                    "dtype",
                );
            };
            if criteria.insert(name.clone(), schema).is_some() {
                return place(
                    refuse(format!("two scores are named `{name}`"), "rename one"),
                    "name",
                );
            }
        }
        if criteria.is_empty() {
            let fix = "add one, with `name`, `description` and `options`";
            return Err(refuse("there are no scores".into(), fix).at("scores"));
        }
        Structure::new(
            closed_object(criteria.into()),
            self.native_structured_output,
        )
        .map(Form::Judge)
    }
}

impl Score {
    /// `None` if an option is not of its `dtype`.
    fn schema(&self) -> Option<Value> {
        let keys = self.options.keys();
        let (kind, options): (_, Option<Vec<Value>>) = match self.dtype {
            ScoreType::Str => (
                "string",
                keys.map(|key| Some(key.as_str().into())).collect(),
            ),
            ScoreType::Int => (
                "integer",
                keys.map(|key| key.parse::<i64>().ok().map(Value::from))
                    .collect(),
            ),
        };
        let meanings = (self.options.iter()).map(|(score, meaning)| format!("{score}: {meaning}"));
        let mut schema = closed_object(json!({
            "reasoning": {"type": "string"},
            "score": {
                "type": kind,
                "enum": options?,
                "description": Vec::from_iter(meanings).join("\n"),
            },
        }));
        schema["description"] = self.description.as_str().into();
        Some(schema)
    }
}

/// Providers' strict modes take only objects that require every property and allow no other.
fn closed_object(properties: Value) -> Value {
    let names = properties.as_object().into_iter().flat_map(Map::keys);
    let names = Vec::from_iter(names.cloned());
    json!({"type": "object", "properties": properties, "required": names, "additionalProperties": false})
}

/// Rewrites each score as the option that it means, whatever its case, spacing or JSON type.
pub(super) fn match_options(verdict: &mut Value, schema: &Value) {
    for (name, rating) in verdict.as_object_mut().into_iter().flatten() {
        let options = schema["properties"][name]["properties"]["score"]["enum"].as_array();
        let (Some(options), Some(score)) = (options, rating.get_mut("score")) else {
            continue;
        };
        let written = plain(score);
        let number = written.parse::<f64>().ok();
        let meant = options.iter().find(|option| {
            let option = plain(option);
            option == written || number.is_some() && option.parse().ok() == number
        });
        if let Some(meant) = meant.filter(|_| !options.contains(score)) {
            *score = meant.clone();
        }
    }
}

fn plain(score: &Value) -> String {
    match score {
        Value::String(text) => text.trim().to_lowercase(),
        other => other.to_string(),
    }
}
