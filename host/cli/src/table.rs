//! Figures and tables as plain text.

use console::{Alignment, measure_text_width, pad_str};
use warpline_text::one_line;

/// `1234567` as `1,234,567`.
pub(crate) fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `1 row`, `2 rows`.
pub(crate) fn counted(number: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        count(number),
        if number == 1 { "" } else { "s" }
    )
}

/// Indented, with the columns whose headings start with `>` aligned to the right. A column whose cells
/// are all empty is left out.
pub(crate) fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let titles = headings.map(|heading| heading.trim_start_matches('>').to_owned());
    let rows = (rows.into_iter()).map(|row| row.map(|cell| one_line(&cell).into_owned()));
    let rows: Vec<_> = [titles].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|index| {
        rows.iter()
            .map(|row| measure_text_width(&row[index]))
            .max()
            .unwrap_or(0)
    });
    let is_shown =
        |&index: &usize| rows.len() == 1 || rows[1..].iter().any(|row| !row[index].is_empty());
    let line = |row: &[String; N]| {
        let cells = (0..N).filter(is_shown).map(|index| {
            let alignment = if headings[index].starts_with('>') {
                Alignment::Right
            } else {
                Alignment::Left
            };
            format!("  {}", pad_str(&row[index], widths[index], alignment, None))
        });
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
