//! `trust`, and the consent that every command with a job needs.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use warpline_engine::{Job, JobFiles};

use crate::terminal::{self, note, say};

#[derive(Clone, clap::Args)]
pub(crate) struct Consent {
    /// Grant the job all that it asks for, this once
    #[arg(long)]
    trust: bool,
    /// Grant the job what it asks for if that has this fingerprint. `submit` gives it to its shards
    #[arg(long, value_name = "FINGERPRINT", hide = true)]
    granted: Option<String>,
}

impl Consent {
    /// Grants what the flags say, or asks at a terminal. Planning refuses a job that still lacks consent.
    pub(crate) fn apply(&self, mut job: Job) -> Result<Job> {
        if self.trust || self.granted == Some(job.reach().fingerprint()) {
            job.trust();
        }
        if job.needs_consent() && io::stdin().is_terminal() && io::stderr().is_terminal() {
            note(format_args!("The job asks to{}", asked(&job)));
            let answer = terminal::ask("Allow that, now and in later runs? [y/N]")?;
            ensure!(
                ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()),
                "the job was not granted what it asks for"
            );
            job.trust();
            job.record_trust().unwrap_or_else(terminal::warn);
        }
        Ok(job)
    }
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The job file, in YAML or JSON: a path or a URL
    job: PathBuf,
    /// The providers file [default: model_providers.yaml in $DATA_DESIGNER_HOME or ~/.data-designer]
    #[arg(long, value_name = "FILE")]
    providers: Option<PathBuf>,
    /// Withdraw the job's grant
    #[arg(long)]
    revoke: bool,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let job = Job::load(&JobFiles {
        job: args.job,
        run_config: None,
        providers: args.providers,
    })?;
    if args.revoke {
        say(match job.revoke_trust()? {
            true => "The job's grant is withdrawn.",
            false => "The job has no grant.",
        });
    } else if job.reach().asked().next().is_none() {
        say("The job needs no consent.");
    } else {
        job.record_trust()?;
        say(format_args!(
            "Until it asks for more, the job may{}",
            asked(&job)
        ));
    }
    Ok(())
}

/// Each on a line of its own.
fn asked(job: &Job) -> String {
    let lines = job.reach().asked().map(|access| format!("\n  {access}"));
    lines.collect()
}
