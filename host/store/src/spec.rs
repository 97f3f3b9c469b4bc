use std::fmt;
use std::num::NonZeroU32;
use std::ops::Range;
use std::path::PathBuf;
use std::str::FromStr;

use chrono::NaiveDate;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use warpline_core::{StepKind, StoredColumn};
use warpline_distinct::Comparison;

use crate::StoreError;

/// The dataset that a run is to write.
#[derive(Clone, Debug)]
pub struct DatasetSpec {
    pub artifact_path: PathBuf,
    pub name: String,
    pub resume: Resume,
    /// The rows of the whole job, over all shards.
    pub rows: u64,
    pub shard: Option<Shard>,
    /// `None` takes the earlier run's, or draws one.
    pub seed: Option<u64>,
    /// `None` takes the earlier run's, or today in UTC.
    pub date: Option<NaiveDate>,
    pub buffer_size: NonZeroU32,
    /// The share of its rows that it may lose without being short.
    pub max_lost_share: f64,
    /// Whether `rows` is the number of the seed's records.
    pub takes_whole_seed: bool,
    pub job: JobIdentity,
    /// The job as exported, without secrets.
    pub builder_config: Value,
}

/// What tells one job from another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobIdentity {
    pub config_hash: String,
    /// Of the seed data's content.
    pub seed_fingerprint: Option<String>,
    pub preserve_dropped_columns: bool,
    /// By the name under which a column's calls are journalled. Each covers everything upstream.
    pub column_fingerprints: IndexMap<String, String>,
    /// By name, so that a change can be told as the provider's. The columns' cover them too.
    #[serde(default)]
    pub provider_fingerprints: IndexMap<String, String>,
    /// In the order of the row table.
    pub columns: Vec<StoredColumn>,
    /// From step 0 to the processors. Empty for a job without steps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StoredStep>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredStep {
    pub kind: StepKind,
    /// Of a `distinct`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comparison: Option<Comparison>,
}

impl JobIdentity {
    pub(crate) fn has_steps(&self) -> bool {
        !self.steps.is_empty()
    }

    pub(crate) fn has(&self, kind: StepKind) -> bool {
        self.steps.iter().any(|step| step.kind == kind)
    }

    /// Whether one row depends on others, so that mending those may change or remove it.
    pub(crate) fn weighs_rows_together(&self) -> bool {
        self.has(StepKind::Collect) || self.has(StepKind::Distinct)
    }
}

/// What to do when the dataset's name is taken.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Resume {
    /// Start afresh, under another name unless the dataset has no answer or row yet.
    #[default]
    Never,
    /// Continue or extend the same job, and fail on anything else.
    Always,
    /// Continue, or rebuild an edited job from the answers that still fit, or start afresh.
    IfPossible,
}

/// One of a job's contiguous shares of rows, written `INDEX/COUNT` with the index from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Shard {
    index: u32,
    count: u32,
}

impl Shard {
    /// `None` unless `index` is below `count`.
    pub fn new(index: u32, count: u32) -> Option<Self> {
        (index < count).then_some(Self { index, count })
    }

    pub fn index(self) -> u32 {
        self.index
    }

    pub fn count(self) -> u32 {
        self.count
    }

    pub(crate) fn row_numbers(self, rows: u64) -> Range<u64> {
        let edge = |index| (u128::from(rows) * u128::from(index) / u128::from(self.count)) as u64;
        edge(self.index)..edge(self.index + 1)
    }
}

impl FromStr for Shard {
    type Err = StoreError;

    fn from_str(text: &str) -> Result<Self, StoreError> {
        text.split_once('/')
            .and_then(|(index, count)| {
                Self::new(index.trim().parse().ok()?, count.trim().parse().ok()?)
            })
            .ok_or_else(|| {
                StoreError::new(
                    format!("`{}` is not a shard", text.escape_debug()),
                    "write INDEX/COUNT with the index from 0: four shards are 0/4 to 3/4",
                )
            })
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

impl TryFrom<String> for Shard {
    type Error = StoreError;

    fn try_from(text: String) -> Result<Self, StoreError> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> Self {
        shard.to_string()
    }
}

/// The largest integer that every reader of JSON keeps exact.
const MOST_EXACT: u64 = (1 << f64::MANTISSA_DIGITS) - 1;

pub(crate) fn draw_seed() -> u64 {
    rand::random_range(0..=MOST_EXACT)
}

pub(crate) fn today() -> NaiveDate {
    chrono::Utc::now().date_naive()
}

pub(crate) fn check_rows(rows: u64, shards: u32) -> Result<(), StoreError> {
    if !(1..=MOST_EXACT).contains(&rows) {
        return Err(StoreError::new(
            format!("a dataset cannot have {rows} rows"),
            format!("give `-n` a number from 1 to {MOST_EXACT}"),
        ));
    }
    if u64::from(shards) > rows {
        return Err(StoreError::new(
            format!("{rows} rows cannot fill {shards} shards"),
            "use fewer shards",
        ));
    }
    Ok(())
}
