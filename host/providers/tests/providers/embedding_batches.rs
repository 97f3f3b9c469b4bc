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
async fn a_servers_own_limit_is_learned() {
    let server = Server::answering(|seen| match inputs(seen).len() {
        ..=32 => vectors(seen),
        _ => refusal(413, "the batch is larger than 32"),
    })
    .await;
    let rig = Rig::new(json!({"endpoint": server.url}), parameters());
    assert!(embed(&rig, 3000).await.iter().all(Result::is_ok));
    let refused = server
        .seen()
        .iter()
        .filter(|seen| inputs(seen).len() > 32)
        .count();
    assert!(
        refused < 15 && rig.requests() < 300,
        "{refused} of {}",
        rig.requests()
    );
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
