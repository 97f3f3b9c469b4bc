//! What the page shows of a dataset without reading a row.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};
use warpline_store::{FunnelStep, Snapshot, Standing, StoredTable, TableKind};

use crate::job::step_summary;

pub(crate) fn of(dataset: &Snapshot) -> Value {
    let (standing, notice) = match &dataset.standing {
        Standing::Running => ("running", None),
        Standing::Complete => ("complete", None),
        Standing::Killed => ("killed", Some("The run was killed.".to_owned())),
        Standing::Stopped(reason) => ("stopped", Some(format!("The run stopped: {reason}."))),
    };
    let notice = notice.map(|notice| notice + " Resume it to get the other rows.");
    let stage = |step: &FunnelStep| {
        json!({
            "name": step.name(),
            "summary": step_summary(dataset, step.step, step.kind),
            "rows_in": step.rows_in,
            "rows_out": step.rows_out,
            "filtered": step.filtered,
            "failed": step.failed,
            "tokens_on_filtered": step.tokens_on_filtered,
        })
    };
    let steps = dataset.funnel.iter().filter(|step| step.is_shown());
    let mut version = DefaultHasher::new();
    let pieces = dataset.tables.iter().flat_map(|table| &table.pieces);
    pieces.for_each(|piece| piece.id.hash(&mut version));
    json!({
        "name": dataset.name,
        "standing": standing,
        "notices": Vec::from_iter(notice.iter().chain(&dataset.notices)),
        "roots_asked": dataset.roots_asked,
        "roots_in_a_file": dataset.roots_in_a_file,
        "tables": Vec::from_iter(dataset.tables.iter().map(table)),
        "steps": Vec::from_iter(steps.map(stage)),
        "version": version.finish().to_string(),
    })
}

fn table(table: &StoredTable) -> Value {
    let (tab, title) = match &table.kind {
        TableKind::Dataset => ("rows", "Dataset".into()),
        TableKind::Unprocessed => ("rows", "Before process_after_generation".into()),
        TableKind::DroppedColumns => ("rows", "Dropped columns".into()),
        TableKind::Processor(name) => ("rows", format!("Processor {name}")),
        TableKind::DroppedRows => ("dropped", "Dropped rows".into()),
        TableKind::FilteredRows => ("filtered", "Filtered rows".into()),
    };
    json!({"name": table.name, "tab": tab, "title": title, "rows": table.rows})
}
