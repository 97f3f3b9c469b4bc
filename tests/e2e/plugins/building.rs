//! From `plugin new` to rows, and through edits.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use super::with_tools;
use crate::support::{Finished, Scratch};

fn scaffold_works(language: &str, test_command: &[&str], passed: &str) {
    let scratch = Scratch::new();
    let folder = || scratch.path("soft-words");
    scratch
        .run(&format!("plugin new soft-words --lang {language}"))
        .exits(0)
        .says(&test_command.join(" "));
    let inside = |arguments| -> Finished {
        let mut command = scratch.command(arguments);
        command.current_dir(folder()).output().unwrap().into()
    };

    let mut own_test = Command::new(test_command[0]);
    with_tools(own_test.args(&test_command[1..]), folder())
        .exits(0)
        .says(passed);
    inside("plugin test")
        .exits(1)
        .says("run `warpline plugin build`");
    // As in a fresh clone of the project.
    fs::remove_dir_all(folder().join(".warpline")).unwrap();
    with_tools(&mut scratch.command("plugin build"), folder())
        .exits(0)
        .says("soft-words.wasm");

    inside("create job.yaml -n 4 -f jsonl").exits(0);
    let rows = scratch.jsonl("soft-words/artifacts/dataset/dataset.jsonl");
    assert_eq!(rows.len(), 4);
    assert!(rows.iter().all(|row| row["rewritten"].as_str() > Some("")));
    inside("plugin check soft-words.wasm")
        .exits(0)
        .says("meets the contract warpline:generator@1.1.0");
    inside("plugin inspect soft-words.wasm")
        .exits(0)
        .says("column type    soft-words")
        .says("summary        Rewrites a text in another tone.")
        .says("warpline:generator/models@1.1.0")
        .says(r#""tone": {"#)
        .says("writes         rewritten: string")
        .says("metadata       the default: that of its model aliases");
    inside("plugin test")
        .exits(0)
        .says(r#"row 1: {"rewritten":""#);
    super::sharing::check_is_shared(&scratch.path("soft-words"));
    scratch.write("soft-words/blank.jsonl", r#"{"note": " "}"#);
    inside("plugin test --rows blank.jsonl")
        .exits(1)
        .says("row 0 failed (plugin, final)")
        .says("there is no text to rewrite");
}

#[test]
fn the_rust_scaffold_works() {
    scaffold_works("rust", &["cargo", "test"], "1 passed");
}

#[test]
fn the_python_scaffold_works() {
    scaffold_works("python", &["pytest"], "1 passed");
}

#[test]
fn the_javascript_scaffold_works() {
    scaffold_works("js", &["npm", "test"], "pass 1");
}

/// A new project `tidy`, whose source a test replaces.
struct Project {
    scratch: Scratch,
    source: &'static str,
}

impl Project {
    fn new(language: &str, source: &'static str) -> Self {
        let scratch = Scratch::new();
        scratch
            .run(&format!("plugin new tidy --lang {language}"))
            .exits(0);
        Self { scratch, source }
    }

    /// Builds the template with `code` put before it.
    fn build_with(&self, code: &str) -> Finished {
        let (path, template) = (format!("tidy/{}", self.source), "tidy/template");
        if !self.scratch.path(template).exists() {
            self.scratch.write(template, self.scratch.read(&path));
        }
        self.scratch
            .write(path, format!("{code}\n{}", self.scratch.read(template)));
        let mut build = self.scratch.command("plugin build");
        build.env("VIRTUAL_ENV", self.scratch.path("environment"));
        with_tools(&mut build, self.scratch.path("tidy"))
    }

    fn resume(&self) -> Finished {
        self.scratch.run("create tidy/job.yaml -n 2 -r always")
    }

    fn check_only_an_edit_is_one(&self, code: &str, edited: &str) {
        let component = self.scratch.path("tidy/tidy.wasm");
        self.build_with(code).exits(0);
        self.scratch.run("create tidy/job.yaml -n 2").exits(0);
        let first = fs::read(&component).unwrap();
        self.build_with(code).exits(0).says("is up to date");
        assert!(fs::read(&component).unwrap() == first);

        fs::remove_file(&component).unwrap();
        fs::remove_dir_all(self.scratch.path("tidy/.warpline")).unwrap();
        self.build_with(code).exits(0).says("Built");
        self.resume().exits(0);
        let built = self.build_with(edited).exits(0).says("Built");
        assert!(!built.stderr.contains("compiling"), "{}", built.stderr);
        self.resume().exits(1);
    }
}

#[test]
fn python_is_an_edit_only_if_something_that_it_read_has_changed() {
    let project = Project::new("python", "plugin.py");
    project.scratch.write(
        "tidy/helper.py",
        "import os\nWORD = open(os.path.dirname(__file__) + '/word').read()",
    );
    project.scratch.write("tidy/word", "a");
    project.check_only_an_edit_is_one("import helper, fractions", "import helper");
    project.scratch.write("tidy/unread", "");
    project
        .build_with("import helper")
        .exits(0)
        .says("is up to date");
    project.scratch.write("tidy/word", "b");
    project.build_with("import helper").exits(0).says("Built");
    project.scratch.write("tidy/helper.py", "");
    project.build_with("import helper").exits(0).says("Built");
}

#[test]
fn a_python_generator_that_was_made_before_the_row_follows_the_rows_seed() {
    let project = Project::new("python", "plugin.py");
    let source = r#"
import random, warpline
UNSEEDED, SEEDED = random.Random(), random.Random(1)
class Draws(warpline.Plugin):
    column_type = "draws"
    def describe(self): return warpline.Column(output=list[float])
    def set_up(self): self.own = random.Random()
    def generate(self, row): return [each.random() for each in (random, UNSEEDED, SEEDED, self.own)]
"#;
    project.scratch.write("tidy/template", "");
    project.build_with(source).exits(0);
    let job = "{plugins: [{path: tidy/tidy.wasm}], columns: [{name: v, column_type: draws}]}";
    project.scratch.write("job.yaml", job);
    let draws = |name: &str, seed: u32| {
        let line = format!("create job.yaml -n 5 -f jsonl -d {name} --seed {seed}");
        project.scratch.run(&line).exits(0);
        let rows = project
            .scratch
            .jsonl(&format!("artifacts/{name}/{name}.jsonl"));
        let numbers = rows.iter().flat_map(|row| row["v"].as_array().unwrap());
        BTreeSet::from_iter(numbers.map(ToString::to_string))
    };
    let first = draws("first", 1);
    assert_eq!(first.len(), 20);
    assert_eq!(draws("again", 1), first);
    assert!(draws("other", 2).is_disjoint(&first));
}

#[test]
fn javascript_is_an_edit_only_if_its_bundle_has_changed() {
    let loud = "console.log(await Promise.resolve(1));";
    Project::new("js", "plugin.js").check_only_an_edit_is_one(loud, "console.log(2);");
}

#[test]
fn a_python_package_that_cannot_be_built_in_is_named_with_the_reason() {
    let project = Project::new("python", "plugin.py");
    let mut create = Command::new("python3");
    with_tools(
        create.args(["-m", "venv", "--without-pip", "environment"]),
        project.scratch.path(""),
    )
    .exits(0);
    let versions = fs::read_dir(project.scratch.path("environment/lib")).unwrap();
    let packages = versions
        .flatten()
        .next()
        .unwrap()
        .path()
        .join("site-packages");
    for (file, code) in [
        (
            "pure/__init__.py",
            "def word():\n    from . import late\n    return late.WORD",
        ),
        (
            "pure/late.py",
            "import fractions\nWORD = 'é'.encode('koi8_r', 'replace').decode() + str(fractions.Fraction(2, 4))",
        ),
        ("algebra/__init__.py", "from . import sizes"),
        ("algebra/sizes.py", "import ctypes"),
        ("arrays/__init__.py", "from . import _core"),
        ("arrays/_core.cpython-311-x86_64-linux-gnu.so", ""),
        ("tables.py", "import arrays"),
        ("editable.pth", "../checkout"),
        ("../checkout/edited.py", ""),
    ] {
        project.scratch.write(packages.join(file), code);
    }
    for (code, words) in [
        (
            "import algebra",
            "the package `algebra` cannot be built in: it needs `_ctypes`",
        ),
        (
            "import arrays",
            "the package `arrays` cannot be built in: `arrays` has native code",
        ),
        (
            "import tables",
            "the package `tables` cannot be built in: `arrays` has native code",
        ),
        ("import absent", "it needs `absent`, which is not installed"),
        ("1 / 0", "File \"plugin.py\", line 1"),
        ("def", "SyntaxError"),
        ("open('plugin.py')", "Path(__file__)"),
    ] {
        project.build_with(code).exits(1).says(words);
    }
    // Packages and the standard library may import inside a function.
    let code =
        "import edited, pure, warpline\nwarpline.Row.chat = lambda *_, **__: 1 / int(pure.word())";
    project.build_with(code).exits(0);
    project
        .scratch
        .run("plugin test tidy/tidy.wasm")
        .exits(1)
        .says("'?1/2'");
}

#[test]
fn a_javascript_package_that_cannot_be_built_in_is_named_with_the_reason() {
    let project = Project::new("js", "plugin.js");
    for (name, code) in [
        ("pure", "export default 1;"),
        (
            "shell",
            "import { exec } from 'node:child_process'; export default exec;",
        ),
    ] {
        project.scratch.write(
            format!("tidy/node_modules/{name}/package.json"),
            r#"{"type": "module", "main": "a.js"}"#,
        );
        project
            .scratch
            .write(format!("tidy/node_modules/{name}/a.js"), code);
    }
    let using = |name: &str| format!("import it from '{name}'; console.log(it);");
    for (code, words) in [
        (
            using("shell"),
            "the package `shell` cannot be built in: it needs `node:child_process`",
        ),
        (using("absent"), "it needs `absent`, which is not installed"),
        ("null.word;".into(), "(plugin.js:1)"),
    ] {
        project.build_with(&code).exits(1).says(words);
    }
    let built = project.build_with(&using("pure")).exits(0);
    assert!(!built.stderr.contains("random"), "{}", built.stderr);
    project
        .build_with("console.log(Math.random());")
        .exits(0)
        .says("seed it again in `generate`");
}
