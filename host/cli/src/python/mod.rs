//! `run`, and jobs that are Python files. Python is always another process.

mod serve;

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use warpline_engine::{Job, JobFiles, ProgramJob};
use warpline_python::{Link, Messages, PythonColumns};

pub(crate) use self::serve::serve;

/// Rises with any change to what the two processes say to each other.
const PROTOCOL: u32 = 1;
/// Starts the package, or says how to get it. `-c` puts the working directory first on the path,
/// where a file of the user's could pass for a library.
const LAUNCHER: &str = r#"
import importlib.util, sys
sys.path[:] = filter(None, sys.path)
if not all(map(importlib.util.find_spec, ["warpline_designer", "data_designer"])):
    sys.exit(f"""error: {sys.executable} lacks warpline's Python package
  fix: run its `pip install ".[designer]"` in warpline's checkout, or name another interpreter in WARPLINE_PYTHON""")
from warpline_designer.launcher import main
main()
"#;

#[derive(clap::Args)]
pub(crate) struct RunArgs {
    /// The script, and then its own arguments
    #[arg(
        required = true,
        trailing_var_arg = true,
        allow_hyphen_values = true,
        value_name = "SCRIPT"
    )]
    command: Vec<OsString>,
}

/// Becomes the interpreter, so that the script has its own terminal, signals and exit code.
pub(crate) fn run(args: RunArgs) -> Result<()> {
    let mut python = interpreter()?;
    let error = python.arg("run").args(args.command).exec();
    Err(error).with_context(|| cannot_start(&python))
}

/// The one in `WARPLINE_PYTHON`, or that of the environment into which pip put this binary, or `python3`.
fn interpreter() -> Result<Command> {
    let binary = env::current_exe().context("cannot find warpline's own binary")?;
    let named = env::var_os("WARPLINE_PYTHON").filter(|name| !name.is_empty());
    let beside = Some(binary.with_file_name("python3")).filter(|path| path.is_file());
    let mut python = Command::new(
        named
            .or(beside.map(Into::into))
            .unwrap_or_else(|| "python3".into()),
    );
    python.args(["-c", LAUNCHER]).env("WARPLINE_BINARY", binary);
    Ok(python)
}

fn cannot_start(python: &Command) -> String {
    format!(
        "cannot start `{}`; install Python 3.10 or newer, or name it in WARPLINE_PYTHON",
        python.get_program().display()
    )
}

/// Python's first message.
#[derive(Deserialize)]
struct Offer {
    protocol: u32,
    name: String,
    job: Value,
    providers: Option<Value>,
    mcp_providers: Option<Value>,
    run_config: Option<Value>,
    seed_file: Option<PathBuf>,
    /// A processor must see all the rows once they are there.
    has_last_step: bool,
}

impl Offer {
    fn into_job(self, link: &Arc<Link>, files: &JobFiles) -> Result<Job> {
        ensure!(
            self.protocol == PROTOCOL,
            "this binary and the Python package are of different releases; install warpline again"
        );
        let program = ProgramJob {
            name: self.name,
            job: self.job,
            providers: self.providers,
            mcp_providers: self.mcp_providers,
            run_config: self.run_config,
            seed_file: self.seed_file,
            column_type: Arc::new(PythonColumns(link.clone())),
        };
        Ok(Job::of_program(program, files)?)
    }
}

/// `None` if Python has gone.
fn next_message<T: DeserializeOwned>(messages: &Messages) -> Result<Option<T>> {
    let message = messages
        .recv()
        .ok()
        .map(|json| serde_json::from_slice(&json));
    (message.transpose()).context("cannot read what Python asks for")
}

/// The interpreter that has loaded a `.py` job, and makes its Python columns.
pub(crate) struct JobProcess {
    link: Arc<Link>,
    messages: Messages,
    child: Child,
    pub(crate) has_last_step: bool,
}

impl JobProcess {
    pub(crate) fn start(files: &JobFiles, arguments: &[OsString]) -> Result<(Self, Job)> {
        let (ours, theirs) = UnixStream::pair()?;
        let child = {
            let mut python = interpreter()?;
            python.arg("job").arg(&files.job).args(arguments);
            let spawned = python.stdin(Stdio::from(OwnedFd::from(theirs))).spawn();
            spawned.with_context(|| cannot_start(&python))?
        };
        let (link, messages) = Link::open(ours)?;
        let mut process = Self {
            link,
            messages,
            child,
            has_last_step: false,
        };
        let Some(offer) = next_message::<Offer>(&process.messages)? else {
            bail!(
                "{} gave no job; Python ended with {}",
                files.job.display(),
                process.child.wait()?
            );
        };
        process.has_last_step = offer.has_last_step;
        let job = offer.into_job(&process.link, files)?;
        Ok((process, job))
    }

    /// Tells the plugins where their run writes.
    pub(crate) fn announce(&self, folder: &Path) {
        self.link
            .tell(&json!({"event": "started", "folder": folder.to_string_lossy()}));
    }

    /// Has the processors' `process_after_generation` rewrite the dataset. Gives its rows, if any did.
    pub(crate) fn finish(&self, folder: &Path) -> Result<Option<u64>> {
        if !self.has_last_step {
            return Ok(None);
        }
        self.link
            .tell(&json!({"event": "finish", "folder": folder.to_string_lossy()}));
        let failed = || {
            anyhow!(
                "`process_after_generation` failed, so the rows are unprocessed; mend it, and resume"
            )
        };
        next_message(&self.messages)?.ok_or_else(failed).map(Some)
    }
}

impl Drop for JobProcess {
    /// Lets Python print its last lines and tidy up, unless a function of the user's keeps it busy.
    fn drop(&mut self) {
        self.link.tell(&json!({"event": "exit"}));
        let deadline = Instant::now() + Duration::from_secs(5);
        while matches!(self.child.try_wait(), Ok(None)) && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(5));
        }
        let _ = self.child.kill();
    }
}
