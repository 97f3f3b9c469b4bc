//! Jobs on several servers, and what is said about them and about prompts' prefixes.

use serde_json::{Value, json};

use crate::explain::job;
use crate::support::{Reply, Scratch, Server, repository};

fn list(scratch: &Scratch, servers: &[&Server]) {
    let provider = json!({"name": "local", "endpoints_file": "servers.txt"});
    scratch.write(
        "home/model_providers.yaml",
        json!({"providers": [provider]}).to_string(),
    );
    scratch.write(
        "home/servers.txt",
        String::from_iter(servers.iter().map(|it| it.endpoint() + "?key=MARKED\n")),
    );
}

fn host(server: &Server) -> String {
    server.endpoint().split('/').nth(2).unwrap().into()
}

#[test]
fn each_replica_is_explained_and_adding_one_changes_no_stored_answer() {
    let (good, wrong, added) = (
        Server::echo(),
        Server::start(|_| Reply::error(404, "no such model")),
        Server::echo(),
    );
    let scratch = Scratch::new();
    list(&scratch, &[&wrong, &good]);
    scratch.write("job.json", job("answer", "small"));
    let set_aside = format!(
        "at {}: no such model or address (HTTP 404); it is set aside",
        host(&wrong)
    );
    scratch
        .run("create job.json -n 20 --seed 1 -f jsonl --trace")
        .exits(0)
        .says(&set_aside);
    let rows = scratch.jsonl("artifacts/dataset/dataset.jsonl");

    let explained = scratch.run("explain artifacts/dataset").exits(0).stdout;
    let row_of = |server| {
        Vec::from_iter(
            explained
                .lines()
                .rfind(|it| it.contains(&host(server)))
                .unwrap()
                .split_whitespace(),
        )
    };
    assert_eq!(
        (&row_of(&good)[2..5], &row_of(&wrong)[2..4]),
        (&["up", "100%", "20"][..], &["wrong", "0%"][..])
    );
    let plan = scratch.json("artifacts/dataset/capacity_plan.json");
    assert_eq!(
        plan["runtime_snapshot"]["replicas"]["local/small"][1]["successes"],
        20
    );
    for file in ["capacity_plan.json", "telemetry.json", "events.jsonl"] {
        assert!(
            !scratch
                .read(&format!("artifacts/dataset/{file}"))
                .contains("MARKED"),
            "{file}"
        );
    }

    list(&scratch, &[&added, &good]);
    scratch
        .run("create job.json -n 30 -f jsonl -r always")
        .exits(0);
    assert_eq!(scratch.jsonl("artifacts/dataset/dataset.jsonl")[..20], rows);
    assert_eq!(good.requests().len() + added.requests().len(), 30);
}

