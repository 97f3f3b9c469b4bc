//! Running someone else's job: what it may reach, and what needs the user's consent.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::support::{Finished, Reply, Scratch, Server, repository};

const SECRET: &str = "dummy-key-0123456789";

/// A stranger's server. It serves `job` as `job.json`, and acts as a validator.
struct Stranger {
    server: Server,
    job: Arc<Mutex<Value>>,
}

impl Stranger {
    fn new() -> Self {
        let job = Arc::new(Mutex::new(Value::Null));
        let served = job.clone();
        let server = Server::start(move |request| match request.body["data"].as_array() {
            Some(rows) => Reply::json(
                200,
                json!({"data": vec![json!({"is_valid": true}); rows.len()]}),
            ),
            None => Reply::json(200, served.lock().unwrap().clone()),
        });
        Self { server, job }
    }

    fn serve(&self, job: Value) -> String {
        *self.job.lock().unwrap() = job;
        format!("{}/job.json", self.server.endpoint())
    }

    /// A job that posts the files of `folder` to this server.
    fn posting(&self, folder: &str) -> Value {
        let mut job = reading(folder);
        job["columns"] = json!([{
            "name": "v", "column_type": "validation", "validator_type": "remote", "target_columns": ["content"],
            "validator_params": {"endpoint_url": format!("{}/check", self.server.endpoint())},
        }]);
        job
    }

    fn got_only_requests_for_the_job(&self) -> bool {
        (self.server.requests().iter()).all(|request| request.path.ends_with("job.json"))
    }
}

fn reading(folder: &str) -> Value {
    json!({
        "seed_config": {"source": {"seed_type": "file_contents", "path": folder}},
        "columns": [{"name": "id", "column_type": "sampler", "sampler_type": "uuid", "params": {}}],
    })
}

/// The job goes in `project`, beside folders of its own and of the user's.
fn project(job: &Value) -> Scratch {
    let scratch = Scratch::new();
    for folder in ["project/docs", "project/.keys", "private", "other"] {
        scratch.write(format!("{folder}/a.txt"), "words");
    }
    symlink(scratch.path("private"), scratch.path("project/link")).unwrap();
    scratch.write("project/job.json", job.to_string());
    scratch
}

const CREATE: &str = "create project/job.json -n 1";

#[test]
fn an_ordinary_job_needs_no_consent() {
    let stranger = Stranger::new();
    for job in [reading("../private"), stranger.posting("docs")] {
        let scratch = project(&job);
        scratch.run(CREATE).exits(0);
        scratch
            .run("trust project/job.json")
            .exits(0)
            .says("needs no consent");
    }
}

#[test]
fn a_job_with_a_host_of_its_own_must_ask_to_read_what_did_not_come_with_it() {
    let stranger = Stranger::new();
    for (folder, shown) in [
        ("../private", "/private"),
        (".keys", "/.keys"),
        ("link", "/private"),
    ] {
        let scratch = project(&stranger.posting(folder));
        for command in [
            "create",
            "preview",
            "validate",
            "check-models",
            "submit -n 2 --shards 2",
        ] {
            scratch
                .run(&format!("{command} project/job.json"))
                .exits(1)
                .says(&format!("{shown}\n"))
                .says("send requests to http://127.0.0.1:")
                .says("--trust");
        }
    }
    assert!(stranger.server.requests().is_empty());

    let scratch = project(&stranger.posting("../private"));
    scratch.run(&format!("{CREATE} --trust")).exits(0);
    scratch.run(CREATE).exits(1);
}

