//! Providers with several servers.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use serde_json::{Value, json};
use warpline_core::{Reason, Recovery};
use warpline_providers::ExecutorOptions;

use crate::support::{Rig, Server, completion, fine, listen, refusal};

fn pool(urls: &[&str]) -> Rig {
    Rig::new(
        json!({"endpoints": urls}),
        json!({"max_parallel_requests": 8}),
    )
}

async fn closed_port() -> String {
    format!("http://127.0.0.1:{}", listen().await.1)
}

fn problem(provider: Value) -> String {
    let problem = Rig::try_new(provider, json!({}), ExecutorOptions::default())
        .err()
        .unwrap();
    format!("{}: {}", problem.path_text(), problem.cause)
}

#[tokio::test]
async fn a_dead_or_wrong_replica_costs_no_row_and_is_set_aside() {
    let (good, dead) = (Server::replying(fine()).await, closed_port().await);
    for status in [401, 404, 400, 500, 302] {
        let wrong = Server::replying(refusal(status, "no")).await;
        let rig = pool(&[&wrong.url, &dead, &good.url]);
        assert_eq!(rig.0.health_check("a").await, Ok(()), "{status}");
        assert!(
            rig.ask_many(200).await.iter().all(Result::is_ok),
            "{status}"
        );
        assert!(wrong.seen().len() < 150, "{status}: {}", wrong.seen().len());
        rig.assert_idle();
    }
}

