use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use warpline_telemetry::*;

use crate::script::{Collector, recorder};

struct Scripted<F>(F);

impl<F: Fn(u64) -> SinkResult + Send + Sync> SchedulerAdmissionEventSink for Scripted<F> {
    fn emit_scheduler_event(&self, event: &SchedulerAdmissionEvent) -> SinkResult {
        self.0(event.sequence)
    }
}

fn emit(count: u64, sinks: Sinks) -> RunAggregates {
    let recorder = recorder(sinks);
    let telemetry = recorder.telemetry();
    (0..count).for_each(|_| telemetry.scheduler(SchedulerEventKind::QueueEmpty).emit());
    recorder.finish()
}

#[test]
fn sinks_that_fail_or_panic_lose_only_their_own_events_and_are_reported() {
    let failing = Scripted(|sequence| {
        if sequence % 10 == 0 {
            Err("the pipe broke".into())
        } else {
            Ok(())
        }
    });
    let panicking = Scripted(|sequence| {
        if sequence == 31 {
            panic!("a sink's bug")
        } else {
            Ok(())
        }
    });
    let sound = Collector::new();
    let aggregates = emit(
        100,
        Sinks::default()
            .scheduler(Arc::new(failing))
            .scheduler(Arc::new(panicking))
            .both(sound.clone()),
    );
    assert_eq!(
        aggregates.warnings(),
        [
            "a scheduler sink lost 10 events: the pipe broke",
            "a scheduler sink lost 70 events: it panicked"
        ]
    );
    assert_eq!(sound.0.lock().len(), 100);
}

#[test]
fn a_sink_that_never_returns_does_not_hold_the_run() {
    let (_release, blocked) = mpsc::channel::<()>();
    let blocked = Mutex::new(blocked);
    let stalled = Scripted(move |_| Ok(blocked.lock().recv()?));
    let aggregates = emit(150_000, Sinks::default().scheduler(Arc::new(stalled)));
    assert_eq!(
        aggregates.warnings(),
        ["a scheduler sink lost 150000 events: it could not keep up"]
    );
}

#[test]
fn a_folder_that_cannot_be_written_gives_warnings() {
    let folder = tempfile::tempdir().unwrap().path().join("gone");
    let recorder = Recorder::start(RecorderOptions {
        folder: Some(folder),
        trace: true,
        ..RecorderOptions::default()
    });
    recorder
        .telemetry()
        .scheduler(SchedulerEventKind::QueueEmpty)
        .emit();
    let warnings = recorder.finish().warnings();
    assert!(
        warnings[0].starts_with("events.jsonl lost 1 events: "),
        "{warnings:?}"
    );
    assert!(
        warnings[1].starts_with("telemetry.json could not be saved"),
        "{warnings:?}"
    );
}
