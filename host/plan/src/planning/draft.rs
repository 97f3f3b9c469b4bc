//! Builds each generator of a job alone, before they are linked.

use std::sync::Arc;

use serde_json::{Value, json};
use warpline_core::{
    ColumnSpec, ColumnType, Description, Generator, JobContext, Output, PathStep, Problem, ToolSet,
};

use super::skip::SkipRule;
use super::transform::Transform;
use super::{LoadPlugin, Origin, Role};
use crate::column::{Column, ColumnPlace, misspelt_common_key};
use crate::processor::Processor;
use crate::{Job, SeedRecords};
use warpline_config::{Faults, ProblemKind};

pub(super) const SEED_TYPE: &str = "seed-dataset";
pub(super) const SAMPLER_TYPE: &str = "sampler";

pub(super) struct Draft {
    pub(super) origin: Origin,
    pub(super) name: String,
    pub(super) column_type: String,
    pub(super) generator: Arc<dyn Generator>,
    pub(super) skip: Option<SkipRule>,
    /// Of what the job file only points to: a plugin's code, or the seed's content.
    pub(super) content_fingerprint: Option<String>,
    pub(super) role: Role,
    pub(super) seed_records: Option<SeedRecords>,
}

impl Draft {
    pub(super) fn new(
        origin: Origin,
        name: impl Into<String>,
        column_type: impl Into<String>,
        generator: Arc<dyn Generator>,
    ) -> Self {
        Self {
            origin,
            name: name.into(),
            column_type: column_type.into(),
            generator,
            skip: None,
            content_fingerprint: None,
            role: Role::Column,
            seed_records: None,
        }
    }

    /// The names of the columns that it writes for users to see.
    fn shown(&self) -> impl Iterator<Item = &String> {
        let outputs = self.generator.description().outputs.iter();
        (outputs.filter(|output| !matches!(output, Output::Internal(_))))
            .map(|output| &output.field().name)
    }

    pub(super) fn shows(&self, column: &str) -> bool {
        self.shown().any(|name| name == column)
    }

    pub(super) fn replaces_columns(&self) -> bool {
        let mut outputs = self.generator.description().outputs.iter();
        outputs.any(|output| matches!(output, Output::Replacement(_)))
    }

    /// The generator's own, with what its `skip` reads.
    pub(super) fn description(&self) -> Description {
        let mut description = self.generator.description().clone();
        self.skip
            .iter()
            .for_each(|skip| skip.declare(&mut description));
        description
    }
}

/// The seed, the columns in the file's order, then the transforms. What cannot be built is left out.
pub(super) fn build_all(
    job: &Job,
    extra: &[Arc<dyn ColumnType>],
    load_plugin: LoadPlugin<'_>,
    faults: &mut Faults,
    warnings: &mut Vec<String>,
) -> Vec<Draft> {
    let types = Types::gather(job, extra, load_plugin, faults);
    let mut drafts = Vec::new();
    // Gives the names of the columns that the draft writes.
    let mut add = |origin: Origin, built: Result<Option<Draft>, Problem>, faults: &mut Faults| {
        let built = built.map_err(|problem| origin.locate(&job.document, problem));
        let draft = faults.keep(built).flatten();
        let new = draft.iter().filter(|draft| !draft.replaces_columns());
        let names = Vec::from_iter(new.flat_map(Draft::shown).cloned());
        drafts.extend(draft);
        names
    };
    let mut outputs = add(Origin::Seed, open_seed(job, warnings), faults);
    for ((column, spec), &place) in job.columns.iter().zip(&job.specs).zip(&job.places) {
        if !faults.is_full() && spec.column_type != SEED_TYPE {
            let built = types.build(place, column, spec, &outputs, job);
            outputs.extend(add(Origin::Column(place), built, faults));
        }
    }
    for (index, processor) in job.processors.iter().enumerate() {
        if let Processor::SchemaTransform(processor) = processor {
            let draft = Transform::new(&processor.template).map(|transform| {
                Draft::new(
                    Origin::Processor(index),
                    format!("processor {}", processor.name),
                    "schema_transform",
                    Arc::new(transform),
                )
            });
            add(Origin::Processor(index), draft.map(Some), faults);
        }
    }
    drafts
}

fn open_seed(job: &Job, warnings: &mut Vec<String>) -> Result<Option<Draft>, Problem> {
    let mut config = job.section("seed_config").clone();
    if config.is_null() {
        return Ok(None);
    }
    if let (Some(file), Some(source)) = (&job.seed_file, config.get_mut("source")) {
        *source = json!({"seed_type": "local", "path": file.to_string_lossy()});
    }
    let exports = job.processors.iter().any(Processor::is_export);
    let seed = job.catalog.open_seed(&config, &job.folder, exports)?;
    warnings.extend(seed.warnings);
    Ok(Some(Draft {
        content_fingerprint: Some(seed.fingerprint),
        seed_records: Some(seed.records),
        ..Draft::new(Origin::Seed, SEED_TYPE, SEED_TYPE, seed.generator)
    }))
}

