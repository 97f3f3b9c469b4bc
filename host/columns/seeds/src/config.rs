use std::ops::Range;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use warpline_core::{Problem, decode};

use crate::declared::Types;
use crate::sources::{Directory, Hub, Local, Rollouts};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SeedConfig {
    #[schemars(with = "Source")]
    pub(crate) source: Map<String, Value>,
    #[serde(default)]
    pub(crate) sampling_strategy: Strategy,
    pub(crate) selection_strategy: Option<Selection>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Strategy {
    #[default]
    Ordered,
    Shuffle,
}

#[derive(JsonSchema)]
#[serde(tag = "seed_type", rename_all = "snake_case")]
pub(crate) enum Source {
    Local(Local),
    Hf(Hub),
    Directory(Directory),
    FileContents(Directory),
    AgentRollout(Rollouts),
}

impl Source {
    pub(crate) fn types(&self) -> Types {
        let types = match self {
            Self::Local(Local { types, .. })
            | Self::Hf(Hub { types, .. })
            | Self::Directory(Directory { types, .. })
            | Self::FileContents(Directory { types, .. })
            | Self::AgentRollout(Rollouts { types, .. }) => types,
        };
        types.clone().unwrap_or_default()
    }

    pub(crate) fn new(mut keys: Map<String, Value>) -> Result<Self, Problem> {
        const TYPES: [&str; 5] = ["local", "hf", "directory", "file_contents", "agent_rollout"];
        let Some(seed_type) = keys.shift_remove("seed_type") else {
            return Err(Problem::new("the key `seed_type` is missing")
                .fix(format!("add one of: {}", TYPES.join(", "))));
        };
        let seed_type: String = decode(&seed_type).map_err(|problem| problem.at("seed_type"))?;
        let keys = Value::Object(keys);
        match seed_type.as_str() {
            "local" => decode(&keys).map(Self::Local),
            "hf" => decode(&keys).map(Self::Hf),
            "directory" => decode(&keys).map(Self::Directory),
            "file_contents" => decode(&keys).map(Self::FileContents),
            "agent_rollout" => decode(&keys).map(Self::AgentRollout),
            "df" => Err(Problem::new("`df` seeds are not supported")
                .fix("save the rows as JSON Lines or Parquet, and use `seed_type: local`")
                .at("seed_type")),
            other => Err(Problem::unknown("seed type", other, TYPES).at("seed_type")),
        }
    }
}

/// Either `start` and `end`, or `index` and `num_partitions`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Selection {
    /// The first row, counted from 0.
    start: Option<u64>,
    /// The last row, which is included.
    end: Option<u64>,
    /// Which partition, counted from 0.
    index: Option<u64>,
    num_partitions: Option<u64>,
}

impl Selection {
    /// Which of a seed's `rows` are used. The range is never empty.
    pub(crate) fn of(&self, rows: u64) -> Result<Range<u64>, Problem> {
        match (self.start, self.end, self.index, self.num_partitions) {
            (Some(start), Some(end), None, None) => range(start, end, rows),
            (None, None, index, count) => partition(index.unwrap_or(0), count.unwrap_or(1), rows),
            _ => Err(Problem::new("this is neither a range nor a partition")
                .fix("give either `start` and `end`, or `index` and `num_partitions`")),
        }
    }
}

fn range(start: u64, end: u64, rows: u64) -> Result<Range<u64>, Problem> {
    if start > end {
        return Err(
            Problem::new(format!("`start` ({start}) is after `end` ({end})"))
                .fix("swap them")
                .at("start"),
        );
    }
    if end >= rows {
        return Err(
            Problem::new(format!("`end` is {end}, and the seed has {rows} rows"))
                .fix(format!(
                    "use at most {}: rows count from 0, and `end` is included",
                    rows - 1
                ))
                .at("end"),
        );
    }
    Ok(start..end + 1)
}

fn partition(index: u64, count: u64, rows: u64) -> Result<Range<u64>, Problem> {
    if !(1..=rows).contains(&count) {
        return Err(Problem::new(format!(
            "the seed's {rows} rows cannot fill {count} partitions"
        ))
        .fix(format!("use from 1 to {rows}"))
        .at("num_partitions"));
    }
    if index >= count {
        return Err(
            Problem::new(format!("there is no partition {index} of {count}"))
                .fix(format!(
                    "use at most {}: partitions count from 0",
                    count - 1
                ))
                .at("index"),
        );
    }
    let size = rows / count;
    let end = if index + 1 == count {
        rows
    } else {
        (index + 1) * size
    };
    Ok(index * size..end)
}
