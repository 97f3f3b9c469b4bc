//! Links a job's generators into a graph with a fixed output schema.

mod draft;
mod export;
mod flow;
mod identity;
mod layout;
mod modes;
mod order;
mod secrets;
mod shape;
mod skip;
mod step_drafts;
mod step_generators;
mod transform;

use std::collections::{BTreeSet, HashSet};
use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;
use warpline_config::{ModelConfig, ProviderConfig, RunConfig};
use warpline_core::{
    ColumnScope, ColumnType, Destination, Generator, Granularity, JobContext, PathStep, Problem,
    ResolvedInput, RunInfo, StoredColumn,
};

use crate::column::ColumnPlace;
use crate::providers::Providers;
use crate::{Job, JobError, Judge, Profiler, SeedRecords};
use draft::{Draft, SEED_TYPE};
use flow::Flow;
pub use flow::{Level, PlanStep, Role};
use identity::Identity;
use layout::{Layout, Source};
pub use modes::Repeats;
use skip::Skipping;
use warpline_config::Document;
use warpline_config::Faults;

/// Turns one entry of a job's `plugins` into the column type that it adds.
pub type LoadPlugin<'a> =
    &'a dyn Fn(&Value, &JobContext<'_>) -> Result<Arc<dyn ColumnType>, Problem>;

/// A job that is checked and ready to run.
pub struct Plan {
    /// Each after those that it depends on.
    pub nodes: Vec<PlanNode>,
    /// The seed's, then the job's in the file's order, each with its side columns, then the
    /// processors'. A position here is an index in a [`RowTable`](warpline_core::RowTable).
    pub columns: Vec<StoredColumn>,
    /// Step 0, the job's steps, and then the processors.
    pub steps: Vec<PlanStep>,
    pub levels: Vec<Level>,
    pub seed_records: Option<SeedRecords>,
    pub profilers: Vec<Profiler>,
    /// The columns that the profilers report on.
    pub judges: Vec<Judge>,
    /// Those in use, by a column or a profiler.
    pub models: Vec<ModelConfig>,
    /// Those in use.
    pub providers: Vec<ProviderConfig>,
    pub run_config: RunConfig,
    /// The job as a file that runs again, less its secrets.
    pub builder_config: Value,
    /// `sha256:HEX`. It covers plugins' code, and neither concurrency nor timeouts.
    pub config_hash: String,
    /// Of the seed's content, which no other hash covers.
    pub seed_fingerprint: Option<String>,
    pub warnings: Vec<String>,
    document: Arc<Document>,
    all_providers: Arc<Providers>,
}

/// One generator: a column with its side columns, the seed, a processor, or part of a step.
#[derive(Clone)]
pub struct PlanNode {
    pub name: String,
    pub column_type: String,
    pub generator: Arc<dyn Generator>,
    /// Where its outputs start in [`Plan::columns`].
    pub first_column: usize,
    /// Each column that it reads, by name.
    pub inputs: Vec<(String, ResolvedInput)>,
    /// The nodes that must end before it starts, in any level, as ascending positions in [`Plan::nodes`].
    pub depends_on: Vec<usize>,
    /// Those of them whose columns it reads.
    pub reads: Vec<usize>,
    pub role: Role,
    /// A position in [`Plan::steps`].
    pub step: usize,
    /// Of the rows for which it makes cells, as a position in [`Plan::levels`].
    pub level: usize,
    /// Of its configuration, its models and everything upstream.
    pub fingerprint: String,
    /// What a cell's result depends on, besides the values that it reads.
    own_fingerprint: String,
    origin: Origin,
}

impl PlanNode {
    /// What its cells share in a run.
    pub fn scope(&self, run: Arc<RunInfo>) -> ColumnScope {
        ColumnScope::new(&self.name, run, self.inputs.clone()).configured_as(&self.own_fingerprint)
    }

    /// Whether its cells are made together, and may depend on each other.
    pub fn takes_row_group(&self) -> bool {
        self.generator.description().granularity == Granularity::RowGroup
    }
}

/// The part of the job file that made a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Origin {
    Seed,
    Column(ColumnPlace),
    /// By its number.
    Step(usize),
    Processor(usize),
}

impl Origin {
    fn locate(self, job: &Document, problem: Problem) -> JobError {
        job.locate(match self {
            Self::Seed => problem.at("seed_config"),
            Self::Column(ColumnPlace { step: 0, index, .. }) => problem.at(index).at("columns"),
            Self::Column(ColumnPlace { step, index, .. }) => {
                problem.at(index).at("columns").at(step - 1).at("steps")
            }
            Self::Step(step) => problem.at(step - 1).at("steps"),
            Self::Processor(index) => problem.at(index).at("processors"),
        })
    }
}

