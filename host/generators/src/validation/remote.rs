//! A validator behind an HTTP endpoint. Rows share requests, but each has its own journal entry.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use futures::channel::oneshot;
use futures::{FutureExt, TryFutureExt, future};
use parking_lot::Mutex;
use reqwest::header::RETRY_AFTER;
use reqwest::{Client, Url};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::Semaphore;
use warpline_core::reply::check_digits_are_kept;
use warpline_core::{
    Batch, BoxFuture, CellResult, Description, Failure, Generator, Placement, Problem, Reason,
    Recovery, excerpt,
};
use warpline_schema::Options;

use super::Kind;
use crate::built_in::Built;
use crate::http;
use crate::schema::Schema;

const MOST_REPLY_BYTES: usize = 16 << 20;
const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// How long a request waits for the rest of its batch to miss the journal.
const GATHERING: Duration = Duration::from_millis(2);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Params {
    pub(super) validator_type: Option<Kind>,
    endpoint_url: String,
    /// A JSON Schema for the endpoint's reply.
    output_schema: Option<Map<String, Value>>,
    /// Seconds for one request: 30 unless set.
    timeout: Option<f64>,
    /// 3 unless set.
    max_retries: Option<u32>,
    /// Seconds before the first retry, doubled for each later one: 2 unless set.
    retry_backoff: Option<f64>,
    /// 4 unless set.
    max_parallel_requests: Option<NonZeroU32>,
}

struct RemoteValidation {
    description: Description,
    endpoint: Arc<Endpoint>,
}

struct Endpoint {
    client: Client,
    url: Url,
    schema: Option<Schema>,
    timeout: Duration,
    most_retries: u32,
    backoff: Duration,
    slots: Semaphore,
}

type Verdict = Result<Value, Failure>;
type Waiting = Mutex<Vec<(Value, oneshot::Sender<Verdict>)>>;

/// Why one request gave no verdicts.
struct Fault {
    cause: String,
    kind: FaultKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum FaultKind {
    /// It may pass, after the wait that the server asked for, if any.
    Passing(Option<Duration>),
    Unreachable,
    BadRows,
    BadEndpoint,
}

pub(super) fn build(params: Params, mut description: Description) -> Built {
    let at = |key| move |problem: Problem| problem.at(key);
    let schema = params
        .output_schema
        .map(|schema| Schema::compile(schema.into(), Options::default()));
    let slots = params.max_parallel_requests.map_or(4, NonZeroU32::get);
    let endpoint = Arc::new(Endpoint {
        url: http::parse_url(&params.endpoint_url).map_err(at("endpoint_url"))?,
        schema: schema.transpose().map_err(at("output_schema"))?,
        timeout: http::parse_seconds(params.timeout.unwrap_or(30.0)).map_err(at("timeout"))?,
        most_retries: params.max_retries.unwrap_or(3),
        backoff: http::parse_seconds(params.retry_backoff.unwrap_or(2.0))
            .map_err(at("retry_backoff"))?,
        slots: Semaphore::new((slots as usize).min(Semaphore::MAX_PERMITS)),
        client: http::client().map_err(Problem::new)?,
    });
    description.placement = Placement::Io;
    Ok(Arc::new(RemoteValidation {
        description,
        endpoint,
    }))
}

impl Generator for RemoteValidation {
    fn description(&self) -> &Description {
        &self.description
    }

    /// Any answer to a `HEAD` request shows that the server is there.
    fn start(&self) -> BoxFuture<'_, Result<(), Problem>> {
        let Endpoint {
            client,
            url,
            timeout,
            ..
        } = &*self.endpoint;
        async move {
            match client.head(url.clone()).timeout(*timeout).send().await {
                Err(error) if error.is_connect() => {
                    let cause = format!("cannot reach the validator: {}", http::describe(error));
                    let problem = Problem::new(cause).fix("start it, or correct its address");
                    Err(problem.at("endpoint_url").at("validator_params"))
                }
                _ => Ok(()),
            }
        }
        .boxed()
    }

    fn generate(&self, batch: Batch) -> BoxFuture<'_, Vec<CellResult>> {
        let waiting = Arc::new(Waiting::default());
        // Two validators differ by path or query, and the same one may move to another host.
        let url = &self.endpoint.url;
        let validator = match url.query() {
            Some(query) => format!("{}?{query}", url.path()),
            None => url.path().to_owned(),
        };
        let verdicts = batch.cells().map(|cell| {
            let targets = self.description.inputs.iter().map(|input| &input.column);
            let row: Value = targets
                .map(|name| (name, cell.get(name).cloned().unwrap_or_default()))
                .collect();
            let request = json!({"validator": validator, "row": row});
            let fetch = self.endpoint.clone().join_request(row, waiting.clone());
            cell.calls().journalled(&request, fetch).map_ok(Into::into)
        });
        future::join_all(verdicts).boxed()
    }
}

