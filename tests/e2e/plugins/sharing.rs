//! Plugins by reference, from Docker's real registry and from a web server.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use super::{copy_plugin, with_tools};
use crate::support::{Finished, Reply, Scratch, Server, repository};

/// The user `ada`, with the password `sesame`.
const HTPASSWD: &str = "ada:$2b$04$KSIfl6Jmhg.3dXoiW5gRQ.5CGcYF3bvharisijVmnA9U4VjZwPR5y";
const AUTH: &str = "YWRhOnNlc2FtZQ==";

/// A registry on loopback. It stops when it is dropped.
struct Registry {
    process: Child,
    host: String,
    folder: Scratch,
}

impl Registry {
    fn start(has_password: bool) -> Self {
        let folder = Scratch::new();
        let mut settings = json!({
            "version": 0.1,
            "log": {"accesslog": {"disabled": true}},
            "http": {"addr": "127.0.0.1:0"},
            "storage": {"filesystem": {"rootdirectory": folder.path("data")}},
        });
        if has_password {
            folder.write("htpasswd", HTPASSWD);
            settings["auth"] =
                json!({"htpasswd": {"realm": "test", "path": folder.path("htpasswd")}});
        }
        folder.write("settings.yml", settings.to_string());
        let mut process = Command::new("docker-registry")
            .arg("serve")
            .arg(folder.path("settings.yml"))
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .expect("docker-registry, which `cargo xtask setup` installs");
        let mut log = BufReader::new(process.stderr.take().unwrap())
            .lines()
            .map_while(Result::ok);
        let host = log.find_map(|line| {
            Some(
                line.split_once("listening on ")?
                    .1
                    .split('"')
                    .next()?
                    .to_owned(),
            )
        });
        std::thread::spawn(move || log.count());
        Self {
            process,
            host: host.unwrap(),
            folder,
        }
    }

