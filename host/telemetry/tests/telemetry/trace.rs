use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use strum::VariantArray;
use warpline_telemetry::*;

use crate::script::{Column, waits};

async fn traced(name: &str) -> (String, RunAggregates) {
    let folder = tempfile::tempdir().unwrap();
    let recorder = Recorder::start(RecorderOptions {
        folder: Some(folder.path().into()),
        trace: true,
        ..RecorderOptions::default()
    });
    let column = Column::new(&recorder, name);
    column.run_task(0).await;
    let load = GroupLoad {
        group: column.group,
        queued: 1,
        running: 0,
        withheld_by: Some(Obstacle::Cooldown(column.endpoint)),
    };
    column.telemetry.health(&SchedulerHealth {
        groups: vec![load],
        ..SchedulerHealth::default()
    });
    SchedulerEventKind::VARIANTS
        .iter()
        .for_each(|&kind| column.telemetry.scheduler(kind).emit());
    RequestEventKind::VARIANTS
        .iter()
        .for_each(|&kind| column.request(kind).emit());
    let aggregates = recorder.finish();
    (
        fs::read_to_string(folder.path().join(Event::FILE)).unwrap(),
        aggregates,
    )
}

#[test]
fn the_published_schema_is_current() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("schema/events-v1.json");
    let current = format!("{:#}\n", Event::schema().as_value());
    if std::env::var_os("UPDATE_EXPECT").is_some() {
        fs::write(&file, &current).unwrap();
    }
    assert!(
        fs::read_to_string(file).unwrap() == current,
        "run this test with UPDATE_EXPECT=1"
    );
    assert_eq!(
        (
            SchedulerEventKind::VARIANTS.len(),
            RequestEventKind::VARIANTS.len()
        ),
        (27, 19)
    );
}

#[tokio::test(start_paused = true)]
async fn every_line_meets_the_schema_and_each_stream_counts_from_one() {
    let (trace, aggregates) = traced("answer").await;
    let schema = jsonschema::validator_for(Event::schema().as_value()).unwrap();
    let events: Vec<Value> = trace
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    for event in &events {
        assert!(schema.is_valid(event), "{event}");
        assert_eq!(
            json!(serde_json::from_value::<Event>(event.clone()).unwrap()),
            *event
        );
    }
    for (stream, count) in [
        ("scheduler", aggregates.scheduler_events),
        ("request", aggregates.request_events),
    ] {
        let sequence = events
            .iter()
            .filter(|event| event["stream"] == stream)
            .map(|event| event["sequence"].as_u64().unwrap());
        assert!(sequence.eq(1..=count));
    }
    let mut sent = events
        .iter()
        .find(|event| event["event_kind"] == "model_request_started")
        .unwrap()
        .clone();
    assert_eq!(
        (
            &sent["task_lease_id"],
            &sent["captured_correlation"]["task_column"]
        ),
        (&json!(200), &json!("answer"))
    );
    sent["stream"] = json!("scheduler");
    assert!(!schema.is_valid(&sent));
}

#[tokio::test(start_paused = true)]
async fn a_trace_is_read_past_other_runs_and_a_cut_line() {
    let name = "a \"quoted\"\nname";
    let ((trace, aggregates), (other, _)) = (traced(name).await, traced("other").await);
    let file = format!("{other}{trace}{}", &trace[..40]);
    let mut tasks = Vec::new();
    let summary =
        CorrelatedRuntimeView::read_trace(file.as_bytes(), &aggregates.run_id, |view, joined| {
            if let Joined::Task(task) = joined {
                tasks.push((
                    view.column(task.column).unwrap().to_owned(),
                    waits(&task.waits),
                ));
            }
            Ok(())
        })
        .unwrap();
    assert_eq!(
        tasks,
        [(name.into(), vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0])]
    );
    assert_eq!(
        (summary.events, summary.skipped_lines),
        (
            trace.lines().count() as u64,
            other.lines().count() as u64 + 1
        )
    );
}
