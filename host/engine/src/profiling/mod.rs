//! What a job's `profilers` do once its rows are all written.

mod summary;

use std::sync::Arc;

use futures::future::join_all;
use warpline_core::storage::Result;
use warpline_plan::{Judge, Plan, Profiler, Rubric};
use warpline_providers::ModelRequestExecutor;
use warpline_store::{ColumnProfile, Dataset, Rating, ScoreProfile, ScoreTally};

use self::summary::Summariser;
use crate::threads::off_thread;

/// What the profilers found, and what they could not. No failure of theirs fails the run.
#[derive(Default)]
pub(crate) struct Profiling {
    pub(crate) profiles: Vec<ColumnProfile>,
    pub(crate) warnings: Vec<String>,
}

impl Profiling {
    /// Writes the dataset's `profiles.json`.
    pub(crate) async fn run(
        plan: &Plan,
        dataset: Arc<Dataset>,
        executor: &Arc<ModelRequestExecutor>,
    ) -> Self {
        let mut profiling = Self::default();
        if let Err(error) = profiling.write(plan, dataset, executor).await {
            (profiling.warnings).push(format!("the judges' scores got no profile: {error}"));
        }
        profiling
    }

    async fn write(
        &mut self,
        plan: &Plan,
        dataset: Arc<Dataset>,
        executor: &Arc<ModelRequestExecutor>,
    ) -> Result<()> {
        // One after another, so that a profiler finds what an earlier one has paid for.
        for profiler in &plan.profilers {
            let (read, judges) = (dataset.clone(), plan.judges.clone());
            let size = (profiler.summary_score_sample_size).map_or(0, |size| size.get() as usize);
            let tallied = off_thread(move || tally(&read, judges, size)).await?;
            let summariser = &Summariser::new(plan, &dataset, executor).await?;
            let columns = tallied.iter().map(|(judge, tallies)| async move {
                let scores = (judge.rubrics.iter().zip(tallies))
                    .map(|(rubric, tally)| profile(profiler, summariser, judge, rubric, tally));
                ColumnProfile {
                    column_name: judge.name.clone(),
                    scores: join_all(scores).await,
                }
            });
            self.profiles.extend(join_all(columns).await);
        }
        for column in &self.profiles {
            for score in &column.scores {
                if let Some(Err(cause)) = &score.summary {
                    self.warnings.push(format!(
                        "the score `{}` of `{}` has no summary{}: {cause}",
                        score.name,
                        column.column_name,
                        match score.sample.is_empty() {
                            true => "",
                            false => ", and a resume will ask for it again",
                        },
                    ));
                }
            }
        }
        let profiles = self.profiles.clone();
        off_thread(move || dataset.write_profiles(&profiles)).await
    }
}

/// The judges that the dataset's files have, each with a tally for each of its rubrics.
fn tally(
    dataset: &Dataset,
    judges: Vec<Judge>,
    sample_size: usize,
) -> Result<Vec<(Judge, Vec<ScoreTally>)>> {
    let seed = dataset.run_info().seed;
    let mut tallies = Vec::from_iter(judges.iter().map(|judge| {
        let names = (judge.rubrics.iter()).map(|it| format!("{}.{}", judge.name, it.name));
        Vec::from_iter(names.map(|name| ScoreTally::new(seed, &name, sample_size)))
    }));
    let names = Vec::from_iter(judges.iter().map(|judge| judge.name.as_str()));
    let is_found = dataset.read_columns(&names, |index, cell| {
        let judge = &judges[index];
        for (rubric, tally) in judge.rubrics.iter().zip(&mut tallies[index]) {
            if let Some(rating) = Rating::read(&cell[&rubric.name])
                && Rating::read(&judge.skip_value[&rubric.name]).as_ref() != Some(&rating)
            {
                tally.add(rating);
            }
        }
    })?;
    let tallied = judges.into_iter().zip(tallies).zip(is_found);
    Ok(tallied
        .filter_map(|(it, is_found)| is_found.then_some(it))
        .collect())
}

async fn profile(
    profiler: &Profiler,
    summariser: &Summariser<'_>,
    judge: &Judge,
    rubric: &Rubric,
    tally: &ScoreTally,
) -> ScoreProfile {
    let mut score = ScoreProfile {
        name: rubric.name.clone(),
        counts: tally.counts(),
        sample: tally.sample(),
        summary: None,
    };
    score.summary = match profiler.summary_score_sample_size {
        None => None,
        Some(_) if tally.has_too_many_values() => Some(Err(format!(
            "it has more than {} different values; round them",
            ScoreTally::MOST_VALUES
        ))),
        Some(_) if score.counts.is_empty() => Some(Err("no row has this score".into())),
        Some(_) => {
            let prompt = summary::prompt(&judge.name, rubric, &score);
            let answer = summariser.ask(&profiler.model_alias, prompt).await;
            Some(answer.map_err(|failure| failure.message))
        }
    };
    score
}
