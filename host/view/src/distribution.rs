//! How the values of each column, and of each field within one, are spread. Its memory is bounded.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;

use crate::bins::Bins;
use crate::query::{Measure, Path, Test, label, measure, month};
use crate::shown::is_chat;

/// Fields within columns, of which objects with keys of their own could bring any number.
const MOST_FIELDS: usize = 300;
/// Values are counted one by one while there are at most this many, each at most this long.
const MOST_CATEGORIES: usize = 1000;
const MOST_CATEGORY_BYTES: usize = 400;
/// So few short values each get a bar, even if none repeats.
const FEW: usize = 24;
const SHORT_BYTES: usize = 40;

/// One picture of a column or a field.
#[derive(Debug, Serialize)]
pub(crate) struct Chart {
    pub path: Path,
    title: String,
    caption: String,
    /// The field's values, of which a bar is a share. Those of another kind have charts of their own.
    total: u64,
    /// Its bars are neighbouring ranges, and not categories.
    is_histogram: bool,
    bars: Vec<Bar>,
    /// It follows the others, in a histogram too.
    null: Option<Bar>,
}

#[derive(Debug, Serialize)]
struct Bar {
    label: String,
    count: u64,
    /// What finds the values that it counts.
    test: Test,
}

/// Of a table's rows.
#[derive(Debug, Default)]
pub(crate) struct Distribution {
    columns: IndexMap<String, Field>,
    fields: usize,
}

#[derive(Debug, Default)]
struct Field {
    values: u64,
    nulls: u64,
    /// The texts, and then the numbers and truths, so that `"1"` and `1` stay apart.
    categories: [HashMap<String, u64>; 2],
    has_too_many: bool,
    measures: BTreeMap<Measure, Bins>,
    months: BTreeMap<String, u64>,
    members: IndexMap<String, Field>,
    items: Option<Box<Field>>,
}

impl Distribution {
    pub(crate) fn add(&mut self, row: &Value) {
        for (name, cell) in row.as_object().into_iter().flatten() {
            if !self.columns.contains_key(name) {
                self.columns.insert(name.clone(), Field::default());
            }
            self.columns[name].add(cell, &mut self.fields);
        }
    }

    pub(crate) fn charts(&self) -> Vec<Chart> {
        let mut charts = Vec::new();
        for (name, column) in &self.columns {
            column.draw(vec![Some(name.clone())], &in_title(name), &mut charts);
        }
        charts
    }

    pub(crate) fn leaves_out_fields(&self) -> bool {
        self.fields > MOST_FIELDS
    }
}

impl Field {
    /// `fields` counts those that were met within all columns.
    fn add(&mut self, value: &Value, fields: &mut usize) {
        let has_room = |fields: &mut usize| {
            *fields += 1;
            *fields <= MOST_FIELDS
        };
        self.values += 1;
        self.count_category(value);
        if let Some((kind, size)) = measure(value) {
            self.measures.entry(kind).or_default().add(size);
        }
        if let Some(month) = month(value) {
            *self.months.entry(month.into()).or_default() += 1;
        }
        match value {
            Value::Null => self.nulls += 1,
            Value::Object(members) => {
                for (key, member) in members {
                    if !self.members.contains_key(key) && has_room(fields) {
                        self.members.insert(key.clone(), Self::default());
                    }
                    if let Some(field) = self.members.get_mut(key) {
                        field.add(member, fields);
                    }
                }
            }
            Value::Array(items) if !is_chat(items) => {
                if self.items.is_none() && has_room(fields) {
                    self.items = Some(Box::default());
                }
                if let Some(field) = &mut self.items {
                    items.iter().for_each(|item| field.add(item, fields));
                }
            }
            _ => {}
        }
    }

    fn count_category(&mut self, value: &Value) {
        let Some(label) = (!self.has_too_many).then(|| label(value)).flatten() else {
            return;
        };
        let has_room = self.categories.iter().map(HashMap::len).sum::<usize>() < MOST_CATEGORIES;
        let counts = &mut self.categories[usize::from(!value.is_string())];
        if let Some(count) = counts.get_mut(&*label) {
            *count += 1;
        } else if has_room && label.len() <= MOST_CATEGORY_BYTES {
            counts.insert(label.into_owned(), 1);
        } else {
            (self.has_too_many, self.categories) = (true, Default::default());
        }
    }

    fn categories(&self) -> impl Iterator<Item = (&String, &u64)> {
        self.categories.iter().flatten()
    }

