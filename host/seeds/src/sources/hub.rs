//! Datasets on the Hugging Face Hub.

use std::fs::File;
use std::io::{self, Seek};
use std::time::Duration;

use glob::{MatchOptions, Pattern};
use reqwest::blocking::{Client, Response};
use reqwest::{StatusCode, Url, header};
use schemars::JsonSchema;
use serde::Deserialize;
use warpline_core::config::ApiKey;
use warpline_core::{Problem, root_cause};

use super::{Origin, bad_wildcard};
use crate::formats::Format;
use crate::table::{TableBuilder, no_temporary_space, within};

const PUBLIC_HUB: &str = "https://huggingface.co";
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
const MOST_PAGES: usize = 1000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Hub {
    /// `datasets/OWNER/NAME/FILE`, where the name may end in `@REVISION` and the file may be a wildcard.
    path: String,
    /// The name of an environment variable that holds the token, or the token itself.
    token: Option<String>,
    /// `https://huggingface.co` unless set.
    endpoint: Option<String>,
}

impl Hub {
    pub(crate) fn origin(&self) -> Result<Origin, Problem> {
        Location::parse(&self.path).map_err(|problem| problem.at("path"))?;
        // Text that is neither empty nor the token itself is a variable's name.
        let is_variable =
            |written: &&str| ApiKey::from(*written).resolve().as_deref() != Ok(written);
        Ok(Origin::Hub {
            path: self.path.clone(),
            endpoint: self.foreign_endpoint()?,
            token_variable: self.written_token().filter(is_variable).map(Into::into),
        })
    }

    fn written_token(&self) -> Option<&str> {
        self.token
            .as_deref()
            .map(str::trim)
            .filter(|token| !token.is_empty())
    }

    /// The job's endpoint, unless it is the public hub or the user's own.
    fn foreign_endpoint(&self) -> Result<Option<Url>, Problem> {
        let Some(written) = &self.endpoint else {
            return Ok(None);
        };
        let endpoint = web_address(written).map_err(|problem| problem.at("endpoint"))?;
        let is_usual = endpoint == web_address(PUBLIC_HUB)? || endpoint == users_endpoint()?;
        Ok((!is_usual).then_some(endpoint))
    }

    pub(crate) fn read(&self, table: &mut TableBuilder) -> Result<(), Problem> {
        // The blocking client panics on a thread that belongs to an async runtime.
        std::thread::scope(|scope| scope.spawn(|| self.download(table)).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn download(&self, table: &mut TableBuilder) -> Result<(), Problem> {
        let at_path = |problem: Problem| problem.at("path");
        let location = Location::parse(&self.path).map_err(at_path)?;
        let session = self.connect()?;
        let files = session.files(&location).map_err(at_path)?;
        let format = Format::of_all(&files).map_err(at_path)?;
        for file in files {
            let name = format!("datasets/{}/{}/{file}", location.owner, location.name);
            table
                .read_file(name, |table| {
                    format.read(session.fetch(&location, &file)?, None, table)
                })
                .map_err(at_path)?;
        }
        Ok(())
    }

    fn connect(&self) -> Result<Session, Problem> {
        let foreign = self.foreign_endpoint()?;
        let token = self
            .token(foreign.is_none())
            .map_err(|problem| problem.at("token"))?;
        let endpoint = foreign.map_or_else(users_endpoint, Ok)?;
        let client = Client::builder()
            .user_agent(concat!("warpline/", env!("CARGO_PKG_VERSION")))
            .timeout(LONGEST_SILENCE)
            .build()
            .map_err(request_failed)?;
        Ok(Session {
            client,
            endpoint,
            token,
        })
    }

    fn token(&self, is_users_hub: bool) -> Result<Option<String>, Problem> {
        match self.written_token() {
            // The user's own token must not go to whatever address a job file names.
            None => Ok(std::env::var("HF_TOKEN")
                .ok()
                .filter(|token| is_users_hub && !token.is_empty())),
            Some(token) => ApiKey::from(token)
                .resolve()
                .map(Some)
                .map_err(|problem| problem.fix("set it to a Hugging Face token")),
        }
    }
}

fn users_endpoint() -> Result<Url, Problem> {
    match std::env::var("HF_ENDPOINT") {
        Ok(endpoint) if !endpoint.trim().is_empty() => {
            web_address(&endpoint).map_err(|problem| within("HF_ENDPOINT", problem))
        }
        _ => web_address(PUBLIC_HUB),
    }
}

fn web_address(written: &str) -> Result<Url, Problem> {
    Url::parse(written.trim().trim_end_matches('/'))
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| Problem::new("this is not a web address").fix("start it with https://"))
}

struct Location<'a> {
    owner: &'a str,
    name: &'a str,
    revision: String,
    files: &'a str,
}

