//! What released versions wrote must stay readable, and its answers must still be found.

use super::*;
use crate::support::{Reply, repository};

fn with_sample(server: &Server) -> Scratch {
    let scratch = Scratch::with_provider(server);
    let sample = repository().join("tests/stored/v1");
    for entry in walkdir::WalkDir::new(&sample) {
        let path = entry.unwrap().into_path();
        if path.is_file() {
            scratch.write(
                path.strip_prefix(&sample).unwrap(),
                fs::read(&path).unwrap(),
            );
        }
    }
    scratch
}

#[test]
fn version_1_shards_merge_into_the_rows_that_they_held() {
    let scratch = with_sample(&Server::echo());
    scratch
        .run("merge sample-shards/shard-0 sample-shards/shard-1 -f jsonl")
        .exits(0)
        .says("5 of 6 rows");
    assert_eq!(
        scratch.read("artifacts/dataset/dataset.jsonl"),
        scratch.read("rows.jsonl")
    );
}

#[test]
fn version_1_journals_answer_all_but_the_dropped_cell() {
    for arguments in ["-o . -d sample", "-o sample-shards -d shard-0 --shard 0/2"] {
        let server = Server::start(|_| Reply::text("new"));
        let scratch = with_sample(&server);
        for batches in [
            "sample/parquet-files",
            "sample-shards/shard-0/parquet-files",
        ] {
            fs::remove_dir_all(scratch.path(batches)).unwrap();
        }
        scratch
            .run(&format!(
                "create job.yaml -n 6 --seed 1 -r if_possible {arguments}"
            ))
            .exits(0);
        assert_eq!(server.requests().iter().map(id_in).collect::<Vec<_>>(), [1]);
    }
}

#[test]
fn a_version_1_set_of_shards_gives_its_seed() {
    let scratch = with_sample(&Server::echo());
    scratch
        .run("submit job.yaml -n 6 --shards 2 -o . -d sample -r if_possible --seed 2")
        .exits(1)
        .says("needs `--seed 1`");
}

#[test]
fn a_version_1_record_of_a_run_is_explained() {
    with_sample(&Server::echo())
        .run("explain sample")
        .exits(0)
        .says("local/m");
}
