//! The controller, on tokio's paused clock.

use std::collections::HashSet;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::json;
use strum::VariantArray;
use tokio::time::{Instant, timeout};
use warpline_config::{ModelConfig, RequestAdmissionSettings};
use warpline_core::RequestDomain;
use warpline_telemetry::*;

use crate::*;

const SUCCESS: RequestOutcome = RequestOutcome::Success { usage: None };

fn controller(
    cap: u32,
    algorithm: RequestAlgorithm,
    telemetry: &Telemetry,
) -> AdaptiveRequestAdmissionController {
    let model = |alias, cap| json!({"alias": alias, "model": "m", "provider": "p", "inference_parameters": {"max_parallel_requests": cap}});
    let models: Vec<ModelConfig> =
        serde_json::from_value(json!([model("a", cap), model("b", cap + 1)])).unwrap();
    let settings = RequestAdmissionSettings {
        successes_until_increase: 1,
        ..Default::default()
    };
    AdaptiveRequestAdmissionController::new(
        &RequestResourceResolver::new(&models),
        settings,
        algorithm,
        telemetry,
    )
}

fn plain(cap: u32) -> AdaptiveRequestAdmissionController {
    controller(cap, RequestAlgorithm::Learned, &Telemetry::default())
}

fn chat() -> RequestAdmissionItem {
    RequestAdmissionItem::new(0, RequestDomain::Chat)
}

fn waits(future: Pin<&mut impl Future>) -> bool {
    future
        .poll(&mut Context::from_waker(Waker::noop()))
        .is_pending()
}

fn load(controller: &AdaptiveRequestAdmissionController) -> (u32, u32) {
    let pressure = controller.pressure().endpoint(0);
    (pressure.in_flight, pressure.waiters)
}

#[tokio::test(start_paused = true)]
async fn the_end_of_a_cooldown_wakes_waiters_and_watchers_with_nothing_in_flight() {
    let controller = plain(4);
    let (mut pressure, start) = (controller.pressure(), Instant::now());
    let retry_after = Some(Duration::from_secs(6));
    controller
        .acquire(&chat())
        .now_or_never()
        .unwrap()
        .unwrap()
        .release(
            RequestOutcome::RateLimited { retry_after },
            RateReport::default(),
        );
    pressure.changed().await;
    assert_eq!(
        pressure.endpoint(0).blocked_until,
        retry_after.map(|delay| start + delay)
    );
    let (lease, ()) = tokio::join!(
        async { controller.acquire(&chat()).await },
        pressure.changed()
    );
    assert!(lease.is_ok());
    assert_eq!(
        (Some(start.elapsed()), pressure.endpoint(0).blocked_until),
        (retry_after, None)
    );
}

