//! Granted folders and variables, for guests without WASI. cap-std keeps a path inside its folder.

use std::io::{self, Read};
use std::path::Path;

use cap_std::fs::Dir;
use warpline_text::excerpt;
use wasmtime::Result;

use super::{GuestResult, State, refusal};
use crate::contract::wit::grants as wit;

impl State {
    /// Runs `act` off this thread, so that a stalled disk costs only this cell its wall time.
    async fn in_folder<T: Send + 'static>(
        &mut self,
        path: &str,
        act: impl FnOnce(&Dir, &Path) -> io::Result<T> + Send + 'static,
    ) -> GuestResult<T> {
        let shown = excerpt(path, 200);
        let Some((folder, rest)) = self.granted.folder_of(path) else {
            let message = format!("`{shown}` is in none of the plugin's `grants.folders`");
            return Ok(Err(refusal("not_granted", message)));
        };
        let done = tokio::task::spawn_blocking(move || act(&folder, &rest)).await?;
        Ok(done.map_err(|error| {
            let code = match error.kind() {
                io::ErrorKind::NotFound => "not_found",
                io::ErrorKind::PermissionDenied => "not_granted",
                _ => "unreadable",
            };
            refusal(code, format!("cannot read `{shown}`: {error}"))
        }))
    }
}

impl wit::Host for State {
    async fn read_file(&mut self, path: String) -> GuestResult<Vec<u8>> {
        let size = self.in_folder(&path, |folder, path| match folder.metadata(path)? {
            metadata if metadata.is_file() => Ok(metadata.len()),
            _ => Err(io::Error::other("it is not a file")),
        });
        let size = match size.await? {
            Ok(size) => size,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let bytes = usize::try_from(size)?;
        self.memory.take(bytes)?;
        let content = self.in_folder(&path, move |folder, path| {
            let mut content = Vec::with_capacity(bytes);
            folder.open(path)?.take(size).read_to_end(&mut content)?;
            Ok(content)
        });
        let content = content.await;
        self.memory.give_back(bytes);
        content
    }

    async fn list_folder(&mut self, path: String) -> GuestResult<Vec<String>> {
        self.in_folder(&path, |folder, path| {
            let entries = folder.read_dir(path)?;
            let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into()));
            let mut names: Vec<String> = names.collect::<io::Result<_>>()?;
            names.sort();
            Ok(names)
        })
        .await
    }

    fn environment_variable(&mut self, name: String) -> Result<Option<String>> {
        let mut variables = self.granted.variables.iter();
        Ok(variables
            .find(|(granted, _)| *granted == name)
            .map(|(_, value)| value.clone()))
    }

    fn environment(&mut self) -> Result<Vec<(String, String)>> {
        Ok(self.granted.variables.clone())
    }
}
