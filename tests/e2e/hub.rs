//! Seeds from a loopback copy of the Hugging Face Hub's routes.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};

use crate::support::{Finished, Scratch};

const COMMIT: &str = "0123456789012345678901234567890123456789";
const TOKEN: &str = "hf_secret";

struct Hub {
    address: String,
    heads: Receiver<String>,
}

impl Hub {
    /// `answer` maps a path to the whole response.
    fn start(mut answer: impl FnMut(&str) -> String + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let (sender, heads) = channel();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().map(Result::unwrap) {
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let response = answer(head[0].split(' ').nth(1).unwrap());
                sender.send(head.join("\n")).unwrap();
                stream.write_all(response.as_bytes()).unwrap();
            }
        });
        Self { address, heads }
    }

    /// One whose every file is a table of one row.
    fn plain() -> Self {
        Self::start(|path| {
            if path.starts_with("/api/") {
                revision(COMMIT)
            } else {
                ok("n\n1\n")
            }
        })
    }

    /// The heads of the requests since the last call.
    fn asked(&self) -> Vec<String> {
        self.heads.try_iter().collect()
    }
}

/// `status` may end in further header lines.
fn response(status: &str, body: &str) -> String {
    let length = body.len();
    format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}")
}

fn ok(body: impl ToString) -> String {
    response("200 OK", &body.to_string())
}

fn revision(commit: &str) -> String {
    ok(json!({"id": "me/set", "sha": commit}))
}

/// Makes two rows, with `users_hub` as `HF_ENDPOINT` and a cache of the scratch folder's own.
fn create(
    scratch: &Scratch,
    users_hub: &Hub,
    mut source: Value,
    variables: &[(&str, &str)],
) -> Finished {
    source["seed_type"] = "hf".into();
    let column = json!({"name": "copy", "column_type": "expression", "expr": "{{ n }}"});
    let job = json!({"seed_config": {"source": source}, "columns": [column]});
    scratch.write("job.json", job.to_string());
    let _ = std::fs::remove_dir_all(scratch.path("artifacts"));
    let mut command = scratch.command("create job.json -n 2 -f jsonl");
    command
        .env("XDG_CACHE_HOME", scratch.path("cache"))
        .env("HF_ENDPOINT", &users_hub.address)
        .envs(variables.iter().copied());
    command.output().unwrap().into()
}

fn numbers(scratch: &Scratch) -> Vec<Value> {
    let rows = scratch.jsonl("artifacts/dataset/dataset.jsonl");
    rows.iter().map(|row| row["n"].clone()).collect()
}

#[test]
fn matching_files_come_from_one_commit_and_then_from_the_cache() {
    let storage = Hub::start(|_| ok("n\n2\n"));
    let blob = format!("302 Found\r\nlocation: {}/blob", storage.address);
    let hub = Hub::start(move |path| {
        let file = |path| json!({"type": "file", "path": path});
        match path.replace(COMMIT, "COMMIT").as_str() {
            "/api/datasets/me/set/revision/refs%2Fconvert%2Fparquet" => revision(COMMIT),
            "/api/datasets/me/set/tree/COMMIT/data?recursive=true" => {
                let folder = json!({"type": "directory", "path": "data/c.csv"});
                let page = json!([
                    file("data/b.csv"),
                    folder,
                    file("data/old/d.csv"),
                    file("data/.e.csv")
                ]);
                response("200 OK\r\nlink: </more>; rel=\"next\"", &page.to_string())
            }
            "/more" => ok(json!([file("data/a 1.csv")])),
            "/datasets/me/set/resolve/COMMIT/data/a%201.csv" => ok("n\n1\n"),
            "/datasets/me/set/resolve/COMMIT/data/b.csv" => response(&blob, ""),
            _ => response("404 Not Found", ""),
        }
    });
    let scratch = Scratch::new();
    let run = |revision: &str, variables| {
        let source = json!({"path": format!("datasets/me/set@{revision}/data/*.csv")});
        let finished = create(&scratch, &hub, source, variables).exits(0);
        assert_eq!(numbers(&scratch), [1, 2]);
        finished
    };
    run("refs/convert/parquet", &[("HF_TOKEN", TOKEN)]);
    let asked = hub.asked();
    assert!(
        asked.len() == 5 && asked.iter().all(|head| head.contains(TOKEN)),
        "{asked:?}"
    );
    assert!(!storage.asked()[0].contains(TOKEN));

    run("refs%2Fconvert%2Fparquet", &[]);
    assert_eq!(hub.asked().len(), 1);
    run(COMMIT, &[]);
    run("~parquet", &[("HF_HUB_OFFLINE", "1")]).says(&format!("the cached commit {COMMIT}"));
    assert_eq!((hub.asked(), storage.asked()), (vec![], vec![]));
}