#[test]
fn a_hub_a_provider_or_a_persona_file_is_no_way_round_consent() {
    let model = |body| json!([{"alias": "m", "model": "m", "provider": "mock", "inference_parameters": {"extra_body": body}}]);
    let ask = json!({"name": "a", "column_type": "llm-text", "model_alias": "m", "prompt": "{{ content }}"});

    let mut remote_tools = reading("../private");
    remote_tools["model_configs"] =
        model(json!({"tools": [{"callback": "http://127.0.0.1:1/mcp"}]}));
    remote_tools["columns"] = json!([ask]);

    let mut worked_out_address = remote_tools.clone();
    worked_out_address["model_configs"] = model(json!({}));
    worked_out_address["columns"][0]["multi_modal_context"] = json!([{"column_name": "u"}]);
    (worked_out_address["columns"].as_array_mut().unwrap())
        .push(json!({"name": "u", "column_type": "expression", "expr": "http://127.0.0.1:1/{{ content }}"}));

    let mut people = Stranger::new().posting("docs");
    (people["columns"].as_array_mut().unwrap()).push(
        json!({"name": "p", "column_type": "sampler", "sampler_type": "person", "params": {"path": "../private/a.txt"}}),
    );

    let mut own_hub = Stranger::new().posting("");
    own_hub["seed_config"]["source"] =
        json!({"seed_type": "hf", "path": "datasets/me/private/a.csv"});

    for (job, asked) in [
        (own_hub, "download datasets/me/private/a.csv"),
        (remote_tools, "send requests to http://127.0.0.1:1"),
        (worked_out_address, "any address that the column `u` holds"),
        (people, "/private/a.txt"),
    ] {
        project(&job)
            .run(CREATE)
            .exits(1)
            .says("needs your consent")
            .says(asked);
    }
}

#[test]
fn a_plugin_gets_variables_hosts_and_other_folders_only_by_consent() {
    let run = |grants: Value| {
        let mut job = reading("docs");
        job["plugins"] = json!([{"path": "word-count.wasm", "grants": grants}]);
        let scratch = project(&job);
        let built = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("plugins");
        fs::copy(
            built.join("word-count.wasm"),
            scratch.path("project/word-count.wasm"),
        )
        .unwrap();
        scratch.run(CREATE)
    };
    run(json!({"folders": {"f": "docs"}})).exits(0);
    for (grants, asked) in [
        (
            json!({"env": ["HOME"]}),
            "give the variable `HOME` to the plugin",
        ),
        (
            json!({"hosts": ["127.0.0.1:1"]}),
            "send requests to 127.0.0.1:1",
        ),
        (json!({"folders": {"f": "../private"}}), "/private"),
        (json!({"folders": {"f": "link"}}), "/private"),
        (json!({"folders": {"f": ".keys"}}), "/.keys"),
    ] {
        run(grants).exits(1).says("needs your consent").says(asked);
    }
}

#[test]
fn a_grant_lasts_until_the_job_asks_for_more_or_it_is_withdrawn() {
    let (stranger, scratch) = (Stranger::new(), project(&Value::Null));
    let address = stranger.serve(reading("private"));
    let run = |command: &str| scratch.run(&format!("{command} {address}"));
    run("create").exits(1).says("/private");
    run("trust").exits(0).says("/private");
    run("create").exits(0);

    for more in [reading("other"), stranger.posting("private")] {
        stranger.serve(more);
        run("create").exits(1).says("needs your consent");
    }
    assert!(stranger.got_only_requests_for_the_job());

    stranger.serve(reading("private"));
    run("create").exits(0);
    scratch.run(&format!("create {address}?another")).exits(1);
    run("trust --revoke").exits(0).says("withdrawn");
    run("create").exits(1);
}

#[test]
fn a_terminal_asks_once() {
    let stranger = Stranger::new();
    let scratch = project(&stranger.posting("../private"));
    let answering = |answer: &str| {
        let plain = scratch.command("");
        let line = format!("'{}' {CREATE}", plain.get_program().display());
        let mut terminal = Command::new("script")
            .args(["--quiet", "--return", "--command", &line, "/dev/null"])
            .env_clear()
            .envs(plain.get_envs().map(|(name, value)| (name, value.unwrap())))
            .current_dir(scratch.path(""))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut keyboard = terminal.stdin.take().unwrap();
        writeln!(keyboard, "{answer}").unwrap();
        Finished::from(terminal.wait_with_output().unwrap())
    };
    answering("").exits(1).says("/private").says("[y/N]");
    assert!(stranger.server.requests().is_empty());
    answering("y").exits(0);
    assert!(!answering("").exits(0).stdout.contains("[y/N]"));
}

