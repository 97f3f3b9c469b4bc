//! Rows in, and results out. A row's handle is its index in the batch.

use std::iter;
use std::sync::Arc;

use rand::Rng;
use serde::Serializer;
use serde_json::Value;
use warpline_core::{Batch, Calls, Cell, CellResult, Failure, Generated, Reason, Recovery};
use warpline_text::excerpt;
use warpline_text::reply::check_digits_are_kept;
use wasmtime::component::Resource;
use wasmtime::{Result, bail};

use super::wasi::Ambient;
use super::{Role, State};
use crate::contract::wit::rows as wit;
use crate::description::Layout;
use crate::halt::{Halt, LONGEST_MESSAGE};
use crate::limits::Limit;

pub(crate) struct Configured {
    pub(crate) name: String,
    /// The column's configuration, as JSON text.
    pub(crate) config: String,
}

pub(crate) struct Work {
    pub(super) layout: Arc<Layout>,
    batch: Batch,
    taken: Vec<Progress>,
}

#[derive(Default)]
struct Progress {
    calls: Option<Calls>,
    calls_made: u32,
    /// Why this row's calls failed. The guest may give these as the row's reason, and no others.
    reasons: Vec<Reason>,
    /// The side columns' values as JSON text, each with the index of its output.
    side_columns: Vec<(usize, String)>,
    output_bytes: usize,
    result: Option<CellResult>,
}

impl Work {
    pub(crate) fn new(layout: Arc<Layout>, batch: Batch) -> Self {
        let taken = Vec::with_capacity(batch.cells().len());
        Self {
            layout,
            batch,
            taken,
        }
    }

    pub(super) fn cell(&self, index: usize) -> Cell<'_> {
        self.batch.cell(index)
    }

    /// The handle for making the row's calls.
    pub(super) fn calls(&mut self, index: usize) -> &mut Calls {
        (self.taken[index].calls).get_or_insert_with(|| self.batch.cell(index).calls())
    }

    /// As [`calls`](Self::calls), and counts one more against the row's max, `most`.
    pub(super) fn count_call(&mut self, index: usize, most: u32) -> Result<&mut Calls> {
        let made = &mut self.taken[index].calls_made;
        *made = made.saturating_add(1);
        let (made, calls) = (*made, self.calls(index));
        if calls.in_all_tries(made) > most {
            bail!(Halt::Breach(Limit::Calls));
        }
        Ok(calls)
    }

    pub(super) fn note_failure(&mut self, index: usize, reason: Reason) {
        let reasons = &mut self.taken[index].reasons;
        if !reasons.contains(&reason) {
            reasons.push(reason);
        }
    }

    /// Each cell's result so far, and the index of the last cell that the guest took.
    pub(super) fn into_results(self) -> (Vec<Option<CellResult>>, Option<usize>) {
        let last_taken = self.taken.len().checked_sub(1);
        let results = self.taken.into_iter().map(|progress| progress.result);
        let results = results
            .chain(iter::repeat(None))
            .take(self.batch.cells().len());
        (results.collect(), last_taken)
    }

    /// Counts `bytes` of output against the row and returns it. Fails if it is finished or over its max.
    fn open(&mut self, index: usize, bytes: usize, most_bytes: usize) -> Result<&mut Progress> {
        let progress = &mut self.taken[index];
        if progress.result.is_some() {
            bail!("it wrote to a row that already had its result");
        }
        progress.output_bytes += bytes;
        if progress.output_bytes > most_bytes {
            bail!(Halt::Breach(Limit::Output));
        }
        Ok(progress)
    }
}

/// Estimates the memory of JSON text once parsed, which for a list of digits is many times its length.
pub(super) fn parsed_size(json: &str) -> usize {
    let starts_value = |byte: &u8| matches!(byte, b',' | b':' | b'[' | b'{');
    json.len() + json.bytes().filter(starts_value).count() * size_of::<Value>()
}

/// Parses and checks the JSON text of each output, where the plugin gave one.
fn conform(plugin: &str, layout: &Layout, value: &str, sides: &[(usize, String)]) -> CellResult {
    let outputs = layout.description.outputs.iter().enumerate();
    outputs
        .map(|(index, output)| {
            let side = sides.iter().find(|(side, _)| *side == index);
            let text = match (index, side) {
                (0, _) => value,
                (_, Some((_, text))) => text,
                (_, None) => return Ok(Value::Null),
            };
            let field = output.field();
            let wrong = |cause: String| {
                let message = format!("plugin `{plugin}` gave `{}` {cause}", field.name);
                Failure::new(Reason::Type, message)
            };
            let value = serde_json::from_str(text)
                .map_err(|error| wrong(format!("text that is not JSON: {error}")))?;
            check_digits_are_kept(text)
                .map_err(|cause| wrong(format!("a value in which {cause}")))?;
            // Null in a side column is the same as leaving it unset.
            if index == 0 || !Value::is_null(&value) {
                (layout.schemas[index].check(&value))
                    .map_err(|cause| wrong(format!("a value that {cause}")))?;
            }
            (field.data_type.conform(value)).map_err(|mismatch| {
                wrong(format!("a value that its column cannot hold: {mismatch}"))
            })
        })
        .collect()
}

