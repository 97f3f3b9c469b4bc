use serde_json::Value;

use super::Dataset;
use crate::claim::{Claim, Found};
use crate::journal::Intake;
use crate::metadata::{Metadata, RULES_VERSION, Recipe, Status};
use crate::resume::{self, Course};
use crate::row_groups::RowGroups;
use crate::spec::{check_rows, draw_seed, today};
use crate::{
    DatasetSpec, Shard, earlier_rows, export, files, layout, neighbours, owned, replacement,
};
use warpline_core::storage::{Result, StoreError};
use warpline_journal::{Edit, Mode, Writer};

impl Dataset {
    /// Finds the dataset's folder, locks it, and takes up what is there as `spec.resume` allows.
    pub fn open(spec: DatasetSpec) -> Result<Self> {
        check_rows(spec.rows, spec.shard.map_or(1, Shard::count))?;
        if spec.job.has_steps() {
            layout::check_name_beside_steps(&spec.name)?;
        }
        let (claim, found) = Claim::take(&spec.artifact_path, &spec.name, spec.resume)?;
        let earlier = found.provenance();
        let seed = match (spec.seed.or(earlier.map(|earlier| earlier.seed)), &found) {
            (Some(seed), _) => seed,
            (None, Found::Journal(_)) => {
                return Err(StoreError::new(
                    format!(
                        "cannot resume {}: its {} is lost, and its journal does not record the seed",
                        claim.folder.display(),
                        layout::METADATA
                    ),
                    "give the `--seed` that the first run printed, and that run's day as `--date`",
                ));
            }
            (None, _) if spec.shard.is_some() => {
                return Err(StoreError::new(
                    "a shard needs a seed",
                    "give every shard the same `--seed`",
                ));
            }
            (None, _) => draw_seed(),
        };
        let recipe = Recipe {
            rules_version: RULES_VERSION,
            seed,
            date: spec
                .date
                .or(earlier.map(|earlier| earlier.date))
                .unwrap_or_else(today),
            rows: spec.rows,
            shard: spec.shard,
            buffer_size: spec.buffer_size,
            job: spec.job.clone(),
        };
        match found.into_metadata(&claim.name, &recipe) {
            Some(current) => Self::resume(claim, recipe, current, &spec),
            None => {
                let mut metadata = Metadata::new(&claim.name, recipe, None);
                metadata.take_settings(&spec);
                Self::empty(claim, metadata, None, &spec.builder_config)
            }
        }
    }

    /// A dataset that takes nothing over from the one that it replaces, if there is one.
    pub(crate) fn empty(
        mut claim: Claim,
        metadata: Metadata,
        replaced: Option<Metadata>,
        builder_config: &Value,
    ) -> Result<Self> {
        replacement::abandon(&claim.folder, &mut claim.notices)?;
        let folder = match replaced {
            None => claim.folder.clone(),
            Some(_) => replacement::folder_for(&claim.folder),
        };
        let groups = RowGroups::new(folder, &metadata.recipe)?;
        lay_out(&groups, &metadata, builder_config)?;
        let journal = Intake::open(&groups.folder, &metadata.recipe, builder_config)?;
        Ok(Self {
            writer: Writer::start(journal.file)?,
            open: Default::default(),
            stashes: Default::default(),
            groups,
            metadata,
            replaced,
            is_unedited: false,
            has_replacements: false,
            is_resumed: false,
            claim,
        })
    }

