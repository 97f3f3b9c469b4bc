use std::path::PathBuf;

use anyhow::Result;
use warpline_authoring::Language;

use crate::checkout::{Checkout, Run};
use crate::{guests, setup, slurm};

pub(crate) fn everything(checkout: &Checkout) -> Result<()> {
    setup::python(checkout)?;
    setup::node(checkout)?;
    setup::test_programs(checkout)?;
    guests::build(checkout, &guests::LANGUAGES, || {
        checkout.warpline_of_tests()
    })?;

    for folder in script_folders(checkout, Language::Python)? {
        checkout
            .command("pytest")
            .args(["--quiet", "-p", "no:cacheprovider"])
            .current_dir(folder)
            .run()?;
    }
    python_package(checkout)?;
    for folder in script_folders(checkout, Language::Js)? {
        checkout
            .command("node")
            .args(["--test", "--test-reporter=spec"])
            .current_dir(folder)
            .run()?;
    }
    checkout
        .cargo()
        .args(["test", "--locked", "--quiet"])
        .current_dir(checkout.root.join(guests::EXAMPLES))
        .env("CARGO_TARGET_DIR", guests::cargo_target(checkout))
        .run()?;
    checkout
        .cargo()
        .args(["test", "--locked", "--workspace", "--no-fail-fast"])
        .run()?;
    // As in most containers.
    if let Err(cause) = slurm::loopback_host(checkout) {
        eprintln!("warning: the Slurm tests were not run: {cause}");
        return Ok(());
    }
    slurm::test(checkout)
}

fn python_package(checkout: &Checkout) -> Result<()> {
    checkout
        .command(setup::designer(checkout)?)
        .args(["-m", "pytest", "--quiet", "-p", "no:cacheprovider"])
        .arg("python/tests")
        .env("PYTHONPATH", checkout.root.join("python"))
        .env("WARPLINE_BINARY", checkout.warpline_of_tests()?)
        .env("FULL_DESIGNER_PYTHON", setup::full_designer(checkout)?)
        .run()
}

/// The SDK and the examples of Python or JavaScript.
fn script_folders(checkout: &Checkout, language: Language) -> Result<Vec<PathBuf>> {
    let mut folders = vec![checkout.root.join(format!("guest-sdk/{language}"))];
    for project in guests::projects(checkout, &[guests::EXAMPLES], language)? {
        project.install_sdk()?;
        folders.push(project.folder().into());
    }
    Ok(folders)
}
