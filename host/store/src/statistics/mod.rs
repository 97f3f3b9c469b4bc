//! Column statistics in bounded memory, which do not depend on the order in which groups arrive.

mod distinct;
mod histogram;
mod moments;
mod scores;

use std::collections::BTreeMap;

use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use warpline_core::{DataType, Destination, Field, StoredColumn};
use xxhash_rust::xxh3::xxh3_64;

use self::distinct::Distinct;
pub use self::histogram::Histogram;
pub use self::moments::Spread;
use self::moments::{InGroupOrder, Moments, Place};
pub use self::scores::{Rating, Score, ScoreTally};
use crate::group_file::GroupFile;
use crate::view::{Values, View};
use warpline_core::storage::{Result, StoreError};

/// Values are counted one by one while there are at most this many, each at most this long.
const MOST_COUNTED_VALUES: usize = 32;
const MOST_COUNTED_BYTES: usize = 100;

/// Of a column, or of a field of its objects.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ColumnStatistics {
    pub column_name: String,
    pub column_type: String,
    pub simple_dtype: String,
    pub num_records: u64,
    pub num_null: u64,
    /// Of the values that are not null.
    pub num_unique: u64,
    pub num_unique_is_estimate: bool,
    /// Of numbers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distribution: Option<Spread>,
    /// Of texts in characters, and of lists in items.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub length: Option<Spread>,
    /// The commonest first. Empty unless the values are few and short.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub value_counts: IndexMap<String, u64>,
    /// Of objects with `is_valid`, such as a validator's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdicts: Option<Verdicts>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<ColumnStatistics>,
}

/// The other cells have no verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Verdicts {
    pub valid: u64,
    pub invalid: u64,
}

/// `None` unless the value is an object with `is_valid`, and `Some(None)` if that is null.
fn verdict(view: &View<'_>, row: usize) -> Option<Option<bool>> {
    const KEY: &str = "is_valid";
    if let Values::Json(texts) = view.values {
        let json = Some(texts.value(row)).filter(|json| json.contains(KEY))?;
        let value: serde_json::Value = serde_json::from_str(json).ok()?;
        return Option::deserialize(value.get(KEY)?).ok();
    }
    let (_, member) = view.fields().iter().find(|(name, _)| *name == KEY)?;
    match member.values {
        Values::Bool(truths) => Some((!member.is_null(row)).then(|| truths.value(row))),
        _ => None,
    }
}

#[derive(Debug)]
pub(crate) struct Statistics {
    /// A lock each, so that threads with different groups seldom meet.
    columns: Vec<(StoredColumn, Mutex<Tally>)>,
}

impl Statistics {
    pub(crate) fn new(columns: &[StoredColumn]) -> Self {
        let shown = columns
            .iter()
            .filter(|column| column.destination == Destination::Dataset);
        Self {
            columns: shown
                .map(|column| (column.clone(), Tally::new(&column.field.data_type).into()))
                .collect(),
        }
    }

    pub(crate) fn add(&self, group: u64, file: &GroupFile) -> Result<()> {
        let parts = file.parts();
        let count = parts.len();
        for (index, part) in parts.enumerate() {
            let (part, is_last) = (part?, index + 1 == count);
            for ((column, tally), array) in self.columns.iter().zip(part.columns()) {
                let Field { name, data_type } = &column.field;
                (tally.lock())
                    .add(
                        Place { group, is_last },
                        &View::new(data_type, array),
                        part.num_rows(),
                    )
                    .map_err(|error| {
                        StoreError::bug(format!("cannot read `{name}` back: {error}"))
                    })?;
            }
        }
        Ok(())
    }

    pub(crate) fn report(&self) -> Vec<ColumnStatistics> {
        let columns = self.columns.iter();
        columns
            .map(|(column, tally)| tally.lock().report(&column.field, &column.column_type))
            .collect()
    }
}

#[derive(Debug)]
struct Tally {
    records: u64,
    nulls: u64,
    distinct: Distinct,
    moments: InGroupOrder,
    /// By hash. `None` once the values are too many or too long.
    counts: Option<BTreeMap<u64, (String, u64)>>,
    verdicts: Option<Verdicts>,
    fields: Vec<Tally>,
}

