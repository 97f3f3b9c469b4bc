//! `submit`: a job's shards as a Slurm job array, and a merge that waits for them.

mod scripts;

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::{env, fmt, fs, iter};

use anyhow::{Context, Result, anyhow, ensure};
use chrono::NaiveDate;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use warpline_config::PluginOrigin;
use warpline_engine::{CreateOptions, Engine, Pipeline, Resume, Shard};
use warpline_registry::{Lock, Store};
use warpline_store::{ShardSet, ShardSetSpec};

use crate::flags::{Roots, parse_dollars};
use crate::job::{self, JOB_VARIABLE, JobArgs};
use crate::merge::OutputArgs;
use crate::table::counted;
use crate::terminal::say;

/// The merge names them all on one command line.
const MOST_SHARDS: i64 = 50_000;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// How many rows to start from, over all shards, or `all` for one for each seed record
    #[arg(short, long, value_name = "ROWS", value_parser = Roots::parse)]
    num_records: Roots,
    /// How many shards to run
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=MOST_SHARDS).try_map(NonZeroU32::try_from))]
    shards: NonZeroU32,
    #[command(flatten)]
    output: OutputArgs,
    /// Take up the shards of an earlier submission of this name
    #[arg(short, long, value_name = "MODE", default_value_t, ignore_case = true,
          value_parser = PossibleValuesParser::new(["never", "if_possible"]).try_map(|name| name.parse::<Resume>()))]
    resume: Resume,
    /// The seed of every random value [default: drawn, and recorded]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The day that stands for today in generated values [default: today, and recorded]
    #[arg(long, value_name = "YYYY-MM-DD")]
    date: Option<NaiveDate>,
    /// Run at most this many shards at once
    #[arg(long, value_name = "N")]
    at_once: Option<NonZeroU32>,
    /// Each shard has model servers of its own, so do not divide caps and rates
    #[arg(long)]
    own_servers: bool,
    /// A Bash script that each shard sources first, such as one that starts its server
    #[arg(long, value_name = "FILE")]
    setup: Option<PathBuf>,
    /// Draw a new row for each one that is dropped or filtered
    #[arg(long)]
    exact: bool,
    /// Keep this sampler's first value through the draws of --exact; may be repeated
    #[arg(long, value_name = "COLUMN", requires = "exact")]
    hold: Vec<String>,
    /// Divide this many model requests among the shards
    #[arg(long, value_name = "N")]
    max_requests: Option<u64>,
    /// Divide this many input and output tokens among the shards
    #[arg(long, value_name = "N")]
    max_tokens: Option<u64>,
    /// Divide this many dollars among the shards
    #[arg(long, value_name = "DOLLARS", value_parser = parse_dollars)]
    max_cost: Option<f64>,
    /// Send requests through the providers' batch routes
    #[arg(long)]
    batch: bool,
    /// Write each shard's events.jsonl
    #[arg(long)]
    trace: bool,
    /// An option of sbatch for the merge alone, such as --merge-option=--time=10
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    merge_option: Vec<OsString>,
    /// Options of sbatch for the shards and the merge
    #[arg(last = true, value_name = "SBATCH_OPTION")]
    sbatch_options: Vec<OsString>,
}

impl Args {
    /// Each as its flag and one shard's part.
    fn budgets(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let budgets = [
            ("--max-requests", self.max_requests),
            ("--max-tokens", self.max_tokens),
        ];
        budgets
            .into_iter()
            .filter_map(|(flag, budget)| Some((flag, budget? / u64::from(self.shards.get()))))
    }

    fn check(&self) -> Result<()> {
        for (flag, part) in self.budgets() {
            ensure!(
                part > 0,
                "`{flag}` leaves nothing for some of the {} shards; raise it",
                self.shards
            );
        }
        for option in self.sbatch_options.iter().chain(&self.merge_option) {
            let option = option.to_string_lossy();
            ensure!(
                !["--array", "-a", "--wrap"]
                    .iter()
                    .any(|own| option.starts_with(own)),
                "warpline makes the array and its script, so it cannot pass on `{option}`; use `--shards`, `--at-once` and `--setup`"
            );
        }
        if let Some(setup) = &self.setup {
            fs::read(setup)
                .with_context(|| format!("cannot read the setup script {}", setup.display()))?;
        }
        Ok(())
    }
}

