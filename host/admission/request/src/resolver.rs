use std::collections::HashMap;
use std::num::{NonZeroU32, NonZeroU64};
use std::sync::Arc;

use warpline_config::{Concurrency, GenerationType, ModelConfig};
use warpline_core::{ProviderModelKey, RequestDomain};

/// The one place that turns aliases into endpoints, so that no alias gets around a cap.
#[derive(Clone, Debug, Default)]
pub struct RequestResourceResolver {
    endpoints: Vec<Endpoint>,
    aliases: HashMap<String, ResolvedAlias>,
}

/// A provider's model. Where its aliases state different limits, the least holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Endpoint {
    pub key: ProviderModelKey,
    /// The most requests in flight, over all domains.
    pub static_cap: u32,
    /// An alias has `max_parallel_requests: auto`, so the cap is only a ceiling.
    pub is_auto: bool,
    /// Its provider keeps only the prefixes that are marked, and charges more for writing one.
    pub needs_marks: bool,
    /// The names of the replicas that its provider lists at first. Empty for a provider with one address.
    pub replicas: Vec<Arc<str>>,
    pub aliases: Vec<AliasCap>,
    pub domains: Vec<RequestDomain>,
    pub requests_per_minute: Option<u64>,
    pub tokens_per_minute: Option<u64>,
}

/// An alias's own `max_parallel_requests`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AliasCap {
    pub alias: String,
    pub cap: u32,
    /// Whether the user set `cap`. Otherwise it is the default.
    pub stated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResolvedAlias {
    /// The position in [`RequestResourceResolver::endpoints`].
    pub endpoint: usize,
    pub generation_type: GenerationType,
    pub domain: RequestDomain,
}

impl RequestResourceResolver {
    pub fn new(models: &[ModelConfig]) -> Self {
        let mut resolver = Self::default();
        let mut positions = HashMap::new();
        for model in models {
            let endpoint = *positions
                .entry((&model.provider, &model.model))
                .or_insert_with(|| {
                    resolver.endpoints.push(Endpoint::without_aliases(model));
                    resolver.endpoints.len() - 1
                });
            let generation_type = model.inference_parameters.generation_type();
            let domain = match generation_type {
                GenerationType::ChatCompletion => RequestDomain::Chat,
                GenerationType::Embedding => RequestDomain::Embedding,
                GenerationType::Image => RequestDomain::Image,
            };
            resolver.endpoints[endpoint].add_alias(model, domain);
            let resolved = ResolvedAlias {
                endpoint,
                generation_type,
                domain,
            };
            resolver.aliases.insert(model.alias.clone(), resolved);
        }
        resolver
    }

    /// One nameless endpoint, for a server that is no model. Its calls use the chat domain.
    pub(crate) fn of_service(cap: NonZeroU32) -> Self {
        let mut model = ModelConfig::default();
        model.inference_parameters.max_parallel_requests = Some(Concurrency::AtMost(cap));
        Self::new(&[model])
    }

    /// The endpoints, in the order in which the models first name them.
    pub fn endpoints(&self) -> &[Endpoint] {
        &self.endpoints
    }

    /// Gives an endpoint what its provider decides: its first `replicas`, and whether it `needs_marks`.
    pub fn describe_provider(
        &mut self,
        endpoint: usize,
        replicas: Vec<Arc<str>>,
        needs_marks: bool,
    ) {
        let endpoint = &mut self.endpoints[endpoint];
        (endpoint.replicas, endpoint.needs_marks) = (replicas, needs_marks);
    }

    pub fn resolve(&self, alias: &str) -> Option<ResolvedAlias> {
        self.aliases.get(alias).copied()
    }
}

impl Endpoint {
    fn without_aliases(model: &ModelConfig) -> Self {
        Self {
            key: ProviderModelKey {
                provider: model.provider.as_str().into(),
                model: model.model.as_str().into(),
            },
            static_cap: u32::MAX,
            is_auto: false,
            needs_marks: false,
            replicas: Vec::new(),
            aliases: Vec::new(),
            domains: vec![RequestDomain::Healthcheck],
            requests_per_minute: None,
            tokens_per_minute: None,
        }
    }

    fn add_alias(&mut self, model: &ModelConfig, domain: RequestDomain) {
        let parameters = &model.inference_parameters;
        let cap = parameters.cap();
        self.static_cap = self.static_cap.min(cap);
        self.is_auto |= matches!(
            parameters.max_parallel_requests,
            Some(Concurrency::Auto { .. })
        );
        self.aliases.push(AliasCap {
            alias: model.alias.clone(),
            cap,
            stated: parameters.max_parallel_requests.is_some(),
        });
        if let Err(position) = self.domains.binary_search(&domain) {
            self.domains.insert(position, domain);
        }
        let least = |known: Option<u64>, stated: Option<NonZeroU64>| {
            known.into_iter().chain(stated.map(NonZeroU64::get)).min()
        };
        self.requests_per_minute = least(self.requests_per_minute, parameters.requests_per_minute);
        self.tokens_per_minute = least(self.tokens_per_minute, parameters.tokens_per_minute);
    }
}
