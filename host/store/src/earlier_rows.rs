//! An unedited job never changes a row that its dataset has.
//!
//! A batch that gains rows is made again as a whole, and its earlier rows come back from the journal.
//! Where they plainly would not, the run is refused before it pays. What only making them can show
//! is caught by comparing the rows, before the earlier ones give way.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::Value;
use warpline_core::{Destination, StepKind, StoredColumn};
use xxhash_rust::xxh3::xxh3_64;

use crate::group_file::GroupFile;
use crate::journal::Intake;
use crate::ledger::{Ledger, Reader};
use crate::metadata::Recipe;
use crate::row_groups::{self, RowGroups};
use crate::table::Table;
use crate::view::View;
use crate::{Loss, SUMMARY_COLUMN, layout, stored_job};
use warpline_core::storage::{Result, StoreError};

/// Checks the batches in `home`, made by `had`, that the run of `wanted` does not keep in `groups`.
/// Returns whether `--exact` drew any of their rows as a replacement.
pub(crate) fn check_before_run(
    home: &Path,
    [had, wanted]: [&Recipe; 2],
    job: &Value,
    groups: &RowGroups,
    journal: &Intake<'_>,
) -> Result<bool> {
    let (grid, columns) = (had.grid(), &had.job.columns);
    let tables = Table::all(columns)?;
    let mut drops = Reader::open(home.join(layout::DROPPED_ROWS))?;
    // With steps, any number of rows may come from one root.
    let most_roots = if had.job.has_steps() { 1 } else { u64::MAX };
    let (mut unanswered, mut redrawn) = (Vec::new(), Vec::new());
    for group in row_groups::on_disk(home, &grid, &tables[0])? {
        let (places, name) = (grid.rows(group), grid.file_name(group));
        if groups.is_kept(group) && groups.grid.rows(group) == places {
            continue;
        }
        let path = home.join(layout::BATCHES).join(&name);
        let (mut lacks_answers, mut has_redraws) = (false, false);
        for table in &tables {
            let file = GroupFile::find(table, home, &name)?;
            if let Some(GroupFile {
                tally: Some(tally),
                rows,
                ..
            }) = &file
            {
                has_redraws |= tally.draws > tally.roots;
                // The columns of collected children are in no table.
                lacks_answers |= *rows > 0
                    && journal.answers.keys().all(|name| name == SUMMARY_COLUMN)
                    && columns.iter().any(|column| {
                        column.destination == Destination::Nowhere
                            && pays_for_each_value(column, had, job)
                    });
            }
            // A file that the user has changed is taken to hold a row at least.
            let mut filled = vec![usize::from(file.is_none()); table.fields.len()];
            for part in file.iter().flat_map(GroupFile::parts) {
                for (filled, cells) in filled.iter_mut().zip(part?.columns()) {
                    *filled += cells.len() - cells.null_count();
                }
            }
            for (&position, filled) in table.positions.iter().zip(filled) {
                let column = &columns[position];
                lacks_answers |= pays_for_each_value(column, had, job)
                    && journal.file.rows_answered(&column.field.name, &places)?
                        < (filled as u64)
                            .min(places.end - places.start)
                            .min(most_roots);
            }
        }
        unanswered.extend(lacks_answers.then(|| path.clone()));
        let mut part = Reader::open(home.join(Ledger::Dropped.part(group)))?;
        for loss in part.read::<Loss>(places.clone()).chain(drops.read(places)) {
            has_redraws |= loss?.replaced;
        }
        redrawn.extend(has_redraws.then_some(path));
    }

    if !unanswered.is_empty() {
        return Err(refusal(
            &unanswered,
            &format!("{} is missing or lacks their answers", layout::JOURNAL),
            "put the journal back, or get the rows as they are with `warpline export`",
        ));
    }
    let depends_on_rows = match had.job.seed_fingerprint {
        Some(_) => Some("the seed record of a replacement"),
        None => {
            (had.job.has(StepKind::Distinct)).then_some("what a `distinct` makes of a replacement")
        }
    };
    if let Some(dependent) =
        depends_on_rows.filter(|_| !redrawn.is_empty() && had.rows != wanted.rows)
    {
        return Err(refusal(
            &redrawn,
            &format!("`--exact` drew replacements there, and {dependent} depends on `-n`"),
            &format!(
                "keep `-n {}`, or start a larger dataset under another name with `-d`",
                had.rows
            ),
        ));
    }
    Ok(!redrawn.is_empty())
}

