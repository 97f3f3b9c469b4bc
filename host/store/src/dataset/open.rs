use serde_json::Value;

use super::Dataset;
use crate::claim::Claim;
use crate::error::{Result, StoreError};
use crate::groups::Groups;
use crate::journal::{self, Mode, Writer};
use crate::metadata::{Metadata, Recipe, Status};
use crate::resume::{self, Course};
use crate::spec::{check_rows, draw_seed, today};
use crate::{DatasetSpec, Shard, export, files, layout, replacement};

impl Dataset {
    /// Finds the dataset's folder, locks it, and takes up what is there as `spec.resume` allows.
    pub fn open(spec: DatasetSpec) -> Result<Self> {
        check_rows(spec.rows, spec.shard.map_or(1, Shard::count))?;
        let (claim, current) = Claim::take(&spec.artifact_path, &spec.name, spec.resume)?;
        let earlier = current.as_ref().map(|current| &current.recipe);
        let seed = match (spec.seed.or(earlier.map(|recipe| recipe.seed)), spec.shard) {
            (Some(seed), _) => seed,
            (None, None) => draw_seed(),
            (None, Some(_)) => {
                return Err(StoreError::new(
                    "a shard needs a seed",
                    "give every shard the same `--seed`",
                ));
            }
        };
        let recipe = Recipe {
            seed,
            date: spec
                .date
                .or(earlier.map(|recipe| recipe.date))
                .unwrap_or_else(today),
            rows: spec.rows,
            shard: spec.shard,
            buffer_size: spec.buffer_size,
            job: spec.job.clone(),
        };
        match current {
            None => Self::empty(claim, recipe, None, &spec.builder_config),
            Some(current) => Self::resume(claim, recipe, current, &spec),
        }
    }

    /// A dataset that takes nothing over from the one that it replaces, if there is one.
    pub(crate) fn empty(
        claim: Claim,
        recipe: Recipe,
        replaced: Option<&Metadata>,
        builder_config: &Value,
    ) -> Result<Self> {
        replacement::abandon(&claim.folder)?;
        let folder = match replaced {
            None => claim.folder.clone(),
            Some(_) => replacement::folder_for(&claim.folder),
        };
        let groups = Groups::new(folder, &recipe)?;
        let metadata = Metadata::new(&claim.name, recipe, replaced);
        lay_out(&groups, &metadata, builder_config)?;
        let writer = Writer::start(
            groups.folder.join(layout::JOURNAL),
            mode_for(&metadata.recipe),
            None,
        )?;
        Ok(Self {
            writer,
            groups,
            metadata,
            claim,
        })
    }

    fn resume(
        mut claim: Claim,
        recipe: Recipe,
        current: Metadata,
        spec: &DatasetSpec,
    ) -> Result<Self> {
        let home = claim.folder.clone();
        let pending = replacement::pending(&home, &current)?;
        let course = resume::choose(spec, &recipe, &home, &current, pending)?;
        let in_place = matches!(course, Course::InPlace);
        let is_new = matches!(course, Course::Replace);
        if !matches!(course, Course::Pending(_)) {
            replacement::abandon(&home)?;
        }
        let (folder, mut metadata) = match course {
            Course::InPlace => (home.clone(), current.clone()),
            Course::Pending(pending) => (replacement::folder_for(&home), *pending),
            Course::Replace => (
                replacement::folder_for(&home),
                Metadata::new(&claim.name, recipe, Some(&current)),
            ),
        };
        if !in_place {
            // That of a killed merge would otherwise outlive the one that this run adds to.
            files::remove_file(&folder.join(layout::JOURNAL_WAL))?;
            files::remove_file(&folder.join(layout::JOURNAL))?;
        }
        let mut groups = Groups::new(folder, &metadata.recipe)?;
        lay_out(&groups, &metadata, &spec.builder_config)?;
        let (old, new) = (&current.recipe, &metadata.recipe);
        if is_new && resume::same_values(old, new) {
            groups.inherit(&home, &old.grid())?;
        }
        let damaged = groups.survey()?;
        // The journal stays with the old dataset until the new one takes its place.
        let journal_path = home.join(layout::JOURNAL);
        let (database, census) = journal::examine(&journal_path, mode_for(new))?;

        let notices = &mut claim.notices;
        let (shown, seed) = (home.display(), new.seed);
        notices.push(if in_place {
            format!("resuming {shown} with its seed, {seed}")
        } else {
            let changes = resume::changes(old, new).join(", ");
            format!("rebuilding {shown} with its seed, {seed}: {changes}. It stays as it is until the new rows are all there")
        });
        let ((kept_groups, kept_rows), all_groups) = (groups.kept(), groups.grid.group_count());
        if kept_groups > 0 {
            notices.push(format!(
                "keeping {kept_groups} of {all_groups} batches, with {kept_rows} rows"
            ));
        }
        notices.extend(resume::reusable_answers(&census, &old.job, &new.job));
        notices.extend(census.damage);
        notices.extend(
            damaged
                .iter()
                .map(|path| format!("{path} is missing or damaged, and will be written again")),
        );
        if kept_groups < all_groups || !in_place {
            let exports = export::existing(&home, &current.dataset_name);
            notices.extend(exports.map(|path| {
                format!(
                    "{} will be out of date and removed; `-f` writes it anew",
                    path.display()
                )
            }));
        }

        if kept_groups < all_groups && metadata.status != Status::Running {
            (metadata.status, metadata.stop_reason) = (Status::Running, None);
            metadata.write(&groups.folder)?;
        }
        let writer = Writer::start(journal_path, mode_for(&metadata.recipe), database)?;
        Ok(Self {
            writer,
            groups,
            metadata,
            claim,
        })
    }
}

/// `metadata.json` comes first: it makes the folder a dataset, and holds the seed.
fn lay_out(groups: &Groups, metadata: &Metadata, builder_config: &Value) -> Result<()> {
    files::create_folder(&groups.folder.join(layout::PARTIAL))?;
    metadata.write(&groups.folder)?;
    files::write_json(&groups.folder, layout::BUILDER_CONFIG, builder_config)?;
    groups.create_folders()
}

fn mode_for(recipe: &Recipe) -> Mode {
    recipe.shard.map_or(Mode::Local, |_| Mode::Network)
}
