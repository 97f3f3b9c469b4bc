use std::fs;

use serde_json::{Map, json};
use tempfile::tempdir;
use warpline_store::{Dataset, DatasetSpec, Ending, ExportFormat, Resume, Shard, Summary, export};

use crate::support::*;

fn always(spec: DatasetSpec) -> DatasetSpec {
    DatasetSpec {
        resume: Resume::Always,
        ..spec
    }
}

#[test]
fn a_resumed_run_ends_with_the_files_of_an_unbroken_one() {
    let (root, other) = (tempdir().unwrap(), tempdir().unwrap());
    let faults = Faults {
        lost: &[5, 13],
        redrawn: &[],
    };
    let killed = Dataset::open(spec(&root, 18)).unwrap();
    let info = killed.run_info();
    [0, 1, 3]
        .into_iter()
        .for_each(|group| write_group(&killed, group, &faults));
    drop(killed);

    // A resume that is stopped in turn still accounts for the groups that it did not reach.
    let stopped = Dataset::open(always(spec(&root, 18))).unwrap();
    assert_eq!(
        (0..5)
            .filter(|&group| stopped.is_kept(group))
            .collect::<Vec<_>>(),
        [0]
    );
    assert_says(
        &stopped.notices().join("\n"),
        "keeping 1 of 5 batch files, with 4 rows",
    );
    write_group(&stopped, 2, &faults);
    let outcome = stop(stopped).outcome;
    assert_eq!(
        (
            outcome.rows_written,
            outcome.losses.len(),
            outcome.column_statistics[0].num_records
        ),
        (14, 2, 14)
    );
    assert_eq!(
        stop(Dataset::open(spec(&root, 18)).unwrap()).outcome,
        outcome
    );

    complete(Dataset::open(spec(&root, 18)).unwrap(), &faults);
    let unbroken = DatasetSpec {
        seed: Some(info.seed),
        date: Some(info.date),
        ..spec(&other, 18)
    };
    complete(Dataset::open(unbroken).unwrap(), &faults);
    assert_eq!(contents(root.path()), contents(other.path()));
}

#[test]
fn dropped_rows_can_come_back_but_committed_rows_never_go() {
    let root = tempdir().unwrap();
    let run_losing = |lost| {
        complete(
            Dataset::open(spec(&root, 8)).unwrap(),
            &Faults { lost, redrawn: &[] },
        )
    };
    let outdated = export(&run_losing(&[1, 5]).folder, ExportFormat::Csv)
        .unwrap()
        .path;
    let summary = run_losing(&[4, 5, 6, 7]);
    assert_eq!(ids(&summary.folder), [0, 1, 2, 3, 4, 6, 7]);
    assert_eq!(
        summary
            .outcome
            .losses
            .iter()
            .map(|loss| loss.number)
            .collect::<Vec<_>>(),
        [5]
    );
    assert!(!outdated.exists());
}

#[test]
fn any_damage_to_a_batch_file_is_harmless_or_repaired() {
    let root = tempdir().unwrap();
    let folder = run(spec(&root, 4)).folder;
    let path = folder.join("parquet-files/batch_00000.parquet");
    let whole = fs::read(&path).unwrap();
    let rows = || fs::read(export(&folder, ExportFormat::Jsonl).ok()?.path).ok();
    let expected = rows();
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 1 << (at % 8);
        fs::write(&path, flipped).unwrap();
        assert!([&None, &expected].contains(&&rows()), "byte {at}");
    }

    fs::write(&path, &whole[..whole.len() / 2]).unwrap();
    let dataset = Dataset::open(spec(&root, 4)).unwrap();
    assert_says(
        &dataset.notices().join("\n"),
        "parquet-files/batch_00000.parquet is missing or damaged",
    );
    complete(dataset, &Faults::default());
    assert_eq!(fs::read(&path).unwrap(), whole);
}

