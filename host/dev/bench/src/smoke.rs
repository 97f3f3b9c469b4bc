//! Small runs whose checks do not depend on the machine's speed.

use anyhow::Result;
use clap::ValueEnum;
use warpline_engine::lab::{PolicyKind, RequestAlgorithm};

use crate::admission::Load;
use crate::builds::Build;
use crate::compare::{Experiment, Side};
use crate::scenario::Scenario;
use crate::trial::{Settings, Subject};

/// The plainest policy and algorithm must give the same rows as the defaults, and neither may leak.
pub(crate) fn run() -> Result<()> {
    let plain = Side {
        build: Build::running()?,
        policy: Some(PolicyKind::StrictFair.to_string()),
        algorithm: Some(RequestAlgorithm::PlainAimd.to_string()),
    };
    let default = Side {
        build: Build::running()?,
        policy: None,
        algorithm: None,
    };
    let settings = Settings {
        records: Some(60),
        buffer_size: Some(25),
        simulated: true,
        ..Settings::default()
    };
    let mut experiment = Experiment {
        sides: [plain, default],
        settings,
        warmups: 0,
        iterations: 1,
        seed: 1,
    };

    let scenarios = Scenario::value_variants()
        .iter()
        .copied()
        .map(Subject::Engine);
    let loads = Load::grid()
        .filter(|load| load.tasks == 1_000 && load.groups == 64)
        .map(Subject::Admission);
    let subjects: Vec<_> = scenarios.chain(loads).collect();
    let artifact = experiment.run(&subjects)?;
    artifact.write(tempfile::tempdir()?.path())?;
    artifact.check()?;
    // A short job ends before any of its servers fails.
    experiment.settings.records = None;
    let failover = [Subject::Engine(Scenario::Failover)];
    experiment.run(&failover)?.check()?;
    println!(
        "{} scenarios meet the schema, with equal outputs, no hidden waiter and no leak",
        subjects.len()
    );
    Ok(())
}
