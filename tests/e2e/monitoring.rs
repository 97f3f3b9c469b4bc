//! Metrics, spans and logs, as a collector and a real Prometheus get them.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Bytes;
use axum::http::Uri;
use serde_json::{Value, json};

use crate::explain::job;
use crate::support::{Finished, Loopback, Reply, Scratch, Server};

/// Keeps OTLP bodies by path. Protobuf holds strings as they are, so they can be searched.
struct Collector {
    loopback: Loopback,
    bodies: Arc<Mutex<Vec<(String, String)>>>,
}

impl Collector {
    fn start() -> Self {
        let bodies = Arc::<Mutex<Vec<_>>>::default();
        let shared = bodies.clone();
        let keep = move |uri: Uri, body: Bytes| async move {
            shared
                .lock()
                .unwrap()
                .push((uri.path().into(), String::from_utf8_lossy(&body).into()));
        };
        Self {
            loopback: Loopback::serve(keep),
            bodies,
        }
    }

    fn received(&self, path: &str) -> String {
        let bodies = self.bodies.lock().unwrap();
        bodies
            .iter()
            .filter(|(to, _)| to == path)
            .map(|(_, body)| body.as_str())
            .collect()
    }
}

/// Killed when dropped, so that a failing test leaves nothing running.
struct Process(Child);

impl Process {
    /// Also gives the address that it logs after `label`.
    fn listening(command: &mut Command, label: &str) -> (Self, String) {
        let mut process = Self(
            command
                .stdout(Stdio::null())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap(),
        );
        let mut lines = BufReader::new(process.0.stderr.take().unwrap())
            .lines()
            .map_while(Result::ok);
        let port = lines.find_map(|line| {
            let (_, rest) = line.split_once(label)?.1.split_once("127.0.0.1:")?;
            Some(
                rest.chars()
                    .take_while(char::is_ascii_digit)
                    .collect::<String>(),
            )
        });
        std::thread::spawn(move || lines.count());
        (process, format!("127.0.0.1:{}", port.unwrap()))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

#[test]
fn prometheus_scrapes_a_running_job() {
    let server = Server::start(|_| Reply::text("fine").after(Duration::from_millis(200)));
    let scratch = Scratch::with_provider(&server);
    scratch.write("job.json", job("answer", "small"));
    let free = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    scratch.write("run.yaml", format!("otel_metrics_port: {}", free.port()));
    let (_job, target) = Process::listening(
        &mut scratch.command("create job.json -n 5000 --run-config run.yaml"),
        "serving metrics",
    );

    let scrape = json!({"job_name": "warpline", "scrape_interval": "1s", "static_configs": [{"targets": [target]}]});
    scratch.write(
        "prometheus.yml",
        json!({"scrape_configs": [scrape]}).to_string(),
    );
    let mut command = Command::new("prometheus");
    command.current_dir(scratch.path("")).args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address=127.0.0.1:0",
    ]);
    let (_prometheus, address) = Process::listening(&mut command, "Listening on");

    let client = reqwest::blocking::Client::builder()
        .no_proxy()
        .build()
        .unwrap();
    let ask = |query: &str| -> Option<f64> {
        let url = url::Url::parse_with_params(
            &format!("http://{address}/api/v1/query"),
            [("query", query)],
        )
        .unwrap();
        let answer: Value = client.get(url).send().ok()?.json().ok()?;
        answer["data"]["result"][0]["value"][1]
            .as_str()?
            .parse()
            .ok()
    };
    let tokens_a_reply = r#"gen_ai_client_token_usage_sum{gen_ai_token_type="output"} / gen_ai_client_token_usage_count"#;
    let scraped = (0..600).find_map(|_| {
        std::thread::sleep(Duration::from_millis(200));
        ask(tokens_a_reply)
    });
    assert_eq!(scraped, Some(5.0));
    assert_eq!(ask("up"), Some(1.0));
    assert_eq!(
        ask(r#"warpline_request_cap{gen_ai_provider_name="local",gen_ai_operation_name="chat"}"#),
        Some(2.0)
    );
}

#[test]
fn each_replica_has_metrics_of_its_own() {
    let (servers, scratch, collector) = (
        [Server::echo(), Server::echo()],
        Scratch::new(),
        Collector::start(),
    );
    let provider = json!({"name": "local", "endpoints": servers.each_ref().map(Server::endpoint)});
    scratch.write(
        "home/model_providers.yaml",
        json!({"providers": [provider]}).to_string(),
    );
    scratch.write("job.json", job("answer", "small"));
    let mut command = scratch.command("create job.json -n 20");
    Finished::from(
        command
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.loopback.url(""))
            .output()
            .unwrap(),
    )
    .exits(0);
    let metrics = collector.received("/v1/metrics");
    let hosts = servers
        .iter()
        .map(|server| server.endpoint().split('/').nth(2).unwrap().to_owned());
    for words in
        hosts.chain(["requests", "tokens", "up"].map(|name| format!("warpline.replica.{name}")))
    {
        assert!(metrics.contains(&words), "{words}");
    }
}

