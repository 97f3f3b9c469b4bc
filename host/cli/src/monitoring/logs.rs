use std::io::{self, Write};

use tracing_subscriber::EnvFilter;

use crate::terminal;

const LEVELS: &str = "WARPLINE_LOG";
const DEFAULT_LEVELS: &str = "warn,warpline=info,plugin=info";

#[derive(clap::Args)]
pub(crate) struct LogArgs {
    /// How log lines are written to standard error; WARPLINE_LOG sets their level
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    log_format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl LogArgs {
    pub(crate) fn install(&self) {
        let asked = std::env::var(LEVELS)
            .ok()
            .filter(|levels| !levels.is_empty());
        let filter = EnvFilter::try_new(asked.as_deref().unwrap_or(DEFAULT_LEVELS)).unwrap_or_else(
            |error| {
                terminal::warn(format_args!(
                    "{LEVELS} is ignored ({error}); write it like `debug` or `{DEFAULT_LEVELS}`"
                ));
                EnvFilter::new(DEFAULT_LEVELS)
            },
        );
        let logs = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_ansi(false)
            .log_internal_errors(false);
        match self.log_format {
            Format::Text => logs
                .without_time()
                .with_target(false)
                .with_writer(|| Terminal)
                .init(),
            Format::Json => logs
                .json()
                .flatten_event(true)
                .with_writer(io::stderr)
                .init(),
        }
    }
}

/// Log lines quote plugins and providers, so they are escaped like all other output.
struct Terminal;

impl Write for Terminal {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        terminal::note(String::from_utf8_lossy(line).trim());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
