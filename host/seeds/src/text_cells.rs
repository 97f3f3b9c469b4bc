//! The types of cells that are plain text, as in CSV.

use chrono::{Datelike, NaiveDate, NaiveDateTime, Timelike};
use serde_json::Value;
use warpline_core::{DataType, excerpt};

/// A float holds every integer up to this size.
pub(crate) const EXACT_IN_A_FLOAT: u64 = 1 << f64::MANTISSA_DIGITS;

/// One way to read all of a column's cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reading {
    Bool,
    Int,
    Float,
    /// `1.234,5`, as spreadsheets write numbers where the separator is a semicolon.
    DecimalComma,
    /// `1,234.5`. It is never chosen, and only shows that `1,234` has two meanings.
    ThousandsComma,
    Date(DateOrder),
    Timestamp(DateOrder),
    Text,
}

/// The part that a date starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DateOrder {
    Year,
    Day,
    Month,
}

impl Reading {
    pub(crate) fn parse(self, cell: &str) -> Option<Value> {
        let text = cell.trim();
        match self {
            Self::Bool => boolean(text).map(Value::from),
            Self::Int => integer(text).map(Value::from),
            // Data frames write a missing number this way.
            Self::Float if text.eq_ignore_ascii_case("nan") => Some(Value::Null),
            Self::Float => float(text).map(Value::from),
            Self::DecimalComma => grouped(text, '.', ',').map(Value::from),
            Self::ThousandsComma => grouped(text, ',', '.').map(Value::from),
            Self::Date(order) => date(text, order).map(|date| date.to_string().into()),
            Self::Timestamp(order) => timestamp(text, order).map(|time| format!("{time:?}").into()),
            Self::Text => Some(cell.into()),
        }
    }

    pub(crate) fn data_type(self) -> DataType {
        match self {
            Self::Bool => DataType::Bool,
            Self::Int => DataType::Int,
            Self::Float | Self::DecimalComma | Self::ThousandsComma => DataType::Float,
            Self::Date(_) => DataType::Date,
            Self::Timestamp(_) => DataType::Timestamp,
            Self::Text => DataType::Text,
        }
    }
}

fn boolean(text: &str) -> Option<bool> {
    let among = |words: [&str; 3]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    let truth = among(["true", "yes", "t"]);
    (truth || among(["false", "no", "f"])).then_some(truth)
}

/// A plus sign or a leading zero marks a code, such as a phone number, which must stay as typed.
fn starts_like_a_quantity(text: &str) -> bool {
    match text.strip_prefix('-').unwrap_or(text).as_bytes() {
        [b'0', b'0'..=b'9', ..] => false,
        [b'0'..=b'9' | b'.', ..] => true,
        _ => false,
    }
}

fn integer(text: &str) -> Option<i64> {
    starts_like_a_quantity(text).then(|| text.parse().ok())?
}

fn float(text: &str) -> Option<f64> {
    if !text.contains(['.', 'e', 'E']) {
        let exact = integer(text).filter(|whole| whole.unsigned_abs() <= EXACT_IN_A_FLOAT);
        return exact.map(|whole| whole as f64);
    }
    let number: f64 = starts_like_a_quantity(text).then(|| text.parse().ok())??;
    number.is_finite().then_some(number)
}

fn grouped(text: &str, thousands: char, point: char) -> Option<f64> {
    if !text.contains([thousands, point]) {
        return float(text);
    }
    let (whole, fraction) = text.split_once(point).unwrap_or((text, "0"));
    let mut groups = whole
        .trim_start_matches('-')
        .split([thousands, ' ', '\u{a0}', '\u{202f}']);
    let leading = groups.next()?;
    if groups.any(|group| group.len() != 3 || leading.len() > 3) {
        return None;
    }
    float(&format!(
        "{}.{fraction}",
        whole.replace([thousands, ' ', '\u{a0}', '\u{202f}'], "")
    ))
}

fn date(text: &str, order: DateOrder) -> Option<NaiveDate> {
    let separator = text.chars().find(|c| matches!(c, '-' | '/' | '.'))?;
    let mut parts = text.splitn(3, separator);
    let (year, month, day) = match (order, [parts.next()?, parts.next()?, parts.next()?]) {
        (DateOrder::Year, [year, month, day]) | (DateOrder::Day, [day, month, year]) => {
            (year, month, day)
        }
        (DateOrder::Month, [month, day, year]) if separator != '.' => (year, month, day),
        (DateOrder::Month, _) => return None,
    };
    // `2024.1.2` is more likely a version than a date.
    let least_digits = if separator == '.' && order == DateOrder::Year {
        2
    } else {
        1
    };
    let number = |part: &str, digits: std::ops::RangeInclusive<usize>| {
        let plain = digits.contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit());
        plain.then(|| part.parse::<u16>().ok())?
    };
    NaiveDate::from_ymd_opt(
        number(year, 4..=4)?.into(),
        number(month, least_digits..=2)?.into(),
        number(day, least_digits..=2)?.into(),
    )
}