#[test]
fn what_cannot_be_resumed_is_refused_with_its_cause() {
    let root = tempdir().unwrap();
    let base = || DatasetSpec {
        seed: Some(7),
        ..spec(&root, 8)
    };
    assert_says(&refusal(always(base())), "there is no such dataset");
    let folder = run(base()).folder;
    let before = contents(root.path());

    let mut other_seed_file = base();
    other_seed_file.job.seed_fingerprint = Some("other".into());
    for (spec, cause) in [
        (
            DatasetSpec {
                seed: Some(8),
                ..base()
            },
            "made with seed 7, not 8",
        ),
        (DatasetSpec { rows: 7, ..base() }, "`-n 7` would lose some"),
        (
            DatasetSpec {
                shard: Shard::new(0, 2),
                ..base()
            },
            "this run is for shard 0/2",
        ),
        (
            always(edited(base())),
            "`answer` changed; use `-r if_possible`",
        ),
        (always(other_seed_file), "the seed data changed"),
    ] {
        assert_says(&refusal(spec), cause);
    }
    let first = Dataset::open(base()).unwrap();
    assert_says(&refusal(base()), "another process is writing it");
    drop(first);
    assert_eq!(contents(root.path()), before);

    fs::write(
        folder.join("metadata.json"),
        json!({"format_version": 3}).to_string(),
    )
    .unwrap();
    assert_says(&refusal(base()), "upgrade warpline");
    fs::write(folder.join("metadata.json"), "{").unwrap();
    assert_says(&refusal(base()), "metadata.json is damaged");
}

#[test]
fn another_programs_folder_is_never_replaced() {
    let root = tempdir().unwrap();
    let folder = root.path().join("dataset");
    fs::create_dir(&folder).unwrap();
    fs::write(
        folder.join("metadata.json"),
        r#"{"dataset_name": "dataset"}"#,
    )
    .unwrap();
    assert_says(&refusal(always(spec(&root, 4))), "warpline did not make it");
    assert_ne!(run(spec(&root, 4)).folder, folder);
    assert_eq!(contents(&folder).len(), 1);
}

#[test]
fn an_edited_job_replaces_the_dataset_only_once_it_is_whole() {
    let root = tempdir().unwrap();
    let first = Dataset::open(spec(&root, 8)).unwrap();
    let seed = first.run_info().seed;
    first.journal().record(key(0), b"old".into());
    let folder = complete(first, &Faults::default()).folder;
    fs::write(folder.join("notes.txt"), "mine").unwrap();
    let old_rows = || {
        let mut files = contents(&folder);
        files.retain(|path, _| !path.starts_with("journal.sqlite"));
        files
    };
    let before = old_rows();

    let second = Dataset::open(edited(spec(&root, 10))).unwrap();
    let notices = second.notices().join("\n");
    assert_says(&notices, "`answer` changed, `-n` changed from 8 to 10");
    assert_says(
        &notices,
        "only where the request is the same: 1 for `answer`",
    );
    second.journal().record(key(1), b"new".into());
    write_group(&second, 0, &Faults::default());
    assert_eq!(stop(second).unreplaced.as_ref(), Some(&folder));
    assert_eq!(old_rows(), before);

    let third = Dataset::open(always(edited(spec(&root, 10)))).unwrap();
    assert!(third.is_kept(0) && third.run_info().seed == seed);
    assert_eq!(complete(third, &Faults::default()).folder, folder);
    assert_eq!(ids(&folder), Vec::from_iter(0..10));
    assert_eq!(metadata(&folder)["original_target_num_records"], 8);
    assert_eq!(fs::read(folder.join("notes.txt")).unwrap(), b"mine");
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
    let fourth = Dataset::open(edited(spec(&root, 10))).unwrap();
    let history = history(&fourth.journal(), 0..2);
    assert!(history.answer(&key(0)).is_some() && history.answer(&key(1)).is_some());
}

#[test]
fn a_replacement_without_rows_replaces_nothing() {
    let root = tempdir().unwrap();
    let folder = run(spec(&root, 2)).folder;
    let summary = complete(
        Dataset::open(edited(spec(&root, 2))).unwrap(),
        &Faults {
            lost: &[0, 1],
            redrawn: &[],
        },
    );
    assert_eq!(summary.unreplaced.as_ref(), Some(&folder));
    assert_eq!(ids(&folder), [0, 1]);
}

#[test]
fn more_rows_keep_the_full_batches_and_images_without_a_journal() {
    let root = tempdir().unwrap();
    let folder = run(spec(&root, 10)).folder;
    fs::create_dir_all(folder.join("images/cover")).unwrap();
    fs::write(folder.join("images/cover/a.png"), "png").unwrap();
    let longer = Dataset::open(always(spec(&root, 14))).unwrap();
    assert_eq!(longer.kept_roots(), 8);
    complete(longer, &Faults::default());
    assert_eq!(ids(&folder), Vec::from_iter(0..14));
    assert!(folder.join("images/cover/a.png").exists());
}

