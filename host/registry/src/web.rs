//! A component on a web server.

use reqwest::redirect;
use url::Url;
use warpline_config::{Problem, is_loopback};
use warpline_http::headers::retry_after;

use crate::transfer::{CONNECT_TIMEOUT, Fault, READ_TIMEOUT, collect};

pub(crate) async fn get(url: &Url) -> Result<Vec<u8>, Fault> {
    let starts_here = is_loopback(url);
    let redirects = redirect::Policy::custom(move |next| {
        match next.url().scheme() == "https" || starts_here && is_loopback(next.url()) {
            true => redirect::Policy::default().redirect(next),
            false => next.stop(),
        }
    });
    let broken = |error: reqwest::Error| Fault::broken(&error.without_url());
    let client = reqwest::Client::builder()
        .redirect(redirects)
        .referer(false)
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(READ_TIMEOUT)
        .build();
    let response = client.map_err(broken)?.get(url.clone()).send().await;
    let response = response.map_err(broken)?;
    match response.status() {
        status if status.is_success() => collect(response.bytes_stream()).await,
        status if status.is_redirection() => {
            let problem = Problem::new("the server redirects to plain HTTP on another machine");
            Err(problem.fix("use an address that stays on HTTPS").into())
        }
        status => Err(Fault::of_status(
            status.as_u16(),
            retry_after(response.headers()),
        )),
    }
}
