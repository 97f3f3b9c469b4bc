//! Static checks of Python, by Ruff. The code is never run.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use warpline_core::{DataType, Failure, Problem, Reason, Recovery};
use warpline_text::excerpt;

use super::statements;

const RULES: &str = "E,F6,F7,F8,SIM,PLC,PLE,PLR,PLW";
const FILE_PREFIX: &str = "warpline_cell_";
const MOST_SOURCE_BYTES: usize = 1 << 20;
const LONGEST_RUN: Duration = Duration::from_secs(60);

/// Worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Severity {
    Fatal,
    Error,
    Warning,
    Convention,
    Refactor,
    None,
}

#[derive(Serialize)]
struct Finding {
    #[serde(rename = "type")]
    severity: Severity,
    symbol: String,
    line: u32,
    column: u32,
    message: String,
}

#[derive(Deserialize)]
struct Diagnostic {
    filename: PathBuf,
    /// Older versions give none for a syntax error.
    code: Option<String>,
    message: String,
    location: Location,
}

#[derive(Deserialize)]
struct Location {
    row: u32,
    column: u32,
}

pub(super) fn verdict_type() -> DataType {
    let finding = DataType::object([
        ("type", DataType::Text),
        ("symbol", DataType::Text),
        ("line", DataType::Int),
        ("column", DataType::Int),
        ("message", DataType::Text),
    ]);
    DataType::object([
        ("is_valid", DataType::Bool),
        ("python_linter_score", DataType::Float),
        ("python_linter_severity", DataType::Text),
        ("python_linter_messages", DataType::list(finding)),
    ])
}

pub(super) fn check_installed() -> Result<(), Problem> {
    let cause = match lint(&[Some("pass\n")]) {
        Ok(Ok(_)) => return Ok(()),
        Ok(Err(complaint)) => format!("the `ruff` on PATH does not work: {complaint}"),
        Err(error) => format!("Python validation needs `ruff` on PATH, and cannot run it: {error}"),
    };
    Err(Problem::new(cause).fix("install it with `pip install --upgrade ruff`"))
}

pub(super) fn verdicts(sources: &[Option<&str>]) -> Result<Vec<Value>, Failure> {
    let linted = lint(sources).map_err(|error| {
        Failure::new(Reason::Validator, format!("cannot run `ruff`: {error}"))
            .recover_by(Recovery::StopRun)
    })?;
    match (linted, sources) {
        (Ok(findings), _) => Ok(findings.into_iter().zip(sources).map(verdict).collect()),
        (Err(complaint), [source]) => {
            let finding = Finding::unreadable(format!("Ruff cannot read this code: {complaint}"));
            Ok(vec![verdict((vec![finding], source))])
        }
        // One file that crashes or stalls Ruff must not decide for the others.
        (Err(_), _) => {
            let each: Result<Vec<_>, _> = sources.chunks(1).map(verdicts).collect();
            each.map(|each| each.concat())
        }
    }
}

/// `PATH`, and then this program's folder. pip puts Ruff there, in an environment that may not be active.
fn search_path() -> OsString {
    let own_folder = env::current_exe()
        .ok()
        .and_then(|program| Some(program.parent()?.to_owned()));
    let path = env::var_os("PATH").unwrap_or_default();
    env::join_paths(env::split_paths(&path).chain(own_folder)).unwrap_or(path)
}

