//! `profiles.json`, whose items have the form of Data Designer's `JudgeScoreProfilerResults`.

use serde_json::{Map, Value, json};

use crate::{Rating, Score, layout};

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
fn figures(mut counts: Vec<(i64, u64)>) -> Value {
    counts.sort_unstable();
    let total: u64 = counts.iter().map(|(_, count)| count).sum();
    let sum_of = |measure: &dyn Fn(f64) -> f64| -> f64 {
        let each = counts.iter();
        each.map(|&(number, count)| measure(number as f64) * count as f64)
            .sum()
    };
    let at = |rank: u64| {
        let mut passed = 0;
        let reached = counts.iter().find(|(_, count)| {
            passed += count;
            passed > rank
        });
        reached.map_or(0, |&(number, _)| number)
    };
    let (mean, last) = (sum_of(&|it| it) / total as f64, total.saturating_sub(1));
    json!({
        "min": at(0),
        "max": at(last),
        "mean": mean,
        "stddev": (sum_of(&|it| (it - mean).powi(2)) / last.max(1) as f64).sqrt(),
        "median": f64::midpoint(at(last / 2) as f64, at(total / 2) as f64),
    })
}
