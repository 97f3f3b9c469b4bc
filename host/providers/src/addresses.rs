//! A provider's addresses: its one `endpoint`, or its replicas, which may come and go.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use reqwest::Url;
use warpline_config::{ProviderConfig, ProviderType, read_text};
use warpline_core::Problem;

use crate::protocol::Route;

const MOST_REPLICAS: usize = 1024;
const BETWEEN_READINGS: Duration = Duration::from_millis(500);
const EXAMPLE: &str = "write it like `http://localhost:8000/v1` or `https://api.openai.com/v1`";

/// Every replica that a provider has had, by name, and whether it is listed now.
pub(crate) type Listing = Vec<(Arc<str>, bool)>;

pub(crate) struct Addresses {
    kind: ProviderType,
    /// False for a provider with one `endpoint`.
    pub are_replicas: bool,
    file: Option<PathBuf>,
    /// In the order of their first listing. None is ever removed, so a position always means the same server.
    known: RwLock<Vec<Address>>,
}

struct Address {
    url: Url,
    /// The host and port, without the path and query, which may hold a secret.
    name: Arc<str>,
    is_listed: bool,
}

impl Addresses {
    pub(crate) fn new(config: &ProviderConfig) -> Result<Self, Problem> {
        let (kind, has_endpoint) = (config.provider_type, !config.endpoint.trim().is_empty());
        let urls = match (has_endpoint, &config.endpoints, &config.endpoints_file) {
            (_, None, None) => (base_url(&config.endpoint, kind).map(|url| vec![url]))
                .map_err(|problem| problem.at("endpoint"))?,
            (false, Some(list), None) => {
                let urls = list.iter().enumerate();
                let urls =
                    urls.map(|(at, text)| base_url(text, kind).map_err(|problem| problem.at(at)));
                (urls.collect::<Result<_, _>>().and_then(counted))
                    .map_err(|problem| problem.at("endpoints"))?
            }
            (false, None, Some(file)) => {
                read_file(file, kind).map_err(|problem| problem.at("endpoints_file"))?
            }
            _ => {
                let cause = "the provider has more than one of `endpoint`, `endpoints` and `endpoints_file`";
                return Err(Problem::new(cause).fix("keep one of them"));
            }
        };
        let addresses = Self {
            kind,
            are_replicas: !has_endpoint,
            file: config.endpoints_file.clone(),
            known: RwLock::default(),
        };
        addresses.list(&urls);
        Ok(addresses)
    }

    pub(crate) fn url(&self, replica: usize) -> Url {
        self.known.read()[replica].url.clone()
    }

    pub(crate) fn listing(&self) -> Listing {
        (self
            .known
            .read()
            .iter()
            .map(|it| (it.name.clone(), it.is_listed)))
        .collect()
    }

    /// Reads the `endpoints_file` again and again, and calls `changed` whenever the list has changed.
    ///
    /// A file counts once two readings agree, since one that is being written may end in half an address.
    /// While it is missing, empty or faulty, the replicas stay as they are.
    pub(crate) async fn follow_file(&self, provider: &str, changed: impl Fn()) {
        let Some(file) = &self.file else {
            return;
        };
        let (mut previous, mut applied) = (None, None);
        loop {
            tokio::time::sleep(BETWEEN_READINGS).await;
            let (file, kind) = (file.clone(), self.kind);
            let reading = tokio::task::spawn_blocking(move || read_file(&file, kind))
                .await
                .ok();
            if std::mem::replace(&mut previous, reading.clone()) != reading || reading == applied {
                continue;
            }
            match &reading {
                Some(Ok(urls)) => {
                    for (name, is_listed) in self.list(urls) {
                        let news = if is_listed { "has joined" } else { "has left" };
                        tracing::info!("provider `{provider}`: the replica {name} {news}");
                    }
                    changed();
                }
                Some(Err(problem)) => {
                    tracing::warn!(
                        "provider `{provider}`: {}; its replicas stay as they were",
                        problem.cause
                    );
                }
                None => {}
            }
            applied = reading;
        }
    }

