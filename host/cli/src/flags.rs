//! Values that several commands take.

use std::error::Error;
use std::str::FromStr;

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::VariantNames;
use warpline_engine::Pipeline;

use crate::table::count;

/// Far above real use, and low enough that a row's number times its draws cannot overflow.
pub(crate) const MOST_ROWS: u64 = 1_000_000_000_000;

/// A number of roots, or one for each of the seed's records.
#[derive(Clone, Copy)]
pub(crate) enum Roots {
    Count(u64),
    All,
}

impl Roots {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(count @ 1..=MOST_ROWS) => Ok(Self::Count(count)),
            _ if text.eq_ignore_ascii_case("all") => Ok(Self::All),
            _ => Err(format!(
                "use a number from 1 to {}, or `all`",
                count(MOST_ROWS)
            )),
        }
    }

    pub(crate) fn of(self, pipeline: &Pipeline) -> anyhow::Result<u64> {
        match self {
            Self::Count(count) => Ok(count),
            Self::All => (pipeline.seed_records()).context(
                "`all` counts the seed's records, and the job has no `seed_config`; give a number",
            ),
        }
    }
}

/// Takes `5`, `$5` and `1,000.50`.
pub(crate) fn parse_dollars(text: &str) -> Result<f64, String> {
    let digits = text.trim().trim_start_matches('$');
    let (whole, cents) = digits.split_once('.').unwrap_or((digits, ""));
    // In `2,50` the comma may be a decimal one.
    let is_grouped =
        whole.split(',').skip(1).all(|group| group.len() == 3) && !whole.starts_with("0,");
    match format!("{}.{cents}", whole.replace(',', "")).parse::<f64>() {
        Ok(dollars) if is_grouped && dollars > 0.0 && dollars.is_finite() => Ok(dollars),
        _ => Err("give a number of dollars above 0, such as 5 or 2.50".into()),
    }
}

/// Parses a library's enum, and lists its values in help, errors and completions.
pub(crate) fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + FromStr<Err: Error + Send + Sync> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse::<T>())
}
