use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::IntoResponse;
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use warpline_config::{ModelConfig, ProviderConfig};
use warpline_core::model::{ChatReply, ChatRequest, Message, ModelReply, ModelRequest};
use warpline_core::{Failure, Problem, Random};
use warpline_providers::{ExecutorOptions, ModelRequestExecutor};

/// One alias `a` of a model on the provider `p`. The model is `m` unless `parameters` has `model`.
pub(crate) struct Rig(pub Arc<ModelRequestExecutor>);

impl Rig {
    pub(crate) fn try_new(
        mut provider: Value,
        mut parameters: Value,
        options: ExecutorOptions,
    ) -> Result<Self, Problem> {
        provider["name"] = "p".into();
        let name = parameters
            .as_object_mut()
            .unwrap()
            .remove("model")
            .unwrap_or("m".into());
        let model = json!({"alias": "a", "model": name, "provider": "p", "inference_parameters": parameters});
        let model: ModelConfig = serde_json::from_value(model).unwrap();
        let provider: ProviderConfig = serde_json::from_value(provider).unwrap();
        ModelRequestExecutor::new(&[model], &[provider], options)
            .map(|executor| Self(executor.into()))
    }

    pub(crate) fn new(provider: Value, parameters: Value) -> Self {
        Self::try_new(provider, parameters, ExecutorOptions::default()).unwrap()
    }

    pub(crate) fn mock(script: Value, parameters: Value) -> Self {
        Self::new(json!({"provider_type": "mock", "mock": script}), parameters)
    }

    pub(crate) async fn call(&self, request: ModelRequest) -> Result<ModelReply, Failure> {
        self.0
            .execute(&self.0.prepare("a", request, Random::new(1))?)
            .await
    }

    pub(crate) async fn chat(&self, request: ChatRequest) -> Result<ChatReply, Failure> {
        match self.call(ModelRequest::Chat(request)).await? {
            ModelReply::Chat(reply) => Ok(reply),
            other => panic!("{other:?}"),
        }
    }

    pub(crate) async fn ask(&self, prompt: impl Into<String>) -> Result<ChatReply, Failure> {
        self.chat(question(prompt)).await
    }

    /// Asks `count` different questions at once.
    pub(crate) async fn ask_many(&self, count: usize) -> Vec<Result<ChatReply, Failure>> {
        futures::future::join_all((0..count).map(|row| self.ask(format!("row {row}")))).await
    }

    pub(crate) fn requests(&self) -> u64 {
        self.0.usage()[0].requests
    }

    pub(crate) fn assert_idle(&self) {
        let pressure = self.0.pressure().endpoint(0);
        assert_eq!((pressure.in_flight, pressure.waiters), (0, 0));
    }
}

pub(crate) fn question(prompt: impl Into<String>) -> ChatRequest {
    ChatRequest {
        messages: vec![Message::user(prompt)],
        ..ChatRequest::default()
    }
}

pub(crate) fn completion(message: Value) -> Value {
    json!({"choices": [{"message": message, "finish_reason": "stop"}]})
}

/// A good reply in the chat and the messages protocol at once.
pub(crate) fn fine() -> (StatusCode, Json<Value>) {
    let mut reply = completion(json!({"content": "Hi"}));
    reply["content"] = json!([{"type": "text", "text": "Hi"}]);
    (StatusCode::OK, Json(reply))
}

pub(crate) fn refusal(status: u16, message: &str) -> (StatusCode, Json<Value>) {
    let status = StatusCode::from_u16(status).unwrap();
    (status, Json(json!({"error": {"message": message}})))
}

#[derive(Clone)]
pub(crate) struct Seen {
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Value,
}

/// An HTTP server on loopback that remembers its requests.
pub(crate) struct Server {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Server {
    pub(crate) async fn json(reply: Value) -> Self {
        Self::replying(Json(reply)).await
    }

    pub(crate) async fn replying(reply: impl IntoResponse + Clone + Send + Sync + 'static) -> Self {
        Self::answering(move |_| reply.clone()).await
    }

    pub(crate) async fn answering<R: IntoResponse + Send + 'static>(
        answer: impl Fn(&Seen) -> R + Clone + Send + Sync + 'static,
    ) -> Self {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let handler = async move |uri, headers, body: String| {
            let body = serde_json::from_str(&body).unwrap_or_default();
            let request = Seen { uri, headers, body };
            log.lock().push(request.clone());
            answer(&request)
        };
        Self {
            url: serve(Router::new().fallback(handler)).await,
            seen,
        }
    }

    pub(crate) fn seen(&self) -> Vec<Seen> {
        self.seen.lock().clone()
    }

    pub(crate) fn last(&self) -> Seen {
        self.seen().pop().unwrap()
    }
}

pub(crate) async fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

async fn serve(router: Router) -> String {
    let (listener, port) = listen().await;
    tokio::spawn(axum::serve(listener, router).into_future());
    format!("http://127.0.0.1:{port}")
}
