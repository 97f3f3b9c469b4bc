use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use warpline_core::SchedulingMetadata::{CustomModel, Local, Model};
use warpline_core::{
    Batch, BoxFuture, CellResult, ColumnSpec, ColumnType, DataType, Description, Generator,
    JobContext, Problem, SchedulingMetadata, SchedulingMetadataError,
};
use warpline_engine::{Control, PreviewOptions};

use crate::support::Simulation;

type Answer = Result<Option<SchedulingMetadata>, SchedulingMetadataError>;

/// Gives its answers in turn.
#[derive(Clone)]
struct Declares(Description, Vec<Answer>, Arc<AtomicUsize>);

impl ColumnType for Declares {
    fn name(&self) -> &str {
        "declares"
    }

    fn config_schema(&self) -> Value {
        json!({})
    }

    fn build(&self, _: &ColumnSpec, _: &JobContext<'_>) -> Result<Arc<dyn Generator>, Problem> {
        Ok(Arc::new(self.clone()))
    }
}

impl Generator for Declares {
    fn description(&self) -> &Description {
        &self.0
    }

    fn scheduling_metadata(&self) -> Answer {
        self.1[self.2.fetch_add(1, Ordering::Relaxed) % self.1.len()].clone()
    }

    fn generate(&self, batch: Batch) -> BoxFuture<'_, Vec<CellResult>> {
        batch.compute(|_| Ok(Value::from(true).into()))
    }
}

/// The column's task group and the job's warnings, or the error.
async fn resolve(aliases: &[&str], answers: &[Answer]) -> Result<(String, String), String> {
    let mut simulation = Simulation::new()
        .model("a", 6, json!({}))
        .model("b", 20, json!({}));
    simulation.models.push(
        json!({"alias": "also-a", "model": "a", "provider": "test", "skip_health_check": true}),
    );
    simulation.columns = vec![json!({"name": "x", "column_type": "declares"})];
    let mut description = Description::new("x", DataType::Bool);
    description.model_aliases = aliases.iter().map(ToString::to_string).collect();
    let engine = simulation.engine().with_column_type(Arc::new(Declares(
        description,
        answers.to_vec(),
        Arc::default(),
    )));
    let pipeline = simulation
        .plan(&engine)
        .map_err(|error| error.to_string())?;
    let preview = pipeline
        .preview(PreviewOptions::new(1, ""), &Control::default())
        .await
        .unwrap();
    let group = preview
        .outcome
        .capacity_plan
        .observed_maxima
        .queued_tasks_by_group
        .into_keys()
        .collect();
    Ok((group, pipeline.warnings().join("\n")))
}

fn local(resource: &str, weight: u32) -> SchedulingMetadata {
    Local {
        resource: resource.into(),
        weight,
    }
}

#[tokio::test(start_paused = true)]
async fn silence_gives_metadata_from_the_aliases_with_no_warning() {
    assert_eq!(
        resolve(&[], &[Ok(None)]).await.unwrap(),
        ("local/default".into(), String::new())
    );
    assert_eq!(
        resolve(&["also-a", "a"], &[Ok(None)]).await.unwrap(),
        ("model/test/a/chat-completion".into(), String::new())
    );
}

#[tokio::test(start_paused = true)]
async fn several_endpoints_give_one_custom_model_in_any_order() {
    let (group, warning) = resolve(&["a", "b"], &[Ok(None)]).await.unwrap();
    assert!(
        group.starts_with("custom_model/") && warning.contains("several endpoints"),
        "{group}: {warning}"
    );
    let reversed = Model {
        aliases: vec!["b".into(), "a".into()],
    };
    assert_eq!(
        resolve(&["a", "b"], &[Ok(Some(reversed))]).await.unwrap().0,
        group
    );
}

#[tokio::test(start_paused = true)]
async fn a_declared_weight_is_clamped() {
    let greedy = CustomModel {
        namespace: "acme".into(),
        resource: "ocr".into(),
        version: "2".into(),
        weight: u32::MAX,
    };
    let (group, warning) = resolve(&["b"], &[Ok(Some(greedy))]).await.unwrap();
    assert_eq!(group, "custom_model/acme/ocr/2");
    assert!(warning.ends_with("counts as 20"), "{warning}");
}

#[tokio::test(start_paused = true)]
async fn an_error_is_fatal_only_without_a_valid_fallback() {
    let error = |fallback: Option<SchedulingMetadata>| {
        let diagnostics = vec!["looked in two places".into()];
        [Err(SchedulingMetadataError {
            code: "no-gpu".into(),
            message: "no device".into(),
            diagnostics,
            fallback: fallback.map(Box::new),
        })]
    };
    let (group, warning) = resolve(&[], &error(Some(local("cpu", 1)))).await.unwrap();
    assert_eq!(group, "local/cpu");
    assert!(
        warning.contains("no device (no-gpu); looked in two places"),
        "{warning}"
    );
    assert!(
        resolve(&[], &error(None))
            .await
            .unwrap_err()
            .contains("no device (no-gpu)")
    );
    assert!(
        resolve(&[], &error(Some(local("cpu", 0))))
            .await
            .unwrap_err()
            .contains("weight of zero")
    );
}

#[tokio::test(start_paused = true)]
async fn invalid_or_unsteady_metadata_is_always_fatal() {
    let cases = [
        (vec![local("cpu", 0)], "weight of zero"),
        (vec![local(" ", 1)], "empty name"),
        (
            vec![Model {
                aliases: Vec::new(),
            }],
            "no model alias",
        ),
        (
            vec![Model {
                aliases: vec!["b".into()],
            }],
            "does not declare",
        ),
        (
            vec![local("cpu", 1), local("cpu", 2)],
            "differs between two calls",
        ),
    ];
    for (answers, expected) in cases {
        let answers: Vec<Answer> = answers
            .into_iter()
            .map(|metadata| Ok(Some(metadata)))
            .collect();
        let error = resolve(&["a"], &answers).await.unwrap_err();
        assert!(error.contains(expected) && error.contains("`x`"), "{error}");
    }
}
