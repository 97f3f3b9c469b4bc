//! Tokens from `api_key_command`.
#![cfg(unix)]

use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;
use warpline_core::{Reason, Recovery};

use crate::support::{Rig, Server, fine, refusal};

/// Its command prints `token-1`, then `token-2` and so on, and the server refuses those below `first_good`.
async fn rig(first_good: u32) -> (Rig, Server, TempDir) {
    let server = Server::answering(move |seen| {
        let header = seen.headers["authorization"].to_str().unwrap();
        match header.strip_prefix("Bearer token-").unwrap().parse::<u32>() {
            Ok(number) if number >= first_good => fine(),
            _ => refusal(401, &format!("{header} has expired")),
        }
    })
    .await;
    let folder = TempDir::new().unwrap();
    let command = format!(
        "cd '{}'; echo >> runs; echo token-$(($(wc -l < runs)))",
        folder.path().display()
    );
    let provider = json!({"endpoint": server.url, "api_key_command": command});
    (
        Rig::new(provider, json!({"max_parallel_requests": 16})),
        server,
        folder,
    )
}

#[tokio::test]
async fn one_run_serves_all_requests_until_the_token_is_refused_or_old() {
    let (rig, server, folder) = rig(2).await;
    assert!(!folder.path().join("runs").exists());
    assert!(rig.ask_many(40).await.iter().all(Result::is_ok));
    assert_eq!(server.last().headers["authorization"], "Bearer token-2");

    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(301)).await;
    tokio::time::resume();
    rig.ask("Hi").await.unwrap();
    assert_eq!(server.last().headers["authorization"], "Bearer token-3");
}

#[tokio::test]
async fn tokens_that_are_all_refused_stop_the_run_and_are_not_shown() {
    let (rig, server, _folder) = rig(u32::MAX).await;
    let failure = rig.ask("Hi").await.unwrap_err();
    assert_eq!(
        (failure.recovery, server.seen().len()),
        (Recovery::StopRun, 3)
    );
    assert!(
        failure.message.contains("Bearer [redacted] has expired"),
        "{failure}"
    );
}

#[tokio::test]
async fn a_command_that_gives_no_key_stops_the_run_with_the_cause() {
    let server = Server::replying(fine()).await;
    for (command, cause) in [
        (
            "echo hunter2; echo log in first >&2; exit 1",
            "log in first",
        ),
        ("echo + TOKEN=hunter2 is stale >&2; exit 1", "is stale"),
        ("true", "printed nothing"),
        ("echo note; echo hunter2", "more than one line"),
    ] {
        let rig = Rig::new(
            json!({"endpoint": server.url, "api_key_command": command}),
            json!({}),
        );
        let failure = rig.ask("Hi").await.unwrap_err();
        assert_eq!(failure.reason, Reason::Authentication);
        assert!(
            failure.message.contains(cause) && !failure.message.contains("hunter2"),
            "{failure}"
        );
    }
    assert!(server.seen().is_empty());
}

#[tokio::test]
async fn a_helper_that_the_command_leaves_running_is_not_waited_for() {
    let (server, folder) = (Server::replying(fine()).await, TempDir::new().unwrap());
    // The helper lasts as long as the folder does.
    let helper = format!(
        "while [ -d '{}' ]; do sleep 1; done",
        folder.path().display()
    );
    let command = format!("({helper}) > /dev/null & echo token");
    let provider = json!({"endpoint": server.url, "api_key_command": command});
    Rig::new(provider, json!({})).ask("Hi").await.unwrap();
    assert_eq!(server.last().headers["authorization"], "Bearer token");
}
