use std::collections::HashSet;
use std::fs::File;
use std::io::BufReader;

use calamine::{
    DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx, XlsxCellFormula, XlsxCellReader,
    XlsxError,
};
use chrono::NaiveTime;
use warpline_core::{Problem, excerpt};

use super::grid::{self, Row, Rows};
use crate::table::{MOST_ROW_BYTES, TableBuilder, row_too_long, within};

type Workbook = Xlsx<BufReader<File>>;

/// The last column that a spreadsheet can have.
const MOST_COLUMNS: u32 = 16_384;

pub(super) fn read(
    file: File,
    sheet: Option<&str>,
    table: &mut TableBuilder,
) -> Result<(), Problem> {
    let mut workbook = Xlsx::new(BufReader::new(file)).map_err(damaged)?;
    let names = workbook.sheet_names();
    let sheet = match sheet {
        Some(sheet) if names.iter().any(|name| name == sheet) => sheet.to_owned(),
        Some(sheet) => return Err(Problem::unknown("sheet", sheet, names)),
        None => match choose_sheet(&mut workbook, table)? {
            Some(sheet) => sheet,
            None => return Ok(()),
        },
    };
    let mut cells = workbook.worksheet_cells_reader(&sheet).map_err(damaged)?;
    let next = cells.next_cell_with_formula().map_err(damaged)?;
    grid::read(
        SheetRows {
            cells,
            next,
            last_line: 0,
        },
        false,
        table,
    )
    .map_err(|problem| within(&format!("sheet `{}`", excerpt(&sheet, 40)), problem))
}

fn damaged(error: XlsxError) -> Problem {
    Problem::new(format!("cannot read it as a workbook: {error}"))
        .fix("save it again as .xlsx, without a password")
}

/// The first visible sheet with values, unless it looks like notes in front of the table.
fn choose_sheet(
    workbook: &mut Workbook,
    table: &mut TableBuilder,
) -> Result<Option<String>, Problem> {
    let mut filled = Vec::new();
    for sheet in workbook.sheets_metadata().to_vec() {
        if sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet {
            let width = opening_width(workbook, &sheet.name).map_err(damaged)?;
            filled.extend((width > 0).then_some((sheet.name, width)));
        }
    }
    let Some(((first, width), others)) = filled.split_first() else {
        return Ok(None);
    };
    let shown = excerpt(first, 40);
    if let Some((wider, _)) = others.iter().find(|(_, other)| *width == 1 && *other > 1) {
        return Err(Problem::new(format!(
            "the table could be on the sheet `{shown}` or `{}`",
            excerpt(wider, 40)
        ))
        .fix("name it with `sheet`, beside `path`"));
    }
    if !others.is_empty() {
        table.warn(&format!(
            "only the sheet `{shown}` is read; `sheet`, beside `path`, chooses another"
        ));
    }
    Ok(Some(first.clone()))
}

fn opening_width(workbook: &mut Workbook, sheet: &str) -> Result<usize, XlsxError> {
    const VALUES_SEEN: usize = 100;
    let mut cells = workbook.worksheet_cells_reader(sheet)?;
    let mut columns = Vec::new();
    while columns.len() < VALUES_SEEN
        && let Some(cell) = cells.next_cell()?
    {
        columns.extend((*cell.get_value() != DataRef::Empty).then_some(cell.get_position().1));
    }
    Ok(HashSet::<u32>::from_iter(columns).len())
}

struct SheetRows<'a> {
    cells: XlsxCellReader<'a, BufReader<File>>,
    next: Option<XlsxCellFormula<'a>>,
    last_line: u64,
}

impl Rows for SheetRows<'_> {
    const HAS_SEPARATORS: bool = false;

    fn next_into(&mut self, row: &mut Row) -> Result<bool, Problem> {
        while let Some(index) = self.next.as_ref().map(|cell| cell.pos.0) {
            row.start(u64::from(index) + 1);
            while let Some(cell) = self.next.take_if(|cell| cell.pos.0 == index) {
                let place = format_args!(
                    "line {}, column {}",
                    u64::from(index) + 1,
                    u64::from(cell.pos.1) + 1
                );
                add_cell(&cell, row).map_err(|problem| within(&place.to_string(), problem))?;
                self.next = self.cells.next_cell_with_formula().map_err(damaged)?;
            }
            if !row.is_blank() {
                row.after_gap = row.line > self.last_line + 1;
                self.last_line = row.line;
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn add_cell(cell: &XlsxCellFormula<'_>, row: &mut Row) -> Result<(), Problem> {
    let place = cell.pos.1 as usize;
    if cell.pos.1 >= MOST_COLUMNS || place < row.len() {
        return Err(Problem::new("the cell is out of place")
            .fix("save the file again in a spreadsheet program"));
    }
    let (text, is_text) = match (&cell.value, &cell.formula) {
        (DataRef::Empty, Some(formula)) => {
            return Err(Problem::new(format!(
                "the formula `={}` has no saved result",
                excerpt(formula, 40)
            ))
            .fix("open the file in a spreadsheet program and save it"));
        }
        (DataRef::Empty, None) => return Ok(()),
        (DataRef::String(text), _) => (text.clone(), true),
        (DataRef::SharedString(text), _) => ((*text).to_owned(), true),
        (DataRef::Int(number), _) => (number.to_string(), false),
        (DataRef::Float(number), _) if number.abs() >= 1e18 => (format!("{number:e}"), false),
        (DataRef::Float(number), _) => (number.to_string(), false),
        (DataRef::Bool(truth), _) => (truth.to_string(), false),
        (DataRef::DateTime(moment), _) => (time_text(moment), false),
        (DataRef::DateTimeIso(text) | DataRef::DurationIso(text), _) => (text.clone(), false),
        (DataRef::Error(error), _) => (error.to_string(), false),
    };
    while row.len() < place {
        row.push("");
    }
    row.push(if text.trim().is_empty() { "" } else { &text });
    row.text_cells.extend(is_text.then_some(place));
    if row.bytes() > MOST_ROW_BYTES {
        Err(row_too_long())
    } else {
        Ok(())
    }
}

/// A spreadsheet keeps dates, times of day and durations all as a number of days.
fn time_text(moment: &ExcelDateTime) -> String {
    const DAYS_TO_YEAR_10000: f64 = 2_958_466.0;
    let days = moment.as_f64();
    if !(0.0..DAYS_TO_YEAR_10000).contains(&days) {
        return days.to_string();
    }
    if moment.is_duration() || days < 1.0 {
        let seconds = (days * 86_400.0).round() as u64;
        return format!(
            "{:02}:{:02}:{:02}",
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60
        );
    }
    match moment.as_datetime() {
        Some(time) if time.time() == NaiveTime::MIN => time.date().to_string(),
        Some(time) => format!("{time:?}"),
        None => days.to_string(),
    }
}
