//! A provider's entry, checked and turned into addresses and headers.

use std::sync::Arc;

use reqwest::Url;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};
use warpline_config::{ApiKey, ProviderConfig, ProviderType};
use warpline_core::Problem;

use crate::addresses::{Addresses, has_api_version};
use crate::http::Pool;
use crate::key_command::KeyCommand;
use crate::mock::{MockModel, MockScripts};
use crate::protocol::Route;
use crate::secrets::Secrets;

pub(crate) struct Provider {
    pub kind: ProviderType,
    pub extra_body: Map<String, Value>,
    pub stream: Option<bool>,
    pub secrets: Arc<Secrets>,
    server: Server,
}

enum Server {
    Http(Remote),
    Mock(MockScripts),
}

/// Where one alias's requests go.
pub(crate) enum Transport {
    Http(Remote),
    /// By replica.
    Mock(Arc<[MockModel]>),
}

#[derive(Clone)]
pub(crate) struct Remote {
    pub kind: ProviderType,
    /// The model's name, which is part of the address of an Azure deployment.
    model: String,
    pub addresses: Arc<Addresses>,
    pub pool: Arc<Pool>,
    pub key_command: Option<Arc<KeyCommand>>,
}

impl Remote {
    pub(crate) fn url(&self, replica: usize, route: Route) -> Url {
        let path = route.path().split('/').skip(1);
        match route {
            Route::Responses => self.account_url(replica, path),
            _ => below(self.base(replica), path),
        }
    }

    /// The address of something that belongs to no one model, which Azure serves above its deployments.
    pub(crate) fn account_url<'a>(
        &self,
        replica: usize,
        path: impl IntoIterator<Item = &'a str>,
    ) -> Url {
        let mut url = self.base(replica);
        if self.kind == ProviderType::Azure
            && let Some((above, _)) = url.path().to_owned().split_once("/deployments/")
        {
            url.set_path(above);
        }
        below(url, path)
    }

    /// The address to poll for the reply to a request that NVIDIA answered with 202.
    pub(crate) fn status_url(&self, replica: usize, request: &str) -> Url {
        below(self.base(replica), ["status", request])
    }

    /// Whether it may be a hosted service. Replicas in OpenAI's protocol are people's own servers.
    pub(crate) fn may_be_hosted(&self) -> bool {
        !(self.addresses.are_replicas && self.kind == ProviderType::Openai)
    }

    fn base(&self, replica: usize) -> Url {
        let base = self.addresses.url(replica);
        let prefix: &[&str] = match (self.kind, base.path().trim_end_matches('/')) {
            (ProviderType::Anthropic, path) if !path.ends_with("/v1") => &["v1"],
            (ProviderType::Azure, "") if has_api_version(&base) => {
                &["openai", "deployments", &self.model]
            }
            (ProviderType::Azure, "") => &["openai", "v1"],
            _ => return base,
        };
        below(base, prefix.iter().copied())
    }
}

impl Transport {
    /// The names of its replicas at the start. It is empty for a lone server.
    pub(crate) fn replicas(&self) -> Vec<Arc<str>> {
        match self {
            Self::Http(Remote { addresses, .. }) if addresses.are_replicas => addresses
                .listing()
                .into_iter()
                .map(|(name, _)| name)
                .collect(),
            Self::Http(_) => Vec::new(),
            Self::Mock(replicas) => replicas.iter().filter_map(MockModel::name).collect(),
        }
    }
}

fn below<'a>(mut url: Url, path: impl IntoIterator<Item = &'a str>) -> Url {
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(path);
    }
    url
}