impl Endpoint {
    /// The first row to arrive sends the request, for itself and those that arrive just after it.
    async fn join_request(self: Arc<Self>, row: Value, waiting: Arc<Waiting>) -> Verdict {
        let (sender, verdict) = oneshot::channel();
        let is_first = {
            let mut waiting = waiting.lock();
            waiting.push((row, sender));
            waiting.len() == 1
        };
        if is_first {
            tokio::time::sleep(GATHERING).await;
            let (rows, senders): (Vec<_>, Vec<_>) = waiting.lock().drain(..).unzip();
            for (sender, verdict) in senders.into_iter().zip(self.verdicts(&rows).await) {
                sender.send(verdict).ok();
            }
        }
        let cancelled = |_| {
            Err(Failure::new(
                Reason::Cancelled,
                "the validation was cancelled",
            ))
        };
        verdict.await.unwrap_or_else(cancelled)
    }

    async fn verdicts(&self, rows: &[Value]) -> Vec<Verdict> {
        let outcomes = match self.post_with_retries(rows).await {
            Ok(items) => items.into_iter().map(|item| self.accept(item)).collect(),
            // One row may be to blame, and must not decide for the others.
            Err(Fault {
                kind: FaultKind::BadRows | FaultKind::Passing(_),
                ..
            }) if rows.len() > 1 => {
                let alone = rows.chunks(1).map(|row| async move {
                    let mut items = self.post_with_retries(row).await?;
                    self.accept(items.pop().unwrap_or_default())
                });
                future::join_all(alone).await
            }
            Err(fault) => return vec![Err(fault.into()); rows.len()],
        };
        outcomes.into_iter().map(|outcome| Ok(outcome?)).collect()
    }

    async fn post_with_retries(&self, rows: &[Value]) -> Result<Vec<Value>, Fault> {
        let mut backoff = self.backoff;
        for _ in 0..self.most_retries {
            let asked = match self.post(rows).await {
                Err(Fault {
                    kind: FaultKind::Passing(asked),
                    ..
                }) => asked,
                Err(Fault {
                    kind: FaultKind::Unreachable,
                    ..
                }) => None,
                settled => return settled,
            };
            tokio::time::sleep(asked.unwrap_or(backoff).min(LONGEST_WAIT)).await;
            backoff = backoff.saturating_mul(2);
        }
        self.post(rows).await
    }

    async fn post(&self, rows: &[Value]) -> Result<Vec<Value>, Fault> {
        let _slot = self.slots.acquire().await;
        let request = self.client.post(self.url.clone()).timeout(self.timeout);
        let response = request
            .json(&json!({"data": rows}))
            .send()
            .await
            .map_err(|error| {
                match error.is_connect() {
                    true => FaultKind::Unreachable,
                    false => FaultKind::Passing(None),
                }
                .because(http::describe(error))
            })?;
        let status = response.status();
        let wait = (response.headers().get(RETRY_AFTER))
            .and_then(|seconds| seconds.to_str().ok()?.parse().ok())
            .map(Duration::from_secs);
        let body = (http::read_body(response, MOST_REPLY_BYTES).await)
            .map_err(|cause| FaultKind::Passing(None).because(cause))?;
        let said = || excerpt(&String::from_utf8_lossy(&body), 120);
        if !status.is_success() {
            let kind = match status.as_u16() {
                401 | 404 | 405 => FaultKind::BadEndpoint,
                408 | 429 | 500.. => FaultKind::Passing(wait),
                _ => FaultKind::BadRows,
            };
            return Err(kind.because(format!("{status} {}", said())));
        }
        #[derive(Deserialize)]
        struct Reply {
            data: Vec<Value>,
        }
        match serde_json::from_slice(&body) {
            Ok(Reply { data }) if data.len() == rows.len() => {
                check_digits_are_kept(&String::from_utf8_lossy(&body))
                    .map(|()| data)
                    .map_err(|cause| FaultKind::BadRows.because(cause))
            }
            _ => Err(FaultKind::BadRows.because(format!(
                "expected `{{\"data\": [...]}}` with one item for each row, found {}",
                said()
            ))),
        }
    }

    /// Each item is checked as a reply of its own, whichever rows it travelled with.
    fn accept(&self, item: Value) -> Result<Value, Fault> {
        if !matches!(item.get("is_valid"), Some(Value::Bool(_) | Value::Null)) {
            let shown = excerpt(&item.to_string(), 120);
            return Err(FaultKind::BadRows.because(format!("no boolean `is_valid` in {shown}")));
        }
        let checked = self
            .schema
            .iter()
            .try_for_each(|schema| schema.check(&json!({"data": [item]})));
        checked.map(|()| item).map_err(|faults| {
            FaultKind::BadRows.because(format!("its reply does not fit `output_schema`: {faults}"))
        })
    }
}

impl FaultKind {
    fn because(self, cause: String) -> Fault {
        Fault { cause, kind: self }
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        let message = format!("the remote validator failed: {}", fault.cause);
        Self::new(Reason::Validator, message).recover_by(match fault.kind {
            FaultKind::BadEndpoint => Recovery::StopRun,
            FaultKind::Unreachable => Recovery::Defer,
            FaultKind::Passing(_) | FaultKind::BadRows => Recovery::DropRow,
        })
    }
}