    fn address(&self, name: &str) -> String {
        format!("oci://{}/team/{name}", self.host)
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Someone with an empty store of plugins.
struct User(Scratch);

impl User {
    /// With a job that uses `entry` for a column of `column_type`.
    fn with_job(entry: Value, column_type: &str) -> Self {
        let user = Self(Scratch::new());
        user.0.write("job.yaml", job(entry, column_type));
        user
    }

    fn run(&self, line: &str) -> Finished {
        let mut command = self.0.command(line);
        command
            .env("WARPLINE_PLUGIN_STORE", self.0.path("store"))
            .output()
            .unwrap()
            .into()
    }

    fn push(&self, name: &str, address: &str) -> Finished {
        copy_plugin(&self.0, name);
        self.run(&format!("plugin push {name}.wasm {address}"))
    }

    fn log_in(&self, host: &str, auth: &str) {
        self.0.write(
            "home/.docker/config.json",
            json!({"auths": {host: {"auth": auth}}}).to_string(),
        );
    }

    fn empty_store(&self) {
        fs::remove_dir_all(self.0.path("store")).unwrap();
    }
}

fn job(entry: Value, column_type: &str) -> String {
    let note = json!({"name": "note", "column_type": "expression", "expr": "two words"});
    json!({"plugins": [entry], "columns": [note, {"name": "v", "column_type": column_type, "source": "note"}]}).to_string()
}

/// Pushes the plugin that is built in `project`, and runs its job by reference in another folder.
pub(super) fn check_is_shared(project: &Path) {
    let (registry, colleague) = (Registry::start(false), User(Scratch::new()));
    let address = registry.address("soft-words:1");
    let mut push = colleague
        .0
        .command(&format!("plugin push soft-words.wasm {address}"));
    Finished::from(push.current_dir(project).output().unwrap())
        .exits(0)
        .says("soft-words 0.1.0");
    let job = fs::read_to_string(project.join("job.yaml")).unwrap();
    colleague.0.write(
        "job.yaml",
        job.replace("path: soft-words.wasm", &format!("ref: {address}")),
    );
    colleague.0.write(
        "samples.jsonl",
        fs::read(project.join("samples.jsonl")).unwrap(),
    );
    colleague
        .run("create job.yaml -n 2")
        .exits(0)
        .says("downloading");
}

#[test]
fn a_moved_tag_changes_nothing_until_the_job_is_updated_and_a_locked_job_runs_offline() {
    let registry = Registry::start(false);
    let address = registry.address("words:1");
    let user = User::with_job(json!({"ref": address}), "word-count");
    user.run("validate job.yaml")
        .exits(1)
        .says("no such name or tag");
    assert!(!user.0.path("job.yaml.lock").exists());
    user.push("word-count", &address).exits(0);
    user.run("create job.yaml -n 1").exits(0);
    let lock = user.0.read("job.yaml.lock");

    user.push("redact", &address).exits(0);
    user.empty_store();
    user.run("validate job.yaml").exits(0).says("downloading");
    assert_eq!(user.0.read("job.yaml.lock"), lock);
    user.run("plugin update").exits(0).says("is now redact");
    user.run("validate job.yaml")
        .exits(1)
        .says("unknown column type `word-count`");
    user.run("plugin update job.yaml")
        .exits(0)
        .says("is still redact");

    drop(registry);
    user.0.write("job.yaml.lock", lock);
    user.run("create job.yaml -n 1 -r always").exits(0);
    user.run("plugin update")
        .exits(1)
        .says("cannot be downloaded");
    user.0.write("job.yaml.lock", "<<<<<<< HEAD\n{");
    user.run("validate job.yaml")
        .exits(1)
        .says("job.yaml.lock")
        .says("plugin update");
}

#[test]
fn a_shard_needs_neither_the_registry_nor_the_users_store() {
    let registry = Registry::start(false);
    let user = User::with_job(json!({"ref": registry.address("words:1")}), "word-count");
    user.push("word-count", &registry.address("words:1"))
        .exits(0);
    user.0
        .submit_to("echo 7", "job.yaml -n 4 --shards 2")
        .exits(0);
    drop(registry);
    let mut shard = user.0.shard_script("0");
    Finished::from(
        shard
            .env("XDG_CACHE_HOME", user.0.path("node"))
            .output()
            .unwrap(),
    )
    .exits(0);
}

#[test]
fn a_fetched_jobs_lock_outlasts_its_signature_and_reaches_its_shards() {
    let (registry, user) = (Registry::start(false), User(Scratch::new()));
    let address = registry.address("words:1");
    user.push("word-count", &address).exits(0);
    let text = job(json!({"ref": address}), "word-count");
    let server = Server::start(move |_| Reply::bytes(text.clone()));
    let url = format!("{}/job.yaml", server.endpoint());
    user.run(&format!("validate {url}?signature=a --trust"))
        .exits(0);
    user.push("redact", &address).exits(0);
    user.run(&format!("validate {url}?signature=b --trust"))
        .exits(0);

    user.0
        .submit_to("echo 7", &format!("{url} -n 4 --shards 2 --trust"))
        .exits(0);
    let mut shard = user.0.shard_script("0");
    shard.env("XDG_DATA_HOME", user.0.path("node"));
    Finished::from(shard.output().unwrap()).exits(0);
}

#[test]
fn a_registry_with_a_password_takes_dockers_credentials() {
    let registry = Registry::start(true);
    let address = registry.address("words:1");
    let user = User::with_job(json!({"ref": address}), "word-count");
    user.push("word-count", &address)
        .exits(1)
        .says("are missing")
        .says("docker login");
    user.log_in(&registry.host, "no base64");
    user.push("word-count", &address)
        .exits(1)
        .says("cannot be used: Unable to decode");
    user.log_in(&registry.host, "YWRhOndyb25n");
    user.push("word-count", &address)
        .exits(1)
        .says("refused the user and password");
    user.log_in(&registry.host, AUTH);
    user.push("word-count", &address).exits(0);
    user.run("create job.yaml -n 1").exits(0);
    let stranger = User::with_job(json!({"ref": address}), "word-count");
    stranger
        .run("validate job.yaml")
        .exits(1)
        .says("docker login");
}

#[test]
fn oras_pulls_our_push_and_we_pull_its() {
    let (registry, user) = (Registry::start(false), User(Scratch::new()));
    user.push("word-count", &registry.address("words:1"))
        .exits(0);
    let oras = |line: &str| {
        let line = line.replace("NAME", &format!("{}/team/words", registry.host));
        with_tools(
            Command::new("oras")
                .args(line.split(' '))
                .arg("--plain-http"),
            user.0.path(""),
        )
        .exits(0)
    };
    oras("pull NAME:1 -o pulled");
    let component = fs::read(user.0.path("word-count.wasm")).unwrap();
    assert!(fs::read(user.0.path("pulled/word-count.wasm")).unwrap() == component);
    let manifest: Value = serde_json::from_str(&oras("manifest fetch NAME:1").stdout).unwrap();
    assert_eq!(
        manifest["mediaType"],
        "application/vnd.oci.image.manifest.v1+json"
    );
    assert_eq!(
        manifest["config"]["mediaType"],
        "application/vnd.wasm.config.v0+json"
    );
    assert_eq!(manifest["layers"][0]["mediaType"], "application/wasm");
    let config: Value = serde_json::from_str(&oras("manifest fetch-config NAME:1").stdout).unwrap();
    assert_eq!(
        config["layerDigests"],
        json!([manifest["layers"][0]["digest"]])
    );
    assert_eq!(
        (&config["architecture"], &config["os"]),
        (&json!("wasm"), &json!("wasip2"))
    );

    oras("push NAME:2 word-count.wasm:application/wasm");
    user.run(&format!(
        "plugin pull {} -o theirs.wasm",
        registry.address("words:2")
    ))
    .exits(0);
    assert!(fs::read(user.0.path("theirs.wasm")).unwrap() == component);
    let by_own_digest = format!(
        "words@{}",
        manifest["layers"][0]["digest"].as_str().unwrap()
    );
    user.run(&format!(
        "plugin check {}",
        registry.address(&by_own_digest)
    ))
    .exits(0);
    oras("push NAME:3 word-count.wasm:text/plain");
    user.run(&format!("plugin pull {}", registry.address("words:3")))
        .exits(1)
        .says("one layer");
}

#[test]
fn a_wrong_digest_is_refused_before_compiling() {
    let registry = Registry::start(false);
    let (address, wrong) = (registry.address("words:1"), "a".repeat(64));
    let user = User::with_job(json!({"ref": address, "sha256": wrong}), "word-count");
    user.push("word-count", &address).exits(0);
    let validate = || {
        let mut command = user.0.command("validate job.yaml");
        Finished::from(
            command
                .env("XDG_CACHE_HOME", user.0.path("cache"))
                .output()
                .unwrap(),
        )
    };
    validate().exits(1).says(&format!("is pinned to {wrong}"));

    user.0
        .write("job.yaml", job(json!({"ref": address}), "word-count"));
    let files = walkdir::WalkDir::new(registry.folder.path("data"))
        .into_iter()
        .flatten();
    let layer = files
        .max_by_key(|file| file.metadata().unwrap().len())
        .unwrap();
    let mut bytes = fs::read(layer.path()).unwrap();
    bytes[5000] ^= 1;
    fs::write(layer.path(), bytes).unwrap();
    validate().exits(1).says("digest");
    assert!(!user.0.path("cache/warpline/compiled").exists());
}

#[test]
fn a_fetched_job_finds_its_plugin_beside_it_and_an_address_needs_a_digest() {
    let user = User(Scratch::new());
    copy_plugin(&user.0, "word-count");
    let component = fs::read(user.0.path("word-count.wasm")).unwrap();
    let server = Server::start(move |request| match (&*request.path, request.number) {
        ("/v1/jobs/job.yaml", _) => {
            Reply::bytes(job(json!({"path": "../plugins/a.wasm"}), "word-count"))
        }
        (_, 1) => Reply::error(503, "busy"),
        ("/v1/plugins/a.wasm", _) => Reply::bytes(component.clone()),
        _ => Reply::error(404, "absent"),
    });
    user.run(&format!("create {}/jobs/job.yaml -n 1", server.endpoint()))
        .exits(0);

    let address = format!("{}/plugins/a.wasm", server.endpoint());
    let pulled = user.run(&format!("plugin pull {address}")).exits(0).stdout;
    let sha256 = pulled.split_whitespace().last().unwrap();
    let entry = json!({"ref": format!("{address}?token=hidden"), "sha256": sha256});
    let other = User::with_job(entry, "word-count");
    let said = other.run("create job.yaml -n 1").exits(0).stderr;
    assert!(!(said + &other.0.read("artifacts/dataset/builder_config.json")).contains("hidden"));
    drop(server);
    other.run("validate job.yaml").exits(0);
    User::with_job(json!({"ref": address}), "word-count")
        .run("validate job.yaml")
        .exits(1)
        .says("needs its `sha256`");
    let mistaken = User::with_job(
        json!({"path": format!("{address}?token=hidden")}),
        "word-count",
    );
    let refused = mistaken
        .run("validate job.yaml")
        .exits(1)
        .says("write `ref`");
    assert!(!refused.stderr.contains("hidden"), "{}", refused.stderr);
}

#[test]
fn a_grant_to_a_plugin_by_reference_needs_consent_before_any_download() {
    let entry = json!({"ref": "oci://127.0.0.1:1/team/words:1", "grants": {"env": ["HOME"]}});
    let refused = User::with_job(entry, "word-count")
        .run("create job.yaml -n 1")
        .exits(1);
    let refused =
        refused.says("give the variable `HOME` to the plugin oci://127.0.0.1:1/team/words:1");
    assert!(!refused.stderr.contains("downloading"));
}

#[test]
fn an_update_mends_a_damaged_lock_file_and_leaves_one_of_a_later_format() {
    let registry = Registry::start(false);
    let user = User::with_job(json!({"ref": registry.address("words:1")}), "word-count");
    user.push("word-count", &registry.address("words:1"))
        .exits(0);
    user.0.write("job.yaml.lock", "{");
    user.run("plugin update").exits(0);
    user.0.write("job.yaml.lock", r#"{"format_version": 2}"#);
    user.run("plugin update").exits(1).says("a later warpline");
}

#[test]
fn a_stored_lock_file_is_read() {
    let user = User::with_job(
        json!({"ref": "oci://127.0.0.1:1/team/translate:1"}),
        "translate",
    );
    user.0.write(
        "job.yaml.lock",
        fs::read(repository().join("tests/stored/locks/v1.json")).unwrap(),
    );
    let lock = user.0.json("job.yaml.lock");
    let sha256 = lock["plugins"]["oci://127.0.0.1:1/team/translate:1"]["sha256"]
        .as_str()
        .unwrap();
    let component = repository().join("host/sandbox/tests/released/1.0.0/translate.wasm");
    user.0
        .write(format!("store/{sha256}.wasm"), fs::read(component).unwrap());
    user.run("validate job.yaml")
        .exits(1)
        .says("\"languages\" is a required property");
}
