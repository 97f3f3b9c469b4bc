//! The job's `profilers`, and the judges whose scores they report on. They are no part of any
//! fingerprint, since they change no row.

use std::num::NonZeroU32;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use warpline_config::{Faults, GenerationType};
use warpline_core::{Destination, Problem, StoredColumn, WHOLE_ROW, decode};

use crate::Job;

/// Has a model summarise each score of each `llm-judge` column, once the rows are all there.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Profiler {
    /// The chat model that writes the summaries.
    pub model_alias: String,
    /// How many of the judge's reasonings the model reads for a score. With null, it writes no summary.
    #[serde(default = "usual_sample_size")]
    pub summary_score_sample_size: Option<NonZeroU32>,
}

fn usual_sample_size() -> Option<NonZeroU32> {
    NonZeroU32::new(20)
}

/// An `llm-judge` column whose cells may be in the dataset's files.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Judge {
    pub name: String,
    pub rubrics: Vec<Rubric>,
    /// What a skipped cell holds, which is all that tells it from a verdict in the files.
    pub skip_value: Value,
}

/// One of a judge's `scores`.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Rubric {
    pub name: String,
    pub description: String,
    /// Each score that may be given, and what it means.
    pub options: IndexMap<String, String>,
}

impl Job {
    pub(crate) fn check_profilers(&self, faults: &mut Faults) {
        for (index, profiler) in self.profilers.iter().enumerate() {
            let checked = self.check_writes_text(&profiler.model_alias);
            faults.keep(checked.map_err(|problem| {
                (self.document).locate(problem.at("model_alias").at(index).at("profilers"))
            }));
        }
    }

    fn check_writes_text(&self, alias: &str) -> Result<(), Problem> {
        let model = self.context().model(alias, None)?;
        match model.inference_parameters.generation_type() {
            GenerationType::ChatCompletion => Ok(()),
            other => Err(Problem::new(format!(
                "the model `{alias}` is for {other}, and a profiler needs a chat model"
            ))
            .fix("use another alias")),
        }
    }

    /// Empty for a job without a profiler.
    pub(crate) fn profiled_judges(
        &self,
        stored: &[StoredColumn],
        warnings: &mut Vec<String>,
    ) -> Vec<Judge> {
        if self.profilers.is_empty() {
            return Vec::new();
        }
        let is_written = |name: &str| {
            stored.iter().any(|column| {
                [name, WHOLE_ROW].contains(&column.field.name.as_str())
                    && matches!(
                        column.destination,
                        Destination::Dataset | Destination::DroppedColumns
                    )
            })
        };
        let judges = (self.columns.iter().zip(&self.specs))
            .filter(|(_, spec)| spec.column_type == "llm-judge" && is_written(&spec.name))
            .filter_map(|(column, spec)| {
                Some(Judge {
                    name: spec.name.clone(),
                    rubrics: decode(spec.config.get("scores")?).ok()?,
                    skip_value: (column.skip.as_ref())
                        .map_or(Value::Null, |skip| skip.value.clone()),
                })
            });
        let judges = Vec::from_iter(judges);
        if judges.is_empty() {
            warnings.push("`profilers` has nothing to report on, since the dataset keeps no `llm-judge` column; keep one, or remove the section".into());
        }
        judges
    }
}
