//! A provider on loopback with batch routes in both protocols, which keeps a ledger of what it bills.
//!
//! Its requests and objects follow the types of the Python packages `openai` 3.77 and `anthropic` 2.25,
//! and it refuses a field that those do not have.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{Loopback, Request};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    Openai,
    Anthropic,
}

pub(crate) const PROTOCOLS: [Protocol; 2] = [Protocol::Openai, Protocol::Anthropic];

/// What becomes of one request. An answer takes 10 input tokens and 5 output tokens.
#[derive(Clone)]
pub(crate) enum Fate {
    Text(String),
    Tool(&'static str, Value),
    /// The content of a message, as Anthropic's blocks.
    Blocks(Value),
    Error(u16, &'static str),
    NotRun,
}

/// What goes wrong with one HTTP request.
pub(crate) enum Mishap {
    Refused(u16, Value),
    /// It is carried out, and the reply is a gateway's error.
    ReplyLost,
    /// It is carried out, and the reply lacks its second half.
    ReplyCut,
    /// No reply ever comes. It says whether the request is carried out.
    Hangs(bool),
}

type Model = Box<dyn Fn(&Request, u32) -> Fate + Send>;
type Mishaps = Box<dyn FnMut(&str) -> Option<Mishap> + Send>;

pub(crate) struct Account {
    protocol: Protocol,
    /// It gets each request, and how often the same one has come before.
    pub(crate) model: Model,
    /// It gets each HTTP request's kind, such as `POST batches`.
    pub(crate) mishaps: Mishaps,
    /// While it is set, no batch ends by itself.
    pub(crate) is_slow: bool,
    /// The most requests that may wait in all batches together.
    pub(crate) queue: usize,
    /// An error with which each batch fails its validation, if it gives one.
    pub(crate) validate: fn(&[Line]) -> Option<Value>,
    pub(crate) batches: Vec<Batch>,
    pub(crate) files: BTreeMap<String, (String, String)>,
    /// By messages or texts: how often it was answered in a batch, and how often outside one.
    pub(crate) billed: BTreeMap<String, [u32; 2]>,
    /// The bodies of all requests to the model.
    pub(crate) asked: Vec<Value>,
    /// The kinds of all HTTP requests.
    pub(crate) calls: Vec<String>,
}

pub(crate) struct Batch {
    id: String,
    pub(crate) lines: Vec<Line>,
    request: Option<BatchCreateParams>,
    status: &'static str,
    error: Option<Value>,
    results: Vec<(String, Fate, Value)>,
    pub(crate) is_deleted: bool,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Line {
    custom_id: String,
    method: Option<String>,
    url: Option<String>,
    #[serde(alias = "params")]
    pub(crate) body: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BatchCreateParams {
    completion_window: String,
    endpoint: String,
    input_file_id: String,
    metadata: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MessageBatchCreateParams {
    requests: Vec<Line>,
}

/// It stops when it is dropped.
pub(crate) struct Provider {
    loopback: Loopback,
    account: Arc<Mutex<Account>>,
}

impl Provider {
    /// Its model answers `Re: PROMPT`, and a batch ends when it is next looked at.
    pub(crate) fn start(protocol: Protocol) -> Self {
        let account = Arc::new(Mutex::new(Account {
            protocol,
            model: Box::new(|request, _| echo(request)),
            mishaps: Box::new(|_| None),
            is_slow: false,
            queue: usize::MAX,
            validate: |_| None,
            batches: Vec::new(),
            files: BTreeMap::new(),
            billed: BTreeMap::new(),
            asked: Vec::new(),
            calls: Vec::new(),
        }));
        let shared = account.clone();
        let answer = move |method: Method, uri: Uri, headers: HeaderMap, body: String| async move {
            let reply = shared
                .lock()
                .unwrap()
                .receive(&method, &uri, &headers, &body);
            match reply {
                Some((status, body)) => {
                    (StatusCode::from_u16(status).unwrap(), body).into_response()
                }
                None => std::future::pending().await,
            }
        };
        Self {
            loopback: Loopback::serve(answer),
            account,
        }
    }

    pub(crate) fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap()
    }

    /// Its entry in a providers file.
    pub(crate) fn entry(&self) -> Value {
        let kind = format!("{:?}", self.account().protocol).to_lowercase();
        json!({"name": "local", "endpoint": self.loopback.url("/v1"), "provider_type": kind, "api_key": KEY})
    }

    pub(crate) fn wait_until(&self, holds: impl Fn(&Account) -> bool) {
        let started = Instant::now();
        while !holds(&self.account()) {
            assert!(
                started.elapsed() < Duration::from_secs(120),
                "{:?}",
                self.account().calls
            );
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

pub(crate) const KEY: &str = "sk-a-key-for-batches";

pub(crate) fn echo(request: &Request) -> Fate {
    Fate::Text(format!("Re: {}", request.prompt()))
}

impl Account {
    /// How many answers were billed in batches, and how many outside.
    pub(crate) fn bills(&self) -> [u32; 2] {
        [0, 1].map(|route| self.billed.values().map(|times| times[route]).sum())
    }

    /// The sizes of the batches that ran.
    pub(crate) fn sizes(&self) -> Vec<usize> {
        let run = self.batches.iter().filter(|batch| batch.status != "failed");
        run.map(|batch| batch.lines.len()).collect()
    }

    #[track_caller]
    pub(crate) fn assert_nothing_billed_twice(&self) {
        let twice = self
            .billed
            .iter()
            .find(|(_, [batched, direct])| batched + direct > 1);
        assert_eq!(twice, None, "{:?}", self.calls);
    }

    #[track_caller]
    pub(crate) fn assert_nothing_left(&self) {
        assert_eq!(
            Vec::from_iter(self.files.keys()),
            [""; 0],
            "{:?}",
            self.calls
        );
        let is_kept =
            |batch: &&Batch| !batch.is_deleted && !batch.lines[0].custom_id.starts_with("other");
        assert!(self.protocol == Protocol::Openai || !self.batches.iter().any(|it| is_kept(&it)));
    }

    /// Starts a batch of another program's.
    pub(crate) fn add_other_batch(&mut self, requests: usize) {
        let line = |index| Line {
            custom_id: format!("other-{index}"),
            method: None,
            url: None,
            body: json!({"messages": [{"role": "user", "content": format!("other {} {index}", self.batches.len())}]}),
        };
        self.add_batch((0..requests).map(line).collect(), None);
    }

    /// Starts a batch from its input file, as an earlier process had.
    pub(crate) fn restore_batch(&mut self, id: &str, file: &str) {
        let request = BatchCreateParams {
            completion_window: "24h".into(),
            endpoint: "/v1/chat/completions".into(),
            input_file_id: "file_gone".into(),
            metadata: None,
        };
        self.add_batch(
            file.lines()
                .map(|line| serde_json::from_str(line).unwrap())
                .collect(),
            Some(request),
        );
        self.batches[0].id = id.into();
    }

    fn receive(
        &mut self,
        method: &Method,
        uri: &Uri,
        headers: &HeaderMap,
        body: &str,
    ) -> Option<(u16, String)> {
        let key = match self.protocol {
            Protocol::Openai => headers["authorization"]
                .to_str()
                .unwrap()
                .strip_prefix("Bearer "),
            Protocol::Anthropic => headers
                .get("anthropic-version")
                .and(headers["x-api-key"].to_str().ok()),
        };
        assert_eq!(key, Some(KEY));
        let prefix = match self.protocol {
            Protocol::Anthropic if uri.path() != "/v1/messages" => "/v1/messages/",
            _ => "/v1/",
        };
        let path = Vec::from_iter(uri.path().strip_prefix(prefix).unwrap().split('/'));
        let id = path.get(1).copied().filter(|id| id.contains('_'));
        let kind = format!(
            "{method} {}",
            path.join("/").replace(id.unwrap_or("\0"), "ID")
        );
        self.calls.push(kind.clone());
        let mishap = (self.mishaps)(&kind);
        match &mishap {
            Some(Mishap::Refused(status, body)) => return Some((*status, body.to_string())),
            Some(Mishap::Hangs(false)) => return None,
            _ => {}
        }
        let reply = self.carry_out(
            &kind,
            id.unwrap_or_default(),
            uri.query().unwrap_or_default(),
            body,
        );
        let (status, mut body) =
            reply.unwrap_or_else(|| (404, self.error(404, "not found").to_string()));
        match mishap {
            Some(Mishap::ReplyLost) => return Some((502, "<html>Bad gateway</html>".into())),
            Some(Mishap::ReplyCut) => body.truncate(body.len() / 2),
            Some(Mishap::Hangs(_)) => return None,
            _ => {}
        }
        Some((status, body))
    }

    /// `None` for what is not there.
    fn carry_out(
        &mut self,
        kind: &str,
        id: &str,
        query: &str,
        body: &str,
    ) -> Option<(u16, String)> {
        let index = (self.batches.iter()).position(|batch| batch.id == id && !batch.is_deleted);
        let object = match kind {
            "POST chat/completions" | "POST messages" | "POST embeddings" => {
                let (fate, body) = self.ask(&serde_json::from_str(body).unwrap(), 1);
                return Some((fate.status(), body.to_string()));
            }
            "POST files" => self.upload(body),
            "GET files" => {
                json!({"object": "list", "has_more": false, "data": Value::from_iter(self.files.keys().map(|id| self.file(id)))})
            }
            "GET files/ID/content" => return Some((200, self.files.get(id)?.1.clone())),
            "DELETE files/ID" => self
                .files
                .remove(id)
                .map(|_| json!({"id": id, "object": "file", "deleted": true}))?,
            "POST batches" => return Some(self.create(body)),
            "GET batches" => self.list(query),
            "GET batches/ID" => self.look_at(index?),
            "POST batches/ID/cancel" => {
                self.batches[index?].status = "cancelling";
                self.describe(index?)
            }
            "GET batches/ID/results" => return Some((200, self.results(index?, |_| true))),
            "DELETE batches/ID" => {
                assert!(!self.batches[index?].lines[0].custom_id.starts_with("other"));
                self.batches[index?].is_deleted = true;
                json!({"id": id, "type": "message_batch_deleted"})
            }
            _ => return None,
        };
        Some((200, object.to_string()))
    }

    fn upload(&mut self, form: &str) -> Value {
        let boundary = form.lines().next().unwrap();
        let part = |name: &str| {
            let part = form
                .split(boundary)
                .find(|part| part.contains(&format!("form-data; name=\"{name}\"")));
            part.unwrap()
                .strip_suffix("\r\n")
                .unwrap()
                .split_once("\r\n\r\n")
                .unwrap()
        };
        assert!(part("purpose").1 == "batch" && form.ends_with(&format!("{boundary}--\r\n")));
        let (head, content) = part("file");
        let name = head
            .split("filename=\"")
            .nth(1)
            .unwrap()
            .split('"')
            .next()
            .unwrap();
        assert!(name.ends_with(".jsonl"));
        let id = format!("file_{}", self.calls.len());
        self.files.insert(id.clone(), (name.into(), content.into()));
        self.file(&id)
    }

    fn file(&self, id: &str) -> Value {
        let (name, content) = &self.files[id];
        json!({"id": id, "bytes": content.len(), "created_at": 1, "filename": name, "object": "file", "purpose": "batch", "status": "processed"})
    }

    fn create(&mut self, body: &str) -> (u16, String) {
        let (lines, request): (Vec<Line>, _) = match self.protocol {
            Protocol::Anthropic => (
                serde_json::from_str::<MessageBatchCreateParams>(body)
                    .unwrap()
                    .requests,
                None,
            ),
            Protocol::Openai => {
                let request: BatchCreateParams = serde_json::from_str(body).unwrap();
                let lines = self.files[&request.input_file_id].1.lines();
                let lines =
                    Vec::<Line>::from_iter(lines.map(|line| serde_json::from_str(line).unwrap()));
                let is_for_route = |it: &Line| {
                    it.method.as_deref() == Some("POST")
                        && it.url.as_ref() == Some(&request.endpoint)
                };
                assert!(request.completion_window == "24h" && lines.iter().all(is_for_route));
                assert!(["/v1/chat/completions", "/v1/embeddings"].contains(&&*request.endpoint));
                (lines, Some(request))
            }
        };
        let is_id = |id: &str| {
            id.len() <= 64
                && id
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        };
        assert!(
            lines
                .iter()
                .all(|line| is_id(&line.custom_id) && line.body["stream"].is_null())
        );
        assert_eq!(
            HashSet::<_>::from_iter(lines.iter().map(|line| &line.custom_id)).len(),
            lines.len()
        );
        let is_waiting = |batch: &&Batch| batch.status == "in_progress";
        let queued: usize = self
            .batches
            .iter()
            .filter(is_waiting)
            .map(|batch| batch.lines.len())
            .sum();
        let is_full = queued + lines.len() > self.queue;
        if is_full && self.protocol == Protocol::Anthropic {
            return (
                429,
                self.error(429, "Too many batch requests in the processing queue")
                    .to_string(),
            );
        }
        let full = json!({"code": "token_limit_exceeded", "message": "Enqueued token limit reached for m.", "line": null, "param": null});
        let error = is_full.then_some(full).or_else(|| (self.validate)(&lines));
        self.add_batch(lines, request);
        let index = self.batches.len() - 1;
        self.batches[index].status = if error.is_some() {
            "validating"
        } else {
            "in_progress"
        };
        self.batches[index].error = error;
        (200, self.describe(index).to_string())
    }

    fn add_batch(&mut self, lines: Vec<Line>, request: Option<BatchCreateParams>) {
        self.batches.push(Batch {
            id: format!("batch_{}", self.batches.len()),
            lines,
            request,
            status: "in_progress",
            error: None,
            results: Vec::new(),
            is_deleted: false,
        });
    }

    /// Newest first, and two to a page at most.
    fn list(&mut self, query: &str) -> Value {
        let cursor = if self.protocol == Protocol::Openai {
            "after"
        } else {
            "after_id"
        };
        let query = BTreeMap::from_iter(url::form_urlencoded::parse(query.as_bytes()));
        assert!(query.keys().all(|key| key == "limit" || key == cursor));
        let end = (query.get(cursor)).map_or(self.batches.len(), |id| {
            self.batches.iter().position(|it| it.id == *id).unwrap()
        });
        let listed = Vec::from_iter(
            (0..end)
                .rev()
                .filter(|&index| !self.batches[index].is_deleted),
        );
        let (limit, mut data) = (query["limit"].parse::<usize>().unwrap(), Vec::new());
        for &index in listed.iter().take(limit.min(2)) {
            // Asking for the newest alone is no waiting.
            data.push(if limit > 1 {
                self.look_at(index)
            } else {
                self.describe(index)
            });
        }
        json!({"object": "list", "has_more": listed.len() > data.len(), "data": data})
    }

    /// A cancelled batch has run every other request.
    fn look_at(&mut self, index: usize) -> Value {
        let status = self.batches[index].status;
        if status == "validating" {
            self.batches[index].status = "failed";
        } else if status == "cancelling" || (status == "in_progress" && !self.is_slow) {
            for (position, line) in self.batches[index]
                .lines
                .clone()
                .into_iter()
                .enumerate()
                .rev()
            {
                let (fate, body) = match status == "cancelling" && position % 2 == 1 {
                    true => (Fate::NotRun, Value::Null),
                    false => self.ask(&line.body, 0),
                };
                self.batches[index]
                    .results
                    .push((line.custom_id, fate, body));
            }
            let batch = &mut self.batches[index];
            batch.status = match batch
                .results
                .iter()
                .any(|(_, fate, _)| matches!(fate, Fate::NotRun))
            {
                _ if status == "cancelling" => "cancelled",
                true => "expired",
                false => "completed",
            };
            for (name, is_good) in [("output", true), ("error", false)] {
                let lines = self.results(index, |fate| (fate.status() == 200) == is_good);
                if self.batches[index].request.is_some() && !lines.is_empty() {
                    self.files
                        .insert(format!("{name}_{index}"), (name.into(), lines));
                }
            }
        }
        self.describe(index)
    }

    fn describe(&self, index: usize) -> Value {
        let Batch {
            id,
            lines,
            request,
            status,
            error,
            results,
            ..
        } = &self.batches[index];
        let count =
            |wanted: fn(&Fate) -> bool| results.iter().filter(|(_, fate, _)| wanted(fate)).count();
        let (good, not_run) = (
            count(|it| it.status() == 200),
            count(|it| matches!(it, Fate::NotRun)),
        );
        let is_cancelled = status.starts_with("cancel");
        match self.protocol {
            Protocol::Openai => json!({
                "id": id, "object": "batch", "status": status, "completion_window": "24h", "created_at": 1_800_000_000 + index / 3,
                "endpoint": request.as_ref().map_or("/v1/embeddings", |it| &it.endpoint),
                "input_file_id": request.as_ref().map_or("file_other", |it| &it.input_file_id),
                "metadata": request.as_ref().map(|it| &it.metadata),
                "errors": error.as_ref().filter(|_| *status == "failed").map(|error| json!({"object": "list", "data": [error]})),
                "output_file_id": (good > 0).then(|| format!("output_{index}")),
                "error_file_id": (good < results.len()).then(|| format!("error_{index}")),
                "request_counts": {"total": lines.len(), "completed": good, "failed": results.len() - good},
            }),
            Protocol::Anthropic => json!({
                "id": id, "type": "message_batch", "archived_at": null, "ended_at": null,
                "created_at": format!("2027-01-01T00:{:02}:00.123456Z", index / 3), "expires_at": "2027-01-02T00:00:00Z",
                "cancel_initiated_at": is_cancelled.then_some("2027-01-01T01:00:00Z"),
                "processing_status": match *status { "in_progress" => "in_progress", "cancelling" => "canceling", _ => "ended" },
                // The key must never go there.
                "results_url": (!results.is_empty()).then_some("http://127.0.0.1:1/results"),
                "request_counts": {
                    "processing": lines.len() - results.len(), "succeeded": good, "errored": results.len() - good - not_run,
                    "canceled": if is_cancelled { not_run } else { 0 }, "expired": if is_cancelled { 0 } else { not_run },
                },
            }),
        }
    }

    fn results(&self, index: usize, is_wanted: impl Fn(&Fate) -> bool) -> String {
        let batch = &self.batches[index];
        let [code, kind] = match batch.status {
            "cancelled" => ["batch_cancelled", "canceled"],
            _ => ["batch_expired", "expired"],
        };
        let wanted = batch.results.iter().filter(|(_, fate, _)| is_wanted(fate));
        let lines = wanted.map(|(id, fate, body)| match (self.protocol, fate) {
            (Protocol::Openai, Fate::NotRun) => json!({"id": "r", "custom_id": id, "response": null, "error": {"code": code, "message": "not run"}}),
            (Protocol::Openai, _) => json!({"id": "r", "custom_id": id, "response": {"status_code": fate.status(), "request_id": "r", "body": body}, "error": null}),
            (_, Fate::NotRun) => json!({"custom_id": id, "result": {"type": kind}}),
            (_, Fate::Error(..)) => json!({"custom_id": id, "result": {"type": "errored", "error": body}}),
            _ => json!({"custom_id": id, "result": {"type": "succeeded", "message": body}}),
        });
        lines.map(|line| format!("{line}\n")).collect()
    }

    /// `route` is 0 for a batch, and 1 outside one.
    fn ask(&mut self, body: &Value, route: usize) -> (Fate, Value) {
        let subject = |body: &Value| json!([body["messages"], body["input"]]).to_string();
        let before = self
            .asked
            .iter()
            .filter(|earlier| subject(earlier) == subject(body))
            .count();
        let request = Request {
            number: self.asked.len(),
            path: String::new(),
            body: body.clone(),
        };
        self.asked.push(body.clone());
        let fate = (self.model)(&request, before as u32);
        if fate.status() == 200 {
            self.billed.entry(subject(body)).or_default()[route] += 1;
        }
        let message = |content: Value, stop| {
            json!({
                "id": "m", "type": "message", "role": "assistant", "model": "m", "content": content, "stop_reason": stop,
                "usage": {"input_tokens": 10, "output_tokens": 5},
            })
        };
        let completion = |message: Value, finish| {
            json!({
                "id": "c", "object": "chat.completion", "created": 1, "model": "m",
                "choices": [{"index": 0, "message": message, "finish_reason": finish}],
                "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
            })
        };
        let reply = match (self.protocol, &fate, body["input"].as_array()) {
            (_, Fate::NotRun, _) => Value::Null,
            (_, Fate::Error(status, message), _) => self.error(*status, message),
            (.., Some(texts)) => {
                let vector = |(index, text): (usize, &Value)| json!({"object": "embedding", "index": index, "embedding": [text.to_string().len(), 1]});
                json!({"object": "list", "model": "m", "data": Value::from_iter(texts.iter().enumerate().map(vector)), "usage": {"prompt_tokens": 10, "total_tokens": 10}})
            }
            (_, Fate::Blocks(blocks), _) => message(blocks.clone(), "end_turn"),
            (Protocol::Anthropic, Fate::Text(text), _) => {
                message(json!([{"type": "text", "text": text}]), "end_turn")
            }
            (Protocol::Anthropic, Fate::Tool(name, input), _) => message(
                json!([{"type": "tool_use", "id": "t", "name": name, "input": input}]),
                "tool_use",
            ),
            (_, Fate::Text(text), _) => {
                completion(json!({"role": "assistant", "content": text}), "stop")
            }
            (_, Fate::Tool(name, input), _) => {
                let call = json!({"id": "t", "type": "function", "function": {"name": name, "arguments": input.to_string()}});
                completion(
                    json!({"role": "assistant", "content": null, "tool_calls": [call]}),
                    "tool_calls",
                )
            }
        };
        (fate, reply)
    }

    fn error(&self, status: u16, message: &str) -> Value {
        let kind = match status {
            400 => "invalid_request_error",
            402 => "billing_error",
            404 => "not_found_error",
            429 => "rate_limit_error",
            _ => "api_error",
        };
        match self.protocol {
            Protocol::Openai => {
                json!({"error": {"message": message, "type": kind, "param": null, "code": null}})
            }
            Protocol::Anthropic => {
                json!({"type": "error", "error": {"type": kind, "message": message}, "request_id": "r"})
            }
        }
    }
}

impl Fate {
    fn status(&self) -> u16 {
        match self {
            Self::Error(status, _) => *status,
            Self::NotRun => 0,
            _ => 200,
        }
    }
}
