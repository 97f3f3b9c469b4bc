//! The requests of one batch, written to a file as the body that delivers them.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};

use super::{BatchRoute, Protocol};

/// No line of JSON starts like this.
pub(super) const BOUNDARY: &str = "warpline-batch-boundary";

pub struct BatchBody {
    out: BufWriter<File>,
    protocol: Protocol,
    name: String,
    /// The path of the route for which all its requests are.
    path: String,
    requests: usize,
}

impl BatchBody {
    /// More than a request takes beyond its own JSON, with its id and its route.
    pub const BYTES_AROUND_REQUEST: u64 = 160;

    /// Starts the batch `name` in an empty file.
    pub fn begin(route: &BatchRoute, name: &str, path: &str, file: File) -> io::Result<Self> {
        let mut out = BufWriter::with_capacity(1 << 16, file);
        match route.protocol {
            Protocol::Inline => write!(out, r#"{{"requests":["#),
            Protocol::Files => write!(
                out,
                "--{BOUNDARY}\r\nContent-Disposition: form-data; name=\"purpose\"\r\n\r\nbatch\r\n\
                 --{BOUNDARY}\r\nContent-Disposition: form-data; name=\"file\"; filename=\"{}\"\r\n\
                 Content-Type: application/jsonl\r\n\r\n",
                file_name(name)
            ),
        }?;
        Ok(Self {
            out,
            protocol: route.protocol,
            name: name.into(),
            path: route.full_path(path),
            requests: 0,
        })
    }

    pub fn push(&mut self, request: &[u8]) -> io::Result<()> {
        let Self {
            out,
            name,
            path,
            requests,
            ..
        } = self;
        let comma = if *requests == 0 { "" } else { "," };
        let end: &[u8] = match self.protocol {
            Protocol::Inline => {
                write!(out, r#"{comma}{{"custom_id":"{name}-{requests}","params":"#)?;
                b"}"
            }
            Protocol::Files => {
                write!(
                    out,
                    r#"{{"custom_id":"{name}-{requests}","method":"POST","url":"{path}","body":"#
                )?;
                b"}\n"
            }
        };
        *requests += 1;
        out.write_all(request).and_then(|()| out.write_all(end))
    }

    /// The file, ready to be read from its start.
    pub fn finish(mut self) -> io::Result<File> {
        match self.protocol {
            Protocol::Inline => write!(self.out, "]}}"),
            Protocol::Files => write!(self.out, "\r\n--{BOUNDARY}--\r\n"),
        }?;
        let mut file = self.out.into_inner()?;
        file.rewind().map(|()| file)
    }

    /// The place in the batch `name` of the request with this id. `None` if it is another batch's.
    pub fn position(name: &str, custom_id: &str) -> Option<usize> {
        custom_id
            .strip_prefix(name)?
            .strip_prefix('-')?
            .parse()
            .ok()
    }
}

pub(super) fn file_name(batch: &str) -> String {
    format!("warpline-{batch}.jsonl")
}
