//! Runs the engine as a library, with a native column type and an event sink of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};
use warpline_core::{
    Batch, BoxFuture, CellResult, ColumnSpec, ColumnType, DataType, Description, Generator,
    JobContext, Problem, decode,
};
use warpline_engine::{Control, CreateOptions, Engine, Job, Sinks};
use warpline_telemetry::{RequestAdmissionEvent, RequestAdmissionEventSink, SinkResult};

struct Length;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct LengthConfig {
    source: String,
}

impl ColumnType for Length {
    fn name(&self) -> &str {
        "length"
    }

    fn config_schema(&self) -> Value {
        json!({"properties": {"source": {"type": "string"}}, "required": ["source"]})
    }

    fn build(
        &self,
        column: &ColumnSpec,
        _: &JobContext<'_>,
    ) -> Result<Arc<dyn Generator>, Problem> {
        let LengthConfig { source } = decode(&column.config.clone().into())?;
        let description =
            Description::new(&column.name, DataType::Int).reading("source", [&source]);
        Ok(Arc::new(LengthOf {
            source,
            description,
        }))
    }
}

struct LengthOf {
    source: String,
    description: Description,
}

impl Generator for LengthOf {
    fn description(&self) -> &Description {
        &self.description
    }

    fn generate(&self, batch: Batch) -> BoxFuture<'_, Vec<CellResult>> {
        batch.compute(|cell| {
            let text = cell.get(&self.source).and_then(Value::as_str);
            Ok(json!(text.map(|text| text.chars().count())).into())
        })
    }
}

#[derive(Default)]
struct TokenMeter(AtomicU64);

impl RequestAdmissionEventSink for TokenMeter {
    fn emit_request_event(&self, event: &RequestAdmissionEvent) -> SinkResult {
        self.0
            .fetch_add(event.output_tokens.unwrap_or(0), Ordering::Relaxed);
        Ok(())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    warpline_engine::confine_compiling();
    let job = json!({
        "model_configs": [{"alias": "poet", "model": "any", "provider": "mock"}],
        "columns": [
            {"name": "poem", "column_type": "llm-text", "model_alias": "poet", "prompt": "Write a haiku."},
            {"name": "letters", "column_type": "length", "source": "poem"},
        ],
    });
    let meter = Arc::new(TokenMeter::default());
    let engine = Engine::new()
        .with_column_type(Arc::new(Length))
        .with_sinks(Sinks::default().request(meter.clone()));
    let pipeline = engine.plan(Job::from_values(job, Value::Null, Value::Null)?)?;

    let folder = tempfile::tempdir()?;
    let created = pipeline
        .create(CreateOptions::new(20, folder.path()))?
        .execute(&Control::default())
        .await?;
    let (rows, tokens) = (
        created.summary.outcome.rows_written,
        meter.0.load(Ordering::Relaxed),
    );
    anyhow::ensure!(
        rows == 20 && tokens > 0,
        "the run fell short: {:?}",
        created.outcome.stop
    );
    println!("{rows} rows, {tokens} tokens. {}", created.outcome.verdict);
    Ok(())
}

#[test]
fn it_runs() {
    main().unwrap();
}
