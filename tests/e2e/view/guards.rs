//! Whom the page's server answers, and with what.

use std::fs;
use std::os::unix::fs::symlink;

use reqwest::{Method, StatusCode};
use serde_json::json;

use super::{Viewing, every_form};
use crate::support::Scratch;

#[test]
fn it_needs_its_secret_and_its_host_and_changes_nothing() {
    let scratch = every_form();
    let before = scratch.contents("artifacts");
    let viewing = Viewing::start(&scratch, "artifacts/dataset");
    let (origin, secret) = viewing
        .address
        .trim_end_matches('/')
        .rsplit_once('/')
        .unwrap();
    assert!(origin.starts_with("http://127.0.0.1:") && secret.len() == 32);
    let status = |method: Method, path: &str, host: &str| {
        let request = viewing.client.request(method, format!("{origin}/{path}"));
        request.header("host", host).send().unwrap().status()
    };

    let overview = format!("{secret}/overview");
    for path in [secret, &overview] {
        assert_eq!(status(Method::GET, path, "localhost:9000"), StatusCode::OK);
    }
    for path in [
        "",
        "overview",
        "main.js",
        &overview[1..],
        &format!("0{overview}"),
    ] {
        assert_eq!(
            status(Method::GET, path, "127.0.0.1"),
            StatusCode::FORBIDDEN,
            "{path}"
        );
    }
    for host in [
        "rebound.test",
        "localhost.rebound.test",
        "127.0.0.1.rebound.test:80",
        "",
    ] {
        assert_eq!(
            status(Method::GET, &overview, host),
            StatusCode::FORBIDDEN,
            "{host}"
        );
    }
    for method in [Method::POST, Method::PUT, Method::DELETE] {
        assert_eq!(
            status(method, &overview, "127.0.0.1"),
            StatusCode::METHOD_NOT_ALLOWED
        );
    }
    assert_ne!(
        Viewing::start(&scratch, "artifacts/dataset").address[22..],
        viewing.address[22..]
    );

    assert!(
        viewing
            .get("explanation")
            .text()
            .unwrap()
            .contains("Limited by")
    );
    assert_eq!(viewing.rows("filtered_rows.jsonl", json!({})).len(), 12);
    assert!(scratch.contents("artifacts") == before);
}

#[test]
fn it_serves_nothing_but_the_datasets_own_images_and_rows() {
    let scratch = every_form();
    let dataset = |file: &str| scratch.path("artifacts/dataset").join(file);
    scratch.write("outside/private.png", "private");
    scratch.write("artifacts/dataset/images/drawing.svg", "<svg/>");
    symlink(
        scratch.path("outside/private.png"),
        dataset("images/link.png"),
    )
    .unwrap();
    symlink(scratch.path("outside"), dataset("images/linked")).unwrap();
    for file in ["parquet-files/batch_00000.parquet", "filtered_rows.jsonl"] {
        let outside = scratch.path("outside").join(file.replace('/', "-"));
        fs::rename(dataset(file), &outside).unwrap();
        symlink(outside, dataset(file)).unwrap();
    }
    let viewing = Viewing::start(&scratch, "artifacts/dataset");

    let rows = viewing.rows("parquet-files", json!({}));
    assert_eq!(rows[0]["id"], 16);
    assert!(
        viewing.overview()["notices"]
            .to_string()
            .contains("batch_00000.parquet is damaged or lies outside")
    );
    assert!(viewing.rows("filtered_rows.jsonl", json!({})).is_empty());
    let image = viewing.get(rows[0]["picture"][0].as_str().unwrap());
    assert_eq!(image.headers()["content-type"], "image/png");
    for path in [
        "images/link.png",
        "images/linked/private.png",
        "images/..%2f..%2f..%2foutside%2fprivate.png",
        "images/drawing.svg",
        "journal.sqlite",
        "builder_config.json",
    ] {
        assert_eq!(viewing.get(path).status(), StatusCode::NOT_FOUND, "{path}");
    }
    let unknown = viewing.get(r#"rows?{"table":"../../outside","offset":0}"#);
    assert!(unknown.text().unwrap().contains("no such table"));
}

#[test]
fn a_wrong_folder_and_a_taken_port_are_named() {
    let scratch = Scratch::new();
    scratch
        .run("view home")
        .exits(1)
        .says("home is not a warpline dataset");
    scratch.copy_folder("tests/stored/v2");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let refused = scratch.run(&format!("view sample --port {port}")).exits(1);
    refused.says(&format!(
        "cannot listen on port {port}; give `--port` another"
    ));
}
