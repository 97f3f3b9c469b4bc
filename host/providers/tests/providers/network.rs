//! Connections, proxies and certificates, all on loopback.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::Redirect;
use axum::serve::ListenerExt;
use futures::stream;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::TcpStream;
use tokio::process::Command;
use tokio::sync::Barrier;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use warpline_core::{Reason, Recovery};

use crate::support::{Rig, Server, completion, listen};

const KEY: &str = "sk-0123456789/abcdefghij";

fn client(url: &str) -> Rig {
    Rig::new(
        json!({"endpoint": url, "api_key": KEY, "extra_headers": {"x-gateway": "Token gateway-secret"}}),
        json!({}),
    )
}

#[tokio::test]
async fn the_pool_has_no_cap_of_its_own_and_reuses_connections() {
    const CAP: usize = 300;
    let all_at_once = Arc::new(Barrier::new(CAP));
    let router = Router::new().fallback(async move |_: String| {
        all_at_once.wait().await;
        let end = json!({"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]});
        let events = [format!("data: {end}\n\n"), "data: [DONE]\n\n".into()];
        Body::from_stream(stream::iter(events.map(Ok::<_, Infallible>)))
    });
    let (listener, port) = listen().await;
    let connections = Arc::new(AtomicUsize::new(0));
    let count = connections.clone();
    let listener = listener.tap_io(move |_| _ = count.fetch_add(1, Ordering::Relaxed));
    tokio::spawn(axum::serve(listener, router).into_future());

    let rig = Rig::new(
        json!({"endpoint": format!("http://127.0.0.1:{port}")}),
        json!({"max_parallel_requests": CAP}),
    );
    for _ in 0..5 {
        assert!(rig.ask_many(CAP).await.iter().all(Result::is_ok));
    }
    // A stream's connection returns to the pool a moment after its end, too late for the next round.
    let opened = connections.load(Ordering::Relaxed);
    assert!(opened < CAP * 5 / 2, "{opened}");
}

#[tokio::test]
async fn a_redirect_is_reported_and_the_key_does_not_follow_it() {
    let elsewhere = Server::json(completion(json!({"content": "Hi"}))).await;
    let server = Server::replying(Redirect::temporary(&elsewhere.url)).await;
    let failure = client(&server.url).ask("Hi").await.unwrap_err();
    assert_eq!(
        (
            failure.recovery,
            server.seen().len(),
            elsewhere.seen().len()
        ),
        (Recovery::StopRun, 1, 0)
    );
}

#[tokio::test]
async fn a_secret_that_the_provider_echoes_is_hidden() {
    let padding = "x".repeat(280);
    for body in [
        format!("Bad key {KEY} or gateway-secret"),
        format!("Bad address /?key={}", KEY.replace('/', "%2F")),
        format!("Bad header {}", KEY.replace('/', "\\u002f")),
        format!(r#"{{"error": "{padding} {}"}}"#, KEY.replace('/', "\\/")),
    ] {
        let server = Server::replying((StatusCode::UNAUTHORIZED, body)).await;
        let message = client(&server.url).ask("Hi").await.unwrap_err().message;
        assert!(
            message.contains("[redacted]")
                && !message.contains("sk-0")
                && !message.contains("gateway-secret"),
            "{message}"
        );
    }
    let server = Server::json(completion(json!({"content": format!("You sent {KEY}.")}))).await;
    assert_eq!(
        client(&server.url).ask("Hi").await.unwrap().content,
        "You sent [redacted]."
    );
}

#[tokio::test]
async fn a_reply_past_the_size_limit_drops_its_row() {
    let server = Server::replying(" ".repeat(17 << 20)).await;
    let failure = client(&server.url).ask("Hi").await.unwrap_err();
    assert_eq!(
        (failure.reason, failure.recovery),
        (Reason::InvalidReply, Recovery::DropRow)
    );
    assert!(failure.message.contains("16 MiB"));
}

#[tokio::test]
async fn a_broken_connection_is_tried_once_for_each_lease() {
    let (listener, port) = listen().await;
    let rig = client(&format!("http://127.0.0.1:{port}"));
    let mut peers = HashSet::new();
    let failure = tokio::select! {
        result = rig.0.health_check("a") => result.unwrap_err(),
        never = async { loop { peers.insert(listener.accept().await.unwrap().1); } } => never,
    };
    assert_eq!((failure.reason, peers.len()), (Reason::Connection, 4));
}

/// Asks from another process, which can have an environment of its own.
async fn ask_in_child(endpoint: &str, variables: &[(&str, &str)]) -> String {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["network::child", "--exact", "--ignored", "--nocapture"]);
    command
        .env_clear()
        .env("ENDPOINT", endpoint)
        .envs(variables.iter().copied());
    String::from_utf8(command.output().await.unwrap().stdout).unwrap()
}

#[tokio::test]
#[ignore = "other tests run it, in a process of its own"]
async fn child() {
    if let Ok(endpoint) = std::env::var("ENDPOINT") {
        println!(
            "{:?}",
            client(&endpoint).ask("Hi").await.map(|reply| reply.content)
        );
    }
}

#[tokio::test]
async fn plain_http_takes_the_proxy_from_the_environment_and_needs_no_certificates() {
    let server = Server::json(completion(json!({"content": "direct"}))).await;
    let proxy = Server::json(completion(json!({"content": "proxied"}))).await;
    let folder = tempfile::tempdir().unwrap();
    let mut variables = vec![
        ("HTTP_PROXY", proxy.url.as_str()),
        ("SSL_CERT_DIR", folder.path().to_str().unwrap()),
    ];
    assert!(
        ask_in_child(&server.url, &variables)
            .await
            .contains("proxied")
    );
    assert_eq!(
        proxy.last().uri.to_string(),
        format!("{}/chat/completions", server.url)
    );
    variables.push(("NO_PROXY", "127.0.0.1"));
    assert!(
        ask_in_child(&server.url, &variables)
            .await
            .contains("direct")
    );
}

#[tokio::test]
async fn https_trusts_the_authority_in_the_environment_and_tunnels_through_its_proxy() {
    let server = Server::json(completion(json!({"content": "secure"}))).await;
    let [ours, theirs] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let key = PrivateKeyDer::Pkcs8(ours.signing_key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![ours.cert.der().clone()], key);
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
    let (listener, port) = listen().await;
    let plain = server.url.replace("http://", "");
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            if let Ok(mut stream) = acceptor.accept(stream).await {
                _ = copy_bidirectional(&mut stream, &mut TcpStream::connect(&plain).await.unwrap())
                    .await;
            }
        }
    });
    let (proxy, proxy_port) = listen().await;
    let tunnel = tokio::spawn(async move {
        let (mut stream, mut head) = (
            BufReader::new(proxy.accept().await.unwrap().0),
            String::new(),
        );
        while stream.read_line(&mut head).await.unwrap() > "\r\n".len() {}
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        _ = copy_bidirectional(
            &mut stream,
            &mut TcpStream::connect(("127.0.0.1", port)).await.unwrap(),
        )
        .await;
        head
    });

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("authority.pem");
    let (endpoint, trust) = (
        format!("https://127.0.0.1:{port}"),
        ("SSL_CERT_FILE", file.to_str().unwrap()),
    );
    std::fs::write(&file, theirs.cert.pem()).unwrap();
    let refusal = ask_in_child(&endpoint, &[trust]).await;
    assert!(
        refusal.contains("StopRun") && refusal.contains("SSL_CERT_FILE"),
        "{refusal}"
    );
    std::fs::write(&file, ours.cert.pem()).unwrap();
    let answer = ask_in_child(
        &endpoint,
        &[
            trust,
            ("HTTPS_PROXY", &format!("http://127.0.0.1:{proxy_port}")),
        ],
    )
    .await;
    assert!(answer.contains("secure"), "{answer}");
    let head = tunnel.await.unwrap();
    assert!(
        head.starts_with(&format!("CONNECT 127.0.0.1:{port} ")) && !head.contains(KEY),
        "{head}"
    );
}
