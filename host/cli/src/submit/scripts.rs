//! The two batch scripts. Whatever comes from the user enters them as one quoted word.

use std::env;
use std::ffi::{OsStr, OsString};
use std::num::NonZeroU32;
use std::path::{self, Path};

use anyhow::Result;
use warpline_engine::Reach;
use warpline_registry::STORE_VARIABLE;
use warpline_store::ShardSet;

use super::Args;
use crate::job::JOB_VARIABLE;

/// Ends the shard's command. The shell outlives it, so that the set-up script's exit trap runs, and so
/// must pass signals on. A trap cuts `wait` short, which is why that is repeated.
const WAIT_FOR_SHARD: &str = r#" &
shard=$!
for signal in HUP INT TERM USR1; do trap "kill -$signal $shard 2>/dev/null || true" "$signal"; done
while kill -0 "$shard" 2>/dev/null; do wait "$shard" || true; done
wait "$shard"
"#;

pub(super) fn shard(
    program: &Path,
    args: &Args,
    set: &ShardSet,
    endpoint_share: NonZeroU32,
    reach: &Reach,
    plugin_store: Option<&Path>,
) -> Result<Vec<u8>> {
    let mut script = Script::starting_in(&env::current_dir()?)?;
    // The user, password and query of an address may be secret, so it travels as API keys do.
    let is_secret = (args.job.files().address())
        .is_some_and(|url| url.query().is_some() || url.authority().contains('@'));
    if is_secret {
        script.code(&format!(
            "\n: \"${{{JOB_VARIABLE}:?it holds the address of the job, so sbatch must export it}}\""
        ));
    }
    if let Some(folder) = plugin_store {
        script.code("\nexport").option(STORE_VARIABLE, folder)?;
    }
    if let Some(setup) = &args.setup {
        script.code("\nsource").word(path::absolute(setup)?)?;
    }
    script.code("\n").word(program)?.code(&format!(
        " create \\\n  --shard=\"$SLURM_ARRAY_TASK_ID/{}\" --dataset-name=\"{}$SLURM_ARRAY_TASK_ID\" \\\n  \
         --num-records={} --seed={} --date={} --endpoint-share={endpoint_share} --resume=if_possible --no-tui \\\n ",
        args.shards, ShardSet::PREFIX, set.rows, set.seed, set.date,
    ));
    script.option("--artifact-path", &set.folder)?;
    for (flag, file) in [
        ("--run-config", &args.job.run_config),
        ("--providers", &args.job.providers),
        ("--prices", &args.job.prices),
    ] {
        if let Some(file) = file {
            script.option(flag, file)?;
        }
    }
    for (flag, part) in args.budgets() {
        script.code(&format!(" {flag}={part}"));
    }
    if let Some(dollars) = args.max_cost {
        script.code(&format!(
            " --max-cost={}",
            dollars / f64::from(args.shards.get())
        ));
    }
    script
        .flag("--batch", args.batch)
        .flag("--exact", args.exact)
        .flag("--trace", args.trace);
    for column in &args.hold {
        script.option("--hold", column)?;
    }
    if reach.asked().next().is_some() {
        script.option("--granted", reach.fingerprint())?;
    }
    if !is_secret {
        script.code(" --").word(&args.job.job)?;
    }
    script.code(WAIT_FOR_SHARD);
    Ok(script.0)
}

pub(super) fn merge(
    program: &Path,
    args: &Args,
    set: &ShardSet,
    artifact_path: &Path,
) -> Result<Vec<u8>> {
    let mut script = Script::starting_in(&set.folder)?;
    script
        .code("\nexec")
        .word(program)?
        .code(" merge --replace")
        .flag("--exact", args.exact);
    script
        .option("--artifact-path", artifact_path)?
        .option("--dataset-name", &set.name)?;
    if let Some(format) = args.output.output_format {
        script.code(&format!(" --output-format={format}"));
    }
    script.code(&format!(
        " {}{{0..{}}}\n",
        ShardSet::PREFIX,
        args.shards.get() - 1
    ));
    Ok(script.0)
}

struct Script(Vec<u8>);

impl Script {
    fn starting_in(folder: &Path) -> Result<Self> {
        let mut script = Self(Vec::new());
        script
            .code("#!/usr/bin/env bash\nset -e\ncd")
            .word(folder)?;
        Ok(script)
    }

    fn code(&mut self, code: &str) -> &mut Self {
        self.0.extend(code.as_bytes());
        self
    }

    fn flag(&mut self, flag: &str, is_set: bool) -> &mut Self {
        if is_set {
            self.code(" ").code(flag)
        } else {
            self
        }
    }

    fn word(&mut self, word: impl AsRef<OsStr>) -> Result<&mut Self> {
        self.0.push(b' ');
        self.0
            .extend(&*shlex::bytes::try_quote(word.as_ref().as_encoded_bytes())?);
        Ok(self)
    }

    /// Joined by `=`, so that a value may start with a dash.
    fn option(&mut self, flag: &str, value: impl AsRef<OsStr>) -> Result<&mut Self> {
        self.word(OsString::from_iter([
            flag.as_ref(),
            "=".as_ref(),
            value.as_ref(),
        ]))
    }
}