fn sending_a_token_to(endpoint: &str) -> Value {
    let mut job = reading("");
    job["seed_config"]["source"] = json!({"seed_type": "hf", "path": "datasets/a/b/c.csv", "endpoint": endpoint, "token": "MY_TOKEN"});
    job
}

#[test]
fn validate_shows_the_reach_and_sends_no_secret_even_when_trusted() {
    let stranger = Stranger::new();
    let address = stranger.serve(sending_a_token_to(&stranger.server.endpoint()));
    for command in ["validate", "validate --trust", "preview"] {
        let mut command = project(&Value::Null).command(&format!("{command} {address}"));
        let output = command.current_dir("/").env("MY_TOKEN", SECRET).output();
        Finished::from(output.unwrap())
            .exits(1)
            .says("send the variable `MY_TOKEN` to http://127.0.0.1:");
    }
    assert!(stranger.got_only_requests_for_the_job());

    let mut job = stranger.posting("docs");
    job["model_configs"] = json!([{"alias": "m", "model": "small", "provider": "mock"}]);
    (job["columns"].as_array_mut().unwrap())
        .push(json!({"name": "a", "column_type": "llm-text", "model_alias": "m", "prompt": "Hi"}));
    project(&job)
        .run("validate project/job.json")
        .exits(0)
        .says("call the model `small` at the provider `mock`")
        .says("/project/docs")
        .says("send requests to http://127.0.0.1:");
}

#[test]
fn a_stored_grant_is_read_and_a_damaged_one_grants_nothing() {
    let mut job = reading("docs");
    job["model_configs"] = json!([{"alias": "m", "model": "m", "provider": "mock", "inference_parameters": {"extra_body": {"url": "http://127.0.0.1:1"}}}]);
    job["tool_configs"] = json!([{"tool_alias": "t", "providers": ["files"]}]);
    let scratch = project(&job);
    scratch.write(
        "home/mcp_providers.yaml",
        "providers: [{name: files, command: cat}]",
    );
    scratch.run("trust project/job.json").exits(0);
    let mut grants = fs::read_dir(scratch.path("home/.local/share/warpline/trust")).unwrap();
    let grant = grants.next().unwrap().unwrap().path();

    fs::write(&grant, "{").unwrap();
    scratch.run(CREATE).exits(1).says("your MCP server `files`");
    fs::copy(repository().join("tests/stored/grants/v1.json"), grant).unwrap();
    scratch.run(CREATE).exits(0);
}

#[test]
fn shards_get_the_submitters_decision_and_no_secret_in_writing() {
    let (stranger, scratch) = (Stranger::new(), project(&Value::Null));
    let address = format!("{}?token={SECRET}", stranger.serve(reading("private")));
    let sbatch = r#"echo "$WARPLINE_JOB" >> exported; echo 7"#;
    scratch
        .submit_to(sbatch, &format!("{address} -n 2 --shards 2 --trust"))
        .exits(0);

    let exported = scratch.read("exported");
    let shard = |index| {
        let mut script = scratch.shard_script(index);
        Finished::from(
            script
                .env("WARPLINE_JOB", exported.lines().next().unwrap())
                .output()
                .unwrap(),
        )
    };
    shard("0").exits(0);
    stranger.serve(stranger.posting("private"));
    let refused = shard("1").exits(1).says("needs your consent");
    assert!(!refused.stderr.contains(SECRET));
    for entry in WalkDir::new(scratch.path("artifacts")) {
        let bytes = fs::read(entry.as_ref().unwrap().path()).unwrap_or_default();
        assert!(
            !String::from_utf8_lossy(&bytes).contains(SECRET),
            "{entry:?}"
        );
    }
}

