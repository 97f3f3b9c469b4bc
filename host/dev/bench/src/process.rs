use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rustix::time::{ClockId, clock_gettime};
use wait4::Wait4;

pub(crate) struct Ended {
    pub(crate) output: String,
    pub(crate) wall_seconds: f64,
    pub(crate) cpu_seconds: f64,
    pub(crate) peak_memory_mb: f64,
}

/// Runs `command` to a successful end, and says what it used.
pub(crate) fn run(command: &mut Command) -> Result<Ended> {
    let (mut output, mut complaints) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(complaints.try_clone()?);
    let start = Instant::now();
    let ended = command
        .spawn()
        .and_then(|child| child.wait4())
        .with_context(|| format!("cannot run {:?}", command.get_program()))?;
    let wall_seconds = start.elapsed().as_secs_f64();
    ensure!(
        ended.status.success(),
        "{:?} failed:\n{}",
        command.get_program(),
        read(&mut complaints)?
    );
    Ok(Ended {
        output: read(&mut output)?,
        wall_seconds,
        cpu_seconds: (ended.rusage.utime + ended.rusage.stime).as_secs_f64(),
        peak_memory_mb: ended.rusage.maxrss as f64 / f64::from(1 << 20),
    })
}

/// For a step that is not measured, and whose output the user should see.
pub(crate) fn succeed(command: &mut Command) -> Result<()> {
    let status = command
        .status()
        .with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(status.success(), "{command:?} failed");
    Ok(())
}

/// The figure after `key` in a running process's `file` under `/proc`. `None` if there is no such line.
pub(crate) fn kilobytes(process: u32, file: &str, key: &str) -> Result<Option<f64>> {
    let text = std::fs::read_to_string(format!("/proc/{process}/{file}"))?;
    let figure = text.lines().find_map(|line| line.strip_prefix(key));
    Ok(figure.and_then(|it| it.trim_end_matches("kB").trim().parse().ok()))
}

/// Of all this process's threads so far.
pub(crate) fn cpu_seconds() -> f64 {
    seconds(ClockId::ProcessCPUTime)
}

pub(crate) fn thread_cpu_seconds() -> f64 {
    seconds(ClockId::ThreadCPUTime)
}

fn seconds(clock: ClockId) -> f64 {
    let time = clock_gettime(clock);
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

fn read(file: &mut std::fs::File) -> Result<String> {
    let mut text = String::new();
    file.rewind()?;
    file.read_to_string(&mut text)?;
    Ok(text)
}
