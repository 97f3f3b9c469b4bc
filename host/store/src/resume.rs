//! Whether a run may take up an existing dataset, and how.

use std::path::Path;

use crate::error::{Result, StoreError};
use crate::journal::Census;
use crate::metadata::{Metadata, Recipe, Status};
use crate::{DatasetSpec, JobIdentity, Resume, groups};

pub(crate) enum Course {
    /// Fill the gaps of the dataset itself.
    InPlace,
    /// Go on with the replacement that an earlier run began.
    Pending(Box<Metadata>),
    /// Begin a replacement.
    Replace,
}

pub(crate) fn choose(
    spec: &DatasetSpec,
    wanted: &Recipe,
    folder: &Path,
    current: &Metadata,
    pending: Option<Metadata>,
) -> Result<Course> {
    let had = &current.recipe;
    let refuse = |cause: String, fix: &str| {
        Err(StoreError::new(
            format!("cannot resume {}: {cause}", folder.display()),
            fix,
        ))
    };
    if wanted.seed != had.seed {
        return refuse(
            format!("it was made with seed {}, not {}", had.seed, wanted.seed),
            "leave out `--seed`, or choose another name with `-d`",
        );
    }
    if wanted.shard != had.shard {
        let share = |recipe: &Recipe| {
            recipe
                .shard
                .map_or("the whole job".into(), |shard| format!("shard {shard}"))
        };
        return refuse(
            format!(
                "it holds {}, and this run is for {}",
                share(had),
                share(wanted)
            ),
            "give each shard a name of its own with `-d`",
        );
    }
    if wanted == had {
        return Ok(Course::InPlace);
    }
    let latest = match pending {
        Some(pending) if pending.recipe == *wanted => return Ok(Course::Pending(pending.into())),
        Some(pending) if same_values(&pending.recipe, wanted) => pending.recipe,
        _ => had.clone(),
    };
    if spec.resume == Resume::Always && !same_values(&latest, wanted) {
        return refuse(
            changes(&latest, wanted).join(", "),
            "use `-r if_possible` to rebuild it from the answers that still fit",
        );
    }
    // A run that was asked for far too many rows can be cut down to those that it reached.
    let least_rows = match (spec.resume, had.shard) {
        (Resume::IfPossible, None)
            if wanted.rows < had.rows && current.status != Status::Complete =>
        {
            groups::rows_on_disk(folder, had)?
        }
        _ => had.rows,
    };
    if wanted.rows < least_rows {
        return refuse(
            format!(
                "it is for {least_rows} rows or more, and `-n {}` would lose some",
                wanted.rows
            ),
            &format!("ask for at least {least_rows}, or choose another name with `-d`"),
        );
    }
    Ok(Course::Replace)
}

/// Whether a row number stands for the same row under both.
pub(crate) fn same_values(a: &Recipe, b: &Recipe) -> bool {
    (a.seed, a.date, &a.job) == (b.seed, b.date, &b.job)
}

/// How `new` differs from `old`, apart from the shard.
pub(crate) fn changes(old: &Recipe, new: &Recipe) -> Vec<String> {
    let mut changes = job_changes(&old.job, &new.job);
    let mut compare = |what: &str, old: String, new: String| {
        if old != new {
            changes.push(format!("{what} changed from {old} to {new}"));
        }
    };
    compare("the seed", old.seed.to_string(), new.seed.to_string());
    compare("`--date`", old.date.to_string(), new.date.to_string());
    compare("`-n`", old.rows.to_string(), new.rows.to_string());
    compare(
        "`buffer_size`",
        old.buffer_size.to_string(),
        new.buffer_size.to_string(),
    );
    changes
}

fn job_changes(old: &JobIdentity, new: &JobIdentity) -> Vec<String> {
    let mut changes = Vec::new();
    if old.seed_fingerprint != new.seed_fingerprint {
        changes.push("the seed data changed".into());
    }
    let (before, after) = (&old.column_fingerprints, &new.column_fingerprints);
    for (name, fingerprint) in after {
        match before.get(name) {
            None => changes.push(format!("`{name}` was added")),
            Some(earlier) if earlier != fingerprint => changes.push(format!("`{name}` changed")),
            Some(_) => {}
        }
    }
    let removed = before.keys().filter(|name| !after.contains_key(*name));
    changes.extend(removed.map(|name| format!("`{name}` was removed")));
    if changes.is_empty() && old != new {
        changes.push("the job changed".into());
    }
    changes
}

/// Which of the journal's answers a run of `new` can use.
pub(crate) fn reusable_answers(
    census: &Census,
    old: &JobIdentity,
    new: &JobIdentity,
) -> Vec<String> {
    let (mut unchanged, mut changed) = (Vec::new(), Vec::new());
    for (name, fingerprint) in &new.column_fingerprints {
        if let Some(count) = census.answers.get(name) {
            let same = old.column_fingerprints.get(name) == Some(fingerprint);
            if same { &mut unchanged } else { &mut changed }.push(format!("{count} for `{name}`"));
        }
    }
    [
        ("reusing the journal's answers", unchanged),
        (
            "reusing answers only where the request is the same",
            changed,
        ),
    ]
    .into_iter()
    .filter(|(_, columns)| !columns.is_empty())
    .map(|(what, columns)| format!("{what}: {}", columns.join(", ")))
    .collect()
}
