//! HTTP to services other than models: tool servers, remote validators and image hosts.

use std::time::Duration;

use reqwest::{Client, Response, Url};
use warpline_core::{Problem, excerpt, root_cause};

pub(crate) fn client() -> Result<Client, String> {
    Client::builder().build().map_err(describe)
}

pub(crate) fn parse_url(text: &str) -> Result<Url, Problem> {
    let url = Url::parse(text.trim()).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| {
            Problem::new("not an HTTP address").fix("start it with `http://` or `https://`")
        })
}

pub(crate) fn parse_seconds(seconds: f64) -> Result<Duration, Problem> {
    const DAY: f64 = 86_400.0;
    if !(0.0..=DAY).contains(&seconds) {
        return Err(Problem::new(format!("{seconds} seconds is out of range"))
            .fix(format!("give a number from 0 to {DAY}")));
    }
    Ok(Duration::from_secs_f64(seconds))
}

pub(crate) async fn read_body(
    mut response: Response,
    most_bytes: usize,
) -> Result<Vec<u8>, String> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(describe)? {
        if body.len() + chunk.len() > most_bytes {
            return Err(format!("the reply is over {} MiB", most_bytes >> 20));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Leaves out the address, which may hold a secret.
pub(crate) fn describe(error: reqwest::Error) -> String {
    excerpt(&root_cause(&error.without_url()), 200)
}