#[test]
fn a_push_is_seen_and_failures_that_pass_are_tried_again() {
    let mut script = [
        response("503 Service Unavailable\r\nretry-after: 0", ""),
        revision(COMMIT),
        response(
            "429 Too Many Requests\r\nratelimit: \"resolvers\";r=0;t=0",
            "",
        ),
        ok("n\n9\n1\n").replace("1\n", ""),
        ok("n\n1\n"),
        revision(&"f".repeat(40)),
        ok("n\n2\n"),
    ]
    .into_iter();
    let hub = Hub::start(move |_| script.next().unwrap());
    let scratch = Scratch::new();
    for number in [1, 2] {
        create(
            &scratch,
            &hub,
            json!({"path": "datasets/me/set/a.csv"}),
            &[],
        )
        .exits(0);
        assert_eq!(numbers(&scratch), [number; 2]);
    }
}

#[test]
fn the_stored_token_goes_to_the_users_hub_and_never_to_the_jobs() {
    let (users, jobs) = (Hub::plain(), Hub::plain());
    let scratch = Scratch::new();
    scratch.write("cache/huggingface/token", format!("{TOKEN}\n"));
    let source = |endpoint: &str| json!({"path": "datasets/me/set/a.csv", "endpoint": endpoint});

    create(&scratch, &users, source(&users.address), &[]).exits(0);
    assert!(users.asked()[1].contains(&format!("Bearer {TOKEN}")));

    create(
        &scratch,
        &users,
        source(&jobs.address),
        &[("HF_TOKEN", TOKEN)],
    )
    .exits(0);
    let asked = jobs.asked();
    assert!(
        asked.len() == 2 && !asked.concat().contains("Bearer"),
        "{asked:?}"
    );
}

#[test]
fn a_token_in_the_job_is_sent_and_not_stored() {
    let (hub, scratch) = (Hub::plain(), Scratch::new());
    let source = json!({"path": "datasets/me/set/a.csv", "token": TOKEN});

    create(&scratch, &hub, source, &[]).exits(0);

    assert!(hub.asked()[1].contains(&format!("Bearer {TOKEN}")));
    let stored = scratch.read("artifacts/dataset/builder_config.json");
    assert!(!stored.contains(TOKEN), "{stored}");
}

#[test]
fn a_refusal_is_explained_at_once_and_without_the_token() {
    let hub = Hub::start(|_| response("401 Unauthorized", &format!("bad token {TOKEN}")));
    let scratch = Scratch::new();
    for (path, token, cause) in [
        (
            "hf://datasets/me/set/a.csv",
            TOKEN,
            "datasets/me/set@main: the hub answered 401",
        ),
        ("me/set", TOKEN, "datasets/OWNER/NAME/FILE"),
        (
            "datasets/me/set/../a.csv",
            TOKEN,
            "datasets/OWNER/NAME/FILE",
        ),
        ("datasets/me/set/a.csv", "UNSET_TOKEN", "UNSET_TOKEN"),
    ] {
        let source = json!({"path": path, "token": token});
        let finished = create(&scratch, &hub, source, &[]).exits(1).says(cause);

        assert!(!finished.stderr.contains(TOKEN), "{}", finished.stderr);
    }
    assert_eq!(hub.asked().len(), 1);
}
