use warpline_telemetry::*;

use crate::script::{Collector, Column, pass, recorder, waits};

fn join(collector: &Collector) -> (Vec<TaskTimeline>, Vec<RequestTimeline>) {
    let mut view = CorrelatedRuntimeView::default();
    let (mut tasks, mut requests) = (Vec::new(), Vec::new());
    for event in collector.0.lock().iter() {
        match event {
            Event::Scheduler(event) => tasks.extend(view.observe_scheduler(event)),
            Event::Request(event) => requests.extend(view.observe_request(event)),
        }
    }
    (tasks, requests)
}

#[tokio::test(start_paused = true)]
async fn the_two_streams_join_into_thirteen_moments_and_seven_waits() {
    let collector = Collector::new();
    let recorder = recorder(Sinks::default().both(collector.clone()));
    Column::new(&recorder, "answer").run_task(0).await;
    let aggregates = recorder.finish();

    let (tasks, requests) = join(&collector);
    let (task, request) = (tasks[0], requests[0]);
    let moments = [
        task.dependency_ready,
        task.enqueued,
        task.selected,
        task.lease_acquired,
        task.worker_spawned,
        Some(request.wait_started),
        request.wait_completed,
        request.lease_acquired,
        request.model_request_started,
        request.model_request_completed,
        request.lease_released,
        task.completed,
        Some(task.lease_released),
    ];
    assert_eq!(
        moments,
        [1, 1, 3, 6, 6, 7, 16, 16, 16, 22, 22, 29, 29].map(|at| Some(f64::from(at)))
    );
    assert_eq!(waits(&task.waits), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    assert_eq!(task.own_work, 8.0);
    assert_eq!(aggregates.columns[0].waits, task.waits);
}

#[tokio::test(start_paused = true)]
async fn each_stream_gives_its_half_with_the_other_off() {
    let (scheduler, request) = (Collector::new(), Collector::new());
    let recorder = recorder(
        Sinks::default()
            .scheduler(scheduler.clone())
            .request(request.clone()),
    );
    Column::new(&recorder, "answer").run_task(0).await;
    recorder.finish();

    let (tasks, requests) = join(&scheduler);
    assert_eq!(
        (&waits(&tasks[0].waits)[..3], requests.len()),
        (&[1.0, 2.0, 3.0][..], 0)
    );
    let (tasks, requests) = join(&request);
    assert_eq!(
        (&waits(&requests[0].waits)[3..6], tasks.len()),
        (&[4.0, 5.0, 6.0][..], 0)
    );
}

#[tokio::test(start_paused = true)]
async fn an_immediate_grant_waits_for_no_time_and_a_cancelled_wait_ends_its_attempt() {
    let collector = Collector::new();
    let recorder = recorder(Sinks::default().request(collector.clone()));
    let column = Column::new(&recorder, "answer");
    let (granted, cancelled) = (
        column.telemetry.attempt().leased(1),
        column.telemetry.attempt(),
    );
    column
        .request(RequestEventKind::RequestWaitStarted)
        .attempt(cancelled)
        .emit();
    pass(2.0).await;
    column
        .request(RequestEventKind::RequestLeaseAcquired)
        .attempt(granted)
        .emit();
    column
        .request(RequestEventKind::RequestLeaseReleased)
        .attempt(granted)
        .emit();
    column
        .request(RequestEventKind::RequestWaitCancelled)
        .attempt(cancelled)
        .emit();
    recorder.finish();

    let (_, requests) = join(&collector);
    assert_eq!(
        (requests[0].wait_started, requests[0].wait_completed),
        (2.0, Some(2.0))
    );
    assert_eq!(
        (
            requests[1].waits.request_admission,
            requests[1].lease_acquired
        ),
        (2.0, None)
    );
}

#[tokio::test(start_paused = true)]
async fn a_correlation_follows_child_futures_and_no_other_task() {
    use RuntimeCorrelationProvider as Provider;
    let work = |id| async move {
        let task = TaskTag::new(ColumnId::default(), 0, id);
        let child = |seconds| async move {
            tokio::time::sleep(std::time::Duration::from_secs(seconds)).await;
            Provider::current()
        };
        let seen = Provider::scope(task, async {
            let handed_on = tokio::spawn(Provider::scope(Provider::current(), child(2)));
            let stranger = tokio::spawn(child(1));
            tokio::join!(
                child(id),
                child(3),
                async { handed_on.await.unwrap() },
                async { stranger.await.unwrap() }
            )
        });
        assert_eq!(seen.await, (Some(task), Some(task), Some(task), None));
        assert_eq!(Provider::current(), None);
    };
    tokio::join!(work(1), work(2), work(4));
}
