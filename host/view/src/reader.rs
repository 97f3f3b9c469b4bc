//! A dataset's rows as they stand, whoever wrote their files.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use serde_json::{Map, Value};
use warpline_store::{Piece, Snapshot, StoredTable, Watch};

use crate::job::explained;

/// A look lists every batch file, so requests that come this close together share one.
const FRESH: Duration = Duration::from_millis(500);

pub(crate) struct Reader {
    watch: Watch,
    latest: Arc<Snapshot>,
    /// `None` once the latest look is known to be out of date.
    looked: Option<Instant>,
    /// Why each piece that could not be read was left out. One bad file then spoils no other.
    unreadable: HashMap<u64, String>,
    /// The last file that warpline did not write, since it is read whole to get any row.
    foreign: Option<(u64, warpline_seeds::Table)>,
}

impl Reader {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let mut watch = Watch::new(folder);
        Ok(Self {
            latest: watch.look()?.into(),
            looked: Some(Instant::now()),
            watch,
            unreadable: HashMap::new(),
            foreign: None,
        })
    }

    pub(crate) fn dataset(&mut self) -> Result<Arc<Snapshot>> {
        if self.looked.is_none_or(|then| then.elapsed() > FRESH) {
            let mut dataset = self.watch.look()?;
            for table in &mut dataset.tables {
                let is_unreadable = |piece: &mut Piece| self.unreadable.contains_key(&piece.id);
                for piece in table.pieces.extract_if(.., is_unreadable) {
                    table.rows = table.rows.saturating_sub(piece.rows.unwrap_or(0));
                    dataset.notices.push(self.unreadable[&piece.id].clone());
                }
            }
            dataset.notices.dedup();
            (self.latest, self.looked) = (dataset.into(), Some(Instant::now()));
        }
        Ok(self.latest.clone())
    }

    /// Hands `each` the rows that the piece has at these places.
    pub(crate) fn read(
        &mut self,
        table: &StoredTable,
        piece: &Piece,
        places: Range<u64>,
        each: &mut dyn FnMut(Value),
    ) -> Result<()> {
        let read = match piece.foreign_file() {
            Some(file) => self.read_foreign(piece.id, file, places, each),
            None if table.kind.is_ledger() => {
                let mut each = |line| each(explained(&self.latest, line));
                (self.watch.read(piece, places, &mut each)).map_err(Into::into)
            }
            None => self.watch.read(piece, places, each).map_err(Into::into),
        };
        read.inspect_err(|error| {
            let notice = format!("Some rows are left out: {error:#}.");
            self.unreadable.insert(piece.id, notice);
            self.looked = None;
        })
    }

    fn read_foreign(
        &mut self,
        id: u64,
        file: &Path,
        places: Range<u64>,
        each: &mut dyn FnMut(Value),
    ) -> Result<()> {
        let rows = match self.foreign.take().filter(|(held, _)| *held == id) {
            Some((_, rows)) => rows,
            None => warpline_seeds::Table::from_parquet(file, file, |_| true, |_, _| true)
                .map_err(|problem| anyhow!("{problem}"))?,
        };
        let (_, rows) = self.foreign.insert((id, rows));
        let places = places.start.min(rows.rows())..places.end.min(rows.rows());
        Ok(rows.read(places, |cells: Vec<Value>| {
            let names = rows.fields().map(|field| field.name.clone());
            each(Map::from_iter(names.zip(cells)).into());
        })?)
    }
}