type Inputs = IndexMap<String, Source>;

impl Plan {
    /// All the user's providers, in use or not.
    pub fn all_providers(&self) -> &[ProviderConfig] {
        &self.all_providers.configs
    }

    /// Refuses a cap on the cost of a run whose cost is not known.
    pub fn check_priced(&self) -> Result<(), JobError> {
        let Some(model) = self.models.iter().find(|model| model.price.is_none()) else {
            return Ok(());
        };
        let (alias, name) = (&model.alias, &model.model);
        let problem = Problem::new(format!("the model `{alias}` has no price")).fix(format!(
            "give it `price: {{input: DOLLARS, output: DOLLARS}}` for a million tokens, with 0 if it is \
             free, or give `--prices` a table that lists `{name}`"
        ));
        Err(JobError::new("`--max-cost`", problem))
    }
}

impl Job {
    /// Builds every column, with the built-in types, those in `extra` and the job's plugins. It
    /// blocks, since it reads the seed, and sends no request to a model. It refuses a job that
    /// [needs consent](Job::needs_consent).
    pub fn plan(
        &self,
        extra: &[Arc<dyn ColumnType>],
        load_plugin: LoadPlugin<'_>,
    ) -> Result<Plan, JobError> {
        self.check_consent()?;
        let mut faults = Faults::default();
        let mut warnings = Vec::new();
        let mut flow = Flow::new(self, &mut faults);
        faults.check()?;
        let drafts = draft::build_all(self, extra, load_plugin, &mut faults, &mut warnings);
        let mut drafts = step_drafts::insert(self, &flow, drafts, &mut faults);
        let mut layout = Layout::new(self, &drafts, &mut faults);
        let mut inputs: Vec<Inputs> = drafts
            .iter()
            .enumerate()
            .map(|(index, draft)| {
                self.resolve_inputs((index, draft), &drafts, &flow, &layout, &mut faults)
            })
            .collect();
        self.add_ancestors(&mut inputs, &drafts, &flow);
        layout.drop_columns(self, &mut faults, &mut warnings);
        layout.give_way_to_whole_row();
        flow.place_columns(self, &drafts, &mut layout);
        export::add_all(
            self,
            &flow,
            &mut drafts,
            &mut inputs,
            &mut layout,
            &mut faults,
        );
        self.check_profilers(&mut faults);
        let (models, providers) = self.models_in_use(&drafts, &mut faults);
        let order = faults
            .keep(self.order(&drafts, &inputs, &flow))
            .unwrap_or_default();
        faults.check()?;
        self.check_something_is_kept(&layout)?;

        let identity = Identity::new(self, &models);
        let seed = drafts.iter().find(|draft| draft.origin == Origin::Seed);
        let seed_fingerprint = seed.and_then(|seed| seed.content_fingerprint.clone());
        let seed_records = seed.and_then(|seed| seed.seed_records);
        let nodes = self.link(
            drafts,
            &inputs,
            &order,
            &flow,
            &layout,
            |draft, upstream| identity.node_fingerprint(draft, &models, &providers, upstream),
        );
        Ok(Plan {
            config_hash: Identity::config_hash(&nodes, &layout.columns),
            nodes,
            profilers: self.profilers.clone(),
            judges: self.profiled_judges(&layout.columns, &mut warnings),
            columns: layout.columns,
            steps: flow.steps,
            levels: flow.levels,
            seed_records,
            models: self.with_table_prices(models, &providers),
            providers,
            run_config: self.run_config.clone(),
            builder_config: identity.into_builder_config(self),
            seed_fingerprint,
            warnings,
            document: self.document.clone(),
            all_providers: self.providers.clone(),
        })
    }

    fn resolve_inputs(
        &self,
        (index, draft): (usize, &Draft),
        drafts: &[Draft],
        flow: &Flow,
        layout: &Layout,
        faults: &mut Faults,
    ) -> Inputs {
        let mut inputs = Inputs::new();
        let description = draft.description();
        for input in description.inputs {
            if faults.is_full() {
                break;
            }
            let source = layout.find(&input.column).and_then(|source| {
                let source = source.map(|source| layout.as_seen_by(index, source));
                let in_scope = |source: &Source| {
                    flow.check_scope(self, draft, &input.column, &drafts[source.draft])
                };
                source.iter().try_for_each(in_scope).map(|()| source)
            });
            // An item reads the list that its `expand` has read, and so has the same fault.
            if source.is_err() && draft.role == Role::Item {
                continue;
            }
            let source = source.map_err(|problem| {
                draft.origin.locate(
                    &self.document,
                    Problem {
                        path: input.named_at,
                        ..problem
                    },
                )
            });
            inputs.extend(
                faults
                    .keep(source)
                    .flatten()
                    .map(|source| (input.column, source)),
            );
        }
        let mut problems = Vec::new();
        for field in &description.fields {
            let checked = inputs.get(&field.column).map(|source| {
                flow.check_collected(field, *source, drafts, layout)?;
                field.check(&layout.columns[source.column].field.data_type)
            });
            if let Some(Err(problem)) = checked
                && !faults.is_full()
                && !problems.contains(&problem)
            {
                faults.add(draft.origin.locate(&self.document, problem.clone()));
                problems.push(problem);
            }
        }
        inputs
    }