    /// Whether its values say more one by one than by their size.
    fn is_categorical(&self) -> bool {
        let different = self.categories().count();
        let repeat = different as u64 * 2 <= self.categories().map(|(_, count)| count).sum();
        let is_text = self.measures.contains_key(&Measure::Characters);
        let are_short = self.categories().all(|(it, _)| it.len() <= SHORT_BYTES);
        different > 0 && ((different <= FEW && are_short) || (is_text && repeat))
    }

    fn draw(&self, path: Path, title: &str, charts: &mut Vec<Chart>) {
        let is_categorical = self.is_categorical();
        let mut pictures = Vec::new();
        if is_categorical {
            pictures.push((self.category_caption(), false, self.category_bars()));
        } else if !self.months.is_empty() {
            pictures.push(("dates".into(), true, self.date_bars()));
        }
        for (&kind, bins) in &self.measures {
            if kind == Measure::Items || !is_categorical {
                pictures.push((
                    caption(kind, bins),
                    bins.min < bins.max,
                    histogram(kind, bins),
                ));
            }
        }
        if pictures.is_empty() && self.nulls > 0 {
            pictures.push((String::new(), false, Vec::new()));
        }
        let mut null = (self.nulls > 0).then(|| Bar {
            label: "null".into(),
            count: self.nulls,
            test: Test::Null,
        });
        for (caption, is_histogram, bars) in pictures {
            charts.push(Chart {
                path: path.clone(),
                title: title.into(),
                caption,
                total: self.values,
                is_histogram,
                bars,
                null: null.take(),
            });
        }
        let within = |step| [&path[..], &[step]].concat();
        for (key, member) in &self.members {
            member.draw(
                within(Some(key.clone())),
                &format!("{title}.{}", in_title(key)),
                charts,
            );
        }
        if let Some(items) = &self.items {
            items.draw(within(None), &format!("{title}[]"), charts);
        }
    }

    fn category_caption(&self) -> String {
        let numbers = self.measures.get(&Measure::Number);
        match (self.categories().count(), numbers) {
            (1, _) => "1 value".into(),
            (different, None) => format!("{different} values"),
            (different, Some(bins)) => format!("{different} values, mean {}", rounded(bins.mean)),
        }
    }

    /// Numbers rise, as do the scores of a judge, which are text. Otherwise the commonest comes first.
    fn category_bars(&self) -> Vec<Bar> {
        let [texts, others] = &self.categories;
        let texts = texts.iter().map(|(text, &count)| Bar {
            label: match others.is_empty() {
                true => text.clone(),
                false => format!("\"{text}\""),
            },
            count,
            test: Test::Is(text.clone()),
        });
        let others = others.iter().map(|(label, &count)| Bar {
            label: label.clone(),
            count,
            test: Test::Equals(label.clone()),
        });
        let mut bars = Vec::from_iter(texts.chain(others));
        bars.sort_by(|a, b| (b.count, &a.label).cmp(&(a.count, &b.label)));
        let number = |bar: &Bar| bar.label.parse::<f64>().ok();
        if bars.iter().all(|bar| number(bar).is_some()) {
            let number = |bar: &Bar| number(bar).unwrap_or_default();
            bars.sort_by(|a, b| number(a).total_cmp(&number(b)));
        }
        bars
    }

    /// By month, year, decade or century, whichever first needs few enough bars.
    fn date_bars(&self) -> Vec<Bar> {
        const MOST_BARS: usize = 36;
        let mut counts = BTreeMap::<&str, u64>::new();
        for length in [7, 4, 3, 2] {
            counts.clear();
            for (month, count) in &self.months {
                *counts.entry(&month[..length]).or_default() += count;
            }
            if counts.len() <= MOST_BARS {
                break;
            }
        }
        let bar = |(start, count): (&str, u64)| Bar {
            label: format!("{start:0<4}{}", if start.len() < 4 { "s" } else { "" }),
            count,
            test: Test::During(start.into()),
        };
        counts.into_iter().map(bar).collect()
    }
}

/// Quotes tell the column `a.b` from the field `b` of `a`.
fn in_title(name: &str) -> String {
    match name.is_empty() || name.contains(['.', '[', '"']) {
        true => Value::from(name).to_string(),
        false => name.into(),
    }
}

fn caption(kind: Measure, bins: &Bins) -> String {
    let unit = unit(kind, bins.max);
    let are_close = rounded(bins.min) == rounded(bins.max);
    let rounded = if are_close { figure } else { rounded };
    let [min, max] = [bins.min, bins.max].map(rounded);
    match bins.min == bins.max {
        true => format!("{min}{unit}"),
        false => format!("{min} to {max}{unit}, mean {}", rounded(bins.mean)),
    }
}

