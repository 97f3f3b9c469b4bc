//! `warpline view`.

mod browser;
mod guards;
mod rows;

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use reqwest::blocking::{Client, Response};
use serde_json::{Value, json};

use crate::support::Scratch;

/// A running `warpline view`, which ends when this is dropped.
struct Viewing {
    process: Child,
    address: String,
    client: Client,
}

impl Viewing {
    fn start(scratch: &Scratch, dataset: &str) -> Self {
        let mut command = scratch.command(&format!("view {dataset}"));
        let mut process = command
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut printed = BufReader::new(process.stdout.take().unwrap()).lines();
        Self {
            process,
            address: printed.next().expect("it prints an address").unwrap(),
            client: Client::builder().no_proxy().build().unwrap(),
        }
    }

    fn get(&self, route: &str) -> Response {
        let request = self.client.get(format!("{}{route}", self.address));
        request.send().unwrap()
    }

    /// The answer once every row has been read for it.
    fn ask(&self, route: &str, request: &Value) -> Value {
        let json = request.to_string();
        let query = String::from_iter(json.bytes().map(|byte| format!("%{byte:02x}")));
        loop {
            let response = self.get(&format!("{route}?{query}"));
            assert!(response.status().is_success(), "{:?}", response.text());
            let answer: Value = response.json().unwrap();
            if answer["progress"].as_f64().is_none_or(|it| it == 1.0) {
                return answer;
            }
        }
    }

    fn overview(&self) -> Value {
        self.ask("overview", &json!({}))
    }

    /// Every row of a table that matches, through the table's pages and then one at a time.
    fn rows(&self, table: &str, mut query: Value) -> Vec<Value> {
        let mut rows = Vec::new();
        loop {
            (query["table"], query["offset"]) = (table.into(), rows.len().into());
            let page = self.ask("rows", &query);
            for row in page["rows"].as_array().unwrap() {
                let place = json!({"table": table, "piece": row["piece"], "place": row["place"]});
                let json = self.ask("row", &place)["json"].take();
                rows.push(serde_json::from_str(json.as_str().unwrap()).unwrap());
            }
            if page["matches"] == rows.len() {
                return rows;
            }
        }
    }
}

impl Drop for Viewing {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

/// A dataset of 120 roots from `job.yaml`, in files of 16. One root is dropped, ten are spam, and two
/// repeat a title.
fn every_form() -> Scratch {
    let scratch = Scratch::new();
    scratch.copy_folder("tests/e2e/view");
    let seed = |id: u64| {
        let topic = match id {
            _ if id % 12 == 11 => "spam",
            _ if id.is_multiple_of(2) => "tides",
            _ => "<b>moon</b>",
        };
        let record = json!({
            "id": id,
            "topic": topic,
            "title": format!("Title {}", if id == 3 || id == 9 { 0 } else { id }),
            "note": if id == 15 { "password" } else { "<img src=x onerror=\"window.ran=1\"><script>window.ran=1</script>\n```js\nran()\n```" },
            "sql": if id.is_multiple_of(3) && id != 117 { "SELEC 1" } else { "SELECT 1" },
            "facts": {"big": 9_007_199_254_740_993_u64, "tags": ["a", topic]},
        });
        format!("{record}\n")
    };
    scratch.write("seeds.jsonl", String::from_iter((0..120).map(seed)));
    let refusal = json!({"prompt_contains": "password", "status": 400, "body": "not allowed here"});
    let provider = json!({"name": "mock", "provider_type": "mock", "mock": {"replies": [refusal]}});
    scratch.write(
        "home/model_providers.yaml",
        json!({"providers": [provider]}).to_string(),
    );
    scratch.write("run.yaml", "buffer_size: 16");
    let created = scratch.run("create job.yaml -n all -c run.yaml --seed 1 -f jsonl");
    created
        .exits(0)
        .says("Valid by `check`: 71 of 107 rows (66.3%), with 36 invalid.");
    scratch
}

/// `job.json` and `run.yaml`, for files of ten rows whose requests go to `local` one at a time.
fn one_column_job(scratch: &Scratch, prompt: &str) {
    let parameters = json!({"max_parallel_requests": 1});
    let job = json!({
        "model_configs": [{"alias": "m", "model": "m", "provider": "local", "skip_health_check": true, "inference_parameters": parameters}],
        "columns": [
            {"name": "kind", "column_type": "sampler", "sampler_type": "category", "params": {"values": ["only"]}},
            {"name": "answer", "column_type": "llm-text", "model_alias": "m", "prompt": format!("{prompt} {{{{ kind }}}}")},
        ],
    });
    scratch.write("job.json", job.to_string());
    scratch.write("run.yaml", "buffer_size: 10\nmax_lost_share: 0.5");
}
