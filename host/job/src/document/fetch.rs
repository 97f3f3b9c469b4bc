//! The text of a file or a URL.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use url::Url;
use warpline_core::{Problem, root_cause};

const LARGEST_MB: u64 = 16;
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn read(path: &Path) -> Result<String, Problem> {
    text(File::open(path).map_err(unreadable)?)
}

pub(super) fn download(url: Url) -> Result<String, Problem> {
    let reply = reqwest::blocking::Client::builder()
        .timeout(DOWNLOAD_TIMEOUT)
        .build()
        .and_then(|client| client.get(url).send()?.error_for_status())
        .map_err(|error| {
            let cause = root_cause(&error.without_url());
            Problem::new(format!("cannot download it: {cause}"))
                .fix("check the address, or save the file and give its path")
        })?;
    let media_type = reply.headers().get(reqwest::header::CONTENT_TYPE);
    if media_type.is_some_and(|media_type| media_type.as_bytes().starts_with(b"text/html")) {
        return Err(
            Problem::new("the address gives a web page").fix("use the address of the raw file")
        );
    }
    text(reply)
}

fn text(source: impl Read) -> Result<String, Problem> {
    let mut bytes = Vec::new();
    source
        .take((LARGEST_MB << 20) + 1)
        .read_to_end(&mut bytes)
        .map_err(unreadable)?;
    if bytes.len() as u64 > LARGEST_MB << 20 {
        return Err(
            Problem::new(format!("the file is larger than {LARGEST_MB} MB"))
                .fix("move long lists of values to a seed file"),
        );
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        let line = text
            .lines()
            .take_while(|line| !line.contains([char::REPLACEMENT_CHARACTER, '\0']))
            .count()
            + 1;
        return Err(
            Problem::new(format!("line {line} is not UTF-8 text")).fix("save the file as UTF-8")
        );
    }
    Ok(text.into_owned())
}

fn unreadable(error: io::Error) -> Problem {
    Problem::new(format!("cannot read it: {error}")).fix("give the path of a YAML or JSON file")
}