impl Role {
    pub(super) fn work(&mut self) -> Result<&mut Work> {
        match self {
            Self::Generate(_, work) => Ok(work),
            _ => bail!("there are no rows in this call"),
        }
    }

    fn configured(&self) -> Result<&Configured> {
        match self {
            Self::Column(configured) | Self::Generate(configured, _) => Ok(configured),
            Self::Plugin => bail!("there is no column in this call"),
        }
    }
}

pub(super) fn index(row: &Resource<wit::Row>) -> usize {
    row.rep() as usize
}

impl wit::Host for State {}

impl wit::HostColumn for State {
    fn name(&mut self, _: Resource<wit::Column>) -> Result<String> {
        Ok(self.role.configured()?.name.clone())
    }

    fn config(&mut self, _: Resource<wit::Column>) -> Result<String> {
        Ok(self.role.configured()?.config.clone())
    }

    fn drop(&mut self, _: Resource<wit::Column>) -> Result<()> {
        Ok(())
    }
}

impl wit::HostBatch for State {
    fn next(&mut self, _: Resource<wit::Batch>) -> Result<Option<Resource<wit::Row>>> {
        let work = self.role.work()?;
        let index = work.taken.len();
        if index == work.batch.cells().len() {
            return Ok(None);
        }
        work.taken.push(Progress::default());
        let cell = work.cell(index);
        self.ambient = Ambient::of(cell);
        self.log.start_row(cell.row().number);
        self.timekeeper.start_row();
        Ok(Some(Resource::new_own(index as u32)))
    }

    fn drop(&mut self, _: Resource<wit::Batch>) -> Result<()> {
        Ok(())
    }
}

impl wit::HostRow for State {
    fn number(&mut self, row: Resource<wit::Row>) -> Result<u64> {
        Ok(self.role.work()?.cell(index(&row)).row().number)
    }

    fn seed(&mut self, row: Resource<wit::Row>) -> Result<u64> {
        Ok(self.role.work()?.cell(index(&row)).random().next_u64())
    }

    fn date(&mut self, _: Resource<wit::Row>) -> Result<String> {
        Ok(self.role.work()?.batch.run().date.to_string())
    }

    fn input(&mut self, row: Resource<wit::Row>) -> Result<String> {
        let work = self.role.work()?;
        let cell = work.cell(index(&row));
        let values = (work.layout.inputs.iter()).map(|(key, column)| (key, cell.value(column)));
        let mut json = Vec::with_capacity(256);
        serde_json::Serializer::new(&mut json).collect_map(values)?;
        Ok(String::from_utf8(json)?)
    }

    fn set_side_column(
        &mut self,
        row: Resource<wit::Row>,
        name: String,
        value: String,
    ) -> Result<()> {
        let work = self.role.work()?;
        let Some(side) = work.layout.side_columns.get_index_of(&name) else {
            bail!(
                "it set the side column `{}`, which it did not declare",
                excerpt(&name, 64)
            );
        };
        let progress = work.open(index(&row), value.len(), self.limits.output())?;
        self.memory.take(parsed_size(&value))?;
        progress
            .side_columns
            .retain(|(output, _)| *output != side + 1);
        progress.side_columns.push((side + 1, value));
        Ok(())
    }

    fn finish(&mut self, row: Resource<wit::Row>, value: String) -> Result<()> {
        let work = self.role.work()?;
        let layout = work.layout.clone();
        let progress = work.open(index(&row), value.len(), self.limits.output())?;
        self.memory.take(parsed_size(&value))?;
        let sides = std::mem::take(&mut progress.side_columns);
        let result = conform(&self.plugin, &layout, &value, &sides).map(Generated::compacted);
        let texts = sides.iter().map(|(_, text)| text).chain([&value]);
        self.memory
            .give_back(texts.map(|text| parsed_size(text)).sum());
        progress.result = Some(match result {
            Ok(values) => Ok(self.memory.keep(values)?),
            failed => failed,
        });
        Ok(())
    }

    fn fail(&mut self, row: Resource<wit::Row>, failure: wit::Failure) -> Result<()> {
        let progress = self
            .role
            .work()?
            .open(index(&row), 0, self.limits.output())?;
        let mut reasons = progress.reasons.iter().copied();
        let reason = reasons.find(|&reason| failure.code == <&str>::from(reason));
        let message = excerpt(&failure.message, LONGEST_MESSAGE);
        progress.result = Some(Err(Failure {
            reason: reason.unwrap_or(Reason::Plugin),
            recovery: if failure.retryable {
                Recovery::Retry
            } else {
                Recovery::DropRow
            },
            message: format!("plugin `{}`: {message}", self.plugin),
        }));
        Ok(())
    }

    fn drop(&mut self, _: Resource<wit::Row>) -> Result<()> {
        Ok(())
    }
}
