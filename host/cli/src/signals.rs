//! The signals that stop a run: Ctrl-C, SIGTERM, SIGHUP and SIGUSR1.

use std::future::poll_fn;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::Duration;
use std::{fs, io};

use tokio::signal::unix::{Signal, SignalKind, signal};
use warpline_engine::Control;

use crate::table::counted;
use crate::terminal;

/// A closing terminal, or Slurm and a batch script, send the same signal twice within this time.
const ECHO: Duration = Duration::from_millis(200);

/// The signal that asked for a stop, if one has.
pub(crate) struct Interruption(Arc<OnceLock<SignalKind>>);

impl Interruption {
    /// The first signal stops the run, and the second exits at once, with `last_words`. They are heard
    /// on a thread of their own, so that nothing that holds the run up can delay them.
    pub(crate) fn watch(control: Control, last_words: Option<String>) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let mut signals = {
            let _context = runtime.enter();
            Signals::listen()?
        };
        let first = Arc::new(OnceLock::new());
        let heard = first.clone();
        let watch = async move {
            let kind = signals.next().await;
            heard.get_or_init(|| kind);
            control.stop();
            let again = if kind == SignalKind::interrupt() {
                "Press Ctrl-C again"
            } else {
                while tokio::time::timeout(ECHO, signals.next()).await == Ok(kind) {}
                "Send the signal again"
            };
            terminal::note(format_args!(
                "Stopping: waiting for {} in flight. {again} to leave at once.",
                counted(control.requests_in_flight(), "answer")
            ));
            let second = signals.next().await;
            last_words.iter().for_each(terminal::note);
            std::process::exit(exit_code(second).into())
        };
        let thread = std::thread::Builder::new().name("signals".into());
        thread.spawn(move || runtime.block_on(watch))?;
        Ok(Self(first))
    }

    /// For a run that stopped: what a shell gives for the signal, or plain failure if there was none.
    pub(crate) fn exit_code(&self) -> ExitCode {
        (self.0.get()).map_or(ExitCode::FAILURE, |&kind| exit_code(kind).into())
    }
}

fn exit_code(kind: SignalKind) -> u8 {
    128 + kind.as_raw_value() as u8
}

struct Signals(Vec<(SignalKind, Signal)>);

impl Signals {
    fn listen() -> io::Result<Self> {
        let kinds = [
            SignalKind::interrupt(),
            SignalKind::terminate(),
            SignalKind::user_defined1(),
        ];
        // `nohup` has a run ignore SIGHUP, and listening for it would undo that.
        let hangup = Some(SignalKind::hangup()).filter(|&kind| !is_ignored(kind));
        let listeners = (kinds.into_iter().chain(hangup)).map(|kind| Ok((kind, signal(kind)?)));
        listeners.collect::<io::Result<_>>().map(Self)
    }

    async fn next(&mut self) -> SignalKind {
        poll_fn(|context| {
            let heard = (self.0.iter_mut())
                .find_map(|(kind, signal)| signal.poll_recv(context).is_ready().then_some(*kind));
            heard.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

/// Asking `sigaction` would take unsafe code, so this reads the mask that Linux publishes.
fn is_ignored(kind: SignalKind) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = (status.lines().find_map(|line| line.strip_prefix("SigIgn:")))
        .and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (kind.as_raw_value() - 1) & 1 == 1)
}