struct Types {
    known: Vec<Arc<dyn ColumnType>>,
    /// `None` if they have a fault, which is reported already.
    tool_sets: Option<Vec<Arc<dyn ToolSet>>>,
    /// Some could not be set up, so a column's type may exist though it is not known.
    incomplete: bool,
}

impl Types {
    fn gather(
        job: &Job,
        extra: &[Arc<dyn ColumnType>],
        load_plugin: LoadPlugin<'_>,
        faults: &mut Faults,
    ) -> Self {
        let samplers = job.catalog.samplers(&job.specs, job.section("constraints"));
        let samplers =
            faults.keep(samplers.map_err(|problem| job.document.locate(problem.at("constraints"))));
        let tool_sets = faults.keep(job.tool_sets());
        let mut incomplete = samplers.is_none();
        let mut known: Vec<Arc<dyn ColumnType>> = Vec::new();
        known.extend(samplers);
        known.extend(job.catalog.generators());
        known.extend_from_slice(extra);
        known.extend(job.program_type.clone());
        job.document.items("plugins", faults, |entry| {
            let loaded = check_no_key_is_granted(entry, job)
                .and_then(|()| load_plugin(entry, &job.context()));
            let plugin = loaded.inspect_err(|_| incomplete = true)?;
            let name = plugin.name();
            if name == SEED_TYPE
                || known
                    .iter()
                    .any(|other| other.name().eq_ignore_ascii_case(name))
            {
                return Err(Problem::new(format!(
                    "it adds the column type `{name}`, which exists already"
                ))
                .fix("list the plugin once, or give its column type another name"));
            }
            known.push(plugin);
            Ok(())
        });
        Self {
            known,
            tool_sets,
            incomplete,
        }
    }

    fn build(
        &self,
        place: ColumnPlace,
        column: &Column,
        spec: &ColumnSpec,
        earlier_outputs: &[String],
        job: &Job,
    ) -> Result<Option<Draft>, Problem> {
        let Some(column_type) = self
            .known
            .iter()
            .find(|known| known.name().eq_ignore_ascii_case(&spec.column_type))
        else {
            return if self.incomplete {
                Ok(None)
            } else {
                Err(self.unknown(&spec.column_type).at("column_type"))
            };
        };
        let Some(tool_sets) = &self.tool_sets else {
            return Ok(None);
        };
        let context = JobContext {
            tool_sets,
            earlier_outputs,
            ..job.context()
        };
        let generator = column_type
            .build(spec, &context)
            .map_err(suggest_common_key)?;
        let description = generator.description();
        for alias in &description.model_aliases {
            job.context().model(alias, None)?;
        }
        let Some(output) = description.outputs.first() else {
            return Err(Problem::new("its type writes no column").at("column_type"));
        };
        let skip = match &column.skip {
            Some(_) if spec.column_type == SAMPLER_TYPE => {
                let problem = Problem::new("a sampler cannot be skipped");
                return Err(problem
                    .fix("use `conditional_params`, or skip the columns that read it")
                    .at("skip"));
            }
            Some(skip) => Some(SkipRule::new(skip, &output.field().data_type)?),
            None => None,
        };
        Ok(Some(Draft {
            skip,
            content_fingerprint: column_type.fingerprint(),
            ..Draft::new(
                Origin::Column(place),
                &spec.name,
                &spec.column_type,
                generator,
            )
        }))
    }

    fn unknown(&self, name: &str) -> Problem {
        match name {
            "custom" | "python" => Problem::new(format!("`{name}` columns call a Python function, which a job file does not hold"))
                .fix("run the Python script that defines it with `warpline run`, or make the function a plugin with `warpline plugin new`"),
            _ => {
                let mut problem = Problem::unknown(
                    "column type",
                    name,
                    self.known.iter().map(|known| known.name()),
                );
                problem.fix = problem.fix.map(|fix| {
                    format!("{fix} (a plugin's type needs the plugin listed under `plugins`)")
                });
                problem
            }
        }
    }
}

fn check_no_key_is_granted(plugin: &Value, job: &Job) -> Result<(), Problem> {
    let is_key = |name: &Value| name.as_str().is_some_and(|name| job.is_key_variable(name));
    match plugin["grants"]["env"]
        .as_array()
        .and_then(|names| names.iter().position(is_key))
    {
        Some(index) => Err(Problem::new(
            "this variable holds a provider's API key, which no plugin may see",
        )
        .fix("remove it; a plugin calls models by their aliases")
        .at(index)
        .at("env")
        .at("grants")),
        None => Ok(()),
    }
}

fn suggest_common_key(problem: Problem) -> Problem {
    match problem.path.as_slice() {
        [PathStep::Key(key)] if problem.kind == ProblemKind::UnknownKey => {
            misspelt_common_key(key).unwrap_or(problem)
        }
        _ => problem,
    }
}
