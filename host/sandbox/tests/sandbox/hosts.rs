//! A plugin's requests go through admission.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::any;
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::sync::Barrier;

use crate::grants::serve;
use crate::support::{act, column, load, probe, sandbox};

fn asking(method: &str, host: &str) -> Value {
    json!([{"http": [method, format!("http://{host}/")]}])
}

#[tokio::test]
async fn plugins_fill_a_hosts_cap_together_and_never_pass_it() {
    for (stated, cap) in [(None, 16), (Some(3), 3), (Some(20), 20)] {
        // Each wave is answered only once it is whole.
        let state = Arc::new((
            Barrier::new(cap as usize),
            AtomicU32::new(0),
            AtomicU32::new(0),
        ));
        let shared = state.clone();
        let answer = move || async move {
            let (wave, in_flight, peak) = &*shared;
            peak.fetch_max(in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
            wave.wait().await;
            tokio::time::sleep(Duration::from_millis(20)).await;
            in_flight.fetch_sub(1, SeqCst);
        };
        let (host, _) = serve(Router::new().route("/", any(answer))).await;
        let sandbox = sandbox();
        let probes = [
            json!(host),
            json!({"host": host, "max_parallel_requests": stated}),
        ]
        .map(|grant| {
            let plugin = load(&sandbox, "probe", json!({"grants": {"hosts": [grant]}})).unwrap();
            column(&plugin, json!({})).unwrap()
        });
        let cells = (0..cap)
            .flat_map(|_| &probes)
            .map(|probe| act(probe, asking("GET", &host)));
        assert!(join_all(cells).await.concat().iter().all(Result::is_ok));
        assert_eq!(state.2.load(SeqCst), cap);
    }
}

#[tokio::test]
async fn a_status_is_retried_only_if_that_can_do_no_harm() {
    for (method, status, seen) in [
        ("POST", 429, 200),
        ("POST", 503, 200),
        ("GET", 502, 200),
        ("POST", 502, 502),
        ("GET", 404, 404),
    ] {
        let hits = Arc::new(AtomicU32::new(0));
        let answer = move || async move {
            let status = if hits.fetch_add(1, SeqCst) == 0 {
                status
            } else {
                200
            };
            (
                StatusCode::from_u16(status).unwrap(),
                [("retry-after", "0.01")],
            )
        };
        let (host, _) = serve(Router::new().route("/", any(answer))).await;
        let probe = probe(json!({"grants": {"hosts": [host]}}), json!({}));
        assert_eq!(
            act(&probe, asking(method, &host)).await,
            [Ok(json!([seen, ""]))],
            "{method} {status}"
        );
    }
}

#[tokio::test]
async fn a_wait_that_the_host_asks_for_is_kept_and_is_not_the_plugins_time() {
    let first = Arc::new(std::sync::OnceLock::new());
    let answer = move || async move {
        let is_early =
            first.get_or_init(std::time::Instant::now).elapsed() < Duration::from_secs(2);
        let status = if is_early {
            StatusCode::SERVICE_UNAVAILABLE
        } else {
            StatusCode::OK
        };
        (status, [("retry-after", "2")])
    };
    let (host, _) = serve(Router::new().route("/", any(answer))).await;
    let probe = probe(
        json!({"grants": {"hosts": [host]}, "limits": {"wall_seconds": 1.5}}),
        json!({}),
    );
    assert_eq!(
        act(&probe, asking("GET", &host)).await,
        [Ok(json!([200, ""]))]
    );
}

#[tokio::test]
async fn the_outage_of_a_host_that_has_worked_uses_no_retries() {
    let hits = Arc::new(AtomicU32::new(0));
    let answer = move || async move {
        match hits.fetch_add(1, SeqCst) {
            1..=4 => StatusCode::BAD_GATEWAY,
            _ => StatusCode::OK,
        }
    };
    let (host, _) = serve(Router::new().route("/", any(answer))).await;
    let probe = probe(json!({"grants": {"hosts": [host]}}), json!({}));
    for _ in 0..2 {
        assert_eq!(
            act(&probe, asking("GET", &host)).await,
            [Ok(json!([200, ""]))]
        );
    }
}
