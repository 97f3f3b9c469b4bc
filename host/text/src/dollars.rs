//! Sums of money.

use std::fmt;

/// Displays to the cent, as in `$1,234.50`, or to two digits where that would show too little.
#[derive(Clone, Copy, Debug)]
pub struct Dollars(pub f64);

impl fmt::Display for Dollars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_DECIMALS: usize = 8;
        let size = self.0.abs();
        let decimals = match size {
            1e-9..0.1 => ((1.0 - size.log10().floor()) as usize).min(MOST_DECIMALS),
            _ => 2,
        };
        let digits = format!("{size:.decimals$}");
        let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
        f.write_str(if self.0 <= -1e-9 { "-$" } else { "$" })?;
        for (index, digit) in whole.char_indices() {
            let starts_group = index > 0 && (whole.len() - index).is_multiple_of(3);
            write!(f, "{}{digit}", if starts_group { "," } else { "" })?;
        }
        write!(f, ".{:0<2}", fraction.trim_end_matches('0'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_shows_its_cents_and_a_small_one_its_first_digits() {
        let sums = [0.0, 15.0, 1234567.499, 0.05, 0.0123, 0.000_004_2, -0.25];
        assert_eq!(
            sums.map(|sum| Dollars(sum).to_string()).join(" "),
            "$0.00 $15.00 $1,234,567.50 $0.05 $0.012 $0.0000042 -$0.25"
        );
    }
}