    /// Makes `urls` the listed ones. Returns the replicas for which that is a change.
    fn list(&self, urls: &[Url]) -> Listing {
        let mut known = self.known.write();
        for url in urls {
            if known.iter().any(|address| address.url == *url) {
                continue;
            }
            let (host, port) = (
                url.host_str().unwrap_or_default(),
                url.port_or_known_default(),
            );
            let server = format!("{host}:{}", port.unwrap_or_default());
            let is_same_server = |it: &&Address| it.name.split('#').next() == Some(&server);
            let name = match known.iter().filter(is_same_server).count() {
                0 => server.into(),
                others => format!("{server}#{}", others + 1).into(),
            };
            known.push(Address {
                url: url.clone(),
                name,
                is_listed: false,
            });
        }
        let changes = known.iter_mut().filter_map(|address| {
            let is_listed = urls.contains(&address.url);
            (std::mem::replace(&mut address.is_listed, is_listed) != is_listed)
                .then(|| (address.name.clone(), is_listed))
        });
        changes.collect()
    }
}

/// Reads addresses that are set apart by white space or commas. Comments are left out, and so are the
/// dashes, quotes and brackets of a YAML or JSON list.
fn read_file(path: &Path, kind: ProviderType) -> Result<Vec<Url>, Problem> {
    let in_file = |place: String, problem: Problem| Problem {
        cause: format!("{}{place}: {}", path.display(), problem.cause),
        ..problem
    };
    let unreadable = |error| {
        Problem::new(format!("cannot read it: {error}"))
            .fix("give a file with one address on each line")
    };
    let text = (File::open(path).map_err(unreadable).and_then(read_text))
        .map_err(|problem| in_file(String::new(), problem))?;
    let mut urls = Vec::new();
    for (index, line) in text.lines().enumerate() {
        let words = line
            .split('#')
            .next()
            .unwrap_or_default()
            .split(|c: char| c.is_whitespace() || c == ',');
        for word in words {
            let word = word.trim_start_matches(['[', '-']);
            let word = if word.contains('[') {
                word
            } else {
                word.trim_end_matches(']')
            };
            let word = word.trim_matches(['"', '\'']);
            if !word.is_empty() && urls.len() <= MOST_REPLICAS {
                urls.push(
                    base_url(word, kind)
                        .map_err(|problem| in_file(format!(", line {}", index + 1), problem))?,
                );
            }
        }
    }
    counted(urls).map_err(|problem| in_file(String::new(), problem))
}

fn counted(urls: Vec<Url>) -> Result<Vec<Url>, Problem> {
    match urls.len() {
        0 => Err(Problem::new("it lists no address")
            .fix("list at least one, like `http://localhost:8000/v1`")),
        1..=MOST_REPLICAS => Ok(urls),
        _ => Err(
            Problem::new(format!("it lists more than {MOST_REPLICAS} addresses"))
                .fix("give each shard a part of them"),
        ),
    }
}

pub(crate) fn has_api_version(url: &Url) -> bool {
    url.query_pairs().any(|(name, _)| name == "api-version")
}

/// The endpoint, less any slash or route that was pasted with it.
fn base_url(endpoint: &str, kind: ProviderType) -> Result<Url, Problem> {
    let endpoint = endpoint.trim();
    if endpoint.is_empty() {
        return Err(Problem::new("the provider has no `endpoint`").fix(EXAMPLE));
    }
    let scheme = endpoint
        .split_once("://")
        .map(|(scheme, _)| scheme.to_lowercase());
    if !matches!(scheme.as_deref(), Some("http" | "https")) {
        return Err(
            Problem::new("the endpoint does not start with `http://` or `https://`").fix(EXAMPLE),
        );
    }
    let mut url = Url::parse(endpoint).map_err(|error| {
        Problem::new(format!("the endpoint is not an address: {error}")).fix(EXAMPLE)
    })?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Problem::new("the endpoint holds a user name or password")
            .fix("use `api_key`, or an `Authorization` entry in `extra_headers`"));
    }
    let typed = url.path().trim_end_matches('/').to_owned();
    let mut path = (Route::ALL.iter())
        .find_map(|route| typed.strip_suffix(route.path()))
        .unwrap_or(&typed);
    if kind == ProviderType::Azure {
        path = path
            .strip_suffix("/openai")
            .filter(|rest| rest.is_empty())
            .unwrap_or(path);
        if path.contains("/deployments/") && !has_api_version(&url) {
            return Err(
                Problem::new("an Azure deployment's address needs an API version")
                    .fix("add `?api-version=VERSION`, or end the address at the host name"),
            );
        }
    }
    url.set_path(path);
    Ok(url)
}
