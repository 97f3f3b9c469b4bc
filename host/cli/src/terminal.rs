//! Output that survives a closed pipe, and that outside text cannot drive.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::LazyLock;

use console::{StyledObject, style};
use indicatif::MultiProgress;
use warpline_core::printable;

/// The progress bars on standard error, which make way for other lines there.
pub(crate) static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Writes a line of results. Nobody reading them is no reason to stop a run.
pub(crate) fn say(line: impl Display) {
    let _ = writeln!(io::stdout(), "{}", printable(&line.to_string()));
}

/// Writes a line of progress or advice to standard error.
pub(crate) fn note(line: impl Display) {
    let _ = BARS.suspend(|| writeln!(io::stderr(), "{}", printable(&line.to_string())));
}

pub(crate) fn warn(message: impl Display) {
    labelled(style("warning:").yellow(), message);
}

pub(crate) fn error(message: impl Display) {
    labelled(style("error:").red(), message);
}

fn labelled(label: StyledObject<&str>, message: impl Display) {
    let _ = BARS.suspend(|| {
        writeln!(
            io::stderr(),
            "{} {}",
            label.bold().for_stderr(),
            printable(&message.to_string())
        )
    });
}

/// Writes a command's whole product, such as a schema. Only a reader that has left is no error.
pub(crate) fn emit(product: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout();
    match stdout.write_all(product).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}