impl Provider {
    pub(crate) fn new(config: &ProviderConfig) -> Result<Self, Problem> {
        let kind = config.provider_type;
        let key = config
            .api_key
            .as_ref()
            .filter(|_| kind != ProviderType::Mock)
            .map(ApiKey::resolve);
        let key = key
            .transpose()
            .map_err(|problem| problem.at("api_key"))?
            .filter(|key| !key.is_empty());
        let secrets = Arc::new(Secrets::default());
        secrets.add_key(key.as_deref().unwrap_or_default());
        for (_, value) in config.extra_headers.iter().flatten() {
            secrets.add_words_of(value);
        }
        let server = match (kind, &config.mock) {
            (ProviderType::Mock, script) => Server::Mock(
                MockScripts::new(script.as_ref()).map_err(|problem| problem.at("mock"))?,
            ),
            (_, Some(_)) => {
                return Err(Problem::new("only the mock takes a script")
                    .fix("set `provider_type: mock`, or remove `mock`")
                    .at("mock"));
            }
            (_, None) => {
                let addresses = Addresses::new(config)?;
                let key_header = KeyHeader::new(kind, &addresses.url(0));
                let key_command = (config.key_command()?)
                    .map(|command| Arc::new(KeyCommand::new(command, key_header, secrets.clone())));
                let key = (key.map(|key| key_header.with(&key)).transpose())
                    .map_err(|problem| problem.at("api_key"))?;
                Server::Http(Remote {
                    kind,
                    model: String::new(),
                    addresses: addresses.into(),
                    pool: Arc::new(Pool::new(request_headers(config, key)?)),
                    key_command,
                })
            }
        };
        Ok(Self {
            kind,
            extra_body: config.extra_body.clone().unwrap_or_default(),
            stream: config.stream,
            secrets,
            server,
        })
    }

    pub(crate) fn transport(&mut self, model: &str) -> Transport {
        match &mut self.server {
            Server::Mock(scripts) => Transport::Mock(scripts.model(model)),
            Server::Http(remote) => Transport::Http(Remote {
                model: model.into(),
                ..remote.clone()
            }),
        }
    }
}

/// Where a provider looks for its key.
#[derive(Clone, Copy)]
pub(crate) enum KeyHeader {
    Bearer,
    Anthropic,
    Azure,
}

impl KeyHeader {
    fn new(kind: ProviderType, base: &Url) -> Self {
        let host = base.host_str().unwrap_or_default();
        let is_bedrock = host.starts_with("bedrock-");
        match kind {
            ProviderType::Anthropic if !is_bedrock => Self::Anthropic,
            ProviderType::Azure => Self::Azure,
            _ => Self::Bearer,
        }
    }

    pub(crate) fn with(self, key: &str) -> Result<(HeaderName, HeaderValue), Problem> {
        // Microsoft Entra's tokens are JWTs, which begin like this.
        let is_token = key.starts_with("eyJ");
        let (name, value) = match self {
            Self::Anthropic => ("x-api-key", key.to_owned()),
            Self::Azure if !is_token => ("api-key", key.to_owned()),
            Self::Azure | Self::Bearer => ("authorization", format!("Bearer {key}")),
        };
        Ok((HeaderName::from_static(name), secret_value(&value)?))
    }
}

fn request_headers(
    config: &ProviderConfig,
    key: Option<(HeaderName, HeaderValue)>,
) -> Result<HeaderMap, Problem> {
    let mut headers = HeaderMap::new();
    headers.insert(
        header::CONTENT_TYPE,
        HeaderValue::from_static("application/json"),
    );
    headers.insert(
        header::USER_AGENT,
        HeaderValue::from_static(concat!("warpline/", env!("CARGO_PKG_VERSION"))),
    );
    if config.provider_type == ProviderType::Anthropic {
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    }
    headers.extend(key);
    for (name, value) in config.extra_headers.iter().flatten() {
        let here = |problem: Problem| problem.at(name.as_str()).at("extra_headers");
        let parsed = HeaderName::try_from(name.trim()).map_err(|_| {
            here(Problem::new("this is not a header's name").fix("use letters, digits and hyphens"))
        })?;
        let value = secret_value(value.trim()).map_err(here)?;
        headers
            .try_insert(parsed, value)
            .map_err(|_| here(Problem::new("there are too many headers")))?;
    }
    Ok(headers)
}

fn secret_value(value: &str) -> Result<HeaderValue, Problem> {
    let mut value = HeaderValue::from_bytes(value.as_bytes()).map_err(|_| {
        Problem::new("the value has a line break or another control character").fix("remove it")
    })?;
    value.set_sensitive(true);
    Ok(value)
}
