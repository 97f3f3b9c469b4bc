//! Compiled code on disk, mapped straight into memory. Wasmtime's own cache would hash and
//! decompress tens of megabytes at every start.
//!
//! A file ends in a checksum of the rest, since damaged machine code could compute anything.

use std::fs::{self, DirBuilder, File};
use std::hash::{Hash, Hasher};
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use wasmtime::Engine;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

const MOST_BYTES: u64 = 2 << 30;
const CHECKSUM_BYTES: usize = size_of::<u128>();

pub(super) struct Cache {
    folder: PathBuf,
    /// A hash of the engine's settings and version.
    settings: u64,
}

impl Cache {
    /// The one in the user's cache folder. A folder that cannot be used is no error.
    pub(super) fn of_user(engine: &Engine) -> Option<Self> {
        let folder = dirs::cache_dir()?.join("warpline").join("compiled");
        Self::open(engine, folder).inspect_err(warn).ok()
    }

    fn open(engine: &Engine, folder: PathBuf) -> io::Result<Self> {
        make_private(&folder)?;
        let mut settings = Xxh3::new();
        engine.precompile_compatibility_hash().hash(&mut settings);
        Ok(Self {
            folder,
            settings: settings.finish(),
        })
    }

    /// The file that holds what was stored under `key`, if that is whole and only this user could write it.
    pub(super) fn find(&self, key: &str) -> Option<PathBuf> {
        let path = self.path(key);
        let file = File::open(&path).ok()?;
        let metadata = file.metadata().ok()?;
        check_private(&metadata).ok()?;
        // Marks the file as used, for eviction. Errors are ignored, so a read-only cache still serves.
        let _ = file.set_modified(SystemTime::now());
        let size = metadata.len().checked_sub(CHECKSUM_BYTES as u64)?;
        let (mut found, mut stored) = (Xxh3::new(), [0; CHECKSUM_BYTES]);
        let mut code = BufReader::with_capacity(128 << 10, (&file).take(size));
        io::copy(&mut code, &mut found).ok()?;
        (&file).read_exact(&mut stored).ok()?;
        (found.digest128().to_le_bytes() == stored).then_some(path)
    }

    /// A file is put in place whole, and never changed there.
    pub(super) fn store(&self, key: &str, compiled: &[u8]) {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(compiled)?;
            file.write_all(&xxh3_128(compiled).to_le_bytes())?;
            file.persist(self.path(key))?;
            evict(&self.folder, MOST_BYTES)
        };
        write().unwrap_or_else(|error| warn(&error));
    }

    fn path(&self, key: &str) -> PathBuf {
        self.folder
            .join(format!("{key}-{:016x}.cwasm", self.settings))
    }
}

fn warn(error: &io::Error) {
    tracing::warn!("compiled plugins are not cached: {error}");
}

/// Creates the folder, and checks that no other user can write to it, since it holds machine code.
fn make_private(folder: &Path) -> io::Result<()> {
    let named = |error| io::Error::other(format!("{}: {error}", folder.display()));
    let created = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created
        .and_then(|()| check_private(&fs::metadata(folder)?))
        .map_err(named)
}

fn check_private(metadata: &fs::Metadata) -> io::Result<()> {
    let mine = metadata.uid() == rustix::process::geteuid().as_raw();
    match mine && metadata.mode() & 0o022 == 0 {
        true => Ok(()),
        false => Err(io::Error::other("other users can write to it")),
    }
}

/// Keeps the most recently used files that fit in `room`.
fn evict(folder: &Path, mut room: u64) -> io::Result<()> {
    let mut files: Vec<_> = fs::read_dir(folder)?
        .filter_map(|entry| {
            let entry = entry.ok()?;
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        })
        .collect();
    files.sort();
    for (_, bytes, path) in files.into_iter().rev() {
        match room.checked_sub(bytes) {
            Some(left) => room = left,
            None => fs::remove_file(path)?,
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::time::Duration;

    use super::*;

    fn files(folder: &Path) -> Vec<PathBuf> {
        let entries = fs::read_dir(folder).unwrap();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    #[test]
    fn a_cached_file_is_used_unless_it_is_damaged_or_others_could_have_written_it() {
        let home = tempfile::tempdir().unwrap();
        let folder = home.path().join("compiled");
        let open = || Cache::open(&Engine::default(), folder.clone());
        let cache = open().unwrap();
        cache.store("key", &[7; 300_000]);
        let path = cache.find("key").unwrap();
        assert_eq!(cache.find("other"), None);

        let whole = fs::read(&path).unwrap();
        for place in [0, 200_000, whole.len() - 1] {
            let mut flipped = whole.clone();
            flipped[place] ^= 1;
            for damaged in [&flipped, &whole[..place]] {
                fs::write(&path, damaged).unwrap();
                assert_eq!(cache.find("key"), None);
            }
        }

        cache.store("key", b"again");
        fs::set_permissions(
            cache.find("key").unwrap(),
            fs::Permissions::from_mode(0o666),
        )
        .unwrap();
        assert_eq!(cache.find("key"), None);
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
        assert!(open().is_err());
    }

    #[test]
    fn the_least_recently_used_files_go_first() {
        let folder = tempfile::tempdir().unwrap();
        for (name, used) in [("old", 1), ("new", 3), ("middle", 2)] {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_len(10).unwrap();
            let used = SystemTime::UNIX_EPOCH + Duration::from_secs(used);
            file.set_modified(used).unwrap();
        }
        evict(folder.path(), 15).unwrap();
        assert_eq!(files(folder.path()), [folder.path().join("new")]);
    }
}
