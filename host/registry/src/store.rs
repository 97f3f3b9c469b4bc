//! Downloaded components on this machine, each under its digest.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use warpline_config::{PluginAddress, Problem};

use crate::transfer::LARGEST_COMPONENT;

/// Names another folder for the store, such as one that a cluster's nodes share.
pub const STORE_VARIABLE: &str = "WARPLINE_PLUGIN_STORE";

/// A SHA-256, in lower-case hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Digest(String);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(
            Sha256::digest(bytes)
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect(),
        )
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Takes either letter case, and the `sha256:` that registries put in front.
impl TryFrom<String> for Digest {
    type Error = Problem;

    fn try_from(text: String) -> Result<Self, Problem> {
        let text = text.trim().to_ascii_lowercase();
        let digits = text.strip_prefix("sha256:").unwrap_or(&text);
        match digits.len() == 64 && digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            true => Ok(Self(digits.into())),
            false => Err(Problem::new("this is no SHA-256")
                .fix("give the 64 digits that `warpline plugin inspect` prints")),
        }
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A folder of components. Each is checked when it is read, so the folder need not be trusted.
pub struct Store(pub(crate) PathBuf);

impl Store {
    pub fn at(folder: PathBuf) -> Self {
        Self(folder)
    }

    /// The one that the environment names, or else the one in the user's cache folder.
    pub fn of_user() -> Self {
        let named = env::var_os(STORE_VARIABLE).filter(|folder| !folder.is_empty());
        let usual = || {
            dirs::cache_dir()
                .unwrap_or_else(env::temp_dir)
                .join("warpline/plugins")
        };
        Self(named.map_or_else(usual, Into::into))
    }

    /// The stored component with the digest `pin`, or else a download, which is then stored. A problem
    /// is worded as for [`pull`](crate::pull).
    pub fn fetch(&self, address: &PluginAddress, pin: Option<&Digest>) -> Result<Vec<u8>, Problem> {
        if let Some(wasm) = pin.and_then(|pin| self.read(pin)) {
            return Ok(wasm);
        }
        tracing::info!("downloading the plugin {address}");
        let wasm = crate::pull(address, pin)?;
        if let Err(error) = self.keep(&wasm) {
            let folder = self.0.display();
            tracing::warn!("the plugin is not kept for later runs: {folder}: {error}");
        }
        Ok(wasm)
    }

    pub fn keep(&self, wasm: &[u8]) -> io::Result<()> {
        replace(&self.path(&Digest::of(wasm)), wasm)
    }

    fn read(&self, digest: &Digest) -> Option<Vec<u8>> {
        let wasm = read_component(&self.path(digest)).ok();
        wasm.filter(|wasm| Digest::of(wasm) == *digest)
    }

    fn path(&self, digest: &Digest) -> PathBuf {
        self.0.join(format!("{digest}.wasm"))
    }
}

/// Reads a file that should be a component, unless it is too large to be one.
pub fn read_component(path: &Path) -> io::Result<Vec<u8>> {
    let metadata = path.metadata()?;
    if !metadata.is_file() || metadata.len() > LARGEST_COMPONENT {
        let cause = format!("it is not a file of at most {} MB", LARGEST_COMPONENT >> 20);
        return Err(io::Error::other(cause));
    }
    fs::read(path)
}

/// Writes a file so that no reader sees half of it.
pub(crate) fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.with_file_name("");
    fs::create_dir_all(&folder)?;
    let mut draft = tempfile::Builder::new()
        .permissions(fs::Permissions::from_mode(0o666))
        .tempfile_in(folder)?;
    draft.write_all(content)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}