#[test]
fn check_models_asks_every_replica() {
    let (good, wrong) = (Server::echo(), Server::start(|_| Reply::error(401, "who?")));
    let scratch = Scratch::new();
    list(&scratch, &[&good, &wrong]);
    scratch.write(
        "job.json",
        job("answer", "small").replace(r#""skip_health_check":true,"#, ""),
    );
    let checked = scratch
        .run("check-models job.json")
        .exits(1)
        .says("1 of 2 servers failed");
    let line_of = |server| {
        checked
            .stdout
            .lines()
            .find(|it| it.contains(&host(server)))
            .unwrap()
    };
    assert!(line_of(&good).ends_with("ok") && line_of(&wrong).contains("access was denied"));
}

fn document(number: usize) -> String {
    format!("No. {number}: {}", "word ".repeat(800))
}

/// A job on the mock over 60 seed records, which share six documents.
fn documents_job(scratch: &Scratch, column: &Value) -> Value {
    let record = |row: usize| {
        let act = json!({"chats": ["chat", [format!("{}\nRow {row}?", document(row % 6))]]});
        format!(
            "{}\n",
            json!({"id": row, "kind": row % 2, "page": {"text": document(row % 6)}, "act": act})
        )
    };
    scratch.write("seed.jsonl", String::from_iter((0..60).map(record)));
    let script =
        json!({"latency": 0.05, "reading": {"tokens_per_second": 20_000, "cache_tokens": 3500}});
    let provider = json!({"name": "local", "provider_type": "mock", "mock": script});
    scratch.write(
        "home/model_providers.yaml",
        json!({"providers": [provider]}).to_string(),
    );
    json!({
        "model_configs": [{"alias": "chat", "model": "m", "provider": "local", "inference_parameters": {"max_parallel_requests": "Auto"}}],
        "seed_config": {"source": {"seed_type": "local", "path": "seed.jsonl"}},
        "columns": [column],
    })
}

#[test]
fn a_rows_own_value_before_shared_text_is_named_with_the_saving() {
    let (scratch, rules) = (Scratch::new(), "Follow this rule. ".repeat(200));
    let cases = [
        (
            format!("Row {{{{ id }}}}. {rules}"),
            Some("about 885 tokens"),
        ),
        (
            format!("{{% if kind == 0 %}}{{{{ id }}}}{{% endif %}} {rules}"),
            Some("`kind` differs"),
        ),
        (
            format!("{{% set n = 2 %}}{{{{ id }}}}{{% if kind < n %}}{rules}{{% endif %}}"),
            Some("`id` differs"),
        ),
        (
            "Row {{ id }} of {{ page.text }}".into(),
            Some("about 902 tokens"),
        ),
        (format!("{rules} Row {{{{ id }}}}."), None),
        (format!("Kind {{{{ id % 2 }}}}. {rules} {{{{ id }}}}"), None),
        ("{{ page.text }} Row {{ id }}".into(), None),
        (
            "Row {{ id }} of {{ page.text | truncate(100) }}".into(),
            None,
        ),
    ];
    for (prompt, saving) in cases {
        let column = json!({"name": "answer", "column_type": "llm-text", "model_alias": "chat", "prompt": prompt});
        scratch.write("job.json", documents_job(&scratch, &column).to_string());
        let validated = scratch
            .run("validate job.json")
            .exits(0)
            .says("auto, up to 1024");
        let Some(saving) = saving else {
            assert_eq!(validated.stderr, "", "{prompt}");
            continue;
        };
        validated.says("warning: column `answer`: ").says(saving);
        std::fs::remove_dir_all(scratch.path("artifacts")).ok();
        scratch.run("create job.json -n 2").exits(0);
        scratch
            .run("explain artifacts/dataset")
            .exits(0)
            .says(saving);
    }
}

#[test]
fn so_is_a_childs_number_before_its_parents_document() {
    let scratch = Scratch::new();
    let page =
        json!({"name": "own", "column_type": "expression", "expr": "{{ id }}{{ page.text }}"});
    let mut job = documents_job(&scratch, &page);
    let column = json!({"name": "answer", "column_type": "llm-text", "model_alias": "chat", "prompt": "{{ n }} of {{ own }}"});
    job["steps"] = json!([{"expand": {"times": 4, "as": "n"}}, {"columns": [column]}]);
    scratch.write("job.json", job.to_string());
    scratch
        .run("validate job.json")
        .exits(0)
        .says("`n` differs")
        .says("up to 74%");
}

#[test]
fn a_plugins_calls_are_ordered_by_their_prefixes_too() {
    let scratch = Scratch::new();
    let mut job = documents_job(
        &scratch,
        &json!({"name": "replies", "column_type": "probe", "aliases": ["chat"]}),
    );
    job["plugins"] = json!([{"path": repository().join("target/plugins/probe.wasm")}]);
    scratch.write("job.json", job.to_string());
    scratch.run("create job.json -n 60 --trust").exits(0);
    let endpoint = &scratch.json("artifacts/dataset/telemetry.json")["endpoints"][0];
    // In the seed's order, a cache of three documents would have no hit at all.
    assert!(
        endpoint["cached_tokens"].as_u64().unwrap() * 2
            > endpoint["input_tokens"].as_u64().unwrap(),
        "{endpoint}"
    );
}

#[test]
fn an_embedding_column_sends_many_rows_at_once() {
    let server = Server::start(|request| {
        let texts = request.body["input"].as_array().unwrap();
        let vector =
            |text: &Value| json!({"embedding": [text.as_str().unwrap().parse::<f64>().unwrap()]});
        match texts.contains(&"77".into()) {
            true => Reply::error(400, "too long"),
            false => Reply::json(
                200,
                json!({"data": Value::from_iter(texts.iter().map(vector))}),
            ),
        }
    });
    let scratch = Scratch::with_provider(&server);
    scratch.write(
        "seed.jsonl",
        String::from_iter((0..1000).map(|row| format!("{}\n", json!({"id": row})))),
    );
    let job = json!({
        "model_configs": [{"alias": "e", "model": "m", "provider": "local", "skip_health_check": true, "inference_parameters": {"generation_type": "embedding"}}],
        "seed_config": {"source": {"seed_type": "local", "path": "seed.jsonl"}},
        "columns": [{"name": "vector", "column_type": "embedding", "model_alias": "e", "target_column": "id"}],
    });
    scratch.write("job.json", job.to_string());
    scratch.run("create job.json -n 1000 -f jsonl").exits(0);
    let rows = scratch.jsonl("artifacts/dataset/dataset.jsonl");
    assert!(
        rows.len() == 999 && server.requests().len() < 250,
        "{}",
        server.requests().len()
    );
    assert!(
        rows.iter()
            .all(|row| row["vector"]["embeddings"][0][0].as_f64() == row["id"].as_f64())
    );
}
