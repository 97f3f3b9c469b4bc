//! `view`.

use std::path::PathBuf;

use anyhow::Result;
use warpline_view::Server;

use crate::job;
use crate::terminal::{note, say};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder that `create` or `merge` wrote, or is writing
    #[arg(value_name = "DATASET_DIR")]
    dataset: PathBuf,
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
}

pub(crate) fn run(Args { dataset, port }: Args) -> Result<()> {
    let server = Server::bind(&dataset, port.unwrap_or(0))?;
    say(server.address());
    note(
        "Open that address in a browser. It holds a secret that lets anyone on this machine read the dataset. Ctrl-C ends the page.",
    );
    job::on_io_thread(server.serve())?
}