    /// Gives each column that asks for them the inputs of its inputs, as far as its rows have them.
    fn add_ancestors(&self, inputs: &mut [Inputs], drafts: &[Draft], flow: &Flow) {
        for (index, draft) in drafts.iter().enumerate() {
            if !draft.generator.description().reads_ancestors {
                continue;
            }
            let mut seen = HashSet::from([index]);
            let mut unseen = Vec::from_iter(inputs[index].values().map(|source| source.draft));
            while let Some(maker) = unseen.pop() {
                // A column that reads all others would make them all ancestors.
                if !seen.insert(maker) || drafts[maker].replaces_columns() {
                    continue;
                }
                for (name, source) in inputs[maker].clone() {
                    unseen.push(source.draft);
                    let made_by = &drafts[source.draft];
                    if made_by.shows(&name) && flow.check_scope(self, draft, &name, made_by).is_ok()
                    {
                        inputs[index].entry(name).or_insert(source);
                    }
                }
            }
        }
    }

    fn order(
        &self,
        drafts: &[Draft],
        inputs: &[Inputs],
        flow: &Flow,
    ) -> Result<Vec<usize>, JobError> {
        let mut dependencies = flow.gates(drafts);
        for (dependencies, inputs) in dependencies.iter_mut().zip(inputs) {
            dependencies.extend(inputs.values().map(|source| source.draft));
        }
        order::sort(&dependencies).map_err(|cycle| {
            let (first, next) = (cycle[0], cycle[1 % cycle.len()]);
            let names: Vec<_> = cycle
                .iter()
                .chain([&first])
                .map(|&draft| format!("`{}`", drafts[draft].name))
                .collect();
            let leads_on = |column: &str| {
                inputs[first]
                    .get(column)
                    .is_some_and(|source| source.draft == next)
            };
            let reference = drafts[first]
                .description()
                .inputs
                .into_iter()
                .find(|input| leads_on(&input.column));
            let problem = Problem {
                path: reference.map(|input| input.named_at).unwrap_or_default(),
                ..Problem::new(format!(
                    "the columns form a cycle: {}",
                    names.join(" reads ")
                ))
                .fix("remove one of these references")
            };
            drafts[first].origin.locate(&self.document, problem)
        })
    }

    fn models_in_use(
        &self,
        drafts: &[Draft],
        faults: &mut Faults,
    ) -> (Vec<ModelConfig>, Vec<ProviderConfig>) {
        let aliases: HashSet<_> = drafts
            .iter()
            .flat_map(|draft| &draft.generator.description().model_aliases)
            .chain(self.profilers.iter().map(|it| &it.model_alias))
            .collect();
        let mut models = Vec::new();
        let mut providers = BTreeSet::new();
        for (index, model) in self.models.configs.iter().enumerate() {
            if aliases.contains(&model.alias) {
                let locate = |problem: Problem| {
                    self.models
                        .document
                        .locate(problem.at(index).at("model_configs"))
                };
                providers.extend(faults.keep(self.providers.find(&model.provider).map_err(locate)));
                models.push(model.clone());
            }
        }
        for &provider in &providers {
            faults.keep(self.providers.check_ready(provider));
        }
        (
            models,
            providers
                .into_iter()
                .map(|index| self.providers.configs[index].clone())
                .collect(),
        )
    }

    fn with_table_prices(
        &self,
        mut models: Vec<ModelConfig>,
        providers: &[ProviderConfig],
    ) -> Vec<ModelConfig> {
        for model in models.iter_mut().filter(|model| model.price.is_none()) {
            let provider = providers.iter().find(|it| it.name == model.provider);
            model.price = (self.prices.as_ref().zip(provider))
                .and_then(|(table, provider)| table.find(model, provider));
        }
        models
    }

