use crate::{Result, host};

/// Something that a plugin asks jobs to grant it, in [`Plugin::GRANTS`](crate::Plugin::GRANTS).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grant {
    /// The name under which it looks for a folder.
    Folder(&'static str),
    /// An environment variable.
    Env(&'static str),
    /// A host, as `example.org` or `example.org:8080`.
    Host(&'static str),
}

/// Reads a file in a granted folder. The path starts with the grant's name: `/words/nouns.txt`.
pub fn read_file(path: &str) -> Result<Vec<u8>> {
    host::read_file(path).map_err(host::error)
}

/// The names in a granted folder, sorted.
pub fn list_folder(path: &str) -> Result<Vec<String>> {
    host::list_folder(path).map_err(host::error)
}

/// `None` unless the job file grants the variable.
pub fn environment_variable(name: &str) -> Option<String> {
    host::environment_variable(name)
}