    fn resume(
        mut claim: Claim,
        recipe: Recipe,
        current: Metadata,
        spec: &DatasetSpec,
    ) -> Result<Self> {
        let (home, next) = (claim.folder.clone(), replacement::folder_for(&claim.folder));
        let pending = replacement::pending(&home, &current, &mut claim.notices)?;
        let course = resume::choose(spec, &recipe, &home, &current, pending)?;
        claim.notices.push(course.notice(&home, &current, &recipe));

        owned::restore_unprocessed(&home)?;

        // The journal stays with the old dataset until the new one takes its place. It comes first,
        // since upgrading it needs the stored jobs as they are.
        let mut journal = Intake::open(&home, &recipe, &spec.builder_config)?;
        let edit = Edit {
            from_job: resume::values_hash(&current.recipe),
            to_job: resume::values_hash(&recipe),
        };
        if !current.is_stand_in {
            journal.file.settle_moves(&edit)?;
        }
        // A merge that was killed, or lost too many rows, leaves its shards' answers in `next`.
        journal.add(&next, Mode::Local, None)?;
        replacement::remove_journal(&next)?;
        neighbours::take_over_answers(&home, &current.recipe, &recipe, &mut journal)?;

        if !matches!(course, Course::Pending(_)) {
            replacement::abandon(&home, &mut claim.notices)?;
        }
        let is_unedited = resume::same_values(&current.recipe, &recipe);
        let is_begun_now = matches!(course, Course::Replace);
        let (folder, mut metadata) = match course {
            Course::InPlace | Course::Leave => (home.clone(), current.clone()),
            Course::Pending(pending) => (next, *pending),
            Course::Replace => (
                next,
                Metadata::new(&claim.name, recipe.clone(), Some(&current)),
            ),
        };
        metadata.take_settings(spec);
        let in_place = folder == home;
        let mut groups = RowGroups::new(folder, &metadata.recipe)?;
        lay_out(&groups, &metadata, &spec.builder_config)?;
        if is_begun_now && is_unedited && !recipe.job.has_steps() {
            groups.inherit(&home, &current.recipe.grid())?;
        }
        let damaged = groups.survey(metadata.status == Status::Complete)?;
        let job = &spec.builder_config;
        let unedited = resume::unedited(&home, &current, &recipe, job);
        if unedited.is_none() && !in_place {
            // Another shard's rows are not run here, so nothing shows whether they still need their answers.
            let numbers = recipe.shard.map_or(0..u64::MAX, |_| recipe.grid().numbers);
            let awaits_answers = home.join(layout::OUTBOX).exists();
            journal.file.offer_answers(numbers, edit, awaits_answers)?;
        }
        let checked = unedited.map_or(Ok(false), |had| {
            earlier_rows::check_before_run(&home, [had, &recipe], job, &groups, &journal)
        });
        if checked.is_err() && is_begun_now {
            replacement::abandon(&home, &mut claim.notices)?;
        }
        let has_replacements =
            checked.inspect_err(|_| files::remove_if_empty(&home.join(layout::PARTIAL)))?;

        let notices = &mut claim.notices;
        let ((kept_groups, kept_rows), all_groups) = (groups.kept(), groups.grid.group_count());
        if kept_groups > 0 {
            notices.push(format!(
                "keeping {kept_groups} of {all_groups} batch files, with {kept_rows} rows"
            ));
        }
        notices.extend(resume::reusable_answers(
            &journal.answers,
            &current.recipe.job,
            &metadata.recipe.job,
        ));
        notices.extend(journal.damage.take());
        for path in damaged {
            notices.push(format!(
                "{path} is missing or damaged, and will be written again"
            ));
            if groups.folder.join(&path).exists() {
                owned::set_aside(&groups.folder, path.as_ref(), notices)?;
            }
        }
        if kept_groups < all_groups || !in_place {
            let exports = export::existing(&home, &current.dataset_name);
            notices.extend(exports.map(|path| {
                format!(
                    "{} will be out of date, and removed unless you have changed it; `-f` writes it anew",
                    path.display()
                )
            }));
        }

        if kept_groups < all_groups && metadata.status != Status::Running {
            (metadata.status, metadata.stop_reason) = (Status::Running, None);
            metadata.write(&groups.folder)?;
        }
        Ok(Self {
            writer: Writer::start(journal.file)?,
            open: Default::default(),
            stashes: Default::default(),
            groups,
            metadata,
            replaced: (!in_place).then_some(current),
            is_unedited,
            has_replacements,
            is_resumed: true,
            claim,
        })
    }
}

/// `metadata.json` comes first: it makes the folder a dataset, and holds the seed.
fn lay_out(groups: &RowGroups, metadata: &Metadata, builder_config: &Value) -> Result<()> {
    files::create_folder(&groups.folder.join(layout::PARTIAL))?;
    metadata.write(&groups.folder)?;
    files::write_json(&groups.folder, layout::BUILDER_CONFIG, builder_config)?;
    groups.create_folders()
}
