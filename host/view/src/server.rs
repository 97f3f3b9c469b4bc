//! The page's server. It only reads, and answers only who knows the secret in its address.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Json;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use subtle::ConstantTimeEq;
use warpline_explain::RecordedRun;

use crate::overview;
use crate::shown::image_type;
use crate::viewer::Viewer;

/// Whatever a model wrote, the page runs only its own scripts and fetches only from this server.
const PAGE_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; frame-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'; \
    require-trusted-types-for 'script'";
const EXPLANATION_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'self'";
/// Each answer has these, unless it sets one itself.
const HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, PAGE_POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];
const SCRIPTS: [(&str, &str); 7] = [
    ("api.js", include_str!("page/api.js")),
    ("charts.js", include_str!("page/charts.js")),
    ("dom.js", include_str!("page/dom.js")),
    ("main.js", include_str!("page/main.js")),
    ("rows.js", include_str!("page/rows.js")),
    ("steps.js", include_str!("page/steps.js")),
    ("values.js", include_str!("page/values.js")),
];

/// Serves one dataset's page on loopback.
pub struct Server {
    listener: TcpListener,
    address: String,
    site: Arc<Site>,
}

struct Site {
    secret: String,
    viewer: Mutex<Viewer>,
}

impl Server {
    /// With the `port` 0, the system chooses a free one.
    pub fn bind(dataset: &Path, port: u16) -> Result<Self> {
        let viewer = Viewer::open(dataset)?.into();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).with_context(|| {
            format!("cannot listen on port {port}; give `--port` another, or leave it out")
        })?;
        listener.set_nonblocking(true)?;
        let secret = format!("{:032x}", rand::random::<u128>());
        Ok(Self {
            address: format!("http://{}/{secret}/", listener.local_addr()?),
            listener,
            site: Site { secret, viewer }.into(),
        })
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    /// Serves until the process ends.
    pub async fn serve(self) -> Result<()> {
        let site = self.site;
        let answer = move |uri: Uri, headers: HeaderMap| async move {
            let answered = tokio::task::spawn_blocking(move || site.answer(&uri, &headers)).await;
            let mut response =
                (answered.unwrap_or_else(|error| Err(error.into()))).unwrap_or_else(|error| {
                    (StatusCode::UNPROCESSABLE_ENTITY, format!("{error:#}")).into_response()
                });
            for (name, value) in HEADERS {
                (response.headers_mut().entry(name)).or_insert(HeaderValue::from_static(value));
            }
            response
        };
        let routes = axum::Router::new().fallback_service(get(answer));
        Ok(axum::serve(tokio::net::TcpListener::from_std(self.listener)?, routes).await?)
    }
}

impl Site {
    fn answer(&self, uri: &Uri, headers: &HeaderMap) -> Result<Response> {
        let mut parts = uri.path().splitn(3, '/').skip(1);
        let secret = parts.next().unwrap_or_default().as_bytes();
        if !is_for_loopback(headers) || !bool::from(secret.ct_eq(self.secret.as_bytes())) {
            let refusal = "Open the whole address that `warpline view` printed.";
            return Ok((StatusCode::FORBIDDEN, refusal).into_response());
        }
        let Some(route) = parts.next() else {
            return Ok(Redirect::temporary(&format!("/{}/", self.secret)).into_response());
        };
        let route = percent_decode_str(route).decode_utf8()?;
        if let Some((_, script)) = SCRIPTS.iter().find(|(name, _)| *name == route) {
            return Ok(file("text/javascript; charset=utf-8", *script));
        }
        let viewer = || self.viewer.lock();
        Ok(match &*route {
            "" => Html(include_str!("page/index.html")).into_response(),
            "style.css" => file("text/css; charset=utf-8", include_str!("page/style.css")),
            "overview" => Json(overview::of(&*viewer().dataset()?)).into_response(),
            "rows" => Json(viewer().page(&request(uri)?)?).into_response(),
            "row" => Json(viewer().row(&request(uri)?)?).into_response(),
            "charts" => Json(viewer().charts(&request(uri)?)?).into_response(),
            "explanation" => {
                let dataset = viewer().dataset()?;
                let page = Html(RecordedRun::open(&dataset.folder)?.explain()?.html());
                (
                    [(header::CONTENT_SECURITY_POLICY, EXPLANATION_POLICY)],
                    page,
                )
                    .into_response()
            }
            path => {
                let dataset = viewer().dataset()?;
                let image = image_type(path).and_then(|media| {
                    Some(file(
                        media,
                        fs::read(dataset.own_file(path.as_ref())?).ok()?,
                    ))
                });
                image.unwrap_or_else(|| StatusCode::NOT_FOUND.into_response())
            }
        })
    }
}

fn file(media: &'static str, content: impl IntoResponse) -> Response {
    ([(header::CONTENT_TYPE, media)], content).into_response()
}

/// Another site could point its own name at this machine, and so read the answers. Any port will do,
/// since a tunnel may use another.
fn is_for_loopback(headers: &HeaderMap) -> bool {
    let host = headers.get(header::HOST);
    let host = host.and_then(|host| Authority::try_from(host.as_bytes()).ok());
    host.is_some_and(|host| matches!(host.host(), "127.0.0.1" | "localhost" | "[::1]"))
}

/// The page sends JSON as the whole query string.
fn request<T: DeserializeOwned>(uri: &Uri) -> Result<T> {
    let json = Vec::from_iter(percent_decode_str(uri.query().unwrap_or_default()));
    serde_json::from_slice(&json).context("the page's request cannot be read; load the page anew")
}