fn histogram(kind: Measure, bins: &Bins) -> Vec<Bar> {
    let bar = |(from, below, count): (f64, f64, u64)| {
        let range = match bins.are_whole {
            true if below - from == 1.0 => figure(from),
            true => format!("{} to {}", figure(from), figure(below - 1.0)),
            false => format!("{} to under {}", figure(from), figure(below)),
        };
        Bar {
            label: range + unit(kind, below - 1.0),
            count,
            test: Test::Between(kind, from, below),
        }
    };
    bins.drawn().into_iter().map(bar).collect()
}

/// What follows a figure, or a range that ends at `last`.
fn unit(kind: Measure, last: f64) -> &'static str {
    match (kind, last == 1.0) {
        (Measure::Number, _) => "",
        (Measure::Characters, true) => " character",
        (Measure::Characters, false) => " characters",
        (Measure::Items, true) => " item",
        (Measure::Items, false) => " items",
    }
}

fn figure(number: f64) -> String {
    match number == 0.0 || (1e-4..1e15).contains(&number.abs()) {
        true => number.to_string(),
        false => format!("{number:e}"),
    }
}

/// To four digits, or to a whole number where that has more.
fn rounded(number: f64) -> String {
    match (1e3..1e15).contains(&number.abs()) {
        true => figure(number.round()),
        false => figure(format!("{number:.3e}").parse().unwrap_or(number)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;
    use crate::query::{Filter, Query};

    fn charts(rows: &[Value]) -> Vec<Chart> {
        let mut distribution = Distribution::default();
        rows.iter().for_each(|row| distribution.add(row));
        distribution.charts()
    }

    fn cell() -> impl Strategy<Value = Value> {
        prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            (-300..300).prop_map(|it| json!(f64::from(it) / 100.0)),
            any::<i32>().prop_map(Value::from),
            "[aé ]{0,60}".prop_map(Value::from),
            "[12][09][0-9]{2}-0[1-9]-1[0-9]".prop_map(Value::from),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn each_bar_counts_the_rows_that_its_filter_finds(
            cells in prop::collection::vec((cell(), -300..300), 1..150),
        ) {
            let row = |(mixed, number): &(Value, i32)| {
                json!({"mixed": mixed, "judge": {"score": f64::from(*number) / 100.0}})
            };
            let rows = Vec::from_iter(cells.iter().map(row));
            for chart in charts(&rows) {
                for bar in chart.bars.iter().chain(&chart.null) {
                    let filters = vec![Filter { path: chart.path.clone(), test: bar.test.clone() }];
                    let query = Query { filters, ..Query::default() };
                    let matcher = query.matcher().unwrap();
                    let found = rows.iter().filter(|row| matcher.takes(row)).count();
                    prop_assert_eq!(found as u64, bar.count, "{:?}", bar);
                }
            }
        }
    }

    #[test]
    fn scores_rise_and_lists_are_looked_into_unless_they_are_chats() {
        let row = |score| json!({"tries": [{"score": score}], "chat": [{"role": "user", "content": "Hi"}]});
        let charts = charts(&["10", "9", "10"].map(row));
        let titles = Vec::from_iter(charts.iter().map(|chart| &chart.title));
        assert_eq!(titles, ["tries", "tries[].score", "chat"]);
        let bars = charts[1].bars.iter().map(|bar| (&*bar.label, bar.count));
        assert_eq!(Vec::from_iter(bars), [("9", 1), ("10", 2)]);
    }

    #[test]
    fn kinds_stay_apart_and_every_value_is_in_a_total() {
        let rows = [json!(1), json!("1"), json!({"k": vec![9; 40]}), Value::Null];
        let charts = charts(&rows.map(|cell| json!({"a.b": cell})));
        let labels = Vec::from_iter(charts[0].bars.iter().map(|bar| &bar.label));
        assert_eq!((charts[0].total, labels.len()), (4, 2));
        assert_eq!((labels[0].as_str(), labels[1].as_str()), ("\"1\"", "1"));
        assert_eq!((&*charts[2].title, charts[2].total), ("\"a.b\".k[]", 40));
    }

    #[test]
    fn objects_with_keys_of_their_own_take_bounded_room() {
        let mut distribution = Distribution::default();
        (0..1000).for_each(|key| distribution.add(&json!({"free": {key.to_string(): 1}})));
        assert_eq!(distribution.charts().len(), MOST_FIELDS);
        assert!(distribution.leaves_out_fields());
    }
}
