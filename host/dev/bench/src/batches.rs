//! What it takes to have very many requests waiting in batches, in OpenAI's protocol.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Result, ensure};
use axum::extract::{DefaultBodyLimit, Path as Id, State};
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::process;

/// About 1 KB, so that the requests together take far more than the run may.
const PROMPT: &str =
    "Write a paragraph about {{ id }}.{{ ' Keep to the facts, and be brief.' * 30 }}";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(long, default_value_t = 1_000_000)]
    rows: usize,
}

/// No batch ends until every request has been submitted.
#[derive(Default)]
struct Account {
    rows: usize,
    /// By file, the ids of its requests. A batch and its results are named after their file.
    files: HashMap<String, Vec<String>>,
    submitted: usize,
    largest_batch: usize,
    batches: usize,
}

type Shared = State<Arc<Mutex<Account>>>;

pub(crate) fn measure(&Args { rows }: &Args, warpline: &Path) -> Result<Value> {
    let account = Arc::new(Mutex::new(Account {
        rows,
        ..Account::default()
    }));
    let routes = Router::new()
        .route("/files", post(upload))
        .route("/files/{id}", delete(async || "{}"))
        .route("/files/{id}/content", get(results))
        .route("/batches", post(create).get(async || r#"{"data": []}"#))
        .route("/batches/{id}", get(poll))
        .layer(DefaultBodyLimit::disable())
        .with_state(account.clone());
    let runtime = tokio::runtime::Runtime::new()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let endpoint = format!("http://{}", listener.local_addr()?);
    runtime.spawn(axum::serve(listener, routes).into_future());

    let folder = tempfile::tempdir()?;
    let job = json!({
        "model_configs": [{"alias": "m", "model": "m", "provider": "p", "skip_health_check": true}],
        "columns": [
            {"name": "id", "column_type": "sampler", "sampler_type": "uuid", "params": {}},
            {"name": "text", "column_type": "llm-text", "model_alias": "m", "prompt": PROMPT},
        ],
    });
    let providers = json!({"providers": [{"name": "p", "endpoint": endpoint}]});
    std::fs::write(folder.path().join("job.json"), job.to_string())?;
    std::fs::write(folder.path().join("providers.json"), providers.to_string())?;
    let ended = process::run(
        Command::new(warpline)
            .args([
                "create",
                "job.json",
                "--providers",
                "providers.json",
                "--batch",
            ])
            .args(["-n", &rows.to_string()])
            .current_dir(&folder),
    )?;
    let account = account.lock();
    ensure!(
        account.submitted == rows,
        "{} requests were submitted",
        account.submitted
    );
    Ok(json!({
        "requests": rows,
        "batches": account.batches,
        "largest_batch": account.largest_batch,
        "seconds": ended.wall_seconds,
        "cpu_seconds": ended.cpu_seconds,
        "peak_memory_mb": ended.peak_memory_mb,
    }))
}

async fn upload(State(account): Shared, form: String) -> Json<Value> {
    let ids = form.lines().filter_map(|line| {
        let (id, _) = line.strip_prefix(r#"{"custom_id":""#)?.split_once('"')?;
        Some(id.to_owned())
    });
    let mut account = account.lock();
    let name = format!("file-{}", account.files.len());
    account.files.insert(name.clone(), ids.collect());
    Json(json!({"id": name}))
}

async fn create(State(account): Shared, Json(request): Json<Value>) -> Json<Value> {
    let (mut account, file) = (
        account.lock(),
        request["input_file_id"].as_str().unwrap_or_default(),
    );
    let requests = account.files[file].len();
    account.submitted += requests;
    account.batches += 1;
    account.largest_batch = account.largest_batch.max(requests);
    Json(json!({"id": file, "created_at": 0, "status": "in_progress"}))
}

async fn poll(State(account): Shared, Id(id): Id<String>) -> Json<Value> {
    let account = account.lock();
    let status = if account.submitted < account.rows {
        "in_progress"
    } else {
        "completed"
    };
    let counts = json!({"completed": account.files[&id].len()});
    Json(
        json!({"id": id, "created_at": 0, "status": status, "output_file_id": id, "request_counts": counts}),
    )
}

async fn results(State(account): Shared, Id(id): Id<String>) -> String {
    let message = json!({"role": "assistant", "content": " It goes on for a while.".repeat(20)});
    let usage = json!({"prompt_tokens": 250, "completion_tokens": 120});
    let body = json!({"choices": [{"finish_reason": "stop", "message": message}], "usage": usage});
    let response = json!({"status_code": 200, "body": body}).to_string();
    let line = |id| format!("{{\"custom_id\":\"{id}\",\"response\":{response}}}\n");
    account.lock().files[&id].iter().map(line).collect()
}
