use serde_json::{Value, json};
use warpline_seeds::SeedDataset;

use crate::support::{assert_mentions, folder, local, rows};

#[test]
fn a_wildcard_joins_files_by_column_name_in_the_order_of_their_paths() {
    let files = folder(&[
        ("job [1]/notes/b.CSV", "n;name\n2.5;second\n"),
        ("job [1]/notes/a.csv", "name,n\nfirst,1\n"),
        ("job [1]/notes/._a.csv", "\0\u{5}"),
        ("job [1]/notes/readme.txt", "no table"),
    ]);
    let job_folder = files.path().join("job [1]");
    for wildcard in ["notes/*.csv", "./notes/**/?.csv"] {
        let seed = local(wildcard, &job_folder).unwrap();
        assert_eq!(
            rows(&seed),
            json!([{"name": "first", "n": 1.0}, {"name": "second", "n": 2.5}])
        );
    }
}

#[test]
fn a_path_that_gives_no_one_table_is_refused() {
    let files = folder(&[
        ("in/a.csv", "x,y\na,b\n"),
        ("in/b.csv", "x,z\na,b\n"),
        ("in/c.json", "[]"),
        ("old.xls", ""),
    ]);
    for (path, parts) in [
        ("in/*.csv", ["b.csv", "lacks the column `y`"]),
        ("in/*", ["c.json", "different kinds"]),
        ("in", ["is a folder", "/*.csv"]),
        ("in/*.parquet", ["nothing is at", "in/*.parquet or "]),
        ("gone.csv", ["source.path", "gone.csv or "]),
        ("old.xls", ["old.xls", ".xlsx"]),
    ] {
        assert_mentions(local(path, files.path()).unwrap_err(), &parts);
    }
}

#[test]
fn a_directory_gives_a_row_for_each_matching_file() {
    let files = folder(&[("in/b.md", ""), ("in/a/007", ""), ("in/a/c.md", "")]);
    let list = |mut source: Value| {
        source["seed_type"] = "directory".into();
        source["path"] = "in".into();
        SeedDataset::open(&json!({"source": source}), files.path()).map(|seed| rows(&seed))
    };
    let path = files.path().canonicalize().unwrap().join("in/a/007");
    assert_eq!(
        list(json!({"file_pattern": "0*"})).unwrap(),
        json!([{"source_kind": "directory_file", "source_path": path, "relative_path": "a/007", "file_name": "007"}])
    );
    assert_eq!(list(json!({})).unwrap().as_array().unwrap().len(), 3);
    assert_eq!(
        list(json!({"recursive": false})).unwrap()[0]["file_name"],
        "b.md"
    );
    assert_mentions(
        list(json!({"file_pattern": "*.MD"})).unwrap_err(),
        &["no file", "`*.MD`"],
    );
}

#[test]
fn file_contents_are_decoded_or_refused() {
    let files = folder(&[("in/a.txt", &b" caf\xe9\n"[..]), ("in/b.txt", b"")]);
    let read = |encoding| {
        let source = json!({"seed_type": "file_contents", "path": "in", "encoding": encoding});
        SeedDataset::open(&json!({"source": source}), files.path())
    };
    let seed = read("latin-1").unwrap();
    assert_eq!(
        (&rows(&seed)[0]["content"], &rows(&seed)[1]["content"]),
        (&json!(" café\n"), &json!(""))
    );
    assert!(seed.warnings().is_empty());
    assert_mentions(
        read("utf_8_sig").unwrap_err(),
        &["a.txt", "not UTF-8", "`encoding`"],
    );
    assert_mentions(read("morse").unwrap_err(), &["source.encoding", "`morse`"]);
}

#[test]
fn unsupported_sources_and_unknown_keys_are_refused() {
    let files = folder(&[("in/a.txt", "")]);
    let open = |source| SeedDataset::open(&json!({"source": source}), files.path());
    assert_mentions(
        open(json!({"seed_type": "df"})).unwrap_err(),
        &["source.seed_type", "`df` seeds are not supported"],
    );
    assert_mentions(
        open(json!({"seed_type": "directory", "path": "in", "recursve": false})).unwrap_err(),
        &["source.recursve", "did you mean `recursive`"],
    );
}

#[cfg(unix)]
#[test]
fn hidden_files_and_links_that_lead_outside_are_left_out() {
    use std::os::unix::fs::symlink;
    use warpline_config::paths::SeedOrigin;

    let table = "x\na\n";
    let names = [
        "in/a.csv",
        "in/sub/b.csv",
        "in/.c.csv",
        "in/.git/d.csv",
        "in/~$a.csv",
        "out/e.csv",
    ];
    let files = folder(&names.map(|name| (name, table)));
    let top = files.path().canonicalize().unwrap();
    std::fs::create_dir(top.join("links")).unwrap();
    for (link, target) in [
        ("in/same.csv", "a.csv"),
        ("in/outside.csv", "../out/e.csv"),
        ("in/hidden.csv", ".git/d.csv"),
        ("in/broken.csv", "gone.csv"),
        ("in/folder", "../out"),
        ("in/loop", "."),
        ("links/e.csv", "../out/e.csv"),
    ] {
        symlink(target, top.join(link)).unwrap();
    }
    let origin = |source| SeedDataset::origin(&json!({"source": source}), &top).unwrap();

    let source = json!({"seed_type": "file_contents", "path": "in"});
    let seed = SeedDataset::open(&json!({"source": source}), &top).unwrap();
    let listed = rows(&seed);
    let listed = listed.as_array().unwrap().iter();
    let listed: Vec<_> = listed.map(|row| &row["relative_path"]).collect();
    assert_eq!(listed, ["a.csv", "same.csv", "sub/b.csv"]);
    assert_mentions(&seed.warnings()[0], &["in/folder", "2 more", "left out"]);
    assert_eq!(origin(source), SeedOrigin::Folder(top.join("in")));

    for (path, read) in [
        ("in/**/*.csv", &["in/a.csv", "in/a.csv", "in/sub/b.csv"][..]),
        ("in/*/*.csv", &["in/sub/b.csv"]),
        ("i?/s*/**/b.csv", &["in/sub/b.csv"]),
        ("in/outside.csv", &["out/e.csv"]),
    ] {
        assert_eq!(local(path, &top).unwrap().rows(), read.len() as u64);
        assert_eq!(
            origin(json!({"seed_type": "local", "path": path})),
            SeedOrigin::Files(read.iter().map(|file| top.join(file)).collect())
        );
    }
    assert_mentions(
        local("links/*.csv", &top).unwrap_err(),
        &["links/e.csv", "leads outside"],
    );
}
