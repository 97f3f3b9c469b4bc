//! Plugins as their authors meet them. `cargo xtask test` builds the components and provides the tools.

mod building;
mod examples;
mod guards;
mod sdks;
mod sharing;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::json;

use crate::support::{Finished, Scratch};

/// Copies a component that `cargo xtask plugins` built.
pub(crate) fn copy_plugin(scratch: &Scratch, name: &str) {
    let file = format!("{name}.wasm");
    let built = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("plugins");
    fs::copy(built.join(&file), scratch.path(&file))
        .unwrap_or_else(|error| panic!("{file}: {error}; run `cargo xtask plugins`"));
}

/// Gives a build the user's own environment, where its tools keep their settings and downloads.
fn with_tools(command: &mut Command, folder: PathBuf) -> Finished {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("scaffold");
    // What the test has set stays, apart from its empty home.
    let own = Vec::from_iter(command.get_envs().map(|(name, _)| name.to_owned()));
    let is_users = |(name, _): &(_, _)| name == "HOME" || !own.contains(name);
    command
        .envs(env::vars_os().filter(is_users))
        .env("CARGO_TARGET_DIR", target);
    command.current_dir(folder).output().unwrap().into()
}

#[test]
fn a_component_is_tried_on_any_seed_format_and_told_what_it_lacks() {
    let scratch = Scratch::new();
    copy_plugin(&scratch, "word-count");
    scratch.write("notes.csv", "\u{feff}id;note\n1;two words\n2;one\n");
    let test = |more: &str| scratch.run(&format!("plugin test word-count.wasm {more}"));
    test(r#"--config '{"source": "note"}' --rows notes.csv -n 1"#)
        .exits(0)
        .says(r#"row 0: {"value":2}"#)
        .says("first 1 of 2 rows");
    test("").exits(1).says("source").says("--config");
    test(r#"--config '{"source": "note"}'"#)
        .exits(1)
        .says("--rows");
    test(r#"--config '{"source": "notes"}' --rows notes.csv"#)
        .exits(1)
        .says("did you mean `note`?");
    scratch
        .run("plugin inspect word-count.wasm")
        .exits(0)
        .says("The column to count.")
        .says("metadata       not known");
}

#[test]
fn only_a_job_that_is_named_grants_anything() {
    let scratch = Scratch::new();
    copy_plugin(&scratch, "glossary");
    scratch.write("words/terms.txt", "rim\n");
    scratch.write("samples.jsonl", r#"{"note": "A bent rim."}"#);
    let job = json!({
        "plugins": [{"path": "glossary.wasm", "grants": {"folders": {"glossary": "words"}}}],
        "seed_config": {"source": {"seed_type": "local", "path": "samples.jsonl"}},
        "columns": [{"name": "terms", "column_type": "glossary", "source": "note"}],
    });
    scratch.write("job.yaml", job.to_string());
    scratch
        .run("plugin test glossary.wasm")
        .exits(1)
        .says("asks for the grants {folders: {glossary: PATH}}")
        .says("--job FILE");
    scratch
        .run("plugin test --job job.yaml")
        .exits(0)
        .says(r#"row 0: {"terms":["rim"]}"#)
        .says("the glossary has no version");
}

#[test]
fn check_explains_a_file_that_is_no_plugin() {
    let scratch = Scratch::new();
    scratch.write("empty.wasm", b"\0asm\x0d\0\x01\0");
    scratch
        .run("plugin check empty.wasm")
        .exits(1)
        .says("plugin `empty.wasm`")
        .says("warpline:generator");
    scratch
        .run("plugin check absent.wasm")
        .exits(1)
        .says("absent.wasm is not a file");
    scratch
        .run("plugin build")
        .exits(1)
        .says("warpline plugin new");
}
