//! Keys that expire, and the command that prints a new one.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use tokio::process::Command;
use tokio::sync::Mutex;
use tokio::time::Instant;
use warpline_core::Reason;
use warpline_request_admission::awake_timeout;

use crate::fault::{Fault, FaultKind};
use crate::provider::KeyHeader;
use crate::secrets::Secrets;

/// A token does not say when it expires, and the commands keep theirs until it nearly has.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(300);
const LONGEST_RUN: Duration = Duration::from_secs(60);

pub(crate) struct KeyCommand {
    command: String,
    header: KeyHeader,
    secrets: Arc<Secrets>,
    /// When the command last ran, and what came of it. It is held while the command runs, so that
    /// one run serves all who wait.
    latest: Mutex<Option<(Instant, Issued)>>,
}

type Issued = Result<Arc<Token>, Fault>;

pub(crate) struct Token {
    pub header: (HeaderName, HeaderValue),
    is_refused: AtomicBool,
}

impl Token {
    pub(crate) fn note_refusal(&self) {
        self.is_refused.store(true, Ordering::Relaxed);
    }
}

impl KeyCommand {
    pub(crate) fn new(command: &str, header: KeyHeader, secrets: Arc<Secrets>) -> Self {
        Self {
            command: command.into(),
            header,
            secrets,
            latest: Mutex::default(),
        }
    }

    pub(crate) async fn token(&self) -> Issued {
        let mut latest = self.latest.lock().await;
        let usable = latest.clone().filter(|(_, issued)| {
            !(issued.as_ref()).is_ok_and(|token| token.is_refused.load(Ordering::Relaxed))
        });
        let earlier = match usable {
            Some((at, issued)) if at.elapsed() < RENEWAL_INTERVAL => return issued,
            usable => usable.and_then(|(_, issued)| issued.ok()),
        };
        // A token that still works outlasts a renewal that fails.
        let issued = self.run().await.or_else(|fault| earlier.ok_or(fault));
        *latest = Some((Instant::now(), issued.clone()));
        issued
    }

    async fn run(&self) -> Issued {
        let failed = |what: &str| {
            let summary = format!("the provider's `api_key_command` {what}");
            Fault::new(FaultKind::Fatal(Reason::Authentication), summary)
                .fix("make it print the key alone, without asking anything, then resume")
        };
        let [shell, flag] = if cfg!(windows) {
            ["cmd", "/C"]
        } else {
            ["sh", "-c"]
        };
        let mut command = Command::new(shell);
        command.args([flag, &self.command]);
        let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
        let output = (awake_timeout(LONGEST_RUN, output).await)
            .ok_or_else(|| failed(&format!("took over {} s", LONGEST_RUN.as_secs())))?
            .map_err(|error| failed("could not be run").detail(error))?;
        let printed = String::from_utf8_lossy(&output.stdout);
        let key = printed.trim();
        self.secrets.add_key(key);
        if !output.status.success() {
            return Err(failed(&format!("failed ({})", output.status))
                .detail(String::from_utf8_lossy(&output.stderr).trim()));
        }
        if key.is_empty() {
            return Err(failed("printed nothing"));
        }
        let header = (self.header.with(key)).map_err(|_| failed("printed more than one line"))?;
        Ok(Arc::new(Token {
            header,
            is_refused: AtomicBool::new(false),
        }))
    }
}
