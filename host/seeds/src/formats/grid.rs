//! What CSV files and worksheets share: finding the table among titles and empty rows.

use std::collections::HashMap;

use warpline_core::{Problem, excerpt};

use crate::table::{Evidence, TableBuilder, within};
use crate::text_cells::{Reading, TextEvidence};

/// How many rows are enough to tell the header from what is above it.
pub(super) const OPENING_ROWS: usize = 50;

#[derive(Clone, Default)]
pub(super) struct Row {
    pub(super) line: u64,
    /// Whether an empty row comes just before it.
    pub(super) after_gap: bool,
    /// The cells that the file itself marks as text.
    pub(super) text_cells: Vec<usize>,
    text: String,
    ends: Vec<usize>,
}

impl Row {
    pub(super) fn start(&mut self, line: u64) {
        self.line = line;
        self.text_cells.clear();
        self.text.clear();
        self.ends.clear();
    }

    pub(super) fn push(&mut self, cell: &str) {
        self.text.push_str(cell);
        self.ends.push(self.text.len());
    }

    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.text.len() + self.ends.len() * size_of::<usize>()
    }

    pub(super) fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }

    fn cells(&self) -> impl Iterator<Item = &str> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts
            .zip(&self.ends)
            .map(|(start, end)| &self.text[start..*end])
    }

    fn filled(&self) -> impl Iterator<Item = (usize, &str)> {
        self.cells()
            .enumerate()
            .filter(|(_, cell)| !cell.is_empty())
    }

    /// Its length without the empty cells at its end.
    fn extent(&self) -> usize {
        self.filled().last().map_or(0, |(index, _)| index + 1)
    }

    fn first_value(&self) -> &str {
        self.filled().next().map_or("", |(_, cell)| cell)
    }

    fn has_number(&self) -> bool {
        self.cells()
            .any(|cell| Reading::Float.parse(cell).is_some())
    }

    fn is_total(&self) -> bool {
        let label = self.first_value().trim_end_matches(':');
        ["total", "totals", "grand total", "sum"]
            .iter()
            .any(|word| label.eq_ignore_ascii_case(word))
    }

    fn is_comment(&self) -> bool {
        self.text.starts_with("# ")
    }
}

/// The rows of a file or a sheet that are not blank.
pub(super) trait Rows {
    /// Whether rows are split from text. Those list their empty cells, so a short one is a fault.
    const HAS_SEPARATORS: bool;

    /// Replaces `row` with the next, or returns false at the end.
    fn next_into(&mut self, row: &mut Row) -> Result<bool, Problem>;
}

/// The index of the header among a table's opening rows.
pub(super) fn find_header(rows: &[Row], has_separators: bool) -> usize {
    let top = below_titles(rows, has_separators);
    // Names for groups of columns leave gaps, above a full row of words, above numbers.
    let names_groups = matches!(&rows[top..], [groups, names, values, ..]
        if (2..names.filled().count().saturating_sub(1)).contains(&groups.filled().count())
            && (!has_separators || groups.len() == names.len())
            && !names.has_number()
            && values.has_number());
    top + usize::from(names_groups)
}

fn below_titles(rows: &[Row], has_separators: bool) -> usize {
    let comments = rows
        .iter()
        .take_while(|row| row.is_comment() && row.extent() == 1)
        .count();
    let mut extents: HashMap<usize, usize> = HashMap::new();
    for row in &rows[comments..] {
        *extents.entry(row.extent()).or_default() += 1;
    }
    let Some((usual, _)) = extents
        .into_iter()
        .max_by_key(|&(extent, count)| (count, extent))
    else {
        return 0;
    };
    let header = (comments..rows.len())
        .find(|&index| rows[index].extent() >= usual)
        .unwrap_or(0);
    let last_gap = (0..=header)
        .rfind(|&index| rows[index].after_gap)
        .unwrap_or(0);
    let is_even = rows[header..]
        .iter()
        .all(|row| row.len() == rows[header].len());
    // A lone word is more likely the header of one column whose values hold the separator.
    let is_title = |row: &Row| {
        row.filled().count() == 1
            && (!has_separators || row.len() > 1 || is_even && row.text.contains(' '))
    };
    if rows[last_gap..header]
        .iter()
        .all(|row| row.is_comment() || is_title(row))
    {
        header
    } else {
        comments
    }
}

