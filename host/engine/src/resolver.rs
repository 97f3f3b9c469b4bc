//! The only bridge from what a generator says to what the scheduler sees.

use std::collections::BTreeSet;

use warpline_config::GenerationType;
use warpline_core::{Generator, Placement, Problem, SchedulingMetadata, SchedulingMetadataError};
use warpline_providers::RequestResourceResolver;
use warpline_task_admission::SchedulerResourceRequest;
use warpline_text::excerpt;

/// A declared weight may reach the job's largest cap, or this where the caps are smaller.
const LEAST_WEIGHT_CEILING: u32 = 8;
const LONGEST_QUOTE: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum GroupKind {
    Local,
    Model,
    CustomModel,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TaskGroupKey {
    pub(crate) kind: GroupKind,
    pub(crate) identity: Vec<String>,
}

impl TaskGroupKey {
    pub(crate) fn name(&self) -> String {
        format!("{}/{}", <&str>::from(self.kind), self.identity.join("/"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TaskGroupSpec {
    pub(crate) key: TaskGroupKey,
    pub(crate) weight: u32,
}

#[derive(Clone, Debug)]
pub(crate) struct ResolvedTaskScheduling {
    pub(crate) group: TaskGroupSpec,
    pub(crate) request: SchedulerResourceRequest,
    pub(crate) diagnostics: Vec<String>,
}

pub(crate) struct TaskSchedulingResolver<'a> {
    resources: &'a RequestResourceResolver,
    weight_ceiling: u32,
}

impl<'a> TaskSchedulingResolver<'a> {
    pub(crate) fn new(resources: &'a RequestResourceResolver) -> Self {
        let caps = resources
            .endpoints()
            .iter()
            .map(|endpoint| endpoint.static_cap);
        Self {
            resources,
            weight_ceiling: caps.fold(LEAST_WEIGHT_CEILING, u32::max),
        }
    }

    pub(crate) fn resolve(
        &self,
        generator: &dyn Generator,
    ) -> Result<ResolvedTaskScheduling, Problem> {
        let description = generator.description();
        let mut diagnostics = Vec::new();
        let metadata = stated_metadata(generator, &mut diagnostics)?.unwrap_or_else(|| {
            match description.model_aliases.as_slice() {
                [] => SchedulingMetadata::Local {
                    resource: "default".into(),
                    weight: 1,
                },
                aliases => SchedulingMetadata::Model {
                    aliases: aliases.to_vec(),
                },
            }
        });
        let group = match metadata {
            SchedulingMetadata::Local { resource, weight } => {
                self.declared(GroupKind::Local, vec![resource], weight, &mut diagnostics)?
            }
            SchedulingMetadata::CustomModel {
                namespace,
                resource,
                version,
                weight,
            } => self.declared(
                GroupKind::CustomModel,
                vec![namespace, resource, version],
                weight,
                &mut diagnostics,
            )?,
            SchedulingMetadata::Model { aliases } => match aliases
                .iter()
                .find(|alias| !description.model_aliases.contains(alias))
            {
                Some(alias) => {
                    return Err(invalid(format!(
                        "names `{}`, a model alias that the column does not declare",
                        quote(alias)
                    )));
                }
                None => self.of_models(&aliases, &mut diagnostics)?,
            },
        };

        // Resources follow what the column may call, whatever its metadata says.
        let mut request =
            SchedulerResourceRequest::default().with_sandbox_memory(generator.sandbox_memory());
        for (endpoint, _) in self.endpoints(&description.model_aliases)? {
            request = request.with_endpoint(endpoint);
        }
        if description.model_aliases.is_empty()
            && !description.calls_services
            && description.placement != Placement::Io
        {
            request = request.with_local();
        }
        Ok(ResolvedTaskScheduling {
            group,
            request,
            diagnostics,
        })
    }

    fn declared(
        &self,
        kind: GroupKind,
        identity: Vec<String>,
        weight: u32,
        diagnostics: &mut Vec<String>,
    ) -> Result<TaskGroupSpec, Problem> {
        if weight == 0 {
            return Err(invalid("has a weight of zero"));
        }
        if identity.iter().any(|part| part.trim().is_empty()) {
            return Err(invalid("has an empty name"));
        }
        if weight > self.weight_ceiling {
            diagnostics.push(format!(
                "its scheduling weight of {weight} counts as {}",
                self.weight_ceiling
            ));
        }
        let identity = identity.iter().map(|part| quote(part)).collect();
        Ok(TaskGroupSpec {
            key: TaskGroupKey { kind, identity },
            weight: weight.min(self.weight_ceiling),
        })
    }

    fn of_models(
        &self,
        aliases: &[String],
        diagnostics: &mut Vec<String>,
    ) -> Result<TaskGroupSpec, Problem> {
        let describe = |(index, generation_type): (usize, GenerationType)| {
            let endpoint = &self.resources.endpoints()[index];
            (
                vec![
                    endpoint.key.provider.to_string(),
                    endpoint.key.model.to_string(),
                    generation_type.to_string(),
                ],
                endpoint.static_cap,
            )
        };
        let mut models: Vec<_> = self.endpoints(aliases)?.into_iter().map(describe).collect();
        models.sort();
        let weight = models
            .iter()
            .map(|(_, cap)| *cap)
            .min()
            .ok_or_else(|| invalid("names no model alias"))?;
        let key = if let [(identity, _)] = models.as_slice() {
            TaskGroupKey {
                kind: GroupKind::Model,
                identity: identity.clone(),
            }
        } else {
            let names: Vec<_> = models
                .iter()
                .map(|(identity, _)| identity.join("/"))
                .collect();
            diagnostics.push(format!(
                "it calls several endpoints ({}), so it is scheduled as a custom model",
                names.join(", ")
            ));
            TaskGroupKey {
                kind: GroupKind::CustomModel,
                identity: vec!["warpline".into(), names.join("+"), "1".into()],
            }
        };
        Ok(TaskGroupSpec { key, weight })
    }

    fn endpoints(&self, aliases: &[String]) -> Result<BTreeSet<(usize, GenerationType)>, Problem> {
        let resolve = |alias: &String| {
            let known = self
                .resources
                .endpoints()
                .iter()
                .flat_map(|endpoint| &endpoint.aliases)
                .map(|cap| &cap.alias);
            let resolved = self
                .resources
                .resolve(alias)
                .ok_or_else(|| Problem::unknown("model alias", alias, known))?;
            Ok((resolved.endpoint, resolved.generation_type))
        };
        aliases.iter().map(resolve).collect()
    }
}

fn stated_metadata(
    generator: &dyn Generator,
    diagnostics: &mut Vec<String>,
) -> Result<Option<SchedulingMetadata>, Problem> {
    let answer = generator.scheduling_metadata();
    if answer != generator.scheduling_metadata() {
        return Err(invalid("differs between two calls"));
    }
    answer.or_else(
        |SchedulingMetadataError {
             code,
             message,
             diagnostics: details,
             fallback,
         }| {
            let parts = std::iter::once(format!("{message} ({code})")).chain(details);
            let account = excerpt(&parts.collect::<Vec<_>>().join("; "), 4 * LONGEST_QUOTE);
            let fallback =
                fallback.ok_or_else(|| invalid(format!("is not available: {account}")))?;
            diagnostics.push(format!("it uses fallback scheduling metadata: {account}"));
            Ok(Some(*fallback))
        },
    )
}

fn invalid(what: impl std::fmt::Display) -> Problem {
    Problem::new(format!("the generator's scheduling metadata {what}"))
        .fix("check the column's configuration, or tell the generator's author")
}

fn quote(text: &str) -> String {
    excerpt(text, LONGEST_QUOTE)
}
