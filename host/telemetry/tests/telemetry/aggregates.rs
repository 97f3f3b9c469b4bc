use warpline_telemetry::*;

use crate::script::{Column, pass, recorder, snapshot};

fn hold(columns: &[(&Column, Obstacle)]) {
    let load = |&(column, obstacle): &(&Column, _)| GroupLoad {
        group: column.group,
        queued: 9,
        running: 4,
        withheld_by: Some(obstacle),
    };
    let groups = columns.iter().map(load).collect();
    columns[0].0.telemetry.health(&SchedulerHealth {
        running_model: 4,
        row_window_full: true,
        groups,
        ..SchedulerHealth::default()
    });
}

fn report(column: &Column, snapshot: RequestSnapshot) {
    column
        .request(RequestEventKind::RequestLeaseAcquired)
        .snapshot(snapshot)
        .emit();
}

#[tokio::test(start_paused = true)]
async fn work_that_waits_in_the_ready_queue_is_put_down_to_its_endpoint() {
    for (state, cause) in [
        (snapshot(4), "sat at that cap for 100%"),
        (
            RequestSnapshot {
                current_limit: 2,
                ..snapshot(2)
            },
            "was held to about 2 requests at once",
        ),
        (
            RequestSnapshot {
                paced: true,
                ..snapshot(1)
            },
            "was paced to its rate limit for 100%",
        ),
        (
            RequestSnapshot {
                cooldown_remaining_seconds: 7.0,
                ..snapshot(0)
            },
            "was paused for 70%",
        ),
    ] {
        let recorder = recorder(Sinks::default());
        let column = Column::new(&recorder, "answer");
        report(&column, state);
        hold(&[(&column, Obstacle::EndpointShare(column.endpoint))]);
        pass(10.0).await;
        let verdict = recorder.finish().verdict(None);
        assert!(
            verdict
                .cause
                .starts_with(&format!("local/answer-model {cause}")),
            "{verdict}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_pause_of_an_endpoint_that_caught_up_is_not_the_cause() {
    let recorder = recorder(Sinks::default());
    let (slow, paused) = (
        Column::new(&recorder, "slow"),
        Column::new(&recorder, "paused"),
    );
    report(&slow, snapshot(4));
    report(
        &paused,
        RequestSnapshot {
            cooldown_remaining_seconds: 8.0,
            ..snapshot(0)
        },
    );
    let slow_is_full = (&slow, Obstacle::EndpointShare(slow.endpoint));
    hold(&[slow_is_full, (&paused, Obstacle::Cooldown(paused.endpoint))]);
    pass(8.0).await;
    hold(&[slow_is_full]);
    pass(2.0).await;
    let verdict = recorder.finish().verdict(None);
    assert_eq!(verdict.shares[&LimitedBy::RequestAdmission], 1.0);
    assert!(verdict.cause.starts_with("local/slow-model"), "{verdict}");
}

#[tokio::test(start_paused = true)]
async fn a_long_run_keeps_a_short_timeline_that_loses_no_time() {
    let recorder = recorder(Sinks::default());
    let column = Column::new(&recorder, "answer");
    for minute in 0..20_000 {
        report(&column, snapshot(minute % 2 * 4));
        pass(60.0).await;
    }
    let aggregates = recorder.finish();
    let steps = &aggregates.timeline.steps;
    let in_flight: f32 = steps.iter().map(|step| step.endpoints[0].in_flight).sum();
    assert!((200..=400).contains(&steps.len()));
    assert!((in_flight / 2_400_000.0 - 1.0).abs() < 1e-4, "{in_flight}");
    assert_eq!(aggregates.endpoints[0].traffic.request_seconds, 2_400_000.0);
}

#[tokio::test(start_paused = true)]
async fn numbers_that_a_provider_sends_cannot_overflow_the_totals() {
    let recorder = recorder(Sinks::default());
    let column = Column::new(&recorder, "answer");
    let usage = Some(warpline_core::model::Usage {
        input_tokens: u64::MAX,
        output_tokens: u64::MAX,
        cached_tokens: None,
        cache_write_tokens: None,
    });
    for pause in [f64::NAN, f64::INFINITY, -1.0] {
        let state = RequestSnapshot {
            cooldown_remaining_seconds: pause,
            waiters: 1,
            ..snapshot(4)
        };
        column
            .request(RequestEventKind::ModelRequestCompleted)
            .usage(usage)
            .snapshot(state)
            .emit();
        pass(1.0).await;
    }
    let traffic = &recorder.finish().endpoints[0].traffic;
    assert_eq!(
        (
            traffic.input_tokens,
            traffic.cooldown_seconds,
            traffic.at_cap_seconds
        ),
        (u64::MAX, 1.0, 2.0)
    );
}

#[tokio::test(start_paused = true)]
async fn events_in_quick_succession_make_up_no_cooldown() {
    let recorder = recorder(Sinks::default());
    let column = Column::new(&recorder, "answer");
    for _ in 0..100 {
        report(
            &column,
            RequestSnapshot {
                waiters: 1,
                ..snapshot(4)
            },
        );
        pass(0.000_1).await;
    }
    let aggregates = recorder.finish();
    assert_eq!(aggregates.endpoints[0].traffic.cooldown_seconds, 0.0);
    assert!(
        aggregates
            .timeline
            .steps
            .iter()
            .all(|step| step.endpoints[0].cooldown == 0.0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_lease_given_back_unused_is_no_failure_to_wait_out() {
    for (outcome, verdict) in [
        ("local_cancelled", LimitedBy::Dependency),
        ("provider_failure", LimitedBy::ProviderCooldown),
    ] {
        let recorder = recorder(Sinks::default());
        let column = Column::new(&recorder, "answer");
        let attempt = column.telemetry.attempt().leased(1);
        let event = |kind| column.request(kind).attempt(attempt);
        event(RequestEventKind::RequestLeaseAcquired).emit();
        event(RequestEventKind::RequestLeaseReleased)
            .reason(
                outcome
                    .parse::<warpline_telemetry::RequestReason>()
                    .unwrap(),
            )
            .emit();
        column.telemetry.health(&SchedulerHealth {
            running_model: 1,
            ..SchedulerHealth::default()
        });
        pass(1.0).await;
        assert_eq!(recorder.finish().verdict(None).limited_by, verdict);
    }
}

#[tokio::test(start_paused = true)]
async fn a_higher_cap_is_advised_only_for_an_endpoint_that_answers() {
    for (outcome, setting, words) in [
        (
            Some("success"),
            Some("max_parallel_requests"),
            "never refused",
        ),
        (Some("provider_failure"), None, "answered only 0 of 4 calls"),
        (None, None, "answered only 0 of 4 calls"),
    ] {
        let recorder = recorder(Sinks::default());
        let column = Column::new(&recorder, "answer");
        for lease in 0..4 {
            let attempt = column.telemetry.attempt().leased(lease);
            let event = |kind| column.request(kind).attempt(attempt);
            event(RequestEventKind::RequestLeaseAcquired).emit();
            event(RequestEventKind::ModelRequestStarted).emit();
            if let Some(outcome) = outcome {
                event(RequestEventKind::RequestLeaseReleased)
                    .reason(
                        outcome
                            .parse::<warpline_telemetry::RequestReason>()
                            .unwrap(),
                    )
                    .emit();
            }
        }
        report(&column, snapshot(4));
        hold(&[(&column, Obstacle::EndpointShare(column.endpoint))]);
        pass(10.0).await;
        let verdict = recorder.finish().verdict(None);
        assert_eq!(verdict.setting, setting, "{verdict}");
        assert!(verdict.cause.contains(words), "{verdict}");
    }
}

#[tokio::test(start_paused = true)]
async fn work_between_calls_is_not_put_down_to_the_row_groups() {
    for (seconds, is_advised) in [(0.05, false), (10.0, true)] {
        let recorder = recorder(Sinks::default());
        Column::new(&recorder, "answer")
            .telemetry
            .health(&SchedulerHealth {
                running_model: 1,
                ..SchedulerHealth::default()
            });
        pass(seconds).await;
        let verdict = recorder.finish().verdict(None);
        assert_eq!(verdict.setting, None);
        assert!(
            verdict
                .cause
                .contains("work between calls, mostly in `answer`"),
            "{verdict}"
        );
        assert_eq!(verdict.advice.contains("tools or plugin"), is_advised);
        assert_eq!(verdict.to_string().ends_with("of the run."), !is_advised);
    }
}