fn fields_of(data_type: &DataType) -> &[Field] {
    match data_type {
        DataType::Object(fields) => fields,
        _ => &[],
    }
}

impl Tally {
    fn new(data_type: &DataType) -> Self {
        let nested = matches!(data_type, DataType::List(_) | DataType::Object(_));
        Self {
            records: 0,
            nulls: 0,
            distinct: Distinct::default(),
            moments: InGroupOrder::default(),
            counts: (!nested).then(BTreeMap::new),
            verdicts: None,
            fields: fields_of(data_type)
                .iter()
                .map(|field| Self::new(&field.data_type))
                .collect(),
        }
    }

    fn add(&mut self, place: Place, view: &View<'_>, rows: usize) -> serde_json::Result<()> {
        let mut scratch = Vec::new();
        let mut measures = Vec::with_capacity(rows);
        let is_ascii = matches!(view.values, Values::Text(texts) if texts.is_ascii());
        self.records += rows as u64;
        for row in 0..rows {
            if view.is_null(row) {
                self.nulls += 1;
                continue;
            }
            let hash = match &view.values {
                Values::Int(values) | Values::Timestamp(values) => {
                    xxh3_64(&values[row].to_le_bytes())
                }
                Values::Date(days) => xxh3_64(&days[row].to_le_bytes()),
                // Adding zero makes -0.0 and 0.0 one value.
                Values::Float(values) => xxh3_64(&(values[row] + 0.0).to_le_bytes()),
                _ => xxh3_64(view.plain(row, &mut scratch)?),
            };
            self.distinct.add(hash);
            if let Some(counts) = &mut self.counts {
                if let Some((_, count)) = counts.get_mut(&hash) {
                    *count += 1;
                } else {
                    let label = match view.plain(row, &mut scratch)? {
                        b"-0.0" if matches!(view.values, Values::Float(_)) => b"0.0",
                        label => label,
                    };
                    if counts.len() < MOST_COUNTED_VALUES && label.len() <= MOST_COUNTED_BYTES {
                        counts.insert(hash, (String::from_utf8_lossy(label).into(), 1));
                    } else {
                        self.counts = None;
                    }
                }
            }
            if let Some(is_valid) = verdict(view, row) {
                let verdicts = self.verdicts.get_or_insert_default();
                verdicts.valid += u64::from(is_valid == Some(true));
                verdicts.invalid += u64::from(is_valid == Some(false));
            }
            measures.extend(match &view.values {
                Values::Int(values) => Some(values[row] as f64),
                Values::Float(values) => Some(values[row]),
                Values::Text(texts) if is_ascii => Some(texts.value_length(row) as f64),
                Values::Text(texts) => Some(texts.value(row).chars().count() as f64),
                Values::List { offsets, .. } => Some((offsets[row + 1] - offsets[row]) as f64),
                _ => None,
            });
        }
        self.moments.add(place, Moments::of(&measures));
        let mut fields = self.fields.iter_mut().zip(view.fields());
        fields.try_for_each(|(tally, (_, view))| tally.add(place, view, rows))
    }

    fn report(&self, field: &Field, column_type: &str) -> ColumnStatistics {
        let spread = self.moments.spread();
        let numeric = matches!(field.data_type, DataType::Int | DataType::Float);
        let mut value_counts: IndexMap<_, _> = self
            .counts
            .iter()
            .flat_map(BTreeMap::values)
            .cloned()
            .collect();
        value_counts.sort_by(|a, a_count, b, b_count| (b_count, a).cmp(&(a_count, b)));
        let fields = self.fields.iter().zip(fields_of(&field.data_type));
        let (distinct, num_unique_is_estimate) = self.distinct.count();
        ColumnStatistics {
            column_name: field.name.clone(),
            column_type: column_type.into(),
            simple_dtype: field.data_type.to_string(),
            num_records: self.records,
            num_null: self.nulls,
            num_unique: distinct.min(self.records - self.nulls),
            num_unique_is_estimate,
            distribution: spread.filter(|_| numeric),
            length: spread.filter(|_| !numeric),
            value_counts,
            verdicts: self.verdicts,
            fields: fields
                .map(|(tally, field)| tally.report(field, column_type))
                .collect(),
        }
    }
}
