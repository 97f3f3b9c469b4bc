//! Values that several commands take.

use std::error::Error;
use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::VariantNames;

/// Far above real use, and low enough that a row's number times its draws cannot overflow.
pub(crate) const MOST_ROWS: u64 = 1_000_000_000_000;

/// Parses a library's enum, and lists its values in help, errors and completions.
pub(crate) fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + FromStr<Err: Error + Send + Sync> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse::<T>())
}
