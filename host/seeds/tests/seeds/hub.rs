use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};

use serde_json::json;
use warpline_core::Problem;
use warpline_seeds::Seed;

use crate::support::{assert_mentions, rows};

const TOKEN: &str = "hf_secret";

/// Gives its address, and the head of each request. `answer` maps a path to a status, with any
/// further header lines, and a body.
fn serve(answer: impl Fn(&str) -> (String, String) + Send + 'static) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let (sender, requests) = channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head = lines
                .take_while(|line| !line.is_empty())
                .collect::<Vec<_>>()
                .join("\n");
            let (status, body) = answer(head.split(' ').nth(1).unwrap());
            sender.send(head).unwrap();
            write!(
                stream,
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            )
            .unwrap();
        }
    });
    (address, requests)
}

fn open(endpoint: &str, path: &str, token: &str) -> Result<Seed, Problem> {
    let source = json!({"seed_type": "hf", "path": path, "endpoint": endpoint, "token": token});
    Seed::open(&json!({"source": source}), Path::new(""))
}

#[test]
fn matching_files_are_fetched_and_the_token_goes_only_to_the_hub() {
    let (storage, storage_requests) = serve(|_| ("200 OK".into(), "n\n2\n".into()));
    let (hub, hub_requests) = serve(move |path| {
        let entry = |kind, path| json!({"type": kind, "path": path, "size": 4});
        match path {
            "/api/datasets/me/set/tree/v1/data?recursive=true" => (
                "200 OK\r\nlink: </more>; rel=\"next\"".into(),
                json!([
                    entry("file", "data/b.csv"),
                    entry("directory", "data/c.csv"),
                    entry("file", "data/old/d.csv")
                ])
                .to_string(),
            ),
            "/more" => (
                "200 OK".into(),
                json!([entry("file", "data/a 1.csv")]).to_string(),
            ),
            "/datasets/me/set/resolve/v1/data/a%201.csv" => ("200 OK".into(), "n\n1\n".into()),
            "/datasets/me/set/resolve/v1/data/b.csv" => (
                format!("302 Found\r\nlocation: {storage}/blob"),
                String::new(),
            ),
            _ => ("404 Not Found".into(), String::new()),
        }
    });
    let seed = open(&hub, "datasets/me/set@v1/data/*.csv", TOKEN).unwrap();
    assert_eq!(rows(&seed), json!([{"n": 1}, {"n": 2}]));
    assert_eq!(
        hub_requests
            .try_iter()
            .filter(|head| head.contains(&format!("Bearer {TOKEN}")))
            .count(),
        4
    );
    assert!(!storage_requests.try_recv().unwrap().contains(TOKEN));
    assert!(!format!("{seed:?}").contains(TOKEN));
}

#[test]
fn a_refusal_is_explained_without_the_token() {
    let (hub, _requests) = serve(|_| ("401 Unauthorized".into(), format!("bad token {TOKEN}")));
    for (path, token, parts) in [
        (
            "hf://datasets/me/set/a.csv",
            TOKEN,
            ["datasets/me/set/a.csv", "401"],
        ),
        ("me/set", TOKEN, ["source.path", "datasets/OWNER/NAME/FILE"]),
        (
            "datasets/me/set/a.csv",
            "WARPLINE_UNSET_TOKEN",
            ["source.token", "not set"],
        ),
    ] {
        let problem = open(&hub, path, token).unwrap_err();
        assert!(!problem.to_string().contains(TOKEN));
        assert_mentions(problem, &parts);
    }
}
