//! What a profiler needs of a dataset: its cells, and a place for its findings.

use serde_json::Value;
use warpline_core::Destination;
use warpline_core::storage::{Result, StoreError};

use super::Dataset;
use crate::group_file::GroupFile;
use crate::metadata::RULES_VERSION;
use crate::view::View;
use crate::{ColumnProfile, files, layout, owned, profiles};

impl Dataset {
    /// Whether it stays as an earlier release made it. It must then get no journal, which the next
    /// resume would take for one that can rebuild it.
    pub fn is_left_alone(&self) -> bool {
        self.metadata.recipe.rules_version != RULES_VERSION
    }

    pub fn has_rows(&self) -> bool {
        self.groups.has_rows()
    }

    /// Removes the last run's profiles before any row can change, so that they never describe other
    /// rows. If this run `writes_new` ones, a file of the user's gives up their name.
    pub fn retire_profiles(&mut self, writes_new: bool) -> Result<()> {
        if self.is_left_alone() {
            return Ok(());
        }
        owned::retire_profiles(&self.groups.folder, writes_new, &mut self.claim.notices)
    }

    /// Shows `visit` each cell of these columns in row order, with its column's position in `names`. It
    /// reads dropped columns too, and needs every group to be written. Returns which columns it found.
    pub fn read_columns(
        &self,
        names: &[&str],
        mut visit: impl FnMut(usize, &Value),
    ) -> Result<Vec<bool>> {
        let mut is_found = vec![false; names.len()];
        for index in 0..self.groups.tables.len() {
            let table = self.groups.typed_table(index)?;
            let wanted = names.iter().enumerate().filter_map(|(position, name)| {
                Some((
                    position,
                    table.fields.iter().position(|it| it.name == *name)?,
                ))
            });
            let wanted = Vec::from_iter(wanted);
            if wanted.is_empty() || matches!(table.destination, Destination::Processor(_)) {
                continue;
            }
            // A Python processor may give the dataset a column with the name of a dropped one.
            let wanted = Vec::from_iter(
                (wanted.into_iter()).filter(|&(it, _)| !std::mem::replace(&mut is_found[it], true)),
            );
            for group in 0..self.group_count() {
                let name = self.groups.grid.file_name(group);
                for part in GroupFile::open(&table, self.folder(), &name)?.into_parts() {
                    let part = part?;
                    for &(position, field) in &wanted {
                        let cells = View::new(&table.fields[field].data_type, part.column(field));
                        for row in 0..part.num_rows() {
                            let cell = serde_json::to_value(cells.cell(row)).map_err(|error| {
                                StoreError::bug(format!("cannot read {name} back: {error}"))
                            })?;
                            visit(position, &cell);
                        }
                    }
                }
            }
        }
        Ok(is_found)
    }

    /// Call it before [`finish`](Self::finish), so that a rebuilt dataset brings the file along.
    pub fn write_profiles(&self, profiles: &[ColumnProfile]) -> Result<()> {
        files::write_json(self.folder(), layout::PROFILES, &profiles::file(profiles))
    }
}