/// Runs Ruff once. The inner error is what it said if it gave no report.
fn lint(sources: &[Option<&str>]) -> io::Result<Result<Vec<Vec<Finding>>, String>> {
    let folder = tempfile::Builder::new()
        .prefix("warpline-ruff-")
        .tempdir()?;
    let mut findings = Vec::new();
    for (index, source) in sources.iter().enumerate() {
        findings.push(match source {
            None => vec![Finding::unreadable("the cell holds no code".into())],
            Some(source) if source.len() > MOST_SOURCE_BYTES => {
                let limit = MOST_SOURCE_BYTES >> 20;
                vec![Finding::unreadable(format!("the code is over {limit} MiB"))]
            }
            Some(source) => {
                fs::write(
                    folder.path().join(format!("{FILE_PREFIX}{index}.py")),
                    source,
                )?;
                Vec::new()
            }
        });
    }
    // Unlike a pipe, a file needs no reader while Ruff runs.
    let (report, errors) = (folder.path().join("report"), folder.path().join("errors"));
    let ruff = Command::new("ruff")
        .env("PATH", search_path())
        .args([
            "check",
            "--isolated",
            "--no-cache",
            "--no-respect-gitignore",
            "--exit-zero",
        ])
        .args(["--output-format=json", "--select", RULES, "."])
        .current_dir(&folder)
        .env_remove("RUFF_OUTPUT_FILE")
        .stdin(Stdio::null())
        .stdout(fs::File::create(&report)?)
        .stderr(fs::File::create(&errors)?)
        .spawn()?;
    let Some(status) = wait_or_kill(ruff, LONGEST_RUN)? else {
        let limit = LONGEST_RUN.as_secs();
        return Ok(Err(format!("it passed its limit of {limit} seconds")));
    };
    let diagnostics = serde_json::from_slice::<Vec<Diagnostic>>(&fs::read(report)?);
    let (true, Ok(diagnostics)) = (status.success(), diagnostics) else {
        let complaint = excerpt(&String::from_utf8_lossy(&fs::read(errors)?), 200);
        return Ok(Err(format!("{status} {complaint}")));
    };
    for diagnostic in diagnostics {
        let stem = diagnostic
            .filename
            .file_stem()
            .and_then(|stem| stem.to_str());
        let index = stem.and_then(|stem| stem.strip_prefix(FILE_PREFIX)?.parse::<usize>().ok());
        if let Some(of_file) = index.and_then(|index| findings.get_mut(index)) {
            of_file.push(diagnostic.into());
        }
    }
    Ok(Ok(findings))
}

/// `None` if it had to be killed.
fn wait_or_kill(mut child: Child, limit: Duration) -> io::Result<Option<ExitStatus>> {
    let start = Instant::now();
    while start.elapsed() < limit {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        thread::sleep(Duration::from_millis(1).max(start.elapsed() / 20));
    }
    child.kill()?;
    child.wait().map(|_| None)
}

fn verdict((mut findings, source): (Vec<Finding>, &Option<&str>)) -> Value {
    findings.sort_by_key(|finding| (finding.severity, finding.line, finding.column));
    let worst = findings
        .first()
        .map_or(Severity::None, |finding| finding.severity);
    let weight = |finding: &Finding| {
        if finding.severity == Severity::Error {
            5.0
        } else {
            1.0
        }
    };
    let score = if worst == Severity::Fatal {
        0.0
    } else {
        let statements = statements::count(source.unwrap_or_default()).max(1) as f64;
        (10.0 - findings.iter().map(weight).sum::<f64>() / statements * 10.0).max(0.0)
    };
    json!({
        "is_valid": worst > Severity::Error,
        "python_linter_score": score,
        "python_linter_severity": worst,
        "python_linter_messages": findings,
    })
}

impl Finding {
    fn unreadable(message: String) -> Self {
        Self {
            severity: Severity::Fatal,
            symbol: "unreadable".into(),
            line: 1,
            column: 1,
            message,
        }
    }
}

impl From<Diagnostic> for Finding {
    fn from(diagnostic: Diagnostic) -> Self {
        let symbol = diagnostic.code.unwrap_or_else(|| "invalid-syntax".into());
        let severity = match symbol.trim_end_matches(|c: char| c.is_ascii_digit()) {
            "F" | "PLE" => Severity::Error,
            "PLW" => Severity::Warning,
            "PLC" => Severity::Convention,
            "E" | "PLR" | "SIM" => Severity::Refactor,
            _ => Severity::Fatal,
        };
        Self {
            severity,
            symbol,
            line: diagnostic.location.row,
            column: diagnostic.location.column,
            message: diagnostic.message,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_never_ends_is_killed() {
        let stalled = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let limit = Duration::from_millis(1);
        assert_eq!(wait_or_kill(stalled, limit).unwrap(), None);
    }
}
