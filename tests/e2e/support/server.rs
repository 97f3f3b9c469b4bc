//! An OpenAI-compatible provider on loopback, whose replies a test scripts.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use axum::Json;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::Loopback;

#[derive(Clone, Debug)]
pub(crate) struct Request {
    /// In order of arrival, from 0. Health checks count too.
    pub(crate) number: usize,
    pub(crate) path: String,
    pub(crate) body: Value,
}

impl Request {
    /// The text of the last message.
    pub(crate) fn prompt(&self) -> String {
        let last = self.body["messages"]
            .as_array()
            .and_then(|messages| messages.last());
        match last.map(|message| &message["content"]) {
            Some(Value::String(text)) => text.clone(),
            Some(Value::Array(blocks)) => blocks
                .iter()
                .filter_map(|block| block["text"].as_str())
                .collect(),
            _ => String::new(),
        }
    }
}

pub(crate) struct Reply {
    status: u16,
    body: Response,
    delay: Duration,
}

impl Reply {
    pub(crate) fn json(status: u16, body: Value) -> Self {
        Self {
            status,
            body: Json(body).into_response(),
            delay: Duration::ZERO,
        }
    }

    pub(crate) fn bytes(body: impl Into<Vec<u8>>) -> Self {
        Self {
            body: body.into().into_response(),
            ..Self::json(200, Value::Null)
        }
    }

    /// A chat reply that reports 10 input tokens and 5 output tokens.
    pub(crate) fn text(content: impl Into<String>) -> Self {
        let choice = json!({"message": {"role": "assistant", "content": content.into()}, "finish_reason": "stop"});
        Self::json(
            200,
            json!({"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 5}}),
        )
    }

    pub(crate) fn error(status: u16, message: &str) -> Self {
        Self::json(status, json!({"error": {"message": message}}))
    }

    pub(crate) fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }
}

#[derive(Default)]
struct Log {
    requests: Mutex<Vec<Request>>,
    grew: Condvar,
}

/// It stops when it is dropped.
pub(crate) struct Server {
    loopback: Loopback,
    log: Arc<Log>,
}

impl Server {
    pub(crate) fn start(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let (log, script) = (Arc::new(Log::default()), Arc::new(script));
        let shared = log.clone();
        let answer = move |uri: Uri, body: String| async move {
            let reply = script(&shared.record(uri.path(), &body));
            tokio::time::sleep(reply.delay).await;
            (StatusCode::from_u16(reply.status).unwrap(), reply.body)
        };
        Self {
            loopback: Loopback::serve(answer),
            log,
        }
    }

    /// Answers each prompt with a text that depends on that prompt alone.
    pub(crate) fn echo() -> Self {
        Self::start(|request| Reply::text(format!("Re: {}", request.prompt())))
    }

    pub(crate) fn endpoint(&self) -> String {
        self.loopback.url("/v1")
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.log.requests.lock().unwrap().clone()
    }

    /// Blocks until `count` requests have arrived.
    pub(crate) fn wait_for(&self, count: usize) {
        const PATIENCE: Duration = Duration::from_secs(120);
        let requests = self.log.requests.lock().unwrap();
        let waited = self
            .log
            .grew
            .wait_timeout_while(requests, PATIENCE, |requests| requests.len() < count);
        assert!(
            !waited.unwrap().1.timed_out(),
            "fewer than {count} requests arrived"
        );
    }
}

impl Log {
    fn record(&self, path: &str, body: &str) -> Request {
        let mut requests = self.requests.lock().unwrap();
        let request = Request {
            number: requests.len(),
            path: path.into(),
            body: serde_json::from_str(body).unwrap_or_default(),
        };
        requests.push(request.clone());
        self.grew.notify_all();
        request
    }
}