/// Whether each cell of the column that is not null came from a model.
fn pays_for_each_value(column: &StoredColumn, recipe: &Recipe, job: &Value) -> bool {
    let (name, kind) = (&column.field.name, column.column_type.as_str());
    let fills_skipped_cells = |config: &Value| {
        config["name"].as_str() == Some(name) && !config["skip"]["value"].is_null()
    };
    (kind.starts_with("llm-") || ["embedding", "image"].contains(&kind))
        && recipe.job.column_fingerprints.contains_key(name)
        && !stored_job::columns(job).any(fills_skipped_cells)
}

/// Checks that `groups` hold every row of the dataset in `home`, less those that went to another shard.
pub(crate) fn check_replacement(home: &Path, had: &Recipe, groups: &RowGroups) -> Result<()> {
    let (grid, table) = (had.grid(), &groups.typed_table(0)?);
    let mut changed = Vec::new();
    for group in row_groups::on_disk(home, &grid, table)? {
        let (Range { start, end }, name) = (grid.rows(group), grid.file_name(group));
        if start >= groups.grid.numbers.start
            && let Some(earlier) = GroupFile::find(table, home, &name)?
        {
            let last = end.min(groups.grid.numbers.end) - 1;
            let later = (groups.grid.group_of(start)..=groups.grid.group_of(last))
                .map(|group| GroupFile::open(table, &groups.folder, &groups.grid.file_name(group)));
            if !are_all_in(table, &earlier, &later.collect::<Result<Vec<_>>>()?)? {
                changed.push(home.join(layout::BATCHES).join(name));
            }
        }
    }
    if changed.is_empty() {
        return Ok(());
    }
    Err(came_out_differently(&changed))
}

pub(crate) fn are_all_in(table: &Table, earlier: &GroupFile, later: &[GroupFile]) -> Result<bool> {
    if later.iter().any(|later| later.parts().eq(earlier.parts())) {
        return Ok(true);
    }
    let hashes = |files: &[GroupFile]| {
        let mut hashes = HashSet::new();
        for part in files.iter().flat_map(GroupFile::parts) {
            let part = part?;
            let rows = View::of_rows(&table.fields, &part);
            let hash = |row| xxh3_64(&serde_json::to_vec(&rows.cell(row)).unwrap_or_default());
            hashes.extend((0..part.num_rows()).map(hash));
        }
        Ok(hashes)
    };
    Ok(hashes(std::slice::from_ref(earlier))?.is_subset(&hashes(later)?))
}

pub(crate) fn came_out_differently(batches: &[PathBuf]) -> StoreError {
    refusal(
        batches,
        "they came out differently, as when the journal lacks their answers",
        "get the rows as they are with `warpline export`",
    )
}

fn refusal(batches: &[PathBuf], cause: &str, fix: &str) -> StoreError {
    const MOST_NAMED: usize = 10;
    let named = batches.iter().take(MOST_NAMED);
    let mut files = Vec::from_iter(named.map(|path| path.display().to_string())).join(", ");
    if batches.len() > MOST_NAMED {
        files += &format!(" and {} more", batches.len() - MOST_NAMED);
    }
    StoreError::new(
        format!("resuming would change rows of {files}: {cause}"),
        format!("{fix}. To let them change, move each such batch file out of the dataset"),
    )
}
