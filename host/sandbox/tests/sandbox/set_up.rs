use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use warpline_core::ColumnType;

use crate::support::{act, column, load, sandbox};

fn granting(folder: &Path) -> Value {
    json!({"grants": {"folders": {"data": folder}}})
}

#[tokio::test]
async fn set_up_runs_once_and_each_instance_gets_its_own_copy() {
    let folder = tempfile::tempdir().unwrap();
    let plugin = load(&sandbox(), "probe", granting(folder.path())).unwrap();
    let with_words = |words: &str| {
        fs::write(folder.path().join("words"), words).unwrap();
        let column = column(&plugin, json!({"words": "/data/words"})).unwrap();
        fs::remove_file(folder.path().join("words")).unwrap();
        column
    };
    let many = Vec::from_iter((0..100_000).map(|number| number.to_string()));
    let (small, large) = (with_words("a\nb"), with_words(&many.join("\n")));
    assert!(large.sandbox_memory() > small.sandbox_memory() + (2 << 20));
    let rows = json!(["words", "words"]);
    assert_eq!(
        act(&small, rows.clone()).await,
        [Ok(json!(["a", "b"])), Ok(json!(["a", "b"]))]
    );
    assert_eq!(act(&large, rows).await, [Ok(json!(many)), Ok(json!(many))]);
}

#[test]
fn a_set_up_that_fails_or_cannot_be_copied_refuses_the_column() {
    let entry = json!({"limits": {"cpu_seconds": 0.3, "memory_mb": 8}});
    let plugin = load(&sandbox(), "probe", entry).unwrap();
    for (config, words) in [
        (
            json!({"in_set_up": {"refuse": "no list"}}),
            "cannot set this column up: no list",
        ),
        (
            json!({"in_set_up": "spin"}),
            "`cpu_seconds: 0.3` while setting",
        ),
        (json!({"in_set_up": "allocate"}), "memory_mb"),
        (json!({"words": "/data/words"}), "grants.folders"),
        (
            json!({"leaks": true}),
            "left a file, a stream or a request open",
        ),
    ] {
        let refusal = column(&plugin, config).err().unwrap().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn the_fingerprint_covers_granted_files_and_no_dataset_among_them() {
    let folder = tempfile::tempdir().unwrap();
    let after_writing = |path: &str, text: &str| {
        let path = folder.path().join(path);
        fs::create_dir_all(path.with_file_name("")).unwrap();
        fs::write(path, text).unwrap();
        load(&sandbox(), "probe", granting(folder.path()))
            .unwrap()
            .fingerprint()
    };
    let first = after_writing("deep/words", "old");
    assert_ne!(after_writing("deep/words", "new"), first);
    assert_eq!(after_writing("deep/words", "old"), first);
    assert_eq!(
        after_writing("artifacts/dataset/journal.sqlite", "answers"),
        first
    );
    assert_eq!(after_writing("job.yaml.lock", "{}"), first);
    assert_ne!(after_writing("more", ""), first);
}

#[test]
fn a_job_must_grant_what_a_plugin_asks_for() {
    let ungranted = load(&sandbox(), "glossary", json!({}))
        .unwrap()
        .check_grants();
    assert!(
        ungranted
            .unwrap_err()
            .to_string()
            .contains("add `{folders: {glossary: PATH}}`")
    );
    let entry = json!({"grants": {"folders": {"glossary": "."}}});
    assert!(
        load(&sandbox(), "glossary", entry)
            .unwrap()
            .check_grants()
            .is_ok()
    );
}
