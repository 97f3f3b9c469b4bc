//! Answers the page's questions about rows.
//!
//! A question that needs every row gets a short turn of reading, and an answer that says how far that
//! has come. The page asks again until it is done. So nothing runs for a page that has moved on, and a
//! file that a running job adds is the only one that must be read.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indexmap::IndexSet;
use serde::Deserialize;
use serde_json::{Value, json};
use warpline_store::{Piece, Snapshot, StoredTable};

use crate::distribution::Distribution;
use crate::job::{ROW_KEYS, code_columns};
use crate::query::{Matcher, Query};
use crate::reader::Reader;
use crate::shown::{CodeColumns, Entry, Shown, image_type};

const TURN: Duration = Duration::from_millis(150);
const PAGE_ROWS: u64 = 50;
const CELL_CHARS: usize = 160;
/// Going back to one of so many queries reads nothing again.
const KEPT_QUERIES: usize = 16;
const WHOLE: std::ops::Range<u64> = 0..u64::MAX;

#[derive(Deserialize)]
pub(crate) struct PageRequest {
    table: String,
    #[serde(flatten)]
    query: Query,
    /// Among the rows that match.
    offset: u64,
}

/// It names a row by its file, so that the row stays the same while a job adds others before it.
#[derive(Deserialize)]
pub(crate) struct RowRequest {
    table: String,
    piece: String,
    place: u64,
}

#[derive(Deserialize)]
pub(crate) struct ChartsRequest {
    table: String,
}

#[derive(Clone, Copy, Default)]
struct Count {
    rows: u64,
    matches: u64,
}

/// By the id of each piece that has been read for a query.
type Counts = HashMap<u64, Count>;

/// A row of a page.
struct Found {
    piece: u64,
    place: u64,
    /// In its table, from 1.
    number: u64,
    cells: Vec<Entry>,
}

pub(crate) struct Viewer {
    reader: Reader,
    /// The latest first.
    counts: VecDeque<(Query, Counts)>,
    /// By table, with the ids of the pieces that each holds.
    distributions: HashMap<String, (HashSet<u64>, Distribution)>,
}