pub(crate) fn run(args: Args) -> Result<()> {
    args.check()?;
    let job = args.job.load()?;
    let (reach, origin) = (job.reach().clone(), job.origin().clone());
    let pipeline = job::plan(&Engine::new(), job)?;
    let roots = args.num_records.of(&pipeline)?;
    let mut options = CreateOptions::new(roots, "");
    (options.shard, options.exact, options.hold) = (
        Shard::new(0, args.shards.get()),
        args.exact,
        args.hold.clone(),
    );
    options.budget.max_cost = args.max_cost;
    pipeline.check_options(&options)?;
    // Each shard needs room for one request at least.
    let shared_cap = pipeline.least_cap().filter(|_| !args.own_servers);
    let limits = [
        args.at_once,
        shared_cap.and_then(|cap| NonZeroU32::new(cap.try_into().ok()?)),
    ];
    let at_once = limits.into_iter().flatten().fold(args.shards, Ord::min);
    let endpoint_share = shared_cap.map_or(NonZeroU32::MIN, |_| at_once);

    let artifact_path = path::absolute(&args.output.artifact_path)?;
    let set = ShardSet::prepare(&ShardSetSpec {
        artifact_path: artifact_path.clone(),
        name: args.output.dataset_name.clone(),
        resume: args.resume != Resume::Never,
        rows: roots,
        count: args.shards,
        seed: args.seed,
        date: args.date,
    })?;
    let store = keep_plugins(&pipeline, &set)?;
    if let Some(folder) = &store {
        Lock::copy_to(&origin, &Store::at(folder.clone()))?;
    }
    let program = env::current_exe()?;
    let shard_script = save(
        &set,
        "shard.sbatch",
        scripts::shard(
            &program,
            &args,
            &set,
            endpoint_share,
            &reach,
            store.as_deref(),
        )?,
    )?;
    let merge_script = save(
        &set,
        "merge.sbatch",
        scripts::merge(&program, &args, &set, &artifact_path)?,
    )?;

    let array = format!("--array=0-{}%{at_once}", args.shards.get() - 1);
    let log = format!("{}%a.log", ShardSet::PREFIX);
    let submitted = submit(
        sbatch(&set, &set.name, &log)
            .env(JOB_VARIABLE, &args.job.job)
            .args(&args.sbatch_options)
            .arg(array)
            .arg(shard_script),
    );
    if submitted.is_err() && set.is_new {
        // Nothing has run, so the name is free for the corrected command.
        fs::remove_dir_all(&set.folder)?;
    }
    let array_id = submitted.map_err(|error| match error.downcast_ref::<Refused>() {
        Some(_) => anyhow!(
            "{error}; if it found the array invalid, {} shards are more than the cluster's \
             MaxArraySize, which `scontrol show config` prints: lower `--shards`",
            args.shards
        ),
        None => error,
    })?;
    say(format_args!(
        "Submitted {} as job {array_id}, with seed {}.",
        counted(args.shards.get().into(), "shard"),
        set.seed
    ));
    let sharing = if endpoint_share > NonZeroU32::MIN {
        ", and they divide each model's cap and rates"
    } else {
        ""
    };
    say(format_args!("At most {at_once} run at once{sharing}."));

    // After a failed shard too: the merge then says which, where Slurm would leave it waiting for good.
    let dependency = format!("--dependency=afterany:{array_id}");
    let mut merge = sbatch(&set, &format!("{}-merge", set.name), "merge.log");
    let merge_id = submit(
        merge
            .args(&args.sbatch_options)
            .args(&args.merge_option)
            .arg(dependency)
            .arg(&merge_script),
    )
    .with_context(|| {
        format!(
            "the shards will run, but no merge; run {} when they are done",
            merge_script.display()
        )
    })?;
    say(format_args!("Job {merge_id} will merge them."));
    say(format_args!(
        "Dataset: {}",
        artifact_path.join(&set.name).display()
    ));
    say(format_args!("Logs:    {}", set.folder.display()));
    Ok(())
}

/// Copies the downloaded plugins to the shards' folder, since a node may have neither this user's cache
/// nor a network. It gives that store, if there are any.
fn keep_plugins(pipeline: &Pipeline, set: &ShardSet) -> Result<Option<PathBuf>> {
    let (folder, mut is_used) = (set.folder.join("plugins"), false);
    for (plugin, _) in pipeline.plugins() {
        if let Some(PluginOrigin::Remote(address)) = plugin.origin() {
            let wasm = Store::of_user().fetch(address, Some(plugin.sha256()))?;
            (Store::at(folder.clone()).keep(&wasm))
                .with_context(|| format!("cannot write to {}", folder.display()))?;
            is_used = true;
        }
    }
    Ok(is_used.then_some(folder))
}

fn save(set: &ShardSet, name: &str, script: Vec<u8>) -> Result<PathBuf> {
    let path = set.folder.join(name);
    fs::write(&path, script).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

/// With options that the user's own may override.
fn sbatch(set: &ShardSet, job_name: &str, log: &str) -> Command {
    let mut command = Command::new("sbatch");
    command
        .args(["--parsable", "--requeue", "--open-mode=append"])
        .arg(format!("--job-name={job_name}"))
        .arg(output_option(&set.folder, log));
    command
}

/// Slurm reads the whole path as a pattern, in which a backslash turns every `%` into plain text.
fn output_option(folder: &Path, log: &str) -> OsString {
    let folder = folder.as_os_str().as_bytes();
    let (escape, log) = if folder.contains(&b'\\') {
        (b'\\', log.replace("%a", "all"))
    } else {
        (b'%', log.into())
    };
    let escaped = folder
        .iter()
        .flat_map(|&byte| iter::repeat_n(byte, if byte == escape { 2 } else { 1 }));
    OsString::from_vec(
        [
            b"--output=",
            &*Vec::from_iter(escaped),
            b"/",
            log.as_bytes(),
        ]
        .concat(),
    )
}

#[derive(Debug)]
struct Refused(ExitStatus);

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sbatch refused the job ({})", self.0)
    }
}

/// Returns the job's id.
fn submit(sbatch: &mut Command) -> Result<u64> {
    let output = sbatch
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run `sbatch`; submit from a machine that has Slurm's commands on PATH")?;
    ensure!(output.status.success(), Refused(output.status));
    let printed = String::from_utf8_lossy(&output.stdout);
    // The id, and perhaps `;CLUSTER`.
    let id = printed
        .lines()
        .last()
        .and_then(|line| line.split(';').next()?.trim().parse().ok());
    id.with_context(|| format!("sbatch gave no job id, but printed {printed:?}"))
}
