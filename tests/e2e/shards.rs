use std::os::unix::fs::PermissionsExt;
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::json;

use crate::resume::{
    CAP, assert_same_dataset, create, id_in, job, metadata, row_files, scratch_for,
};
use crate::support::{Finished, Reply, Scratch, Server};

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

#[test]
fn merged_shards_are_what_one_run_gives() {
    let server = Server::start(|request| match request.prompt() {
        _ if request.path.contains("images") => {
            Reply::json(200, json!({"data": [{"b64_json": PIXEL}]}))
        }
        prompt if prompt.starts_with("Check") && id_in(request) % 11 == 3 => Reply::text(""),
        prompt => Reply::text(format!("Re: {prompt}")),
    });
    let mut job = job();
    job["seed_config"]["sampling_strategy"] = "shuffle".into();
    job["processors"] = json!([{"name": "chat", "processor_type": "schema_transform", "template": {"text": "{{ check }}"}}]);
    job["model_configs"].as_array_mut().unwrap().push(
        json!({"alias": "painter", "model": "dall-e-3", "provider": "local",
        "skip_health_check": true, "inference_parameters": {"generation_type": "image"}}),
    );
    job["columns"].as_array_mut().unwrap().extend([
        json!({"name": "size", "column_type": "sampler", "sampler_type": "gaussian", "params": {"mean": 0, "stddev": 1}}),
        json!({"name": "buyer", "column_type": "sampler", "sampler_type": "person_from_faker", "params": {}, "drop": true}),
        json!({"name": "cover", "column_type": "image", "model_alias": "painter", "prompt": "Paint {{ check }}"}),
    ]);
    for exact in ["", "--exact"] {
        let scratch = scratch_for(&server, &job);
        let mut run_config = scratch.json("run.json");
        run_config["max_lost_share"] = 0.5.into();
        scratch.write("run.json", run_config.to_string());
        let common = format!("-n 50 --seed 5 --date 2026-03-01 {exact}");
        scratch
            .run(&create(&format!("{common} -d alone -f csv")))
            .exits(0);
        for index in 0..3 {
            scratch
                .run(&create(&format!(
                    "{common} --shard {index}/3 -o parts -d {index}"
                )))
                .exits(0);
        }
        scratch.run("merge parts/0 parts/2").exits(1).says("1/3");
        scratch
            .run("merge parts/2 parts/0 parts/1 -d merged -f csv")
            .exits(0)
            .says("from 3 shards");
        assert_same_dataset(&scratch, "merged", "alone");
        assert_eq!(
            scratch.read("artifacts/merged/merged.csv"),
            scratch.read("artifacts/alone/alone.csv")
        );
        assert!(
            row_files(&scratch, "merged")
                .keys()
                .any(|path| path.starts_with("images"))
        );
        assert!(metadata(&scratch, "merged")["drop_reasons"]["empty_reply"].as_u64() > Some(0));
        for strict in ["--exact", "--max-lost-share 0"] {
            scratch
                .run(&format!("merge parts/0 parts/1 parts/2 {strict}"))
                .exits(if exact.is_empty() { 3 } else { 0 });
        }
    }
}

#[test]
fn shards_that_run_at_once_pay_only_for_the_rows_that_a_larger_n_adds() {
    let server = Server::echo();
    let scratch = scratch_for(&server, &job());
    for rows in [40, 50, 90] {
        thread::scope(|scope| {
            for index in 0..4 {
                let flags = format!("-n {rows} --seed 1 --shard {index}/4 -d p{index}");
                let command = create(&format!("{flags} -r if_possible"));
                let scratch = &scratch;
                scope.spawn(move || scratch.run(&command).exits(0));
            }
        });
        assert_eq!(server.requests().len(), rows * 2);
    }
}

#[test]
fn a_share_of_an_endpoint_divides_its_cap() {
    let server = Server::start(|_| Reply::text("late").after(Duration::from_millis(50)));
    let scratch = scratch_for(&server, &job());
    scratch
        .run(&create("-n 12 --seed 1 --shard 0/2 --endpoint-share 2"))
        .exits(0);
    let plan = scratch.json(&format!(
        "artifacts/dataset/{}",
        warpline_telemetry::AsyncCapacityPlan::FILE
    ));
    assert_eq!(
        plan["observed_maxima"]["provider_model_in_flight"]["local/m"],
        CAP / 2
    );
}

/// Submits to an `sbatch` that only writes its arguments down, one to a line.
fn submit(scratch: &Scratch, arguments: &str) -> (Finished, String) {
    scratch.write("bin/sbatch", "#!/bin/sh\nprintf '%s\\n' \"$@\" >> \"$HOME/sbatch\"\ncase \"$*\" in *--bad*) exit 1;; esac\necho '41;cluster'\n");
    fs::set_permissions(scratch.path("bin/sbatch"), PermissionsExt::from_mode(0o755)).unwrap();
    scratch.write("home/sbatch", "");
    let path = format!(
        "{}:{}",
        scratch.path("bin").display(),
        env::var("PATH").unwrap()
    );
    let output = scratch
        .command(&format!("submit job.json -c run.json {arguments}"))
        .env("PATH", path)
        .output();
    (output.unwrap().into(), scratch.read("home/sbatch"))
}

#[test]
fn no_more_shards_run_at_once_than_the_cap_allows() {
    let scratch = scratch_for(&Server::echo(), &job());
    for (index, (options, array, share)) in [
        ("--shards 2", "0-1%2", 2),
        ("--shards 16", "0-15%4", 4),
        ("--shards 16 --at-once 2", "0-15%2", 2),
        ("--shards 16 --own-servers", "0-15%16", 1),
    ]
    .into_iter()
    .enumerate()
    {
        let (finished, sbatch) = submit(
            &scratch,
            &format!("-n 99 -d {index} {options} --merge-option=--time=5 -- --time=60"),
        );
        finished.exits(0).says("job 41");
        assert!(
            sbatch.contains(&format!("--time=60\n--array={array}\n")),
            "{sbatch}"
        );
        assert!(
            sbatch.contains("--time=60\n--time=5\n--dependency=afterany:41\n"),
            "{sbatch}"
        );
        assert!(
            scratch
                .read(&format!("artifacts/{index}-shards/shard.sbatch"))
                .contains(&format!("--endpoint-share={share} "))
        );
    }
}

#[test]
fn a_submission_that_fails_leaves_its_name_free() {
    let scratch = scratch_for(&Server::echo(), &job());
    for (options, cause) in [
        ("-n 9 --shards 3 -- --bad", "sbatch refused"),
        ("-n 9 --shards 3 -- --array=0-9", "use `--shards`"),
        ("-n 9 --shards 3 --setup missing.sh", "missing.sh"),
        (
            "-n 9 --shards 3 --max-requests 2",
            "`--max-requests` leaves nothing",
        ),
        ("-n 2 --shards 3", "cannot fill 3 shards"),
    ] {
        submit(&scratch, options).0.exits(1).says(cause);
        assert!(!scratch.path("artifacts/dataset-shards").exists());
    }
}