impl Viewer {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        Ok(Self {
            reader: Reader::open(folder)?,
            counts: VecDeque::new(),
            distributions: HashMap::new(),
        })
    }

    pub(crate) fn dataset(&mut self) -> Result<Arc<Snapshot>> {
        self.reader.dataset()
    }

    pub(crate) fn page(&mut self, request: &PageRequest) -> Result<Value> {
        let (dataset, matcher) = (self.dataset()?, request.query.matcher()?);
        let (table, code) = (
            table_named(&dataset, &request.table)?,
            code_columns(&dataset),
        );
        let counts = self.count(table, &request.query, &matcher)?;

        let wanted = request.offset..request.offset.saturating_add(PAGE_ROWS);
        let (mut found, mut before) = (Vec::new(), Count::default());
        for (piece, count) in table.pieces.iter().zip(&counts) {
            let [start, end] = [wanted.start, wanted.end]
                .map(|edge| edge.saturating_sub(before.matches).min(count.matches));
            // Where every row matches, the others need not even be decoded.
            let places = if matcher.takes_all() {
                start..end
            } else {
                WHOLE
            };
            let (mut place, mut matched) = (places.start, places.start);
            let mut take = |row: Value| {
                let is_match = matched < end && matcher.takes(&row);
                found.extend((is_match && matched >= start).then(|| Found {
                    piece: piece.id,
                    place,
                    number: before.rows + place + 1,
                    cells: cells_of(&row, &code),
                }));
                (place, matched) = (place + 1, matched + u64::from(is_match));
            };
            if start < end {
                self.reader.read(table, piece, places, &mut take)?;
            }
            before.rows = before.rows.saturating_add(count.rows);
            before.matches = before.matches.saturating_add(count.matches);
        }

        let cells = found.iter().flat_map(|row| &row.cells);
        let columns = IndexSet::<_>::from_iter(cells.map(|cell| cell.name.as_str()));
        Ok(json!({
            "columns": columns,
            "rows": Vec::from_iter(found.iter().map(|row| row.in_table(&columns))),
            "page_rows": PAGE_ROWS,
            "matches": before.matches,
            "progress": progress(counts.len(), table),
        }))
    }

    /// The counts of the table's first pieces, as far as one turn brings them.
    fn count(
        &mut self,
        table: &StoredTable,
        query: &Query,
        matcher: &Matcher,
    ) -> Result<Vec<Count>> {
        let known = self.counts.iter().position(|(known, _)| known == query);
        let known = known.and_then(|index| self.counts.remove(index));
        self.counts.truncate(KEPT_QUERIES - 1);
        (self.counts).push_front(known.unwrap_or_else(|| (query.clone(), Counts::new())));
        let (known, started, mut counts) = (&mut self.counts[0].1, Instant::now(), Vec::new());
        for piece in &table.pieces {
            let rows = piece.rows.filter(|_| matcher.takes_all());
            let count = rows.map(|rows| Count {
                rows,
                matches: rows,
            });
            counts.push(match count.or_else(|| known.get(&piece.id).copied()) {
                Some(count) => count,
                None if started.elapsed() > TURN => break,
                None => {
                    let mut count = Count::default();
                    self.reader.read(table, piece, WHOLE, &mut |row| {
                        count.rows += 1;
                        count.matches += u64::from(matcher.takes(&row));
                    })?;
                    *known.entry(piece.id).or_insert(count)
                }
            });
        }
        Ok(counts)
    }

    /// Each cell in its form, and the whole row as JSON.
    pub(crate) fn row(&mut self, request: &RowRequest) -> Result<Value> {
        let dataset = self.dataset()?;
        let table = table_named(&dataset, &request.table)?;
        let mut row = None;
        if let Some(piece) = (table.pieces.iter()).find(|it| it.id.to_string() == request.piece) {
            let places = request.place..request.place.saturating_add(1);
            (self.reader).read(table, piece, places, &mut |it| row = Some(it))?;
        }
        let row = row.context("a run has written this row's file anew; choose the row again")?;
        let cells = cells_of(&row, &code_columns(&dataset));
        Ok(json!({"cells": cells, "json": format!("{row:#}")}))
    }

    pub(crate) fn charts(&mut self, request: &ChartsRequest) -> Result<Value> {
        let (dataset, started) = (self.dataset()?, Instant::now());
        let table = table_named(&dataset, &request.table)?;
        let (read, distribution) = self.distributions.entry(table.name.clone()).or_default();
        let is_read = |piece: &&Piece| read.contains(&piece.id);
        // Nothing can be taken out of a distribution, so it starts again once a file has gone.
        if table.pieces.iter().filter(is_read).count() < read.len() {
            (*read, *distribution) = Default::default();
        }
        for piece in table.pieces.iter().take_while(|_| started.elapsed() < TURN) {
            if read.insert(piece.id) {
                (self.reader).read(table, piece, WHOLE, &mut |row| distribution.add(&row))?;
            }
        }
        let mut charts = distribution.charts();
        if table.kind.is_ledger() {
            charts.retain(|chart| {
                ROW_KEYS
                    .iter()
                    .all(|key| chart.path != [Some((*key).into())])
            });
        }
        Ok(json!({
            "charts": charts,
            "leaves_out_fields": distribution.leaves_out_fields(),
            "progress": progress(read.len(), table),
        }))
    }
}

impl Found {
    fn in_table(&self, columns: &IndexSet<&str>) -> Value {
        let mut cells = vec![Value::Null; columns.len()];
        for Entry { name, value } in &self.cells {
            if let Some(index) = columns.get_index_of(name.as_str()) {
                cells[index] = in_cell(value);
            }
        }
        let piece = self.piece.to_string();
        json!({"piece": piece, "place": self.place, "number": self.number, "cells": cells})
    }
}

/// A value in little room: its first image if it has files of them, and otherwise its start.
fn in_cell(value: &Shown) -> Value {
    let text = value.brief(CELL_CHARS);
    let kind = match value {
        Shown::List(items) if matches!(items[..], [Shown::Image(_), ..]) => {
            return in_cell(&items[0]);
        }
        Shown::Image(path) if image_type(path).is_some() => {
            return json!({"kind": "image", "text": path});
        }
        Shown::Null => "null",
        Shown::Plain(_) => "plain",
        Shown::Code { .. } => "code",
        Shown::Verdict { .. } => "verdict",
        _ => "text",
    };
    json!({"kind": kind, "text": text})
}

fn cells_of(row: &Value, code: &CodeColumns) -> Vec<Entry> {
    Entry::all(row.as_object().into_iter().flatten(), code)
}

fn table_named<'a>(dataset: &'a Snapshot, name: &str) -> Result<&'a StoredTable> {
    let found = dataset.tables.iter().find(|table| table.name == name);
    found.context("the dataset has no such table; choose another")
}

/// From 0 to 1.
fn progress(pieces_read: usize, table: &StoredTable) -> f64 {
    match table.pieces.len() {
        0 => 1.0,
        all => pieces_read as f64 / all as f64,
    }
}
