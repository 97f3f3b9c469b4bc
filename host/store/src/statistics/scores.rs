//! One score of a judge over a whole dataset: how often each value was given, and a sample of the reasonings.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A judge stores its scores as text. Data Designer's profile has the whole numbers among them as numbers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(untagged)]
pub enum Score {
    Number(i64),
    Text(String),
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

/// What a judge said of one row, for one score.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Rating {
    pub score: Score,
    pub reasoning: String,
}

impl Rating {
    /// `None` where there is no score. A Python processor may have given it any type.
    pub fn read(rating: &Value) -> Option<Self> {
        let text = match &rating["score"] {
            Value::Null => return None,
            Value::String(text) => text.clone(),
            other => (other.as_f64()).map_or_else(|| other.to_string(), |it| it.to_string()),
        };
        Some(Self {
            score: text.parse().map_or(Score::Text(text), Score::Number),
            reasoning: rating["reasoning"].as_str().unwrap_or_default().into(),
        })
    }
}

/// It takes ratings in the dataset's order, so its sample depends on the seed and the rows alone.
#[derive(Debug)]
pub struct ScoreTally {
    seed: u64,
    sample_size: usize,
    ratings: u64,
    by_score: BTreeMap<Score, Given>,
}

#[derive(Debug, Default)]
struct Given {
    count: u64,
    /// The reasonings that drew the lowest lots, by lot and place. No other can be in the sample.
    candidates: BTreeMap<(u64, u64), String>,
}

impl ScoreTally {
    /// The most different values that it counts, which bounds its memory.
    pub const MOST_VALUES: usize = 1024;

    /// Each `name` gets a sample of its own from the run's `seed`.
    pub fn new(seed: u64, name: &str, sample_size: usize) -> Self {
        Self {
            seed: xxh3_64_with_seed(name.as_bytes(), seed),
            sample_size,
            ratings: 0,
            by_score: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, rating: Rating) {
        if self.has_too_many_values() {
            return;
        }
        let lot = xxh3_64_with_seed(&self.ratings.to_le_bytes(), self.seed);
        let given = self.by_score.entry(rating.score).or_default();
        (given.candidates).insert((lot, self.ratings), rating.reasoning);
        if given.candidates.len() > self.sample_size {
            given.candidates.pop_last();
        }
        given.count += 1;
        self.ratings += 1;
    }

    /// If so, it has given up, and its counts and sample are empty.
    pub fn has_too_many_values(&self) -> bool {
        self.by_score.len() > Self::MOST_VALUES
    }

    /// The commonest first.
    pub fn counts(&self) -> Vec<(Score, u64)> {
        let given = self.commonest_first().into_iter();
        given.map(|(score, it)| (score.clone(), it.count)).collect()
    }

    /// In the dataset's order. As in Data Designer, a rating's chance grows with how common its score is,
    /// and a sample no larger than the number of values has one for each of the commonest.
    pub fn sample(&self) -> Vec<Rating> {
        let takes_one_each = self.by_score.len() >= self.sample_size;
        let mut drawn = Vec::new();
        for (score, given) in self.commonest_first() {
            let taken = if takes_one_each { 1 } else { self.sample_size };
            for (&(lot, place), reasoning) in given.candidates.iter().take(taken) {
                // The lowest exponential draws, each divided by its weight, are a weighted sample.
                let draw = -(-(lot as f64) / u64::MAX as f64).ln_1p() / given.count as f64;
                drawn.push((draw, place, score, reasoning));
            }
        }
        if !takes_one_each {
            drawn.sort_by(|a, b| a.0.total_cmp(&b.0));
        }
        drawn.truncate(self.sample_size);
        drawn.sort_by_key(|&(_, place, ..)| place);
        let ratings = drawn.into_iter().map(|(.., score, reasoning)| Rating {
            score: score.clone(),
            reasoning: reasoning.clone(),
        });
        ratings.collect()
    }

    fn commonest_first(&self) -> Vec<(&Score, &Given)> {
        if self.has_too_many_values() {
            return Vec::new();
        }
        let mut given = Vec::from_iter(&self.by_score);
        given.sort_by_key(|(_, given)| Reverse(given.count));
        given
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn tally(seed: u64, sample_size: usize, scores: impl IntoIterator<Item = i64>) -> ScoreTally {
        let mut tally = ScoreTally::new(seed, "tone", sample_size);
        for score in scores {
            tally.add(Rating::read(&json!({"score": score})).unwrap());
        }
        tally
    }

    #[test]
    fn a_small_sample_has_one_of_each_of_the_commonest_scores() {
        let sample = tally(1, 2, [1, 2, 2, 3, 3, 3]).sample();
        let scores = Vec::from_iter(sample.into_iter().map(|rating| rating.score));
        assert_eq!(scores, [2, 3].map(Score::Number));
    }

    #[test]
    fn a_rating_is_drawn_in_proportion_to_the_count_of_its_score() {
        let scores = || (0..400).map(|row| i64::from(row % 4 == 0));
        let drawn = (0..200).flat_map(|seed| tally(seed, 5, scores()).sample());
        let rare = drawn.filter(|rating| rating.score == Score::Number(1));
        // 100 ratings of weight 100 stand against 300 of weight 300, so a tenth is expected.
        assert!((70..130).contains(&rare.count()));
    }

    #[test]
    fn it_stops_growing_at_too_many_values() {
        let tally = tally(1, 5, 0..5000);
        assert_eq!(tally.by_score.len(), ScoreTally::MOST_VALUES + 1);
        assert!(tally.counts().is_empty() && tally.sample().is_empty());
    }
}