pub(super) fn read<R: Rows>(
    mut rows: R,
    decimal_commas: bool,
    table: &mut TableBuilder,
) -> Result<(), Problem> {
    let mut row = Row::default();
    let mut opening = Vec::new();
    while opening.len() < OPENING_ROWS && rows.next_into(&mut row)? {
        opening.push(row.clone());
    }
    let (above, rest) = opening.split_at(find_header(&opening, R::HAS_SEPARATORS));
    let Some((header, body)) = rest.split_first() else {
        return Ok(());
    };
    if let Some(title) = above.first() {
        table.warn(&format!(
            "line {} is taken as the header, and what is above it (`{}`) is left out",
            header.line,
            excerpt(title.first_value(), 40)
        ));
    }
    let on_line = |row: &Row, problem| within(&format!("line {}", row.line), problem);
    let mut layout = Layout::new(header, R::HAS_SEPARATORS, decimal_commas, table)
        .map_err(|problem| on_line(header, problem))?;
    let mut total_line = None;
    let mut add = |row: &Row| {
        total_line = row.is_total().then_some(row.line);
        layout
            .add(row, table)
            .map_err(|problem| on_line(row, problem))
    };
    body.iter().try_for_each(&mut add)?;
    while rows.next_into(&mut row)? {
        add(&row)?;
    }
    if let Some(line) = total_line {
        table.warn(&format!("line {line} looks like a row of totals, and is used like any other; delete it if it is one"));
    }
    Ok(())
}

/// Which of the table's columns each place in a row feeds.
struct Layout {
    /// A place without a name gets a column only once it shows a value.
    columns: Vec<Option<usize>>,
    least_cells: usize,
    header_line: u64,
    decimal_commas: bool,
}

impl Layout {
    fn new(
        header: &Row,
        has_separators: bool,
        decimal_commas: bool,
        table: &mut TableBuilder,
    ) -> Result<Self, Problem> {
        let names: Vec<(usize, &str)> = header
            .filled()
            .map(|(place, name)| (place, name.trim()))
            .filter(|(_, name)| !name.is_empty())
            .collect();
        check_names(&names)?;
        table.expect_header(names.iter().map(|(_, name)| (*name).into()).collect())?;
        let mut columns = vec![None; header.len()];
        for (place, name) in names {
            columns[place] =
                Some(table.column(name, || Evidence::Text(TextEvidence::new(decimal_commas)))?);
        }
        Ok(Self {
            columns,
            least_cells: if has_separators { header.extent() } else { 0 },
            header_line: header.line,
            decimal_commas,
        })
    }

    fn add(&mut self, row: &Row, table: &mut TableBuilder) -> Result<(), Problem> {
        if row.len() < self.least_cells {
            return Err(Problem::new(format!(
                "the row that starts `{}` has {} of the {} values that the header on line {} names",
                excerpt(row.first_value(), 40),
                row.len(),
                self.least_cells,
                self.header_line
            ))
            .fix("add a separator for each empty value, and put double quotes round a value with a line break"));
        }
        let mut cells = Vec::with_capacity(self.columns.len());
        for (place, text) in row.filled() {
            let column = match self.columns.get(place) {
                Some(Some(column)) => *column,
                Some(None) => self.name_unnamed(place, table)?,
                None => return Err(self.surplus(place, text)),
            };
            if row.text_cells.binary_search(&place).is_ok() {
                table.keep_as_text(column);
            }
            cells.push((column, text));
        }
        table.push_text(row.line, &mut cells)
    }

    fn name_unnamed(&mut self, place: usize, table: &mut TableBuilder) -> Result<usize, Problem> {
        let name = format!("column{place}");
        let column = table.column(&name, || {
            Evidence::Text(TextEvidence::new(self.decimal_commas))
        })?;
        if self.columns.contains(&Some(column)) {
            return Err(
                Problem::new(format!("column {} has values and no name", place + 1))
                    .fix("name it in the header"),
            );
        }
        table.warn(&format!(
            "column {} has no name in the header on line {}, so it is called `{name}`",
            place + 1,
            self.header_line
        ));
        self.columns[place] = Some(column);
        Ok(column)
    }

    fn surplus(&self, place: usize, text: &str) -> Problem {
        Problem::new(format!(
            "`{}` is in column {}, and the header on line {} ends at column {}",
            excerpt(text, 40),
            place + 1,
            self.header_line,
            self.columns.len()
        ))
        .fix("name that column, put double quotes round a value that holds the separator, or delete any title above the header")
    }
}

fn check_names(names: &[(usize, &str)]) -> Result<(), Problem> {
    let mut places = HashMap::new();
    for (place, name) in names {
        if name.contains('\0') {
            return Err(
                Problem::new("the header is not UTF-8 text").fix("save the file as CSV in UTF-8")
            );
        }
        if let Some(earlier) = places.insert(name, place) {
            return Err(Problem::new(format!(
                "the header `{}` is in both column {} and column {}",
                excerpt(name, 60),
                earlier + 1,
                place + 1
            ))
            .fix("rename one of them"));
        }
    }
    match names.first() {
        Some((_, first))
            if names
                .iter()
                .all(|(_, name)| Reading::Float.parse(name).is_some()) =>
        {
            Err(Problem::new(format!(
                "it holds numbers, such as `{}`, where the column names belong",
                excerpt(first, 40)
            ))
            .fix("add a header line"))
        }
        _ => Ok(()),
    }
}
