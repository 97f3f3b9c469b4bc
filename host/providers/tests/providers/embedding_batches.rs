//! Many rows' embeddings in one request.

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use futures::future::join_all;
use serde_json::{Value, json};
use warpline_core::Failure;
use warpline_core::model::{EmbeddingReply, ModelReply, ModelRequest};

use crate::support::{Rig, Seen, Server, refusal};

fn parameters() -> Value {
    json!({"generation_type": "embedding", "max_parallel_requests": 2})
}

fn inputs(seen: &Seen) -> Vec<f64> {
    let texts = seen.body["input"].as_array().unwrap().iter();
    texts
        .map(|text| text.as_str().unwrap().parse().unwrap_or(-1.0))
        .collect()
}

/// Each text's number as its vector, last first.
fn vectors(seen: &Seen) -> (StatusCode, Json<Value>) {
    let numbers = inputs(seen);
    let data = numbers
        .iter()
        .enumerate()
        .rev()
        .map(|(index, it)| json!({"index": index, "embedding": [it]}));
    (
        StatusCode::OK,
        Json(
            json!({"data": Value::from_iter(data), "usage": {"prompt_tokens": 7 * numbers.len()}}),
        ),
    )
}

/// Every third row has two texts.
fn numbers_of(row: u32) -> Vec<f64> {
    [f64::from(row), f64::from(row) + 0.5][..1 + usize::from(row.is_multiple_of(3))].into()
}

async fn embed(rig: &Rig, rows: u32) -> Vec<Result<EmbeddingReply, Failure>> {
    let call = async |row| match rig
        .call(ModelRequest::Embedding(
            numbers_of(row).iter().map(f64::to_string).collect(),
        ))
        .await?
    {
        ModelReply::Embedding(reply) => {
            assert_eq!(reply.embeddings.concat(), numbers_of(row));
            Ok(reply)
        }
        other => panic!("{other:?}"),
    };
    join_all((0..rows).map(call)).await
}

#[tokio::test]
async fn each_row_gets_its_own_vectors_and_its_part_of_the_tokens() {
    let server = Server::answering(vectors).await;
    let rig = Rig::new(json!({"endpoint": server.url}), parameters());
    let tokens = embed(&rig, 3000)
        .await
        .into_iter()
        .map(|reply| reply.unwrap().usage.unwrap().input_tokens);
    assert_eq!(tokens.sum::<u64>(), 7 * 4000);
    let sizes = Vec::from_iter(server.seen().iter().map(|seen| inputs(seen).len()));
    assert!(
        sizes.len() < 20 && sizes.iter().all(|&texts| texts <= 2048),
        "{sizes:?}"
    );
}

#[tokio::test]
async fn a_bad_text_costs_only_its_own_row() {
    let server = Server::answering(|seen| match inputs(seen).contains(&40.0) {
        true => refusal(400, "the input is too long"),
        false => vectors(seen),
    });
    let rig = Rig::new(json!({"endpoint": server.await.url}), parameters());
    let results = embed(&rig, 200).await;
    assert_eq!(
        Vec::from_iter((0..200).filter(|&row| results[row].is_err())),
        [40]
    );
    assert!(rig.requests() < 30);
}

#[tokio::test(start_paused = true)]
async fn so_does_one_that_breaks_the_server() {
    let rig = Rig::mock(
        json!({"replies": [{"prompt_contains": "poison", "status": 500}]}),
        parameters(),
    );
    let texts = (0..100).map(|row| {
        if row == 70 {
            "poison".into()
        } else {
            format!("row {row}")
        }
    });
    let results = join_all(texts.map(|text| rig.call(ModelRequest::Embedding(vec![text])))).await;
    assert_eq!(
        Vec::from_iter((0..100).filter(|&row| results[row].is_err())),
        [70]
    );
}

#[tokio::test]
async fn a_servers_own_limit_is_learned_however_it_shows_it() {
    for status in [413, 500, 200] {
        let server = Server::answering(move |seen| match inputs(seen).len() {
            ..=40 => vectors(seen),
            _ if status == 200 => (StatusCode::OK, Json(json!({"data": [{"embedding": [1]}]}))),
            _ => refusal(status, "the batch is larger than 40"),
        })
        .await;
        let rig = Rig::new(json!({"endpoint": server.url}), parameters());
        assert!(embed(&rig, 3000).await.iter().all(Result::is_ok));
        let refused = server
            .seen()
            .iter()
            .filter(|seen| inputs(seen).len() > 40)
            .count();
        assert!(
            refused < 20 && rig.requests() < 200,
            "{status}: {refused} of {}",
            rig.requests()
        );
    }
}

#[tokio::test]
async fn a_batch_is_a_small_part_of_an_announced_rate() {
    let headers = [
        ("x-ratelimit-limit-tokens", "600"),
        ("x-ratelimit-remaining-tokens", "600"),
    ];
    let server = Server::answering(move |seen| (headers, vectors(seen))).await;
    let rig = Rig::new(json!({"endpoint": server.url}), parameters());
    assert!(embed(&rig, 300).await.iter().all(Result::is_ok));
    assert!(server.seen().iter().all(|seen| inputs(seen).len() <= 90));
}

#[tokio::test(start_paused = true)]
async fn a_slow_server_is_not_sent_more_than_it_can_do_in_time_and_an_outage_breaks_no_batch_up() {
    let texts = || (0..3000).map(|row| ModelRequest::Embedding(vec![format!("{row:<400}")]));
    let slow = json!({"reading": {"tokens_per_second": 5000}});
    let down = json!({"latency": 0.5, "outages": [{"from": 1, "to": 100, "status": 500, "retry_after": false}]});
    for script in [slow, down] {
        let rig = Rig::mock(
            script,
            json!({"generation_type": "embedding", "timeout": 5}),
        );
        assert!(
            join_all(texts().map(|request| rig.call(request)))
                .await
                .iter()
                .all(Result::is_ok)
        );
        assert!(
            rig.0.usage()[0].timed_out <= 4 && rig.requests() < 250,
            "{:?}",
            rig.0.usage()
        );
    }
}

#[tokio::test]
async fn vectors_that_cannot_be_told_apart_go_to_no_row() {
    let server = Server::answering(|seen| {
        let (status, mut reply) = vectors(seen);
        if inputs(seen).len() > 2 {
            reply["data"][0]["index"] = 0.into();
        }
        (status, reply)
    });
    let rig = Rig::new(json!({"endpoint": server.await.url}), parameters());
    assert!(embed(&rig, 3).await.iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn a_batch_whose_rows_have_all_gone_is_cancelled() {
    let rig = Rig::mock(json!({"latency": 60}), parameters());
    assert!(
        tokio::time::timeout(Duration::from_secs(1), embed(&rig, 100))
            .await
            .is_err()
    );
    tokio::time::sleep(Duration::from_secs(1)).await;
    rig.assert_idle();
}