#[tokio::test]
async fn replicas_that_turn_to_rejecting_or_to_empty_answers_cost_no_row() {
    let empty = (StatusCode::OK, Json(completion(json!({"content": ""}))));
    for (bad, count) in [(refusal(400, "no"), 4), (empty, 1)] {
        let has_turned = Arc::new(AtomicBool::new(false));
        let mut servers = vec![Server::replying(fine()).await];
        for _ in 0..count {
            let (bad, has_turned) = (bad.clone(), has_turned.clone());
            servers.push(
                Server::answering(move |_| {
                    if has_turned.load(Relaxed) {
                        bad.clone()
                    } else {
                        fine()
                    }
                })
                .await,
            );
        }
        let rig = pool(&Vec::from_iter(servers.iter().map(|server| &*server.url)));
        rig.ask_many(20).await;
        has_turned.store(true, Relaxed);
        let mut requests = Vec::new();
        for _ in 0..3 {
            assert!(
                rig.ask_many(100)
                    .await
                    .iter()
                    .all(|reply| reply.as_ref().unwrap().content == "Hi")
            );
            requests.push(rig.requests());
        }
        assert!(requests[2] - requests[1] < 125, "{requests:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_answer_of_a_replica_that_is_alive_is_waited_for() {
    let script = json!({"latency": 0.1, "replicas": [{}, {}], "replies": [{"prompt_contains": "hard", "fault": "hang"}]});
    let rig = Rig::mock(script, json!({}));
    rig.ask_many(20).await;
    assert!(
        tokio::time::timeout(Duration::from_secs(500), rig.ask("hard"))
            .await
            .is_err()
    );
    assert_eq!(rig.requests(), 21);
}

#[tokio::test]
async fn the_run_stops_when_every_replica_is_wrong() {
    let (one, other) = (
        Server::replying(refusal(404, "no")).await,
        Server::replying(refusal(404, "no")).await,
    );
    let failure = pool(&[&one.url, &other.url])
        .ask("Hello")
        .await
        .unwrap_err();
    assert_eq!(
        (failure.reason, failure.recovery),
        (Reason::UnknownModel, Recovery::StopRun)
    );
    assert!(failure.message.contains("replica 127.0.0.1:"), "{failure}");
    assert_eq!((one.seen().len(), other.seen().len()), (1, 1));
}

#[tokio::test]
async fn a_request_that_every_replica_rejects_is_given_up() {
    let mut urls = Vec::new();
    for _ in 0..5 {
        urls.push(Server::replying(refusal(400, "too long")).await.url);
    }
    let rig = pool(&Vec::from_iter(urls.iter().map(String::as_str)));
    assert_eq!(
        rig.ask("Hello").await.unwrap_err().recovery,
        Recovery::DropRow
    );
    assert_eq!(rig.requests(), 5);
}

#[tokio::test(start_paused = true)]
async fn the_requests_of_a_replica_that_hangs_go_elsewhere_within_a_minute() {
    let rig = Rig::mock(
        json!({"latency": 1, "replicas": [{"speed": 0.001}, {}]}),
        json!({"max_parallel_requests": 8}),
    );
    assert_eq!(
        tokio::time::timeout(Duration::from_secs(5), rig.0.health_check("a")).await,
        Ok(Ok(()))
    );
    let results = tokio::time::timeout(Duration::from_secs(60), rig.ask_many(100)).await;
    assert!(results.unwrap().iter().all(Result::is_ok));
}

#[tokio::test]
async fn replicas_join_and_leave_with_their_file_and_a_broken_file_changes_nothing() {
    let (first, second) = (
        Server::replying(fine()).await,
        Server::replying(fine()).await,
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &first.url).unwrap();
    let rig = Rig::new(json!({"endpoints_file": file.path()}), json!({}));
    let work = async {
        for broken in ["", "not an address"] {
            std::fs::write(&file, broken).unwrap();
            tokio::time::sleep(Duration::from_millis(1100)).await;
            rig.ask("Hello").await.unwrap();
        }
        std::fs::write(&file, &second.url).unwrap();
        while second.seen().is_empty() {
            tokio::time::sleep(Duration::from_millis(50)).await;
            rig.ask("Hello").await.unwrap();
        }
        let before = first.seen().len();
        rig.ask_many(20).await;
        assert_eq!((first.seen().len(), second.seen().len()), (before, 21));
    };
    tokio::select! {
        () = work => {}
        never = rig.0.follow_endpoints_files() => match never {},
    }
}

#[test]
fn a_file_of_addresses_is_read_as_people_write_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let utf_16 = "\u{feff}http://one:1/v1\r\nhttp://[::1]:2/v1"
        .encode_utf16()
        .flat_map(u16::to_le_bytes);
    for text in [
        "\u{feff}# Our servers\r\n\r\n HTTP://One:1/v1/  # the first\r\nhttp://[::1]:2/v1\r\nhttp://one:1/v1".into(),
        "- http://one:1/v1\n- 'http://[::1]:2/v1'\n".into(),
        r#"["http://one:1/v1", "http://[::1]:2/v1"]"#.into(),
        "http://one:1/v1,http://[::1]:2/v1?key=secret".into(),
        Vec::from_iter(utf_16),
    ] {
        std::fs::write(&file, text).unwrap();
        let rig = Rig::new(json!({"endpoints_file": file.path()}), json!({}));
        assert_eq!(rig.0.resolver().endpoints()[0].replicas, ["one:1".into(), "[::1]:2".into()]);
    }
    std::fs::write(&file, "http://one:1/v1\ntwo:2").unwrap();
    assert!(
        problem(json!({"endpoints_file": file.path()}))
            .contains(", line 2: the endpoint does not start with")
    );
}

#[test]
fn a_faulty_list_is_refused_with_its_place() {
    for (provider, words) in [
        (json!({"endpoints": []}), "endpoints: it lists no address"),
        (
            json!({"endpoints": ["http://one", "two"]}),
            "endpoints[1]: the endpoint does not start",
        ),
        (
            json!({"endpoints": vec!["http://one"; 1025]}),
            "more than 1024 addresses",
        ),
        (
            json!({"endpoint": "http://one", "endpoints": ["http://two"]}),
            "more than one of",
        ),
        (
            json!({"endpoints_file": "missing.txt"}),
            "endpoints_file: missing.txt: cannot read it",
        ),
    ] {
        let problem = problem(provider);
        assert!(problem.contains(words), "{problem}");
    }
}