#[test]
fn monitoring_that_cannot_work_warns_in_the_log_and_the_run_goes_on() {
    let (server, taken) = (Server::echo(), TcpListener::bind("127.0.0.1:0").unwrap());
    let scratch = Scratch::with_provider(&server);
    scratch.write("job.json", job("answer", "small"));
    scratch.write(
        "run.yaml",
        format!("otel_metrics_port: {}", taken.local_addr().unwrap().port()),
    );
    let mut command =
        scratch.command("create job.json -n 2 --run-config run.yaml --log-format json");
    command
        .env("OTEL_TRACES_EXPORTER", "otlp")
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    let finished = Finished::from(command.output().unwrap()).exits(0);

    let logs = finished
        .stderr
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let warnings: Vec<_> = logs
        .filter(|log| log["level"] == "WARN")
        .map(|log| log["message"].to_string())
        .collect();
    assert!(
        warnings[0].contains("only `http/protobuf`") && warnings[1].contains("otel_metrics_port"),
        "{warnings:?}"
    );
}

#[test]
fn no_prompt_row_reply_error_or_key_reaches_telemetry() {
    let server = Server::start(|request| match request.number {
        2 => Reply::error(400, "MARKED-rejection"),
        3 => Reply::error(500, "MARKED-failure"),
        4 => Reply::error(429, "MARKED-refusal"),
        _ => Reply::text("MARKED-reply"),
    });
    let (scratch, collector) = (Scratch::new(), Collector::start());
    let provider = json!({"name": "local", "endpoint": server.endpoint(), "api_key": "MARKED-key", "extra_headers": {"x-team": "MARKED-header"}});
    scratch.write(
        "home/model_providers.yaml",
        json!({"providers": [provider]}).to_string(),
    );
    let mut marked: Value = serde_json::from_str(&job("answer", "small")).unwrap();
    marked["columns"][0]["params"]["prefix"] = "MARKED-row".into();
    marked["columns"][1]["prompt"] = "MARKED-prompt {{ id }}".into();
    scratch.write("job.json", marked.to_string());
    let mut command = scratch.command("create job.json -n 12 --trace");
    Finished::from(
        command
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.loopback.url(""))
            .output()
            .unwrap(),
    )
    .exits(3);
    assert!(
        server.requests()[0]
            .prompt()
            .starts_with("MARKED-prompt MARKED-row")
    );

    let explained = scratch
        .run("explain artifacts/dataset --json --html --perfetto")
        .exits(0);
    let file = |name| scratch.read(&format!("artifacts/dataset/{name}"));
    for (output, expected) in [
        (
            collector.received("/v1/metrics"),
            "gen_ai.client.operation.duration",
        ),
        (collector.received("/v1/traces"), "provider_failure"),
        (file("events.jsonl"), "non_retryable_dropped"),
        (file("telemetry.json"), "rejected"),
        (file("capacity_plan.json"), "writer"),
        (file("explain.html"), "rejected"),
        (file("perfetto.json"), "provider_execution"),
        (explained.stdout, "limited_by"),
    ] {
        assert!(output.contains(expected), "no {expected} in {output}");
        assert!(!output.contains("MARKED"), "{output}");
    }
}

#[test]
fn each_shard_has_an_identity_of_its_own() {
    let scratch = Scratch::new();
    let column =
        json!({"name": "id", "column_type": "sampler", "sampler_type": "uuid", "params": {}});
    scratch.write("job.json", json!({"columns": [column]}).to_string());
    for index in 0..2 {
        let collector = Collector::start();
        let output = scratch
            .command(&format!(
                "create job.json --seed 1 --shard {index}/2 -d part-{index}"
            ))
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.loopback.url(""))
            .env("OTEL_RESOURCE_ATTRIBUTES", "service.instance.id=nightly")
            .output();
        assert!(output.unwrap().status.success());
        let metrics = collector.received("/v1/metrics");
        assert!(
            metrics.contains(&format!("nightly-shard-{index}")),
            "{metrics}"
        );
    }
}