impl<'a> Location<'a> {
    fn parse(path: &'a str) -> Result<Self, Problem> {
        let parts: Vec<&str> = path.trim_start_matches("hf://").splitn(4, '/').collect();
        match parts[..] {
            ["datasets", owner, name, files] if !parts.contains(&"") => {
                let (name, revision) = name.split_once('@').unwrap_or((name, "main"));
                Ok(Self { owner, name, revision: revision.replace("%2F", "/"), files })
            }
            _ => Err(Problem::new(format!("`{path}` does not name files of a dataset"))
                .fix("write it as datasets/OWNER/NAME/FILE, such as datasets/OWNER/NAME/data/*.parquet")),
        }
    }
}

struct Session {
    client: Client,
    endpoint: Url,
    token: Option<String>,
}

#[derive(Deserialize)]
struct TreeEntry {
    r#type: String,
    path: String,
}

impl Session {
    fn files(&self, location: &Location<'_>) -> Result<Vec<String>, Problem> {
        let Some(wildcard_at) = location.files.find(['*', '?', '[']) else {
            return Ok(vec![location.files.into()]);
        };
        let pattern = Pattern::new(location.files).map_err(bad_wildcard)?;
        let options = MatchOptions {
            require_literal_separator: true,
            ..MatchOptions::new()
        };
        let folder = location.files[..wildcard_at]
            .rsplit_once('/')
            .map_or("", |(folder, _)| folder);
        let mut page = self.url(
            &[
                "api",
                "datasets",
                location.owner,
                location.name,
                "tree",
                &location.revision,
            ],
            folder,
        );
        page.set_query(Some("recursive=true"));
        let mut files = Vec::new();
        for _ in 0..MOST_PAGES {
            let response = self.get(page)?;
            let next = next_page(&response);
            let entries: Vec<TreeEntry> = response.json().map_err(request_failed)?;
            let paths = entries
                .into_iter()
                .filter(|entry| entry.r#type == "file")
                .map(|entry| entry.path);
            files.extend(paths.filter(|path| pattern.matches_with(path, options)));
            match next {
                Some(next) => page = next,
                None if files.is_empty() => {
                    return Err(Problem::new(format!(
                        "no file of the dataset matches `{pattern}`"
                    ))
                    .fix("compare the path with the dataset's list of files"));
                }
                None => {
                    files.sort();
                    return Ok(files);
                }
            }
        }
        Err(Problem::new(format!(
            "the list of files is longer than the limit of {MOST_PAGES} pages"
        ))
        .fix("name a folder before the wildcard"))
    }

    fn fetch(&self, location: &Location<'_>, path: &str) -> Result<File, Problem> {
        let url = self.url(
            &[
                "datasets",
                location.owner,
                location.name,
                "resolve",
                &location.revision,
            ],
            path,
        );
        let mut response = self.get(url)?;
        let mut file = tempfile::tempfile().map_err(|error| no_temporary_space(&error))?;
        io::copy(&mut response, &mut file)
            .and_then(|_| file.rewind())
            .map_err(|error| match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                    no_temporary_space(&error)
                }
                _ => Problem::new(format!("the download broke off: {error}")).fix("try again"),
            })?;
        Ok(file)
    }

    fn url(&self, route: &[&str], path: &str) -> Url {
        let mut url = self.endpoint.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments
                .pop_if_empty()
                .extend(route)
                .extend(path.split_terminator('/'));
        }
        url
    }

    fn get(&self, url: Url) -> Result<Response, Problem> {
        let token = self
            .token
            .as_ref()
            .filter(|_| url.origin() == self.endpoint.origin());
        let request = self.client.get(url);
        let request = match token {
            Some(token) => request.bearer_auth(token),
            None => request,
        };
        let response = request.send().map_err(request_failed)?;
        let fix = match response.status() {
            status if status.is_success() => return Ok(response),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                "check the dataset's name; a private or gated one needs a `token` that may read it"
            }
            StatusCode::NOT_FOUND => "check the owner, name, revision and file",
            _ => "try again later",
        };
        Err(Problem::new(format!("the hub answered {}", response.status())).fix(fix))
    }
}

fn next_page(response: &Response) -> Option<Url> {
    let links = response.headers().get(header::LINK)?.to_str().ok()?;
    let (before, _) = links.split_once(r#">; rel="next""#)?;
    response.url().join(before.rsplit_once('<')?.1).ok()
}

/// Leaves out the address, which after a redirect carries a signature.
fn request_failed(error: reqwest::Error) -> Problem {
    let cause = root_cause(&error.without_url());
    Problem::new(format!("the request to the hub failed: {cause}"))
        .fix("check `endpoint`, the network and any proxy")
}
