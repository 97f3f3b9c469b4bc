//! The page itself, which `page.cjs` uses in Chromium.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use super::{Viewing, every_form, one_column_job};
use crate::support::{Finished, Reply, Scratch, Server, repository};

fn browse(viewing: &Viewing, scenario: &str) -> Child {
    let [playwright, chromium] = ["playwright-core", "chromium"]
        .map(|program| which::which(program).expect("`cargo xtask setup` puts it on PATH"));
    Command::new("node")
        .arg(repository().join("tests/e2e/view/page.cjs"))
        .arg(playwright.canonicalize().unwrap().parent().unwrap())
        .arg(chromium)
        .args([scenario, &viewing.address])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

#[test]
fn a_finished_dataset_is_read_searched_and_filtered_by_mouse_and_by_keyboard() {
    let scratch = every_form();
    let viewing = Viewing::start(&scratch, "artifacts/dataset");
    Finished::from(browse(&viewing, "finished").wait_with_output().unwrap()).exits(0);
}

#[test]
fn the_page_follows_a_running_job_and_keeps_the_focus() {
    let gate = Arc::new(Mutex::new(()));
    let (closed, its_gate) = (gate.lock().unwrap(), gate.clone());
    let server = Server::start(move |request| {
        drop((request.number >= 10).then(|| its_gate.lock()));
        Reply::text("fine")
    });
    let scratch = Scratch::with_provider(&server);
    one_column_job(&scratch, "Describe");
    let mut run = scratch.command("create job.json -n 20 -c run.yaml");
    let run = run.stdout(Stdio::piped()).spawn().unwrap();
    server.wait_for(11);

    let viewing = Viewing::start(&scratch, "artifacts/dataset");
    let mut browser = browse(&viewing, "running");
    let seen = BufReader::new(browser.stdout.as_mut().unwrap())
        .lines()
        .next();
    drop(closed);
    Finished::from(run.wait_with_output().unwrap()).exits(0);
    Finished::from(browser.wait_with_output().unwrap()).exits(0);
    assert_eq!(seen.unwrap().unwrap(), "seen");
}
