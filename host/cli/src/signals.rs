//! Ctrl-C and SIGTERM.

use std::io;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use tokio::signal::unix::{SignalKind, signal};
use warpline_engine::Control;

use crate::terminal;

const INTERRUPTED: u8 = 130;
const TERMINATED: u8 = 143;

/// The signal that asked for a stop, if one has.
pub(crate) struct Interruption(Arc<OnceLock<u8>>);

impl Interruption {
    /// The first signal stops the run, and the second exits at once, with `last_words`. They are heard
    /// on a thread of their own, so that nothing that holds the run up can delay them.
    pub(crate) fn watch(control: Control, last_words: Option<String>) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build()?;
        let (mut interrupts, mut terminations) = {
            let _context = runtime.enter();
            (
                signal(SignalKind::interrupt())?,
                signal(SignalKind::terminate())?,
            )
        };
        let first = Arc::new(OnceLock::new());
        let heard = first.clone();
        std::thread::Builder::new().name("signals".into()).spawn(move || {
            let mut next_exit_code = || {
                runtime.block_on(async {
                    tokio::select! {
                        _ = interrupts.recv() => INTERRUPTED,
                        _ = terminations.recv() => TERMINATED,
                    }
                })
            };
            let again = match *heard.get_or_init(&mut next_exit_code) {
                INTERRUPTED => "Press Ctrl-C",
                _ => "Send SIGTERM",
            };
            control.stop();
            terminal::note(format_args!(
                "Stopping: waiting briefly for answers on their way. {again} again to leave at once."
            ));
            let code = next_exit_code();
            last_words.iter().for_each(terminal::note);
            std::process::exit(code.into());
        })?;
        Ok(Self(first))
    }

    /// For a run that stopped: what a shell gives for the signal, or plain failure if there was none.
    pub(crate) fn exit_code(&self) -> ExitCode {
        self.0.get().map_or(ExitCode::FAILURE, |&code| code.into())
    }
}
