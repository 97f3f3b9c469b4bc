//! The three SDKs against the real host.

use std::fs;

use serde_json::{Value, json};

use super::copy_plugin;
use crate::support::{Finished, Reply, Scratch, Server, repository};

/// One component that uses every part of its language's SDK.
struct Probe {
    scratch: Scratch,
    name: &'static str,
}

impl Probe {
    fn new(name: &'static str) -> Self {
        let scratch = Scratch::new();
        copy_plugin(&scratch, name);
        Self { scratch, name }
    }

    fn run(&self, actions: &[&str]) -> Finished {
        let rows: String = actions
            .iter()
            .map(|action| format!("{}\n", json!({"action": action})))
            .collect();
        self.scratch.write("samples.jsonl", rows);
        let mut command = self.scratch.command("plugin test --trust --job probe.json");
        command
            .env("PROBE_WORD", "granted")
            .output()
            .unwrap()
            .into()
    }

    fn inspect(&self, metadata: &str) -> Finished {
        let config = json!({"metadata": metadata});
        let line = format!("plugin inspect {}.wasm --config '{config}'", self.name);
        self.scratch.run(&line).exits(0)
    }

    /// Rows that run by cell see what the set-up kept and nothing of each other, and can still read files.
    fn check_set_up(&self, job: &Value) {
        let mut by_cell = job.clone();
        by_cell["columns"][1]["by"] = "cell".into();
        self.scratch.write("probe.json", by_cell.to_string());
        (self.run(&["kept", "kept", "grants", "log"]).exits(0))
            .says(r#"row 1: {"v":["één","from a row"],"#)
            .says(r#"row 2: {"v":["één","#)
            .says("printed 3");
        self.scratch.write("probe.json", job.to_string());
    }

    fn check(&self, source: &str, exception: &str) {
        let server = Server::start(|request| Reply::json(201, json!({"got": request.body})));
        let url = format!("{}/words", server.endpoint());
        let host = url.split('/').nth(2).unwrap();
        self.scratch.write("words/a.txt", "één");
        let job = json!({
            "plugins": [{
                "path": format!("{}.wasm", self.name),
                "limits": {"handles": 50},
                "grants": {"folders": {"words": "words"}, "env": ["PROBE_WORD"], "hosts": [host]},
            }],
            "model_configs": [
                {"alias": "writer", "model": "a", "provider": "mock"},
                {"alias": "vectors", "model": "b", "provider": "mock"},
            ],
            "columns": [
                {"name": "action", "column_type": "sampler", "sampler_type": "uuid", "params": {}},
                {"name": "v", "column_type": "probe", "url": url},
            ],
        });
        self.scratch.write("probe.json", job.to_string());

        self.run(&["json", "embed", "http", "grants", "undeclared", "log"])
            .exits(0)
            .says(r#"row 0: {"v":{"n":7},"v__number":0,"#)
            .says(r#"row 1: {"v":2,"#)
            .says(r#"row 2: {"v":[201,"application/json",{"got":"é"}],"#)
            .says(r#"row 3: {"v":["één",["a.txt"],"granted"],"#)
            .says(r#"row 4: {"v":"not_granted","#)
            .says("noted 5")
            .says("printed 5");
        self.check_set_up(&job);
        self.run(&["many"; 10]).exits(0).says(r#"row 9: {"v":20,"#);

        let draws = self.run(&["random", "random"]).exits(0).stdout;
        let draws: Vec<&str> = draws
            .lines()
            .map(|line| line.split([':', ',']).nth(2).unwrap())
            .collect();
        assert_ne!(draws[0], draws[1]);
        self.run(&["embed", "random"])
            .says(&format!(r#"row 1: {{"v":{},"#, draws[1]));

        let code = repository()
            .join("tests/components")
            .join(self.name)
            .join(source);
        let code = fs::read_to_string(code).unwrap();
        let line = 1 + code
            .lines()
            .position(|line| line.contains("no luck"))
            .unwrap();
        let failed = self
            .run(&["fail", "retry", "throw", "misuse", "embed"])
            .exits(1)
            .says("row 0 failed (plugin, final)")
            .says("row 1 failed (plugin, retryable)")
            .says("row 2 failed (plugin_crash, final)")
            .says(&format!("on row 2: {exception}: no luck with 2"))
            .says("on row 3: TypeError: expected text")
            .says(r#"row 4: {"v":2,"#)
            .says("4 of 5 rows failed");
        let names_place = |frame: &str| {
            [source, "explode", &line.to_string()]
                .iter()
                .all(|part| frame.contains(part))
        };
        assert!(failed.stderr.lines().any(names_place), "{}", failed.stderr);

        self.inspect("local")
            .says("version        2.5.0")
            .says("asks for       {folders: {words: PATH}, env: [PROBE_WORD]}")
            .says("by             batch")
            .says("local disk, weight 2");
        self.inspect("model").says("metadata       model writer");
        self.inspect("custom")
            .says("custom model probe/ranker/v2, weight 1");
        self.inspect("fallback")
            .says("error: cannot tell (unsure)")
            .says("a clue")
            .says("falls back to local default, weight 1");
        self.inspect("refused")
            .says("this configuration is refused");
    }
}

#[test]
fn the_python_sdk_reaches_the_whole_contract() {
    Probe::new("python-probe").check("plugin.py", "ValueError");
}

#[test]
fn the_javascript_sdk_reaches_the_whole_contract() {
    Probe::new("js-probe").check("plugin.js", "RangeError");
}

/// Calls a tool of the job's and one of the plugin's in one reply, and then answers with their results.
fn tool_user() -> Server {
    Server::start(|request| {
        let messages = request.body["messages"].as_array().unwrap();
        let results = messages.iter().filter(|message| message["role"] == "tool");
        let results = Vec::from_iter(results.filter_map(|message| message["content"].as_str()));
        if request.body["tools"].is_null() || !results.is_empty() {
            return Reply::text(format!("Found: {}", results.join(", ")));
        }
        let call = |name, arguments: Value| json!({"id": name, "type": "function", "function": {"name": name, "arguments": arguments.to_string()}});
        let calls = [
            call("double", json!({"n": 21})),
            call("weekday", json!({"day": "2026-03-01"})),
        ];
        Reply::json(
            200,
            json!({"choices": [{"message": {"tool_calls": calls}, "finish_reason": "tool_calls"}]}),
        )
    })
}

/// `actions` make the probe `name` talk with tools, and ask about media.
fn check_conversations(name: &str, column: Value, input: &str, actions: [Value; 2]) {
    let server = tool_user();
    let scratch = Scratch::with_provider(&server);
    copy_plugin(&scratch, name);
    let calendar = repository().join("examples/tools/calendar_server.py");
    let servers = json!([{"name": "calendar", "provider_type": "stdio", "command": "python3", "args": [calendar]}]);
    scratch.write(
        "home/mcp_providers.yaml",
        json!({"providers": servers}).to_string(),
    );
    scratch.write("words/a.gif", "GIF8");
    scratch.write(
        "seeds.jsonl",
        actions
            .map(|action| json!({input: action}).to_string())
            .join("\n"),
    );
    let model = |alias| json!({"alias": alias, "model": "m", "provider": "local", "skip_health_check": true});
    let job = json!({
        "plugins": [{"path": format!("{name}.wasm"), "grants": {"folders": {"words": "words"}, "env": ["PROBE_WORD"]}}],
        "model_configs": [model("chat"), model("writer"), model("vectors")],
        "tool_configs": [{"tool_alias": "dates", "providers": ["calendar"], "allow_tools": ["weekday"]}],
        "seed_config": {"source": {"seed_type": "local", "path": "seeds.jsonl"}},
        "columns": [column, {"name": "next", "column_type": "llm-text", "model_alias": "chat", "history": "v__trace", "prompt": "And?", "skip": {"when": "{{ not v__trace }}"}}],
        "processors": [{"name": "sft", "processor_type": "export", "template": {"messages": "{{ v__trace }}"}}],
    });
    scratch.write("job.json", job.to_string());
    let run = |line: &str| {
        Finished::from(
            scratch
                .command(line)
                .env("PROBE_WORD", "x")
                .output()
                .unwrap(),
        )
        .exits(0)
    };
    let validated = run("validate job.json --trust").stdout;
    let declared = validated
        .lines()
        .find(|line| line.contains("probe 2.5.0"))
        .unwrap();
    assert!(
        ["v__trace", input, "dates"]
            .iter()
            .all(|name| declared.contains(name)),
        "{declared}"
    );
    run("create job.json -n 2 -f jsonl --trust");

    let rows = scratch.jsonl("artifacts/dataset/exports/sft/train.jsonl");
    assert_eq!(
        rows[0]["messages"][4],
        json!({"role": "assistant", "content": "Found: 42, Sunday"})
    );
    let tools = rows[0]["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| &tool["function"]["name"]);
    assert_eq!(Vec::from_iter(tools), ["weekday", "double"]);
    assert_eq!(
        scratch.jsonl("artifacts/dataset/dataset.jsonl")[0]["next"],
        "Found: 42, Sunday"
    );
    let sent = server.requests();
    let about_media = sent
        .iter()
        .find(|sent| sent.prompt().starts_with("What"))
        .unwrap();
    let blocks = &about_media.body["messages"][2]["content"];
    assert_eq!(
        blocks[0]["image_url"]["url"],
        "data:image/gif;base64,R0lGOA=="
    );
    assert_eq!(
        blocks[1]["input_audio"],
        json!({"data": "SUQzIHNvdW5k", "format": "mp3"})
    );

    // Every answer and every result is in the journal.
    fs::remove_dir_all(scratch.path("artifacts/dataset/parquet-files")).unwrap();
    run("create job.json -n 2 -r always --trust");
    assert_eq!(server.requests().len(), sent.len());
}

#[test]
fn each_sdk_talks_with_tools_and_media_and_its_trace_serves_as_a_built_in_one() {
    let mut column = json!({"name": "v", "column_type": "probe", "tool_alias": "dates"});
    for name in ["python-probe", "js-probe"] {
        check_conversations(
            name,
            column.clone(),
            "action",
            [json!("converse"), json!("media")],
        );
    }
    column["aliases"] = json!(["chat"]);
    let history =
        json!([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"}]);
    let acts = [
        json!({"converse": ["Go.", 3]}),
        json!({"media": ["/words/a.gif", "SUQzIHNvdW5k", history]}),
    ];
    check_conversations(
        "probe",
        column,
        "act",
        acts.map(|act| json!(act.to_string())),
    );
}