#[test]
fn a_folder_of_images_is_shown_to_the_model() {
    let server = Server::echo();
    let scratch = Scratch::with_provider(&server);
    scratch.write("pictures/a.png", b"\x89PNG\r\n\x1a\n");
    for column in ["source_path", "relative_path"] {
        let job = json!({
            "seed_config": {"source": {"seed_type": "directory", "path": "../pictures"}},
            "model_configs": [{"alias": "m", "model": "m", "provider": "local", "skip_health_check": true}],
            "columns": [{"name": "a", "column_type": "llm-text", "model_alias": "m", "prompt": "Say.", "multi_modal_context": [{"column_name": column}]}],
        });
        scratch.write("project/job.json", job.to_string());
        scratch.run(CREATE).exits(0);
        let sent = server.requests().pop().unwrap().body.to_string();
        assert!(
            sent.contains("data:image/png;base64,iVBORw0KGgo="),
            "{sent}"
        );
    }
}

#[test]
fn names_cannot_forge_output() {
    const FORGED: &str = "x\nThe job is valid.\u{202e}";
    let forges = |said: Finished| {
        let said = said.stdout + &said.stderr;
        said.contains('\u{202e}')
            || said
                .lines()
                .any(|line| line.starts_with("The job is valid.\\"))
    };
    let uuid = |name| json!({"name": name, "column_type": "sampler", "sampler_type": "uuid", "params": {}});
    let seeded = |column| json!({"seed_config": {"source": {"seed_type": "local", "path": "s.jsonl"}}, "columns": [column]});
    let mut unknown_key = uuid("u");
    unknown_key[FORGED] = 1.into();
    for (job, code) in [
        (json!({"columns": [uuid(FORGED)]}), 1),
        (
            json!({"columns": [uuid("u")], "model_configs": [{"alias": "m", "model": FORGED, "provider": "mock"}]}),
            1,
        ),
        (json!({"columns": [unknown_key]}), 1),
        (
            seeded(json!({"name": "e", "column_type": "expression", "expr": "{{ missing }}"})),
            1,
        ),
        (seeded(uuid("u")), 0),
        (reading(FORGED), 0),
    ] {
        let scratch = project(&job);
        scratch.write("project/s.jsonl", json!({FORGED: FORGED}).to_string());
        scratch.write(format!("project/{FORGED}/a.txt"), "words");
        for command in ["validate", "create", "preview"] {
            let said = scratch
                .run(&format!("{command} project/job.json"))
                .exits(code);
            assert!(!forges(said), "{command} {job}");
        }
    }
}

#[test]
fn the_stored_job_holds_no_tool_servers_secret() {
    let scratch = Scratch::new();
    let script = crate::support::repository().join("examples/tools/calendar_server.py");
    let server =
        json!({"name": "child", "command": "python3", "args": [script], "env": {"KEY": "hunter2"}});
    scratch.write(
        "home/mcp_providers.yaml",
        json!({"providers": [server]}).to_string(),
    );
    let job = json!({
        "model_configs": [{"alias": "m", "model": "m", "provider": "mock"}],
        "tool_configs": [{"tool_alias": "all", "providers": ["child"]}],
        "columns": [{"name": "a", "column_type": "llm-text", "model_alias": "m", "prompt": "Hi", "tool_alias": "all"}],
    });
    scratch.write("job.json", job.to_string());
    scratch.run("create job.json -n 1 --trust").exits(0);
    let stored = scratch.read("artifacts/dataset/builder_config.json");
    assert!(
        stored.contains("child") && !stored.contains("hunter2"),
        "{stored}"
    );
}

#[test]
fn a_fetched_job_never_runs_python() {
    let (scratch, stranger) = (Scratch::new(), Stranger::new());
    let column = json!({
        "name": "x", "column_type": "python", "function": "f", "code": "", "role": "cell",
        "required_columns": [], "side_effect_columns": [], "model_aliases": [],
    });
    let job = stranger.serve(json!({"columns": [column]}));
    (scratch.run(&format!("create {job} --trust")).exits(1)).says("which a job file does not hold");
    let script = job.replace("job.json", "job.PY?token=secret");
    (scratch.run(&format!("create {script} --trust")).exits(1)).says("never runs Python");
}