#[tokio::test(start_paused = true)]
async fn watchers_hear_of_a_cooldown_that_grows() {
    let controller = plain(4);
    let mut pressure = controller.pressure();
    let leases = [1, 60].map(|seconds| {
        (
            controller.acquire(&chat()).now_or_never().unwrap().unwrap(),
            seconds,
        )
    });
    for (lease, seconds) in leases {
        let retry_after = Some(Duration::from_secs(seconds));
        lease.release(
            RequestOutcome::RateLimited { retry_after },
            RateReport::default(),
        );
        assert!(!waits(pin!(pressure.changed())), "{seconds} s");
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_cancelled_before_or_just_after_its_grant_leaves_nothing() {
    let (controller, item) = (plain(1), chat());
    let lease = controller.acquire(&item).now_or_never().unwrap().unwrap();
    let [mut early, mut late] = [(); 2].map(|()| Box::pin(controller.acquire(&item)));
    assert!(waits(early.as_mut()) && waits(late.as_mut()));
    drop(early);
    assert_eq!(load(&controller), (1, 1));
    drop(lease);
    assert_eq!(load(&controller), (1, 0));
    drop(late);
    assert_eq!(load(&controller), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn twenty_thousand_waiters_are_served_in_order_though_half_leave() {
    let (controller, item) = (plain(1), chat());
    let mut lease = controller.acquire(&item).now_or_never().unwrap().unwrap();
    let mut waiters: Vec<_> = (0..20_000)
        .map(|_| Box::pin(tokio::task::unconstrained(controller.acquire(&item))))
        .collect();
    assert!(waiters.iter_mut().all(|waiter| waits(waiter.as_mut())));
    let staying: Vec<_> = waiters.into_iter().step_by(2).collect();
    assert_eq!(load(&controller), (1, 10_000));
    for waiter in staying {
        lease.release(SUCCESS, RateReport::default());
        lease = timeout(Duration::ZERO, waiter).await.unwrap().unwrap();
    }
    assert_eq!(
        controller.pressure().records().next().unwrap().domains[0]
            .maxima
            .waiters,
        20_000
    );
}

#[tokio::test(start_paused = true)]
async fn a_waiter_times_out_on_time_and_shutdown_turns_the_rest_away() {
    let (controller, item, start) = (plain(1), chat(), Instant::now());
    let lease = controller.acquire(&item).now_or_never().unwrap().unwrap();
    let mut patient = pin!(controller.acquire(&item));
    assert!(waits(patient.as_mut()));
    let hasty = RequestAdmissionItem {
        queue_timeout: Some(Duration::from_secs(3)),
        ..item.clone()
    };
    assert_eq!(
        controller.acquire(&hasty).await.unwrap_err(),
        RequestDenial::QueueTimeout
    );
    assert_eq!(start.elapsed(), Duration::from_secs(3));
    controller.shutdown();
    assert_eq!(patient.await.unwrap_err(), RequestDenial::Shutdown);
    drop(lease);
    assert_eq!(
        controller.acquire(&item).await.unwrap_err(),
        RequestDenial::Shutdown
    );
    assert_eq!(load(&controller), (0, 0));
}

#[derive(Default)]
struct Kinds(Mutex<HashSet<RequestEventKind>>);

impl RequestAdmissionEventSink for Kinds {
    fn emit_request_event(&self, event: &RequestAdmissionEvent) -> SinkResult {
        self.0.lock().insert(event.event_kind);
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_event_is_emitted() {
    let kinds = Arc::new(Kinds::default());
    let recorder = Recorder::start(RecorderOptions {
        sinks: Sinks::default().request(kinds.clone()),
        ..Default::default()
    });
    let (controller, item) = (
        controller(3, RequestAlgorithm::PlainAimd, &recorder.telemetry()),
        chat(),
    );
    let unused = RequestAdmissionItem::new(0, RequestDomain::Image);
    assert_eq!(
        controller
            .acquire(&unused)
            .now_or_never()
            .unwrap()
            .unwrap_err(),
        RequestDenial::HardPolicyDenial
    );
    let refused = RequestOutcome::RateLimited { retry_after: None };
    for lease in [(); 2].map(|()| controller.acquire(&item).now_or_never().unwrap().unwrap()) {
        lease.release(refused, RateReport::default());
    }
    let hasty = RequestAdmissionItem {
        queue_timeout: Some(Duration::from_millis(1)),
        ..item.clone()
    };
    assert!(controller.acquire(&hasty).await.is_err());
    assert!(waits(pin!(controller.acquire(&item))));
    for _ in 0..2 {
        let mut lease = controller.acquire(&item).await.unwrap();
        lease.start(false);
        lease.release(SUCCESS, RateReport::default());
    }
    let lease = controller.acquire(&item).now_or_never().unwrap().unwrap();
    let panicked = tokio::spawn(async move {
        let _held = lease;
        panic!("on purpose");
    });
    assert!(panicked.await.is_err());
    assert_eq!(load(&controller), (0, 0));
    recorder.finish();
    assert_eq!(
        *kinds.0.lock(),
        RequestEventKind::VARIANTS.iter().copied().collect()
    );
}