    fn check_something_is_kept(&self, layout: &Layout) -> Result<(), JobError> {
        // A job that generates nothing is there for what its steps and processors make of the seed.
        let only_reshapes = (!self.processors.is_empty() || !self.steps.is_empty())
            && self.specs.iter().all(|spec| spec.column_type == SEED_TYPE);
        let is_kept = |column: &StoredColumn| {
            column.destination == Destination::Dataset
                && (only_reshapes || column.column_type != SEED_TYPE)
        };
        if layout.columns.iter().any(is_kept) {
            return Ok(());
        }
        let problem = Problem::new(match only_reshapes {
            true => "every column of the seed is dropped",
            false => "every generated column is dropped",
        })
        .fix("keep at least one");
        Err(self.document.locate(problem.at("columns")))
    }

    fn link(
        &self,
        drafts: Vec<Draft>,
        inputs: &[Inputs],
        order: &[usize],
        flow: &Flow,
        layout: &Layout,
        fingerprint: impl Fn(&Draft, &[&str]) -> String,
    ) -> Vec<PlanNode> {
        let mut node_of = vec![0; order.len()];
        order
            .iter()
            .enumerate()
            .for_each(|(node, &draft)| node_of[draft] = node);
        let gates = flow.gates(&drafts);
        let seed = drafts.iter().find(|draft| draft.origin == Origin::Seed);
        let seed_content = seed
            .and_then(|seed| seed.content_fingerprint.clone())
            .unwrap_or_default();
        let mut drafts: Vec<_> = drafts.into_iter().enumerate().collect();
        drafts.sort_by_key(|(index, _)| node_of[*index]);

        let mut can_skip = vec![false; order.len()];
        let mut nodes: Vec<PlanNode> = Vec::new();
        for (index, draft) in drafts {
            let inputs = &inputs[index];
            let reads: BTreeSet<usize> = inputs
                .values()
                .map(|source| node_of[source.draft])
                .collect();
            let mut depends_on = reads.clone();
            depends_on.extend(gates[index].iter().map(|&gate| node_of[gate]));
            let mut upstream: Vec<&str> = reads
                .iter()
                .map(|&node| nodes[node].fingerprint.as_str())
                .collect();
            upstream.sort_unstable();
            // A cell that sees its neighbours is stale after any edit that may have changed one.
            let own_fingerprint = match draft.generator.description().granularity {
                Granularity::RowGroup => {
                    fingerprint(&draft, &[&upstream[..], &[&seed_content]].concat())
                }
                _ => fingerprint(&draft, &[]),
            };
            let fingerprint = fingerprint(&draft, &upstream);

            let propagates = matches!(draft.origin, Origin::Column(column) if self.columns[column.position].propagate_skip);
            let read = draft
                .generator
                .description()
                .inputs
                .iter()
                .map(|input| &input.column);
            let follows: Vec<String> = read
                .filter(|column| propagates && can_skip[inputs[*column].draft])
                .cloned()
                .collect();
            can_skip[index] = draft.skip.is_some() || !follows.is_empty();
            nodes.push(PlanNode {
                role: draft.role,
                step: flow.step_of(draft.origin),
                level: flow.level_of(&draft),
                reads: reads.into_iter().collect(),
                name: draft.name,
                column_type: draft.column_type,
                generator: if can_skip[index] {
                    Arc::new(Skipping::new(
                        draft.generator,
                        draft.skip,
                        follows,
                        propagates,
                    ))
                } else {
                    draft.generator
                },
                first_column: layout.first_columns[index],
                inputs: inputs
                    .iter()
                    .map(|(name, source)| (name.clone(), layout.resolve(*source)))
                    .collect(),
                depends_on: depends_on.into_iter().collect(),
                fingerprint,
                own_fingerprint,
                origin: draft.origin,
            });
        }
        nodes
    }
}

impl Plan {
    /// Places a problem whose path starts at the keys of the node at position `node`.
    pub fn locate_column_problem(&self, node: usize, problem: Problem) -> JobError {
        self.nodes[node].origin.locate(&self.document, problem)
    }

    /// Places a problem whose path starts at [`Plan::providers`].
    pub fn locate_provider_problem(&self, mut problem: Problem) -> JobError {
        if let Some(&PathStep::Index(index)) = problem.path.first()
            && let Some(Ok(in_file)) = self
                .providers
                .get(index)
                .map(|provider| self.all_providers.find(&provider.name))
        {
            problem.path.remove(0);
            return self.all_providers.locate(in_file, problem);
        }
        self.document.locate(problem)
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("columns", &self.columns)
            .field("config_hash", &self.config_hash)
            .finish_non_exhaustive()
    }
}
