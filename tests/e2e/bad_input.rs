//! Faults in a user's files are found before any request, and nothing is written.

use crate::support::{Scratch, Server};

const JOB: &str = "\
model_configs:
  - alias: poet
    model: m
    provider: local
columns:
  - name: subject
    column_type: sampler
    sampler_type: category
    params:
      values: [frost, tide]
  - name: haiku
    column_type: llm-text
    model_alias: poet
    prompt: A haiku about {{ subject | upper }}.
";

#[test]
fn each_slip_is_refused_with_its_place_and_a_suggestion() {
    let slips = [
        (
            "prompt:",
            "promt:",
            "job.yaml:14:5: column `haiku`",
            "did you mean `prompt`?",
        ),
        (
            "{{ subject",
            "{{ subjects",
            "job.yaml:14:5: column `haiku`",
            "did you mean `subject`?",
        ),
        (
            "upper",
            "uper",
            "job.yaml:14:5: column `haiku`",
            "did you mean `upper`?",
        ),
        (
            "model_alias: poet",
            "model_alias: poets",
            "job.yaml:13:5: column `haiku`",
            "did you mean `poet`?",
        ),
        (
            "llm-text",
            "llm-txt",
            "job.yaml:12:5: column `haiku`",
            "did you mean `llm-text`?",
        ),
        (
            "values:",
            "value:",
            "job.yaml:10:7: column `subject`",
            "did you mean `values`?",
        ),
        (
            "provider: local",
            "provider: locale",
            "job.yaml:4:5: model `poet`",
            "did you mean `local`?",
        ),
        (
            "{{ subject",
            "{{ haiku",
            "job.yaml:14:5: column `haiku`",
            "`haiku` reads `haiku`",
        ),
        (
            "name: haiku",
            "name: subject",
            "job.yaml:11:5: column `subject`",
            "an earlier column",
        ),
        (
            "A haiku about {{",
            "{{",
            "job.yaml:14:",
            "put a template in quotes",
        ),
        (
            "columns:",
            "plugins: [{path: gone.wasm}]\ncolumns:",
            "job.yaml:5:",
            "gone.wasm",
        ),
        (
            "columns:",
            "seed_config: {source: {seed_type: local, path: gone.csv}}\ncolumns:",
            "job.yaml:5:",
            "gone.csv",
        ),
    ];
    let server = Server::echo();
    let scratch = Scratch::with_provider(&server);
    for (right, wrong, place, advice) in slips {
        scratch.write("job.yaml", JOB.replace(right, wrong));
        for command in ["validate", "create"] {
            scratch
                .run(&format!("{command} job.yaml"))
                .exits(1)
                .says(place)
                .says(advice);
        }
    }
    assert!(server.requests().is_empty());
    assert!(!scratch.path("artifacts").exists());
}

#[test]
fn an_unset_key_variable_is_refused_and_a_set_one_is_never_stored() {
    let server = Server::echo();
    let scratch = Scratch::new();
    scratch.write("job.yaml", JOB);
    scratch.write(
        "mine.yaml",
        format!(
            "providers:\n  - name: local\n    endpoint: {}\n    api_key: MY_KEY\n",
            server.endpoint()
        ),
    );
    let create = "create job.yaml --providers mine.yaml --trace";
    scratch
        .run(create)
        .exits(1)
        .says("mine.yaml:4:5: provider `local`")
        .says("export MY_KEY=");
    assert!(server.requests().is_empty());

    let output = scratch
        .command(create)
        .env("MY_KEY", "hunter2")
        .output()
        .unwrap();
    assert!(output.status.success());
    let files = walkdir::WalkDir::new(scratch.path("artifacts"))
        .into_iter()
        .map(Result::unwrap);
    let contents = files
        .filter(|entry| entry.file_type().is_file())
        .map(|entry| std::fs::read(entry.path()).unwrap());
    assert!(
        contents
            .chain([output.stdout, output.stderr])
            .all(|bytes| !String::from_utf8_lossy(&bytes).contains("hunter2"))
    );
}

#[test]
fn an_empty_home_has_the_default_models_and_the_mock_and_stays_empty() {
    let scratch = Scratch::new();
    scratch.write(
        "job.yaml",
        "columns: [{name: a, column_type: llm-text, model_alias: openai-text, prompt: Hi}]",
    );
    scratch
        .run("validate job.yaml")
        .exits(1)
        .says("`OPENAI_API_KEY` is not set");
    scratch.write("job.yaml", JOB.replace("local", "mock"));
    scratch.run("create job.yaml").exits(0);
    assert_eq!(std::fs::read_dir(scratch.path("home")).unwrap().count(), 0);
}

#[test]
fn a_job_without_models_takes_those_of_the_home_folder() {
    let server = Server::echo();
    let scratch = Scratch::with_provider(&server);
    let (models, columns) = JOB.split_at(JOB.find("columns:").unwrap());
    scratch.write("job.yaml", columns);
    scratch.write(
        "home/model_configs.yaml",
        models.replace("model: m", "modl: m"),
    );
    scratch
        .run("validate job.yaml")
        .exits(1)
        .says("model_configs.yaml:3:5: model `poet`");
    scratch.write("home/model_configs.yaml", models);
    scratch.run("create job.yaml").exits(0);
    assert_eq!(
        scratch.json("artifacts/dataset/builder_config.json")["data_designer"]["model_configs"][0]
            ["alias"],
        "poet"
    );
}

#[test]
fn what_is_not_a_job_file_says_what_to_give() {
    let scratch = Scratch::new();
    scratch.write("job.py", "def load_config_builder(): ...");
    scratch.run("trust job.py").exits(1).says("write_config");
    (scratch.run("create job.yaml extra").exits(1)).says("only a Python job takes arguments");
    scratch
        .run("create missing.yaml")
        .exits(1)
        .says("missing.yaml: cannot read it");
    scratch
        .run("create home")
        .exits(1)
        .says("home: cannot read it");
}

#[test]
fn flags_out_of_range_are_usage_errors() {
    let scratch = Scratch::new();
    for flags in [
        "-n 0",
        "-n -1",
        "-n 99999999999999999999",
        "-f xml",
        "-r sometimes",
        "--shard 2/2 --seed 1",
        "--shard 0/2",
        "--max-requests 0",
    ] {
        scratch.run(&format!("create job.yaml {flags}")).exits(2);
    }
}