#[test]
fn a_run_that_asked_for_too_many_rows_can_be_cut_down() {
    let root = tempdir().unwrap();
    let endless = Dataset::open(spec(&root, 1 << 50)).unwrap();
    write_group(&endless, 0, &Faults::default());
    drop(endless);
    assert_says(&refusal(spec(&root, 3)), "4 rows or more");
    assert_eq!(ids(&run(spec(&root, 6)).folder), Vec::from_iter(0..6));
}

#[test]
fn a_kill_at_any_step_of_the_swap_is_made_good() {
    let made = tempdir().unwrap();
    let first = Dataset::open(spec(&made, 4)).unwrap();
    first.journal().record(key(0), b"paid".into());
    let folder = complete(first, &Faults::default()).folder;
    let (old, new) = (tempdir().unwrap(), tempdir().unwrap());
    copy_folder(&folder, old.path());
    run(edited(spec(&made, 6)));
    fs::remove_file(folder.join("journal.sqlite")).unwrap();
    copy_folder(&folder, new.path());

    for (old_name, new_name) in [
        ("dataset", ".dataset.next"),
        (".dataset.next", "dataset"),
        (".dataset.old", ".dataset.next"),
        (".dataset.old", "dataset"),
    ] {
        let root = tempdir().unwrap();
        copy_folder(old.path(), &root.path().join(old_name));
        copy_folder(new.path(), &root.path().join(new_name));
        let dataset = Dataset::open(always(edited(spec(&root, 6)))).unwrap();
        assert_eq!(dataset.kept_roots(), 6);
        assert!(history(&dataset.journal(), 0..1).answer(&key(0)).is_some());
        assert_eq!(
            ids(&complete(dataset, &Faults::default()).folder),
            Vec::from_iter(0..6)
        );
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
    }
}

#[test]
fn a_partial_group_shows_its_rows_until_a_better_one_comes() {
    let root = tempdir().unwrap();
    let stop_at = |unfinished| {
        let dataset = Dataset::open(spec(&root, 4)).unwrap();
        assert!(!dataset.is_kept(0));
        write_until(
            &dataset,
            0,
            &Faults {
                lost: &[1],
                redrawn: &[],
            },
            unfinished,
        );
        let Summary {
            folder, outcome, ..
        } = stop(dataset);
        (ids(&folder), outcome.rows_lost, outcome.groups_written)
    };
    assert_eq!(stop_at(1), (vec![0], 0, 0));
    assert_eq!(stop_at(3), (vec![0, 2], 1, 0));
    assert_eq!(stop_at(2), (vec![0, 2], 1, 0));
    assert_eq!(stop_at(4), (vec![0, 2, 3], 1, 1));
    assert_eq!(stop_at(3), (vec![0, 2, 3], 1, 1));
}

#[test]
fn a_run_with_nothing_to_do_changes_nothing_however_it_ends() {
    let root = tempdir().unwrap();
    let first = Dataset::open(spec(&root, 4)).unwrap();
    write_group(&first, 0, &Faults::default());
    let usage = Map::from_iter([("requests".into(), json!(4))]);
    export(
        &first.finish(Ending::Complete, usage).unwrap().folder,
        ExportFormat::Csv,
    )
    .unwrap();
    drop(first);
    let before = contents(root.path());
    stop(Dataset::open(spec(&root, 4)).unwrap());
    assert_eq!(contents(root.path()), before);
}

#[test]
fn a_false_start_keeps_its_name_for_the_retry_but_one_answer_or_row_takes_it() {
    let name_of_retry_after = |progress: fn(&Dataset)| {
        let root = tempdir().unwrap();
        let first = Dataset::open(spec(&root, 8)).unwrap();
        progress(&first);
        stop(first);
        stop(Dataset::open(always(spec(&root, 8))).unwrap());
        let retry = run(DatasetSpec {
            resume: Resume::Never,
            ..edited(spec(&root, 3))
        });
        assert_eq!(ids(&retry.folder), [0, 1, 2]);
        retry.folder.file_name().unwrap().to_owned()
    };
    assert_eq!(name_of_retry_after(|_| {}), "dataset");
    let kinds_of_progress: [fn(&Dataset); 3] = [
        |first| first.journal().record(key(0), b"paid".into()),
        |first| write_group(first, 0, &Faults::default()),
        |first| {
            write_until(
                first,
                0,
                &Faults {
                    lost: &[0],
                    redrawn: &[],
                },
                1,
            )
        },
    ];
    for progress in kinds_of_progress {
        assert_ne!(name_of_retry_after(progress), "dataset");
    }
}