/// A time without a zone, to the microsecond, which is what a timestamp column holds. A bare date is
/// its midnight, since spreadsheets cannot tell the two apart.
pub(crate) fn timestamp(text: &str, order: DateOrder) -> Option<NaiveDateTime> {
    let (day, time) = text.split_once(['T', ' ']).unwrap_or((text, "00:00"));
    let moment = date(day, order)?.and_time(time.parse().ok()?);
    let nanoseconds = moment.nanosecond();
    (nanoseconds % 1000 == 0 && nanoseconds < 1_000_000_000 && moment.year() > 0).then_some(moment)
}

/// The readings that fit all of a column's cells so far.
pub(crate) struct TextEvidence {
    readings: Vec<Reading>,
    first_with_punctuation: Option<Sighting>,
    cells: u64,
    /// Cells that a person would take for numbers.
    numbers: u64,
    first_non_number: Option<Sighting>,
}

struct Sighting {
    place: String,
    text: String,
}

impl TextEvidence {
    pub(crate) fn new(decimal_commas: bool) -> Self {
        use Reading::*;
        let orders = [DateOrder::Year, DateOrder::Day, DateOrder::Month];
        let mut readings = [[Bool, Int, Float], orders.map(Date), orders.map(Timestamp)].concat();
        if decimal_commas {
            readings.extend([DecimalComma, ThousandsComma]);
        }
        Self {
            readings,
            first_with_punctuation: None,
            cells: 0,
            numbers: 0,
            first_non_number: None,
        }
    }

    pub(crate) fn keep_as_text(&mut self) {
        self.readings.clear();
    }

    pub(crate) fn observe(&mut self, text: &str, place: impl Fn() -> String) {
        let sighting = || Sighting {
            place: place(),
            text: excerpt(text, 40),
        };
        self.readings
            .retain(|reading| reading.parse(text).is_some());
        if self.first_with_punctuation.is_none() && !text.bytes().all(|byte| byte.is_ascii_digit())
        {
            self.first_with_punctuation = Some(sighting());
        }
        self.cells += 1;
        let digits = text.trim().trim_start_matches(['+', '-']);
        // Codes such as `007` count, so that a column of them gets no warning.
        if float(digits).is_some()
            || !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
        {
            self.numbers += 1;
        } else {
            self.numbers += u64::from(
                text.len() < 30
                    && grouped(digits, ',', '.')
                        .or_else(|| grouped(digits, '.', ','))
                        .is_some(),
            );
            self.first_non_number.get_or_insert_with(sighting);
        }
    }

    /// Where two readings fit, or one nearly does, the cells stay as typed and the user is told.
    pub(crate) fn conclude(self, column: &str, warnings: &mut Vec<String>) -> Reading {
        use Reading::*;
        let (odd, doubt) = match self.readings[..] {
            _ if self.cells == 0 => return Text,
            [Float, ..] if self.numbers == 0 => return Text,
            [Date(DateOrder::Day), Date(DateOrder::Month), ..]
            | [Timestamp(DateOrder::Day), Timestamp(DateOrder::Month)] => (
                self.first_with_punctuation,
                "could have the day or the month first; write dates as 2024-03-01",
            ),
            [DecimalComma, ThousandsComma] | [ThousandsComma] => (
                self.first_non_number,
                "could have a decimal comma or a thousands comma; write numbers as 1234.5",
            ),
            [Float, DecimalComma, ..]
                if self
                    .first_with_punctuation
                    .as_ref()
                    .is_some_and(|first| first.text.contains('.')) =>
            {
                (
                    self.first_with_punctuation,
                    "could have a decimal point or a thousands point; remove thousands points, or separate columns with commas",
                )
            }
            [reading, ..] => return reading,
            [] if self.numbers * 2 >= self.cells => (
                self.first_non_number,
                "is not a plain number; write it as 1234.5, or leave the cell empty",
            ),
            [] => return Text,
        };
        warnings.extend(odd.map(|Sighting { place, text }| {
            format!(
                "{place}: the column `{}` is read as text, because `{text}` {doubt}",
                excerpt(column, 60)
            )
        }));
        Text
    }
}
