//! `profiles.json`, whose items have the form of Data Designer's `JudgeScoreProfilerResults`.

use serde_json::{Map, Value, json};

use crate::{Histogram, Rating, Score, layout};

/// The journal keeps summaries under this column of the first row, where their requests tell them apart.
pub const SUMMARY_COLUMN: &str = "<profile>";

const FORMAT_VERSION: u32 = 1;
/// Data Designer's mark for a figure that there is no way to work out.
const MISSING: &str = "--";

/// What one profiler found in one judge's column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnProfile {
    pub column_name: String,
    pub scores: Vec<ScoreProfile>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScoreProfile {
    pub name: String,
    /// Over all rows, the commonest first.
    pub counts: Vec<(Score, u64)>,
    pub sample: Vec<Rating>,
    /// The model's text, or why there is none. `None` where the profiler asks for no summaries.
    pub summary: Option<Result<String, String>>,
}

pub(crate) fn file(profiles: &[ColumnProfile]) -> Value {
    let profiles = Vec::from_iter(profiles.iter().map(ColumnProfile::stored));
    json!({"format_version": FORMAT_VERSION, layout::PROFILES_KEY: profiles})
}

impl ColumnProfile {
    /// Data Designer lists every row in `scores` and `reasoning`. Here they hold the sample, so that the
    /// file does not grow with the dataset.
    fn stored(&self) -> Value {
        let by_score = |part: fn(&ScoreProfile) -> Value| {
            let parts = self.scores.iter().map(|it| (it.name.clone(), part(it)));
            Map::from_iter(parts.filter(|(_, part)| !part.is_null()))
        };
        json!({
            "column_name": self.column_name,
            "summaries": by_score(ScoreProfile::stored_summary),
            "score_distributions": {
                "scores": by_score(|it| it.sample.iter().map(|rating| json!(rating.score)).collect()),
                "reasoning": by_score(|it| it.sample.iter().map(|rating| &*rating.reasoning).collect()),
                "distribution_types": by_score(|it| it.distribution().0.into()),
                "distributions": by_score(|it| it.distribution().1),
                "histograms": by_score(ScoreProfile::histogram),
            },
        })
    }
}

impl ScoreProfile {
    fn stored_summary(&self) -> Value {
        self.summary.as_ref().map_or(Value::Null, |summary| {
            let unavailable = |cause| format!("The summary is unavailable: {cause}");
            json!({
                "score_name": self.name,
                "summary": summary.clone().unwrap_or_else(unavailable),
                "is_unavailable": summary.is_err(),
                "score_samples": self.sample,
            })
        })
    }

    fn histogram(&self) -> Value {
        let (categories, counts): (Vec<_>, Vec<_>) = self.counts.iter().cloned().unzip();
        match counts.is_empty() {
            true => MISSING.into(),
            false => json!({"categories": categories, "counts": counts}),
        }
    }

    /// Its type, and its figures.
    fn distribution(&self) -> (&'static str, Value) {
        let Some(((commonest, _), (rarest, _))) = self.counts.first().zip(self.counts.last())
        else {
            return ("unknown", MISSING.into());
        };
        let numbers = self.counts.iter().map(|(score, count)| match score {
            Score::Number(number) => Some((*number, *count)),
            Score::Text(_) => None,
        });
        match numbers.collect() {
            Some(numbers) => ("numerical", figures(numbers)),
            None => (
                "categorical",
                json!({"most_common_value": commonest, "least_common_value": rarest, "histogram": self.histogram()}),
            ),
        }
    }
}

/// Of numbers with their counts. The deviation is that of a sample, and 0 for one number.
fn figures(counts: Vec<(i64, u64)>) -> Value {
    let mut numbers = Histogram::default();
    for (number, times) in counts {
        numbers.add(number, times);
    }
    let last = numbers.count().saturating_sub(1);
    json!({
        "min": numbers.at(0),
        "max": numbers.at(last),
        "mean": numbers.mean(),
        "stddev": (numbers.squared_deviations() / last.max(1) as f64).sqrt(),
        "median": numbers.median(),
    })
}
