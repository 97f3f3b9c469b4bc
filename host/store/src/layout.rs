//! The names inside and beside a dataset's folder.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use warpline_core::storage::{Result, StoreError};

pub(crate) const METADATA: &str = "metadata.json";
pub(crate) const BUILDER_CONFIG: &str = "builder_config.json";
pub(crate) const BATCHES: &str = "parquet-files";
/// The batch files that a run wrote, where a Python processor has since put its own in [`BATCHES`].
pub(crate) const UNPROCESSED: &str = "unprocessed-parquet-files";
pub(crate) const DROPPED_COLUMNS: &str = "dropped-columns-parquet-files";
pub(crate) const PROCESSORS: &str = "processors-files";
pub(crate) const EXPORTS: &str = "exports";
pub(crate) const PARTIAL: &str = "tmp-partial-parquet-files";
pub(crate) const IMAGES: &str = "images";
pub(crate) const DROPPED_ROWS: &str = "dropped_rows.jsonl";
pub(crate) const FILTERED_ROWS: &str = "filtered_rows.jsonl";
pub(crate) const TRAIL: &str = "trail.ndjson";
pub(crate) const JOURNAL: &str = "journal.sqlite";
pub(crate) const JOURNAL_WAL: &str = "journal.sqlite-wal";
pub(crate) const JOURNAL_ROLLBACK: &str = "journal.sqlite-journal";
/// The batches that are with a provider. It stays with the journal.
pub(crate) const OUTBOX: &str = "outbox.sqlite";
/// Within [`PARTIAL`], where a journal is written anew.
pub(crate) const JOURNAL_WORKSHOP: &str = "journal";
pub(crate) const DAMAGED_JOURNAL: &str = "journal.damaged.sqlite";
/// Batch files that are not as warpline wrote them.
pub(crate) const SET_ASIDE: &str = "set-aside";
pub(crate) const TRACE: &str = "events.jsonl";
pub(crate) const PROFILES: &str = "profiles.json";
/// The key by which warpline's own [`PROFILES`] is told from a file of the user's.
pub(crate) const PROFILES_KEY: &str = "column_profiles";
/// What the engine adds about how a run went, each with a key that its first JSON object has.
pub(crate) const RUN_RECORDS: [(&str, &str); 3] = [
    ("capacity_plan.json", "observed_maxima"),
    ("telemetry.json", "traced"),
    (TRACE, "captured_correlation"),
];

/// Leaves room for a suffix in the usual 255 bytes.
pub(crate) const MOST_NAME_BYTES: usize = 200;

/// The hidden neighbour `.NAME.SUFFIX` of `folder`.
pub(crate) fn beside(folder: &Path, suffix: &str) -> PathBuf {
    let mut name = OsString::from(".");
    name.extend([
        folder.file_name().unwrap_or_default(),
        ".".as_ref(),
        suffix.as_ref(),
    ]);
    folder.with_file_name(name)
}

/// A dataset's or a processor's name becomes one folder, and must stay that.
pub(crate) fn check_name(kind: &str, name: &str) -> Result<()> {
    let fault = if name.trim().is_empty() {
        "it is empty".into()
    } else if name.len() > MOST_NAME_BYTES {
        format!("it is longer than {MOST_NAME_BYTES} bytes")
    } else if let Some(c) = name
        .chars()
        .find(|&c| c.is_control() || r#"<>:"/\|?*"#.contains(c))
    {
        format!("it contains {c:?}")
    } else if name.starts_with('.') {
        "it starts with a dot".into()
    } else if DROPPED_ROWS.strip_suffix(".jsonl") == Some(name) {
        format!("its export would replace {DROPPED_ROWS}")
    } else {
        return Ok(());
    };
    Err(StoreError::new(
        format!(
            "`{}` cannot name a {kind}: {fault}",
            warpline_text::excerpt(name, 60)
        ),
        "choose a plain folder name",
    ))
}

pub(crate) fn check_name_beside_steps(name: &str) -> Result<()> {
    if FILTERED_ROWS.strip_suffix(".jsonl") != Some(name) {
        return Ok(());
    }
    let cause = format!(
        "`{name}` cannot name a dataset with steps: its export would replace {FILTERED_ROWS}"
    );
    Err(StoreError::new(cause, "choose another name with `-d`"))
}
